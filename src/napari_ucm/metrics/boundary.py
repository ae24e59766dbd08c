"""Boundary precision, recall and F, as in the Berkeley benchmark.

Maps have one bit a pixel, so that thinning and matching take 64 pixels at a time. Pairs are taken greedily by
distance, and then completed along shortest augmenting paths. The graph is never stored: a pixel's neighbours
are read from a bitmap, a row at a time.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy
from numba.cpython.unsafe.numbers import trailing_zeros

from ..core.arrays import MOST_PIXELS, Array, volume_spacing
from ..core.jit import inlined, kernel
from .running import share

ONE = np.uint64(1)
# Searches start from one pixel at a time, until they have visited this many times all the pixels.
# The rest then search at once, which bounds the time on dense maps.
SINGLE_SEARCHES = 8

PIXEL, VIA, PARENT, ROOT = range(4)  # the columns of a search's queue


class BitGrid:
    """Where pixels lie among the bits, with a margin that keeps every neighbour in range.

    `offsets` leads to each pixel within the tolerance, nearest first. `run_starts` and `run_masks`
    cover the same pixels as stretches of a row.
    """

    def __init__(self, shape: tuple[int, ...], spacing: tuple[float, ...], tolerance: float) -> None:
        if not 0 <= tolerance <= 0.25:
            raise ValueError(f"The tolerance is a share of the diagonal, from 0 to 0.25, not {tolerance}.")
        self.shape = shape
        flat_first = np.argsort(np.array((1,) * (3 - len(shape)) + shape) > 1, kind="stable")
        self._sides = sides = np.array((1,) * (3 - len(shape)) + shape)[flat_first]
        sizes = volume_spacing(spacing)[flat_first]
        self.radius = tolerance * math.hypot(*(sides * sizes)[sides > 1])  # in the finest pixel size
        reach = np.minimum(self.radius // sizes, sides - 1).astype(int)
        self._margins = (reach[0], reach[1] + 2)
        self.row_words = int(sides[2] + reach[2]) // 64 + 1
        self._padded = (sides[0] + 2 * reach[0], sides[1] + 2 * self._margins[1], self.row_words)
        if 64 * math.prod(self._padded) > MOST_PIXELS:
            raise ValueError(f"Shape {shape} is too large for the boundary measure; score a crop of it.")

        steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        distances = np.square(steps * sizes).sum(axis=1)
        near = distances <= self.radius**2
        offsets = steps[near] @ (64 * self.row_words * self._padded[1], 64 * self.row_words, 1)
        self.offsets = offsets[np.argsort(distances[near], kind="stable")]
        runs = [
            (stretch[start], min(64, len(stretch) - start))
            for stretch in np.split(offsets, np.flatnonzero(np.diff(offsets) != 1) + 1)
            for start in range(0, len(stretch), 64)
        ]
        runs.sort(key=lambda run: abs(run[0] + run[1] // 2))
        self.run_starts = np.array([start for start, _ in runs], np.int64)
        self.run_masks = np.array([(1 << length) - 1 for _, length in runs], np.uint64)

    def _bytes(self, bits: Array) -> Array:
        (planes, rows), (depth, height, width) = self._margins, self._sides
        padded = bits.reshape(self._padded).view(np.uint8)
        return padded[planes : planes + depth, rows : rows + height, : -(-width // 8)]

    def pack(self, mask: Array) -> Array:
        bits = np.zeros(math.prod(self._padded), np.uint64)
        self._bytes(bits)[...] = np.packbits(mask.reshape(self._sides), axis=-1, bitorder="little")
        return bits

    def unpack(self, bits: Array) -> Array:
        mask = np.unpackbits(self._bytes(bits), axis=-1, count=self._sides[2], bitorder="little")
        return mask.view(bool).reshape(self.shape)

    def thinned(self, mask: Array) -> Array:
        """Packed, and in 2D thinned to convergence as by `skimage.morphology.thin`."""
        bits = self.pack(mask)
        if self._sides[0] == 1:
            _thin(bits, self.row_words)
        return bits


def count_bits(bits: Array) -> int:
    return int(np.bitwise_count(bits).sum())


@inlined
def window(bits: Array, position: int) -> np.uint64:
    """The 64 bits from this position on."""
    word, shift = np.uint64(position >> 6), np.uint64(position & 63)
    return bits[word] >> shift | bits[word + ONE] << ONE << (np.uint64(63) - shift)


@inlined
def flip(bits: Array, position: int) -> None:
    bits[np.uint64(position >> 6)] ^= ONE << np.uint64(position & 63)


@inlined
def _two_or_more(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> np.uint64:
    return a & b | c & d | (a | b) & (c | d)


@inlined
def _removable(bits: Array, at: int, right: int, down: int) -> np.uint64:
    """Guo and Hall's (1989) first sub-iteration. Their second is the same, turned half round."""
    e, w = window(bits, at + right), window(bits, at - right)
    n, s = window(bits, at - down), window(bits, at + down)
    ne, nw = window(bits, at - down + right), window(bits, at - down - right)
    se, sw = window(bits, at + down + right), window(bits, at + down - right)
    arms = ~e & (ne | n), ~n & (nw | w), ~w & (sw | s), ~s & (se | e)
    one_arm = (arms[0] | arms[1] | arms[2] | arms[3]) & ~_two_or_more(*arms)
    no_end = _two_or_more(e | ne, n | nw, w | sw, s | se) & _two_or_more(ne | n, nw | w, sw | s, se | e)
    enclosed = (e | ne) & (n | nw) & (w | sw) & (s | se) & (ne | n) & (nw | w) & (sw | s) & (se | e)
    return one_arm & no_end & ~enclosed & ~((ne | n | ~se) & e)


