"""A dendrogram as a parent array, and the attributes of its nodes.

Node 0 is none, nodes 1..n are the leaves, and merge k makes node n + 1 + k. So children come before
their parents, and one pass in either direction visits the tree from the bottom or from the top.
"""

import math
import operator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_float32, as_volume, frozen, label_dtype
from ..core.grid import corner_of
from ..core.jit import kernel
from ..core.lazy import as_dask, is_lazy
from ..core.progress import checkpoint
from ..core.runs import window_of
from ..image.axes import Axes, label_letters
from .leaves import Leaves
from .merging.dendrogram import Dendrogram

if TYPE_CHECKING:
    import pandas as pd


class Nodes:
    """Every region that some cut has. Arrays are by node, but for `children`, which is by merge."""

    def __init__(self, dendrogram: Dendrogram, leaf_sizes: Array) -> None:
        self.dendrogram, self.n_leaves = dendrogram, dendrogram.n_leaves
        self.children = frozen(dendrogram.children() + 1)  # the larger side first
        self.heights = frozen(np.concatenate([np.zeros(self.n_leaves + 1), dendrogram.heights]))
        parents = np.arange(len(self.heights))
        parents[self.children] = parents[self.n_leaves + 1 :, None].copy()
        self.parents = frozen(parents)
        self.pixels = frozen(self.sums(leaf_sizes[:, None])[:, 0])

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def lifetimes(self) -> Array:
        """The range of thresholds over which a node is a region. A root lives up to the highest merge."""
        ends = np.where(self.parents == np.arange(len(self)), self.heights[-1], self.heights[self.parents])
        ends[0] = 0
        return frozen(ends - self.heights)

    @cached_property
    def first_leaves(self) -> Array:
        """The leaf that a node grew from: always follow the larger side down."""
        leaves, starts, _ = self.order
        return frozen(np.append(0, leaves[starts[1:]]))

    @cached_property
    def order(self) -> tuple[Array, Array, Array]:
        """The leaves from left to right, and where in that list each node's leaves start and stop."""
        counts = self.sums((np.arange(self.n_leaves + 1) > 0).astype(np.int64)[:, None])[:, 0]
        roots = np.flatnonzero(self.parents == np.arange(len(self)))
        starts, leaves = np.empty_like(counts), np.empty(self.n_leaves, np.int32)
        starts[roots] = np.cumsum(counts[roots]) - counts[roots]
        _place(self.children, counts, starts)
        leaves[starts[1 : self.n_leaves + 1]] = np.arange(1, self.n_leaves + 1)
        return frozen(leaves), frozen(starts), frozen(starts + counts)

    def leaves_of(self, node: int) -> Array:
        leaves, starts, stops = self.order
        return leaves[starts[node] : stops[node]]

    def checked(self, node: int) -> int:
        if not 0 <= (node := operator.index(node)) < len(self):
            raise IndexError(f"There is no node {node}: this hierarchy has nodes 1 to {len(self) - 1}.")
        return node

    def children_of(self, node: int) -> Array:
        merge = self.checked(node) - self.n_leaves - 1
        return self.children[merge] if merge >= 0 else np.empty(0, np.int64)

    def ancestor(self, node: int, last: int) -> int:
        """The highest node above this one, or itself, whose number is at most `last`."""
        return _ancestor(self.parents, int(node), int(last))

    def sums(self, by_leaf: Array, greatest: bool = False) -> Array:
        """From (n + 1, columns) values by leaf to their sums by node, or else the `greatest`."""
        values = np.empty((len(self), by_leaf.shape[1]), by_leaf.dtype)
        values[: len(by_leaf)] = by_leaf
        _fold(self.children, values, greatest)
        return values

    def best_cut(self, score: ArrayLike, cover: bool = False) -> Array:
        """The disjoint nodes with the greatest summed score, ascending. A parent wins a tie."""
        scores = self._by_node(score)
        scores[0] = -np.inf
        if not (scores < np.inf).all():
            raise ValueError(
                f"The score of node {np.argmin(scores < np.inf)} is NaN or infinity. "
                "To rule a node out, give it -inf."
            )
        chosen = np.zeros(len(self), bool)
        _choose(self.children, scores, -np.inf if cover else 0.0, chosen)
        return np.flatnonzero(chosen[1:]) + 1

    def _by_node(self, score: Any) -> Array:
        """A pandas Series goes by its index, in any order, and may lack row 0, which is no node."""
        advice = "Compute them from the columns of tree.nodes(); to rule a node out, give it -inf."
        if hasattr(score, "reindex") and score.ndim == 1:
            every = np.arange(len(self))
            if len(missing := np.setdiff1d(every[1:], score.index, assume_unique=True)):
                raise ValueError(f"best_cut needs a score for each node, but {missing[0]} has none. {advice}")
            if score.index.has_duplicates or not score.index.isin(every).all():
                raise ValueError(f"The scores' index is not the nodes of this hierarchy. {advice}")
            score = score.reindex(every)
        if (scores := np.array(score, np.float64)).shape != (len(self),):
            raise ValueError(
                f"best_cut needs one score for each of the {len(self):,} nodes, from 0, "
                f"not shape {scores.shape}. {advice}"
            )
        return scores

    def table(self, nodes: ArrayLike) -> Array:
        """By leaf: i + 1 inside `nodes[i]`, and 0 elsewhere."""
        chosen = np.ravel(nodes)
        if len(chosen) and chosen.dtype.kind not in "iu":
            raise TypeError(
                f"Nodes are whole numbers, not {chosen.dtype}. For a bool array, pass np.flatnonzero of it."
            )
        chosen = chosen.astype(np.int64)
        if len(outside := chosen[(chosen < 1) | (chosen >= len(self))]):
            raise ValueError(f"There is no node {outside[0]}: this hierarchy has nodes 1 to {len(self) - 1}.")
        labels = np.zeros(len(self), np.int32)
        labels[chosen] = np.arange(1, len(chosen) + 1)
        if np.count_nonzero(labels) < len(chosen):
            raise ValueError("The nodes of a cut must not overlap, but one is given twice.")
        if inner := _hand_down(self.children, labels):
            raise ValueError(f"The nodes of a cut must not overlap, but node {inner} lies inside another.")
        return labels[: self.n_leaves + 1].astype(label_dtype(len(chosen)))


