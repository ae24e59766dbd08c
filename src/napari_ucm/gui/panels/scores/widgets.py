"""The panel's two controls of its own: a menu of truths, and the table of scores."""

from collections.abc import Sequence
from typing import Any

from magicgui.widgets import PushButton, Table
from napari.layers import Labels
from psygnal import Signal
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractItemView,
    QCheckBox,
    QHeaderView,
    QMenu,
    QSizePolicy,
    QStyledItemDelegate,
    QWidgetAction,
)

from ....metrics.measures import HIGHER, LOWER, MEASURES

ARROWS = {HIGHER: "↑", LOWER: "↓"}
COLUMNS = (
    ("covering", "pri", "object_f1", "boundary_f", "boundary_precision", "boundary_recall", "regions"),
    ("vi", "vi_split", "vi_merge", "rand_error", "gce", "lce", "size_variation"),
)


def _literal(name: str) -> str:
    return name.replace("&", "&&")  # in a button, & marks a shortcut


class TruthMenu(PushButton):
    """Ticks any number of layers, in the height of one row."""

    ticked = Signal()  # by the user

    def __init__(self) -> None:
        super().__init__(
            name="truth",
            tooltip="Tick the labels layers that hold ground truth, one for each person.",
        )
        self.chosen: list[Labels] = []
        self._layers: list[Labels] = []
        self.menu = QMenu(self.native)
        self.menu.aboutToShow.connect(self._fill)
        self.native.setMenu(self.menu)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.native.setStyleSheet("QPushButton { text-align: left; padding-left: 10px; }")

    def offer(self, layers: Sequence[Labels], chosen: Sequence[Labels]) -> None:
        self._layers, self.chosen = list(layers), [layer for layer in layers if layer in chosen]
        names, self.enabled = [layer.name for layer in self.chosen], bool(layers)
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        self.text = _literal(names[0] + more) if names else "Choose…"

    def _fill(self) -> None:
        self.menu.clear()
        for layer in reversed(self._layers):  # as in the layer list
            box, action = QCheckBox(_literal(layer.name)), QWidgetAction(self.menu)
            box.setChecked(layer in self.chosen)
            box.setStyleSheet("QCheckBox { padding: 4px 10px; }")
            box.toggled.connect(lambda on, layer=layer: self._tick(layer, on))
            action.setDefaultWidget(box)
            self.menu.addAction(action)

    def _tick(self, layer: Labels, on: bool) -> None:
        self.offer(self._layers, [other for other in self.chosen if other is not layer] + [layer] * on)
        self.ticked.emit()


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
