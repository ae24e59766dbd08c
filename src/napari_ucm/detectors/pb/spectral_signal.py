"""sPb: the contours of the eigenvectors."""

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.threads import map_spans
from ...image.filters import correlate, gaussian_weights
from .taps import ANGLES

VECTORS = 16
LEAST_EIGENVALUE = 1e-5  # a closed, sharp outline has λ near 0, and would drown everything else


def spectral_signal(values: Array, vectors: Array) -> Array:
    """(H, W, 8): the sum of each vector's absolute slope across each angle, scaled to 0..1 and by 1/√λ."""
    smooth = gaussian_weights(1.0)
    slope = smooth * np.linspace(-(len(smooth) // 2), len(smooth) // 2, len(smooth), dtype=np.float32)
    down, right = (
        correlate(correlate(vectors, along_y, 1), along_x, 2).reshape(len(vectors), -1)
        for along_y, along_x in ((slope, smooth), (smooth, slope))
    )
    spans = np.maximum(np.ptp(vectors, axis=(1, 2)), 1e-30)
    gains = (1 / (spans * np.sqrt(np.maximum(values, LEAST_EIGENVALUE)))).astype(np.float32)
    normals = np.stack([np.cos(ANGLES), -np.sin(ANGLES)], axis=1).astype(np.float32)
    out = np.zeros((len(ANGLES), down.shape[1]), np.float32)
    map_spans(lambda a, b: _add_slopes(down, right, gains, normals, a, b, out), down.shape[1], span=1 << 13)
    return out.T.reshape(*vectors.shape[1:], len(ANGLES))


@kernel
def _add_slopes(
    down: Array, right: Array, gains: Array, normals: Array, start: int, stop: int, out: Array
) -> None:
    for vector in range(len(gains)):
        for angle in range(len(normals)):
            y, x = normals[angle, 0] * gains[vector], normals[angle, 1] * gains[vector]
            for i in range(np.uint64(start), np.uint64(stop)):
                out[angle, i] += abs(y * down[vector, i] + x * right[vector, i])
