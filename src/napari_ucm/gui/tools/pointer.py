"""Sends the mouse and the keys to the tool that is on."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels
from psygnal import Signal

from ...core.arrays import Array
from ...hierarchy.labelling import Labelling
from ..layers.live import set_visible
from ..work.tasks import report_error
from .drawing import Brush, Eraser
from .pick import PickTool
from .regions import Assign, Cut, Delete, Merge, Release, Split
from .tool import Pixel, Tool

if TYPE_CHECKING:
    from ..view import View


def first_visible(layer: Any, event: Any, labels_at: Callable[[Array], Array]) -> tuple[int, ...] | None:
    """The first pixel of a labels layer that the ray of a mouse event meets, or None.

    Label 0 and what the layer's clipping planes or "show selected" hide are looked through. `labels_at` gives
    the labels of (n, axes) pixels of the layer, at full resolution.
    """
    if event.view_direction is None:
        return None
    position, direction = np.array(event.position, float), np.array(event.view_direction, float)
    start = np.array(layer.world_to_data(position))
    step = np.array(layer.world_to_data(position + direction)) - start
    pixels, times = pixels_on_line(start, step, tuple(layer.level_shapes[0]))
    shown = list(event.dims_displayed)
    places = position[shown] + times[:, None] * direction[shown]
    for plane in layer.experimental_clipping_planes:
        if plane.enabled:
            kept = (places - plane.position) @ plane.normal >= 0
            pixels, places = pixels[kept], places[kept]
    if not len(pixels):
        return None
    labels = labels_at(pixels)
    hits = np.flatnonzero(
        (labels != 0) & ((labels == layer.selected_label) | (not layer.show_selected_label))
    )
    return tuple(pixels[hits[0]].tolist()) if len(hits) else None


def pixels_on_line(start: Array, step: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Every pixel that the line `start + t * step` passes through, in order, and a `t` inside each."""
    moving = np.flatnonzero(np.abs(step) > 1e-9 * np.abs(step).max())
    crossings = np.unique(
        np.concatenate([(np.arange(shape[a] + 1) - 0.5 - start[a]) / step[a] for a in moving])
    )
    times = (crossings[:-1] + crossings[1:]) / 2
    pixels = np.floor(start + times[:, None] * step + 0.5).astype(np.int64)
    inside = ((pixels >= 0) & (pixels < shape)).all(axis=1)
    return pixels[inside], times[inside]


TOOLS: dict[str, type[Tool]] = {
    "split": Split,
    "merge": Merge,
    "cut": Cut,
    "delete": Delete,
    "pick": PickTool,
    "brush": Brush,
    "erase": Eraser,
    "release": Release,
    "assign": Assign,
}
CLICK_SLACK = 4  # screen pixels that a click may move


