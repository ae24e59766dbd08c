"""The table's place in the window, and its link with the canvas."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from psygnal import Signal
from qtpy.QtCore import Qt

from ...layers.colours import SHADES, ValueLayer
from ...private import window_of
from ...tools.pointer import CLICK_SLACK
from .measuring import Measured
from .subjects import ResultSubject, Subject
from .table import RegionTable


class TableWindow:
    """A dock under the canvas. A row selects its region, and a click on a region finds its row."""

    visibility_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        self._viewer, self.table = viewer, RegionTable()
        self.is_open = False
        self._dock: Any = None
        self._subject: Subject | None = None
        self._measured: Measured | None = None
        self._outline: ValueLayer | None = None
        self._is_picking = False
        self.table.picked.connect(self._rows_picked)

    def open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open and self._dock is None and (window := window_of(self._viewer)) is not None:
            # The docks at the sides need the window's whole height.
            window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
            window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
            self._dock = self._viewer.window.add_dock_widget(self.table, name="Regions", area="bottom")
            self._dock.destroyed.connect(self._dock_gone)
            self._dock.toggleViewAction().toggled.connect(self._toggled)
        if self._dock is not None:
            self._dock.setVisible(is_open)
        self._set_open(is_open)

    def _toggled(self, is_shown: bool) -> None:
        if is_shown != self.is_open and self._dock is not None:
            self._set_open(is_shown)

    def _set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if not is_open:
            self._remove_outline()
        self.visibility_changed.emit()

    def _dock_gone(self) -> None:
        self._dock = None

    def close(self) -> None:
        self.follow(None)
        dock, self._dock = self._dock, None
        if dock is not None:
            with suppress(RuntimeError, AttributeError):  # the whole window is going
                self._viewer.window.remove_dock_widget(dock)

    def follow(self, subject: Subject | None) -> None:
        old, self._subject = self._subject, subject
        if old is not None and subject is not None and old.layer is subject.layer:
            return
        if old is not None:
            old.selection_event.disconnect(self._region_selected)
            if self._clicked in old.layer.mouse_drag_callbacks:
                old.layer.mouse_drag_callbacks.remove(self._clicked)
        self._remove_outline()
        if subject is not None:
            subject.selection_event.connect(self._region_selected)
            if not isinstance(subject, ResultSubject):  # whose pointer selects already
                subject.layer.mouse_drag_callbacks.append(self._clicked)

    def show(self, measured: Measured | None) -> None:
        old, self._measured = self._measured, measured
        if measured is not None and old is not None and old.table.equals(measured.table):
            return
        self.table.show_table(None if measured is None else measured.table)
        if measured is None or old is None or old.place != measured.place:
            self.table.choose([])
        if isinstance(self._subject, ResultSubject) and not self.table.chosen:
            self._region_selected()
        elif self.table.chosen:
            self._mark()

    def _region_selected(self) -> None:
        if self._subject is not None and not self._is_picking:
            self.table.choose([label] if (label := self._subject.selected) else [])
            self._mark()

    def _clicked(self, layer: Any, event: Any) -> Iterator[None]:
        pressed_at, moved = np.array(event.pos), False
        yield
        while event.type == "mouse_move":
            moved |= bool(np.abs(event.pos - pressed_at).max() > CLICK_SLACK)
            yield
        if self.is_open and not moved and layer.mode == "pan_zoom":
            found = layer.get_value(
                event.position,
                view_direction=event.view_direction,
                dims_displayed=event.dims_displayed,
                world=True,
            )
            if label := found[1] if isinstance(found, tuple) else found:  # a pyramid gives its level too
                layer.selected_label = int(label)
                self._region_selected()

    def _rows_picked(self) -> None:
        subject, chosen = self._subject, self.table.chosen
        if subject is None or self._measured is None:
            return
        self._is_picking = True
        try:
            subject.selected = chosen[0] if chosen else None
        finally:
            self._is_picking = False
        self._mark()
        if len(chosen) == 1:
            self._bring_into_view(subject, self._measured.centre_of(chosen[0]))

    def _mark(self) -> None:
        """Outline the chosen regions."""
        subject, chosen = self._subject, np.array(self.table.chosen, np.int64)
        if isinstance(subject, ResultSubject):
            view = subject.view
            if view.shown is not None and view.pointer.tool is None:
                view.pointer.highlight(view.shown.labelling.selection(chosen) if len(chosen) > 1 else None)
        elif subject is not None and self._measured is not None and self.is_open:
            if self._outline is None or not self._outline.fits(self._viewer):
                self._remove_outline()
                self._outline = ValueLayer(subject.layer, "selected", opacity=1)
                self._outline.layer.contour = 2
                self._outline.add_to(self._viewer, above=True)
            self._outline.show(chosen, np.full(len(chosen), SHADES, np.uint8), self._measured.place)

    def _remove_outline(self) -> None:
        if self._outline is not None:
            self._outline.remove_from(self._viewer)
            self._outline = None

    def _bring_into_view(self, subject: Subject, centre: Any) -> None:
        """Go to the region's slice, and pan if it is off the canvas."""
        dims, camera, layer = self._viewer.dims, self._viewer.scene.camera, subject.layer
        world = np.array(dims.point)
        world[-layer.ndim :] = layer.data_to_world(np.rint(centre))
        for axis in dims.not_displayed:
            dims.set_point(axis, world[axis])
        shown = world[list(dims.displayed)]
        reach = np.abs(shown - camera.center[-len(shown) :]) * camera.zoom
        if dims.ndisplay == 2 and (2 * reach > self._viewer.canvas.size).any():
            camera.center = tuple(shown)
