"""What `compare` and `sweep` return: the `Scores` of one result, and a `Sweep` over all levels of a tree."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..hierarchy.tree import Tree
from .levels import Matches, coarsened, match_objects, score_levels
from .measures import BOUNDARY_MEASURES, MEASURES, NEITHER, REGION_MEASURES, measure_named
from .running import FORMULAS
from .scorer import IdScorer, LabelScorer, PersonScorer, PooledScorer, Scorer, TreeScorer, count_each
from .truth import Truth, snapshot

if TYPE_CHECKING:
    import pandas as pd

PRINTED_PIXELS = 1 << 22  # printing the scores of a larger image does not start the boundary measure
SEARCHED_AT_ONCE = 32  # levels in each round of the search for a slow measure's best


class Scores:
    """Each measure is an attribute, computed when first read; `scores["vi"]` works too.

    `regions` counts the result's labels; in a sweep, it leaves out the 0 outside a mask. `threshold` is
    the level's, in a sweep, and else None.
    """

    covering: float
    pri: float
    vi: float
    vi_split: float
    vi_merge: float
    rand_error: float
    gce: float
    lce: float
    size_variation: float
    object_f1: float
    boundary_precision: float
    boundary_recall: float
    boundary_f: float

    def __init__(self, scorer: Scorer, regions: int, threshold: float | None = None, merges: int = 0) -> None:
        self.scorer, self.regions, self.threshold, self.merges = scorer, regions, threshold, merges

    def __getitem__(self, name: str) -> float:
        return float(self.scorer.values(name, np.array([self.merges]))[0])

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> float:
            if name not in MEASURES:
                raise AttributeError(f"There is no measure {name!r}. Choose from {', '.join(MEASURES)}.")
            return self[name]

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *MEASURES]

    @property
    def has_boundaries(self) -> bool:
        """Whether the boundary measures are at hand."""
        return self.merges in self.scorer.boundary_counts

    def objects(self, iou: float = 0.5) -> Matches:
        """Matched, false and missed objects at this IoU, added up over the people; and so `.f1`."""
        each = [match_objects(overlap, iou) for overlap in self.scorer.overlaps_after(self.merges)]
        return Matches(*map(sum, zip(*each, strict=True)))

    def to_dict(self, measures: Iterable[str] = MEASURES) -> dict[str, Any]:
        level = {} if self.threshold is None else {"threshold": self.threshold}
        return level | {"regions": self.regions} | {name: self[name] for name in measures}

    def to_table(self, measures: Iterable[str] = MEASURES) -> "pd.DataFrame":
        """One row, so that `pandas.concat` puts many results together."""
        import pandas as pd

        return pd.DataFrame([self.to_dict(measures)])

    def __repr__(self) -> str:
        shape = self.scorer.truth.shape
        quick = self.has_boundaries or (len(shape) <= 3 and math.prod(shape) <= PRINTED_PIXELS)
        level = "" if self.threshold is None else f" at threshold {self.threshold:.4g}"
        lines = [f"Scores of {self.regions:,} region{'s' * (self.regions != 1)}{level}"]
        for name in MEASURES if quick else REGION_MEASURES:
            better = f"  {MEASURES[name].direction} is better" if MEASURES[name].better else ""
            lines.append(f"  {name:<18} {self[name]:7.4f}{better}")
        if not quick:
            lines.append(f"  {', '.join(BOUNDARY_MEASURES)}: computed when read")
        return "\n".join(lines)


def score_labels(labels: Any, truth: Truth, progress: Progress = silent) -> Scores:
    labels = snapshot(labels, "result")
    truth = Truth.of(truth, labels.shape)
    scorer = LabelScorer(labels, truth, count_each(labels, truth, progress))
    return Scores(scorer, scorer.regions)


def score_agreement(truth: Truth) -> Scores:
    """Each person against the rest."""
    if len(truth.people) < 2:
        raise ValueError("Agreement needs a list of at least two people's label images.")
    people = [PersonScorer(person, truth) for person in range(len(truth.people))]
    return Scores(PooledScorer(people), round(sum(person.regions for person in people) / len(people)))


def sweep_tree(
    tree: Tree, truth: Truth, thresholds: ArrayLike | None = None, progress: Progress = silent
) -> Sweep:
    """`ucm.sweep`, with its input checked."""
    if thresholds is None:
        heights = np.append(0.0, tree.heights)
        levels = heights[np.append(heights[1:] > heights[:-1], True)]
    else:
        levels = as_thresholds(thresholds, float(tree.heights.max(initial=1)))
    if tree.ids is None or len(np.unique(tree.ids)) == len(tree.ids):
        return Sweep(TreeScorer(tree, truth, progress), levels)
    found = Sweep(IdScorer(tree, truth, progress), levels)
    if thresholds is None and len(found) > 99:
        return Sweep(found.scorer, np.union1d(found.sampled(99).thresholds, tree.suggested))
    return found


def as_thresholds(thresholds: ArrayLike, top: float = 1.0) -> Array:
    """Ascending. An integer asks for that many, evenly spaced inside 0..top as in Berkeley's benchmark."""
    if isinstance(thresholds, int | np.integer):
        count = max(int(thresholds), 0)
        thresholds = top * np.linspace(1 / (count + 1), 1 - 1 / (count + 1), count)
    levels = np.sort(np.asarray(thresholds, np.float64), axis=None)
    if not len(levels) or np.isnan(levels).any():
        raise ValueError("There must be at least one threshold, and none may be NaN.")
    return levels


