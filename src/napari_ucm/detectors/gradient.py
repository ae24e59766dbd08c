"""The Gaussian gradient of any number of channels, with colour in Lab."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ..core.arrays import Array
from ..core.threads import map_slabs
from ..hierarchy.contours import Contours
from ..hierarchy.merging.dendrogram import Dendrogram
from ..hierarchy.merging.rules import RULES, MergeRule, otsu_level
from ..image.filters import gaussian, gaussian_radius, gradient, outer_products, pixel_sigmas
from ..image.image import Image, Levels, limits_of
from .base import INTERNAL, Detector

PHOTO_LEVEL = 0.4  # gives the best covering on training photos


@dataclass(frozen=True)
class Gradient(Detector):
    """`scale` is the Gaussian's σ in pixels of the finest axis. `levels` are black and white."""

    scale: float = field(
        default=1.5, metadata={"help": "The blur before the gradient, in pixels. Raise it for noisy images."}
    )
    levels: Levels | None = field(default=None, metadata=INTERNAL)
    gain: float = field(default=1.0, metadata=INTERNAL)

    def adapted(self, image: Image) -> Self:
        """Steps are measured in the image's own range. Exposure only scales the result, so no cut moves."""
        if self.levels:
            return self
        (black, white), (low, high) = image.levels(), limits_of(image.channels)
        low = min(low, 0) if image.colour else low
        share = min((high - low) / (white - black), 1)
        if share == 0:
            return replace(self, levels=(black, white))
        return replace(self, levels=(low, high), gain=1.25 * share / (share + 0.25))

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        return tuple(gaussian_radius(sigma) + 1 for sigma in pixel_sigmas(self.scale, spacing))

    def slopes(self, image: Image, planes: slice = slice(None)) -> list[Array]:
        """For each axis, (C, *space): the height of the step that would be this steep."""
        channels = image.perceptual(self.levels or image.levels(), planes)
        smooth = gaussian(channels, pixel_sigmas(self.scale, image.spacing))
        return gradient(smooth, image.spacing, gain=math.sqrt(2 * math.pi * (self.scale**2 + 1 / 3)))

    def contours(self, image: Image) -> Contours:
        def strength_and_tensor(planes: slice) -> Array:
            slopes = self.slopes(image, planes)
            return np.concatenate([steepness(slopes, self.gain)[None], outer_products(slopes).sum(axis=1)])

        out = np.empty((3 * image.ndim - 2, *image.shape), np.float32)
        map_slabs(strength_and_tensor, image.shape, self.reach(image.spacing)[0], out)
        return Contours(out[0], tensor=out[1:], merge=merging(image, self.gain))


def merging(image: Image, gain: float) -> MergeRule:
    """A colour photo's texture would draw Otsu's threshold down to hundreds of regions."""
    return RULES["mean"]._replace(level=partial(_photo_level, gain)) if image.colour else RULES["mean"]


def _photo_level(gain: float, dendrogram: Dendrogram) -> float:
    least = min(gain * PHOTO_LEVEL, 0.6 * float(dendrogram.heights.max(initial=0)))
    return max(otsu_level(dendrogram), least)


def steepness(slopes: list[Array], gain: float = 1) -> Array:
    """Over all axes and channels, from 0 to 1."""
    return bounded(np.sqrt(sum(np.square(slope).sum(axis=0) for slope in slopes)), gain)


def bounded(step: Array, gain: float = 1) -> Array:
    """Into 0..1: a step from black to white is 0.8, and stronger colour steps still differ."""
    return np.float32(gain) * step / (step + np.float32(0.25))
