"""The histogram of a column, with a range to drag over it."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QSize, Signal

from ....core.arrays import Array
from ...layers.colours import value_colours

BINS = 40
BARS, RANGE = "#3d9be9", (242, 142, 43)


def bin_edges(values: Array) -> Array:
    """Of finite values. Whole numbers get bins of a whole width, lest every other bar be short."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if values.dtype.kind != "f" or low == high:
        width = np.ceil((high - low + 1) / BINS)
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    return np.linspace(low, high, BINS + 1)


class Histogram(pg.PlotWidget):
    """An end of the range that is dragged beyond all bars is open, which is None."""

    dragged = Signal(object, object)
    released = Signal()
    shown = Signal()

    def __init__(self) -> None:
        super().__init__(enableMenu=False, background=None)
        self._edges, self._whole, self._logarithmic = np.array([0.0, 1.0]), False, False
        self._range: list[float | None] = [None, None]
        self.setMinimumSize(160, 70)
        self.setMaximumHeight(180)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.hideAxis("left")
        self.getAxis("bottom").enableAutoSIPrefix(False)
        self._bars = pg.BarGraphItem(x0=[], x1=[], height=[], pen=None)
        self._band = pg.LinearRegionItem(
            brush=(*RANGE, 18),
            pen=pg.mkPen(RANGE, width=3),
            hoverPen=pg.mkPen(RANGE, width=5),
            movable=False,
            swapMode="block",
        )
        self.ends = self._band.lines
        for item in (self._bars, self._band):
            self.addItem(item, ignoreBounds=True)
        for end, line in enumerate(self.ends):
            line.setMovable(True)
            line.addMarker("<|>", 0.5, 8)
            line.sigDragged.connect(lambda line, end=end: self._dragged(end, line.value()))
            line.sigPositionChangeFinished.connect(lambda _: self.released.emit())

    def sizeHint(self) -> QSize:
        return QSize(280, 90)

    def set_text_colour(self, colour: str) -> None:
        self.getAxis("bottom").setPen(colour)
        self.getAxis("bottom").setTextPen(colour)

    def show_values(self, values: Array, colour_limits: tuple[float, float] | None) -> None:
        """With `colour_limits`, the bars are the legend of the colours on the canvas."""
        finite = values[np.isfinite(values)] * 1
        self._whole = finite.dtype.kind != "f"
        # A few huge regions, such as a background, would squeeze all others into one bar.
        self._logarithmic = len(finite) > 0 and finite.min() > 0 and finite.max() > 30 * np.median(finite)
        placed = np.log10(finite) if self._logarithmic else finite
        self._edges = edges = bin_edges(placed)
        heights = np.sqrt(np.histogram(placed, edges)[0])  # so that a lone outlier shows
        middles = self._value_at((edges[:-1] + edges[1:]) / 2)
        brushes = (
            [BARS] * len(heights)
            if colour_limits is None
            else (255 * value_colours(middles, colour_limits)).astype(int).tolist()
        )
        self._bars.setOpts(
            x0=edges[:-1], x1=edges[1:], height=heights, brushes=list(map(pg.mkBrush, brushes))
        )
        self.getAxis("bottom").setLogMode(self._logarithmic)
        self.setRange(xRange=(edges[0], edges[-1]), yRange=(0, max(heights.max(), 1)), padding=0.04)

    def show_range(self, low: float | None, high: float | None, enabled: bool) -> None:
        self._range = [low, high]
        self._band.setVisible(enabled)
        for side, (line, end) in enumerate(zip(self.ends, self._range, strict=True)):
            line.setBounds(edges := self._edges[[0, -1]])
            beside = (side - 0.5) * self._whole  # the bar of a whole number, and not through it
            if not line.moving:
                line.setValue(edges[side] if end is None else self._place_of(end + beside))

    def _value_at(self, place: Any) -> Any:
        return 10**place if self._logarithmic else place

    def _place_of(self, value: float) -> float:
        return float(np.log10(max(value, 1e-300))) if self._logarithmic else value

    def _dragged(self, end: int, place: float) -> None:
        if place == self._edges[[0, -1]][end]:
            self._range[end] = None
        else:
            # As many digits as a pixel of the plot is worth.
            value, pixel = self._value_at(place), np.ptp(self._edges) / 200
            digits = -int(np.floor(np.log10(self._value_at(place + pixel) - value)))
            rounded = float((np.ceil, np.floor)[end](value)) if self._whole else round(value, digits)
            other = self._range[1 - end]
            self._range[end] = rounded if other is None else (min, max)[end](rounded, other)
        self.dragged.emit(*self._range)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self.shown.emit()

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # so that the dock scrolls
