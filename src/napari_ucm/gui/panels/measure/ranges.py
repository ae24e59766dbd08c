"""One column: its histogram, the range to keep, and its colours on the canvas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Signal

from ....core.arrays import Array
from ....measure.filters import Keep
from ...layers.colours import colour_limits, palette, shades_of
from ...work.tasks import Delay, reported
from .. import controls as ui
from ..displays import CURVE, MARK, Plot
from ..subject import Aid
from .measuring import Measuring

BINS = 40
OPACITY = 0.7
OPEN = None, None  # the ends of a range that holds everything


def bin_edges(values: Array) -> Array:
    """Of finite values. Whole numbers get bins of a whole width, lest every other bar be short."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if values.dtype.kind != "f" or low == high:
        width = np.ceil((high - low + 1) / BINS)
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    return np.linspace(low, high, BINS + 1)


class Histogram(Plot):
    """An end of the range that is dragged beyond all bars is open, which is None."""

    dragged = Signal(object, object)
    released = Signal()

    def __init__(self) -> None:
        super().__init__(70)
        self._edges, self._whole, self._logarithmic = np.array([0.0, 1.0]), False, False
        self._range: list[float | None] = [None, None]
        self.setToolTip("Drag the ends to keep only the regions between them.")
        self.hideAxis("left")
        self._bars = pg.BarGraphItem(x0=[], x1=[], height=[], pen=None)
        pens = {"pen": pg.mkPen(MARK, width=3), "hoverPen": pg.mkPen(MARK, width=5)}
        self._band = pg.LinearRegionItem(brush=f"{MARK}12", movable=False, swapMode="block", **pens)
        self.ends = self._band.lines
        for item in (self._bars, self._band):
            self.addItem(item, ignoreBounds=True)
        for end, line in enumerate(self.ends):
            line.setMovable(True)
            line.addMarker("<|>", 0.5, 8)
            line.sigDragged.connect(lambda line, end=end: self._dragged(end, line.value()))
            line.sigPositionChangeFinished.connect(lambda _: self.released.emit())

    def show_values(self, values: Array, limits: tuple[float, float] | None) -> None:
        """With `limits`, the bars are the legend of the colours on the canvas."""
        finite = values[np.isfinite(values)] * 1
        self._whole = finite.dtype.kind != "f"
        # A few huge regions, such as a background, would squeeze all others into one bar.
        self._logarithmic = len(finite) > 0 and finite.min() > 0 and finite.max() > 30 * np.median(finite)
        placed = np.log10(finite) if self._logarithmic else finite
        self._edges = edges = bin_edges(placed)
        heights = np.sqrt(np.histogram(placed, edges)[0])  # so that a lone outlier shows
        middles = self._value_at((edges[:-1] + edges[1:]) / 2)
        colours = [CURVE] * len(heights)
        if limits is not None:
            colours = (255 * palette()[shades_of(middles, limits)]).astype(int).tolist()
        brushes = list(map(pg.mkBrush, colours))
        self._bars.setOpts(x0=edges[:-1], x1=edges[1:], height=heights, brushes=brushes)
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


def _in_words(keep: Keep) -> str:
    low, high = (None if end is None else f"{end:.12g}" for end in (keep.low, keep.high))
    if low is None or high is None:
        return f"Keep {keep.column} " + (f"≥ {low}" if low else f"≤ {high}" if high else "not missing")
    return f"Keep {keep.column} " + (f"= {low}" if low == high else f"from {low} to {high}")


class Removable(ui.Column):
    """A line of text for each of some named things, with a button that removes it."""

    def __init__(self, noun: str, remove: Callable[[str], None]) -> None:
        super().__init__()
        self._noun, self._remove, self._names, self.visible = noun, remove, list[str](), False

    def show_lines(self, texts: dict[str, str]) -> None:
        """A line stays while only its text changes, as when a range is dragged."""
        if list(texts) != self._names:
            self._names = list(texts)
            self.refill([self._line(name) for name in texts])
        for line, text in zip(self, texts.values(), strict=True):
            line[0].value = text

    def _line(self, name: str) -> Any:
        remove = ui.button("×", f"Remove this {self._noun}.", partial(self._remove, name))
        remove.native.setFixedSize(22, 18)
        return ui.row(ui.Note(), remove)


