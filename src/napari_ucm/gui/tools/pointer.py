"""Sends the mouse and the keys to the tool that is on."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points, Shapes
from psygnal import Signal

from ...core.arrays import Array
from ..layers.live import set_visible
from ..layers.owner import LayerOwner, is_result
from ..work.tasks import report_error
from .drawing import NUCLEUS_TOOLS, Brush, Eraser, NucleiLayer, Polygon
from .pick import PickTool
from .seeds import Assign, Seeds
from .tool import CellSize, Cut, Delete, Divide, Link, Merge, Pixel, Release, Select, Split, Tool, Unlink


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
    is_shown = labels == layer.selected_label if layer.show_selected_label else True
    hits = np.flatnonzero((labels != 0) & is_shown)
    return tuple(pixels[hits[0]].tolist()) if len(hits) else None


def pixels_on_line(start: Array, step: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Every pixel that the line `start + t * step` passes through, in order, and a `t` inside each."""
    moving = np.flatnonzero(np.abs(step) > 1e-9 * np.abs(step).max())
    crossings = np.unique(np.hstack([(np.arange(shape[a] + 1) - 0.5 - start[a]) / step[a] for a in moving]))
    times = (crossings[:-1] + crossings[1:]) / 2
    pixels = np.floor(start + times[:, None] * step + 0.5).astype(np.int64)
    inside = ((pixels >= 0) & (pixels < shape)).all(axis=1)
    return pixels[inside], times[inside]


_TITLED = Split, Merge, Cut, Delete, Release, PickTool, Brush, Eraser, Polygon, Seeds, Link, Divide, Unlink
TOOLS: dict[str | None, type[Tool]] = {None: Select, "assign": Assign, "size": CellSize}
TOOLS.update((tool.title.lower(), tool) for tool in _TITLED)  # in the order of the tool bar
ZOOMS = "double_click_to_zoom", "drag_to_zoom"  # napari's, which two quick clicks or Alt would set off
CLICK_SLACK = 4  # screen pixels that a click may move


def is_drawable(layer: Layer | None) -> bool:
    """Whether it is a layer of the user's that napari's own tools and keys edit."""
    return isinstance(layer, Labels | Points | Shapes) and layer.editable and not is_result(layer)


