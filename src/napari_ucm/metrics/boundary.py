"""Boundary precision, recall and F, as in the Berkeley benchmark."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .bitmap import Grid, count_bits
from .matching import unmatched
from .running import share

TOLERANCE = 0.0075  # of the diagonal
THINNEST_GAP = 2.0  # pixels; an ignored line up to twice as wide is a boundary, however small the image


class Drawing(NamedTuple):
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


def draw_mask(grid: Grid, mask: Array) -> Drawing:
    lines = grid.thinned(mask)
    return Drawing(lines, np.zeros_like(lines))


def draw_labels(grid: Grid, labels: Array, spacing: tuple[float, ...], ignore: int | None = None) -> Drawing:
    """A thin ignored line between two regions is a boundary along its middle. Wider areas are unknown."""
    ignored = None if ignore is None else labels == ignore
    if ignored is None or not ignored.any():
        return draw_mask(grid, corners(labels))
    from scipy.ndimage import distance_transform_edt

    sizes, reach = np.divide(spacing, min(spacing)), max(grid.radius, THINNEST_GAP)
    depth, nearest = distance_transform_edt(ignored, sizes, return_indices=True)
    lines, excused = grid.thinned(corners(labels[tuple(nearest)])), corners(ignored, np.logical_or)
    if (wide := depth > reach).any():
        away = distance_transform_edt(~wide, sizes)
        lines &= ~grid.pack(corners(ignored & (away <= 1.5 * reach + 1), np.logical_or))
        excused |= away <= reach + grid.radius + 1
    return Drawing(lines, grid.pack(excused))


def match_boundaries(grid: Grid, result: Drawing, people: Sequence[Drawing]) -> BoundaryErrors:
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
