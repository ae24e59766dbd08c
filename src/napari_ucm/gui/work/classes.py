"""The class list that a view works with: its folder's, which every change is written to."""

import zipfile
from collections.abc import Callable, Collection
from itertools import count
from pathlib import Path

from psygnal import Signal

from ...api.pipeline import open_work
from ...collection.work import list_work
from ...editing.annotations import Annotations, Edits
from ...editing.objects import ERASER, Object, Origin
from ...io.class_list import ClassList, class_file
from ...io.work.archive import holds
from ...io.work.file import save
from ..view import View
from .tasks import reported, reporting
from .work_file import file_of


class Classes:
    """An image that is in no folder has a list of its own, which is not written anywhere."""

    changed = Signal()

    def __init__(self, view: View) -> None:
        self._view, self._listed, self._version = view, ClassList(), object()
        self.colours: dict[int, tuple[int, ...]] = {}  # by id, those that the result's layer shows

    @property
    def folder(self) -> Path | None:
        image = self._view.document.source.path
        return file_of(self._view).folder or (Path(image).parent if image else None)

    @property
    def listed(self) -> ClassList:
        """As the file is now, since a colleague may have changed it; and then the work's other classes."""
        reported(self._read)()
        return self._listed.including(self._view.annotations.classes())

    def other_files(self) -> list[Path]:
        """The folder's saved work. That in view is changed in memory, and saved as ever."""
        files, own = [] if self.folder is None else list_work(self.folder), file_of(self._view).path
        return [file for file in files if not (own and file.resolve() == Path(own).resolve())]

    def change(self, edit: Callable[[ClassList], ClassList]) -> None:
        """It fixes the ids. If the file cannot be written, the change holds while the image is open."""
        before, folder = self.listed, self.folder
        self._listed = edit(before.fixed()).fixed()
        if folder is not None and self._listed != before:
            with reporting():
                ClassList.of_folder(folder)  # a list with a typing error in it is not ours to replace
                self._listed.save(class_file(folder))
        self.changed.emit()

    def _read(self) -> None:
        if self.folder is None or not (path := class_file(self.folder)).exists():
            return
        if (version := (path, path.stat().st_mtime_ns, path.stat().st_size)) != self._version:
            self._version = version
            self._listed = ClassList.load(path)


def classes_of(view: View) -> Classes:
    return view.part(Classes)


def count_in(work: Annotations, names: Collection[str]) -> int:
    """The objects and seed labels that have one of these classes."""
    objects = [each.name for frame in work.objects.values() for each in frame.in_order()]
    return sum(name in names for name in (*objects, *work.names.values()))


def delete_objects(work: Annotations, names: Collection[str]) -> None:
    """All of these classes, even if locked or filtered out. It needs no tree, and is one undo step."""
    edits = Edits()
    for frame, objects in work.objects.items():
        doomed = (each for each in objects.in_order() if each.name in names)
        for gap, each in zip(count(min([ERASER, *objects.by_id]) - 1, -1), doomed):
            edits[frame, each.id] = Object(each.id, each.pixels.with_value(0))
            edits[frame, gap] = Object(gap, each.pixels.with_value(gap), origin=Origin.DELETED)
    kept = {label: name for label, name in work.names.items() if name not in names}
    work.change(objects=edits, names=kept, backgrounds=work.backgrounds | (work.names.keys() - kept.keys()))


def delete_in_file(path: Path, names: Collection[str]) -> None:
    with zipfile.ZipFile(path) as archive:
        is_whole = holds(archive, "image")
    delete_objects((document := open_work(path)).annotations, names)
    save(document, path, with_image=is_whole, with_trees=is_whole or document.source.image is None)
