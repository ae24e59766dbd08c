"""The `Tracks` of a movie's result, and the `Tracker` that keeps them up with its edits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, label_dtype
from ..core.grid import Box
from ..core.progress import Progress, portion, silent
from ..core.runs import Runs, whole, window_of
from ..image.axes import Axes
from ..measure.pieces import ResultPieces
from ..measure.result import LabelFrame, Result
from .lineage import Lineage, Memory, Node, Pins, follow
from .linking import TrackSettings
from .mending import Evidence, MendedFrame, followed, joined, without_strays
from .objects import Detections, squares

if TYPE_CHECKING:
    import pandas as pd

Position = tuple[int, ...]  # the time, and then a pixel of that frame
Anchor = tuple[float, ...]  # a position in shares of the frame's sides, which holds at any resolution
# An object's past, or None for none; and the object. A link to itself says that its track really ends there.
Link = tuple[Anchor | None, Anchor]


def is_movie(axes: Axes) -> bool:
    return [axes.letters[axis] for axis in axes.frame_axes] == ["T"]


def anchor_of(position: Position, shape: tuple[int, ...]) -> Anchor:
    return float(position[0]), *((at + 0.5) / side for at, side in zip(position[1:], shape, strict=True))


def anchored_at(anchor: Anchor, shape: tuple[int, ...]) -> Position | None:
    """None if it does not fit a frame of this shape."""
    shares = anchor[1:]
    if len(shares) != len(shape) or not 0 <= min(shares) <= max(shares) < 1:
        return None
    return int(anchor[0]), *(int(share * side) for share, side in zip(shares, shape, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """The objects of a movie, followed through time. It stands for them wherever labels are taken.

    Attributes
    ----------
    settings : TrackSettings
    """

    settings: TrackSettings
    _source: Result
    sheets: Sequence[MendedFrame]
    graph: Lineage
    _chosen: Array | None = None

    def __repr__(self) -> str:
        return f"<Tracks: {self.summary()}>"

    def summary(self) -> str:
        """The counts, in a line."""
        mended = self.n_mended
        counts = [(self._kept.sum(), "track"), (np.count_nonzero(self._daughters), "division")]
        words = [f"{count:,} {noun}{'s' * int(count != 1)}" for count, noun in counts]
        return ", ".join([*words, f"{mended:,} mended"] if mended else words)

    @property
    def n_mended(self) -> int:
        return sum(len(sheet.mends) for sheet in self.sheets)

    @cached_property
    def _kept(self) -> Array:
        """By track, from 0."""
        first, last = self.graph.times[np.array(self.graph.ends)]
        kept = np.append(False, last - first + 1 >= self.settings.min_length)
        return kept if self._chosen is None else kept & np.isin(np.arange(len(kept)), self._chosen)

    @cached_property
    def numbers(self) -> Array:
        """The track of each object of the `graph`, or 0 if it is filtered out."""
        return self.graph.tracks * self._kept[self.graph.tracks]

    @cached_property
    def parents(self) -> Array:
        """Among the objects that are not filtered out: the past of each, or -1."""
        kept = self.numbers > 0
        return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[self.graph.parents[kept]]

    @cached_property
    def _mothers(self) -> Array:
        return np.append(0, self.graph.mothers * self._kept[self.graph.mothers])

    @cached_property
    def _daughters(self) -> Array:
        """How many each track has, if neither it nor they are filtered out."""
        return np.bincount(self._mothers[self._kept], minlength=len(self._kept)) * self._kept

    def select(self, tracks: Iterable[int]) -> Tracks:
        """Only these tracks, under the same numbers. Choose them by the columns of `table`."""
        return replace(self, _chosen=np.intersect1d(list(tracks), np.flatnonzero(self._kept)))

    @property
    def lineage(self) -> "pd.DataFrame":
        """A row for each track: `track`, its `first` and `last` frame, and its `parent` track or 0."""
        import pandas as pd

        tracks = np.flatnonzero(self._kept)
        first, last = self.graph.times[np.array(self.graph.ends)[:, tracks - 1]]
        return pd.DataFrame({"track": tracks, "first": first, "last": last, "parent": self._mothers[tracks]})

    def table(self) -> "pd.DataFrame":
        """`lineage`, with each track's `frames` in view, `duration`, `daughters`, path and speed.

        `distance` is along its path, and `displacement` from its first place to its last. Lengths are in
        `unit`. Times are in seconds if the file gives them, and else in frames.
        """
        return self.table_in(self._source)

    def table_in(self, result: Result) -> "pd.DataFrame":
        """`table`, in the units that `result` has by now."""
        table, graph = self.lineage, self.graph
        tracks, places = table.track.to_numpy(), self.places(result)
        first, last = np.array(graph.ends)[:, tracks - 1]
        steps = np.sqrt(squares(places - places[graph.parents]))
        steps[graph.ends[0]] = 0
        table["frames"] = np.bincount(graph.tracks)[tracks]
        table["duration"] = (table["last"] - table["first"]) * (result.time_step or 1)
        table["daughters"] = self._daughters[tracks]
        table["distance"] = np.bincount(graph.tracks, steps)[tracks]
        table["displacement"] = np.sqrt(squares(places[last] - places[first]))
        table["mean_speed"] = table.distance / table.duration
        time_unit = result.time_unit if result.time_step else "frame"
        return table.assign(unit=result[0,].unit, time_unit=time_unit)

    def places(self, result: Result) -> Array:
        """The centre of each object of the `graph`, by a result's voxel size."""
        spacing = result.geometry.spacing(result.axes.space) or 1
        return self.graph.column("centres") / self.graph.frames[0].spacing * spacing

    @cached_property
    def result(self) -> Result:
        """The objects under their ids, with the mends and without the tracks that are filtered out."""

        def change(frame: LabelFrame) -> LabelFrame:
            sheet, numbers = self.sheets[frame.frame[0]], self.numbers[self.graph.at(frame.frame[0])]
            if isinstance(frame.pieces, ResultPieces) and not sheet.patch.empty:
                frame = replace(frame, pieces=frame.pieces.covered(sheet.patch))
            return frame.without(sheet.objects.ids[numbers == 0])

        return self._source.changed(change)

    def with_columns(self, result: Result) -> Result:
        """Give the tables of `result`, in whatever units it has by now, the columns of the tracks."""
        import pandas as pd

        graph, places = self.graph, self.places(result)
        elapsed = (graph.times - graph.times[graph.parents]) * (result.time_step or 1)
        steps = np.sqrt(squares(places - places[graph.parents]))
        speeds = steps / np.where(graph.parents < 0, np.nan, elapsed)
        is_mended = self.n_mended > 0

        def change(frame: LabelFrame) -> LabelFrame:
            sheet, here = self.sheets[frame.frame[0]], graph.at(frame.frame[0])
            columns: dict[str, Any] = {} if result.time_step else {"time": frame.frame[0]}
            columns |= {"track": self.numbers[here], "parent": self._mothers[self.numbers[here]]}
            known = pd.DataFrame(columns | {"speed": speeds[here]}, index=sheet.objects.ids)
            if is_mended:
                known["mended"] = [sheet.mends.get(label, "") for label in sheet.objects.ids.tolist()]
            return replace(frame, known=known if frame.known is None else known.join(frame.known))

        return result.changed(change)

    def labels(self, progress: Progress = silent) -> Any:
        """The movie, each object painted with its track's number. It is lazy if the labels are."""
        return self.result.stack(partial(self.painted, values=self.numbers), progress)

    def painted(self, frame: LabelFrame, values: Array, box: Box | None = None) -> Any:
        """A frame of `result`, or a box of it, with a value for each object of the `graph`."""
        time, dtype = frame.frame[0], label_dtype(int(values.max(initial=0)))
        ids, table = self.graph.frames[time].ids, np.append(0, values[self.graph.at(time)]).astype(dtype)

        def paint(labels: Array) -> Array:
            runs, out = Runs.of_array(labels), np.zeros(labels.shape, dtype)
            runs = runs._replace(values=table[np.searchsorted(ids, runs.values, "right")])
            runs.draw(labels.shape, whole(labels.shape), out)
            return out

        labels = frame.labels() if box is None else frame.pieces.read(box)
        return labels.map_blocks(paint, dtype=dtype) if hasattr(labels, "map_blocks") else paint(labels)

    def object_at(self, position: Sequence[int]) -> int:
        """The number in the `graph` of the object at a time and a pixel, or -1."""
        row = _row_at(self._source, self.sheets, tuple(position))
        return -1 if row < 0 else int(self.graph.offsets[position[0]] + row)

    def pixels_of(self, number: int) -> Runs:
        """Those of an object of the `graph`, in its frame."""
        time = int(self.graph.times[number])
        runs = self.result[time,].pieces.runs()
        return runs.select(runs.values == self.graph.frames[time].ids[number - self.graph.offsets[time]])

    def position_of(self, number: int) -> Position:
        """The time and a pixel of an object of the `graph`."""
        objects = self.graph.frames[time := int(self.graph.times[number])]
        anchor = objects.anchors[number - self.graph.offsets[time]]
        return time, *map(int, np.unravel_index(anchor, objects.shape))


