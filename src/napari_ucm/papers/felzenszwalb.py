"""Felzenszwalb and Huttenlocher's graph-based segmentation, from scikit-image."""

import math

import numpy as np

from ..core.arrays import Array
from .photos import Photo, as_count, as_photo, intensities

SEARCH_STEPS = 8


def felzenszwalb(image: Photo, scale: float = 300, sigma: float = 0.8, min_size: int | None = None) -> Array:
    """Labels from 1. A larger `scale`, the paper's k, gives larger regions. `min_size` defaults to it."""
    from skimage import segmentation

    if not 0 < scale < np.inf:
        raise ValueError(f"The scale must be above 0, not {scale}.")
    channels = intensities(as_photo(image)).astype(np.float64) / 255
    if len(channels) != 3:  # so that a grey photo gives the same, however it was saved
        channels = np.repeat(channels.mean(axis=0, keepdims=True), 3, axis=0)
    least = round(scale) if min_size is None else min_size
    return segmentation.felzenszwalb(np.moveaxis(channels, 0, -1), scale, sigma, least).astype(np.int32) + 1


def felzenszwalb_regions(image: Photo, regions: int) -> Array:
    """The result nearest to this many regions, from a search over the scale."""
    photo, regions = as_photo(image), as_count(regions)
    low, high = 0.01, 2.0 * math.prod(photo.shape)
    scale, best = high / (40 * regions), None
    for _ in range(SEARCH_STEPS):
        labels = felzenszwalb(photo, scale)
        found = int(labels.max())
        if best is None or abs(found - regions) < abs(best.max() - regions):
            best = labels
        if found == regions:
            break
        low, high = (scale, high) if found > regions else (low, scale)
        guess = scale * found / regions  # the count falls about as fast as the scale grows
        scale = guess if low < guess < high else math.sqrt(low * high)
    return np.asarray(best)
