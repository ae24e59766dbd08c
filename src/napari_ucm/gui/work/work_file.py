"""Where a view's work is kept: its file, a copy every few seconds, and a question before it is lost."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import ref

import numpy as np
from napari.utils.notifications import show_warning
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QMessageBox, QWidget
from superqt import ensure_main_thread

from ...core.files import PathLike
from ...core.progress import Progress, silent
from ...editing.annotations import Annotations
from ...editing.document import Document, Trees
from ...io.work.file import save
from ..dialogs import ask, choose_file, message_box
from ..layers.images import path_of
from ..private import window_of
from ..view import View, views_in
from .autosave import UNREAD, AutosaveFile, Fingerprint, autosave_folder, fingerprint, left_behind, take_marks
from .tasks import Runner, report_error, submit


def file_of(view: View) -> WorkFile:
    return view.part(WorkFile)


def beside(view: View, what: str = "") -> str:
    """A name for a file of the view's, in the folder of its saved work or its image if it has one."""
    known = file_of(view).path or (view.image_layer is not None and path_of(view.image_layer))
    name = f"{view.document.source.name} {what}".strip() or "work"
    return str(Path(known).parent / name) if known else name


def choose_work_file(parent: Any, view: View) -> str | None:
    return choose_file(parent, "Save work", str(file_of(view).path or beside(view)), {".ucm": "Saved work"})


class WorkFile:
    """`folder` is the folder that the user is stepping through, if the view is a step in one.

    `beside` is then its file there, with the pixels of its image's file. Those need not be in it.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        self.folder: Path | None = None
        self.forget()
        view.saved.connect(self.mark_saved)

    def forget(self) -> None:
        """The view has turned to another image."""
        self.path: PathLike | None = None
        self.beside: tuple[Path, Any] | None = None
        self._versions: set[tuple[Any, ...]] = set()
        self._latest: tuple[Path, Document] | None = None

    def saver(self, path: PathLike) -> Callable[[Progress], None]:
        """For a worker to finish even if the view moves on."""
        work, state, versions = self.view.annotations, self.view.snapshot(), self._versions
        pixels = self.beside[1] if self.beside and self.beside[0] == Path(path) else None

        def write(progress: Progress) -> None:
            image, is_whole = state.source.image, True
            if state.source.path and isinstance(image, np.ndarray) and isinstance(pixels, np.ndarray):
                is_whole = not (image is pixels or np.array_equal(image, pixels, equal_nan=True))
            save(state, path, progress, with_image=is_whole, with_trees=is_whole)
            work.mark_saved(state.annotations)
            versions.add(_version(path))
            if versions is self._versions:
                self._latest = Path(path).resolve(), state

        return write

    def mark_saved(self, path: PathLike) -> None:
        """The work, as it is now, is that of this file. If there is no such file, none is needed."""
        self.path = path
        self._versions.add(_version(path))
        self.pass_over(path)

    def pass_over(self, path: PathLike) -> None:
        """The work, as it is now, need not be written to this file."""
        self._latest = Path(path).resolve(), self.view.snapshot()

    def is_up_to_date(self, path: PathLike) -> bool:
        latest, place = self._latest, Path(path).resolve()
        return latest is not None and latest[0] == place and is_same_state(latest[1], self.view.snapshot())

    def holds_other_work(self, path: PathLike) -> bool:
        """Such as another person's, or that of a second view of the same image."""
        return Path(path).exists() and _version(path) not in self._versions


def is_same_state(then: Document, now: Document) -> bool:
    return then.trees is now.trees and then.annotations.same_as(now.annotations)


def _version(path: PathLike) -> tuple[Any, ...]:
    file = Path(path).resolve()
    return (file, file.stat().st_mtime_ns, file.stat().st_size) if file.exists() else ()


Button = QMessageBox.StandardButton
INTERVAL = 2000  # ms

