"""Working through a folder: the stepper, the list of its images, and its import and export."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, Label
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtWidgets import QFileDialog

from ...api.imports import import_entries
from ...collection.datasets import DATASETS, default_target, export_folder
from ...editing.settings import Settings
from ...io.folder import Entry
from ...io.objects.files import data_set_of
from ...io.objects.report import Report
from ..work.folder import Folder
from ..work.tasks import JobGroup, Runner
from ..work.unsaved import choose_file
from .controls import button, column, narrow, note, quietly, reported, row, short_table, show_row
from .file_list import FileList

FOLDER_HELP = "Step through a folder with the same settings. Work is saved beside each image."


class FolderPanel(Container):
    """`stepper` is not a part of it: the dock keeps that in sight. `options` gives those of the export."""

    moved = Signal()  # to another image

    def __init__(
        self,
        viewer: Any,
        runner: Runner,
        jobs: JobGroup,
        settings: Callable[[], Settings],
        options: Callable[[], dict[str, Any]],
        tell: Callable[[Report], None],
    ) -> None:
        self._viewer, self._runner, self._jobs = viewer, runner, jobs
        self._settings, self._options, self._tell = settings, options, tell
        self.folder: Folder | None = None
        self.previous = button("◀", "Save, and open the image before (Page Up).", lambda: self._step(-1))
        self.next = button("Next ▶", "Save, and open the next image (Page Down).", lambda: self._step(1))
        self.done = CheckBox(text="Done", tooltip="Shift+Page Down ticks it and goes to the next to do.")
        self.position = Label()
        self.position.native.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.stepper = row(self.previous, self.position, self.done, self.next)

        self.open = button("Open a folder…", FOLDER_HELP, self._choose_folder)
        self.tally = note(FOLDER_HELP)
        self.files = FileList()
        self.table = short_table(self.files, 5, [None, 64])
        self.format = narrow(ComboBox(choices=[(title, name) for name, title in DATASETS.items()]))
        self.export = button("Export all…", "The saved work of all images, as one data set.", self._export)
        self.load = button(
            "Import all…",
            "Choose a COCO file; or any file of a labelme, YOLO, VOC, GeoJSON or ImageJ data set, to take "
            "all of it. Images that have work keep it.",
            self._import,
        )
        self._exchange = column(row(self.format, self.export))
        self._exchange.native.layout().insertWidget(0, self.table)
        super().__init__(widgets=[row(self.open, self.load), self.tally, self._exchange], labels=False)
        self.margins = (0, 0, 0, 0)
        self._exchange.visible = self.load.visible = False
        self.done.changed.connect(self._set_done)
        self.table.selectionModel().currentRowChanged.connect(self._chosen)

    def open_folder(self, path: Path, entries: list[Entry] | None = None) -> None:
        folder = Folder(path, self._viewer, self._runner, self._settings, entries)

        def switch() -> None:
            if self.folder is not None:
                self.folder.close()
            self.folder, self._exchange.visible, self.load.visible = folder, True, True
            self.files.set_folder(folder)
            folder.moved.connect(self._show_position)
            folder.moved.connect(self.moved.emit)
            folder.changed.connect(self._show_entry)
            self._show_tally()
            for key, action in self._keys().items():
                self._viewer.bind_key(key, lambda _, action=action: reported(action)(), overwrite=True)
            folder.start()

        switch() if self.folder is None else self.folder.save(switch)

    def stop(self) -> None:
        if self.folder is not None:
            self.folder.stop()
            for key in self._keys():
                self._viewer.bind_key(key, None, overwrite=True)

    def _keys(self) -> dict[str, Callable[[], None]]:
        return {
            "PageDown": lambda: self._step(1),
            "PageUp": lambda: self._step(-1),
            "Shift-PageDown": self._finish,
        }

    def _choose_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self.native, "A folder of images"):
            self.open_folder(Path(path))

    def _step(self, steps: int) -> None:
        if self.folder is not None:
            self.folder.step(steps)

    def _finish(self) -> None:
        if (folder := self.folder) is None or folder.index < 0 or self._runner.busy:
            return

        def go_on() -> None:
            index = folder.next_to_do()
            show_info("Every image is done.") if index is None else folder.jump(index)

        folder.set_done(folder.index, True, go_on)

    def _set_done(self, is_done: bool) -> None:
        if self.folder is not None and self.folder.index >= 0 and not self._runner.busy:
            self.folder.set_done(self.folder.index, is_done)
        self._show_tally()

    def _chosen(self, index: QModelIndex) -> None:
        if self.folder is not None and index.isValid():
            self.folder.jump(index.row())

    def _show_position(self) -> None:
        if self.folder is not None:
            index, count = self.folder.index, len(self.folder.entries)
            self.stepper.visible, self.previous.enabled, self.next.enabled = (
                True,
                index > 0,
                index + 1 < count,
            )
            self.position.value = f"{index + 1:,} of {count:,}" if index >= 0 else f"– of {count:,}"
            show_row(self.table, index)
            self._show_done()

    def _show_entry(self, index: int) -> None:
        self.files.refresh(index)
        self._show_tally()

    def _show_done(self) -> None:
        with quietly(self.done):
            self.done.value = (
                self.folder is not None and self.folder.index >= 0 and self.folder.is_done(self.folder.index)
            )

    def _show_tally(self) -> None:
        if (folder := self.folder) is not None:
            self.tally.value = f"{folder.path.name}: {folder.count_done():,} of {len(folder.entries):,} done"
            self._show_done()

    def _export(self) -> None:
        if (folder := self.folder) is None:
            return
        format, options = self.format.value, self._options()
        target = default_target(folder.path, format)
        filters = {".json": "COCO JSON"} if target.suffix else None
        if path := choose_target(self.native, "Export the folder", target, filters):
            folder.save(
                lambda: self._jobs.start(
                    lambda progress: export_folder(folder.path, format, path, **options, progress=progress),
                    self._tell,
                )
            )

    def _import(self) -> None:
        if (folder := self.folder) is None:
            return
        if not (chosen := QFileDialog.getOpenFileName(self.native, "Import", str(folder.path.parent))[0]):
            return
        settings = self._settings()

        def imported(report: Report) -> None:
            self.files.set_folder(folder)
            self._tell(report)
            folder.reopen()

        folder.save(
            lambda: self._runner.start(
                lambda progress: import_entries(
                    folder.entries, data_set_of(Path(chosen)), settings, False, progress
                ),
                imported,
            )
        )


def choose_target(parent: Any, title: str, suggestion: Path, filters: dict[str, str] | None) -> str | None:
    """Ask for a file, or without `filters` for a folder. The suggested place stays only if it is chosen."""
    home, is_new = suggestion.parent, not suggestion.parent.exists()
    with suppress(OSError):
        home.mkdir(exist_ok=True)
    if filters:
        chosen = choose_file(parent, title, str(suggestion), filters)
    else:
        with suppress(OSError):
            suggestion.mkdir(exist_ok=True)
        chosen = (
            QFileDialog.getExistingDirectory(parent, f"{title} to an empty folder", str(suggestion)) or None
        )
    for made in [suggestion] * (not filters) + [home] * is_new:
        if chosen is None or not Path(chosen).resolve().is_relative_to(made):
            with suppress(OSError):
                made.rmdir()
    return chosen
