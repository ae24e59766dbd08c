"""The Berkeley benchmark on many results, in a folder or in memory."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from json import dumps
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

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
from ..io.read.kinds import TRUTH_SUFFIXES, Pair, pair_files
from ..io.read.labels import read_mat, read_truth
from ..io.work.marks import summary_of
from ..io.write.tables import write_csv
from ..metrics.boundary import TOLERANCE
from ..metrics.dataset import ImageScores, score_contours, score_family, score_hierarchy, score_people
from ..metrics.figures import consistency_figure, precision_recall_figure, save_figure
from ..metrics.looks import crests, is_mask, is_speckled, labels_or_contours, middle_plane, role_of_zero
from ..metrics.scores import as_thresholds
from ..metrics.summary import Summary, summarise
from ..metrics.truth import Truth
from .result import as_result, document_of
from .scoring import people_of
from .tables import tracked

Kind = Literal["labels", "contours"]

OWN_SUFFIXES = (*TRUTH_SUFFIXES, ".ucm")
VOTES = 5  # images that tell what kind all are
BYTES_A_PIXEL = 200  # to score one image, at the peak and with room to spare
FAINTEST_TOP = 0.1  # results that stay below this are not on a scale from 0 to 1
MASK_NOTE = (
    "Some labels are masks, with one value for many separate objects, which then count as one. "
    "To score objects, give each a label of its own."
)
ZERO_NOTES = {
    "membranes": "It looks like membranes: give --ignore 0 to leave them out.",
    "unlabelled": "If it is unlabelled and not background, give --ignore 0.",
}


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
        label arrays or contour arrays. If any work has edits or filters, each is scored as it stands.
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
    pairs = _pairs(results, truth, hierarchies=kind is None)
    kind = kind or ("contours" if nms or invert else _guess_kind([pair.result for pair in pairs]))
    if kind == "contours" and not boundaries:
        raise ValueError("Contour images have only the boundary measure, so it cannot be left out.")
    csv = csv or (plots and Path(plots, "by_image.csv"))
    for path in map(Path, filter(None, (json, csv, plots and Path(plots, "gce_lce.png")))):
        if path.is_dir():  # said before the work, so that a bad path does not cost a whole run
            raise IsADirectoryError(f"{path} is a folder. Give the name of a file to write.")
        path.parent.mkdir(parents=True, exist_ok=True)

    is_spread = isinstance(thresholds, int | np.integer)
    as_edited, levels = any(_is_edited(pair.result) for pair in pairs), as_thresholds(thresholds)
    highest = 1 if is_spread else np.inf
    run = _Evaluation(kind, nms, invert, slices, as_edited, ignore, boundaries, tolerance, levels, highest)
    scored = run.score_all(pairs, progress)
    notes = [f"The results were read as {kind[:-1]} images."] if kind else []
    if as_edited:
        notes.append("Some of the work was edited, so each is scored as it stands, and not at every level.")
    if is_spread and ((top := max(run.tops)) > 1 or 0 < top < FAINTEST_TOP):
        run.thresholds, run.highest = as_thresholds(thresholds, top), np.inf
        scored = run.score_all(pairs, progress)
        notes.append(f"The thresholds are spread from 0 to {top:.4g}, the highest value in the results.")
    summary = summarise([each[0] for each in scored], [people for each in scored for people in each[1:]])
    summary = replace(summary, notes=(*notes, *sorted(run.notes)))

    if json:
        with replacing(json) as partial:
            partial.write_text(dumps(summary.to_dict(), indent=2, allow_nan=False) + "\n", "ascii")
    if csv:
        write_csv(csv, summary.to_table())
    named = {Path(results).resolve().name if isinstance(results, str | os.PathLike) else "results": summary}
    if plots and "boundary_f" in summary.curves:
        save_figure(precision_recall_figure(named), Path(plots, "precision_recall.png"))
    if plots and "gce" in summary.curves:
        save_figure(consistency_figure(named), Path(plots, "gce_lce.png"))
    return summary


def _pairs(results: Any, truth: Any, hierarchies: bool) -> list[Pair]:
    if isinstance(results, str | os.PathLike) and isinstance(truth, str | os.PathLike):
        return pair_files(results, truth, hierarchies)
    if not all(isinstance(each, list | tuple | Mapping) for each in (results, truth)):
        raise TypeError(
            "evaluate takes two folders, two lists or two dicts. For one label image use compare, "
            "and for one hierarchy use sweep."
        )
    ours, theirs = _by_name(results), _by_name(truth)
    if not ours or len(ours) != len(theirs):
        raise ValueError(f"There are {len(ours)} results and {len(theirs)} truths. Give one for each image.")
    if alone := [name for name in ours if name not in theirs]:
        raise ValueError(f"There is no truth named {alone[0]!r}.")
    return [Pair(str(name), one, [theirs[name]]) for name, one in ours.items()]


def _by_name(items: Any) -> dict[Any, Any]:
    named = items.items() if isinstance(items, Mapping) else enumerate(items)
    return {name: Path(each) if isinstance(each, str | os.PathLike) else each for name, each in named}


def _suffix(result: Any) -> str:
    """Work in memory counts as its file would."""
    if document_of(result) is not None:
        return ".ucm"
    return result.suffix.lower() if isinstance(result, Path) else ""


def _is_edited(result: Any) -> bool:
    if (document := document_of(result)) is not None:
        work = document.annotations
        return work.has_marks or bool(work.keep) or work.fill_holes or work.tracking is not None
    return _suffix(result) == ".ucm" and ((saved := summary_of(result)).has_marks or saved.is_filtered)


def _guess_kind(results: Sequence[Any]) -> Kind | None:
    """From the first few images that are not blank; None if there are no images."""
    images, votes = [each for each in results if _suffix(each) not in OWN_SUFFIXES], dict[str, str]()
    for index, image in enumerate(images):
        samples = _samples(image, lazy=True)[0]
        is_coloured = len(samples) > 1 and np.ptp(samples[:3], axis=0).any()
        look = labels_or_contours(middle_plane(as_result(image).labels() if is_coloured else samples[0]))
        if look != "blank":
            votes[image.name if isinstance(image, Path) else f"result {index}"] = look
        if len(votes) == VOTES:
            break
    looks = set(votes.values()) - {"either"} or set(votes.values())
    if len(looks) > 1 or "either" in looks:
        raise ValueError(
            f"Cannot tell whether {', '.join(votes)} are label images "
            "or contour images. Give --kind labels or --kind contours."
        )
    return None if not images else "contours" if "contours" in looks else "labels"


def _samples(image: Any, lazy: bool = False) -> tuple[Any, str]:
    """An image's colours, or its one grey, along a first axis; and the letters of the other axes."""
    file = read_image(image, lazy=lazy) if isinstance(image, Path) else image
    data, axes = (file.data, file.axes or "") if isinstance(file, ImageFile) else (np.asarray(file), "")
    samples = np.moveaxis(data, axes.index("S"), 0) if "S" in axes else data[None]
    return samples, axes.replace("S", "") or "TZYX"[-data.ndim :]


