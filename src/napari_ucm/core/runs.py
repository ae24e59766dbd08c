"""Sparse labels in pixel terms, run-length encoded along the flattened frame."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, as_volume, frozen
from .grid import Box, whole_positions
from .jit import kernel

Window = tuple[range, ...]  # the pixels of a frame to look at, along each axis


def whole(shape: tuple[int, ...]) -> Window:
    return tuple(map(range, shape))


def slices(window: Window) -> Box:
    return tuple(slice(axis.start, axis.stop, axis.step) for axis in window)


def window_of(box: Box) -> Window:
    return tuple(range(side.start, side.stop) for side in box)


def runs(*arrays: Array, row: int | None = None) -> tuple[Array, Array]:
    """The start and length of each run along which no flat array changes, ending with each `row` if given."""
    changes = np.zeros(arrays[0].size, bool)
    for array in arrays:
        changes[1:] |= array[1:] != array[:-1]
    changes[:: row or len(changes)] = True
    starts = np.flatnonzero(changes)
    return starts, np.diff(starts, append=len(changes))


class Runs(NamedTuple):
    """Pixels `starts[i]:stops[i]` have `values[i]`. Sorted, disjoint and int64. As a patch, 0 erases."""

    starts: Array
    stops: Array
    values: Array

    @classmethod
    def of_pixels(cls, pixels: Array, values: Array | int) -> "Runs":
        """From distinct flat indices."""
        pixels, values = pixels.astype(np.int64, copy=False), np.broadcast_to(values, pixels.shape)
        if (pixels[1:] < pixels[:-1]).any():
            order = np.argsort(pixels)
            pixels, values = pixels[order], values[order]
        return cls(pixels, pixels + 1, values)._joined()

    @classmethod
    def of_array(cls, labels: Array) -> "Runs":
        """The non-zero pixels."""
        flat = np.ravel(labels)
        starts, lengths = runs(flat)
        return cls(starts, starts + lengths, flat[starts].astype(np.int64)).nonzero()

    @classmethod
    def of_box(cls, labels: Array, corner: Iterable[int], shape: tuple[int, ...]) -> "Runs":
        """The non-zero pixels of an array that starts at `corner` of a frame of this shape."""
        flat = np.ravel(labels)
        starts, lengths = runs(flat, row=labels.shape[-1])
        local = cls(starts, starts + lengths, flat[starts]).nonzero()
        box = tuple(slice(start, start + side) for start, side in zip(corner, labels.shape, strict=True))
        starts = whole_positions(local.starts, box, shape)
        return cls(starts, starts + local.stops - local.starts, local.values)._joined()

    @classmethod
    def together(cls, parts: Iterable["Runs"]) -> "Runs":
        """Of runs that share no pixel."""
        unsorted = cls(*map(np.concatenate, zip(NO_RUNS, *parts, strict=True)))
        return unsorted.select(np.argsort(unsorted.starts, kind="stable"))._joined()

    @property
    def lengths(self) -> Array:
        return self.stops - self.starts

    @property
    def empty(self) -> bool:
        return len(self.starts) == 0

    def select(self, which: Array | slice) -> "Runs":
        return Runs(self.starts[which], self.stops[which], self.values[which])

    def nonzero(self) -> "Runs":
        return self.select(self.values != 0)

    def with_value(self, value: int) -> "Runs":
        return self.with_values(np.full_like(self.values, value))

    def with_values(self, values: Array) -> "Runs":
        return self._replace(values=values)._joined()

    def same_as(self, other: "Runs") -> bool:
        return self is other or all(map(np.array_equal, self, other))

    def pixels(self) -> tuple[Array, Array]:
        """Each pixel's flat index and value."""
        lengths = self.lengths
        shifts = np.repeat(self.stops - np.cumsum(lengths), lengths)
        return shifts + np.arange(len(shifts)), np.repeat(self.values, lengths)

    def at(self, pixels: Array, elsewhere: int = 0) -> Array:
        if self.empty:
            return np.full(len(pixels), elsewhere, np.int64)
        run = np.searchsorted(self.starts, pixels, side="right") - 1
        return np.where((run >= 0) & (pixels < self.stops[run]), self.values[run], elsewhere)

    def under(self, patch: "Runs") -> "Runs":
        """The patch that restores what `patch` would cover."""
        pieces = self.select(self._span(patch))._pieces(patch)
        return pieces.select(patch.at(pieces.starts, -1) >= 0)._joined()

    def inside(self, other: "Runs") -> "Runs":
        """Only the pixels that `other` has too."""
        pieces = self.select(self._span(other))._pieces(other, -1)
        return pieces.select((pieces.values >= 0) & (other.at(pieces.starts, -1) >= 0))._joined()

    def outside(self, other: "Runs") -> "Runs":
        """Only the pixels that `other` lacks."""
        near = other.select(other._span(self))
        if near.empty:
            return self
        pieces = self._pieces(near, -1)
        return pieces.select((pieces.values >= 0) & (near.at(pieces.starts, -1) < 0))._joined()

    def box(self, shape: tuple[int, ...]) -> Box:
        """A box around runs that are not empty. A run that passes the end of a row widens it."""
        first, last = np.unravel_index(self.starts, shape), np.unravel_index(self.stops - 1, shape)
        sides, wraps = [], False
        for low, high, length in zip(first, last, shape, strict=True):
            sides.append(slice(0, length) if wraps else slice(int(low.min()), int(high.max()) + 1))
            wraps |= bool((low != high).any())
        return tuple(sides)

    def crop(self, shape: tuple[int, ...], dtype: DTypeLike = np.int64) -> tuple[tuple[int, ...], Array]:
        """The reverse of `of_box`: the corner of the runs' `box`, and an array of it."""
        window = window_of(self.box(shape))
        out = np.zeros(tuple(map(len, window)), dtype)
        self.draw(shape, window, out)
        return tuple(axis.start for axis in window), out

    def covered(self, patch: "Runs") -> "Runs":
        """With `patch` laid on top, zeros included. Only the runs near the patch are searched."""
        if patch.empty or self.empty:
            return self if patch.empty else patch
        span = self._span(patch)
        near = self.select(span)
        pieces = near._pieces(patch, -1)
        above = patch.at(pieces.starts, -1)
        pieces = pieces._replace(values=np.where(above >= 0, above, pieces.values))
        middle = pieces.select(pieces.values >= 0)._joined()
        return Runs(
            *(
                np.concatenate([old[: span.start], new, old[span.stop :]])
                for old, new in zip(self, middle, strict=True)
            )
        )

    def draw(self, shape: tuple[int, ...], window: Window, out: Array) -> None:
        """Write the runs onto `out`, which shows this window of a frame."""
        if not self.empty and out.size:
            axes = np.array([(0, 1)] * (3 - len(shape)) + [(axis.start, axis.step) for axis in window])
            starts, stops, values = (frozen(np.ascontiguousarray(part)) for part in self)
            _draw(
                starts,
                stops,
                values,
                shape[-2],
                shape[-1],
                axes,
                as_volume(out),
            )

    def _span(self, patch: "Runs") -> slice:
        if patch.empty:
            return slice(0, 0)
        return slice(
            np.searchsorted(self.stops, patch.starts[0]),
            np.searchsorted(self.starts, patch.stops[-1], "right"),
        )

    def _pieces(self, other: "Runs", elsewhere: int = 0) -> "Runs":
        """Cut wherever either starts or stops, gaps included."""
        cuts = np.sort(np.concatenate([self.starts, self.stops, other.starts, other.stops]), kind="stable")
        wide = cuts[1:] > cuts[:-1]
        return Runs(cuts[:-1][wide], cuts[1:][wide], self.at(cuts[:-1][wide], elsewhere))

    def _joined(self) -> "Runs":
        breaks = np.ones(len(self.starts) + 1, bool)
        breaks[1:-1] = (self.starts[1:] != self.stops[:-1]) | (self.values[1:] != self.values[:-1])
        return Runs(
            self.starts[breaks[:-1]], self.stops[breaks[1:]], self.values[breaks[:-1]].astype(np.int64)
        )


NO_RUNS = Runs(*np.empty((3, 0), np.int64))


@kernel
def _draw(
    starts: Array, stops: Array, values: Array, height: int, width: int, axes: Array, out: Array
) -> None:
    step = axes[2, 1]
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            first = ((axes[0, 0] + z * axes[0, 1]) * height + axes[1, 0] + y * axes[1, 1]) * width + axes[
                2, 0
            ]
            run, beyond = 0, len(stops)
            while run < beyond:
                middle = (run + beyond) // 2
                run, beyond = (middle + 1, beyond) if stops[middle] <= first else (run, middle)
            while run < len(starts) and starts[run] < first + out.shape[2] * step:
                for x in range(
                    max(0, -((first - starts[run]) // step)),
                    min(out.shape[2], -((first - stops[run]) // step)),
                ):
                    out[z, y, x] = values[run]
                run += 1
