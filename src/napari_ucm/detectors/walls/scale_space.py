"""Wide blurs, curvature and samples of an image."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from ...core.arrays import Array
from ...image.filters import CENTRAL_DIFFERENCE, correlate, gaussian_radius, pixel_sigmas

FLAT = (1.0, 1.0)  # the spacing of tiles
SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)
LARGEST_STEP = 4  # from one blur to the next


def blur(array: Array, sigma: float, spacing: Sequence[float], already: float = 0) -> Array:
    """Blur to a total of `sigma`, in pixels of the finest axis, in time that hardly grows with it.

    What is smooth already can be sampled sparsely, so each step leaves holes between its weights.
    """
    for axis, weights in _steps(sigma, spacing, already):
        if array.shape[axis] > 1:
            array = correlate(array, weights, axis)
    return array


def blur_reach(sigmas: Sequence[float], spacing: Sequence[float]) -> Array:
    """How many pixels along each axis sway the result of blurring to each of `sigmas` in turn."""
    reach = np.zeros(len(spacing), int)
    for already, sigma in zip((0, *sigmas), sigmas, strict=False):
        for axis, weights in _steps(sigma, spacing, already):
            reach[axis] += len(weights) // 2
    return reach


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
    first = [CENTRAL_DIFFERENCE * np.float32(gain) for gain in gains]
    slopes = [correlate(smooth, first[axis], axis) for axis in axes]
    hessian = [[smooth] * len(spacing) for _ in axes]
    for axis in axes:
        hessian[axis][axis] = correlate(smooth, SECOND_DIFFERENCE * gains[axis] ** 2, axis)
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


def busiest_tiles(
    values: Array, spacing: Sequence[float], mask: Array | None, side: int, count: int
) -> Array:
    """(n, height, width): 2D tiles across the two finest axes, from the parts with most to see."""
    if values.ndim == 3:
        coarsest = int(np.argmin(values.shape) if min(values.shape) < 4 else np.argmax(spacing))
        values = np.moveaxis(values, coarsest, 0)
        mask = None if mask is None else np.moveaxis(mask, coarsest, 0)
    planes = values.reshape(-1, *values.shape[-2:])
    sides = (1, *(length if length < 1.5 * side else side for length in planes.shape[1:]))
    starts = [
        np.linspace(0, length - size, min(-(-length // size), 24)).astype(int)
        for length, size in zip(planes.shape, sides, strict=True)
    ]
    windows = [
        np.s_[z, y : y + sides[1], x : x + sides[2]] for z in starts[0] for y in starts[1] for x in starts[2]
    ]
    busy = np.array([planes[window][::4, ::4].std(dtype=np.float64) for window in windows])
    if mask is not None:
        busy *= [mask.reshape(planes.shape)[window][::4, ::4].mean() ** 4 for window in windows]
    ranked = np.argsort(-busy, kind="stable")[: np.count_nonzero(busy >= 0.5 * busy.max())]
    wanted = min(len(ranked), max(1, round(count * side**2 / math.prod(sides))))
    chosen = ranked[((np.arange(wanted) + 0.5) * len(ranked) / wanted).astype(int)]
    return np.stack([planes[windows[index]] for index in chosen])


def noise_level(tiles: Array) -> float:
    """The σ of the noise from pixel to pixel, by a filter that is blind to lines along the axes."""
    rough = correlate(correlate(tiles, SECOND_DIFFERENCE, -1), SECOND_DIFFERENCE, -2)
    return float(np.abs(rough).mean()) / 6 * math.sqrt(math.pi / 2)
