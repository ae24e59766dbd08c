"""Score one image of a data set at the benchmark's thresholds. `summary.summarise` puts many together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.threads import parallel_map
from ..hierarchy.tree import Tree
from .boundary import draw_mask, match_boundaries
from .compare import agreement, compare
from .measures import REGION_MEASURES
from .overlap import Overlap
from .scorer import ONLY_LEVEL
from .scores import Scores
from .sweep import as_thresholds, sweep
from .truth import Truth

AT_PEOPLES_COUNT = ("gce", "lce", "size_variation")


@dataclass(frozen=True)
class ImageScores:
    """One image's share of a benchmark. A contour image has no regions, so `curves` is then empty."""

    name: str
    thresholds: Array  # in a family of label images, their positions from 1
    boundary_counts: Array | None = None  # (thresholds, 4), as in `BoundaryErrors`
    curves: dict[str, Array] = field(default_factory=dict)  # each region measure, by threshold
    weight: float = 0  # in the data set's covering: the pixels of all people
    best_covering: float = np.nan
    at_peoples_count: dict[str, float] = field(default_factory=dict)  # AT_PEOPLES_COUNT, and "regions"


def score_hierarchy(
    tree: Tree,
    truth: Any,
    ignore: int | None = None,
    *,
    thresholds: ArrayLike = 99,
    boundaries: bool = True,
    name: str = "",
) -> ImageScores:
    """A number of `thresholds` is spread over 0..1; list them for heights on another scale."""
    levels = sweep(tree, truth, ignore, thresholds=as_thresholds(thresholds))
    scorer = levels.scorer
    # The benchmark keeps a boundary whose height equals the threshold, though the cut there removes it.
    below = np.searchsorted(tree.heights, levels.thresholds, side="left")
    curves = {measure: levels.values(measure) for measure in REGION_MEASURES}
    best_ious = [person.best_ious for person in scorer.level_scores(np.unique(levels.merges))]
    return ImageScores(
        name,
        levels.thresholds,
        scorer.count_boundaries(below) if boundaries else None,
        curves,
        _weight(scorer.overlaps),
        _best_covering(scorer.overlaps, best_ious),
        levels.at(regions=round(_peoples_count(scorer.overlaps))).to_dict(AT_PEOPLES_COUNT),
    )


def score_family(
    family: Sequence[Any], truth: Any, ignore: int | None = None, *, boundaries: bool = True, name: str = ""
) -> ImageScores:
    """Label images of one method at several settings, which must be the same for each image."""
    if not len(family):
        raise ValueError("The family of label images is empty.")
    truth = Truth.of(truth, np.shape(family[0]), ignore)
    return _of_members([compare(labels, truth) for labels in family], boundaries, name)


def score_people(
    truth: Any, ignore: int | None = None, *, boundaries: bool = True, name: str = ""
) -> ImageScores:
    """The people's `agreement`, as a family with one member."""
    scores = agreement(truth, ignore)
    image = _of_members([scores], boundaries, name)
    return replace(image, weight=image.weight / (len(scores.scorer.truth.people) - 1))


def score_contours(
    strength: Array, truth: Any, ignore: int | None = None, *, thresholds: ArrayLike = 99, name: str = ""
) -> ImageScores:
    """The boundary measure of a thin contour image, such as `tree.ucm()`."""
    truth, levels = Truth.of(truth, strength.shape, ignore), as_thresholds(thresholds)
    grid, people = truth.grid, truth.drawings
    # Thresholds with no value between them give the same map.
    values = np.sort(strength[strength >= levels[0]])
    _, firsts, places = np.unique(np.searchsorted(values, levels), return_index=True, return_inverse=True)
    counts = parallel_map(
        lambda level: match_boundaries(grid, draw_mask(grid, strength >= level), people).counts,
        list(levels[firsts]),
    )
    return ImageScores(name, levels, np.array(counts)[places])


def _of_members(members: list[Scores], boundaries: bool, name: str) -> ImageScores:
    overlaps = members[0].scorer.overlaps
    by_person = zip(*(member.scorer.level_scores(ONLY_LEVEL) for member in members), strict=True)
    wanted = _peoples_count(overlaps)
    return ImageScores(
        name,
        np.arange(1.0, len(members) + 1),
        np.vstack([member.scorer.count_boundaries(ONLY_LEVEL) for member in members]) if boundaries else None,
        {measure: np.array([member[measure] for member in members]) for measure in REGION_MEASURES},
        _weight(overlaps),
        _best_covering(overlaps, [np.max([one.best_ious for one in scores], axis=0) for scores in by_person]),
        min(members, key=lambda member: abs(member.regions - wanted)).to_dict(AT_PEOPLES_COUNT),
    )


def _best_covering(overlaps: list[Overlap], best_ious: list[Array]) -> float:
    each = [
        ious @ overlap.truth_sizes / overlap.pixels for overlap, ious in zip(overlaps, best_ious, strict=True)
    ]
    return float(np.mean(each))


def _weight(overlaps: list[Overlap]) -> float:
    return sum(overlap.pixels for overlap in overlaps)


def _peoples_count(overlaps: list[Overlap]) -> float:
    return float(np.mean([np.count_nonzero(overlap.truth_sizes) for overlap in overlaps]))
