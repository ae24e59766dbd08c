"""Learning in three steps: how to use the cell network, what label 0 means, and a head that corrects it.

The head is judged on labels that it was not fitted to. A change is kept only where it clearly helps.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.progress import Progress
from ...core.threads import parallel_map
from ...image.image import Image
from ..cells.network import USUAL_SIZE, Maps
from ..cells.parting import Style
from ..cells.sizing import Prober
from ..network import Network
from .detector import Learned, Model
from .examples import Examples, chessboard, examples_of
from .head import Features, corrected
from .judging import agreement, cuts, variation
from .labels import Kind, Marks
from .setups import Lesson, Trial, best_setup

VIEW_PIXELS, MOST_VIEWS = 1_600_000, 12  # that the network sees for examples, in all
EXAMPLES = 100_000
HALF_STEPS, STEPS = 700, 1200
LEVEL_SHIFTS = (0, -0.07, 0.07, -0.15, 0.15, -0.25, 0.25)
SHARES = (0.5, 1.0)  # of the head's correction
CAUTION = 0.12  # over the root of the number of cells: the gain that a change must bring


class Choice(NamedTuple):
    merit: float  # the agreement, less what the changes from the default cost
    score: float
    share: float
    style: Style
    vi: float


def fit_detector(
    images: Sequence[Image],
    truths: Sequence[Array],
    drawn: Sequence[Array],
    read: Callable[[Array], Marks],
    progress: Progress,
) -> Learned:
    progress("Trying the cell network", 0)
    lesson = Lesson.of(images, truths, drawn, read)
    lesson, trial, shipped_score = best_setup(lesson, margin := CAUTION / math.sqrt(lesson.cells))
    setup, step = trial.setup, trial.setup.width / USUAL_SIZE
    exposures = {window.frame: setup.exposure(images[window.frame]) for window in lesson.windows}

    progress("Collecting examples", 0.3)
    views = int(np.clip(VIEW_PIXELS / sum(marks.kinds.size for marks in trial.marks), 4, MOST_VIEWS))
    jobs = [(window, view) for window in lesson.windows for view in range(views)]
    parts = parallel_map(
        lambda job: examples_of(
            job[0], step, exposures[job[0].frame], setup.target, job[1], EXAMPLES // len(jobs)
        ),
        jobs,
    )
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))

    progress("Learning", 0.55)
    everything = np.arange(len(examples.half))
    rows = [everything, everything[examples.half], everything[~examples.half]]
    heads: list[Network] = []
    if all(map(len, rows)):
        heads = parallel_map(lambda at: examples.fit_head(rows[at], HALF_STEPS if at else STEPS), range(3))

    progress("Checking on labels that it has not seen", 0.8)
    options = {0.0: trial.maps}
    if heads:
        held_out = parallel_map(partial(_held_out, heads[1:], lesson, trial), range(len(trial.maps)))
        options |= {share: [corrected(maps, share * each) for maps, each in held_out] for share in SHARES}
    partly = not lesson.tissue and any(marks.of_kind(Kind.UNLABELLED).mean() > 0.3 for marks in trial.marks)
    choose = partial(_best_style, lesson, trial, margin * (1.5 if partly else 1))  # false cells go unseen
    choice = max(parallel_map(lambda share: choose(share, options[share]), list(options)))
    head = Network((*heads[0].layers[:-1], heads[0].layers[-1] * choice.share)) if choice.share else None
    if not trial.searched:
        probes = (
            Prober(images[frame], exposure, setup.target)(step) for frame, exposure in exposures.items()
        )
        setup = setup._replace(
            apparent=USUAL_SIZE * float(np.median([probe.wanted for probe in probes])) / step
        )
    scores = choice.vi, choice.score, shipped_score
    return Learned(model=Model(images[0].ndim, len(images[0].channels), setup, choice.style, head, *scores))


def _held_out(heads: Sequence[Network], lesson: Lesson, trial: Trial, window: int) -> tuple[Maps, Array]:
    """The network's maps, and at each place the correction by the head that did not learn from it."""
    features = Features.of(trial.planes[window], trial.setup.target, lesson.windows[window].section)
    on, off = (features.corrections(head) for head in heads)
    return features.maps, np.where(chessboard(trial.marks[window])[::2, ::2], off, on)


def _best_style(lesson: Lesson, trial: Trial, margin: float, share: float, maps: Sequence[Maps]) -> Choice:
    def best_level(style: Style, cost: float) -> Choice:
        # Sections cannot tell the right level for a volume.
        shifts = LEVEL_SHIFTS if lesson.images[0].ndim == 2 else (0,)
        levels = np.add(style.level, shifts).tolist()
        by_window = [cuts(*pair, style, levels) for pair in zip(maps, trial.planes, strict=True)]
        results = list(zip(*by_window, strict=True))
        scores = np.array([agreement(each, trial.marks, lesson.tissue) for each in results])
        merits = scores - margin * (cost + 12 * np.abs(shifts))
        best = int(merits.argmax())
        style = style._replace(level=round(style.level + shifts[best], 3))
        return Choice(
            merits[best], float(scores[best]), share, style, float(variation(results[best], trial.marks))
        )

    style, cost = trial.style, 1.5 * share**2
    styles = [
        style._replace(parting=0 if style.parting else 0.4, level=style.level - 0.05 * bool(style.parting))
    ]
    if style.background:
        styles += [style._replace(least_chance=chance) for chance in (0.1, 0.5)]
    if style.background and not any(marks.of_kind(Kind.BACKGROUND).any() for marks in trial.marks):
        styles = styles[:1]  # nothing would count against finding too much
    if style.background and lesson.tissue:
        styles.append(style._replace(background=False))
    return max(best_level(style, cost), *(best_level(other, cost + 1) for other in styles))
