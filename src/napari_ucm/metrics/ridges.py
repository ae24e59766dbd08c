"""Non-maximum suppression for contour images with thick lines, such as a network's."""

import itertools
import math

import numpy as np

from ..core.arrays import Array, as_float32
from ..image.filters import gaussian
from ..image.thinning import suppress_non_maxima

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
        return padded[
            tuple(
                slice(1 + by, 1 + by + side) for by, side in zip(step.tolist(), strength.shape, strict=True)
            )
        ]

    steps = np.array(list(itertools.product((-1, 0, 1), repeat=strength.ndim)), np.int8)[
        : 3**strength.ndim // 2
    ]
    across, most = np.zeros(strength.shape, np.int8), np.zeros(strength.shape, np.float32)
    for index, step in enumerate(steps):
        ahead, behind, length = shifted(step), shifted(-step), math.hypot(*step)
        bend = np.maximum(2 * smoother - ahead - behind, 0) / length**2
        change = np.abs(ahead - behind) / (2 * length) + BEND_WEIGHT * bend
        across[change > most] = index
        np.maximum(most, change, out=most)
    return np.where(suppress_non_maxima(smooth, list(steps.T[:, across])) > 0, strength, 0)
