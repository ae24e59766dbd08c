"""What the channels of a (C, *space) array are to each other."""

import numpy as np

from ..core.arrays import Array

SAMPLE = 1 << 14  # pixels


def is_grey(channels: Array) -> bool:
    """Several copies of one channel, as in a grey picture saved as RGB, give or take its compression."""
    values = _sample(channels)
    return len(values) > 1 and values.size > 0 and bool(np.ptp(values, axis=0).max() <= 0.02 * np.ptp(values))


def sums_to_one(channels: Array) -> bool:
    """Probabilities of classes that exclude each other, on a scale to 1, 255 or 65535."""
    values = _sample(channels)
    if len(values) < 2 or values.size == 0 or values.min() < -0.02 or is_grey(values):
        return False
    totals = values.sum(axis=0)
    return any(np.abs(totals - one).max() <= 0.02 * one for one in (1, 255, 65535))


def _sample(channels: Array) -> Array:
    step = max(1, int((channels[0].size / SAMPLE) ** (1 / (channels.ndim - 1)))) | 1
    values = np.asarray(channels[:, *[slice(None, None, step)] * (channels.ndim - 1)], np.float64)
    values = values.reshape(len(channels), -1)
    return values[:, np.isfinite(values).all(axis=0)]
