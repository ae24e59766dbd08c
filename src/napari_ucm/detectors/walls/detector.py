"""Cells that are outlined by bright walls."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...core.threads import map_slabs
from ...hierarchy.contours import Contours
from ...hierarchy.merging.rules import MergeRule
from ...image.image import Image
from ..base import INTERNAL
from ..microscopy import Microscopy, glare_of, mended
from ..network import Network
from .scale_space import FLAT, bending, blur, blur_reach, busiest_tiles, derivatives, noise_level
from .scored_merging import Units, scored_heights

WIDTH = 2.1  # of a wall, for each σ of the ridge filter that responds most
NOISE_POWER = 0.04  # the ridge filter's mean squared response to unit noise, at σ = 1
NARROW_BIAS, VOTE_SHARPNESS = 1.5, 6  # powers: the first favours thin walls, the second the strongest σ
LEVEL = 0.8  # of the probability that a boundary is a wall; at even odds, new tissues are cut too finely


class Brightness(NamedTuple):
    """What the whole image says about its brightness."""

    smoothing: float  # σ, in pixels of the finest axis
    low: float  # of the enhanced image
    high: float
    noise: float  # what is left after smoothing, as a share of that range
    glare: float  # what is brighter is dirt


@dataclass(frozen=True)
class BrightWalls(Microscopy):
    """`scale` is the width of a wall in pixels of the finest axis. Channels are averaged."""

    scale: float | None = field(
        default=None,
        metadata={"help": "The width of a wall, in pixels. Raise it if cells break into pieces."},
    )
    exposure: Brightness | None = field(default=None, metadata=INTERNAL)

    def measured(self, image: Image) -> Self:
        if self.scale and self.exposure:
            return self
        grey = self._grey(image)
        sample = grey.ravel()[:: grey.size // 200_000 | 1]
        if (glare := glare_of(sample)) < np.inf:
            grey = np.where((grey := mended(grey, glare)) > glare, np.median(sample), grey)
        tiles = busiest_tiles(grey, image.spacing, image.mask, side=192, count=4)
        noise = noise_level(tiles)
        width, contrast = measure_walls(tiles, noise, self.scale)
        grain = min(noise / contrast, 4) if contrast else 0
        smoothing = max(0.85, (width / WIDTH) ** 0.75 * (0.35 + 0.3 * math.sqrt(grain)))
        low, high = map(float, np.percentile(_enhanced(tiles, FLAT, width, smoothing), (3, 90)))
        high = high if high > low else low + 1
        left = noise / (2 * math.sqrt(math.pi) * smoothing) / (high - low)
        return replace(self, scale=width, exposure=Brightness(smoothing, low, high, min(left, 1), glare))

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        width, exposure = self._settled()
        margin = 4 if exposure.glare < np.inf else 1  # for the derivatives, and for mending hot pixels
        return tuple((blur_reach(_sigmas(width, exposure.smoothing), spacing) + margin).tolist())

    def units(self, spacing: tuple[float, ...]) -> Units:
        width, exposure = self._settled()
        return Units(width, spacing, exposure.noise)

    def contours(self, image: Image) -> Contours:
        width, (smoothing, low, high, _, glare) = self._settled()

        def strength(planes: slice) -> Array:
            values = _enhanced(mended(self._grey(image, planes), glare), image.spacing, width, smoothing)
            return _squeezed((values - np.float32(low)) / np.float32(high - low))

        halo = self.reach(image.spacing)[0]
        if image.shape[0] < 10 * halo:  # halos would be much of the work; each filter uses all cores itself
            out = strength(slice(None))
        else:
            out = map_slabs(strength, image.shape, halo, np.empty(image.shape, np.float32))
        weigh = partial(scored_heights, _merging(), self.units(image.spacing))
        return Contours(out, merge=MergeRule("cells", weigh, LEVEL))

    def _settled(self) -> tuple[float, Brightness]:
        if self.scale is None or self.exposure is None:
            raise ValueError("Call `adapted` first.")
        return self.scale, self.exposure

    def _grey(self, image: Image, planes: slice = slice(None)) -> Array:
        channels = image.channels[:, planes]
        return channels[0] if len(channels) == 1 else channels.mean(axis=0)


@cache
def _merging() -> Network:
    """The one that training/walls fits."""
    with files(__package__).joinpath("cell_merging.npz").open("rb") as file:
        return Network.from_arrays(np.load(file), "cell_merging")


def measure_walls(tiles: Array, noise: float, width: float | None = None) -> tuple[float, float]:
    """The width at which the tiles look most like bright lines, unless given, and those lines' contrast."""
    sigmas = 2 ** np.arange(0, 4, 0.5) if width is None else np.array([max(width / WIDTH, 1)])
    powers = np.empty(len(sigmas))
    for index, sigma in enumerate(sigmas):
        tiles = blur(tiles, sigma, FLAT, sigmas[index - 1] if index else 0)
        slopes, hessian = derivatives(tiles, FLAT, sigma)
        mean, spread = bending(hessian)
        lines = np.maximum(2 * np.minimum(-mean, spread) - 0.5 * np.hypot(*slopes), 0)  # no blobs, no steps
        powers[index] = np.square(lines, dtype=np.float64).mean()
    if not powers.any():
        return width or WIDTH, 0.0
    powers = np.maximum(powers - NOISE_POWER * (noise / sigmas) ** 2, 0.001 * powers)
    votes = (powers / powers.max() / sigmas**NARROW_BIAS) ** VOTE_SHARPNESS
    contrast = math.sqrt(np.average(powers, weights=votes))
    return width or round(WIDTH * math.exp(np.average(np.log(sigmas), weights=votes)), 2), contrast


def _sigmas(width: float, smoothing: float) -> tuple[float, float, float]:
    """Against noise, of the ridge filter, and of the background."""
    return smoothing, 1.6 * smoothing, 8 * max(width / WIDTH, smoothing)


def _enhanced(grey: Array, spacing: tuple[float, ...], width: float, smoothing: float) -> Array:
    """Smoothed, with ridges raised and part of the background taken away."""
    fine, middle, wide = _sigmas(width, smoothing)
    smooth = blur(grey, fine, spacing)
    smoother = blur(smooth, middle, spacing, fine)
    mean, spread = bending(derivatives(smoother, spacing, middle)[1])
    return smooth + 0.5 * np.maximum(spread - mean, 0) - 0.5 * blur(smoother, wide, spacing, middle)


def _squeezed(values: Array) -> Array:
    """Into 0..1, and still rising at both ends: clipping would flatten the crests."""
    lifted = values + 0.2
    lifted += np.sqrt(lifted * lifted + 0.15**2)
    return lifted / (lifted + 2.5)
