"""The `Result`: labels by frame, with all that is known of them. Exports, tables and scores take it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.grid import Box
from ..core.lazy import is_lazy
from ..core.progress import Progress, cancellable, silent
from ..core.runs import Runs
from ..hierarchy.tree import Tree
from ..image.axes import Axes, Frame
from ..image.geometry import TIMES, Geometry, converted
from .columns import DEFAULT, column, measure, needs_image, scans_for
from .formulas import as_texts, by_name, check_columns
from .pieces import Pieces, Scan
from .regions import Pixels, Regions
from .scans import Overlaps

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class LabelFrame:
    """The labels of one frame. No pixel is read before it is needed.

    Attributes
    ----------
    pixels : Pixels
        What the regions are measured against: the image's channels, and the voxel size.
    classes : mapping
        By id, for those that have one.
    locked : collection of int
    picked : collection of int, optional
        If regions of a cut lie among the objects: the ids of those that someone picked, drew or imported.
    tree : Tree, optional
        The hierarchy that the labels came from.
    within : Overlaps, optional
        Other objects, which may hold these.
    known : DataFrame, optional
        More columns for the table, indexed by id.
    objects : mapping
        By id and from back to front, the user's objects, each with its `imported` record. Some may not show.
    whole_masks : mapping
        By id, all the pixels of each object that others cover.
    columns : tuple of str
        More columns for the table, each as NAME = EXPRESSION.
    settled : callable, optional
        Gives, for a box, the pixels that the user has decided. Without it, all are.
    rejected : callable, optional
        Gives, for a patch of labels, the ids that the user's filters would then leave out.
    frame, position
        Which frame this is: as (3,), and by axis as {"t": 3}.
    time : float, optional
        In the `time_unit` of its result.
    """

    pieces: Pieces
    pixels: Pixels = field(default_factory=Pixels)
    classes: Mapping[int, str] = field(default_factory=dict)
    locked: Collection[int] = ()
    picked: Collection[int] | None = None
    tree: Tree | None = None
    within: Overlaps | None = None
    known: "pd.DataFrame | None" = None
    objects: Mapping[int, Any] = field(default_factory=dict)
    whole_masks: Mapping[int, Runs] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    settled: Callable[[Box], Array] | None = None
    rejected: Callable[[Runs], Array] | None = None
    frame: Frame = ()
    position: Mapping[str, int] = field(default_factory=dict)
    time: float | None = None

    def labels(self) -> Any:
        """With 0 for all that is no region. Lazy if they are kept in chunks."""
        return self.pieces.image()

    @cached_property
    def ids(self) -> Array:
        """The labels that have pixels, ascending."""
        return self.pieces.ids()

    @property
    def unclaimed(self) -> Array:
        """The ids of the regions of a cut that nobody picked or gave a class."""
        if self.picked is None:
            return np.empty(0, np.int64)
        return np.setdiff1d(self.ids, np.array([*self.picked, *self.classes], np.int64), assume_unique=True)

    @property
    def unit(self) -> str:
        return (self.pixels.unit or "") if self.pixels.spacing else "pixel"

    def without(self, ids: ArrayLike) -> LabelFrame:
        """With 0 in place of these labels."""
        if not (gone := set(np.ravel(ids).tolist())):
            return self
        objects = {label: each for label, each in self.objects.items() if label not in gone}
        masks = {label: mask for label, mask in self.whole_masks.items() if label not in gone}
        return replace(self, pieces=self.pieces.without(ids), objects=objects, whole_masks=masks)

    def regions(self, needed: Sequence[Scan] = ()) -> Regions:
        return Regions(self.pieces, self.pixels, [*needed, *filter(None, [self.within])])

    def table(self, properties: Sequence[str] = ()) -> "pd.DataFrame":
        """A row for each region: the usual columns, those of `properties`, and the formulas."""
        import pandas as pd

        usual = [name for name in DEFAULT if self.pixels.channels or not needs_image(name)]
        names = list(dict.fromkeys([*usual, *properties]))
        regions = self.regions(scans_for(names, self.pixels))
        columns: dict[str, Any] = {"index": regions.ids, **self._when}
        if self.classes:
            columns["class"] = pd.Series([self.classes.get(id, "") for id in regions.ids.tolist()], dtype=str)
        if self.known is not None:
            columns |= {name: values.to_numpy() for name, values in self.known.reindex(regions.ids).items()}
        columns |= measure(regions, names)
        if self.within is not None:
            name = "within" if "parent" in columns else "parent"  # a track has a parent too
            columns[name], columns[f"{name}_share"] = regions.most_covering(self.within, zero=False)
        for name, formula in by_name(self.columns).items():
            values = formula.values(lambda used: columns[used] if used in columns else column(regions, used))
            columns[name] = np.broadcast_to(values, len(regions.ids))
        return pd.DataFrame(columns | {"unit": self.unit})

    def neighbours(self) -> "pd.DataFrame":
        """A row for each two regions that touch."""
        import pandas as pd

        regions = self.regions()
        low, high, sizes = regions.contacts
        size = "contact_length" if len(regions.shape) == 2 else "contact_area"
        pairs = {"index": regions.ids[low], "neighbour": regions.ids[high]}
        return pd.DataFrame(pairs | self._when | {size: sizes, "unit": self.unit})

    @property
    def _when(self) -> dict[str, Any]:
        return dict(self.position) | ({} if self.time is None else {"time": self.time})


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Labels by frame. `result[frame]` is one `LabelFrame`, and a single image has the one frame `()`.

    `api.result.as_result` makes one from a document, an array or a file. It never changes, so a worker
    may use it.

    Attributes
    ----------
    axes : Axes
        Those of the labels of all frames.
    read : callable
        Gives a frame. The result adds its position, its time and the voxel size.
    class_names : tuple of str
        Every class that is in use or was named, in any frame.
    name, file_name, path
        Those of the image that was labelled, as far as they are known.
    array : array, optional
        The labels of all frames, if they exist as one array.
    imported : str
        What imports brought besides objects, such as boxes, for an export to write back.
    """

    axes: Axes
    read: Callable[[Frame], LabelFrame]
    geometry: Geometry = field(default_factory=Geometry)
    class_names: tuple[str, ...] = ()
    name: str = ""
    file_name: str | None = None
    path: str | None = None
    array: Any = None
    imported: str = ""

    def __repr__(self) -> str:
        return f"<Result {self.axes.letters} {self.axes.shape}>"

    def __getitem__(self, frame: Frame) -> LabelFrame:
        axes, geometry, found = self.axes, self.geometry, self.read(frame)
        letters = (axes.letters[axis].lower() for axis in axes.frame_axes)
        position, time = dict(zip(letters, frame, strict=True)), None
        if self.time_step is not None:
            since = geometry.origin.get("T", 0) + position["t"] * geometry.sizes["T"]
            time = converted(since, geometry.time_unit, "s")
        sizes = geometry.spacing(axes.space)
        pixels = found.pixels._replace(spacing=sizes, unit=geometry.unit, letters=axes.space)
        return replace(found, pixels=pixels, frame=frame, position=position, time=time)

    def __iter__(self) -> Iterator[LabelFrame]:
        return self.each()

    def each(self, progress: Progress = silent, step: str = "Frame") -> Iterator[LabelFrame]:
        """The frames in order, reporting each before it is read."""
        for done, frame in enumerate(self.frames):
            progress(f"{step} {done + 1} of {len(self.frames)}", done / len(self.frames))
            yield self[frame]

    @cached_property
    def frames(self) -> list[Frame]:
        return self.axes.frame_layout.frames

    @property
    def time_step(self) -> float | None:
        """The time between frames, in `time_unit`. None unless this is a movie whose file gives it."""
        step = self.geometry.time_step if "T" in self.axes.letters else None
        return step and converted(step, self.geometry.time_unit, "s")

    @property
    def time_unit(self) -> str:
        """Seconds, whatever unit the file has, so that the tables of several files agree."""
        return "s" if self.geometry.time_unit in TIMES else self.geometry.time_unit or ""

    def only(self, frame: Frame) -> Result:
        """One frame, as a single image."""
        axes, read = Axes(self.axes.space, self.axes.frame_layout.space_shape), self.read
        return replace(self, axes=axes, read=lambda _: read(frame), array=None)

    def changed(self, change: Callable[[LabelFrame], LabelFrame]) -> Result:
        """Each frame passes through `change` when it is read."""
        return replace(self, read=lambda frame: change(self[frame]), array=None)

    def with_columns(self, columns: Mapping[str, str] | Iterable[str]) -> Result:
        """More formulas for the table. One replaces an earlier one of its name."""
        added = by_name(as_texts(columns))

        def change(found: LabelFrame) -> LabelFrame:
            return replace(found, columns=check_columns(map(str, (by_name(found.columns) | added).values())))

        return replace(self.changed(change), array=self.array)

    def labels(self, progress: Progress = silent) -> Any:
        """Those of all frames in one array, which is lazy if they are."""
        return self.stack(LabelFrame.labels, progress) if self.array is None else self.array

    def stack(self, draw: Callable[[LabelFrame], Any], progress: Progress = silent) -> Any:
        """`labels`, with another picture of each frame."""
        layout = self.axes.frame_layout
        if not layout.frame_axes:
            return draw(self[()])
        with cancellable(progress) as report:
            pictures = map(draw, self.each(report))
            first = next(pictures)
            return (layout.stacked_lazily if is_lazy(first) else layout.stacked)(chain([first], pictures))

    def table(self, properties: Sequence[str] = (), progress: Progress = silent) -> "pd.DataFrame":
        """A row for each region of each frame. The key is the frame's axes, such as `t`, and `index`."""
        return self._joined(lambda frame: frame.table(properties), progress)

    def neighbours(self, progress: Progress = silent) -> "pd.DataFrame":
        """A row for each two regions that touch, in each frame."""
        return self._joined(LabelFrame.neighbours, progress)

    def _joined(self, table_of: "Callable[[LabelFrame], pd.DataFrame]", progress: Progress) -> "pd.DataFrame":
        """Only some frames may have classes, or nuclei."""
        import pandas as pd

        with cancellable(progress) as report:
            tables = [table_of(frame) for frame in self.each(report, "Measuring frame")]
        columns = max((table.columns for table in tables), key=len)
        table = pd.concat(tables, ignore_index=True)
        table = table[columns.union(table.columns, sort=False)]
        if self.time_step is not None:
            table["time_unit"] = self.time_unit
        return table.fillna({"class": ""}) if "class" in table else table
