"""The `Document`: frames with their trees, where they came from, and all that the user did to them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array, frozen
from ..core.progress import Progress, portion, silent
from ..core.runs import Runs
from ..hierarchy.best import best_table
from ..hierarchy.labelling import Labelling
from ..hierarchy.merging.rules import MergeRule
from ..hierarchy.tree import Tree
from ..image.axes import CHANNELS, Axes, Frame, FrameLayout, label_letters
from ..measure.filters import filtered
from .annotations import CHOICES, KINDS, Annotations, Fill, Kind
from .measuring import frame_pixels
from .records import Origin
from .regridding import regridded
from .result import FrameResult, laid_over_cut
from .seeds import nearest_seed
from .settings import FILTERS, LEVEL, Settings
from .source import Source
from .trees import Trees


class Inputs:
    """What something was computed from. Runs never change, so they are compared by identity."""

    def __init__(self, runs: Sequence[Runs], values: Sequence[Any]) -> None:
        self._runs, self._values = runs, [dict(value) if type(value) is dict else value for value in values]

    def matches(self, other: "Inputs") -> bool:
        return self._values == other._values and all(
            a is b for a, b in zip(self._runs, other._runs, strict=True)
        )


class Document(FrameLayout):
    """A single image is a document of the one frame `()`. It changes only through its `annotations`.

    Unless `saves_image`, a file holds the image only if the work cannot do without it.
    """

    saves_image = True

    def __init__(self, trees: Trees, source: Source | None = None, work: Annotations | None = None) -> None:
        super().__init__(trees.layout.shape, trees.layout.frame_axes)
        self.trees, self.source, self.annotations = trees, source or Source(), work or Annotations()
        self._seeded: dict[Frame, tuple[Inputs, Labelling]] = {}
        self._finished: dict[Frame, tuple[Inputs, Labelling]] = {}
        self._last_result: tuple[Frame, Inputs, FrameResult] | None = None
        self._last_cut: tuple[Tree, object, Array] | None = None
        self._appearance: tuple[Tree, Any] | None = None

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

    @property
    def fill(self) -> Fill:
        """The user's choice; or else the cut, until there are seeds or regions with a seed label."""
        work = self.annotations
        if work.fill is not None or work.has("seeds"):
            return work.fill or "seeds"
        if not (work.records["origin"] == Origin.ASSIGNED).any():
            return "cut"
        records = work.records[work.values("objects")]
        assigned = records["id"][records["origin"] == Origin.ASSIGNED].tolist()
        return "seeds" if set(assigned) - {0, *work.backgrounds} else "cut"

    @property
    def has_image(self) -> bool:
        return self.source.image is not None and not self.is_stored

    @property
    def weighs_appearance(self) -> bool:
        return self.annotations.appearance and self.has_image

    def result(self, frame: Frame = (), seeded: Labelling | None = None) -> FrameResult:
        """`seeded` stands in for what the seeds spread to, while a worker brings that up to date."""
        work, tree, inputs, last = self.annotations, self.tree(frame), self._inputs(frame), self._last_result
        if last is not None and last[0] == frame and last[1].matches(inputs):
            return last[2]
        fill, objects = self.fill, self.objects(frame, hidden=work.backgrounds)
        if fill == "cut":
            unfiltered = laid_over_cut(self.cut(frame), objects)
        elif fill == "seeds":
            unfiltered = (seeded or self.seeded(frame)).without(list(work.backgrounds)).covered(objects)
        else:
            unfiltered = Labelling(np.zeros(tree.n_leaves + 1, np.uint16), objects)
        labelling = _if_current(self._finished.get(frame), inputs) or unfiltered
        if labelling is unfiltered and (work.keep or work.fill_holes):
            labelling = filtered(
                unfiltered, tree, work.keep, work.fill_holes, lambda: frame_pixels(self.source, frame)
            )
        runs = work.get(frame, "objects")
        result = FrameResult(tree, labelling, unfiltered, fill, runs, work.records, dict(work.names))
        if seeded is None:
            self._last_result = frame, inputs, result
        return result

    def cut(self, frame: Frame = ()) -> Labelling:
        """At the level, with no objects on it."""
        tree, work = self.tree(frame), self.annotations
        best = work.best if (work.threshold, work.regions) == (None, None) else None
        level, last = (work.threshold, work.regions, best), self._last_cut
        if last is None or last[0] is not tree or last[1] != level:
            table = tree.table(work.threshold, work.regions) if best is None else best_table(tree, best)
            last = self._last_cut = tree, level, frozen(table)
        return laid_over_cut(Labelling(last[2]), self.objects(frame, "shelved"))

    def objects(
        self,
        frame: Frame,
        kind: Kind = "objects",
        but: Origin | None = None,
        hidden: frozenset[int] = frozenset(),
    ) -> Runs:
        """The objects' pixels with their ids, but for those of one origin. `hidden` seed labels become 0."""
        runs, records = self.annotations.get(frame, kind), self.annotations.records
        ids, origins = records["id"], records["origin"]
        if hidden:
            ids = np.where(np.isin(ids, list(hidden)) & (origins != Origin.CORRECTED), 0, ids)
        if but is not None:
            runs = runs.select(origins[runs.values] != but)
        return runs._replace(values=ids[runs.values])

    def seeded_at_hand(self, frame: Frame = ()) -> Labelling | None:
        return _if_current(self._seeded.get(frame), self._seed_inputs(frame))

    def seeded(self, frame: Frame = ()) -> Labelling:
        """What the seeds spread to, with no objects on it."""
        if (labelling := self.seeded_at_hand(frame)) is not None:
            return labelling
        inputs, tree = self._seed_inputs(frame), self.tree(frame)
        seeds, limit = self.annotations.get(frame, "seeds"), self.annotations.limit
        if self.weighs_appearance and not seeds.empty:
            from .appearance import Appearance

            cached = self._appearance
            if cached is None or cached[0] is not tree:
                image = self.source.axes.image(self.source.image, frame)
                cached = self._appearance = tree, Appearance(tree, image)
            labelling = cached[1].label(seeds, limit)
        else:
            labelling = nearest_seed(tree, seeds, limit)
        self._seeded[frame] = inputs, labelling
        return labelling

    def restore(self, frame: Frame, seeded: Labelling | None, result: Labelling | None) -> None:
        """Take a file's word for what the marks and choices give, until they change."""
        if seeded is not None:
            self._seeded[frame] = self._seed_inputs(frame), seeded
        if result is not None:
            self._finished[frame] = self._inputs(frame), result

    def stack(self, labels_of: Callable[[Frame], Any], progress: Progress = silent) -> Any:
        """Put the labels of every frame together, in the narrowest type that holds them."""
        if not self.frame_axes:
            return labels_of(())

        def draw(done: int, frame: Frame) -> Any:
            self.tree(frame, portion(progress, done / len(self), (done + 1) / len(self)))
            return labels_of(frame)

        return self.stacked(draw(*each) for each in enumerate(self.frames))

    def snapshot(self) -> "Document":
        """As it is now, for a worker to finish with even if the user goes on. No pixel is copied."""
        twin = copy.copy(self)
        twin.annotations, twin._seeded = self.annotations.copy(), dict(self._seeded)
        return twin

    def only(self, frame: Frame) -> "Document":
        """A snapshot of one frame, as a single image."""
        if not self.frame_axes:
            return self.snapshot()
        work = self.annotations.copy()
        work.marks = {((), kind): runs for (each, kind), runs in work.marks.items() if each == frame}
        work.fill = self.fill
        single = Document(Trees.of(self.tree(frame)), self._source_of(frame), work)
        single.saves_image = self.saves_image
        single.restore((), self.seeded_at_hand(frame), self.result(frame).labelling)
        return single

    def remerged(self, merge: str | MergeRule) -> "Document":
        """The same leaves under another rule, with a copy of the work."""
        settings = replace(self.source.settings, merge=merge if isinstance(merge, str) else None)
        twin = Document(
            self.trees.remerged(merge), replace(self.source, settings=settings), self.annotations.copy()
        )
        twin.saves_image = self.saves_image
        return twin

    def take_work_of(self, other: "Document") -> None:
        """Go on with the work and the history of a document of the same image, on any grid."""
        same_grid = (other.shape, other.frame_axes) == (self.shape, self.frame_axes)
        self.annotations = other.annotations if same_grid else regridded(other.annotations, other, self)

    def _source_of(self, frame: Frame) -> Source:
        source, settings = self.source, self.source.settings
        if source.image is None:
            return Source(
                source.name, replace(settings, axes=None, slices=False, spacing=self.tree(frame).spacing)
            )
        axes = source.axes
        places = {axes.label_letters[axis]: at for axis, at in zip(self.frame_axes, frame, strict=True)}
        mask = source.mask[self.index(frame)] if np.shape(source.mask) == self.shape else source.mask
        settings = replace(
            settings,
            axes="".join(letter for letter in axes.letters if letter not in places),
            slices=False,
            spacing=settings.spacing and self.tree(frame).spacing,
        )
        image = source.image[tuple(places.get(letter, slice(None)) for letter in axes.letters)]
        return replace(
            source,
            settings=settings,
            geometry=replace(source.geometry, layer={}),
            image=image,
            mask=mask,
            path=None,
        )

    def _seed_inputs(self, frame: Frame) -> Inputs:
        work = self.annotations
        return Inputs([work.get(frame, "seeds")], [work.limit, work.appearance])

    def _inputs(self, frame: Frame) -> Inputs:
        work = self.annotations
        choices = [getattr(work, name) for name in CHOICES]
        return Inputs(
            [work.get(frame, kind) for kind in KINDS], [*choices, self.fill, self.source.geometry.sizes]
        )


def _if_current(known: tuple[Inputs, Labelling] | None, inputs: Inputs) -> Labelling | None:
    return known[1] if known is not None and known[0].matches(inputs) else None
