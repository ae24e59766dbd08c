"""A data set's figures: ODS is the best single threshold for all images, OIS the best for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array
from .boundary import f_measure, precision_recall
from .dataset import AT_PEOPLES_COUNT, ImageScores
from .measures import MEASURES

if TYPE_CHECKING:
    import pandas as pd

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
    people: Summary | None = None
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
        curves = {name: one.tolist() for name, one in {"threshold": self.thresholds, **self.curves}.items()}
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
                third = figures.get("ap", figures.get("best"))
                cells = cell(figures["ods"]) + cell(figures["ois"]) + cell(third, 9)
                level = f"{figures['threshold']:11.4g}{cell(people.get(name, {}).get('ods'))}"
                lines.append(f"{measure.title:<11}{measure.direction:>7}{cells}{level}")
        ours, theirs = self["at_peoples_count"], people.get("at_peoples_count", {})
        if ours["regions"] is not None:
            lines.append(f"Nearest the people's region count ({ours['regions']:.1f} regions)")
            for name in AT_PEOPLES_COUNT:
                title, direction = MEASURES[name].title, MEASURES[name].direction
                cells = cell(ours[name]) + cell(theirs.get(name), 36)
                lines.append(f"{title:<{18 - len(direction)}}{direction}{cells}")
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
    pixels = [image.weight for image in images]
    for name in first.curves:
        each = np.array([image.curves[name] for image in images])
        weights = pixels if name == "covering" else None
        curves[name] = np.average(each, axis=0, weights=weights)
        if name in OVER_THRESHOLDS:
            better = MEASURES[name].better
            level = np.argmax(better * curves[name])
            own = better * np.average((better * each).max(axis=1), weights=weights)
            ods, threshold = float(curves[name][level]), float(thresholds[level])
            figures[name].update(ods=ods, ois=float(own), threshold=threshold)
    if first.curves:
        figures["covering"]["best"] = float(np.average([one.best_covering for one in images], weights=pixels))
        for name in figures["at_peoples_count"]:
            figures["at_peoples_count"][name] = float(np.mean([one.at_peoples_count[name] for one in images]))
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
