"""Brings key presses to the dock, whichever widget has the focus."""

from collections.abc import Callable
from typing import Any

from qtpy import QtWidgets
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAbstractItemView, QAbstractSpinBox, QApplication, QOpenGLWidget, QWidget

from .tools.tool import Keys
from .work.tasks import reported

Modifier = Qt.KeyboardModifier
TEXT_FIELDS = QtWidgets.QLineEdit, QtWidgets.QTextEdit, QtWidgets.QPlainTextEdit
NEED_ARROWS = QtWidgets.QAbstractSlider, QAbstractSpinBox
FOR_NUMBERS = {*"0123456789.,-", "Del", "Backspace", "Enter"}
PREFIXES = {"Ctrl+": Modifier.ControlModifier, "Alt+": Modifier.AltModifier, "Shift+": Modifier.ShiftModifier}
TABS = Qt.Key.Key_Tab, Qt.Key.Key_Backtab
PAGE_KEYS = "PgUp", "PgDown", "Shift+PgDown"


def key_name(event: Any) -> str:
    """A character counts as it is typed, since many layouts need Shift or AltGr for digits and brackets."""
    held, text = event.modifiers(), event.text()
    is_command = bool(held & Modifier.ControlModifier) != bool(held & Modifier.AltModifier)
    if text.strip() and text.isprintable() and not is_command:
        return str(text.upper())
    name = QKeySequence(event.key()).toString().replace("Return", "Enter")
    return "".join(prefix for prefix, modifier in PREFIXES.items() if held & modifier) + str(name)


class Keyboard(QObject):
    """It sees each key before the widget with the focus does, and leaves it those that it needs.

    napari gives a key to the active layer, and only if no widget has taken it on the way.
    `pan` is told whether Space is held.
    """

    def __init__(self, dock: QWidget, window: QWidget, keys: Callable[[], Keys], pan: Any) -> None:
        super().__init__(dock)
        self._keys, self._pan, self._canvas = keys, pan, window.findChild(QOpenGLWidget)
        self._is_tabbing = False
        for widget in filter(None, (window, self._canvas, window.focusWidget())):
            widget.installEventFilter(self)
        QApplication.instance().focusChanged.connect(self._focus_moved)
        self._canvas.destroyed.connect(self._stop)  # a dock that was taken out outlives its window

    def _stop(self) -> None:
        QApplication.instance().focusChanged.disconnect(self._focus_moved)

    def release_focus(self) -> None:
        self._canvas.setFocus()

    def _focus_moved(self, old: QWidget | None, new: QWidget | None) -> None:
        if new is None or new.window() not in (self._canvas.window(), self.parent().window()):  # it may float
            return
        new.installEventFilter(self)
        # When a widget is hidden or disabled, Qt gives its focus to the next one, which nobody asked for.
        is_handed_on = old and old.window() is new.window() and not (old.isVisible() and old.isEnabled())
        is_chosen = self._is_tabbing or QApplication.mouseButtons() != Qt.MouseButton.NoButton
        if is_handed_on or (isinstance(new, QAbstractSpinBox) and not is_chosen):
            self.release_focus()

    def eventFilter(self, widget: Any, event: Any) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Enter and widget is self._canvas:
            if not isinstance(widget.window().focusWidget(), TEXT_FIELDS):
                self.release_focus()
        elif kind == QEvent.Type.FocusOut:
            self._pan(False)
        elif kind in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease) and self.parent().isVisible():
            if event.key() == Qt.Key.Key_Space and widget is self._canvas and not event.isAutoRepeat():
                self._pan(kind == QEvent.Type.KeyPress)
            self._is_tabbing = kind == QEvent.Type.KeyPress and event.key() in TABS
            is_first = widget is self._canvas or widget.window().focusWidget() in (widget, None)
            return kind == QEvent.Type.KeyPress and is_first and self._pressed(widget, event)
        return False

    def _pressed(self, widget: QWidget, event: Any) -> bool:
        name, is_docked = key_name(event), self.parent().isAncestorOf(widget)
        if isinstance(widget, TEXT_FIELDS) and not (is_docked and name in PAGE_KEYS):
            if is_docked and name == "Esc" and not isinstance(widget.parent().parent(), QAbstractItemView):
                self.release_focus()
                return True
            return False
        if isinstance(widget, QAbstractSpinBox) and widget.isVisible() and name in FOR_NUMBERS:
            if name == "Enter":
                self.release_focus()  # which also takes the number
            return name == "Enter"
        if isinstance(widget, QtWidgets.QListView) and name in ("Del", "Backspace"):  # the list of layers
            return False
        is_passive = is_docked or isinstance(widget, QtWidgets.QAbstractButton)
        if is_passive and name in ("Left", "Right") and not isinstance(widget, NEED_ARROWS):
            self.release_focus()  # they change the frame, also after a click on a button or a tab
            QApplication.sendEvent(self._canvas, event)
            return True
        if (action := self._keys().get(name)) is None:
            return False
        self.release_focus()
        reported(action)()
        return True
