"""The experiments of Arbeláez et al. and of Haxhimusa et al., on a BSDS folder."""

import hashlib
import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..core.atomic import PathLike, replacing
from ..core.progress import Progress, silent
from ..core.threads import parallel_map
from ..io.read.images import read_image
from ..io.read.kinds import list_images
from ..io.read.truth import read_truth
from ..metrics.dataset import ImageScores
from ..metrics.summary import summarise
from ..metrics.truth import Truth
from .photos import as_photo
from .report import Report
from .rows import ROWS, Case, Scored

FORMAT_VERSION = 1


def run_experiments(
    bsds: PathLike,
    out: PathLike,
    *,
    part: str = "val",
    methods: Sequence[str] | None = None,
    redo: Sequence[str] = (),
    limit: int | None = None,
    progress: Progress = silent,
) -> Report:
    """Score each method on each photo, and write the papers' tables and figures to `out`.

    Scores are kept as they come, so a second call does only what is missing, or was made from other
    files or by another version.

    Parameters
    ----------
    bsds : folder
        Holds `images/<part>` and `groundTruth/<part>`.
    methods : names, optional
        The rows to make, from `ROWS`; all by default.
    redo : names
        Rows whose kept scores are dropped first.
    limit : int, optional
        Use only this many photos.
    """
    for name in (*(methods or ()), *redo):
        if name not in ROWS:
            raise ValueError(f"There is no method {name!r}. Choose from: {', '.join(ROWS)}.")
    if limit is not None and limit < 1:
        raise ValueError(f"The limit must be at least 1 photo, not {limit}.")
    names = [name for name in ROWS if not methods or name in methods or name in redo]
    photos, kept = _photos(Path(bsds), part)[:limit], Path(out) / "scores" / part
    for name in names:
        (kept / name).mkdir(parents=True, exist_ok=True)
    for name, (photo, _) in itertools.product(redo, photos):
        (kept / name / f"{photo.stem}.json").unlink(missing_ok=True)
    done = itertools.count(1)

    def score(files: tuple[Path, Path]) -> dict[str, Scored]:
        scored = _score_photo(*files, names, kept)
        progress("Scoring photos", next(done) / len(photos))
        return scored

    progress("Scoring photos", 0)
    by_photo = parallel_map(score, photos)
    report = Report(
        part,
        {
            name: {kind: summarise([photo[name][kind] for photo in by_photo]) for kind in by_photo[0][name]}
            for name in names
        },
    )
    report.write(Path(out))
    return report


def _photos(bsds: Path, part: str) -> list[tuple[Path, Path]]:
    """Each photo with its truth."""
    images, truths = bsds / "images" / part, bsds / "groundTruth" / part
    for folder in (images, truths):
        if not folder.is_dir():
            raise FileNotFoundError(
                f"There is no folder {folder}. Give the one that holds images and groundTruth."
            )
    pairs = [(photo, truths / f"{photo.stem}.mat") for photo in list_images(images)]
    if not pairs:
        raise ValueError(f"There are no photos in {images}.")
    seen: dict[Path, Path] = {}
    for photo, truth in pairs:
        if not truth.is_file():
            raise FileNotFoundError(f"There is no truth {truth} for the photo {photo.name}.")
        if seen.setdefault(truth, photo) != photo:
            raise ValueError(f"{images} has {seen[truth].name} and {photo.name}, but one truth for both.")
    return pairs


def _score_photo(photo: Path, truth: Path, names: list[str], kept: Path) -> dict[str, Scored]:
    digest = hashlib.sha256(photo.read_bytes() + truth.read_bytes()).hexdigest()
    stamp = {"version": FORMAT_VERSION, "program": version("napari-ucm"), "files": digest}
    scored, case = {}, None
    for name in names:
        path = kept / name / f"{photo.stem}.json"
        if (found := _read_kept(path, stamp)) is None:
            try:
                if case is None:
                    image = as_photo(read_image(photo).data)
                    case = Case(image, Truth.of(read_truth(truth), image.shape))
                found = {kind: replace(one, name=photo.stem) for kind, one in ROWS[name].score(case).items()}
            except ValueError as error:
                raise ValueError(f"Cannot score {name} on {photo.name}: {error}") from error
            with replacing(path) as partial:
                partial.write_text(
                    json.dumps(
                        {"stamp": stamp, "scores": {kind: _plain(asdict(one)) for kind, one in found.items()}}
                    )
                )
        scored[name] = found
    return scored


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _read_kept(path: Path, stamp: dict[str, Any]) -> Scored | None:
    """None if the scores are missing, damaged or out of date."""
    try:
        kept = json.loads(path.read_bytes())
        return (
            {kind: _from_plain(one) for kind, one in kept["scores"].items()}
            if kept["stamp"] == stamp
            else None
        )
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _from_plain(fields: dict[str, Any]) -> ImageScores:
    arrays: dict[str, Any] = {
        name: np.array(value) for name, value in fields.items() if isinstance(value, list)
    }
    arrays["curves"] = {name: np.array(curve) for name, curve in fields["curves"].items()}
    return ImageScores(**fields | arrays)
