"""Saving, importing and exporting, for one image or a folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari.utils.notifications import show_info, show_warning

from ...api.exporting import FORMATS, export
from ...api.imports import Import
from ...collection.collection import Collection, sibling
from ...collection.datasets import DATASETS, default_target, export_folder, import_into, outline_boxes
from ...core.files import replacing
from ...core.progress import Progress
from ...io.objects.files import data_set_of
from ...io.objects.report import Report
from ...io.settings_file import detector_file, load_settings, save_settings
from ..dialogs import choose_existing, choose_file, choose_target
from ..tools.pick import MODELS
from ..view import View
from ..work.classes import classes_of
from ..work.tasks import JobGroup
from ..work.work_file import beside, choose_work_file, file_of
from . import controls as ui
from .folder import FolderPanel, GetSettings

IMPORTS = "Annotations (*.json *.geojson *.txt *.zip *.roi *.png *.tif *.tiff)"


class FilesPanel(ui.Panel):
    """`settings` gives those of the dock, and `use` sets them."""

    needs_view = False

    def __init__(self, steps: FolderPanel, jobs: JobGroup, settings: GetSettings, use: ui.Action) -> None:
        self.steps, self._jobs, self._settings, self._use, self.report = steps, jobs, settings, use, ui.Note()
        tip = "One .ucm file with the image, hierarchy, seeds and objects. Drop it on napari to carry on."
        self.save = ui.button("Save work…", tip, self._save)
        self.load = ui.button("Import…", "From COCO, labelme, YOLO, QuPath, ImageJ or labels.", self._import)
        self.export = ui.button("Export…", f"{', '.join(FORMATS.values())}.", self._export)
        tip = "Any file of a COCO, labelme, YOLO, VOC, GeoJSON or ImageJ set. Images that have work keep it."
        self.load_all = ui.button("Import all…", tip, self._import_all)
        tip = "Turn every imported box of the folder into its object, with the Pick tool's model."
        self.boxes = ui.button("Outline boxes", tip, self._outline_boxes)
        self.format = ui.choice([(title, name) for name, title in DATASETS.items()])
        self.export_all = ui.button("Export all…", "All work and results, as one set.", self._export_all)
        steps.details.extend([ui.row(self.load_all, self.boxes), ui.row(self.format, self.export_all)])
        self.tolerance = ui.number("How far an exported outline may move.", suffix=" px", max=100, step=0.5)
        tip = "Export all sets this share of the images aside, always the same."
        self.validation = ui.number(tip, suffix=" %", max=90, step=5.0)
        tip = "Also take the regions of the cut that nobody picked or gave a class."
        self.regions = ui.check("Export all: regions too", tip, value=True)
        self.only_done = ui.check("Export all: only done images")
        self.save_settings = ui.button("Save…", "For napari-ucm segment --settings FILE", self._save_settings)
        self.load_settings = ui.button("Load…", "Set the controls from a settings file.", self._load_settings)
        files = ui.row(self.save_settings, self.load_settings)
        options = ui.form({"Simplify": self.tolerance, "Validation": self.validation, "Settings": files})
        more = ui.Fold("Options", options, self.regions, self.only_done)
        super().__init__(ui.row(self.save, self.load, self.export), steps, self.report, more)
        self.report.say("")

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        self[0].enabled = view is not None

    def _save(self) -> None:
        if path := choose_work_file(self.native, view := self.view):
            file_of(view).path = path
            self._jobs.start(file_of(view).saver(path), lambda _: show_info(f"Wrote {Path(path).name}"))

    def _import(self) -> None:
        view, document, classes = self.view, self.view.document, classes_of(self.view)
        path = choose_existing(self.native, "Import objects", IMPORTS, str(Path(beside(view)).parent))
        frame, known = view.frame, classes.listed

        def add(objects: Import) -> None:
            if view.is_closed or view.document is not document:
                show_warning("Nothing was imported, since that image is no longer shown.")
                return
            classes.change(lambda listed: listed.including(objects.classes))
            self._tell(objects.add_to(document))

        if path:
            self._jobs.start(lambda _: Import(document, path, known, frame), add)

    def _export(self) -> None:
        view = self.view
        suggestion = Path(beside(view, "labels"))
        if len(suggestion.parts) > 1:
            suggestion = sibling(suggestion.parent, "export") / suggestion.name
        if not (path := choose_target(self.native, "Export", suggestion, FORMATS)):
            return
        work = view.tree if Path(path).suffix.lower() == ".mat" else view.snapshot()
        options = {"class_list": classes_of(view).listed, "tolerance": self.tolerance.value}
        self._jobs.start(lambda progress: export(path, work, **options, progress=progress), self._tell)

    def _import_all(self) -> None:
        start = str(self.steps.opened.collection.home.parent)
        if path := choose_existing(self.native, "Import", start=start):
            self._change_work(lambda images, told: import_into(images, data_set_of(path), False, told))

    def _outline_boxes(self) -> None:
        self._change_work(lambda images, progress: outline_boxes(images.home, MODELS.name, progress=progress))

    def _change_work(self, job: Callable[[Collection, Progress], Report]) -> None:
        """Save the image in view, let a job change the saved work of any, and show the image anew."""
        folder = self.steps.opened

        def changed(report: Report) -> None:
            self.steps.show_outcomes([])
            self._tell(report)
            folder.reopen()

        folder.save(lambda: folder.runner.start(partial(job, folder.collection), changed))

    def _export_all(self) -> None:
        folder, home, format = self.steps.opened, self.steps.opened.collection.home, self.format.value
        options = {name: getattr(self, name).value for name in ("tolerance", "regions", "only_done")}
        options["validation"], target = self.validation.value / 100, default_target(home, format)

        def start() -> None:
            folder.change()
            write = partial(export_folder, home, format, path, **options)
            self._jobs.start(lambda progress: write(progress=progress), self._tell)

        filters = {".json": "COCO JSON"} if target.suffix else None
        if path := choose_target(self.native, "Export the folder", target, filters):
            folder.save(start)

    def _tell(self, report: Report) -> None:
        """It stays in the panel, since a notification is gone before a long one is read."""
        self.report.say(str(report))
        (show_warning if report.failed else show_info)(str(report))

    def _save_settings(self) -> None:
        settings = self._settings()
        if path := choose_file(self.native, "Save settings", "settings", {".json": "Settings"}):
            learned = detector_file(settings)  # a copy travels with the settings
            if learned and not (copy := Path(path).with_name(learned.name)).exists():
                with replacing(copy) as unfinished:
                    shutil.copyfile(learned, unfinished)
                settings = replace(settings, detector=str(copy))
            save_settings(path, settings)

    def _load_settings(self) -> None:
        if path := choose_existing(self.native, "Load settings", "Settings (*.json)"):
            self._use(load_settings(path))
