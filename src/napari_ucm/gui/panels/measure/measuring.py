"""The table of the frame in view, measured against the layers that the user has chosen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels
from psygnal import Signal

from ....core.arrays import Array
from ....core.progress import Progress, cancellable
from ....editing.result import readable
from ....image.axes import Frame
from ....measure import columns
from ....measure.formulas import Formula, by_name, check_columns, parse_formula
from ....measure.result import LabelFrame, Result
from ....measure.scans import Channel, Overlaps
from ...layers.geometry import edit_events, geometry_of, on_grid, transform_events
from ...layers.images import assumed_axes, channel_names, named_axes, own_channel
from ...layers.owner import Connections
from ...work.tasks import Delay, Runner, message_of
from ..subject import Subject


class OtherLayers:
    """Their pixels on the subject's grid. It is made on the main thread, and a worker may use it."""

    def __init__(self, subject: Subject, own: bool, images: Sequence[Image], within: Labels | None) -> None:
        """With `own`, the channels of the image that was segmented come first."""
        axes, transforms = subject.axes, geometry_of(subject.layer)
        self._layout, self._own, self._planes = axes.frame_layout, own, dict[str, Any]()
        for layer in images:
            pixels = readable(on_grid(layer, transforms, axes.shape, channels=True))
            pixels = np.moveaxis(pixels[..., :3], -1, 0) if layer.rgb else pixels
            planes = [pixels[index] for index in np.ndindex(pixels.shape[: -len(axes.shape)])]
            for name, plane in zip(_names(layer, len(planes)), planes, strict=True):
                self._planes[f"{layer.name}_{name}" if name in self._planes else name] = plane
        self._within = None if within is None else readable(on_grid(within, transforms, axes.shape))
        self._last: tuple[Frame, list[Channel], Overlaps | None] | None = None

    def makes(self, column: str) -> bool:
        """Whether a column comes from these layers, of which a result knows nothing."""
        stem = column.rstrip("-0123456789")
        return column.startswith("parent") or any(
            f"_{name}" in (column[-len(name) - 1 :], stem[-len(name) - 1 :]) for name in self._planes
        )

    def added_to(self, found: LabelFrame) -> LabelFrame:
        """A frame gets the same channels each time, so their sums over leaves are kept."""
        frame = found.frame
        last, index = self._last, self._layout.index(frame)
        if last is None or last[0] != frame:
            channels = [Channel(name, plane[index]) for name, plane in self._planes.items()]
            within = None if self._within is None else Overlaps(self._within[index], "layer of parents")
            last = self._last = frame, channels, within
        own = found.pixels.channels if self._own else ()
        if clashes := {channel.name for channel in own} & self._planes.keys():
            raise ValueError(f"Two of the channels to measure are named {clashes.pop()}. Rename a layer.")
        return replace(found, pixels=found.pixels._replace(channels=[*own, *last[1]]), within=last[2])


def _names(layer: Image, count: int) -> list[str]:
    """A channel goes by the name that its file gives it, or else by its layer's."""
    letters = named_axes(layer) or assumed_axes(layer)
    known = channel_names(layer, letters) if letters else []
    if count == 1:
        channel = own_channel(layer)
        return [layer.name if channel is None or known[channel].isdigit() else known[channel]]
    known = known[:count] if len(known) >= count else list(map(str, range(count)))
    return [f"{layer.name}_{name}" if name.isdigit() or layer.rgb else name for name in known]


