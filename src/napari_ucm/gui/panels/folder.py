"""A folder in the dock: the stepper with Run all, its list of images, its results, import and export."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, Label
from napari.utils.notifications import show_info, show_warning
from psygnal import Signal
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog

from ...collection.collection import Collection
from ...collection.datasets import DATASETS, default_target, export_folder, import_into, outline_boxes
from ...collection.members import Member
from ...collection.report import Card, Outcome, cards_of, described, in_words, ranked
from ...collection.run import run
from ...core.progress import Progress
from ...editing.settings import Settings
from ...io.objects.files import data_set_of
from ...io.objects.report import Report
from ...io.work.marks import summary_of
from ..tools.pick import MODELS
from ..view import View
from ..work.folder import Folder
from ..work.tasks import JobGroup, Runner, debounced, report_error
from ..work.unsaved import choose_file
from .controls import (
    NO_PARENT,
    Role,
    as_tip,
    button,
    column,
    form,
    is_ticked,
    narrow,
    note,
    quietly,
    reported,
    row,
    short_table,
    show_row,
    tick,
)

FOLDER_HELP = "Page through a folder with one recipe, and run it on all images. Marks are saved beside each."
OUTPUTS = {"table": "all-regions.csv", "summary": "summary.csv", "html": "report.html"}
NAMED_FAILURES = 3
QUIET_MILLISECONDS = 400  # after a change on screen, before the recipe is saved


class FolderPanel(Container):
    """`stepper` is not a part of it: the dock keeps that in sight.

    `settings` gives the recipe for a folder that has none, `properties` the columns that the user has chosen
    to measure, and `options` those of the export.
    """

    moved = Signal()  # to another image

    def __init__(
        self,
        viewer: Any,
        runner: Runner,
        jobs: JobGroup,
        settings: Callable[[], Settings],
        properties: Callable[[], tuple[str, ...]],
        options: Callable[[], dict[str, Any]],
        tell: Callable[[Report], None],
    ) -> None:
        self._viewer, self._runner, self._jobs = viewer, runner, jobs
        self._settings, self._properties, self._options, self._tell = settings, properties, options, tell
        self.folder: Folder | None = None
        self._view: View | None = None
        self._ran: Settings | None = None  # the recipe of the outputs, while they follow the corrections
        self._may_update = False  # replace results of other settings; not before the user asks for a run
        self._batch = Runner()  # its own, so that the user can go on working beside a long run
        self._watching = debounced(self._take_recipe, QUIET_MILLISECONDS)
        self._make_stepper()
        self._make_controls()
        super().__init__(
            widgets=[row(self.open, self.load, self.boxes), self._details, self.tally], labels=False
        )
        self.margins = (0, 0, 0, 0)
        self._details.visible = self.load.visible = self.boxes.visible = False
        self._batch.progressed.connect(self._show_progress)
        self._batch.busy_changed.connect(self._show_progress)

    def _make_stepper(self) -> None:
        self.previous = button("◀", "Save, and open the image before (Page Up).", lambda: self._step(-1))
        self.next = button("▶", "Save, and open the next image (Page Down).", lambda: self._step(1))
        self.done = CheckBox(
            text="Done", tooltip="It keeps its outlines. Shift+Page Down ticks it and goes to the next to do."
        )
        self.position = Label()
        self.position.native.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.run = button(
            "Run all", "Write every image's labels, the tables and the report.", self._toggle_run
        )
        self.run.min_width = 80
        self.stepper = row(self.previous, self.position, self.done, self.next, self.run)
        self.done.changed.connect(self._set_done)

    def _make_controls(self) -> None:
        self.open = button("Open a folder…", FOLDER_HELP, self._choose_folder)
        self.load = button(
            "Import all…",
            "Choose a COCO file; or any file of a labelme, YOLO, VOC, GeoJSON or ImageJ data set, to take "
            "all of it. Images that have work keep it.",
            self._import,
        )
        self.boxes = button(
            "Outline boxes",
            "Turn every imported box of the folder into its object, with the Pick tool's model.",
            self._outline_boxes,
        )
        self.tally, self.outcome, self.files = note(FOLDER_HELP), note(), _FileList()
        self.list = short_table(self.files, 5, [None, 64, 44])
        self.list.selectionModel().currentRowChanged.connect(self._chosen)
        self.unusual_first = CheckBox(
            text="Unusual and least sure images first", tooltip="Page in the order of the latest report."
        )
        self.unusual_first.changed.connect(self._sort)
        self.results = FileEdit(
            mode="d", label="Results", tooltip="The folder for labels, tables and report."
        )
        self.truth = FileEdit(
            mode="d", label="Truth", tooltip="Labels of each image's name, to score against."
        )
        self.results.choose_btn.text = self.truth.choose_btn.text = "…"
        self.table = button("Table", "Open the table of all regions.", lambda: self._open("table"))
        self.summary = button(
            "Summary", "Open the table with a row for each image.", lambda: self._open("summary")
        )
        self.report = button("Report", "Open the report in your browser.", lambda: self._open("html"))
        self.format = narrow(ComboBox(choices=[(title, name) for name, title in DATASETS.items()]))
        self.export = button("Export all…", "The images with work or results, as one data set.", self._export)
        self._details = column(
            row(self.table, self.summary, self.report),
            self.outcome,
            self.unusual_first,
            form(self.results, self.truth),
            row(self.format, self.export),
        )
        self._details.native.layout().insertWidget(2, self.list)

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
            self._details.visible = self.load.visible = self.boxes.visible = True
            self._show_outcomes([])
            folder.moved.connect(self._show_position)
            folder.moved.connect(self.moved.emit)
            folder.saved.connect(self._saved)
            folder.recipe_changed.connect(self._show_tally)
            for key, action in self._keys().items():
                self._viewer.bind_key(key, lambda _, action=action: reported(action)(), overwrite=True)
            folder.start()

        def read() -> None:
            self._runner.start(
                lambda _: Folder(Collection.open(path, recipe), self._viewer, self._runner), switch
            )

        read() if self.folder is None else self.folder.save(read)

    def set_view(self, view: View | None) -> None:
        for signal in self._view_signals():
            signal.disconnect(self._view_changed)
        self._view = view
        for signal in self._view_signals():
            signal.connect(self._view_changed)
        self._view_changed()

    def refresh_list(self) -> None:
        if self.folder is not None:
            for index in range(len(self.folder.members)):
                self.files.refresh(index)

    def stop(self) -> None:
        """The Qt widgets are gone, so only Python objects may be touched."""
        self.set_view(None)
        self._watching.stop()
        self._batch.busy_changed.disconnect()
        self._batch.cancel()
        if self.folder is not None:
            self.folder.ahead.cancel()
            self.folder.recipe_changed.disconnect()
            self.folder.take_recipe()
            for key in self._keys():
                self._viewer.bind_key(key, None, overwrite=True)

    def _view_signals(self) -> list[Any]:
        return [] if self._view is None else [self._view.marks_changed, self._view.result_changed]

    def _view_changed(self) -> None:
        if self.folder is not None:
            self._watching.start()

    def _take_recipe(self) -> None:
        if self.folder is not None and not self._runner.busy:
            self.folder.take_recipe()

    def _keys(self) -> dict[str, Callable[[], None]]:
        return {
            "PageDown": lambda: self._step(1),
            "PageUp": lambda: self._step(-1),
            "Shift-PageDown": self._finish,
        }

    def _choose_folder(self) -> None:
        image = self._view and self._view.document.source.path
        start = str(Path(image).parent) if image else ""
        if path := QFileDialog.getExistingDirectory(self.native, "A folder of images or of results", start):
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
            index, count = self.folder.index, len(self.folder.members)
            self.stepper.visible = True
            self.previous.enabled, self.next.enabled = index > 0, index + 1 < count
            self.position.value = f"{index + 1:,} of {count:,}" if index >= 0 else f"– of {count:,}"
            show_row(self.list, index)
            self._show_tally()

    def _show_tally(self) -> None:
        if (folder := self.folder) is None:
            return
        collection = folder.collection
        recipe = "; ".join(f"{name}: {value}" for name, value in described(collection.recipe))
        tally = f"{collection.home.name}: {len(folder.done):,} of {len(folder.members):,} done"
        self.tally.value = f"{tally}\n{recipe}"
        if self.files.cards and self._ran != collection.recipe:
            self._show_outcomes([], "The recipe has changed. Run all brings the results up to date.")
        with quietly(self.done):
            self.done.value = folder.member in folder.done

    def _saved(self, index: int) -> None:
        """Once the folder has been run, its outputs follow each correction."""
        self.files.refresh(index)
        self._show_tally()
        if self.folder is not None and self._ran == self.folder.collection.recipe:
            reported(self._start_run)(lambda _: None)

    def _toggle_run(self) -> None:
        def tell(outcomes: list[Outcome]) -> None:
            show = show_warning if any(one.error or one.warnings for one in outcomes) else show_info
            show(self.outcome.value)

        if self._batch.busy:
            self._ran = None
            self._batch.cancel()
            self._show_outcomes([], "Stopped. The next run goes on from there.")
        else:
            self._run(tell)

    def _open(self, which: str) -> None:
        def show(_: object) -> None:
            path = self.folder and getattr(self.folder.collection, which)
            if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
                report_error(OSError(f"No program was found to open {path}."))

        self._run(show)

    def _run(self, then: Callable[[list[Outcome]], None]) -> None:
        if self.folder is not None:
            self._may_update = True
            self.folder.save(lambda: reported(self._start_run)(then))

    def _start_run(self, then: Callable[[list[Outcome]], None]) -> None:
        if (folder := self.folder) is None:
            return
        if not self.results.line_edit.value:
            raise ValueError("Choose a folder for the results, under Files.")
        old, truth = folder.collection, self.truth.line_edit.value
        out = Path(self.results.line_edit.value).expanduser().resolve()
        folder.change(
            out=out,
            truth=Path(truth).expanduser().absolute() if truth else None,
            properties=self._properties() or old.properties,
            **{role: (out == old.out and getattr(old, role)) or out / name for role, name in OUTPUTS.items()},
        )
        collection, self._ran = replace(folder.collection), folder.collection.recipe  # to be listed anew

        def done(outcomes: list[Outcome]) -> None:
            failures = [f"{one.name}: {one.error}" for one in outcomes if one.error][:NAMED_FAILURES]
            self._show_outcomes(outcomes, "\n".join([in_words(outcomes, Path(out.name)), *failures]))
            if self._ran == folder.collection.recipe:
                folder.follow_sample()
            then(outcomes)

        self._batch.start(partial(run, collection, update=self._may_update), done)

    def _show_progress(self, _: object, share: float = 0) -> None:
        self.run.text = f"Stop, {share:.0%}" if self._batch.busy else "Run all"

    def _show_outcomes(self, outcomes: list[Outcome], text: str = "") -> None:
        self.outcome.value, self.outcome.visible = text, bool(text)
        self.files.show(self.folder, cards_of(outcomes))
        self.unusual_first.visible = bool(self.files.cards)
        self.list.setColumnHidden(_FileList.SCORE, not any(card.scores for card in self.files.cards.values()))
        self._show_position()

    def _sort(self, is_on: bool) -> None:
        if self.folder is not None:
            places = {title: place for place, title in enumerate(self.files.warnings if is_on else ())}
            self.folder.sort(lambda member: places.get(member.title, len(places)))
            self.files.show(self.folder, self.files.cards)
            self._show_position()
            if is_on:
                self.folder.jump(0)

    def _export(self) -> None:
        if (folder := self.folder) is None:
            return
        home, format, options = folder.collection.home, self.format.value, self._options()
        target = default_target(home, format)

        def start() -> None:
            folder.change()
            self._jobs.start(
                lambda progress: export_folder(home, format, path, **options, progress=progress), self._tell
            )

        filters = {".json": "COCO JSON"} if target.suffix else None
        if path := choose_target(self.native, "Export the folder", target, filters):
            folder.save(start)

    def _import(self) -> None:
        start = str(self.folder.collection.home.parent) if self.folder else ""
        if chosen := QFileDialog.getOpenFileName(self.native, "Import", start)[0]:
            self._change_work(
                lambda images, told: import_into(images, data_set_of(Path(chosen)), False, told)
            )

    def _outline_boxes(self) -> None:
        self._change_work(lambda images, told: outline_boxes(images.home, MODELS.name, progress=told))

    def _change_work(self, job: Callable[[Collection, Progress], Report]) -> None:
        """Save the image in view, let a job change the saved work of any, and show the image anew."""
        if (folder := self.folder) is None:
            return

        def changed(report: Report) -> None:
            self._show_outcomes([])
            self._tell(report)
            folder.reopen()

        folder.save(lambda: self._runner.start(partial(job, folder.collection), changed))


class _FileList(QAbstractTableModel):
    """A folder's images with their ticks, and what the latest run found. Only the rows in view are read."""

    NAME, COUNT, SCORE = range(3)

    def __init__(self) -> None:
        super().__init__()
        self.show(None, {})

    def show(self, folder: Folder | None, cards: dict[str, Card]) -> None:
        self.beginResetModel()
        self._folder, self.cards, self.warnings = folder, cards, ranked(cards)
        self._cells: dict[int, tuple[str, ...]] = {}
        self.endResetModel()

    def refresh(self, row: int) -> None:
        self._cells.pop(row, None)
        self.dataChanged.emit(self.index(row, self.NAME), self.index(row, self.SCORE))

    def rowCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() or self._folder is None else len(self._folder.members)

    def columnCount(self, parent: QModelIndex = NO_PARENT) -> int:
        return 0 if parent.isValid() else 3

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole
        return (
            ("Done, and image", "Regions" if self.cards else "Objects", "F1")[section] if is_title else None
        )

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        flags = super().flags(index)
        return flags | Qt.ItemFlag.ItemIsUserCheckable if index.column() == self.NAME else flags

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if (folder := self._folder) is None:
            return None
        row, member = index.row(), folder.members[index.row()]
        if index.column() == self.NAME and role == Role.CheckStateRole:
            return tick(member in folder.done)
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        if row not in self._cells:
            self._cells[row] = self._described(folder.collection, member)
        return as_tip(self._cells[row][-1]) if role == Role.ToolTipRole else self._cells[row][index.column()]

    def setData(self, index: QModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        if self._folder is not None and role == Role.CheckStateRole:
            self._folder.set_done(index.row(), is_ticked(value))
        return True

    def _described(self, collection: Collection, member: Member) -> tuple[str, ...]:
        """The text of each column, and the tip."""
        if card := self.cards.get(member.title):
            warnings = self.warnings[member.title]
            score = f"{card.scores['object_f1']:.2f}" if card.scores else ""
            tip = "; ".join(warnings) or f"{card.doubt:.0%} doubt"
            return f"{member.title} ⚠" if warnings else member.title, str(card.count), score, tip
        try:
            if (work := collection.work_of(member)) is None:
                return member.title, "", "", "No saved work"
            summary = summary_of(work)
        except (OSError, ValueError) as error:
            return member.title, "?", "", str(error)
        parts = [f"{count} {name or 'without a class'}" for name, count in summary.objects.most_common()]
        count = "seeds" if summary.has_seeds and not parts else str(summary.objects.total())
        return member.title, count, "", ", ".join(parts) or "No objects"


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
