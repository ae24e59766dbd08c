"""The tools that draw exact pixels: the brush, the eraser and the polygon, for cells and for their nuclei.

A nucleus has the id of the cell that it lies in, so its tools only say which pixels are nuclei.
"""

from itertools import pairwise
from typing import ClassVar

import numpy as np

from ...core.arrays import Array
from ...core.runs import NO_RUNS, Runs
from ...editing.corrections import flat_indices, inside_polygon, line_through
from ..layers.live import LiveLabels, set_visible
from ..layers.owner import LayerOwner
from .tool import Delete, Keys, Pixel, Select, Tool, line_lit, pixels_lit

CORNER_REACH = 8  # screen pixels from which a press takes hold of a corner
SIZE_FACTOR = 1.25  # of a step of the wheel or a key


def stroke_pixels(
    start: Array, stop: Array, plane: list[int], diameter: float, shape: tuple[int, ...]
) -> Runs:
    """Those within half a diameter of a line, in the plane of two axes."""
    radius, low, high = max(diameter / 2, 0.5 * 2**0.5), np.rint(stop).astype(int), np.rint(stop).astype(int)
    low[plane] = np.floor(np.minimum(start, stop)[plane] - radius)
    high[plane] = np.ceil(np.maximum(start, stop)[plane] + radius)
    low, high = np.maximum(low, 0), np.minimum(high + 1, shape)
    if (high <= low).any():
        return NO_RUNS
    grid = np.ogrid[tuple(map(slice, low, high, strict=True))]
    rows, columns = (grid[axis] - start[axis] for axis in plane)
    down, across = (stop - start)[plane]
    along = ((rows * down + columns * across) / max(down**2 + across**2, 1e-12)).clip(0, 1)
    return Runs.of_box((rows - along * down) ** 2 + (columns - along * across) ** 2 <= radius**2, low, shape)


def plane_in_view(view: LayerOwner) -> list[int]:
    """The two axes of the frame that are on screen."""
    shown = np.zeros(view.viewer.dims.ndim, bool)
    shown[list(view.viewer.dims.displayed)] = True
    plane: list[int] = np.flatnonzero(view.in_frame(shown[-len(view.document.shape) :])).tolist()
    if len(plane) != 2:
        raise ValueError("This tool draws on a plane of space. Turn the view back to one.")
    return plane


class Brush(Tool):
    """A stroke that reaches the selected object is made again from its start, for that object alone."""

    title, key, drags = "Brush", "B", True
    help = "Extends the selected object, or the region you start in. Empty ground or Shift: a new object."
    _label: int | None = None  # while a stroke is under way
    _target: int | None = None  # the selected object
    _mended: int | None = None  # selected only because the last stroke started in it
    _is_confined = False  # the stroke has reached it

    def keys(self) -> Keys:
        return {"]": lambda: self.wheel(1), "[": lambda: self.wheel(-1), "Enter": self.deselect}

    def stop(self) -> None:
        self._label = None
        self.view.annotations.end_step()

    def wheel(self, steps: int) -> None:
        pointer = self.view.pointer
        pointer.brush_size = max(1, round(pointer.brush_size * SIZE_FACTOR**steps + 0.5 * steps))
        self.hover(pointer.pixel)

    def hover(self, pixel: Pixel | None) -> None:
        nib = None if pixel is None or self._label is not None else self._pixels(np.array([pixel], float))
        self.view.overlay.highlight(None if nib is None else pixels_lit(self.view, nib))

    def drag(self, path: Array, modifiers: set[str]) -> None:
        view, work, recent = self.view, self.view.annotations, path[-2:]
        if len(path) == 1 or self._label is None:
            work.end_step()
            self._target, self._is_confined = None if "Shift" in modifiers else view.selected, False
            self._names: dict[int, str] = {}
            self._last_step = work.done[-1] if work.done else None
            self._begin(path[:1], modifiers)
            view.overlay.highlight(None)
        with work.at_once():
            if self._target is not None and not self._is_confined and self._reaches(recent):
                if work.done and work.done[-1] is not self._last_step:
                    work.undo()
                self._label, self._names, self._is_confined, recent = self._target, {}, True, path
            self._put(self._pixels(recent))

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        self.release(np.array([pixel]), modifiers)

    def release(self, path: Array, modifiers: set[str]) -> None:
        if self._label and self._label in self.view.result.ids:
            self.view.selected = self._label
        self.stop()

    def _begin(self, start: Array, modifiers: set[str]) -> None:
        view, under = self.view, int(self.view.labels_at(start).max(initial=0))
        if under and "Shift" not in modifiers:
            if self._target == self._mended:  # two neighbours are being mended in turn
                self._target = None
            self._label = under
            self._mended = self._mended if under == view.selected else under
        else:
            self._label = int(view.free_ids(view.frame)[0])
            self._names = {self._label: view.current_class} if view.current_class else {}
            if "Shift" not in modifiers and not (found := view.tracking.found_at(start[0])).empty:
                self._put(found)

    def _reaches(self, path: Array) -> bool:
        return self._target in self.view.labels_at(line_through(path))

    def _put(self, pixels: Runs) -> None:
        self.view.put(self.view.frame, pixels.with_value(self._label or 0), self._names, stroke=True)

    def _pixels(self, path: Array) -> Runs:
        view, points, pixels = self.view, self.view.in_frame(path), NO_RUNS
        plane, size, shape = plane_in_view(view), view.pointer.brush_size, view.document.space_shape
        for start, stop in pairwise([*points, points[-1]] if len(points) == 1 else points):
            pixels = pixels.covered(stroke_pixels(start, stop, plane, size, shape))
        return pixels


