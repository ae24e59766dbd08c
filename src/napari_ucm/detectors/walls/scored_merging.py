"""Merging by a network's odds that a boundary is real, judged anew as the regions on its sides grow.

It sees the region graph alone, so it serves blockwise trees too. A height is a probability.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.structures import components, find
from ...hierarchy.graph import RegionGraph, element_areas
from ...hierarchy.merging.dendrogram import Dendrogram
from ...hierarchy.merging.rules import depth_heights, otsu_level
from ..network import Network, sigmoid

# Rows of the features. Those of a region come in pairs, the smaller side first.
MEAN, PASS, ABOVE_INSIDE, ABOVE_FLOOR, ABOVE_OUTLINE, NEIGHBOUR_WIDTH = 0, 1, 2, 4, 6, 8
# These hold logarithms.
WIDTH, OUTLINE, RIM, ABOVE_SPILL, ABOVE_WEAKEST, NEIGHBOURS = 10, 12, 14, 16, 18, 20
AREA, SHARE, DEPTH, CONTRAST = 22, 23, 24, 25
# These are the same for all boundaries: four means over the present ones, and four facts of the map.
TYPICAL, FEATURES = 26, 34


class Units(NamedTuple):
    """What makes the features of one map comparable with those of another."""

    scale: float  # a wall's width, in pixels of the finest axis
    spacing: tuple[float, ...]
    noise: float  # in units of strength


class Describer:
    """Describes the boundaries of one map's graph, and of any graph contracted from it."""

    def __init__(self, graph: RegionGraph, depths: Array, units: Units) -> None:
        self.ndim = ndim = len(units.spacing)
        self.pixel = np.prod(units.spacing) / (min(units.spacing) * units.scale) ** ndim
        self.face = self.pixel * units.scale / element_areas(units.spacing)[3 - ndim :].max()
        lakes = Dendrogram.from_weights(graph, depths)
        level = otsu_level(lakes)
        cells = lakes.smaller_sizes[lakes.heights > level] * self.pixel
        width = np.median(cells) ** (1 / ndim) if len(cells) else 8
        self.context = np.array([np.log(units.noise + 0.005), ndim - 2, np.log(level + 0.02), np.log(width)])

    def __call__(self, graph: RegionGraph) -> Array:
        """(FEATURES, boundaries)"""
        sizes, areas = np.maximum(graph.basins["size"], 1), graph.boundaries["area"] * self.face
        widths = (sizes * self.pixel) ** (1 / self.ndim)
        out = np.empty((FEATURES, len(areas)), np.float32)
        outlines = _outlines(graph.boundaries, graph.means, areas, np.log(widths))
        insides, floors = graph.basins["mass"] / sizes, graph.basins["floor"].copy()
        _describe(graph.boundaries, graph.means, areas, widths, insides, floors, outlines, out)
        np.log(out[WIDTH:TYPICAL], out=out[WIDTH:TYPICAL])
        both = np.s_[WIDTH : WIDTH + 2]
        out[NEIGHBOUR_WIDTH : NEIGHBOUR_WIDTH + 2] -= out[both]
        out[AREA] /= self.ndim - 1
        out[OUTLINE : OUTLINE + 2] = out[OUTLINE : OUTLINE + 2] / (self.ndim - 1) - out[both]
        typical = np.average(out[[WIDTH, WIDTH + 1, DEPTH, CONTRAST]], axis=1, weights=areas)
        out[TYPICAL:] = np.concatenate([typical, self.context])[:, None]
        return out


@kernel
def _outlines(boundaries: Array, means: Array, areas: Array, log_widths: Array) -> Array:
    """By region: the area of its boundaries, their mean, the mean log width behind them, their count, their
    lowest pass and their least mean."""
    out = np.zeros((len(log_widths), 6))
    out[:, 4:] = np.inf
    for index in range(len(boundaries)):
        low, high, area = boundaries[index].low, boundaries[index].high, areas[index]
        for region in (low, high):
            out[region, 0] += area
            out[region, 1] += area * means[index]
            out[region, 2] += area * log_widths[low + high - region]
            out[region, 3] += 1
            out[region, 4] = min(out[region, 4], boundaries[index].lowest)
            out[region, 5] = min(out[region, 5], means[index])
    for region in range(len(out)):
        out[region, 1] /= out[region, 0]
        out[region, 2] /= out[region, 0]
    return out


