"""Colouring the regions by a column."""

from typing import Any

import numpy as np
from napari.layers import Labels

from ...layers.colours import ValueLayer, colour_limits, shades_of
from .measuring import Measured

OPACITY = 0.7


class Colouring:
    """The colours are a layer under the labels and their outlines. The labels are transparent meanwhile."""

    def __init__(self, viewer: Any) -> None:
        self._viewer, self._opacity = viewer, OPACITY
        self.shown: ValueLayer | None = None

    def show(self, labels: Labels, measured: Measured) -> tuple[float, float]:
        """Returns the values at the two ends of the palette."""
        if self.shown is None or self.shown.labels is not labels or not self.shown.fits(self._viewer):
            self.stop()
            self.shown = ValueLayer(labels, measured.column, opacity=OPACITY)
            self.shown.add_to(self._viewer, above=False)
            self._opacity, labels.opacity = labels.opacity, 0
        table = measured.table
        limits = colour_limits(values := table[measured.column].to_numpy())
        if not self.shown.layer.name.startswith(name := f"{measured.column} colours"):
            self.shown.layer.name = name
        self.shown.show(table["index"].to_numpy(), shades_of(values, limits), measured.place)
        return limits

    def blank(self, labels: Labels) -> None:
        """While there is no table. The layer stays for the next one, if that is of the same labels."""
        if self.shown is not None and self.shown.labels is labels:
            self.shown.show(np.empty(0, np.int64), np.empty(0, np.uint8), {})
        else:
            self.stop()

    def stop(self) -> None:
        if (shown := self.shown) is not None:
            self.shown = None
            shown.labels.opacity = shown.labels.opacity or self._opacity
            shown.remove_from(self._viewer)
