"""A score against the threshold, or two scores against each other."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QSize, Qt, Signal

from ....core.arrays import Array
from ....metrics.figures import iso_f
from ....metrics.measures import MEASURES
from .jobs import Curve

CURVE, MARK = "#3d9be9", "#f28e2b"  # both read well on dark and on light
AXIS_TITLES = {"boundary_precision": "Precision", "boundary_recall": "Recall"}


class ScorePlot(pg.PlotWidget):
    """Plots one measure against the threshold, or the second of two against the first."""

    picked = Signal(float)

    def __init__(self) -> None:
        super().__init__(enableMenu=False, background=None)
        self._curve: Curve | None = None
        self._measures: tuple[str, ...] = ()
        self._logarithmic, self._points = False, np.empty((2, 0))
        self.setMinimumSize(160, 110)
        self.setMouseEnabled(False, False)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.hideButtons()
        lines = np.hstack([np.column_stack([iso_f(f), [np.nan] * 2]) for f in np.arange(1, 10) / 10])
        self._iso_f = pg.PlotCurveItem(*lines, connect="finite", pen=pg.mkPen(128, 128, 128, 60))
        self._line = pg.PlotCurveItem(pen=pg.mkPen(CURVE, width=2), antialias=True)
        self._level = pg.InfiniteLine(pen=pg.mkPen(MARK))
        self._people_line = pg.InfiniteLine(angle=0, label="people", labelOpts={"position": 0.9})
        self._people = pg.ScatterPlotItem(symbol="d", size=10, pen=None)
        self._mark = pg.ScatterPlotItem(size=9, pen=None, brush=MARK)
        for item in (self._iso_f, self._people_line, self._line, self._level, self._people, self._mark):
            self.addItem(item, ignoreBounds=True)
        self._message = pg.TextItem(anchor=(0.5, 0.5))
        self._message.setParentItem(self.getViewBox())
        self.getViewBox().sigResized.connect(self._centre_message)
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)

    def sizeHint(self) -> QSize:
        return QSize(300, 130)

    def set_text_colour(self, colour: str) -> None:
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(colour)
            self.getAxis(side).setTextPen(colour)
        self._people.setBrush(colour)
        self._message.setColor(colour)
        self._people_line.setPen(pg.mkPen(colour, style=Qt.PenStyle.DashLine))
        self._people_line.label.setColor(colour)

    def show_curve(self, measures: tuple[str, ...], curve: Curve | None) -> None:
        self._measures, self._curve, self._logarithmic = measures, curve, False
        for side, name in zip(("bottom", "left"), measures, strict=False):
            self.setLabel(side, AXIS_TITLES.get(name, MEASURES[name].title))
        for side in ("bottom", "left"):
            self.getAxis(side).showLabel(
                len(measures) == 2
            )  # else the plot's name says it, and space is short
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
        self._people.setData(
            pos=[[people[name] for name in measures]] if people and len(measures) == 2 else []
        )
        self._people_line.setVisible(bool(people) and len(measures) == 1)
        self._people_line.setValue(people.get(measures[0], 0))
        x, y = np.array([[0, 1], [0, 1]]) if curve is None or is_precision_recall else self._points
        # VI climbs to many bits at both ends, which would flatten the valley that matters.
        top = max(
            min(y.max(), max(1, 3 * y.min())) if len(measures) == 1 else y.max(), people.get(measures[-1], 0)
        )
        self.setRange(xRange=(x.min(), x.max()), yRange=(0, top or 1), padding=0.04)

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

    def say(self, text: str) -> None:
        """In the middle of the plot, so that no control moves when work starts or ends."""
        self._message.setText(text)

    def _centre_message(self, box: Any) -> None:
        self._message.setPos(box.rect().center())

    def _x_of(self, thresholds: Array) -> Array:
        if not self._logarithmic or self._curve is None:
            return thresholds
        plotted = self._curve.levels.thresholds
        return np.log10(np.maximum(thresholds, plotted[plotted > 0][0]))

    def mousePressEvent(self, event: Any) -> None:
        if self._curve is None or not event.buttons() & Qt.MouseButton.LeftButton:
            return
        box = self.getViewBox()
        at = box.mapSceneToView(self.mapToScene(event.position().toPoint()))
        pixels_away = (self._points.T - (at.x(), at.y())) / box.viewPixelSize()
        nearest = np.linalg.norm(pixels_away[:, : len(self._measures)], axis=1).argmin()
        self.picked.emit(float(self._curve.levels.thresholds[nearest]))

    mouseMoveEvent = mousePressEvent

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # so that the dock scrolls
