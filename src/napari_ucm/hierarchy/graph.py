"""The region graph: leaves, and the boundaries between them.

A boundary is made of elements, the faces between two pixels of different leaves. Element
`3 * pixel + axis` lies between a pixel and the next one along that axis of the (z, y, x) volume.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, as_volume, frozen, stable_order, volume_spacing
from ..core.jit import inlined, kernel
from ..core.progress import checkpoint
from ..core.threads import parallel_map, spans, thread_count

BOUNDARY = np.dtype(
    [
        ("low", np.int32),  # the two leaves, low < high
        ("high", np.int32),
        ("total", np.int64),  # the sum of strength times area, in fixed point
        ("area", np.int64),
        ("first", np.int64),  # the least element, which breaks ties
        ("lowest", np.float32),  # the pass: the least strength of any element
    ]
)
BASIN = np.dtype([("size", np.int64), ("mass", np.float64), ("floor", np.float32)], align=True)
PLAIN = frozen(np.empty((0, 0), np.float32))  # in place of oriented element strengths
RECENT_BITS = 16


@lru_cache
def element_areas(spacing: tuple[float, ...]) -> Array:
    """Of an element across z, y and x, as small integers in the right proportion."""
    inverse = 1 / volume_spacing(spacing)
    ratios = inverse / inverse.min()
    candidates = np.arange(1, max(1, int(4096 / ratios.max())) + 1)[:, None] * ratios
    errors = np.abs(np.rint(candidates) / candidates - 1).max(axis=1).round(9)
    return frozen(np.rint(candidates[errors.argmin()]).astype(np.int64))


class FixedPoint(NamedTuple):
    """Integer sums do not depend on their order, so neither threads nor blocks change a result."""

    scale: float  # steps to a unit of strength; a power of two, so integer maps stay exact
    areas: Array

    @classmethod
    def fitting(cls, strongest: float, shape: tuple[int, ...], spacing: tuple[float, ...]) -> FixedPoint:
        """The finest steps at which the sum over every possible element fits int64."""
        # No element crosses an axis of length 1, so its size has no say, and the areas are a plane's.
        sizes = {axis: size for axis, size in enumerate(spacing) if shape[axis] > 1} or {0: 1.0}
        areas = element_areas(tuple(sizes.get(axis, min(sizes.values())) for axis in range(len(shape))))
        spare_bits = 62 - (math.prod(shape) * int(areas.sum())).bit_length()
        return cls(math.ldexp(1, spare_bits - math.frexp(strongest)[1]), areas)


class Passes(NamedTuple):
    """Boundaries by their two leaves, and the least strength of any element."""

    lows: Array
    highs: Array
    levels: Array


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """`basins` is indexed by leaf, with 0 for the outside. `boundaries` is ordered by `first`."""

    basins: Array
    boundaries: Array
    scale: float

    @property
    def n_leaves(self) -> int:
        return len(self.basins) - 1

    @cached_property
    def means(self) -> Array:
        """The mean strength of each boundary."""
        return frozen(self.boundaries["total"] / self.boundaries["area"] / self.scale)

    def passes(self) -> tuple[Array, Passes]:
        """The order of the boundaries by ascending pass, and copies of them in that order."""
        order = stable_order(self.boundaries["lowest"])
        return order, Passes(*(self.boundaries[name][order] for name in ("low", "high", "lowest")))

    def within(self, groups: Array) -> RegionGraph:
        """With only the boundaries between leaves of one group."""
        inner = groups[self.boundaries["low"]] == groups[self.boundaries["high"]]
        return replace(self, boundaries=self.boundaries[inner])

    def contracted(self, groups: Array) -> RegionGraph:
        """The graph after each leaf becomes leaf `groups[leaf]`, numbered from 1 without gaps."""
        count = int(groups.max()) + 1
        basins = empty_basins(count)
        basins["size"] = np.bincount(groups, self.basins["size"], count)
        basins["mass"] = np.bincount(groups, self.basins["mass"], count)
        np.minimum.at(basins["floor"], groups, self.basins["floor"])
        boundaries = contract(copy_records(self.boundaries), groups.astype(np.int32))
        return replace(self, basins=basins, boundaries=copy_records(boundaries))


def facing_pixels(elements: Array, shape: tuple[int, ...]) -> Array:
    """(n, 2): the flat indices of the pixels on the two sides of each element."""
    pixels, axes = np.divmod(elements, 3)
    return np.column_stack([pixels, pixels + np.array([shape[-2] * shape[-1], shape[-1], 1])[axes]])


def copy_records(*parts: Array) -> Array:
    """Concatenate as bytes; numpy copies records field by field, which is ten times slower."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def empty_basins(count: int) -> Array:
    basins = np.zeros(count, BASIN)
    basins["floor"] = np.inf
    return basins


