"""What is summed over the pieces of a tile. Each scan gives a row for each sum."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import scipy

from ..core.arrays import Array, as_labels, frozen, numbered
from ..core.grid import box_shape, corner_of, within
from ..core.jit import kernel
from .pieces import Tile


def added(groups: Array, rows: Any, count: int) -> Array:
    """Each row's sum over each group."""
    return np.array([np.bincount(groups, row, count) for row in rows], np.float64)


def least(groups: Array, rows: Any, count: int) -> Array:
    """Each row's least value in each group, or infinity."""
    out = np.full((len(rows), count), np.inf)
    for target, row in zip(out, rows, strict=True):
        np.minimum.at(target, groups, row)
    return out


def added_pairs(first: Array, second: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs of numbers from 0 up, in order, and the sum of each one's weights."""
    shape = first.max(initial=0) + 1, second.max(initial=0) + 1
    pairs = scipy.sparse.coo_array((weights, (first, second)), shape).tocsr().tocoo()
    return pairs.row, pairs.col, pairs.data


def _firsts(tile: Tile) -> Array:
    """(axes, runs): where each run starts in the frame."""
    places = np.array(np.unravel_index(tile.starts, box_shape(tile.box)), np.float64)
    return places + np.array(corner_of(tile.box))[:, None]


def _middles(tile: Tile) -> Array:
    places = _firsts(tile)
    places[-1] += (tile.lengths - 1) / 2
    return places


def masses(tile: Tile) -> Array:
    """The pixels, and the sum of their positions along each axis."""
    return added(tile.pieces, [tile.lengths, *(_middles(tile) * tile.lengths)], tile.n_pieces)


def products(tile: Tile) -> Array:
    """The sum of the products of positions, for each pair of axes."""
    rows = [one * other for one, other in combinations_with_replacement(_middles(tile), 2)]
    rows[-1] += (tile.lengths**2 - 1) / 12  # the variance along a run
    return added(tile.pieces, rows * tile.lengths[None], tile.n_pieces)


def boxes(tile: Tile) -> Array:
    """The starts, then the stops negated, so that the least of each makes a box around several."""
    firsts = _firsts(tile)
    stops = [*(firsts[:-1] + 1), firsts[-1] + tile.lengths]
    return least(tile.pieces, [*firsts, *(-stop for stop in stops)], tile.n_pieces)


def contacts(tile: Tile) -> Array:
    """A column for each pair of pieces and axis: the two, the axis, and the faces that they share across it.

    A tile counts the faces between its own pixels and the next ones, so it needs a halo of 1.
    """
    image, own, found = tile.image(), within(tile.own, tile.box), []
    for axis, side in enumerate(own):
        stop = min(side.stop, image.shape[axis] - 1)
        here, beyond = (
            image[*own[:axis], slice(side.start + step, stop + step), *own[axis + 1 :]] for step in (0, 1)
        )
        differs = here != beyond
        one, other, faces = added_pairs(here[differs], beyond[differs], np.ones(differs.sum(), np.int32))
        found.append(np.array([one, other, np.full(len(one), axis), faces], np.int32))
    return np.hstack(found)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Scans against a second array of labels, for the piece, that label, and the pixels of each pair."""

    labels: Any
    name: str  # for messages

    def __call__(self, tile: Tile) -> Array:
        values, places = numbered(as_labels(self.labels[tile.box], self.name).ravel().astype(np.int64))
        pieces, others, pixels = added_pairs(tile.image().ravel(), places, np.ones(len(places), np.int64))
        return np.array([pieces, values[others], pixels])


@dataclass(frozen=True, eq=False)
class Channel:
    """One channel of one frame, numpy or Dask. The sums over a tree's leaves last as long as this object.

    As a scan, it gives the pixels that are not NaN, their sum, the sum of their squared deviations, the least
    value, and the greatest negated.
    """

    name: str
    values: Any

    def __call__(self, tile: Tile) -> Array:
        values = np.ascontiguousarray(self.values[tile.box], np.float64).ravel()
        sums = np.tile([0, 0, 0, np.inf, np.inf, 0], (tile.n_pieces, 1))
        _sum_values(frozen(values), tile.starts, tile.lengths, tile.pieces, sums)
        known, total, squares, low, high, origin = sums.T
        with np.errstate(invalid="ignore"):
            spread = np.maximum(squares - total**2 / np.maximum(known, 1), 0)
        return np.array([known, total + known * origin, spread, low, high])


@kernel
def _sum_values(values: Array, starts: Array, lengths: Array, pieces: Array, sums: Array) -> None:
    """Sums are taken from a piece's first value, so that a large offset does not swamp the deviation."""
    for run in range(len(starts)):
        piece, start = np.uint64(pieces[run]), np.uint64(starts[run])
        if sums[piece, 0] == 0 and np.isfinite(values[start]):
            sums[piece, 5] = values[start]
        known, total, squares, low, high, origin = 0, 0.0, 0.0, np.inf, -np.inf, sums[piece, 5]
        for pixel in range(start, start + np.uint64(lengths[run])):
            value = values[pixel]
            if value == value:
                known += 1
                total += value - origin
                squares += (value - origin) ** 2
                low, high = value if value < low else low, value if value > high else high
        sums[piece, 0] += known
        sums[piece, 1] += total
        sums[piece, 2] += squares
        sums[piece, 3], sums[piece, 4] = min(sums[piece, 3], low), min(sums[piece, 4], -high)
