"""From the network's maps to contours. Pixels drift towards their cell's centre, and part at its outline."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...core.arrays import Array, frozen
from ...core.jit import kernel
from ...core.threads import map_spans
from ...hierarchy.construct import construct
from ...hierarchy.contours import Contours
from ...hierarchy.merging.rules import RULES
from ...hierarchy.votes import outlines
from ...image.filters import gaussian, resampled
from ..network import sigmoid
from .network import USUAL_SIZE, Maps

GAIN = np.float32(0.88)  # of the strength, so that good levels are near a half
SMALLEST_LEAF = 4  # pixels across, as the network sees it
DRIFTS, SPEED = 24, 1.3  # steps, and their greatest length, at half resolution
APART = 0.5  # of the cells' size: neighbours that end up this far apart have fully parted
# The log-odds that a region is a cell, fitted by logistic regression: from its mean foreground, the mean
# length of its directions, the logarithm of how much narrower than usual it is, and a constant.
CELL_ODDS = (6.2, 4.6, 0.7, -7.0)
# An object from another magnification must be this likely, or else likelier than those it would replace.
ALONE, FINER_MARGIN, COARSER_MARGIN = 0.7, 0.05, 0.2
NARROWEST = 12  # pixels at that magnification; what is narrower there is taken for a speck
WIDEST = 48  # likewise; the wider an object is beyond this, the less it is believed
EMPTY = 0.4  # the chance that background is right, where another magnification sees an object
RIVALRY = 0.3  # objects compete if they share this much of the smaller
FAINT = 0.45  # the share of its strength that an outline keeps inside a larger object


class Style(NamedTuple):
    """How the maps become contours."""

    parting: float = 0.6  # its share of the strength; the rest is the boundary's probability
    least_chance: float = 0.27  # a region that is less likely to be a cell becomes background
    darkness: float = 0  # the weight of the image in the relief, which draws outlines into dark walls
    background: bool = True  # or else every pixel gets a cell
    level: float = 0.56


def contour_maps(maps: Maps, seen: Array, style: Style, contrast: Array | None = None) -> Array:
    """The strength, the relief, a map that is positive inside cells, and the log-odds of a cell.

    They are on the grid of `maps.fine`. A cell whose mean `contrast` is negative becomes background.
    """
    inside, boundary = sigmoid(maps.fine)
    directions, (depth, log_size, _) = maps.coarse[:-3], maps.coarse[-3:]
    size = np.exp(log_size.clip(-1, 1)) * (USUAL_SIZE / 2)
    parting = np.minimum(_spread(drifted(directions)) / (APART * size), 1)
    smooth = np.stack([parting, sigmoid(depth), np.sqrt(np.square(directions).sum(axis=0))])
    for axis, side in enumerate(inside.shape, 1):
        smooth = resampled(smooth, axis, np.arange(side) / 2 - 0.25)
    parting, depth, pointing = smooth
    strength = (style.parting * parting + (1 - style.parting) * boundary) * GAIN
    odds = CELL_ODDS[0] * inside + CELL_ODDS[1] * pointing + CELL_ODDS[3]
    found = np.stack([strength, boundary + parting + (1 - depth), inside - 0.5, odds])
    if style.darkness:
        grey = seen[0][tuple(map(slice, inside.shape))]
        found[1] += style.darkness * (4 - gaussian(grey, [0.7] * grey.ndim))
    if style.background:
        regions = cut_at(found, style, [style.level])[0]
        sizes = np.maximum(np.bincount(regions.ravel()), 1)

        def mean(values: Array) -> Array:
            return np.bincount(regions.ravel(), values.ravel()) / sizes

        narrow = np.minimum(np.log(sizes ** (1 / inside.ndim) / (0.85 * USUAL_SIZE)), 0)
        doubtful = sigmoid(mean(odds) + CELL_ODDS[2] * narrow) < style.least_chance
        if contrast is not None:
            doubtful |= mean(contrast) < 0
        doubtful[0] = False
        found[2, doubtful[regions]] = -0.5
    return found


def cut_at(found: Array, style: Style, levels: Sequence[float]) -> list[Array]:
    """The regions of `contour_maps` at each level, on their own grid."""
    tree = construct(as_contours(found, style, [1] * (found.ndim - 1)))
    return [np.asarray(tree.cut(level)) for level in levels]


def as_contours(found: Array, style: Style, steps: Sequence[float]) -> Contours:
    """From `contour_maps`, on a grid with this many pixels for each of the network's."""
    return Contours(
        found[0],
        relief=found[1],
        mask=found[2] > 0 if style.background else None,
        merge=RULES["mean"]._replace(level=style.level),
        min_size=int(math.prod(steps) * SMALLEST_LEAF ** len(steps)),
        drop_small=True,
    )


