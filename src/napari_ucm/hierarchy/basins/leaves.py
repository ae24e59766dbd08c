"""Leaves that do not come straight from the watershed."""

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, as_labels, check_shape
from ...core.progress import checkpoint
from ...core.union_find import components
from ..contours import Contours
from ..graph import RegionGraph, weakest_boundaries


def own_leaves(labels: ArrayLike, relief: Array) -> tuple[Array, int]:
    """Number a user's partition from 1, in the order of its ids; 0 is an id like any other.

    NaN in the relief is outside. A region that lies in several parts of the mask is a leaf in each.
    """
    labels = as_labels(labels, "leaves")
    check_shape(labels, relief.shape, "array of leaves")
    inside = ~np.isnan(relief)
    ids = _ranks(labels[inside])
    if not inside.all():
        from scipy import ndimage

        parts, count = ndimage.label(inside)
        ids = _ranks(ids.astype(np.int64) * (count + 1) + parts[inside])
    leaves = np.zeros(labels.shape, np.int32)
    leaves[inside] = ids
    return leaves, int(leaves.max())


def _ranks(ids: Array) -> Array:
    """From 1. Counting beats sorting where the ids are dense enough for a table."""
    if len(ids) and ids.min() >= 0 and ids.max() <= len(ids):
        present = np.zeros(int(ids.max()) + 1, bool)
        present[ids] = True
        return np.cumsum(present, dtype=np.int32)[ids]
    return np.unique(ids, return_inverse=True)[1] + 1


def absorb_small(graph: RegionGraph, min_size: int) -> tuple[RegionGraph, Array]:
    """Join each leaf of fewer pixels to the neighbour behind its weakest boundary, until none is left.

    Returns the new graph, and the new number of each old leaf.
    """
    renumbered = np.arange(len(graph.basins), dtype=np.int32)
    while True:
        checkpoint()
        count = len(graph.basins)
        weakest = np.empty(count, np.int32)
        weakest_boundaries(graph.boundaries, weakest, np.empty(count))
        chosen = weakest[(graph.basins["size"] < min_size) & (weakest >= 0)]
        if len(chosen) == 0:
            return graph, renumbered
        groups = components(graph.boundaries, chosen.astype(np.int64), count)
        graph, renumbered = graph.contracted(groups), groups[renumbered]


def apply_min_size(graph: RegionGraph, contours: Contours, pixels: int) -> tuple[RegionGraph, Array]:
    """`absorb_small`; and then, if the contours ask for it, drop the islands that are still too small."""
    graph, renumbered = absorb_small(graph, contours.min_size)
    sizes = graph.basins["size"]
    if not contours.drop_small or sizes.sum() == pixels:  # an image without a mask has no islands
        return graph, renumbered
    kept = sizes >= contours.min_size
    groups = np.where(kept, np.cumsum(kept), 0).astype(np.int32)
    graph = graph.contracted(groups)
    graph.basins[0] = (0, 0, 0)
    return graph, groups[renumbered]
