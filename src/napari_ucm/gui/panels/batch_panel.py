"""Run the settings in view on a whole folder, then step through the results and correct them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from magicgui.widgets import FileEdit, ProgressBar
from qtpy.QtCore import QTimer, QUrl
from qtpy.QtGui import QDesktopServices

from ...batch.outcome import summary_of
from ...batch.request import Request, described
from ...batch.run import Batch
from ...core.progress import Progress
from ...editing.settings import Settings
from ...io.folder import Entry, Headway
from ..view import View
from ..work.tasks import Runner, report_error
from .controls import ViewPanel, button, form, note, row, when_destroyed
from .files_panel import FilesPanel

TABLE, REPORT = "all-regions.csv", "report.html"
NAMED_FAILURES = 3
LOOK_MILLISECONDS = 300  # between looks at the settings, which many controls change


class BatchPanel(ViewPanel):
    """`files` does the stepping. `properties` gives the columns that the user has chosen to measure."""

    def __init__(
        self,
        files: FilesPanel,
        settings: Callable[[], Settings],
        properties: Callable[[], tuple[str, ...]] = tuple,
    ) -> None:
        self._files, self._settings, self._properties = files, settings, properties
        self.batch: Batch | None = None
        self.runner = Runner()  # its own, so that the user can go on working beside a long batch
        self.images = FileEdit(
            mode="d", label="Images", tooltip="A folder, or a pattern such as plate/**/*.tif"
        )
        self.results = FileEdit(mode="d", label="Results", tooltip="The folder for labels, table and report.")
        for edit in (self.images, self.results):
            edit.choose_btn.text, edit.line_edit.value = "…", ""
        self.recipe, self.outcome = note(), note()
        self.run = button(
            "Run batch", "Segment every image with these settings. Corrections are kept.", self._run
        )
        self.bar = ProgressBar(max=100)
        self.cancel = button(
            "Cancel", "Finished images are kept, and the next run goes on from there.", self._cancel
        )
        self.review = button(
            "Review", "Step through the results, the unusual and least sure ones first.", self._review
        )
        self.table = button(
            "Table", "Open the table of all images, with your corrections.", lambda: self._open("table")
        )
        self.report = button("Report", "Open the report in your browser.", lambda: self._open("html"))
        self._busy, self._after = row(self.bar, self.cancel), row(self.review, self.table, self.report)
        super().__init__(
            form(self.images, self.results), self.recipe, self.run, self._busy, self.outcome, self._after
        )
        self.images.line_edit.changed.connect(self._suggest_results)
        self.results.line_edit.changed.connect(self._show_state)
        self.runner.progressed.connect(self._show_progress)
        self.runner.busy_changed.connect(self._show_state)
        self._suggested = ""
        timer = QTimer(self.native)
        timer.timeout.connect(self._show_recipe)
        timer.start(LOOK_MILLISECONDS)
        when_destroyed(self, self._let_go)
        self.set_view(None)

    def set_view(self, view: View | None) -> None:
        super().set_view(view)
        self.enabled = True  # a batch needs no image in view
        path = view and view.document.source.path
        if path and not self.images.line_edit.value:
            self.images.line_edit.value = str(Path(path).parent)
        self._show_state()

    def _show_recipe(self) -> None:
        if not self.native.isVisible() or self.runner.busy:
            return
        with suppress(ValueError):  # something half typed; Run names it
            parts = [f"{name}: {value}" for name, value in described(self._settings())]
            has_mask = self._view is not None and self._view.document.source.mask is not None
            self.recipe.value = "; ".join(parts) + ("; without this image's mask" if has_mask else "")

    def _suggest_results(self, images: str) -> None:
        """Beside the images' folder, unless the user has chosen a place."""
        if (
            self.results.line_edit.value == self._suggested
            and (folder := Path(images)).is_dir()
            and folder.name
        ):
            self._suggested = self.results.line_edit.value = str(folder.with_name(f"{folder.name}_results"))

    def _show_state(self) -> None:
        busy, out = self.runner.busy, self.results.line_edit.value
        self.run.visible, self._busy.visible = not busy, busy
        self._after.visible = bool(out) and Request.is_in(Path(out).expanduser())
        self._after.enabled, self.outcome.visible = not busy, bool(self.outcome.value)

    def _show_progress(self, step: str, share: float) -> None:
        self.bar.native.setValue(round(self.bar.native.maximum() * min(max(share, 0), 1)))
        self.bar.native.setFormat(step.partition(":")[0].replace("%", "%%"))

    def _out(self) -> Path:
        if not self.results.line_edit.value:
            raise ValueError("Choose a folder for the results.")
        return Path(self.results.line_edit.value).expanduser().resolve()

    def _run(self) -> None:
        if not self.images.line_edit.value:
            raise ValueError("Choose a folder of images.")
        settings, images = self._settings(), Path(self.images.line_edit.value).expanduser()
        unit = self._view.document.source.geometry.unit if self._view and settings.spacing else None
        request = Request((images,), self._out(), settings, unit=unit, properties=tuple(self._properties()))
        self._show_recipe()
        self._start(request, True, self._show_new_result)

    def _show_new_result(self) -> None:
        if (folder := self._files.folder) is not None and self._is_reviewing() and folder.index >= 0:
            folder.reopen()

    def _start(self, request: Request, update: bool, then: Callable[[], object]) -> None:
        """Make all that reviewing needs. An image that is under review is saved first."""
        request = replace(
            request,
            exports=tuple(dict.fromkeys((*request.exports, "ucm"))),
            table=request.table or request.out / TABLE,
            html=request.html or request.out / REPORT,
        )

        def work(progress: Progress) -> Batch:
            progress("Checking files", 0)
            (batch := Batch(request)).run(update=update, progress=progress)
            return batch

        def done(batch: Batch) -> None:
            self.batch = batch
            self._tell(summary_of(batch.outcomes, Path(request.out.name)))
            self._follow(then)  # the user may have saved a correction meanwhile

        self.batch = None
        self._tell("")
        self._after_saving(lambda: self.runner.start(work, done))

    def _cancel(self) -> None:
        self.runner.cancel()
        self._tell("Cancelled. The table and the report are brought up to date by the next run.")

    def _when_current(self, then: Callable[[], object]) -> None:
        """Once the table and the report have every correction. A batch of the command is taken up too."""
        if self.batch is None or self.batch.request.out != self._out():
            self._start(Request.load(self._out()), False, then)
        else:
            self._after_saving(lambda: self._follow(then))

    def _after_saving(self, then: Callable[[], object]) -> None:
        folder = self._files.folder
        folder.save(then) if folder is not None and self._is_reviewing() else then()

    def _is_reviewing(self) -> bool:
        return self._files.folder is not None and self._files.folder.path == self._out()

    def _review(self) -> None:
        def step_through() -> None:
            assert self.batch is not None
            plan = self.batch.plan
            entries = [
                Entry(plan.images[index].path, plan.output(index, "ucm")) for index in self.batch.to_review()
            ]
            is_new = not Headway(out := self.batch.request.out).last()
            self._files.open_folder(out, entries)
            if (folder := self._files.folder) is not None:
                folder.changed.connect(self._saved, unique=True)
                if is_new:  # a folder would start at the image that is open
                    folder.jump(0)

        self._when_current(step_through)

    def _saved(self) -> None:
        self._follow(lambda: None)

    def _follow(self, then: Callable[[], object]) -> None:
        if (batch := self.batch) is None:
            return

        def done(count: int) -> None:
            if count:
                self._tell("The table and the report have your corrections.")
            then()

        self.runner.start(batch.follow, done, cancel=False)

    def _open(self, which: str) -> None:
        def show() -> None:
            assert self.batch is not None
            path = getattr(self.batch.request, which)
            if not QDesktopServices.openUrl(QUrl.fromLocalFile(str(path))):
                report_error(OSError(f"No program was found to open {path}."))

        self._when_current(show)

    def _tell(self, text: str) -> None:
        failed = [outcome for outcome in self.batch.outcomes if outcome.error] if self.batch else []
        causes = [f"{outcome.name}: {outcome.error}" for outcome in failed[:NAMED_FAILURES]]
        self.outcome.value = "\n".join([text, *causes])
        self._show_state()

    def _let_go(self) -> None:
        """The Qt widgets are gone, so only Python objects may be touched."""
        self.batch = None
        self.runner.busy_changed.disconnect()
        self.runner.cancel()
