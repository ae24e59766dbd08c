"""The sortable table of regions, and its link with the canvas."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from psygnal import Signal
from qtpy import QtCore
from qtpy.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QSize,
    Qt,
)
from qtpy.QtGui import QGuiApplication, QKeySequence
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from ....core.arrays import Array
from ....core.runs import runs
from ...layers.colours import SHADES, ValueLayer
from ...private import window_of
from ...tools.pointer import CLICK_SLACK
from .measuring import Measured, ResultSubject, Subject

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

    picked = QtCore.Signal()  # by the user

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


class TableWindow:
    """A dock under the canvas. A row selects its region, and a click on a region finds its row."""

    visibility_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        self._viewer, self.table = viewer, RegionTable()
        self.is_open = False
        self._dock: Any = None
        self._subject: Subject | None = None
        self._measured: Measured | None = None
        self._outline: ValueLayer | None = None
        self._is_picking = False
        self.table.picked.connect(self._rows_picked)

    def open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open and self._dock is None and (window := window_of(self._viewer)) is not None:
            # The docks at the sides need the window's whole height.
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            self._dock = self._viewer.window.add_dock_widget(self.table, name="Regions", area="bottom")
            self._dock.destroyed.connect(self._dock_gone)
            self._dock.toggleViewAction().toggled.connect(self._toggled)
        if self._dock is not None:
            self._dock.setVisible(is_open)
        self._set_open(is_open)

    def _toggled(self, is_shown: bool) -> None:
        if is_shown != self.is_open and self._dock is not None:
            self._set_open(is_shown)

    def _set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if not is_open:
            self._remove_outline()
        self.visibility_changed.emit()

    def _dock_gone(self) -> None:
        self._dock = None

    def close(self) -> None:
        self.follow(None)
        dock, self._dock = self._dock, None
        if dock is not None:
            with suppress(RuntimeError, AttributeError):  # the whole window is going
                self._viewer.window.remove_dock_widget(dock)

    def follow(self, subject: Subject | None) -> None:
        old, self._subject = self._subject, subject
        if old is not None and subject is not None and old.layer is subject.layer:
            return
        if old is not None:
            old.selection_event.disconnect(self._region_selected)
            if self._clicked in old.layer.mouse_drag_callbacks:
                old.layer.mouse_drag_callbacks.remove(self._clicked)
        self._remove_outline()
        if subject is not None:
            subject.selection_event.connect(self._region_selected)
            if not isinstance(subject, ResultSubject):  # whose pointer selects already
                subject.layer.mouse_drag_callbacks.append(self._clicked)

    def show(self, measured: Measured | None) -> None:
        old, self._measured = self._measured, measured
        if measured is not None and old is not None and old.table.equals(measured.table):
            return
        self.table.show_table(None if measured is None else measured.table)
        if measured is None or old is None or old.place != measured.place:
            self.table.choose([])
        if isinstance(self._subject, ResultSubject) and not self.table.chosen:
            self._region_selected()
        elif self.table.chosen:
            self._mark()

    def _region_selected(self) -> None:
        if self._subject is not None and not self._is_picking:
            self.table.choose([label] if (label := self._subject.selected) else [])
            self._mark()

    def _clicked(self, layer: Any, event: Any) -> Iterator[None]:
        pressed_at, moved = np.array(event.pos), False
        yield
        while event.type == "mouse_move":
            moved |= bool(np.abs(event.pos - pressed_at).max() > CLICK_SLACK)
            yield
        if self.is_open and not moved and layer.mode == "pan_zoom":
            found = layer.get_value(
                event.position,
                view_direction=event.view_direction,
                dims_displayed=event.dims_displayed,
                world=True,
            )
            if label := found[1] if isinstance(found, tuple) else found:  # a pyramid gives its level too
                layer.selected_label = int(label)
                self._region_selected()

    def _rows_picked(self) -> None:
        subject, chosen = self._subject, self.table.chosen
        if subject is None or self._measured is None:
            return
        self._is_picking = True
        try:
            subject.selected = chosen[0] if chosen else None
        finally:
            self._is_picking = False
        self._mark()
        if len(chosen) == 1:
            self._bring_into_view(subject, self._measured.centre_of(chosen[0]))

    def _mark(self) -> None:
        """Outline the chosen regions."""
        subject, chosen = self._subject, np.array(self.table.chosen, np.int64)
        if isinstance(subject, ResultSubject):
            view = subject.view
            if view.shown is not None and view.pointer.tool is None:
                view.pointer.highlight(view.shown.labelling.selection(chosen) if len(chosen) > 1 else None)
        elif subject is not None and self._measured is not None and self.is_open:
            if self._outline is None or not self._outline.fits(self._viewer):
                self._remove_outline()
                self._outline = ValueLayer(subject.layer, "selected", opacity=1)
                self._outline.layer.contour = 2
                self._outline.add_to(self._viewer, above=True)
            self._outline.show(chosen, np.full(len(chosen), SHADES, np.uint8), self._measured.place)

    def _remove_outline(self) -> None:
        if self._outline is not None:
            self._outline.remove_from(self._viewer)
            self._outline = None

    def _bring_into_view(self, subject: Subject, centre: Any) -> None:
        """Go to the region's slice, and pan if it is off the canvas."""
        dims, camera, layer = self._viewer.dims, self._viewer.scene.camera, subject.layer
        world = np.array(dims.point)
        world[-layer.ndim :] = layer.data_to_world(np.rint(centre))
        for axis in dims.not_displayed:
            dims.set_point(axis, world[axis])
        shown = world[list(dims.displayed)]
        reach = np.abs(shown - camera.center[-len(shown) :]) * camera.zoom
        if dims.ndisplay == 2 and (2 * reach > self._viewer.canvas.size).any():
            camera.center = tuple(shown)
