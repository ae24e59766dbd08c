"""The contrast rule: the mean tree, with each merge ranked by how far it stands above its sides."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.progress import checkpoint
from ...core.union_find import components
from ..graph import RegionGraph
from .dendrogram import Dendrogram
from .lakes import depth_heights
from .mean_merging import mean_heights

SHALLOW = 0.05  # of the range of the map


class MeanTree(NamedTuple):
    """What is known of each merge of the mean rule, once the shallow basins are gone."""

    flooded: Array  # by boundary of the graph: the depth at which it went beforehand, or infinity
    boundaries: Array  # by merge: the weakest boundary that it removes
    means: Array  # by merge: the mean strength of all that it removes
    areas: Array  # by merge: their area, in the graph's units
    sides: Array  # (merges, 2) basin records

    @classmethod
    def of(cls, graph: RegionGraph, shallow: float) -> "MeanTree":
        flooded = depth_heights(graph)
        flooded[flooded >= shallow] = np.inf
        groups = components(graph.boundaries, np.flatnonzero(flooded < np.inf), len(graph.basins))
        checkpoint()
        coarse = graph.contracted(groups)
        dendrogram = Dendrogram.from_weights(coarse, mean_heights(coarse))
        checkpoint()
        merges = dendrogram.joining_merges(groups[graph.boundaries["low"]], groups[graph.boundaries["high"]])
        count = len(dendrogram.heights)
        checkpoint()
        weakest, areas = np.full(count, -1), np.zeros(count)
        _sum_merges(graph.boundaries, merges, weakest, areas)
        checkpoint()
        regions = np.empty_like(coarse.basins)
        regions[dendrogram.number] = coarse.basins
        sides = np.empty((count, 2), regions.dtype)
        _sum_sides(regions, dendrogram.absorber, sides)
        return cls(flooded, weakest, dendrogram.heights, areas, sides)

    @property
    def insides(self) -> Array:
        """(merges, 2): the mean strength inside each side."""
        return self.sides["mass"] / self.sides["size"]

    def ranked(self, heights: Array) -> Array:
        """By boundary of the graph, for new heights of the merges. The shallow basins go at 0."""
        weights = np.where(self.flooded < np.inf, 0, np.inf)
        weights[self.boundaries] = np.maximum(heights, 0)
        return weights


def contrast_heights(graph: RegionGraph) -> Array:
    """A boundary's mean strength, less the mean inside the side that it stands out from least."""
    span = graph.means.max(initial=0) - graph.basins["floor"][1:].min(initial=np.inf)
    tree = MeanTree.of(graph, SHALLOW * span)
    return tree.ranked(tree.means - tree.insides.max(axis=1))


@kernel
def _sum_merges(boundaries: Array, merges: Array, weakest: Array, areas: Array) -> None:
    for index in range(len(merges)):
        merge, boundary = merges[index], boundaries[index]
        if merge >= 0:
            areas[merge] += boundary.area
            rival = boundaries[weakest[merge]]
            if weakest[merge] < 0 or boundary.total / boundary.area < rival.total / rival.area:
                weakest[merge] = index


@kernel
def _sum_sides(regions: Array, absorber: Array, sides: Array) -> None:
    for merge in range(len(sides)):
        ending = len(regions) - 1 - merge
        large, small = regions[absorber[ending]], regions[ending]
        sides[merge, 0], sides[merge, 1] = large, small
        large.size += small.size
        large.mass += small.mass
        large.floor = min(large.floor, small.floor)
