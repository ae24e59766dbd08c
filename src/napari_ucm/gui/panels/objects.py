"""The Objects tab: the class list, and the objects of the frame in view."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui.widgets import CheckBox, LineEdit
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QFileDialog, QMenu, QMessageBox, QSizePolicy

from ...core.progress import Progress
from ...editing.result import FrameResult
from ...io.class_list import FILE_NAME, KEYS, ClassList, ObjectClass, tidy
from ...io.folder import list_work
from ...io.objects.report import counted
from ...io.work.classes import rename_in_files
from ..tools.tool import Keys
from ..view import View
from ..work.classes import classes_of
from ..work.tasks import JobGroup
from ..work.unsaved import Button, choose_file
from ..work.work_file import file_of
from .controls import (
    NO_PARENT,
    Role,
    ViewPanel,
    button,
    is_ticked,
    reported,
    row,
    short_table,
    show_row,
    tick,
)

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


NUMBER, CLASS, SHOWN, LOCKED = range(4)


class ObjectTable(QAbstractTableModel):
    """Seed labels count as objects while the seeds fill the result."""

    hide_asked = Signal(int, bool)
    lock_asked = Signal(int, bool)

    def __init__(self) -> None:
        super().__init__()
        self.ids = np.empty(0, np.int64)
        self._names, self._classes = dict[int, str](), ClassList()
        self._hidden, self._locked = set[int](), set[int]()

    def show(self, result: FrameResult | None, classes: ClassList) -> None:
        ids = self.ids[:0]
        if result is not None:  # an object that others cover wholly is listed too
            ids = np.union1d(
                np.array(list(result.objects), np.int64), ids if result.fill == "cut" else result.ids
            )
        if is_new := not np.array_equal(ids, self.ids):
            self.beginResetModel()
        self.ids, self._classes = ids, classes
        if result is not None:
            self._names, objects = result.classes, result.foreground.objects
            self._hidden, self._locked = set(objects.hidden), set(objects.locked)
        if is_new:
            self.endResetModel()
        elif len(ids):
            self.dataChanged.emit(self.index(0, NUMBER), self.index(len(ids) - 1, LOCKED))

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
            return str(label) if column == NUMBER else kind and kind.name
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


class ObjectsPanel(ViewPanel):
    def __init__(self, jobs: JobGroup) -> None:
        self._jobs = jobs
        self._colours = WeakKeyDictionary[View, dict[int, tuple[int, ...]]]()
        self.remove = button(
            "Delete", "Delete the selected object (Delete). This can be undone.", self._remove
        )
        self.new_class = LineEdit(tooltip="Type a name, and press Enter.")
        self.new_class.native.setPlaceholderText("Add a class")
        self.by_class = CheckBox(text="Class colours", value=True, tooltip="Colour objects by their class.")
        self.more = button("⋯", "More for the chosen class, and for the list.", self._show_menu)
        self.more.native.setFixedWidth(28)
        super().__init__(row(self.new_class, self.by_class, self.more), row(self.remove))
        self.classes, self.objects = ClassTable(), ObjectTable()
        self.class_table = short_table(self.classes, 4, [None, 44, 44])
        self.object_table = short_table(self.objects, 3, [56, None, 44, 44])
        self.native.layout().insertWidget(0, self.class_table)
        self.object_table.setMaximumHeight(10_000)
        self.object_table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.native.layout().addWidget(self.object_table, 1)

        self.new_class.native.returnPressed.connect(reported(self._add_class))
        self.by_class.changed.connect(self._show_objects)
        self.class_table.clicked.connect(reported(self._class_clicked))
        self.object_table.clicked.connect(reported(self._object_clicked))
        self.classes.edited.connect(reported(self._edit_class))
        self.objects.hide_asked.connect(
            reported(lambda label, on: self.view.hide(label, on, self.view.frame))
        )
        self.objects.lock_asked.connect(
            reported(lambda label, on: self.view.lock(label, on, self.view.frame))
        )

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [
            (view.result_changed, self._show_objects),
            (classes_of(view).changed, self._show_objects),
            (view.selected_changed, self._show_selection),
        ]

    def keys(self) -> Keys:
        """A digit that no class has is taken too: on an image layer, napari would start to move the image."""
        return {key: partial(self._key_pressed, key) for key in KEYS} | dict.fromkeys(
            ("Del", "Backspace"), self._remove
        )

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        if view is None:
            self.objects.show(None, ClassList())

    def choose_class(self, name: str | None) -> None:
        """New objects get it, and so does the selected one."""
        view = self.view
        view.current_class = name
        if view.selected is not None and view.result.classes.get(view.selected) != name:
            view.classify(view.selected, name, view.frame)
        self._show_selection()

    def _key_pressed(self, key: str) -> None:
        if kind := next((kind for kind in self.classes.classes if kind.key == key), None):
            self.choose_class(kind.name)

    def _class_clicked(self, index: QModelIndex) -> None:
        kind = self.classes.class_at(index.row())
        self.choose_class(kind.name if kind else None)

    def _object_clicked(self, index: QModelIndex) -> None:
        view = self.view
        view.selected = int(self.objects.ids[index.row()])
        view.pointer.take_keys()

    def _remove(self) -> None:
        if self.view.selected is None:
            raise ValueError("Select an object first, in the list or with a click on it.")
        self.view.remove(self.view.selected, self.view.frame)

    def _add_class(self) -> None:
        if name := tidy(self.new_class.value):
            classes_of(self.view).change(lambda classes: classes.added(name))
            self.new_class.value = ""
            self.choose_class(name)

    def _edit_class(self, name: str, field: str, text: str) -> None:
        if field == "name" and text:
            self._rename(name, text)
        elif field != "name":
            classes_of(self.view).change(lambda classes: classes.changed(name, **{field: text or None}))

    def _rename(self, old: str, new: str) -> None:
        view, classes = self.view, classes_of(self.view)
        if classes.list.get(new) not in (None, classes.list.get(old)) and not self._may_join(old, new):
            return
        classes.change(lambda listed: listed.renamed(old, new))
        view.current_class = new if view.current_class == old else view.current_class
        view.rename_class(old, new)
        self._show_selection()
        if (folder := classes.folder) is not None:
            own = file_of(view).path  # it gets the new name when it is saved

            def rename(progress: Progress) -> int:
                others = [
                    file for file in list_work(folder) if not (own and file.resolve() == Path(own).resolve())
                ]
                return rename_in_files(others, old, new, progress)

            self._jobs.start(
                rename, lambda count: show_info(f"Renamed it in {counted(count, 'other file')}.")
            )

    def _may_join(self, old: str, new: str) -> bool:
        text = f"Make {old} and {new} one class, in all of the folder's work? This cannot be undone."
        box = QMessageBox(
            QMessageBox.Icon.Question, "Join classes", text, Button.Yes | Button.Cancel, self.native
        )
        box.setTextFormat(Qt.TextFormat.PlainText)
        return Button(box.exec()) == Button.Yes

    def _show_menu(self) -> None:
        menu, name = QMenu(self.native), self.view.current_class
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for title, action in (("Colour…", self._recolour), ("Remove the class", self._remove_class)):
            menu.addAction(title, reported(partial(action, name or ""))).setEnabled(name is not None)
        menu.addSeparator()
        menu.addAction("Load a class list…", reported(self._load_list))
        menu.addAction("Save the class list…", reported(self._save_list))
        menu.popup(self.more.native.mapToGlobal(self.more.native.rect().bottomLeft()))

    def _recolour(self, name: str) -> None:
        kind = self.classes.classes.get(name)
        if kind and (colour := QColorDialog.getColor(QColor(*kind.rgb), self.native)).isValid():
            classes_of(self.view).change(lambda classes: classes.changed(name, colour=colour.name()))

    def _remove_class(self, name: str) -> None:
        if name in self.view.annotations.classes():
            raise ValueError(f"{name} is in use here. To join it to another class, rename it to that one.")
        self.view.current_class = None
        classes_of(self.view).change(lambda classes: classes.without(name))

    def _load_list(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "Load a class list", "", "Class lists (*.json)")[
            0
        ]:
            classes_of(self.view).change(ClassList.load(path).including)

    def _save_list(self) -> None:
        if path := choose_file(self.native, "Save the class list", FILE_NAME, {".json": "Class list"}):
            classes_of(self.view).change(ClassList.fixed)  # others will rely on the ids
            classes_of(self.view).list.save(path)

    def _show_objects(self) -> None:
        view, classes = self.view, classes_of(self.view).list
        self.classes.show(classes)
        self.objects.show(view.shown, classes)
        self._show_selection()
        named = view.shown.classes if view.shown is not None and self.by_class.value else {}
        colours = {label: kind.rgb for label, name in named.items() if (kind := classes.get(name))}
        is_empty = view.shown is not None and view.shown.count == 0  # then any colours will do
        if colours != self._colours.get(view, {}) and not is_empty:
            self._colours[view] = colours
            rgba = np.array([(*rgb, 255) for rgb in colours.values()]) / 255
            view.set_colours(np.array(list(colours)), rgba) if colours else view.set_colours()

    def _show_selection(self) -> None:
        show_row(self.class_table, self.classes.row_of(self.view.current_class))
        show_row(self.object_table, self.objects.row_of(self.view.selected))
        self.remove.enabled = self.view.selected is not None
