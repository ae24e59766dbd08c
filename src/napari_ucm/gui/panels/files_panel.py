"""Saving, importing and exporting, for one image or a folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, Container, FloatSpinBox
from napari.utils.notifications import show_info, show_warning
from qtpy.QtWidgets import QFileDialog

from ...api.exporting import FORMATS, export
from ...api.imports import Import
from ...collection.collection import sibling
from ...core.files import replacing
from ...editing.settings import Settings
from ...io.objects.report import Report
from ...io.settings_file import detector_file, load_settings, save_settings
from ..view import View
from ..work.classes import classes_of
from ..work.folder import Folder
from ..work.tasks import JobGroup, Runner
from ..work.unsaved import beside, choose_file, choose_work_file
from ..work.work_file import file_of
from .controls import Fold, ViewPanel, button, form, note, row
from .folder import FolderPanel, choose_target

IMPORTS = "Annotations (*.json *.geojson *.txt *.zip *.roi *.png *.tif *.tiff)"


class SavePanel(ViewPanel):
    def __init__(
        self, jobs: JobGroup, options: Callable[[], dict[str, Any]], tell: Callable[[Report], None]
    ) -> None:
        self._jobs, self._options, self._tell = jobs, options, tell
        self.save = button(
            "Save work…",
            "One .ucm file with the image, hierarchy, seeds and objects. Drop it on napari to carry on.",
            self._save,
        )
        self.load = button(
            "Import…", "Objects from COCO, labelme, YOLO, QuPath, ImageJ or a label image.", self._import
        )
        self.export = button("Export…", f"{', '.join(FORMATS.values())}.", self._export)
        super().__init__(row(self.save, self.load, self.export))

    def _save(self) -> None:
        if path := choose_work_file(self.native, view := self.view):
            file_of(view).path = path
            self._jobs.start(file_of(view).saver(path), lambda _: show_info(f"Wrote {Path(path).name}"))

    def _import(self) -> None:
        view, document, classes = self.view, self.view.document, classes_of(self.view)
        path = QFileDialog.getOpenFileName(self.native, "Import objects", beside(view, ""), IMPORTS)[0]
        frame, known = view.frame, classes.list

        def add(objects: Import) -> None:
            if view.is_closed or view.document is not document:
                show_warning(f"{Path(path).name} was not imported, since its image is no longer shown.")
                return
            classes.change(lambda listed: listed.including(objects.classes))
            self._tell(objects.add_to(document))

        if path:
            self._jobs.start(lambda _: Import(document, Path(path), known, frame), add)

    def _export(self) -> None:
        view = self.view
        suggestion = Path(beside(view, f"{view.document.source.name} labels".strip()))
        if len(suggestion.parts) > 1:
            suggestion = sibling(suggestion.parent, "export") / suggestion.name
        if not (path := choose_target(self.native, "Export", suggestion, FORMATS)):
            return
        work = view.tree if Path(path).suffix.lower() == ".mat" else view.snapshot()
        options = {"class_list": classes_of(view).list, "tolerance": self._options()["tolerance"]}
        self._jobs.start(lambda progress: export(path, work, **options, progress=progress), self._tell)


class FilesPanel(Container):
    def __init__(
        self,
        viewer: Any,
        runner: Runner,
        jobs: JobGroup,
        settings: Callable[[], Settings],
        folder_settings: Callable[[], Settings],
        properties: Callable[[], tuple[str, ...]],
        use_settings: Callable[[Settings], None],
    ) -> None:
        self._settings, self._use_settings = settings, use_settings
        self.work = SavePanel(jobs, self._options, self._tell)
        self.steps = FolderPanel(viewer, runner, jobs, folder_settings, properties, self._options, self._tell)
        self.stepper, self.moved, self.open_folder = (
            self.steps.stepper,
            self.steps.moved,
            self.steps.open_folder,
        )
        self.report = note()
        self.tolerance = FloatSpinBox(
            label="Simplify",
            max=100,
            step=0.5,
            tooltip="How many pixels an exported outline may move. 0 is exact.",
        )
        self.tolerance.native.setSuffix(" px")
        self.validation = FloatSpinBox(
            label="Validation",
            max=90,
            step=5,
            tooltip="Export all sets this share of the images aside, always the same.",
        )
        self.validation.native.setSuffix(" %")
        self.regions = CheckBox(
            text="Export all: regions too",
            value=True,
            tooltip="Also take the regions of the cut that nobody picked or gave a class.",
        )
        self.only_done = CheckBox(text="Export all: only done images")
        self.save_settings = button(
            "Save…", "For a batch: napari-ucm segment FILES --settings FILE", self._save_settings
        )
        self.load_settings = button("Load…", "Set the controls from a settings file.", self._load_settings)
        more = Fold(
            "Options",
            form(
                self.tolerance, self.validation, row(self.save_settings, self.load_settings, label="Settings")
            ),
            self.regions,
            self.only_done,
        )
        super().__init__(widgets=[self.work, self.steps, self.report, more], labels=False)
        self.margins = (0, 0, 0, 0)
        self.report.visible = False

    @property
    def folder(self) -> Folder | None:
        return self.steps.folder

    def set_view(self, view: View | None) -> None:
        self.work.set_view(view)
        self.steps.set_view(view)

    def _options(self) -> dict[str, Any]:
        chosen = {name: getattr(self, name).value for name in ("tolerance", "regions", "only_done")}
        return chosen | {"validation": self.validation.value / 100}

    def _tell(self, report: Report) -> None:
        """It stays in the panel, since a notification is gone before a long one is read."""
        self.report.value, self.report.visible = str(report), True
        (show_warning if report.failed else show_info)(str(report))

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
