"""What a mouse tool is, and the shapes that it lights up."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from ...core.arrays import Array
from ...core.runs import Runs
from ...editing.corrections import flat_indices, line_through
from ...hierarchy.labelling import Labelling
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

    def stop(self) -> None:
        """The tool is put down, or the view turns to another image."""

    def hover(self, pixel: Pixel | None) -> None:
        """Also called when the result has changed under the cursor. By default, lights up the region."""
        self.view.overlay.highlight(None if pixel is None else self.view.region_around(pixel))

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        """A press and a release without a drag between them. Button 1 is the left one, and 2 the right."""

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
