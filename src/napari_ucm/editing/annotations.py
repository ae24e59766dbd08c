"""A user's work, kept in pixel terms so that it outlives any one hierarchy."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.runs import NO_RUNS, Runs

Frame = tuple[int, ...]
Kind = Literal["seeds", "assigned", "corrected"]
KINDS: tuple[Kind, ...] = ("seeds", "assigned", "corrected")

UNDO_STEPS = 1000


class Edit(NamedTuple):
    frame: Frame
    kind: Kind
    before: Runs
    after: Runs


@dataclass(eq=False, repr=False)
class Annotations:
    """Marks on each frame, the choices that go with them, and one undo history for all marks.

    There are three kinds of mark. Seeds spread. Assigned pixels were given a label outright, and do
    not spread. Corrected pixels belong to a numbered region that the threshold leaves alone.
    """

    marks: dict[tuple[Frame, Kind], Runs] = field(default_factory=dict)
    threshold: float | None = None
    regions: int | None = None
    names: dict[int, str] = field(default_factory=dict)
    background: int | None = None
    limit: float | None = None
    appearance: bool = False

    def __post_init__(self) -> None:
        self._done: deque[list[Edit]] = deque(maxlen=UNDO_STEPS)
        self._undone: list[list[Edit]] = []
        self._step_is_open = False
        self.saved = self.snapshot()

    def __repr__(self) -> str:
        pixels = dict.fromkeys(KINDS, 0)
        for (_, kind), runs in self.marks.items():
            pixels[kind] += int((runs.stops - runs.starts).sum())
        counts = [f"{count:,} {kind}" for kind, count in pixels.items()]
        return f"<Annotations: {', '.join(counts)} pixels>"

    def get(self, frame: Frame, kind: Kind) -> Runs:
        return self.marks.get((frame, kind), NO_RUNS)

    def has(self, *kinds: Kind) -> bool:
        return any(kind in kinds for _, kind in self.marks)

    def labels(self, *kinds: Kind) -> list[int]:
        """The values in use, over all frames."""
        values = [runs.values for (_, kind), runs in self.marks.items() if kind in kinds]
        return np.unique(np.concatenate([NO_RUNS.values, *values])).tolist()

    def free_label(self) -> int:
        """Above every seed label that has pixels or a meaning."""
        return max([*self.labels("seeds", "assigned"), *self.names, self.background or 0]) + 1

    def edit(self, frame: Frame, kind: Kind, patch: Runs) -> None:
        """Lay a patch on the marks, as part of the open undo step."""
        before = self.get(frame, kind).under(patch)
        if before.same_as(patch):
            return
        self._apply(frame, kind, patch)
        if not self._step_is_open:
            self._done.append([])
            self._undone.clear()
            self._step_is_open = True
        self._done[-1].append(Edit(frame, kind, before, patch))

    def end_step(self) -> None:
        """The next edit is undone apart from the earlier ones."""
        self._step_is_open = False

    def undo(self) -> list[Edit]:
        """Take back the last step, and return its edits."""
        self.end_step()
        if not self._done:
            return []
        self._undone.append(self._done.pop())
        for edit in reversed(self._undone[-1]):
            self._apply(edit.frame, edit.kind, edit.before)
        return self._undone[-1]

    def redo(self) -> list[Edit]:
        if not self._undone:
            return []
        self._done.append(self._undone.pop())
        for edit in self._done[-1]:
            self._apply(edit.frame, edit.kind, edit.after)
        return self._done[-1]

    def replace_marks(self, marks: dict[tuple[Frame, Kind], Runs]) -> None:
        """Start again from these marks, with no history."""
        self.marks = marks
        self.end_step()
        self._done.clear()
        self._undone.clear()

    def snapshot(self) -> tuple[Any, ...]:
        """What took effort to make. Runs never change, so this copies none."""
        return dict(self.marks), dict(self.names), self.background

    @property
    def unsaved(self) -> bool:
        marks, *choices = self.saved
        if marks.keys() != self.marks.keys() or choices != [self.names, self.background]:
            return True
        return not all(runs is marks[key] or runs.same_as(marks[key]) for key, runs in self.marks.items())

    def _apply(self, frame: Frame, kind: Kind, patch: Runs) -> None:
        self.marks[frame, kind] = self.get(frame, kind).covered(patch).nonzero()
        if self.marks[frame, kind].empty:
            del self.marks[frame, kind]
