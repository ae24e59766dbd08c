"""What the microscopy detectors do first: take away what is no part of the specimen.

They measure their own scale and exposure, which a padded border or one hot pixel would throw off.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, frozen, rim_of
from ..hierarchy.contours import Contours
from ..image.image import Image, Levels, filled_in, limits_of
from .base import INTERNAL, Detector

PADDED_RIM = 0.1  # the least share of the image's outermost pixels that padding covers
PADDING_GAP = 0.05  # of the range of the rest; padding that is nearer to it does no harm
MOST_ENTRIES = 1.15  # into a field of view, by the average line that meets it
MOST_DIRT, GAP = 0.03, 1.5  # a share of the pixels, and a ratio of brightness
LEAST_FIELD = 128**2  # pixels; a smaller box amid padding may be an object


@dataclass(frozen=True, eq=False, repr=False)
class Cleaned(Image):
    """An image without these values of padding, and clipped to these limits."""

    padding: tuple[float, ...] = ()
    limits: Levels | None = None


@dataclass(frozen=True)
class Microscopy(Detector):
    """`padding` lists the values that pad the image, as after registration. All are clipped to `limits`."""

    padding: tuple[float, ...] | None = field(default=None, kw_only=True, metadata=INTERNAL)
    limits: Levels | None = field(default=None, kw_only=True, metadata=INTERNAL)

    @abstractmethod
    def measured(self, image: Image) -> Self:
        """`adapted`, for a cleaned image."""

    def padding_of(self, image: Image) -> tuple[float, ...]:
        return any_padding(image)

    @property
    def takes_planes(self) -> bool:
        return True

    def surveyed(self, overview: Image) -> Self:
        if self.padding is not None:
            return self
        return replace(self, padding=self.padding_of(without_flat_axis(overview)))

    def adapted(self, image: Image) -> Self:
        clean = self._cleaned(image)
        return replace(self, padding=clean.padding, limits=clean.limits).measured(clean)

    def __call__(self, image: Image) -> Contours:
        found = super().__call__(self._cleaned(image))
        maps: dict[str, Any] = {
            name: values.reshape(image.shape)
            for name in ("strength", "relief", "mask")
            if (values := getattr(found, name)) is not None
        }
        return replace(found, **maps, spacing=image.spacing)

    def _cleaned(self, image: Image) -> Cleaned:
        if isinstance(image, Cleaned):
            return image
        image = without_flat_axis(image) if self.takes_planes else image
        return cleaned(image, self.padding_of(image) if self.padding is None else self.padding, self.limits)


def cleaned(image: Image, padding: Sequence[float] | None = None, limits: Levels | None = None) -> Cleaned:
    """Padding leaves the mask, and nothing outside the mask keeps a value of its own."""
    padding = any_padding(image) if padding is None else tuple(np.ravel(padding).tolist())
    channels, mask = image.channels, image.mask
    for value in padding:
        mask = ~_margin(image, value) & (True if mask is None else mask)
    if mask is not None and mask.any() and not mask.all():
        channels = filled_in(channels, ~mask)
    low, high = limits or limits_of(channels)
    if channels.min() < low or channels.max() > high:
        channels = frozen(channels.clip(low, high))
    return Cleaned(channels, image.spacing, image.colour, mask, padding, (low, high), corner=image.corner)


def glare_of(values: Array) -> float:
    """The middle of a wide gap below the few brightest values, or infinity. A cell's rim leaves no gap."""
    ranked = np.sort(values)
    ranked -= (least := ranked[len(ranked) // 100])
    top = ranked[int(len(ranked) * (1 - MOST_DIRT)) :]
    gaps = np.flatnonzero((top[1:] > GAP * top[:-1]) & (top[:-1] > 0))
    # Between a few photon counts, every step is such a gap.
    if len(gaps) == 0 or len(np.unique(ranked[ranked <= top[gaps[0]]])) < 8:
        return np.inf
    return float(least + top[gaps[0] : gaps[0] + 2].mean())


def mended(values: Array, glare: Array | float) -> Array:
    """With hot pixels, rows and columns at the level of their surroundings. Wider specks stay."""
    if not (hot := values > glare).any():
        return values
    return np.where(hot, ndimage.grey_opening(values, (*[1] * (values.ndim - 2), 4, 4)), values)


def without_flat_axis(image: Image) -> Image:
    """A stack of one plane is that plane."""
    if image.ndim == 2 or 1 not in image.shape:
        return image
    axis = image.shape.index(1)
    mask = None if image.mask is None else image.mask.squeeze(axis)
    spacing = image.spacing[:axis] + image.spacing[axis + 1 :]
    corner = image.corner and image.corner[:axis] + image.corner[axis + 1 :]
    return Image(image.channels.squeeze(axis + 1), spacing, image.colour, mask, corner=corner)


def any_padding(image: Image) -> tuple[float, ...]:
    return padding_values(image) or _frame_values(image)


def _frame_values(image: Image) -> tuple[float, ...]:
    """Whole rows or columns of the least value are padding, however near the background is to that value."""
    rim = rim_of(image.channels[0])
    value = rim.min()
    if np.mean(rim == value) < PADDED_RIM or not (inside := (image.channels != value).any(axis=0)).any():
        return ()
    box = inside[ndimage.find_objects(inside.view(np.uint8))[0]]
    framed = min(inside.size / 2, LEAST_FIELD) <= box.size < inside.size
    return (float(value),) if framed and min(rim_of(box).mean(), box.mean()) > 0.95 else ()


def padding_values(image: Image) -> tuple[float, ...]:
    """Padding reaches the image's edge, has one value far from all others, and borders a field of view."""
    first = image.channels[0]
    rim = rim_of(first)
    for value in (rim.min(), rim.max()):
        if np.mean(rim == value) < PADDED_RIM or not (inside := ~_margin(image, value)).any():
            continue
        low, high = np.percentile(first[inside][:: 1 + first.size // 2**20], (1, 99))
        if 0 < PADDING_GAP * (high - low) < max(low - value, value - high) and _is_field_of_view(inside):
            return (float(value),)
    return ()


def _is_field_of_view(inside: Array) -> bool:
    """And not objects on a flat background, or what a threshold has left of a specimen."""
    for axis in range(inside.ndim):
        entries = np.count_nonzero(np.diff(inside, axis=axis, prepend=False, append=False)) / 2
        if entries > MOST_ENTRIES * np.count_nonzero(inside.any(axis)):
            return False
    box = inside[ndimage.find_objects(inside.view(np.uint8))[0]]
    fills_most, spans_image = inside.mean() > 0.5, np.divide(box.shape, inside.shape).max() > 0.97
    if box.mean() > 0.95:
        return bool(fills_most or box.size >= LEAST_FIELD)
    return bool(fills_most and spans_image)


def _margin(image: Image, value: float) -> Array:
    """The areas of this value that reach the image's edge."""
    parts, count = ndimage.label((image.channels == value).all(axis=0))
    reaches = np.zeros(count + 1, bool)
    reaches[rim_of(parts)] = True
    reaches[0] = False
    return reaches[parts]
