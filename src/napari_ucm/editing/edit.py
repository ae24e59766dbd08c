"""One edit of a frame, worked out as changes of its marks. It never changes a locked object's pixels."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.runs import NO_RUNS, Runs
from ..hierarchy.leaves import sizes_under
from ..image.axes import Frame
from ..tracking.tracks import Anchor, anchor_of, anchored_at
from .annotations import NO_LABEL, Annotations, Edits, Kind, Marks
from .corrections import children_of, flat_indices, sides_of
from .document import Document
from .objects import ERASER, Object, Origin
from .result import FrameResult


class Edit:
    """Its calls all see the frame as it was before. The changes are made at the end of its `with` block."""

    def __init__(self, document: Document, frame: Frame, stroke: bool = False) -> None:
        """A `stroke` extends the open undo step."""
        self._document, self._frame, self._work = document, frame, document.annotations
        self.objects = self._work.objects_of(frame)
        self._marks, self._edits, self._is_stroke = Marks(), Edits(), stroke
        self._may_change_fill = False
        self._linked: dict[Anchor, int] = {}  # the labels under the user's links, whose pixels are taken

    @cached_property
    def result(self) -> FrameResult:
        return self._document.result(self._frame)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """One undo step, which also notes the leaves that the marks now fit."""
        if error is not None:
            return
        document, frame, work = self._document, self._frame, self._work
        is_new_tree = work.made_on.get(frame) != (stamp := document.stamp(frame))
        inherited = document.inherited(frame) if is_new_tree else NO_RUNS
        keeps_seeds = not self._may_change_fill and document.fill_of(frame) == "seeds"
        assigned = work.get(frame, "assigned")
        with work.step(self._is_stroke):
            if work.change(self._marks, self._edits) and is_new_tree:
                patch = work.get(frame, "inherited").with_value(0).covered(inherited)
                work.change({(frame, "inherited"): patch}, made_on=work.made_on | {frame: stamp})
            if keeps_seeds and document.fill_of(frame) != "seeds":  # its last seed label became an object
                work.change({(frame, "unassigned"): assigned.with_value(1)})
            if self._linked:
                self._move_links()

    def _note_links(self, pixels: Runs) -> None:
        shape = self._document.space_shape
        for anchor in (each for link in self._work.links for each in link if each):
            if (position := anchored_at(anchor, shape)) and position[:1] == self._frame:
                at = flat_indices(np.array([position[1:]]), shape)
                if pixels.with_value(1).at(at)[0] and (
                    label := self.result.labelling.at(self.result.tree, at)[0]
                ):
                    self._linked[anchor] = int(label)

    def _move_links(self) -> None:
        """A link stays with its object, when that loses the pixel that was clicked."""
        result, moved = self._document.result(self._frame), {}
        for anchor, label in self._linked.items():
            if not (left := result.pixels_of([label])).empty:
                points = np.transpose(np.unravel_index(left.pixels()[0], result.tree.shape))
                middle = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
                moved[anchor] = anchor_of((*self._frame, *middle.tolist()), result.tree.shape)
        links = ((past and moved.get(past, past), moved.get(own, own)) for past, own in self._work.links)
        self._work.change(links=tuple(links))

    def require_unlocked(self, labels: Iterable[int]) -> None:
        for label in labels:
            if self.objects.get(label).locked:
                raise ValueError(f"Object {label} is locked. Unlock it to change it.")

    def _mask_of(self, label: int) -> Runs:
        """The pixels that show a label, and those of its object that others cover."""
        return self.objects.get(label).pixels.covered(self.result.pixels_of([label])).with_value(label)

    def free_ids(self, count: int) -> Array:
        """The lowest that are above the cut's labels and mean nothing yet, in any frame."""
        result, least = self.result, 1
        ids = result.ids if result.labelling is result.unfiltered else result.unfiltered.ids(result.tree)
        used = np.append(self._work.used_labels(), ids)
        if result.fill == "cut":
            least = int(self._document.cut(self._frame).table.max(initial=0)) + 1
            least = 1 if (self._frame, "shelved") in self._work.marks else least
        used = used[used >= least]
        return np.setdiff1d(np.arange(least, least + count + len(used)), used, assume_unique=True)[:count]

    def paint(self, pixels: Runs, names: Mapping[int, str], take: bool) -> None:
        """These pixels show the ids that they hold; 0 erases. With `take`, their old objects lose them."""
        self.require_unlocked(np.unique(pixels.values).tolist())
        result, pixels = self.result, self._unlocked(pixels)
        self._note_links(pixels)
        self._unassign(pixels)
        for label, part in pixels.by_value().items():
            if label == 0:
                self._erase(part, ERASER, self.objects.touching(part))
            elif self._is_seed_label(label) and not take:
                self._mark("assigned", part.with_value(result.seed_labels[label]))
            elif not self._is_object(label) and label in result.ids:  # a region becomes an object as a whole
                self._unassign(rest := result.pixels_of([label]).outside(pixels))
                self._cover(self._as_object(label), rest.covered(part), take)
            else:
                origin = self._origin if take else Origin.DRAWN
                new = Object(label, origin=origin, place=self.objects.front_place)
                self._cover(self.objects.get(label) if self._is_object(label) else new, part, take)
            if label in names and (self._frame, label) in self._edits:
                self._set(self.objects.get(label), name=names[label])

    def assign(self, pixels: Runs, label: int) -> None:
        """Give a seed label, or none, to exactly these pixels. Other seeds among them go."""
        pixels, self._may_change_fill = self._unlocked(pixels), True
        seeds = self._work.get(self._frame, "seeds").inside(pixels)
        self._mark("seeds", seeds.select(seeds.values != label).with_value(0))
        self._mark("assigned", pixels.with_value(label or NO_LABEL))

    def trim(self, labels: list[int], pixels: Runs | None = None, erase: bool = True) -> None:
        """Regions lose these pixels, or all. Objects behind show again; with `erase`, the fill does not."""
        self.require_unlocked(labels)
        shown = self.result.pixels_of(labels)
        self._unassign(shown := shown if pixels is None else shown.inside(pixels))
        self._note_links(shown)
        for each in map(self.objects.get, labels):
            self._take(each, each.pixels if pixels is None else pixels)
        if erase:
            erasure = ERASER if pixels is not None else min([ERASER, *self.objects.by_id]) - 1
            self._erase(shown, erasure, [each for each in self.objects.touching(shown) if each.id < 0])

    def split(self, label: int) -> None:
        tree, labelling = self.result.tree, self.result.labelling
        is_present = (labelling.table == label) & (labelling.leaf_sizes(tree) > 0)  # by leaf
        patch = labelling.patch.select(labelling.patch.values == label)
        if not (patch := patch.covered(self.objects.get(label).pixels)).empty:
            is_present |= sizes_under(tree.finest, patch, len(is_present)) > 0
        self._divide(label, children_of(tree, self._mask_of(label), np.flatnonzero(is_present)))

    def split_along(self, line: Array) -> None:
        shape = self.result.tree.shape
        label = self.result.label_at(flat_indices(line, shape))
        self._divide(label, sides_of(shape, self._mask_of(label), line))

    def _divide(self, label: int, parts: Runs) -> None:
        """Into the parts of its mask, which are numbered from 1. The largest keeps the id."""
        self.require_unlocked([label])
        largest, *others = sorted(parts.by_value().values(), key=lambda part: -part.lengths.sum())
        whole = self._as_object(label)
        if self._is_seed_label(label):
            self._unassign(parts)
        self._give(whole, largest)
        for part, free in zip(others, self.free_ids(len(others)).tolist(), strict=True):
            self._take(whole, part)
            self._give(Object(free, name=whole.name, origin=whole.origin, place=whole.place), part)

    def merge(self, pixels: Array) -> None:
        """The largest gives its id, and the largest with a class gives that. It is where the foremost was."""
        tree, labelling = self.result.tree, self.result.labelling
        if len(touched := np.setdiff1d(labelling.at(tree, pixels), [0])) < 2:
            raise ValueError("To merge, touch at least two regions.")
        ids, sizes = labelling.sizes(tree)
        labels = touched[np.argsort(-sizes[np.searchsorted(ids, touched)], kind="stable")].tolist()
        self.require_unlocked(labels)
        parts = [self._as_object(label) for label in labels]
        name = next((part.name for part in parts if part.name), "")
        is_seeded = any(map(self._is_seed_label, labels))  # its assigned pixels may lie over objects
        places = [part.place for part in parts if is_seeded or self._is_object(part.id)]
        joined = parts[0]._replace(name=name, place=max(places, default=parts[0].place))
        shown, behind = self.result.pixels_of(labels), Runs.stacked(part.pixels for part in parts)
        for locked in map(self.objects.get, self.objects.locked):
            if locked.rank < joined.rank:  # it must not come to be covered
                behind = behind.outside(showing := self._shown_part(locked.id, locked.pixels))
                self._take(joined, showing)
        self._unassign(shown)
        self._give(joined, behind.covered(shown))
        self._set(joined, name=joined.name, place=joined.place)
        for part in parts[1:]:
            self._take(part, part.pixels)

    def describe(self, label: int, **values: Any) -> None:
        """Other values for an object. A region becomes one."""
        each = self._as_object(label)
        if not self._is_object(label):
            self._unassign(shown := self.result.pixels_of([label]))
            self._give(each, shown)
        self._set(each, **values)

    def reorder(self, label: int, to_front: bool) -> None:
        in_front = self.objects.front.inside(self.objects.get(label).pixels)
        self.require_unlocked(np.unique(in_front.values).tolist() if to_front else [label])
        self.describe(label, place=self.objects.front_place if to_front else self.objects.back_place)

    def release(self, pixel: Array) -> None:
        """Remove the mark that shows at a pixel."""
        self._may_change_fill = True
        kinds: list[Kind] = ["assigned", "objects", "shelved"]
        for kind in kinds if self.result.fill == "cut" else kinds[:-1]:
            runs = self._work.get(self._frame, kind)
            if (label := int(runs.at(pixel)[0])) and kind == "objects":
                self._release_object(self.objects.get(label))
            elif label:
                self._mark(kind, runs.select(runs.values == label).with_value(0))
            if label:
                return

    def _release_object(self, each: Object) -> None:
        """Its id stays taken if a region has stepped aside for it, lest that region's id change."""
        self.require_unlocked([each.id])
        self._take(each, each.pixels)
        free = self._document.filling(self._frame).covered(self.result.foreground.runs.with_value(0))
        if each.id not in free.ids(self.result.tree):
            self._set(each, origin=Origin.NONE)

    @property
    def _origin(self) -> Origin:
        return Origin.CORRECTED if self.result.fill == "cut" else Origin.DRAWN

    def _unassign(self, pixels: Runs) -> None:
        self._mark("assigned", self._work.get(self._frame, "assigned").inside(pixels).with_value(0))

    def _is_object(self, label: int) -> bool:
        return not self.objects.get(label).pixels.empty

    def _is_seed_label(self, label: int) -> bool:
        return not self._is_object(label) and label in self.result.seed_labels

    def _as_object(self, label: int) -> Object:
        """The object with this id; or the one, with no pixels yet, that a region would become."""
        if self._is_object(label):
            return self.objects.get(label)
        if self._is_seed_label(label):
            name = self._work.names.get(self.result.seed_labels[label], "")
            return Object(label, name=name, place=self.objects.front_place)
        return Object(label, origin=self._origin, place=self.objects.front_place)

    def _shown_part(self, label: int, pixels: Runs) -> Runs:
        marked = self.result.foreground.runs.inside(pixels)
        return marked.select(marked.values == label)

    def _unlocked(self, pixels: Runs) -> Runs:
        if not self.objects.locked:
            return pixels
        front = self.objects.front.inside(pixels)
        return pixels.outside(front.select(np.isin(front.values, self.objects.locked)))

    def _cover(self, each: Object, pixels: Runs, take: bool) -> None:
        """The object comes in front of those that it is painted over, unless a locked one covers it.

        They keep their masks, but regions of the cut never overlap each other.
        """
        others = [other for other in self.objects.touching(pixels) if other.id > 0 and other.id != each.id]
        is_behind = any(other.place >= each.place for other in others)
        if is_behind and set(self.objects.locked).isdisjoint(self.objects.front.inside(each.pixels).values):
            each = each._replace(place=self.objects.front_place)
        for other in others:
            if other.origin == each.origin == Origin.CORRECTED:
                self._take(other, pixels)
            elif take:
                self._take(other, self._shown_part(other.id, pixels))
        self._give(each, pixels)
        self._set(each, place=each.place)

    def _erase(self, pixels: Runs, erasure: int, losers: list[Object]) -> None:
        for each in losers:
            if each.id != erasure:
                self._take(each, pixels)
        self._give(Object(erasure, origin=Origin.DELETED), pixels)

    def _give(self, each: Object, pixels: Runs) -> None:
        self._patch(each, pixels.outside(self.objects.get(each.id).pixels).with_value(each.id))

    def _take(self, each: Object, pixels: Runs) -> None:
        if not each.locked:
            self._patch(each, each.pixels.inside(pixels).with_value(0))

    def _patch(self, each: Object, patch: Runs) -> None:
        if not patch.empty:
            edit = self._edits.get((self._frame, each.id))
            self._set(each, pixels=patch if edit is None else edit.pixels.covered(patch), intact=False)

    def _set(self, each: Object, **values: Any) -> None:
        """`each` gives the other values, if this is its first change."""
        edit = self._edits.get((self._frame, each.id)) or each._replace(pixels=NO_RUNS)
        self._edits[self._frame, each.id] = edit._replace(**values)

    def _mark(self, kind: Kind, patch: Runs) -> None:
        self._marks[self._frame, kind] = self._marks.get((self._frame, kind), NO_RUNS).covered(patch)


def add_objects(work: Annotations, frame: Frame, objects: list[Object]) -> None:
    """They go in front of the present ones, unless they would cover one that is locked."""
    present, edits = work.objects_of(frame), Edits()
    area = Runs.stacked(each.pixels for each in objects).with_value(1) if present.by_id else NO_RUNS
    is_blocked = any(each.locked for each in present.touching(area))
    first = present.back_place - len(objects) if is_blocked else present.front_place
    for place, each in enumerate(objects, first):
        label = int(each.id)
        if label < 1 or (frame, label) in edits or not present.get(label).pixels.empty:
            raise ValueError(f"The id {label} is in use, or below 1.")
        edits[frame, label] = each._replace(id=label, pixels=each.pixels.with_value(label), place=place)
    work.change({(frame, "inherited"): area}, edits)
