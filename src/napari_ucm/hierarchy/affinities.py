"""Leaves and their graph from affinities, which say how surely two pixels belong together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_float32, as_volume, frozen, value_range
from ..core.jit import inlined, kernel
from ..core.progress import checkpoint
from ..core.threads import map_spans, parallel_map, thread_count
from ..image.filters import gaussian, pixel_sigmas
from .graph import FixedPoint, RegionGraph, copy_records, region_graph
from .maps import BoundaryIndex, boundary_between
from .watershed import follow_descent

BLUR = 1.0  # pixels; only decides which way is downhill
SLACK = 0.5  # a pixel drains across no link that is this much weaker than its best


class _Table(NamedTuple):
    """A `BoundaryIndex`, and a byte that is 0 for most pairs of leaves that do not touch."""

    keys: Array
    slots: Array
    marks: Array


class Affinities(NamedTuple):
    """`values[c, p]` is from 0 to 1, and high if the pixels p and p + `offsets[c]` belong together."""

    values: Array
    offsets: Array
    cuts: Array  # (*shape, ndim): one minus the affinity to the next pixel along each axis

    @classmethod
    def of(cls, affinities: ArrayLike, offsets: ArrayLike) -> Affinities:
        values, steps = as_float32(affinities, "array of affinities"), np.asarray(offsets)
        ndim = values.ndim - 1
        if ndim not in (2, 3) or steps.shape != (len(values), ndim) or (steps != np.rint(steps)).any():
            raise ValueError(
                "Affinities have their channels first, (C, Y, X) or (C, Z, Y, X), and need one offset in "
                f"whole pixels for each, such as (-1, 0). These have shape {values.shape}, "
                f"and the offsets {steps.shape}."
            )
        if np.asarray(affinities).dtype == np.uint8 and values.max() > 1:
            values = frozen(values / np.float32(255))
        low, high = value_range(values, "array of affinities")
        if low < -1 or high > 2:
            raise ValueError(
                f"Affinities run from 0 to 1, but these run from {low:.3g} to {high:.3g}. "
                "Scale them, or apply a sigmoid to logits."
            )
        if low < 0 or high > 1:
            values = frozen(values.clip(0, 1))
        steps = steps.astype(np.int64)
        cuts = np.zeros((*values.shape[1:], ndim), np.float32)
        parallel_map(lambda axis: _fill_cuts(values, steps, axis, cuts[..., axis]), range(ndim))
        return cls(values, steps, frozen(cuts))

    def strength(self) -> Array:
        """As a contour map: the weakest link of each pixel to a neighbour. NaN if a link is."""
        strength = self.cuts[..., 0].copy()
        for axis in range(strength.ndim):
            along, cuts = strength.swapaxes(0, axis), self.cuts[..., axis].swapaxes(0, axis)
            np.maximum(along, cuts, out=along)
            np.maximum(along[1:], cuts[:-1], out=along[1:])
        return strength

    def basins(self, strength: Array, spacing: tuple[float, ...]) -> tuple[Array, int]:
        """A watershed in which no pixel drains across a weak link, so that leaves end exactly on those."""
        outside = np.isnan(strength)
        relief = gaussian(np.where(outside, np.float32(1), strength)[None], pixel_sigmas(BLUR, spacing))[0]
        relief[outside] = np.nan
        volume, leaves = frozen(as_volume(relief)), np.empty(strength.size, np.int32)
        cuts, (depth, height, width) = self.cuts.reshape(strength.size, -1), volume.shape
        map_spans(lambda a, b: _descend(volume, cuts, a, b, leaves), depth * height, width)
        minima = np.flatnonzero(leaves > 0)
        leaves[minima] = np.arange(1, len(minima) + 1)
        follow_descent(leaves)
        return leaves.reshape(strength.shape), len(minima)

    def graph(self, leaves: Array, count: int, strength: Array, spacing: tuple[float, ...]) -> RegionGraph:
        """Every link between two neighbouring leaves, short or long, counts towards their boundary's mean."""
        fixed = FixedPoint.fitting(len(self.offsets), leaves.shape, spacing)
        graph = region_graph(leaves, count, strength, fixed, self.cuts.reshape(leaves.size, -1))
        long = np.flatnonzero(np.abs(self.offsets).sum(axis=1) > 1)
        if len(long) == 0:
            return graph
        index, volume = BoundaryIndex(graph.boundaries), frozen(as_volume(leaves))
        table = _Table(index.keys, index.slots, np.zeros(8 << len(index.keys).bit_length(), np.uint8))
        _mark_boundaries(graph.boundaries, table.marks)

        def sum_channels(channels: Array) -> Array:
            sums = np.zeros((len(graph.boundaries) + 1, 2), np.int64)
            for channel in channels:
                checkpoint()
                offset = np.pad(self.offsets[channel], (3 - leaves.ndim, 0))
                _sum_links(volume, as_volume(self.values[channel]), offset, table, fixed.scale, sums)
            return sums[:-1]

        shares = np.array_split(long, min(thread_count(), len(long)))
        sums = np.sum(parallel_map(sum_channels, shares), axis=0) * int(fixed.areas.min())
        boundaries = copy_records(graph.boundaries)
        boundaries["total"] += sums[:, 0]
        boundaries["area"] += sums[:, 1]
        return replace(graph, boundaries=boundaries)


