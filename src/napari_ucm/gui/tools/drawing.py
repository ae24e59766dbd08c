"""The tools that draw exact pixels: the brush, the eraser and the polygon."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array
from ...core.runs import NO_RUNS, Runs
from ...editing.corrections import flat_indices
from .regions import pixels_lit
from .tool import Pixel, Tool

if TYPE_CHECKING:
    from ..view import View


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
    grid = np.ogrid[tuple(map(slice, low, high))]
    rows, columns = (grid[axis] - start[axis] for axis in plane)
    down, across = (stop - start)[plane]
    along = ((rows * down + columns * across) / max(down**2 + across**2, 1e-12)).clip(0, 1)
    return Runs.of_box((rows - along * down) ** 2 + (columns - along * across) ** 2 <= radius**2, low, shape)


class Brush(Tool):
    title, drags = "Brush", True
    help = (
        "Start inside a region to extend it. Start on empty ground, or with Shift, for a new object. "
        "[ and ]: size."
    )

    def __init__(self, view: "View") -> None:
        super().__init__(view)
        self._label: int | None = None  # while a stroke is under way
        self._names: dict[int, str] = {}

    def keys(self) -> dict[str, Callable[[], None]]:
        return {"]": lambda: self.wheel(1), "[": lambda: self.wheel(-1)}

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
        view = self.view
        if len(path) == 1 or self._label is None:
            view.annotations.end_step()
            self._label = self.label_for(path[0], modifiers)
            view.overlay.highlight(None)
        view.editor.put(view.frame, self._pixels(path[-2:]).with_value(self._label), self._names, stroke=True)

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        self.stop()

    def release(self, path: Array, modifiers: set[str]) -> None:
        self.stop()

    def label_for(self, point: Array, modifiers: set[str]) -> int:
        view, result = self.view, self.view.result
        under = result.labelling.at(result.tree, flat_indices(view.in_frame(point[None]), result.tree.shape))
        if under.any() and "Shift" not in modifiers:
            self._names = {}
            return int(under[0])
        label = int(view.editor.free_ids(view.frame)[0])
        self._names = {label: view.current_class} if view.current_class else {}
        return label

    def _pixels(self, ends: Array) -> Runs:
        view, document = self.view, self.view.document
        shown = np.zeros(view.viewer.dims.ndim, bool)
        shown[list(view.viewer.dims.displayed)] = True
        plane = np.flatnonzero(view.in_frame(shown[-len(document.shape) :])).tolist()
        if len(plane) != 2:
            raise ValueError("The brush paints on a plane of space. Turn the view back to one.")
        start, stop = view.in_frame(ends[[0, -1]])
        return stroke_pixels(start, stop, plane, view.pointer.brush_size, document.space_shape)


class Eraser(Brush):
    title, help = "Erase", "Pixels that you pass over become 0. [ and ]: size."

    def label_for(self, point: Array, modifiers: set[str]) -> int:
        return 0
