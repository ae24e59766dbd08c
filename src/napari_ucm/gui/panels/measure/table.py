"""The sortable table of regions, and its link with the canvas."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from qtpy.QtCore import QItemSelection, QItemSelectionModel, QSize, Qt, Signal
from qtpy.QtGui import QGuiApplication, QKeySequence
from qtpy.QtWidgets import QHeaderView

from ....core.arrays import Array
from ....core.runs import runs
from ...layers.colours import SHADES, palette
from ...layers.geometry import look_at
from ...layers.owner import Connections
from ...private import window_of
from ...tools.pointer import CLICK_SLACK
from ..displays import Cell, ListTable
from ..subject import Aid, Subject
from .measuring import Measured


def text_of(value: Any) -> str:
    """Five significant digits, or all that stand before the point."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return str(value)
    return "" if np.isnan(value) else f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.5g}"


class _Header(QHeaderView):
    """Qt's own asks the model about every selected row before it paints a title."""

    def __init__(self, parent: Any) -> None:
        super().__init__(Qt.Orientation.Horizontal, parent)
        self.setSectionsClickable(True)
        self.setSortIndicatorShown(True)
        self.setSortIndicator(0, Qt.SortOrder.AscendingOrder)

    def setSelectionModel(self, model: Any) -> None:
        super().setSelectionModel(QItemSelectionModel(model.model(), self))


class RegionTable(ListTable):
    """Shows the rows `order` of a table whose `ids` ascend. The selection is kept by id, so it lasts."""

    picked = Signal()  # by the user

    def __init__(self) -> None:
        super().__init__({}, 6)
        self.columns: dict[str, Array] = {}
        self.ids = self.order = self._chosen = np.empty(0, np.int64)
        self._sorted_by, self._is_showing = "index", False
        self.setHorizontalHeader(_Header(self))
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setShowGrid(True)
        self.setTabKeyNavigation(False)
        self.horizontalHeader().sortIndicatorChanged.connect(self._sort)
        self.selectionModel().selectionChanged.connect(self._selection_changed)

    def sizeHint(self) -> QSize:
        return QSize(600, 170)

    @property
    def chosen(self) -> list[int]:
        """The ids of the selected rows."""
        return self.ids[np.isin(self.ids, self._chosen)].tolist()

    def show_table(self, table: Any) -> None:
        """A DataFrame, or None."""
        before, header = list(self.columns), self.horizontalHeader()
        self.columns = {} if table is None else {str(name): each.to_numpy() for name, each in table.items()}
        self.ids, titles = self.columns.get("index", self.ids[:0]), list(self.columns)
        self._sort()
        if titles != before:
            for place, name in enumerate(titles):
                self.setColumnWidth(place, self.fontMetrics().horizontalAdvance(name.ljust(5, "0")) + 40)
            place = titles.index(self._sorted_by) if self._sorted_by in titles else -1
            header.setSortIndicator(place, header.sortIndicatorOrder())

    def choose(self, ids: Sequence[int]) -> None:
        """Select these regions, and bring the first into view."""
        self._chosen = np.array(ids, np.int64)
        if len(rows := self._show_chosen()):
            current = self.rows.index(int(rows[0]), max(self.columnAt(0), 0))
            self.selectionModel().setCurrentIndex(current, QItemSelectionModel.SelectionFlag.NoUpdate)
            self.scrollTo(current)

    def _show_chosen(self) -> Array:
        marked, selection = np.isin(self.ids[self.order], self._chosen), QItemSelection()
        if marked.any():
            starts, lengths = runs(marked)
            last = len(self.rows.titles) - 1
            for start, length in np.column_stack([starts, lengths])[marked[starts]].tolist():
                selection.select(self.rows.index(start, 0), self.rows.index(start + length - 1, last))
        self._is_showing = True
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_showing = False
        return np.flatnonzero(marked)

    def _selected_rows(self) -> Array:
        """Places in the unsorted table, in the order shown."""
        marked = np.zeros(len(self.order), bool)
        for span in self.selectionModel().selection():
            marked[span.top() : span.bottom() + 1] = True
        return self.order[marked]

    def _selection_changed(self) -> None:
        if not self._is_showing:
            self._chosen = self.ids[self._selected_rows()]
            self.picked.emit()

    def _sort(self, place: int = -1) -> None:
        """Equal values keep the order of their ids, and missing ones come last."""
        titles, columns = list(self.columns), list(self.columns.values())
        self._sorted_by = titles[place] if 0 <= place < len(titles) else self._sorted_by
        values = self.columns.get(self._sorted_by, self.ids)
        if values.dtype.kind not in "if":
            values = np.unique(values, return_inverse=True)[1]
        is_descending = self.horizontalHeader().sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        self.order = order = np.argsort(-values if is_descending else values, kind="stable")

        def cells(row: int) -> list[Cell]:
            return [Cell(text_of(each[order[row]]), is_number=each.dtype.kind != "O") for each in columns]

        self.show_rows(len(order), cells, titles)
        self._show_chosen()

    def keyPressEvent(self, event: Any) -> None:
        if not event.matches(QKeySequence.StandardKey.Copy):
            super().keyPressEvent(event)
            return
        import pandas as pd

        from ....io.write.tables import delimited

        rows = self._selected_rows()
        table = pd.DataFrame({name: values[rows] for name, values in self.columns.items()})
        QGuiApplication.clipboard().setText(delimited(table, "\t"))


