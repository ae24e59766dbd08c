"""The tools that work on whole regions."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array
from ...core.runs import Runs
from ...editing.corrections import flat_indices, line_through, node_levels
from ...hierarchy.labelling import Labelling
from .tool import Pixel, Tool

if TYPE_CHECKING:
    from ..view import View

GROW_KEY, SHRINK_KEY = ".", ","


class Split(Tool):
    title, help, works_in_3d = "Split", "Click a region to split it into its two children.", True

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        if button == 1:
            self.view.editor.split(pixel)


class Delete(Tool):
    title, help, works_in_3d = "Delete", "Click a region, such as the background, to make it 0.", True

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        if button == 1:
            self.view.editor.delete(pixel)


class Release(Tool):
    title, help = (
        "Release",
        "Click an object, or a deleted region, to hand it back to the slider or the seeds.",
    )
    works_in_3d = True

    def hover(self, pixel: Pixel | None) -> None:
        view, lit = self.view, None
        if pixel is not None:
            runs = view.annotations.get(view.frame, "objects")
            key = runs.at(flat_indices(view.in_frame(np.array([pixel])), view.document.space_shape))
            lit = pixels_lit(view, runs.select(runs.values == key))
        view.overlay.highlight(lit)

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        if button == 1:
            self.view.editor.release(pixel)


class Merge(Tool):
    title, help = "Merge", "Drag across regions to merge them, or click one and then the next."
    drags = works_in_3d = True

    def __init__(self, view: "View") -> None:
        super().__init__(view)
        self._first: Pixel | None = None

    def keys(self) -> dict[str, Callable[[], None]]:
        return {"Escape": self.stop}

    def stop(self) -> None:
        self._first = None

    def hover(self, pixel: Pixel | None) -> None:
        pixels = [each for each in (self._waiting, pixel) if each is not None]
        self.view.overlay.highlight(self._regions_at(np.array(pixels)) if pixels else None)

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        first, self._first = self._waiting, None
        if button == 1 and first is None:
            self._first = pixel
        elif button == 1 and first is not None:
            self.view.editor.merge([first, pixel])

    def drag(self, path: Array, modifiers: set[str]) -> None:
        if len(path) > 1:
            self.view.overlay.highlight(self._regions_at(line_through(path)))

    def release(self, path: Array, modifiers: set[str]) -> None:
        self._first = None
        self.view.editor.merge(line_through(path))

    @property
    def _waiting(self) -> Pixel | None:
        """The first of two clicks, while its frame is in view."""
        axes, first = self.view.document.frame_axes, self._first
        return first if first is not None and tuple(first[axis] for axis in axes) == self.view.frame else None

    def _regions_at(self, points: Array) -> Labelling:
        result = self.view.result
        touched = result.labelling.at(
            result.tree, flat_indices(self.view.in_frame(points), result.tree.shape)
        )
        return result.labelling.selection(np.setdiff1d(touched, [0]))


class Cut(Tool):
    title, help, drags = "Cut", "Draw a line across a region to split it there.", True

    def drag(self, path: Array, modifiers: set[str]) -> None:
        self.view.overlay.highlight(line_lit(self.view, path))

    def release(self, path: Array, modifiers: set[str]) -> None:
        self.view.editor.split_along(path)


class Assign(Tool):
    title = "Click regions"
    help = (
        "Click a region to give it the label. Grow and shrink it with Shift+wheel, "
        f"or the keys [{GROW_KEY}] and [{SHRINK_KEY}]. M: new label."
    )

    def __init__(self, view: "View") -> None:
        super().__init__(view)
        self.steps = 0

    def keys(self) -> dict[str, Callable[[], None]]:
        return {
            GROW_KEY: lambda: self.wheel(1),
            SHRINK_KEY: lambda: self.wheel(-1),
            "M": self.view.seeding.new_label,
        }

    def hover(self, pixel: Pixel | None) -> None:
        editor = self.view.editor
        self.view.overlay.highlight(
            None if pixel is None else editor.region_around(pixel, self.steps, of_cut=True)
        )

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        if button == 1:
            steps, self.steps = self.steps, 0  # the next region starts afresh
            self.view.editor.assign(pixel, self.view.seeding.label, steps)

    def wheel(self, steps: int) -> None:
        view, pixel = self.view, self.view.pointer.pixel
        if pixel is not None:
            tree, work = view.document.tree(view.frame), view.annotations
            levels = node_levels(tree, tree.leaf_at(view.in_frame(np.array(pixel))))
            below = int((levels >= tree.count(work.threshold, work.regions)).sum()) - 1
            self.steps = int(np.clip(self.steps + steps, -below, len(levels) - 1 - below))
            self.hover(pixel)


def line_lit(view: "View", path: Array) -> Labelling:
    """For `Overlay.highlight`: a path, as thick as an outline."""
    shape = view.document.space_shape
    nib = np.indices((view.overlay.thickness,) * len(shape)).reshape(len(shape), -1).T
    points = view.in_frame(line_through(path))[:, None] + nib
    return pixels_lit(view, Runs.of_pixels(np.unique(flat_indices(points.reshape(-1, len(shape)), shape)), 1))


def pixels_lit(view: "View", runs: Runs) -> Labelling:
    """For `Overlay.highlight`: exactly these pixels of the frame in view."""
    return Labelling(np.zeros(view.document.tree(view.frame).n_leaves + 1, np.uint8), runs.with_value(1))
