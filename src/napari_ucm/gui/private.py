"""Every private name of napari that the plugin uses.

Each one is optional: where a napari lacks it, these calls do nothing, and the window is slower or says less.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QDialog, QOpenGLWidget, QWidget
from superqt import ensure_main_thread

from ..core.arrays import Array


def window_of(viewer: Any) -> QWidget | None:
    """The parent of questions to the user. A viewer model has none."""
    window = getattr(viewer, "window", None)
    if window is not None and not hasattr(window, "_qt_window"):
        docked = (getattr(widget, "native", widget) for widget in window.dock_widgets.values())
        return next((widget.window() for widget in docked), None)
    return getattr(window, "_qt_window", None)


class _ContextKeeper(QObject):
    def __init__(self, viewer: Any, window: QWidget) -> None:
        super().__init__(window)
        viewer.layers.events.removing.connect(self._make_current)
        viewer.layers.events.removed.connect(self._make_current, position="last")

    def _make_current(self, _: object) -> None:
        for canvas in self.parent().findChildren(QOpenGLWidget)[:1]:
            canvas.makeCurrent()


def keep_context_current(viewer: Any) -> None:
    """When a layer goes, napari flushes its OpenGL commands into whichever context is current.

    After a dock has repainted, that is Qt's own, and the next draw can crash the process.
    """
    window = window_of(viewer)
    if window is not None and window.findChild(_ContextKeeper) is None:
        _ContextKeeper(viewer, window)


@ensure_main_thread
def unfold_messages(window: QWidget) -> None:
    """napari shows only the first line of a notification, and for four seconds however long it is."""
    for box in window.findChildren(QDialog):
        with suppress(AttributeError):  # another kind of dialog
            text = box.message.text()
            is_long = box.message.fontMetrics().horizontalAdvance(text) > box.message.width()
            if is_long and not box.property("expanded"):
                box.geom_anim.stop()
                box.move_to_bottom_right()
                box.message.setMinimumHeight(box.message.sizeHint().height())
                box.expand()
                box.timer.setInterval(max(box.timer.interval(), 80 * len(text)))


def defer_overlays(layer: Labels) -> None:
    """A paint tool's overlay waits for the tool's first use: it costs more to make than the layer."""
    for overlay in getattr(layer, "_overlays", {}).values():
        if hasattr(overlay, "enabled"):
            overlay.visible = False
            overlay.events.enabled.connect(lambda _, overlay=overlay: setattr(overlay, "visible", True))


def use_outlines(layer: Labels, outlines: Callable[[Array, tuple[slice, ...]], Array | None]) -> None:
    """napari's own take several times a slider step's budget."""
    layer._calculate_contour = outlines


def use_status(layer: Labels, describe: Callable[[int], list[str]]) -> None:
    """What the status bar says after the label under the cursor, in place of its whole row of features."""

    def properties(position: Any, **how: Any) -> list[str]:
        if how.get("view_direction") is not None and np.ndim(how["view_direction"]) == 0:
            how["view_direction"] = None  # napari has wrapped None in an array
        value = layer.get_value(position, **how)
        label = value[1] if isinstance(value, tuple) else value
        return describe(int(label)) if label else []

    layer._get_properties = properties


def forget_extent(layer: Layer) -> None:
    """napari keeps the old extent of a hidden layer whose data has changed."""
    getattr(layer, "_clear_extent", lambda: None)()


def drop_unfinished_polygon(layer: Labels) -> None:
    """A lasso or a polygon that was begun, as Escape would."""
    with suppress(ImportError):
        from napari.layers.labels._labels_key_bindings import reset_polygon

        reset_polygon(layer)


class SparseColormap(CyclicLabelColormap):
    """For 32-bit labels that are mostly 0.

    napari's own kernel for them compiles on the main thread, and then waits for every core at each
    move of the brush.
    """

    def _data_to_texture(self, values: Any) -> Any:
        labels = np.asarray(values)
        shown = labels == self.selection if self.use_selection else labels != 0
        texture, cycle = np.zeros(labels.shape, np.uint16), len(self.colors) - 1
        texture[shown] = np.where(labels[shown], (labels[shown].astype(np.int64) - 1) % cycle + 1, 0)
        return texture[()]
