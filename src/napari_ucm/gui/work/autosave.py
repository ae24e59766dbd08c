"""Keeping a copy of unsaved marks, and offering those that a crash has left for the same pixels.

A process holds a lock on each file that it writes. A file without a lock was left by a crash.
"""

import hashlib
import json
import math
import os
import secrets
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from weakref import ref

import numpy as np
from napari.utils.notifications import show_warning
from qtpy.QtCore import QLockFile, QStandardPaths, Qt, QTimer
from qtpy.QtWidgets import QMessageBox, QWidget
from superqt import ensure_main_thread

from ...core.files import PathLike, replacing
from ...editing.annotations import CHOICES, Annotations
from ...editing.document import Document, Trees
from ...editing.regridding import regridded
from ...editing.settings import LEVEL
from ...io.work.file import pixel_digest, read_document, save
from ..view import View
from .tasks import Runner, report_error, submit
from .work_file import file_of

NOTE = "autosave.json"
SAMPLED_SIDE, SAMPLED_PLANES = 128, 4
READ_WHOLE = 2**28  # bytes


def autosave_folder() -> Path:
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(os.environ.get("NAPARI_UCM_AUTOSAVE") or Path(data, "napari-ucm", "autosave"))


class Fingerprint(NamedTuple):
    """`sample` is from three small boxes. `whole` is from all pixels, or for a huge image its name."""

    sample: str
    whole: str | None = None

    def fits(self, other: "Fingerprint") -> bool:
        return self.sample == other.sample and (
            self.whole == other.whole or None in (self.whole, other.whole)
        )


UNREAD = Fingerprint("unread")  # that of an image that could not be read


def fingerprint(document: Document) -> Fingerprint:
    """The same for work on the same pixels and channel, whatever the detector or the kind of array.

    Without an image, the leaves of a tree stand in for it.
    """
    settings, pixels = document.source.settings, document.source.image
    if pixels is None:
        pixels = document.tree(min(document.trees.visited)).leaves
    shape = tuple(map(int, pixels.shape))
    about = document.shape, settings.channel, settings.options.get("target")
    digest = hashlib.blake2b(json.dumps(about, default=int).encode(), digest_size=12)
    longest = np.argsort(shape, kind="stable")[-2:]
    sides = [SAMPLED_SIDE if axis in longest else SAMPLED_PLANES for axis in range(len(shape))]
    for quarters in (1, 2, 3):
        starts = [max(length - side, 0) * quarters // 4 for length, side in zip(shape, sides, strict=True)]
        box = tuple(slice(start, start + side) for start, side in zip(starts, sides, strict=True))
        digest.update(np.asarray(pixels[box]).astype(np.float64).tobytes())
    is_huge = math.prod(shape) * pixels.dtype.itemsize > READ_WHOLE
    whole = document.source.file_name if is_huge else str(pixel_digest(np.asarray(pixels)))
    return Fingerprint(digest.hexdigest(), whole)


class Note(NamedTuple):
    """`can_rebuild` if the file's settings and the image's file give the tree again."""

    name: str
    can_rebuild: bool
    work_file: str | None
    time: float
    whole: str | None = None  # of the `Fingerprint`

    @property
    def when(self) -> str:
        return f"{datetime.fromtimestamp(self.time):%Y-%m-%d %H:%M}"


class AutosaveFile:
    """Its name starts with the `sample` of the work's fingerprint."""

    def __init__(self, path: Path) -> None:
        self.path, self.sample = path, path.name.partition("-")[0]
        self._lock = QLockFile(str(path.with_suffix(".lock")))
        self._lock.setStaleLockTime(0)  # only the end of its process frees it

    @classmethod
    def new(cls, folder: Path, sample: str) -> "AutosaveFile":
        folder.mkdir(0o700, parents=True, exist_ok=True)
        file = cls(folder / f"{sample}-{secrets.token_hex(6)}.ucm")
        if not file.claim():
            raise OSError(f"Cannot write in {folder}.")
        return file

    def claim(self) -> bool:
        return self._lock.tryLock(0)

    def release(self) -> None:
        self._lock.unlock()

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        self.release()

    def write(self, document: Document, work_file: PathLike | None, whole: str | None = None) -> None:
        source = document.source
        is_whole_file = source.path is not None and source.corner is None and source.mask is None
        note = Note(
            source.name,
            is_whole_file and document.trees.can_resume,
            None if work_file is None else str(Path(work_file).resolve()),
            datetime.now().timestamp(),
            whole,
        )
        with replacing(self.path) as partial:
            save(document, partial, marks_only=True)
            with zipfile.ZipFile(partial, "a") as archive:
                archive.writestr(NOTE, json.dumps(note._asdict()))

    def marks(self) -> Document:
        """With no image and no trees."""
        return read_document(self.path, lambda source, _: (source, _no_tree))

    def note(self) -> Note:
        with zipfile.ZipFile(self.path) as archive:
            values: dict[str, Any] = json.loads(archive.read(NOTE))
        return Note(**values)

    def is_for(self, pixels: Fingerprint) -> bool:
        return pixels.fits(Fingerprint(self.sample, self.note().whole))


def _no_tree(*_: object) -> NoReturn:
    raise ValueError("An autosaved file holds no tree.")


def left_behind(folder: Path, pixels: Fingerprint | None = None) -> list[tuple[AutosaveFile, Note]]:
    """The files that no living process holds, newest first; all of them, or those for some pixels."""
    found = []
    _remove_unfinished(folder)
    for file in map(AutosaveFile, folder.glob("[!.]*-*.ucm")):
        if file.claim():
            with suppress(
                OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile
            ):  # not ours, or gone
                if pixels is None or file.is_for(pixels):
                    found.append((file, file.note()))
            file.release()
    return sorted(found, key=lambda pair: -pair[1].time)


def _remove_unfinished(folder: Path) -> None:
    """Writes that a crash cut short. A process that is writing holds a lock, so they wait until none does."""
    unfinished = list(folder.glob(".partial-*"))
    for file in (AutosaveFile(lock.with_suffix(".ucm")) for lock in folder.glob("*.lock")):
        if not file.claim():
            return
        file.release()
    for path in unfinished:
        with suppress(OSError):
            path.unlink()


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
