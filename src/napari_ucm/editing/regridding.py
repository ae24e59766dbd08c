"""Carry work over to another grid: other frames of the same pixels, or another level of a pyramid.

Each mark is converted from the grid that it was drawn on, so a visit to a coarse level loses no detail.
"""

import numpy as np

from ..core.arrays import Array, frozen
from ..image.axes import Frame, FrameLayout
from .annotations import KINDS, Annotations, Change, Marks, Step, same_marks
from .records import Origin


def regridded(work: Annotations, old: FrameLayout, new: FrameLayout) -> Annotations:
    """A copy of the work with its history, for labels of the same extent in another layout."""
    moved, unsaved = work.copy(), work.unsaved
    for step in reversed(work.done):
        moved.apply(step.before)
    grid, first = old, moved.marks
    if work.first_marks is not None and same_marks(first, work.first_marks[2]):
        grid, first, _ = work.first_marks
    moved.marks = {place: runs for place, runs in _converted(first, grid, new).items() if not runs.empty}
    moved.first_marks = grid, first, dict(moved.marks)
    for step in (*work.done, *reversed(work.undone)):
        grid, patches = drawn = step.drawn or (old, step.after.marks)
        after = Change(_converted(patches, grid, new), step.after.choices)
        under = {place: moved.get(*place).under(patch) for place, patch in after.marks.items()}
        moved.done.append(Step(Change(under, step.before.choices), after, drawn))
        moved.apply(after)
    for _ in work.undone:
        moved.undo()
    moved.apply(Change({}, {name: getattr(work, name) for step in work.done for name in step.after.choices}))
    if set(old.frame_axes) - set(new.frame_axes):
        moved.records = _with_distinct_ids(work)
    if not unsaved:
        moved.mark_saved()
    return moved


def _converted(marks: Marks, old: FrameLayout, new: FrameLayout) -> Marks:
    if (old.shape, old.frame_axes) == (new.shape, new.frame_axes):
        return dict(marks)
    converted: Marks = {}
    for kind in KINDS:
        positions, values = old.positions({frame: r for (frame, each), r in marks.items() if each == kind})
        for axis, (before, after) in enumerate(zip(old.shape, new.shape, strict=True)):
            if after < before and kind == "seeds":  # a thin stroke must not fall between the new pixels
                positions[axis] = positions[axis] * after // before
            elif after != before:
                positions, values = _resampled(positions, values, axis, before, after)
        converted |= {(frame, kind): runs for frame, runs in new.runs_by_frame(positions, values).items()}
    return converted


def _resampled(positions: Array, values: Array, axis: int, before: int, after: int) -> tuple[Array, Array]:
    """Each new pixel takes the old one under its centre."""
    takers = np.bincount((2 * np.arange(after) + 1) * before // (2 * after), minlength=before)
    counts = takers[positions[axis]]
    positions, values = np.repeat(positions, counts, axis=1), np.repeat(values, counts)
    nth = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)
    positions[axis] = (np.cumsum(takers) - takers)[positions[axis]] + nth
    return positions, values


def _with_distinct_ids(work: Annotations) -> Array:
    """Region 5 of one slice and region 5 of the next are two objects, also once they are in one volume."""
    records, free = work.records.copy(), int(work.records["id"].max()) + work.free_label()
    first_frame: dict[int, Frame] = {}
    renamed: dict[tuple[Frame, int], int] = {}
    seen: set[int] = set()
    for marks in (work.marks, *(step.after.marks for step in (*work.done, *work.undone))):
        for (frame, kind), runs in marks.items():
            for key in set(runs.values.tolist()) - seen if kind != "seeds" else ():
                seen.add(key)
                label = int(work.records["id"][key])
                if (
                    records["origin"][key] == Origin.CORRECTED
                    and first_frame.setdefault(label, frame) != frame
                ):
                    records["id"][key] = renamed.setdefault((frame, label), free + len(renamed))
    return frozen(records)
