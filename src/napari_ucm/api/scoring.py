"""Score a result, a whole hierarchy or tracks against ground truth, and people against each other."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.progress import Progress, portion, silent
from ..hierarchy.tree import Tree
from ..io.read.kinds import is_zarr
from ..io.read.labels import read_truth
from ..metrics.boundary import TOLERANCE
from ..metrics.scorer import PooledScorer
from ..metrics.scores import Scores, Sweep, score_agreement, score_labels, sweep_tree
from ..metrics.tracks import TrackScores, matches, track_scores
from ..metrics.truth import Truth, each_person
from ..tracking.lineage import Lineage
from ..tracking.objects import Detections
from ..tracking.tracks import Tracks
from .result import as_label_array, as_result, is_array
from .tables import movie_of, track, tracked

LINEAGE_FILES = ("man_track.txt", "res_track.txt", "tracks.txt")


def compare(
    labels: Any,
    truth: Any,
    ignore: int | None = None,
    *,
    spacing: Sequence[float] | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Scores:
    """Every measure of a result, or of any labels.

    Parameters
    ----------
    labels : array, path, Hierarchy, Series, Editor or View
        Work stands for its result, with its edits and filters. 0 is a region like any other, except to object
        F1, where it is background. The frames of a movie are scored one by one, and averaged.
    truth : as `labels`, or a list of them
        Of the same shape. With several people's, as in Berkeley's .mat, the scores are averaged.
    ignore : int, optional
        A truth label whose pixels do not count, such as 0 for membranes or unlabelled areas.
    spacing, tolerance
        For the boundary measure: the pixel size, by default the result's; and how far apart two boundary
        pixels may be, as a share of the image's diagonal.

    Examples
    --------
    >>> round(compare([1, 1, 0], [1, 2, 3]).vi, 3)
    0.667
    """
    truth = people_of(truth)
    if is_array(labels):  # of any number of axes, none of which counts frames
        return score_labels(labels, Truth.of(truth, np.shape(labels), ignore, spacing, tolerance), progress)
    result = as_result(tracked(labels, progress), spacing=spacing)
    whole, layout = Truth.of(truth, result.axes.shape, ignore, None, tolerance), result.axes.frame_layout
    scores = []
    for done, frame in enumerate(result):
        people = [person[layout.index(frame.frame)] for person in whole.people]
        own = Truth(people, whole.ignore, frame.pixels.spacing, whole.tolerance)
        share = portion(progress, done / len(layout), (done + 1) / len(layout))
        scores.append(score_labels(frame.labels(), own, share))
    if len(scores) == 1:
        return scores[0]
    return Scores(PooledScorer([one.scorer for one in scores]), sum(one.regions for one in scores))


def sweep(
    tree: Tree,
    truth: Any,
    ignore: int | None = None,
    *,
    thresholds: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Sweep:
    """The scores of every cut, each equal to `compare(tree.cut(threshold), truth, ignore)`.

    Parameters
    ----------
    tree : Hierarchy
        Its plain cuts are scored, without edits or filters.
    truth, ignore, spacing, tolerance
        As in `compare`. `spacing` defaults to the tree's.
    thresholds : int or array, optional
        Some levels, or a number of them to space evenly. By default, all that a threshold can reach; or about
        100 for a tree from `from_labels` that has a background, or a label in parts.

    Returns
    -------
    Sweep
        Each measure by level. `best(measure)` gives the scores at the best one.

    Examples
    --------
    >>> from napari_ucm import build
    >>> tree = build(np.array([[0, 2, 0, 7, 0]] * 2))
    >>> float(sweep(tree, np.array([[1, 1, 1, 1, 2]] * 2)).best("vi").vi)
    0.0
    """
    if not isinstance(tree, Tree):
        raise TypeError(f"sweep() takes one Hierarchy, not {type(tree).__name__}. For labels, use compare().")
    sizes = tree.spacing if spacing is None else spacing
    people = Truth.of(people_of(truth), tree.shape, ignore, sizes, tolerance)
    return sweep_tree(tree, people, thresholds, progress)


def agreement(
    truths: Any,
    ignore: int | None = None,
    *,
    spacing: Sequence[float] | None = None,
    tolerance: float = TOLERANCE,
) -> Scores:
    """How well people agree: each is scored against the rest. `regions` is their mean count.

    `truths` are two or more labellings of one image, as a list or a file. The other arguments and the
    `Scores` are as in `compare`.

    Examples
    --------
    >>> agreement([[[1, 1, 2]], [[5, 5, 7]]]).vi
    0.0
    """
    if not isinstance(truths, Truth):
        truths = Truth(people_of(truths), ignore, spacing, tolerance)
    return score_agreement(truths)


def people_of(truth: Any) -> Any:
    """Each person's labels, from arrays, files or work."""
    if isinstance(truth, Truth):
        return truth
    is_list = isinstance(truth, list | tuple) and len(truth) and not is_array(truth[0])
    people = []
    for each in truth if is_list else each_person(truth):
        if isinstance(each, str | os.PathLike) and os.fspath(each).lower().endswith(".mat"):
            people += read_truth(each)
        else:
            people.append(as_label_array(each))
    return people


