"""One frame's result: objects, laid over the cut, the seeded labelling or nothing, and then filtered.

An id means one thing. An object's id is its own for good, and a region or a seed label that has the same
number steps aside by a round number, such as from 5 to 1005.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, distinct, label_dtype, numbered
from ..core.grid import Box
from ..core.lazy import as_dask, is_lazy
from ..core.runs import Runs, window_of
from ..hierarchy.labelling import Labelling, among
from ..hierarchy.tree import Tree
from ..image.axes import SPACE, Axes, Frame
from ..measure.pieces import ResultPieces
from ..measure.regions import Pixels
from ..measure.result import LabelFrame
from ..measure.scans import Channel
from .annotations import Annotations, Fill
from .objects import Object, Objects, Origin
from .source import Source

ROUND_STEPS = (1000, 10_000, 30_000)  # twice the last still fits uint16


class Foreground:
    """What the marks lay over one frame's fill, as they were when this was made."""

    def __init__(self, work: Annotations, frame: tuple[int, ...]) -> None:
        self.objects: Objects = work.objects_of(frame)
        self.assigned, self._seeds = work.get(frame, "assigned"), work.get(frame, "seeds")
        self.names, self.backgrounds = dict(work.names), list(work.backgrounds)

    @cached_property
    def runs(self) -> Runs:
        """With the ids of the result; 0 where pixels are erased or background."""
        return self.object_runs.covered(self.assigned_runs)

    @property
    def object_runs(self) -> Runs:
        return self.objects.front._replace(values=self.objects.front.values.clip(0))

    @cached_property
    def assigned_runs(self) -> Runs:
        labels = self.assigned.values.clip(0)
        return self.assigned._replace(values=self.seed_ids(labels * ~among(labels, self.backgrounds)))

    def seed_labels(self, fill: Fill) -> dict[int, int]:
        """By id, for the ids that stand for one. A background label has an id only among the seeds."""
        labels = distinct(self.assigned.values.clip(0))
        if fill == "seeds":
            labels = np.union1d(labels, distinct(self._seeds.values))
        labels = np.setdiff1d(labels, [0] if fill == "seeds" else [0, *self.backgrounds])
        return dict(zip(self.seed_ids(labels).tolist(), labels.tolist(), strict=True))

    def seed_ids(self, labels: Array) -> Array:
        top = int(max(self._seeds.values.max(initial=0), self.assigned.values.max(initial=0)))
        clashes = np.intersect1d(self.objects.ids, distinct(labels)).tolist() if self.objects.by_id else []
        moving = [label for label in clashes if self.objects.get(label).origin != Origin.SEEDED]
        return _stepped_aside(labels, moving, self.objects.ids, 10 ** max(3, len(str(top))))

    def of_seeds(self, seeded: Labelling) -> Labelling:
        """With ids in place of seed labels."""
        patch = seeded.patch._replace(values=self.seed_ids(seeded.patch.values))
        return Labelling(self.seed_ids(seeded.table), patch)

    def corrected(self, cut: Labelling) -> Labelling:
        """The cut under the objects alone."""
        return aside_from(cut, self.objects.ids).covered(self.object_runs)

    def seeded(self, spread: Labelling) -> Labelling:
        """The seeded labelling, background labels included, under all but corrections of the cut."""
        corrected = [each.id for each in self.objects.by_id.values() if each.origin == Origin.CORRECTED]
        objects = self.object_runs.select(~np.isin(self.object_runs.values, corrected))
        assigned = self.assigned._replace(values=self.seed_ids(self.assigned.values.clip(0)))
        return self.of_seeds(spread).covered(objects).covered(assigned)

    def over(self, fill: Fill, labelling: Labelling) -> Labelling:
        if fill == "cut":
            taken = np.append(self.objects.ids, self.assigned_runs.nonzero().values)
            labelling = aside_from(labelling, taken)
        elif fill == "seeds":
            labelling = self.of_seeds(labelling.without(self.backgrounds))
        return labelling.covered(self.runs)