_writer = ThreadPoolExecutor(1, "ucm-autosave")  # one thread, so that a removal cannot overtake a write


def guard(view: View) -> None:
    """Autosave the work, and ask about it when the view goes or a person closes the window."""
    file_of(view)  # from now on it hears of saves
    if (window := window_of(view.viewer)) is not None:
        Autosave(view, window)
        if window.findChild(_CloseGuard) is None:
            _CloseGuard(view.viewer, window)


class Autosave(QTimer):
    """Looks at a view's work every few seconds. Its file goes when the work is saved or discarded.

    It belongs to the window, and outlives its view for as long as the user has not answered about the work.
    """

    def __init__(self, view: View, window: QWidget) -> None:
        super().__init__(window)
        self.view, self._folder, self._finder = view, autosave_folder(), Runner()
        self._is_writing = self._has_failed = False
        self._written: Document | None = None
        self._asked_about: Annotations | None = None
        self._file: AutosaveFile | None = None  # this and the next belong to the writer's thread
        self._known: tuple[ref[Trees], Fingerprint] | None = None
        self.timeout.connect(self.update)
        view.saved.connect(self.update)
        view.tree_changed.connect(self._look_for_earlier_work)
        view.closed.connect(lambda: self._offer_to_save())
        self.start(INTERVAL)
        self._look_for_earlier_work()

    def update(self) -> None:
        now, written = self.view.document, self._written
        is_written = written is not None and written.source is now.source and is_same_state(written, now)
        if not now.annotations.unsaved:
            if written is not None:
                self._written = None
                submit(self._use, _writer)
            if self.view.is_closed:
                self._finish()
        elif not self._is_writing and (self._has_failed or not is_written):
            self._written, self._is_writing = now.snapshot(), True
            submit(partial(self._write, self._written, file_of(self.view).path), _writer)

    def discard(self) -> None:
        """The user lets the work go. If it changes after all, it is kept again."""
        self._written = self.view.document.snapshot()
        submit(self._use, _writer)

    def restore(self, file: AutosaveFile) -> None:
        """As one undo step. The file, which the caller has claimed, becomes this view's own."""
        try:
            take_marks(self.view.document, earlier := file.marks())
        except ValueError, OSError:
            file.release()
            raise
        self._written = earlier
        submit(partial(self._use, file), _writer)
        self.update()

    def _finish(self) -> None:
        if self.isActive():
            self.discard()
            self.stop()
            self._finder.cancel()
            self.view.saved.disconnect(self.update)
            self.deleteLater()

    def _offer_to_save(self) -> None:
        """For work whose layers are already gone. It does not block, since a script may have removed them."""

        def answered(answer: int) -> None:
            has_failed = answer == Button.Save.value and not _saved(self.view)
            if has_failed:
                self._offer_to_save()
            else:
                self._finish()

        if self.view.annotations.unsaved and self.parent().isVisible():
            box = _question(self.view, Button.Save | Button.Discard)
            box.finished.connect(answered)
            box.open()
        else:
            self._finish()

    def _look_for_earlier_work(self) -> None:
        """Once for each image: in a folder, one view shows many."""

        def find(document: Document, _: object) -> list[AutosaveFile]:
            with suppress(ValueError, OSError):  # an image that cannot be read is reported elsewhere
                if any(self._folder.glob("[!.]*.ucm")):
                    return left_behind(self._folder, fingerprint(document))
            return []

        if (work := self.view.annotations) is not self._asked_about:
            self._asked_about = work
            self._finder.start(partial(find, self.view.document.snapshot()), partial(self._offer, work))

    def _offer(self, work: Annotations, found: list[AutosaveFile]) -> None:
        def is_shown() -> bool:
            return self.view.annotations is work and not self.view.is_closed

        def restore() -> None:
            if is_shown():
                self.restore(found[0])
            else:
                found[0].release()

        if found and is_shown():
            text = f"There is unsaved work on this image, from {found[0].info.when}."
            if work.has_marks:
                text += " It would replace the marks that you see. Undo brings those back."
            offer(self.parent(), found[0], text, restore, lambda: self._offer(work, found[1:]))

    def _write(self, document: Document, work_file: Any) -> None:
        try:
            file, key = self._file, self._fingerprint(document)
            if file is None or file.sample != key.sample:
                file = AutosaveFile.new(self._folder, key.sample)
            file.write(document, work_file, key.whole)
            self._use(file)
        except (ValueError, OSError) as error:
            if not self._has_failed:
                ensure_main_thread(show_warning)(f"Your marks could not be autosaved. {error}")
            self._has_failed = True
        finally:
            self._is_writing = False

    def _fingerprint(self, document: Document) -> Fingerprint:
        if self._known is None or self._known[0]() is not document.trees:
            try:
                self._known = ref(document.trees), fingerprint(document)
            except ValueError, OSError:  # the image's file has moved, but the marks can still be kept
                return UNREAD
        return self._known[1]

    def _use(self, file: AutosaveFile | None = None) -> None:
        """Remove the earlier one."""
        if self._file is not None and self._file is not file:
            self._file.remove()
        self._file, self._has_failed = file, False