@kernel
def _fold(children: Array, values: Array, greatest: bool) -> None:
    first = len(values) - len(children)
    for merge in range(len(children)):
        for column in range(values.shape[1]):
            one, other = values[children[merge, 0], column], values[children[merge, 1], column]
            values[first + merge, column] = max(one, other) if greatest else one + other


@kernel
def _place(children: Array, counts: Array, starts: Array) -> None:
    first = len(starts) - len(children)
    for merge in range(len(children) - 1, -1, -1):
        large, small = children[merge, 0], children[merge, 1]
        starts[large], starts[small] = starts[first + merge], starts[first + merge] + counts[large]


@kernel
def _ancestor(parents: Array, node: int, last: int) -> int:
    while node < parents[node] <= last:
        node = parents[node]
    return node


@kernel
def _choose(children: Array, scores: Array, nothing: float, chosen: Array) -> None:
    """Going up, replace each score by the best under that node. Going down, keep the highest winners."""
    first = len(scores) - len(children)
    for leaf in range(first):
        chosen[leaf], scores[leaf] = scores[leaf] >= nothing, max(scores[leaf], nothing)
    for merge in range(len(children)):
        node, below = first + merge, scores[children[merge, 0]] + scores[children[merge, 1]]
        chosen[node], scores[node] = scores[node] >= below, max(scores[node], below)
    taken = chosen.copy()
    for merge in range(len(children) - 1, -1, -1):
        if taken[first + merge]:
            for child in (children[merge, 0], children[merge, 1]):
                taken[child], chosen[child] = True, False


