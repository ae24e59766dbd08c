"""What shows scores: the plot, the table, and the menu of truths."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.layers import Layer
from psygnal import Signal
from qtpy.QtCore import Qt

from ...core.arrays import Array
from ...metrics.figures import iso_f
from ...metrics.measures import HIGHER, LOWER, MEASURES
from ..layers.geometry import TRUTH_OF
from ..layers.owner import may_hold_labels
from .controls import TickMenu
from .displays import CURVE, MARK, Cell, ListTable, Plot
from .scoring import Curve

AXIS_TITLES = {"boundary_precision": "Precision", "boundary_recall": "Recall"}
ARROWS = {HIGHER: "↑", LOWER: "↓"}
COLUMNS = (
    ("covering", "pri", "object_f1", "boundary_f", "boundary_precision", "boundary_recall", "regions"),
    ("vi", "vi_split", "vi_merge", "rand_error", "gce", "lce", "size_variation"),
)
TRUTH_NAME = re.compile(r"truth|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


class ScorePlot(Plot):
    """Plots one measure against the threshold, or the second of two against the first."""

    picked = Signal(float)

    def __init__(self) -> None:
        super().__init__(90)
        self._curve: Curve | None = None
        self._measures: tuple[str, ...] = ()
        self._logarithmic, self._points = False, np.empty((2, 0))
        self.setCursor(Qt.CursorShape.CrossCursor)
        lines = np.hstack([np.column_stack([iso_f(f), [np.nan] * 2]) for f in np.arange(1, 10) / 10])
        self._iso_f = pg.PlotCurveItem(*lines, connect="finite", pen=pg.mkPen(128, 128, 128, 60))
        self._line = pg.PlotCurveItem(pen=pg.mkPen(CURVE, width=2), antialias=True)
        self._level = pg.InfiniteLine(pen=pg.mkPen(MARK))
        self._people_line = pg.InfiniteLine(angle=0, label="people", labelOpts={"position": 0.9})
        self._people = pg.ScatterPlotItem(symbol="d", size=10, pen=None)
        self._mark = pg.ScatterPlotItem(size=9, pen=None, brush=MARK)
        for item in (self._iso_f, self._people_line, self._line, self._level, self._people, self._mark):
            self.addItem(item, ignoreBounds=True)
        self.message = pg.TextItem(anchor=(0.5, 0.5))  # inside, so that no control moves when work starts
        self.message.setParentItem(self.getViewBox())
        self.getViewBox().sigResized.connect(lambda box: self.message.setPos(box.rect().center()))
        self.setToolTip("Orange is the current result. Click or drag to move the slider there.")

    def set_ink(self, colour: Any) -> None:
        super().set_ink(colour)
        self._people.setBrush(colour)
        self.message.setColor(colour)
        self._people_line.setPen(pg.mkPen(colour, style=Qt.PenStyle.DashLine))
        self._people_line.label.setColor(colour)

    def show_curve(self, measures: tuple[str, ...], curve: Curve | None) -> None:
        if measures == self._measures and curve is self._curve:
            return
        self._measures, self._curve, self._logarithmic = measures, curve, False
        for side, name in zip(("bottom", "left"), measures, strict=False):
            self.setLabel(side, AXIS_TITLES.get(name, MEASURES[name].title))
        for side in ("bottom", "left"):
            self.getAxis(side).showLabel(len(measures) == 2)  # else the plot's name says it
        self._points, people = np.empty((2, 0)), {} if curve is None else curve.people
        if curve is not None:
            thresholds = curve.levels.thresholds
            # Heights such as volumes have a long tail, which would squeeze the curve into a corner.
            self._logarithmic = len(measures) == 1 and 0 < np.median(thresholds) < 0.02 * thresholds[-1]
            self._points = np.array([self._x_of(thresholds), *(curve.values[name] for name in measures)][-2:])
        self.getAxis("bottom").setLogMode(self._logarithmic)
        self._line.setData(*self._points)
        is_precision_recall = measures[0] == "boundary_recall" and len(measures) == 2
        self._iso_f.setVisible(is_precision_recall)
        self._people.setData(pos=[list(map(people.get, measures))] if people and len(measures) == 2 else [])
        self._people_line.setVisible(bool(people) and len(measures) == 1)
        self._people_line.setValue(people.get(measures[0], 0))
        x, y = np.array([[0, 1], [0, 1]]) if curve is None or is_precision_recall else self._points
        # VI climbs to many bits at both ends, which would flatten the valley that matters.
        top = min(y.max(), max(1, 3 * y.min())) if len(measures) == 1 else y.max()
        top = max(top, people.get(measures[-1], 0)) or 1
        self.setRange(xRange=(x.min(), x.max()), yRange=(0, top), padding=0.04)

    def mark(self, threshold: float | None, values: dict[str, float]) -> None:
        """The slider's level, and the result's own scores."""
        over_threshold = threshold is not None and self._curve is not None and len(self._measures) == 1
        self._level.setVisible(over_threshold)
        point = [values.get(name) for name in self._measures]
        if over_threshold:
            x = float(np.clip(self._x_of(np.array(threshold)), *self._points[0, [0, -1]]))
            self._level.setValue(x)
            point.insert(0, x)
        self._mark.setData(pos=[point] if len(point) == 2 and None not in point else [])

    def _x_of(self, thresholds: Array) -> Array:
        if not self._logarithmic or self._curve is None:
            return thresholds
        plotted = self._curve.levels.thresholds
        return np.log10(np.maximum(thresholds, plotted[plotted > 0][0]))

    def mousePressEvent(self, event: Any) -> None:
        if self._curve is not None and event.buttons() & Qt.MouseButton.LeftButton:
            away = self.offsets(event, self._points.T)[:, : len(self._measures)]
            self.picked.emit(float(self._curve.levels.thresholds[np.linalg.norm(away, axis=1).argmin()]))

    mouseMoveEvent = mousePressEvent


class ScoreTable(ListTable):
    """Two columns of measures, each with an arrow that points to better. A click calls `plot` with one."""

    def __init__(self, plot: Callable[[str], object]) -> None:
        super().__init__({"left": None, "its value": 52, "right": None, "value": 52}, len(COLUMNS[0]), 2)
        self.horizontalHeader().hide()
        self.setMaximumHeight(self.minimumHeight())
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.clicked.connect(lambda index: plot(COLUMNS[index.column() // 2][index.row()]))

    def show_values(self, values: dict[str, float], pending: bool) -> None:
        self._values, self._missing = values, "…" if pending else "–"
        self.show_rows(len(COLUMNS[0]), lambda row: self._pair(0, row) + self._pair(1, row))

    def text_of(self, name: str) -> str:
        form = "d" if name == "regions" else ".3f"
        return format(self._values[name], form) if name in self._values else self._missing

    def _pair(self, side: int, row: int) -> list[Cell]:
        title, tip = "   Regions", ""
        if measure := MEASURES.get(name := COLUMNS[side][row]):
            better = f" {measure.direction.title()} is better." if measure.better else ""
            title = f"{ARROWS.get(measure.better, '  ')} {measure.title}"
            tip = f"{measure.meaning}{better} Click to plot it."
        return [Cell(title, tip), Cell(self.text_of(name), tip)]


class TruthMenu(TickMenu):
    """Ticks any number of the user's layers, but for those that are `barred`, in the height of one row."""

    def __init__(self, viewer: Any, barred: Callable[[Layer], bool]) -> None:
        self._layers, self._barred, self._is_users_choice = viewer.layers, barred, False
        super().__init__(
            lambda: [(layer.name, layer) for layer in reversed(self._offered())],  # as in the layer list
            "Tick the layers that hold ground truth, one for each person.",
        )
        self.ticked.connect(lambda: setattr(self, "_is_users_choice", True))

    def choose(self, layers: Sequence[Layer]) -> None:
        self.chosen, self._is_users_choice = list(layers), bool(layers)

    def update(self, suits: Callable[[Layer], bool]) -> None:
        """Until the user ticks others, the truth is the top layer named so, with its image's people."""
        offered = self._offered()
        self.chosen = [layer for layer in offered if layer in self.chosen]
        self._is_users_choice &= bool(self.chosen)
        named = [one for one in offered if TRUTH_OF in one.metadata or TRUTH_NAME.search(one.name)]
        if not self._is_users_choice and (named := list(filter(suits, named))):
            image = named[-1].metadata.get(TRUTH_OF)
            people = [one for one in named if image and one.metadata.get(TRUTH_OF) == image]
            self.chosen = people or named[-1:]
        self.enabled = bool(offered)
        more = f" and {len(self.chosen) - 1} more" if len(self.chosen) > 1 else ""
        self.text = (self.chosen[0].name + more).replace("&", "&&") if self.chosen else "Choose…"

    def _offered(self) -> list[Layer]:
        return [layer for layer in self._layers if may_hold_labels(layer) and not self._barred(layer)]
