"""Which target and magnification suit the labels, and whether their label 0 is background."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...core.threads import parallel_map
from ...image.image import Image
from ..cells.exposure import Exposure
from ..cells.network import USUAL_SIZE, CellNetwork, Maps, cell_fields, typical_size
from ..cells.parting import Style
from ..cells.presets import WALLS
from ..cells.sizing import LEAST_STEP, Prober, search
from .detector import Features, Setup
from .labels import Kind, Marks, agreement, cuts, strays
from .windows import Excerpt, choose_windows

ZOOMS = (0.72, 1.4)  # tried around the labels' own size
FEW_STRAYS = 0.4  # for each labelled cell: with no more unlabelled ones than this, the labels are complete
FEW_CELLS = 10
WALLS_LEAD = 0.08  # in agreement


class Lesson(NamedTuple):
    images: Sequence[Image]
    windows: list[Excerpt]
    step: float  # at which the labelled cells have the usual size
    searched_step: float  # that `cells` finds by itself
    tissue: bool
    has_zero: bool  # whether any label is, or may be, background

    @classmethod
    def of(
        cls,
        images: Sequence[Image],
        truths: Sequence[Array],
        drawn: Sequence[Array],
        read: Callable[[Array], Marks],
    ) -> Lesson:
        exposures = [Exposure.of(image) for image in images]
        if any(exposure.blank for exposure in exposures):
            raise ValueError("A labelled image is of one value all over, so there is nothing to learn from.")
        probers = (Prober(*pair, CellNetwork("cells")) for pair in zip(images[:3], exposures, strict=False))
        steps = [search(prober).step for prober in probers]
        step = searched = max(float(np.median(steps)), LEAST_STEP)
        windows = choose_windows(images, truths, drawn, max(step, 1.5), read)
        if not any(window.marks.cells.any() for window in windows):
            raise ValueError("The labels show no cell to learn from, inside the mask and the image.")
        if sizes := [_sizes(window) for window in windows if window.marks.of_kind(Kind.CELL).any()]:
            if (size := typical_size(np.concatenate(sizes))) < 2.5:
                raise ValueError(
                    "Nearly every labelled pixel lies on a boundary. Are these labels, and not an image?"
                )
            step = max(size / USUAL_SIZE, LEAST_STEP)
        windows = choose_windows(images, truths, drawn, step, read)
        has_zero = any(window.marks.of_kind(Kind.BACKGROUND, Kind.OPEN).any() for window in windows)
        walled = 0
        for at, window in enumerate(windows if sizes else []):
            if marks := window.marks.with_walls(step * USUAL_SIZE / min(window.spacing)):
                windows[at] = window._replace(marks=marks)
                walled += 1
        return cls(images, windows, step, searched, 2 * walled > len(windows), has_zero)

    @property
    def cells(self) -> int:
        return max(1, sum(int(window.marks.cells.max()) for window in self.windows))


class Trial(NamedTuple):
    """The cell network's answer under one setup. The lists are by window."""

    setup: Setup
    searched: bool  # whether the network found that size by itself
    style: Style
    networks: list[CellNetwork]
    planes: list[Array]
    marks: list[Marks]
    maps: list[Maps]
    results: list[Array]

    @classmethod
    def run(cls, lesson: Lesson, setup: Setup, searched: bool = False) -> Trial:
        style = WALLS if setup.target == "walls" else Style()
        exposures = {window.frame: setup.exposure(lesson.images[window.frame]) for window in lesson.windows}
        seen = [window.seen(setup.width / USUAL_SIZE, exposures[window.frame]) for window in lesson.windows]
        planes, marks = map(list, zip(*seen, strict=True))
        networks = [CellNetwork(setup.target, window.section) for window in lesson.windows]
        answers = (network(plane[None]) for network, plane in zip(networks, planes, strict=True))
        maps = [Maps(fine[0], coarse[0]) for fine, coarse in answers]
        results = [cuts(*pair, style, [style.level])[0] for pair in zip(maps, planes, strict=True)]
        return cls(setup, searched, style, networks, planes, marks, maps, results)

    def settled(self, zeros: Sequence[Kind]) -> Trial:
        marks = [marks.settled(zero) for marks, zero in zip(self.marks, zeros, strict=True)]
        return self._replace(marks=marks)

    def features(self, window: int) -> Features:
        return Features.of(self.planes[window], self.networks[window])

    def score(self, tissue: bool) -> float:
        return agreement(self.results, self.marks, tissue)


