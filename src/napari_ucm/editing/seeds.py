"""The paper's rule: each leaf takes the label of its nearest seeded leaf in the ultrametric.

When a subtree without seeds meets one with seeds, all of those are equally near. It takes the label
behind the weakest boundary that the two share, so every labelled area is connected to a seed.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.arrays import Array, as_volume, frozen, label_dtype
from ..core.jit import inlined, kernel
from ..core.runs import NO_RUNS, Runs, Window
from ..hierarchy.basins.flooding import flood
from ..hierarchy.labelling import Labelling, leaves_in, whole

if TYPE_CHECKING:
    from ..hierarchy.tree import Hierarchy

SHARED = -1  # in place of the label of a leaf that has seeds of several


class Bridges(NamedTuple):
    """The leaves in an order that makes every subtree a run, and where each merge's two sides meet."""

    place: Array  # by leaf
    spans: Array  # by merge: its sides are the places start:middle and middle:stop
    ends: Array  # by merge: the places on each side of its weakest boundary
    elements: Array  # by merge: an element of that boundary

    @classmethod
    def of(cls, tree: "Hierarchy") -> "Bridges":
        merges, boundaries = len(tree.heights), tree.graph.boundaries
        first, spans = np.zeros(tree.n_leaves + 1, np.int32), np.empty((merges, 3), np.int32)
        weakest = np.full(merges, -1, np.int32)
        _lay_out(tree.dendrogram.absorber, first, np.ones_like(first), spans)
        _find_weakest(tree.boundary_merges, tree.graph.means, weakest)
        place = first[tree.dendrogram.number]
        one, other = place[boundaries["low"][weakest]], place[boundaries["high"][weakest]]
        return cls(
            place,
            spans,
            np.stack([np.minimum(one, other), np.maximum(one, other)], 1),
            boundaries["first"][weakest],
        )


def seeded_leaves(tree: "Hierarchy", seeds: Runs) -> tuple[Array, Runs]:
    """Each leaf's seed label, 0 or SHARED; and a patch that divides the shared leaves between their seeds."""
    pixels, values = seeds.pixels()
    leaves, labels = tree.leaves_at(pixels), np.zeros(tree.n_leaves + 1, np.int64)
    labels[leaves] = values
    labels[leaves[labels[leaves] != values]] = SHARED
    labels[0] = 0
    patch, shared = Runs.of_pixels(pixels[leaves == 0], values[leaves == 0]), labels[leaves] == SHARED
    for window, inside in _windows(tree, pixels[shared], leaves[shared]):
        patch = patch.covered(_divide(tree, window, pixels[shared][inside], values[shared][inside]))
    return labels, patch


def _windows(tree: "Hierarchy", pixels: Array, leaves: Array) -> Iterator[tuple[Window, Array]]:
    """Windows that hold whole leaves, each with its seed pixels: one in all, unless reading is dear."""
    if tree.store is None:
        yield from [(whole(tree.shape), leaves > 0)] if len(pixels) else []
        return
    for leaf in np.unique(leaves):
        positions, margin = np.unravel_index(pixels[leaves == leaf], tree.shape), 16
        while True:
            window = tuple(
                range(max(at.min() - margin, 0), min(at.max() + margin, side))
                for at, side in zip(positions, tree.shape, strict=True)
            )
            present = leaves_in(tree, window) == leaf
            cut_off = [
                (span.start > 0 and present.take(0, axis).any())
                or (span.stop < side and present.take(-1, axis).any())
                for axis, (span, side) in enumerate(zip(window, tree.shape, strict=True))
            ]
            if not any(cut_off):
                break
            margin *= 2
        yield window, leaves == leaf


def _divide(tree: "Hierarchy", window: Window, pixels: Array, values: Array) -> Runs:
    leaves, corner = leaves_in(tree, window), np.array([[axis.start] for axis in window])
    local = np.ravel_multi_index(tuple(np.unravel_index(pixels, tree.shape) - corner), leaves.shape)
    reached, labels = flood(
        leaves,
        tree.relief,
        local,
        values,
        int(tree.graph.basins["size"][np.unique(leaves.flat[local])].sum()),
    )
    return Runs.of_pixels(
        np.ravel_multi_index(tuple(np.unravel_index(reached, leaves.shape) + corner), tree.shape), labels
    )


def nearest_seed(tree: "Hierarchy", seeds: Runs, limit: float | None = None) -> Labelling:
    """O(leaves + seed pixels). Leaves farther than `limit` from every seed stay 0."""
    if seeds.empty:
        return Labelling(np.zeros(tree.n_leaves + 1, np.uint16), NO_RUNS)
    labels, patch = seeded_leaves(tree, seeds)
    bridges, merges = tree.bridges, len(tree.heights) if limit is None else tree.n_leaves - tree.count(limit)
    ordered, seeded = np.zeros_like(labels), np.flatnonzero(labels)
    ordered[bridges.place[seeded]] = labels[seeded]
    _, height, width = as_volume(np.broadcast_to(0, tree.shape)).shape
    across = np.zeros(len(bridges.ends), np.int64)
    if not patch.empty:  # a neighbour of a divided leaf takes the label of the part that it touches
        touching = np.flatnonzero((ordered[bridges.ends] == SHARED).any(axis=1))
        pixel, axis = np.divmod(bridges.elements[touching], 3)
        across[touching] = np.maximum(
            patch.at(pixel), patch.at(pixel + np.array([height * width, width, 1])[axis])
        )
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
def _find_weakest(merges: Array, means: Array, weakest: Array) -> None:
    for boundary in range(len(merges)):
        merge = merges[boundary]
        if merge < len(weakest) and (weakest[merge] < 0 or means[boundary] < means[weakest[merge]]):
            weakest[merge] = boundary


@inlined
def _fill(labels: Array, start: int, stop: int, label: int) -> None:
    for place in range(start, stop):
        labels[np.uint32(place)] = label


@kernel
def _spread(spans: Array, ends: Array, across: Array, labels: Array) -> None:
    """Going up the tree, a subtree is either wholly labelled or not at all."""
    for merge in range(len(spans)):
        one, other = labels[np.uint32(ends[merge, 0])], labels[np.uint32(ends[merge, 1])]
        if (one == 0) != (other == 0):
            side = int(other == 0)
            _fill(
                labels,
                spans[merge, side],
                spans[merge, side + 1],
                across[merge] if one + other == SHARED else one + other,
            )
