"""Partitions that do not come straight from the watershed: flooded from seeds, or made from labels."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_labels, as_volume, check_shape, frozen, numbered, value_range
from ..core.jit import ZERO, inlined, kernel
from ..core.progress import checkpoint
from ..core.structures import components
from .contours import Contours
from .graph import RegionGraph, weakest_boundaries

FLOOD_LEVELS = 1 << 16  # a relief is rounded to this many, so that each level is a plain queue


class _Front(NamedTuple):
    """The reached pixels whose neighbours are still to come: a linked queue for each level. -1 ends one."""

    first: Array  # by level
    last: Array
    following: Array  # by entry


def flood(
    regions: Array, relief: Array | None, pixels: Array, labels: Array, most: int, top: float | None = None
) -> tuple[Array, Array]:
    """Divide the regions that hold seed pixels, at most `most` pixels in all, between their seeds.

    Without a relief, and on its plateaus, the nearest seed wins. Parts of one image agree if each is given
    the `top` of a relief that starts at 0. Linear time. Returns flat indices and their labels.
    """
    volume = frozen(as_volume(np.ascontiguousarray(regions, np.int32)))
    heights = frozen(np.empty(0, np.float32) if relief is None else relief.reshape(-1))
    low, high = (0.0, top or 0.0) if top or relief is None else value_range(relief, "relief")
    count = FLOOD_LEVELS if high > low else 1
    reached, taken = np.empty(most, np.int64), np.empty(most, np.int64)
    reached[: len(pixels)], taken[: len(pixels)] = pixels, labels
    front = _Front(np.full(count, -1, np.int32), np.empty(count, np.int32), np.empty(most, np.int32))
    scale = low, (count - 1) / (high - low or 1)
    count = _flood(volume, heights, scale, len(pixels), reached, taken, np.zeros(volume.size, bool), front)
    return reached[:count], taken[:count]


@inlined
def _enqueue(front: _Front, entry: int, height: float, water: int) -> None:
    """What lies under the water waits at the water's level."""
    level = np.uint32(min(height, len(front.first) - 1) if height > water else water)
    if front.first[level] < 0:
        front.first[level] = entry
    else:
        front.following[np.uint32(front.last[level])] = entry
    front.last[level], front.following[np.uint32(entry)] = entry, -1


@kernel
def _flood(
    volume: Array,
    relief: Array,
    scale: tuple[float, float],
    count: int,
    reached: Array,
    labels: Array,
    seen: Array,
    front: _Front,
) -> int:
    depth, height, width = volume.shape
    regions, plane = volume.reshape(-1), height * width
    low, gain = scale
    for seed in range(count):
        seen[reached[seed]] = True
        _enqueue(front, seed, (relief[reached[seed]] - low) * gain if gain else 0.0, ZERO)
    for water in range(len(front.first)):
        while front.first[water] >= 0:
            entry = front.first[water]
            front.first[water] = front.following[entry]
            pixel = reached[entry]
            row, x = divmod(np.uint64(pixel), np.uint64(width))
            z, y = divmod(row, np.uint64(height))
            for step in (
                -plane * (z > 0),
                -width * (y > 0),
                -1 * (x > 0),
                1 * (x < width - 1),
                width * (y < height - 1),
                plane * (z < depth - 1),
            ):
                other = np.uint64(pixel + step)
                if not seen[other] and regions[other] == regions[pixel]:
                    seen[other], reached[count], labels[count] = True, other, labels[entry]
                    _enqueue(front, count, (relief[other] - low) * gain if gain else 0.0, water)
                    count += 1
    return count


def own_leaves(labels: ArrayLike, relief: Array) -> tuple[Array, int]:
    """Number a user's partition from 1, in the order of its ids; 0 is an id like any other.

    NaN in the relief is outside. A region that lies in several parts of the mask is a leaf in each.
    """
    labels = as_labels(labels, "leaves")
    check_shape(labels, relief.shape, "array of leaves")
    inside = ~np.isnan(relief)
    ids = numbered(labels[inside])[1]
    if not inside.all():
        parts, count = scipy.ndimage.label(inside)
        ids = numbered(ids * (count + 1) + parts[inside])[1]
    leaves = np.zeros(labels.shape, np.int32)
    leaves[inside] = ids + 1
    return leaves, int(leaves.max())


def absorb_small(graph: RegionGraph, min_size: int) -> tuple[RegionGraph, Array]:
    """Join each leaf of fewer pixels to the neighbour behind its weakest boundary, until none is left.

    Returns the new graph, and the new number of each old leaf.
    """
    renumbered = np.arange(len(graph.basins), dtype=np.int32)
    while True:
        checkpoint()
        weakest = weakest_boundaries(graph.boundaries, len(graph.basins))
        chosen = weakest[(graph.basins["size"] < min_size) & (weakest >= 0)]
        if len(chosen) == 0:
            return graph, renumbered
        groups = components(graph.boundaries, chosen.astype(np.int64), len(graph.basins))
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
