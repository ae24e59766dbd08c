"""The layer that shows the result, the outlines over it, and ordinary layers kept from it."""

import math
from bisect import bisect_left
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels

from ...api.imports import boxes_of
from ...api.result import as_result
from ...api.tables import region_table
from ...core.arrays import Array
from ...core.grid import Box, box_shape, grown, within
from ...core.progress import Progress, silent
from ...core.runs import NO_RUNS, Runs, Window, slices, whole
from ...editing.document import Document
from ...editing.editor import Editor
from ...editing.result import Foreground
from ...hierarchy.labelling import Labelling
from ...hierarchy.leaves import BOX_COST, box_around
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from ..private import use_status
from ..work.tasks import Runner, report_error
from .geometry import edit_events
from .live import LiveLabels, live_data, outlines, read_only_labels, redraw
from .owner import Connections, LayerOwner

OPACITY = 0.45
MEASURED_LIVE = 2**24  # pixels; larger frames are measured when kept or exported


class ResultLayer(LiveLabels):
    """The layer's table of features is that of the frame in view, and is filled once the slider rests."""

    def __init__(self, view: LayerOwner) -> None:
        self._solver, self._measurer, self._has_table = Runner(), Runner(), False
        self._frame: Frame = ()
        self._after_rest = view.delay(self._measure, 400)
        super().__init__(view, self.labelling, "regions", OPACITY)
        view.links.on(self._drop_table, view.result_changed)
        use_status(self.layer, self._describe)

    def forget(self) -> None:
        """Another tree or frame is in view."""
        self._solver.cancel()
        self._measurer.cancel()
        self._view.shown = None

    def labelling(self, frame: Frame) -> Labelling:
        """The result without its hidden objects."""
        shown = self._view.shown if frame == self._frame else None
        result = self._view.document.result(frame) if shown is None else shown
        return result.labelling.without(result.foreground.objects.hidden)

    def objects(self, frame: Frame, window: Window) -> Runs:
        """The pixels of the objects that are drawn, with their ids; at least those in this window."""
        objects = Foreground(self._view.annotations, frame).runs.near(self._view.document.space_shape, window)
        if objects.empty:
            return objects
        return objects.select(self.labelling(frame).patch.at(objects.starts) > 0)

    def update(self) -> None:
        """The nearest seed is quick enough for the brush. Weighing appearance runs in the background."""
        view, document, frame = self._view, self._view.document, self._view.frame
        is_slow = document.fill_of(frame) == "seeds" and document.weighs_appearance
        if not is_slow or document.seeded_at_hand(frame) or document.annotations.get(frame, "seeds").empty:
            self._solver.cancel()
            self._draw(None)
            return

        snapshot = document.snapshot()

        def solved(seeded: Labelling) -> None:
            if view.shows(snapshot) and frame == view.frame and view.is_ready:
                document.take_seeded_of(snapshot, frame)
                self._draw(None if document.seeded_at_hand(frame) else seeded)

        self._solver.start(lambda _: snapshot.seeded(frame), solved, cancel=False)

    def _draw(self, outdated_seeds: Labelling | None) -> None:
        view = self._view
        try:
            shown = view.document.result(view.frame, outdated_seeds)
        except ValueError as error:  # such as a filter on an image that is gone
            report_error(error)
            return
        view.shown, self._frame = shown, view.frame
        super().update()
        if view.selected and view.selected not in shown.ids and view.selected not in shown.objects:
            view.selected = None
        view.overlay.follow_result()
        if outdated_seeds is None:
            view.result_changed.emit()

    def _describe(self, label: int) -> list[str]:
        words, result = [f"id {label}"], self._view.shown
        if result is None:
            return words
        if label in result.classes:
            words.append(f"class {result.classes[label]}")
        if label in result.object_ids:
            words.append("locked object" if result.foreground.objects.get(label).locked else "object")
        return words

    def _drop_table(self) -> None:
        self._measurer.cancel()
        if self._has_table:
            self.layer.features, self._has_table = {}, False
        self._after_rest.start()

    def _measure(self) -> None:
        view = self._view
        if view.is_ready and math.prod(view.document.space_shape) <= MEASURED_LIVE:
            document, frame = view.document.snapshot(), view.frame
            self._measurer.start(lambda _: as_result(document).only(frame).table(), self._show_table)

    def _show_table(self, table: Any) -> None:
        self.layer.features, self._has_table = table, True
        self.layer.refresh(extent=False, data_displayed=False)  # the thumbnail, skipped while sliding


