"""From a user's labels, complete or not, to what each pixel teaches."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...metrics.looks import role_of_zero

THINNEST = 1.6  # pixels from the middle of a gap to its sides: a gap this narrow is always a boundary


class Teaching(NamedTuple):
    regions: Array  # from 1, with 0 for unlabelled
    boundary: Array
    background: Array

    @property
    def known(self) -> Array:
        return self.boundary | (self.regions > 0)

    @classmethod
    def of(cls, truth: Array, ignored: Array, spacing: tuple[float, ...]) -> "Teaching":
        """A boundary is where two labels touch, or a thin ignored gap between two."""
        from skimage.measure import label

        ids = np.unique(truth, return_inverse=True)[1].reshape(truth.shape) + 1
        ids[ignored] = 0
        regions = label(ids).astype(np.int32)
        steps = np.divide(spacing, min(spacing))
        boundary = _touching(ids)
        if ignored.any() and not ignored.all():
            boundary |= ignored & _thin_gaps(ids, regions, steps)
        return cls(regions, boundary, (truth == 0) & ~ignored)


def walls_as_gaps(truth: Array, ignore: int) -> Array:
    """A mask of classes, such as 1 for walls and 2 for cells, as a label for each cell with gaps between."""
    from skimage.measure import label

    values = np.unique(truth)
    for wall in values if len(values) <= 3 else ():
        cells = label((truth != wall) & (truth != ignore), connectivity=1)
        shown = np.where(truth == ignore, cells.max() + 1, cells) * (truth != wall)
        if cells.max() > 2 and role_of_zero(shown) == "membranes":
            return np.where(cells > 0, cells + abs(ignore), ignore)
    return truth


def typical_width(teachings: list[Teaching], spacings: list[tuple[float, ...]]) -> float:
    """Of a labelled region, in pixels of the finest axis."""
    widths = []
    for teaching, spacing in zip(teachings, spacings, strict=True):
        sizes = np.bincount(teaching.regions[~teaching.background])[1:]
        widths.append((sizes[sizes > 0] * math.prod(spacing)) ** (1 / len(spacing)) / min(spacing))
    return _weighted_median(np.concatenate(widths))


def _weighted_median(lengths: Array) -> float:
    """Each weighs as much as it is long, so that specks count for little."""
    return float(np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf"))


def _touching(ids: Array) -> Array:
    touching = np.zeros(ids.shape, bool)
    for axis in range(ids.ndim):
        along, out = np.moveaxis(ids, axis, 0), np.moveaxis(touching, axis, 0)
        differ = (along[:-1] != along[1:]) & (along[:-1] > 0) & (along[1:] > 0)
        out[:-1] |= differ
        out[1:] |= differ
    return touching


def _thin_gaps(ids: Array, regions: Array, steps: Array) -> Array:
    """Thin is well below the width of a region, and not far above that of the usual gap."""
    away, nearest = ndimage.distance_transform_edt(ids == 0, steps, return_indices=True)
    middles = _touching(ids[tuple(nearest)])
    radii = np.zeros(regions.max() + 1)
    np.maximum.at(radii, regions, ndimage.distance_transform_edt((ids > 0) & ~_touching(ids), steps) + 1)
    # At the image's edge, a region is deeper than it is wide.
    np.minimum(radii, (np.bincount(regions.ravel()) * steps.prod()) ** (1 / ids.ndim) / 2, out=radii)
    widest = max(THINNEST, _weighted_median(radii[1:]) / 2)
    halves = away[middles & (away > 0) & (away <= widest)]
    if len(halves) == 0:
        return np.zeros(ids.shape, bool)
    widest = min(widest, max(THINNEST, 3 * float(np.median(halves))))
    # Where a gap opens into a wide area, it is thin only by accident.
    middles &= ~ndimage.maximum_filter(away > widest, 2 * (widest / steps).astype(int) + 1)
    if not middles.any():
        return middles
    to_middle, nearest = ndimage.distance_transform_edt(~middles, steps, return_indices=True)
    return to_middle <= away[tuple(nearest)]
