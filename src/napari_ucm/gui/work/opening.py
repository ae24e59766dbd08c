"""Getting an image of a folder ready, with its saved work, and what it takes over from the image before."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...api.pipeline import open_work
from ...core.progress import Progress
from ...editing.document import Document
from ...editing.settings import Settings
from ...editing.source import Source
from ...io.folder import Entry, is_outdated
from ...io.read.image_file import ImageFile
from ...io.read.images import read_image
from ...io.work.file import Summary, summary_of
from ..layers.showing import made_ready, prepared
from ..tools.pick import prepare_ahead
from ..view import View
from .tasks import Runner


class Opened(NamedTuple):
    """`pixels` are those of the image's file. `warning` says that the saved work was for others."""

    document: Document
    pixels: Any
    has_work: bool
    warning: str | None = None


def open_entry(entry: Entry, settings: Settings, progress: Progress) -> Opened:
    """For a worker: the image's saved work if it has any, and else a new hierarchy."""
    progress("Reading", 0)
    summary = summary_of(entry.work) if entry.work.exists() else None
    file = read_image(entry.image, scene=summary.scene if summary else None)
    if summary is None:
        return Opened(prepared(file.source(settings), None, progress), file.data, False)
    is_same = summary.digest is not None and not is_outdated(summary, file.data)
    document = open_work(entry.work, file.data if is_same else None)
    if not is_same and _is_replaced(entry, document, file, summary):
        return _on_new_pixels(entry, document, file, settings, progress)
    if document.source.image is None:  # it was renamed together with its work
        document = open_work(entry.work, file.data)
    image = document.source.image
    document.source = replace(document.source, path=str(entry.image), file_name=entry.image.name)
    made_ready(document, document.frames[0], progress)
    return Opened(document, image if _is_equal(image, file.data) else None, True)


def _is_equal(one: Any, other: Any) -> bool:
    return one is other or (
        isinstance(one, np.ndarray)
        and isinstance(other, np.ndarray)
        and np.array_equal(one, other, equal_nan=True)
    )


def _is_replaced(entry: Entry, document: Document, file: ImageFile, summary: Summary) -> bool:
    """For work with another digest than the file's pixels, or with none."""
    held = document.source.image
    if held is None:
        return summary.digest is not None or _fitting(document, file) is None
    if held.shape != file.data.shape:  # the work may be on one channel, or have its axes in another order
        return entry.image.stat().st_mtime > entry.work.stat().st_mtime
    is_comparable = isinstance(held, np.ndarray) and isinstance(file.data, np.ndarray)
    return summary.digest is not None or (is_comparable and not _is_equal(held, file.data))


def _fitting(document: Document, file: ImageFile) -> Source | None:
    """The source that gives the document's frames from this file, if there is one."""
    try:
        source = file.source(document.source.settings)
    except ValueError:
        return None
    return source if source.axes.label_shape == document.shape else None


def _on_new_pixels(
    entry: Entry, old: Document, file: ImageFile, settings: Settings, progress: Progress
) -> Opened:
    changed = f"{entry.image.name} has changed since its work was saved"
    if (source := _fitting(old, file)) is None:
        warning = (
            f"{changed}, and has another size. It starts afresh; the old work is still in {entry.work.name}."
        )
        return Opened(prepared(file.source(settings), None, progress), file.data, False, warning)
    document = prepared(source, None, progress)
    document.take_work_of(old)
    warning = f"{changed}. Check the old marks: exports leave it out until you edit it or mark it done."
    return Opened(document, file.data, True, warning)


class Ahead:
    """Opens the image that the user is likely to want next."""

    def __init__(self) -> None:
        self._runner = Runner()
        self._key: tuple[Any, ...] = ()
        self._opened = Future[Opened | None]()

    @property
    def is_ready(self) -> bool:
        return self._opened.done()

    def start(self, entry: Entry, settings: Settings) -> None:
        self._key, self._opened = _key(entry, settings), (opened := Future[Opened | None]())

        def work(progress: Progress) -> None:
            ready = None
            if opened.set_running_or_notify_cancel():
                try:
                    ready = open_entry(entry, without_level(settings), progress)
                finally:
                    opened.set_result(ready)
                prepare_ahead(ready.document)

        self._runner.start(work, lambda _: None, lambda _: None)  # a bad file is named when it is reached

    def take(self, entry: Entry, settings: Settings) -> Callable[[Progress], Opened]:
        """A job that gives this image: what is ready or under way, if its files and settings are the same."""
        opened = self._opened if self._key == _key(entry, settings) and not self._opened.cancel() else None
        self._key, self._opened = (), Future()
        if opened is None:
            self.cancel()

        def work(progress: Progress) -> Opened:
            while opened is not None and not wait([opened], 0.1).done:
                progress("Segmenting", 0.5)
            return (opened and opened.result()) or open_entry(entry, without_level(settings), progress)

        return work

    def cancel(self) -> None:
        self._runner.cancel()


def _key(entry: Entry, settings: Settings) -> tuple[Any, ...]:
    versions = [(file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else None for file in entry]
    return entry, versions, None if entry.work.exists() else without_level(settings)


def without_level(settings: Settings) -> Settings:
    return replace(settings, threshold=None, regions=None, best=None)


def carry_over(last: View | None, document: Document, settings: Settings) -> None:
    """To an image with no work yet. Heights mean nothing to another detector."""
    work, alike = document.annotations, settings.detector is not None
    if last is not None:
        old = last.annotations
        work.names, work.backgrounds = dict(old.names), old.backgrounds
        work.fill = "nothing" if old.fill == "nothing" else None
        work.mark_saved()
        if last.document.source.settings.detector == document.source.settings.detector:
            work.limit, work.appearance, alike = old.limit, old.appearance, True
    work.threshold, work.regions, work.best = (
        settings.threshold if alike else None,
        settings.regions,
        settings.best,
    )


class Habits(NamedTuple):
    """How the user was working, which the next image takes up."""

    outlines: bool = False
    tool: str | None = None
    current_class: str | None = None

    @classmethod
    def of(cls, view: View | None) -> "Habits":
        if view is None:
            return cls()
        return cls(view.outlines, view.pointer.tool, view.current_class)

    def resume(self, view: View) -> None:
        view.selected, view.current_class = None, self.current_class or view.current_class
        if view.outlines != self.outlines:
            view.outlines = self.outlines
        if self.tool and view.pointer.tool != self.tool:
            with suppress(ValueError):  # such as picking in a volume
                view.pointer.tool = self.tool
