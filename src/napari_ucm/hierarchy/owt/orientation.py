"""E(x, y, angle): the strength of a contour map for a boundary that faces a given way."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, as_float32, frozen, volume_spacing
from ...core.jit import inlined
from ...core.threads import map_slabs
from ...image.filters import gaussian, gaussian_radius, gradient, outer_products, pixel_sigmas
from ..contours import Contours

RIDGE_SIGMA = 1.0
RIDGE_DOUBT = 0.15  # estimated directions are noisy, so a boundary across one keeps a third of its strength


class Field(NamedTuple):
    """`Contours` for kernels, flat over pixels. One of `stack` and `tensor` is empty."""

    strength: Array
    stack: Array  # (pixels, K)
    normals: Array  # (K, 2): the (y, x) normal of each angle
    tensor: Array  # (3 or 6, pixels)
    spacing: Array

    @classmethod
    def of(cls, contours: Contours, strength: Array, spacing: tuple[float, ...]) -> "Field":
        """Use the contours' own directions, or else estimate those of the ridges of `strength`."""
        stack = tensor = frozen(np.empty((0, 0), np.float32))
        angles = np.empty(0) if contours.angles is None else contours.angles
        if contours.stack is not None:
            stack = as_float32(contours.stack, "oriented contour map").reshape(strength.size, len(angles))
        else:
            given = ridge_tensor(strength, spacing) if contours.tensor is None else contours.tensor
            tensor = as_float32(given, "tensor").reshape(3 * (strength.ndim - 1), strength.size)
        normals = np.stack([np.cos(angles), -np.sin(angles)], axis=1)
        return cls(frozen(strength.reshape(-1)), stack, normals, tensor, volume_spacing(spacing))


def ridge_reach(spacing: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(gaussian_radius(sigma) + 1 for sigma in pixel_sigmas(RIDGE_SIGMA, spacing))


def ridge_tensor(strength: Array, spacing: tuple[float, ...]) -> Array:
    """The structure tensor of a plain map: both flanks of a ridge slope across it."""
    sigmas = pixel_sigmas(RIDGE_SIGMA, spacing)
    # A power of two keeps the squares inside float32, and changes no ratio between them.
    gain = math.ldexp(1, -max(math.frexp(np.fmax.reduce(strength, None))[1], -100))

    def tensor(planes: slice) -> Array:
        products = gaussian(outer_products(gradient(strength[planes], spacing, gain)), sigmas)
        diagonal = [products[index] for index in ((0, 2) if strength.ndim == 2 else (0, 3, 5))]
        doubt = RIDGE_DOUBT * sum(diagonal[1:], diagonal[0])
        for component in diagonal:
            component += doubt
        return products

    out = np.empty((3 * (strength.ndim - 1), *strength.shape), np.float32)
    return map_slabs(tensor, strength.shape, ridge_reach(spacing)[0], out)


@inlined
def nearest_angle(field: Field, y: float, x: float) -> int:
    """The sampled angle whose normal is most nearly (y, x)."""
    best, alignment = 0, -1.0
    for angle in range(len(field.normals)):
        candidate = abs(field.normals[angle, 0] * y + field.normals[angle, 1] * x)
        best = angle if candidate > alignment + 1e-9 else best
        alignment = max(alignment, candidate)
    return best


@inlined
def _component(field: Field, index: int, pixel: np.uint64, other: np.uint64) -> float:
    """Of (xx, yx, yy, zx, zy, zz), summed over an element's two pixels; 0 for z in 2D."""
    row = len(field.tensor) - 1 - index
    return (
        np.float64(field.tensor[np.uint64(row), pixel] + field.tensor[np.uint64(row), other])
        if row >= 0
        else 0.0
    )


@inlined
def tensor_strength(field: Field, pixel: np.uint64, other: np.uint64, z: float, y: float, x: float) -> float:
    """The strength between two pixels, of a boundary whose normal is (z, y, x) at any length."""
    xx, yx, yy = (
        _component(field, 0, pixel, other),
        _component(field, 1, pixel, other),
        _component(field, 2, pixel, other),
    )
    zx, zy, zz = (
        _component(field, 3, pixel, other),
        _component(field, 4, pixel, other),
        _component(field, 5, pixel, other),
    )
    facing = xx * x * x + yy * y * y + zz * z * z + 2 * (yx * y * x + zx * z * x + zy * z * y)
    # tr T³ / tr T² is the largest eigenvalue for a clean edge and for none, and is near it in between.
    squares = xx * xx + yy * yy + zz * zz + 2 * (yx * yx + zx * zx + zy * zy)
    cubes = (
        xx**3
        + yy**3
        + zz**3
        + 3 * (yx * yx * (yy + xx) + zx * zx * (zz + xx) + zy * zy * (zz + yy))
        + 6 * yx * zx * zy
    )
    share = np.float32(facing * squares / (cubes * (z * z + y * y + x * x)))
    share = share if share < 1 else np.float32(1)  # NaN, where either has no direction, also becomes 1
    return max(field.strength[pixel], field.strength[other]) * np.sqrt(max(share, np.float32(0)))