def _fill_cuts(values: Array, offsets: Array, axis: int, out: Array) -> None:
    direct = np.flatnonzero((np.abs(offsets).sum(axis=1) == 1) & (offsets[:, axis] != 0))
    if len(direct) == 0:
        example = tuple(-int(each == axis) for each in range(out.ndim))
        raise ValueError(f"The offsets need a direct neighbour along each axis, but {example} is missing.")
    links = [
        values[channel].swapaxes(0, axis)[slice(1, None) if offsets[channel, axis] < 0 else slice(-1)]
        for channel in direct
    ]
    np.subtract(1, links[0] if len(links) == 1 else np.mean(links, axis=0), out=out.swapaxes(0, axis)[:-1])


@kernel
def _descend(relief: Array, cuts: Array, start: int, stop: int, leaves: Array) -> None:
    """Point each pixel of some rows to a lower neighbour, as `~pixel`; or write 1 for a minimum."""
    depth, height, width = relief.shape
    values, steps, unused = relief.reshape(-1), (height * width, width, 1), 3 - cuts.shape[1]
    ways, links = np.empty((3, width), np.float32), np.empty(width, np.float32)
    for row in range(start, stop):
        first, z, y = row * width, row // height, row % height
        ways[:], leaves[first : first + width] = np.inf, 1
        exists = (z > 0, z < depth - 1, y > 0, y < height - 1, True, True)
        for side in range(6):
            if exists[side]:
                axis, ahead = side >> 1, side & 1
                skip, count = int(side == 4), width - int(axis == 2)
                here = first + skip
                there = here + (2 * ahead - 1) * steps[axis]
                across = cuts[min(here, there) :, axis - unused]
                for x in range(count):
                    links[x] = across[x]
                _compare_side(
                    values[here:], values[there:], links[:count], ahead == 0, np.int32(~there),
                    ways[0, skip:], ways[1, skip:], ways[2, skip:], leaves[here:],
                )  # fmt: skip
        for x in range(width):
            pointer, value = leaves[first + x], values[first + x]
            pointer = pointer if ways[1, x] <= ways[2, x] + SLACK else 1
            leaves[first + x] = pointer if value == value else 0


@inlined
def _compare_side(
    here: Array,
    there: Array,
    cuts: Array,
    wins_ties: bool,
    pointer: np.int32,
    costs: Array,
    chosen: Array,
    best: Array,
    drains: Array,
) -> None:
    """Keep the lower neighbour of least cut plus height, its cut, and the least cut to any neighbour."""
    for x in range(len(cuts)):
        cut, value, cost, link, least, target = cuts[x], there[x], costs[x], chosen[x], best[x], drains[x]
        is_better = ((value < here[x]) | ((value == here[x]) & wins_ties)) & (cut + value < cost)
        costs[x], chosen[x] = cut + value if is_better else cost, cut if is_better else link
        drains[x] = np.int32(pointer - x) if is_better else target
        best[x] = cut if (cut < least) & (value == value) else least


@inlined
def _mark(one: int, other: int, marks: Array) -> np.uint32:
    """The place of a pair of leaves, in either order, in a table that rules out most pairs quickly."""
    mixed = np.uint32(min(one, other)) * np.uint32(0x9E3779B1) + np.uint32(max(one, other))
    return np.uint32(mixed & np.uint32(len(marks) - 1))


@kernel
def _mark_boundaries(boundaries: Array, marks: Array) -> None:
    for boundary in boundaries:
        marks[_mark(boundary.low, boundary.high, marks)] = 1


@kernel
def _sum_links(leaves: Array, values: Array, offset: Array, table: _Table, scale: float, sums: Array) -> None:
    """Add up the links of one offset by boundary. Most lie in one leaf, or in two that do not touch."""
    depth, height, width = leaves.shape
    first, count = max(0, -offset[2]), max(width - abs(offset[2]), 0)
    found, marks = np.empty(width + 1, np.uint32), table.marks
    for z in range(max(0, -offset[0]), min(depth, depth - offset[0])):
        for y in range(max(0, -offset[1]), min(height, height - offset[1])):
            here, links = leaves[z, y, first:], values[z, y, first:]
            there, listed = leaves[z + offset[0], y + offset[1], first + offset[2] :], np.uint32(0)
            for x in range(count):
                found[listed] = x
                is_apart = (here[x] != there[x]) & (links[x] == links[x])
                listed = np.uint32(listed + (marks[_mark(here[x], there[x], marks)] & is_apart))
            for index in range(listed):
                at = found[index]
                boundary = boundary_between(table.keys, table.slots, here[at], there[at])
                sums[boundary, 0] += np.int64((1 - links[at]) * scale + 0.5)  # the last row takes those of -1
                sums[boundary, 1] += 1
