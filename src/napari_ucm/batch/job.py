"""One image of a batch, from reading it to its last export. A job can travel to another machine."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..api.limits import Limits
from ..api.pipeline import open_work, segment_source
from ..core.arrays import Array
from ..core.memory import free_memory
from ..core.progress import Progress, portion, silent
from ..core.threads import parallel_map, thread_count
from ..detectors.guess import Guess, guess_detector
from ..detectors.registry import get_detector
from ..editing.document import Document
from ..editing.source import Source
from ..image.axes import Frame
from ..io.read.images import read_image
from ..io.read.labels import read_labels
from ..io.write.labels import write_labels
from .inputs import Input
from .outcome import Outcome, message_of
from .records import FOLDER, Record, Version, write_result
from .request import Request

BYTES_A_PIXEL = 200  # for each channel: room for a detector, the graph of a noisy volume, and the exports
CARD = ".card"


@dataclass(frozen=True)
class Job:
    """`corrected` is a .ucm file that the user has edited. It is the result, and nothing is segmented."""

    request: Request
    image: Input
    outputs: dict[Path, tuple[Record, Version]]
    mask: Path | None
    store: Path | None
    corrected: Path | None

    @property
    def memory(self) -> float:
        """The bytes that it may need; infinite if it works in blocks."""
        return math.inf if self.store else self.image.header.pixels * BYTES_A_PIXEL

    def outcome(self, error: str = "", **details: Any) -> Outcome:
        return Outcome(
            self.image.path, "failed" if error else "written", error=error, scene=self.image.scene, **details
        )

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
            # The hidden folder that a result is first written in means nothing to the user.
            return re.sub(rf"{re.escape(FOLDER)}.[^/\\]+\.unfinished.\w+.", "", message_of(error))

        try:
            document, notes, guess = self._document(portion(report, 0, 0.9))
        except Exception as error:
            return self.outcome(message(error))
        labels = cache(partial(_all_frames, document, portion(report, 0, 0.9)))
        written, errors = [], []
        for output, (record, seen) in self.outputs.items():
            try:
                report(f"Writing {output.name}", 0.9)
                write_result(output, record, seen, partial(self._write, document, labels, notes, output))
                written += [output] if output.parent == self.request.out else []
            except Exception as error:
                errors.append(message(error))
        return self.outcome(" ".join(dict.fromkeys(errors)), outputs=tuple(written), notes=notes, guess=guess)

    def _document(self, progress: Progress) -> tuple[Document, tuple[str, ...], Guess | None]:
        """With notes for the user, and the detector if it was guessed."""
        progress("Reading", 0)
        if self.corrected is not None:
            return open_work(self.corrected), (f"It follows the corrections in {self.corrected.name}.",), None
        file, asked = read_image(self.image.path, scene=self.image.scene), self.request.settings
        mask = None if self.mask is None else read_labels(self.mask, image=file)
        try:
            source, notes = file.source(asked, self.request.unit, mask), list(file.notes)
        except ValueError as error:
            raise ValueError(f"{error} The option is --axes." if "axes" in str(error) else error) from error
        if not (file.axes or asked.axes) and file.data.ndim > 2:
            shape = " × ".join(map(str, file.data.shape))
            notes.append(
                f"The file names no axes, so {shape} was taken as {source.settings.axes}; "
                "--axes names others."
            )
        source, looks = _with_detector(source)
        document = segment_source(source, Limits(store=self.store), progress)
        guess = None if asked.detector else Guess(document.source.settings.detector or "", {}, looks)
        return document, tuple(notes), guess

    def _write(
        self,
        document: Document,
        labels: Callable[[], Any],
        notes: tuple[str, ...],
        output: Path,
        staged: Path,
    ) -> None:
        """The libraries behind the rarer formats are imported only for those."""
        if output.suffix in (".tif", ".png", ".zarr"):
            write_labels(staged, labels(), document.axes.letters, document.source.geometry)
        elif output.suffix == ".ucm":
            from ..io.work.file import save

            save(document, staged, every_frame=True, home=output)
        elif output.suffix == ".csv":
            from ..api.measuring import region_table
            from ..io.write.tables import write_csv

            write_csv(staged, region_table(document, properties=self.request.properties))
        elif output.suffix == CARD:
            from .cards import Card

            Card.of(document, notes, self.corrected is not None).save(staged)
        else:
            from ..api.exporting import export

            export(staged, document)


def _with_detector(source: Source) -> tuple[Source, str]:
    """If the settings name no detector, the one that the pixels suggest, and what they look like."""
    settings = source.settings
    if settings.detector is not None or settings.options.get("nuclei") is not None:
        return source, ""
    guess = guess_detector(source.image, source.axes, settings.channel)
    settings = replace(settings, detector=guess.detector, options=guess.options | settings.options)
    try:
        get_detector(guess.detector, **settings.options)
    except ValueError:  # the user's options are meant for the plain default
        return source, ""
    return replace(source, settings=settings), guess.words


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

    frames = np.stack(parallel_map(in_memory, range(len(document))))
    frames = frames.reshape(document.frame_shape + document.space_shape)
    return np.moveaxis(frames, range(len(document.frame_axes)), document.frame_axes)
