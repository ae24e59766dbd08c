"""One image's outputs: which are due, and making them. A job can travel to another machine."""

import hashlib
import itertools
import json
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
from ..api.tables import tracked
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
from ..io.read.kinds import only, path_from
from ..io.settings_file import FOLDER, detector_file
from ..io.work.file import save
from ..io.work.marks import summary_of
from ..io.write.labels import write_labels
from ..io.write.tables import write_csv
from .collection import FORMATS, OUTLINE_FORMATS, Collection
from .members import Member
from .outcomes import Card, Outcome, error_text
from .recipe import TIMED, ImageSpec, Opened, sized_columns
from .records import Record, Stamp, fingerprint, intact_record, record_path, stamp_of, write_output

BYTES_A_PIXEL = 200  # for each channel: room for a detector, the graph of a noisy volume, and the exports
CARD = ".card"
FIRST_RECORDS, FIRST_SETTINGS = "0.2.0", 14  # the release that wrote version 1, and its number of settings


def _is_current(output: Path, wanted: Record) -> bool:
    return (made := intact_record(output)) is not None and made.origin == wanted.origin


@dataclass
class Job:
    """`wanted` has the record of each output. Those that are `due` come with what was there at the start."""

    spec: ImageSpec
    out: Path
    properties: tuple[str, ...]
    class_file: Path | None
    truth: Path | None
    guess: Guess | None
    is_corrected: bool
    in_seconds: bool  # whether any movie of the collection gives its time step
    wanted: dict[Path, Record]
    due: dict[Path, Stamp]

    @property
    def memory(self) -> float:
        """The bytes that it may need; infinite if it works in blocks."""
        header = self.spec.member.header or read_header(self.spec.member.path)
        return math.inf if self.spec.store else header.pixels * BYTES_A_PIXEL

    def run(self, progress: Progress = silent) -> Outcome:
        """With its card, if that and its rows are current: an export that fails leaves it in the tables."""
        outputs = tuple(path for path in self.due or self.wanted if path.parent == self.out)
        outcome = Outcome.of(self.spec.member, "skipped", outputs=outputs, guess=self.guess)
        if self.due:
            outcome = self._make(outcome, progress)
        parts = parts_of(self.spec.member, self.out)
        if not all(path in self.wanted and _is_current(path, self.wanted[path]) for path in parts):
            return outcome
        card = Card(**json.loads(parts[1].read_bytes()))
        return replace(outcome.noting(card), card=card)

    def _make(self, outcome: Outcome, progress: Progress) -> Outcome:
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
            return re.sub(rf"{re.escape(FOLDER)}.[^/\\]+\.unfinished.\w+.", "", error_text(error))

        try:
            opened = self.spec.open(portion(report, 0, 0.9))
            card = self._first_card(opened)
        except Exception as error:
            return Outcome.of(self.spec.member, "failed", error=message(error))
        write, errors = self._writer(opened.document, card, portion(report, 0, 0.9)), {}
        for output, seen in self.due.items():
            try:
                report(f"Writing {output.name}", 0.9)
                record = self.wanted[output]._replace(misfit=opened.misfit is not None)
                write_output(output, record, seen, partial(write, output))
            except Exception as error:
                errors[output] = message(error)
        written = tuple(output for output in outcome.outputs if output not in errors)
        outcome = replace(
            outcome.noting(card), outputs=written, error=" ".join(dict.fromkeys(errors.values()))
        )
        return replace(outcome, status="failed" if errors else "written")

    def _first_card(self, opened: Opened) -> Card:
        """With what the labels do not show."""
        source, file, recipe, work = opened.document.source, opened.file, self.spec.recipe, self.spec.work
        notes, warnings, fits = list(file.notes), [], opened.misfit is None
        if not (file.axes or recipe.axes) and file.data.ndim > 2:
            shape, axes = " × ".join(map(str, file.data.shape)), source.settings.axes
            notes.append(f"The file names no axes, so {shape} was taken as {axes}; --axes names others.")
        if work and fits and (self.is_corrected or self.spec.is_done):
            notes.append(f"It follows the corrections in {work.name}.")
        elif work and (self.is_corrected or self.spec.is_done):
            warnings.append(f"The work in {work.name} is for other pixels or axes, and was left out.")
        if recipe.unit and source.geometry.unit != recipe.unit:
            warnings.append(f"It gives no pixel size in {recipe.unit}, so its sizes stay empty.")
        if self._lacks_time(opened.document):
            warnings.append("It gives no time step, so its times and speeds stay empty.")
        own = self.guess and guess_detector(source.image, source.axes, source.settings.channel)
        if own and self.guess and own[:2] != self.guess[:2]:
            warnings.append(f"It looks like {own.words}, but was segmented as {self.guess.words}.")
        corrected, done = self.is_corrected and fits, self.spec.is_done and fits
        return Card(corrected=corrected, done=done, notes=notes, warnings=warnings)

    def _lacks_time(self, document: Document) -> bool:
        return self.in_seconds and "T" in document.axes.letters and not document.source.geometry.time_step

    def _writer(self, document: Document, card: Card, progress: Progress) -> Callable[[Path, Path], None]:
        """What the outputs share is computed once, and only if one needs it."""
        subject, recipe = cache(partial(tracked, document, progress)), self.spec.recipe
        table = cache(lambda: as_result(subject()).table(self.properties))

        @cache
        def labels() -> Any:
            return _all_frames(document, progress) if subject() is document else subject().labels(progress)

        def common_rows() -> Any:
            """Pixels and frames are left out of a column that has others in a unit."""
            is_in_unit = recipe.unit in (None, document.source.geometry.unit)
            left_out = [] if is_in_unit else sized_columns(table().columns, recipe)
            left_out += sized_columns(table().columns, recipe, TIMED) if self._lacks_time(document) else []
            return table().assign(**dict.fromkeys(left_out, np.nan))

        def write(output: Path, staged: Path) -> None:
            format = "lineage" if output.name == self.spec.member.stem + FORMATS["lineage"] else None
            if output.suffix in (".tif", ".png", ".zarr"):
                write_labels(staged, labels(), document.axes.letters, document.source.geometry)
            elif output.suffix == ".ucm":
                save(document, staged, every_frame=True, home=output)
            elif output.suffix == CARD:
                staged.write_text(json.dumps(vars(card.filled(document, common_rows(), self.truth))))
            elif output.suffix == ".csv" and not format:
                write_csv(staged, table() if output.parent == self.out else common_rows())
            else:
                from ..api.exporting import export  # with the libraries of the rarer formats

                export(staged, subject(), class_list=self.class_file, format=format)

        return write


