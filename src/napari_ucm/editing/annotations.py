"""A user's work, kept in pixel terms so that it outlives any one tree, with one undo history."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, NamedTuple
from weakref import WeakMethod

import numpy as np

from ..core.arrays import Array, distinct
from ..core.runs import NO_RUNS, Runs
from ..hierarchy.best import Best
from ..image.axes import Frame, FrameLayout
from ..measure.filters import Keep
from ..tracking.linking import TrackSettings
from ..tracking.tracks import Link
from .objects import NO_OBJECTS, Object, Objects, Origin
from .settings import FILTERS, LEVEL, Settings

Kind = Literal[
    "seeds",  # seed labels, which spread
    "assigned",  # seed labels on exactly these pixels, over the objects; or NO_LABEL
    "unassigned",  # 1 where the frame's last seed label was, until an edit took it away
    "objects",  # the id of the object in front, which follows from `Annotations.objects`
    "inherited",  # 1 where a mark was made on another tree than the last edit was
    "answered",  # boundaries that are not in doubt: a bit for each axis along which one starts at the pixel
    "nuclear",  # NUCLEUS or CYTOPLASM, where the user has overruled the detector
    "shelved",  # from earlier files: ids of corrections that show only while the cut fills the result
]
OWN_KINDS: tuple[Kind, ...] = ("seeds", "assigned", "objects", "nuclear", "shelved")  # what users draw
NO_LABEL = -1
NUCLEUS, CYTOPLASM = 1, 2
Fill = Literal["cut", "seeds", "nothing"]
FILLS: tuple[Fill, ...] = ("cut", "seeds", "nothing")
Marks = dict[tuple[Frame, Kind], Runs]
Edits = dict[tuple[Frame, int], Object]

UNDO_STEPS = 1000
NOTES = ("imported", "links")  # marks that are not pixels; each is one value that is replaced as a whole
WORK = (*NOTES, "names", "backgrounds", *FILTERS)  # all but pixels that counts as unsaved work
# What each frame's result depends on.
SHAPING = ("names", "backgrounds", "keep", "fill_holes", "columns", *LEVEL, "limit", "appearance")
CHOICES = tuple(dict.fromkeys([*WORK, *SHAPING, "fill", "unseeded", "made_on", "properties"]))
RIVALS = {"threshold": "regions", "regions": "threshold"}  # setting one clears the other


def _checked(name: str, value: Any) -> Any:
    """A choice as a file can hold it. A wrong one is refused now, and not when the work is saved."""
    if name in (*LEVEL, "fill_holes", "columns"):
        return getattr(Settings.of({name: value}), name)
    if name == "limit" and value is not None and not (isinstance(value, Real) and float(value) >= 0):
        raise ValueError(f"The limit is a height of 0 or more, or None, not {value!r}.")
    if name == "fill" and value not in (*FILLS, None):
        raise ValueError(f"The fill is one of {', '.join(FILLS)}, not {value!r}.")
    if name == "keep" and not all(isinstance(each, Keep) for each in value):
        raise TypeError('Filters are a list of Keep, such as [Keep("area", low=20)].')
    return value


class Change(NamedTuple):
    """Patches of the marks, edits of objects, and values of the choices."""

    marks: Marks
    objects: Edits
    choices: dict[str, Any]

    def followed_by(self, later: Change) -> Change:
        marks = {place: self.marks.get(place, NO_RUNS).covered(patch) for place, patch in later.marks.items()}
        objects = self.objects | later.objects
        for place in self.objects.keys() & later.objects.keys():
            patch = self.objects[place].pixels.covered(later.objects[place].pixels)
            objects[place] = objects[place]._replace(pixels=patch)
        return Change(self.marks | marks, objects, self.choices | later.choices)


class Step(NamedTuple):
    before: Change
    after: Change
    drawn: tuple[FrameLayout, Change] | None = None  # as it was made, if on another grid


@dataclass(eq=False, repr=False)
class Annotations:
    """Marks on each frame, and the choices that go with them.

    Attributes
    ----------
    threshold, regions, best
        The level, by default each frame's suggested one. A threshold and a count replace each other.
    fill : "cut", "seeds", "nothing" or None
        What lies under the objects. None is the seeds in a frame that has any, and else `unseeded`.
    names : dict
        The class of each seed label.
    backgrounds : frozenset
        Seed labels that are no object, and are 0 in the result. `background` sets a single one.
    limit, appearance
        How seeds spread, as in `propagate`.
    keep, fill_holes, columns
        The filters and the formulas, as in `Settings`.
    properties : tuple of str or None
        The columns that are ticked in the Measure tab, unless they are the usual ones.
    imported : str
        What another tool's file held beside the objects, for an export to write again.
    tracking, links
        The settings of `track`, and the corrections of `Editor.link` and `unlink`.
    """

    marks: Marks = field(default_factory=dict)
    objects: dict[Frame, Objects] = field(default_factory=dict)
    threshold: float | None = None
    regions: int | None = None
    best: Best | None = None
    fill: Fill | None = None
    unseeded: Fill = "cut"
    names: dict[int, str] = field(default_factory=dict)
    backgrounds: frozenset[int] = frozenset()
    limit: float | None = None
    appearance: bool = False
    keep: tuple[Keep, ...] = ()
    fill_holes: bool = False
    columns: tuple[str, ...] = ()
    properties: tuple[str, ...] | None = None
    imported: str = ""
    tracking: TrackSettings | None = None
    links: tuple[Link, ...] = ()
    made_on: dict[Frame, int] = field(default_factory=dict)  # the `stamp` of the leaves at the last edit

    def __post_init__(self) -> None:
        self.done: deque[Step] = deque(maxlen=UNDO_STEPS)
        self.undone: list[Step] = []
        self.first_marks: tuple[FrameLayout, Change, Annotations] | None = None  # see `regridding`
        self._step_is_open = self._step_is_held = False
        self._watchers: list[WeakMethod[Callable[[set[str]], None]]] = []
        self._unannounced: set[str] | None = None
        self.mark_saved()

    def __setattr__(self, name: str, value: Any) -> None:
        if "_saved" not in vars(self):  # still being made
            return super().__setattr__(name, value)
        if not hasattr(self, name) or callable(getattr(self, name)):
            choices = ", ".join(SHAPING)
            raise AttributeError(f"Annotations have no choice {name!r}. They have: {choices}.")
        super().__setattr__(name, _checked(name, value))
        if name in RIVALS and value is not None:
            super().__setattr__(RIVALS[name], None)
        if name in CHOICES:
            self._announce({name})
        return None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_watchers": []}

    def __repr__(self) -> str:
        seeds = sum(int(runs.lengths.sum()) for (_, kind), runs in self.marks.items() if kind == "seeds")
        objects = sum(one.id > 0 for each in self.objects.values() for one in each.in_order())
        return f"<Annotations: {seeds:,} pixels of seeds, {objects:,} objects>"

    @property
    def background(self) -> int | None:
        return min(self.backgrounds, default=None)

    @background.setter
    def background(self, label: int | None) -> None:
        self.backgrounds = frozenset() if label is None else frozenset({int(label)})

    def get(self, frame: Frame, kind: Kind) -> Runs:
        return self.marks.get((frame, kind), NO_RUNS)

    def objects_of(self, frame: Frame) -> Objects:
        return self.objects.get(frame, NO_OBJECTS)

    def has(self, *kinds: Kind) -> bool:
        return any(kind in kinds for _, kind in self.marks)

    @property
    def has_marks(self) -> bool:
        """Whether the user did anything to this image in particular."""
        return self.has(*OWN_KINDS) or any(getattr(self, name) for name in NOTES)

    def classes(self) -> list[str]:
        """Those of the objects and of the seed labels."""
        seeds = [name for label, name in self.names.items() if label not in self.backgrounds]
        objects = [name for each in self.objects.values() for name in each.classes]
        return [name for name in dict.fromkeys([*objects, *seeds]) if name]

    def values(self, *kinds: Kind) -> Array:
        """Those above 0 that marks of these kinds have, over all frames."""
        found = (runs.values for (_, kind), runs in self.marks.items() if kind in kinds)
        return np.setdiff1d(distinct(np.concatenate([NO_RUNS.values, *found]).clip(0)), [0])

    def used_labels(self) -> Array:
        """The seed labels and objects' ids that are taken, in any frame."""
        meant = np.array([*self.names, *self.backgrounds], np.int64)
        ids = (each.ids for each in self.objects.values())
        used = np.unique(np.concatenate([meant, self.values("seeds", "assigned"), *ids]))
        return used[used > 0]

    def free_label(self) -> int:
        return int(self.used_labels().max(initial=0)) + 1

    def copy(self) -> Annotations:
        """With no history. Runs and objects never change, so none is copied."""
        twin = replace(self, marks=dict(self.marks), objects=dict(self.objects), names=dict(self.names))
        twin._saved = self._saved
        return twin

    def only(self, frame: Frame) -> Annotations:
        """A copy of one frame's work, as that of a single image."""
        twin = self.copy()
        twin.tracking, twin.links = None, ()
        twin.marks = {((), kind): runs for (each, kind), runs in self.marks.items() if each == frame}
        twin.objects = {(): self.objects[frame]} if frame in self.objects else {}
        twin.made_on = {(): self.made_on[frame]} if frame in self.made_on else {}
        return twin

    def as_change(self) -> Change:
        """The change that makes these marks from none."""
        marks = {place: runs for place, runs in self.marks.items() if place[1] != "objects"}
        objects = {(at, one.id): one for at, each in self.objects.items() for one in each.by_id.values()}
        return Change(marks, objects, {})

    def removal(self) -> Change:
        """The change that leaves no marks."""
        marks, old, _ = self.as_change()
        gone = {at: Object(one.id, one.pixels.with_value(0), origin=Origin.NONE) for at, one in old.items()}
        return Change({place: runs.with_value(0) for place, runs in marks.items()}, gone, {})

    def same_as(self, other: Annotations, choices: tuple[str, ...] = CHOICES) -> bool:
        """By default, whether a file of the one would be a file of the other."""
        return self._is_at(other.marks, other.objects, {name: getattr(other, name) for name in choices})

    @property
    def unsaved(self) -> bool:
        return not self._is_at(*self._saved)

    def mark_saved(self, state: Annotations | None = None) -> None:
        """Note that this work, or an earlier `copy` of it, is in a file."""
        state = self if state is None else state
        choices = {name: getattr(state, name) for name in WORK} | {"names": dict(state.names)}
        self._saved = dict(state.marks), dict(state.objects), choices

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

    @contextmanager
    def step(self, stroke: bool = False) -> Iterator[None]:
        """All edits in the block are one undo step. A `stroke` extends the open one, and leaves it open."""
        if not stroke:
            self.end_step()
        was_held, self._step_is_held = self._step_is_held, True
        with self.at_once():
            try:
                yield
            finally:
                self._step_is_held = was_held
                if not stroke:
                    self.end_step()

    def change(self, marks: Marks | None = None, objects: Edits | None = None, **choices: Any) -> bool:
        """Lay patches on the marks, edit objects and set choices, as one undo step.

        Returns whether that made a difference.
        """
        before, after = Change({}, {}, {}), Change({}, {}, {})
        for place, patch in (marks or {}).items():
            if not (under := self.get(*place).under(patch)).same_as(patch):
                before.marks[place], after.marks[place] = under, patch
        for at, edit in (objects or {}).items():
            if not (undoing := self.objects_of(at[0]).get(edit.id).before(edit)).same_as(edit):
                before.objects[at], after.objects[at] = undoing, edit
        for name, value in choices.items():
            if getattr(self, name) != _checked(name, value):
                before.choices[name], after.choices[name] = getattr(self, name), value
        if not any(after):
            return False
        with self.step():
            step = Step(before, after)
            if self._step_is_open:
                earlier = self.done.pop()
                step = Step(before.followed_by(earlier.before), earlier.after.followed_by(after))
            self.done.append(step)
            self.undone.clear()
            self._step_is_open = True
            self.apply(after)
        return True

    def end_step(self) -> None:
        """The next edit is undone apart from the earlier ones."""
        self._step_is_open &= self._step_is_held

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
        marks = {place: self.get(*place).covered(patch).nonzero() for place, patch in change.marks.items()}
        edits = defaultdict(list)
        for (frame, _), edit in change.objects.items():
            edits[frame].append(edit)
        for frame, each in edits.items():
            self.objects[frame] = objects = self.objects_of(frame).edited(each)
            marks[frame, "objects"] = objects.front
            if not objects.by_id:
                del self.objects[frame]
        for place, runs in marks.items():
            self.marks[place] = runs
            if runs.empty:
                del self.marks[place]
        with self.at_once():
            for name, value in change.choices.items():
                setattr(self, name, dict(value) if name == "names" else value)
            self._announce({kind for _, kind in marks})

    def _is_at(self, marks: Marks, objects: dict[Frame, Objects], choices: dict[str, Any]) -> bool:
        return (
            (self.marks.keys(), self.objects.keys()) == (marks.keys(), objects.keys())
            and all(runs.same_as(marks[place]) for place, runs in self.marks.items())
            and all(each.same_as(objects[frame]) for frame, each in self.objects.items())
            and all(getattr(self, name) == value for name, value in choices.items())
        )

    def _announce(self, changed: set[str]) -> None:
        if self._unannounced is not None:
            self._unannounced |= changed
        elif changed:
            for weak in list(self._watchers):
                if (method := weak()) is not None:
                    method(changed)