class Eraser(Brush):
    title, key = "Erase", "E"
    help = "Pixels that you pass over become 0. A stroke that touches the selected object spares all others."

    def _begin(self, start: Array, modifiers: set[str]) -> None:
        self._label = 0
        self._selected = self.view.result.pixels_of([self._target]) if self._target else NO_RUNS

    def _reaches(self, path: Array) -> bool:
        return not self._pixels(path).inside(self._selected).empty

    def _put(self, pixels: Runs) -> None:
        if not self._label:
            super()._put(pixels)
        elif self._label in self.view.result.ids:  # or all of it is erased already
            self.view.trim(self.view.frame, self._label, pixels, stroke=True)


class Polygon(Tool):
    """`mode` is one of `MODES`. Nothing changes until the polygon is closed."""

    title, key, drags = "Polygon", "G", True
    help = "Click the corners, or drag them. Enter or the first corner closes it. Right-click: one back."
    MODES: ClassVar = {"new": "New object", "add": "Add to selected", "cut": "Cut from selected"}

    def __init__(self, view: LayerOwner) -> None:
        super().__init__(view)
        self.mode, self.corners = "new", list[Array]()
        self._held, self._is_closing = 0, False  # the corner under the button, and whether that is the first
        self._frame, self._target = view.frame, view.selected  # at the last corner
        view.viewer.dims.events.point.connect(self._follow_plane)

    def keys(self) -> Keys:
        if not self.corners:
            return {"Enter": self.deselect, "Backspace": self.stop}  # one too many must not delete an object
        back = dict.fromkeys(("Backspace", "Del", "Ctrl+Z"), self._back)
        return {"Enter": self._close, "Esc": self.stop, **back}

    def finish(self) -> None:
        corners = self.corners
        self.stop()
        if len(corners) > 2:
            self.make(np.array(corners))

    def stop(self) -> None:
        self.corners = []
        self.view.overlay.highlight(None)

    def hover(self, pixel: Pixel | None) -> None:
        view = self.view
        if self.corners and self._is_in_view(self.corners[0]):
            path = [*self.corners, *([] if pixel is None else [pixel]), self.corners[0]]
            lit, size = line_lit(view, np.array(path)), 5 * view.overlay.thickness
            for corner in view.in_frame(np.array(self.corners)):
                dot = stroke_pixels(corner, corner, plane_in_view(view), size, view.document.space_shape)
                lit = lit.covered(dot.with_value(1))
            view.overlay.highlight(lit)

    def drag(self, path: Array, modifiers: set[str]) -> None:
        if len(path) > 1:
            self.corners[self._held : self._held + 1] = [path[-1]] if self.corners else []
        else:
            view, point = self.view, path[0]
            self._frame, self._target = view.frame, view.selected
            scale = view.regions_layer.scale * view.viewer.scene.camera.zoom
            distances = [np.linalg.norm((corner - point) * scale) for corner in self.corners]
            if min(distances, default=np.inf) > CORNER_REACH:
                self.corners.append(point)
                distances.append(np.float64(0))
            self._held = int(np.argmin(distances))
            self._is_closing = self._held == 0 and len(self.corners) > 2
        self.hover(None)

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        if self._is_closing:
            self._close()

    def right_click(self, pixel: Pixel) -> None:
        if self.corners:
            self._back()
        else:
            self.select(pixel)

    def _follow_plane(self) -> None:
        if self.corners and not self._is_in_view(self.corners[0]):
            self.view.pointer.finish()

    def _is_in_view(self, point: Array) -> bool:
        """False once the user has gone to another frame or slice."""
        dims, layer = self.view.viewer.dims, self.view.regions_layer
        hidden = [axis - dims.ndim for axis in dims.not_displayed if dims.ndim - axis <= layer.ndim]
        return bool((np.abs(layer.world_to_data(dims.point) - point)[hidden] <= 0.5).all())

    def _back(self) -> None:
        self.corners.pop()
        if self.corners:
            self.hover(self.view.pointer.pixel)
        else:
            self.stop()

    def _close(self) -> None:
        self.make(np.array(self.corners))
        self.stop()

    def make(self, corners: Array) -> None:
        view, is_shown = self.view, self.view.frame == self._frame
        label = None if self.mode == "new" else view.selected if is_shown else self._target
        if self.mode != "new" and label is None:
            raise ValueError("No object is selected. Choose one in the Objects tab, or make a new one.")
        label = view.polygon(corners, label, self.mode == "cut", view.current_class)
        view.selected = label if is_shown and label in view.result.ids else None


