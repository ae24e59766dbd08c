"""Examples for the head: the windows as they are, and turned, resized, blurred and noised."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...image.filters import gaussian
from ..cells.exposure import Exposure
from ..cells.network import USUAL_SIZE, Target
from ..cells.targets import cell_fields
from ..descent import fit_network
from ..network import Network, sigmoid
from .head import OUTPUTS, Features, folded
from .labels import Kind, Marks
from .windows import Window

SQUARE = 3.5 * USUAL_SIZE  # the side of a square of the chessboard that splits the labels in two
HELD = 0.25  # the weight of an unmarked place against a marked one, at most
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
    window: Window, step: float, exposure: Exposure, target: Target, view: int, count: int
) -> Examples:
    """View 0 is the window as it is."""
    random = np.random.default_rng([view, window.frame])
    plane, marks = window.seen(step * np.exp(random.uniform(-0.22, 0.22) if view else 0), exposure)
    arrays = [_altered(plane, view, random), *marks, chessboard(marks)]
    arrays = [np.rot90(each.swapaxes(-1, -2) if view & 4 else each, view * 3, (-2, -1)) for each in arrays]
    features, marks = Features.of(arrays[0], target, window.section), Marks(*arrays[1:3])
    wanted, weights = _wanted(marks, features.close[:OUTPUTS])
    if not weights.any():
        weights, count = weights + 1, 0
    places = np.sort(
        random.choice(weights.size, min(count, 2 * int(np.count_nonzero(weights))), p=weights / weights.sum())
    )
    return Examples(
        features.at(places), wanted.reshape(OUTPUTS, -1).T[places], arrays[3][::2, ::2].ravel()[places]
    )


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
    drawn, background = marks.of_kind(Kind.CELL, Kind.WALL), marks.kinds == Kind.BACKGROUND
    cells = marks.cells * drawn
    rim = ndimage.maximum_filter(cells, 3) != ndimage.minimum_filter(cells, 3)
    wanted = np.full((5, *cells.shape), np.nan, np.float32)
    known = drawn | background
    wanted[0, known], wanted[1, known | rim] = drawn[known], rim[known | rim]
    wanted[2:, known] = cell_fields(cells)[0][known].T
    inside, boundary = marks.kinds == Kind.INSIDE_STROKE, marks.kinds == Kind.BOUNDARY_STROKE
    wanted[0, inside], wanted[1, inside], wanted[1, boundary], wanted[4, boundary] = 1, 0, 1, 0
    wanted = np.concatenate(
        [folded(wanted[:2]), folded(wanted[2:]).reshape(3, 4, *own.shape[1:]).mean(axis=1)]
    )

    marked = ~np.isnan(wanted[:8]).all(axis=0)
    said = _said(own)
    on_cells = ndimage.maximum_filter((marks.cells > 0) | boundary, 7)[::2, ::2] | (said[0] > 0.3)
    weights = marked * np.where(on_cells, 1, 0.2) + 3 * boundary[::2, ::2]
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