@kernel
def _describe(
    boundaries: Array,
    means: Array,
    areas: Array,
    widths: Array,
    insides: Array,
    floors: Array,
    outlines: Array,
    out: Array,
) -> None:
    for index in range(len(boundaries)):
        mean, lowest = means[index], boundaries[index].lowest
        small, large = boundaries[index].low, boundaries[index].high
        if widths[small] > widths[large]:
            small, large = large, small
        for side, region in enumerate((small, large)):
            out[ABOVE_INSIDE + side, index] = mean - insides[region]
            out[ABOVE_FLOOR + side, index] = lowest - floors[region]
            out[ABOVE_OUTLINE + side, index] = mean - outlines[region, 1]
            out[NEIGHBOUR_WIDTH + side, index] = outlines[region, 2]
            out[WIDTH + side, index] = widths[region]
            out[OUTLINE + side, index] = outlines[region, 0]
            out[RIM + side, index] = max(outlines[region, 1] - insides[region], 0) + 0.01
            out[ABOVE_SPILL + side, index] = lowest - outlines[region, 4] + 0.01
            out[ABOVE_WEAKEST + side, index] = mean - outlines[region, 5] + 0.01
            out[NEIGHBOURS + side, index] = outlines[region, 3] + 1
        out[MEAN, index], out[PASS, index] = mean, lowest
        out[AREA, index], out[SHARE, index] = areas[index], areas[index] / outlines[small, 0]
        out[DEPTH, index] = max(lowest - max(floors[small], floors[large]), 0) + 0.005
        out[CONTRAST, index] = max(mean - max(insides[small], insides[large]), 0) + 0.01


SHALLOW = 0.01  # basins less deep are flooded without asking
CEILINGS = (-4.5, -3.5, -2.75, -2, -1.5, -1, -0.6, -0.3, 0, 0.3, 0.6, 1, 1.5, 2, 3, 4.5, 6, np.inf)
BUSY = 0.1  # a ceiling stays while a round merges more than this share of the regions


class Round(NamedTuple):
    groups: Array  # by leaf: its region
    graph: RegionGraph  # of the regions
    features: Array  # (FEATURES, boundaries)


def scored_heights(network: Network, units: Units, graph: RegionGraph) -> Array:
    return merge_in_rounds(graph, lambda now: network(now.features)[0], units)


def merge_in_rounds(graph: RegionGraph, score: Callable[[Round], Array], units: Units) -> Array:
    """By boundary, the height of the merge that it stands for, or infinity.

    In a round, each region joins the neighbour behind its least likely boundary, if those log-odds are
    under the ceiling and the neighbour is larger.
    """
    firsts, depths = graph.boundaries["first"].copy(), depth_heights(graph)
    describe, heights = Describer(graph, depths, units), np.where(depths < SHALLOW, 0, np.inf)
    groups = components(graph.boundaries, np.flatnonzero(depths < SHALLOW), len(graph.basins))
    graph = graph.contracted(groups)
    reached, rung = np.zeros(len(graph.basins)), 0
    while len(graph.boundaries):
        log_odds = score(Round(groups, graph, describe(graph)))
        last = rung == len(CEILINGS) - 1
        chosen = _least_likely(graph.boundaries, graph.basins["size"], log_odds, last)
        rung = max(rung, int(np.searchsorted(CEILINGS, log_odds[chosen].min())))
        chosen = chosen[log_odds[chosen] <= CEILINGS[rung]]
        chosen = chosen[np.argsort(log_odds[chosen], kind="stable")]
        rung += len(chosen) < BUSY * graph.n_leaves and rung < len(CEILINGS) - 1

        levels = sigmoid(log_odds[chosen].astype(np.float64))
        _raise_above_sides(graph.boundaries, chosen, np.arange(len(reached), dtype=np.int32), reached, levels)
        heights[np.searchsorted(firsts, graph.boundaries["first"][chosen])] = levels
        joined = components(graph.boundaries, chosen, len(reached))
        graph, groups, before = graph.contracted(joined), joined[groups], reached
        reached = np.zeros(len(graph.basins))
        np.maximum.at(reached, joined, before)
    return heights


@kernel
def _least_likely(boundaries: Array, sizes: Array, log_odds: Array, any_side: bool) -> Array:
    """The boundaries that are the least likely of their smaller side. They form no cycle.

    With `any_side`, of either: that at least halves the regions, so the rounds come to an end.
    """
    best = np.full(len(sizes), -1, np.int64)
    for index in range(len(boundaries)):
        for region in (boundaries[index].low, boundaries[index].high):
            if best[region] < 0 or log_odds[index] < log_odds[best[region]]:
                best[region] = index
    chosen = np.zeros(len(boundaries), np.bool_)
    for region, least in enumerate(best):
        if least >= 0:
            other = boundaries[least].low + boundaries[least].high - region
            chosen[least] |= any_side or 2 * sizes[region] < 2 * sizes[other] + (region < other)
    return np.flatnonzero(chosen)


@kernel
def _raise_above_sides(
    boundaries: Array, chosen: Array, parents: Array, reached: Array, levels: Array
) -> None:
    """No merge may lie below those that made its sides."""
    for place, index in enumerate(chosen):
        one, other = find(parents, boundaries[index].low), find(parents, boundaries[index].high)
        parents[other] = one
        levels[place] = reached[one] = max(levels[place], reached[one], reached[other])