def _row_at(result: Result, sheets: Sequence[MendedFrame], position: Position) -> int:
    (time, *pixel), sheet = position, sheets[position[0]]
    box = tuple(slice(at, at + 1) for at in pixel)
    label = result[time,].pieces.read(box).astype(np.int64)
    sheet.patch.draw(sheet.objects.shape, window_of(box), label)
    return sheet.objects.row(label.item())


class Tracker:
    """Remembers its last movie, so that after an edit only the frames around it are linked again."""

    def __init__(self) -> None:
        self.latest: Tracks | None = None
        self._state: tuple[Memory, dict[int, tuple[Any, MendedFrame]]] = Memory(), {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Tracker, ()

    def track(
        self,
        result: Result,
        settings: TrackSettings,
        links: Sequence[Link] = (),
        inputs_of: Callable[[int], Any] = lambda time: None,
        progress: Progress = silent,
    ) -> Tracks:
        """`inputs_of` gives what a frame was made from, which `matches` for as long as it stays the same."""
        axes, (earlier, known) = result.axes, self._state
        if len(axes.frame_axes) != 1:
            advice = "Track each by itself" if axes.frame_axes else 'Name time as T, as in axes="TYX"'
            raise ValueError(
                f"Tracking needs a movie, but these labels have the axes {axes.letters}"
                f"{', in slices' * axes.slices}. {advice}."
            )
        sizes = np.array(result.geometry.spacing(axes.space) or (1.0,) * len(axes.space))
        limit = settings.max_distance and settings.max_distance / sizes.min()
        scaled, memory = replace(settings, max_distance=limit), Memory(earlier, portion(progress, 0.8, 1))
        described = {}
        for time in range(count := len(result.frames)):
            inputs, (old_inputs, sheet) = inputs_of(time), known.get(time, (None, None))
            if sheet is None or inputs is None or not inputs.matches(old_inputs):
                progress(f"Tracking frame {time + 1} of {count}", 0.8 * time / count)
                frame = result[time,]
                objects = Detections.of(_runs_of(frame), axes.frame_layout.space_shape, sizes / sizes.min())
                is_same = sheet is not None and sheet.objects.same_as(objects)
                sheet = MendedFrame(
                    sheet.objects if sheet and is_same else objects, frame.settled is not None
                )
            described[time] = inputs, sheet
        sheets = [sheet for _, sheet in described.values()]

        def node_at(anchor: Anchor) -> Node:
            time, position = int(anchor[0]), anchored_at(anchor, axes.frame_layout.space_shape)
            if position is None or not 0 <= time < count:
                return time, -1
            return time, memory.get((sheets[time], position), partial(_row_at, result, sheets, position))

        def linked() -> Lineage:
            return follow([sheet.objects for sheet in sheets], scaled, _pins(links, node_at), memory)

        lineage, read = linked(), lru_cache(8)(lambda time: Evidence(result[time,]))
        if settings.mend and any(sheet.is_mendable for sheet in sheets):
            for mend in (partial(followed, way=1), partial(followed, way=-1), joined):
                sheets, before = mend(sheets, lineage, read, memory), sheets
                lineage = lineage if sheets == before else linked()
            while (fewer := without_strays(sheets, lineage, read, memory)) != sheets:
                sheets = fewer
                lineage = linked()
        ends = [node_at(anchor) for past, anchor in links if past == anchor]
        lineage = replace(lineage, real_ends=[lineage.offsets[time] + row for time, row in ends if row >= 0])
        self._state, self.latest = (memory, described), Tracks(settings, result, sheets, lineage)
        return self.latest


def _runs_of(frame: LabelFrame) -> Runs:
    runs = frame.pieces.runs()
    if runs.values.min(initial=0) < 0:
        raise ValueError(
            f"Labels to track are 0 or more, but frame {frame.frame[0]} has {runs.values.min()}."
        )
    return runs


def _pins(links: Sequence[Link], node_at: Callable[[Anchor], Node]) -> Pins:
    """A later mark overrules an earlier one. One with no object under it waits until there is one again."""
    pins: Pins = {}
    for past, anchor in links:
        target, source = node_at(anchor), node_at(past) if past else None
        if target[1] >= 0 and not (source and (source[1] < 0 or source[0] >= target[0])):
            pins.pop(target, None)
            if source and len(sisters := [each for each in pins if pins[each] == source]) > 1:
                del pins[sisters[0]]
            pins[target] = source
    return pins
