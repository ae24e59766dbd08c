"""The seeds layer, and seeds that follow a layer of the user."""

import math
from itertools import count
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points
from psygnal import Signal

from ...core.arrays import Array, as_labels, check_shape
from ...core.runs import NO_RUNS, Runs, Window, whole
from ...editing.corrections import node_levels
from ...image.axes import Frame
from ..layers.colours import colour_of, label_colours
from ..layers.geometry import edit_events, on_grid, require_labels, resampled
from ..layers.live import LARGEST_PLANE, LiveArray, light_labels, read_frames, set_visible
from ..layers.owner import Connections, LayerOwner
from ..private import SparseColormap, drop_unfinished_polygon
from ..work.tasks import reported
from .tool import Keys, Pixel, Tool


class SeedLink:
    def __init__(self, view: LayerOwner) -> None:
        self._view = view
        self.layer: Layer | None = None
        self._links = Connections()
        self._marks: dict[Frame, Runs] = {}
        self._point_labels: list[int] = []
        self._slice = view.viewer.dims.point
        self._later = view.delay(reported(self._take_changes), 0)

    def follow(self, layer: Layer | None) -> None:
        self._point_labels = []
        marks = {} if layer is None else self._marks_of(layer)  # refuses a layer that does not fit
        if isinstance(layer, Points):
            events = [layer.events.data, layer.events.features]
        else:
            events = [] if layer is None else edit_events(layer)
        self._links.clear()
        self._links.on(self._changed, *events)
        self.layer, self._marks, self._slice = layer, {}, self._view.viewer.dims.point
        self._apply(marks)

    def _changed(self, event: Any) -> None:
        before, self._slice = self._slice, self._view.viewer.dims.point
        if event.type != "set_data" or before == self._slice:
            self._later.start()  # `paint` fires before the array is written

    def _take_changes(self) -> None:
        if self.layer is not None:
            self._apply(self._marks_of(self.layer))

    def _apply(self, marks: dict[Frame, Runs]) -> None:
        patches: dict[Frame, Runs] = {}
        for frame in marks.keys() | self._marks.keys():
            old, new = self._marks.get(frame, NO_RUNS), marks.get(frame, NO_RUNS)
            if not old.same_as(new):
                patches[frame] = old.with_value(0).covered(new)
        self._marks = marks
        if patches:
            with self._view.annotations.step():
                self._view.extend_seeds(patches)

    def _marks_of(self, layer: Layer) -> dict[Frame, Runs]:
        document = self._view.document
        if not isinstance(layer, Points):
            labels = on_grid(require_labels(layer), self._view.geometry, document.shape)
            marks = {at: Runs.of_array(seed_values(labels[document.index(at)])) for at in document.frames}
            return {frame: runs for frame, runs in marks.items() if not runs.empty}
        if layer.ndim < len(document.shape):
            raise ValueError(f"The points have {layer.ndim} axes, but the image has shape {document.shape}.")
        places = [self._view.regions_layer.world_to_data(layer.data_to_world(point)) for point in layer.data]
        pixels = np.floor(np.reshape(places, (-1, len(document.shape))) + 0.5).astype(np.int64)
        inside = ((pixels >= 0) & (pixels < document.shape)).all(axis=1)
        if "label" in layer.features:
            return document.runs_by_frame(pixels[inside].T, seed_values(layer.features["label"])[inside])
        return document.runs_by_frame(pixels[inside].T, self._labels_for(pixels[inside]))

    def _labels_for(self, pixels: Array) -> Array:
        """A point keeps its label, and so its class name, as it is moved and as others come and go."""
        notes, labels = self._view.annotations, np.zeros(len(pixels), np.int64)
        for frame, runs in self._view.document.runs_by_frame(pixels.T, np.arange(len(pixels))).items():
            flat, points = runs.pixels()
            labels[points] = notes.get(frame, "seeds").at(flat)
        if len(self._point_labels) == len(pixels):
            labels[:] = self._point_labels
        fresh, used = count(notes.free_label()), {0}
        for point, label in enumerate(labels.tolist()):
            labels[point] = label = next(fresh) if label in used else label
            used.add(label)
        self._point_labels = labels.tolist()
        return labels


def seed_values(labels: Any) -> Array:
    try:
        values = as_labels(labels, "seeds")
    except TypeError as error:
        raise ValueError(str(error)) from error
    if values.min(initial=0) < 0 or values.max(initial=0) >= 2**32:
        raise ValueError(f"Seed labels are from 1 to {2**32 - 1}.")
    return values


