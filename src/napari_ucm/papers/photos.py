"""What the rival methods take: one 2D grey or colour photo."""

import operator

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..image.axes import Axes
from ..image.image import Image

Photo = ArrayLike | Image

MOST_PIXELS = 1 << 24  # the rivals keep a graph of all pixels, at up to 300 bytes each


def as_photo(image: Photo) -> Image:
    """A last axis of 3 or 4 is colour."""
    if not isinstance(image, Image):
        layout = Axes.of(np.shape(image))
        check_size(layout.label_shape)
        image = layout.image(np.asanyarray(image))
    check_size(image.shape)
    if image.mask is not None and not image.mask.all():
        raise ValueError("The rival methods need every pixel, but this image has NaN or a mask.")
    return image


def check_size(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"The rival methods work on 2D photos, but this image has shape {shape}.")
    if shape[0] * shape[1] > MOST_PIXELS:
        raise ValueError(
            f"The rival methods take up to {MOST_PIXELS:,} pixels, but this image has shape {shape}. "
            "Crop or reduce it."
        )


def as_count(regions: int) -> int:
    if operator.index(regions) < 1:
        raise ValueError(f"The number of regions must be at least 1, not {regions}.")
    return int(regions)


def intensities(photo: Image) -> Array:
    """The channels, from 0 for black to 255 for white."""
    black, white = photo.levels()
    return (photo.channels - np.float32(black)) * np.float32(255 / (white - black))
