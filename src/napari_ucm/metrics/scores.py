"""`Scores`: what `compare` returns, and each level of a `sweep`."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.progress import Progress, silent
from .levels import Objects, match_objects
from .measures import BOUNDARY_MEASURES, MEASURES, REGION_MEASURES
from .scorer import LabelScorer, PersonScorer, PooledScorer, Scorer
from .truth import Truth, snapshot

if TYPE_CHECKING:
    import pandas as pd

PRINTED_PIXELS = 1 << 22  # printing the scores of a larger image does not start the boundary measure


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

    def objects(self, iou: float = 0.5) -> Objects:
        """Matched, false and missed objects at this IoU, added up over the people; and so `.f1`."""
        each = [match_objects(overlap, iou) for overlap in self.scorer.overlaps_after(self.merges)]
        return Objects(*map(sum, zip(*each, strict=True)))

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
    scorer = LabelScorer(labels, Truth.of(truth, labels.shape), progress)
    return Scores(scorer, scorer.regions)


def score_agreement(truth: Truth) -> Scores:
    """Each person against the rest."""
    if len(truth.people) < 2:
        raise ValueError("Agreement needs a list of at least two people's label images.")
    people = [PersonScorer(person, truth) for person in range(len(truth.people))]
    return Scores(PooledScorer(people), round(sum(person.regions for person in people) / len(people)))
