"""Sparse labels in pixel terms, run-length encoded along the flattened frame."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, as_volume, frozen
from .grid import Box, box_at, whole_positions
from .jit import kernel

Window = tuple[range, ...]  # the pixels of a frame to look at, along each axis

DROP, OURS, THEIRS, ZEROED = range(4)  # what becomes of a pixel when two sets of runs are combined
FEW_PARTS = 4  # that are laid on each other sooner than they are sorted


def whole(shape: tuple[int, ...]) -> Window:
    return tuple(map(range, shape))


def slices(window: Window) -> Box:
    return tuple(slice(axis.start, axis.stop, axis.step) for axis in window)


def window_of(box: Box) -> Window:
    return tuple(range(side.start, side.stop) for side in box)


def runs(*arrays: Array, row: int | None = None) -> tuple[Array, Array]:
    """The start and length of each run along which no flat array changes, ending with each `row` if given."""
    changes = np.empty(arrays[0].size, bool)
    np.not_equal(arrays[0][1:], arrays[0][:-1], out=changes[1:])
    for array in arrays[1:]:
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
    def of_pixels(cls, pixels: Array, values: Array | int) -> Runs:
        """From distinct flat indices."""
        pixels, values = pixels.astype(np.int64, copy=False), np.broadcast_to(values, pixels.shape)
        if (pixels[1:] < pixels[:-1]).any():
            order = np.argsort(pixels)
            pixels, values = pixels[order], values[order]
        return cls(pixels, pixels + 1, values).joined()

    @classmethod
    def of_array(cls, labels: Array) -> Runs:
        """The non-zero pixels."""
        flat = np.ravel(labels)
        starts, lengths = runs(flat)
        return cls(starts, starts + lengths, flat[starts].astype(np.int64)).nonzero()

    @classmethod
    def of_box(cls, labels: Array, corner: Iterable[int], shape: tuple[int, ...]) -> Runs:
        """The non-zero pixels of an array that starts at `corner` of a frame of this shape."""
        if labels.shape == shape:
            return cls.of_array(labels)
        flat = np.ravel(labels)
        starts, lengths = runs(flat, row=labels.shape[-1])
        local = cls(starts, starts + lengths, flat[starts]).nonzero()
        starts = whole_positions(local.starts, box_at(corner, labels.shape), shape)
        return cls(starts, starts + local.stops - local.starts, local.values).joined()

    @classmethod
    def together(cls, parts: Iterable[Runs]) -> Runs:
        """Of runs that share no pixel."""
        if len(parts := list(parts)) == 1:
            return parts[0]
        return cls.chained(parts)._sorted().joined()

    @classmethod
    def chained(cls, parts: Iterable[Runs]) -> Runs:
        """One after another, so neither sorted nor disjoint."""
        return cls(*map(np.concatenate, zip(NO_RUNS, *parts, strict=True)))

    @classmethod
    def stacked(cls, parts: Iterable[Runs]) -> Runs:
        """Each laid on top of those before it."""
        parts = [part for part in parts if not part.empty]
        if len(parts) > FEW_PARTS:
            runs = cls.chained(parts)._sorted()
            if (runs.starts[1:] >= runs.stops[:-1]).all():
                return runs.joined()
        while len(parts) > 1:  # in pairs, so that a run is copied log(n) times
            pairs = zip_longest(parts[::2], parts[1::2], fillvalue=NO_RUNS)
            parts = [lower.covered(upper) for lower, upper in pairs]
        return parts[0] if parts else NO_RUNS

    @property
    def lengths(self) -> Array:
        return self.stops - self.starts

    @property
    def empty(self) -> bool:
        return len(self.starts) == 0

    def select(self, which: Array | slice) -> Runs:
        return Runs(self.starts[which], self.stops[which], self.values[which])

    def nonzero(self) -> Runs:
        return self if self.values.all() else self.select(np.flatnonzero(self.values))

    def with_value(self, value: int) -> Runs:
        return self._replace(values=np.full_like(self.values, value)).joined()

    def by_value(self) -> dict[int, Runs]:
        if self.empty or self.values.min() == self.values.max():
            return {} if self.empty else {int(self.values[0]): self}
        grouped = self.select(np.argsort(self.values, kind="stable"))
        starts, lengths = runs(grouped.values)
        groups = zip(grouped.values[starts].tolist(), starts.tolist(), lengths.tolist(), strict=True)
        return {value: grouped.select(slice(start, start + length)) for value, start, length in groups}

    def same_as(self, other: Runs) -> bool:
        return self is other or all(map(np.array_equal, self, other, strict=True))

    def is_cut_as(self, other: Runs) -> bool:
        """Whether the two start and stop at the same places."""
        return np.array_equal(self.starts, other.starts) and np.array_equal(self.stops, other.stops)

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

    def under(self, patch: Runs) -> Runs:
        """The patch that restores what `patch` would cover."""
        near = self.select(self._span(patch))
        if near.empty:
            return patch.with_value(0)
        return near._combined(patch, ours=DROP, both=OURS, theirs=ZEROED)

    def inside(self, other: Runs) -> Runs:
        """Only the pixels that `other` has too."""
        near = self.select(self._span(other))
        if near.empty or near.is_cut_as(other):
            return near
        return near._combined(other.select(other._span(near)), ours=DROP, both=OURS, theirs=DROP)

    def outside(self, other: Runs) -> Runs:
        """Only the pixels that `other` lacks."""
        near = other.select(other._span(self))
        return self if near.empty else self._combined(near, ours=OURS, both=DROP, theirs=DROP)

    def near(self, shape: tuple[int, ...], window: Window) -> Runs:
        """The runs from a window's first pixel to its last."""
        if not all(window):
            return NO_RUNS
        ends = np.ravel_multi_index([(axis[0], axis[-1]) for axis in window], shape, mode="clip")
        return self.select(self._span(Runs(ends[:1], ends[1:], ends[:1])))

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

    def covered(self, patch: Runs) -> Runs:
        """With `patch` laid on top, zeros included. Only the runs near the patch are searched."""
        if patch.empty or self.empty:
            return self if patch.empty else patch
        span = self._span(patch)
        middle = self.select(span)._combined(patch, ours=OURS, both=THEIRS, theirs=THEIRS)
        return Runs.chained([self.select(slice(span.start)), middle, self.select(slice(span.stop, None))])

    def draw(self, shape: tuple[int, ...], window: Window, out: Array) -> None:
        """Write the runs onto `out`, which shows this window of a frame."""
        if not self.empty and out.size:
            axes = np.array([(0, 1)] * (3 - len(shape)) + [(axis.start, axis.step) for axis in window])
            _draw(self.for_kernels(), shape[-2], shape[-1], axes, as_volume(out))

    def _span(self, patch: Runs) -> slice:
        if patch.empty or self.empty:
            return slice(0, 0)
        first = np.searchsorted(self.stops, patch.starts[0])
        return slice(first, np.searchsorted(self.starts, patch.stops[-1], "right"))

    def _combined(self, other: Runs, ours: int, both: int, theirs: int) -> Runs:
        """Given what becomes of the pixels that only we have, that both have, and that only `other` has."""
        out = np.empty((3, 2 * (len(self.starts) + len(other.starts))), np.int64)
        count = _combine(self.for_kernels(), other.for_kernels(), np.array([DROP, ours, theirs, both]), out)
        return Runs(*out[:, :count].copy())

    def for_kernels(self) -> Runs:
        """In the one type and layout that kernels are compiled for."""
        return Runs(*(frozen(np.ascontiguousarray(part, np.int64)) for part in self))

    def _sorted(self) -> Runs:
        return self.select(np.argsort(self.starts, kind="stable"))

    def joined(self) -> Runs:
        """With neighbours of one value as one run."""
        breaks = np.ones(len(self.starts) + 1, bool)
        breaks[1:-1] = (self.starts[1:] != self.stops[:-1]) | (self.values[1:] != self.values[:-1])
        if breaks.all():
            return self._replace(values=self.values.astype(np.int64, copy=False))
        firsts, lasts = breaks[:-1], breaks[1:]
        return Runs(self.starts[firsts], self.stops[lasts], self.values[firsts].astype(np.int64))


