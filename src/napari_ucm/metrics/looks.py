"""What an image looks like, where taking it for something else would give a misleading score."""

import itertools
import math
from typing import Any, Literal

import numpy as np
import skimage

from ..core.arrays import Array, as_float32, as_labels
from ..core.grid import box_at
from ..core.runs import runs
from ..image.filters import gaussian, suppress_non_maxima

Zero = Literal["absent", "region", "membranes", "unlabelled"]

SAMPLE_SIDE = 1024


def middle_plane(array: Any, share: float = 0.5) -> Array:
    """One plane, cropped about its centre, so that a lazy array is hardly read."""
    *stack, height, width = array.shape
    crop = (slice(max(side - SAMPLE_SIDE, 0) // 2, (side + SAMPLE_SIDE) // 2) for side in (height, width))
    return np.asarray(array[(*(int(share * side) for side in stack), *crop)])


def role_of_zero(truth: Any) -> Zero:
    """Judge a truth's label 0 from the runs along some rows.

    It is membranes if most regions meet across a short run of it. It is unlabelled, or background,
    if it lines most boundaries or dwarfs every other region.
    """
    if isinstance(truth, np.ndarray):
        rows = truth.reshape(-1, truth.shape[-1])
        rows = rows[:: max(1, rows.size // SAMPLE_SIDE**2) | 1]
    else:
        rows = np.vstack([middle_plane(truth, share) for share in (0.25, 0.5, 0.75)])
    labels = as_labels(rows, "truth").reshape(-1)
    starts, lengths = runs(labels)
    ids = labels[starts]
    zero = ids == 0
    if not zero.any():
        return "region" if isinstance(truth, np.ndarray) and not truth.all() else "absent"
    sizes = np.bincount(np.unique(ids[~zero], return_inverse=True)[1], lengths[~zero])
    if len(sizes) < 2:
        return "region" if len(sizes) else "unlabelled"  # a mask's background is a region
    short = lengths[1:-1] <= max(3, np.median(lengths[~zero]) / 2)
    walls = np.count_nonzero(zero[1:-1] & short & (ids[:-2] != ids[2:]))
    meetings = np.count_nonzero(~zero) - 1
    if 2 * walls > meetings:
        return "membranes"
    lines_most = 2 * np.count_nonzero(zero) > meetings
    return "unlabelled" if lines_most or lengths[zero].sum() > 4 * sizes.max() else "region"


def is_mask(labels: Any) -> bool:
    """One value on 0, in several separate places."""
    plane = middle_plane(labels)
    return bool(np.isin(plane, (0, plane.max())).all()) and skimage.measure.label(plane != 0).max() > 2


def is_speckled(plane: Array) -> bool:
    """Many values, each in many places or in no more than a pixel or two: intensities, and not labels."""
    values, ranks = np.unique(plane, return_inverse=True)
    most_patches = min(8 * len(values), max(plane.size // 2, 1024))
    return len(values) > 32 and skimage.measure.label(ranks.reshape(plane.shape) + 1).max() > most_patches


def labels_or_contours(plane: Array) -> Literal["labels", "contours", "either", "blank"]:
    """Contours have fractions, or are speckled, or are thin lines on 0. Thick lines could be either."""
    if plane.dtype.kind == "f" and not np.array_equal(plane, np.rint(plane)):
        return "contours"
    if plane.min() == plane.max():
        return "blank"
    if is_speckled(plane):
        return "contours"
    on, corner = plane != 0, plane[:-1, :-1]
    area = np.count_nonzero(on)
    if 2 * area > plane.size:
        return "labels"
    flat = on[:-1, :-1] & (corner == plane[1:, :-1]) & (corner == plane[:-1, 1:]) & (corner == plane[1:, 1:])
    if np.count_nonzero(flat) < 0.2 * area:
        return "contours"
    rim = np.count_nonzero(on[1:] != on[:-1]) + np.count_nonzero(on[:, 1:] != on[:, :-1])
    long_and_narrow = rim**2 > 150 * area * skimage.measure.label(on).max() and area < 4 * rim
    return "either" if long_and_narrow else "labels"


BEND_WEIGHT = 6.0  # pixels, about the width of a thick line


def crests(strength: Array) -> Array:
    """The map where it peaks across its ridge, with its own values; 0 elsewhere.

    Across is the step to a neighbour along which the smoothed map slopes or bends down most. The slope
    alone would open a gap at every junction, and the bend alone would leave spurs on the flanks.
    """
    smooth = gaussian(as_float32(np.nan_to_num(strength), "contour map"), (1.0,) * strength.ndim)
    smoother = gaussian(smooth, (1.5,) * strength.ndim)
    padded = np.pad(smoother, 1, "edge")

    def shifted(step: Array) -> Array:
        return padded[box_at((1 + step).tolist(), strength.shape)]

    steps = np.array(list(itertools.product((-1, 0, 1), repeat=strength.ndim)), np.int8)
    across, most = np.zeros(strength.shape, np.int8), np.zeros(strength.shape, np.float32)
    for index, step in enumerate(steps[: len(steps) // 2]):
        ahead, behind, length = shifted(step), shifted(-step), math.hypot(*step)
        bend = np.maximum(2 * smoother - ahead - behind, 0) / length**2
        change = np.abs(ahead - behind) / (2 * length) + BEND_WEIGHT * bend
        across[change > most] = index
        np.maximum(most, change, out=most)
    return np.where(suppress_non_maxima(smooth, list(steps.T[:, across])) > 0, strength, 0)
