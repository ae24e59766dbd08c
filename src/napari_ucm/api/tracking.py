"""Following cells through a movie, and scoring that against a true lineage."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.progress import Progress, silent
from ..io.read.image_file import ImageFile
from ..io.read.kinds import is_zarr
from ..measure.result import Result
from ..metrics.tracks import TrackScores, matches, track_scores
from ..tracking.lineage import Lineage
from ..tracking.linking import TrackSettings
from ..tracking.objects import Objects
from ..tracking.tracks import Tracker, Tracks, is_movie
from .result import as_result, document_of, is_array, opened

LINEAGE_FILES = ("man_track.txt", "res_track.txt", "tracks.txt")


def track(
    movie: Any,
    *,
    max_distance: float | None = None,
    gap: int | None = None,
    divisions: bool | None = None,
    mend: bool | None = None,
    min_length: int | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    progress: Progress = silent,
) -> Tracks:
    """Follow each object through a movie. How cells move and change is learned from the movie itself.

    Parameters
    ----------
    movie : array, path, Series, Editor or View
        Labels with time first, whose ids need not agree between frames; a Dask array is read a frame at a
        time. Work brings its links and unlinks, and its settings for those that are not given here.
    max_distance : float, optional
        The longest step between two frames, in the units of `spacing`.
    gap : int, default 2
        For how many frames a cell may be missing.
    divisions : bool, default True
    mend : bool, default True
        Find missed cells, part merged ones and join broken ones, where a track gives a reason. This changes
        only the tracks' copy of a segmentation, and never your own objects or labels from elsewhere.
    min_length : int, default 1
        Leave out the tracks that last fewer frames.
    axes, spacing, unit
        As in `region_table`.
    progress : callable, optional
        As in `build`.

    Returns
    -------
    Tracks

    Examples
    --------
    >>> movie = np.zeros((3, 20, 40), int)
    >>> movie[0, 7:13, 14:26], movie[1:, 7:13, 13:19], movie[1:, 7:13, 21:27] = 5, 8, 3
    >>> track(movie).lineage.values.tolist()
    [[1, 0, 0, 0], [2, 1, 2, 1], [3, 1, 2, 1]]
    """
    given = dict(max_distance=max_distance, gap=gap, divisions=divisions, mend=mend, min_length=min_length)  # noqa: C408
    chosen: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    document = document_of(movie := opened(movie))
    if document is None or getattr(movie, "only_frame", None) is not None:
        result = as_result(_movie_of(movie, axes), spacing=spacing, unit=unit)
        return Tracker().track(result, TrackSettings(**chosen), progress=progress)
    work = document.snapshot()
    settings = replace(work.annotations.tracking or TrackSettings(), **chosen)
    result, links = as_result(work, spacing=spacing, unit=unit), work.annotations.links
    tracker = document.tracker if spacing is None else Tracker()
    return tracker.track(result, settings, links, lambda time: work.inputs((time,)), progress)


def tracked(labels: Any, progress: Progress = silent) -> Any:
    """The tracks of a movie's work, if its settings ask for them. Anything else stays as it is."""
    document = document_of(labels)
    if document is None or document.annotations.tracking is None or getattr(labels, "only_frame", None):
        return labels
    return track(labels, progress=progress) if is_movie(document.axes) else labels


def _movie_of(labels: Any, axes: str | None = None) -> Result:
    """Labels whose file does not tell time from depth have time first."""
    if isinstance(labels := opened(labels), ImageFile) and (axes or "T" not in (labels.axes or "")):
        labels = replace(labels, axes=None)
    ndim = len(labels.shape) if isinstance(labels, ImageFile) else np.ndim(labels) if is_array(labels) else 0
    return as_result(labels, axes=axes or {3: "TYX", 4: "TZYX"}.get(ndim))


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

    Returns
    -------
    TrackScores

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
    truth, result = _movie_of(truth), tracks.result
    if truth.axes.shape != result.axes.shape:
        raise ValueError(f"The truth has shape {truth.axes.shape}, but the movie has {result.axes.shape}.")
    true_frames: list[Objects] = []

    def pairs() -> Any:
        for ours, theirs in zip(result.each(progress), truth, strict=True):
            runs, shape = theirs.pieces.runs(), theirs.pieces.shape
            true_frames.append(Objects.of(runs, shape, np.ones(len(shape))))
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
    except (ValueError, IndexError, TypeError):
        raise ValueError(
            "A lineage has rows of four whole numbers: id, first and last frame, parent."
        ) from None
