"""What the panels' lists and plots have in common."""

import html
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QAbstractTableModel, QEvent, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QTableView

from ...core.arrays import Array
from ..work.tasks import reported

Role = Qt.ItemDataRole
NO_PARENT = QModelIndex()
CURVE, MARK = "#3d9be9", "#f28e2b"  # both read well on dark and on light


class Cell(NamedTuple):
    """If the user may change it, `edit` gets the new tick, or else the text that was typed."""

    text: str = ""
    tip: str = ""
    edit: Callable[[Any], object] | None = None
    tick: bool | None = None
    rgb: Sequence[int] | None = None
    is_number: bool = False


class _Cells(QAbstractTableModel):
    """It has `count` rows of `cells`, and a column for each of its `titles`."""

    count = 0
    titles: Sequence[str] = ()
    cells: Callable[[int], Sequence[Cell]]

    def rowCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else self.count

    def columnCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.titles)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole
        return self.titles[section] if is_title and section < len(self.titles) else None

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        if not index.isValid() or (cell := self.cells(index.row())[index.column()]).edit is None:
            return super().flags(index)
        change = Qt.ItemFlag.ItemIsEditable if cell.tick is None else Qt.ItemFlag.ItemIsUserCheckable
        return super().flags(index) | change

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        cell = self.cells(index.row())[index.column()]
        if role == Role.CheckStateRole and cell.tick is not None:
            return Qt.CheckState.Checked if cell.tick else Qt.CheckState.Unchecked
        if role == Role.DecorationRole and cell.rgb is not None:
            return QColor(*cell.rgb)
        if role == Role.ToolTipRole and cell.tip:
            return f"<span>{html.escape(cell.tip)}</span>"  # Qt would read a name as markup
        if role == Role.TextAlignmentRole and cell.is_number:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return cell.text if role in (Role.DisplayRole, Role.EditRole) else None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        if edit := self.cells(index.row())[index.column()].edit:
            reported(edit)(value if role == Role.EditRole else Qt.CheckState(value) == Qt.CheckState.Checked)
        return True


class ListTable(QTableView):
    """At least `rows` high, with its titles. A width of None stretches.

    Only the rows in view are made. All have one height, so that Qt measures none.
    """

    def __init__(self, widths: Mapping[str, int | None], rows: int, padding: int = 6) -> None:
        super().__init__()
        self.rows = _Cells(self)
        self.rows.titles = list(widths)
        self.setModel(self.rows)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setWordWrap(False)
        side, height = self.verticalHeader(), self.fontMetrics().height() + padding
        side.hide()
        side.setMinimumSectionSize(height)
        side.setDefaultSectionSize(height)
        side.setSectionResizeMode(side.ResizeMode.Fixed)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # keys stay with the canvas
        self.setShowGrid(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setStyleSheet("QHeaderView::section { padding: 1px 4px; }")
        self.setMinimumHeight(rows * height + 4)
        top = self.horizontalHeader()
        top.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        top.setHighlightSections(False)
        top.setFixedHeight(height)
        for column, width in enumerate(widths.values()):
            top.setSectionResizeMode(column, top.ResizeMode.Fixed if width else top.ResizeMode.Stretch)
            top.resizeSection(column, width or 0)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def show_rows(self, count: int, cells: Callable[[int], Sequence[Cell]], titles: Any = None) -> None:
        """With the same rows and columns as before there is no reset, which would close a cell's editor."""
        if is_reset := count != self.rows.count or titles is not None:
            self.rows.beginResetModel()
        self.rows.count, self.rows.cells = count, lru_cache(256)(cells)
        self.rows.titles = self.rows.titles if titles is None else titles
        if is_reset:
            self.rows.endResetModel()
        else:
            self.viewport().update()

    def select(self, row: int) -> None:
        """None, if it is negative."""
        if row < 0:
            self.clearSelection()
        else:
            self.selectRow(row)
            self.scrollTo(self.rows.index(row, 0))


class Plot(pg.PlotWidget):
    """It neither pans nor zooms, and its axes have the colour of the theme's text."""

    def __init__(self, height: int) -> None:
        super().__init__(enableMenu=False, background=None)
        self.setMinimumSize(160, height)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def changeEvent(self, event: Any) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and self.__dict__.get("plotItem") is not None:
            self.set_ink(self.palette().text().color())

    def set_ink(self, colour: QColor) -> None:
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(colour)
            self.getAxis(side).setTextPen(colour)

    def offsets(self, event: Any, points: Array) -> Array:
        """From the mouse to (n, 2) points of the plot, in screen pixels."""
        box = self.getViewBox()
        at = box.mapSceneToView(self.mapToScene(event.position().toPoint()))
        return np.subtract(points, (at.x(), at.y())) / box.viewPixelSize()

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # so that the dock scrolls
