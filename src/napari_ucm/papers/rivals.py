"""Rivals for one 2D photo: Felzenszwalb-Huttenlocher, Normalized Cuts, Borůvka's pyramid and Mean Shift."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
import skimage
from numpy.typing import ArrayLike

from ..api.hierarchy import Hierarchy
from ..core.arrays import Array, frozen, stable_order
from ..core.jit import inlined, kernel
from ..core.structures import components, find
from ..core.threads import map_spans
from ..detectors.pb.cues import lab
from ..detectors.pb.detectors import Analysis
from ..hierarchy.graph import (
    BOUNDARY,
    FixedPoint,
    RegionGraph,
    copy_records,
    empty_basins,
    pair_hash,
    region_graph,
    weakest_boundaries,
)
from ..hierarchy.leaves import Leaves
from ..hierarchy.merging.dendrogram import Dendrogram
from ..hierarchy.tree import Tree
from ..image.axes import Axes
from ..image.filters import gaussian
from ..image.image import Image

Photo = ArrayLike | Image

MOST_PIXELS = 1 << 24  # the rivals keep a graph of all pixels, at up to 300 bytes each


def as_photo(image: Photo) -> Image:
    """A last axis of 3 or 4 is colour."""
    if not isinstance(image, Image):
        layout = Axes.of(np.shape(image))
        check_size(layout.label_shape)
        image = layout.image(np.asanyarray(image))
    check_size(image.shape)
    if image.mask is not None and not image.mask.all():
        raise ValueError("The rival methods need every pixel, but this image has NaN or a mask.")
    return image


def check_size(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"The rival methods work on 2D photos, but this image has shape {shape}.")
    if shape[0] * shape[1] > MOST_PIXELS:
        raise ValueError(
            f"The rival methods take up to {MOST_PIXELS:,} pixels, but this image has shape {shape}. "
            "Crop or reduce it."
        )


def as_count(regions: int) -> int:
    if operator.index(regions) < 1:
        raise ValueError(f"The number of regions must be at least 1, not {regions}.")
    return int(regions)


def intensities(photo: Image) -> Array:
    """The channels, from 0 for black to 255 for white."""
    black, white = photo.levels()
    return (photo.channels - np.float32(black)) * np.float32(255 / (white - black))


SEARCH_STEPS = 8


def felzenszwalb(image: Photo, scale: float = 300, sigma: float = 0.8, min_size: int | None = None) -> Array:
    """Labels from 1. A larger `scale`, the paper's k, gives larger regions. `min_size` defaults to it."""
    if not 0 < scale < np.inf:
        raise ValueError(f"The scale must be above 0, not {scale}.")
    channels = intensities(as_photo(image)).astype(np.float64) / 255
    if len(channels) != 3:  # so that a grey photo gives the same, however it was saved
        channels = np.repeat(channels.mean(axis=0, keepdims=True), 3, axis=0)
    least = round(scale) if min_size is None else min_size
    labels = skimage.segmentation.felzenszwalb(np.moveaxis(channels, 0, -1), scale, sigma, least)
    return labels.astype(np.int32) + 1


def felzenszwalb_regions(image: Photo, regions: int) -> Array:
    """The result nearest to this many regions, from a search over the scale."""
    photo, regions = as_photo(image), as_count(regions)
    low, high = 0.01, 2.0 * math.prod(photo.shape)
    scale, best = high / (40 * regions), None
    for _ in range(SEARCH_STEPS):
        labels = felzenszwalb(photo, scale)
        found = int(labels.max())
        if best is None or abs(found - regions) < abs(best.max() - regions):
            best = labels
        if found == regions:
            break
        low, high = (scale, high) if found > regions else (low, scale)
        guess = scale * found / regions  # the count falls about as fast as the scale grows
        scale = guess if low < guess < high else math.sqrt(low * high)
    return np.asarray(best)


MOST_REGIONS = 200  # each needs an eigenvector, and the time grows with their square
ROUNDS = 30


