"""Edits of one frame's objects, each worked out as a patch of the marks. Locked objects are never touched."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, distinct
from ..core.runs import NO_RUNS, Runs
from ..image.axes import Frame
from .annotations import Marks
from .document import Document
from .records import Origin, new_records


class FrameObjects:
    """Good for one edit: it holds the marks as they were when it was made."""

    def __init__(self, document: Document, frame: Frame) -> None:
        self._document, self._frame, self._work = document, frame, document.annotations
        self._runs = self._work.get(frame, "objects")
        self._keys = distinct(self._runs.values)
        self._records = self._work.records[self._keys]

    def record_of(self, label: int) -> Any:
        found = self._records[self._records["id"] == label]
        return found[0] if len(found) and label else None

    def pixels_of(self, labels: ArrayLike) -> Runs:
        """The pixels that these labels have in the result."""
        result = self._document.result(self._frame)
        return result.labelling.selection(labels).runs(result.tree)

    def free_ids(self, count: int) -> Array:
        """The lowest that are above the cut's labels and mean nothing yet, in any frame."""
        document, work, used, least = self._document, self._work, self._work.used_labels(), 1
        if document.fill == "cut":
            result = document.result(self._frame)
            is_whole = result.labelling is result.unfiltered
            used = np.append(used, result.ids if is_whole else result.unfiltered.ids(result.tree))
            least = int(document.cut(self._frame).table.max()) + 1 if not work.has("shelved") else 1
        used = used[used >= least]
        return np.setdiff1d(np.arange(least, least + count + len(used)), used)[:count]

    def require_unlocked(self, labels: ArrayLike) -> None:
        locked = np.intersect1d(self._records["id"][self._records["locked"]], np.asarray(labels, np.int64))
        if len(locked):
            raise ValueError(f"Object {locked[0]} is locked. Unlock it to change it.")

    def claimed(self, pixels: Runs, origin: Origin, names: Mapping[int, str] = {}) -> Marks:
        """These pixels join the objects whose ids they hold, which are made if need be. 0 erases."""
        ids = distinct(pixels.values)
        places = np.searchsorted(ids, pixels.values)
        self.require_unlocked(ids)
        wanted = new_records(ids, origin)
        erasing = Origin.ASSIGNED if origin == Origin.ASSIGNED else Origin.DRAWN
        wanted["origin"][ids == 0] = erasing
        keys = np.zeros(len(ids), np.int64)
        known = np.flatnonzero((self._records["id"] > 0) | (self._records["origin"] == erasing))
        _, ours, theirs = np.intersect1d(ids, self._records["id"][known], return_indices=True)
        wanted[ours], keys[ours] = self._records[known[theirs]], self._keys[known[theirs]]
        before = keys.copy()
        for place in np.flatnonzero(np.isin(ids, list(names))):
            if wanted["name"][place] != names[int(ids[place])]:
                wanted["name"][place], keys[place] = names[int(ids[place])], 0
        keys[keys == 0] = self._work.add_records(wanted[keys == 0])
        renewed = (before > 0) & (before != keys)
        patch = self._rekeyed(before[renewed], keys[renewed])
        return self._marks(patch.covered(self._unlocked(pixels.with_values(keys[places]))))

    def deleted(self, label: int) -> Marks:
        """Each deleted region has a key of its own, by which it can be released."""
        self.require_unlocked([label])
        (key,) = self._work.add_records(new_records([0], Origin.DELETED))
        return self._marks(self.pixels_of([label]).with_value(key))

    def released(self, labels: ArrayLike = (), pixel: int | None = None) -> Marks:
        """Hand some objects, or whatever marks a pixel, back to the fill."""
        keys = self._keys[np.isin(self._records["id"], labels)]
        if pixel is not None:
            keys = self._runs.at(np.array([pixel]))
            if not keys.any() and self._document.fill == "cut":
                shelved = self._work.get(self._frame, "shelved")
                region = shelved.select(shelved.values == shelved.at(np.array([pixel])))
                return {(self._frame, "shelved"): region.with_value(0)}
        self.require_unlocked(self._work.records["id"][keys])
        return self._marks(self._runs.select(np.isin(self._runs.values, keys)).with_value(0))

    def described(self, labels: ArrayLike, **values: Any) -> Marks:
        """Other values in these objects' records."""
        chosen = np.isin(self._records["id"], labels)
        chosen &= np.any([self._records[column] != value for column, value in values.items()], axis=0)
        records = self._records[chosen]
        for column, value in values.items():
            records[column] = value
        return self._marks(self._rekeyed(self._keys[chosen], self._work.add_records(records)))

    def shelved_under(self, pixels: Runs) -> Marks:
        """Keep the corrections of the cut that these pixels are about to cover."""
        covered = self._runs.inside(self._unlocked(pixels))
        corrected = self._work.records["origin"][covered.values] == Origin.CORRECTED
        return {(self._frame, "shelved"): covered.select(corrected)}

    def out_of_the_way_of(self, seed_labels: Array) -> Marks:
        """New ids for corrections whose number a seed happens to have, lest they pass for the same thing."""
        clash = np.isin(self._records["id"], seed_labels) & (self._records["origin"] == Origin.CORRECTED)
        if not clash.any():
            return {}
        records = self._records[clash]
        records["id"] = max(self._work.free_label(), int(seed_labels.max()) + 1) + np.arange(len(records))
        return self._marks(self._rekeyed(self._keys[clash], self._work.add_records(records)))

    def _unlocked(self, pixels: Runs) -> Runs:
        if not self._records["locked"].any():
            return pixels
        return pixels.outside(self._runs.select(self._work.records["locked"][self._runs.values]))

    def _rekeyed(self, old: Array, new: Array) -> Runs:
        if len(old) == 0:
            return NO_RUNS
        table = np.zeros(len(self._work.records), np.int64)
        table[old] = new
        return self._runs._replace(values=table[self._runs.values]).nonzero()

    def _marks(self, patch: Runs) -> Marks:
        return {(self._frame, "objects"): patch}