GROW_KEY, SHRINK_KEY = ".", ","
PAINTABLE_SIDE = 4096  # of the seeds layer on a plane too large to draw whole


class Seeding:
    """The seeds layer's array reads and writes the annotations, so every way of editing it is seen."""

    label_changed = Signal()

    def __init__(self, view: LayerOwner) -> None:
        self._view, self.link = view, SeedLink(view)
        self.layer: Labels | None = None  # until it is needed
        self._label: int | None = None
        self._is_writing = False
        self._later = view.delay(self._catch_up, 0)

    @property
    def label(self) -> int:
        """The label that the brush paints and a click assigns. It starts as one that no object has."""
        if self.layer is not None:
            return int(self.layer.selected_label)
        work = self._view.annotations
        if self._label is None:
            return work.free_label() if any(1 in each.by_id for each in work.objects.values()) else 1
        return self._label

    @label.setter
    def label(self, label: int) -> None:
        self._label = label
        if self.layer is not None:
            self.layer.selected_label = label
        self.label_changed.emit()

    @property
    def colour(self) -> Array:
        return colour_of(self.label) if self.layer is None else self.layer.colormap.map(self.label)

    @property
    def seeds_layer(self) -> Labels:
        if self.layer is None:
            style = {"opacity": 0.9, "colormap": SparseColormap(colors=label_colours())}
            empty = np.zeros((1,) * len(self._view.document.shape), np.uint32)
            layer = light_labels(empty, **style, **self._view.layer_options("seeds"))
            layer.selected_label, self.layer = self.label, layer
            self._place_seeds()
            layer.brush_size = max(3, max(layer.data.shape[-2:]) // 80)
            layer.mouse_drag_callbacks.insert(0, lambda *_: self._end_step())
            layer.events.paint.connect(self._end_step)
            layer.events.labels_update.connect(self._catch_up)
            layer.events.set_data.connect(self._catch_up)
            layer.events.data.connect(self._data_replaced)
            layer.events.selected_label.connect(lambda _: self.label_changed.emit())
            layer.events.mode.connect(self._follow_mode)
            self._view.adopt(layer, "seeds")
            self._view.storage_changed.connect(self._place_seeds)
        self._view.reveal(self.layer)
        return self.layer

    def new_label(self) -> None:
        self.label = self._view.annotations.free_label()

    def start_painting(self) -> None:
        view, layer = self._view, self.seeds_layer
        view.viewer.dims.ndisplay = 2  # in 3D, the brush needs labels to land on
        if layer.data.shape != view.document.shape:
            self._place_seeds()
        if view.annotations.has("seeds") and view.document.fill_of(view.frame) != "seeds":
            view.fill_by_seeds()
        view.viewer.layers.selection.active = layer
        set_visible([layer], True)
        if layer.mode == "pan_zoom":
            layer.mode = "paint"

    def drop_unfinished_stroke(self) -> None:
        if self.layer is not None:
            drop_unfinished_polygon(self.layer)

    def follow_marks(self, seeds_changed: bool) -> None:
        """The seeds are in view while they fill the result."""
        view = self._view
        is_needed = view.annotations.has("seeds") and view.document.fill_of(view.frame) == "seeds"
        if self.layer is None and is_needed:
            _ = self.seeds_layer
        elif self.layer is not None and not self._is_writing:
            if view.annotations.has("seeds"):
                set_visible([self.layer], is_needed)
                self.layer.mode = self.layer.mode if is_needed else "pan_zoom"
            if seeds_changed:
                self.layer.refresh(extent=False)

    def follow(self, layer: Layer | None) -> None:
        """Take seeds from another layer, now and whenever it changes. None stops following, and keeps them.

        Each point is a seed of its own, unless the layer has a feature named "label".
        """
        self.link.follow(layer)
        if layer is not None:
            self.new_label()  # a stroke with one of that layer's labels would pass for its cell

    def _follow_mode(self, event: Any) -> None:
        """The layer's own buttons take up the Seeds tool, and put it down."""
        pointer, is_painting = self._view.pointer, event.mode != "pan_zoom"
        if is_painting != (pointer.tool == "seeds") and not pointer.is_panning:
            pointer.tool = "seeds" if is_painting else None

    def _catch_up(self) -> None:
        """napari writes several times for one move of the brush, and draws the seeds itself."""
        was_writing, self._is_writing = self._is_writing, True
        try:
            self._view.redraw()
        finally:
            self._is_writing = was_writing

    def _end_step(self) -> None:
        self._view.annotations.end_step()

    def _place_seeds(self) -> None:
        """Cover the whole image, or on a huge plane the part around the middle of the canvas."""
        view, layer = self._view, self.layer
        assert layer is not None
        extent = list(whole(view.document.shape))
        if math.prod(view.document.shape[-2:]) > LARGEST_PLANE:
            middle, half = (0,) * layer.ndim + tuple(view.viewer.scene.camera.center), PAINTABLE_SIDE // 2
            centre = view.regions_layer.world_to_data(middle)
            for axis in (-2, -1):
                start = max(0, min(round(centre[axis]), len(extent[axis]) - half) - half)
                extent[axis] = extent[axis][start : start + PAINTABLE_SIDE]
            layer.translate = resampled(view.geometry, [span.start for span in extent])["translate"]
        self._array = LiveArray(tuple(extent), np.uint32, self._read)
        self._array.write, layer.data = self._write, self._array

    def _data_replaced(self) -> None:
        if self.layer is not None and not isinstance(replacement := self.layer.data, LiveArray):
            self.layer.data = self._array
            check_shape(replacement, self._array.shape, "array of seeds")
            self._end_step()
            self._array[...] = seed_values(replacement)
            self._end_step()
            self.layer.refresh(extent=False)
            self._catch_up()

    def _read(self, window: Window) -> Array:
        def draw(frame: Frame, within: Window) -> Array:
            out = np.zeros(tuple(map(len, within)), np.uint32)
            self._view.annotations.get(frame, "seeds").draw(self._view.document.space_shape, within, out)
            return out

        return read_frames(self._view.document, window, np.uint32, draw)

    def _write(self, window: Window, before: Array, after: Array) -> None:
        changed = np.nonzero(before != after)
        positions = np.stack([span.start + span.step * at for span, at in zip(window, changed, strict=True)])
        with self._view.holding_redraws():
            self._view.extend_seeds(self._view.document.runs_by_frame(positions, after[changed]))
        self._later.start()


class Seeds(Tool):
    """napari's own brush does the painting, on the seeds layer."""

    title, key = "Seeds", "K"
    help = "Give each thing a stroke of its own label, the background too. M: new label. E: erase. P: paint."

    def keys(self) -> Keys:
        layer = self.view.seeding.seeds_layer
        return {
            "M": self.view.seeding.new_label,  # napari's own action needs a numpy array
            "E": lambda: setattr(layer, "mode", "erase"),
            "P": lambda: setattr(layer, "mode", "paint"),
        }

    def start(self) -> None:
        self.view.seeding.start_painting()

    def stop(self) -> None:
        self.view.seeding.drop_unfinished_stroke()
        if (layer := self.view.seeding.layer) is not None and self.view.pointer.active is not self:
            layer.mode = "pan_zoom"

    def hover(self, pixel: Pixel | None) -> None:
        """napari draws the brush."""


class Assign(Tool):
    title = "Click regions"
    help = "Click a region to give it the label. Shift+wheel, or . and , resize it. M: new label."

    def __init__(self, view: LayerOwner) -> None:
        super().__init__(view)
        self.steps = 0
        view.seeding.label = view.seeding.label  # it stays, though the first click takes it

    def keys(self) -> Keys:
        resize: Keys = {GROW_KEY: lambda: self.wheel(1), SHRINK_KEY: lambda: self.wheel(-1)}
        return resize | {"M": self.view.seeding.new_label}

    def hover(self, pixel: Pixel | None) -> None:
        lit = None if pixel is None else self.view.region_around(pixel, self.steps, of_cut=True)
        self.view.overlay.highlight(lit)

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        steps, self.steps = self.steps, 0  # the next region starts afresh
        self.view.assign(pixel, self.view.seeding.label, steps)

    def wheel(self, steps: int) -> None:
        view, pixel = self.view, self.view.pointer.pixel
        if pixel is not None:
            tree, work = view.document.tree(view.frame), view.annotations
            levels = node_levels(tree, tree.leaf_at(view.in_frame(np.array(pixel))))
            below = int((levels >= tree.count(work.threshold, work.regions)).sum()) - 1
            self.steps = int(np.clip(self.steps + steps, -below, len(levels) - 1 - below))
            self.hover(pixel)