@kernel
def _hand_down(children: Array, labels: Array) -> int:
    """Give each labelled node's label to all under it. Returns a node that had one already, or 0."""
    first = len(labels) - len(children)
    for merge in range(len(children) - 1, -1, -1):
        label = labels[first + merge]
        if label:
            for child in (children[merge, 0], children[merge, 1]):
                if labels[child]:
                    return child
                labels[child] = label
    return 0


def describe_nodes(nodes: Nodes, finest: Leaves, spacing: tuple[float, ...], image: Any) -> "pd.DataFrame":
    import pandas as pd

    ndim, pixels = len(spacing), nodes.pixels
    channels, endings = _channels_of(image, finest.shape)
    places, values = map(nodes.sums, sum_leaves(finest, nodes.n_leaves, channels))
    starts = -nodes.sums(-finest.boxes[:, 0], greatest=True)
    stops = nodes.sums(finest.boxes[:, 1], greatest=True)
    starts[0] = stops[0] = 0
    letters = list(enumerate("zyx"[-ndim:]))
    columns = {
        "parent": nodes.parents,
        "height": nodes.heights,
        "lifetime": nodes.lifetimes,
        "pixels": pixels,
        "area" if ndim == 2 else "volume": pixels * math.prod(spacing),
    }
    columns |= {f"start_{letter}": starts[:, axis] for axis, letter in letters}
    columns |= {f"stop_{letter}": stops[:, axis] for axis, letter in letters}
    with np.errstate(invalid="ignore"):  # node 0 has no pixels
        for axis, letter in letters:
            columns[f"centroid_{letter}"] = places[:, axis - ndim] / pixels * spacing[axis]
        for channel, ending in enumerate(endings):
            columns[f"mean_intensity{ending}"] = values[:, 2 * channel + 1] / values[:, 2 * channel]
    return pd.DataFrame(columns).rename_axis("node")


def _channels_of(image: Any, shape: tuple[int, ...]) -> tuple[Any, list[str]]:
    """As (C, *shape), lazy if the image is; and what each channel adds to the name of a column."""
    if image is None:
        return None, []
    named, names = None, ()
    if hasattr(image, "channels"):  # an `ImageFile`
        image, named, names = image.data, image.axes, image.channels
    image = as_dask(image) if is_lazy(image) else np.asanyarray(image)
    axes = Axes(label_letters(len(shape)), shape).of_image(image, named)
    return axes.channels(image), [name and f"_{name}" for name in axes.channel_names(names)]


def sum_leaves(finest: Leaves, n_leaves: int, channels: Any) -> tuple[Array, Array]:
    """By leaf: the sums of z, y and x; and for each channel, its pixels that are not NaN and their sum."""
    count = 0 if channels is None else len(channels)
    places, totals = np.zeros((n_leaves + 1, 3), np.int64), np.zeros((n_leaves + 1, 2 * count))
    for index in finest.tiles:
        checkpoint()
        box = finest.tiles.box(index)
        leaves = frozen(as_volume(np.ascontiguousarray(finest.read(window_of(box)))))
        values = as_float32(channels[:, *box], "image") if count else frozen(np.empty(0, np.float32))
        corner = np.array((0,) * (3 - len(box)) + corner_of(box))
        _add_tile(leaves, values.reshape(count, *leaves.shape), corner, places, totals)
    return places, totals


@kernel
def _add_tile(leaves: Array, values: Array, corner: Array, places: Array, totals: Array) -> None:
    depth, height, width = leaves.shape
    for z in range(depth):
        for y in range(height):
            row = leaves[z, y]
            for x in range(width):
                leaf = np.uint32(row[x])
                places[leaf, 0] += corner[0] + z
                places[leaf, 1] += corner[1] + y
                places[leaf, 2] += corner[2] + x
            for channel in range(len(values)):
                for x in range(width):
                    leaf, value = np.uint32(row[x]), values[channel, z, y, x]
                    if leaf and value == value:
                        totals[leaf, 2 * channel] += 1
                        totals[leaf, 2 * channel + 1] += value
    places[0] = 0
