"""Working arrays on disk, from which a block's halo is cheap to read.

Each task writes one file. Inside it, the pixels near the faces of blocks are compressed apart from the
rest, so a neighbour decodes a thin rind. Zarr would have it decode 26 whole chunks for a halo.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..core.arrays import Array
from ..core.atomic import replacing
from ..core.grid import Box, Grid, Index, box_shape, common, within
from .packing import pack_labels, pack_values, unpack_labels, unpack_values


@dataclass(frozen=True)
class Scratch:
    """A file has the number of its parts, where each part ends, then the pieces and the notes."""

    folder: Path
    dtype: np.dtype[Any]
    files: Grid
    blocks: Grid  # the boxes that will be read
    rind: tuple[int, ...]  # their usual halo
    channels: tuple[int, ...] = ()  # leading axes
    labels: bool = False
    resumable: bool = True  # a later run will trust these files, so they must reach the disk

    def path(self, index: Index) -> Path:
        return self.folder / ".".join(map(str, index))

    def pieces(self, index: Index) -> Grid:
        """How a file is divided."""
        cuts = []
        for side, edges, width in zip(self.files.box(index), self.blocks.edges, self.rind, strict=True):
            near = {edge + shift for edge in edges[1:-1] for shift in (-width, 0, width)}
            cuts.append((side.start, *sorted(at for at in near if side.start < at < side.stop), side.stop))
        return Grid(tuple(cuts))

    def write(self, index: Index, values: Array, notes: Sequence[Array] = ()) -> None:
        """A file is whole or absent. `notes` are flat arrays that belong with these pixels."""
        pieces, box = self.pieces(index), self.files.box(index)
        parts = [self._packed(values[_part_of(box, pieces.box(piece))]) for piece in pieces]
        parts += [note.tobytes() for note in notes]
        ends = np.cumsum([8 * (len(parts) + 2), *map(len, parts)], dtype=np.int64)
        parts = [np.int64(len(parts)).tobytes(), ends.tobytes(), *parts]
        with replacing(self.path(index), durable=self.resumable) as partial, partial.open("wb") as file:
            file.writelines(parts)

    def read(self, box: Box, tables: Callable[[Index], Array] | None = None, dtype: Any = None) -> Array:
        """Labels from each file are looked up in `tables(index)`, if given."""
        out = np.empty(self.channels + box_shape(box), dtype or self.dtype)
        for index in self.files.touching(box):
            pieces, table = self.pieces(index), tables(index) if tables else None
            with self.path(index).open("rb") as file:
                ends = _ends(file)
                for piece in pieces.touching(common(box, self.files.box(index))):
                    held, number = pieces.box(piece), int(np.ravel_multi_index(piece, pieces.counts))
                    packed, shape = _part(file, ends, number), self.channels + box_shape(held)
                    values = self._unpacked(packed, math.prod(shape), table).reshape(shape)
                    wanted = common(box, held)
                    out[_part_of(box, wanted)] = values[_part_of(held, wanted)]
        return out

    def notes(self, index: Index, *dtypes: Any) -> list[Array]:
        with self.path(index).open("rb") as file:
            ends = _ends(file)
            numbers = itertools.count(len(ends) - 1 - len(dtypes))
            return [np.frombuffer(_part(file, ends, next(numbers)), dtype) for dtype in dtypes]

    def _packed(self, values: Array) -> bytes:
        return (pack_labels if self.labels else pack_values)(np.ascontiguousarray(values, self.dtype))

    def _unpacked(self, packed: bytes, count: int, table: Array | None) -> Array:
        return (
            unpack_labels(packed, count, table) if self.labels else unpack_values(packed, count, self.dtype)
        )


def _part_of(outer: Box, box: Box) -> Any:
    return ..., *within(box, outer)


def _ends(file: BinaryIO) -> list[int]:
    count = int(np.frombuffer(file.read(8), np.int64)[0])
    return np.frombuffer(file.read(8 * (count + 1)), np.int64).tolist()


def _part(file: BinaryIO, ends: list[int], number: int) -> bytes:
    file.seek(ends[number])
    return file.read(ends[number + 1] - ends[number])
