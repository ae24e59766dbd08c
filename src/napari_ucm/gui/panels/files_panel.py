"""Saving, exporting, and working through a folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, Container, Label
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from ...api.exporting import FORMATS, export_coco
from ...core.atomic import replacing
from ...core.progress import Progress
from ...editing.settings import Settings
from ...io.settings_file import detector_file, load_settings, save_settings
from ..view import View
from ..work.folder import Folder
from ..work.results import Result
from ..work.tasks import Errands, Runner
from ..work.unsaved import beside, choose_file, choose_work_file
from .controls import button, form, narrow, note, row
from .panel import ViewPanel

FOLDER_HELP = "Step through a folder with the same settings. Work is saved beside each image."


def _write(errands: Errands, path: str | Path | None, write: Callable[[Any, Progress], object]) -> None:
    def tell(left_out: list[Path] | None) -> None:
        names = ", ".join(work.stem for work in left_out or ())
        show_info(
            f"Wrote {Path(path or '').name}"
            + (names and f". Left out, having no seeds or corrections: {names}")
        )

    if path:
        errands.start(lambda progress: write(path, progress), tell)


class SavePanel(ViewPanel):
    def __init__(self, errands: Errands) -> None:
        self._errands = errands
        self.result = narrow(
            ComboBox(
                choices=[("The regions", False), ("The seeded labelling", True)], tooltip="What to export."
            )
        )
        self.export = button("Export…", f"{', '.join(FORMATS.values())}.", self._export)
        self.save = button(
            "Save work…",
            "One .ucm file with the image, hierarchy, seeds and corrections. Drop it on napari to carry on.",
            self._save,
        )
        super().__init__(self.save, row(self.result, self.export))

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [(view.seeded_changed, self._offer_seeded)]

    def _offer_seeded(self) -> None:
        self.result.value = self.view.annotations.has("seeds", "assigned")

    def _save(self) -> None:
        if path := choose_work_file(self.native, view := self.view):
            view.path, save = path, view.saver(path)
            _write(self._errands, path, lambda _, progress: save(progress))

    def _export(self) -> None:
        view = self.view
        path = choose_file(
            self.native, "Export", beside(view, f"{view.series.source.name} labels".strip()), FORMATS
        )
        _write(self._errands, path, Result(view, self.result.value).export)


class FilesPanel(Container):
    moved = Signal()  # to another image of the folder

    def __init__(
        self,
        viewer: Any,
        runner: Runner,
        errands: Errands,
        settings: Callable[[], Settings],
        folder_settings: Callable[[], Settings],
        use_settings: Callable[[Settings], None],
    ) -> None:
        self._viewer, self._runner, self._settings, self._use_settings = (
            viewer,
            runner,
            settings,
            use_settings,
        )
        self._errands, self._folder_settings = errands, folder_settings
        self.folder: Folder | None = None
        self.work = SavePanel(errands)
        self.save_settings = button(
            "Save…", "For a batch: napari-ucm segment FILES --settings FILE", self._save_settings
        )
        self.load_settings = button("Load…", "Set the controls from a settings file.", self._load_settings)
        self.open = button("Open…", FOLDER_HELP, self._choose_folder)
        self.coco = button(
            "COCO…", "One COCO file for all the saved work in this folder.", self._export_folder
        )
        self.position = Label()
        self.position.native.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.previous = button(
            "◀ Previous", "Save this image's work, and open the one before.", lambda: self._step(-1)
        )
        self.next = button("Next ▶", "Save this image's work, and open the next one.", lambda: self._step(1))
        self.stepper = row(self.previous, self.position, self.next)  # the dock keeps it in sight
        super().__init__(
            widgets=[
                self.work,
                form(
                    row(self.save_settings, self.load_settings, label="Settings"),
                    row(self.open, self.coco, label="Folder"),
                ),
                note(FOLDER_HELP),
            ],
            labels=False,
        )
        self.margins = (0, 0, 0, 0)
        self.coco.enabled = False

    def set_view(self, view: View | None) -> None:
        self.work.set_view(view)

    def open_folder(self, path: Path) -> None:
        folder = Folder(path, self._viewer, self._runner, self._folder_settings)

        def switch() -> None:
            if self.folder is not None:
                self.folder.close()
            self.folder, self.coco.enabled = folder, True
            folder.moved.connect(self._show_position)
            folder.moved.connect(self.moved.emit)
            folder.start()

        switch() if self.folder is None else self.folder.save(switch)

    def _choose_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self.native, "A folder of images"):
            self.open_folder(Path(path))

    def _step(self, steps: int) -> None:
        if self.folder is not None:
            self.folder.step(steps)

    def _show_position(self) -> None:
        if self.folder is not None:
            index, images = self.folder.index, self.folder.images
            self.stepper.visible, self.previous.enabled, self.next.enabled = (
                True,
                index > 0,
                index + 1 < len(images),
            )
            self.position.value = f"{index + 1 or '–'} of {len(images)}"

    def _export_folder(self) -> None:
        if (folder := self.folder) is not None:
            path = choose_file(
                self.native, "Export the folder", str(folder.path / "annotations"), {".json": "COCO JSON"}
            )
            folder.save(
                lambda: _write(
                    self._errands,
                    path,
                    lambda path, progress: export_coco(path, folder.path, progress=progress),
                )
            )

    def _save_settings(self) -> None:
        settings = self._settings()
        if path := choose_file(self.native, "Save settings", "settings", {".json": "Settings"}):
            if learned := detector_file(settings):  # a copy travels with the settings
                beside = Path(path).with_name(learned.name)
                if not beside.exists():
                    with replacing(beside) as partial:
                        shutil.copyfile(learned, partial)
                    settings = replace(settings, detector=str(beside))
            save_settings(path, settings)

    def _load_settings(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "Load settings", "", "Settings (*.json)")[0]:
            self._use_settings(load_settings(path))