def normalized_cuts(image: Photo, regions: int) -> Array:
    """Labels 1 to `regions`, or fewer in a tiny image. As in the original, a region may be in pieces."""
    return cuts_of(Analysis(as_photo(image)), [regions])[0]


def cuts_of(analysis: Analysis, counts: Sequence[int]) -> list[Array]:
    """A segmentation for each number of regions, from one solution of the eigenproblem."""
    if max(map(as_count, counts)) > MOST_REGIONS:
        raise ValueError(f"Normalized Cuts makes up to {MOST_REGIONS} regions, not {max(counts)}.")
    by_cell = analysis.graph.cell_eigenvectors(max(counts))[1]
    by_pixel = analysis.graph.at_pixels(by_cell)
    return [_labels(_rotation(by_cell[:count]), by_pixel[:count], analysis.image.shape) for count in counts]


def _rotation(vectors: Array) -> Array:
    """The (k, k) turn that brings the cells' (k, cells) vectors, at unit length, nearest to the axes."""
    rows = (vectors / np.maximum(np.linalg.norm(vectors, axis=0), 1e-300)).T.astype(np.float32)
    cells, count = rows.shape
    axes = rows[scipy.linalg.qr(rows.T, mode="r", pivoting=True)[1][:count]]  # rows far from each other
    groups = (rows @ axes.T).argmax(axis=1)
    for _ in range(ROUNDS):
        entries = np.ones(cells, np.float32), groups, np.arange(cells + 1)
        members = scipy.sparse.csc_array(entries, (count, cells))
        turned = scipy.linalg.polar(members @ rows)[0]
        regrouped = (rows @ turned.T).argmax(axis=1)
        if not np.bincount(regrouped, minlength=count).all():
            break
        axes, settled, groups = turned, np.array_equal(regrouped, groups), regrouped
        if settled:
            break
    return axes


def _labels(axes: Array, vectors: Array, shape: tuple[int, ...]) -> Array:
    """Each pixel's nearest axis. The vectors of a large photo are on a coarser grid than `shape`."""
    nearest = np.stack([(vectors[:, row].T @ axes.T).argmax(axis=1) for row in range(vectors.shape[1])])
    numbers = np.cumsum(np.bincount(nearest.ravel()) > 0, dtype=np.int32)
    rows, columns = (
        ((np.arange(side) + 0.5) * (reduced / side)).astype(int)
        for side, reduced in zip(shape, nearest.shape, strict=True)
    )
    return numbers[nearest][rows][:, columns]


SCALE = 2.0**16  # fixed-point steps to a grey level, in the graph
SUGGESTED_REGIONS = 20
STALLED, GROWTH = 50, 1.5  # after a round that joins under 1 region in 50, k grows by half
EDGE, NONE = 0xFFFFFFFF, np.iinfo(np.int64).max  # a key is a weight's bits, then the edge's index


def boruvka_pyramid(image: Photo, k: float = 300, sigma: float = 0) -> Hierarchy:
    """A hierarchy whose leaves are pixels, and whose heights are the pyramid's levels, 1, 2, 3 and so on.

    In each round every region picks its lightest edge, a difference of intensities from 0 to 255 after
    any blur of `sigma`. It is contracted if it is no heavier than either side's internal contrast plus
    `k` / size. That rule alone stalls at hundreds of regions, so `k` grows whenever it does.
    """
    if not (0 < k < np.inf and 0 <= sigma < 1000):
        raise ValueError(f"k must be above 0, and sigma from 0 to 1000, not {k} and {sigma}.")
    photo = as_photo(image)
    graph, weights = _pixel_graph(photo, sigma)
    ends = np.stack([graph.boundaries["low"], graph.boundaries["high"]], axis=1).view(np.uint32)
    edges, levels = _contract_rounds(ends, weights, graph.n_leaves, float(k))
    # Lighter edges first within a level, so that a cut between two levels makes sense too.
    dendrogram = Dendrogram.from_order(graph, edges[stable_order(256 * levels + weights[edges])], levels)
    leaves = frozen(np.arange(1, graph.n_leaves + 1, dtype=np.int32).reshape(photo.shape))
    tree = Tree(Leaves(leaves), graph, dendrogram, 0.0, "pyramid", photo.spacing)
    return Hierarchy.of_tree(replace(tree, suggested=nearest_level(tree, SUGGESTED_REGIONS)))


