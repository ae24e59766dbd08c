"""What the user has pointed at, and the windows of the image that a model looks through."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array

MOST_STRETCH = 2  # of a window's long side over its short one


class Rect(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the latter ends left out."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, windows: Iterable[Rect]) -> Rect:
        tops, lefts, bottoms, rights = zip(*windows, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @classmethod
    def holding(cls, pixels: Array) -> Rect:
        """Around some rows of (row, column)."""
        return cls(*pixels.min(axis=0).tolist(), *(pixels.max(axis=0) + 1).tolist())

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, factor: float, least: float, shape: tuple[int, ...]) -> Rect:
        """With sides `factor` times as long and at least `least`, as far as an image of `shape` goes."""
        least = max(least, factor * max(self.shape) / MOST_STRETCH)
        down, across = (round((max(factor * side, least) - side) / 2) for side in self.shape)
        return Rect(
            max(self.top - down, 0),
            max(self.left - across, 0),
            min(self.bottom + down, shape[0]),
            min(self.right + across, shape[1]),
        )

    def within(self, other: Rect) -> Rect | None:
        """The part that lies in `other`, if any."""
        shared = Rect(*np.maximum(self[:2], other[:2]).tolist(), *np.minimum(self[2:], other[2:]).tolist())
        return shared if min(shared.shape) > 0 else None

    def slices_in(self, outer: Rect) -> tuple[slice, slice]:
        """Where this window is in an array that covers `outer`."""
        return Rect(*np.subtract(self, outer[:2] * 2).tolist()).slices

    def centres(self, side: int) -> tuple[Array, Array]:
        """The image's rows and columns under a grid of `side` by `side`."""
        steps = (np.arange(side) + 0.5) / side
        height, width = self.shape
        return self.top + (steps * height).astype(np.intp), self.left + (steps * width).astype(np.intp)


class Click(NamedTuple):
    row: int
    column: int
    positive: bool

    @property
    def window(self) -> Rect:
        return Rect(self.row, self.column, self.row + 1, self.column + 1)


class Prompts(NamedTuple):
    clicks: tuple[Click, ...] = ()
    box: Rect | None = None
    added: int = 1  # how many of the clicks came in the last step

    @property
    def newest(self) -> tuple[Click, ...]:
        return self.clicks[-self.added :]


class Patch(NamedTuple):
    """Values from 0 to 1 that are stretched over a window, at any resolution. Outside it they are 0."""

    window: Rect
    values: Array

    def seen_through(self, window: Rect, shape: tuple[int, int]) -> Array:
        """Resampled, as float32 of `shape`."""
        down, across = np.divide(self.values.shape, self.window.shape)
        top, left, bottom, right = np.subtract(window, self.window[:2] * 2) * (down, across, down, across)
        grey = self.values.view(np.uint8) * np.uint8(255) if self.values.dtype == bool else self.values * 255
        extent, size = (left, top, right, bottom), (shape[1], shape[0])
        seen = Pillow.fromarray(grey).transform(
            size, Pillow.Transform.EXTENT, extent, Pillow.Resampling.BILINEAR
        )
        return np.asarray(seen, np.float32) / 255

    def pixels(self, window: Rect) -> Array:
        """A new array for `window`, from a patch that has one value for each pixel."""
        out = np.zeros(window.shape, self.values.dtype)
        if shared := self.window.within(window):
            out[shared.slices_in(window)] = self.values[shared.slices_in(self.window)]
        return out

    def trimmed(self) -> Patch | None:
        """The same mask without its empty margins."""
        window = self.extent()
        return window and Patch(window, self.pixels(window))

    def extent(self) -> Rect | None:
        """The window around the values above a half, if there are any."""
        inside = self.values if self.values.dtype == bool else self.values > 0.5
        rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        if not len(rows):
            return None
        steps = np.divide(self.window.shape, inside.shape)
        start = np.floor(steps * (rows[0], columns[0])) + self.window[:2]
        stop = np.ceil(steps * (rows[-1] + 1, columns[-1] + 1) - 1e-6) + self.window[:2]
        return Rect(*map(int, (*start, *stop)))


# In the model's own pixels.
DAB = 2  # the radius that a click changes even if the model disagrees
SLIVER = 1  # a change no wider than twice this does not carry a click along the outline


def change_at(clicks: tuple[Click, ...], answer: Patch, mask: Patch | None) -> tuple[Patch, Patch]:
    """The answer, made to obey some clicks of one sign; and the change to the mask that they touch."""
    from scipy import ndimage

    window, shape, positive = answer.window, answer.values.shape, clicks[0].positive
    cells = (np.array([click[:2] for click in clicks]) - window[:2] + 0.5) * shape / window.shape
    chances, dabs = answer.values.copy(), np.zeros(shape, bool)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    for row, column in cells.astype(int).clip(0, np.subtract(shape, 1)):
        dab = (rows - row) ** 2 + (columns - column) ** 2 <= DAB**2 + 1
        dabs |= dab
        if (answer.values[row, column] > 0.5) != positive:
            chances[dab] = positive
    change = (chances > 0.5) == positive
    if mask is not None:
        change &= (mask.seen_through(window, shape) > 0.5) != positive
        change = ndimage.binary_opening(change, iterations=SLIVER)
    parts, _ = ndimage.label(change | dabs, np.ones((3, 3)))
    return Patch(window, chances), Patch(window, np.isin(parts, np.unique(parts[dabs])))
