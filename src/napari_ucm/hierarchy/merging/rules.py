"""Merge rules. A rule only weighs the boundaries of a region graph; all that follows is shared."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import inlined, kernel
from ...core.progress import checkpoint
from ...core.structures import components, find
from ..graph import Passes, RegionGraph, copy_records, weakest_by_merge
from ..nodes import Nodes
from .dendrogram import Dendrogram
from .mean_merging import mean_heights


def depth_heights(graph: RegionGraph) -> Array:
    """The depth of the shallower lake at each pass (its dynamics). The cut at h is the h-minima watershed."""
    return _flooded(graph, by_volume=False)


def volume_heights(graph: RegionGraph) -> Array:
    """The volume of the smaller lake at each pass, in strength times pixels."""
    return _flooded(graph, by_volume=True)


def _flooded(graph: RegionGraph, by_volume: bool) -> Array:
    """The passes where lakes meet form a spanning tree, and each gets the measure of the lake that ends."""
    (order, passes), count = graph.passes(), len(graph.basins)
    heights, ascending = np.empty(len(order)), np.full(len(order), np.inf)
    checkpoint()
    lakes, parents = copy_records(graph.basins), np.arange(count, dtype=np.int32)
    _flood(passes, lakes, parents, np.zeros(count), by_volume, ascending)
    heights[order] = ascending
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
    passes: Passes, lakes: Array, parents: Array, reached: Array, by_volume: bool, heights: Array
) -> None:
    def measure(lake: int, level: float) -> float:
        now = _volume(lakes[lake], level) if by_volume else level - lakes[lake].floor
        return max(now, reached[lake])  # water only rises

    for index in range(len(heights)):
        one, other = find(parents, passes.lows[index]), find(parents, passes.highs[index])
        if one != other:
            level = np.float64(passes.levels[index])
            measures = measure(one, level), measure(other, level)
            if lakes[one].size < lakes[other].size:
                one, other = other, one
            parents[other], heights[index], reached[one] = one, min(measures), max(measures)
            lakes[one].size += lakes[other].size
            lakes[one].mass += lakes[other].mass
            lakes[one].floor = min(lakes[one].floor, lakes[other].floor)


SHALLOW = 0.05  # of the range of the map


def contrast_heights(graph: RegionGraph) -> Array:
    """A boundary's mean strength, less the mean inside the side that it stands out from least.

    The shallow basins go at 0. The rest merge by the mean rule, and each of those merges gets a new height.
    """
    span = graph.means.max(initial=0) - graph.basins["floor"][1:].min(initial=np.inf)
    is_shallow = depth_heights(graph) < SHALLOW * span
    groups = components(graph.boundaries, np.flatnonzero(is_shallow), len(graph.basins))
    coarse = graph.contracted(groups)
    dendrogram = Dendrogram.from_weights(coarse, mean_heights(coarse))
    checkpoint()
    merges = dendrogram.joining_merges(groups[graph.boundaries["low"]], groups[graph.boundaries["high"]])
    checkpoint()
    nodes, heights = Nodes(dendrogram, coarse.basins["size"]), np.where(is_shallow, 0, np.inf)
    insides = nodes.sums(coarse.basins["mass"][:, None])[nodes.children, 0] / nodes.pixels[nodes.children]
    contrasts = np.maximum(dendrogram.heights - insides.max(axis=1), 0)
    heights[weakest_by_merge(graph, merges, len(contrasts))] = contrasts
    return heights


CLEAN_SHARE = 0.6  # of the upper class's rise above the mean of the map


def otsu_level(dendrogram: Dendrogram) -> float:
    """Otsu's threshold on the merge heights, each weighted by the size of the smaller region joined."""
    heights, weights = dendrogram.heights, dendrogram.smaller_sizes.astype(np.float64)
    if len(heights) == 0 or heights[0] == heights[-1]:
        return 0.0
    weight, mass = np.cumsum(weights), np.cumsum(weights * heights)
    below, above = weight[:-1], weight[-1] - weight[:-1]
    spread = below * above * (mass[:-1] / below - (mass[-1] - mass[:-1]) / above) ** 2
    split = int(np.argmax(spread * (heights[1:] > heights[:-1])))
    return float(heights[split : split + 2].mean())


class MergeRule(NamedTuple):
    """How regions merge, and where to cut first.

    `weigh(graph)` returns a float64 height of at least 0 for each boundary. Boundaries are
    removed by ascending height, and those at infinity never.
    """

    name: str
    weigh: Callable[[RegionGraph], Array]
    level: float | Callable[[Dendrogram], float] = otsu_level

    def heights(self, graph: RegionGraph) -> Array:
        """What `weigh` returns, checked."""
        weights, count = np.asarray(self.weigh(graph)), len(graph.boundaries)
        if weights.dtype.kind not in "biuf" or weights.shape != (count,):
            raise ValueError(
                f"A merge rule must give one number for each of the {count:,} boundaries in "
                f"graph.boundaries, but this one gave {weights.dtype} of shape {weights.shape}."
            )
        if not (weights >= 0).all():
            first = int(np.argmin(weights >= 0))
            raise ValueError(
                f"A merge rule must give heights of 0 or more, but boundary {first} got {weights[first]}. "
                "NaN is not a height; give infinity to a boundary that must stay."
            )
        return weights.astype(np.float64, copy=False)

    def apply(self, graph: RegionGraph) -> tuple[Dendrogram, float]:
        dendrogram = Dendrogram.from_weights(graph, self.heights(graph))
        level = self.level(dendrogram) if callable(self.level) else self.level
        return dendrogram, _under_walls(graph, dendrogram, level) if self == RULES["mean"] else level


def _under_walls(graph: RegionGraph, dendrogram: Dendrogram, level: float) -> float:
    """A clean map has no false boundaries, so Otsu's threshold would part its weaker walls from the rest.

    If even the lower class stands far above the mean of the map, the level goes halfway down to that mean.
    """
    heights, weights = dendrogram.heights, dendrogram.smaller_sizes
    is_low = heights <= level
    if is_low.all() or not is_low.any():
        return level
    ground = graph.basins["mass"].sum() / graph.basins["size"].sum()
    low, high = (np.average(heights[side], weights=weights[side]) - ground for side in (is_low, ~is_low))
    if high <= 0 or low < CLEAN_SHARE * high:
        return level
    first = np.searchsorted(heights, ground + low / 2)
    return float(np.append(0, heights)[first : first + 2].mean())


def _volume_level(dendrogram: Dendrogram) -> float:
    """Volumes have a long tail, which would draw Otsu's threshold up to the few largest."""
    return otsu_level(dendrogram._replace(heights=dendrogram.heights**0.25)) ** 4


RULES = {
    "mean": MergeRule("mean", mean_heights),
    "depth": MergeRule("depth", depth_heights),
    "volume": MergeRule("volume", volume_heights, _volume_level),
    "contrast": MergeRule("contrast", contrast_heights),
}


OWN_RULE = "own"

Merge = str | MergeRule | Callable[[RegionGraph], Array] | Array


def merge_rule(merge: Merge) -> MergeRule:
    """From a name, a function of the region graph, or one height for each of its boundaries."""
    if isinstance(merge, MergeRule):
        return merge
    if callable(merge):
        return MergeRule(OWN_RULE, merge)
    if not isinstance(merge, str):
        return MergeRule(OWN_RULE, lambda _: merge)
    if merge not in RULES:
        raise ValueError(f"There is no merge rule {merge!r}. Choose from: {', '.join(RULES)}.")
    return RULES[merge]
