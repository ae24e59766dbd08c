"""One image's outputs: which are due, and making them. A job can travel to another machine."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..api.result import as_result
from ..api.tracking import tracked
from ..core.arrays import Array
from ..core.files import file_identity
from ..core.memory import free_memory
from ..core.progress import Progress, portion, silent
from ..core.threads import parallel_map, thread_count
from ..detectors.guess import Guess, guess_detector
from ..editing.document import Document
from ..editing.settings import Settings
from ..image.axes import Frame
from ..image.geometry import LENGTHS
from ..io.read.images import read_header
from ..io.settings_file import detector_file
from ..io.work.file import save, summary_of
from ..io.write.labels import write_labels
from .cards import Card, Outcome, message_of
from .collection import FORMATS, Collection
from .members import Member, path_from
from .recipe import Entry, Opened, sized_columns
from .records import (
    FOLDER,
    Record,
    Stamp,
    digest,
    fingerprint,
    intact_record,
    is_current,
    require_replaceable,
    stamp_of,
    text_digest,
    write_output,
)

BYTES_A_PIXEL = 200  # for each channel: room for a detector, the graph of a noisy volume, and the exports
CARD = ".card"
FIRST_RECORDS, FIRST_SETTINGS = "0.2.0", 14  # the release that wrote version 1, and its number of settings


@dataclass(frozen=True)
class Job:
    """`due` are the outputs to write, each with its record and with what was there when the run looked."""

    entry: Entry
    out: Path
    due: dict[Path, tuple[Record, Stamp]]
    is_corrected: bool
    properties: tuple[str, ...]
    class_file: Path | None
    truth: Path | None
    guess: Guess | None

    @property
    def memory(self) -> float:
        """The bytes that it may need; infinite if it works in blocks."""
        header = self.entry.member.header or read_header(self.entry.member.path)
        return math.inf if self.entry.store else header.pixels * BYTES_A_PIXEL

    def run(self, progress: Progress = silent) -> Outcome:
        """One bad file, or one export that cannot be made, stops nothing else. A cancel stops all."""
        cancels: list[BaseException] = []

        def report(step: str, done: float) -> None:
            try:
                progress(step, done)
            except Exception as cancel:
                cancels.append(cancel)
                raise

        def message(error: Exception) -> str:
            if cancels:
                raise cancels[0]
            # The hidden folder that an output is first written in means nothing to the user.
            return re.sub(rf"{re.escape(FOLDER)}.[^/\\]+\.unfinished.\w+.", "", message_of(error))

        try:
            opened = self.entry.open(portion(report, 0, 0.9))
            outcome = self._described(opened)
        except Exception as error:
            return Outcome.of(self.entry.member, "failed", error=message(error))
        document, share = opened.document, portion(report, 0, 0.9)
        subject = cache(partial(tracked, document, share))
        labels = cache(
            lambda: _all_frames(document, share) if subject() is document else subject().labels(share)
        )
        table = cache(lambda: as_result(subject()).table(self.properties))
        written, errors = [], []
        for output, (record, seen) in self.due.items():
            try:
                report(f"Writing {output.name}", 0.9)
                write = partial(self._write, opened, outcome, subject, labels, table, output)
                write_output(output, record, seen, write)
                if output.parent == self.out:
                    written.append(output)
            except Exception as error:
                errors.append(message(error))
        error_text = " ".join(dict.fromkeys(errors))
        return replace(
            outcome, status="failed" if errors else "written", error=error_text, outputs=tuple(written)
        )

    def _described(self, opened: Opened) -> Outcome:
        (document, file, misfit, _), entry = opened, self.entry
        notes, warnings = list(file.notes), []
        if not (file.axes or entry.recipe.axes) and file.data.ndim > 2:
            shape, axes = " × ".join(map(str, file.data.shape)), document.source.settings.axes
            notes.append(f"The file names no axes, so {shape} was taken as {axes}; --axes names others.")
        if entry.work is not None and (self.is_corrected or entry.is_done):
            if misfit is None:
                notes.append(f"It follows the corrections in {entry.work.name}.")
            else:
                warnings.append(
                    f"The work in {entry.work.name} is for other pixels or axes, and was left out."
                )
        if entry.recipe.unit and document.source.geometry.unit != entry.recipe.unit:
            warnings.append(
                f"It gives no pixel size, so its sizes are not among those in {entry.recipe.unit}."
            )
        if self.guess is not None:
            own = guess_detector(
                document.source.image, document.source.axes, document.source.settings.channel
            )
            if own[:2] != self.guess[:2]:
                warnings.append(f"It looks like {own.words}, but was segmented as {self.guess.words}.")
        return Outcome.of(
            entry.member, "written", notes=(*notes, *warnings), warnings=tuple(warnings), guess=self.guess
        )

    def _write(
        self,
        opened: Opened,
        outcome: Outcome,
        subject: Callable[[], Any],
        labels: Callable[[], Any],
        table: Callable[[], Any],
        output: Path,
        staged: Path,
    ) -> None:
        """The libraries behind the rarer formats are imported only for those."""
        document, is_used = opened.document, opened.misfit is None
        is_lineage = output == self.out / (self.entry.member.stem + FORMATS["lineage"])
        if output.suffix in (".tif", ".png", ".zarr"):
            write_labels(staged, labels(), document.axes.letters, document.source.geometry)
        elif output.suffix == ".ucm":
            save(document, staged, every_frame=True, home=output)
        elif output.suffix == CARD:
            state = is_used and self.is_corrected, is_used and self.entry.is_done
            Card.of(document, self._in_common_unit(table()), self.truth, outcome, *state).save(staged)
        elif output.suffix == ".csv" and not is_lineage:
            from ..io.write.tables import write_csv

            write_csv(staged, table() if output.parent == self.out else self._in_common_unit(table()))
        else:
            from ..api.exporting import export

            export(staged, subject(), class_list=self.class_file, format="lineage" if is_lineage else None)

    def _in_common_unit(self, table: Any) -> Any:
        """Sizes in pixels are left out of a column that has others in a unit."""
        recipe = self.entry.recipe
        if recipe.unit is None or (table["unit"] == recipe.unit).all():
            return table
        return table.assign(**dict.fromkeys(sized_columns(table.columns, recipe), np.nan))


def _all_frames(document: Document, progress: Progress) -> Any:
    """The labels of the result. Frames are built side by side where memory allows, and else wait on disk."""

    def labels_of(frame: Frame, share: Progress) -> Any:
        document.tree(frame, share)
        return document.result(frame).image()

    if not document.frame_axes:
        return document.result().image()
    working = math.prod(document.space_shape) * BYTES_A_PIXEL * thread_count()
    if (
        not isinstance(document.source.image, np.ndarray)
        or working + 8 * math.prod(document.shape) > free_memory()
    ):
        from ..blockwise.stored import lazy_stack

        return lazy_stack(document, labels_of, progress)

    def in_memory(index: int) -> Array:
        step = f"Frame {index + 1} of {len(document)}", index / len(document)
        return np.asarray(labels_of(document.frames[index], lambda *_: progress(*step)))

    return document.stacked(parallel_map(in_memory, range(len(document))))


class Planner:
    """Compares what a collection asks for with what earlier runs and the user have left."""

    def __init__(self, collection: Collection, overwrite: bool, update: bool) -> None:
        self._collection, self._overwrite, self._update = collection, overwrite, update
        self._asked, self._settled = _values(collection.recipe), _values(collection.settled[0])
        if not collection.recipe.keep:  # more columns change no label, so they need no leave
            self._asked["columns"] = []
        files = [
            *(path for member in collection.members for path in member.files),
            *collection.masks_and_truths,
        ]
        self._inputs = {file_identity(path) for path in files if path.exists()}
        self._class_file = collection.class_file if collection.class_file.exists() else None
        self._release = version("napari-ucm")
        self._parts: dict[Member, dict[Path, Record]] = {}

    def parts(self, member: Member) -> list[Path]:
        """Its rows of the one table and its card, if the latest plan wants them and they are up to date."""
        wanted = self._parts.get(member, {})
        return list(wanted) if all(is_current(path, record) for path, record in wanted.items()) else []

    def plan(self, member: Member) -> Job | Outcome:
        """The job that makes what is due, or why there is none."""
        try:
            return self._plan(member)
        except (ValueError, OSError) as error:
            return Outcome.of(member, "failed", error=message_of(error))

    def _plan(self, member: Member) -> Job | Outcome:
        collection, overwrite = self._collection, self._overwrite
        entry, truth = collection.entry(member), collection.truth_of(member)
        if overwrite and "ucm" in collection.exports and entry.work == collection.output(member, "ucm"):
            entry = entry._replace(work=None, is_done=False)
        is_corrected = entry.work is not None and summary_of(entry.work).has_marks
        mask, work = (path and fingerprint(path) for path in (entry.mask, entry.work))
        record = Record(
            path_from(collection.out, member.path),
            " ".join(map(fingerprint, member.files)),
            digest(self._asked, mask),
            scene=member.scene,
            corrections=str(work) if is_corrected or entry.is_done else "",
        )
        common = self._release, self._settled, mask, work, entry.is_done
        own_details = {
            ".csv": collection.properties,
            CARD: (collection.properties, truth and fingerprint(truth), collection.settled[1]),
            **dict.fromkeys(
                (".json", ".geojson", ".zip"), self._class_file and fingerprint(self._class_file)
            ),
        }
        outputs = [path for path in self._outputs(member, record.source) if path != entry.work]
        parts = [collection.out / FOLDER / "parts" / (member.stem + end) for end in (".csv", CARD)]
        if not (collection.table or collection.summary or collection.html or collection.truth):
            parts = []
        wanted = {
            path: record._replace(details=digest(common, own_details.get(path.suffix)))
            for path in outputs + parts
        }
        due = {
            path: (record, stamp_of(path))
            for path, record in wanted.items()
            if overwrite or not is_current(path, record)
        }
        for output in (path for path in outputs if path in due):
            self._require_no_input(output)
            if not overwrite and output.exists():
                has_work = collection.work_of(member) is not None
                same_settings = {record.settings, *self._in_first_records(mask)}
                require_replaceable(output, record, same_settings, has_work, self._update)
        self._parts[member] = {path: wanted[path] for path in parts}
        guess = collection.settled[1]
        if due:
            return Job(
                entry,
                collection.out,
                due,
                is_corrected,
                collection.properties,
                self._class_file,
                truth,
                guess,
            )
        notes = (
            (f"It follows the corrections in {entry.work.name}.",)
            if entry.work and record.corrections
            else ()
        )
        return Outcome.of(member, "skipped", outputs=tuple(outputs), notes=notes, guess=guess)

    def _outputs(self, member: Member, source: str) -> list[Path]:
        """With the exports of an earlier run, which would lie stale beside new labels."""
        collection = self._collection
        asked = [collection.output(member, format) for format in (None, *collection.exports)]
        others = (collection.output(member, format) for format in FORMATS)
        earlier = [path for path in others if (made := intact_record(path)) and made.source == source]
        return list(dict.fromkeys([*asked, *earlier]))

    def _require_no_input(self, output: Path) -> None:
        if output.exists() and file_identity(output) in self._inputs:
            raise ValueError(f"Its result would replace the input {output}. Choose another output folder.")
        if output.is_dir() and not (output.suffix == ".geff" and intact_record(output)):
            from ..io.ome_zarr import may_replace

            if output.suffix != ".zarr" or not may_replace(output):
                raise FileExistsError(
                    f"{output} holds something other than labels. Choose another output folder."
                )

    def _in_first_records(self, mask: Any) -> list[str]:
        """The digests that records of version 1 may have for these settings."""
        values = {each.name: self._asked[each.name] for each in fields(Settings)[:FIRST_SETTINGS]}
        unit = self._collection.recipe.unit
        spellings = [unit, *(LENGTHS[unit].spellings if unit in LENGTHS else ())]
        digests = [
            digest([release, values, spelling], mask)
            for release in (FIRST_RECORDS, self._release)
            for spelling in spellings
        ]
        return digests + [text_digest(each + repr(self._collection.properties)) for each in digests]


def _values(recipe: Settings) -> dict[str, Any]:
    """A learned detector counts by its content."""
    learned = detector_file(recipe)
    return recipe.values() | ({"detector": fingerprint(learned)} if learned else {})
