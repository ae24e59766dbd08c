"""The experiments of Arbeláez et al. and of Haxhimusa et al., on a BSDS folder."""

import hashlib
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..api.building import build
from ..core.arrays import Array
from ..core.files import PathLike, write_file
from ..core.progress import Progress, silent
from ..core.threads import parallel_map
from ..detectors.pb.detectors import Analysis, thinned
from ..detectors.registry import get_detector
from ..hierarchy.contours import Contours
from ..image.filters import suppress_non_maxima
from ..image.image import Image
from ..io.read.images import read_image
from ..io.read.kinds import list_images
from ..io.read.labels import read_truth
from ..metrics.dataset import ImageScores, score_contours, score_family, score_hierarchy, score_people
from ..metrics.figures import consistency_figure, precision_recall_figure, save_figure
from ..metrics.summary import Summary, summarise
from ..metrics.truth import Truth
from . import rivals

# Each rival's family of settings runs from fine to coarse, so that it draws one precision-recall curve.
MEAN_SHIFT_SIZES = 12.5 * 2 ** np.arange(0, 11.5, 0.5)
FELZENSZWALB_SCALES = (50, 100, 200, 300, 350, 400, 500, 700, 1200, 2500)
FELZENSZWALB_SIZES = (50, 100, 200, 300, 700, 1200, 2000, 3000, 4000, 6000)
NCUTS_REGIONS = (48, 36, 28, 22, 18, 15, 12, 10, 8, 7, 6, 5, 4, 3, 2)
PYRAMID_LEVELS = np.arange(3, 30) + 0.5
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Scored = dict[str, ImageScores]  # "result", and for a detector "contours": its thin edges before OWT-UCM


class Case:
    """One photo with its people, and the work that several rows share."""

    def __init__(self, image: Image, truth: Truth) -> None:
        self.image, self.truth = image, truth

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self.image)

    @cached_property
    def grey(self) -> Case:
        if not self.image.colour:
            return self
        luma = np.einsum("c,cyx->yx", LUMA, self.image.channels).clip(*self.image.levels())
        return Case(Image.from_channels(luma[None]), self.truth)


class Row(NamedTuple):
    """`run` gives a detector's contours, or the scores of any other method."""

    title: str
    run: Callable[[Case], Contours | ImageScores]

    def score(self, case: Case) -> Scored:
        if isinstance(found := self.run(case), ImageScores):
            return {"result": found}
        result = score_hierarchy(build(found), case.truth)
        return {"result": result, "contours": score_contours(_thin(found), case.truth)}


def _thin(contours: Contours) -> Array:
    if contours.stack is not None:
        return thinned(contours.stack)
    yy, yx, xx = np.asarray(contours.tensor)
    normal = 0.5 * np.arctan2(2 * yx, xx - yy)
    return suppress_non_maxima(contours.strength, [np.sin(normal), np.cos(normal)])


def _mean_shift(case: Case) -> ImageScores:
    return score_hierarchy(rivals.mean_shift_sizes(case.image), case.truth, thresholds=MEAN_SHIFT_SIZES)


def _felzenszwalb(case: Case) -> ImageScores:
    settings = zip(FELZENSZWALB_SCALES, FELZENSZWALB_SIZES, strict=True)
    family = [rivals.felzenszwalb(case.image, scale, min_size=size) for scale, size in settings]
    return score_family(family, case.truth)


def _pyramid(case: Case) -> ImageScores:
    return score_hierarchy(rivals.boruvka_pyramid(case.image), case.truth, thresholds=PYRAMID_LEVELS)


def _ncuts(case: Case) -> ImageScores:
    return score_family(rivals.cuts_of(case.analysis, NCUTS_REGIONS), case.truth)


def _on_grey(title: str, segment: Callable[[Case, int], Array]) -> Row:
    def score(case: Case) -> ImageScores:
        regions = round(np.mean([len(np.unique(labels)) for labels in case.truth.people]))
        return score_family([segment(case.grey, regions)], case.truth, boundaries=False)

    return Row(title, score)


def _ncuts_level(case: Case, regions: int) -> Array:
    return rivals.cuts_of(case.analysis, [min(regions, rivals.MOST_REGIONS)])[0]


