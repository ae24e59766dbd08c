"""The `Document`: frames with their trees, where they came from, and all that the user did to them."""

import copy
import math
import operator
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array, distinct, frozen
from ..core.memory import Memo
from ..core.progress import Progress, portion, silent
from ..core.runs import NO_RUNS, Runs
from ..hierarchy.best import best_table
from ..hierarchy.labelling import Labelling
from ..hierarchy.leaves import sizes_under
from ..hierarchy.merging.rules import MergeRule
from ..hierarchy.tree import Tree
from ..image.axes import CHANNELS, Axes, Frame, FrameLayout, label_letters
from ..measure.filters import filtered
from ..measure.pieces import ResultPieces
from ..tracking.tracks import Tracker
from .annotations import NUCLEUS, SHAPING, Annotations, Fill
from .regridding import regridded
from .result import Foreground, FrameResult, aside_from, frame_pixels, without_leftovers
from .seeds import nearest_seed
from .settings import FILTERS, LEVEL, Settings
from .source import Source

Builder = Callable[[Frame, Progress], Tree]

KEPT_BYTES = 2 << 30  # beyond this, the frames used longest ago are dropped, and built again on demand

_keeping = threading.Lock()  # held briefly; one for each `Trees` would stop it from being pickled


class Trees:
    """`visited` are the frames that were ever built. They are the ones that a saved file holds.

    `can_resume` is False if the settings cannot describe `build`: a file then cannot leave frames for later.
    """

    def __init__(
        self, layout: FrameLayout, build: Builder, visited: Iterable[Frame] = (), can_resume: bool = True
    ) -> None:
        self.layout, self.visited, self.can_resume = layout, set(visited), can_resume
        self._build, self._kept = build, OrderedDict[Frame, Tree]()
        self._origin: Trees | None = None

    @classmethod
    def of(cls, tree: Tree, can_resume: bool = True) -> Trees:
        """A single image has the one frame `()`."""
        trees = cls(FrameLayout(tree.shape, ()), _never, [()], can_resume)
        trees._kept[()] = tree
        return trees

    @property
    def at_hand(self) -> list[Tree]:
        with _keeping:
            return list(self._kept.values())

    def built(self, frame: Frame) -> Tree | None:
        return self._kept.get(frame)

    def get(self, frame: Frame, progress: Progress = silent) -> Tree:
        try:
            tree = self.built(frame) or self._build(frame, progress)
        except ValueError as error:
            if frame and not str(error).startswith("Frame "):
                error.args = (f"Frame {', '.join(map(str, frame))}: {error}",)
            raise
        with _keeping:
            tree = self._kept.setdefault(frame, tree)
            self._kept.move_to_end(frame)  # in one step, so that another thread never finds it missing
            self.visited.add(frame)
            each = 4 * math.prod(tree.shape) + tree.graph.boundaries.nbytes
            while len(self._kept) > max(2, KEPT_BYTES // each):
                self._kept.popitem(last=False)
        return tree

    def remerged(self, merge: str | MergeRule) -> Trees:
        can_resume = self.can_resume and isinstance(merge, str)
        if not self.layout.frame_axes:
            return Trees.of(self.get(()).remerged(merge), can_resume)
        origin = self._origin or self
        trees = Trees(self.layout, partial(_remerged, origin, merge), origin.visited, can_resume)
        trees._origin = origin
        return trees


def _remerged(origin: Trees, merge: str | MergeRule, frame: Frame, progress: Progress) -> Tree:
    return origin.get(frame, progress).remerged(merge)


def _never(frame: Frame, _: Progress) -> Tree:
    raise IndexError(f"There is no frame {frame} in a single image.")


ANY_LEAVES = 0  # in place of a stamp, for marks from a file that does not say which leaves they were made on


class Inputs:
    """What something was computed from: large things that never change, by identity, and plain values."""

    def __init__(self, things: Sequence[object], values: Sequence[Any]) -> None:
        self._things, self._values = things, [dict(each) if type(each) is dict else each for each in values]

    def matches(self, other: Inputs) -> bool:
        return self._values == other._values and all(
            map(operator.is_, self._things, other._things, strict=True)
        )


class Document(FrameLayout):
    """A single image is a document of the one frame `()`. It changes only through its `annotations`.

    Unless `saves_image`, a file holds the image only if the work cannot do without it.
    """

    saves_image = True

    def __init__(self, trees: Trees, source: Source | None = None, work: Annotations | None = None) -> None:
        super().__init__(trees.layout.shape, trees.layout.frame_axes)
        self.trees, self.source, self.annotations = trees, source or Source(), work or Annotations()
        self.tracker = Tracker()
        self._known: dict[object, tuple[Inputs, Any]] = {}  # each frame's labellings; the last cut and result
        self._last_inherited: tuple[Tree, Runs, Array] | None = None
        self._memo = Memo()  # shared with snapshots

    def tree(self, frame: Frame = (), progress: Progress = silent) -> Tree:
        return self.trees.get(frame, progress)

    def built(self, frame: Frame = ()) -> Tree | None:
        """The frame's tree if it is at hand."""
        return self.trees.built(frame)

    @property
    def axes(self) -> Axes:
        """Those of the labels of all frames."""
        settings = self.source.settings
        named = "".join(letter for letter in (settings.axes or "").upper() if letter not in CHANNELS)
        return Axes(named or label_letters(len(self.shape), self.frame_axes), self.shape, settings.slices)

    @property
    def is_stored(self) -> bool:
        """Whether the leaves are on disk, and too many to read at once; as far as any frame is built."""
        return any(not tree.finest.in_memory for tree in self.trees.at_hand)

    @property
    def settings(self) -> Settings:
        """Those that give this result, but for the marks."""
        chosen = {name: getattr(self.annotations, name) for name in (*LEVEL, *FILTERS)}
        return replace(self.source.settings, **chosen)

    def fill_of(self, frame: Frame) -> Fill:
        """The user's choice; or else the seeds, in a frame that has seeds or regions with a seed label."""
        work = self.annotations
        labels = set(distinct(work.get(frame, "assigned").values.clip(0)).tolist()) - {0, *work.backgrounds}
        unseeded = "nothing" if (frame, "unassigned") in work.marks else work.unseeded
        return work.fill or ("seeds" if labels or not work.get(frame, "seeds").empty else unseeded)

    @property
    def has_image(self) -> bool:
        return self.source.image is not None and not self.is_stored

    @property
    def weighs_appearance(self) -> bool:
        return self.annotations.appearance and self.has_image

    def result(self, frame: Frame = (), seeded: Labelling | None = None) -> FrameResult:
        """`seeded` stands in for what the seeds spread to, while a worker brings that up to date."""
        work, tree, inputs = self.annotations, self.tree(frame), self.inputs(frame)
        if (last := self._current(FrameResult, inputs)) is not None:
            return last
        fill, foreground, nuclei = self.fill_of(frame), Foreground(work, frame), self.nuclei(frame)
        unfiltered = foreground.over(fill, seeded if seeded and fill == "seeds" else self.filling(frame))
        labelling = self._current(("restored", frame), inputs) or unfiltered
        if labelling is unfiltered and (work.keep or work.fill_holes):
            pixels = frame_pixels(self.source, frame)
            pieces = ResultPieces(labelling, tree, labelling, nuclei)
            labelling = filtered(pieces, pixels, work.keep, work.fill_holes, work.columns)
        result = FrameResult(tree, labelling, unfiltered, fill, foreground, nuclei)
        if seeded is None:
            self._known[FrameResult] = inputs, result
        return result

    def nuclei(self, frame: Frame) -> Runs:
        """The detector's, as corrected. It is the same object for as long as the marks are."""
        tree, marks = self.tree(frame), self.annotations.get(frame, "nuclear")
        if marks.empty:
            return tree.nuclei
        patch = marks._replace(values=(marks.values == NUCLEUS).astype(np.int64))
        return tree.memo.kept(Document.nuclei, lambda: tree.nuclei.covered(patch).nonzero(), marks)

    def filling(self, frame: Frame) -> Labelling:
        """What lies under the objects, with its own numbers."""
        if (fill := self.fill_of(frame)) == "nothing":
            return Labelling(np.zeros(self.tree(frame).n_leaves + 1, np.uint16))
        return self.cut(frame) if fill == "cut" else self.seeded(frame)

    def cut(self, frame: Frame = ()) -> Labelling:
        """At the level, with no objects on it.

        A mark that was made on another tree never quite fits a region of this one. So that no rim is left
        around it, a region that such marks mostly cover is 0.
        """
        tree, work = self.tree(frame), self.annotations
        best = work.best if (work.threshold, work.regions) == (None, None) else None
        marked = self._inherited_sizes(frame)
        inputs = Inputs([tree, marked], [work.threshold, work.regions, best])
        if (table := self._current("cut", inputs)) is None:
            table = tree.table(work.threshold, work.regions) if best is None else best_table(tree, best)
            if marked is not None:
                table = without_leftovers(table, tree.graph.basins["size"], marked)
            self._known["cut"] = inputs, (table := frozen(table))
        shelved = work.get(frame, "shelved")
        return aside_from(Labelling(table), shelved.values).covered(shelved)

    def stamp(self, frame: Frame) -> int:
        """Tells the frame's leaves from those of another build."""
        tree = self.tree(frame)
        return tree.memo.kept(stamp_of, lambda: stamp_of(tree.graph.basins["size"]))

    def inherited(self, frame: Frame) -> Runs:
        """1 on the marked pixels that were marked on another tree, or in another tool."""
        work = self.annotations
        parts = [work.get(frame, "objects"), work.get(frame, "assigned")]
        if all(part.empty for part in parts):
            return NO_RUNS
        if work.made_on.get(frame) in (ANY_LEAVES, self.stamp(frame)):
            parts = [work.get(frame, "inherited").inside(part) for part in parts]
        return Runs.stacked(parts).with_value(1)

    def answered(self, frame: Frame) -> Array:
        """By boundary of the graph: whether the user has settled a doubt about it."""
        pixels, axes = np.divmod(self.tree(frame).graph.boundaries["first"], 3)
        return (self.annotations.get(frame, "answered").at(pixels) >> axes & 1).astype(bool)

    def seeded_at_hand(self, frame: Frame = ()) -> Labelling | None:
        return self._current(("seeded", frame), self._seed_inputs(frame))

    def seeded(self, frame: Frame = ()) -> Labelling:
        """What the seeds spread to, with no objects on it."""
        if (labelling := self.seeded_at_hand(frame)) is not None:
            return labelling
        inputs, tree = self._seed_inputs(frame), self.tree(frame)
        seeds, limit = self.annotations.get(frame, "seeds"), self.annotations.limit
        if self.weighs_appearance and not seeds.empty:
            from .appearance import Appearance

            image = partial(self.source.axes.image, self.source.image, frame)
            looks = self._memo.kept(Appearance, lambda: Appearance(tree, image()), tree)
            labelling = looks.label(seeds, limit)
        else:
            labelling = nearest_seed(tree, seeds, limit)
        self._known["seeded", frame] = inputs, labelling
        return labelling

    def take_seeded_of(self, snapshot: Document, frame: Frame) -> None:
        """Keep what a worker spread the seeds to, if they are still the same."""
        if snapshot._seed_inputs(frame).matches(self._seed_inputs(frame)):
            self.restore(frame, snapshot.seeded(frame), None)

    def restore(self, frame: Frame, seeded: Labelling | None, result: Labelling | None) -> None:
        """Use the result that a file stores, and do not compute it again until a mark or a choice changes."""
        if seeded is not None:
            self._known["seeded", frame] = self._seed_inputs(frame), seeded
        if result is not None:
            self._known["restored", frame] = self.inputs(frame), result

    def stack(self, labels_of: Callable[[Frame], Any], progress: Progress = silent) -> Any:
        """Put the labels of every frame together, in the narrowest type that holds them."""
        if not self.frame_axes:
            return labels_of(())

        def draw(done: int, frame: Frame) -> Any:
            self.tree(frame, portion(progress, done / len(self), (done + 1) / len(self)))
            return labels_of(frame)

        return self.stacked(draw(*each) for each in enumerate(self.frames))

    def snapshot(self) -> Document:
        """As it is now, for a worker to finish with even if the user goes on. No pixel is copied."""
        twin = copy.copy(self)
        twin.annotations, twin._known = self.annotations.copy(), dict(self._known)
        return twin

    def only(self, frame: Frame) -> Document:
        """A snapshot of one frame, as a single image."""
        if not self.frame_axes:
            return self.snapshot()
        single = Document(Trees.of(self.tree(frame)), self._source_of(frame), self.annotations.only(frame))
        single.saves_image = self.saves_image
        single.restore((), self.seeded_at_hand(frame), self.result(frame).labelling)
        return single

    def remerged(self, merge: str | MergeRule) -> Document:
        """The same leaves under another rule, with a copy of the work."""
        settings = replace(self.source.settings, merge=merge if isinstance(merge, str) else None)
        source = replace(self.source, settings=settings)
        twin = Document(self.trees.remerged(merge), source, self.annotations.copy())
        twin.saves_image = self.saves_image
        return twin

    def take_work_of(self, other: Document) -> None:
        """Go on with the work and the history of a document of the same image, on any grid."""
        same_grid = (other.shape, other.frame_axes) == (self.shape, self.frame_axes)
        self.annotations = other.annotations if same_grid else regridded(other.annotations, other, self)

    def _source_of(self, frame: Frame) -> Source:
        source, spacing = self.source, self.tree(frame).spacing
        settings = replace(source.settings, axes=None, slices=False, spacing=spacing)
        if source.image is None:
            return Source(source.name, settings)
        image, letters = source.axes.frame_of(source.image, frame)
        settings = replace(settings, axes=letters, spacing=source.settings.spacing and spacing)
        geometry, mask = replace(source.geometry, layer={}), source.axes.frame_mask(source.mask, frame)
        return replace(source, settings=settings, geometry=geometry, image=image, mask=mask, path=None)

    def _current(self, key: object, inputs: Inputs) -> Any:
        """What is known under a key, if it was computed from these inputs; or else None."""
        known = self._known.get(key)
        return known[1] if known is not None and known[0].matches(inputs) else None

    def _seed_inputs(self, frame: Frame) -> Inputs:
        work = self.annotations
        return Inputs([work.get(frame, "seeds")], [work.limit, work.appearance])

    def inputs(self, frame: Frame) -> Inputs:
        """All that a frame's result depends on, beside its tree."""
        work = self.annotations
        marks = [work.get(frame, kind) for kind in ("seeds", "assigned", "inherited", "nuclear", "shelved")]
        values = [getattr(work, name) for name in (*SHAPING, "fill", "unseeded")]
        values += [(frame, "unassigned") in work.marks]
        values += [frame, work.made_on.get(frame), self.source.geometry.sizes]
        return Inputs([*marks, work.objects_of(frame)], values)

    def _inherited_sizes(self, frame: Frame) -> Array | None:
        """By leaf. It is the same array for as long as the pixels are the same."""
        tree, pixels, last = self.tree(frame), self.inherited(frame), self._last_inherited
        if pixels.empty:
            return None
        if last is None or last[0] is not tree or not last[1].same_as(pixels):
            last = self._last_inherited = tree, pixels, sizes_under(tree.finest, pixels, tree.n_leaves + 1)
        return last[2]


def stamp_of(leaf_sizes: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(leaf_sizes, "<i8").data) + 1