@kernel
def _thin(bits: Array, row_words: int) -> None:
    """Only words near a recent change are looked at again."""
    words: Array = np.flatnonzero(bits)
    removed, changed_at = np.empty(len(words), np.uint64), np.zeros(len(bits), np.int32)
    turn, sweep, last_change = 1, 0, 0
    while sweep < last_change + 2:
        sweep += 1
        for index, word in enumerate(words):
            removed[index] = 0
            if changed_at[word] >= sweep - 2:
                removed[index] = bits[word] & _removable(bits, 64 * word, turn, 64 * row_words * turn)
        for index, word in enumerate(words):
            if removed[index]:
                bits[word] ^= removed[index]
                last_change = sweep
                for row in (word - row_words, word, word + row_words):
                    changed_at[row - 1] = changed_at[row] = changed_at[row + 1] = sweep
        turn = -turn


class _State(NamedTuple):
    free_sources: Array  # bitmaps
    free_targets: Array
    unvisited: Array  # targets
    source_of: Array  # by matched target
    run_starts: Array
    run_masks: Array


def unmatched(grid: BitGrid, one: Array, other: Array) -> tuple[Array, Array]:
    """What is left over of each of two bitmaps.

    Searches start from the side with fewer pixels, where most of them succeed soon.
    """
    left = one.copy(), other.copy()
    (sources, targets), source_of = sorted(left, key=count_bits), np.empty(64 * len(one), np.int32)
    state = _State(sources, targets, targets.copy(), source_of, grid.run_starts, grid.run_masks)
    _match(state, grid.offsets, np.flatnonzero(sources), count_bits(sources))
    return left


@kernel
def _match(state: _State, offsets: Array, words: Array, count: int) -> None:
    _match_nearest(state, offsets, words)
    # A source that one search has just matched may be queued again by another.
    _complete(state, np.empty(count, np.int32), np.empty((2 * count, 4), np.int32))


@inlined
def _lowest(bits: np.uint64) -> int:
    return np.int64(trailing_zeros(bits))  # type: ignore[return-value]


@inlined
def _match_nearest(state: _State, offsets: Array, words: Array) -> None:
    sources, targets, source_of, count = state.free_sources, state.free_targets, state.source_of, len(words)
    for offset in offsets:
        kept = 0
        for index in range(count):
            word = words[index]
            hits = sources[np.uint64(word)] & window(targets, 64 * word + offset)
            left = sources[np.uint64(word)] = sources[np.uint64(word)] ^ hits
            while hits:
                source = 64 * word + _lowest(hits)
                source_of[np.uint64(source + offset)] = source
                flip(targets, source + offset)
                hits &= hits - ONE
            words[np.uint64(kept)] = word
            kept += left != 0
        count = kept


@inlined
def _complete(state: _State, roots: Array, queue: Array) -> None:
    count = 0
    for word, free in enumerate(state.free_sources):
        while free:
            roots[count] = 64 * word + _lowest(free)
            count, free = count + 1, free & (free - ONE)
    start, budget = 0, SINGLE_SEARCHES * len(queue)
    while start < count:
        stop = start + 1 if budget > 0 else count
        visited, left = _search(state, roots[start:stop], queue)
        start, budget = stop - left, budget - visited


