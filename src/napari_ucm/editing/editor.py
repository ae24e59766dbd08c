"""Everything that a user can do to a document, without any window."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..core.public import Public
from ..core.runs import NO_RUNS, Runs
from ..hierarchy.labelling import Labelling
from ..image.axes import Frame
from ..measure.filters import Keep, check_filters
from ..measure.formulas import by_name, check_columns
from ..tracking.tracks import Anchor, anchor_of
from . import corrections
from .annotations import CYTOPLASM, NUCLEUS, Annotations, Fill
from .corrections import Places
from .document import Document
from .edit import Edit, add_objects
from .objects import MOST_ID, Object
from .result import Foreground, label_frame, without_gaps

if TYPE_CHECKING:
    import pandas as pd


class Face(Protocol):
    """A `Hierarchy` or a `Series`."""

    @property
    def document(self) -> Document: ...


class Editor(Public):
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

    _internal: ClassVar[Iterable[str]] = (
        *("add", "answer", "extend_seeds", "fill_by_seeds", "free_ids", "put", "region_around", "trim"),
        *("put_nuclei", "accept_end"),
    )
    _advice: ClassVar[Mapping[str, str]] = {
        "threshold": "Set `annotations.threshold`.",
        **dict.fromkeys(("regions", "n_regions"), "To cut into that many, set `annotations.regions`."),
    }

    def __init__(self, tree: Face | Document) -> None:
        self.document, self.only_frame = _document_of(tree)

    def __repr__(self) -> str:
        marked = repr(self.annotations).removeprefix("<Annotations")
        return f"<Editor of {self._places.layout.shape}, over {self.fill!r}{marked}"

    @property
    def annotations(self) -> Annotations:
        """The level, the marks and the filters. Set `threshold` or `regions` there to choose the cut."""
        return self.document.annotations

    @property
    def fill(self) -> Fill:
        """What lies under the objects: "cut", "seeds" or "nothing".

        From the first seed on, the seeds fill each frame that has any. For a series, that counts as "seeds".
        """
        frames = self.document.frames if self.only_frame is None else [self.only_frame]
        fills = {self.document.fill_of(frame) for frame in frames}
        return "seeds" if "seeds" in fills else fills.pop()

    @fill.setter
    def fill(self, fill: Fill) -> None:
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
        work, spread = self.annotations, self.document.seeded
        return self._drawn(lambda frame: Foreground(work, frame).seeded(spread(frame)), progress)

    def count(self, frame: Frame | int | None = None) -> int:
        """The number of labels in the result of a frame."""
        return self.document.result(self._places.frame(frame)).count

    @property
    def objects(self) -> "pd.DataFrame":
        """A row for each object in the result: `id`, `class` and `locked`; and in a series, `frame`."""
        import pandas as pd

        marked = {frame for frame, kind in self.annotations.marks if kind in ("objects", "assigned")}
        rows = []
        for frame in sorted(marked) if self.only_frame is None else [self.only_frame]:
            for label, each in sorted(self.document.result(frame).objects.items()):
                rows.append((label, each.name, each.locked, frame[0] if len(frame) == 1 else frame))
        table = pd.DataFrame(rows, columns=["id", "class", "locked", "frame"])
        table = table.astype({"id": np.int64, "class": str, "locked": bool})
        return table if self._places.layout.frame_axes else table.drop(columns="frame")

    def region_around(self, pixel: Sequence[int], steps: int = 0, of_cut: bool = False) -> Labelling:
        """1 on the result's region at a pixel, or on the cut's; with `steps`, on a node above or below."""
        frame, at = self._places.pixel(pixel)
        tree, work = self.document.tree(frame), self.annotations
        if steps:
            leaf = int(tree.finest.at(at)[0])
            return corrections.node_near(tree, leaf, tree.count(work.threshold, work.regions), steps)
        current = self._corrected(frame) if of_cut else self.document.result(frame).labelling
        label = current.at(tree, at)
        return current.selection(label[label > 0])

    def split(self, pixel: Sequence[int]) -> None:
        """Split the region at a pixel into its two children. The larger one keeps the id."""
        frame, at = self._places.pixel(pixel)
        with Edit(self.document, frame) as edit:
            edit.split(edit.result.label_at(at))

    def split_along(self, path: ArrayLike) -> None:
        """Split a region along the line through these points, even where the tree has no boundary."""
        frame, points = self._places.path(path)
        with Edit(self.document, frame) as edit:
            edit.split_along(corrections.line_through(points))

    def merge(self, pixels: ArrayLike) -> None:
        """Merge the regions at these pixels. The largest one gives its id, and its class if it has one."""
        frame, points = self._places.path(pixels)
        with Edit(self.document, frame) as edit:
            edit.merge(corrections.flat_indices(points, self.document.space_shape))

    def delete(self, pixel: Sequence[int]) -> None:
        """The region at a pixel becomes 0, until it is released or painted on. Objects behind it show."""
        frame, at = self._places.pixel(pixel)
        result, tracks = self.document.result(frame), self.document.tracker.latest
        is_bare = self.annotations.tracking and not result.labelling.at(result.tree, at)[0]
        position = (*frame, *map(int, np.unravel_index(at[0], result.tree.shape)))
        if is_bare and tracks and (found := tracks.object_at(position)) >= 0:  # only mending has found it
            self.put(frame, tracks.pixels_of(found).with_value(0))
        else:
            self.remove(result.label_at(at), frame)

    def remove(self, label: int | Sequence[int], frame: Frame | int | None = None) -> None:
        """`delete`, by one id or several. `frame` is as in `classify`."""
        with self._edit_of(labels := np.ravel(label).tolist(), frame) as edit:
            edit.trim(labels)

    def release(self, pixel: Sequence[int]) -> None:
        """Hand the object or the deleted region at a pixel back to the fill."""
        frame, at = self._places.pixel(pixel)
        with Edit(self.document, frame) as edit:
            edit.release(at)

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
        with Edit(self.document, frame) as edit:
            edit.assign(self.region_around(pixel, steps, of_cut=True).runs(self.document.tree(frame)), label)

    def paint(self, mask: ArrayLike, label: int) -> None:
        """Give exactly these pixels a label; nothing spreads, and locked objects keep theirs.

        An object that is painted over keeps its whole mask. The painted one comes in front of it, unless a
        locked object covers the painted one.

        Parameters
        ----------
        mask : bool array
            Of the shape of `labels()`.
        label : int
            That of a region, to mend its outline; an unused one, for a new object; or 0, to erase.
        """
        label, masks = _checked(label, MOST_ID), self._places.runs_by_frame(mask, "mask")
        for frame in masks:
            Edit(self.document, frame).require_unlocked([label])
        with self.annotations.step():
            for frame, runs in masks.items():
                self.put(frame, runs.with_value(label))

    def polygon(
        self, corners: ArrayLike, label: int | None = None, cut: bool = False, name: str | None = None
    ) -> int:
        """Make an object of the pixels in a polygon, add them to a region, or cut them from it.

        Parameters
        ----------
        corners : array of shape (n, ndim)
            Positions in `labels()`, all in one plane.
        label : int, optional
            The region to change. By default, the polygon is a new object of the class `name`.
        cut : bool
            Take the pixels from that region, and from no other.
        name : str, optional

        Returns
        -------
        int
            The object's id.
        """
        frame, points = self._places.path(corners)
        pixels = corrections.inside_polygon(self.document.space_shape, points)
        if cut and label is None:
            raise ValueError("To cut a polygon out, say which region to cut it from.")
        id = int(self.free_ids(frame)[0]) if label is None else _checked(label, MOST_ID)
        if cut:
            self.trim(frame, id, pixels)
        else:
            self.put(frame, pixels.with_value(id), {id: name} if name and label is None else {})
        return id

    def put(
        self,
        frame: Frame,
        pixels: Runs,
        names: Mapping[int, str] = {},
        take: bool = False,
        stroke: bool = False,
    ) -> None:
        """`paint` for runs that hold ids, with classes for some.

        With `take`, the objects that showed there lose the pixels. A `stroke` extends the open undo step.
        """
        with Edit(self.document, frame, stroke) as edit:
            edit.paint(pixels, names, take)

    def trim(self, frame: Frame, label: int, pixels: Runs, erase: bool = True, stroke: bool = False) -> None:
        """Take pixels from one region alone. Without `erase`, those of an object go back to the fill."""
        with Edit(self.document, frame, stroke) as edit:
            edit.trim([label], pixels, erase)

    def add(self, frame: Frame, objects: Iterable[Object]) -> None:
        """Add another tool's objects, from back to front, with ids that no object has. No tree is needed."""
        add_objects(self.annotations, frame, list(objects))

    def paint_nuclei(self, mask: ArrayLike, is_nucleus: bool = True) -> None:
        """Correct the nuclei that cells grew from. A nucleus belongs to the cell that it lies in.

        Parameters
        ----------
        mask : bool array
            Of the shape of `labels()`.
        is_nucleus : bool
            False makes these pixels cytoplasm.
        """
        with self.annotations.step():
            for frame, runs in self._places.runs_by_frame(mask, "mask").items():
                self.put_nuclei(frame, runs, is_nucleus)

    def put_nuclei(self, frame: Frame, pixels: Runs, is_nucleus: bool, stroke: bool = False) -> None:
        patch = pixels.with_value(NUCLEUS if is_nucleus else CYTOPLASM)
        with self.annotations.step(stroke):
            self.annotations.change({(frame, "nuclear"): patch})

    def free_ids(self, frame: Frame | int | None = None, count: int = 1) -> Array:
        """Ids for new objects."""
        return Edit(self.document, self._places.frame(frame)).free_ids(count)

    def bring_to_front(self, label: int, frame: Frame | int | None = None) -> None:
        """Show an object in front of all that it overlaps. `frame` is as in `classify`."""
        with self._edit_of([label], frame) as edit:
            edit.reorder(label, to_front=True)

    def send_to_back(self, label: int, frame: Frame | int | None = None) -> None:
        """Put an object behind all that it overlaps. `frame` is as in `classify`."""
        with self._edit_of([label], frame) as edit:
            edit.reorder(label, to_front=False)

    def answer(self, frame: Frame, boundaries: Array) -> None:
        """Note that these boundaries of the frame's graph are no longer in doubt."""
        pixels, axes = np.divmod(self.document.tree(frame).graph.boundaries["first"][boundaries], 3)
        pixels, places = np.unique(pixels, return_inverse=True)
        bits = self.annotations.get(frame, "answered").at(pixels)
        np.bitwise_or.at(bits, places, 1 << axes)
        self.annotations.change({(frame, "answered"): Runs.of_pixels(pixels, bits)})

    def seed(self, seeds: ArrayLike) -> None:
        """Add seeds: an array of the shape of `labels()`, with 0 where there is none."""
        with self.annotations.step():
            self.extend_seeds(self._places.runs_by_frame(seeds, "seeds"))

    def extend_seeds(self, patches: Mapping[Frame, Runs]) -> None:
        """As a part of the open undo step. 0 erases."""
        work = self.annotations
        is_first = not work.has("seeds") and any(patch.values.any() for patch in patches.values())
        with work.step(stroke=True):
            work.change({(frame, "seeds"): patch for frame, patch in patches.items()})
            if is_first:
                self.fill_by_seeds()

    def fill_by_seeds(self) -> None:
        """Let the seeds fill each frame that has any, and leave the other frames as they are."""
        if (fill := self.annotations.fill) is not None:
            self.annotations.change(fill=None, unseeded="cut" if fill == "cut" else "nothing")

    def classify(self, label: int, name: str | None, frame: Frame | int | None = None) -> None:
        """Give a class to a seed label, or to a region, which becomes an object. None takes it away.

        Parameters
        ----------
        label : int
        name : str or None
        frame : int or tuple of int, optional
            In a movie, the frame that the id belongs to.
        """
        if not isinstance(name, str | None):
            raise TypeError(f'A class is a name, such as "cell", and not {name!r}.')
        work, name, at = self.annotations, (name or "").strip(), self._places.frame(frame)
        seed = self.document.result(at).seed_labels.get(label)
        if seed is None or not work.objects_of(at).get(label).pixels.empty:
            self._describe(label, frame, name=name)
        else:
            work.change(names={other: text for other, text in (work.names | {seed: name}).items() if text})

    def lock(self, label: int, locked: bool = True, frame: Frame | int | None = None) -> None:
        """No edit changes the pixels of a locked object. `frame` is as in `classify`."""
        self._describe(label, frame, locked=bool(locked))

    def hide(self, label: int, hidden: bool = True, frame: Frame | int | None = None) -> None:
        """A hidden object is not drawn, but stays in the result. `frame` is as in `classify`."""
        self._describe(label, frame, hidden=bool(hidden))

    def rename_class(self, old: str, new: str) -> None:
        """Give this work's objects of a class another name. `ucm.rename_class` also renames boxes."""
        work = self.annotations
        named = {at: each for at, each in work.as_change().objects.items() if each.name == old}
        work.change(
            objects={at: each._replace(pixels=NO_RUNS, name=new) for at, each in named.items()},
            names={label: new if name == old else name for label, name in work.names.items()},
        )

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
        self._choose(
            stroke, keep=(keep,) if isinstance(keep, Keep) else tuple(keep), fill_holes=bool(fill_holes)
        )

    def set_column(self, name: str, expression: str | None) -> None:
        """Add a column to the region table, which can be filtered by like any other; or change one.

        Parameters
        ----------
        name : str
        expression : str or None
            Such as "nucleus_area / area". None removes the column, and its filter.
        """
        work = self.annotations
        formulas = {each.name: each.expression for each in by_name(work.columns).values()}
        if expression is None and formulas.pop(name, None) is None:
            raise ValueError(f"There is no column {name!r} from an expression.")
        keep = tuple(each for each in work.keep if expression is not None or each.column != name)
        columns = check_columns(formulas | ({} if expression is None else {name: expression}))
        self._choose(False, keep=keep, columns=columns)

    def _choose(self, stroke: bool, **choices: Any) -> None:
        """What cannot be measured is refused before it is kept."""
        trial = self.document.snapshot()
        trial.annotations.change(**choices)
        check_filters(trial.annotations.keep, trial.annotations.columns)
        built = next((frame for frame in trial.trees.visited if trial.built(frame)), trial.frames[0])
        found = label_frame(trial.result(built), trial.source, built, trial.annotations.columns)
        if choices.get("columns"):
            found.table()
        with self.annotations.step(stroke):
            self.annotations.change(**choices)

    def clear(self, *kinds: str) -> None:
        """Remove the "seeds", the "objects", or by default both, from every frame. Locked objects stay."""
        if unknown := set(kinds) - {"seeds", "objects"}:
            raise ValueError(f'There are no marks of the kind {unknown.pop()!r}, only "seeds" and "objects".')
        work, removal = self.annotations, self.annotations.removal()

        def goes(frame: Frame, kind: str) -> bool:
            is_chosen = not kinds or ("seeds" if kind == "seeds" else "objects") in kinds
            return is_chosen and self.only_frame in (None, frame)

        edits = {at: edit for at, edit in removal.objects.items() if goes(at[0], "objects")}
        work.change(
            {place: patch for place, patch in removal.marks.items() if goes(*place)},
            {at: edit for at, edit in edits.items() if not work.objects_of(at[0]).get(edit.id).locked},
        )

    def link(self, pixel: Sequence[int], other: Sequence[int]) -> None:
        """Tell `track` that the objects at two pixels of different frames are one cell.

        That replaces the earlier one's other links, unless you made them: your second link is a division.

        Parameters
        ----------
        pixel, other : sequence of int
            Each with its frame, such as (t, y, x).
        """
        earlier, later = sorted([self._anchor(pixel), self._anchor(other)])
        if earlier[0] == later[0]:
            raise ValueError(f"A link joins two frames, but both pixels are in frame {earlier[0]:.0f}.")
        self._set_past(later, earlier)

    def unlink(self, pixel: Sequence[int]) -> None:
        """Tell `track` that the object at a pixel has no past, and so starts a track.

        Parameters
        ----------
        pixel : sequence of int
            With its frame, such as (t, y, x).
        """
        self._set_past(self._anchor(pixel), None)

    def accept_end(self, pixel: Sequence[int]) -> None:
        """Note that it is no longer in doubt that a track ends with the object at a pixel."""
        anchor = self._anchor(pixel)
        self.annotations.change(links=(*self.annotations.links, (anchor, anchor)))

    def _anchor(self, pixel: Sequence[int]) -> Anchor:
        document = self.document
        if len(self._places.layout.frame_axes) != 1:
            raise ValueError("Links join the frames of a movie, and this is not one.")
        frame, at = self._places.pixel(pixel)
        position = (*frame, *map(int, np.unravel_index(at[0], document.space_shape)))
        result, tracks = document.result(frame), document.tracker.latest
        if not result.labelling.at(result.tree, at)[0] and not (tracks and tracks.object_at(position) >= 0):
            raise ValueError(f"There is no object at {tuple(pixel)}.")
        return anchor_of(position, document.space_shape)

    def _set_past(self, anchor: Anchor, past: Anchor | None) -> None:
        others = [link for link in self.annotations.links if link[1] != anchor or link[0] == anchor]
        self.annotations.change(links=(*others, (past, anchor)))

    def undo(self) -> None:
        """Take back the last edit, if there is one."""
        self.annotations.undo()

    def redo(self) -> None:
        """Make the edit that was last undone again."""
        self.annotations.redo()

    def replace_tree(self, tree: Face | Document) -> None:
        """Carry the work and its history over to another hierarchy of the same pixels."""
        new, only = _document_of(tree)
        if (shape := self.document.shape) != new.shape:
            raise ValueError(f"The work is for shape {shape}, but the new hierarchy has {new.shape}.")
        new.take_work_of(self.document)
        self.document, self.only_frame = new, only

    @property
    def _places(self) -> Places:
        return Places(self.document, self.only_frame)

    def _corrected(self, frame: Frame) -> Labelling:
        return Foreground(self.annotations, frame).corrected(self.document.cut(frame))

    def _drawn(self, labelling_of: Callable[[Frame], Labelling], progress: Progress) -> Any:
        def draw(frame: Frame) -> Any:
            return labelling_of(frame).image(self.document.tree(frame))

        return self.document.stack(draw, progress) if self.only_frame is None else draw(self.only_frame)

    def _describe(self, label: int, frame: Frame | int | None, **values: Any) -> None:
        with self._edit_of([label], frame) as edit:
            edit.describe(label, **values)

    def _edit_of(self, labels: list[int], frame: Frame | int | None) -> Edit:
        edit = Edit(self.document, self._places.frame(frame))
        regions = [label for label in labels if label <= 0 or edit.objects.get(label).pixels.empty]
        if regions and len(missing := np.setdiff1d(regions, edit.result.ids, assume_unique=True)):
            raise ValueError(f"The result has no region {missing[0]}.")
        return edit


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
