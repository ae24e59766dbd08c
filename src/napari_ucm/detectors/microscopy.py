"""What the microscopy detectors do first: take away what is no part of the specimen.

They measure their own scale and exposure, which a padded border or one hot pixel would throw off.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import ndimage

from ..hierarchy.basics.arrays import Array, frozen
from ..hierarchy.contours import Contours
from ..hierarchy.images.image import Image, Levels, filled_in, limits_of
from .base import Detector

PADDED_RIM = 0.1  # the least share of the image's outermost pixels that padding covers
PADDING_GAP = 0.05  # of the range of the rest; padding that is nearer to it does no harm


class Cleaned(Image):
    """Has been through `Microscopy.cleaned`."""


@dataclass(frozen=True)
class Microscopy(Detector):
    """`padding` lists the values that pad the image, as after registration. All are clipped to `limits`."""

    padding: tuple[float, ...] | None = field(default=None, kw_only=True)
    limits: Levels | None = field(default=None, kw_only=True)

    @abstractmethod
    def measured(self, image: Image) -> Self:
        """`adapted`, for a cleaned image."""

    @property
    def takes_planes(self) -> bool:
        return True

    def adapted(self, image: Image) -> Self:
        detector, image = self.cleaned(self._without_flat_axis(image))
        return detector.measured(image)

    def __call__(self, image: Image) -> Contours:
        detector, clean = self.cleaned(self._without_flat_axis(image))
        found = Detector.__call__(detector, clean)
        mask = None if found.mask is None else found.mask.reshape(image.shape)
        return replace(found, strength=found.strength.reshape(image.shape), mask=mask, spacing=image.spacing)

    def cleaned(self, image: Image) -> tuple[Self, Image]:
        """Padding leaves the mask, and nothing outside the mask keeps a value of its own."""
        if isinstance(image, Cleaned):
            return self, image
        padding = padding_values(image) if self.padding is None else tuple(self.padding)
        channels, mask = image.channels, image.mask
        for value in padding:
            mask = ~_margin(image, value) & (True if mask is None else mask)
        if mask is not None and mask.any() and not mask.all():
            channels = filled_in(channels, ~mask)
        low, high = self.limits or limits_of(channels)
        if channels.min() < low or channels.max() > high:
            channels = frozen(channels.clip(low, high))
        settled = replace(self, padding=padding, limits=(low, high))
        return settled, Cleaned(channels, image.spacing, image.colour, mask)

    def _without_flat_axis(self, image: Image) -> Image:
        """A stack of one plane is that plane."""
        if image.ndim == 2 or 1 not in image.shape or not self.takes_planes:
            return image
        axis = image.shape.index(1)
        mask = None if image.mask is None else image.mask.squeeze(axis)
        spacing = image.spacing[:axis] + image.spacing[axis + 1 :]
        return Image(image.channels.squeeze(axis + 1), spacing, image.colour, mask)


def padding_values(image: Image) -> tuple[float, ...]:
    """Padding reaches the image's edge, has one value that lies apart from all others, and surrounds a
    single field of view, which is a box or most of the image. A flat background around objects is none."""
    first = image.channels[0]
    rim = np.concatenate([first.take([0, -1], axis).ravel() for axis in range(image.ndim)])
    for value in (rim.min(), rim.max()):
        if np.mean(rim == value) < PADDED_RIM or not (inside := ~_margin(image, value)).any():
            continue
        low, high = np.percentile(first[inside][:: 1 + first.size // 2**20], (1, 99))
        if not 0 < PADDING_GAP * (high - low) < max(low - value, value - high):
            continue
        parts = ndimage.label(inside)[0]
        sizes = np.bincount(parts.ravel())[1:]
        box = inside[ndimage.find_objects(parts)[sizes.argmax()]]
        if sizes.max() > 0.9 * sizes.sum() and (inside.mean() > 0.5 or box.mean() > 0.95):
            return (float(value),)
    return ()


def _margin(image: Image, value: float) -> Array:
    """The areas of this value that reach the image's edge."""
    parts, count = ndimage.label((image.channels == value).all(axis=0))
    reaches = np.zeros(count + 1, bool)
    for axis in range(image.ndim):
        reaches[parts.take([0, -1], axis)] = True
    reaches[0] = False
    return reaches[parts]
