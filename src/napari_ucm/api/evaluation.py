"""The Berkeley benchmark on many results, in a folder or in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.files import PathLike, replacing
from ..core.memory import free_memory
from ..core.progress import Progress, silent
from ..core.threads import limit_threads, parallel_map, thread_count
from ..io.read.labels import read_truth
from ..metrics.boundary import TOLERANCE
from ..metrics.figures import consistency_figure, precision_recall_figure, save_figure
from ..metrics.looks import is_mask, is_speckled, middle_plane, role_of_zero
from ..metrics.summary import (
    ImageScores,
    Summary,
    score_contours,
    score_family,
    score_hierarchy,
    score_people,
    summarise,
)
from ..metrics.sweep import as_thresholds
from ..metrics.truth import Truth, each_person
from .results import Kind, Pair, Reading, Result, guess_kind, is_path, pair_results

BYTES_A_PIXEL = 200  # to score one image, at the peak and with room to spare
FAINTEST_TOP = 0.1  # results that stay below this are not on a scale from 0 to 1


def evaluate(
    results: PathLike | Sequence[Any] | Mapping[str, Any],
    truth: PathLike | Sequence[Any] | Mapping[str, Any],
    *,
    thresholds: ArrayLike = 99,
    ignore: int | None = None,
    kind: Kind | None = None,
    nms: bool = False,
    invert: bool | None = None,
    slices: bool = False,
    boundaries: bool = True,
    tolerance: float = TOLERANCE,
    json: PathLike | None = None,
    csv: PathLike | None = None,
    plots: PathLike | None = None,
    progress: Progress = silent,
) -> Summary:
    """Score many results against their ground truth, on all cores. Files and dicts are paired by name.

    Parameters
    ----------
    results : folder, file, list or dict
        Saved hierarchies, `ucm2` or `segs` .mat files, contour images or label images. Each frame of a
        movie counts as an image, and with `slices` so does each plane of a stack. In memory: hierarchies,
        label arrays or contour arrays.
    truth : folder, file, list or dict
        BSDS .mat files, `<name>_<person>.seg` files, or label images. In memory: for each result, an array or
        a list of several people's.
    thresholds : int or list of float
        A number of them is spread over 0..1, or up to the highest value if results are on another scale.
    kind : "labels" or "contours", optional
        What the images among the results are. By default this is told from their content.
    nms, invert
        For contour images: thin them by non-maximum suppression; take dark as strong.
    boundaries, tolerance, ignore
        Whether to run the boundary measure, and two arguments of `compare`.
    json, csv, plots
        Where to write the summary, the table by image, and a folder for the figures and that table.

    Returns
    -------
    Summary
        The best figures at one threshold for all images (ODS) and at each image's own (OIS), with the curves.

    Examples
    --------
    >>> labels = np.array([[1, 1, 2, 2]] * 4)
    >>> evaluate([labels], [labels], kind="labels").vi["ods"]
    0.0
    """
    if kind not in (None, *get_args(Kind)) or (kind == "labels" and (nms or invert)):
        raise ValueError('The kind is "labels" or "contours", and only contours can be thinned or inverted.')
    pairs = pair_results(results, truth, hierarchies=kind is None)
    kind = kind or ("contours" if nms or invert else guess_kind([pair.result for pair in pairs]))
    if kind == "contours" and not boundaries:
        raise ValueError("Contour images have only the boundary measure, so it cannot be left out.")
    _prepare_folders(json, csv, plots)

    spread = isinstance(thresholds, int | np.integer)
    run = _Run(Reading(kind, nms, invert, slices), as_thresholds(thresholds), ignore, boundaries, tolerance)
    scored = replace(run, highest=1 if spread else np.inf).score_all(pairs, progress)
    notes = [f"The results were read as {kind[:-1]} images."] if kind else []
    top = max(one.top for one in scored)
    if spread and (top > 1 or 0 < top < FAINTEST_TOP):
        scored = replace(run, thresholds=as_thresholds(thresholds, top)).score_all(pairs, progress)
        notes.append(f"The thresholds are spread from 0 to {top:.4g}, the highest value in the results.")
    if ignore is None and (role := next((one.zero for one in scored if one.zero in ZERO_NOTES), None)):
        notes.append(f"Label 0 in the truth counts as a region. {ZERO_NOTES[role]}")
    if any(one.has_mask for one in scored):
        notes.append(MASK_NOTE)

    images, people = (
        [each for one in scored for each in getattr(one, part)] for part in ("images", "people")
    )
    summary = replace(summarise(images, people), notes=tuple(notes))
    _write(summary, Path(results).resolve().name if is_path(results) else "results", json, csv, plots)
    return summary


MASK_NOTE = (
    "Some labels are masks, with one value for many separate objects, which then count as one. "
    "To score objects, give each a label of its own."
)
ZERO_NOTES = {
    "membranes": "It looks like membranes: give --ignore 0 to leave them out.",
    "unlabelled": "If it is unlabelled and not background, give --ignore 0.",
}


@dataclass
class _Scored:
    """What one pair of files gave."""

    pixels: int
    zero: str
    has_mask: bool
    top: float = 0
    images: list[ImageScores] = field(default_factory=list)
    people: list[ImageScores] = field(default_factory=list)


@dataclass(frozen=True)
class _Run:
    reading: Reading
    thresholds: Array
    ignore: int | None
    boundaries: bool
    tolerance: float
    highest: float = np.inf  # a result that goes higher is only measured, as the thresholds will change

    def score_all(self, pairs: Sequence[Pair], progress: Progress) -> list[_Scored]:
        done = itertools.count(1)

        def score(pair: Pair) -> _Scored:
            try:
                scored = self._score(pair)
            except (ValueError, TypeError) as error:
                paths = [each for each in (pair.result, *pair.truths) if is_path(each)]
                if any(str(path) in str(error) for path in paths):
                    raise ValueError(str(error)) from error
                name = pair.result if is_path(pair.result) else f"result {pair.name}"
                raise ValueError(f"Cannot score {name}: {error}") from error
            progress("Scoring", next(done) / len(pairs))
            return scored

        progress("Scoring", 0)
        first = score(pairs[0])
        with limit_threads(max(1, min(thread_count(), free_memory() // (BYTES_A_PIXEL * first.pixels)))):
            return [first, *parallel_map(score, pairs[1:])]

    def _score(self, pair: Pair) -> _Scored:
        first = pair.truths[0]
        if isinstance(first, Path):
            people = [labels for path in pair.truths for labels in read_truth(path)]
            if first.suffix.lower() not in (".mat", ".seg") and is_speckled(middle_plane(people[0])):
                raise ValueError(f"The truth {first} looks like an image of intensities, not of labels.")
        else:
            people = [np.asarray(labels) for labels in each_person(first)]
        scored = _Scored(math.prod(people[0].shape), role_of_zero(people[0]), is_mask(people[0]))
        for result in self.reading.read(pair.result, people[0].shape):
            scored.top = max(scored.top, result.top)
            scored.has_mask |= any(map(is_mask, result.family[:1]))
            if result.top <= self.highest:
                name = pair.name + (str(list(result.frame)) if result.frame else "")
                spacing = None if result.tree is None else result.tree.spacing
                truth = Truth(
                    [one[result.within_truth] for one in people], self.ignore, spacing, self.tolerance
                )
                scored.images.append(self._score_frame(result, truth, name))
                if len(people) > 1:
                    scored.people.append(score_people(truth, boundaries=self.boundaries, name=name))
        return scored

    def _score_frame(self, result: Result, truth: Truth, name: str) -> ImageScores:
        if result.family:
            return score_family(result.family, truth, boundaries=self.boundaries, name=name)
        scores = ImageScores(name, self.thresholds)
        if result.tree is not None:
            drawn = self.boundaries and result.contours is None
            scores = score_hierarchy(
                result.tree, truth, thresholds=self.thresholds, boundaries=drawn, name=name
            )
        if result.contours is not None and self.boundaries:
            counts = score_contours(result.contours, truth, thresholds=self.thresholds).boundary_counts
            scores = replace(scores, boundary_counts=counts)
        return scores


def _prepare_folders(json: PathLike | None, csv: PathLike | None, plots: PathLike | None) -> None:
    """Before the work, so that a bad path does not cost a whole run."""
    for path in filter(None, (json, csv)):
        if Path(path).is_dir():
            raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    if plots:
        Path(plots).mkdir(parents=True, exist_ok=True)


def _write(
    summary: Summary, name: str, json: PathLike | None, csv: PathLike | None, plots: PathLike | None
) -> None:
    if json:
        from json import dumps

        with replacing(json) as partial:
            partial.write_text(dumps(summary.to_dict(), indent=2, allow_nan=False) + "\n", "ascii")
    if table := csv or (plots and Path(plots, "by_image.csv")):
        from ..io.write.tables import write_csv

        write_csv(table, summary.to_table())
    if plots and "boundary_f" in summary.curves:
        save_figure(precision_recall_figure({name: summary}), Path(plots, "precision_recall.png"))
    if plots and "gce" in summary.curves:
        save_figure(consistency_figure({name: summary}), Path(plots, "gce_lce.png"))
