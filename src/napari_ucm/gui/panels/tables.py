"""What the short lists in the dock have in common."""

import html
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from ..work.tasks import report_error

Role = Qt.ItemDataRole
NO_PARENT = QModelIndex()


def short_table(model: QAbstractTableModel, rows: int, widths: list[int | None]) -> QTableView:
    """It shows this many rows, all of one height, so that Qt measures none. A width of None stretches."""
    table = QTableView()
    model.setParent(table)
    table.setModel(model)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # keys stay with the canvas
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.setStyleSheet("QHeaderView::section { padding: 1px 4px; }")
    side, top, height = table.verticalHeader(), table.horizontalHeader(), table.fontMetrics().height() + 6
    side.hide()
    side.setMinimumSectionSize(height)
    side.setDefaultSectionSize(height)
    side.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    top.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    top.setHighlightSections(False)
    top.setFixedHeight(height)
    for column, width in enumerate(widths):
        top.setSectionResizeMode(
            column, QHeaderView.ResizeMode.Stretch if width is None else QHeaderView.ResizeMode.Fixed
        )
        if width is not None:
            top.resizeSection(column, width)
    table.setFixedHeight((rows + 1) * height + 4)
    return table


def show_row(table: QTableView, row: int | None) -> None:
    if row is None or row < 0:
        table.clearSelection()
    else:
        table.selectRow(row)
        table.scrollTo(table.model().index(row, 0))


def tick(is_on: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if is_on else Qt.CheckState.Unchecked


def is_ticked(value: Any) -> bool:
    return Qt.CheckState(value) == Qt.CheckState.Checked


def as_tip(text: str) -> str:
    """Qt would read a name in a tooltip as markup."""
    return f"<span>{html.escape(text)}</span>"


def reported(action: Callable[..., object]) -> Callable[..., None]:
    """For Qt to call. Bad input becomes a message."""

    def act(*arguments: Any) -> None:
        try:
            action(*arguments)
        except (ValueError, OSError) as error:
            report_error(error)

    return act