class Pointer:
    """With no tool on, a click selects a region. Selecting another layer puts the tool down."""

    tool_changed = Signal()  # also its brush size
    hovered = Signal()  # `pixel` has changed

    def __init__(self, view: "View") -> None:
        self._view, self._name, self._brush_size = view, None, max(3, max(view.document.shape[-2:]) // 80)
        self.active: Tool | None = None
        self.pixel: Pixel | None = None
        self._suspended: list[Any] = []
        self._is_dragging = False
        layer = view.regions_layer
        layer.mouse_move_callbacks.append(self._moved)
        layer.mouse_drag_callbacks.append(self._pressed)
        layer.mouse_double_click_callbacks.append(self._double_clicked)
        layer.mouse_wheel_callbacks.append(self._wheeled)
        view.result_changed.connect(self._hover)
        view.storage_changed.connect(self._start_afresh)

    @property
    def tool(self) -> str | None:
        """The name of one of `TOOLS`. `active` is the tool itself."""
        return self._name

    @tool.setter
    def tool(self, name: Any) -> None:
        if name is not None and name not in TOOLS:
            raise ValueError(f"There is no tool {name!r}. Choose from: {', '.join(TOOLS)}.")
        tool = None if name is None else TOOLS[name](self._view)
        if self.active is not None:
            self._put_down(self.active)
        self._name, self.active = name, tool
        if tool is not None:
            self._take_up(tool)
        self.tool_changed.emit()

    @property
    def brush_size(self) -> int:
        """The exact brush's diameter, in pixels."""
        return self._brush_size

    @brush_size.setter
    def brush_size(self, size: int) -> None:
        self._brush_size = size
        self.tool_changed.emit()

    def highlight(self, labelling: Labelling | None) -> None:
        self._view.overlay.highlight(labelling)

    def close(self) -> None:
        self.tool = None

    def _take_up(self, tool: Tool) -> None:
        view, viewer, layer = self._view, self._view.viewer, self._view.regions_layer
        # Two quick clicks would also zoom.
        zooms = viewer.mouse_double_click_callbacks
        self._suspended = [call for call in zooms if call.__name__ == "double_click_to_zoom"]
        for call in self._suspended:
            zooms.remove(call)
        view.overlay.add()
        set_visible([each for each in (layer, view.overlay.layer) if each is not None], True)
        if layer in viewer.layers:
            viewer.layers.selection.active = layer
        viewer.layers.selection.events.active.connect(self._selection_changed)
        viewer.dims.events.ndisplay.connect(self._allow_panning)
        for key, action in tool.keys().items():
            layer.bind_key(key, lambda _, action=action: self._try(action), overwrite=True)
        self._allow_panning()

    def _put_down(self, tool: Tool) -> None:
        view, viewer = self._view, self._view.viewer
        tool.stop()
        for key in tool.keys():  # noqa: SIM118
            view.regions_layer.bind_key(key, None, overwrite=True)
        viewer.layers.selection.events.active.disconnect(self._selection_changed)
        viewer.dims.events.ndisplay.disconnect(self._allow_panning)
        viewer.mouse_double_click_callbacks.extend(self._suspended)
        view.regions_layer.mouse_pan = True
        if not view.is_closed:
            view.overlay.highlight(None)

    @property
    def _drags(self) -> bool:
        return self.active is not None and self.active.drags and self._view.viewer.dims.ndisplay == 2

    def _allow_panning(self) -> None:
        self._view.regions_layer.mouse_pan = not self._drags

    def _start_afresh(self) -> None:
        self.pixel = None
        if self.active is not None:
            self.active.stop()

    def _selection_changed(self) -> None:
        view = self._view
        if view.viewer.layers.selection.active is not view.regions_layer and not view.overlay.is_being_added:
            self.tool = None

    def _point(self, event: Any) -> Array:
        """Positions along the axes not on screen are those of the slice shown."""
        view, dims = self._view, self._view.viewer.dims
        point, hidden = np.array(view.regions_layer.world_to_data(event.position)), np.ones(dims.ndim, bool)
        hidden[list(dims.displayed)] = False
        point = np.where(hidden[-len(point) :], np.rint(point), point)
        point[list(view.document.frame_axes)] = view.frame
        return point

    def _pixel_at(self, event: Any) -> Pixel | None:
        view = self._view
        if not view.is_ready or view.shown is None:
            return None
        if view.viewer.dims.ndisplay == 3 and len(view.document.space_shape) == 3:
            shown, tree = view.drawing.labelling(view.frame), view.shown.tree
            return first_visible(
                view.regions_layer,
                event,
                lambda pixels: shown.at(
                    tree, np.ravel_multi_index(tuple(view.in_frame(pixels).T), tree.shape)
                ),
            )
        pixel = np.floor(self._point(event) + 0.5).astype(int)
        return tuple(pixel.tolist()) if ((pixel >= 0) & (pixel < view.document.shape)).all() else None

    def _moved(self, _: Labels, event: Any) -> None:
        if not event.is_dragging and (pixel := self._pixel_at(event)) != self.pixel:
            self.pixel = pixel
            self._hover()
            self.hovered.emit()

    def _hover(self) -> None:
        view, tool = self._view, self.active
        if (
            self.pixel is not None
            and tuple(self.pixel[axis] for axis in view.document.frame_axes) != view.frame
        ):
            self.pixel = None
        if tool is not None and view.is_ready and not self._is_dragging:
            self._try(lambda: tool.hover(self.pixel), quietly=True)

    def _wheeled(self, _: Labels, event: Any) -> None:
        if (tool := self.active) is not None and "Shift" in event.modifiers:
            # Shift turns the wheel sideways on some systems.
            self._try(lambda: tool.wheel(int(np.sign(np.sum(event.delta)))))

    def _double_clicked(self, _: Labels, event: Any) -> None:
        """Qt sends the second of two quick clicks as this, and not as a press."""
        if self.active is not None and self._view.is_ready:
            tool = self.active
            if self._drags and event.button == 1:  # the brush paints at the press
                self._try(lambda: tool.drag(self._point(event)[None], _modifiers(event)))
            self._click(event, self._pixel_at(event))

    def _pressed(self, _: Labels, event: Any) -> Iterator[None]:
        tool, button, pixel = self.active, event.button, self._pixel_at(event)
        path, pressed_at, moved = [self._point(event)], np.array(event.pos), False
        modifiers = _modifiers(event)
        self._is_dragging = drags = self._drags and button == 1 and self._view.is_ready
        if tool is not None and drags:
            drags = self._try(lambda: tool.drag(np.array(path), modifiers))
        yield
        while event.type == "mouse_move":
            moved |= bool(np.abs(event.pos - pressed_at).max() > CLICK_SLACK)
            if tool is not None and tool is self.active and drags and self._view.is_ready:
                path.append(self._point(event))
                drags = self._try(lambda: tool.drag(np.array(path), modifiers))
            yield
        self._is_dragging = False
        if tool is not self.active or not self._view.is_ready:
            return
        if tool is not None and drags and (moved or pixel is None):
            self._try(lambda: tool.release(np.array(path), modifiers), quietly=not moved)
        elif not moved:
            self._click(event, pixel, button, modifiers)
        self.pixel = self._pixel_at(event)
        self._hover()

    def _click(self, event: Any, pixel: Pixel | None, button: int = 0, held: set[str] | None = None) -> None:
        view, tool = self._view, self.active
        if tool is None:
            view.selected = None if pixel is None else view.label_at(pixel) or None
        elif view.viewer.dims.ndisplay == 3 and not tool.works_in_3d:
            report_error(ValueError(f"{tool.title} works in the 2D view."))
        elif pixel is not None:
            self._try(
                lambda: tool.click(pixel, button or event.button, _modifiers(event) if held is None else held)
            )

    def _try(self, action: Callable[[], object], quietly: bool = False) -> bool:
        try:
            action()
        except (ValueError, OSError) as error:
            if not quietly:
                report_error(error)
            return False
        return True


def _modifiers(event: Any) -> set[str]:
    return {name for name in ("Shift", "Control", "Alt", "Meta") if name in event.modifiers}
