"""From the positions that a user gives to the frames and pixels that a correction concerns."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import skimage
from numpy.typing import ArrayLike

from ..core.arrays import MOST_PIXELS, Array, check_shape, numbered
from ..core.grid import box_shape
from ..core.lazy import is_lazy
from ..core.memory import SURELY_FREE, TooLarge, free_memory
from ..core.runs import Runs
from ..hierarchy.labelling import Labelling
from ..hierarchy.partitions import flood
from ..hierarchy.tree import Tree
from ..image.axes import Frame, FrameLayout
from .seeds import runs_of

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
    table[present] = numbered(tree.dendrogram.table(tree.n_leaves - highest)[present])[1]
    others = Labelling(table).runs(tree).inside(region)
    return region.with_value(1).covered(others._replace(values=others.values + 1))


def sides_of(shape: tuple[int, ...], region: Runs, points: Array) -> Runs:
    """Give each pixel of a region to the nearer side, 1 or 2, of a line drawn in one plane."""
    size = math.prod(box_shape(region.box(shape)))
    if size > MOST_PIXELS or size * FLOOD_BYTES > max(SURELY_FREE, free_memory()):
        raise TooLarge(f"This region spans {size:,} pixels, too many to cut by a line. Split it first.")
    corner, inside = region.with_value(1).crop(shape, np.uint8)
    points = points - corner
    plane, along = _plane_of(points), np.arange(len(points))
    ahead, behind = (points[(along + step).clip(0, along[-1])] for step in (TANGENT_REACH, -TANGENT_REACH))
    normals = np.zeros_like(points)
    normals[:, plane] = (ahead - behind)[:, plane[::-1]] * [1, -1]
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


def _plane_of(points: Array) -> Array:
    """The two axes along which they spread most."""
    return np.sort(np.argsort(np.ptp(points, axis=0), kind="stable")[-2:])


def inside_polygon(shape: tuple[int, ...], corners: Array) -> Runs:
    """The pixels whose centres lie in a polygon that was drawn in one plane."""
    plane = _plane_of(corners)
    if len(corners) < 3 or np.ptp(np.delete(np.rint(corners), plane, axis=1), axis=0).any():
        raise ValueError("A polygon needs three corners or more, all in one plane.")
    rows, columns = skimage.draw.polygon(*corners[:, plane].T, np.take(shape, plane))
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


class Places(NamedTuple):
    """Positions are in the labels of all frames, or in those of `only_frame`."""

    document: FrameLayout
    only_frame: Frame | None

    @property
    def layout(self) -> FrameLayout:
        return self.document if self.only_frame is None else FrameLayout(self.document.space_shape, ())

    def runs_by_frame(self, array: Any, name: str) -> dict[Frame, Runs]:
        layout, array = self.layout, array if is_lazy(array) else np.asarray(array)
        check_shape(array, layout.shape, name, "result")
        found = {at: runs_of(array[layout.index(at)], layout.space_shape, name) for at in layout.frames}
        return {self.only_frame or frame: runs for frame, runs in found.items() if not runs.empty}

    def frame(self, frame: Frame | int | None) -> Frame:
        if frame is None:
            frame = self.only_frame or ()
        frame = frame if isinstance(frame, tuple) else (operator.index(frame),)
        if frame not in self.document.frame_set:
            raise ValueError(f"Give `frame=`, one of the {len(self.document)} frames.")
        return frame

    def pixel(self, pixel: Sequence[int]) -> tuple[Frame, Array]:
        """Its frame, and its flat index there as an array of one."""
        frame, points = self.path([pixel])
        found = flat_indices(points, self.document.space_shape)
        if len(found) == 0:
            raise IndexError(f"There is no pixel {tuple(pixel)} in an image of shape {self.layout.shape}.")
        return frame, found

    def path(self, pixels: ArrayLike) -> tuple[Frame, Array]:
        layout, points = self.layout, np.asarray(pixels, np.float64)
        if points.ndim != 2 or points.shape[1] != len(layout.shape) or not len(points):
            raise ValueError(f"Give each pixel as a position in the labels, of shape {layout.shape}.")
        axes = list(layout.frame_axes)
        frames = np.unique(np.rint(points[:, axes]).astype(int), axis=0) if axes else np.empty((1, 0), int)
        if len(frames) > 1 or tuple(frames[0]) not in layout.frame_set:
            raise ValueError(f"A correction stays within one of the {len(layout)} frames.")
        return self.only_frame or tuple(frames[0].tolist()), np.delete(points, axes, axis=1)
