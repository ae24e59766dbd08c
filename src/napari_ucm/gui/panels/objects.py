"""The Objects tab: the class list, and the objects of the frame in view."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, LineEdit
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QFileDialog, QInputDialog, QMenu, QMessageBox, QSizePolicy

from ...collection.datasets import list_work
from ...core.progress import Progress
from ...editing.result import FrameResult
from ...io.class_list import FILE_NAME, KEYS, ClassList, ObjectClass, tidy
from ...io.objects.report import counted
from ...io.work.marks import rename_in_files, summary_of
from ..layers.owner import Connection
from ..tools.tool import Keys
from ..view import View
from ..work.classes import classes_of, count_in, delete_in_file, delete_objects
from ..work.tasks import JobGroup
from ..work.unsaved import Button, choose_file
from ..work.work_file import file_of
from .controls import (
    NO_PARENT,
    Role,
    ViewPanel,
    button,
    choice,
    is_ticked,
    quietly,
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
    "Its number in exports.",
)


class ClassTable(QAbstractTableModel):
    edited = Signal(str, str, str)  # a class's name, one of FIELDS, and the text typed

    def __init__(self) -> None:
        super().__init__()
        self.classes, self._ids = ClassList(), dict[str, int]()

    def show(self, classes: ClassList) -> None:
        """A reset would close the editor of a cell while it commits."""
        self.layoutAboutToBeChanged.emit()
        self.classes, self._ids = classes, classes.ids
        self.layoutChanged.emit()

    def class_at(self, row: int) -> ObjectClass | None:
        return self.classes.classes[row - 1] if 0 < row <= len(self.classes) else None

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
        if role == Role.FontRole and kind is None:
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
            self._names = {label: each.name for label, each in result.objects.items()} | result.classes
            objects = result.foreground.objects
            self._hidden, self._locked = set(objects.hidden), set(objects.locked)
        if is_new:
            self.endResetModel()
        elif len(ids):
            self.dataChanged.emit(self.index(0, NUMBER), self.index(len(ids) - 1, LOCKED))

    def class_of(self, label: int | None) -> ObjectClass | None:
        return self._classes.get(self._names.get(label or 0))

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
        kind = self.class_of(label)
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
    files_changed = Signal()  # the saved work of other images

    def __init__(self, jobs: JobGroup) -> None:
        self._jobs, self.classes, self.objects = jobs, ClassTable(), ObjectTable()
        self.class_of = choice(self._class_choices, "The selected object's class.")
        self.to_front = button(
            "Front", "Bring it in front of the objects that it overlaps (F).", self._to_front
        )
        self.to_back = button("Back", "Put it behind the objects that it overlaps (H).", self._to_back)
        self.remove = button("Delete", "Delete the selected object (Del). This can be undone.", self._remove)
        self._selection = row(self.class_of, self.to_front, self.to_back, self.remove)
        self.new_class = LineEdit(tooltip="Type a name, and press Enter.")
        self.new_class.native.setPlaceholderText("Add a class")
        self.by_class = CheckBox(text="Class colours", value=True, tooltip="Colour objects by their class.")
        self.more = button("⋯", "More for the chosen class, and for the list.", self._show_menu)
        self.more.native.setFixedWidth(28)
        super().__init__(row(self.new_class, self.by_class, self.more), self._selection)
        self.class_table = short_table(self.classes, 4, [None, 44, 44])
        self.object_table = short_table(self.objects, 3, [56, None, 44, 44])
        for place, table in ((0, self.class_table), (3, self.object_table)):  # they share the room
            table.setMaximumHeight(10_000)
            table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
            self.native.layout().insertWidget(place, table, 1)

        self.new_class.native.returnPressed.connect(reported(self._add_class))
        self.class_of.changed.connect(reported(self._classify))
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

    def links(self, view: View) -> list[Connection]:
        return [
            (view.result_changed, self._show_objects),
            (classes_of(view).changed, self._show_objects),
            (view.selected_changed, self._show_selection),
        ]

    def keys(self) -> Keys:
        """A digit that no class has is taken too: on an image layer, napari would start to move the image."""
        keys: Keys = {key: partial(self._key_pressed, key) for key in KEYS}
        return keys | {
            "Del": self._remove,
            "Backspace": self._remove,
            "F": self._to_front,
            "H": self._to_back,
        }

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        if view is None:
            self.objects.show(None, ClassList())

    @property
    def _selected(self) -> int:
        if self.view.selected is None:
            raise ValueError("Select an object first, in the list or with a click on it.")
        return self.view.selected

    def choose_class(self, name: str | None) -> None:
        """For the next object, so a tool that draws is done with the selected one."""
        view = self.view
        view.current_class = name
        if view.pointer.tool is not None:
            view.selected = None
        self._show_selection()

    def _key_pressed(self, key: str) -> None:
        if kind := next((kind for kind in self.classes.classes if kind.key == key), None):
            self.view.current_class = kind.name
            self._classify(kind.name) if self.view.selected else self._show_selection()

    def _classify(self, name: str | None) -> None:
        try:
            self.view.classify(self._selected, name, self.view.frame)
        finally:
            self._show_selection()

    def _class_choices(self, _: Any) -> list[tuple[str, str | None]]:
        return [("No class", None), *((kind.name, kind.name) for kind in self.classes.classes)]

    def _class_clicked(self, index: QModelIndex) -> None:
        kind = self.classes.class_at(index.row())
        self.choose_class(kind.name if kind else None)

    def _object_clicked(self, index: QModelIndex) -> None:
        self.view.selected = int(self.objects.ids[index.row()])
        self.view.pointer.take_keys()

    def _remove(self) -> None:
        self.view.remove(self._selected, self.view.frame)

    def _to_front(self) -> None:
        self.view.bring_to_front(self._selected, self.view.frame)

    def _to_back(self) -> None:
        self.view.send_to_back(self._selected, self.view.frame)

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
        if new not in classes_of(self.view).list.ids:
            self._replace_class(old, new)
            return
        text = f"Make {old} and {new} one class, in all of the folder's work? This cannot be undone."
        box = self._question("Join classes", text)
        box.addButton(Button.Yes).clicked.connect(lambda: reported(self._replace_class)(old, new))
        box.open()

    def _replace_class(self, old: str, new: str) -> None:
        view, others = self.view, self._other_files()
        classes_of(view).change(lambda listed: listed.renamed(old, new))
        view.current_class = new if view.current_class == old else view.current_class
        view.rename_class(old, new)
        self._show_selection()
        self._jobs.start(lambda progress: rename_in_files(others, old, new, progress), self._tell_of_files)

    def _other_files(self) -> list[Path]:
        """The folder's saved work. That in view is changed in memory, and saved as ever."""
        folder, own = classes_of(self.view).folder, file_of(self.view).path
        files = [] if folder is None else list_work(folder)
        return [file for file in files if not (own and file.resolve() == Path(own).resolve())]

    def _question(self, title: str, text: str) -> QMessageBox:
        box = QMessageBox(QMessageBox.Icon.Question, title, text, Button.Cancel, self.native)
        box.setDefaultButton(Button.Cancel)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        return box

    def _show_menu(self) -> None:
        menu, name = QMenu(self.native), self.view.current_class
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for title, action in (("Recolour", self._recolour), ("Remove", self.remove_class)):
            menu.addAction(
                f"{title} {(name or 'the class').replace('&', '&&')}…", reported(partial(action, name or ""))
            ).setEnabled(name is not None)
        menu.addSeparator()
        menu.addAction("Load a class list…", reported(self._load_list))
        menu.addAction("Save the class list…", reported(self._save_list))
        menu.popup(self.more.native.mapToGlobal(self.more.native.rect().bottomLeft()))

    def _recolour(self, name: str) -> None:
        kind = self.classes.classes.get(name)
        if kind and (colour := QColorDialog.getColor(QColor(*kind.rgb), self.native)).isValid():
            classes_of(self.view).change(lambda classes: classes.changed(name, colour=colour.name()))

    def remove_class(self, name: str) -> None:
        """If any of the folder's images uses it, the user says what becomes of its objects."""
        view, files, kind = self.view, self._other_files(), self.classes.classes.get(name)
        names, here = {name, *(kind.former if kind else ())}, view.annotations

        def count(progress: Progress) -> dict[Path, int]:
            counts = {}
            for done, file in enumerate(files):
                progress("Counting", done / len(files))
                counts[file] = sum(
                    number for each, number in summary_of(file).classes.items() if each in names
                )
            return {file: number for file, number in counts.items() if number}

        def delete(used: Collection[Path]) -> None:
            def work(progress: Progress) -> int:
                for done, file in enumerate(used):
                    progress("Deleting", done / len(used))
                    delete_in_file(file, names)
                return len(used)

            def finish(changed: int) -> None:
                delete_objects(view.annotations, names)
                view.current_class = None if view.current_class == name else view.current_class
                classes_of(view).change(lambda classes: classes.without(name))
                self._tell_of_files(changed)

            self._jobs.start(work, finish)

        def ask(used: dict[Path, int]) -> None:
            counts = list(filter(None, [count_in(here, names), *used.values()]))
            if not counts:
                delete(used)
                return
            text = (
                f"{name} is the class of {counted(sum(counts), 'object')} in {counted(len(counts), 'image')}."
            )
            box = self._question(
                "Remove the class", text + " In other images, this cannot be undone." * bool(used)
            )
            box.addButton("Delete them", QMessageBox.ButtonRole.DestructiveRole).clicked.connect(
                lambda: delete(used)
            )
            if others := [kind.name for kind in self.classes.classes if kind.name != name]:
                reassign = box.addButton("Reassign…", QMessageBox.ButtonRole.AcceptRole)
                reassign.clicked.connect(lambda: reported(self._reassign)(name, others))
            box.open()

        self._jobs.start(count, ask)

    def _reassign(self, name: str, others: list[str]) -> None:
        new, is_chosen = QInputDialog.getItem(
            self.native, "Reassign", "Their new class:", others, editable=False
        )
        if is_chosen:
            self._replace_class(name, new)

    def _load_list(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "Load a class list", "", "Class lists (*.json)")[
            0
        ]:
            classes_of(self.view).change(ClassList.load(path).including)

    def _save_list(self) -> None:
        if path := choose_file(self.native, "Save the class list", FILE_NAME, {".json": "Class list"}):
            classes_of(self.view).list.fixed().save(path)

    def _show_objects(self) -> None:
        view, classes = self.view, classes_of(self.view).list
        if classes != self.classes.classes:
            self.classes.show(classes)
            with quietly(self.class_of):
                self.class_of.reset_choices()
        self.objects.show(view.shown, classes)
        self._show_selection()
        named = view.shown.classes if view.shown is not None and self.by_class.value else {}
        colours = {label: kind.rgb for label, name in named.items() if (kind := classes.get(name))}
        is_empty = view.shown is not None and view.shown.count == 0  # then any colours will do
        if colours != classes_of(view).colours and not is_empty:
            classes_of(view).colours = colours
            rgba = np.array([(*rgb, 255) for rgb in colours.values()]) / 255
            view.set_colours(np.array(list(colours)), rgba) if colours else view.set_colours()

    def _show_selection(self) -> None:
        show_row(self.class_table, self.classes.row_of(self.view.current_class))
        show_row(self.object_table, self.objects.row_of(self.view.selected))
        self._selection.enabled = self.view.selected is not None
        with quietly(self.class_of):
            self.class_of.value = (kind := self.objects.class_of(self.view.selected)) and kind.name

    def _tell_of_files(self, count: int) -> None:
        if count:
            show_info(f"Changed {counted(count, 'other file')}.")
            self.files_changed.emit()
