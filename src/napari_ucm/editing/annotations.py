"""A user's work, kept in pixel terms so that it outlives any one tree, with one undo history."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple
from weakref import WeakMethod

import numpy as np

from ..core.arrays import Array, distinct, frozen
from ..core.runs import NO_RUNS, Runs
from ..hierarchy.best import Best
from ..image.axes import Frame, FrameLayout
from ..measure.filters import Keep
from .records import NO_RECORDS

# Seeds hold labels; the others hold keys of records. "shelved" are corrections of the cut that lie under
# the objects, and show only while the cut fills the result.
Kind = Literal["seeds", "objects", "shelved"]
KINDS: tuple[Kind, ...] = ("seeds", "objects", "shelved")
Fill = Literal["cut", "seeds", "nothing"]
FILLS: tuple[Fill, ...] = ("cut", "seeds", "nothing")
Marks = dict[tuple[Frame, Kind], Runs]

UNDO_STEPS = 1000
WORK = ("names", "backgrounds", "keep", "fill_holes")  # choices that took effort, as marks did
CHOICES = (*WORK, "threshold", "regions", "best", "fill", "limit", "appearance")
RIVALS = {"threshold": "regions", "regions": "threshold"}  # setting one clears the other


class Change(NamedTuple):
    """Patches of the marks, and values of the choices."""

    marks: Marks
    choices: dict[str, Any]


class Step(NamedTuple):
    before: Change
    after: Change
    drawn: tuple[FrameLayout, Marks] | None = None  # the patches as they were made, if on another grid


@dataclass(eq=False, repr=False)
class Annotations:
    """Marks on each frame, and the choices that go with them.

    Attributes
    ----------
    threshold, regions, best
        The level, by default each frame's suggested one. A threshold and a count replace each other.
    fill : "cut", "seeds", "nothing" or None
        What lies under the objects. None is the seeds if there are any, and else the cut.
    names : dict
        The class of each seed label.
    backgrounds : frozenset
        Seed labels that are no object, and are 0 in the result. `background` sets a single one.
    limit, appearance
        How seeds spread, as in `propagate`.
    keep, fill_holes
        The filters, as in `Settings`.
    """

    marks: Marks = field(default_factory=dict)
    records: Array = field(default_factory=lambda: NO_RECORDS)
    threshold: float | None = None
    regions: int | None = None
    best: Best | None = None
    fill: Fill | None = None
    names: dict[int, str] = field(default_factory=dict)
    backgrounds: frozenset[int] = frozenset()
    limit: float | None = None
    appearance: bool = False
    keep: tuple[Keep, ...] = ()
    fill_holes: bool = False

    def __post_init__(self) -> None:
        self.done: deque[Step] = deque(maxlen=UNDO_STEPS)
        self.undone: list[Step] = []
        self.first_marks: tuple[FrameLayout, Marks, Marks] | None = None  # see `regridding`
        self._step_is_open = False
        self._watchers: list[WeakMethod[Callable[[set[str]], None]]] = []
        self._unannounced: set[str] | None = None
        self.mark_saved()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in RIVALS and value is not None and "_watchers" in vars(self):
            super().__setattr__(RIVALS[name], None)
        if name in CHOICES and "_watchers" in vars(self):
            self._announce({name})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watchers": []}

    def __repr__(self) -> str:
        pixels = dict.fromkeys(KINDS, 0)
        for (_, kind), runs in self.marks.items():
            pixels[kind] += int(runs.lengths.sum())
        return f"<Annotations: {pixels['seeds']:,} pixels of seeds, {pixels['objects']:,} of objects>"

    @property
    def background(self) -> int | None:
        return min(self.backgrounds, default=None)

    @background.setter
    def background(self, label: int | None) -> None:
        self.backgrounds = frozenset() if label is None else frozenset({int(label)})

    def get(self, frame: Frame, kind: Kind) -> Runs:
        return self.marks.get((frame, kind), NO_RUNS)

    def has(self, *kinds: Kind) -> bool:
        return any(kind in kinds for _, kind in self.marks)

    def values(self, kind: Kind) -> Array:
        """Those in use, over all frames."""
        found = (runs.values for (_, each), runs in self.marks.items() if each == kind)
        return distinct(np.concatenate([NO_RUNS.values, *found]))

    def used_labels(self) -> Array:
        """The seed labels and objects' ids that have pixels or a meaning, in any frame."""
        meant = np.array([*self.names, *self.backgrounds], np.int64)
        return np.unique(
            np.concatenate([self.values("seeds"), self.records["id"][self.values("objects")], meant])
        )

    def free_label(self) -> int:
        return int(self.used_labels().max(initial=0)) + 1

    def add_records(self, records: Array) -> Array:
        """Returns their keys."""
        self.records = frozen(np.concatenate([self.records, records]))
        return np.arange(len(self.records) - len(records), len(self.records))

    def copy(self) -> "Annotations":
        """With no history. Runs and records never change, so none is copied."""
        twin = replace(self, marks=dict(self.marks), names=dict(self.names))
        twin._saved = self._saved
        return twin

    def same_as(self, other: "Annotations") -> bool:
        """Whether a file of the one would be a file of the other."""
        return same_marks(self.marks, other.marks) and all(
            getattr(self, name) == getattr(other, name) for name in CHOICES
        )

    @property
    def unsaved(self) -> bool:
        marks, choices = self._saved
        return not same_marks(marks, self.marks) or any(getattr(self, n) != choices[n] for n in WORK)

    def mark_saved(self, state: "Annotations | None" = None) -> None:
        """Note that this work, or an earlier `copy` of it, is in a file."""
        state = self if state is None else state
        choices = {name: getattr(state, name) for name in WORK} | {"names": dict(state.names)}
        self._saved = Change(dict(state.marks), choices)

    def watch(self, method: Callable[[set[str]], None]) -> None:
        """Call a method, while its object lives, with the kinds of mark and the choices that have changed."""
        self._watchers.append(WeakMethod(method))

    def unwatch(self, method: Callable[[set[str]], None]) -> None:
        self._watchers = [weak for weak in self._watchers if weak() not in (None, method)]

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Watchers hear of all the changes in the block together, at its end."""
        if self._unannounced is not None:
            yield
            return
        self._unannounced = changed = set[str]()
        try:
            yield
        finally:
            self._unannounced = None
            self._announce(changed)

    def change(self, marks: Marks | None = None, **choices: Any) -> None:
        """Lay patches on the marks and set choices, as one undo step."""
        self.end_step()
        self.extend_step(marks, **choices)
        self.end_step()

    def extend_step(self, marks: Marks | None = None, **choices: Any) -> None:
        """`change`, as a part of the open undo step: for the moves of one stroke."""
        under = {place: self.get(*place).under(patch) for place, patch in (marks or {}).items()}
        patches = {place: patch for place, patch in (marks or {}).items() if not under[place].same_as(patch)}
        choices = {name: value for name, value in choices.items() if getattr(self, name) != value}
        if not patches and not choices:
            return
        before = Change({place: under[place] for place in patches}, {n: getattr(self, n) for n in choices})
        step = Step(before, Change(patches, choices))
        if self._step_is_open:
            earlier = self.done.pop()
            step = Step(_followed_by(step.before, earlier.before), _followed_by(earlier.after, step.after))
        self.done.append(step)
        self.undone.clear()
        self._step_is_open = True
        self.apply(Change(patches, choices))

    def end_step(self) -> None:
        """The next edit is undone apart from the earlier ones."""
        self._step_is_open = False

    def undo(self) -> None:
        self.end_step()
        if self.done:
            self.undone.append(self.done.pop())
            self.apply(self.undone[-1].before)

    def redo(self) -> None:
        if self.undone:
            self.done.append(self.undone.pop())
            self.apply(self.done[-1].after)

    def apply(self, change: Change) -> None:
        """Outside the history."""
        with self.at_once():
            for place, patch in change.marks.items():
                self.marks[place] = self.get(*place).covered(patch).nonzero()
                if self.marks[place].empty:
                    del self.marks[place]
            for name, value in change.choices.items():
                setattr(self, name, dict(value) if name == "names" else value)
            self._announce({kind for _, kind in change.marks})

    def _announce(self, changed: set[str]) -> None:
        if self._unannounced is not None:
            self._unannounced |= changed
        elif changed:
            for weak in list(self._watchers):
                if (method := weak()) is not None:
                    method(changed)


def same_marks(one: Marks, other: Marks) -> bool:
    return one.keys() == other.keys() and all(runs.same_as(other[place]) for place, runs in one.items())


def _followed_by(first: Change, second: Change) -> Change:
    laid = {place: first.marks.get(place, NO_RUNS).covered(patch) for place, patch in second.marks.items()}
    return Change(first.marks | laid, first.choices | second.choices)
