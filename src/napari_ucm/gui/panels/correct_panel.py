"""Mend single regions, because no one threshold is right everywhere."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..tools.pointer import Tool
from ..view import View
from .controls import button, note, row
from .panel import ViewPanel

TOOLS: dict[Tool, tuple[str, str]] = {
    "split": ("Split", "Click a region to split it into its two children."),
    "merge": ("Merge", "Drag across regions to merge them."),
    "cut": ("Cut", "Draw a line across a region to split it there."),
    "release": ("Release", "Click a corrected region to hand it back to the slider."),
}
IDLE_HELP = "Pick a tool. Corrected regions stay as they are while the slider moves the rest."


class CorrectPanel(ViewPanel):
    def __init__(self) -> None:
        self.tools = {
            tool: button(title, text, partial(self._toggle, tool), checkable=True)
            for tool, (title, text) in TOOLS.items()
        }
        self.help = note(IDLE_HELP)
        self.undo = button(
            "Undo", "Ctrl+Z. One history covers strokes and corrections.", lambda: self.view.undo()
        )
        self.redo = button("Redo", "Ctrl+Shift+Z", lambda: self.view.redo())
        self.clear_all = button(
            "Clear", "Remove all corrections. This can be undone.", lambda: self.view.clear("corrected")
        )
        super().__init__(row(*self.tools.values()), self.help, row(self.undo, self.redo, self.clear_all))

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [(view.pointer.tool_changed, self._show_tool)]

    def _toggle(self, tool: Tool) -> None:
        self._show_tool()  # as it stays, if the tool is refused
        self.view.pointer.tool = None if self.view.pointer.tool == tool else tool
        self.view.show_only_regions()

    def _show_tool(self) -> None:
        current = self.view.pointer.tool
        for tool, control in self.tools.items():
            control.native.setChecked(tool == current)
        self.help.value = f"{TOOLS[current][1]} Ctrl+Z: undo." if current in TOOLS else IDLE_HELP