class Pointer:
    """It has the canvas while the dock shows its view, whichever layer is active.

    Choosing a layer that the user can draw on puts the tool down, since napari's own tools are wanted then.
    """

    tool_changed = Signal()  # also its brush size, or its hint
    hovered = Signal()  # `pixel` has changed

    def __init__(self, view: LayerOwner) -> None:
        self._view, self._brush_size = view, None
        self._name: str | None = None
        self.tools = TOOLS
        self.active: Tool = Select(view)
        self.pixel: Pixel | None = None
        self.is_panning = False  # while Space is held
        self._is_dragging = False
        self._is_in_view: Callable[[], bool] | None = None
        self._suspended: list[tuple[Any, Any]] = []
        view.result_changed.connect(self._hover)
        view.storage_changed.connect(self._start_afresh)

    @property
    def tool(self) -> str | None:
        """The name of one of `TOOLS`, or None for Select. `active` is the tool itself."""
        return self._name

    @tool.setter
    def tool(self, name: Any) -> None:
        if name not in self.tools:
            names = ", ".join(filter(None, self.tools))
            raise ValueError(f"There is no tool {name!r}. Choose from: {names}.")
        self.finish()
        view, old = self._view, self.active
        self.active, self._name = self.tools[name](view), name
        old.stop()
        if not view.is_closed:
            view.overlay.highlight(None)
            self._start()
            self._hover()
        self._suspend_zooms()
        self.tool_changed.emit()

    @property
    def on_nuclei(self) -> bool:
        """Whether the tools correct the nuclei, which are then shown, and not the cells."""
        return self.tools is NUCLEUS_TOOLS

    @on_nuclei.setter
    def on_nuclei(self, is_on: bool) -> None:
        self.tools = NUCLEUS_TOOLS if is_on else TOOLS
        self._view.part(NucleiLayer).show(is_on)
        self.tool = self._name if self._name in self.tools else None

    @property
    def brush_size(self) -> int:
        """The exact brush's diameter, in pixels. Until it is set, it suits the size of the image."""
        return self._brush_size or max(3, max(self._view.document.shape[-2:]) // 50)

    @brush_size.setter
    def brush_size(self, size: Any) -> None:
        self._brush_size = size
        self.tool_changed.emit()

    def listen(self, is_in_view: Callable[[], bool] | None) -> None:
        """Take the mouse whenever the tool bar is in view; or, with None, no more."""
        was_listening, is_listening = self._is_in_view is not None, is_in_view is not None
        viewer, self._is_in_view = self._view.viewer, is_in_view
        if is_listening == was_listening:
            return
        for callbacks, callback in (
            (viewer.mouse_move_callbacks, self._moved),
            (viewer.mouse_drag_callbacks, self._pressed),
            (viewer.mouse_double_click_callbacks, self._double_clicked),
            (viewer.mouse_wheel_callbacks, self._wheeled),
        ):
            (callbacks.append if is_listening else callbacks.remove)(callback)
        chosen = viewer.layers.selection.events.active
        (chosen.connect if is_listening else chosen.disconnect)(self._layer_chosen)
        self._suspend_zooms()

    def take_keys(self) -> None:
        """From a layer that the user can draw on."""
        view, layers = self._view, self._view.viewer.layers
        if is_drawable(layers.selection.active) and view.regions_layer in layers:
            layers.selection.active = view.regions_layer

    def finish(self) -> None:
        if not self._view.is_closed:
            self._try(self.active.finish)

    def close(self) -> None:
        self.tool = None
        self.listen(None)

    def _start(self) -> None:
        """No tool works on a result that cannot be seen."""
        view = self._view
        if self._name is not None:
            self.take_keys()
            set_visible([each for each in (view.regions_layer, view.overlay.layer) if each is not None], True)
            self.active.start()
            if self.on_nuclei:
                view.part(NucleiLayer).show(True)

    def _suspend_zooms(self) -> None:
        viewer = self._view.viewer
        for callbacks, zoom in self._suspended:
            callbacks.append(zoom)
        lists = (viewer.mouse_double_click_callbacks, viewer.mouse_drag_callbacks)
        zooms = [(each, call) for each in lists for call in each if getattr(call, "__name__", "") in ZOOMS]
        self._suspended = zooms if self._is_in_view and self._name is not None else []
        for callbacks, zoom in self._suspended:
            callbacks.remove(zoom)

    @property
    def _has_mouse(self) -> bool:
        active = self._view.viewer.layers.selection.active
        is_naparis = active not in (None, self._view.seeding.layer) and active.mode != "pan_zoom"
        is_in_view = self._is_in_view is not None and self._is_in_view()
        return is_in_view and self._view.is_ready and not self.is_panning and not is_naparis

    @property
    def _drags(self) -> bool:
        return self.active.drags and self._view.viewer.dims.ndisplay == 2

    def _start_afresh(self) -> None:
        self.pixel = None
        self.active.stop()

    def _layer_chosen(self, event: Any) -> None:
        if is_drawable(event.value) and self._name is not None:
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
            labelling = view.drawing.labelling(view.frame)
            return first_visible(view.regions_layer, event, partial(view.labels_at, labelling=labelling))
        pixel = np.floor(self._point(event) + 0.5).astype(int)
        return tuple(pixel.tolist()) if ((pixel >= 0) & (pixel < view.document.shape)).all() else None

    def _moved(self, _: Any, event: Any) -> None:
        if not event.is_dragging and (pixel := self._pixel_at(event)) != self.pixel:
            self.pixel = pixel
            self._hover()
            self.hovered.emit()

    def _hover(self) -> None:
        view, pixel = self._view, self.pixel
        if pixel is not None and tuple(pixel[axis] for axis in view.document.frame_axes) != view.frame:
            self.pixel = None
        if view.is_ready and not self._is_dragging:
            self._try(lambda: self.active.hover(self.pixel), quietly=True)

    def _wheeled(self, _: Any, event: Any) -> None:
        if "Shift" in event.modifiers and self._has_mouse:
            # Shift turns the wheel sideways on some systems.
            self._try(lambda: self.active.wheel(int(np.sign(np.sum(event.delta)))))

    def _double_clicked(self, _: Any, event: Any) -> None:
        """Qt sends the second of two quick clicks as this, and not as a press."""
        if self._name is not None and self._has_mouse:
            if self._drags and event.button == 1:  # the brush paints at the press
                self._try(lambda: self.active.drag(self._point(event)[None], _modifiers(event)))
            self._click(self._pixel_at(event), event.button, _modifiers(event))

    def _pressed(self, _: Any, event: Any) -> Iterator[None]:
        if not self._has_mouse:
            return
        self._start()
        view, tool, button, pixel = self._view, self.active, event.button, self._pixel_at(event)
        path, pressed_at, moved = [self._point(event)], np.array(event.pos), False
        modifiers, camera, work = _modifiers(event), view.viewer.scene.camera, (view.document, view.frame)
        self._is_dragging = drags = self._drags and button == 1

        def is_current() -> bool:
            """A key may change the tool, the frame or the image in the middle of a drag."""
            return tool is self.active and work == (view.document, view.frame) and view.is_ready

        camera.mouse_pan &= not drags
        try:
            drags = drags and self._try(lambda: tool.drag(np.array(path), modifiers))
            yield
            while event.type == "mouse_move":
                moved |= bool(np.abs(event.pos - pressed_at).max() > CLICK_SLACK)
                if drags and is_current():
                    path.append(self._point(event))
                    drags = self._try(lambda: tool.drag(np.array(path), modifiers))
                yield
        finally:
            camera.mouse_pan |= self._is_dragging
            self._is_dragging = False
        if not is_current():
            return
        if drags and (moved or pixel is None):
            self._try(lambda: tool.release(np.array(path), modifiers), quietly=not moved)
        elif not moved:
            self._click(pixel, button, modifiers)
        self.pixel = self._pixel_at(event)
        self._hover()

    def _click(self, pixel: Pixel | None, button: int, modifiers: set[str]) -> None:
        view, tool = self._view, self.active
        if view.viewer.dims.ndisplay == 3 and not tool.works_in_3d:
            report_error(ValueError(f"{tool.title} works in the 2D view."))
        elif pixel is not None:
            self._try(lambda: tool.click(pixel, modifiers) if button == 1 else tool.right_click(pixel))
        elif self._name is None:
            view.selected = None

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
