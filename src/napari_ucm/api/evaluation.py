"""The Berkeley benchmark on many results, in a folder or in memory."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeGuard, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.files import PathLike, replacing
from ..core.memory import free_memory
from ..core.progress import Progress, silent
from ..core.threads import limit_threads, parallel_map, thread_count
from ..hierarchy.tree import Tree
from ..image.axes import Axes, Frame
from ..io.read.image_file import ImageFile
from ..io.read.images import read_image
from ..io.read.labels import read_mat, read_truth
from ..io.read.pairs import Pair, pair_files
from ..io.work.file import summary_of
from ..metrics.boundary import TOLERANCE
from ..metrics.figures import consistency_figure, precision_recall_figure, save_figure
from ..metrics.looks import crests, is_mask, is_speckled, labels_or_contours, middle_plane, role_of_zero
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
from ..metrics.truth import Truth
from .result import as_result, document_of
from .scoring import people_of

Kind = Literal["labels", "contours"]

OWN_SUFFIXES = (".mat", ".seg", ".ucm")
VOTES = 5


def is_path(place: object) -> TypeGuard[PathLike]:
    return isinstance(place, str | os.PathLike)


def pair_results(results: Any, truth: Any, hierarchies: bool) -> list[Pair]:
    if is_path(results) and is_path(truth):
        return pair_files(results, truth, hierarchies)
    if not all(isinstance(each, list | tuple | Mapping) for each in (results, truth)):
        raise TypeError(
            "evaluate takes two folders, two lists or two dicts. For one label image use compare, "
            "and for one hierarchy use sweep."
        )
    ours, theirs = (each if isinstance(each, Mapping) else dict(enumerate(each)) for each in (results, truth))
    if not ours or len(ours) != len(theirs):
        raise ValueError(f"There are {len(ours)} results and {len(theirs)} truths. Give one for each image.")
    if alone := [name for name in ours if name not in theirs]:
        raise ValueError(f"There is no truth named {alone[0]!r}.")
    return [
        Pair(str(name), Path(one) if is_path(one) else one, [Path(other) if is_path(other) else other])
        for name, one in ours.items()
        for other in [theirs[name]]
    ]


class Candidate(NamedTuple):
    """One frame to score. A `ucm2` has both a tree and contours; its boundaries are scored from the map."""

    frame: Frame = ()
    within_truth: tuple[Any, ...] = ()
    tree: Tree | None = None
    contours: Array | None = None
    family: Sequence[Any] = ()
    spacing: tuple[float, ...] | None = None

    @property
    def top(self) -> float:
        """The highest threshold that changes anything."""
        if self.contours is not None:
            return float(np.fmax.reduce(self.contours, None, initial=0))
        return 0.0 if self.tree is None else float(self.tree.heights.max(initial=0))


def has_marks(result: Any) -> bool:
    """Whether it is work that someone has edited."""
    if isinstance(result, Path) and result.suffix.lower() == ".ucm":
        return summary_of(result).has_marks
    return (document := document_of(result)) is not None and document.annotations.has_marks


class ReadOptions(NamedTuple):
    """How to take the results. With `as_edited`, work gives its one result and not all of its levels."""

    kind: Kind | None
    nms: bool
    invert: bool | None
    slices: bool
    as_edited: bool

    def read(self, given: Any, shape: tuple[int, ...]) -> Iterator[Candidate]:
        """Each frame of a path or of what is in memory, for a truth of this shape."""
        suffix = given.suffix.lower() if isinstance(given, Path) else ""
        is_work = suffix == ".ucm" or document_of(given) is not None
        if suffix == ".mat":
            variable, arrays = read_mat(given)
            yield _of_map(arrays[0], shape) if variable == "ucm2" else Candidate(family=arrays)
        elif self.kind == "contours" and not is_work and suffix != ".seg":
            strength, axes = self._strength(given)
            for frame, index in self._frames(strength.shape, axes, shape):
                found = _of_map(strength[index], shape if not frame else strength[index].shape)
                thin = crests(strength[index]) if self.nms and found.tree is None else found.contours
                yield found._replace(frame=frame, within_truth=index, contours=thin)
        else:
            result = as_result(given, axes="TZYX" if len(shape) == 4 else None, slices=self.slices)
            _check_shape(result.axes.shape, shape)
            for each in result:
                place = each.frame, result.axes.frame_layout.index(each.frame)
                if each.tree is not None and not self.as_edited:
                    yield Candidate(*place, tree=each.tree)
                else:
                    yield Candidate(*place, family=[np.asarray(each.labels())], spacing=each.pixels.spacing)

    def _strength(self, path: Any) -> tuple[Array, str | None]:
        data, axes = _pixels(path)
        values = np.asarray(_first_sample(data, axes))
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError("it holds infinity.")
        strength = values / (255 if values.dtype == np.uint8 and values.max() > 1 else 1)
        white = max(1.0, float(np.fmax.reduce(strength, None)))
        if self.invert is None and np.mean(strength > 0.75 * white) > 0.6:
            raise ValueError(
                "it is mostly bright. If its contours are dark, give --invert; else --no-invert."
            )
        return white - strength if self.invert else strength, axes

    def _frames(
        self, shape: tuple[int, ...], axes: str | None, truth_shape: tuple[int, ...]
    ) -> list[tuple[Frame, tuple[Any, ...]]]:
        letters = axes.replace("S", "") if axes else "TZYX"[-len(shape) :]
        layout = Axes.of(shape, letters, self.slices).frame_layout
        if layout.frame_axes:
            _check_shape(shape, truth_shape)
        return [(frame, layout.index(frame)) for frame in layout.frames]


def guess_kind(results: Sequence[Any]) -> Kind | None:
    """From the first few images that are not blank; None if there are no images."""
    images = [
        each
        for each in results
        if (Path(each).suffix.lower() not in OWN_SUFFIXES if is_path(each) else document_of(each) is None)
    ]
    votes = dict[str, str]()
    for index, path in enumerate(images):
        data, axes = _pixels(path, lazy=True)
        grey = _first_sample(data, axes)
        coloured = (
            grey is not data and np.ptp(np.moveaxis(data, (axes or "").index("S"), 0)[:3], axis=0).any()
        )
        look = labels_or_contours(middle_plane(as_result(path).labels() if coloured else grey))
        if look != "blank":
            votes[Path(path).name if is_path(path) else f"result {index}"] = look
        if len(votes) == VOTES:
            break
    looks = set(votes.values()) - {"either"} or set(votes.values())
    if len(looks) > 1 or "either" in looks:
        raise ValueError(
            f"Cannot tell whether {', '.join(votes)} are label images "
            "or contour images. Give --kind labels or --kind contours."
        )
    return None if not images else "contours" if "contours" in looks else "labels"


def _pixels(result: Any, lazy: bool = False) -> tuple[Any, str | None]:
    """And their axes, if a file names them."""
    file = read_image(result, lazy=lazy) if is_path(result) else result
    return (file.data, file.axes) if isinstance(file, ImageFile) else (np.asarray(file), None)


def _first_sample(data: Any, axes: str | None) -> Any:
    """A grey image that was saved as RGB."""
    return data[(slice(None),) * axes.index("S") + (0,)] if axes and "S" in axes else data


def _of_map(strength: Array, shape: tuple[int, ...]) -> Candidate:
    if strength.shape == tuple(2 * side + 1 for side in shape):
        corners = np.ascontiguousarray(strength[(slice(2, None, 2),) * strength.ndim])
        return Candidate(tree=Tree.from_ucm(strength), contours=corners)
    _check_shape(strength.shape, shape)
    return Candidate(contours=strength)


def _check_shape(shape: tuple[int, ...], truth_shape: tuple[int, ...]) -> None:
    if shape != truth_shape:
        raise ValueError(f"The truth has shape {truth_shape}, but the result has shape {shape}.")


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
        label arrays or contour arrays. If any work has edits, each piece of work is scored as it stands.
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
    as_edited = any(has_marks(pair.result) for pair in pairs)
    options = ReadOptions(kind, nms, invert, slices, as_edited)
    run = _Run(options, as_thresholds(thresholds), ignore, boundaries, tolerance)
    scored = replace(run, highest=1 if spread else np.inf).score_all(pairs, progress)
    notes = [f"The results were read as {kind[:-1]} images."] if kind else []
    if as_edited:
        notes.append("Some of the work was edited, so each is scored as it stands, and not at every level.")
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
    options: ReadOptions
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
            people = [np.asarray(labels) for labels in people_of(first)]
        scored = _Scored(math.prod(people[0].shape), role_of_zero(people[0]), is_mask(people[0]))
        for result in self.options.read(pair.result, people[0].shape):
            scored.top = max(scored.top, result.top)
            scored.has_mask |= any(map(is_mask, result.family[:1]))
            if result.top <= self.highest:
                name = pair.name + (str(list(result.frame)) if result.frame else "")
                spacing = result.spacing if result.tree is None else result.tree.spacing
                truth = Truth(
                    [one[result.within_truth] for one in people], self.ignore, spacing, self.tolerance
                )
                scored.images.append(self._score_frame(result, truth, name))
                if len(people) > 1:
                    scored.people.append(score_people(truth, boundaries=self.boundaries, name=name))
        return scored

    def _score_frame(self, result: Candidate, truth: Truth, name: str) -> ImageScores:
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
