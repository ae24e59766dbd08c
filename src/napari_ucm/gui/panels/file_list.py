"""A folder's images, with their done marks and counts. Only the rows in view are ever read."""

from collections import Counter
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt

from ...io.folder import Entry
from ...io.work.file import summary_of
from ..work.folder import Folder
from .controls import NO_PARENT, Role, as_tip, is_ticked, tick

NAME, COUNT = range(2)


class FileList(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self._folder: Folder | None = None
        self._counts: dict[int, tuple[str, str]] = {}
        self._uses = Counter[str]()

    def set_folder(self, folder: Folder | None) -> None:
        self.beginResetModel()
        self._folder, self._counts = folder, {}
        self._uses = Counter(image.name for image in folder.images) if folder else Counter()
        self.endResetModel()

    def refresh(self, row: int) -> None:
        self._counts.pop(row, None)
        self.dataChanged.emit(self.index(row, NAME), self.index(row, COUNT))

    def rowCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() or self._folder is None else len(self._folder.entries)

    def columnCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else 2

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole
        return ("Done, and image", "Objects")[section] if is_title else None

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsUserCheckable if index.column() == NAME else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if self._folder is None:
            return None
        row = index.row()
        if index.column() == NAME and role == Role.CheckStateRole:
            return tick(self._folder.is_done(row))
        if role == Role.DisplayRole:
            return self._name(self._folder.entries[row]) if index.column() == NAME else self._count(row)[0]
        return as_tip(self._count(row)[1]) if role == Role.ToolTipRole else None

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        if self._folder is not None and role == Role.CheckStateRole:
            self._folder.set_done(index.row(), is_ticked(value))
        return True

    def _name(self, entry: Entry) -> str:
        """The scenes of one file differ only in their work."""
        return entry.image.name if self._uses[entry.image.name] == 1 else entry.work.stem

    def _count(self, row: int) -> tuple[str, str]:
        """The cell's text and its tip."""
        if row not in self._counts and self._folder is not None:
            try:
                summary = summary_of(self._folder.entries[row].work)
            except FileNotFoundError:
                self._counts[row] = "", "No saved work"
            except (OSError, ValueError) as error:
                self._counts[row] = "?", str(error)
            else:
                self._counts[row] = _described(summary.objects, summary.has_seeds)
        return self._counts[row]


def _described(objects: Counter[str], has_seeds: bool) -> tuple[str, str]:
    parts = [f"{count} {name or 'without a class'}" for name, count in objects.most_common()]
    text = "seeds" if has_seeds and not objects else str(objects.total())
    return text, ", ".join(parts + ["seeds"] * has_seeds) or "No objects"
