"""The Files tab: saving, importing and exporting, and a folder with its stepper, list and results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import FileEdit, Label
from napari.utils.notifications import show_info, show_warning
from psygnal import Signal
from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from ...api.exporting import FORMATS, export
from ...api.imports import Import
from ...collection.collection import Collection, sibling
from ...collection.datasets import DATASETS, default_target, export_folder
from ...collection.outcomes import Card, Outcome, cards_of, in_words, ranked
from ...collection.report import described
from ...collection.run import current_outcomes, run
from ...collection.work import import_into, outline_boxes
from ...core.progress import Progress
from ...editing.settings import Settings
from ...io.objects.files import data_set_of
from ...io.objects.report import Report
from ...io.settings_file import copy_detector, load_settings, save_settings
from ...io.work.marks import summary_of
from ..dialogs import choose_existing, choose_file, choose_target
from ..tools.pick import MODELS
from ..tools.tool import Keys
from ..view import View
from ..work.classes import classes_of
from ..work.folder import Folder
from ..work.tasks import Delay, JobGroup, Runner, report_error, reported
from ..work.work_file import beside, choose_work_file, file_of
from . import controls as ui
from .displays import Cell, ListTable
from .measure.measuring import Measuring

FOLDER_HELP = "Page through a folder with one recipe, and run it on all images. Marks are saved beside each."
OUTPUTS = {"table": "all-regions.csv", "summary": "summary.csv", "html": "report.html"}
NAMED_FAILURES = 3
UPDATE = "Run all brings the results up to date."
GetSettings = Callable[[], Settings]
QUIET_MILLISECONDS = 400  # after a change on screen, before the recipe is saved


class FolderPanel(ui.Panel):
    """`stepper` is not a part of it: the dock keeps that in sight. `builder` opens the images.

    `settings` gives the recipe for a folder that has none, and `table` the columns to measure.
    """

    needs_view = False
    moved = Signal()  # to another image

    def __init__(self, viewer: Any, builder: Runner, settings: GetSettings, table: Measuring) -> None:
        self._viewer, self._builder, self._settings, self._table = viewer, builder, settings, table
        self.folder: Folder | None = None
        self._ran: Settings | None = None  # the recipe of the outputs, while they follow the corrections
        self._may_update = False  # replace results of other settings; not before the user asks for a run
        self._batch = Runner()  # its own, so that the user can go on working beside a long run
        self._checker = Runner()  # looks at the results of an earlier sitting
        self._cards, self._warnings = dict[str, Card](), dict[str, list[str]]()  # of the latest run, by title
        self._watching = Delay(self._take_recipe, QUIET_MILLISECONDS)
        self.previous = ui.button("◀", "Save, and go one back (Page Up).", lambda: self.opened.step(-1))
        self.next = ui.button("▶", "Save, and open the next image (Page Down).", lambda: self.opened.step(1))
        tip = "It keeps its outlines. Shift+Page Down ticks it and goes to the next to do."
        self.done, self.position = ui.check("Done", tip, self._set_done), Label()
        self.position.native.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.run = ui.button("Run all", "Write all labels, the tables and the report.", self._toggle_run)
        self.run.min_width = 80
        self.stepper = ui.row(self.previous, self.position, self.done, self.next, self.run)
        self.open = ui.button("Open a folder…", FOLDER_HELP, self._choose_folder)
        self.tally, self.outcome = ui.Note(FOLDER_HELP), ui.Note()
        self.list = ListTable({"Done, and image": None, "Count": 64, "F1": 44}, 5)
        self.list.selectionModel().currentRowChanged.connect(lambda index: self.opened.jump(index.row()))
        tip = "Page in the order of the latest report."
        self.unusual_first = ui.check("Unusual and least sure images first", tip, self._sort)
        self.results = FileEdit(mode="d", tooltip="The folder for labels, tables and report.")
        self.truth = FileEdit(mode="d", tooltip="Labels of each image's name, to score against.")
        self.results.choose_btn.text = self.truth.choose_btn.text = "…"
        self.table = ui.button("Table", "Open the table of all regions.", partial(self._open, "table"))
        self.summary = ui.button("Summary", "Open the table of the images.", partial(self._open, "summary"))
        self.report = ui.button("Report", "Open the report in your browser.", partial(self._open, "html"))
        outputs = ui.row(self.table, self.summary, self.report)
        places = {"Results": self.results, "Truth": self.truth}
        self.sets = ui.Column()  # for the controls of data sets
        parts = outputs, self.outcome, self.list, self.unusual_first, self.sets, ui.form(places)
        self.details = ui.Column(*parts)
        super().__init__(self.open, self.details, self.tally)
        self.details.visible = self.stepper.visible = False
        self.lasting.on(self._show_progress, self._batch.changed)

    def open_folder(self, path: Path) -> None:
        """A folder of images, or the results of a run."""
        recipe = self._settings()

        def switch(folder: Folder) -> None:
            if self.folder is not None:
                self.folder.close()
            self._batch.cancel()
            collection, self.folder, self._may_update = folder.collection, folder, False
            is_results = collection.home == collection.out
            self._ran, self.results.enabled = collection.recipe if is_results else None, not is_results
            self.results.line_edit.value = str(collection.out)
            self.truth.line_edit.value = str(collection.truth or "")
            self.details.visible = self.stepper.visible = True
            self.show_outcomes([], folder.warning)
            self._checker.cancel()
            if collection.table and collection.table.exists() and not folder.warning:
                self._checker.start(
                    partial(current_outcomes, collection), partial(checked, collection.recipe)
                )
            folder.moved.connect(self._show_position)
            folder.moved.connect(self.moved.emit)
            folder.saved.connect(self._saved)
            self.lasting.on(self._show_tally, folder.recipe_changed)
            folder.start()

        def checked(ran: Settings, outcomes: list[Outcome] | None) -> None:
            self._ran = ran if outcomes else self._ran
            stale = f"The recipe or the marks have changed. {UPDATE}" if outcomes is None else ""
            self.show_outcomes(outcomes or [], stale)

        def read(_: object) -> Folder:
            folder = Folder(Collection.open(path, recipe), self._viewer, self._builder)
            _ = folder.collection.settled  # once, for both the first image and the checker
            return folder

        start = partial(self._builder.start, read, switch)
        if self.folder is None:
            start()
        else:
            self.folder.save(start)

    def bind(self, view: View) -> None:
        self.follow(self._watching.restart, view.marks_changed, view.result_changed)

    def show_list(self) -> None:
        if self.folder is not None:
            self.list.show_rows(len(self.folder.members), partial(self._cells, self.folder))

    def let_go(self) -> None:
        super().let_go()
        self._watching.stop()
        self._batch.cancel()
        self._checker.cancel()
        if self.folder is not None:
            self.folder.ahead.cancel()
            self.folder.take_recipe()

    def _take_recipe(self) -> None:
        if self.folder is not None and not self._builder.busy:
            self.folder.take_recipe()

    @property
    def opened(self) -> Folder:
        if self.folder is None:
            raise ValueError("Open a folder first.")
        return self.folder

    def keys(self) -> Keys:
        keys = {"PgDown": lambda: self.opened.step(1), "PgUp": lambda: self.opened.step(-1)}
        return {} if self.folder is None else {**keys, "Shift+PgDown": self._finish}

    def _choose_folder(self) -> None:
        image = self._view and self._view.document.source.path
        start = str(Path(image).parent) if image else ""
        if path := QFileDialog.getExistingDirectory(self.native, "A folder of images or of results", start):
            self.open_folder(Path(path))

    def _finish(self) -> None:
        def go_on() -> None:
            index = self.opened.next_to_do()
            if index is None:
                show_info("Every image is done.")
            else:
                self.opened.jump(index)

        self._set_done(True, go_on)

    def _set_done(self, is_done: bool, then: Callable[[], None] | None = None) -> None:
        if self.opened.index >= 0 and self.opened.is_free():
            self.opened.set_done(self.opened.index, is_done, then)
        self._show_tally()

    def _show_position(self) -> None:
        index, count = self.opened.index, len(self.opened.members)
        self.previous.enabled, self.next.enabled = index > 0, index + 1 < count
        self.position.value = f"{index + 1:,} of {count:,}" if index >= 0 else f"– of {count:,}"
        self.list.select(index)
        self._show_tally()

    def _show_tally(self) -> None:
        folder, collection = self.opened, self.opened.collection
        recipe = "; ".join(f"{name}: {value}" for name, value in described(collection.recipe))
        tally = f"{collection.home.name}: {len(folder.done):,} of {len(folder.members):,} done"
        self.tally.value = f"{tally}\n{recipe}"
        if self._cards and self._ran != collection.recipe:
            self.show_outcomes([], f"The recipe has changed. {UPDATE}")
        ui.put(self.done, folder.member in folder.done)

    def _saved(self) -> None:
        """Once the folder has been run, its outputs follow each correction."""
        self.show_list()
        self._show_tally()
        if self._ran == self.opened.collection.recipe:
            reported(self._start_run)(lambda _: None)

    def _toggle_run(self) -> None:
        def tell(outcomes: list[Outcome]) -> None:
            show = show_warning if any(one.error or one.warnings for one in outcomes) else show_info
            show(self.outcome.value)

        if self._batch.busy:
            self._ran = None
            self._batch.cancel()
            self.show_outcomes([], "Stopped. The next run goes on from there.")
        else:
            self._run(tell)

    def _open(self, which: str) -> None:
        def show(_: object) -> None:
            path = getattr(self.opened.collection, which)
            if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
                report_error(OSError(f"No program was found to open {path}."))

        self._run(show)

    def _run(self, then: Callable[[list[Outcome]], None]) -> None:
        self._may_update = True
        self.opened.save(lambda: reported(self._start_run)(then))

    def _start_run(self, then: Callable[[list[Outcome]], None]) -> None:
        if not self.results.line_edit.value:
            raise ValueError("Choose a folder for the results, under Files.")
        folder, old, truth = self.opened, self.opened.collection, self.truth.line_edit.value
        out = Path(self.results.line_edit.value).expanduser().resolve()
        folder.change(
            out=out,
            truth=Path(truth).expanduser().absolute() if truth else None,
            properties=tuple(self._table.properties) or old.properties,
            **{role: (out == old.out and getattr(old, role)) or out / name for role, name in OUTPUTS.items()},
        )
        collection, self._ran = replace(folder.collection), folder.collection.recipe  # to be listed anew

        def done(outcomes: list[Outcome]) -> None:
            failures = [f"{one.name}: {one.error}" for one in outcomes if one.error][:NAMED_FAILURES]
            self.show_outcomes(outcomes, "\n".join([in_words(outcomes, Path(out.name)), *failures]))
            if self._ran == folder.collection.recipe:
                folder.follow_sample()
            then(outcomes)

        self._checker.cancel()
        self._batch.start(partial(run, collection, update=self._may_update), done)

    def _show_progress(self) -> None:
        self.run.text = f"Stop, {self._batch.share:.0%}" if self._batch.busy else "Run all"

    def show_outcomes(self, outcomes: list[Outcome], text: str = "") -> None:
        self.outcome.say(text)
        self._cards = cards_of(outcomes)
        self._warnings, self.unusual_first.visible = ranked(self._cards), bool(self._cards)
        self.list.setColumnHidden(2, not any(card.scores for card in self._cards.values()))
        self.show_list()
        self._show_position()

    def _sort(self, is_on: bool) -> None:
        places = {title: place for place, title in enumerate(self._warnings if is_on else ())}
        self.opened.sort(lambda member: places.get(member.title, len(places)))
        self.show_list()
        self._show_position()
        if is_on:
            self.opened.jump(0)

    def _cells(self, folder: Folder, row: int) -> list[Cell]:
        """What the latest run found in the image, or else its objects, if they are the whole result."""
        member = folder.members[row]
        title, count, score, tip = member.title, "", "", "No saved work"
        try:
            if card := self._cards.get(title):
                tip = "; ".join(self._warnings[title]) or f"{card.doubt:.0%} doubt"
                title, count = f"{title} ⚠" if self._warnings[title] else title, str(card.count)
                score = f"{card.scores['object_f1']:.2f}" if card.scores else ""
            elif (work := folder.collection.work_of(member)) is not None:
                objects = (summary := summary_of(work)).objects
                parts = [f"{number} {name or 'without a class'}" for name, number in objects.most_common()]
                count = "seeds" if summary.has_seeds and not parts else "edited" if summary.has_marks else ""
                count = str(objects.total()) if summary.is_objects_only else count
                tip = ", ".join(parts) or "No objects"
        except (OSError, ValueError) as error:
            count, tip = "?", str(error)
        name = Cell(title, tip, partial(folder.set_done, row), tick=member in folder.done)
        return [name, Cell(count, tip), Cell(score, tip)]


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
        tip = "Turn every imported box of the folder into its object, with Pick's model. It has no undo."
        self.boxes = ui.button("Outline boxes", tip, self._outline_boxes)
        self.format = ui.choice([(title, name) for name, title in DATASETS.items()])
        self.export_all = ui.button("Export all…", "All work and results, as one set.", self._export_all)
        self.tolerance = ui.number("How far an exported outline may move.", suffix=" px", max=100, step=0.5)
        tip = "Export all sets this share of the images aside, always the same."
        self.validation = ui.number(tip, suffix=" %", max=90, step=5.0)
        tip = "Also take the regions of the cut that nobody picked or gave a class."
        self.regions = ui.check("Export all: regions too", tip, value=True)
        self.only_done = ui.check("Only done", "Export all leaves out the images that are not done.")
        steps.sets.extend([ui.row(self.load_all, self.boxes), ui.row(self.format, self.export_all)])
        steps.sets.append(ui.row("Validation", self.validation, self.only_done))
        self.save_settings = ui.button("Save…", "For napari-ucm segment --settings FILE", self._save_settings)
        self.load_settings = ui.button("Load…", "Set the controls from a settings file.", self._load_settings)
        files = ui.row(self.save_settings, self.load_settings)
        options = ui.form({"Simplify": self.tolerance, "Settings": files})
        more = ui.Fold("Options", options, self.regions)
        super().__init__(ui.row(self.save, self.load, self.export), self.report, steps, more)
        self.report.say("")

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        self[0].enabled = view is not None

    def _save(self) -> None:
        if path := choose_work_file(self.native, view := self.view):
            file_of(view).path = path
            copy_detector(view.settings, Path(path).parent)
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
            save_settings(path, copy_detector(settings, Path(path).parent))

    def _load_settings(self) -> None:
        if path := choose_existing(self.native, "Load settings", "Settings (*.json)"):
            self._use(load_settings(path))
