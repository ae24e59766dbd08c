"""What a mouse tool is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from ...core.arrays import Array

if TYPE_CHECKING:
    from ..view import View

Pixel = tuple[int, ...]


class Tool:
    """Turns gestures into edits. Pixels and paths are positions in the labels of all frames.

    A ValueError from any hook is shown as a message.
    """

    title: ClassVar[str]
    help: ClassVar[str]
    drags: ClassVar[bool] = False  # in 2D, a drag goes to the tool and does not pan
    works_in_3d: ClassVar[bool] = False

    def __init__(self, view: "View") -> None:
        self.view = view

    def keys(self) -> dict[str, Callable[[], None]]:
        """Bound while the tool is on."""
        return {}

    def stop(self) -> None:
        """The tool is put down, or the view turns to another image."""

    def hover(self, pixel: Pixel | None) -> None:
        """Also called when the result has changed under the cursor. By default, lights up the region."""
        self.view.overlay.highlight(None if pixel is None else self.view.editor.region_around(pixel))

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        """A press and a release without a drag between them. Button 1 is the left one, and 2 the right."""

    def drag(self, path: Array, modifiers: set[str]) -> None:
        """At the press of the left button, and at each move: the (n, axes) path so far."""

    def release(self, path: Array, modifiers: set[str]) -> None:
        """The end of a drag."""

    def wheel(self, steps: int) -> None:
        """With Shift held."""