def offer(window: QWidget, file: AutosaveFile, text: str, restore: Any, go_on: Callable[[], None]) -> None:
    """Restore (if there is such a call), Discard and `go_on`, or Later. It replaces an open question."""

    def claiming(action: Callable[[], None]) -> Callable[[], None]:
        return lambda: action() if file.claim() else show_warning("Another napari has taken up that work.")

    def discard() -> None:
        file.remove()
        go_on()

    if window.isVisible():
        if (earlier := question_on(window, file)) is not None:
            earlier.close()
        answers = {"Restore": claiming(restore)} if restore else {}
        others = {"Discard": claiming(discard), "Later": None}
        box = ask(window, "Unsaved work", text, answers | others, "Restore" if restore else "Later")
        box.setObjectName(file.path.name)


def question_on(window: QWidget, file: AutosaveFile) -> QMessageBox | None:
    return next((box for box in window.findChildren(QMessageBox, file.path.name) if box.isVisible()), None)


def ask_to_save(view: View) -> QMessageBox.StandardButton:
    return Button(_question(view, Button.Save | Button.Discard | Button.Cancel).exec())


def _question(view: View, buttons: Any) -> QMessageBox:
    text = f"Save your work on {view.document.source.name or 'this hierarchy'}"
    path = file_of(view).path
    text += f" to {Path(path).name}?" if path else "?"
    if path and file_of(view).holds_other_work(path):
        text += "\n\nThat file holds other work, which would be replaced."
    box = message_box(window_of(view.viewer), "Unsaved work", text)
    box.setStandardButtons(buttons)
    return box


def _saved(view: View) -> bool:
    path = file_of(view).path or choose_work_file(window_of(view.viewer), view)
    try:
        if path:
            file_of(view).saver(path)(silent)
            file_of(view).path = path
    except (OSError, ValueError) as error:
        file_of(view).path = None  # so that the next try asks for another place
        report_error(error)
        return False
    return bool(path)


class _CloseGuard(QObject):
    def __init__(self, viewer: Any, window: QWidget) -> None:
        super().__init__(window)
        self._viewer = ref(viewer)
        window.installEventFilter(self)

    def eventFilter(self, window: QWidget, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Close or self._viewer() is None:
            return False
        is_by_script = not event.spontaneous() and window.thread().loopLevel() == 0  # nobody can answer
        for view in () if is_by_script else views_in(self._viewer()):
            view.pointer.finish()
            view.take_kept_edits()
            if view.annotations.unsaved:
                answer = ask_to_save(view)
                if answer != Button.Discard and not (answer == Button.Save and _saved(view)):
                    event.ignore()
                    return True
        for autosave in window.findChildren(Autosave):
            autosave.discard()
        return False