def compare_tracks(tracks: Any, truth: Any, lineage: Any = None, progress: Progress = silent) -> TrackScores:
    """Score tracks against a true lineage, as the Cell Tracking Challenge does.

    Parameters
    ----------
    tracks : Tracks, or what `track` takes
    truth : array, path or Tracks
        Labels in which a cell keeps its id until it divides; markers will do. Or the challenge's TRA folder.
    lineage : path, table or mapping, optional
        Rows of id, first frame, last frame and parent; or the parent of each id. By default, the
        man_track.txt, res_track.txt or tracks.txt that goes with a file; and else no divisions.

    Examples
    --------
    >>> movie = np.zeros((3, 9, 9), int)
    >>> movie[:, 2:7, 2:7] = 1
    >>> compare_tracks(track(movie), movie).tra
    1.0
    """
    tracks = tracks if isinstance(tracks, Tracks) else track(tracks, progress=progress)
    if isinstance(truth, Tracks):
        truth, lineage = truth.labels(), truth.lineage
    if isinstance(truth, str | os.PathLike) and lineage is None:
        is_frames = Path(truth).is_dir() and not is_zarr(Path(truth))
        lineage = lineage_beside(Path(truth) if is_frames else Path(truth).parent)
    truth, result = movie_of(truth), tracks.result
    if truth.axes.shape != result.axes.shape:
        raise ValueError(f"The truth has shape {truth.axes.shape}, but the movie has {result.axes.shape}.")
    true_frames: list[Detections] = []

    def pairs() -> Any:
        for ours, theirs in zip(result.each(progress), truth, strict=True):
            runs, shape = theirs.pieces.runs(), theirs.pieces.shape
            true_frames.append(Detections.of(runs, shape, np.ones(len(shape))))
            yield ours.pieces.runs(), runs

    matched = matches(pairs())
    return track_scores(tracks.parents, Lineage.given(true_frames, _mothers(lineage)).parents, matched)


def lineage_beside(folder: Path) -> Path | None:
    return next((folder / name for name in LINEAGE_FILES if (folder / name).is_file()), None)


def _mothers(lineage: Any) -> Mapping[int, int]:
    if lineage is None or isinstance(lineage, Mapping):
        return lineage or {}
    if isinstance(lineage, str | os.PathLike):
        lineage = [line.split() for line in Path(lineage).read_text().splitlines() if line.strip()]
    try:
        return {int(row[0]): int(row[3]) for row in np.asarray(lineage)}
    except ValueError, IndexError, TypeError:
        raise ValueError("A lineage has rows of four whole numbers: id, first, last, parent.") from None
