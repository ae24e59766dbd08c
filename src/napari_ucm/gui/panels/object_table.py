"""The objects of the frame in view as a table."""

from typing import Any

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor

from ...editing.result import Result
from ...io.class_list import ClassList
from .tables import NO_PARENT, Role, is_ticked, tick

ID, CLASS, SHOWN, LOCKED = range(4)


class ObjectTable(QAbstractTableModel):
    """Seed labels count as objects while the seeds fill the result."""

    hide_asked = Signal(int, bool)
    lock_asked = Signal(int, bool)

    def __init__(self) -> None:
        super().__init__()
        self.ids = np.empty(0, np.int64)
        self._names, self._classes = dict[int, str](), ClassList()
        self._hidden, self._locked = set[int](), set[int]()

    def show(self, result: Result | None, classes: ClassList) -> None:
        ids = self.ids[:0] if result is None else result.object_ids if result.fill == "cut" else result.ids
        if is_new := not np.array_equal(ids, self.ids):
            self.beginResetModel()
        self.ids, self._classes = ids, classes
        if result is not None:
            self._names, records = result.classes, result.records
            self._hidden, self._locked = (
                set(records["id"][records[name]].tolist()) for name in ("hidden", "locked")
            )
        if is_new:
            self.endResetModel()
        elif len(ids):
            self.dataChanged.emit(self.index(0, ID), self.index(len(ids) - 1, LOCKED))

    def row_of(self, label: int | None) -> int | None:
        return next(iter(np.flatnonzero(self.ids == label).tolist()), None)

    def rowCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.ids)

    def columnCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else 4

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole
        return ("Object", "Class", "Show", "Lock")[section] if is_title else None

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsUserCheckable if index.column() >= SHOWN else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        label, column = int(self.ids[index.row()]), index.column()
        kind = self._classes.get(self._names.get(label))
        if role == Role.DisplayRole and column < SHOWN:
            return str(label) if column == ID else kind and kind.name
        if role == Role.DecorationRole and column == CLASS and kind:
            return QColor(*kind.rgb)
        if role == Role.CheckStateRole and column >= SHOWN:
            return tick(label not in self._hidden if column == SHOWN else label in self._locked)
        return None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        label, is_on = int(self.ids[index.row()]), is_ticked(value)
        self.hide_asked.emit(label, not is_on) if index.column() == SHOWN else self.lock_asked.emit(
            label, is_on
        )
        return True
