"""Seeds that follow a points or labels layer of the user's."""

from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels, Points

from ...core.arrays import Array, as_labels
from ...core.runs import NO_RUNS, Runs
from ...image.axes import Frame
from ..layers.layer_data import edit_events
from ..layers.placing import on_grid
from ..work.tasks import debounced, report_error

if TYPE_CHECKING:
    from ..view import View


class SeedLink:
    def __init__(self, view: "View") -> None:
        self._view = view
        self.layer: Points | Labels | None = None
        self._events: list[Any] = []
        self._marks: dict[Frame, Runs] = {}
        self._point_labels: list[int] = []
        self._slice = view.viewer.dims.point
        self._later = debounced(self._take_changes, 0)

    def follow(self, layer: Points | Labels | None) -> None:
        self._point_labels = []
        marks = {} if layer is None else self._marks_of(layer)  # refuses a layer that does not fit
        for event in self._events:
            event.disconnect(self._changed)
        if isinstance(layer, Points):
            self._events = [layer.events.data, layer.events.features]
        else:
            self._events = [] if layer is None else edit_events(layer)
        for event in self._events:
            event.connect(self._changed)
        self.layer, self._marks, self._slice = layer, {}, self._view.viewer.dims.point
        self._apply(marks)

    def _changed(self, event: Any) -> None:
        before, self._slice = self._slice, self._view.viewer.dims.point
        if event.type != "set_data" or before == self._slice:
            self._later.start()  # `paint` fires before the array is written

    def _take_changes(self) -> None:
        try:
            if self.layer is not None:
                self._apply(self._marks_of(self.layer))
        except ValueError as error:
            report_error(error)

    def _apply(self, marks: dict[Frame, Runs]) -> None:
        patches: dict[Frame, Runs] = {}
        for frame in marks.keys() | self._marks.keys():
            old, new = self._marks.get(frame, NO_RUNS), marks.get(frame, NO_RUNS)
            if not old.same_as(new):
                patches[frame] = old.with_value(0).covered(new)
        self._marks = marks
        if patches:
            self._view.annotations.end_step()
            self._view.editor.extend_seeds(patches)
            self._view.annotations.end_step()

    def _marks_of(self, layer: Points | Labels) -> dict[Frame, Runs]:
        document = self._view.document
        if not isinstance(layer, Points):
            labels = on_grid(layer, self._view.geometry, document.shape)
            marks = {
                frame: Runs.of_array(seed_values(labels[document.index(frame)])) for frame in document.frames
            }
            return {frame: runs for frame, runs in marks.items() if not runs.empty}
        if layer.ndim < len(document.shape):
            raise ValueError(
                f"The points have {layer.ndim} coordinates, but the image has shape {document.shape}."
            )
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
