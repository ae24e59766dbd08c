"""A data set's figures: ODS is the best single threshold for all images, OIS the best for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.threads import parallel_map
from ..hierarchy.tree import Tree
from .boundary import draw_mask, f_measure, match_boundaries, precision_recall
from .measures import MEASURES, REGION_MEASURES
from .overlap import Overlap
from .scorer import ONLY_LEVEL
from .scores import Scores, score_agreement, score_labels
from .sweep import as_thresholds, sweep_tree
from .truth import Truth

if TYPE_CHECKING:
    import pandas as pd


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


FORMAT_VERSION = 1
OVER_THRESHOLDS = ("covering", "pri", "vi", "rand_error", "object_f1")
THIRD_FIGURE = {"boundary": ("ap",), "covering": ("best",)}

Figures = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Summary:
    """`summary["covering"]["ods"]`, or `summary.covering["ods"]`. What was not scored is None.

    Attributes
    ----------
    figures : dict
        "boundary" (ods, ois, ap, and the threshold, precision and recall at ODS), "covering" (ods, ois,
        best, threshold), "pri", "vi", "rand_error" and "object_f1" (ods, ois, threshold), and
        "at_peoples_count" (gce, lce, size_variation, regions).
    curves : dict
        Each measure of the whole set, by threshold.
    people : Summary or None
        The people against each other.
    notes : tuple of str
        What had to be assumed about the files.
    """

    images: Sequence[ImageScores]
    figures: dict[str, Figures]
    curves: dict[str, Array]
    people: "Summary | None" = None
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Figures:
        return self.figures[name]

    def __getattr__(self, name: str) -> Figures:
        if name not in vars(self).get("figures", ()):
            raise AttributeError(f"A summary has no {name!r}.")
        return self.figures[name]

    @property
    def thresholds(self) -> Array:
        return self.images[0].thresholds

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        curves = {
            name: curve.tolist() for name, curve in {"threshold": self.thresholds, **self.curves}.items()
        }
        people = None if self.people is None else self.people.figures
        head = {"version": FORMAT_VERSION, "images": len(self.images)}
        return head | self.figures | {"people": people, "notes": list(self.notes), "curves": curves}

    def to_table(self) -> "pd.DataFrame":
        """A row for each image, with each measure at that image's own best threshold."""
        import pandas as pd

        return pd.DataFrame([_row(image) for image in self.images])

    def __repr__(self) -> str:
        def cell(value: float | None, width: int = 8) -> str:
            return " " * width if value is None else f"{value:{width}.4f}"

        people = {} if self.people is None else self.people.figures
        count = f"{len(self.images):,} image{'s' * (len(self.images) != 1)}"
        lines = [f"{count:<18}     ODS     OIS  AP/Best  threshold{'  people' * bool(people)}"]
        for name in ("boundary", *OVER_THRESHOLDS):
            figures, measure = self[name], MEASURES["boundary_f" if name == "boundary" else name]
            if figures["ods"] is not None:
                cells = (
                    cell(figures["ods"])
                    + cell(figures["ois"])
                    + cell(figures.get("ap", figures.get("best")), 9)
                )
                level = f"{figures['threshold']:11.4g}{cell(people.get(name, {}).get('ods'))}"
                lines.append(f"{measure.title:<11}{measure.direction:>7}{cells}{level}")
        if self["at_peoples_count"]["regions"] is not None:
            lines.append(
                f"Nearest the people's region count ({self['at_peoples_count']['regions']:.1f} regions)"
            )
            for name in AT_PEOPLES_COUNT:
                ours, theirs = self["at_peoples_count"][name], people.get("at_peoples_count", {}).get(name)
                title = (
                    f"{MEASURES[name].title:<{18 - len(MEASURES[name].direction)}}{MEASURES[name].direction}"
                )
                lines.append(f"{title}{cell(ours)}{cell(theirs, 36)}")
        return "\n".join(line.rstrip() for line in (*lines, *self.notes))