class Sweep:
    """Each measure is an array by level, such as `.vi`, beside `.thresholds` and `.regions`.

    `sweep[i]` is one level's `Scores`. A measure is computed when it is first read.
    """

    def __init__(self, scorer: TreeScorer, thresholds: Array) -> None:
        self.scorer, self.tree, self.thresholds = scorer, scorer.tree, thresholds
        self.merges = np.searchsorted(self.tree.heights, thresholds, side="right")
        self.regions = self.tree.n_leaves - self.merges

    def __len__(self) -> int:
        return len(self.thresholds)

    def __getitem__(self, level: int) -> Scores:
        return self.at(float(self.thresholds[level]))

    def __iter__(self) -> Iterator[Scores]:
        return map(self.at, self.thresholds.tolist())

    def __getattr__(self, name: str) -> Array:
        if name not in MEASURES:
            raise AttributeError(f"There is no measure {name!r}. Choose from {', '.join(MEASURES)}.")
        return self.values(name)

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *MEASURES]

    def values(self, measure: str) -> Array:
        return self.scorer.values(measure, self.merges)

    def at(self, threshold: float | None = None, regions: int | None = None) -> Scores:
        """The scores of `tree.cut` with the same arguments, whether or not that is one of the levels."""
        count = self.tree.count(threshold, regions)
        if threshold is None:
            threshold = self.tree.suggested if regions is None else self.tree.threshold_for(regions)
        return Scores(self.scorer, count, float(threshold), self.tree.n_leaves - count)

    def best(self, measure: str = "vi", progress: Progress = silent) -> Scores:
        """The level with the best value, the finest among equals.

        Among more than 128 levels, the boundary measures are searched coarse to fine, which can miss
        a narrow peak. The others are exact.
        """
        better = measure_named(measure).better
        if better == NEITHER:
            raise ValueError(f"No level is best in {measure}, as neither direction is better.")
        is_direct = measure in (*FORMULAS, "lce") or isinstance(self.scorer, IdScorer)
        if is_direct or len(self) <= 4 * SEARCHED_AT_ONCE:
            return self[_first_best(better * self.scorer.values(measure, self.merges, progress))]
        levels = self._spread(SEARCHED_AT_ONCE)
        while True:
            place = _first_best(better * self.scorer.values(measure, self.merges[levels], progress))
            best, low, high = levels[np.clip([place, place - 1, place + 1], 0, len(levels) - 1)]
            if high - low <= 2 and best - low <= 1 and high - best <= 1:
                return self[self._best_covering(best) if measure == "covering" else best]
            levels = np.union1d(np.linspace(low, high, SEARCHED_AT_ONCE // 4).round().astype(int), best)

    def sampled(self, count: int = 99) -> Sweep:
        """At most this many of the levels, spread over both the thresholds and the region counts."""
        return self if len(self) <= count else Sweep(self.scorer, self.thresholds[self._spread(count)])

    def _spread(self, count: int) -> Array:
        scales = self.thresholds, -np.log(np.maximum(self.regions, 1))
        position = sum((scale - scale[0]) / (np.ptp(scale) or 1) for scale in scales)
        return np.unique(np.searchsorted(position, np.linspace(0, position[-1], count)))  # type: ignore[index]

    def _best_covering(self, guess: int) -> int:
        """Exact. A merge adds at most its smaller side to the pixels covered, so most levels are skipped."""
        overlaps, absorber = self.scorer.overlaps, self.scorer.absorber
        pixels = min(overlap.pixels for overlap in overlaps)
        gains = np.append(0, np.cumsum(self.tree.dendrogram.smaller_sizes))[self.merges] / pixels
        best, most, level = guess, self[guess].covering, 0
        while level < len(self):
            n_rows = self.regions[level : level + 1] + 1
            overlaps = [coarsened(overlap, absorber, int(n_rows[0])) for overlap in overlaps]
            covered = math.fsum(score_levels(one, absorber, n_rows).covering[0] for one in overlaps)
            value = covered / len(overlaps)
            if value > most + 1e-12 or (value >= most - 1e-12 and level < best):
                best, most = level, value
            level = max(level + 1, int(np.searchsorted(gains, gains[level] + most - value - 1e-9)))
        return best

    def to_table(self, measures: Iterable[str] = REGION_MEASURES) -> "pd.DataFrame":
        """A row for each level. For the boundary measures, take `sampled()` first."""
        import pandas as pd

        levels = {"threshold": self.thresholds, "regions": self.regions}
        return pd.DataFrame(levels | {name: self.values(name) for name in measures})

    def __repr__(self) -> str:
        lines = [f"Sweep of {len(self):,} levels", "  best         value  threshold   regions"]
        for name in ("covering", "pri", "vi", "rand_error", "object_f1"):
            best = self.best(name)
            lines.append(f"  {name:<10} {best[name]:7.4f} {best.threshold:10.4g} {best.regions:9,}")
        return "\n".join(lines)


def _first_best(values: Array) -> int:
    return int(np.argmax(values >= values.max() - 1e-12))
