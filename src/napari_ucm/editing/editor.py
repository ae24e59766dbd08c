"""Everything that a user can do to a document, without any window."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..core.runs import NO_RUNS, Runs
from ..hierarchy.labelling import Labelling
from ..image.axes import Frame
from ..measure.filters import Keep
from . import corrections
from .annotations import FILLS, KINDS, Annotations, Fill, Kind, Marks
from .document import Document
from .objects import FrameObjects
from .places import Places
from .records import MOST_ID, Origin
from .result import laid_over_cut, without_gaps

if TYPE_CHECKING:
    import pandas as pd


class Face(Protocol):
    """A `Hierarchy` or a `Series`."""

    @property
    def document(self) -> Document: ...


class Editor:
    """Gives the result of a hierarchy, and edits it. Each call is one undo step.

    The result is objects, laid over the cut, the seeded labelling or nothing, and then filtered. Every
    edit makes objects, whose pixels neither the level, a seed nor a rebuild changes. The work is kept in
    the hierarchy's `annotations`, so all editors of one hierarchy share it.

    Parameters
    ----------
    tree : Hierarchy or Series
        For a series, a pixel starts with its frame. For one of its frames, such as `series[3]`, it does not.

    Examples
    --------
    >>> from napari_ucm import build
    >>> editor = Editor(build(np.array([[0, 2, 0, 7, 0]] * 2)))
    >>> editor.annotations.threshold = 2
    >>> editor.delete((0, 4))
    >>> editor.labels()[0].tolist()
    [1, 1, 1, 1, 0]
    """

    def __init__(self, tree: Face | Document) -> None:
        self.document, self.only_frame = _document_of(tree)

    @property
    def annotations(self) -> Annotations:
        return self.document.annotations

    @property
    def fill(self) -> Fill:
        """What lies under the objects: "cut", "seeds" or "nothing". The first seed sets it to "seeds"."""
        return self.document.fill

    @fill.setter
    def fill(self, fill: Fill) -> None:
        if fill not in FILLS:
            raise ValueError(f"The fill is one of {', '.join(FILLS)}, not {fill!r}.")
        self.annotations.change(fill=fill)

    def labels(self, progress: Progress = silent) -> Any:
        """The result of every frame. Ids hold still as you edit, so they may have gaps."""
        return self._drawn(lambda frame: self.document.result(frame).labelling, progress)

    def regions(self, progress: Progress = silent) -> Any:
        """The cut with its corrections, whatever the fill and the filters; labelled 1..n in each frame."""
        document = self.document
        return self._drawn(lambda frame: without_gaps(document.tree(frame), self._corrected(frame)), progress)

    def seeded(self, progress: Progress = silent) -> Any:
        """The seeded labelling, background labels included, under all objects but corrections of the cut."""
        document = self.document
        return self._drawn(
            lambda frame: document.seeded(frame).covered(document.objects(frame, but=Origin.CORRECTED)),
            progress,
        )

    def count(self, frame: Frame | int | None = None) -> int:
        """The number of labels in the result of a frame."""
        return self.document.result(self._places.frame(frame)).count

    @property
    def objects(self) -> "pd.DataFrame":
        """A row for each object in the result: `id`, `class` and `locked`; and in a series, `frame`."""
        import pandas as pd

        marked = sorted(frame for frame, kind in self.annotations.marks if kind == "objects")
        rows = []
        for frame in marked if self.only_frame is None else [self.only_frame]:
            result = self.document.result(frame)
            for label, locked in result.records[["id", "locked"]].tolist():
                rows.append(
                    (label, result.classes.get(label, ""), locked, frame[0] if len(frame) == 1 else frame)
                )
        table = pd.DataFrame(rows, columns=["id", "class", "locked", "frame"])
        table = table.astype({"id": np.int64, "class": str, "locked": bool})
        return table if self._places.layout.frame_axes else table.drop(columns="frame")

    def region_around(self, pixel: Sequence[int], steps: int = 0, of_cut: bool = False) -> Labelling:
        """1 on the result's region at a pixel, or on the cut's; with `steps`, on a node above or below."""
        frame, at = self._places.pixel(pixel)
        tree, work = self.document.tree(frame), self.annotations
        if steps:
            leaf = int(tree.finest.at(np.array([at]))[0])
            return corrections.node_near(tree, leaf, tree.count(work.threshold, work.regions), steps)
        current = self._corrected(frame) if of_cut else self.document.result(frame).labelling
        label = current.at(tree, np.array([at]))
        return current.selection(label[label > 0])

    def split(self, pixel: Sequence[int]) -> None:
        """Split the region at a pixel into its two children. The larger one keeps the id."""
        frame, at = self._places.pixel(pixel)
        label, objects = self._label_at(frame, np.array([at])), FrameObjects(self.document, frame)
        self._divide(
            frame, label, corrections.children_of(self.document.tree(frame), objects.pixels_of([label]))
        )

    def split_along(self, path: ArrayLike) -> None:
        """Split a region along the line through these points, even where the tree has no boundary."""
        frame, points = self._places.path(path)
        line, shape = corrections.line_through(points), self.document.space_shape
        label = self._label_at(frame, corrections.flat_indices(line, shape))
        region = FrameObjects(self.document, frame).pixels_of([label])
        self._divide(frame, label, corrections.sides_of(shape, region, line))

    def merge(self, pixels: ArrayLike) -> None:
        """Merge the regions at these pixels. The largest one gives its id, and its class if it has one."""
        frame, points = self._places.path(pixels)
        result, objects = self.document.result(frame), FrameObjects(self.document, frame)
        touched = result.labelling.at(result.tree, corrections.flat_indices(points, result.tree.shape))
        labels = np.setdiff1d(touched, [0])
        if len(labels) < 2:
            raise ValueError("To merge, touch at least two regions.")
        objects.require_unlocked(labels)
        ids, sizes = result.labelling.sizes(result.tree)
        by_size = labels[np.argsort(-sizes[np.searchsorted(ids, labels)], kind="stable")].tolist()
        names = [result.classes[label] for label in by_size if label in result.classes]
        kept = {by_size[0]: names[0]} if names and by_size[0] not in result.classes else {}
        self.annotations.change(
            objects.claimed(objects.pixels_of(labels).with_value(by_size[0]), self._origin, kept)
        )

    def delete(self, pixel: Sequence[int]) -> None:
        """The region at a pixel becomes 0, and stays so until it is released or painted on."""
        frame, at = self._places.pixel(pixel)
        self.remove(self._label_at(frame, np.array([at])), frame)

    def remove(self, label: int, frame: Frame | int | None = None) -> None:
        """`delete`, by id. `frame` is as in `classify`."""
        frame = self._frame_with(label, frame)
        self.annotations.change(FrameObjects(self.document, frame).deleted(label))

    def release(self, pixel: Sequence[int]) -> None:
        """Hand the object or the deleted region at a pixel back to the fill."""
        frame, at = self._places.pixel(pixel)
        self.annotations.change(FrameObjects(self.document, frame).released(pixel=at))

    def assign(self, pixel: Sequence[int], label: int, steps: int = 0) -> None:
        """Give a seed label to the cut's region at a pixel, grown or shrunk by `steps`. 0 erases it.

        Parameters
        ----------
        pixel : sequence of int
        label : int
        steps : int
            How many merges to go up the tree, or down if negative.
        """
        label, (frame, _) = _checked(label, 2**32 - 1), self._places.pixel(pixel)
        region = self.region_around(pixel, steps, of_cut=True).runs(self.document.tree(frame))
        seeds = self.annotations.get(frame, "seeds").inside(region)
        work, objects = self.annotations, FrameObjects(self.document, frame)
        objects.require_unlocked([label])
        with work.at_once():
            work.end_step()
            work.extend_step(objects.shelved_under(region) | objects.out_of_the_way_of(np.array([label])))
            marks = FrameObjects(self.document, frame).claimed(region.with_value(label), Origin.ASSIGNED)
            work.extend_step(marks | {(frame, "seeds"): seeds.select(seeds.values != label).with_value(0)})
            work.end_step()

    def paint(self, mask: ArrayLike, label: int) -> None:
        """Give exactly these pixels a label; nothing spreads, and locked objects keep theirs.

        Parameters
        ----------
        mask : bool array
            Of the shape of `labels()`.
        label : int
            That of a region, to mend its outline; an unused one, for a new object; or 0, to erase.
        """
        label, marks = _checked(label, MOST_ID), Marks()
        for frame, runs in self._places.runs_by_frame(mask, "mask").items():
            marks |= self._claimed(frame, runs.with_value(label))
        self.annotations.change(marks)

    def put(
        self,
        frame: Frame,
        pixels: Runs,
        names: Mapping[int, str] = {},
        exact: bool = False,
        stroke: bool = False,
    ) -> None:
        """`paint` for runs that hold ids, with classes for some.

        With `exact`, those objects get these pixels and no others. A `stroke` extends the open undo step.
        """
        objects = FrameObjects(self.document, frame)
        if exact:
            marks = objects.claimed(pixels, Origin.DRAWN, names)
            dropped = objects.released(np.unique(pixels.nonzero().values))[frame, "objects"].outside(pixels)
            marks[frame, "objects"] = marks[frame, "objects"].covered(dropped)
        else:
            marks = self._claimed(frame, pixels, names)
        (self.annotations.extend_step if stroke else self.annotations.change)(marks)

    def free_ids(self, frame: Frame | int | None = None, count: int = 1) -> Array:
        """Ids for new objects."""
        return FrameObjects(self.document, self._places.frame(frame)).free_ids(count)

    def seed(self, seeds: ArrayLike) -> None:
        """Add seeds: an array of the shape of `labels()`, with 0 where there is none."""
        self.annotations.end_step()
        self.extend_seeds(self._places.runs_by_frame(seeds, "seeds"))
        self.annotations.end_step()

    def extend_seeds(self, patches: Mapping[Frame, Runs]) -> None:
        """As a part of the open undo step. 0 erases."""
        work, marks = self.annotations, Marks()
        for frame, patch in patches.items():
            marks |= FrameObjects(self.document, frame).out_of_the_way_of(np.unique(patch.values))
            marks[frame, "seeds"] = patch
        is_first = not work.has("seeds") and any(patch.values.any() for patch in patches.values())
        work.extend_step(marks, **({"fill": None} if is_first else {}))

    def classify(self, label: int, name: str | None, frame: Frame | int | None = None) -> None:
        """Give a class to a seed label, or to a region, which becomes an object. None takes it away.

        Parameters
        ----------
        label : int
        name : str or None
        frame : int or tuple of int, optional
            In a movie, the frame that the id belongs to.
        """
        work, name = self.annotations, (name or "").strip()
        record = FrameObjects(self.document, self._places.frame(frame)).record_of(label)
        is_seeded = self.fill == "seeds" and label in work.values("seeds")
        if not is_seeded and (record is None or record["origin"] != Origin.ASSIGNED):
            self._describe(label, frame, name=name)
            return
        names = {other: text for other, text in (work.names | {label: name}).items() if text}
        work.change(
            FrameObjects(self.document, self._places.frame(frame)).described([label], name=""), names=names
        )

    def lock(self, label: int, locked: bool = True, frame: Frame | int | None = None) -> None:
        """No edit changes the pixels of a locked object. `frame` is as in `classify`."""
        self._describe(label, frame, locked=bool(locked))

    def hide(self, label: int, hidden: bool = True, frame: Frame | int | None = None) -> None:
        """A hidden object is not drawn, but stays in the result. `frame` is as in `classify`."""
        self._describe(label, frame, hidden=bool(hidden))

    def rename_class(self, old: str, new: str) -> None:
        """Give a class another name, in every frame."""
        work, marks = self.annotations, Marks()
        for frame in [frame for frame, kind in work.marks if kind == "objects"]:
            records = work.records[np.unique(work.get(frame, "objects").values)]
            marks |= FrameObjects(self.document, frame).described(
                records["id"][records["name"] == old], name=new
            )
        work.change(marks, names={label: new if name == old else name for label, name in work.names.items()})

    def set_background(self, label: int, is_background: bool = True) -> None:
        """A background label is no object, and is 0 in the result. There can be several."""
        others = self.annotations.backgrounds - {label}
        self.annotations.change(backgrounds=others | {int(label)} if is_background else others)

    def filter(self, keep: Iterable[Keep] = (), fill_holes: bool = False, stroke: bool = False) -> None:
        """Set the ranges of the region table's columns to keep, and whether holes are filled.

        Parameters
        ----------
        keep : iterable of Keep
            These replace the earlier ranges.
        fill_holes : bool
        stroke : bool
            Extend the open undo step, as while a range is dragged.
        """
        trial = self.document.snapshot()
        trial.annotations.keep, trial.annotations.fill_holes = tuple(keep), bool(fill_holes)
        built = next((frame for frame in trial.trees.visited if trial.built(frame)), trial.frames[0])
        trial.result(built)  # refuses a filter that cannot be measured, before it is kept
        change = self.annotations.extend_step if stroke else self.annotations.change
        change(keep=trial.annotations.keep, fill_holes=bool(fill_holes))

    def clear(self, *kinds: Kind) -> None:
        """Remove the "seeds", the "objects", or by default both, from every frame. Locked objects stay."""
        work, marks = self.annotations, Marks()
        if unknown := set(kinds) - set(KINDS):
            raise ValueError(f'There are no marks of the kind {unknown.pop()!r}, only "seeds" and "objects".')
        for (frame, kind), runs in work.marks.items():
            if self.only_frame in (None, frame) and ("seeds" if kind == "seeds" else "objects") in (
                kinds or KINDS
            ):
                free = runs if kind == "seeds" else runs.select(~work.records["locked"][runs.values])
                marks[frame, kind] = free.with_value(0)
        work.change(marks)

    def undo(self) -> None:
        """Take back the last edit, if there is one."""
        self.annotations.undo()

    def redo(self) -> None:
        """Make the edit that was last undone again."""
        self.annotations.redo()

    def replace_tree(self, tree: Face | Document) -> None:
        """Carry the work and its history over to another hierarchy of the same pixels."""
        new, only = _document_of(tree)
        if new.shape != self.document.shape:
            raise ValueError(
                f"The work is for shape {self.document.shape}, but the new hierarchy has {new.shape}."
            )
        new.take_work_of(self.document)
        self.document, self.only_frame = new, only

    @property
    def _places(self) -> Places:
        return Places(self.document, self.only_frame)

    @property
    def _origin(self) -> Origin:
        return Origin.CORRECTED if self.fill == "cut" else Origin.DRAWN

    def _corrected(self, frame: Frame) -> Labelling:
        return laid_over_cut(self.document.cut(frame), self.document.objects(frame, but=Origin.ASSIGNED))

    def _drawn(self, labelling_of: Callable[[Frame], Labelling], progress: Progress) -> Any:
        def draw(frame: Frame) -> Any:
            return labelling_of(frame).image(self.document.tree(frame))

        return self.document.stack(draw, progress) if self.only_frame is None else draw(self.only_frame)

    def _claimed(self, frame: Frame, pixels: Runs, names: Mapping[int, str] = {}) -> Marks:
        """A region of the cut that is painted with its own label becomes an object as a whole."""
        objects, result = FrameObjects(self.document, frame), self.document.result(frame)
        mended = (
            np.setdiff1d(pixels.values, [0, *result.object_ids]) if result.fill == "cut" else NO_RUNS.values
        )
        mended = np.intersect1d(mended, result.ids) if len(mended) else mended
        if len(mended) == 0:
            return objects.claimed(pixels, Origin.DRAWN, names)
        regions = result.labelling.without(np.setdiff1d(result.ids, mended)).runs(result.tree)
        return objects.claimed(regions.covered(pixels), Origin.CORRECTED, names)

    def _divide(self, frame: Frame, label: int, parts: Runs) -> None:
        objects, name = FrameObjects(self.document, frame), self.document.result(frame).classes.get(label)
        by_size = np.argsort(-np.bincount(parts.values, parts.lengths)[1:], kind="stable")
        ids = np.empty(len(by_size), np.int64)
        ids[by_size] = [label, *objects.free_ids(len(ids) - 1)]
        names = {other: name for other in ids.tolist() if name and other != label}
        record = objects.record_of(label)
        origin = (
            self._origin
            if record is None or record["origin"] == Origin.ASSIGNED
            else Origin(record["origin"])
        )
        self.annotations.change(objects.claimed(parts._replace(values=ids[parts.values - 1]), origin, names))

    def _describe(self, label: int, frame: Frame | int | None, **values: Any) -> None:
        frame, work = self._frame_with(label, frame), self.annotations
        objects = FrameObjects(self.document, frame)
        with work.at_once():
            work.end_step()
            if objects.record_of(label) is None:
                work.extend_step(objects.claimed(objects.pixels_of([label]).with_value(label), self._origin))
            work.extend_step(FrameObjects(self.document, frame).described([label], **values))
            work.end_step()

    def _label_at(self, frame: Frame, pixels: Array) -> int:
        """The one that most of these pixels have."""
        result = self.document.result(frame)
        touched = result.labelling.at(result.tree, pixels)
        labels, counts = np.unique(touched[touched > 0], return_counts=True)
        if len(labels) == 0:
            raise ValueError("There is no region there.")
        return int(labels[counts.argmax()])

    def _frame_with(self, label: int, frame: Frame | int | None) -> Frame:
        frame = self._places.frame(frame)
        if label not in self.document.result(frame).ids:
            raise ValueError(f"The result has no region {label}.")
        return frame


def _document_of(tree: Face | Document) -> tuple[Document, Frame | None]:
    """And the one frame of a series that it stands for, if it does."""
    if isinstance(tree, Document):
        return tree, None
    if not hasattr(tree, "document"):
        raise TypeError(f"Give what build, segment or load returned, not {type(tree).__name__}.")
    return tree.document, getattr(tree, "only_frame", None)


def _checked(label: int, most: int) -> int:
    if not 0 <= operator.index(label) <= most:
        raise ValueError(f"A label is from 0 to {most}, not {label}.")
    return int(label)
