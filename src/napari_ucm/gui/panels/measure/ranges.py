"""The filter controls: a column, its histogram, and the range to keep."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit
from psygnal import Signal

from ....measure.filters import Keep
from ...work.tasks import debounced, report_error
from ..controls import button, column, narrow, note, quietly, row
from .histogram import Histogram
from .measuring import Measured

Ends = tuple[float | None, float | None]


def _in_words(keep: Keep) -> str:
    low, high = (None if end is None else f"{end:.12g}" for end in (keep.low, keep.high))
    if low is None or high is None:
        return f"Keep {keep.column} " + (f"≥ {low}" if low else f"≤ {high}" if high else "not missing")
    return f"Keep {keep.column} " + (f"= {low}" if low == high else f"from {low} to {high}")


class Ranges(Container):
    """Shows what it is given, and tells what the user wants. The filters themselves are the result's."""

    range_chosen = Signal(bool)  # whether a drag goes on
    filter_removed = Signal(str)

    def __init__(self, delete_outside: Callable[[], None]) -> None:
        self._names: list[str] = []
        self.ends: Ends = (None, None)
        self.column = narrow(
            ComboBox(choices=lambda _: self._names, tooltip="The column to plot and filter by.")
        )
        self.colour = CheckBox(
            text="Colour", tooltip="Colour the regions by this column. The bars are the legend."
        )
        self.histogram = Histogram()
        self.histogram.setToolTip("Drag the ends to keep only the regions between them.")
        self.low, self.high = (
            LineEdit(tooltip="Ends are included. Leave one empty to open it.") for _ in range(2)
        )
        for box, word in ((self.low, "from"), (self.high, "to")):
            box.native.setPlaceholderText(word)
            box.native.editingFinished.connect(self._typed)
        self.fill_holes = CheckBox(
            text="Fill holes", tooltip="Give each region the background that it encloses."
        )
        self.delete = button(
            "Delete others",
            "Delete the regions outside the range. Only the result's own columns make live filters.",
            delete_outside,
        )
        self.filters, self.status = column(), note()
        widgets = [row(self.column, self.colour), row(self.low, self.high, self.fill_holes, self.delete)]
        super().__init__(widgets=[*widgets, self.filters, self.status], labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.native.layout().insertWidget(1, self.histogram, 1)
        self.delete.visible = False
        self._shown: list[Keep] = []
        self.is_dragging = False
        # Moves that pile up while the canvas redraws count as one.
        self._after_move = debounced(lambda: self.range_chosen.emit(True), 0)
        self.histogram.dragged.connect(self._dragged)
        self.histogram.released.connect(self._released)

    def show_column(self, measured: Measured | None, wanted: str, limits: tuple[float, float] | None) -> None:
        """`wanted` is the user's column, whose values may be yet to come."""
        names = [] if measured is None else measured.offered
        with quietly(self.column):
            if names != self._names:
                self._names = names
                self.column.reset_choices()
            if measured is not None:
                self.column.value = wanted if wanted in names else measured.column
        self.histogram.show_values(np.empty(0) if measured is None else measured.values, limits)
        self.show_ends(self.ends)

    def show_ends(self, ends: Ends) -> None:
        self.ends = ends
        self.histogram.show_range(*ends, enabled=bool(self._names))
        for box, end in zip((self.low, self.high), ends, strict=True):
            if not box.native.isModified():
                box.native.setText("" if end is None else f"{end:.12g}")

    def show_filters(self, keep: Sequence[Keep]) -> None:
        """A row for each, which stays while its range is dragged."""
        if [each.column for each in keep] != [each.column for each in self._shown]:
            for old in list(self.filters):
                self.filters.remove(old)
                old.native.deleteLater()
            self.filters.extend([self._filter_row(each.column) for each in keep])
        self._shown = list(keep)
        for line, each in zip(self.filters, keep, strict=True):
            line[0].value = _in_words(each)
        self.filters.visible = bool(keep)

    def _filter_row(self, name: str) -> Any:
        remove = button("×", "Remove this filter.", lambda: self.filter_removed.emit(name))
        remove.native.setFixedSize(22, 18)
        return row(note(), remove)

    def _dragged(self, low: float | None, high: float | None) -> None:
        self.is_dragging = True
        self.show_ends((low, high))
        self._after_move.start()

    def _released(self) -> None:
        self._after_move.stop()
        self.is_dragging = False
        self.range_chosen.emit(False)

    def _typed(self) -> None:
        boxes = self.low.native, self.high.native
        if not any(box.isModified() for box in boxes):
            return
        texts = [box.text().strip() for box in boxes]
        for box in boxes:
            box.setModified(False)
        try:
            typed = Keep.parse(f"pixels={texts[0]}:{texts[1]}")
        except ValueError:
            report_error(
                ValueError("A range is two numbers such as 0.5, the lower first. Either may be empty.")
            )
            self.show_ends(self.ends)
            return
        self.show_ends((typed.low, typed.high))
        self.range_chosen.emit(False)
