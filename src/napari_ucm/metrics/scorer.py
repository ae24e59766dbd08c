"""Every measure of one result, at any of its levels. A level is a number of merges."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, as_labels, frozen, numbered
from ..core.progress import Progress, portion, silent
from ..core.threads import parallel_map
from ..hierarchy.merging.dendrogram import Dendrogram
from ..hierarchy.tree import Tree
from .boundary import (
    BoundaryBits,
    BoundaryErrors,
    corners,
    draw_mask,
    f_measure,
    match_boundaries,
    precision_recall,
)
from .levels import LevelScores, coarsened, score_levels
from .measures import BOUNDARY_MEASURES, measure_named
from .overlap import Overlap, count_pairs, ranks, summed
from .running import FORMULAS, Sums
from .truth import Truth

NO_MERGES = frozen(np.empty(0, np.int32))
ONLY_LEVEL = np.zeros(1, np.int64)


class Scorer:
    """Holds an overlap table for each person. Everything else is computed when first asked for."""

    def __init__(self, truth: Truth, overlaps: list[Overlap], dendrogram: Dendrogram | None = None) -> None:
        self.truth, self.overlaps = truth, overlaps
        self.absorber = NO_MERGES if dendrogram is None else dendrogram.absorber
        self.n_merges = 0 if dendrogram is None else len(dendrogram.heights)
        self.boundary_counts: dict[int, Array] = {}  # by level, as far as they are known
        self._latest: tuple[bytes, list[LevelScores]] | None = None

    def values(self, name: str, merges: Array, progress: Progress = silent) -> Array:
        """One measure at each of these levels, averaged over the people."""
        measure_named(name)
        if name in BOUNDARY_MEASURES:
            return boundary_value(name, self.count_boundaries(merges, progress))
        if name in FORMULAS:
            return np.mean([FORMULAS[name](sums.after(merges)) for sums in self._sums], axis=0)
        distinct, places = np.unique(merges, return_inverse=True)
        return np.mean([getattr(person, name) for person in self.level_scores(distinct)], axis=0)[places]

    @cached_property
    def _sums(self) -> list[Sums]:
        return [Sums.of(overlap, self.absorber, self.n_merges) for overlap in self.overlaps]

    def level_scores(self, merges: Array) -> list[LevelScores]:
        """By person, at ascending levels."""
        latest = self._latest
        if latest is None or latest[0] != merges.tobytes():
            scores = [score_levels(one, self.absorber, one.n_rows - merges) for one in self.overlaps]
            latest = self._latest = merges.tobytes(), scores
        return latest[1]

    def overlaps_after(self, merges: int) -> list[Overlap]:
        return [coarsened(overlap, self.absorber, overlap.n_rows - merges) for overlap in self.overlaps]

    def count_boundaries(self, merges: Array, progress: Progress = silent) -> Array:
        """(levels, 4), as in `BoundaryErrors`."""
        missing = sorted(set(merges.tolist()) - self.boundary_counts.keys())

        def count(index: int) -> None:
            progress("Matching boundaries", index / len(missing))
            self.boundary_errors(missing[index])

        if missing:
            count(0)  # fills the caches before the threads want them
            parallel_map(count, range(1, len(missing)))
        return np.array([self.boundary_counts[level] for level in merges.tolist()]).reshape(-1, 4)

    def boundary_errors(self, merges: int) -> BoundaryErrors:
        errors = match_boundaries(self.truth.grid, self._drawing(merges), self._others(self.truth.drawings))
        self.boundary_counts[merges] = errors.counts
        return errors

    def _drawing(self, merges: int) -> BoundaryBits:
        raise NotImplementedError

    def _others(self, by_person: list[Any]) -> list[Any]:
        """Of those whom the result is scored against."""
        return by_person


class LabelScorer(Scorer):
    """A label image has one level."""

    def __init__(self, labels: Any, truth: Truth, tables: list[Array]) -> None:
        """`tables` are its `count_pairs` with each person."""
        super().__init__(truth, [_by_rank(truth.counted(pairs)) for pairs in tables])
        self.labels, self.regions = labels, len(numbered(tables[0][:, 0])[0])

    def _drawing(self, merges: int) -> BoundaryBits:
        return draw_mask(self.truth.grid, corners(as_labels(self.labels, "result")))


class PersonScorer(LabelScorer):
    """One person against the rest, where neither has the ignored label."""

    def __init__(self, person: int, truth: Truth) -> None:
        self.person, own = person, truth.people[person]
        tables = [truth.counted(count_pairs(own, other), 0) for other in self._others(truth.people)]
        super().__init__(own, truth, tables)

    def _drawing(self, merges: int) -> BoundaryBits:
        return self.truth.drawings[self.person]

    def _others(self, by_person: list[Any]) -> list[Any]:
        return by_person[: self.person] + by_person[self.person + 1 :]


class TreeScorer(Scorer):
    """The rows of its tables are the dendrogram's region numbers."""

    def __init__(self, tree: Tree, truth: Truth, progress: Progress = silent) -> None:
        self.tree, numbers = tree, tree.dendrogram.number
        tables = map(truth.counted, count_each(tree.leaves, truth, progress))
        overlaps = [Overlap.of(pairs, numbers[pairs[:, 0]], len(numbers)) for pairs in tables]
        super().__init__(truth, overlaps, tree.dendrogram)

    @cached_property
    def _lifetimes(self) -> Array:
        """By pixel: the first level at which it is on no boundary. The mask's edge stays."""
        return np.asarray(self.tree.draw(self.tree.boundary_merges + 1, self.n_merges + 1, dtype=np.int32))

    def _drawing(self, merges: int) -> BoundaryBits:
        return draw_mask(self.truth.grid, self._lifetimes > merges)