def _pyramid_level(case: Case, regions: int) -> Array:
    tree = rivals.boruvka_pyramid(case.image)
    return tree.cut(rivals.nearest_level(tree, regions))


def _photo(case: Case) -> Contours:
    return get_detector("photo")(case.image)


ROWS = {
    "people": Row("People", lambda case: score_people(case.truth)),
    "photo": Row("photo-owt-ucm", _photo),
    "gpb": Row("gPb-owt-ucm", lambda case: case.analysis.gpb()),
    "mpb": Row("mPb-owt-ucm", lambda case: case.analysis.mpb()),
    "mean-shift": Row("Mean Shift", _mean_shift),
    "felzenszwalb": Row("Felzenszwalb-Huttenlocher", _felzenszwalb),
    "canny": Row("Canny-owt-ucm", lambda case: get_detector("canny")(case.image)),
    "ncuts": Row("Normalized Cuts", _ncuts),
    "pyramid": Row("Borůvka pyramid", _pyramid),
    "grey-ncuts": _on_grey("Normalized Cuts", _ncuts_level),
    "grey-pyramid": _on_grey("Borůvka pyramid", _pyramid_level),
    "grey-gpb": _on_grey("gPb-owt-ucm", lambda case, n: build(case.analysis.gpb()).cut(regions=n)),
    "grey-photo": _on_grey("photo-owt-ucm", lambda case, n: build(_photo(case)).cut(regions=n)),
}


Column = tuple[str, str]
Published = dict[str, tuple[str, ...]]

ARBELAEZ_COLUMNS = {
    "Boundary F": ("boundary", "ods"),
    "Covering ODS": ("covering", "ods"),
    "Covering OIS": ("covering", "ois"),
    "Covering best": ("covering", "best"),
    "PRI": ("pri", "ods"),
    "VI": ("vi", "ods"),
}
ARBELAEZ: Published = {
    "people": ("", "0.73", "0.73", "", "0.87", "1.16"),
    "gpb": ("0.71", "0.58", "0.64", "0.74", "0.81", "1.68"),
    "mean-shift": ("0.63", "0.54", "0.58", "0.64", "0.78", "1.83"),
    "felzenszwalb": ("", "0.51", "0.58", "0.68", "0.77", "2.15"),
    "canny": ("", "0.48", "0.56", "0.67", "0.77", "2.11"),
    "ncuts": ("0.62", "0.44", "0.53", "0.66", "0.75", "2.18"),
}
HAXHIMUSA_COLUMNS = {
    "Regions": ("at_peoples_count", "regions"),
    "GCE": ("at_peoples_count", "gce"),
    "LCE": ("at_peoples_count", "lce"),
    "Size variation": ("at_peoples_count", "size_variation"),
}
HAXHIMUSA: Published = {
    "people": ("", "", "", "0.1537"),
    "grey-ncuts": ("", "about 0.25", "", "0.0392"),
    "grey-pyramid": ("", "about 0.25", "", "0.0893"),
}
PUBLISHED_PART = "val"  # the test set of BSDS300
OWT_UCM = "-owt-ucm"


