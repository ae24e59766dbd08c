"""Labels at ever half the resolution, in Zarr arrays."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .grid import Box, Grid
from .progress import Progress, portion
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
        levels.append(
            tuple(
                2 * stride if size is not None and size * stride < math.sqrt(2) * finest else stride
                for size, _, stride in axes
            )
        )


def strided_shape(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-side // stride) for side, stride in zip(shape, strides, strict=True))


def fill_pyramid(
    arrays: Sequence[Any], strides: Sequence[Sequence[int]], block: Sequence[int], progress: Progress
) -> None:
    """Fill each array from the one before. A block is one task, and must be whole chunks or shards."""
    for level, (source, target) in enumerate(itertools.pairwise(arrays)):
        steps = [coarse // fine for fine, coarse in zip(*strides[level : level + 2], strict=True)]
        grid, share = (
            Grid.regular(target.shape, block),
            portion(progress, 1 - 4**-level, 1 - 4 ** (-level - 1)),
        )
        run_each(partial(_shrink, source, target, steps), map(grid.box, grid), share, "Writing overviews")


def _shrink(source: Any, target: Any, steps: Sequence[int], box: Box) -> None:
    wanted = [slice(side.start * step, side.stop * step, step) for side, step in zip(box, steps, strict=True)]
    target[box] = np.asarray(source[tuple(wanted)])
