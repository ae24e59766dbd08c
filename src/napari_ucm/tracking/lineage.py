"""The links of a whole movie, and the tracks that they make."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.jit import kernel
from ..core.progress import Progress, silent
from .linking import TrackSettings, Transition, leaps, link, survey
from .matching import chosen
from .objects import Detections, squares

Node = tuple[int, int]  # a time and a row of its objects
Pins = dict[Node, Node | None]  # the past that the user gave an object, or None for none
CUT_REACH = 4  # radii from an unlinked object, within which a track's end is taken for its former past


class Memory:
    """Values that were computed for one state of a movie. The next state takes over those that it needs."""

    def __init__(self, earlier: Memory | None = None, progress: Progress = silent) -> None:
        self.doing, self._progress = ("Linking", 0.0), progress  # reported only when there is work to do
        self._values: dict[Hashable, Any] = {}
        self._earlier = earlier._values if earlier else {}

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._values:
            if key not in self._earlier:
                self._progress(*self.doing)
            self._values[key] = self._earlier[key] if key in self._earlier else compute()
        return self._values[key]


@dataclass(frozen=True, eq=False)
class Lineage:
    """Objects are numbered through the movie, frame after frame, and arrays are by that number.

    `parents` holds each object's past or -1, and `sure` the chance that this is right. `pinned` lists the
    objects whose future the user has settled, and those whose past. `real_ends` are no longer in doubt.
    """

    frames: Sequence[Detections]
    parents: Array
    sure: Array
    steps: Sequence[Transition] = ()
    pinned: tuple[Array, Array] = (np.zeros(0, int),) * 2
    real_ends: Sequence[int] = ()

    @classmethod
    def given(cls, frames: Sequence[Detections], mothers: Mapping[int, int]) -> Lineage:
        """Of labels in which a cell keeps its id until it divides. `mothers` goes from id to id."""
        parents: list[int] = []
        latest: dict[int, int] = {}
        for frame in frames:
            ids, offset = frame.ids.tolist(), len(parents)
            parents += [latest.get(each, latest.get(mothers.get(each, 0), -1)) for each in ids]
            latest |= {each: offset + row for row, each in enumerate(ids)}
        return cls(frames, np.array(parents, np.int64), np.ones(len(parents)))

    @cached_property
    def offsets(self) -> Array:
        return np.cumsum([0, *map(len, self.frames)])

    @cached_property
    def times(self) -> Array:
        return np.repeat(np.arange(len(self.frames)), np.diff(self.offsets))

    def at(self, time: int) -> slice:
        return slice(self.offsets[time], self.offsets[time + 1])

    def column(self, name: str) -> Array:
        """An attribute of `Detections`, for all frames."""
        return np.concatenate([getattr(frame, name) for frame in self.frames])

    @cached_property
    def children(self) -> Array:
        """How many each object has."""
        return np.bincount(self.parents + 1, minlength=len(self.parents) + 1)[1:]

    @cached_property
    def tracks(self) -> Array:
        """From 1, in order of appearance. A division starts two new tracks."""
        return numbered_chains(self.parents, (self.parents < 0) | (self.children[self.parents] > 1))

    @cached_property
    def families(self) -> Array:
        return numbered_chains(self.parents, self.parents < 0)

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """By track less one: its first and its last object."""
        first, last = np.zeros((2, self.tracks.max(initial=0)), np.int64)
        objects = np.arange(len(self.tracks))
        first[self.tracks[::-1] - 1], last[self.tracks - 1] = objects[::-1], objects
        return first, last

    @cached_property
    def mothers(self) -> Array:
        """By track less one: the track that it came from, or 0."""
        return np.append(self.tracks, 0)[self.parents[self.ends[0]]]

    def doubts(self) -> list[tuple[int, str]]:
        """Objects whose links may be wrong, each with the reason, the likeliest error first."""
        times, parents, linked = self.times, self.parents, self.parents >= 0
        inside = 0.1 + 0.9 * (self.column("margins") > 1.5 * self.column("radii"))
        dividing, log_sizes = linked & (self.children[parents] > 1), self.column("log_sizes")
        jump = np.abs(log_sizes - log_sizes[parents]) * (linked & ~dividing)
        brief = np.bincount(self.tracks)[self.tracks] < 3
        brief &= times < len(self.frames) - 2
        wrong = 1 - self.sure
        reasons = {
            "starts from nothing": (~linked & (times > 0)) * (0.6 * inside + 0.5 * wrong),
            "ends": ((self.children == 0) & (times < len(self.frames) - 1)) * 0.5 * inside,
            "comes from a doubtful division": dividing * (0.06 + 1.5 * wrong + 0.4 * brief),
            "jumps in size": (jump > 0.35) * (np.minimum(0.5 * jump, 0.5) * inside + wrong),
            "may have changed cells": (linked & ~dividing) * 1.2 * wrong,
            "is back from a gap": (linked & (times - times[parents] > 1)) * (0.2 + wrong),
        }
        scores = np.array(list(reasons.values()))
        scores[1, [*self.pinned[0], *self.real_ends, *self._cut_ends()]] = 0
        scores[np.ix_(np.arange(len(scores)) != 1, self.pinned[1])] = 0
        order = np.argsort(-scores.max(axis=0), kind="stable")[: np.count_nonzero(scores.max(axis=0) > 0.02)]
        names = np.array(list(reasons))[scores[:, order].argmax(axis=0)]
        return list(zip(order.tolist(), names.tolist(), strict=True))

    def _cut_ends(self) -> Iterator[int]:
        """Those that the user made by unlinking: the nearest end in the frame before each such start."""
        centres, radii, marked = self.column("centres"), self.column("radii"), self.pinned[1]
        for start in marked[self.parents[marked] < 0]:
            ends = np.flatnonzero((self.times == self.times[start] - 1) & (self.children == 0))
            distances = np.sqrt(squares(centres[ends] - centres[start]))
            if distances.min(initial=np.inf) < CUT_REACH * radii[start]:
                yield ends[distances.argmin()]


def numbered_chains(parents: Array, starts: Array) -> Array:
    """Count the objects that start something, and hand each number down to the objects that follow."""
    numbers = np.cumsum(starts) * starts
    _inherit(parents, numbers)
    return numbers


@kernel
def _inherit(parents: Array, numbers: Array) -> None:
    for each in range(len(parents)):
        if numbers[each] == 0:
            numbers[each] = numbers[parents[each]]


def follow(
    frames: Sequence[Detections],
    settings: TrackSettings,
    pins: Pins | None = None,
    memory: Memory | None = None,
) -> Lineage:
    """Link all frames. A link depends only on the frames around it, so `memory` spares all the others."""
    memory, limit = memory or Memory(), settings.max_distance
    settings, offsets = replace(settings, mend=False, min_length=1), np.cumsum([0, *map(len, frames)])
    parents, sure = np.full(offsets[-1], -1), np.ones(offsets[-1])
    has_past, has_future = np.zeros((2, offsets[-1]), bool)
    spans = [slice(*offsets[time : time + 2]) for time in range(len(frames))]
    for (time, row), past in (pins or {}).items():
        has_past[offsets[time] + row] = True
        if past is not None:
            parents[offsets[time] + row] = offsets[past[0]] + past[1]
    has_future[parents[parents >= 0]] = True
    marked = np.flatnonzero(has_future), np.flatnonzero(has_past)

    def settle(start: int, stop: int, found: tuple[Array, Array]) -> None:
        rows = np.flatnonzero(found[0] >= 0)
        targets, sources = offsets[stop] + rows, offsets[start] + found[0][rows]
        parents[targets], sure[targets] = sources, found[1][rows]
        has_past[targets] = has_future[sources] = True

    steps: list[Transition] = []
    for old, new in pairwise(frames):
        memory.doing = "Linking", 0.6 * len(steps) / len(frames)
        steps.append(Transition(old, new, memory.get((old, new, limit), partial(survey, old, new, limit))))
    padded = [None, *steps, None]
    for time in range(len(steps)):
        memory.doing = "Linking", 0.6 + 0.4 * time / len(frames)
        pinned = has_future[spans[time]], has_past[spans[time + 1]]
        around = frames[max(time - 1, 0) : time + 3]
        key = (*around, min(time, 1), settings, pinned[0].tobytes(), pinned[1].tobytes())
        found = memory.get(key, partial(link, steps[time], padded[time], padded[time + 2], settings, pinned))
        sure[spans[time + 1]] = np.where(pinned[1], 1, found[1])
        settle(time, time + 1, found)
    for count in range(2, min(settings.gap + 2, len(frames))):
        for time in range(len(frames) - count):
            ended, taken = ~has_future[spans[time]], has_past[spans[time + count]]
            if ended.any() and not taken.all():
                key = (*frames[time : time + count + 1], limit, ended.tobytes(), taken.tobytes())
                found = memory.get(key, partial(_bridges, steps[time : time + count], ended, taken, limit))
                settle(time, time + count, found)
    return Lineage(frames, parents, sure, steps, marked)


def _bridges(steps: list[Transition], ended: Array, taken: Array, limit: float | None) -> tuple[Array, Array]:
    rows = np.flatnonzero(ended)
    near, odds = leaps(steps, rows, limit)
    sources, sure = chosen(near, odds * ~taken[near], len(taken))
    return np.where(sources < 0, -1, rows[sources]), sure
