"""Keeping a copy of unsaved marks, and offering those that a crash has left for the same pixels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import ref

from napari.utils.notifications import show_warning
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QMessageBox, QWidget
from superqt import ensure_main_thread

from ...core.files import PathLike
from ...editing.annotations import CHOICES, Annotations
from ...editing.document import Document
from ...editing.regridding import regridded
from ...editing.settings import LEVEL
from ...editing.trees import Trees
from ..view import View
from .autosave_files import UNREAD, AutosaveFile, Fingerprint, Note, autosave_folder, fingerprint, left_behind
from .tasks import Runner, report_error, submit
from .work_file import file_of

INTERVAL = 2000  # ms

_writer = ThreadPoolExecutor(1, "ucm-autosave")  # one thread, so that a removal cannot overtake a write


class Autosave(QTimer):
    """Looks at a view's work every few seconds. Its file goes when the work is saved or discarded.

    It belongs to the window, and outlives its view for as long as the user has not answered about the work.
    """

    def __init__(self, view: View, window: QWidget) -> None:
        super().__init__(window)
        self.view, self._copy = view, _Copy(autosave_folder())
        self._written: Document | None = None
        self._asked_about: Annotations | None = None
        self._finder = Runner()
        self.timeout.connect(self.update)
        view.saved.connect(self.update)
        view.tree_changed.connect(self._look_for_earlier_work)
        self.start(INTERVAL)
        self._look_for_earlier_work()

    def update(self) -> None:
        view, written = self.view, self._written
        if not view.annotations.unsaved:
            if written is not None:
                self._written = None
                submit(self._copy.remove, _writer)
            if view.is_closed:
                self.finish()
        elif not self._copy.is_writing and (self._copy.has_failed or not _is_same(written, view.document)):
            self._written, self._copy.is_writing = view.document.snapshot(), True
            submit(partial(self._copy.write, self._written, file_of(view).path), _writer)

    def discard(self) -> None:
        """The user lets the work go. If it changes after all, it is kept again."""
        self._written = self.view.document.snapshot()
        submit(self._copy.remove, _writer)

    def finish(self) -> None:
        if self.isActive():
            self.discard()
            self.stop()
            self._finder.cancel()
            self.view.saved.disconnect(self.update)
            self.view.tree_changed.disconnect(self._look_for_earlier_work)
            self.deleteLater()

    def _look_for_earlier_work(self) -> None:
        """Once for each image: in a folder, one view shows many."""
        view, folder = self.view, self._copy.folder
        if view.annotations is self._asked_about:
            return
        self._asked_about, document = view.annotations, view.document.snapshot()

        def find(_: Any) -> list[tuple[AutosaveFile, Note]]:
            with suppress(ValueError, OSError):  # an image that cannot be read is reported elsewhere
                if any(folder.glob("[!.]*.ucm")):
                    return left_behind(folder, fingerprint(document))
            return []

        self._finder.start(find, partial(self._offer, view.annotations))

    def _offer(self, work: Annotations, found: list[tuple[AutosaveFile, Note]]) -> None:
        view = self.view
        if not found or view.is_closed or view.annotations is not work:
            return
        (file, note), *others = found

        def restore() -> None:
            if view.annotations is work and not view.is_closed:
                self.restore(file)
            else:
                file.release()

        text = f"There is unsaved work on this image, from {note.when}."
        if work.has_marks:
            text += " It would replace the marks that you see. Undo brings those back."
        ask(self.parent(), file, text, restore, lambda: self._offer(work, others))

    def restore(self, file: AutosaveFile) -> None:
        """As one undo step. The file, which the caller has claimed, becomes this view's own."""
        try:
            earlier = file.marks()
            _take_marks(self.view.document, earlier)
        except (ValueError, OSError) as error:
            file.release()
            report_error(error)
            return
        self._written = earlier
        submit(partial(self._copy.adopt, file), _writer)
        self.update()


class _Copy:
    """One view's file. Only the writer's thread calls its methods."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.is_writing = folder, False
        self._file: AutosaveFile | None = None
        self._known: tuple[ref[Trees], Fingerprint] | None = None
        self.has_failed = False

    def write(self, document: Document, work_file: PathLike | None) -> None:
        try:
            file, key = self._file, self._fingerprint(document)
            if file is None or file.sample != key.sample:
                file = AutosaveFile.new(self.folder, key.sample)
            file.write(document, work_file, key.whole)
            self.adopt(file)
            self.has_failed = False
        except (ValueError, OSError) as error:
            if not self.has_failed:
                ensure_main_thread(show_warning)(f"Your marks could not be autosaved. {error}")
            self.has_failed = True
        finally:
            self.is_writing = False

    def _fingerprint(self, document: Document) -> Fingerprint:
        if self._known is None or self._known[0]() is not document.trees:
            try:
                self._known = ref(document.trees), fingerprint(document)
            except (ValueError, OSError):  # the image's file has moved, but the marks can still be kept
                return UNREAD
        return self._known[1]

    def adopt(self, file: AutosaveFile) -> None:
        if file is not self._file:
            self.remove()
            self._file = file

    def remove(self) -> None:
        if self._file is not None:
            self._file.remove()
        self._file, self.has_failed = None, False


def _is_same(then: Document | None, now: Document) -> bool:
    if then is None or then.trees is not now.trees or then.source is not now.source:
        return False
    return then.annotations.same_as(now.annotations)


def _take_marks(document: Document, earlier: Document) -> None:
    work, old = document.annotations, earlier.annotations
    if earlier.frame_axes != document.frame_axes:
        old = regridded(old, earlier, document)
    marks, objects, _ = work.removal().followed_by(old.as_change())
    now, then = document.source.settings, earlier.source.settings
    means_the_same = now.detector == then.detector and now.merge == then.merge
    names = [name for name in CHOICES if means_the_same or name not in (*LEVEL, "limit")]
    work.change(marks, objects, **{name: getattr(old, name) for name in names})


def ask(
    window: QWidget,
    file: AutosaveFile,
    text: str,
    restore: Callable[[], object] | None,
    discarded: Callable[[], object],
) -> None:
    """Restore, Discard or Later, without blocking. It takes the place of an open question on that file."""
    if not window.isVisible():
        return
    if (earlier := question_on(window, file)) is not None:
        earlier.hide()
        earlier.deleteLater()
    box = QMessageBox(QMessageBox.Icon.Question, "Unsaved work", text, parent=window)
    box.setObjectName(file.path.name)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    answers = ("Discard", "Later") if restore is None else ("Restore", "Discard", "Later")
    buttons = {answer: box.addButton(answer, QMessageBox.ButtonRole.ActionRole) for answer in answers}
    box.setDefaultButton(buttons.get("Restore", buttons["Later"]))
    box.setEscapeButton(buttons["Later"])

    def answered(button: Any) -> None:
        if button is buttons["Later"]:
            return
        if not file.claim():
            show_warning("Another napari has taken up that work.")
        elif restore is not None and button is buttons["Restore"]:
            restore()
        else:
            file.remove()
            discarded()

    box.buttonClicked.connect(answered)
    box.open()


def question_on(window: QWidget, file: AutosaveFile) -> QMessageBox | None:
    return next((box for box in window.findChildren(QMessageBox, file.path.name) if box.isVisible()), None)
