"""What the panel measures: the result of a view, or any labels layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Labels

from ....api.result import as_result
from ....core.arrays import Array
from ....editing.measuring import frame_pixels
from ....image.axes import Axes, Frame, label_letters
from ....measure.filters import Keep
from ....measure.result import Result
from ...layers.geometry import edit_events, finest, transform_events
from ...layers.images import named_axes
from ...layers.live import frame_in_view
from ...layers.sources import layer_geometry
from ...view import View
from ...work.unsaved import beside


class Subject:
    """A labels layer."""

    def __init__(self, viewer: Any, layer: Labels) -> None:
        self.viewer, self.layer = viewer, layer

    @property
    def axes(self) -> Axes:
        """Of a layer that names none, the last three are space."""
        ndim = self.layer.ndim
        letters = named_axes(self.layer) or label_letters(ndim, range(max(ndim - 3, 0)))
        return Axes.of(finest(self.layer).shape, letters.replace("C", "Q"))

    @property
    def frame(self) -> Frame:
        return frame_in_view(self.viewer, self.layer, self.axes.frame_layout)

    @property
    def place(self) -> dict[int, int]:
        return dict(zip(self.axes.frame_axes, self.frame, strict=True))

    @property
    def is_ready(self) -> bool:
        return True

    @property
    def events(self) -> Sequence[Any]:
        """After these, the table may be out of date."""
        return [*edit_events(self.layer), *transform_events(self.layer), self.viewer.dims.events.point]

    @property
    def grid_events(self) -> Sequence[Any]:
        """After these, other layers may lie elsewhere on it."""
        return [self.layer.events.data, *transform_events(self.layer)]

    @property
    def keep(self) -> Sequence[Keep]:
        return ()

    @property
    def layers(self) -> Sequence[Any]:
        """Those that show the regions."""
        return [self.layer]

    def file_name(self, what: str) -> str:
        return f"{self.layer.name} {what}"

    @property
    def selection_event(self) -> Any:
        return self.layer.events.selected_label

    @property
    def selected(self) -> int | None:
        return int(self.layer.selected_label)

    @selected.setter
    def selected(self, label: int | None) -> None:
        if label is not None:
            self.layer.selected_label = label

    def result(self, unfiltered: bool = False) -> Result:
        """As it is now, for a worker."""
        letters = self.axes.letters
        return as_result(finest(self.layer), axes=letters, geometry=layer_geometry(self.layer, letters))

    def delete(self, ids: Array) -> None:
        """In the frame in view, as one undo step."""
        if not (self.layer.editable and isinstance(self.layer.data, np.ndarray)):
            raise ValueError("Only a layer that is in memory and can be painted on can lose regions.")
        index = self.axes.frame_layout.index(self.frame)
        within = iter(np.nonzero(np.isin(self.layer.data[index], ids)))
        places = [next(within) if isinstance(at, slice) else at for at in index]
        self.layer.data_setitem(tuple(np.array(np.broadcast_arrays(*places))), 0)


class ResultSubject(Subject):
    def __init__(self, view: View) -> None:
        super().__init__(view.viewer, view.regions_layer)
        self.view = view

    @property
    def axes(self) -> Axes:
        return self.view.document.axes

    @property
    def is_ready(self) -> bool:
        return self.view.is_ready and self.view.shown is not None

    @property
    def events(self) -> Sequence[Any]:
        return [self.view.result_changed]

    @property
    def grid_events(self) -> Sequence[Any]:
        return [self.view.storage_changed, *transform_events(self.layer)]

    @property
    def keep(self) -> Sequence[Keep]:
        return self.view.annotations.keep

    @property
    def has_image(self) -> bool:
        """One with intensities, unlike a contour map."""
        return bool(frame_pixels(self.view.document.source, self.view.frame).channels)

    @property
    def layers(self) -> Sequence[Any]:
        return [
            layer
            for layer in self.view.layers
            if layer is not self.view.image_layer and isinstance(layer, Labels)
        ]

    def file_name(self, what: str) -> str:
        return beside(self.view, f"{self.view.document.source.name} {what}".strip())

    @property
    def selection_event(self) -> Any:
        return self.view.selected_changed

    @property
    def selected(self) -> int | None:
        return self.view.selected

    @selected.setter
    def selected(self, label: int | None) -> None:
        self.view.selected = label

    def result(self, unfiltered: bool = False) -> Result:
        document = self.view.document.snapshot()
        if unfiltered:
            document.annotations.keep = ()
        return as_result(document)

    def delete(self, ids: Array) -> None:
        self.view.editor.remove(ids.tolist(), self.view.frame)