def kept_options(document: Document, progress: Progress = silent) -> dict[str, Any]:
    """The data and the features of a kept layer. A worker may call this with a snapshot."""
    if document.is_stored:
        raise ValueError("This result is too large to edit in memory. Export it as OME-Zarr.")
    labels = Editor(document).labels(progress)
    return {"data": labels, "features": None if document.frame_axes else region_table(document)}


class KeptLayer:
    """Follows the layer for as long as the view shows the work that it was kept from."""

    def __init__(self, view: LayerOwner, layer: Labels) -> None:
        self._view, self._work, self.layer = view, view.annotations, layer
        self._known, self._measurer = np.array(layer.data), Runner()
        self._later = view.delay(self._take_edits_or_tell, 0)  # `paint` fires before the array is written
        self._links = Connections()
        self._links.on(self._later.restart, *edit_events(layer))

    def close(self) -> None:
        self.take_edits()
        self._later.stop()
        self._measurer.cancel()
        self._links.clear()

    def take_edits(self) -> None:
        """A region that was painted with becomes an object as it stands on the layer."""
        document, data, edits = self._view.document, self.layer.data, dict[Frame, Runs]()
        if document.annotations is not self._work or data.shape != self._known.shape:
            return
        for frame in document.frames:
            new, old = np.asarray(data[document.index(frame)]), self._known[document.index(frame)]
            if (changed := new != old).any():
                painted = np.setdiff1d(new[changed], [0])
                pixels = np.flatnonzero(changed | np.isin(new, painted))
                edits[frame] = Runs.of_pixels(pixels, new.ravel()[pixels].clip(0))
        if edits:
            with self._work.step():
                for frame, runs in edits.items():
                    self._view.put(frame, runs)
                self._known = np.array(data)
            self._measure()

    def _take_edits_or_tell(self) -> None:
        try:
            self.take_edits()
        except ValueError as error:
            self.layer.data = self._known.copy()
            report_error(error)

    def _measure(self) -> None:
        document, labels = self._view.document, self._known
        if not document.frame_axes:
            source, names = document.source, document.result().classes
            described: dict[str, Any] = {"image": source.image, "axes": source.settings.axes, "names": names}
            described |= {"spacing": source.settings.spacing, "unit": source.geometry.unit}
            show = partial(setattr, self.layer, "features")
            self._measurer.start(lambda _: region_table(labels, **described), show)


# Nothing; inside and around a highlight; around an object; around the selection; an imported box.
# As a direct colormap, they would hold the window while napari compiles it.
COLOURS = (0, 0, 0, 0), (1, 1, 1, 0.25), (1, 1, 0, 1), (1, 1, 1, 0.9), (0, 1, 1, 1), (1, 0.55, 0, 1)
OBJECT, SELECTED, BOX = 3, 4, 5
LINE_WIDTH = 1.5  # screen pixels


class Overlay:
    """Outlines of the objects, the selection, and what a tool is about to do. Its layer comes when needed."""

    def __init__(self, view: LayerOwner) -> None:
        self._view = view
        self.layer: Labels | None = None
        self._highlight: tuple[Tree, Labelling] | None = None
        self._objects: tuple[Runs, Window, int, Array] | None = None
        self._drawn_thickness = 1
        self._imported, self._boxes = ("", set[str]()), list[Box]()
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
        view, work = self._view, self._view.annotations
        if (imported := (work.imported, work.objects_of(()).imported)) != self._imported:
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
        self._imported, self._boxes = ("", set()), []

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
        # napari draws a new frame before the view hears of it.
        if view.selected and frame == view.frame and view.shown is not None and view.shown.tree is tree:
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
    sides = map(
        slice,
        map(bisect_left, window, starts, strict=True),
        map(bisect_left, window, stops, strict=True),
        strict=True,
    )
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
