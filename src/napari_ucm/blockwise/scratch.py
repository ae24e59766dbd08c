"""Working arrays on disk, from which a block's halo is cheap to read.

Each task writes one file. Inside it, the pixels near the faces of blocks are compressed apart from the
rest, so a neighbour decodes a thin rind. Zarr would have it decode 26 whole chunks for a halo.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from ..core.arrays import Array, frozen
from ..core.files import replacing
from ..core.grid import Box, Grid, Index, box_shape, common, within
from ..core.jit import kernel

RUN = np.dtype([("label", np.int32), ("more", np.uint8)])  # 1 + `more` pixels
STRIDE = 16  # pixels that are written at once


def raw_bytes(values: Array) -> Any:
    """A contiguous array's own memory."""
    return values.reshape(-1).view(np.uint8)


def write_parts(path: Path, parts: Sequence[Any], durable: bool = True) -> None:
    """A file that is whole or absent. It has the number of its parts, where each ends, and then the parts."""
    parts = [part if isinstance(part, bytes) else raw_bytes(np.ascontiguousarray(part)) for part in parts]
    ends = np.cumsum([8 * (len(parts) + 2), *map(len, parts)], dtype=np.int64)
    with replacing(path, durable=durable) as partial, partial.open("wb") as file:
        file.writelines([np.append(len(parts), ends).tobytes(), *parts])


def read_parts(path: Path, numbers: Iterable[int]) -> Iterator[bytes]:
    """A negative number counts from the end."""
    with path.open("rb") as file:
        count = int(np.frombuffer(file.read(8), np.int64)[0])
        for number in numbers:
            file.seek(8 + 8 * (number % count))
            start, stop = np.frombuffer(file.read(16), np.int64).tolist()
            file.seek(start)
            if len(part := file.read(stop - start)) < stop - start:
                raise OSError(f"The working file {path} is cut short. Delete it, and run again.")
            yield part


def last_parts(path: Path, *dtypes: Any) -> list[Array]:
    parts = read_parts(path, range(-len(dtypes), 0))
    return [np.frombuffer(part, dtype) for part, dtype in zip(parts, dtypes, strict=True)]


def compressed(values: Array, shuffle: str) -> bytes:
    options: dict[str, Any] = {"level": 5, "shuffle": shuffle, "typesize": values.itemsize, "numthreads": 1}
    return bytes(imagecodecs.blosc_encode(raw_bytes(values), compressor="lz4", **options))


@kernel
def _find_runs(labels: Array, runs: Array) -> int:
    starts, count = np.empty(257, np.uint32), 0
    for first in range(0, len(labels), 256):  # so that a length fits a byte
        part, found = labels[first : first + 256], np.uint32(1)
        starts[0] = 0
        for x in range(1, len(part)):  # without a branch to mispredict
            starts[found] = x
            found = np.uint32(found + (part[np.uint32(x)] != part[np.uint32(x - 1)]))
        starts[found] = len(part)
        for i in range(found):
            run = runs[np.uint64(count + i)]
            run.label, run.more = part[starts[i]], starts[i + 1] - starts[i] - 1
        count += int(found)
    return count


@kernel
def _fill_runs(labels: Array, runs: Array, out: Array) -> None:
    """Each run spills over its end, and the next one writes over that."""
    at = 0
    for index in range(len(runs)):
        label, stop = labels[index], at + 1 + int(runs[index].more)
        while at < stop:
            for i in range(STRIDE):
                out[np.uint64(at + i)] = label
            at += STRIDE
        at = stop


@dataclass(frozen=True)
class Scratch:
    """The parts of a file are its pieces, and then its notes."""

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

    def unfinished(self) -> list[Index]:
        return [index for index in self.files if not self.path(index).exists()]

    def pieces(self, index: Index) -> Grid:
        """How a file is divided."""
        cuts = []
        for side, edges, width in zip(self.files.box(index), self.blocks.edges, self.rind, strict=True):
            near = {edge + shift for edge in edges[1:-1] for shift in (-width, 0, width)}
            cuts.append((side.start, *sorted(at for at in near if side.start < at < side.stop), side.stop))
        return Grid(tuple(cuts))

    def write(self, index: Index, values: Array, notes: Sequence[Array] = ()) -> None:
        """`notes` are flat arrays that belong with these pixels."""
        pieces, box = self.pieces(index), self.files.box(index)
        parts = [self._packed(values[_part_of(box, pieces.box(piece))]) for piece in pieces]
        write_parts(self.path(index), [*parts, *notes], self.resumable)

    def read(self, box: Box, tables: Callable[[Index], Array] | None = None, dtype: Any = None) -> Array:
        """Labels from each file are looked up in `tables(index)`, if given."""
        out = np.empty(self.channels + box_shape(box), dtype or self.dtype)
        for index in self.files.touching(box):
            pieces, table = self.pieces(index), tables(index) if tables else None
            near = list(pieces.touching(common(box, self.files.box(index))))
            parts = read_parts(self.path(index), map(pieces.number, near))
            for held, packed in zip(map(pieces.box, near), parts, strict=True):
                shape, wanted = self.channels + box_shape(held), common(box, held)
                values = self._unpacked(packed, math.prod(shape), table).reshape(shape)
                out[_part_of(box, wanted)] = values[_part_of(held, wanted)]
        return out

    def notes(self, index: Index, *dtypes: Any) -> list[Array]:
        return last_parts(self.path(index), *dtypes)

    def _packed(self, values: Array) -> bytes:
        values = np.ascontiguousarray(values, self.dtype)
        if not self.labels:
            return compressed(values, "shuffle")
        runs = np.empty(values.size, RUN)
        return runs[: _find_runs(frozen(values.reshape(-1)), runs)].view(np.uint8).tobytes()

    def _unpacked(self, packed: bytes, count: int, table: Array | None) -> Array:
        if not self.labels:
            values = np.empty(count, self.dtype)
            imagecodecs.blosc_decode(packed, numthreads=1, out=raw_bytes(values))
            return values
        runs, labels = np.frombuffer(packed, RUN), np.empty(count + STRIDE, np.int32)
        if len(runs) + runs["more"].sum(dtype=np.int64) != count:
            raise OSError("A working file of the store is damaged. Delete its .work folder, and run again.")
        _fill_runs(runs["label"].copy() if table is None else table[runs["label"]], runs, labels)
        return labels[:count]


def _part_of(outer: Box, box: Box) -> Any:
    return ..., *within(box, outer)