def parts_of(member: Member, out: Path) -> tuple[Path, ...]:
    """Where its rows of the one table are kept, and its card."""
    return tuple(out / FOLDER / "parts" / (member.stem + ending) for ending in (".csv", CARD))


def _all_frames(document: Document, progress: Progress) -> Any:
    """The labels of the result. Frames are built side by side where memory allows, and else wait on disk."""

    def labels_of(frame: Frame, share: Progress) -> Any:
        document.tree(frame, share)
        return document.result(frame).image()

    if not document.frame_axes:
        return document.result().image()
    needed = math.prod(document.space_shape) * BYTES_A_PIXEL * thread_count() + 8 * math.prod(document.shape)
    if not isinstance(document.source.image, np.ndarray) or needed > free_memory():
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
        files = set[Path]().union(*collection.masks.values(), *collection.truths.values())
        files.update(*(member.files for member in collection.members))
        self._inputs = {file_identity(path) for path in files if path.exists()}
        self._class_file = collection.class_file if collection.class_file.exists() else None
        self._release = version("napari-ucm")
        headers = [each.header for each in collection.members if each.header]
        self._in_seconds = any(header.time_step for header in headers if "T" in (header.axes or ""))

    def plan(self, member: Member) -> Job:
        collection, overwrite = self._collection, self._overwrite
        spec, truth = collection.spec_of(member), only(collection.truths.get(member, []))
        if overwrite and "ucm" in collection.exports and spec.work == collection.output(member, "ucm"):
            spec = spec._replace(work=None, is_done=False)
        is_corrected = spec.work is not None and summary_of(spec.work).has_marks
        mask, work = (path and fingerprint(path) for path in (spec.mask, spec.work))
        source, pixels = str(path_from(collection.out, member.path)), " ".join(map(fingerprint, member.files))
        marks = str(work) if is_corrected or spec.is_done else ""
        record = Record(source, pixels, _digest(self._asked, mask), scene=member.scene, corrections=marks)
        common = self._release, self._settled, mask, work, spec.is_done
        properties, guess, classes = collection.properties, collection.settled[1], self._class_file
        rows = properties, self._in_seconds
        details: dict[str, Any] = dict.fromkeys(OUTLINE_FORMATS.values(), classes and fingerprint(classes))
        details |= {".csv": rows, CARD: (rows, truth and fingerprint(truth), guess)}
        outputs = [path for path in self._outputs(member, source) if path != spec.work]
        has_parts = collection.table or collection.summary or collection.html or collection.truth
        paths = [*outputs, *parts_of(member, collection.out)] if has_parts else outputs
        wanted = {path: record._replace(details=_digest(common, details.get(path.suffix))) for path in paths}
        due = {path: stamp_of(path) for path in paths if overwrite or not _is_current(path, wanted[path])}
        for output in (path for path in outputs if path in due and path.exists()):
            self._require_replaceable(output, record, member, mask)
        about = properties, classes, truth, guess, is_corrected, self._in_seconds
        return Job(spec, collection.out, *about, wanted, due)

    def _outputs(self, member: Member, source: str) -> list[Path]:
        """With the exports of an earlier run, which would lie stale beside new labels."""
        collection = self._collection
        asked = [collection.output(member, format) for format in (None, *collection.exports)]
        others = (collection.output(member, format) for format in FORMATS)
        earlier = [path for path in others if (made := intact_record(path)) and made.source == source]
        return list(dict.fromkeys([*asked, *earlier]))

    def _require_replaceable(self, output: Path, wanted: Record, member: Member, mask: Any) -> None:
        """Only what this command would have made is replaced unasked, and never all that is left of marks."""
        made, option = intact_record(output), "--overwrite"
        if file_identity(output) in self._inputs:
            raise ValueError(f"Its result would replace the input {output}. Choose another output folder.")
        if output.is_dir() and not (output.suffix == ".geff" and made):
            from ..io.ome_zarr import may_replace

            if output.suffix != ".zarr" or not may_replace(output):
                raise FileExistsError(f"{output} holds something other than labels. Choose another folder.")
        if self._overwrite:
            return
        if not record_path(output).exists():
            reason = "nothing says what it was made from"
        elif made is None:
            reason = "has been changed since it was made"
        elif made.corrections and not made.misfit and self._collection.work_of(member) is None:
            reason = "holds corrections whose .ucm file is gone"
        elif made.input != wanted.input and made.source != wanted.source:
            reason = f"was made from another image, {made.source}"
        elif self._update:
            return
        elif made.input != wanted.input:
            reason, option = "was made before the image changed", "--update or --overwrite"
        elif made.settings in (wanted.settings, *self._in_first_records(mask)):
            return
        elif made.corrections and not made.details:
            return  # in version 1, a corrected image kept the settings that it was first made with
        else:
            reason, option = "was made with other settings", "--update or --overwrite"
        raise FileExistsError(f"{output.name} exists, and {reason}. It was kept; {option} replaces it.")

    def _in_first_records(self, mask: Any) -> list[str]:
        """The digests that records of version 1 may have for these settings."""
        values = {each.name: self._asked[each.name] for each in fields(Settings)[:FIRST_SETTINGS]}
        unit = self._collection.recipe.unit
        spellings = [unit, *(LENGTHS[unit].spellings if unit in LENGTHS else ())]
        kinds = itertools.product((FIRST_RECORDS, self._release), spellings)
        digests = [_digest([release, values, spelling], mask) for release, spelling in kinds]
        return digests + [_digest_of_text(each + repr(self._collection.properties)) for each in digests]


def _values(recipe: Settings) -> dict[str, Any]:
    """A learned detector counts by its content."""
    learned = detector_file(recipe)
    return recipe.values() | ({"detector": fingerprint(learned)} if learned else {})


def _digest(*values: Any) -> str:
    return _digest_of_text(json.dumps(values, sort_keys=True))


def _digest_of_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
