"""One image's outputs: which are due, and making them. A job can travel to another machine."""

import math
import re
from dataclasses import fields, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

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
from ..io.write.tables import write_csv
from .cards import Card, Outcome, Status, message_of
from .collection import FORMATS, Collection
from .members import Member, path_from
from .recipe import Entry, sized_columns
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
CARD, OUTLINES = ".card", (".json", ".geojson", ".zip")
FOLLOWS = "It follows the corrections in {}."
FIRST_RECORDS, FIRST_SETTINGS = "0.2.0", 14  # the release that wrote version 1, and its number of settings


class Job(NamedTuple):
    """`due` are the outputs to write, each with its record and with what was there when the run looked."""

    entry: Entry
    out: Path
    properties: tuple[str, ...]
    class_file: Path | None
    truth: Path | None
    guess: Guess | None
    is_corrected: bool
    due: dict[Path, tuple[Record, Stamp]]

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
            writer = _Writer(self, portion(report, 0, 0.9))
        except Exception as error:
            return Outcome.of(self.entry.member, "failed", error=message(error))
        written, errors = [], {}
        for output, (record, seen) in self.due.items():
            try:
                report(f"Writing {output.name}", 0.9)
                write_output(output, record, seen, partial(writer.write, output))
                written.append(output)
            except Exception as error:
                errors[message(error)] = output
        outputs = tuple(output for output in written if output.parent == self.out)
        status: Status = "failed" if errors else "written"
        return replace(writer.outcome, status=status, error=" ".join(errors), outputs=outputs)


class _Writer:
    """One image's result. What its outputs share is computed once, and only if one needs it."""

    def __init__(self, job: Job, progress: Progress) -> None:
        self._job, self._progress = job, progress
        self._document, file, misfit, _ = job.entry.open(progress)
        source, recipe, work = self._document.source, job.entry.recipe, job.entry.work
        self._state = job.is_corrected and misfit is None, job.entry.is_done and misfit is None
        notes, warnings = list(file.notes), []
        if not (file.axes or recipe.axes) and file.data.ndim > 2:
            shape, axes = " × ".join(map(str, file.data.shape)), source.settings.axes
            notes.append(f"The file names no axes, so {shape} was taken as {axes}; --axes names others.")
        if work and any(self._state):
            notes.append(FOLLOWS.format(work.name))
        elif work and (job.is_corrected or job.entry.is_done):
            warnings.append(f"The work in {work.name} is for other pixels or axes, and was left out.")
        if recipe.unit and source.geometry.unit != recipe.unit:
            warnings.append(f"It gives no pixel size, so its sizes are not among those in {recipe.unit}.")
        own = job.guess and guess_detector(source.image, source.axes, source.settings.channel)
        if own and job.guess and own[:2] != job.guess[:2]:
            warnings.append(f"It looks like {own.words}, but was segmented as {job.guess.words}.")
        details = {"notes": (*notes, *warnings), "warnings": tuple(warnings), "guess": job.guess}
        self.outcome = Outcome.of(job.entry.member, "written", **details)
        self._subject = cache(partial(tracked, self._document, progress))
        self._labels = cache(self._all_labels)
        self._table = cache(lambda: as_result(self._subject()).table(job.properties))

    def write(self, output: Path, staged: Path) -> None:
        """The libraries behind the rarer formats are imported only for those."""
        job, document = self._job, self._document
        is_lineage = output == job.out / (job.entry.member.stem + FORMATS["lineage"])
        if output.suffix in (".tif", ".png", ".zarr"):
            write_labels(staged, self._labels(), document.axes.letters, document.source.geometry)
        elif output.suffix == ".ucm":
            save(document, staged, every_frame=True, home=output)
        elif output.suffix == CARD:
            Card.of(document, self._common_rows(), job.truth, self.outcome, *self._state).save(staged)
        elif output.suffix == ".csv" and not is_lineage:
            write_csv(staged, self._table() if output.parent == job.out else self._common_rows())
        else:
            from ..api.exporting import export

            export(
                staged, self._subject(), class_list=job.class_file, format="lineage" if is_lineage else None
            )

    def _all_labels(self) -> Any:
        if self._subject() is self._document:
            return _all_frames(self._document, self._progress)
        return self._subject().labels(self._progress)

    def _common_rows(self) -> Any:
        """Sizes in pixels are left out of a column that has others in a unit."""
        table, recipe = self._table(), self._job.entry.recipe
        if recipe.unit is None or self._document.source.geometry.unit == recipe.unit:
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
        from ..blockwise.frames import lazy_stack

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
        files = collection.masks_and_truths.union(*(member.files for member in collection.members))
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
        properties, guess = collection.properties, collection.settled[1]
        own_details: dict[str, Any] = dict.fromkeys(
            OUTLINES, self._class_file and fingerprint(self._class_file)
        )
        own_details |= {".csv": properties, CARD: (properties, truth and fingerprint(truth), guess)}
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
        if due:
            return Job(entry, collection.out, properties, self._class_file, truth, guess, is_corrected, due)
        notes = (FOLLOWS.format(entry.work.name),) if entry.work and record.corrections else ()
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
