"""A few dozen branches of a tree, laid out for drawing. The cost hardly depends on the number of leaves."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .nodes import Nodes

MOST_NEIGHBOURS = 8


class Branch(NamedTuple):
    """An upright line: the nodes above `leaf` from the height `low` to `high`, where `top` joins another."""

    x: float  # from 0 to 1
    parent_x: float
    low: float
    high: float
    leaf: int
    bottom: int
    top: int


class Condenser:
    """Picks the branches that matter most: those that are large, and that merge late."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes, dendrogram = nodes, nodes.dendrogram
        self._leaves, self._starts, self._stops = nodes.order
        self.highest = float(nodes.heights[-1]) or 1.0
        # Each leaf founds one region, which ends when a larger one absorbs it.
        ends = np.concatenate([np.full(dendrogram.n_parts + 1, self.highest), dendrogram.heights[::-1]])
        weights = dendrogram.size * (ends / self.highest + 1e-6)
        self._weights = weights.astype(np.float32)[dendrogram.number[self._leaves]]

    def top(self, count: int) -> list[Branch]:
        return self._branches(self._greatest(0, len(self._leaves), count))

    def around(self, node: int, count: int) -> list[Branch]:
        """What a node is made of, and the neighbours that it will join."""
        places = self._greatest(self._starts[node], self._stops[node], count).tolist()
        for _ in range(MOST_NEIGHBOURS):
            if (parent := int(self.nodes.parents[node])) == node:
                break
            large, small = self.nodes.children_of(parent)
            places.append(self._starts[large + small - node])
            if node == small:  # what follows is the history of another region
                break
            node = parent
        return self._branches(np.array(places))

    def node_on(self, branch: Branch, height: float) -> int:
        last = self.nodes.n_leaves + np.searchsorted(self.nodes.dendrogram.heights, height, side="right")
        return self.nodes.ancestor(branch.bottom, min(int(last), branch.top))

    def weightiest_merge(self, node: int) -> int:
        """The merge that joins the two main parts of a node, which must not be a leaf."""
        start, stop = self._starts[node], self._stops[node]
        other = self._leaves[start + 1 + np.argmax(self._weights[start + 1 : stop])]
        merges = self.nodes.dendrogram.joining_merges(self._leaves[start : start + 1], np.array([other]))
        return int(merges[0])

    def drawn_above(self, node: int, branches: list[Branch]) -> int:
        """The node itself if it lies on a branch, or else the first above it that does."""
        drawn = np.array([branch.leaf for branch in branches])
        own = np.full_like(drawn, self.nodes.first_leaves[node])
        first = int(self.nodes.dendrogram.joining_merges(own, drawn).min())
        return max(node, self.nodes.n_leaves + 1 + first) if 0 <= first < len(self.nodes.children) else node

    def holds(self, node: int, leaf: int) -> bool:
        return bool(self._starts[node] <= self._starts[leaf] < self._stops[node])

    def _greatest(self, start: int, stop: int, count: int) -> Array:
        if stop - start <= count:
            return np.arange(start, stop)
        weights = self._weights[start:stop]
        # A sample's `count`th greatest weight is a floor for the answer, and leaves little to sort.
        floor = np.sort(weights[:: max(1, len(weights) // (64 * count))])[-count]
        places = np.flatnonzero(weights >= floor)
        return start + places[np.argpartition(weights[places], -count)[-count:]]

    def _branches(self, places: Array) -> list[Branch]:
        """The tree that joins the leaves at these places of the left-to-right order."""
        nodes, leaves = self.nodes, self._leaves[np.sort(places)]
        merges = nodes.dendrogram.joining_merges(leaves[:-1], leaves[1:])
        growing = {
            index: Branch((index + 0.5) / len(leaves), 0, 0, 0, leaf, leaf, leaf)
            for index, leaf in enumerate(leaves.tolist())
        }
        done = []
        for gap in np.argsort(merges)[: np.count_nonzero(merges < len(nodes.children))].tolist():
            first = max(index for index in growing if index <= gap)
            node = nodes.n_leaves + 1 + int(merges[gap])
            sides, height = (growing[first], growing.pop(gap + 1)), float(nodes.heights[node])
            x = (sides[0].x + sides[1].x) / 2
            for side, top in zip(sides, nodes.children_of(node).tolist(), strict=True):
                done.append(side._replace(parent_x=x, high=height, top=top))
            growing[first] = sides[0]._replace(x=x, low=height, bottom=node)
        for side in growing.values():
            root = nodes.ancestor(side.bottom, len(nodes))
            done.append(side._replace(parent_x=side.x, high=self.highest, top=root))
        return done
