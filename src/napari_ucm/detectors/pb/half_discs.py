"""The oriented gradient of histograms: the χ² distance between the two halves of a disc.

For each bin, a running sum along the rows turns a half disc into one tap for each of its rows. The
sums are 16-bit integers, which may wrap: their differences are still exact.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...core.arrays import Array, frozen
from ...core.jit import kernel
from ...core.threads import map_spans, parallel_map
from .taps import ANGLES, CHUNK, Taps, add_taps, apply_filters, oriented_grid

MOST_VOTES = 52  # that a pixel gives one bin, so that half a disc of radius 20 fits 16 bits with a sign
BAND = 20_000  # pixels whose distances at all angles stay in a core's own cache


def soft_votes(bins: int, sigma: float) -> Array:
    """(bins, 256): what each of 256 levels gives each bin of a histogram smoothed by `sigma` bins."""
    distances = np.arange(bins)[:, None] + 0.5 - (np.arange(256) + 0.5) * bins / 256
    shares = np.exp(-0.5 * (distances / sigma) ** 2)
    shares /= shares.sum(axis=0)
    return frozen(np.rint(shares * MOST_VOTES / shares.max()).astype(np.int16))


def half_disc_gradient(levels: Array, votes: Array, radius: int) -> Array:
    """(8, H, W) distances from 0 to 1, for uint8 `levels` that give `votes[bin, level]` to each bin.

    Every level must have the same number of votes. Pixels on the dividing line count half for each side.
    """
    padded = np.pad(levels, radius, "symmetric")
    (height, width), stride = levels.shape, padded.shape[1]
    filters, area = _running_sum_filters(radius)
    taps, gain = Taps.of(filters, stride), np.float32(1 / (area * votes.sum(axis=0).mean()))
    out = np.zeros((len(ANGLES), height * stride), np.float32)

    def band(start: int, stop: int) -> None:
        rows = padded[start : stop + 2 * radius].reshape(-1)
        used = np.flatnonzero(votes[:, rows.min() : int(rows.max()) + 1].any(axis=1))
        _add_chi_squared(rows, votes[used], taps, gain, start * stride, (stop - 1) * stride + width, out)

    map_spans(band, height, stride, max(BAND, 2 * radius * stride))
    return out.reshape(-1, height, stride)[..., :width]


@cache
def _running_sum_filters(radius: int) -> tuple[Array, int]:
    """Filters on running sums, and the disc's area.

    One half less the other is the filter of that angle plus the rim, which all angles share. The
    last two filters are the rim, and the whole disc.
    """
    along, across = oriented_grid(radius)
    disc = (np.hypot(along[0], across[0]) <= radius).astype(int)
    steps = -np.diff(np.concatenate([np.sign(across) * disc, [disc]]), prepend=0, append=0)
    rim = np.abs(steps[-1])
    # From the left of a row to its right, every angle but 0 crosses from the positive side to the negative.
    return np.concatenate([steps[:-1] + rim, [-rim, steps[-1]]]).astype(np.int16), int(disc.sum())


@kernel
def _add_chi_squared(
    levels: Array, votes: Array, taps: Taps, gain: np.float32, first: int, last: int, out: Array
) -> None:
    running, inverse = np.zeros(len(levels) + 1, np.int16), np.empty(CHUNK, np.float32)
    sums, angles = np.empty((3, CHUNK), np.int16), len(out)
    for vote in votes:
        total = 0
        for i in range(len(levels)):
            total += vote[levels[i]]
            running[i + 1] = total
        for start in range(0, last - first, CHUNK):
            count = min(CHUNK, last - first - start)
            disc, rim, difference = sums[0, :count], sums[1, :count], sums[2, :count]
            for i in range(count):
                disc[i], rim[i] = 0, 0
            add_taps(running, start, taps, angles + 1, disc)
            add_taps(running, start, taps, angles, rim)
            for i in range(count):
                inverse[i] = gain / max(np.float32(np.uint16(disc[i])), np.float32(1))
            for angle in range(angles):
                for i in range(count):
                    difference[i] = rim[i]
                add_taps(running, start, taps, angle, difference)
                target = out[angle, first + start : first + start + count]
                for i in range(count):
                    target[i] += np.float32(difference[i]) * np.float32(difference[i]) * inverse[i]


def add_smoothed(gradients: Sequence[Array], weights: Array, radius: int, out: Array) -> None:
    """Add a weighted sum, smoothed by a parabola across the contour, which joins a thin line's two peaks."""
    filters = _savitzky_golay(radius)

    def add(angle: int) -> None:
        mixed = sum(weight * gradient[angle] for gradient, weight in zip(gradients, weights, strict=True))
        out[angle] += apply_filters(np.asarray(mixed), filters[angle : angle + 1])[0]

    parallel_map(add, range(len(ANGLES)))


@cache
def _savitzky_golay(radius: int) -> Array:
    """The fit's value at the centre of an ellipse that reaches `radius` across, and a quarter of it along."""
    along, across = oriented_grid(radius)
    filters = np.zeros(along.shape, np.float32)
    for angle, inside in enumerate(np.hypot(along / max(radius / 4, 1.5), across / radius) <= 1):
        filters[angle, inside] = np.linalg.pinv(np.vander(across[angle, inside], 3))[-1]
    return filters