class _Frame(NamedTuple):
    """One frame to score. A `ucm2` has both a tree and contours; its boundaries are scored from the map."""

    frame: Frame = ()
    in_truth: tuple[Any, ...] = ()
    tree: Tree | None = None
    contours: Array | None = None
    family: Sequence[Any] = ()
    spacing: tuple[float, ...] | None = None

    @classmethod
    def of_map(cls, strength: Array, shape: tuple[int, ...]) -> _Frame:
        if strength.shape == tuple(2 * side + 1 for side in shape):
            corners = np.ascontiguousarray(strength[(slice(2, None, 2),) * strength.ndim])
            return cls(tree=Tree.from_ucm(strength), contours=corners)
        _check_shape(strength.shape, shape)
        return cls(contours=strength)

    @property
    def top(self) -> float:
        """The highest threshold that changes anything."""
        if self.contours is not None:
            return float(np.fmax.reduce(self.contours, None, initial=0))
        return 0.0 if self.tree is None else float(self.tree.heights.max(initial=0))


def _check_shape(shape: tuple[int, ...], truth_shape: tuple[int, ...]) -> None:
    if shape != truth_shape:
        raise ValueError(f"The truth has shape {truth_shape}, but the result has shape {shape}.")


@dataclass
class _Evaluation:
    """The arguments of `evaluate`, and what it finds on the way.

    With `as_edited`, work gives its one result and not all of its levels.
    """

    kind: Kind | None
    nms: bool
    invert: bool | None
    slices: bool
    as_edited: bool
    ignore: int | None
    boundaries: bool
    tolerance: float
    thresholds: Array
    highest: float  # a result that goes higher is only measured, as the thresholds will change
    tops: list[float] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    pixels: int = 1

    def score_all(self, pairs: Sequence[Pair], progress: Progress) -> list[list[ImageScores]]:
        done = itertools.count(1)

        def score(pair: Pair) -> list[list[ImageScores]]:
            try:
                scored = list(self._score(pair))
            except (ValueError, TypeError) as error:
                paths = (each for each in (pair.result, *pair.truths) if isinstance(each, Path))
                if any(str(path) in str(error) for path in paths):
                    raise ValueError(str(error)) from error
                name = pair.result if isinstance(pair.result, Path) else f"result {pair.name}"
                raise ValueError(f"Cannot score {name}: {error}") from error
            progress("Scoring", next(done) / len(pairs))
            return scored

        progress("Scoring", 0)
        scored = score(pairs[0])
        with limit_threads(max(1, min(thread_count(), free_memory() // (BYTES_A_PIXEL * self.pixels)))):
            return [*scored, *itertools.chain(*parallel_map(score, pairs[1:]))]

    def _score(self, pair: Pair) -> Iterator[list[ImageScores]]:
        """For each frame, the result's scores; and then the people's, if there are several."""
        if isinstance(first := pair.truths[0], Path):
            people = [labels for path in pair.truths for labels in read_truth(path)]
            if _suffix(first) not in TRUTH_SUFFIXES and is_speckled(middle_plane(people[0])):
                raise ValueError(f"The truth {first} looks like an image of intensities, not of labels.")
        else:
            people = [np.asarray(labels) for labels in people_of(first)]
        self.pixels = math.prod(people[0].shape)
        if self.ignore is None and (role := role_of_zero(people[0])) in ZERO_NOTES:
            self.notes.add(f"Label 0 in the truth counts as a region. {ZERO_NOTES[role]}")
        if is_mask(people[0]):
            self.notes.add(MASK_NOTE)
        for found in self._frames(pair.result, people[0].shape):
            self.tops.append(found.top)
            if found.family and is_mask(found.family[0]):
                self.notes.add(MASK_NOTE)
            if found.top <= self.highest:
                name = pair.name + (str(list(found.frame)) if found.frame else "")
                spacing = found.spacing if found.tree is None else found.tree.spacing
                truth = Truth([one[found.in_truth] for one in people], self.ignore, spacing, self.tolerance)
                scores = [self._score_frame(found, truth, name)]
                if len(people) > 1:
                    scores.append(score_people(truth, boundaries=self.boundaries, name=name))
                yield scores

    def _score_frame(self, found: _Frame, truth: Truth, name: str) -> ImageScores:
        if found.family:
            return score_family(found.family, truth, boundaries=self.boundaries, name=name)
        scores, levels = ImageScores(name, self.thresholds), self.thresholds
        if found.tree is not None:
            drawn = self.boundaries and found.contours is None
            scores = score_hierarchy(found.tree, truth, thresholds=levels, boundaries=drawn, name=name)
        if found.contours is not None and self.boundaries:
            counts = score_contours(found.contours, truth, thresholds=levels).boundary_counts
            scores = replace(scores, boundary_counts=counts)
        return scores

    def _frames(self, given: Any, shape: tuple[int, ...]) -> Iterator[_Frame]:
        """Of a path or of what is in memory, for a truth of this shape."""
        if _suffix(given) == ".mat":
            variable, arrays = read_mat(given)
            yield _Frame.of_map(arrays[0], shape) if variable == "ucm2" else _Frame(family=arrays)
        elif self.kind == "contours" and _suffix(given) not in OWN_SUFFIXES:
            samples, letters = _samples(given)
            strength = self._strength(np.asarray(samples[0]))
            layout = Axes.of(strength.shape, letters, self.slices).frame_layout
            if layout.frame_axes:
                _check_shape(strength.shape, shape)
            for frame in layout.frames:
                plane = strength[index := layout.index(frame)]
                found = _Frame.of_map(plane, plane.shape if frame else shape)
                thin = crests(plane) if self.nms and found.tree is None else found.contours
                yield found._replace(frame=frame, in_truth=index, contours=thin)
        else:
            given = tracked(given) if self.as_edited else given
            result = as_result(given, axes="TZYX" if len(shape) == 4 else None, slices=self.slices)
            _check_shape(result.axes.shape, shape)
            for each in result:
                place = each.frame, result.axes.frame_layout.index(each.frame)
                if each.tree is not None and not self.as_edited:
                    yield _Frame(*place, tree=each.tree)
                else:
                    yield _Frame(*place, family=[np.asarray(each.labels())], spacing=each.pixels.spacing)

    def _strength(self, values: Array) -> Array:
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError("it holds infinity.")
        strength = values / (255 if values.dtype == np.uint8 and values.max() > 1 else 1)
        white = max(1.0, float(np.fmax.reduce(strength, None)))
        if self.invert is None and np.mean(strength > 0.75 * white) > 0.6:
            raise ValueError("it is mostly bright. Give --invert for dark contours, or else --no-invert.")
        return white - strength if self.invert else strength
