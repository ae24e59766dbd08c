"""Mean Shift segmentation (Comaniciu and Meer): seek modes, fuse near ones, and remove small regions."""

from typing import Any

import numpy as np

from ..api.hierarchy import Hierarchy
from ..core.arrays import Array
from ..core.jit import inlined, kernel
from ..core.structures import components
from ..core.threads import map_spans
from ..detectors.pb.cues import lab
from ..hierarchy.graph import FixedPoint, RegionGraph, copy_records, region_graph, weakest_boundaries
from ..hierarchy.leaves import MemoryLeaves
from ..hierarchy.merging.dendrogram import Dendrogram
from ..hierarchy.tree import Tree
from .rivals import Photo, as_count, as_photo

UNITS = np.array([50, 100, 100], np.float32)[:, None, None]  # Lab with L halved, as shading sways it
STEPS = 16  # integer steps to a unit of Lab, so that sums over a window are vectorised
LANES = 16  # pixels that are compared at once
MOST_SHIFTS = 20
SETTLED = 2  # steps of colour; a window that moves no more than this has come to rest
FUSING = (
    0.3,
    1.0,
    1.0,
)  # shares of the limit: pixels first, strictly so that no ramp chains them, then regions
SIZE_GROWTH = 1.2  # of the least size, from one round of removal to the next


def mean_shift(
    image: Photo, regions: int | None = None, *, spatial: int = 7, colour: float = 7, min_size: int = 1000
) -> Array:
    """Labels from 1. Regions under `min_size` pixels are removed, or the smallest until `regions` remain.

    `spatial` is the window's radius in pixels, and `colour` its radius in CIE Lab with L halved.
    """
    regions = None if regions is None else as_count(regions)
    tree = mean_shift_sizes(image, spatial, colour)
    return tree.cut(min_size - 1) if regions is None else tree.cut(regions=regions)


def mean_shift_sizes(image: Photo, spatial: int = 7, colour: float = 7) -> Hierarchy:
    """The results for all least sizes at once: the cut at s has no region of s pixels or fewer."""
    photo = as_photo(image)
    modes = seek_modes(UNITS * lab(photo.channels, photo.colour, photo.levels()), spatial, colour)
    leaves, graph, sums = _fuse(modes, colour / 2)
    dendrogram = Dendrogram.from_order(graph, *_remove_small(graph, sums))
    return Hierarchy.of_tree(Tree(MemoryLeaves(leaves), graph, dendrogram, 0.0, "size", photo.spacing))


def seek_modes(channels: Array, spatial: int, colour: float) -> Array:
    """The (3, H, W) colour at which each pixel's window comes to rest."""
    if not (1 <= spatial <= 64 and 0 < colour <= 100):
        raise ValueError(
            f"spatial is from 1 to 64 pixels, and colour from 0 to 100, not {spatial} and {colour}."
        )
    spatial, (height, width) = int(spatial), channels.shape[1:]
    margins = (0, 0), (spatial, spatial), (spatial, spatial + LANES)
    padded = np.pad(np.rint(channels * STEPS).astype(np.int32), margins, constant_values=-500 * STEPS)
    modes = np.empty(channels.shape, np.float32)
    map_spans(
        lambda a, b: _seek(padded, spatial, int((colour * STEPS) ** 2), a, b, modes), height, 16 * width
    )
    return modes / STEPS


@kernel
def _seek(padded: Array, radius: int, colour_squared: int, start: int, stop: int, modes: Array) -> None:
    planes, stride = padded.reshape(3, -1), padded.shape[2]
    for row in range(start, stop):
        for column in range(modes.shape[2]):
            y, x = row + radius, column + radius
            mode = padded[0, y, x], padded[1, y, x], padded[2, y, x]
            for _ in range(MOST_SHIFTS):
                count, dy, dx, sums = _window_sums(
                    planes, y * stride + x, stride, radius, mode, colour_squared
                )
                share = 1 / max(count, 1)
                dy, dx = round(dy * share), round(dx * share)
                shift = round(sums[0] * share), round(sums[1] * share), round(sums[2] * share)
                y, x = y + dy, x + dx
                mode = (
                    np.int32(mode[0] + shift[0]),
                    np.int32(mode[1] + shift[1]),
                    np.int32(mode[2] + shift[2]),
                )
                if dy == dx == 0 and abs(shift[0]) + abs(shift[1]) + abs(shift[2]) <= SETTLED:
                    break
            modes[0, row, column], modes[1, row, column], modes[2, row, column] = mode


