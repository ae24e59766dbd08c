"""The layer that shows where a result is wrong."""

from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QTimer

from ....core.arrays import Array
from ....core.runs import Window, slices, whole
from ....image.axes import Frame
from ....metrics.figures import FALSE, MERGED, MISSED, SPLIT
from ...layers.geometry import geometry_of
from ...layers.light_layers import read_only_labels, set_visible
from ...layers.live_array import LiveArray, read_frames
from .model import LiveScores

COLOURS = {1: "#00c8ff", 2: "#ff3b30", 3: "#ffd60a"}  # they differ in brightness too, for the colour-blind
VEIL = "#000000b8"  # over what is right, so that no region's colour is taken for an error
LEGENDS = {
    "regions": {SPLIT: "split off", MERGED: "merged in", SPLIT + MERGED: "both"},
    "boundaries": {MISSED: "missed", FALSE: "false"},
}


def legend(kind: str) -> str:
    return " &nbsp; ".join(
        f'<font color="{COLOURS[label]}">■</font> {name}' for label, name in LEGENDS[kind].items()
    )


class ErrorLayer:
    """Lies on the result while the model has a picture of it. Frames other than the one scored are blank."""

    def __init__(self, model: LiveScores) -> None:
        self._model = model
        self.layer: Labels | None = None
        self._made_for: tuple[Any, ...] = ()
        self._was_blank = True
        model.picture_changed.connect(self._update)

    def _update(self) -> None:
        model = self._model
        wanted = (
            ()
            if model.result is None or model.pictured is None
            else (model.result, model.layout.shape, model.layout.frame_axes)
        )
        if wanted != self._made_for:
            old, self.layer, self._made_for = self.layer, None, wanted
            if old is not None:
                # napari may be part way through removing several layers.
                QTimer.singleShot(0, lambda: old in model.viewer.layers and model.viewer.layers.remove(old))
        if self.layer is not None:
            if self._was_blank and model.picture is not None:
                set_visible([self.layer], True)  # a folder's next image hides it
            self.layer.refresh(extent=False)
        elif model.picture is not None:
            self._add()
        self._was_blank = model.picture is None

    def _add(self) -> None:
        model, layout, selection = self._model, self._model.layout, self._model.viewer.layers.selection

        def draw(frame: Frame, window: Window) -> Array:
            if (
                model.picture is None
                or frame != model.frame
                or self.layer is None
                or self.layer.data is not data
            ):
                return np.zeros(tuple(map(len, window)), np.uint8)
            return model.picture[slices(window)]

        data = LiveArray(
            whole(layout.shape), np.uint8, lambda window: read_frames(layout, window, np.uint8, draw)
        )
        # A direct colormap would freeze the window while napari compiles it. This one cycles 0 to its end.
        colours = CyclicLabelColormap(colors=["transparent", *COLOURS.values(), VEIL], background_value=255)
        self.layer = read_only_labels(
            data, name="errors", colormap=colours, opacity=0.85, **geometry_of(model.result)
        )
        active = selection.active
        model.viewer.add_layer(self.layer)
        selection.active = active  # the user's tool stays in hand
