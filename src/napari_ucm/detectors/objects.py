"""Nuclei or particles on a background, which becomes label 0."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import RULES
from ..image.filters import pixel_sigmas
from ..image.image import Image
from .microscopy import Microscopy
from .network import shipped_network, sigmoid
from .object_features import Exposure, describe, features_reach, in_window, measure_objects, usual_range
from .scale_space import blur, busiest_tiles, in_slabs, noise_level

LIKELY = 0.42  # a pixel's probability of lying in an object
SMALLEST = 0.2  # of a diameter: the width of the least object, and of the least hole
LEVEL = 0.12


@dataclass(frozen=True)
class Objects(Microscopy):
    """`scale` is a typical diameter in pixels of the finest axis. `bright` is False for dark objects.

    Channels are averaged. Touching objects are split where they narrow or dim, by the depth rule.
    """

    scale: float | None = None
    bright: bool | None = None
    exposure: Exposure | None = None

    scale_help: ClassVar[str] = "The diameter of a typical object, in pixels."

    def measured(self, image: Image) -> Self:
        if self.scale and self.exposure and self.bright is not None:
            return self
        tiles = _usual_tiles(image)
        noise = noise_level(tiles)
        powers, diameters = measure_objects(tiles, noise)
        bright = bool(powers[0] >= powers[1]) if self.bright is None else self.bright
        diameter = self.scale or round(float(diameters[0 if bright else 1]), 1)
        exposure = Exposure.of(tiles if bright else -tiles, noise, diameter)
        return replace(self, scale=diameter, bright=bright, exposure=exposure)

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        diameter, exposure = self._settled()
        splitting = np.array(pixel_sigmas(3 * diameter, spacing)).astype(int) + 3
        return tuple((features_reach(spacing, diameter, exposure.smoothing) + splitting).tolist())

    def features(self, image: Image, planes: slice = slice(None)) -> tuple[Array, Array]:
        grey = image.channels[:, planes].mean(axis=0)
        return describe(grey if self.bright else -grey, image.spacing, *self._settled())

    def contours(self, image: Image) -> Contours:
        diameter, exposure = self._settled()
        if not exposure.typical:
            return Contours(np.zeros(image.shape, np.float32), mask=np.zeros(image.shape, bool))

        def inside_and_central(planes: slice) -> Array:
            candidates, features = self.features(image, planes)
            maps = np.zeros((2, *candidates.shape), np.float32)
            maps[:, candidates] = sigmoid(shipped_network("object_pixels")(features))
            return maps

        halo = features_reach(image.spacing, diameter, exposure.smoothing)[0]
        maps = in_slabs(inside_and_central, image.shape, halo, np.empty((2, *image.shape), np.float32))
        return split_objects(maps, image.spacing, diameter)

    def _settled(self) -> tuple[float, Exposure]:
        if self.scale is None or self.exposure is None:
            raise ValueError("Call `adapted` first.")
        return self.scale, self.exposure


def _usual_tiles(image: Image) -> Array:
    """A few objects that outshine all others would draw the tiles, the size and the exposure to them."""
    grey = image.channels.mean(axis=0)
    for _ in range(3):
        tiles = busiest_tiles(grey, image.spacing, image.mask, side=384, count=4)
        if (usual := usual_range(tiles)) is None:
            break
        grey = grey.clip(*usual)
    return tiles


def split_objects(maps: Array, spacing: tuple[float, ...], diameter: float) -> Contours:
    """From how likely each pixel is to lie in an object, and how near it seems to that object's middle."""
    inside, central = blur(maps, 0.05 * diameter, spacing)
    smallest = np.prod(pixel_sigmas(SMALLEST * diameter, spacing)) * np.pi / (2 * len(spacing))
    mask = (inside > LIKELY) & (in_window(ndimage.maximum_filter, central, diameter, spacing) > 0.5)
    mask = _without_specks(~_without_specks(~mask, smallest), smallest)
    depth = np.full(mask.shape, diameter, np.float32)
    if not mask.all():
        np.minimum(ndimage.distance_transform_edt(mask, np.divide(spacing, min(spacing))), depth, out=depth)
    depth = blur(depth, max(0.7, 0.08 * diameter), spacing)
    depth /= np.maximum(in_window(ndimage.maximum_filter, depth, 2 * diameter, spacing), 1)
    strength = np.clip(1 - (depth + central) / 2, 0, 1)
    return Contours(strength, mask=mask, merge=RULES["depth"]._replace(level=LEVEL), min_size=int(smallest))


def _without_specks(mask: Array, smallest: float) -> Array:
    parts = ndimage.label(mask)[0]
    return mask & (np.bincount(parts.ravel()) >= smallest)[parts]
