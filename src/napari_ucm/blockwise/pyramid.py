"""Labels at ever half the resolution, in Zarr arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.arrays import Array
from ..core.grid import Box, Grid, box_at, corner_of
from ..core.progress import Progress, portion
from .tasks import run_each

SMALLEST_SIDE = 512


def pyramid_strides(shape: Sequence[int], spacing: Sequence[float | None]) -> list[tuple[int, ...]]:
    """For each level, the stride along each axis. Coarse axes wait for the others; None is never reduced."""
    levels = [(1,) * len(shape)]
    while True:
        axes = [(size, side, stride) for size, side, stride in zip(spacing, shape, levels[-1], strict=True)]
        if all(size is None or side <= SMALLEST_SIDE * stride for size, side, stride in axes):
            return levels
        finest = min(size * stride for size, _, stride in axes if size is not None)
        halves = [size is not None and size * stride < math.sqrt(2) * finest for size, _, stride in axes]
        levels.append(tuple(stride << half for stride, half in zip(levels[-1], halves, strict=True)))


def strided_shape(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-side // stride) for side, stride in zip(shape, strides, strict=True))


def _assign(array: Any, corner: Sequence[int], values: Array) -> None:
    array[box_at(corner, values.shape)] = values


@dataclass(frozen=True)
class Pyramid:
    """Zarr arrays that are written a block to a task. A block must be whole files at full resolution."""

    arrays: Sequence[Any]
    strides: Sequence[tuple[int, ...]]
    block: tuple[int, ...]
    write_at: Callable[[Any, Sequence[int], Array], None] = _assign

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
            self.write_at(array, corner, values[tuple(slice(None, None, step) for step in steps)])

    def finish(self, progress: Progress) -> None:
        """Once every block is written, fill each other level from the one before."""
        for done, level in enumerate(range(self.direct, len(self.arrays))):
            grid = Grid.regular(self.arrays[level].shape, self.block)
            share = portion(progress, 1 - 4**-done, 1 - 4 ** (-done - 1))
            run_each(partial(self._shrink, level), grid.boxes(), share, "Writing overviews")

    def _shrink(self, level: int, box: Box) -> None:
        steps = [coarse // fine for fine, coarse in zip(*self.strides[level - 1 : level + 1], strict=True)]
        wanted = [slice(at.start * step, at.stop * step, step) for at, step in zip(box, steps, strict=True)]
        self.write_at(self.arrays[level], corner_of(box), self.arrays[level - 1][tuple(wanted)])