class TableWindow:
    """A dock under the canvas. A row selects its region, and a click on a region finds its row."""

    def __init__(self, viewer: Any, opened_or_closed: Callable[[], None]) -> None:
        self._viewer, self.table, self._links = viewer, RegionTable(), Connections()
        self._opened_or_closed, self.is_open, self._is_picking = opened_or_closed, False, False
        self._dock: Any = None
        self._subject: Subject | None = None
        self._measured: Measured | None = None
        self._outline = Aid(viewer, "selected", above=True, contour=2, colormap=palette(), opacity=1)
        self.table.picked.connect(self._rows_picked)

    def open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open and self._dock is None and (window := window_of(self._viewer)) is not None:
            # The docks at the sides need the window's whole height.
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            self._dock = self._viewer.window.add_dock_widget(self.table, name="Regions", area="bottom")
            self._dock.destroyed.connect(lambda: setattr(self, "_dock", None))
            self._dock.toggleViewAction().toggled.connect(self._toggled)
        if self._dock is not None:
            self._dock.setVisible(is_open)
        if not is_open:
            self._outline.remove()
        self._opened_or_closed()

    def _toggled(self, is_shown: bool) -> None:
        if is_shown != self.is_open and self._dock is not None:
            self.open(is_shown)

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
        if old is not None and self._clicked in old.layer.mouse_drag_callbacks:
            old.layer.mouse_drag_callbacks.remove(self._clicked)
        self._links.clear()
        self._outline.remove()
        if subject is not None and subject.view is not None:  # whose pointer selects already
            self._links.on(self._region_selected, subject.view.selected_changed)
        elif subject is not None:
            self._links.on(self._region_selected, subject.layer.events.selected_label)
            subject.layer.mouse_drag_callbacks.append(self._clicked)

    def show(self, measured: Measured | None) -> None:
        old, self._measured = self._measured, measured
        if measured is not None and old is not None and old.table.equals(measured.table):
            return
        self.table.show_table(None if measured is None else measured.table)
        if measured is None or old is None or old.place != measured.place:
            self.table.choose([])
        if self._subject and self._subject.view and not self.table.chosen:
            self._region_selected()
        elif self.table.chosen:
            self._mark()

    def _region_selected(self) -> None:
        if (subject := self._subject) is not None and not self._is_picking:
            label = subject.view.selected if subject.view else subject.layer.selected_label
            self.table.choose([label] if label else [])
            self._mark()

    def _clicked(self, layer: Any, event: Any) -> Iterator[None]:
        pressed_at, moved = np.array(event.pos), False
        yield
        while event.type == "mouse_move":
            moved |= bool(np.abs(event.pos - pressed_at).max() > CLICK_SLACK)
            yield
        if self.is_open and not moved and layer.mode == "pan_zoom":
            ray = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed}
            found = layer.get_value(event.position, world=True, **ray)
            if label := found[1] if isinstance(found, tuple) else found:  # a pyramid gives its level too
                layer.selected_label = int(label)
                self._region_selected()

    def _rows_picked(self) -> None:
        subject, chosen = self._subject, self.table.chosen
        if subject is None or self._measured is None:
            return
        self._is_picking = True
        try:
            if subject.view is not None:
                subject.view.selected = chosen[0] if chosen else None
            elif chosen:
                subject.layer.selected_label = chosen[0]
        finally:
            self._is_picking = False
        self._mark()
        if len(chosen) == 1:
            self._bring_into_view(subject, self._measured.centre_of(chosen[0]))

    def _mark(self) -> None:
        """Outline the chosen regions."""
        subject, chosen = self._subject, np.array(self.table.chosen, np.int64)
        if subject is not None and (view := subject.view) is not None:
            if view.shown is not None and view.pointer.tool is None:
                view.overlay.highlight(view.shown.labelling.selection(chosen) if len(chosen) > 1 else None)
        elif subject is not None and self._measured is not None and self.is_open:
            shades = np.full(len(chosen), SHADES, np.uint8)
            self._outline.show_shades(subject.layer, self._measured.place, chosen, shades)

    def _bring_into_view(self, subject: Subject, centre: Array) -> None:
        """Go to the region's slice, and pan only if it is off the canvas."""
        camera, before = self._viewer.scene.camera, self._viewer.scene.camera.center
        look_at(self._viewer, subject.layer, subject.axes.frame_layout, centre, centre, zoom=False)
        reach = np.abs(np.subtract(camera.center, before))[-2:] * camera.zoom
        if self._viewer.dims.ndisplay == 3 or (2 * reach <= self._viewer.canvas.size).all():
            camera.center = before