@inlined
def _window_sums(
    planes: Array, centre: int, stride: int, radius: int, mode: tuple[Any, Any, Any], colour_squared: int
) -> tuple[Any, Any, Any, tuple[Any, Any, Any]]:
    """Of the pixels in a square window whose colour is near the mode: the count, and summed offsets."""
    i32 = np.int32  # numba would widen every result to 64 bits, which halves the lanes
    count = rows = columns = first = second = third = i32(0)
    for dy in range(-radius, radius + 1):
        left = np.uint64(centre + dy * stride - radius)
        for i in range(np.uint64((2 * radius + LANES) // LANES * LANES)):
            one, two = i32(planes[0, left + i] - mode[0]), i32(planes[1, left + i] - mode[1])
            three = i32(planes[2, left + i] - mode[2])
            near = i32(one * one + two * two + three * three) <= i32(colour_squared)
            keep = i32(-i32(near & (i32(i) <= i32(2 * radius))))
            count, rows = i32(count - keep), i32(rows + (dy & keep))
            columns, first = i32(columns + (i32(i32(i) - radius) & keep)), i32(first + (one & keep))
            second, third = i32(second + (two & keep)), i32(third + (three & keep))
    return count, rows, columns, (first, second, third)


def _fuse(modes: Array, limit: float) -> tuple[Array, RegionGraph, Array]:
    """Join neighbours whose mean modes are within `limit`. Returns labels, their graph and summed modes."""
    leaves = np.arange(1, modes[0].size + 1, dtype=np.int32).reshape(modes.shape[1:])
    fixed = FixedPoint.fitting(1, leaves.shape, (1.0, 1.0))
    graph = region_graph(leaves, leaves.size, np.zeros(leaves.shape, np.float32), fixed)
    sums = np.pad(modes.reshape(3, -1), ((0, 0), (1, 0)))
    for share in FUSING:
        near = np.flatnonzero(_colour_distances(graph, sums) <= (share * limit) ** 2)
        groups, graph, sums = _joined(graph, sums, near)
        leaves = groups[leaves]
    return leaves, graph, sums


def _remove_small(graph: RegionGraph, sums: Array) -> tuple[Array, Array]:
    """Smallest first, join each region to the neighbour nearest in colour: the boundaries, and the sizes."""
    firsts, removed, sizes = graph.boundaries["first"], [np.empty(0, np.int64)], [np.empty(0)]
    while len(graph.boundaries):
        size, weighed = graph.basins["size"], copy_records(graph.boundaries)
        weighed["total"], weighed["area"] = _colour_distances(graph, sums) * 2**20, 1
        nearest = np.empty(len(size), np.int32)
        weakest_boundaries(weighed, nearest, np.empty(len(size)))
        small = 1 + np.flatnonzero(size[1:] <= SIZE_GROWTH * size[1:].min())
        small = small[np.argsort(size[small], kind="stable")]
        removed.append(graph.boundaries["first"][nearest[small]])
        sizes.append(size[small])
        _, graph, sums = _joined(graph, sums, nearest[small].astype(np.int64))
    return np.searchsorted(firsts, np.concatenate(removed)), np.maximum.accumulate(np.concatenate(sizes))


def _colour_distances(graph: RegionGraph, sums: Array) -> Array:
    """Squared, for each boundary."""
    means = (sums / np.maximum(graph.basins["size"], 1)).astype(np.float32)
    ones, others = (means.take(graph.boundaries[end], axis=1) for end in ("low", "high"))
    return np.square(ones - others).sum(axis=0)


def _joined(graph: RegionGraph, sums: Array, boundaries: Array) -> tuple[Array, RegionGraph, Array]:
    groups = components(graph.boundaries, boundaries, len(graph.basins))
    return groups, graph.contracted(groups), np.stack([np.bincount(groups, channel) for channel in sums])