class Measured(NamedTuple):
    table: Any  # a DataFrame
    offered: list[str]  # the columns that can be plotted
    column: str
    values: Array  # of that column, also for the regions that filters drop
    place: dict[int, int]  # the frame, by axis of the layer
    spacing: tuple[float, ...]

    def centre_of(self, label: int) -> Array:
        """In the frame's pixels."""
        row = self.table.iloc[self.table["index"].searchsorted(label)]
        return np.rint(row.filter(regex="^centroid_[zyx]$").to_numpy(float) / self.spacing)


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
        self.own_columns: tuple[str, ...] = ()  # formulas for a plain layer, or on other layers' columns
        self._is_wanted, self._runner = is_wanted, Runner()
        self._layers: tuple[bool, Sequence[Image], Labels | None] = False, (), None
        self._others: OtherLayers | None = None
        self._links, self._later = Connections(), Delay(self._measure, 30)

    def follow(self, subject: Subject | None, own: bool, images: Sequence[Image], within: Any) -> None:
        """The arguments after `subject` are those of `OtherLayers`."""
        self.stop()
        self.subject, self._layers = subject, (own, images, within)
        if subject is not None:
            moves = [*subject.moves, *(edit_events(within) if within is not None else ())]
            for layer in images:
                moves += [layer.events.data, layer.events.name, *transform_events(layer)]
            self._links.on(self._layers_changed, *moves)
            self._links.on(self.update, *subject.events)
        self._show(None)
        self.update()

    def stop(self) -> None:
        self._later.stop()
        self._runner.cancel()
        self._links.clear()
        self.subject = self._others = None

    def update(self) -> None:
        self._later.keep_up()

    def ask_for(self, more: Sequence[str]) -> None:
        """A slow property that is no longer wanted stops at once."""
        self._runner.cancel()
        self.more = list(more)
        self.update()

    def require_subject(self) -> Subject:
        if self.subject is None:
            raise ValueError("Segment an image first, or choose a labels layer to measure.")
        return self.subject

    @property
    def properties(self) -> list[str]:
        """The user's columns and the filters', as `region_table` takes them."""
        subject = self.subject
        filtered = [each.column for each in subject.work.keep] if subject else []
        filtered = [columns.property_of(name) for name in filtered if name not in self.formulas]
        wanted = [name for name in dict.fromkeys([*self.more, *filtered]) if name not in columns.DEFAULT]
        return [name for name in wanted if subject is None or columns.fits(name, len(subject.axes.space))]

    @property
    def formulas(self) -> dict[str, Formula]:
        return by_name([*(self.subject.work.columns if self.subject else ()), *self.own_columns])

    def set_column(self, name: str, expression: str | None) -> None:
        """As `Editor.set_column`. It becomes part of the work if that can measure it by itself."""
        others = {key: str(each) for key, each in self.formulas.items() if key != name}
        view = self.require_subject().view
        own = [text for text in self.own_columns if text in others.values()]
        if expression is not None:
            formula = parse_formula(f"{name} = {expression}")
            if view is not None and not any(map(self.is_foreign, formula.operands)):
                view.set_column(name, expression)
            else:
                own.append(check_columns([*others.values(), str(formula)])[-1])
        elif view is not None and name in by_name(view.annotations.columns):
            view.set_column(name, None)
        self.own_columns = tuple(own)
        self.update()

    def is_foreign(self, column: str) -> bool:
        """Whether it comes from other layers or from tracks, of which a result knows nothing."""
        return column in (*by_name(self.own_columns), "time", "speed") or bool(
            self._others and self._others.makes(column)
        )

    def result(self, unfiltered: bool = False) -> Result:
        """As it is now, for a worker."""
        subject = self.require_subject()
        others = self._others = self._others or OtherLayers(subject, *self._layers)
        return subject.result(unfiltered).changed(others.added_to).with_columns(self.own_columns)

    def _layers_changed(self) -> None:
        self._others = None
        self.update()

    def _measure(self) -> None:
        subject = self.subject
        if subject is None or (subject.view and subject.view.shown is None) or not self._is_wanted():
            self._runner.cancel()
            if self.measured is not None:
                self._show(None)
            return
        try:
            shown, before = self.result(), self.result(unfiltered=True) if subject.work.keep else None
        except ValueError as error:
            self._failed(error)
            return
        frame, place, wanted, chosen = subject.frame, subject.place, self.properties, self.column
        first = ["index", *self.formulas]

        def work(progress: Progress) -> Measured:
            with cancellable(progress):
                found = shown[frame]
                table = found.table(names := possible(wanted, found))
                known = () if found.known is None else found.known.columns  # which no filter can use
                unoffered = ("index", "class", "unit", "time", *found.position, *known)
                offered = [name for name in table if name not in unoffered]
                column = chosen if chosen in offered else offered[1]
                values = (table if before is None else before[frame].table(names))[column].to_numpy()
            spacing = (found.pixels.spacing or (1.0,) * 3)[-len(found.pieces.shape) :]
            table = table[sorted(table, key=lambda name: name not in first)]
            return Measured(table, offered, column, values, place, spacing)

        self._runner.start(work, self._show, self._failed, cancel=False)

    def _failed(self, error: Exception) -> None:
        self._show(None, message_of(error))

    def _show(self, measured: Measured | None, problem: str = "") -> None:
        self.measured, self.problem = measured, problem
        self.changed.emit()
