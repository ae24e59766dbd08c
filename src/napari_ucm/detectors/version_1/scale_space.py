"""Wide blurs and curvature."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ...core.arrays import Array
from ...image.filters import correlate, gaussian_radius, pixel_sigmas

LARGEST_STEP = 4  # from one blur to the next


def blur(array: Array, sigma: float, spacing: Sequence[float], already: float = 0) -> Array:
    """Blur to a total of `sigma`, in pixels of the finest axis, in time that hardly grows with it.

    What is smooth already can be sampled sparsely, so each step leaves holes between its weights.
    """
    for axis, weights in _steps(sigma, spacing, already):
        if array.shape[axis] > 1:
            array = correlate(array, weights, axis)
    return array


def _steps(sigma: float, spacing: Sequence[float], already: float) -> Iterator[tuple[int, Array]]:
    while already < sigma:
        total = min(sigma, LARGEST_STEP * max(already, 0.7))
        extra = math.sqrt(total**2 - already**2)
        for axis, ratio in enumerate(pixel_sigmas(1, spacing), -len(spacing)):
            stride = max(1, int(ratio * min(1.5 * already, extra)))
            if radius := gaussian_radius(extra * ratio) // stride * stride:
                offsets = np.arange(-radius, radius + 1)
                weights = np.exp(-0.5 * (offsets / (extra * ratio)) ** 2) * (offsets % stride == 0)
                yield axis, (weights / weights.sum()).astype(np.float32)
        already = total


def derivatives(
    smooth: Array, spacing: Sequence[float], unit: float
) -> tuple[list[Array], list[list[Array]]]:
    """The gradient and the Hessian along the last axes, for steps of `unit` pixels of the finest axis."""
    gains, axes = pixel_sigmas(unit, spacing), range(-len(spacing), 0)
    first = [np.array([-0.5, 0, 0.5], np.float32) * np.float32(gain) for gain in gains]
    slopes = [correlate(smooth, first[axis], axis) for axis in axes]
    hessian = [[smooth] * len(spacing) for _ in axes]
    for axis in axes:
        hessian[axis][axis] = correlate(smooth, np.array([1, -2, 1], np.float32) * gains[axis] ** 2, axis)
        for other in range(axis + 1, 0):
            hessian[axis][other] = hessian[other][axis] = correlate(slopes[axis], first[other], other)
    return slopes, hessian


def bending(hessian: list[list[Array]]) -> tuple[Array, Array]:
    """The mean of the Hessian's eigenvalues, and how far the least lies below it.

    That is exact in 2D. In 3D it is exact on sheets, and needs no cubic equation.
    """
    ndim = len(hessian)
    mean = reduce(np.add, (hessian[axis][axis] for axis in range(ndim))) / ndim
    squares = np.zeros_like(mean)
    for axis in range(ndim):
        squares += np.square(hessian[axis][axis] - mean)
        for other in range(axis):
            squares += 2 * np.square(hessian[axis][other])
    return mean, np.sqrt(squares * np.float32(1 - 1 / ndim))


def local_shapes(values: Array, spacing: Sequence[float], sigmas: Sequence[float]) -> Iterator[Array]:
    """At each σ in turn, five measures that do not change when the image turns; in 3D, two more on z."""
    for already, sigma in zip((0, *sigmas), sigmas, strict=False):
        values = blur(values, sigma, spacing, already)
        slopes, hessian = derivatives(values, spacing, sigma)
        mean, spread = bending(hessian)
        steepness = sum(slope * slope for slope in slopes)
        uphill = sum(
            slope * sum(map(np.multiply, row, slopes)) for slope, row in zip(slopes, hessian, strict=True)
        )
        yield from (
            values,
            np.sqrt(steepness),
            mean,
            spread,
            (uphill - mean * steepness) / (steepness + 1e-9),
        )
        if len(spacing) == 3:
            yield from (np.abs(slopes[0]), hessian[0][0])
