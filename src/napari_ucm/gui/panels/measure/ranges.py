"""One column: its histogram, the range to keep, and its colours on the canvas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit
from napari.layers import Labels
from psygnal import Signal
from qtpy import QtCore
from qtpy.QtCore import QSize

from ....core.arrays import Array
from ....measure.filters import Keep
from ...layers.colours import ValueLayer, colour_limits, shades_of, value_colours
from ...work.tasks import debounced, report_error
from ..controls import button, narrow, note, quietly, row
from .measuring import Measured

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

    dragged = QtCore.Signal(object, object)
    released = QtCore.Signal()
    shown = QtCore.Signal()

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


Ends = tuple[float | None, float | None]


def _in_words(keep: Keep) -> str:
    low, high = (None if end is None else f"{end:.12g}" for end in (keep.low, keep.high))
    if low is None or high is None:
        return f"Keep {keep.column} " + (f"≥ {low}" if low else f"≤ {high}" if high else "not missing")
    return f"Keep {keep.column} " + (f"= {low}" if low == high else f"from {low} to {high}")


class Removable(Container):
    """A line of text for each of some named things, with a button that removes it."""

    def __init__(self, noun: str, remove: Callable[[str], None]) -> None:
        super().__init__(labels=False, visible=False)
        self.margins = (0, 0, 0, 0)
        self._noun, self._remove, self._names = noun, remove, list[str]()

    def show_lines(self, texts: dict[str, str]) -> None:
        """A line stays while only its text changes, as when a range is dragged."""
        if list(texts) != self._names:
            for old in list(self):
                self.remove(old)
                old.native.deleteLater()
            self._names = list(texts)
            self.extend([self._line(name) for name in texts])
        for line, text in zip(self, texts.values(), strict=True):
            line[0].value = text
        self.visible = bool(texts)

    def _line(self, name: str) -> Container:
        remove = button("×", f"Remove this {self._noun}.", lambda: self._remove(name))
        remove.native.setFixedSize(22, 18)
        return row(note(), remove)


class Ranges(Container):
    """Shows what it is given, and tells what the user wants. The filters themselves are the result's."""

    range_chosen = Signal(bool)  # whether a drag goes on

    def __init__(self, delete_outside: Callable[[], None], remove_filter: Callable[[str], None]) -> None:
        self._names: list[str] = []
        self.ends: Ends = (None, None)
        self.column = narrow(
            ComboBox(choices=lambda _: self._names, tooltip="The column to plot and filter by.")
        )
        self.colour = CheckBox(
            text="Colour", tooltip="Colour the regions by this column. The bars are the legend."
        )
        self.histogram = Histogram()
        self.histogram.setToolTip("Drag the ends to keep only the regions between them.")
        self.low, self.high = (
            LineEdit(tooltip="Ends are included. Leave one empty to open it.") for _ in range(2)
        )
        for box, word in ((self.low, "from"), (self.high, "to")):
            box.native.setPlaceholderText(word)
            box.native.editingFinished.connect(self._typed)
        self.fill_holes = CheckBox(
            text="Fill holes", tooltip="Give each region the background that it encloses."
        )
        self.delete = button(
            "Delete others",
            "Delete the regions outside the range. Only the result's own columns make live filters.",
            delete_outside,
        )
        self.filters, self.status = Removable("filter", remove_filter), note()
        widgets = [row(self.column, self.colour), row(self.low, self.high, self.fill_holes, self.delete)]
        super().__init__(widgets=[*widgets, self.filters, self.status], labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.native.layout().insertWidget(1, self.histogram, 1)
        self.delete.visible = False
        self.is_dragging = False
        # Moves that pile up while the canvas redraws count as one.
        self._after_move = debounced(lambda: self.range_chosen.emit(True), 0)
        self.histogram.dragged.connect(self._dragged)
        self.histogram.released.connect(self._released)

    def show_column(self, measured: Measured | None, wanted: str, limits: tuple[float, float] | None) -> None:
        """`wanted` is the user's column, whose values may be yet to come."""
        names = [] if measured is None else measured.offered
        with quietly(self.column):
            if names != self._names:
                self._names = names
                self.column.reset_choices()
            if measured is not None:
                self.column.value = wanted if wanted in names else measured.column
        self.histogram.show_values(np.empty(0) if measured is None else measured.values, limits)
        self.show_ends(self.ends)

    def show_ends(self, ends: Ends) -> None:
        self.ends = ends
        self.histogram.show_range(*ends, enabled=bool(self._names))
        for box, end in zip((self.low, self.high), ends, strict=True):
            if not box.native.isModified():
                box.native.setText("" if end is None else f"{end:.12g}")

    def show_filters(self, keep: Sequence[Keep]) -> None:
        self.filters.show_lines({each.column: _in_words(each) for each in keep})

    def _dragged(self, low: float | None, high: float | None) -> None:
        self.is_dragging = True
        self.show_ends((low, high))
        self._after_move.start()

    def _released(self) -> None:
        self._after_move.stop()
        self.is_dragging = False
        self.range_chosen.emit(False)

    def _typed(self) -> None:
        boxes = self.low.native, self.high.native
        if not any(box.isModified() for box in boxes):
            return
        texts = [box.text().strip() for box in boxes]
        for box in boxes:
            box.setModified(False)
        try:
            typed = Keep.parse(f"pixels={texts[0]}:{texts[1]}")
        except ValueError:
            report_error(
                ValueError("A range is two numbers such as 0.5, the lower first. Either may be empty.")
            )
            self.show_ends(self.ends)
            return
        self.show_ends((typed.low, typed.high))
        self.range_chosen.emit(False)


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
