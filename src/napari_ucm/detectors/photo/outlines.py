"""Lay boundaries on the photo's own edges: where the network sees none, and at full size."""

import math

import numpy as np

from ...core.arrays import Array, frozen
from ...core.threads import map_slabs
from ...hierarchy.basins.flooding import flood
from ...hierarchy.basins.watershed import watershed
from ...image.image import Image, Levels
from ..gradient import Gradient, bounded

CONTOUR_PULL = 0.5  # against the photo's own gradient; keeps a boundary in place where no edge shows
FAINTEST = 0.02  # below this the network's map is only the ripple of its own grid
GRADIENT_SHARE = 0.1


def ground_of(rgb: Array) -> Array:
    """What the photo's gradient adds to the map to flood, or leaves on flat ground would be rectangles."""
    photo = Image(frozen(np.ascontiguousarray(rgb, np.float32)), (1.0, 1.0), colour=True)
    return GRADIENT_SHARE * _steepness(Gradient(levels=(0, 1)).slopes(photo))


def _steepness(slopes: list[Array]) -> Array:
    return bounded(np.sqrt(sum(np.square(slope).sum(axis=0) for slope in slopes)))


def follow_edges(relief: Array, strength: Array, image: Image, levels: Levels) -> Array:
    """Enlarge a small relief's leaves, and redraw the strip along each boundary by a seeded watershed."""
    from scipy import ndimage
    from skimage.measure import label

    leaves = watershed(frozen(np.ascontiguousarray(relief)))[0]
    rows, columns = (
        ((np.arange(full) + 0.5) * small / full).astype(np.intp)
        for small, full in zip(leaves.shape, image.shape, strict=True)
    )
    unsure = ndimage.maximum_filter(leaves, 3) != ndimage.minimum_filter(leaves, 3)
    thin = np.bincount(leaves[~unsure], minlength=leaves.max() + 1)[leaves] == 0
    unsure &= ~(thin & (relief == ndimage.minimum_filter(relief, 3)))  # a thin leaf keeps its floor
    zoom = image.shape[0] / leaves.shape[0]
    edges = Gradient(max(1, zoom / 5), levels)

    def redraw(planes: slice) -> Array:
        labels, band = leaves[rows[planes]][:, columns], unsure[rows[planes]][:, columns]
        area = band.copy()
        area[1:] |= band[:-1]
        area[:-1] |= band[1:]
        area[:, 1:] |= band[:, :-1]
        area[:, :-1] |= band[:, 1:]
        shore = np.flatnonzero(area & ~band)
        pixels, reached = flood(
            area,
            _steepness(edges.slopes(image, planes)) + CONTOUR_PULL * strength[planes],
            shore,
            labels.flat[shore],
            int(np.count_nonzero(area)),
        )
        labels.flat[pixels] = reached
        return labels

    redrawn = map_slabs(redraw, image.shape, math.ceil(6 * zoom), np.empty(image.shape, np.int32))
    return label(redrawn, connectivity=1)  # a narrow neck may have closed
