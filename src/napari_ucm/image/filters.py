"""Separable filters on float32 arrays, in 2D and 3D. Edges are mirrored, as in scipy's "reflect"."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..core.arrays import Array, frozen
from ..core.jit import inlined, kernel
from ..core.threads import map_spans

CENTRAL_DIFFERENCE = frozen(np.array([-0.5, 0, 0.5], np.float32))


def gaussian_radius(sigma: float) -> int:
    return int(3 * sigma + 0.5)


@lru_cache(maxsize=256)
def gaussian_weights(sigma: float) -> Array:
    offsets = np.arange(-gaussian_radius(sigma), gaussian_radius(sigma) + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return frozen((weights / weights.sum()).astype(np.float32))


def pixel_sigmas(sigma: float, spacing: Sequence[float]) -> tuple[float, ...]:
    """A width in pixels of the finest axis, as the same physical width along each axis."""
    return tuple(sigma * min(spacing) / size for size in spacing)


def gaussian(array: Array, sigmas: Sequence[float]) -> Array:
    """Blur the last `len(sigmas)` axes. Several times faster than scipy, and on all cores."""
    for axis, sigma in enumerate(sigmas, array.ndim - len(sigmas)):
        if gaussian_radius(sigma) and array.shape[axis] > 1:
            array = correlate(array, gaussian_weights(sigma), axis)
    return array


def gradient(array: Array, spacing: Sequence[float], gain: float = 1) -> list[Array]:
    """Slopes along the last `len(spacing)` axes, for each pixel of the finest axis."""
    return [
        correlate(array, CENTRAL_DIFFERENCE * np.float32(gain * min(spacing) / size), axis)
        for axis, size in enumerate(spacing, array.ndim - len(spacing))
    ]


def outer_products(slopes: Sequence[Array]) -> Array:
    """The upper triangle of g gᵀ along a new first axis: (yy, yx, xx), or (zz, zy, zx, yy, yx, xx)."""
    pairs = [(one, other) for index, one in enumerate(slopes) for other in slopes[index:]]
    products = np.empty((len(pairs), *slopes[0].shape), np.float32)
    for product, (one, other) in zip(products, pairs, strict=True):
        np.multiply(one, other, out=product)
    return products


def correlate(array: Array, weights: Array, axis: int) -> Array:
    """Correlate one axis with an odd number of float32 weights."""
    length, inner = array.shape[axis], math.prod(array.shape[axis:][1:])
    source = frozen(np.ascontiguousarray(array, np.float32)).reshape(-1, length, inner)
    out, weights = np.empty(source.shape, np.float32), frozen(weights)
    if inner == 1:
        map_spans(lambda a, b: _correlate_along(source[a:b, :, 0], weights, out[a:b, :, 0]), len(out), length)
    else:
        map_spans(lambda a, b: _correlate_across(source, weights, out, a, b), len(out) * length, inner)
    return out.reshape(array.shape)


def resampled(array: Array, axis: int, positions: Array, width: float = 1) -> Array:
    """Values at fractional `positions` along an axis: linear, or a tent that reaches `width` to each side."""
    length, inner, width = array.shape[axis], math.prod(array.shape[axis:][1:]), max(width, 1)
    taps = np.floor(positions - width).astype(np.int64)[:, None] + 1 + np.arange(math.ceil(2 * width))
    weights = np.maximum(width - np.abs(taps - positions[:, None]), 0)
    weights = frozen((weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))
    taps %= 2 * length
    taps = frozen(np.minimum(taps, 2 * length - 1 - taps).astype(np.uint32))
    source = frozen(np.ascontiguousarray(array, np.float32)).reshape(-1, length, inner)
    out = np.zeros((len(source), len(positions), inner), np.float32)
    map_spans(lambda a, b: _resample(source[a:b], taps, weights, out[a:b]), len(out), out[0].size)
    return out.reshape(*array.shape[:axis], len(positions), *array.shape[axis:][1:])


@kernel
def _resample(source: Array, taps: Array, weights: Array, out: Array) -> None:
    for outer in range(len(out)):
        if out.shape[2] == 1:
            for index in range(len(taps)):
                total = np.float32(0)
                for tap in range(taps.shape[1]):
                    total += weights[index, tap] * source[outer, taps[index, tap], 0]
                out[outer, index, 0] = total
        else:
            for index in range(len(taps)):
                for tap in range(taps.shape[1]):
                    _add_scaled(source[outer, taps[index, tap]], weights[index, tap], out[outer, index])


@inlined
def _mirrored(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@inlined
def _add_scaled(source: Array, weight: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] += weight * source[i]


@kernel
def _correlate_along(rows: Array, weights: Array, out: Array) -> None:
    length, radius = rows.shape[1], len(weights) // 2
    padded = np.empty(length + 2 * radius, np.float32)
    for row in range(len(rows)):
        source, middle, target = rows[row], padded[radius:], out[row]
        for i in range(length):
            middle[i], target[i] = source[i], 0
        for i in range(radius):
            padded[i], middle[length + i] = (
                source[_mirrored(i - radius, length)],
                source[_mirrored(length + i, length)],
            )
        for tap in range(len(weights)):
            if weights[tap]:
                _add_scaled(padded[tap:], weights[tap], target)


@kernel
def _correlate_across(source: Array, weights: Array, out: Array, start: int, stop: int) -> None:
    length = source.shape[1]
    for line in range(start, stop):
        outer, index = line // length, line % length
        target = out[outer, index]
        for i in range(len(target)):
            target[i] = 0
        for tap in range(len(weights)):
            if weights[tap]:
                _add_scaled(
                    source[outer, _mirrored(index + tap - len(weights) // 2, length)], weights[tap], target
                )