def region_graph(
    leaves: Array, n_leaves: int, relief: Array, fixed: FixedPoint, oriented: Array = PLAIN
) -> RegionGraph:
    """Sum up every basin and boundary.

    `oriented[pixel, axis]` is each element's strength, with no column for z in 2D. Without it, an
    element is as strong as the larger of its two pixels.
    """
    volume, values = frozen(as_volume(leaves)), frozen(relief.reshape(-1))
    depth, height, width = volume.shape

    def scan(rows: tuple[int, int]) -> Array:
        found = np.empty(_count_elements(volume, *rows) + 1, BOUNDARY)
        return found[: _sum_boundaries(volume, values, frozen(oriented), fixed, *rows, found)]

    # A few spans at a time, so that their buffers are reused: fresh memory costs as much as the scan.
    pieces, count = np.empty(int((3.2 if depth == 1 else 12) * n_leaves), BOUNDARY), 0
    runs, wave = spans(depth * height, width, 1 << (18 if depth == 1 else 19)), thread_count()
    for first in range(0, len(runs), wave):
        checkpoint()
        for piece in parallel_map(scan, runs[first : first + wave]):
            if count + len(piece) > len(pieces):
                pieces = copy_records(pieces[:count], np.empty(count + len(piece), BOUNDARY))
            pieces[count : count + len(piece)].view(np.uint8)[:] = piece.view(np.uint8)
            count += len(piece)
    basins = empty_basins(n_leaves + 1)
    jobs: list[Callable[[], Any]] = [  # each must keep its order, so they run side by side
        lambda: contract(pieces[:count], np.arange(n_leaves + 1, dtype=np.int32)),
        lambda: _sum_basins(volume.reshape(-1), values, basins),
    ]
    boundaries, _ = parallel_map(lambda job: job(), jobs)
    basins[0] = (0, 0, 0)
    return RegionGraph(basins, boundaries, fixed.scale)


@kernel
def _sum_basins(leaves: Array, values: Array, basins: Array) -> None:
    for pixel in range(len(leaves)):
        basin, value = basins[np.uint32(leaves[pixel])], values[pixel]
        basin.size += 1
        basin.mass += value
        basin.floor = min(basin.floor, value)


@inlined
def _row_and_next(leaves: Array, row: int) -> tuple[tuple[int, int], ...]:
    """The (z, y) of a row, and of those after it along z and y. At an edge, the row stands in for them."""
    depth, height, _ = leaves.shape
    z, y = row // height, row % height
    return (z, y), (min(z + 1, depth - 1), y), (z, min(y + 1, height - 1))


@kernel
def _count_elements(leaves: Array, start: int, stop: int) -> int:
    count = 0
    for row in range(start, stop):
        rows = _row_and_next(leaves, row)
        here, behind, below = leaves[rows[0]], leaves[rows[1]], leaves[rows[2]]
        for x in range(len(here)):
            count += (here[x] != behind[x]) + (here[x] != below[x])
        for x in range(len(here) - 1):
            count += here[x] != here[x + 1]
    return count


@inlined
def list_elements(leaves: Array, row: int, elements: Array) -> int:
    """Write `4 * x + axis` for each element of a row, without a branch to mispredict."""
    rows = _row_and_next(leaves, row)
    here, behind, below = leaves[rows[0]], leaves[rows[1]], leaves[rows[2]]
    count, last = np.uint64(0), len(here) - 1
    for x in range(len(here)):
        leaf, beside = here[x], here[np.uint64(min(x + 1, last))]
        elements[count] = 4 * x
        count += np.uint64(leaf != behind[x])
        elements[count] = 4 * x + 1
        count += np.uint64(leaf != below[x])
        elements[count] = 4 * x + 2
        count += np.uint64(leaf != beside)
    return np.int64(count)  # type: ignore[return-value]


@inlined
def pair_hash(low: int, high: int) -> np.uint64:
    """32 well-mixed bits."""
    return (
        np.uint64(low) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(high) * np.uint64(0xC2B2AE3D27D4EB4F)
    ) >> np.uint64(32)


