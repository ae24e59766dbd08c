"""Outlines over the result: of its objects, of the selected region, and of what a tool is about to do."""

import math
from bisect import bisect_left
from functools import partial

import numpy as np
from napari.layers import Labels

from ...api.imports import boxes_of
from ...core.arrays import Array
from ...core.grid import Box, box_shape, grown, within
from ...core.runs import NO_RUNS, Runs, Window, slices, whole
from ...hierarchy.labelling import Labelling
from ...hierarchy.leaves import BOX_COST, box_around
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from .live import live_data, outlines, read_only_labels, redraw
from .owner import LayerOwner

# Nothing; inside and around a highlight; around an object; around the selection; an imported box.
# As a direct colormap, they would hold the window while napari compiles it.
COLOURS = (0, 0, 0, 0), (1, 1, 1, 0.25), (1, 1, 0, 1), (1, 1, 1, 0.9), (0, 1, 1, 1), (1, 0.55, 0, 1)
OBJECT, SELECTED, BOX = 3, 4, 5
LINE_WIDTH = 1.5  # screen pixels


class Overlay:
    """Its layer is added when there is first something to show."""

    def __init__(self, view: LayerOwner) -> None:
        self._view = view
        self.layer: Labels | None = None
        self._highlight: tuple[Tree, Labelling] | None = None
        self._objects: tuple[Runs, Window, int, Array] | None = None
        self._drawn_thickness = 1
        self._imported, self._boxes = "", list[Box]()
        view.links.on(self._follow_zoom, view.zoom_settled)
        view.links.on(self._forget, view.storage_changed)
        view.links.on(self.refresh, view.selected_changed)

    @property
    def thickness(self) -> int:
        finest = float(np.abs(self._view.regions_layer.scale[-2:]).min())
        return max(1, round(LINE_WIDTH / (self._view.viewer.scene.camera.zoom * finest)))

    def highlight(self, labelling: Labelling | None) -> None:
        """Light up the pixels that are 1, in the frame in view."""
        if labelling is not None:
            self._highlight = self._view.document.tree(self._view.frame), labelling
            self.refresh()
        elif self._highlight is not None:
            self._highlight = None  # napari may be removing this very layer, so it is not put back
            redraw(self.layer)

    def follow_result(self) -> None:
        """The slider leaves the objects as they are, so most of its steps draw nothing here."""
        view = self._view
        if (imported := view.annotations.imported) != self._imported:
            self._imported = imported
            self._boxes = [box.window.slices for box in boxes_of(view.document) if not box.label]
            self.refresh()
        drawn, window = self._objects[:2] if self._objects else (NO_RUNS, whole(view.document.space_shape))
        if view.selected or not drawn.same_as(view.drawing.objects(view.frame, window)):
            self.refresh()

    def refresh(self) -> None:
        view = self._view
        if self._highlight is not None or view.selected or self._boxes or view.annotations.has("objects"):
            self.add()
        redraw(self.layer)

    def add(self) -> None:
        """Just above the result, and without taking the selection from it."""
        view, new_data = self._view, partial(live_data, self._view, np.uint8, self._draw)
        if self.layer is None:
            options = {"opacity": 1, "colormap": np.array(COLOURS), **view.layer_options("outlines")}
            self.layer = view.adopt(read_only_labels(new_data(), **options), "outlines", new_data)
        view.reveal(self.layer, 1)

    def _forget(self) -> None:
        self._highlight = self._objects = None
        self._imported, self._boxes = "", []

    def _follow_zoom(self) -> None:
        if self.layer is not None and self.thickness != self._drawn_thickness:
            redraw(self.layer)

    def _draw(self, frame: Frame, tree: Tree, window: Window) -> Array:
        view, thickness = self._view, self.thickness
        is_plane, self._drawn_thickness = sum(len(axis) > 1 for axis in window) <= 2, thickness
        # In the 3D view, outlines would be shells that hide the objects' colours.
        objects = view.drawing.objects(frame, window) if is_plane else NO_RUNS
        out = self._outlined(objects, tree, window, thickness).copy()
        for box in self._boxes:
            area = out[_part_of(window, [box], 0)]
            area[:thickness] = area[-thickness:] = area[:, :thickness] = area[:, -thickness:] = BOX
        if view.selected and frame == view.frame and view.shown is not None:
            selection = view.shown.labelling.selection([view.selected])
            part, selected = _cropped(selection, tree, window, thickness)
            np.copyto(out[part], SELECTED, where=outlines(selected, thickness).view(bool))
        if self._highlight is not None and self._highlight[0] is tree:
            part, lit = _cropped(self._highlight[1], tree, window, thickness)
            np.copyto(out[part], lit + outlines(lit, thickness), where=lit.view(bool))
        return out

    def _outlined(self, objects: Runs, tree: Tree, window: Window, thickness: int) -> Array:
        """Only the part that has changed is outlined anew."""
        known = self._objects
        if known is None or known[1:3] != (window, thickness):
            known = NO_RUNS, window, thickness, np.zeros(tuple(map(len, window)), np.uint8)
        drawn, out = known[0], known[3]
        differences = _new(objects, drawn), _new(drawn, objects)
        changed = [runs.box(tree.shape) for runs in differences if not runs.empty]
        if changed:
            part, around = _part_of(window, changed, thickness), _part_of(window, changed, 2 * thickness)
            labels = np.zeros(box_shape(around), np.uint8)
            narrow = objects._replace(values=objects.values % 255 + 1)
            narrow.draw(tree.shape, _inside(window, around), labels)
            out[part] = (outlines(labels, thickness)[within(part, around)] > 0) * np.uint8(OBJECT)
        self._objects = objects, window, thickness, out
        return out


def _new(runs: Runs, others: Runs) -> Runs:
    """The runs that are not among the others."""
    if others.empty:
        return runs
    near = others.select(np.searchsorted(others.starts, runs.starts).clip(max=len(others.starts) - 1))
    differs = (near.starts != runs.starts) | (near.stops != runs.stops) | (near.values != runs.values)
    return runs.select(differs)


def _part_of(window: Window, boxes: list[Box], halo: int) -> Box:
    """Where some boxes of the frame lie in an array of the window, with a halo."""
    starts = np.min([[side.start for side in box] for box in boxes], axis=0).tolist()
    stops = np.max([[side.stop for side in box] for box in boxes], axis=0).tolist()
    sides = map(slice, map(bisect_left, window, starts), map(bisect_left, window, stops))
    return grown(tuple(sides), halo, tuple(map(len, window)))


def _inside(window: Window, part: Box) -> Window:
    return tuple(span[side] for span, side in zip(window, part, strict=True))


def _cropped(selection: Labelling, tree: Tree, window: Window, halo: int) -> tuple[Box, Array]:
    """A part of the window that holds all pixels that are 1, and the picture of that part."""
    leaves, patch = np.flatnonzero(selection.table), selection.patch.nonzero()
    boxes = [] if patch.empty else [patch.box(tree.shape)]
    if len(leaves):
        is_quick = tree.finest.in_memory and len(leaves) * BOX_COST < math.prod(map(len, window))
        boxes.append(box_around(tree.finest, leaves) if is_quick else slices(whole(tree.shape)))
    part = _part_of(window, boxes or [(slice(0, 1),) * len(window)], halo)
    return part, selection.draw(tree, _inside(window, part), np.empty(box_shape(part), np.uint8))