@inlined
def _search(state: _State, roots: Array, queue: Array) -> tuple[int, int]:
    """Grow a tree from each root, breadth first, until it finds a free target.

    Returns the pixels visited, and the number of roots, moved to the end, that should try again.
    """
    free_sources, free_targets, unvisited, source_of, run_starts, run_masks = state
    for index, root in enumerate(roots):
        queue[index, PIXEL], queue[index, PARENT], queue[index, ROOT] = root, -1, index
    head, tail, found = 0, len(roots), 0
    while head < tail and found < len(roots):
        node, head = head, head + 1
        source, root = queue[node, PIXEL], queue[node, ROOT]
        for run in range(len(run_starts) if roots[root] >= 0 else 0):
            start = source + run_starts[run]
            near = window(unvisited, start) & run_masks[run]
            if near and near & window(free_targets, start):
                target = start + _lowest(near & window(free_targets, start))
                flip(free_targets, target)
                flip(free_sources, roots[root])
                while node >= 0:
                    source_of[target] = queue[node, PIXEL]
                    target, node = queue[node, VIA], queue[node, PARENT]
                roots[root], found = -1, found + 1
                break
            while near:
                target, near = start + _lowest(near), near & (near - ONE)
                flip(unvisited, target)
                queue[tail, PIXEL], queue[tail, VIA] = source_of[target], target
                queue[tail, PARENT], queue[tail, ROOT] = node, root
                tail += 1
    if not found:  # no later path can pass through these targets either, so they stay visited
        return tail, 0
    for node in range(len(roots), tail):
        flip(unvisited, queue[node, VIA])
    place = len(roots)
    for index in range(len(roots) - 1, -1, -1):
        if roots[index] >= 0:
            place -= 1
            roots[place] = roots[index]
    return tail, len(roots) - place


TOLERANCE = 0.0075  # of the diagonal
THINNEST_GAP = 2.0  # pixels; an ignored line up to twice as wide is a boundary, however small the image


class BoundaryBits(NamedTuple):
    """Bitmaps of one side's boundary, and of where the other side's may go unmatched at no cost."""

    lines: Array
    excused: Array


class BoundaryErrors(NamedTuple):
    false: Array  # the result's boundary pixels that match nobody's
    missed: list[Array]  # by person: their boundary pixels that match none of the result's
    counts: Array  # matched and all of the truth's pixels, then matched and all of the result's


def corners(labels: Array, combine: np.ufunc = np.not_equal) -> Array:
    """Whether the corner after each pixel lies on a boundary: `[2::2, 2::2]` of the double-size map.

    With `np.logical_or`, whether any pixel round that corner is on.
    """
    out = np.zeros(labels.shape, bool) if combine is np.not_equal else labels.copy()
    for axis in range(labels.ndim):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        out[before] |= out[after] | combine(labels[before], labels[after])
    return out


def draw_mask(grid: BitGrid, mask: Array) -> BoundaryBits:
    lines = grid.thinned(mask)
    return BoundaryBits(lines, np.zeros_like(lines))


def draw_labels(
    grid: BitGrid, labels: Array, spacing: tuple[float, ...], ignore: int | None = None
) -> BoundaryBits:
    """A thin ignored line between two regions is a boundary along its middle. Wider areas are unknown."""
    ignored = None if ignore is None else labels == ignore
    if ignored is None or not ignored.any():
        return draw_mask(grid, corners(labels))
    sizes, reach = np.divide(spacing, min(spacing)), max(grid.radius, THINNEST_GAP)
    depth, nearest = scipy.ndimage.distance_transform_edt(ignored, sizes, return_indices=True)
    lines, excused = grid.thinned(corners(labels[tuple(nearest)])), corners(ignored, np.logical_or)
    if (wide := depth > reach).any():
        away = scipy.ndimage.distance_transform_edt(~wide, sizes)
        lines &= ~grid.pack(corners(ignored & (away <= 1.5 * reach + 1), np.logical_or))
        excused |= away <= reach + grid.radius + 1
    return BoundaryBits(lines, grid.pack(excused))


def match_boundaries(grid: BitGrid, result: BoundaryBits, people: Sequence[BoundaryBits]) -> BoundaryErrors:
    left = [unmatched(grid, result.lines, person.lines) for person in people]
    spare = reduce(np.bitwise_and, [ours for ours, _ in left])
    false = spare & ~reduce(np.bitwise_and, [person.excused for person in people])
    missed = [theirs & ~result.excused for _, theirs in left]
    right = count_bits(result.lines ^ spare)
    found = sum(count_bits(person.lines ^ theirs) for person, (_, theirs) in zip(people, left, strict=True))
    counts = np.array([found, found + sum(map(count_bits, missed)), right, right + count_bits(false)])
    return BoundaryErrors(false, missed, counts)


def precision_recall(counts: Array) -> tuple[Array, Array]:
    """From counts along the last axis. An empty side scores 0, unless both are empty."""
    found, wanted, right, drawn = np.moveaxis(counts, -1, 0)
    nothing = (wanted == 0) & (drawn == 0)
    return share(right, drawn, 0) + nothing, share(found, wanted, 0) + nothing


def f_measure(precision: Array, recall: Array) -> Array:
    return share(2 * precision * recall, precision + recall, 0)