def nearest_level(tree: Tree, regions: float) -> float:
    """The height at which the cut has most nearly this many regions."""
    levels = np.append(0, tree.heights[np.diff(tree.heights, prepend=0) > 0])
    return float(min(levels, key=lambda level: abs(tree.count(level) - regions)))


def _pixel_graph(photo: Image, sigma: float) -> tuple[RegionGraph, Array]:
    """Each pixel's edges down and to the right, and their weights."""
    smooth, (height, width) = gaussian(intensities(photo), (sigma, sigma)), photo.shape
    squares = np.full((height, width, 2), -1, np.float32)
    squares[:-1, :, 0] = np.square(np.diff(smooth, axis=1)).mean(axis=0)
    squares[:, :-1, 1] = np.square(np.diff(smooth, axis=2)).mean(axis=0)
    edges = np.flatnonzero(squares >= 0)
    pixels, rightwards, weights = edges >> 1, edges & 1, np.sqrt(squares.reshape(-1)[edges])
    boundaries, basins = np.zeros(len(edges), BOUNDARY), empty_basins(height * width + 1)
    boundaries["low"], boundaries["high"] = pixels + 1, pixels + 1 + np.where(rightwards, 1, width)
    boundaries["total"], boundaries["area"], boundaries["lowest"] = weights * SCALE, 1, weights
    boundaries["first"] = 3 * pixels + 1 + rightwards
    basins["size"][1:], basins["floor"] = 1, 0
    return RegionGraph(basins, boundaries, SCALE), weights


@kernel
def _contract_rounds(ends: Array, weights: Array, pixels: int, k: float) -> tuple[Array, Array]:
    """The edges in the order of their contraction, and the level of each. `ends` is used up."""
    parents, sizes = np.arange(pixels + 1).astype(np.uint32), np.ones(pixels + 1, np.int32)
    contrasts, lightest = np.zeros(pixels + 1, np.float32), np.full(pixels + 1, NONE)
    keys = weights.view(np.int32).astype(np.int64) << 32 | np.arange(len(weights))  # no two are equal
    order, levels, picked = np.empty(pixels - 1, np.int64), np.empty(pixels - 1), np.empty(pixels, np.int64)
    count, done, level = len(keys), 0, 1
    while done < pixels - 1:
        count = _find_lightest(ends, keys, count, parents, lightest)
        before = done
        for index in picked[: _pick(ends, keys, count, lightest, picked)]:
            one, other = ends[index, 0], ends[index, 1]
            limit = min(contrasts[one] + k / sizes[one], contrasts[other] + k / sizes[other])
            lightest[one] = lightest[other] = NONE
            if weights[keys[index] & EDGE] <= limit:
                order[done], levels[done] = index, level
                done += 1
        for step in range(before, done):
            one, other = find(parents, ends[order[step], 0]), find(parents, ends[order[step], 1])
            one, other = (one, other) if sizes[one] >= sizes[other] else (other, one)
            order[step] = keys[order[step]] & EDGE
            parents[other], sizes[one] = one, sizes[one] + sizes[other]
            contrasts[one] = max(contrasts[one], contrasts[other], weights[order[step]])
        level += done > before
        if (done - before) * STALLED <= pixels - before:
            k *= GROWTH
    return order, levels


