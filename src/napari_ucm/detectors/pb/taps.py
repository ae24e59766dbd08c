"""Filters that do not separate, applied as lists of their taps.

A padded image is treated as one long row, so that a tap is an offset and every loop is vectorised.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import inlined, kernel

ANGLES = np.arange(8) * np.pi / 8  # of the contour's tangent
CHUNK = 1024  # pixels whose sums stay in the first-level cache


class Taps(NamedTuple):
    """Several filters. Filter f has the taps `starts[f]:starts[f + 1]`, a multiple of four."""

    offsets: Array
    weights: Array
    starts: Array

    @classmethod
    def of(cls, filters: Array, stride: int) -> Taps:
        """From (F, rows, columns) weights, with offsets from a filter's corner in rows of `stride` pixels."""
        offsets, weights = [], []
        for weight in filters:
            rows, columns = np.nonzero(weight)
            spare = np.zeros(-len(rows) % 4, int)
            offsets.append(np.concatenate([rows * stride + columns, spare]))
            weights.append(np.concatenate([weight[rows, columns], spare]))
        starts = np.cumsum([0, *map(len, offsets)])
        return cls(
            np.concatenate(offsets).astype(np.uint64), np.concatenate(weights).astype(filters.dtype), starts
        )


def oriented_grid(radius: int) -> tuple[Array, Array]:
    """For each angle and each pixel of a square: its position along the contour, and across it."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    cos, sin = np.cos(ANGLES)[:, None, None], np.sin(ANGLES)[:, None, None]
    return (x * cos + y * sin).round(9), (y * cos - x * sin).round(9)


def apply_filters(plane: Array, filters: Array) -> Array:
    """Correlate a plane with (F, side, side) float32 filters, giving (F, H, W). Edges are mirrored."""
    padded = np.pad(plane, filters.shape[1] // 2, "symmetric")
    (height, width), stride = plane.shape, padded.shape[1]
    out = np.zeros((len(filters), height * stride), np.float32)
    _apply(padded.reshape(-1), Taps.of(filters, stride), (height - 1) * stride + width, out)
    return out.reshape(-1, height, stride)[..., :width]


@inlined
def add_taps(source: Array, start: int, taps: Taps, index: int, out: Array) -> None:
    """Add filter `index` to `out`, for the pixels from `start` on."""
    offsets, weights, first = taps.offsets, taps.weights, np.uint64(start)
    for tap in range(taps.starts[index], taps.starts[index + 1], 4):
        a, b = first + offsets[tap], first + offsets[tap + 1]
        c, d = first + offsets[tap + 2], first + offsets[tap + 3]
        wa, wb, wc, wd = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
        for i in range(np.uint64(len(out))):
            out[i] += (wa * source[a + i] + wb * source[b + i]) + (wc * source[c + i] + wd * source[d + i])


@kernel
def _apply(source: Array, taps: Taps, length: int, out: Array) -> None:
    for start in range(0, length, CHUNK):
        for index in range(len(out)):
            add_taps(source, start, taps, index, out[index, start : min(start + CHUNK, length)])
