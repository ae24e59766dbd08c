"""The tools that draw exact pixels: the brush, the eraser and the polygon."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array
from ...core.runs import NO_RUNS, Runs
from ...editing.corrections import line_through
from .tool import Keys, Pixel, Tool, pixels_lit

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


def plane_in_view(view: "View") -> list[int]:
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
    help = (
        "Extends the selected object, or the region that you start in. Empty ground or Shift: a new object."
    )

    def __init__(self, view: "View") -> None:
        super().__init__(view)
        self._label: int | None = None  # while a stroke is under way
        self._names: dict[int, str] = {}
        self._target: int | None = None  # the selected object, until the stroke reaches it
        self._mended: int | None = None  # selected only because the last stroke started in it
        self._last_step: object = None

    def keys(self) -> Keys:
        deselect = partial(setattr, self.view, "selected", None)
        return {"]": lambda: self.wheel(1), "[": lambda: self.wheel(-1), "Enter": deselect}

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
            self._target = None if "Shift" in modifiers else view.selected
            self._last_step = work.done[-1] if work.done else None
            self._begin(path[:1], modifiers)
            view.overlay.highlight(None)
        with work.at_once():
            if self._target is not None and self._reaches(recent, self._target):
                if work.done and work.done[-1] is not self._last_step:
                    work.undo()
                self._keep_to(self._target)
                self._target, recent = None, path
            self._put(self._pixels(recent))

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        self.release(np.array([pixel]), modifiers) if button == 1 else self.select(pixel)

    def release(self, path: Array, modifiers: set[str]) -> None:
        if self._label and self._label in self.view.result.ids:
            self.view.selected = self._label
        self.stop()

    def _begin(self, start: Array, modifiers: set[str]) -> None:
        view, under = self.view, int(self.labels_at(start).max(initial=0))
        if under and "Shift" not in modifiers:
            if self._target == self._mended:  # two neighbours are being mended in turn
                self._target = None
            self._label, self._names = under, {}
            self._mended = self._mended if under == view.selected else under
        else:
            self._label = int(view.editor.free_ids(view.frame)[0])
            self._names = {self._label: view.current_class} if view.current_class else {}

    def _reaches(self, path: Array, label: int) -> bool:
        return label in self.labels_at(line_through(path))

    def _keep_to(self, label: int) -> None:
        self._label, self._names = label, {}

    def _put(self, pixels: Runs) -> None:
        self.view.editor.put(self.view.frame, pixels.with_value(self._label or 0), self._names, stroke=True)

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
        view, self._label = self.view, 0
        self._only: Runs | None = None
        if self._target is not None:
            self._selected = view.result.labelling.selection([self._target]).runs(view.result.tree)

    def _reaches(self, path: Array, label: int) -> bool:
        return not self._pixels(path).inside(self._selected).empty

    def _keep_to(self, label: int) -> None:
        self._only = self._selected

    def _put(self, pixels: Runs) -> None:
        super()._put(pixels if self._only is None else pixels.inside(self._only))
