"""Rules that flood the region graph: basins join at their lowest pass, and the lesser one ends there.

The passes where that happens form a spanning tree, and each gets the measure of the lake that ends.
"""

import numpy as np

from ...core.arrays import Array, stable_order
from ...core.jit import inlined, kernel
from ...core.progress import checkpoint
from ...core.union_find import find
from ..graph import RegionGraph, copy_records


def depth_heights(graph: RegionGraph) -> Array:
    """The depth of the shallower lake at each pass (its dynamics). The cut at h is the h-minima watershed."""
    return _flooded(graph, by_volume=False)


def volume_heights(graph: RegionGraph) -> Array:
    """The volume of the smaller lake at each pass, in strength times pixels."""
    return _flooded(graph, by_volume=True)


def _flooded(graph: RegionGraph, by_volume: bool) -> Array:
    boundaries, count = graph.boundaries, len(graph.basins)
    passes = boundaries["lowest"].astype(np.float64)
    heights = np.full(len(boundaries), np.inf)
    order = stable_order(passes)
    checkpoint()
    _flood(
        boundaries["low"].copy(),
        boundaries["high"].copy(),
        passes,
        order,
        copy_records(graph.basins),
        np.arange(count, dtype=np.int32),
        np.zeros(count),
        by_volume,
        heights,
    )
    checkpoint()
    return heights


@inlined
def _volume(lake: np.void, level: float) -> float:
    """The graph has no pixels, so a lake's bed is taken to rise evenly from its floor, with its true mean."""
    depth = max(level - lake["floor"], 0.0)
    rise = max(lake["mass"] / lake["size"] - lake["floor"], 0.0)
    return lake["size"] * (depth - rise if depth >= 2 * rise else depth * depth / (4 * rise))


@kernel
def _flood(
    lows: Array,
    highs: Array,
    passes: Array,
    order: Array,
    lakes: Array,
    parents: Array,
    reached: Array,
    by_volume: bool,
    heights: Array,
) -> None:
    def measure(lake: int, level: float) -> float:
        now = _volume(lakes[lake], level) if by_volume else level - lakes[lake].floor
        return max(now, reached[lake])  # water only rises

    for index in order:
        one, other = find(parents, lows[index]), find(parents, highs[index])
        if one != other:
            measures = measure(one, passes[index]), measure(other, passes[index])
            if lakes[one].size < lakes[other].size:
                one, other = other, one
            parents[other], heights[index], reached[one] = one, min(measures), max(measures)
            lakes[one].size += lakes[other].size
            lakes[one].mass += lakes[other].mass
            lakes[one].floor = min(lakes[one].floor, lakes[other].floor)