def fused(readings: Iterator[tuple[float, Array]], style: Style) -> Array:
    """From steps and their `contour_maps` on one grid: the first, with the others' objects where likelier.

    Objects that overlap compete as a group. The losers' outlines stay as faint contours inside the winners.
    """

    def objects_of(found: Array, step: float) -> tuple[Array, Array]:
        labels = np.asarray(construct(as_contours(found, style, [step] * (found.ndim - 1))).cut(), np.int32)
        found[2, labels == 0], sizes = -0.5, np.maximum(np.bincount(labels.ravel()), 1)
        chances = sigmoid(np.bincount(labels.ravel(), found[3].ravel()) / sizes)
        chances *= np.minimum(WIDEST * step / np.sqrt(sizes), 1)
        return labels, chances * ((step == home) | (sizes > (NARROWEST * step) ** 2))

    home, found = next(readings)
    ours, chances = objects_of(found, home)
    for step, other in readings:
        theirs, their_chances = objects_of(other, step)
        theirs[theirs > 0] += len(chances)
        chances = np.concatenate([chances, their_chances])
        wins = _winners(ours, theirs, chances, step > home)
        taken, lost = wins[theirs], (ours > 0) & ~wins[ours]
        finer = np.where(taken, found[:2], other[:2]) * ((ours > 0) & (theirs > 0) & (taken == (step > home)))
        found[2, lost], ours[lost] = -0.5, 0
        found[:, taken], ours[taken] = other[:, taken], theirs[taken]
        found[0, taken] *= FAINT
        seams = outlines([theirs * taken]) & ~outlines([ours > 0])
        found[0] = np.maximum(found[0], np.maximum(FAINT * finer[0], GAIN * seams))
        found[1] += FAINT * finer[1] + 2 * seams
    return found


def _winners(ours: Array, theirs: Array, chances: Array, are_coarser: bool) -> Array:
    """By label, for two labellings with none in common."""
    count, both = len(chances), (ours > 0) & (theirs > 0)
    sizes = np.array([np.bincount(each[each > 0], minlength=count) for each in (ours, theirs)])
    shared = sparse.csr_array((np.ones(both.sum()), (ours[both], theirs[both])), (count, count)).tocoo()
    shared.data *= shared.data > RIVALRY * np.minimum(sizes[0, shared.row], sizes[1, shared.col])
    shared.eliminate_zeros()
    groups = connected_components(shared, directed=False)[1]
    areas = np.array([np.bincount(groups, each) for each in sizes])
    gains = np.array([np.bincount(groups, each * (chances - EMPTY)) for each in sizes])
    means = gains / np.maximum(areas, 1)
    margin = np.where(areas[0] == 0, ALONE - EMPTY, COARSER_MARGIN if are_coarser else FINER_MARGIN)
    # The means alone would trade a cell for its nucleus, and the sums alone a nucleus for its halo.
    replaces = (means[1] > means[0] + margin) & (gains[1] > gains[0])
    return np.where(replaces[groups], sizes[1], sizes[0]) > 0


def drifted(directions: Array) -> Array:
    """By axis, where each pixel ends up when it follows the directions."""
    ndim, *shape = directions.shape
    field = np.zeros((*[1] * (3 - ndim), *shape, 3), np.float32)
    field[..., 3 - ndim :] = np.moveaxis(directions, 0, -1) * SPEED
    ends, rows = np.empty((3, *field.shape[:3]), np.float32), field.shape[0] * field.shape[1]
    map_spans(lambda a, b: _drift(frozen(field), DRIFTS, a, b, ends), rows, 8 * shape[-1])
    return ends[3 - ndim :].reshape(directions.shape)


@kernel
def _drift(field: Array, steps: int, start: int, stop: int, ends: Array) -> None:
    depth, height, width = field.shape[:3]
    zero, half = np.float32(0), np.float32(0.5)
    for row in range(start, stop):
        plane, line = divmod(row, height)
        zs, ys, xs = ends[0, plane, line], ends[1, plane, line], ends[2, plane, line]
        for x in range(width):
            zs[x], ys[x], xs[x] = plane, line, x
        for _ in range(steps):
            for x in range(width):
                at = np.uint32(zs[x] + half), np.uint32(ys[x] + half), np.uint32(xs[x] + half)
                zs[x] = min(max(zs[x] + field[at[0], at[1], at[2], 0], zero), np.float32(depth - 1))
                ys[x] = min(max(ys[x] + field[at[0], at[1], at[2], 1], zero), np.float32(height - 1))
                xs[x] = min(max(xs[x] + field[at[0], at[1], at[2], 2], zero), np.float32(width - 1))


def _spread(ends: Array) -> Array:
    """How far from a pixel its neighbours end up, at most."""
    spread = np.zeros(ends.shape[1:], np.float32)
    for axis in range(spread.ndim):
        apart = np.moveaxis(np.square(np.diff(ends, axis=axis + 1)).sum(axis=0), axis, 0)
        along = np.moveaxis(spread, axis, 0)
        for side in (along[:-1], along[1:]):
            np.maximum(side, apart, out=side)
    return np.sqrt(spread)
