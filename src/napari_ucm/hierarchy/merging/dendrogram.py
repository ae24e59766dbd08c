"""The order of merges, whichever rule chose it.

Regions are numbered in reverse merge order, and the larger side of each merge keeps its number. So
the cut with n regions is labelled 1..n, labels hold still between cuts, and a leaf changes its
number at most log2(pixels) times on its way to the top.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, frozen, label_dtype, stable_order
from ...core.jit import kernel
from ...core.progress import checkpoint
from ...core.structures import find
from ..graph import RegionGraph


class Dendrogram(NamedTuple):
    """Merge k, counted from 0, ends region `n_leaves - k`."""

    heights: Array  # by merge, ascending
    boundaries: Array  # by merge: the index of one boundary that it removes
    number: Array  # by leaf: its region number in the finest cut; 0 for the outside
    absorber: Array  # by region number: the smaller number that it merges into, or 0 if it never does
    size: Array  # by region number: its pixels just before that

    @classmethod
    def from_weights(cls, graph: RegionGraph, weights: Array) -> Dendrogram:
        """Remove boundaries by ascending weight, the earlier among equals, and never those at infinity."""
        order = np.flatnonzero(weights < np.inf)
        return cls.from_order(graph, order := order[stable_order(weights[order])], weights[order])

    @classmethod
    def from_order(cls, graph: RegionGraph, order: Array, heights: Array) -> Dendrogram:
        """Remove the boundaries `order` in turn, passing over those that are already inside a region."""
        count = len(graph.basins)
        (number, absorber), size = np.zeros((2, count), np.int32), np.zeros(count, np.int64)
        checkpoint()
        ends = graph.boundaries["low"][order], graph.boundaries["high"][order]
        merging, regions = np.zeros(len(order), bool), (number, absorber, size)
        _link(ends, np.arange(count, dtype=np.int32), graph.basins["size"].copy(), merging, regions)
        return cls(*map(frozen, (heights[merging], order[merging], number, absorber, size)))

    @property
    def n_leaves(self) -> int:
        return len(self.number) - 1

    @property
    def n_parts(self) -> int:
        """The fewest regions that a cut can have."""
        return self.n_leaves - len(self.heights)

    @property
    def smaller_sizes(self) -> Array:
        """By merge: the pixels of its smaller side."""
        return self.size[self.n_leaves : self.n_parts : -1]

    def table(self, regions: int) -> Array:
        """By leaf: its label in the cut with this many regions."""
        table = np.empty(len(self.number), np.int32)
        _cut(self.number, self.absorber, regions, np.empty_like(table), table)
        return table.astype(label_dtype(regions), copy=False)

    def joining_merges(self, leaves: Array, others: Array) -> Array:
        """For pairs of leaves, the merge that joins them: -1 for one leaf, `len(heights)` for never."""
        merges = np.empty(len(leaves), np.int32)
        _joining_merges(self.number[leaves], self.number[others], self.absorber, len(self.heights), merges)
        return merges

    def heights_of(self, merges: Array) -> Array:
        """The heights of what `joining_merges` returned."""
        return np.concatenate([self.heights, [np.inf, 0]])[merges]

    def children(self) -> Array:
        """(merges, 2): the larger and the smaller side of each merge.

        Nodes are numbered as in SciPy: leaf i is node i - 1, and merge k makes node `n_leaves + k`.
        """
        node = np.empty(len(self.number), np.int64)
        node[self.number] = np.arange(-1, self.n_leaves)
        children = np.empty((len(self.heights), 2), np.int64)
        _children(self.absorber, node, children)
        return children


@kernel
def _link(
    ends: tuple[Array, ...], parents: Array, sizes: Array, merging: Array, regions: tuple[Array, ...]
) -> None:
    (lows, highs), (number, absorber, size) = ends, regions
    last = ending = len(parents) - 1
    for index in range(len(lows)):
        one, other = find(parents, lows[index]), find(parents, highs[index])
        if one != other:
            is_larger = (sizes[one] > sizes[other]) | ((sizes[one] == sizes[other]) & (one < other))
            large = one if is_larger else other
            small = one + other - large
            parents[small], merging[index] = large, True
            number[small], absorber[ending], size[ending] = ending, large, sizes[small]
            sizes[large] += sizes[small]
            ending -= 1
    parts = 0
    for leaf in range(1, last + 1):
        if parents[leaf] == leaf:
            parts += 1
            number[leaf], size[parts] = parts, sizes[leaf]
    for region in range(last + 1):
        absorber[region] = number[absorber[region]]


@kernel
def _cut(number: Array, absorber: Array, regions: int, label: Array, table: Array) -> None:
    for region in range(len(number)):
        label[region] = region if region <= regions else label[np.uint32(absorber[region])]
    for leaf in range(len(number)):
        table[leaf] = label[np.uint32(number[leaf])]


@kernel
def _joining_merges(regions: Array, others: Array, absorber: Array, never: int, merges: Array) -> None:
    for index in range(len(regions)):
        one, other, last = regions[index], others[index], len(absorber)
        while one != other:
            last, other = max(one, other), min(one, other)
            one = absorber[np.uint32(last)]
        merges[index] = len(absorber) - 1 - last if one else never


@kernel
def _children(absorber: Array, node: Array, children: Array) -> None:
    leaves = len(absorber) - 1
    for merge in range(len(children)):
        small = leaves - merge
        large = absorber[small]
        children[merge, 0], children[merge, 1] = node[large], node[small]
        node[large] = leaves + merge
