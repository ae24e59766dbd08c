"""Where a plane of labels lies in its image file, whose pixels are the unit of every outline."""

import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array


class Placement(NamedTuple):
    """All are (y, x). The plane's pixel edge `i` is at `offset + step * i` in an image of shape `full`."""

    shape: tuple[int, ...]
    offset: tuple[float, ...]
    step: tuple[float, ...]
    full: tuple[int, ...]

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Placement":
        return cls(shape, (0.0, 0.0), (1.0, 1.0), shape)

    def edges(self, axis: int) -> Array:
        """The file's pixel edge that is nearest to each edge of the plane."""
        exact = self.offset[axis] + self.step[axis] * np.arange(self.shape[axis] + 1)
        return np.rint(exact).clip(0, self.full[axis]).astype(np.int64)

    def within(self, axis: int, start: float, stop: float) -> tuple[int, Array]:
        """Of the pixels with centres in this span of the file: the first, and the file's pixel at each."""
        offset, step = self.offset[axis], self.step[axis]
        first, last = (
            min(max(math.ceil((at - offset) / step - 0.5), 0), self.shape[axis]) for at in (start, stop)
        )
        under = np.floor(offset + step * (np.arange(first, last) + 0.5))
        return first, under.clip(start, stop - 1).astype(np.int64)


def spread(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every whole number of these ranges, after the index of its range."""
    lengths = stops - starts
    which = np.repeat(np.arange(len(lengths)), lengths)
    return which, np.arange(len(which)) + (stops - np.cumsum(lengths))[which]
