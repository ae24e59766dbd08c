"""Where each frame lies among the labels of a whole movie or stack."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.runs import NO_RUNS, Runs

Frame = tuple[int, ...]


class FrameLayout:
    """`shape` is that of the labels of all frames, and `frame_axes` says which of its axes are not space."""

    def __init__(self, shape: tuple[int, ...], frame_axes: tuple[int, ...]) -> None:
        self.shape, self.frame_axes = shape, frame_axes
        self.frame_shape = tuple(shape[axis] for axis in frame_axes)
        self.space_shape = tuple(side for axis, side in enumerate(shape) if axis not in frame_axes)

    def __len__(self) -> int:
        return math.prod(self.frame_shape)

    @cached_property
    def frames(self) -> list[Frame]:
        return list(np.ndindex(self.frame_shape))

    def index(self, frame: Frame) -> tuple[Any, ...]:
        """Where a frame lies in an array of this shape."""
        positions = dict(zip(self.frame_axes, frame, strict=True))
        return tuple(positions.get(axis, slice(None)) for axis in range(len(self.shape)))

    def runs_by_frame(self, positions: Array, values: Array) -> dict[Frame, Runs]:
        """From (axes, N) positions in an array of this shape. Where one repeats, its last value counts."""
        space = [axis for axis in range(len(self.shape)) if axis not in self.frame_axes]
        size = math.prod(self.space_shape)
        flat = np.ravel_multi_index(
            tuple(positions[[*self.frame_axes, *space]]), self.frame_shape + self.space_shape
        )
        if (flat[1:] <= flat[:-1]).any():
            flat, last = np.unique(flat[::-1], return_index=True)
            values = values[::-1][last]
        bounds = np.searchsorted(flat, size * np.arange(len(self) + 1))
        return {
            frame: Runs.of_pixels(flat[start:stop] % size, values[start:stop])
            for frame, start, stop in zip(self.frames, bounds, bounds[1:], strict=False)
            if start < stop
        }

    def positions(self, marks: dict[Frame, Runs]) -> tuple[Array, Array]:
        """The reverse of `runs_by_frame`."""
        positions, values = [np.empty((len(self.shape), 0), np.int64)], [NO_RUNS.values]
        for frame, runs in marks.items():
            pixels, labels = runs.pixels()
            space = iter(np.unravel_index(pixels, self.space_shape))
            positions.append(
                np.stack(
                    [
                        next(space) if isinstance(at, slice) else np.full(len(pixels), at)
                        for at in self.index(frame)
                    ]
                )
            )
            values.append(labels)
        return np.concatenate(positions, axis=1), np.concatenate(values)
