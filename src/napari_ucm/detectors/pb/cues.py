"""The twelve local cues: brightness, two colour channels and texture, each at three scales.

For each bin, a running sum along the rows turns a half disc into one tap for each of its rows. The
sums are 16-bit integers, which may wrap: their differences are still exact.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from ...core.arrays import Array, frozen
from ...core.grid import Grid, grown, within
from ...core.jit import kernel
from ...core.threads import map_slabs, map_spans, parallel_map
from ...image.image import Image, Levels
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


TEXTONS = 32
SIGMAS = (2.0, 2 * math.sqrt(2))
ELONGATION = 3
TEXTON_REACH = math.ceil(3 * max(SIGMAS))
ALIKE = 0.002  # half a grey level; nearer textons would split rounding errors into false contours
SAMPLES, ROUNDS = 4096, 10  # of k-means


@cache
def filter_bank() -> Array:
    """At each σ, eight even and eight odd filters and a centre-surround one, with mean 0 and L1 norm 1."""
    from scipy.special import dawsn

    along, across = oriented_grid(TEXTON_REACH)
    filters = []
    for sigma in SIGMAS:
        u = across * ELONGATION / (sigma * math.sqrt(2))
        length = np.exp(-0.5 * (along / sigma) ** 2)
        filters += list(length * (2 * u**2 - 1) * np.exp(-(u**2)))  # a Gaussian's second derivative
        filters += list(length * ((2 * u**2 - 1) * dawsn(u) - u))  # its Hilbert transform
        squared = (along[0] ** 2 + across[0] ** 2) / (2 * sigma**2)
        filters.append(np.exp(-squared) - 2 * np.exp(-2 * squared))
    bank = np.array(filters)
    for weights in bank:
        kept = np.abs(weights) > 0.02 * np.abs(weights).max()  # the rest is most taps, and little weight
        weights[:] = np.where(kept, weights - weights[kept].mean(), 0)
        weights /= np.abs(weights).sum()
    return frozen(bank.astype(np.float32))


def sample_patches(channels: Array) -> Array:
    """(C, SAMPLES, patch pixels), from the same places for every image of this shape."""
    places = np.random.default_rng(0).random((2, SAMPLES, 1))
    rows, columns = (
        np.pad(np.arange(side), TEXTON_REACH, "symmetric")[
            (place * side).astype(int) + np.arange(2 * TEXTON_REACH + 1)
        ]
        for place, side in zip(places, channels.shape[1:], strict=True)
    )
    pixels = rows[:, :, None] * channels.shape[2] + columns[:, None, :]
    return channels.reshape(len(channels), -1).take(pixels.reshape(SAMPLES, -1), axis=1)


def find_textons(patches: Array) -> Array:
    """(TEXTONS, filters): k-means on the responses to (SAMPLES, patch pixels) grey patches."""
    bank = filter_bank()
    responses = np.einsum("fp,sp->fs", bank.reshape(len(bank), -1), patches, order="C")
    textons = responses[:, :TEXTONS].T.copy()
    for _ in range(ROUNDS):
        nearest = _nearest(responses, textons)
        counts = np.bincount(nearest, minlength=TEXTONS)
        sums = np.stack([np.bincount(nearest, response, TEXTONS) for response in responses], axis=1)
        textons[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    for index in range(1, TEXTONS):
        alike = np.linalg.norm(textons[:index] - textons[index], axis=1) < ALIKE
        if alike.any():
            textons[index] = textons[alike.argmax()]  # of equals, only the first is ever chosen
    return textons


def texton_map(grey: Array, textons: Array) -> Array:
    """The nearest texton to each pixel's responses, as uint8."""

    def nearest(rows: slice) -> Array:
        responses = apply_filters(grey[rows], filter_bank())
        return _nearest(responses.reshape(len(responses), -1), textons).reshape(responses.shape[1:])

    return map_slabs(nearest, grey.shape, TEXTON_REACH, np.empty(grey.shape, np.uint8))


