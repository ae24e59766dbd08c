"""What a mouse tool is, and those that work on whole regions: to edit, measure and link them."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from psygnal import Signal

from ...core.arrays import Array
from ...core.runs import NO_RUNS, Runs
from ...editing.corrections import flat_indices, line_through
from ...hierarchy.labelling import Labelling
from ...tracking.tracks import Anchor, anchored_at, is_movie
from ..layers.owner import LayerOwner

Pixel = tuple[int, ...]
Keys = dict[str, Callable[[], object]]  # by names such as "S", "[", "Enter", "Esc", "Del" and "Ctrl+Z"


class Tool:
    """Turns gestures into edits. Pixels and paths are positions in the labels of all frames.

    A ValueError from any hook is shown as a message.
    """

    title: ClassVar[str]
    help: ClassVar[str]
    key: ClassVar[str] = ""  # a tool without one has no button in the tool bar
    drags: ClassVar[bool] = False  # in 2D, a drag goes to the tool and does not pan
    works_in_3d: ClassVar[bool] = False

    def __init__(self, view: LayerOwner) -> None:
        self.view = view

    @classmethod
    def suits(cls, view: LayerOwner) -> bool:
        """Whether the tool bar offers it."""
        return True

    def keys(self) -> Keys:
        """Asked for at each key press. They come before the dock's own."""
        return {}

    def start(self) -> None:
        """The tool is taken up, or a mouse button goes down with it."""
        self.view.overlay.add()

    @property
    def hint(self) -> str:
        """What to do next."""
        return self.help

    def finish(self) -> None:
        """The user leaves the tool or the image, so what is complete enough to be an edit becomes one."""

    def stop(self) -> None:
        """The tool is put down, or the view turns to another image."""

    def hover(self, pixel: Pixel | None) -> None:
        """Also called when the result has changed under the cursor. By default, lights up the region."""
        self.view.overlay.highlight(None if pixel is None else self.view.region_around(pixel))

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        """A press and a release of the left button, without a drag between them."""

    def right_click(self, pixel: Pixel) -> None:
        self.select(pixel)

    def drag(self, path: Array, modifiers: set[str]) -> None:
        """At the press of the left button, and at each move: the (n, axes) path so far."""

    def release(self, path: Array, modifiers: set[str]) -> None:
        """The end of a drag."""

    def wheel(self, steps: int) -> None:
        """With Shift held."""

    def select(self, pixel: Pixel) -> None:
        self.view.selected = self.view.label_at(pixel) or None
        self.view.tracking.pick(pixel)

    def deselect(self) -> None:
        self.view.selected = None

    def select_along(self, path: Array) -> None:
        """The region that holds most of a path."""
        labels, counts = np.unique(self.view.labels_at(line_through(path)), return_counts=True)
        self.view.selected = int(labels[(counts * (labels > 0)).argmax()]) or None


def line_lit(view: LayerOwner, path: Array) -> Labelling:
    """For `Overlay.highlight`: a path, as thick as an outline."""
    shape = view.document.space_shape
    nib = np.indices((view.overlay.thickness,) * len(shape)).reshape(len(shape), -1).T
    points = view.in_frame(line_through(path))[:, None] + nib
    return pixels_lit(view, Runs.of_pixels(np.unique(flat_indices(points.reshape(-1, len(shape)), shape)), 1))


def pixels_lit(view: LayerOwner, runs: Runs) -> Labelling:
    """For `Overlay.highlight`: exactly these pixels of the frame in view."""
    return Labelling(np.zeros(view.document.tree(view.frame).n_leaves + 1, np.uint8), runs.with_value(1))


class Select(Tool):
    title, key, works_in_3d = "Select", "Esc", True
    help = "Click a region to select it. Del deletes it, and a class's key gives it that class."

    def hover(self, pixel: Pixel | None) -> None:
        """The panels light up regions meanwhile."""

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        if self.view.regions_layer.visible:
            self.select(pixel)


class Split(Tool):
    title, key, works_in_3d = "Split", "S", True
    help = "Click a region to split it into its two children."

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        self.view.split(pixel)
        self.select(pixel)


class Delete(Tool):
    title, key, works_in_3d = "Delete", "D", True
    help = "Click a region, such as the background, to make it 0."

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        self.view.delete(pixel)
        self.view.selected = None


class Release(Tool):
    title, key, works_in_3d = "Release", "R", True
    help = "Click an object, or a deleted region, to hand it back to the slider or the seeds."

    def hover(self, pixel: Pixel | None) -> None:
        view, lit = self.view, None
        if pixel is not None:
            runs = view.annotations.get(view.frame, "objects")
            key = runs.at(flat_indices(view.in_frame(np.array([pixel])), view.document.space_shape))
            lit = pixels_lit(view, runs.select(runs.values == key))
        view.overlay.highlight(lit)

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        self.view.release(pixel)
        self.select(pixel)


