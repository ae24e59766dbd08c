"""The Measure tab."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit
from napari.layers import Image, Labels
from napari.utils.theme import get_theme
from qtpy.QtCore import QStringListModel, Qt
from qtpy.QtWidgets import QCompleter

from ....core.arrays import Array
from ....measure import columns
from ....measure.filters import Keep
from ....measure.formulas import parse_formula
from ...layers.colours import is_value_layer
from ...layers.geometry import unwrapped
from ...layers.owner import is_result
from ...view import View
from ...work.tasks import JobGroup, report_error
from ..controls import (
    Fold,
    LayerChoice,
    TickMenu,
    ViewPanel,
    button,
    form,
    quietly,
    reported,
    row,
    when_destroyed,
)
from .measuring import Measuring, ResultSubject, Subject, is_one_image
from .outputs import Outputs
from .ranges import Colouring, Ranges, Removable
from .table import TableWindow


class FormulaEdit(LineEdit):
    """A line for a new column. It completes the names of the others."""

    value: Any

    def __init__(self, add: Callable[[str], None]) -> None:
        super().__init__(
            tooltip="Type a name and an expression, and press Enter. Use + - * / **, sqrt, log, min, max."
        )
        self._add, self._names = add, QStringListModel(self.native)
        self.completer = QCompleter(self._names, self.native)
        self.completer.setWidget(self.native)
        self.completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self.completer.activated[str].connect(self._complete)
        self.native.setPlaceholderText("New column, as in radius = sqrt(area / pi)")
        self.native.textEdited.connect(self._suggest)
        self.native.returnPressed.connect(reported(self._entered))

    def offer(self, names: list[str]) -> None:
        if names != self._names.stringList():
            self._names.setStringList(names)

    def _word(self) -> str:
        """The start of a name before the cursor, on the right of the = sign."""
        typed = self.native.text()[: self.native.cursorPosition()].partition("=")[2]
        return re.split(r"\W", typed)[-1]

    def _suggest(self) -> None:
        self.completer.setCompletionPrefix(word := self._word())
        if word[:1].isalpha() and word not in self._names.stringList():
            self.completer.complete()
        else:
            self.completer.popup().hide()

    def _complete(self, name: str) -> None:
        self.native.cursorBackward(True, len(self._word()))
        self.native.insert(name if name.isidentifier() else f"`{name}`")

    def _entered(self) -> None:
        is_choosing = self.completer.popup().isVisible() and self.completer.popup().currentIndex().isValid()
        if self.value.strip() and not is_choosing:
            self._add(self.value)
            self.value = ""


OWN_IMAGE = "Its own image"
_UNLISTED = (*columns.DEFAULT, "volume", "index", "label", "num_pixels", "intensity_mean")


class MeasurePanel(ViewPanel):
    """It measures only while the tab, the table or the colours are in view."""

    def __init__(self, viewer: Any, jobs: JobGroup) -> None:
        self._viewer = viewer = unwrapped(viewer)
        self.measuring, self.colouring = Measuring(self._is_wanted), Colouring(viewer)
        self.window = TableWindow(viewer)
        self.outputs = outputs = Outputs(
            self.measuring, self.colouring, jobs, lambda: self.window.table.chosen
        )
        self.subject = LayerChoice(viewer, _is_users_labels, "The result", tooltip="The regions to measure.")
        self.images = TickMenu(
            self._image_options, [OWN_IMAGE], tooltip="The images that intensities come from."
        )
        self.columns = TickMenu(
            self._column_options, ["touches_edge"], text="Columns", tooltip="Tick more columns."
        )
        self.show_table = button(
            "Table", "Show a row for each region, under the canvas.", self._open_table, True
        )
        self.ranges = Ranges(
            self._delete_outside, lambda name: self._filter([k for k in self._keep if k.column != name])
        )
        self.formula = FormulaEdit(self._add_column)
        self.formulas = Removable("column", lambda name: self.measuring.set_column(name, None))
        self.within = LayerChoice(
            viewer,
            _is_users_labels,
            True,
            label="Inside",
            tooltip="Tell which object of this layer holds each region.",
        )
        self.more = Fold(
            "Parents, contacts and 3D",
            form(self.within),
            row(outputs.neighbours, outputs.surfaces, outputs.meshes),
        )
        super().__init__(
            row(self.subject, self.images),
            row(self.columns, self.show_table, outputs.table),
            self.formula,
            self.formulas,
            self.ranges,
            self.more,
        )
        self[0].native.layout().setStretch(0, 1)
        self[0].native.layout().setStretch(1, 1)
        self.native.layout().setStretch(4, 1000)
        self.native.layout().addStretch(1)
        self._images: dict[Any, str] = {}
        self.measuring.more = self.columns.chosen
        self.measuring.changed.connect(self._show)
        for signal in (self.subject.changed, self.images.ticked, self.within.changed):
            signal.connect(self._follow_choices)
        self.columns.ticked.connect(lambda: self.measuring.ask_for(self.columns.chosen))
        self.ranges.column.changed.connect(self._column_chosen)
        self.ranges.colour.changed.connect(self._show)
        self.ranges.histogram.shown.connect(self.measuring.update)
        self.ranges.range_chosen.connect(self._range_chosen)
        self.ranges.fill_holes.changed.connect(lambda _: self._filter(self._keep))
        self.window.visibility_changed.connect(self._table_toggled)
        viewer.layers.events.removed.connect(self._layer_removed)
        when_destroyed(self, self._let_go)
        self.set_view(None)

    def set_view(self, view: View | None) -> None:
        is_new = view is None or view is not self._view
        super().set_view(view)
        self.enabled = True
        if is_new:
            self._follow_choices()

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [(view.marks_changed, self._work_changed), (view.tree_changed, self._follow_image)]

    def batch_properties(self) -> tuple[str, ...]:
        return tuple(self.measuring.properties)

    def _work_changed(self) -> None:
        if self._is_wanted():  # a hidden tab must not slow the slider
            self._show_filters()

    def _is_wanted(self) -> bool:
        return self.native.isVisible() or self.window.is_open or self.ranges.colour.value

    def _subject(self) -> Subject | None:
        if self.subject.value is not None:
            return Subject(self._viewer, self.subject.value)
        return None if self._view is None else ResultSubject(self._view)

    def _image_options(self) -> list[tuple[str, Any]]:
        layers = [
            each for each in reversed(self._viewer.layers) if isinstance(each, Image) and not is_result(each)
        ]
        if not isinstance(subject := self._subject(), ResultSubject) or not subject.has_image:
            return [(layer.name, layer) for layer in layers]
        others = [layer for layer in layers if not is_one_image(layer, subject.view.image_layer)]
        return [(OWN_IMAGE, OWN_IMAGE), *((layer.name, layer) for layer in others)]

    def _column_options(self) -> list[tuple[str, str]]:
        ndim = 2 if (subject := self._subject()) is None else len(subject.axes.space)
        return [
            (name, name) for name in columns.PROPERTIES if name not in _UNLISTED and columns.fits(name, ndim)
        ]

    def _ticked_images(self) -> dict[Any, str]:
        return {thing: title for title, thing in self._image_options() if thing in self.images.chosen}

    def _follow_choices(self, *_: object) -> None:
        subject, self._images = self._subject(), self._ticked_images()
        self.images.text = ", ".join(self._images.values()).replace("&", "&&") or "No image"
        layers = [thing for thing in self._images if thing is not OWN_IMAGE]
        self.window.follow(subject)
        self.measuring.follow(subject, OWN_IMAGE in self._images, layers, self.within.value)

    def _follow_image(self) -> None:
        """A new build may have an image where the last had a contour map."""
        if self._ticked_images() != self._images:
            self._follow_choices()

    def _layer_removed(self, event: Any) -> None:
        if event.value in self.images.chosen:
            self.images.tick(event.value, False)
        elif self.colouring.shown is not None and event.value is self.colouring.shown.layer:
            self.ranges.colour.value = False

    def _column_chosen(self, column: str) -> None:
        self.measuring.column = column
        self.ranges.show_ends((None, None))
        self.measuring.update()

    def _add_column(self, text: str) -> None:
        formula = parse_formula(text)
        self.measuring.set_column(formula.name, formula.expression)
        self._column_chosen(formula.name)

    def _show(self, *_: object) -> None:
        subject, measured, limits = self.measuring.subject, self.measuring.measured, None
        self.window.show(measured)
        if subject is None or not self.ranges.colour.value:
            self.colouring.stop()
        elif measured is None:
            self.colouring.blank(subject.layer)
        else:
            limits = self.colouring.show(subject.layer, measured)
        self.ranges.histogram.set_text_colour(get_theme(self._viewer.theme).text.as_hex())
        self.ranges.show_column(measured, self.measuring.column, limits)
        self.formula.offer([] if measured is None else measured.offered)
        is_solid = subject is not None and len(subject.axes.space) == 3
        self.outputs.surfaces.enabled = self.outputs.meshes.enabled = is_solid
        self._show_filters()

    @property
    def _keep(self) -> Sequence[Keep]:
        return self.measuring.subject.work.keep if self.measuring.subject else ()

    @property
    def _is_live(self) -> bool:
        """Whether the plotted column is one that the result itself can be filtered by."""
        is_foreign = self.measuring.is_foreign(self.ranges.column.value or "")
        return isinstance(self.measuring.subject, ResultSubject) and not is_foreign

    def _show_filters(self) -> None:
        ranges, keep = self.ranges, self._keep
        measured, subject = self.measuring.measured, self.measuring.subject
        ranges.show_filters(keep)
        self.formulas.show_lines({name: str(each) for name, each in self.measuring.formulas.items()})
        with quietly(ranges.fill_holes):
            ranges.fill_holes.value = subject is not None and subject.work.fill_holes
        ranges.fill_holes.visible = self._is_live
        ranges.delete.visible = subject is not None and not self._is_live
        if self._is_live and not ranges.is_dragging:
            own = [(each.low, each.high) for each in keep if each.column == ranges.column.value]
            ranges.show_ends(own[0] if own else (None, None))
        if measured is None:
            waiting = "Measuring…" if subject else "Segment an image, or choose a labels layer."
            ranges.status.value = self.measuring.problem or waiting
        else:
            count, others = len(measured.table), 0 if self._is_live else len(self._outside())
            text = f"{count:,} of {len(measured.values):,} regions kept" if keep else f"{count:,} regions"
            ranges.status.value = f"{text}, {others:,} outside the range" if others else text

    def _range_chosen(self, goes_on: bool) -> None:
        column, ends = self.ranges.column.value, self.ranges.ends
        if column is None or not self._is_live:
            self._show_filters()
            return
        keep = list(self._keep)
        place = next((place for place, each in enumerate(keep) if each.column == column), len(keep))
        keep[place : place + 1] = [Keep(column, *ends)] if ends != (None, None) else []
        self._filter(keep, stroke=True)
        if not goes_on:
            self.view.annotations.end_step()

    def _filter(self, keep: Sequence[Keep], stroke: bool = False) -> None:
        try:
            self.view.editor.filter(keep, self.ranges.fill_holes.value, stroke)
        except ValueError as error:
            report_error(error)
            self._show_filters()

    def _outside(self) -> Array:
        if (measured := self.measuring.measured) is None or self.ranges.ends == (None, None):
            return np.empty(0, np.int64)
        passes = Keep("index", *self.ranges.ends).passes(measured.table[measured.column].to_numpy())
        return measured.table["index"].to_numpy()[~passes]

    def _delete_outside(self) -> None:
        if self.measuring.subject is None or not len(ids := self._outside()):
            raise ValueError("No region is outside the range. Drag the ends of the histogram first.")
        self.measuring.subject.delete(ids)

    def _open_table(self) -> None:
        self.window.open(self.show_table.native.isChecked())

    def _table_toggled(self) -> None:
        self.show_table.native.setChecked(self.window.is_open)
        self.measuring.update()

    def _let_go(self) -> None:
        """The Qt widgets are gone, so only Python objects may be touched."""
        self.measuring.stop()
        self._viewer.layers.events.removed.disconnect(self._layer_removed)
        self.window.close()
        self.colouring.stop()


def _is_users_labels(layer: Any) -> bool:
    return isinstance(layer, Labels) and not is_result(layer) and not is_value_layer(layer)
