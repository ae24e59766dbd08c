"""The file that a view's work belongs in, and what is known of the files that it has been in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...core.files import PathLike
from ...core.progress import Progress
from ...editing.document import Document
from ...io.work.file import save
from ..dialogs import choose_file
from ..layers.images import path_of
from ..view import View


def file_of(view: View) -> "WorkFile":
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
