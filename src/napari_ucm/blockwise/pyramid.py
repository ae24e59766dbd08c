"""Labels at ever half the resolution, in Zarr arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import imagecodecs
import numpy as np

from ..core.arrays import Array
from ..core.grid import Box, Grid
from ..core.progress import Progress, portion
from .tasks import run_each, write_whole

SMALLEST_SIDE = 512
BLOSC_LEVELS = {"lz4": 5, "zstd": 1}


def pyramid_strides(shape: Sequence[int], spacing: Sequence[float | None]) -> list[tuple[int, ...]]:
    """For each level, the stride along each axis. Coarse axes wait for the others; None is never reduced."""
    levels = [(1,) * len(shape)]
    while True:
        axes = [(size, side, stride) for size, side, stride in zip(spacing, shape, levels[-1], strict=True)]
        if all(size is None or side <= SMALLEST_SIDE * stride for size, side, stride in axes):
            return levels
        finest = min(size * stride for size, _, stride in axes if size is not None)
        levels.append(
            tuple(
                2 * stride if size is not None and size * stride < math.sqrt(2) * finest else stride
                for size, _, stride in axes
            )
        )


def strided_shape(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-side // stride) for side, stride in zip(shape, strides, strict=True))


@dataclass(frozen=True)
class Pyramid:
    """Zarr arrays that are written a block to a task. A block must be whole files at full resolution."""

    arrays: Sequence[Any]
    strides: Sequence[tuple[int, ...]]
    block: tuple[int, ...]
    compressor: str  # of Blosc, which must be the arrays' only codec

    @property
    def direct(self) -> int:
        """How many levels are written along with a block: those in which no two blocks share a file."""
        for level, (array, steps) in enumerate(zip(self.arrays, self.strides, strict=True)):
            axes = zip(self.block, self.arrays[0].shape, array.shards or array.chunks, steps, strict=True)
            if any(side < length and side % (file * step) for side, length, file, step in axes):
                return level
        return len(self.arrays)

    def write(self, box: Box, values: Array) -> None:
        if not (folder := self.arrays[0].store.root).is_dir():
            raise FileNotFoundError(
                f"A worker cannot see {folder}. Use a file system that all workers share."
            )
        for array, steps in zip(self.arrays[: self.direct], self.strides, strict=False):
            corner = [side.start // step for side, step in zip(box, steps, strict=True)]
            self._write_files(array, corner, values[tuple(slice(None, None, step) for step in steps)])

    def finish(self, progress: Progress) -> None:
        """Once every block is written, fill each other level from the one before."""
        for done, level in enumerate(range(self.direct, len(self.arrays))):
            grid = Grid.regular(self.arrays[level].shape, self.block)
            share = portion(progress, 1 - 4**-done, 1 - 4 ** (-done - 1))
            run_each(partial(self._shrink, level), map(grid.box, grid), share, "Writing overviews")

    def _shrink(self, level: int, box: Box) -> None:
        steps = [coarse // fine for fine, coarse in zip(*self.strides[level - 1 : level + 1], strict=True)]
        wanted = [slice(at.start * step, at.stop * step, step) for at, step in zip(box, steps, strict=True)]
        self._write_files(self.arrays[level], [at.start for at in box], self.arrays[level - 1][tuple(wanted)])

    def _write_files(self, array: Any, corner: Sequence[int], values: Array) -> None:
        """Write whole files in Zarr's format. Zarr's own writer takes twice as long, in copies."""
        file_shape = array.shards or array.chunks
        files, chunks = Grid.regular(values.shape, file_shape), Grid.regular(file_shape, array.chunks)
        for index in files:
            part = values[files.box(index)]
            packed = [self._packed(part[chunks.box(chunk)], array.chunks) for chunk in chunks]
            if array.shards:  # a shard ends with each chunk's offset and length
                lengths = np.array([len(chunk) for chunk in packed])
                packed.append(np.column_stack([lengths.cumsum() - lengths, lengths]).astype("<u8").tobytes())
            place = tuple(
                start // side + at for start, side, at in zip(corner, file_shape, index, strict=True)
            )
            path = array.store.root / array.path / array.metadata.encode_chunk_key(place)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, packed)

    def _packed(self, values: Array, shape: tuple[int, ...]) -> bytes:
        chunk: Any = (np.empty if values.shape == shape else np.zeros)(shape, values.dtype.newbyteorder("<"))
        chunk[tuple(map(slice, values.shape))] = values
        options: dict[str, Any] = {
            "level": BLOSC_LEVELS[self.compressor],
            "shuffle": "noshuffle",
            "numthreads": 1,
        }
        return bytes(imagecodecs.blosc_encode(chunk, compressor=self.compressor, **options))
