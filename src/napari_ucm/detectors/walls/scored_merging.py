"""Merging by a network's odds that a boundary is real, judged anew as the regions on its sides grow.

It sees the region graph alone, so it serves blockwise trees too. A height is a probability.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.union_find import components, find
from ...hierarchy.graph import RegionGraph
from ...hierarchy.merging.lakes import depth_heights
from ..network import Network, sigmoid
from .boundary_features import Describer, Units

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
