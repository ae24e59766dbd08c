"""Textons: the image's own typical responses to a bank of oriented filters."""

import math
from functools import cache

import numpy as np

from ...core.arrays import Array, frozen
from ...core.jit import kernel
from ...core.threads import map_slabs
from .taps import CHUNK, apply_filters, oriented_grid

TEXTONS = 32
SIGMAS = (2.0, 2 * math.sqrt(2))
ELONGATION = 3
REACH = math.ceil(3 * max(SIGMAS))
ALIKE = 0.002  # half a grey level; nearer textons would split rounding errors into false contours
SAMPLES, ROUNDS = 4096, 10  # of k-means


@cache
def filter_bank() -> Array:
    """At each σ, eight even and eight odd filters and a centre-surround one, with mean 0 and L1 norm 1."""
    from scipy.special import dawsn

    along, across = oriented_grid(REACH)
    filters = []
    for sigma in SIGMAS:
        u = across * ELONGATION / (sigma * math.sqrt(2))
        length = np.exp(-0.5 * (along / sigma) ** 2)
        filters += list(length * (2 * u**2 - 1) * np.exp(-(u**2)))  # a Gaussian's second derivative
        filters += list(length * ((2 * u**2 - 1) * dawsn(u) - u))  # its Hilbert transform
        squared = (along[0] ** 2 + across[0] ** 2) / (2 * sigma**2)
        filters.append(np.exp(-squared) - 2 * np.exp(-2 * squared))
    bank = np.array(filters)
    for weights in bank:
        kept = np.abs(weights) > 0.02 * np.abs(weights).max()  # the rest is most taps, and little weight
        weights[:] = np.where(kept, weights - weights[kept].mean(), 0)
        weights /= np.abs(weights).sum()
    return frozen(bank.astype(np.float32))


def sample_patches(channels: Array) -> Array:
    """(C, SAMPLES, patch pixels), from the same places for every image of this shape."""
    places = np.random.default_rng(0).random((2, SAMPLES, 1))
    rows, columns = (
        np.pad(np.arange(side), REACH, "symmetric")[(place * side).astype(int) + np.arange(2 * REACH + 1)]
        for place, side in zip(places, channels.shape[1:], strict=True)
    )
    pixels = rows[:, :, None] * channels.shape[2] + columns[:, None, :]
    return channels.reshape(len(channels), -1).take(pixels.reshape(SAMPLES, -1), axis=1)


def find_textons(patches: Array) -> Array:
    """(TEXTONS, filters): k-means on the responses to (SAMPLES, patch pixels) grey patches."""
    bank = filter_bank()
    responses = np.einsum("fp,sp->fs", bank.reshape(len(bank), -1), patches, order="C")
    textons = responses[:, :TEXTONS].T.copy()
    for _ in range(ROUNDS):
        nearest = _nearest(responses, textons)
        counts = np.bincount(nearest, minlength=TEXTONS)
        sums = np.stack([np.bincount(nearest, response, TEXTONS) for response in responses], axis=1)
        textons[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    for index in range(1, TEXTONS):
        alike = np.linalg.norm(textons[:index] - textons[index], axis=1) < ALIKE
        if alike.any():
            textons[index] = textons[alike.argmax()]  # of equals, only the first is ever chosen
    return textons


def texton_map(grey: Array, textons: Array) -> Array:
    """The nearest texton to each pixel's responses, as uint8."""

    def nearest(rows: slice) -> Array:
        responses = apply_filters(grey[rows], filter_bank())
        return _nearest(responses.reshape(len(responses), -1), textons).reshape(responses.shape[1:])

    return map_slabs(nearest, grey.shape, REACH, np.empty(grey.shape, np.uint8))


@kernel
def _nearest(responses: Array, textons: Array) -> Array:
    nearest = np.zeros(responses.shape[1], np.uint8)
    distances, least = np.empty(CHUNK // 4, np.float32), np.empty(CHUNK // 4, np.float32)
    for start in range(0, len(nearest), len(least)):
        chosen = nearest[start : start + len(least)]
        least[:] = np.inf
        for texton in range(len(textons)):
            distances[:] = 0
            for index in range(len(responses)):
                response, typical = responses[index, start:], textons[texton, index]
                for i in range(len(chosen)):
                    distances[i] += (response[i] - typical) * (response[i] - typical)
            for i in range(len(chosen)):
                chosen[i] = texton if distances[i] < least[i] else chosen[i]
                least[i] = min(least[i], distances[i])
    return nearest
