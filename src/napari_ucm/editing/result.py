"""The one result: objects, laid over the cut, the seeded labelling or nothing, and then filtered."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array, distinct, label_dtype
from ..core.runs import Runs
from ..hierarchy.labelling import Labelling, among
from ..hierarchy.tree import Tree
from .annotations import Fill
from .records import Origin

ROUND_STEPS = (1000, 10_000, 30_000)  # twice the last still fits uint16


@dataclass(frozen=True, eq=False)
class FrameResult:
    """What a document gives for one frame. The canvas draws it, and a `Result` hands it to all that read it.

    Attributes
    ----------
    labelling, unfiltered : Labelling
        After and before the filters. Deleted regions and background labels are 0.
    object_runs : Runs
        The pixels of the objects and of deleted regions, with their records' keys.
    all_records : array
        By key.
    names : dict
        The class of each seed label.
    """

    tree: Tree
    labelling: Labelling
    unfiltered: Labelling
    fill: Fill
    object_runs: Runs
    all_records: Array
    names: dict[int, str]

    @cached_property
    def ids(self) -> Array:
        """The labels that have pixels, ascending."""
        return self.labelling.ids(self.tree)

    @property
    def count(self) -> int:
        return len(self.ids)

    @cached_property
    def records(self) -> Array:
        """Those of the objects that are in the result, by ascending id."""
        records = self.all_records[distinct(self.object_runs.values)]
        records = records[np.unique(records["id"], return_index=True)[1]]
        return records[np.isin(records["id"], distinct(self.labelling.patch.values)) & (records["id"] > 0)]

    @property
    def object_ids(self) -> Array:
        return self.records["id"]

    @cached_property
    def classes(self) -> dict[int, str]:
        """By id, for those that have one."""
        corrected = self.object_ids[self.records["origin"] == Origin.CORRECTED]
        meant = self.ids if self.fill == "seeds" and self.names else self.object_ids
        labels = np.setdiff1d(np.intersect1d(meant, np.array(list(self.names), np.int64)), corrected).tolist()
        classes = {label: self.names[label] for label in labels if self.names[label]}
        return classes | {label: name for label, name in self.records[["id", "name"]].tolist() if name}

    def image(self) -> Array:
        """Lazy if the leaves are."""
        return self.labelling.image(self.tree)


def laid_over_cut(cut: Labelling, objects: Runs) -> Labelling:
    """A region whose label is an object's id moves up by a round number, such as from 5 to 1005.

    The step does not depend on the level, so labels hold still under the slider and under edits.
    """
    taken = distinct(objects.values[objects.values > 0])
    if len(taken):
        top = max(int(cut.table.max()), int(cut.patch.values.max(initial=0)))
        step = max(top, next((step for step in ROUND_STEPS if step >= len(cut.table)), ROUND_STEPS[-1]))
        patch = cut.patch._replace(values=_avoiding(cut.patch.values, taken, step).astype(np.int64))
        cut = Labelling(_avoiding(cut.table, taken, step), patch)
    return cut.covered(objects)


def _avoiding(labels: Array, taken: Array, step: int) -> Array:
    clashes = np.flatnonzero(among(labels, taken))
    moved = labels[clashes].astype(np.int64) + step
    while (again := among(moved, taken)).any():
        moved += step * again
    labels = labels.astype(np.promote_types(labels.dtype, label_dtype(int(moved.max(initial=0)))))
    labels[clashes] = moved
    return labels


def without_gaps(tree: Tree, labelling: Labelling) -> Labelling:
    """Renumbered 1..n, in the same order."""
    used = np.append(0, labelling.ids(tree))
    table = np.searchsorted(used, labelling.table).clip(max=len(used) - 1).astype(label_dtype(len(used) - 1))
    return Labelling(table, labelling.patch._replace(values=np.searchsorted(used, labelling.patch.values)))