@kernel
def _sum_boundaries(
    leaves: Array, values: Array, oriented: Array, fixed: FixedPoint, start: int, stop: int, found: Array
) -> int:
    """Add each element to its boundary's latest record. A boundary may get several; `contract` joins them."""
    _, height, width = leaves.shape
    labels, steps = leaves.reshape(-1), np.array([height * width, width, 1], np.uint64)
    elements, recent = np.empty(3 * width + 1, np.int64), np.zeros(1 << RECENT_BITS, np.uint32)
    count = np.uint32(0)
    for row in range(start, stop):
        for i in range(list_elements(leaves, row, elements)):
            pixel, axis = np.uint64(row * width + (elements[i] >> 2)), np.uint64(elements[i] & 3)
            other = pixel + steps[axis]
            low, high = min(labels[pixel], labels[other]), max(labels[pixel], labels[other])
            if low == 0:
                continue
            if len(oriented):
                strength = oriented[pixel, axis - np.uint64(3 - oriented.shape[1])]
            else:
                strength = max(values[pixel], values[other])
            fresh = found[count]
            fresh.low, fresh.high, fresh.total, fresh.area = low, high, 0, 0
            fresh.first, fresh.lowest = np.uint64(3) * pixel + axis, strength
            slot = pair_hash(low, high) >> np.uint64(32 - RECENT_BITS)
            index = recent[slot]
            index = index if (found[index].low == low) & (found[index].high == high) else count
            recent[slot] = index
            count = np.uint32(count + (index == count))
            boundary = found[index]
            boundary.total += np.int64(strength * fixed.scale + 0.5) * fixed.areas[axis]
            boundary.area += fixed.areas[axis]
            boundary.lowest = min(boundary.lowest, strength)
    return int(count)


def contract(boundaries: Array, groups: Array, indexed_copy: bool = False) -> Array:
    """Rename the leaves by `groups`, drop inner boundaries and join parallel ones, in place and in order.

    With `indexed_copy`, the result is a new array, in which `first` is an index into the old one.
    """
    table = np.zeros(1 << (2 * len(boundaries)).bit_length(), np.uint32)
    spread = len(table) / (2 * int(groups.max()) + 1)
    out = np.empty_like(boundaries) if indexed_copy else boundaries
    return out[: _contract(boundaries, groups, table, spread, out, indexed_copy)]


@kernel
def _contract(
    boundaries: Array, groups: Array, table: Array, spread: float, out: Array, indexed: bool
) -> int:
    count, wrap = 0, len(table) - 1
    for source in range(len(boundaries)):
        boundary = boundaries[source]
        one, other = groups[np.uint32(boundary.low)], groups[np.uint32(boundary.high)]
        low, high = min(one, other), max(one, other)
        if low == high:
            continue
        # Near leaves have near numbers, so the first probes keep to a part of the table that is in cache.
        mixed = np.int64(pair_hash(low, high))
        slot, probes = (np.int64((low + high) * spread) + (mixed >> 26)) & wrap, 0
        while table[np.uint64(slot)]:
            twin = out[np.uint64(table[np.uint64(slot)] - 1)]
            if (twin.low == low) & (twin.high == high):
                twin.total += boundary.total
                twin.area += boundary.area
                twin.lowest = min(twin.lowest, boundary.lowest)
                break
            probes += 1
            slot = (slot + (probes if probes < 6 else mixed | 1)) & wrap
        else:
            kept = out[np.uint64(count)]
            kept.low, kept.high, kept.total, kept.area = low, high, boundary.total, boundary.area
            kept.first, kept.lowest = source if indexed else boundary.first, boundary.lowest
            count += 1
            table[np.uint64(slot)] = count
    return count


def weakest_boundaries(boundaries: Array, count: int) -> Array:
    """By leaf: the index of its boundary of least mean (the earliest among equals), or -1."""
    weakest = np.full(count, -1, np.int32)
    _find_weakest(boundaries, weakest, np.full(count, np.inf))
    return weakest


@kernel
def _find_weakest(boundaries: Array, weakest: Array, means: Array) -> None:
    for index in range(len(boundaries)):
        boundary = boundaries[index]
        mean = boundary.total / boundary.area
        for leaf in (np.uint32(boundary.low), np.uint32(boundary.high)):
            least, chosen = means[leaf], weakest[leaf]
            weakest[leaf] = chosen + (index - chosen) * (mean < least)
            means[leaf] = min(least, mean)


def weakest_by_merge(graph: RegionGraph, merges: Array, count: int) -> Array:
    """For each of `count` merges, the weakest boundary that it removes. `merges` has each boundary's."""
    weakest = np.full(count, -1)
    _weakest_by_merge(frozen(merges), graph.means, weakest)
    return weakest


@kernel
def _weakest_by_merge(merges: Array, means: Array, weakest: Array) -> None:
    for boundary in range(len(merges)):
        merge = merges[boundary]
        if 0 <= merge < len(weakest) and (weakest[merge] < 0 or means[boundary] < means[weakest[merge]]):
            weakest[merge] = boundary
