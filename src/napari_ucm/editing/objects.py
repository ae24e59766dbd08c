"""The objects of one frame. Each has its whole mask, and where they overlap, the one in front shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, numbered
from ..core.runs import NO_RUNS, Runs

MOST_ID = 2**63 - 1
ERASER = -1  # the id of all that was erased; each deleted region has a lower one, by which it is released


class Origin(IntEnum):
    NONE = 0  # in an edit: there is no such object, and its id is free
    CORRECTED = 1  # a region of the cut that was split, merged or mended
    ASSIGNED = 2  # the pixels that were given a seed label; only a result lists them as an object
    DRAWN = 3  # painted, picked or imported, or made from the seeded labelling
    DELETED = 4  # pixels that are 0
    SEEDED = 5  # from a file of version 2, where it was one region with the seed label of its number


class Object(NamedTuple):
    """An object without pixels has been deleted or merged, and only keeps its id from being used again.

    Erased and deleted pixels are objects with negative ids, behind all others. As an edit, `pixels` is a
    patch of the mask, and the other fields replace those of the object.

    Attributes
    ----------
    pixels : Runs
        The whole mask, with the id as its value.
    place : int
        An object is in front of those with a lower place.
    imported : str
        What another tool's file said of it, for an export to say again.
    intact : bool
        Whether its pixels are still those that were imported.
    """

    id: int
    pixels: Runs = NO_RUNS
    name: str = ""
    locked: bool = False
    hidden: bool = False
    origin: Origin = Origin.DRAWN
    place: int = 0
    imported: str = ""
    intact: bool = False

    @property
    def rank(self) -> tuple[bool, int, int]:
        """Sorts objects from back to front."""
        return self.id > 0, self.place, self.id

    def same_as(self, other: Object) -> bool:
        return self is other or (self[2:] == other[2:] and self.pixels.same_as(other.pixels))

    def after(self, edit: Object) -> Object:
        return edit._replace(pixels=self.pixels.covered(edit.pixels).nonzero())

    def before(self, edit: Object) -> Object:
        """The edit that takes `edit` back."""
        return self._replace(pixels=self.pixels.under(edit.pixels))


@dataclass(frozen=True, eq=False)
class Objects:
    """They never change: an edit gives new ones.

    `front` has the id of the object in front at each pixel. `pile` has the masks of all that may be covered,
    one after another.
    """

    by_id: Mapping[int, Object] = field(default_factory=dict)
    front: Runs = NO_RUNS
    pile: Runs = NO_RUNS

    def get(self, label: int) -> Object:
        return self.by_id.get(label) or Object(label, origin=Origin.NONE)

    @cached_property
    def ids(self) -> Array:
        """All that are taken, with pixels or not."""
        ids = np.fromiter(self.by_id, np.int64, len(self.by_id))
        return ids[ids > 0]

    @cached_property
    def locked(self) -> list[int]:
        return [each.id for each in self.by_id.values() if each.locked]

    @cached_property
    def hidden(self) -> list[int]:
        return [each.id for each in self.by_id.values() if each.hidden]

    @cached_property
    def classes(self) -> list[str]:
        names = (one.name for one in self.by_id.values() if one.name and not one.pixels.empty)
        return list(dict.fromkeys(names))

    @cached_property
    def imported(self) -> set[str]:
        """The records of those that have pixels."""
        return {each.imported for each in self.by_id.values() if each.imported and not each.pixels.empty}

    @cached_property
    def front_place(self) -> int:
        """For an object to go in front of all these."""
        return max((each.place for each in self.by_id.values()), default=0) + 1

    @property
    def back_place(self) -> int:
        return min((each.place for each in self.by_id.values()), default=0) - 1

    def in_order(self) -> list[Object]:
        """Those with pixels, from back to front."""
        return sorted((each for each in self.by_id.values() if not each.pixels.empty), key=lambda o: o.rank)

    def touching(self, pixels: Runs) -> list[Object]:
        """Those that have any of these pixels, in front or not."""
        nexts = np.searchsorted(pixels.stops, self.pile.starts, "right")
        following = np.append(pixels.starts, MOST_ID)[nexts]
        labels = np.append(self.front.inside(pixels).values, self.pile.values[following < self.pile.stops])
        return [self.by_id[label] for label in np.unique(labels).tolist()]

    def is_covered(self, label: int) -> bool:
        return bool((self.front.inside(self.get(label).pixels).values != label).any())

    def same_as(self, other: Objects) -> bool:
        ours, theirs = self.by_id, other.by_id
        return self is other or (
            ours.keys() == theirs.keys() and all(each.same_as(theirs[label]) for label, each in ours.items())
        )

    def edited(self, edits: list[Object]) -> Objects:
        """Only the pixels that the edits concern are looked at."""
        by_id, concerned = dict(self.by_id), []
        for edit in edits:
            old = self.get(edit.id)
            by_id[edit.id] = new = old.after(edit)
            concerned.append(edit.pixels)
            if new.place != old.place:
                concerned.append(old.pixels)
            if new.origin == Origin.NONE:
                del by_id[edit.id]
        area = Runs.stacked(concerned)
        if area.empty:
            return Objects(by_id, self.front, self.pile)
        present = self.touching(area)
        labels = {each.id for each in (*edits, *present)} & by_id.keys()
        rivals = sorted((by_id[label] for label in labels), key=lambda each: each.rank)
        masks = [each.pixels.inside(area) if each.id in self.by_id else each.pixels for each in rivals]
        front, rest = Runs.stacked(masks), self.front.outside(area) if present else self.front
        is_redone = np.isin(self.pile.values, [each.id for each in (*edits, *rivals)])
        piled = _covered(masks, front) | (set(np.unique(self.pile.values[is_redone]).tolist()) & labels)
        pile = Runs.chained([self.pile.select(~is_redone), *(by_id[label].pixels for label in piled)])
        return Objects(by_id, rest.covered(front), pile)


NO_OBJECTS = Objects()


def _covered(parts: list[Runs], front: Runs) -> set[int]:
    """The ids that have fewer pixels in front than in their masks."""
    if len(parts) < 2 or (masks := Runs.chained(parts)).lengths.sum() == front.lengths.sum():
        return set()
    ids, places = numbered(np.concatenate([masks.values, front.values]))
    return set(ids[np.bincount(places, np.concatenate([masks.lengths, -front.lengths])) > 0].tolist())