class IdScorer(TreeScorer):
    """For a tree whose `ids` repeat or are 0. Its cuts are not nested, so each level is scored by itself."""

    def __init__(self, tree: Tree, truth: Truth, progress: Progress = silent) -> None:
        super().__init__(tree, truth, progress)
        self._levels: dict[int, Scorer] = {}

    def _level(self, merges: int) -> Scorer:
        if merges not in self._levels:
            assert self.tree.ids is not None
            ids, cuts = self.tree.ids, super().overlaps_after(merges)
            tables = (np.array([ids[one.rows], one.columns, one.counts], np.int64).T.copy() for one in cuts)
            self._levels[merges] = Scorer(self.truth, [_by_rank(summed(pairs)) for pairs in tables])
        return self._levels[merges]

    def values(self, name: str, merges: Array, progress: Progress = silent) -> Array:
        if name in BOUNDARY_MEASURES:
            return super().values(name, merges, progress)
        return np.concatenate([self._level(level).values(name, ONLY_LEVEL) for level in merges.tolist()])

    def level_scores(self, merges: Array) -> list[LevelScores]:
        by_level = (self._level(level).level_scores(ONLY_LEVEL) for level in merges.tolist())
        by_person = (zip(*person, strict=True) for person in zip(*by_level, strict=True))
        return [
            LevelScores(np.concatenate(covering), np.concatenate(lce), np.max(best_ious, axis=0))
            for covering, lce, best_ious in by_person
        ]

    def overlaps_after(self, merges: int) -> list[Overlap]:
        return self._level(merges).overlaps

    def _drawing(self, merges: int) -> BoundaryBits:
        return draw_mask(self.truth.grid, corners(self.tree.cut(regions=self.tree.n_leaves - merges)))


class PooledScorer(Scorer):
    """Several results as one: region measures are averaged, and boundary counts added up."""

    def __init__(self, parts: Sequence[Scorer]) -> None:
        super().__init__(parts[0].truth, [overlap for part in parts for overlap in part.overlaps])
        self._parts = parts

    def count_boundaries(self, merges: Array, progress: Progress = silent) -> Array:
        counts = np.sum([part.count_boundaries(merges, progress) for part in self._parts], axis=0)
        self.boundary_counts[0] = counts[0]
        return counts


def boundary_value(name: str, counts: Array) -> Array:
    precision, recall = precision_recall(counts)
    return (precision, recall, f_measure(precision, recall))[BOUNDARY_MEASURES.index(name)]


def count_each(result: Any, truth: Truth, progress: Progress) -> list[Array]:
    each = 1 / len(truth.people)
    return [
        count_pairs(result, person, portion(progress, index * each, (index + 1) * each))
        for index, person in enumerate(truth.people)
    ]


def _by_rank(pairs: Array) -> Overlap:
    return Overlap.of(pairs, *ranks(pairs[:, 0]))
