"""Mend single regions, because no one threshold is right everywhere."""

from collections.abc import Callable
from functools import partial
from typing import Any

from magicgui.widgets import SpinBox

from ..tools.brush import Brush
from ..tools.pointer import TOOLS
from ..view import View
from .controls import button, form, note, quietly, row
from .panel import ViewPanel
from .pick_options import PickOptions

ROWS = ("split", "merge", "cut", "delete"), ("pick", "brush", "erase", "release")
IDLE_HELP = "Edited regions become objects, outlined in white. The slider leaves them as they are."


class EditPanel(ViewPanel):
    def __init__(self) -> None:
        self.tools = {
            name: button(tool.title, tool.help, partial(self._toggle, name), checkable=True)
            for name, tool in TOOLS.items()
            if any(name in names for names in ROWS)
        }
        self.help = note(IDLE_HELP)
        self.brush_size = SpinBox(label="Size", min=1, max=2000, step=1, tooltip="The diameter, in pixels.")
        self._brush_row, self.pick_options = form(self.brush_size), PickOptions()
        self.undo = button(
            "Undo", "Ctrl+Z. One history covers pixels, classes and filters.", lambda: self.view.undo()
        )
        self.redo = button("Redo", "Ctrl+Shift+Z", lambda: self.view.redo())
        self.clear_all = button(
            "Clear",
            "Release all objects that are not locked. This can be undone.",
            lambda: self.view.clear("objects"),
        )
        rows = (row(*(self.tools[name] for name in names if name in self.tools)) for names in ROWS)
        super().__init__(
            *rows, self.help, self._brush_row, self.pick_options, row(self.undo, self.redo, self.clear_all)
        )
        self._brush_row.visible = self.pick_options.visible = False
        self.brush_size.changed.connect(lambda size: setattr(self.view.pointer, "brush_size", size))

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [(view.pointer.tool_changed, self._show_tool), (view.marks_changed, self._show_history)]

    def _toggle(self, name: str) -> None:
        self._show_tool()  # as it stays, if the tool is refused
        self.view.pointer.tool = None if self.view.pointer.tool == name else name

    def _show_tool(self) -> None:
        pointer = self.view.pointer
        for name, control in self.tools.items():
            control.native.setChecked(name == pointer.tool)
        self.help.value = TOOLS[pointer.tool].help if pointer.tool in self.tools else IDLE_HELP
        self._brush_row.visible = isinstance(pointer.active, Brush)
        self.pick_options.visible = pointer.tool == "pick"
        with quietly(self.brush_size):
            self.brush_size.value = min(pointer.brush_size, self.brush_size.max)

    def _show_history(self) -> None:
        work = self.view.annotations
        self.undo.enabled, self.redo.enabled = bool(work.done), bool(work.undone)
        self.clear_all.enabled = work.has("objects", "shelved")