class Merge(Tool):
    title, key = "Merge", "J"
    help = "Drag across regions to merge them, or click one and then the next."
    drags = works_in_3d = True
    _first: Pixel | None = None

    def keys(self) -> Keys:
        return {} if self._waiting is None else {"Esc": self.stop}

    def stop(self) -> None:
        self._first = None

    def right_click(self, pixel: Pixel) -> None:
        self.stop()

    def hover(self, pixel: Pixel | None) -> None:
        pixels = [each for each in (self._waiting, pixel) if each is not None]
        self.view.overlay.highlight(self._regions_at(np.array(pixels)) if pixels else None)

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        first, self._first = self._waiting, None
        if first is None:
            self._first = pixel
        else:
            self.view.merge([first, pixel])
            self.select(pixel)

    def drag(self, path: Array, modifiers: set[str]) -> None:
        if len(path) > 1:
            self.view.overlay.highlight(self._regions_at(line_through(path)))

    def release(self, path: Array, modifiers: set[str]) -> None:
        self._first = None
        self.view.merge(line_through(path))
        self.select_along(path)

    @property
    def _waiting(self) -> Pixel | None:
        """The first of two clicks, while its frame is in view."""
        axes, first = self.view.document.frame_axes, self._first
        return first if first is not None and tuple(first[axis] for axis in axes) == self.view.frame else None

    def _regions_at(self, points: Array) -> Labelling:
        return self.view.result.labelling.selection(np.setdiff1d(self.view.labels_at(points), [0]))


class Cut(Tool):
    title, key, drags = "Cut", "C", True
    help = "Draw a line across a region to split it there."

    def drag(self, path: Array, modifiers: set[str]) -> None:
        self.view.overlay.highlight(line_lit(self.view, path))

    def release(self, path: Array, modifiers: set[str]) -> None:
        self.view.split_along(path)
        self.select_along(path)


class CellSize(Tool):
    title, drags = "Cell size", True
    help = "Drag across one typical cell, from edge to edge. Esc cancels."
    measured = Signal(float)  # in pixels of the finest axis

    def hover(self, pixel: object) -> None:
        """The regions are of the wrong size, so none is lit."""

    def drag(self, path: Array, modifiers: set[str]) -> None:
        self.view.overlay.highlight(line_lit(self.view, path[[0, -1]]))

    def release(self, path: Array, modifiers: set[str]) -> None:
        (start, end), spacing = self.view.in_frame(path[[0, -1]]), np.array(self.view.result.tree.spacing)
        self.view.pointer.tool = None
        self.measured.emit(float(np.linalg.norm((end - start) * spacing) / spacing.min()))


class Link(Tool):
    """The cells that were clicked so far stay lit in the other frames."""

    title, key, works_in_3d = "Link", "L", True
    help = "Click a cell, go to another frame, and click it there."
    steps: Sequence[str] = "click a cell.", "go to another frame, and click it there."
    _pixels: Sequence[Pixel] = ()

    @classmethod
    def suits(cls, view: LayerOwner) -> bool:
        return view.annotations.tracking is not None and is_movie(view.document.axes)

    @property
    def hint(self) -> str:
        done = len(self._pixels)
        return f"Step {done + 1} of {len(self.steps)}: {self.steps[done]}" if self.steps[1:] else self.help

    def keys(self) -> Keys:
        return {"Esc": self.stop} if self._pixels else {}

    def stop(self) -> None:
        self._keep([])
        self.view.overlay.highlight(None)

    def _keep(self, pixels: Sequence[Pixel]) -> None:
        self._pixels = pixels
        self.view.pointer.tool_changed.emit()

    def hover(self, pixel: Pixel | None) -> None:
        tracks = self.view.tracking.tracks
        cells = [tracks.object_at(each) for each in self._pixels or filter(None, [pixel])] if tracks else []
        lit = NO_RUNS
        for cell in cells:
            lit = lit.covered(tracks.pixels_of(cell)) if tracks and cell >= 0 else lit
        self.view.overlay.highlight(None if lit.empty else pixels_lit(self.view, lit))

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        view, pixels = self.view, self._pixels
        self.select(pixel)
        if view.tracking.cell < 0:
            return
        pixels = [*pixels, pixel] if pixels and pixel[0] != pixels[0][0] else [pixel]
        self._keep(pixels if len(pixels) < len(self.steps) else [])
        if not self._pixels:
            with view.annotations.step():
                self.mark(*pixels)

    def mark(self, *pixels: Pixel) -> None:
        """The cell's earlier links of the user's go, or a second one would make a division."""
        work, tracks, shape = self.view.annotations, self.view.tracking.tracks, self.view.document.space_shape

        def is_replaced(past: Anchor | None, later: Anchor) -> bool:
            position = past and past != later and past[0] == min(pixels)[0] and anchored_at(past, shape)
            return bool(position and tracks and tracks.object_at(position) == tracks.object_at(min(pixels)))

        work.change(links=tuple(link for link in work.links if not is_replaced(*link)))
        for other in pixels[1:]:
            self.view.link(pixels[0], other)


class Divide(Link):
    title, key = "Divide", ""
    steps = "click the mother.", "go to the next frame, and click one daughter.", "click the other daughter."
    help = "Click the mother, go to the next frame, and click both daughters."

    def mark(self, *pixels: Pixel) -> None:
        if min(pixels)[0] < pixels[0][0]:
            raise ValueError("The mother comes first, and the daughters in a later frame.")
        super().mark(*pixels)


class Unlink(Link):
    title, key, steps = "Unlink", "", ("click a cell.",)
    help = "Click a cell to cut it from its past. It then starts a track."

    def mark(self, *pixels: Pixel) -> None:
        self.view.unlink(*pixels)