NO_RUNS = Runs(*np.empty((3, 0), np.int64))


@kernel
def _combine(ours: Runs, theirs: Runs, fates: Array, out: Array) -> int:
    """Sweep over both. `fates` goes by who has a pixel: 1 for ours, plus 2 for theirs."""
    # Unpacked once: numba counts a reference each time that an array is taken from its tuple.
    (our_starts, our_stops, our_values), (their_starts, their_stops, their_values) = ours, theirs
    never, count, one, other, at = np.iinfo(np.int64).max, 0, 0, 0, 0
    while one < len(our_starts) or other < len(their_starts):
        our_start = our_starts[one] if one < len(our_starts) else never
        their_start = their_starts[other] if other < len(their_starts) else never
        at = max(at, min(our_start, their_start))
        in_ours, in_theirs = our_start <= at, their_start <= at
        our_change = our_stops[one] if in_ours else our_start
        their_change = their_stops[other] if in_theirs else their_start
        stop, fate = min(our_change, their_change), fates[in_ours + 2 * in_theirs]
        if fate != DROP:
            value = our_values[one] if fate == OURS else their_values[other] if fate == THEIRS else 0
            if count == 0 or out[1, count - 1] != at or out[2, count - 1] != value:
                out[0, count], out[2, count] = at, value
                count += 1
            out[1, count - 1] = stop
        at = stop
        one += in_ours & (our_change == stop)
        other += in_theirs & (their_change == stop)
    return count


@kernel
def _draw(runs: Runs, height: int, width: int, axes: Array, out: Array) -> None:
    starts, stops, values = runs
    step = axes[2, 1]
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            row = (axes[0, 0] + z * axes[0, 1]) * height + axes[1, 0] + y * axes[1, 1]
            first = row * width + axes[2, 0]
            run, beyond = 0, len(stops)
            while run < beyond:
                middle = (run + beyond) // 2
                run, beyond = (middle + 1, beyond) if stops[middle] <= first else (run, middle)
            while run < len(starts) and starts[run] < first + out.shape[2] * step:
                left, right = -((first - starts[run]) // step), -((first - stops[run]) // step)
                for x in range(max(0, left), min(out.shape[2], right)):
                    out[z, y, x] = values[run]
                run += 1
