"""From the network's maps to contours. Pixels drift towards their cell's centre, and part at its outline."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, frozen
from ...core.jit import kernel
from ...core.threads import map_spans
from ...hierarchy.construct import construct
from ...hierarchy.contours import Contours
from ...hierarchy.merging.rules import RULES
from ...image.filters import gaussian, resampled
from ..network import sigmoid
from .network import USUAL_SIZE, Maps

GAIN = np.float32(0.88)  # so that the best level is a half
SMALLEST_LEAF = 4  # pixels across, as the network sees it
DRIFTS, SPEED = 24, 1.3  # steps, and their greatest length, at half resolution
APART = 0.5  # of the cells' size: neighbours that end up this far apart have fully parted
# The log-odds that a region is a cell, fitted by logistic regression: from its mean foreground, the mean
# length of its directions, the logarithm of how much narrower than usual it is, and a constant.
CELL_ODDS = (6.2, 4.6, 0.7, -7.0)


class Style(NamedTuple):
    """How the maps become contours."""

    parting: float = 0.6  # its share of the strength; the rest is the boundary's probability
    least_chance: float = 0.27  # a region that is less likely to be a cell becomes background
    darkness: float = 0  # the weight of the image in the relief, which draws outlines into dark walls
    background: bool = True  # or else every pixel gets a cell
    level: float = 0.5


def contour_maps(maps: Maps, seen: Array, style: Style, contrast: Array | None = None) -> Array:
    """The strength, the relief, and a map that is positive inside cells; on the grid of `maps.fine`.

    A cell in which `contrast` is negative on the whole becomes background.
    """
    inside, boundary = sigmoid(maps.fine)
    directions, size = maps.coarse[:-2], np.exp(maps.coarse[-1].clip(-1, 1)) * (USUAL_SIZE / 2)
    parting = np.minimum(_spread(drifted(directions)) / (APART * size), 1)
    smooth = np.stack([parting, sigmoid(maps.coarse[-2]), np.sqrt(np.square(directions).sum(axis=0))])
    for axis, side in enumerate(inside.shape, 1):
        smooth = resampled(smooth, axis, np.arange(side) / 2 - 0.25)
    parting, depth, pointing = smooth
    strength = (style.parting * parting + (1 - style.parting) * boundary) * GAIN
    found = np.stack([strength, boundary + parting + (1 - depth), inside - 0.5])
    if style.darkness:
        grey = seen[0][tuple(map(slice, inside.shape))]
        found[1] += style.darkness * (4 - gaussian(grey, [0.7] * grey.ndim))
    if style.background:
        regions = cut_at(found, style, [style.level])[0]
        sizes = np.maximum(np.bincount(regions.ravel()), 1)

        def mean(values: Array) -> Array:
            return np.bincount(regions.ravel(), values.ravel()) / sizes

        narrow = np.minimum(np.log(sizes ** (1 / inside.ndim) / (0.85 * USUAL_SIZE)), 0)
        odds = (
            CELL_ODDS[0] * mean(inside) + CELL_ODDS[1] * mean(pointing) + CELL_ODDS[2] * narrow + CELL_ODDS[3]
        )
        doubtful = sigmoid(odds) < style.least_chance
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
