"""Working arrays on disk, from which a block's halo is cheap to read.

Each task writes one file. Inside it, the pixels near the faces of blocks are compressed apart from the
rest, so a neighbour decodes a thin rind. Zarr would have it decode 26 whole chunks for a halo.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from ..hierarchy.arrays import Array, look_up
from ..hierarchy.atomic import replacing
from ..hierarchy.grid import Box, Grid, Index, box_shape, common, within


@dataclass(frozen=True)
class Scratch:
    """A file has the number of its parts, where each part ends, then the pieces and the notes."""

    folder: Path
    dtype: np.dtype[Any]
    files: Grid
    blocks: Grid  # the boxes that will be read
    rind: tuple[int, ...]  # their usual halo
    channels: tuple[int, ...] = ()  # leading axes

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
        with replacing(self.path(index)) as partial, partial.open("wb") as file:
            file.writelines([np.int64(len(parts)).tobytes(), ends.tobytes(), *parts])

    def read(self, box: Box, tables: Callable[[Index], Array] | None = None, dtype: Any = None) -> Array:
        """Labels from each file are looked up in `tables(index)`, if given."""
        out = np.empty(self.channels + box_shape(box), dtype or self.dtype)
        for index in self.files.touching(box):
            pieces, table = self.pieces(index), tables(index) if tables else None
            with self.path(index).open("rb") as file:
                ends = _ends(file)
                for piece in pieces.touching(common(box, self.files.box(index))):
                    held, number = pieces.box(piece), int(np.ravel_multi_index(piece, pieces.counts))
                    values = np.empty(self.channels + box_shape(held), self.dtype)
                    packed = _part(file, ends, number)
                    imagecodecs.blosc_decode(packed, numthreads=1, out=raw_bytes(values))
                    if table is not None:
                        look_up(table, values, out=values)
                    wanted = common(box, held)
                    out[_part_of(box, wanted)] = values[_part_of(held, wanted)]
        return out

    def notes(self, index: Index, *dtypes: Any) -> list[Array]:
        with self.path(index).open("rb") as file:
            ends = _ends(file)
            numbers = itertools.count(len(ends) - 1 - len(dtypes))
            return [np.frombuffer(_part(file, ends, next(numbers)), dtype) for dtype in dtypes]

    def _packed(self, values: Array) -> bytes:
        raw = raw_bytes(np.ascontiguousarray(values, self.dtype))
        shuffle = "shuffle" if self.dtype.kind == "f" else "noshuffle"  # labels come in runs
        return bytes(
            imagecodecs.blosc_encode(
                raw, level=5, compressor="lz4", shuffle=shuffle, typesize=self.dtype.itemsize, numthreads=1
            )
        )


def raw_bytes(values: Array) -> Any:
    """A contiguous array's own memory."""
    return values.reshape(-1).view(np.uint8)


def _part_of(outer: Box, box: Box) -> Any:
    return ..., *within(box, outer)


def _ends(file: BinaryIO) -> list[int]:
    count = int(np.frombuffer(file.read(8), np.int64)[0])
    return np.frombuffer(file.read(8 * (count + 1)), np.int64).tolist()


def _part(file: BinaryIO, ends: list[int], number: int) -> bytes:
    file.seek(ends[number])
    return file.read(ends[number + 1] - ends[number])
