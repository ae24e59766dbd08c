"""What each row of the papers' tables does with one photo."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import baselines
from ..api.building import build
from ..core.arrays import Array
from ..detectors.pb.detectors import Analysis, thinned
from ..detectors.registry import get_detector
from ..hierarchy.contours import Contours
from ..image.image import Image
from ..image.thinning import suppress_non_maxima
from ..metrics.dataset import ImageScores, score_contours, score_family, score_hierarchy, score_people
from ..metrics.truth import Truth
from .ncuts import MOST_REGIONS, cuts_of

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
    def grey(self) -> "Case":
        if not self.image.colour:
            return self
        luma = np.einsum("c,cyx->yx", LUMA, self.image.channels).clip(*self.image.levels())
        return Case(Image.from_channels(luma[None]), self.truth)

    @cached_property
    def peoples_count(self) -> float:
        return float(np.mean([len(np.unique(labels)) for labels in self.truth.people]))


class Row(NamedTuple):
    title: str
    score: Callable[[Case], Scored]


def _detector(title: str, find: Callable[[Case], Contours]) -> Row:
    def score(case: Case) -> Scored:
        contours = find(case)
        return {
            "result": score_hierarchy(build(contours), case.truth),
            "contours": score_contours(_thin(contours), case.truth),
        }

    return Row(title, score)


def _thin(contours: Contours) -> Array:
    if contours.stack is not None:
        return thinned(contours.stack)
    yy, yx, xx = np.asarray(contours.tensor)
    normal = 0.5 * np.arctan2(2 * yx, xx - yy)
    return suppress_non_maxima(contours.strength, [np.sin(normal), np.cos(normal)])


def _row(title: str, score: Callable[[Case], ImageScores]) -> Row:
    return Row(title, lambda case: {"result": score(case)})


def _mean_shift(case: Case) -> ImageScores:
    return score_hierarchy(baselines.mean_shift_sizes(case.image), case.truth, thresholds=MEAN_SHIFT_SIZES)


def _felzenszwalb(case: Case) -> ImageScores:
    settings = zip(FELZENSZWALB_SCALES, FELZENSZWALB_SIZES, strict=True)
    family = [baselines.felzenszwalb(case.image, scale, min_size=size) for scale, size in settings]
    return score_family(family, case.truth)


def _pyramid(case: Case) -> ImageScores:
    return score_hierarchy(baselines.boruvka_pyramid(case.image), case.truth, thresholds=PYRAMID_LEVELS)


def _on_grey(title: str, segment: Callable[[Case, int], Array]) -> Row:
    def score(case: Case) -> ImageScores:
        return score_family([segment(case.grey, round(case.peoples_count))], case.truth, boundaries=False)

    return _row(title, score)


def _pyramid_level(case: Case, regions: int) -> Array:
    tree = baselines.boruvka_pyramid(case.image)
    return tree.cut(baselines.nearest_level(tree, regions))


ROWS = {
    "people": _row("People", lambda case: score_people(case.truth)),
    "photo": _detector("photo-owt-ucm", lambda case: get_detector("photo")(case.image)),
    "gpb": _detector("gPb-owt-ucm", lambda case: case.analysis.gpb()),
    "mpb": _detector("mPb-owt-ucm", lambda case: case.analysis.mpb()),
    "mean-shift": _row("Mean Shift", _mean_shift),
    "felzenszwalb": _row("Felzenszwalb-Huttenlocher", _felzenszwalb),
    "canny": _detector("Canny-owt-ucm", lambda case: get_detector("canny")(case.image)),
    "ncuts": _row(
        "Normalized Cuts", lambda case: score_family(cuts_of(case.analysis, NCUTS_REGIONS), case.truth)
    ),
    "pyramid": _row("Borůvka pyramid", _pyramid),
    "grey-ncuts": _on_grey(
        "Normalized Cuts", lambda case, n: cuts_of(case.analysis, [min(n, MOST_REGIONS)])[0]
    ),
    "grey-pyramid": _on_grey("Borůvka pyramid", _pyramid_level),
    "grey-gpb": _on_grey("gPb-owt-ucm", lambda case, n: build(case.analysis.gpb()).cut(regions=n)),
    "grey-photo": _on_grey(
        "photo-owt-ucm", lambda case, n: build(get_detector("photo")(case.image)).cut(regions=n)
    ),
}
