"""Leaves and their graph from affinities, which say how surely two pixels belong together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_float32, as_volume, frozen, value_range
from ..core.jit import kernel
from ..core.progress import checkpoint
from ..core.threads import map_spans, parallel_map
from ..image.filters import gaussian, pixel_sigmas
from .basins.watershed import follow_descent
from .graph import FixedPoint, RegionGraph, copy_records, region_graph
from .maps import BoundaryIndex, boundary_between

BLUR = 1.0  # pixels; only decides which way is downhill
SLACK = 0.5  # a pixel drains across no link that is this much weaker than its best
ROW_STEP = 2  # longer links overlap so much that every other row of them tells the same


class Affinities(NamedTuple):
    """`values[c, p]` is from 0 to 1, and high if the pixels p and p + `offsets[c]` belong together."""

    values: Array
    offsets: Array
    cuts: Array  # (*shape, ndim): one minus the affinity to the next pixel along each axis

    @classmethod
    def of(cls, affinities: ArrayLike, offsets: ArrayLike) -> "Affinities":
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
        fixed = FixedPoint.fitting(ROW_STEP * len(self.offsets), leaves.shape, spacing)
        graph = region_graph(leaves, count, strength, fixed, self.cuts.reshape(leaves.size, -1))
        long = np.flatnonzero(np.abs(self.offsets).sum(axis=1) > 1)
        if len(long) == 0:
            return graph
        index, volume = BoundaryIndex(graph.boundaries), frozen(as_volume(leaves))

        def sum_channel(channel: int) -> Array:
            checkpoint()
            sums = np.zeros((len(graph.boundaries), 2), np.int64)
            offset = np.pad(self.offsets[channel], (3 - leaves.ndim, 0))
            _sum_links(volume, as_volume(self.values[channel]), offset, index.keys, index.slots, fixed, sums)
            return sums

        sums = sum(parallel_map(sum_channel, long.tolist())) * ROW_STEP * int(fixed.areas.min())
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
    _, height, width = relief.shape
    values, steps, flat = relief.reshape(-1), (height * width, width, 1), 3 - cuts.shape[1]
    for row in range(start, stop):
        for x in range(width):
            pixel, place = row * width + x, (row // height, row % height, x)
            here, target, least_cost, best_link, its_link = values[pixel], 1, np.inf, np.inf, 0.0
            for axis in range(flat, 3):
                for ahead in range(2):
                    if place[axis] == ahead * (relief.shape[axis] - 1):
                        continue
                    other = pixel + (2 * ahead - 1) * steps[axis]
                    cut, there = cuts[min(pixel, other), axis - flat], values[other]
                    if there == there:
                        best_link = min(best_link, cut)
                        is_lower = there < here or (there == here and not ahead)
                        if is_lower and cut + there < least_cost:
                            target, least_cost, its_link = ~other, cut + there, cut
            leaves[pixel] = 0 if here != here else target if its_link <= best_link + SLACK else 1


@kernel
def _sum_links(
    leaves: Array, values: Array, offset: Array, keys: Array, slots: Array, fixed: FixedPoint, sums: Array
) -> None:
    depth, height, width = leaves.shape
    last_one, last_other, boundary = 0, 0, -1
    for z in range(max(0, -offset[0]), min(depth, depth - offset[0])):
        for y in range(max(0, -offset[1]) + z % ROW_STEP, min(height, height - offset[1]), ROW_STEP):
            here, there, links = leaves[z, y], leaves[z + offset[0], y + offset[1]], values[z, y]
            for x in range(max(0, -offset[2]), min(width, width - offset[2])):
                one, other = here[x], there[x + offset[2]]
                if one != last_one or other != last_other:
                    last_one, last_other = one, other
                    boundary = -1 if one == other else boundary_between(keys, slots, one, other)
                if boundary >= 0 and links[x] == links[x]:
                    sums[boundary, 0] += np.int64((1 - links[x]) * fixed.scale + 0.5)
                    sums[boundary, 1] += 1
