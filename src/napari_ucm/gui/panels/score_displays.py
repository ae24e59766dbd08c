"""What shows scores: the plot, the table, the menu of truths and the layer of errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import Table
from napari.layers import Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from psygnal import Signal
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QSizePolicy,
    QStyledItemDelegate,
)

from ...core.arrays import Array
from ...core.runs import Window, slices, whole
from ...image.axes import Frame
from ...metrics.figures import FALSE, MERGED, MISSED, SPLIT, iso_f
from ...metrics.measures import HIGHER, LOWER, MEASURES
from ..layers.geometry import geometry_of
from ..layers.live import LiveArray, insert_quietly, read_frames, read_only_labels, remove_later, set_visible
from .controls import TickMenu
from .scoring import Curve, LiveScores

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
        self.setMinimumSize(160, 90)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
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


ARROWS = {HIGHER: "↑", LOWER: "↓"}
COLUMNS = (
    ("covering", "pri", "object_f1", "boundary_f", "boundary_precision", "boundary_recall", "regions"),
    ("vi", "vi_split", "vi_merge", "rand_error", "gce", "lce", "size_variation"),
)


class TruthMenu(TickMenu):
    """Ticks any number of layers, in the height of one row."""

    def __init__(self) -> None:
        self._layers: list[Layer] = []
        super().__init__(
            lambda: [(layer.name, layer) for layer in reversed(self._layers)],  # as in the layer list
            tooltip="Tick the layers that hold ground truth, one for each person.",
        )
        self.ticked.connect(lambda: self.offer(self._layers, self.chosen))

    def offer(self, layers: Sequence[Layer], chosen: Sequence[Layer]) -> None:
        self._layers, self.chosen = list(layers), [layer for layer in layers if layer in chosen]
        names, self.enabled = [layer.name for layer in self.chosen], bool(layers)
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        self.text = (names[0] + more).replace("&", "&&") if names else "Choose…"


class ScoreTable(Table):
    """Two columns of measures, each with an arrow that points to better."""

    clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__([[""] * 4] * len(COLUMNS[0]), name="scores")
        table = self.native
        for header in (table.horizontalHeader(), table.verticalHeader()):
            header.hide()
            header.setMinimumSectionSize(8)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        for column in (1, 3):
            table.horizontalHeader().setSectionResizeMode(column, QHeaderView.ResizeMode.Fixed)
            table.setColumnWidth(column, table.fontMetrics().horizontalAdvance("0000000"))
        table.setFixedHeight(len(COLUMNS[0]) * (table.fontMetrics().height() + 2) + 4)
        table.setItemDelegate(QStyledItemDelegate(table))  # magicgui's would show 0.076 as 7.600e-02
        table.setShowGrid(False)
        table.setWordWrap(False)
        table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        table.cellClicked.connect(lambda row, column: self.clicked.emit(COLUMNS[column // 2][row]))
        self._cells: dict[str, Any] = {}
        for side, names in enumerate(COLUMNS):
            for row, name in enumerate(names):
                title, self._cells[name] = table.item(row, 2 * side), table.item(row, 2 * side + 1)
                title.setText("   Regions")
                if measure := MEASURES.get(name):
                    title.setText(f"{ARROWS.get(measure.better, '  ')} {measure.title}")
                    better = f" {measure.direction.title()} is better." if measure.better else ""
                    for cell in (title, self._cells[name]):
                        cell.setToolTip(f"{measure.meaning}{better} Click to plot it.")

    def show_values(self, values: dict[str, float], pending: bool) -> None:
        for name, cell in self._cells.items():
            form = "d" if name == "regions" else ".3f"
            cell.setText(format(values[name], form) if name in values else "…" if pending else "–")

    def text_of(self, name: str) -> str:
        return self._cells[name].text()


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
        layout = None if model.result is None or model.pictured is None else model.scored.axes.frame_layout
        wanted = () if layout is None else (model.result, layout.shape, layout.frame_axes)
        if wanted != self._made_for:
            old, self.layer, self._made_for = self.layer, None, wanted
            if old is not None:
                remove_later(model.viewer.layers, old)
        if self.layer is not None:
            if self._was_blank and model.picture is not None:
                set_visible([self.layer], True)  # a folder's next image hides it
            self.layer.refresh(extent=False)
        elif model.picture is not None:
            self._add()
        self._was_blank = model.picture is None

    def _add(self) -> None:
        model, layout = self._model, self._model.scored.axes.frame_layout

        def draw(frame: Frame, window: Window) -> Array:
            is_current = self.layer is not None and self.layer.data is data and frame == model.frame
            if model.picture is None or not is_current:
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
        insert_quietly(model.viewer.layers, len(model.viewer.layers), self.layer)
