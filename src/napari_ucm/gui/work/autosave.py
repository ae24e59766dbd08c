"""The files that hold a copy of unsaved marks, and finding those that a crash has left.

A process holds a lock on each file that it writes. A file without a lock was left by a crash.
"""

import hashlib
import json
import math
import os
import secrets
import zipfile
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
from qtpy.QtCore import QLockFile, QStandardPaths

from ...core.files import PathLike, replacing
from ...editing.annotations import CHOICES
from ...editing.document import Document
from ...editing.regridding import regridded
from ...editing.settings import LEVEL
from ...io.work.file import pixel_digest, read_document, sampled_pixels, save

INFO_FILE = "autosave.json"
READ_WHOLE = 2**28  # bytes


def autosave_folder() -> Path:
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(os.environ.get("NAPARI_UCM_AUTOSAVE") or Path(data, "napari-ucm", "autosave"))


class Fingerprint(NamedTuple):
    """`sample` is from three small boxes. `whole` is from all pixels, or for a huge image its name."""

    sample: str
    whole: str | None = None

    def fits(self, other: Fingerprint) -> bool:
        wholes = self.whole, other.whole
        return self.sample == other.sample and (None in wholes or wholes[0] == wholes[1])


UNREAD = Fingerprint("unread")  # that of an image that could not be read


def fingerprint(document: Document) -> Fingerprint:
    """The same for work on the same pixels and channel, whatever the detector or the kind of array.

    Without an image, the leaves of a tree stand in for it.
    """
    settings, pixels = document.source.settings, document.source.image
    if pixels is None:
        pixels = document.tree(min(document.trees.visited)).leaves
    about = document.shape, settings.channel, settings.options.get("target")
    digest = hashlib.blake2b(json.dumps(about, default=int).encode(), digest_size=12)
    digest.update(sampled_pixels(pixels))
    is_huge = math.prod(pixels.shape) * pixels.dtype.itemsize > READ_WHOLE
    whole = document.source.file_name if is_huge else str(pixel_digest(np.asarray(pixels)))
    return Fingerprint(digest.hexdigest(), whole)


class AutosaveInfo(NamedTuple):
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
    def new(cls, folder: Path, sample: str) -> AutosaveFile:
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
        can_rebuild = is_whole_file and document.trees.can_resume
        path = None if work_file is None else str(Path(work_file).resolve())
        info = AutosaveInfo(source.name, can_rebuild, path, datetime.now().timestamp(), whole)
        with replacing(self.path) as partial:
            save(document, partial, marks_only=True)
            with zipfile.ZipFile(partial, "a") as archive:
                archive.writestr(INFO_FILE, json.dumps(info._asdict()))

    def marks(self) -> Document:
        """With no image and no trees."""

        def no_tree(*_: object) -> NoReturn:
            raise ValueError("An autosaved file holds no tree.")

        return read_document(self.path, lambda source, _: (source, no_tree))

    @cached_property
    def info(self) -> AutosaveInfo:
        with zipfile.ZipFile(self.path) as archive:
            return AutosaveInfo(**json.loads(archive.read(INFO_FILE)))

    def is_for(self, pixels: Fingerprint) -> bool:
        return pixels.fits(Fingerprint(self.sample, self.info.whole))


def left_behind(folder: Path, pixels: Fingerprint | None = None) -> list[AutosaveFile]:
    """The files that no living process holds, newest first; all of them, or those for some pixels."""
    found = []
    _remove_unfinished(folder)
    for file in map(AutosaveFile, folder.glob("[!.]*-*.ucm")):
        if file.claim():
            with suppress(OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile):  # not ours
                if file.info and (pixels is None or file.is_for(pixels)):
                    found.append(file)
            file.release()
    return sorted(found, key=lambda file: -file.info.time)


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


def take_marks(document: Document, earlier: Document) -> None:
    work, old = document.annotations, earlier.annotations
    if earlier.frame_axes != document.frame_axes:
        old = regridded(old, earlier, document)
    marks, objects, _ = work.removal().followed_by(old.as_change())
    now, then = document.source.settings, earlier.source.settings
    means_the_same = now.detector == then.detector and now.merge == then.merge
    names = [name for name in CHOICES if means_the_same or name not in (*LEVEL, "limit")]
    work.change(marks, objects, **{name: getattr(old, name) for name in names})
