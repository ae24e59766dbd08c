"""The mouse tools that work on whole regions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from napari.layers import Labels
from psygnal import Signal

from ...core.arrays import Array
from ...core.runs import Runs, Window
from ...editing.annotations import Frame
from ...editing.corrections import flat_indices, line_through, node_levels
from ...hierarchy.labelling import Labelling
from ...hierarchy.tree import Hierarchy
from ..layers.light_layers import read_only_labels, set_visible
from ..layers.live_layer import live_data, outlines
from ..work.tasks import report_error

if TYPE_CHECKING:
    from ..view import View

Tool = Literal["assign", "split", "merge", "cut", "release"]
DRAG_TOOLS = ("merge", "cut")
GROW_KEY, SHRINK_KEY, WHEEL_MODIFIER = ".", ",", "Shift"
# Outside, inside and outline. As a direct colormap, they would hold the window while napari compiles it.
COLOURS = (0, 0, 0, 0), (1, 1, 1, 0.25), (1, 1, 0, 1)
CLICK_SLACK = 4  # screen pixels that a click may move


class Pointer:
    """While a tool is on, a layer of its own outlines the region under the cursor and takes the mouse."""

    tool_changed = Signal()

    def __init__(self, view: "View") -> None:
        self._view = view
        self._tool: Tool | None = None
        self.layer: Labels | None = None
        self.steps = 0
        self._pixel: tuple[int, ...] | None = None
        self._hovered: tuple[int, int] | None = None
        self._highlight: tuple[Hierarchy, Labelling] | None = None
        self._suspended: list[Any] = []

    @property
    def tool(self) -> Tool | None:
        return self._tool

    @tool.setter
    def tool(self, tool: Tool | None) -> None:
        if tool is not None and self._view.series.is_stored:
            raise ValueError("Corrections need a hierarchy in memory. Use seeds, or segment a crop.")
        was_on, self._tool, self.steps = self._tool is not None, tool, 0
        if tool is not None:
            self._switch_on(was_on)
        elif was_on:
            self._switch_off()
        self.tool_changed.emit()

    def close(self) -> None:
        self.tool = None

    def grow(self, steps: int) -> None:
        """Move the outlined region up the tree, or down for negative steps."""
        if self._tool == "assign" and self._pixel is not None and self._view.is_ready:
            tree = self._view.tree
            levels = node_levels(tree, tree.leaf_at(self._in_frame(np.array(self._pixel))))
            below = int((levels >= self._view.n_regions).sum()) - 1
            self.steps = int(np.clip(self.steps + steps, -below, len(levels) - 1 - below))
            self._hover()

    def _switch_on(self, was_on: bool) -> None:
        view, viewer = self._view, self._view.viewer
        if self.layer is None:
            self.layer = read_only_labels(
                live_data(view, np.uint8, self._draw),
                opacity=1,
                colormap=np.array(COLOURS),
                **view.layer_options("pointer"),
            )
            self.layer.mouse_move_callbacks.append(self._moved)
            self.layer.mouse_drag_callbacks.append(self._dragged)
            self.layer.mouse_double_click_callbacks.append(
                lambda _, event: self._act(np.array([self._point(event)]))
            )
            self.layer.mouse_wheel_callbacks.append(self._wheeled)
            self.layer.bind_key(GROW_KEY, lambda _: self.grow(1))
            self.layer.bind_key(SHRINK_KEY, lambda _: self.grow(-1))
            self.layer.bind_key("M", lambda _: view.seeding.new_label() if self._tool == "assign" else None)
            view.adopt(self.layer, "pointer")
            view.storage_changed.connect(self._reallocate)
        if not was_on:
            # Two quick clicks would also zoom.
            self._suspended = [
                call
                for call in viewer.mouse_double_click_callbacks
                if call.__name__ == "double_click_to_zoom"
            ]
            for call in self._suspended:
                viewer.mouse_double_click_callbacks.remove(call)
            viewer.layers.selection.active = view.reveal(self.layer)
            viewer.layers.selection.events.active.connect(self._selection_changed)
            view.regions_changed.connect(self._regions_changed)
        set_visible([self.layer], True)
        self.layer.mouse_pan = self._tool not in DRAG_TOOLS

    def _switch_off(self) -> None:
        viewer = self._view.viewer
        viewer.layers.selection.events.active.disconnect(self._selection_changed)
        self._view.regions_changed.disconnect(self._regions_changed)
        viewer.mouse_double_click_callbacks.extend(self._suspended)
        self._pixel = self._hovered = self._highlight = None
        if self.layer is not None:
            self.layer.visible, self.layer.mouse_pan = False, True

    def _reallocate(self) -> None:
        self._pixel = self._hovered = self._highlight = None
        if self.layer is not None:
            self.layer.data = live_data(self._view, np.uint8, self._draw)

    def _selection_changed(self) -> None:
        if self._view.viewer.layers.selection.active is not self.layer:
            self.tool = None

    def _regions_changed(self) -> None:
        self._hovered = None
        if self._pixel is not None:
            self._pixel = self._pixel_at(np.array(self._pixel))
            self._hover()

    def _point(self, event: Any) -> Array:
        """Positions along the axes not on screen are those of the slice shown."""
        point = np.array(self._view.regions_layer.world_to_data(event.position))
        hidden = np.ones(len(self._view.viewer.dims.point), bool)
        hidden[list(self._view.viewer.dims.displayed)] = False
        return np.where(hidden[-len(point) :], np.rint(point), point)

    def _in_frame(self, points: Array) -> Any:
        return np.delete(points, self._view.series.frame_axes, axis=-1)

    def _pixel_at(self, point: Array) -> tuple[int, ...] | None:
        pixel, series = np.floor(point + 0.5).astype(int), self._view.series
        pixel[list(series.frame_axes)] = self._view.frame
        usable = self._view.is_ready and self._view.viewer.dims.ndisplay == 2
        return tuple(pixel.tolist()) if usable and ((pixel >= 0) & (pixel < series.shape)).all() else None

    def _moved(self, _: Labels, event: Any) -> None:
        if self._tool is not None and not event.is_dragging:
            self._pixel = self._pixel_at(self._point(event))
            self._hover()

    def _hover(self) -> None:
        hovered = (
            None
            if self._pixel is None
            else (self._view.tree.leaf_at(self._in_frame(np.array(self._pixel))), self.steps)
        )
        if hovered != self._hovered or self._view.annotations.has("corrected"):
            self._hovered = hovered
            self._light(None if self._pixel is None else self._view.region_around(self._pixel, self.steps))

    def _light(self, labelling: Labelling | None) -> None:
        self._highlight = None if labelling is None else (self._view.tree, labelling)
        if self.layer is not None:
            self.layer.refresh(extent=False, thumbnail=False)

    def _thickness(self) -> int:
        """About two screen pixels."""
        finest = float(np.abs(self._view.regions_layer.scale[-2:]).min())
        return max(1, round(2 / (self._view.viewer.scene.camera.zoom * finest)))

    def _draw(self, _: Frame, tree: Hierarchy, window: Window) -> Array:
        out = np.zeros(tuple(map(len, window)), np.uint8)
        if self._highlight is not None and self._highlight[0] is tree:
            self._highlight[1].draw(tree, window, out)
            out += outlines(out, self._thickness())
        return out

    def _wheeled(self, _: Labels, event: Any) -> None:
        if WHEEL_MODIFIER in event.modifiers:
            self.grow(int(np.sign(np.sum(event.delta))))  # Shift turns the wheel sideways on some systems

    def _dragged(self, _: Labels, event: Any) -> Iterator[None]:
        if event.button != 1 or self._tool is None:
            return
        path, pressed_at = [self._point(event)], np.array(event.pos)
        yield
        moved = False
        while event.type == "mouse_move":
            moved |= bool(np.abs(event.pos - pressed_at).max() > CLICK_SLACK)
            if self._tool in DRAG_TOOLS and self._view.is_ready:
                path.append(self._point(event))
                self._light(self._trail(self._in_frame(line_through(np.array(path)))))
            yield
        if self._tool in DRAG_TOOLS or not moved:
            self._act(np.array(path))

    def _trail(self, points: Array) -> Labelling:
        """What a drag has done so far: the regions that it will merge, or its line."""
        tree, current = self._view.tree, self._view.regions_of(self._view.frame)
        if self._tool == "merge":
            return current.selection(np.setdiff1d(current.at(tree, flat_indices(points, tree.shape)), [0]))
        nib = np.indices((self._thickness(),) * tree.leaves.ndim).reshape(tree.leaves.ndim, -1).T
        line = np.unique(flat_indices((points[:, None] + nib).reshape(-1, tree.leaves.ndim), tree.shape))
        return Labelling(np.zeros(tree.n_leaves + 1, np.uint8), Runs.of_pixels(line, 1))

    def _act(self, path: Array) -> None:
        view, pixel = self._view, self._pixel_at(path[0])
        try:
            if view.viewer.dims.ndisplay == 3:
                raise ValueError("Corrections are made in the 2D view.")
            if self._tool in DRAG_TOOLS and len(path) > 1:
                view.merge(line_through(path)) if self._tool == "merge" else view.split_along(path)
            elif self._tool == "assign" and pixel is not None:
                view.assign(pixel, view.seeding.label, self.steps)
            elif self._tool in ("split", "release") and pixel is not None:
                view.split(pixel) if self._tool == "split" else view.release(pixel)
        except ValueError as error:
            report_error(error)
        self._pixel, self._hovered = self._pixel_at(path[-1]), (-1, 0)
        self._hover()
