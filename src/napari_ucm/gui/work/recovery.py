"""Offering the work that a crash has left, when the widget opens."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_info
from qtpy.QtWidgets import QWidget

from ...api.pipeline import open_work
from ...core.progress import Progress
from ...editing.document import Document
from ..private import window_of
from ..showing import add_view, open_view, prepared
from .autosave import UNREAD, AutosaveFile, Note, autosave_folder, fingerprint, left_behind
from .tasks import Delay, Runner, report_error, reported
from .work_file import Autosave, file_of, offer, question_on

AGAIN = "Segment or show the same image again to get it back."


def offer_recovery(viewer: Any) -> None:
    """Ask about each piece of work in turn, until the user says Later."""
    if (window := window_of(viewer)) is None:
        return

    def look() -> None:
        found = [file for file in left_behind(autosave_folder()) if question_on(window, file) is None]
        _offer(viewer, window, sorted(found, key=lambda file: not _can_open(file.note)))

    timer = Delay(look, 0)  # once the window is on screen
    timer.setParent(window)  # and never if it has gone
    timer.start()


def _can_open(note: Note) -> bool:
    return note.can_rebuild or _has_work_file(note)


def _has_work_file(note: Note) -> bool:
    return note.work_file is not None and Path(note.work_file).is_file()


def _offer(viewer: Any, window: QWidget, found: list[AutosaveFile]) -> None:
    def restore() -> None:
        _restore(viewer, window, found[0], note)
        go_on()

    if found:
        note, go_on = found[0].note, partial(_offer, viewer, window, found[1:])
        text = f"There is unsaved work on {note.name or 'an image'}, from {note.when}."
        if _can_open(note):
            offer(window, found[0], text, restore, go_on)
        else:
            offer(window, found[0], f"{text} {AGAIN}", None, go_on)


def _restore(viewer: Any, window: QWidget, file: AutosaveFile, note: Note) -> None:
    def show(opened: tuple[Document, bool]) -> None:
        if not is_open():
            file.release()
            return
        view = add_view(open_view(opened[0], viewer))
        if opened[1]:
            file_of(view).mark_saved(note.work_file or "")
        file_of(view).path = note.work_file
        next(one for one in window.findChildren(Autosave) if one.view is view).restore(file)
        marked = min((frame for frame, _ in view.annotations.marks), default=view.frame)
        for axis, at in zip(view.document.frame_axes, marked, strict=True):
            world = view.regions_layer.data_to_world([at] * len(view.document.shape))
            viewer.dims.set_point(axis - len(world), world[axis])

    def is_open() -> bool:
        with suppress(RuntimeError):  # Qt has deleted the window
            return bool(window.isVisible())
        return False

    def failed(error: Exception) -> None:
        file.release()
        report_error(error)

    show_info(f"Opening {note.name}…")
    Runner().start(lambda progress: _opened(file, note, progress), reported(show), failed)


def _opened(file: AutosaveFile, note: Note, progress: Progress) -> tuple[Document, bool]:
    """A document of the pixels that the marks were made on, and whether it is that of the saved work."""

    def fits(document: Document) -> bool:
        return file.sample == UNREAD.sample or file.is_for(fingerprint(document))

    if note.can_rebuild and (earlier := open_work(file.path)).source.image is not None and fits(earlier):
        marked = min((frame for frame, _ in earlier.annotations.marks), default=None)
        return prepared(earlier.source, marked, progress), False
    if _has_work_file(note) and fits(saved := open_work(note.work_file or "")):
        return saved, True
    raise ValueError(f"The image of the work on {note.name} has moved or changed. {AGAIN}")
