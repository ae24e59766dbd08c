"""Removing layers safely.

When a layer goes, napari flushes its OpenGL commands into whichever context is current. After a dock
has repainted, that is Qt's own, and the next draw can crash the process.
"""

from typing import Any

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QWidget

from .work.unsaved import window_of


class _ContextKeeper(QObject):
    def __init__(self, viewer: Any, window: QWidget) -> None:
        super().__init__(window)
        viewer.layers.events.removing.connect(self._make_current)
        viewer.layers.events.removed.connect(self._make_current, position="last")

    def _make_current(self, _: object) -> None:
        self.parent()._qt_viewer.canvas.native.makeCurrent()


def keep_context_current(viewer: Any) -> None:
    window = window_of(viewer)
    if window is not None and window.findChild(_ContextKeeper) is None:
        _ContextKeeper(viewer, window)
