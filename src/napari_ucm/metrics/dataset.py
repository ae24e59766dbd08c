"""What one image adds to a data set's figures: from a hierarchy, a family of labels, contours or people."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.threads import parallel_map
from ..hierarchy.tree import Tree
from .boundary import draw_mask, match_boundaries
from .measures import REGION_MEASURES
from .overlap import Overlap
from .scorer import ONLY_LEVEL
from .scores import Scores, as_thresholds, score_agreement, score_labels, sweep_tree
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
    levels = sweep_tree(tree, Truth.of(truth, tree.shape, ignore, tree.spacing), as_thresholds(thresholds))
    scorer = levels.scorer
    # The benchmark keeps a boundary whose height equals the threshold, though the cut there removes it.
    below = np.searchsorted(tree.heights, levels.thresholds, side="left")
    curves = {measure: levels.values(measure) for measure in REGION_MEASURES}
    best_ious = [person.best_ious for person in scorer.level_scores(np.unique(levels.merges))]
    counts = scorer.count_boundaries(below) if boundaries else None
    at_count = levels.at(regions=round(_peoples_count(scorer.overlaps)))
    sums = _summed_up(scorer.overlaps, best_ious, at_count)
    return ImageScores(name, levels.thresholds, counts, curves, *sums)


def score_family(
    family: Sequence[Any], truth: Any, ignore: int | None = None, *, boundaries: bool = True, name: str = ""
) -> ImageScores:
    """Label images of one method at several settings, which must be the same for each image."""
    if not len(family):
        raise ValueError("The family of label images is empty.")
    truth = Truth.of(truth, np.shape(family[0]), ignore)
    return _of_members([score_labels(labels, truth) for labels in family], boundaries, name)


def score_people(
    truth: Any, ignore: int | None = None, *, boundaries: bool = True, name: str = ""
) -> ImageScores:
    """The people's `agreement`, as a family with one member."""
    scores = score_agreement(truth if isinstance(truth, Truth) else Truth(truth, ignore))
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
        lambda at: match_boundaries(grid, draw_mask(grid, strength >= at), people).counts,
        list(levels[firsts]),
    )
    return ImageScores(name, levels, np.array(counts)[places])


def _of_members(members: list[Scores], boundaries: bool, name: str) -> ImageScores:
    overlaps, places = members[0].scorer.overlaps, np.arange(1.0, len(members) + 1)
    by_person = zip(*(member.scorer.level_scores(ONLY_LEVEL) for member in members), strict=True)
    best_ious = [np.max([one.best_ious for one in scores], axis=0) for scores in by_person]
    counts = np.vstack([one.scorer.count_boundaries(ONLY_LEVEL) for one in members]) if boundaries else None
    curves = {measure: np.array([member[measure] for member in members]) for measure in REGION_MEASURES}
    at_count = min(members, key=lambda member: abs(member.regions - _peoples_count(overlaps)))
    return ImageScores(name, places, counts, curves, *_summed_up(overlaps, best_ious, at_count))


def _summed_up(overlaps: list[Overlap], best_ious: list[Array], at_count: Scores) -> tuple[float, float, Any]:
    """The last three fields of `ImageScores`."""
    coverings = [ious @ one.truth_sizes / one.pixels for one, ious in zip(overlaps, best_ious, strict=True)]
    return sum(one.pixels for one in overlaps), float(np.mean(coverings)), at_count.to_dict(AT_PEOPLES_COUNT)


def _peoples_count(overlaps: list[Overlap]) -> float:
    return float(np.mean([np.count_nonzero(overlap.truth_sizes) for overlap in overlaps]))