@kernel
def _nearest(responses: Array, textons: Array) -> Array:
    nearest = np.zeros(responses.shape[1], np.uint8)
    distances, least = np.empty(CHUNK // 4, np.float32), np.empty(CHUNK // 4, np.float32)
    for start in range(0, len(nearest), len(least)):
        chosen = nearest[start : start + len(least)]
        least[:] = np.inf
        for texton in range(len(textons)):
            distances[:] = 0
            for index in range(len(responses)):
                response, typical = responses[index, start:], textons[texton, index]
                for i in range(len(chosen)):
                    distances[i] += (response[i] - typical) * (response[i] - typical)
            for i in range(len(chosen)):
                chosen[i] = texton if distances[i] < least[i] else chosen[i]
                least[i] = min(least[i], distances[i])
    return nearest


CUES = tuple(
    (channel, radius)
    for channel in ("L", "a", "b", "texture")
    for radius in ((3, 5, 10) if channel == "L" else (5, 10, 20))
)
REACH = 2 * 20 + TEXTON_REACH  # the widest disc, its smoothing, and the texton filters
TILE = 640  # pixels along a side, which bounds the working memory
# Most colours in a photo are near grey, so the bins of a and b are narrow there, and widen beyond this.
NEAR_GREY = 0.05
COLOUR_RANGE = (-3.4, 3.65)  # of asinh(a / NEAR_GREY), which holds a and b from -75 to 96
VOTES = {
    # 25 bins smoothed by 2.5 give the same distances as half as many smoothed half as much.
    "L": soft_votes(13, 1.3),
    "a": soft_votes(25, 1.25),
    "b": soft_votes(25, 1.25),
    "texture": frozen(np.eye(TEXTONS, dtype=np.int16)),
}


def is_coloured(image: Image) -> bool:
    """False also for a grey photo that was saved as RGB."""
    return image.colour and not all(np.array_equal(image.channels[0], other) for other in image.channels[1:])


def lab(channels: Array, colour: bool, levels: Levels) -> Array:
    """Lab over 100. Channels that are not a colour are averaged, and taken as an sRGB grey."""
    rgb = channels if colour else np.repeat(channels.mean(axis=0, keepdims=True), 3, axis=0)
    return Image(rgb, (1.0, 1.0), colour=True).perceptual(levels)


def weighted_cues(image: Image, levels: Levels, textons: Array, weights: Array) -> Array:
    """(N, H, W, 8): the sum of the cues at each angle, under each of (N, 12) sets of weights."""
    out = np.empty((len(weights), *image.shape, len(ANGLES)), np.float32)
    for tile in Grid.even(image.shape, TILE).boxes():
        outer = grown(tile, REACH, image.shape)
        channels = lab(image.channels[:, *outer], image.colour, levels)
        sums = _tile_sums(channels, textons, weights.astype(np.float32))
        out[:, *tile] = np.moveaxis(sums[:, :, *within(tile, outer)], 1, -1)
    return out


def _tile_sums(channels: Array, textons: Array, weights: Array) -> Array:
    quantised = {
        "L": _quantise(channels[0], 0, 1),
        "a": _quantise(np.arcsinh(channels[1] / NEAR_GREY), *COLOUR_RANGE),
        "b": _quantise(np.arcsinh(channels[2] / NEAR_GREY), *COLOUR_RANGE),
        "texture": texton_map(channels[0], textons),
    }
    sums = np.zeros((len(weights), len(ANGLES), *channels.shape[1:]), np.float32)
    for radius in sorted({radius for _, radius in CUES}):
        cues = [index for index, cue in enumerate(CUES) if cue[1] == radius and weights[:, index].any()]
        gradients = [half_disc_gradient(quantised[CUES[i][0]], VOTES[CUES[i][0]], radius) for i in cues]
        # Smoothing is linear, so the cues of one radius are smoothed together.
        for total, shares in zip(sums, weights[:, cues], strict=True):
            if shares.any():
                add_smoothed(gradients, shares, radius, total)
    return sums


def _quantise(channel: Array, low: float, high: float) -> Array:
    return np.clip((channel - low) * (256 / (high - low)), 0, 255).astype(np.uint8)
