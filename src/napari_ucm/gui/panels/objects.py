"""The Objects tab: the class list, and the objects of the frame in view."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog, QMenu

from ...core.progress import Progress
from ...io.class_list import FILE_NAME, KEYS, ClassList, tidy
from ...io.objects.report import counted
from ...io.work.marks import rename_in_files, summary_of
from ..dialogs import ask, choose_existing, choose_file
from ..layers.colours import colormap_for
from ..tools.drawing import Polygon
from ..tools.tool import Keys
from ..view import View
from ..work.classes import classes_of, count_in, delete_in_file, delete_objects
from ..work.tasks import JobGroup, reported
from . import controls as ui
from .displays import Cell, ListTable

RENAME_TIP = "Double-click to rename it in all of the folder's work."
KEY_TIP = "This key chooses the class, and gives it to the selected object. Double-click to change it."


class ObjectsPanel(ui.Panel):
    """`ids` are the listed objects. Seed labels count as objects while the seeds fill the result."""

    files_changed = Signal()  # the saved work of other images

    def __init__(self, jobs: JobGroup) -> None:
        self._jobs, self.classes, self.ids, self._names = jobs, ClassList(), list[int](), dict[int, str]()
        self.class_of = ui.choice(self._class_choices, "The selected object's class.", self._classify)
        edits = View.bring_to_front, View.send_to_back, View.remove
        self._to_front, self._to_back, self._remove = (partial(self._to_selected, edit) for edit in edits)
        self._selection = ui.row(
            self.class_of,
            ui.button("Front", "Bring it in front of the objects that it overlaps (F).", self._to_front),
            ui.button("Back", "Put it behind the objects that it overlaps (H).", self._to_back),
            ui.button("Delete", "Delete the selected object (Del). This can be undone.", self._remove),
        )
        self.new_class = ui.line("Type a name, and press Enter.", "Add a class")
        self.by_class = ui.check("Class colours", "Colour objects by their class.", self._show_objects, True)
        self.more = ui.button("⋯", "More for the chosen class, and for the list.", self._show_menu)
        self.more.native.setFixedWidth(28)
        self.class_table = ListTable({"Class": None, "Key": 44, "Id": 44}, 4)
        self.object_table = ListTable({"Object": 56, "Class": None, "Show": 44, "Lock": 44}, 3)
        adding = ui.row(self.new_class, self.by_class, self.more)
        super().__init__(self.class_table, adding, self._selection, self.object_table)
        self.new_class.native.returnPressed.connect(reported(self._add_class))
        self.class_table.clicked.connect(lambda index: self.choose_class(self._class_names[index.row()]))
        self.object_table.clicked.connect(self._object_clicked)

    def bind(self, view: View) -> None:
        self.follow(self._show_objects, view.result_changed, classes_of(view).changed)
        self.follow(self._show_selection, view.selected_changed)

    def keys(self) -> Keys:
        """A digit that no class has is taken too: on an image layer, napari would start to move the image."""
        keys: Keys = {key: partial(self._key_pressed, key) for key in KEYS}
        keys |= dict.fromkeys(("Del", "Backspace"), self._delete)
        return keys | {"F": self._to_front, "H": self._to_back}

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        if view is None:
            self.object_table.show_rows(0, lambda _: [])

    def _to_selected(self, edit: Callable[..., None], *more: Any) -> None:
        """Call a method of the view, such as `remove`, for the selected object."""
        if self.view.selected is None:
            raise ValueError("Select an object first, in the list or with a click on it.")
        edit(self.view, self.view.selected, *more, self.view.frame)

    def _delete(self) -> None:
        """The selected object, or its nuclei while the tools work on those; or else a found cell."""
        view, tracks, cell = self.view, self.view.tracking.tracks, self.view.tracking.cell
        if view.selected and view.pointer.on_nuclei:
            view.put_nuclei(view.frame, view.result.pixels_of([view.selected]), False)
        elif (
            tracks
            and cell >= 0
            and not view.selected
            and not view.tracking.found_at(at := tracks.position_of(cell)).empty
        ):
            view.delete(at)
        else:
            self._remove()

    def choose_class(self, name: str | None) -> None:
        """For the next object, so a tool that draws is done with the selected one."""
        view = self.view
        view.current_class = name
        if view.pointer.tool is not None:
            view.selected = None
        self._show_selection()

    def _key_pressed(self, key: str) -> None:
        if kind := next((kind for kind in self.classes if kind.key == key), None):
            self.view.current_class, tool = kind.name, self.view.pointer.active
            if isinstance(tool, Polygon) and tool.corners and tool.mode == "new":
                self.view.selected = None  # the class is for the object that is being drawn
            if self.view.selected:
                self._classify(kind.name)
            else:
                self._show_selection()

    def _classify(self, name: str | None) -> None:
        try:
            self._to_selected(View.classify, name)
        finally:
            self._show_selection()

    @property
    def _class_names(self) -> list[str | None]:
        return [None, *(kind.name for kind in self.classes)]

    def _class_choices(self, _: Any) -> list[tuple[str, str | None]]:
        return [(name or "No class", name) for name in self._class_names]

    def _object_clicked(self, index: Any) -> None:
        self.view.selected = self.ids[index.row()]
        self.view.pointer.take_keys()

    def _add_class(self) -> None:
        if name := tidy(self.new_class.value):
            classes_of(self.view).change(lambda classes: classes.added(name))
            self.new_class.value = ""
            self.choose_class(name)

    def _edit_class(self, name: str, field: str, text: str) -> None:
        classes_of(self.view).change(lambda classes: classes.changed(name, **{field: tidy(text) or None}))

    def _rename(self, old: str, text: str) -> None:
        if (new := tidy(text)) in ("", old):
            return
        if new in classes_of(self.view).listed.ids:
            text = f"Make {old} and {new} one class, in all of the folder's work? This cannot be undone."
            join = partial(self._replace_class, old, new)
            ask(self.native, "Join classes", text, {"Yes": join, "Cancel": None})
        else:
            self._replace_class(old, new)

    def _replace_class(self, old: str, new: str) -> None:
        view, others = self.view, classes_of(self.view).other_files()
        classes_of(view).change(lambda listed: listed.renamed(old, new))
        view.current_class = new if view.current_class == old else view.current_class
        view.rename_class(old, new)
        self._show_selection()
        self._jobs.start(lambda progress: rename_in_files(others, old, new, progress), self._tell_of_files)

    def _show_menu(self) -> None:
        menu, name = QMenu(self.native), self.view.current_class
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for title, action in (("Recolour", self._recolour), ("Remove", self.remove_class)):
            text = f"{title} {(name or 'the class').replace('&', '&&')}…"
            menu.addAction(text, reported(partial(action, name or ""))).setEnabled(name is not None)
        menu.addSeparator()
        menu.addAction("Load a class list…", reported(self._load_list))
        menu.addAction("Save the class list…", reported(self._save_list))
        menu.popup(self.more.native.mapToGlobal(self.more.native.rect().bottomLeft()))

    def _recolour(self, name: str) -> None:
        kind = self.classes.get(name)
        if kind and (colour := QColorDialog.getColor(QColor(*kind.rgb), self.native)).isValid():
            self._edit_class(name, "colour", colour.name())

    def remove_class(self, name: str) -> None:
        """If any of the folder's images uses it, the user says what becomes of its objects."""
        view, files, kind = self.view, classes_of(self.view).other_files(), self.classes.get(name)
        names, here = {name, *(kind.former if kind else ())}, view.annotations

        def count(progress: Progress) -> dict[Path, int]:
            counts = {}
            for done, file in enumerate(files):
                progress("Counting", done / len(files))
                counts[file] = sum(n for each, n in summary_of(file).classes.items() if each in names)
            return {file: number for file, number in counts.items() if number}

        def delete(used: dict[Path, int], progress: Progress) -> int:
            for done, file in enumerate(used):
                progress("Deleting", done / len(used))
                delete_in_file(file, names)
            return len(used)

        def deleted(changed: int) -> None:
            delete_objects(view.annotations, names)
            view.current_class = None if view.current_class == name else view.current_class
            classes_of(view).change(lambda classes: classes.without(name))
            self._tell_of_files(changed)

        def decide(used: dict[Path, int]) -> None:
            if not (counts := list(filter(None, [count_in(here, names), *used.values()]))):
                deleted(0)
                return
            objects, images = counted(sum(counts), "object"), counted(len(counts), "image")
            text = f"{name} is the class of {objects} in {images}."
            text += " In other images, this cannot be undone." if used else ""
            answers = {"Delete them": partial(self._jobs.start, partial(delete, used), deleted)}
            if others := [kind.name for kind in self.classes if kind.name != name]:
                answers["Reassign…"] = partial(self._reassign, name, others)
            ask(self.native, "Remove the class", text, answers | {"Cancel": None})

        self._jobs.start(count, decide)

    def _reassign(self, name: str, others: list[str]) -> None:
        new, is_chosen = QInputDialog.getItem(self.native, "Reassign", "New class:", others, editable=False)
        if is_chosen:
            self._replace_class(name, new)

    def _load_list(self) -> None:
        if path := choose_existing(self.native, "Load a class list", "Class lists (*.json)"):
            classes_of(self.view).change(ClassList.load(path).including)

    def _save_list(self) -> None:
        if path := choose_file(self.native, "Save the class list", FILE_NAME, {".json": "Class list"}):
            classes_of(self.view).listed.fixed().save(path)

    def _class_cells(self, row: int) -> list[Cell]:
        if (kind := self.classes.get(self._class_names[row])) is None:
            return [Cell("No class", rgb=(160, 160, 160)), Cell(), Cell()]
        number = str(self.classes.ids[kind.name])
        return [
            Cell(kind.name, RENAME_TIP, partial(self._rename, kind.name), rgb=kind.rgb),
            Cell(kind.key or "", KEY_TIP, partial(self._edit_class, kind.name, "key")),
            Cell(number, "Its number in exports.", partial(self._edit_class, kind.name, "id")),
        ]

    def _object_cells(self, objects: Any, row: int) -> list[Cell]:
        label, view = self.ids[row], self.view
        kind = self.classes.get(self._names.get(label))
        return [
            Cell(str(label)),
            Cell(kind.name, rgb=kind.rgb) if kind else Cell(),
            Cell(tick=label not in objects.hidden, edit=lambda on: view.hide(label, not on, view.frame)),
            Cell(tick=label in objects.locked, edit=lambda on: view.lock(label, on, view.frame)),
        ]

    def _show_objects(self) -> None:
        view, shown, classes = self.view, self.view.shown, classes_of(self.view).listed
        if classes != self.classes or not self.class_table.rows.count:
            self.classes = classes
            self.class_table.show_rows(len(classes) + 1, self._class_cells)
            ui.refill(self.class_of)
        self.ids = []
        if shown is not None:  # an object that others cover wholly is listed too
            self.ids = sorted({*shown.objects, *([] if shown.fill == "cut" else shown.ids.tolist())})
            self._names = {label: each.name for label, each in shown.objects.items()} | shown.classes
        cells = partial(self._object_cells, shown and shown.foreground.objects)
        self.object_table.show_rows(len(self.ids), cells)
        self._show_selection()
        named = shown.classes if shown is not None and self.by_class.value else {}
        colours = {label: kind.rgb for label, name in named.items() if (kind := classes.get(name))}
        is_empty = shown is not None and shown.count == 0  # then any colours will do
        if colours != classes_of(view).colours and not is_empty:
            classes_of(view).colours = colours
            rgba = np.array([(*rgb, 255) for rgb in colours.values()]) / 255
            view.regions_layer.colormap = colormap_for(np.array(list(colours)) if colours else None, rgba)

    def _show_selection(self) -> None:
        names, name, label = self._class_names, self.view.current_class, self.view.selected
        self.class_table.select(names.index(name) if name in names else 0)
        self.object_table.select(self.ids.index(label) if label in self.ids else -1)
        self._selection.enabled = label is not None
        ui.put(self.class_of, (kind := self.classes.get(self._names.get(label or 0))) and kind.name)

    def _tell_of_files(self, count: int) -> None:
        if count:
            show_info(f"Changed {counted(count, 'other file')}.")
            self.files_changed.emit()
