"""Asking before unsaved work is lost."""

from pathlib import Path
from typing import Any
from weakref import ref

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from ...core.progress import silent
from ..layers.images import path_of
from ..private import window_of
from ..view import View, views_in
from .autosave import Autosave
from .tasks import report_error
from .work_file import file_of

Button = QMessageBox.StandardButton


def choose_file(parent: QWidget | None, title: str, suggestion: str, filters: dict[str, str]) -> str | None:
    """Ask where to save, given descriptions by suffix. Qt adds the suffix before it asks to overwrite."""
    suffixes = {f"{description} (*{suffix})": suffix for suffix, description in filters.items()}
    if Path(suggestion).suffix not in ("", *filters):  # Qt would take a dot in the name for a suffix
        suggestion += next(iter(filters))
    dialog = QFileDialog(parent, title, suggestion, ";;".join(suffixes))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(filters)))
    dialog.filterSelected.connect(lambda name: dialog.setDefaultSuffix(suffixes[name]))
    chosen = dialog.selectedFiles()[0] if dialog.exec() else None
    dialog.deleteLater()
    return chosen


def beside(view: View, name: str) -> str:
    """A name in the folder of the view's saved work or image, if it has one."""
    known = file_of(view).path or (view.image_layer is not None and path_of(view.image_layer))
    return str(Path(known).parent / name) if known else name


def choose_work_file(parent: QWidget, view: View) -> str | None:
    suggestion = str(file_of(view).path or beside(view, view.document.source.name or "work"))
    return choose_file(parent, "Save work", suggestion, {".ucm": "Saved work"})


def ask_to_save(view: View) -> QMessageBox.StandardButton:
    return Button(
        _question(window_of(view.viewer), view, Button.Save | Button.Discard | Button.Cancel).exec()
    )


def _question(window: QWidget | None, view: View, buttons: Any) -> QMessageBox:
    text = f"Save your work on {view.document.source.name or 'this hierarchy'}"
    path = file_of(view).path
    text += f" to {Path(path).name}?" if path else "?"
    if path and file_of(view).holds_other_work(path):
        text += "\n\nThat file holds other work, which would be replaced."
    box = QMessageBox(QMessageBox.Icon.Question, "Unsaved work", text, buttons, window)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def _saved(window: QWidget, view: View) -> bool:
    path = file_of(view).path or choose_work_file(window, view)
    try:
        if path:
            file_of(view).saver(path)(silent)
            file_of(view).path = path
    except (OSError, ValueError) as error:
        file_of(view).path = None  # so that the next try asks for another place
        report_error(error)
        return False
    return bool(path)


def _offer_to_save(view: View, window: QWidget, autosave: Autosave) -> None:
    """For work whose layers are already gone. It does not block, since a script may have removed them."""
    if not view.annotations.unsaved or not window.isVisible():
        autosave.finish()
        return

    def answered(answer: int) -> None:
        if answer == Button.Save.value and not _saved(window, view):
            _offer_to_save(view, window, autosave)
        else:
            autosave.finish()

    box = _question(window, view, Button.Save | Button.Discard)
    box.finished.connect(answered)
    box.open()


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
            view.take_kept_edits()
            if view.annotations.unsaved:
                answer = ask_to_save(view)
                if answer != Button.Discard and not (answer == Button.Save and _saved(window, view)):
                    event.ignore()
                    return True
        for autosave in window.findChildren(Autosave):
            autosave.discard()
        return False


def guard(view: View) -> None:
    """Autosave the work, and ask about it when the view goes or a person closes the window."""
    if (window := window_of(view.viewer)) is None:
        return
    autosave = Autosave(view, window)
    view.closed.connect(lambda: _offer_to_save(view, window, autosave))
    if window.findChild(_CloseGuard) is None:
        _CloseGuard(view.viewer, window)