@kernel
def _find_lightest(ends: Array, keys: Array, count: int, parents: Array, lightest: Array) -> int:
    """Keep the edges that still join two regions, and note each region's lightest. Returns how many."""
    kept, recent = np.uint64(0), np.zeros(1 << 12, np.uint64)
    for index in range(count):
        roots, key = (find(parents, ends[index, 0]), find(parents, ends[index, 1])), keys[index]
        one, other = np.uint32(min(roots)), np.uint32(max(roots))
        if one != other:
            # Of parallel edges only the lightest matters, and most come soon after each other.
            slot = pair_hash(min(roots), max(roots)) >> np.uint64(20)
            ends[kept, 0], ends[kept, 1], keys[kept], twin = one, other, key, recent[slot]
            twin = twin if (ends[twin, 0] == one) & (ends[twin, 1] == other) else kept
            recent[slot], keys[twin] = twin, min(keys[twin], key)
            kept += np.uint64(twin == kept)
            lightest[one], lightest[other] = min(lightest[one], key), min(lightest[other], key)
    return int(np.int64(kept))


@inlined
def _pick(ends: Array, keys: Array, count: int, lightest: Array, picked: Array) -> int:
    """List the edges that are the lightest of either end. They hold no cycle."""
    found = 0
    for index in range(count):
        picked[found] = index
        found += (lightest[ends[index, 0]] == keys[index]) | (lightest[ends[index, 1]] == keys[index])
    return found


# Mean Shift (Comaniciu and Meer): seek modes, fuse near ones, and remove small regions.
UNITS = np.array([50, 100, 100], np.float32)[:, None, None]  # Lab with L halved, as shading sways it
STEPS = 16  # integer steps to a unit of Lab, so that sums over a window are vectorised
LANES = 16  # pixels that are compared at once
MOST_SHIFTS = 20
SETTLED = 2  # steps of colour; a window that moves no more than this has come to rest
# Shares of the limit: pixels first, strictly so that no ramp chains them, then regions.
FUSING = (0.3, 1.0, 1.0)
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
    return Hierarchy.of_tree(Tree(Leaves(leaves), graph, dendrogram, 0.0, "size", photo.spacing))


def seek_modes(channels: Array, spatial: int, colour: float) -> Array:
    """The (3, H, W) colour at which each pixel's window comes to rest."""
    if not (1 <= spatial <= 64 and 0 < colour <= 100):
        raise ValueError(
            f"spatial is from 1 to 64 pixels, and colour from 0 to 100, not {spatial} and {colour}."
        )
    spatial, (height, width) = int(spatial), channels.shape[1:]
    margins = (0, 0), (spatial, spatial), (spatial, spatial + LANES)
    padded = np.pad(np.rint(channels * STEPS).astype(np.int32), margins, constant_values=-500 * STEPS)
    modes, colour_squared = np.empty(channels.shape, np.float32), int((colour * STEPS) ** 2)
    map_spans(lambda a, b: _seek(padded, spatial, colour_squared, a, b, modes), height, 16 * width)
    return modes / STEPS


@kernel
def _seek(padded: Array, radius: int, colour_squared: int, start: int, stop: int, modes: Array) -> None:
    planes, stride, i32 = padded.reshape(3, -1), padded.shape[2], np.int32
    for row in range(start, stop):
        for column in range(modes.shape[2]):
            y, x = row + radius, column + radius
            mode = padded[0, y, x], padded[1, y, x], padded[2, y, x]
            for _ in range(MOST_SHIFTS):
                centre = y * stride + x
                count, dy, dx, sums = _window_sums(planes, centre, stride, radius, mode, colour_squared)
                share = 1 / max(count, 1)
                dy, dx = round(dy * share), round(dx * share)
                shift = round(sums[0] * share), round(sums[1] * share), round(sums[2] * share)
                y, x = y + dy, x + dx
                mode = i32(mode[0] + shift[0]), i32(mode[1] + shift[1]), i32(mode[2] + shift[2])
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
        nearest = weakest_boundaries(weighed, len(size))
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
