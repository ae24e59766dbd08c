"""Asking the user for a file, or for an answer."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from .work.tasks import reported


def choose_existing(parent: QWidget, title: str, kinds: str = "", start: str = "") -> Path | None:
    """Ask for a file to read, of `kinds` such as "Settings (*.json)"."""
    chosen = QFileDialog.getOpenFileName(parent, title, start, kinds)[0]
    return Path(chosen) if chosen else None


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


def choose_target(parent: QWidget, title: str, place: Path, filters: dict[str, str] | None) -> str | None:
    """Ask for a file, or without `filters` for a folder. The suggested place stays only if it is chosen."""
    made = [folder for folder in (place.parent, *([] if filters else [place])) if not folder.exists()]
    with suppress(OSError):
        for folder in made:
            folder.mkdir()
    if filters:
        chosen = choose_file(parent, title, str(place), filters)
    else:
        chosen = QFileDialog.getExistingDirectory(parent, f"{title} to an empty folder", str(place)) or None
    for folder in reversed(made):
        if chosen is None or not Path(chosen).resolve().is_relative_to(folder):
            with suppress(OSError):
                folder.rmdir()
    return chosen


def message_box(parent: QWidget | None, title: str, text: str) -> QMessageBox:
    box = QMessageBox(QMessageBox.Icon.Question, title, text, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


Answers = Mapping[str, Callable[[], object] | None]


def ask(parent: QWidget, title: str, text: str, answers: Answers, default: str = "Cancel") -> QMessageBox:
    """Without blocking. Each answer is a button with its action. Escape gives the one that has none."""
    box = message_box(parent, title, text)
    for answer, action in answers.items():
        button = box.addButton(answer, QMessageBox.ButtonRole.ActionRole)
        if action is None:
            box.setEscapeButton(button)
        else:
            button.clicked.connect(lambda *_, action=action: reported(action)())
        if answer == default:
            box.setDefaultButton(button)
    box.open()
    return box
