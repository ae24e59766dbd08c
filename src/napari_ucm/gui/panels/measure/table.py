"""A sortable table of regions. Only the cells on screen are ever formatted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QSize,
    Qt,
    Signal,
)
from qtpy.QtGui import QGuiApplication, QKeySequence
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from ....core.arrays import Array
from ....core.runs import runs

if TYPE_CHECKING:
    import pandas as pd

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROOT = QModelIndex()


def text_of(value: Any) -> str:
    """Five significant digits, or all that stand before the point."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return str(value)
    return "" if np.isnan(value) else f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.5g}"


class RegionModel(QAbstractTableModel):
    """Shows the rows `order` of a table whose column `index` is ascending."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        self.names: list[str] = []
        self.columns: list[Array] = []
        self.ids: Array = np.empty(0, np.int64)
        self.order: Array = np.empty(0, np.int64)
        self.sorted_by, self.descending = "index", False

    def show(self, table: "pd.DataFrame | None") -> None:
        self.beginResetModel()
        columns = {} if table is None else {str(name): values.to_numpy() for name, values in table.items()}
        self.names, self.columns = list(columns), list(columns.values())
        self.ids = columns.get("index", self.ids[:0])
        self._put_in_order()
        self.endResetModel()

    def sort_by(self, name: str, descending: bool) -> None:
        self.beginResetModel()
        self.sorted_by, self.descending = name, descending
        self._put_in_order()
        self.endResetModel()

    def _put_in_order(self) -> None:
        """Equal values keep the order of their ids, and missing ones come last."""
        values = self.columns[self.names.index(self.sorted_by)] if self.sorted_by in self.names else self.ids
        if values.dtype.kind not in "if":
            values = np.unique(values, return_inverse=True)[1]
        self.order = np.argsort(-values if self.descending else values, kind="stable")

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.order)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.names)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        values = self.columns[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return text_of(values[self.order[index.row()]])
        return _RIGHT if role == Qt.ItemDataRole.TextAlignmentRole and values.dtype.kind != "O" else None

    def headerData(self, section: int, orientation: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        named = orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return self.names[section] if named and section < len(self.names) else None


class _Header(QHeaderView):
    """Qt's own asks the model about every selected row before it paints a title."""

    def __init__(self, parent: Any) -> None:
        super().__init__(Qt.Orientation.Horizontal, parent)
        self.setSectionsClickable(True)
        self.setSortIndicatorShown(True)
        self.setSortIndicator(0, Qt.SortOrder.AscendingOrder)

    def setSelectionModel(self, model: Any) -> None:
        super().setSelectionModel(QItemSelectionModel(model.model(), self))


class RegionTable(QTableView):
    """The selection is kept by id, so it outlasts sorting and new values."""

    picked = Signal()  # by the user

    def __init__(self) -> None:
        super().__init__()
        self.rows, self._chosen, self._is_showing = RegionModel(self), np.empty(0, np.int64), False
        self.setHorizontalHeader(_Header(self))
        self.setModel(self.rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setMinimumHeight(130)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().sortIndicatorChanged.connect(self._sort)
        self.selectionModel().selectionChanged.connect(self._selection_changed)

    def sizeHint(self) -> QSize:
        return QSize(600, 170)

    @property
    def chosen(self) -> list[int]:
        """The ids of the selected rows."""
        return np.intersect1d(self._chosen, self.rows.ids).tolist()

    def show_table(self, table: "pd.DataFrame | None") -> None:
        names, header = self.rows.names, self.horizontalHeader()
        self.rows.show(table)
        if self.rows.names != names:
            for place, name in enumerate(self.rows.names):
                self.setColumnWidth(place, self.fontMetrics().horizontalAdvance(name.ljust(5, "0")) + 40)
            place = (
                self.rows.names.index(self.rows.sorted_by) if self.rows.sorted_by in self.rows.names else -1
            )
            header.blockSignals(True)
            header.setSortIndicator(place, header.sortIndicatorOrder())
            header.blockSignals(False)
        self._show_chosen()

    def choose(self, ids: Sequence[int]) -> None:
        """Select these regions, and bring the first into view."""
        self._chosen = np.array(ids, np.int64)
        if len(rows := self._show_chosen()):
            current = self.rows.index(int(rows[0]), max(self.columnAt(0), 0))
            self.selectionModel().setCurrentIndex(current, QItemSelectionModel.SelectionFlag.NoUpdate)
            self.scrollTo(current)

    def _show_chosen(self) -> Array:
        marked, selection = np.isin(self.rows.ids[self.rows.order], self._chosen), QItemSelection()
        if marked.any():
            starts, lengths = runs(marked)
            for start, length in zip(
                *(each[marked[starts]].tolist() for each in (starts, lengths)), strict=True
            ):
                selection.select(
                    self.rows.index(start, 0), self.rows.index(start + length - 1, len(self.rows.names) - 1)
                )
        self._is_showing = True
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_showing = False
        return np.flatnonzero(marked)

    def _selected_rows(self) -> Array:
        """Places in the unsorted table, in the order shown."""
        marked = np.zeros(len(self.rows.order), bool)
        for span in self.selectionModel().selection():
            marked[span.top() : span.bottom() + 1] = True
        return self.rows.order[marked]

    def _selection_changed(self) -> None:
        if not self._is_showing:
            self._chosen = self.rows.ids[self._selected_rows()]
            self.picked.emit()

    def _sort(self, place: int, order: Any) -> None:
        if 0 <= place < len(self.rows.names):
            self.rows.sort_by(self.rows.names[place], order == Qt.SortOrder.DescendingOrder)
            self._show_chosen()

    def keyPressEvent(self, event: Any) -> None:
        if not event.matches(QKeySequence.StandardKey.Copy):
            return super().keyPressEvent(event)
        import pandas as pd

        from ....io.write.tables import delimited

        rows = self._selected_rows()
        columns = zip(self.rows.names, self.rows.columns, strict=True)
        QGuiApplication.clipboard().setText(
            delimited(pd.DataFrame({name: of[rows] for name, of in columns}), "\t")
        )
        return None
