"""Partitions that do not come straight from the watershed: flooded from seeds, or made from labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_labels, as_volume, check_shape, frozen
from ..core.jit import ZERO, kernel
from ..core.progress import checkpoint
from ..core.structures import components, pop, push
from .contours import Contours
from .graph import RegionGraph, weakest_boundaries


class _Front(NamedTuple):
    """Entries of the reached pixels whose neighbours are still to come, by level and then by age."""

    levels: Array  # a heap of those above the water
    entries: Array
    under: Array  # a plain queue of those at the water's level, which on a plateau are all


def flood(
    regions: Array, relief: Array | None, pixels: Array, labels: Array, most: int
) -> tuple[Array, Array]:
    """Divide the regions that hold seed pixels, at most `most` pixels in all, between their seeds.

    Without a relief, and on its plateaus, the nearest seed wins. Returns flat indices and their labels.
    """
    volume = frozen(as_volume(np.ascontiguousarray(regions, np.int32)))
    heights = frozen(np.empty(0, np.float32) if relief is None else relief.reshape(-1))
    reached, taken = np.empty(most, np.int64), np.empty(most, np.int64)
    reached[: len(pixels)], taken[: len(pixels)] = pixels, labels
    seen = np.zeros(volume.size, bool)
    front = _Front(np.empty(most + 1), np.empty(most + 1, np.int64), np.empty(most, np.int64))
    count = _flood(volume, heights, len(pixels), reached, taken, seen, front)
    return reached[:count], taken[:count]


@kernel
def _flood(
    volume: Array,
    relief: Array,
    count: int,
    reached: Array,
    labels: Array,
    seen: Array,
    front: _Front,
) -> int:
    depth, height, width = volume.shape
    regions, plane, waiting = volume.reshape(-1), height * width, ZERO
    (levels, entries, under), level, first, last = front, -np.inf, 0, 0
    for entry in range(count):
        seen[reached[entry]] = True
        waiting = push(levels, entries, waiting, relief[reached[entry]] if len(relief) else 0.0, entry)
    while waiting or first < last:
        if waiting and (first == last or levels[0] == level):
            level, entry = levels[0], entries[0]
            waiting = pop(levels, entries, waiting)
        else:
            entry, first = under[first], first + 1
        pixel = reached[entry]
        z, y, x = pixel // plane, pixel // width % height, pixel % width
        for step in (
            -plane * (z > 0),
            -width * (y > 0),
            -1 * (x > 0),
            1 * (x < width - 1),
            width * (y < height - 1),
            plane * (z < depth - 1),
        ):
            other = pixel + step
            if not seen[other] and regions[other] == regions[pixel]:
                seen[other], reached[count], labels[count] = True, other, labels[entry]
                if len(relief) and relief[other] > level:
                    waiting = push(levels, entries, waiting, relief[other], count)
                else:
                    under[last], last = count, last + 1
                count += 1
    return count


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
