"""The tool that measures one typical cell."""

import numpy as np
from psygnal import Signal

from ...core.arrays import Array
from .tool import Tool, line_lit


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