@dataclass(frozen=True, repr=False)
class Experiments:
    """`summaries[row]["result"]`, and `["contours"]` for a detector's thin edges. Prints as Markdown."""

    part: str
    summaries: dict[str, dict[str, Summary]]

    def __repr__(self) -> str:
        photos = len(next(iter(self.summaries.values()))["result"].images)
        head = f"BSDS `{self.part}`, {photos} photo{'s' * (photos != 1)}."
        if self.part == PUBLISHED_PART:
            head += " Published figures, for all 100, are in brackets."
        gains = []
        for name, kinds in self._detectors.items():
            scores = (kinds[kind]["boundary"]["ods"] for kind in ("contours", "result"))
            gains.append([name, *(f"{score:.3f}" for score in scores)])
        gained = _markdown(("Detector", "Thin contours", "After OWT-UCM"), gains)
        on_grey = self._table(True, HAXHIMUSA_COLUMNS, HAXHIMUSA)
        sections = {
            "Arbeláez et al.": self._table(False, ARBELAEZ_COLUMNS, ARBELAEZ),
            "Boundary F before and after OWT-UCM": gained,
            "Haxhimusa et al.: grey photos at the people's region count": on_grey,
        }
        return "\n\n".join([head, *(f"## {title}\n\n{table}" for title, table in sections.items() if table)])

    def write(self, folder: Path) -> None:
        """`tables.md`, `results.json` and the figures that there are rows for."""
        write_file(folder / "tables.md", f"{self!r}\n")
        results = {"version": 1, "part": self.part, "rows": self.summaries}
        write_file(folder / "results.json", json.dumps(results, default=Summary.to_dict))
        before_and_after: dict[str, Summary] = {}
        for name, kinds in self._detectors.items():
            before_and_after |= {name + OWT_UCM: kinds["result"], name: kinds["contours"]}
        people = self.summaries.get("people", {}).get("result")
        for name, draw, summaries in (
            ("precision_recall", precision_recall_figure, self._methods(grey=False)),
            ("before_and_after", precision_recall_figure, before_and_after),
            ("consistency", consistency_figure, self._methods(grey=True)),
        ):
            if summaries:
                with_people = {title: replace(one, people=people) for title, one in summaries.items()}
                save_figure(draw(with_people), folder / f"{name}.png")

    @property
    def _detectors(self) -> dict[str, dict[str, Summary]]:
        rows = self.summaries.items()
        return {ROWS[name].title.removesuffix(OWT_UCM): kinds for name, kinds in rows if "contours" in kinds}

    def _rows(self, grey: bool) -> list[str]:
        return [name for name in self.summaries if name == "people" or name.startswith("grey-") == grey]

    def _methods(self, grey: bool) -> dict[str, Summary]:
        names = (name for name in self._rows(grey) if name != "people")
        return {ROWS[name].title: self.summaries[name]["result"] for name in names}

    def _table(self, grey: bool, columns: dict[str, Column], published: Published) -> str:
        known = published if self.part == PUBLISHED_PART else {}

        def cells(name: str) -> list[str]:
            ours, theirs = self.summaries[name]["result"], known.get(name, ("",) * len(columns))
            return [
                f"{ours[measure][figure]:.{1 if figure == 'regions' else 3}f}" + f" ({other})" * bool(other)
                for (measure, figure), other in zip(columns.values(), theirs, strict=True)
            ]

        rows = [(ROWS[name].title, *cells(name)) for name in self._rows(grey)]
        return _markdown(("Method", *columns), rows)


def _markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal. Empty without rows."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows] if rows else []
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)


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
) -> Experiments:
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
    by_photo, report = parallel_map(score, photos), Experiments(part, {})
    for name, kinds in by_photo[0].items():
        each = [photo[name] for photo in by_photo]
        report.summaries[name] = {kind: summarise([scored[kind] for scored in each]) for kind in kinds}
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
                    image = rivals.as_photo(read_image(photo).data)
                    case = Case(image, Truth.of(read_truth(truth), image.shape))
                found = {kind: replace(one, name=photo.stem) for kind, one in ROWS[name].score(case).items()}
            except ValueError as error:
                raise ValueError(f"Cannot score {name} on {photo.name}: {error}") from error
            scores = {"stamp": stamp, "scores": {kind: vars(one) for kind, one in found.items()}}
            write_file(path, json.dumps(scores, default=lambda array: array.tolist()))
        scored[name] = found
    return scored


def _read_kept(path: Path, stamp: dict[str, Any]) -> Scored | None:
    """None if the scores are missing, damaged or out of date."""
    try:
        kept = json.loads(path.read_bytes())
        scores = {kind: _from_plain(one) for kind, one in kept["scores"].items()}
        return scores if kept["stamp"] == stamp else None
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def _from_plain(fields: dict[str, Any]) -> ImageScores:
    arrays = {name: np.array(value) for name, value in fields.items() if isinstance(value, list)}
    curves = {name: np.array(curve) for name, curve in fields["curves"].items()}
    fields.update(arrays, curves=curves)
    return ImageScores(**fields)