def summarise(images: Sequence[ImageScores], people: Sequence[ImageScores] = ()) -> Summary:
    """Put together what `score_hierarchy`, `score_family`, `score_contours` or `score_people` returned."""
    if not images:
        raise ValueError("There are no images to summarise.")
    first, thresholds = images[0], images[0].thresholds
    for image in images:
        if not np.array_equal(image.thresholds, thresholds) or image.curves.keys() != first.curves.keys():
            raise ValueError(
                f"The results {first.name!r} and {image.name!r} are not alike: all must be of one kind, "
                "with the same thresholds or the same number of label images."
            )
    figures: dict[str, Figures] = {
        name: dict.fromkeys(("ods", "ois", *THIRD_FIGURE.get(name, ()), "threshold"))
        for name in ("boundary", *OVER_THRESHOLDS)
    }
    figures["at_peoples_count"] = dict.fromkeys((*AT_PEOPLES_COUNT, "regions"))
    curves = {}
    counts = [image.boundary_counts for image in images if image.boundary_counts is not None]
    if len(counts) == len(images):
        precision, recall = precision_recall(np.sum(counts, axis=0))
        curves = {"boundary_precision": precision, "boundary_recall": recall}
        curves["boundary_f"] = f_measure(precision, recall)
        figures["boundary"] = _boundary_figures(thresholds, precision, recall, counts)
    if first.curves:
        pixels = [image.weight for image in images]
        for name in first.curves:
            each, weights = (
                np.array([image.curves[name] for image in images]),
                pixels if name == "covering" else None,
            )
            curves[name] = np.average(each, axis=0, weights=weights)
            if name in OVER_THRESHOLDS:
                better = MEASURES[name].better
                level = np.argmax(better * curves[name])
                own = better * np.average((better * each).max(axis=1), weights=weights)
                figures[name].update(
                    ods=float(curves[name][level]), ois=float(own), threshold=float(thresholds[level])
                )
        figures["covering"]["best"] = float(
            np.average([image.best_covering for image in images], weights=pixels)
        )
        for name in figures["at_peoples_count"]:
            figures["at_peoples_count"][name] = float(
                np.mean([image.at_peoples_count[name] for image in images])
            )
    return Summary(list(images), figures, curves, summarise(people) if people else None)


def _boundary_figures(thresholds: Array, precision: Array, recall: Array, counts: list[Array]) -> Figures:
    own_precision, own_recall = precision_recall(np.sum([each[_own_best(each)] for each in counts], axis=0))
    best = _best_between(thresholds, precision, recall)
    recalls, firsts = np.unique(recall, return_index=True)
    sampled = np.interp(np.linspace(0, 1, 101), recalls, precision[firsts], left=0, right=0)
    return {
        "ods": best.pop("f"),
        "ois": float(f_measure(own_precision, own_recall)),
        "ap": min(float(sampled.sum() * 0.01), 1.0) if len(thresholds) > 1 else None,
        **best,
        "ois_precision": float(own_precision),
        "ois_recall": float(own_recall),
    }


def _own_best(counts: Array) -> int:
    return int(np.argmax(f_measure(*precision_recall(counts))))


def _best_between(thresholds: Array, precision: Array, recall: Array) -> dict[str, float]:
    """The greatest F, with precision and recall running straight from each threshold to the next."""
    levels = np.arange(len(thresholds))
    finer = np.linspace(0, levels[-1], 99 * levels[-1] + 1)
    curves = {"threshold": thresholds, "precision": precision, "recall": recall}
    curves = {name: np.interp(finer, levels, curve) for name, curve in curves.items()}
    curves["f"] = f_measure(curves["precision"], curves["recall"])
    return {name: float(curve[curves["f"].argmax()]) for name, curve in curves.items()}


def _row(image: ImageScores) -> dict[str, Any]:
    row: dict[str, Any] = {"image": image.name}
    if image.boundary_counts is not None:
        best = _best_between(image.thresholds, *precision_recall(image.boundary_counts))
        row |= {f"boundary_{name}": best[name] for name in ("f", "precision", "recall", "threshold")}
    for name in OVER_THRESHOLDS if image.curves else ():
        level = np.argmax(MEASURES[name].better * image.curves[name])
        row |= {name: image.curves[name][level], f"{name}_threshold": image.thresholds[level]}
    if image.curves:
        row["covering_best"] = image.best_covering
        row |= {name: image.at_peoples_count[name] for name in (*AT_PEOPLES_COUNT, "regions")}
    return row
