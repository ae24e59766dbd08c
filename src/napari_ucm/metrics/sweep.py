"""Score all levels of a hierarchy from one overlap table of its leaves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.progress import Progress, silent
from ..hierarchy.tree import Tree
from .levels import coarsened, score_levels
from .measures import MEASURES, NEITHER, REGION_MEASURES, measure_named
from .running import FORMULAS
from .scorer import IdScorer, TreeScorer
from .scores import Scores
from .truth import Truth

if TYPE_CHECKING:
    import pandas as pd

SEARCHED_AT_ONCE = 32  # levels in each round of the search for a slow measure's best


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
            best, low, high = (
                levels[place],
                levels[max(place - 1, 0)],
                levels[min(place + 1, len(levels) - 1)],
            )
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
            value = math.fsum(score_levels(one, absorber, n_rows).covering[0] for one in overlaps) / len(
                overlaps
            )
            if value > most + 1e-12 or (value >= most - 1e-12 and level < best):
                best, most = level, value
            level = max(level + 1, int(np.searchsorted(gains, gains[level] + most - value - 1e-9)))
        return best

    def to_table(self, measures: Iterable[str] = REGION_MEASURES) -> pd.DataFrame:
        """A row for each level. For the boundary measures, take `sampled()` first."""
        import pandas as pd

        levels = {"threshold": self.thresholds, "regions": self.regions}
        return pd.DataFrame(levels | {name: self.values(name) for name in measures})

    def __repr__(self) -> str:
        lines = [
            f"Sweep of {len(self):,} levels",
            f"  {'best':<10} {'value':>7} {'threshold':>10} {'regions':>9}",
        ]
        for name in ("covering", "pri", "vi", "rand_error", "object_f1"):
            best = self.best(name)
            lines.append(f"  {name:<10} {best[name]:7.4f} {best.threshold:10.4g} {best.regions:9,}")
        return "\n".join(lines)


def _first_best(values: Array) -> int:
    return int(np.argmax(values >= values.max() - 1e-12))
