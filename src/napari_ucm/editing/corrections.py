"""Corrections of a cut. Each returns the new regions as pixels, numbered from 1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.runs import Runs
from ..hierarchy.basins.flooding import flood
from ..hierarchy.labelling import Labelling, whole

if TYPE_CHECKING:
    from ..hierarchy.tree import Hierarchy

ROOM_IN_UINT16 = 60_000


def corrected_cut(tree: "Hierarchy", regions: int, corrected: Runs) -> Labelling:
    """Corrected regions are labelled above all others, within uint16 while there is room."""
    offset = max(regions, min(tree.n_leaves, ROOM_IN_UINT16))
    return Labelling(tree.dendrogram.table(regions), corrected._replace(values=corrected.values + offset))


def region_around(
    tree: "Hierarchy", current: Labelling, regions: int, pixel: Sequence[int], steps: int = 0
) -> Labelling:
    """1 on the region at a pixel, or on the node that many steps above or below it in the tree."""
    leaf = tree.leaf_at(pixel)
    if steps == 0:
        label = current.at(tree, np.array([np.ravel_multi_index(tuple(pixel), tree.shape)]))
    else:
        levels = node_levels(tree, leaf)
        level = levels[np.clip((levels >= regions).sum() - 1 + steps, 0, len(levels) - 1)]
        current = Labelling(tree.dendrogram.table(int(level)))
        label = current.table[[leaf]]
    return current.selection(label[label > 0])


def node_levels(tree: "Hierarchy", leaf: int) -> Array:
    """The region counts, descending, at which a leaf's region has just grown; first the finest cut."""
    absorber, region = tree.dendrogram.absorber, tree.dendrogram.number[leaf]
    levels, ended = [np.array([tree.n_leaves])], tree.n_leaves + 1
    while region:
        levels.append(np.flatnonzero(absorber[:ended] == region)[::-1] - 1)
        if absorber[region]:
            levels.append(np.array([region - 1]))
        region, ended = absorber[region], region
    return np.concatenate(levels)


def pixels_of(tree: "Hierarchy", labelling: Labelling, labels: ArrayLike = (1,)) -> Array:
    """Where a labelling has any of these labels, as a bool image."""
    if tree.store is not None:
        raise ValueError("Corrections need a hierarchy in memory. Use seeds, or segment a crop.")
    return (
        labelling.selection(labels).draw(tree, whole(tree.shape), np.empty(tree.shape, np.uint8)).view(bool)
    )


def merged(tree: "Hierarchy", current: Labelling, pixels: Array) -> Runs:
    labels = np.setdiff1d(current.at(tree, pixels), [0])
    if len(labels) < 2:
        raise ValueError("To merge, touch at least two regions.")
    return Runs.of_array(pixels_of(tree, current, labels))


def split_in_children(tree: "Hierarchy", current: Labelling, pixel: int) -> Runs:
    """Undo the highest merge inside the region, which need not be a node of this tree."""
    pixels = np.flatnonzero(_region_with_most(tree, current, np.array([pixel])))
    leaves = tree.leaves_at(pixels)
    present = np.flatnonzero(np.bincount(leaves))
    highest = int(tree.dendrogram.joining_merges(np.full_like(present, present[-1]), present).max())
    if highest < 0:
        raise ValueError("The tree has no boundary inside this region. Draw a line to split it.")
    runs = Runs.of_pixels(pixels, tree.dendrogram.table(tree.n_leaves - highest)[leaves])
    return runs._replace(values=np.unique(runs.values, return_inverse=True)[1] + 1)


def split_along(tree: "Hierarchy", current: Labelling, path: Array) -> Runs:
    """Cut the region that holds most of a line drawn in one plane. Each pixel goes to the nearer side."""
    points = line_through(path)
    plane = np.sort(np.argsort(np.ptp(points, axis=0), kind="stable")[-2:])
    region = _region_with_most(tree, current, flat_indices(points, tree.shape))
    ahead = (
        points[np.minimum(np.arange(len(points)) + 6, len(points) - 1)]
        - points[np.maximum(np.arange(len(points)) - 6, 0)]
    )
    normals = np.zeros_like(points)
    normals[:, plane] = ahead[:, plane[::-1]] * [1, -1]
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    # The line's own pixels go with one bank, so that the banks touch and never overlap.
    one, other = (flat_indices(points + shift * normals, tree.shape) for shift in (0, 1))
    banks = [bank[region.flat[bank]] for bank in (np.unique(one), np.setdiff1d(other, one))]
    if not all(map(len, banks)):
        raise ValueError("To split a region, draw a line across it.")
    sides = np.repeat([1, 2], [len(bank) for bank in banks])
    pixels, sides = flood(region, None, np.concatenate(banks), sides, int(np.count_nonzero(region)))
    halves = np.zeros(region.size, np.uint8)  # quicker than sorting the pixels
    halves[pixels] = sides
    return Runs.of_array(halves)


def line_through(path: Array) -> Array:
    """Points at most half a pixel apart, along straight lines through the given ones."""
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
    stations = np.linspace(0, along[-1], int(2 * along[-1]) + 2)
    return np.stack([np.interp(stations, along, axis) for axis in path.T], axis=1)


def flat_indices(points: Array, shape: tuple[int, ...]) -> Array:
    """Of the pixels nearest to some points, less those outside the image."""
    pixels = np.floor(points + 0.5).astype(np.int64)
    return np.ravel_multi_index(tuple(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)].T), shape)


def _region_with_most(tree: "Hierarchy", current: Labelling, pixels: Array) -> Array:
    touched = current.at(tree, pixels)
    labels, counts = np.unique(touched[touched > 0], return_counts=True)
    if len(labels) == 0:
        raise ValueError("There is no region there.")
    return pixels_of(tree, current, labels[counts.argmax()])
