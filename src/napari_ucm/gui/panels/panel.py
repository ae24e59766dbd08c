"""What the parts of the dock have in common."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import Container, Widget

from ..view import View


class ViewPanel(Container):
    """Controls for whichever view is current. Disabled while there is none."""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__(widgets=widgets, labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self._view: View | None = None
        self._links: list[tuple[Any, Callable[[], None]]] = []
        self.enabled = False

    @property
    def view(self) -> View:
        if self._view is None:
            raise ValueError("Segment an image first.")
        return self._view

    def set_view(self, view: View | None) -> None:
        self.unlink()
        self._view, self.enabled = view, view is not None
        self._links = [] if view is None else self.links(view)
        for signal, slot in self._links:
            signal.connect(slot)
        for slot in dict.fromkeys(slot for _, slot in self._links):
            slot()

    def unlink(self) -> None:
        for signal, slot in self._links:
            signal.disconnect(slot)
        self._view, self._links = None, []

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        """The view's signals, each with the method that shows the new state."""
        return []
