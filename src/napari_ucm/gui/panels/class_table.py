"""The class list as a table. Its first row stands for no class."""

from typing import Any

from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor

from ...io.class_list import ClassList, ObjectClass, tidy
from .tables import NO_PARENT, Role

FIELDS = ("name", "key", "id")
NAME, KEY, ID = range(3)
TIPS = (
    "Double-click to rename it in all of the folder's work.",
    "This key chooses the class, and gives it to the selected object. Double-click to change it.",
    "Its number in exports. One in italics follows the order of the names until the folder is exported.",
)


class ClassTable(QAbstractTableModel):
    edited = Signal(str, str, str)  # a class's name, one of FIELDS, and the text typed

    def __init__(self) -> None:
        super().__init__()
        self.classes, self._ids = ClassList(), dict[str, int]()

    def show(self, classes: ClassList) -> None:
        if classes != self.classes:
            self.beginResetModel()
            self.classes, self._ids = classes, classes.ids
            self.endResetModel()

    def class_at(self, row: int) -> ObjectClass | None:
        return self.classes.classes[row - 1] if row > 0 else None

    def row_of(self, name: str | None) -> int:
        return next((row for row, kind in enumerate(self.classes, 1) if kind.name == name), 0)

    def rowCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.classes) + 1

    def columnCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else len(FIELDS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole
        return ("Class", "Key", "Id")[section] if is_title else None

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsEditable if index.row() > 0 else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        kind, column = self.class_at(index.row()), index.column()
        if role in (Role.DisplayRole, Role.EditRole):
            return ((kind.name, kind.key or "", str(self._ids[kind.name])) if kind else ("No class", "", ""))[
                column
            ]
        if role == Role.DecorationRole and column == NAME:
            return QColor(*kind.rgb) if kind else QColor(Qt.GlobalColor.gray)
        if role == Role.FontRole and (kind is None or (column == ID and kind.id is None)):
            (font := self.parent().font()).setItalic(True)
            return font
        return TIPS[column] if role == Role.ToolTipRole and kind else None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        if (kind := self.class_at(index.row())) and (text := tidy(str(value))) != self.data(index):
            self.edited.emit(kind.name, FIELDS[index.column()], text)
        return True
