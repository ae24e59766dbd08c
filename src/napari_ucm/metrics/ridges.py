"""Non-maximum suppression for contour images with thick lines, such as a network's."""

import numpy as np

from ..hierarchy.arrays import Array, as_float32
from ..hierarchy.filters import gaussian
from ..hierarchy.orientation import ridge_tensor
from ..hierarchy.thinning import suppress_non_maxima


def crests(strength: Array) -> Array:
    """The map where it peaks across its ridge, with its own values; 0 elsewhere."""
    ones = (1.0,) * strength.ndim
    smooth = gaussian(as_float32(np.nan_to_num(strength), "contour map"), ones)
    upper = np.zeros((strength.ndim,) * 2, int)
    upper[np.triu_indices(strength.ndim)] = range(strength.ndim * (strength.ndim + 1) // 2)
    tensor = ridge_tensor(gaussian(smooth, ones), ones)[np.maximum(upper, upper.T)]
    # Power iteration from the strongest axis finds the tensor's main direction, in 2D and 3D alike.
    diagonal = np.einsum("ii...->i...", tensor)
    tensor /= np.maximum(diagonal.sum(axis=0), np.finfo(np.float32).tiny)
    normal = np.take_along_axis(tensor, diagonal.argmax(axis=0)[None, None], axis=0)[0]
    for _ in range(3):
        normal = np.einsum("ij...,j...->i...", tensor, normal)
    return np.where(suppress_non_maxima(smooth, list(normal)) > 0, strength, 0)