def best_setup(lesson: Lesson, margin: float) -> tuple[Lesson, Trial, float]:
    """The lesson with its label 0 settled, the best trial, and the score of `cells` as it is."""
    exposure = Exposure.of(lesson.images[0])
    filled = lesson.tissue and not lesson.has_zero
    plain = Setup("cells", False, exposure.groups, lesson.step * USUAL_SIZE, None)
    setups = [plain, plain._replace(target="nuclei")]
    if lesson.tissue or not lesson.has_zero:
        # The walls of a flat tissue are found best from further off.
        zoom = max(ZOOMS) if lesson.tissue and lesson.images[0].ndim == 2 else 1
        walls = plain._replace(target="walls", groups=exposure.grey().groups, width=plain.width * zoom)
        setups = [plain, walls, walls._replace(inverted=True)]
    # Far below the labels' size, the network would see many times the pixels that the windows allow for.
    own = plain._replace(width=max(lesson.searched_step, lesson.step / 2) * USUAL_SIZE)
    shipped, *trials = parallel_map(lambda setup: Trial.run(lesson, setup, setup is own), [own, *setups])
    best = max(trials, key=lambda trial: trial.score(lesson.tissue))
    zeros = _zeros(lesson, best if best.style.background else trials[0])
    windows = [
        each._replace(marks=each.marks.settled(zero))
        for each, zero in zip(lesson.windows, zeros, strict=True)
    ]
    lesson, shipped = lesson._replace(windows=windows), shipped.settled(zeros)

    def fit(trial: Trial) -> float:
        """Small excerpts of a tissue hide that its largest cells fall apart, unless walls are sought."""
        return trial.score(lesson.tissue) - WALLS_LEAD * (lesson.tissue and trial.setup.target != "walls")

    def merit(trial: Trial) -> float:
        """Cells that lie apart are weak evidence that the image has no background."""
        doubt = 0 if trial.setup.target == "cells" or lesson.tissue else 1 if trial.style.background else 4
        return fit(trial) - margin * doubt

    best = max((trial.settled(zeros) for trial in trials), key=merit)
    zoomed = parallel_map(
        lambda zoom: Trial.run(lesson, best.setup._replace(width=best.setup.width * zoom)), ZOOMS
    )
    close = abs(math.log(lesson.searched_step / lesson.step)) < 0.3
    costs = [(shipped, 0 if close else 2), (best, 1), *((trial, 3) for trial in zoomed)]
    best = max(costs, key=lambda pair: fit(pair[0]) - margin * pair[1])[0]
    background = any(marks.of_kind(Kind.BACKGROUND).any() for marks in best.marks)
    style = best.style._replace(background=background or (best.style.background and not filled))
    return lesson, best._replace(style=style), shipped.score(lesson.tissue)


def _sizes(window: Excerpt) -> Array:
    """In pixels of the frame's finest axis."""
    cells = window.marks.cells
    if cells.max() > cells.size / 8:  # an image, not labels: measuring each would take minutes
        return np.ones(1)
    return cell_fields(cells)[1] * math.sqrt(math.prod(window.spacing))


def _zeros(lesson: Lesson, trial: Trial) -> list[Kind]:
    """By window: what its open label 0 is. It is unlabelled if it holds more cells like the labelled."""
    verdicts = {}
    for frame in {window.frame for window in lesson.windows}:
        mine = [at for at, window in enumerate(lesson.windows) if window.frame == frame]
        verdicts[frame] = Kind.BACKGROUND if _is_complete(lesson, trial, mine) else Kind.UNLABELLED
    return [verdicts[window.frame] for window in lesson.windows]


def _is_complete(lesson: Lesson, trial: Trial, windows: list[int]) -> bool:
    pairs = [(trial.results[at], trial.marks[at]) for at in windows]
    zero = np.concatenate([result[marks.kinds == Kind.OPEN] for result, marks in pairs])
    drawn = np.concatenate([result[marks.kinds == Kind.CELL] for result, marks in pairs])
    if len(zero) == 0 or (lesson.tissue and (np.mean(zero > 0) > 0.5 or len(zero) < 0.1 * len(drawn))):
        return False
    labelled = sum(np.count_nonzero(np.bincount(marks.cells.ravel())[1:]) for _, marks in pairs)
    if sum(strays(*pair).sum() for pair in pairs) <= FEW_STRAYS * labelled:
        # A network that misses the few labelled cells would miss the others too.
        return bool(labelled >= FEW_CELLS or np.count_nonzero(drawn) > len(drawn) / 2)
    return bool(labelled >= FEW_CELLS) and _strays_differ(trial, windows)


def _strays_differ(trial: Trial, windows: list[int]) -> bool:
    """Whether they lie among the labelled cells, and those resemble each other more than any of them."""
    looks, is_labelled, among = [], [], []
    for at in windows:
        marks, result = trial.marks[at], trial.results[at]
        stray = strays(result, marks)[result] & (marks.cells == 0)
        among.append(ndimage.distance_transform_edt(marks.cells == 0)[stray] < 2.5 * USUAL_SIZE)
        regions = np.where(stray, result + marks.cells.max(), marks.cells)[2::4, 2::4].ravel()
        sizes = np.bincount(regions)
        present = np.flatnonzero(sizes[1:]) + 1
        sums = [np.bincount(regions, each.ravel()) for each in trial.features(at).far]
        looks.append((np.array(sums)[:, present] / sizes[present]).T)
        is_labelled.append(present <= marks.cells.max())
    look, labelled = np.concatenate(looks), np.concatenate(is_labelled)
    look = (look - look.mean(axis=0)) / (look.std(axis=0) + 1e-3)
    look /= np.linalg.norm(look, axis=1, keepdims=True) + 1e-9
    likeness = look @ look.T - 2 * np.eye(len(look))
    alike, chance = labelled[likeness[labelled].argmax(axis=1)].mean(), labelled.mean()
    return bool(np.concatenate(among).mean() > 0.6 and alike > chance + 0.35 * (1 - chance))
