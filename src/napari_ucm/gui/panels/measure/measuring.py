"""Keeps the table of the frame in view up to date, in the background."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels
from psygnal import Signal

from ....core.arrays import Array
from ....core.progress import Progress, cancellable
from ....measure import columns
from ....measure.result import LabelFrame, Result
from ...layers.geometry import edit_events, transform_events
from ...work.tasks import Runner, debounced
from .beside import Beside
from .subjects import Subject

if TYPE_CHECKING:
    import pandas as pd


class Measured(NamedTuple):
    table: "pd.DataFrame"
    offered: list[str]  # the columns that can be plotted
    column: str
    values: Array  # of that column, also for the regions that filters drop
    place: dict[int, int]  # the frame, by axis of the layer
    spacing: tuple[float, ...]

    def centre_of(self, label: int) -> Array:
        """In the layer's pixels."""
        row = self.table.iloc[self.table["index"].searchsorted(label)]
        centre = (row.filter(regex="^centroid_[zyx]$").to_numpy(float) / self.spacing).tolist()
        for axis, position in sorted(self.place.items()):
            centre.insert(axis, position)
        return np.array(centre)


def possible(names: Sequence[str], found: LabelFrame) -> list[str]:
    """Intensities wait for an image to be chosen."""
    return [name for name in names if found.pixels.channels or not columns.needs_image(name)]


class Measuring:
    """`measured` is None until there is a table, and `problem` then says if none can be made."""

    changed = Signal()

    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        self.subject: Subject | None = None
        self.measured: Measured | None = None
        self.problem, self.column, self.more = "", "", list[str]()
        self._is_wanted, self._runner = is_wanted, Runner()
        self._layers: tuple[bool, Sequence[Image], Labels | None] = False, (), None
        self._beside: Beside | None = None
        self._watched: list[tuple[Any, Callable[[], None]]] = []
        self._later = debounced(self._measure, 30)

    def follow(
        self, subject: Subject | None, own: bool, images: Sequence[Image], within: Labels | None
    ) -> None:
        """The arguments after `subject` are those of `Beside`."""
        self.stop()
        self.subject, self._layers = subject, (own, images, within)
        if subject is not None:
            moves = [*subject.grid_events, *(edit_events(within) if within is not None else ())]
            for layer in images:
                moves += [layer.events.data, layer.events.name, *transform_events(layer)]
            self._watched = [(event, self._layers_changed) for event in moves]
            self._watched += [(event, self.update) for event in subject.events]
        for event, slot in self._watched:
            event.connect(slot)
        self._show(None)
        self._layers_changed()

    def stop(self) -> None:
        self._later.stop()
        self._runner.cancel()
        for event, slot in self._watched:
            event.disconnect(slot)
        self._watched, self.subject, self._beside = [], None, None

    def ask_for(self, more: Sequence[str]) -> None:
        """A slow property that is no longer wanted stops at once."""
        self._runner.cancel()
        self.more = list(more)
        self.update()

    def update(self) -> None:
        if not self._later.isActive():  # so that the table keeps up while the slider moves
            self._later.start()

    @property
    def properties(self) -> list[str]:
        """The user's columns and the filters', as `region_table` takes them."""
        subject = self.subject
        filtered = [columns.property_of(each.column) for each in subject.keep] if subject else []
        wanted = [name for name in dict.fromkeys([*self.more, *filtered]) if name not in columns.DEFAULT]
        return [name for name in wanted if subject is None or columns.fits(name, len(subject.axes.space))]

    def is_foreign(self, column: str) -> bool:
        """Whether it comes from other layers, of which a result knows nothing."""
        return self._beside is not None and self._beside.makes(column)

    def result(self, unfiltered: bool = False) -> Result:
        """As it is now, for a worker."""
        if self.subject is None:
            raise ValueError("Segment an image first, or choose a labels layer to measure.")
        beside = self._beside = self._beside or Beside(self.subject, *self._layers)
        return self.subject.result(unfiltered).changed(beside.added_to)

    def _layers_changed(self) -> None:
        self._beside = None
        self.update()

    def _measure(self) -> None:
        subject = self.subject
        if subject is None or not subject.is_ready or not self._is_wanted():
            self._runner.cancel()
            if self.measured is not None:
                self._show(None)
            return
        try:
            shown, before = self.result(), self.result(unfiltered=True) if subject.keep else None
        except ValueError as error:
            self._failed(error)
            return
        frame, place, names, chosen = subject.frame, subject.place, self.properties, self.column

        def work(progress: Progress) -> Measured:
            with cancellable(progress):
                found = shown[frame]
                table = found.table(possible(names, found))
                offered = [
                    name for name in table if name not in ("index", "class", "unit", "time", *found.position)
                ]
                column = chosen if chosen in offered else offered[1]
                needed = [] if column.startswith("parent") else [columns.property_of(column)]
                values = (table if before is None else before[frame].table(needed))[column].to_numpy()
            spacing = (found.pixels.spacing or (1.0,) * 3)[-len(found.pieces.shape) :]
            return Measured(table, offered, column, values, place, spacing)

        self._runner.start(work, self._show, self._failed, cancel=False)

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, ValueError | OSError | MemoryError):
            raise error
        self._show(None, str(error) or "There is not enough memory.")

    def _show(self, measured: Measured | None, problem: str = "") -> None:
        self.measured, self.problem = measured, problem
        self.changed.emit()
