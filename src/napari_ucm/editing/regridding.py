"""Carry work over to another grid: other frames of the same pixels, or another level of a pyramid.

Each mark is converted from the grid that it was drawn on, so a visit to a coarse level loses no detail.
"""

from itertools import count, product

import numpy as np

from ..core.arrays import Array
from ..core.runs import NO_RUNS, Runs
from ..image.axes import Frame, FrameLayout
from .annotations import Annotations, Change, Edits, Marks, Step
from .objects import Origin


def regridded(work: Annotations, old: FrameLayout, new: FrameLayout) -> Annotations:
    """A copy of the work with its history, for labels of the same extent in another layout."""
    moved, unsaved, ids = work.copy(), work.unsaved, _DistinctIds(work, new)
    for step in reversed(work.done):
        moved.apply(step.before)
    grid, first = old, moved.as_change()
    if work.first_marks is not None and moved.same_as(work.first_marks[2], choices=()):
        grid, first, _ = work.first_marks
    moved.marks, moved.objects, first = {}, {}, ids.given(first, grid)
    moved.apply(_converted(first, grid, new, moved))
    moved.first_marks = grid, first, moved.copy()
    for step in (*work.done, *reversed(work.undone)):
        grid, drawn = step.drawn or (old, step.after)
        after = _converted(drawn := ids.given(drawn, grid), grid, new, moved)
        marks = {place: moved.get(*place).under(patch) for place, patch in after.marks.items()}
        objects = {at: moved.objects_of(at[0]).get(at[1]).before(edit) for at, edit in after.objects.items()}
        moved.done.append(Step(Change(marks, objects, step.before.choices), after, (grid, drawn)))
        moved.apply(after)
    for _ in work.undone:
        moved.undo()
    chosen = {name: getattr(work, name) for step in work.done for name in step.after.choices}
    moved.apply(Change({}, {}, chosen))
    if not unsaved:
        moved.mark_saved()
    return moved


class _DistinctIds:
    """Region 5 of one slice and region 5 of the next are two objects, also once they are in one volume."""

    def __init__(self, work: Annotations, new: FrameLayout) -> None:
        changes = (work.as_change(), *(step.after for step in (*work.done, *work.undone)))
        largest = max((abs(label) for change in changes for _, label in change.objects), default=0)
        self._new, self._free = new, count(max(largest + 1, work.free_label()))
        self._owners: dict[int, Frame | None] = {}  # None for an object that was made across slices
        self._renamed: dict[tuple[Frame, int], int] = {}

    def given(self, change: Change, grid: FrameLayout) -> Change:
        is_joining, objects = bool(set(grid.frame_axes) - set(self._new.frame_axes)), Edits()
        for (frame, label), edit in change.objects.items():
            owner = self._owners.setdefault(label, frame if is_joining else None)
            if is_joining and (frame, label) not in self._renamed:
                is_apart = owner not in (None, frame) and edit.origin in (Origin.CORRECTED, Origin.DELETED)
                self._renamed[frame, label] = int(np.sign(label)) * next(self._free) if is_apart else label
            if is_joining and (label := self._renamed[frame, label]) != edit.id:
                pixels = edit.pixels._replace(values=(edit.pixels.values != 0) * label)
                edit = edit._replace(id=label, pixels=pixels)
            objects[frame, label] = edit
        return change._replace(objects=objects)


def _converted(change: Change, old: FrameLayout, new: FrameLayout, work: Annotations) -> Change:
    """`work` is on the new grid, as the change finds it."""
    if (old.shape, old.frame_axes) == (new.shape, new.frame_axes):
        return change
    marks, objects = Marks(), Edits()
    for kind in {kind for _, kind in change.marks} - {"answered"}:  # the boundaries will be others
        runs = {frame: runs for (frame, each), runs in change.marks.items() if each == kind}
        marks |= {(frame, kind): moved for frame, moved in _moved(runs, old, new, kind == "seeds").items()}
    for (frame, label), edit in change.objects.items():
        patches = _moved({frame: edit.pixels}, old, new)
        having = [each for each in _frames_with(frame, old, new) if label in work.objects_of(each).by_id]
        for each in {*patches, *having}:
            earlier = objects[each, label].pixels if (each, label) in objects else NO_RUNS
            objects[each, label] = edit._replace(pixels=earlier.covered(patches.get(each, NO_RUNS)))
    for (frame, label), edit in objects.items():
        present = work.objects_of(frame).get(label)
        if edit.origin == Origin.NONE and not present.after(edit).pixels.empty:  # it has other slices
            objects[frame, label] = present._replace(pixels=edit.pixels)
    return Change(marks, objects, change.choices)


def _frames_with(frame: Frame, old: FrameLayout, new: FrameLayout) -> list[Frame]:
    """Those of the new layout that may have pixels of an old one."""
    known = dict(zip(old.frame_axes, frame, strict=True))
    same = {axis: [at] for axis, at in known.items() if old.shape[axis] == new.shape[axis]}
    return list(product(*(same.get(axis, range(new.shape[axis])) for axis in new.frame_axes)))


def _moved(
    runs: dict[Frame, Runs], old: FrameLayout, new: FrameLayout, thin: bool = False
) -> dict[Frame, Runs]:
    """A `thin` stroke must not fall between the new pixels."""
    positions, values = old.positions(runs)
    for axis, (before, after) in enumerate(zip(old.shape, new.shape, strict=True)):
        if after < before and thin:
            positions[axis] = positions[axis] * after // before
        elif after != before:
            positions, values = _resampled(positions, values, axis, before, after)
    return new.runs_by_frame(positions, values)


def _resampled(positions: Array, values: Array, axis: int, before: int, after: int) -> tuple[Array, Array]:
    """Each new pixel takes the old one under its centre."""
    takers = np.bincount((2 * np.arange(after) + 1) * before // (2 * after), minlength=before)
    counts = takers[positions[axis]]
    positions, values = np.repeat(positions, counts, axis=1), np.repeat(values, counts)
    nth = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)
    positions[axis] = (np.cumsum(takers) - takers)[positions[axis]] + nth
    return positions, values
