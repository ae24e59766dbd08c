"""The twelve local cues: brightness, two colour channels and texture, each at three scales."""

import itertools
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Array, frozen
from ...image.image import Image, Levels
from . import textons as texture
from .half_discs import add_smoothed, half_disc_gradient, soft_votes
from .taps import ANGLES

CUES = tuple(
    (channel, radius)
    for channel in ("L", "a", "b", "texture")
    for radius in ((3, 5, 10) if channel == "L" else (5, 10, 20))
)
REACH = 2 * 20 + texture.REACH  # the widest disc, its smoothing, and the texton filters
TILE = 640  # pixels along a side, which bounds the working memory
# Most colours in a photo are near grey, so the bins of a and b are narrow there, and widen beyond this.
NEAR_GREY = 0.05
COLOUR_RANGE = (-3.4, 3.65)  # of asinh(a / NEAR_GREY), which holds a and b from -75 to 96
VOTES = {
    # 25 bins smoothed by 2.5 give the same distances as half as many smoothed half as much.
    "L": soft_votes(13, 1.3),
    "a": soft_votes(25, 1.25),
    "b": soft_votes(25, 1.25),
    "texture": frozen(np.eye(texture.TEXTONS, dtype=np.int16)),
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
    for (rows, read_rows, kept_rows), (columns, read_columns, kept_columns) in itertools.product(
        *map(_tiles, image.shape)
    ):
        channels = lab(image.channels[:, read_rows, read_columns], image.colour, levels)
        sums = _tile_sums(channels, textons, weights.astype(np.float32))
        out[:, rows, columns] = np.moveaxis(sums[..., kept_rows, kept_columns], 1, -1)
    return out


def _tiles(side: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis: each tile, what it reads, and where it lies in that."""
    count = -(-side // TILE)
    for start, stop in itertools.pairwise(side * index // count for index in range(count + 1)):
        first = max(start - REACH, 0)
        yield slice(start, stop), slice(first, stop + REACH), slice(start - first, stop - first)


def _tile_sums(channels: Array, textons: Array, weights: Array) -> Array:
    quantised = {
        "L": _quantise(channels[0], 0, 1),
        "a": _quantise(np.arcsinh(channels[1] / NEAR_GREY), *COLOUR_RANGE),
        "b": _quantise(np.arcsinh(channels[2] / NEAR_GREY), *COLOUR_RANGE),
        "texture": texture.texton_map(channels[0], textons),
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
