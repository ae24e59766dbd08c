"""Separable filters, resampling and non-maximum suppression on float32 arrays. Edges are mirrored."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy

from ..core.arrays import Array, as_float32, as_volume, frozen
from ..core.jit import inlined, kernel
from ..core.threads import map_spans, parallel_map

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


def resized(
    planes: Array, shape: tuple[int, ...], extent: tuple[float, float] | None = None, smooth: bool = False
) -> Array:
    """Resample each plane, or its top left `extent`, with antialiasing; bicubic if `smooth`."""
    from PIL import Image as Pillow

    out = np.empty((len(planes), *shape), np.float32)
    method = Pillow.Resampling.BICUBIC if smooth else Pillow.Resampling.BILINEAR
    box = None if extent is None else (0, 0, extent[1], extent[0])

    def resize(index: int) -> None:
        out[index] = np.asarray(Pillow.fromarray(planes[index]).resize((shape[1], shape[0]), method, box))

    parallel_map(resize, range(len(planes)))
    return out


def rescaled(planes: Array, shape: tuple[int, ...]) -> Array:
    """Bilinear, as `resized` is, without Pillow's copies of a large photo."""
    for axis in (2, 1):
        step = planes.shape[axis] / shape[axis - 1]
        planes = resampled(planes, axis, (np.arange(shape[axis - 1]) + 0.5) * step - 0.5, step)
    return planes


def near_outline(labels: Array, width: int = 3) -> Array:
    """Where a square of this width holds more than one label."""
    return scipy.ndimage.maximum_filter(labels, width) != scipy.ndimage.minimum_filter(labels, width)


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
            padded[i] = source[_mirrored(i - radius, length)]
            middle[length + i] = source[_mirrored(length + i, length)]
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
                line_at_tap = source[outer, _mirrored(index + tap - len(weights) // 2, length)]
                _add_scaled(line_at_tap, weights[tap], target)


def suppress_non_maxima(strength: Array, normal: Sequence[Array]) -> Array:
    """Keep the pixels that are a peak along `normal`, which has a component for each axis, at any length.

    Of two equal pixels on a crest, the one earlier along the normal is kept.
    """
    volume = as_volume(as_float32(strength, "contour map"))
    components = [np.zeros(strength.shape, np.float32)] * (3 - len(normal)) + list(normal)
    z, y, x = (as_volume(as_float32(component, "normal")) for component in components)
    out, (depth, height, width) = np.zeros(volume.shape, np.float32), volume.shape
    map_spans(lambda a, b: _suppress(volume, z, y, x, out, a, b), depth * height, width)
    return out.reshape(strength.shape)


@inlined
def _between(position: float, length: int) -> tuple[np.uint32, np.uint32, float]:
    position = min(max(position, 0.0), length - 1.0)
    before = np.uint32(position)
    return before, np.uint32(min(int(before) + 1, length - 1)), position - before


@inlined
def _sample(volume: Array, z: float, y: float, x: float) -> float:
    z0, z1, along_z = _between(z, volume.shape[0])
    y0, y1, along_y = _between(y, volume.shape[1])
    x0, x1, along_x = _between(x, volume.shape[2])
    value = 0.0
    for plane, weight in ((z0, 1 - along_z), (z1, along_z)):
        if weight:
            top = volume[plane, y0, x0] + along_x * (volume[plane, y0, x1] - volume[plane, y0, x0])
            bottom = volume[plane, y1, x0] + along_x * (volume[plane, y1, x1] - volume[plane, y1, x0])
            value += weight * (top + along_y * (bottom - top))
    return value


@kernel
def _suppress(
    volume: Array, normal_z: Array, normal_y: Array, normal_x: Array, out: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        z, y = row // volume.shape[1], row % volume.shape[1]
        for x in range(volume.shape[2]):
            dz, dy, dx = normal_z[z, y, x], normal_y[z, y, x], normal_x[z, y, x]
            longest, value = max(abs(dz), abs(dy), abs(dx)), volume[z, y, x]
            if longest > 0:
                dz, dy, dx = dz / longest, dy / longest, dx / longest
                is_above_next = value >= _sample(volume, z + dz, y + dy, x + dx)
                if is_above_next and value > _sample(volume, z - dz, y - dy, x - dx):
                    out[z, y, x] = value