@dataclass(frozen=True, eq=False)
class FrameResult:
    """`labelling` and `unfiltered` are after and before the filters. They show the objects in front."""

    tree: Tree
    labelling: Labelling
    unfiltered: Labelling
    fill: Fill
    foreground: Foreground
    nuclei: Runs

    @cached_property
    def ids(self) -> Array:
        """The labels that have pixels, ascending."""
        return self.labelling.ids(self.tree)

    @property
    def count(self) -> int:
        return len(self.ids)

    @cached_property
    def object_ids(self) -> Array:
        """Those of `ids` that are objects."""
        ids = distinct(self.foreground.runs.values)
        if self.labelling is not self.unfiltered:
            ids = np.intersect1d(ids, distinct(self.labelling.patch.values), assume_unique=True)
        return ids[ids > 0]

    @cached_property
    def objects(self) -> dict[int, Object]:
        """By id, from back to front: also those that are wholly covered, unless a filter drops the cover."""
        foreground, shown = self.foreground, set(self.object_ids.tolist())
        dropped = set(distinct(foreground.runs.values).tolist()) - shown
        objects = {}
        for label, pixels in foreground.assigned_runs.nonzero().by_value().items():
            name = foreground.names.get(self.seed_labels[label], "")
            objects[label] = Object(label, pixels, name, origin=Origin.ASSIGNED)
        for each in foreground.objects.in_order():
            if each.id in shown or (each.id > 0 and not each.pixels.outside(foreground.assigned).empty):
                objects[each.id] = each
        if dropped:
            gone = foreground.runs.select(among(foreground.runs.values, list(dropped - {0})))
            dropped |= {
                id for id in objects.keys() - shown - dropped if not objects[id].pixels.inside(gone).empty
            }
        return {label: each for label, each in objects.items() if label not in dropped}

    @cached_property
    def filled_holes(self) -> dict[int, Runs]:
        """By id, the pixels that the filters give to objects."""
        if self.labelling is self.unfiltered:
            return {}
        gained = self.labelling.patch.nonzero().outside(self.foreground.runs.nonzero())
        return gained.select(among(gained.values, self.object_ids)).by_value()

    @cached_property
    def whole_masks(self) -> dict[int, Runs]:
        """By id, for the objects that others cover."""
        objects = self.foreground.objects
        return {
            label: self.objects[label].pixels.outside(self.foreground.assigned)
            for label in np.unique(objects.pile.values).tolist()
            if label in self.objects and objects.is_covered(label)
        }

    @cached_property
    def seed_labels(self) -> dict[int, int]:
        return self.foreground.seed_labels(self.fill)

    @cached_property
    def classes(self) -> dict[int, str]:
        """By id, for those of `ids` that have one."""
        names, objects = self.foreground.names, self.foreground.objects.by_id
        seeded = self.seed_labels if names else {}
        classes = {id: names[seed] for id, seed in seeded.items() if names.get(seed) and id in self.ids}
        shown = filter(None, map(objects.get, self.object_ids.tolist()))
        return classes | {each.id: each.name for each in shown if each.name}

    @cached_property
    def nucleus_labelling(self) -> Labelling:
        """The result inside the nuclei, and 0 elsewhere."""
        inside = self.labelling.runs(self.tree).inside(self.nuclei)
        return Labelling(np.zeros_like(self.labelling.table), inside)

    def label_at(self, pixels: Array) -> int:
        """The one that most of these pixels have."""
        touched = self.labelling.at(self.tree, pixels)
        labels, counts = np.unique(touched[touched > 0], return_counts=True)
        if len(labels) == 0:
            raise ValueError("There is no region there.")
        return int(labels[counts.argmax()])

    def pixels_of(self, labels: list[int] | Array) -> Runs:
        """1 on the pixels that show these labels."""
        return self.labelling.selection(labels).runs(self.tree)

    def settled(self, box: Box) -> Array:
        """Where the user has made or deleted something, or a filter has."""
        window = window_of(box)
        settled = self.labelling.draw(self.tree, window) != self.unfiltered.draw(self.tree, window)
        marked = self.foreground.runs.near(self.tree.shape, window).with_value(1)
        marked.draw(self.tree.shape, window, settled.view(np.uint8))
        return settled

    def image(self) -> Array:
        """Lazy if the leaves are."""
        return self.labelling.image(self.tree)


