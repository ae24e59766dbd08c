"""The class list that a view works with: its folder's, which every change is written to."""

from collections.abc import Callable
from pathlib import Path
from weakref import WeakKeyDictionary, ref

from psygnal import Signal

from ...io.class_list import ClassList, class_file
from ..view import View
from .tasks import report_error
from .work_file import file_of

_classes: WeakKeyDictionary[View, "Classes"] = WeakKeyDictionary()


def classes_of(view: View) -> "Classes":
    if view not in _classes:
        _classes[view] = Classes(view)
    return _classes[view]


class Classes:
    """An image that is in no folder has a list of its own, which is not written anywhere."""

    changed = Signal()

    def __init__(self, view: View) -> None:
        self._view = ref(view)
        self._listed, self._version = ClassList(), object()

    @property
    def folder(self) -> Path | None:
        view = self._view()
        if view is None:
            return None
        image = view.document.source.path
        return file_of(view).folder or (Path(image).parent if image else None)

    @property
    def list(self) -> ClassList:
        """As the file is now, since a colleague may have changed it; and then the work's other classes."""
        try:
            self._read()
        except (ValueError, OSError) as error:
            report_error(error)
        view = self._view()
        return self._listed.including([] if view is None else view.annotations.classes())

    def change(self, edit: Callable[[ClassList], ClassList]) -> None:
        """If the file cannot be written, the change holds for as long as the image is open."""
        before, folder = self.list, self.folder
        self._listed = edit(before)
        try:
            if folder is not None and self._listed != before:
                ClassList.of_folder(folder)  # a list with a typing error in it is not ours to replace
                self._listed.save(class_file(folder))
        except (ValueError, OSError) as error:
            report_error(error)
        self.changed.emit()

    def _read(self) -> None:
        if self.folder is None or not (path := class_file(self.folder)).exists():
            return
        if (version := (path, path.stat().st_mtime_ns, path.stat().st_size)) != self._version:
            self._version = version
            self._listed = ClassList.load(path)
