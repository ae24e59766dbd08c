"""Fill the shallowest basins, so that they drain into a neighbour and never become leaves."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array, frozen, look_up, stable_order
from ...core.jit import kernel
from ...core.union_find import find
from ..graph import FixedPoint, region_graph
from .watershed import watershed


def fill_shallow(relief: Array, min_depth: float, open_faces: Sequence[tuple[slice, ...]] = ()) -> Array:
    """Raise each lake less than `min_depth` deep to the pass where it spills into a deeper one.

    For a block, `open_faces` are where the relief goes on. A lake that reaches one may be deeper than
    it looks, so it stays.
    """
    leaves, count = watershed(relief)
    if count < 2:
        return relief
    fixed = FixedPoint.fitting(float(np.fmax.reduce(relief, None)), relief.shape, (1.0,) * relief.ndim)
    graph = region_graph(leaves, count, relief, fixed)
    brims = np.full(count + 1, np.inf, np.float32)
    for face in open_faces:
        np.fmin.at(brims, leaves[face].ravel(), relief[face].ravel())
    order = stable_order(graph.boundaries["lowest"])
    lows, highs, passes = (graph.boundaries[field][order] for field in ("low", "high", "lowest"))
    levels, parents = np.zeros(count + 1, np.float32), np.arange(count + 1, dtype=np.int32)
    _water_levels(lows, highs, passes, graph.basins["floor"].copy(), brims, float(min_depth), parents, levels)
    return frozen(np.maximum(relief, look_up(levels, leaves)))


@kernel
def _water_levels(
    lows: Array,
    highs: Array,
    passes: Array,
    floors: Array,
    brims: Array,
    min_depth: float,
    parents: Array,
    levels: Array,
) -> None:
    """Join lakes by ascending pass. Each is named after its deepest basin; `lows` and `highs` are used up."""
    for index in range(len(passes)):
        deep, shallow = find(parents, lows[index]), find(parents, highs[index])
        if (floors[shallow], shallow) < (floors[deep], deep):
            deep, shallow = shallow, deep
        depth = np.float64(passes[index]) - floors[shallow]
        fills = deep != shallow and depth < min_depth and passes[index] <= brims[shallow]
        lows[index], highs[index] = deep, shallow if fills else 0
        parents[shallow], brims[deep] = deep, min(brims[deep], brims[shallow])
    for index in range(len(passes) - 1, -1, -1):
        if highs[index]:
            levels[highs[index]] = max(passes[index], levels[lows[index]])
