"""The paper's rule: each leaf takes the label of its nearest seeded leaf in the ultrametric.

When a subtree without seeds meets one with seeds, all of those are equally near. It takes the label
behind the weakest boundary that the two share, so every labelled area is connected to a seed.
"""

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, as_labels, check_shape, frozen, label_dtype
from ..core.grid import whole_positions
from ..core.jit import kernel
from ..core.lazy import is_lazy, lazy_runs
from ..core.runs import NO_RUNS, Runs, slices, window_of
from ..hierarchy.graph import facing_pixels, weakest_by_merge
from ..hierarchy.labelling import Labelling
from ..hierarchy.leaves import box_around
from ..hierarchy.partitions import flood
from ..hierarchy.tree import Tree

SHARED = -1  # in place of the label of a leaf that has seeds of several


class Bridges(NamedTuple):
    """The leaves in an order that makes every subtree a run, and where each merge's two sides meet."""

    place: Array  # by leaf
    spans: Array  # by merge: its sides are the places start:middle and middle:stop
    ends: Array  # by merge: the places on each side of its weakest boundary
    elements: Array  # by merge: an element of that boundary

    @classmethod
    def of(cls, tree: Tree) -> Bridges:
        merges, boundaries = len(tree.heights), tree.graph.boundaries
        first, spans = np.zeros(tree.n_leaves + 1, np.int32), np.empty((merges, 3), np.int32)
        _lay_out(tree.dendrogram.absorber, first, np.ones_like(first), spans)
        weakest = weakest_by_merge(tree.graph, tree.boundary_merges, merges)
        place = first[tree.dendrogram.number]
        one, other = place[boundaries["low"][weakest]], place[boundaries["high"][weakest]]
        ends = np.stack([np.minimum(one, other), np.maximum(one, other)], 1)
        return cls(place, spans, ends, boundaries["first"][weakest])


def bridges_of(tree: Tree) -> Bridges:
    return tree.memo.kept(Bridges, lambda: Bridges.of(tree))


def seeded_leaves(tree: Tree, seeds: Runs) -> tuple[Array, Runs]:
    """Each leaf's seed label, 0 or SHARED; and a patch that divides the shared leaves between their seeds."""
    pixels, values = seeds.pixels()
    leaves, labels = tree.finest.at(pixels), np.zeros(tree.n_leaves + 1, np.int64)
    labels[leaves] = values
    labels[leaves[labels[leaves] != values]] = SHARED
    labels[0] = 0
    patch, shared = Runs.of_pixels(pixels[leaves == 0], values[leaves == 0]), labels[leaves] == SHARED
    pixels, values, leaves = pixels[shared], values[shared], leaves[shared]
    parts = [_divide(tree, one, pixels[leaves == one], values[leaves == one]) for one in np.unique(leaves)]
    return labels, Runs.together([patch, *parts])


def _divide(tree: Tree, leaf: int, pixels: Array, values: Array) -> Runs:
    """Flood a leaf from the seed pixels in it."""
    window = window_of(box_around(tree.finest, np.array([leaf])))
    present, corner = tree.finest.read(window), np.array([[axis.start] for axis in window])
    local = np.ravel_multi_index(tuple(np.unravel_index(pixels, tree.shape) - corner), present.shape)
    size = int(tree.graph.basins["size"][leaf])
    reached, labels = flood(present, tree.finest.relief(window), local, values, size)
    return Runs.of_pixels(whole_positions(reached, slices(window), tree.shape), labels)


def runs_of(labels: Any, shape: tuple[int, ...], name: str) -> Runs:
    """The non-zero pixels of a user's array, which may be lazy."""
    labels = labels if is_lazy(labels) else as_labels(labels, name)
    check_shape(labels, shape, f"array of {name}")
    runs = lazy_runs(labels, name) if is_lazy(labels) else Runs.of_array(labels)
    if (runs.values < 0).any():
        raise ValueError(f"Labels of {name} must be positive, with 0 where nothing is painted.")
    return runs


def nearest_seed(tree: Tree, seeds: Runs, limit: float | None = None) -> Labelling:
    """O(leaves + seed pixels). Leaves farther than `limit` from every seed stay 0."""
    if seeds.empty:
        return Labelling(np.zeros(tree.n_leaves + 1, np.uint16), NO_RUNS)
    labels, patch = seeded_leaves(tree, seeds)
    bridges = bridges_of(tree)
    merges = len(tree.heights) if limit is None else tree.n_leaves - tree.count(limit)
    ordered, seeded = np.zeros_like(labels), np.flatnonzero(labels)
    ordered[bridges.place[seeded]] = labels[seeded]
    across = np.zeros(len(bridges.ends), np.int64)
    if not patch.empty:  # a neighbour of a divided leaf takes the label of the part that it touches
        touching = np.flatnonzero((ordered[bridges.ends] == SHARED).any(axis=1))
        across[touching] = patch.at(facing_pixels(bridges.elements[touching], tree.shape)).max(axis=1)
    _spread(bridges.spans[:merges], bridges.ends, frozen(across), ordered)
    return Labelling(ordered.clip(0).astype(label_dtype(int(seeds.values.max())))[bridges.place], patch)


@kernel
def _lay_out(absorber: Array, first: Array, count: Array, spans: Array) -> None:
    last = len(absorber) - 1
    for merge in range(len(spans)):
        small = last - merge
        first[small] = count[absorber[small]]  # for now, from the start of the absorber
        count[absorber[small]] += count[small]
    for region in range(1, last + 1):
        if absorber[region]:
            first[region] += first[absorber[region]]
            span = spans[last - region]
            span[0], span[1], span[2] = first[absorber[region]], first[region], first[region] + count[region]
        else:
            first[region] = first[region - 1] + count[region - 1]


@kernel
def _spread(spans: Array, ends: Array, across: Array, labels: Array) -> None:
    """Going up the tree, a subtree is either wholly labelled or not at all."""
    for merge in range(len(spans)):
        one, other = labels[np.uint32(ends[merge, 0])], labels[np.uint32(ends[merge, 1])]
        if (one == 0) != (other == 0):
            side = int(other == 0)
            label = across[merge] if one + other == SHARED else one + other
            for place in range(spans[merge, side], spans[merge, side + 1]):
                labels[np.uint32(place)] = label
