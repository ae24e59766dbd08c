"""Learning in three steps: how to use the cell network, what label 0 means, and a head that corrects it.

The head is judged on labels that it was not fitted to. A change is kept only where it clearly helps.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...core.progress import Progress
from ...core.threads import parallel_map
from ...image.filters import gaussian, near_outline
from ...image.image import Image
from ..cells.exposure import Exposure
from ..cells.network import USUAL_SIZE, CellNetwork, Maps, Target, cell_fields
from ..cells.parting import Style
from ..cells.sizing import Prober
from ..network import Network, fit_network, sigmoid
from .detector import OUTPUTS, Features, Learned, Model, corrected, folded
from .labels import Kind, Marks, agreement, cuts, variation
from .setups import Lesson, Trial, best_setup
from .windows import Excerpt

SQUARE = 3.5 * USUAL_SIZE  # the side of a square of the chessboard that splits the labels in two
HELD = 0.25  # the weight of an unmarked place against a marked one, at most
DELETED_WEIGHT = 0.15  # of the deleted places against all other marks, at least
HIDDEN, DROPOUT = (64, 48), 0.15
LOSS_WEIGHTS = np.array([0.25] * 4 + [0.4] * 4 + [1.5, 1.5, 1], np.float32)


class Examples(NamedTuple):
    """A row for each square of four pixels."""

    features: Array  # of which the first are the outputs to correct
    wanted: Array  # (rows, OUTPUTS), with NaN where the labels say nothing
    half: Array  # which half of the labels it comes from

    def fit_head(self, rows: Array, steps: int) -> Network:
        return fit_network(self.features, rows, (*HIDDEN, OUTPUTS), self._error, steps, DROPOUT)

    def _error(self, corrections: Array, rows: Array) -> Array:
        """Squared error on the direction, and cross-entropy on the rest."""
        wanted, said = self.wanted[rows], _said((self.features[rows, :OUTPUTS] + corrections).T).T
        return np.where(np.isnan(wanted), 0, said - wanted) * LOSS_WEIGHTS


def _said(outputs: Array) -> Array:
    return np.concatenate([sigmoid(outputs[:8]), outputs[8:10], sigmoid(outputs[10:])])


def chessboard(marks: Marks) -> Array:
    """Over the labelled part, with at least two squares each way."""
    board = np.zeros(marks.kinds.shape, bool)
    for axis in range(2):
        held = np.flatnonzero((marks.cells > 0).any(axis=1 - axis))
        start, length = (held[0], held[-1] + 1 - held[0]) if len(held) else (0, board.shape[axis])
        places = np.arange(board.shape[axis]) - start
        np.moveaxis(board, axis, -1)[...] ^= places * max(round(length / SQUARE), 2) // length % 2 == 1
    return board


def examples_of(
    window: Excerpt, step: float, exposure: Exposure, target: Target, view: int, count: int
) -> Examples:
    """View 0 is the window as it is."""
    random = np.random.default_rng([view, window.frame])
    plane, marks = window.seen(step * np.exp(random.uniform(-0.22, 0.22) if view else 0), exposure)
    plane, kinds, cells, board = (
        np.rot90(each.swapaxes(-1, -2) if view & 4 else each, view * 3, (-2, -1))
        for each in (_altered(plane, view, random), *marks, chessboard(marks))
    )
    features = Features.of(plane, CellNetwork(target, window.section))
    wanted, weights = _wanted(Marks(kinds, cells), features.close[:OUTPUTS])
    if not weights.any():
        weights, count = weights + 1, 0
    count = min(count, 2 * int(np.count_nonzero(weights)))
    places = np.sort(random.choice(weights.size, count, p=weights / weights.sum()))
    halves = board[::2, ::2].ravel()
    return Examples(features.at(places), wanted.reshape(OUTPUTS, -1).T[places], halves[places])


def _altered(plane: Array, view: int, random: np.random.Generator) -> Array:
    if view == 0:
        return plane
    if view % 3 == 1:
        plane = plane + random.uniform(0.02, 0.07) * random.standard_normal(plane.shape, np.float32)
    elif view % 3 == 2:
        plane = gaussian(plane, [random.uniform(0.5, 1)] * 2)
    else:
        plane = 1.6 * plane - 0.6 * gaussian(plane, (1, 1))
    gains = np.exp(random.normal(0, 0.2) + random.normal(0, 0.07, (len(plane), 1, 1)))
    return ((plane - 0.4) * gains + 0.4 + random.normal(0, 0.06)).astype(np.float32)


def _wanted(marks: Marks, own: Array) -> tuple[Array, Array]:
    """The right outputs, and how often to draw each place. Where unmarked, the network's `own` stand."""
    drawn, background = marks.of_kind(Kind.CELL, Kind.WALL), marks.of_kind(Kind.BACKGROUND)
    cells = marks.cells * drawn
    rim = near_outline(cells)
    wanted = np.full((5, *cells.shape), np.nan, np.float32)
    known = drawn | background
    wanted[0, known], wanted[1, known | rim] = drawn[known], rim[known | rim]
    wanted[2:, known] = cell_fields(cells)[0][known].T
    inside, boundary = marks.kinds == Kind.INSIDE_STROKE, marks.kinds == Kind.BOUNDARY_STROKE
    wanted[0, inside], wanted[1, inside], wanted[1, boundary], wanted[4, boundary] = 1, 0, 1, 0
    coarse = folded(wanted[2:]).reshape(3, 4, *own.shape[1:]).mean(axis=1)
    wanted = np.concatenate([folded(wanted[:2]), coarse])

    marked = ~np.isnan(wanted[:8]).all(axis=0)
    said = _said(own)
    on_cells = ndimage.maximum_filter((marks.cells > 0) | boundary, 7)[::2, ::2] | (said[0] > 0.3)
    weights = marked * np.where(on_cells, 1, 0.2) + 3 * boundary[::2, ::2]
    if (deleted := marks.of_kind(Kind.DELETED)[::2, ::2]).any():
        weights[deleted] = max(1, DELETED_WEIGHT * weights.sum() / np.count_nonzero(deleted))
    # Where nothing is marked, the head is held gently to no change, or it would take everything for a cell.
    wanted[:, ~marked] = said[:, ~marked]
    beside = ndimage.maximum_filter(drawn, 7)[::2, ::2] & (said[:4].max(axis=0) < 0.5)
    held, found = np.where(on_cells, 1, 0.3) * ~marked, said[0] > 0.5
    # Where the marks show a kind of mistake, the unmarked places have it too, and must be free to change.
    on, off = marked & (wanted[0] == 1), marked & (wanted[0] == 0)
    if np.count_nonzero(off & found) > 0.15 * np.count_nonzero(on):
        held[found] = 0
    if off.any() and np.count_nonzero(on & ~found) > 0.3 * np.count_nonzero(on):
        held[~found] *= 0.1
    held *= min(HELD, weights.sum() / max(held.sum(), 1))
    return wanted, (weights + held + (beside & ~marked)).ravel()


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

    def collect(job: tuple[Excerpt, int]) -> Examples:
        window, view = job
        return examples_of(window, step, exposures[window.frame], setup.target, view, EXAMPLES // len(jobs))

    examples = Examples(*map(np.concatenate, zip(*parallel_map(collect, jobs), strict=True)))

    progress("Learning", 0.55)
    everything = np.arange(len(examples.half))
    rows = [everything, everything[examples.half], everything[~examples.half]]
    heads: list[Network] = []
    if all(map(len, rows)):
        heads = parallel_map(lambda at: examples.fit_head(rows[at], HALF_STEPS if at else STEPS), range(3))

    progress("Checking on labels that it has not seen", 0.8)
    options = {0.0: trial.maps}
    if heads:
        held_out = parallel_map(partial(_held_out, heads[1:], trial), range(len(trial.maps)))
        options |= {share: [corrected(maps, share * each) for maps, each in held_out] for share in SHARES}
    partly = not lesson.tissue and any(marks.of_kind(Kind.UNLABELLED).mean() > 0.3 for marks in trial.marks)
    choose = partial(_best_style, lesson, trial, margin * (1.5 if partly else 1))  # false cells go unseen
    choices = parallel_map(lambda share: choose(share, options[share]), list(options))
    choice, in_full = max(choices), choices[-1]
    # A gain on a deletion may not show, since the other half may have none to learn from. A harm does.
    if in_full.score > choice.score - margin and any(
        map(_shows_deleted, trial.results, trial.marks, strict=True)
    ):
        choice = in_full
    head = Network((*heads[0].layers[:-1], heads[0].layers[-1] * choice.share)) if choice.share else None
    if not trial.searched:
        network = CellNetwork(setup.target)
        wanted = [Prober(images[frame], each, network)(step).wanted for frame, each in exposures.items()]
        setup = setup._replace(apparent=USUAL_SIZE * float(np.median(wanted)) / step)
    scores = choice.vi, choice.score, shipped_score
    return Learned(model=Model(images[0].ndim, len(images[0].channels), setup, choice.style, head, *scores))


def _shows_deleted(result: Array, marks: Marks) -> bool:
    on_deleted = np.bincount(result.ravel(), marks.of_kind(Kind.DELETED).ravel())
    return bool((2 * on_deleted > np.bincount(result.ravel()))[1:].any())


def _held_out(heads: Sequence[Network], trial: Trial, window: int) -> tuple[Maps, Array]:
    """The network's maps, and at each place the correction by the head that did not learn from it."""
    features = trial.features(window)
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
        vi = float(variation(results[best], trial.marks))
        return Choice(merits[best], float(scores[best]), share, style, vi)

    style, cost = trial.style, 1.5 * share**2
    unparted = style._replace(parting=0, level=style.level - 0.05)
    styles = [unparted if style.parting else style._replace(parting=0.4)]
    if style.background:
        styles += [style._replace(least_chance=chance) for chance in (0.1, 0.5)]
    if style.background and not any(marks.of_kind(Kind.BACKGROUND).any() for marks in trial.marks):
        styles = styles[:1]  # nothing would count against finding too much
    if style.background and lesson.tissue:
        styles.append(style._replace(background=False))
    return max(best_level(style, cost), *(best_level(other, cost + 1) for other in styles))