class Ranges(ui.Column):
    """The range is a filter of a live result. Of other regions or columns, it only chooses what to delete.

    The `colours` are a layer under the labels and their outlines. The labels are transparent meanwhile.
    """

    def __init__(self, viewer: Any, measuring: Measuring) -> None:
        self._measuring, self._is_dragging, self._opacity = measuring, False, OPACITY
        self.ends: tuple[float | None, float | None] = OPEN
        self.offered: list[str] = []
        self.colours = Aid(viewer, "colours", above=False, colormap=palette(), opacity=OPACITY)
        self.column = ui.choice(lambda _: self.offered, "The column to plot and filter by.", self.plot)
        self.colour = ui.check("Colour", "Colour the regions as the bars are.", self.show_column)
        self.histogram, self.status = Histogram(), ui.Note()
        tip = "Ends are included. Leave one empty to open it."
        self.low, self.high = ui.line(tip, "from"), ui.line(tip, "to")
        tip = "Give each region the background that it encloses."
        self.fill_holes = ui.check("Fill holes", tip, lambda: self._filter(self._keep))
        tip = "Delete the regions outside the range. Only the result's own columns make live filters."
        self.delete = ui.button("Delete others", tip, self._delete_outside)
        self.filters = Removable("filter", partial(self._set_range, ends=OPEN))
        ends = ui.row(self.low, self.high, self.fill_holes, self.delete)
        super().__init__(ui.row(self.column, self.colour), self.histogram, ends, self.filters, self.status)
        for box in (self.low, self.high):
            box.native.editingFinished.connect(reported(self._typed))
        # Moves that pile up while the canvas redraws count as one.
        self._after_move = Delay(reported(self._use_range), 0)
        self.histogram.dragged.connect(self._dragged)
        self.histogram.released.connect(reported(self._finish_range))

    def plot(self, column: str) -> None:
        self._measuring.column = column
        self._show_ends(OPEN)
        self._measuring.update()

    def show_column(self) -> None:
        subject, measured, limits = self._measuring.subject, self._measuring.measured, None
        if subject is None or not self.colour.value or subject.layer is not self.colours.labels:
            self.stop_colouring()
        if measured is None:
            self.colours.blank()
        elif subject is not None and self.colour.value:
            if self.colours.labels is None:
                self._opacity, subject.layer.opacity = subject.layer.opacity, 0
            limits = colour_limits(values := measured.table[measured.column].to_numpy())
            ids, shades = measured.table["index"].to_numpy(), shades_of(values, limits)
            self.colours.show_shades(subject.layer, measured.place, ids, shades)
            if not self.colours.layer.name.startswith(name := f"{measured.column} colours"):
                self.colours.layer.name = name
        self.offered = [] if measured is None else measured.offered
        ui.refill(self.column, self._measuring.column, measured and measured.column)
        self.histogram.show_values(np.empty(0) if measured is None else measured.values, limits)
        self._show_ends(self.ends)
        self.show_filters()

    def stop_colouring(self) -> None:
        if (labels := self.colours.labels) is not None:
            labels.opacity = labels.opacity or self._opacity
            self.colours.remove()

    def show_filters(self) -> None:
        keep, measured, subject = self._keep, self._measuring.measured, self._measuring.subject
        self.filters.show_lines({each.column: _in_words(each) for each in keep})
        ui.put(self.fill_holes, subject is not None and subject.work.fill_holes)
        self.fill_holes.visible = self._is_live
        self.delete.visible = subject is not None and not self._is_live
        if self._is_live and not self._is_dragging:
            self._show_ends(next(((k.low, k.high) for k in keep if k.column == self.column.value), OPEN))
        if measured is None:
            waiting = "Measuring…" if subject else "Segment an image, or choose a labels layer."
            self.status.value = self._measuring.problem or waiting
        else:
            count, others = len(measured.table), 0 if self._is_live else len(self._outside())
            text = f"{count:,} of {len(measured.values):,} regions kept" if keep else f"{count:,} regions"
            self.status.value = f"{text}, {others:,} outside the range" if others else text

    @property
    def _keep(self) -> Sequence[Keep]:
        return self._measuring.subject.work.keep if self._measuring.subject else ()

    @property
    def _is_live(self) -> bool:
        """Whether the plotted column is one that the result itself can be filtered by."""
        subject = self._measuring.subject
        return bool(subject and subject.view) and not self._measuring.is_foreign(self.column.value or "")

    def _show_ends(self, ends: tuple[float | None, float | None]) -> None:
        self.ends = ends
        self.histogram.show_range(*ends, enabled=bool(self.offered))
        for box, end in zip((self.low, self.high), ends, strict=True):
            if not box.native.isModified():
                box.native.setText("" if end is None else f"{end:.12g}")

    def _dragged(self, low: float | None, high: float | None) -> None:
        self._is_dragging = True
        self._show_ends((low, high))
        self._after_move.start()

    def _typed(self) -> None:
        boxes = self.low.native, self.high.native
        if not any(box.isModified() for box in boxes):
            return
        for box in boxes:
            box.setModified(False)
        try:
            typed = Keep.parse(f"pixels={self.low.value.strip()}:{self.high.value.strip()}")
        except ValueError:
            self._show_ends(self.ends)
            raise ValueError("A range is two numbers, the lower first. Either may be empty.") from None
        self._show_ends((typed.low, typed.high))
        self._finish_range()

    def _finish_range(self) -> None:
        self._after_move.stop()
        self._is_dragging = False
        self._use_range()
        self._measuring.require_subject().work.end_step()

    def _use_range(self) -> None:
        if self.column.value is not None and self._is_live:
            self._set_range(self.column.value, self.ends, stroke=True)
        else:
            self.show_filters()

    def _set_range(self, column: str, ends: tuple[Any, Any], stroke: bool = False) -> None:
        keep = list(self._keep)
        place = next((place for place, each in enumerate(keep) if each.column == column), len(keep))
        keep[place : place + 1] = [] if ends == OPEN else [Keep(column, *ends)]
        self._filter(keep, stroke)

    def _filter(self, keep: Sequence[Keep], stroke: bool = False) -> None:
        try:
            if view := self._measuring.require_subject().view:
                view.filter(keep, self.fill_holes.value, stroke)
        except ValueError:
            self.show_filters()
            raise

    def _outside(self) -> Array:
        if (measured := self._measuring.measured) is None or self.ends == OPEN:
            return np.empty(0, np.int64)
        passes = Keep("index", *self.ends).passes(measured.table[measured.column].to_numpy())
        return measured.table["index"].to_numpy()[~passes]

    def _delete_outside(self) -> None:
        if not len(ids := self._outside()):
            raise ValueError("No region is outside the range. Drag the ends of the histogram first.")
        self._measuring.require_subject().delete(ids)