def has_nuclei(view: LayerOwner) -> bool:
    is_asked_for = view.document.source.settings.options.get("nuclei") is not None
    return is_asked_for or (view.is_ready and not view.document.tree(view.frame).nuclei.empty)


class NucleiLayer(LiveLabels):
    def __init__(self, view: LayerOwner) -> None:
        super().__init__(view, lambda frame: view.document.result(frame).nucleus_labelling, "nuclei", 0.7)
        view.links.on(self.update, view.result_changed, self.layer.events.visible)

    def show(self, is_shown: bool) -> None:
        if is_shown and self.layer not in self._view.viewer.layers:
            self._view.reveal(self.layer, 1)
            self.update()
        set_visible([self.layer], is_shown)

    def update(self) -> None:
        if self.layer.visible and self._view.is_ready:
            super().update()


class NucleusBrush(Brush):
    help, adds = "Pixels that you pass over become the nucleus of the cell that they lie in.", True

    def drag(self, path: Array, modifiers: set[str]) -> None:
        self.view.put_nuclei(self.view.frame, self._pixels(path[-2:]), self.adds, stroke=True)


class NucleusEraser(NucleusBrush):
    title, help, adds = "Erase", "Pixels that you pass over become cytoplasm.", False


class NucleusPolygon(Polygon):
    help = "Click the corners of a nucleus, or of a part to cut from one. Enter closes it."

    def make(self, corners: Array) -> None:
        pixels = inside_polygon(self.view.document.space_shape, self.view.in_frame(corners))
        self.view.put_nuclei(self._frame, pixels, self.mode != "cut")


class NucleusDelete(Delete):
    help = "Click a nucleus to delete it. The cell and its other nuclei stay."

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        from scipy import ndimage

        view, shape, label = self.view, self.view.document.space_shape, self.view.label_at(pixel)
        if not label or (nuclei := view.result.pixels_of([label]).inside(view.result.nuclei)).empty:
            return
        corner, mask = nuclei.crop(shape)
        pieces, count = ndimage.label(mask)
        nuclei = Runs.of_box(pieces, corner, shape)
        clicked = 1 if count == 1 else nuclei.at(flat_indices(view.in_frame(np.array([pixel])), shape))[0]
        if not clicked:
            raise ValueError(f"This cell has {count} nuclei. Click the one to delete.")
        view.put_nuclei(view.frame, nuclei.select(nuclei.values == clicked), False)


NUCLEUS_TOOLS: dict[str | None, type[Tool]] = {None: Select, "delete": NucleusDelete, "brush": NucleusBrush}
NUCLEUS_TOOLS |= {"erase": NucleusEraser, "polygon": NucleusPolygon}