def aside_from(cut: Labelling, taken: Array) -> Labelling:
    """The step does not depend on the level, so labels hold still under the slider and under edits."""
    if len(taken) == 0:
        return cut
    top = max(int(cut.table.max()), int(cut.patch.values.max(initial=0)))
    step = max(top, next((step for step in ROUND_STEPS if step >= len(cut.table)), ROUND_STEPS[-1]))
    taken = distinct(taken)
    patch = cut.patch._replace(values=_stepped_aside(cut.patch.values, taken, taken, step))
    return Labelling(_stepped_aside(cut.table, taken, taken, step), patch)


def _stepped_aside(labels: Array, moving: list[int] | Array, taken: Array, step: int) -> Array:
    if len(moving) == 0 or len(clashes := np.flatnonzero(among(labels, moving))) == 0:
        return labels
    moved = labels[clashes].astype(np.int64) + step
    while (again := among(moved, taken)).any():
        moved += step * again
    fits = moved.max() <= np.iinfo(labels.dtype).max
    labels = labels.astype(labels.dtype if fits else label_dtype(int(moved.max())))
    labels[clashes] = moved
    return labels


def without_leftovers(table: Array, sizes: Array, marked: Array) -> Array:
    """0 for each region that is mostly marked, given how many pixels each leaf has, and how many marked."""
    leaves = np.flatnonzero(among(table, distinct(table[marked > 0])))
    places = numbered(table[leaves])[1]
    is_mostly_marked = np.bincount(places, 2 * marked[leaves] - sizes[leaves]) > 0
    table = table.copy()
    table[leaves[is_mostly_marked[places]]] = 0
    return table


def without_gaps(tree: Tree, labelling: Labelling) -> Labelling:
    """Renumbered 1..n, in the same order."""
    used = np.append(0, labelling.ids(tree))
    table = np.searchsorted(used, labelling.table).clip(max=len(used) - 1).astype(label_dtype(len(used) - 1))
    return Labelling(table, labelling.patch._replace(values=np.searchsorted(used, labelling.patch.values)))


MAP_DETECTORS = ("contour-map", "oriented-map", "affinities", "labels")  # their input holds no intensities


def label_frame(result: FrameResult, source: Source, frame: Frame, columns: tuple[str, ...]) -> LabelFrame:
    picked = [label for label, each in result.objects.items() if each.origin != Origin.CORRECTED]
    objects, masks = dict(result.objects), dict(result.whole_masks)
    for label, holes in result.filled_holes.items():
        objects[label] = objects[label]._replace(pixels=objects[label].pixels.covered(holes), intact=False)
        if label in masks:
            masks[label] = masks[label].covered(holes)
    return LabelFrame(
        ResultPieces(result.labelling, result.tree, result.unfiltered, result.nuclei),
        frame_pixels(source, frame),
        result.classes,
        locked=result.foreground.objects.locked,
        picked=picked if result.fill == "cut" else None,
        tree=result.tree,
        columns=columns,
        objects=objects,
        whole_masks=masks,
    )


def frame_pixels(source: Source, frame: Frame) -> Pixels:
    """No pixel is read or copied. Sums over leaves are kept by channel, so a frame keeps its channels."""
    return source.memo.kept(frame, lambda: _frame_pixels(source, frame))


def _frame_pixels(source: Source, frame: Frame) -> Pixels:
    settings, channels, mask = source.settings, [], None if frame else source.mask
    named = (settings.axes or "").upper()
    letters = "".join(letter for letter in named if letter in SPACE[settings.slices :])
    if source.image is not None:
        mask = source.axes.frame_mask(source.mask, frame)
        if settings.detector not in MAP_DETECTORS:
            channels = channels_of(source.image, source.axes, frame, source.channels)
    spacing = source.geometry.spacing(letters or SPACE)
    has_nuclei = settings.options.get("nuclei") is not None
    return Pixels(channels, spacing, source.geometry.unit, letters, has_nuclei, mask)


def readable(array: Any) -> Any:
    """A numpy array, or a Dask array for anything kept in chunks."""
    return as_dask(array) if is_lazy(array) else np.asarray(array)


def channels_of(image: Any, axes: Axes, frame: Frame, names: Sequence[str] = ()) -> list[Channel]:
    planes = axes.channels(readable(image), frame)
    return [Channel(name, planes[number]) for number, name in enumerate(axes.channel_names(names))]
