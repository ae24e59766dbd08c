"""The pixels that a correction concerns. Only the boxes of the leaves involved are read."""

import math

import numpy as np

from ..core.arrays import MOST_PIXELS, Array, distinct
from ..core.grid import box_shape
from ..core.memory import SURELY_FREE, TooLarge, free_memory
from ..core.runs import Runs
from ..hierarchy.labelling import Labelling
from ..hierarchy.partitions import flood
from ..hierarchy.tree import Tree

FLOOD_BYTES = 48  # for each pixel of a region's box
TANGENT_REACH = 6  # half pixels along a line, each way


def node_levels(tree: Tree, leaf: int) -> Array:
    """The region counts, descending, at which a leaf's region has just grown; first the finest cut."""
    absorber, region = tree.dendrogram.absorber, tree.dendrogram.number[leaf]
    levels, ended = [np.array([tree.n_leaves])], tree.n_leaves + 1
    while region:
        levels.append(np.flatnonzero(absorber[:ended] == region)[::-1] - 1)
        if absorber[region]:
            levels.append(np.array([region - 1]))
        region, ended = absorber[region], region
    return np.concatenate(levels)


def node_near(tree: Tree, leaf: int, regions: int, steps: int) -> Labelling:
    """1 on the node that is some steps above or below the leaf's region in the cut with this many."""
    levels = node_levels(tree, leaf)
    level = levels[np.clip((levels >= regions).sum() - 1 + steps, 0, len(levels) - 1)]
    table = tree.dendrogram.table(int(level))
    return Labelling(table).selection([table[leaf]] if leaf else [])


def children_of(tree: Tree, region: Runs, present: Array) -> Runs:
    """Undo the highest merge inside a region, which need not be a node. The parts are numbered from 1.

    `present` are the leaves that it has pixels of.
    """
    highest = int(tree.dendrogram.joining_merges(np.full_like(present, present[-1]), present).max())
    if highest < 0:
        raise ValueError("The tree has no boundary inside this region. Draw a line to split it.")
    table = np.zeros(tree.n_leaves + 1, np.int32)
    parts = tree.dendrogram.table(tree.n_leaves - highest)[present]
    table[present] = np.searchsorted(distinct(parts), parts)
    others = Labelling(table).runs(tree).inside(region)
    return region.with_value(1).covered(others._replace(values=others.values + 1))


def sides_of(shape: tuple[int, ...], region: Runs, points: Array) -> Runs:
    """Give each pixel of a region to the nearer side, 1 or 2, of a line drawn in one plane."""
    size = math.prod(box_shape(region.box(shape)))
    if size > MOST_PIXELS or size * FLOOD_BYTES > max(SURELY_FREE, free_memory()):
        raise TooLarge(f"This region spans {size:,} pixels, too many to cut by a line. Split it first.")
    corner, inside = region.with_value(1).crop(shape, np.uint8)
    points = points - corner
    plane, along = np.sort(np.argsort(np.ptp(points, axis=0), kind="stable")[-2:]), np.arange(len(points))
    ahead = (
        points[np.minimum(along + TANGENT_REACH, along[-1])] - points[np.maximum(along - TANGENT_REACH, 0)]
    )
    normals = np.zeros_like(points)
    normals[:, plane] = ahead[:, plane[::-1]] * [1, -1]
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    # The line's own pixels go with one bank, so that the banks touch and never overlap.
    one, other = (flat_indices(points + shift * normals, inside.shape) for shift in (0, 1))
    banks = [bank[inside.flat[bank] > 0] for bank in (np.unique(one), np.setdiff1d(other, one))]
    if not all(map(len, banks)):
        raise ValueError("To split a region, draw a line across it.")
    sides = np.repeat([1, 2], [len(bank) for bank in banks])
    pixels, sides = flood(inside, None, np.concatenate(banks), sides, int(region.lengths.sum()))
    inside.reshape(-1)[pixels] = sides  # parts that the line does not touch stay on side 1
    return Runs.of_box(inside, corner, shape)


def inside_polygon(shape: tuple[int, ...], corners: Array) -> Runs:
    """The pixels whose centres lie in a polygon that was drawn in one plane."""
    from skimage.draw import polygon

    plane = np.sort(np.argsort(np.ptp(corners, axis=0), kind="stable")[-2:])
    if len(corners) < 3 or np.ptp(np.delete(np.rint(corners), plane, axis=1), axis=0).any():
        raise ValueError("A polygon needs three corners or more, all in one plane.")
    rows, columns = polygon(*corners[:, plane].T, np.take(shape, plane))
    points = np.tile(corners[0], (len(rows), 1))
    points[:, plane] = np.stack([rows, columns], axis=1)
    if len(pixels := flat_indices(points, shape)) == 0:
        raise ValueError("The polygon holds no pixel of the image.")
    return Runs.of_pixels(pixels, 1)


def line_through(path: Array) -> Array:
    """Points at most half a pixel apart, along straight lines through the given ones."""
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
    stations = np.linspace(0, along[-1], int(2 * along[-1]) + 2)
    return np.stack([np.interp(stations, along, axis) for axis in path.T], axis=1)


def flat_indices(points: Array, shape: tuple[int, ...]) -> Array:
    """Of the pixels nearest to some points, less those outside the image."""
    pixels = np.floor(points + 0.5).astype(np.int64)
    return np.ravel_multi_index(tuple(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)].T), shape)
