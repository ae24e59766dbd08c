"""The oriented watershed transform, in which each boundary element gets the strength along its own direction.

Arcs run along cracks, from vertex to vertex; vertex (y, x) is the top left corner of pixel (y, x).
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, as_float32, frozen, volume_spacing
from ..core.jit import ZERO, inlined, kernel
from ..core.progress import checkpoint
from ..core.threads import map_slabs, map_spans
from ..image.filters import gaussian, gaussian_radius, gradient, outer_products, pixel_sigmas
from .contours import Contours
from .graph import list_elements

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
    def of(cls, contours: Contours, strength: Array, spacing: tuple[float, ...]) -> Field:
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
    if row < 0:
        return 0.0
    return np.float64(field.tensor[np.uint64(row), pixel] + field.tensor[np.uint64(row), other])


@inlined
def tensor_strength(field: Field, pixel: np.uint64, other: np.uint64, z: float, y: float, x: float) -> float:
    """The strength between two pixels, of a boundary whose normal is (z, y, x) at any length."""
    xx, yx = _component(field, 0, pixel, other), _component(field, 1, pixel, other)
    yy, zx = _component(field, 2, pixel, other), _component(field, 3, pixel, other)
    zy, zz = _component(field, 4, pixel, other), _component(field, 5, pixel, other)
    facing = xx * x * x + yy * y * y + zz * z * z + 2 * (yx * y * x + zx * z * x + zy * z * y)
    # tr T³ / tr T² is the largest eigenvalue for a clean edge and for none, and is near it in between.
    squares = xx * xx + yy * yy + zz * zz + 2 * (yx * yx + zx * zx + zy * zy)
    mixed = yx * yx * (yy + xx) + zx * zx * (zz + xx) + zy * zy * (zz + yy)
    cubes = xx**3 + yy**3 + zz**3 + 3 * mixed + 6 * yx * zx * zy
    share = np.float32(facing * squares / (cubes * (z * z + y * y + x * x)))
    share = share if share < 1 else np.float32(1)  # NaN, where either has no direction, also becomes 1
    return max(field.strength[pixel], field.strength[other]) * np.sqrt(max(share, np.float32(0)))


BEND_PIXELS, BEND_SHARE = 2.0, 0.05  # how far a piece may stray from its chord: the larger of the two
LONGEST_PIECE = 1024  # longer arcs are halved first, which keeps a spiral's cost linear
SHORT_CHORD = 15  # nearly all are; each one's angle is looked for once

# A vertex has a bit for each crack that leaves it: right, down, left, up.
STEP_Y, STEP_X = np.array([0, 1, 0, -1]), np.array([1, 0, -1, 0])
FIRST_EXIT = np.array([(bits & -bits).bit_length() - 1 for bits in range(16)])
IS_JUNCTION = np.array([bits.bit_count() in (1, 3, 4) for bits in range(16)])


class _Tracer(NamedTuple):
    exits: Array  # by vertex
    untraced: Array  # by vertex, a copy of `exits` that loses bits as arcs are traced
    path: Array  # the current arc: each vertex's y and x, and the crack that leaves it, as 2 * pixel + axis
    ends: Array  # a stack of the ends of pieces
    strengths: Array  # the result, by crack
    angles: Array  # by the y and x of a short chord, counted from -SHORT_CHORD: its nearest angle, or -1


def arc_strengths(leaves: Array, field: Field) -> Array:
    """(pixels, 2): E at the angle of its piece, for each element across y and across x."""
    height, width = leaves.shape
    exits = np.zeros((height + 1, width + 1), np.uint8)
    map_spans(lambda start, stop: _find_exits(frozen(leaves), exits, start, stop), height + 1, width)
    untraced, strengths = exits.copy(), np.empty(2 * leaves.size, np.float32)
    angles = np.full((2 * SHORT_CHORD + 1,) * 2, -1, np.int32)

    def trace(start: int, stop: int, rings: bool = False) -> None:
        checkpoint()
        capacity = 1 << 12
        while start < stop:  # the kernel stops at an arc too long for its path
            path, ends = np.empty((capacity, 3), np.int64), np.empty(capacity, np.int64)
            tracer = _Tracer(exits, untraced, path, ends, strengths, angles)
            start, capacity = _reweigh_rows(tracer, field, rings, start, stop), capacity * 8

    map_spans(trace, height + 1, width)
    trace(0, height + 1, rings=True)
    return strengths.reshape(-1, 2)


@inlined
def _mark_cracks(one: Array, other: Array, bit: np.uint8, exits: Array) -> None:
    for x in range(len(one)):
        exits[x] |= bit if one[x] != other[x] else 0


@kernel
def _find_exits(leaves: Array, exits: Array, start: int, stop: int) -> None:
    for y in range(start, stop):
        if 0 < y < len(leaves):
            _mark_cracks(leaves[y - 1], leaves[y], np.uint8(1), exits[y])
            _mark_cracks(leaves[y - 1], leaves[y], np.uint8(4), exits[y, 1:])
        if y < len(leaves):
            _mark_cracks(leaves[y, 1:], leaves[y], np.uint8(2), exits[y, 1:])
        if y > 0:
            _mark_cracks(leaves[y - 1, 1:], leaves[y - 1], np.uint8(8), exits[y, 1:])


@inlined
def _trace_arc(tracer: _Tracer, y: int, x: int, direction: int) -> int:
    """Follow cracks to the next junction, or round a ring. Returns the length, or 0 if the path is full."""
    width, first_y, first_x = tracer.exits.shape[1] - 1, y, x
    for length in range(1, len(tracer.path)):
        next_y, next_x = y + STEP_Y[np.uint64(direction)], x + STEP_X[np.uint64(direction)]
        vertical = direction & 1
        pixel = (min(y, next_y) - 1 + vertical) * width + min(x, next_x) - vertical
        step = tracer.path[np.uint64(length - 1)]
        step[0], step[1], step[2] = y, x, 2 * pixel + vertical
        y, x = next_y, next_x
        exits, back = tracer.exits[np.uint64(y), np.uint64(x)], 1 << (direction ^ 2)
        if IS_JUNCTION[exits] or ((y == first_y) & (x == first_x)):
            if (y > first_y) | ((y == first_y) & (x > first_x)):
                # Threads may race here. A lost update only has this arc traced backwards, and dropped.
                tracer.untraced[np.uint64(y), np.uint64(x)] &= ~back
            step = tracer.path[length]  # no crack leaves the end; note the way back if the arc is a loop
            step[0], step[1], step[2] = y, x, back if (y == first_y) & (x == first_x) else 0
            return length
        direction = FIRST_EXIT[np.uint64(exits ^ back)]
    return 0


@inlined
def _bend(path: Array, start: int, end: int) -> int:
    """Where to split a piece: at its vertex farthest from the chord, or 0 if it is nearly straight."""
    if end - start <= 2 * BEND_PIXELS:
        return 0
    if end - start > LONGEST_PIECE:
        return (start + end) // 2
    chord_y, chord_x = path[end, 0] - path[start, 0], path[end, 1] - path[start, 1]
    chord = chord_y * chord_y + chord_x * chord_x
    # Distances are squared, and times the chord.
    farthest, most = 0, max(BEND_PIXELS**2, BEND_SHARE**2 * chord) * max(chord, 1)
    for vertex in range(start + 1, end):
        y, x = path[vertex, 0] - path[start, 0], path[vertex, 1] - path[start, 1]
        away = (y * chord_x - x * chord_y) ** 2 if chord else y * y + x * x
        if away > most:
            farthest, most = vertex, away
    return farthest


@inlined
def _reweigh_piece(tracer: _Tracer, field: Field, start: int, end: int) -> None:
    path, width = tracer.path, tracer.exits.shape[1] - 1
    y, x = path[end, 0] - path[start, 0], path[end, 1] - path[start, 1]
    normal_y, normal_x = x * field.spacing[2], -y * field.spacing[1]
    if max(abs(y), abs(x)) <= SHORT_CHORD:
        chord = np.uint64(y + SHORT_CHORD), np.uint64(x + SHORT_CHORD)
        if tracer.angles[chord] < 0:  # threads may race, to write the same
            tracer.angles[chord] = nearest_angle(field, normal_y, normal_x)
        angle = np.uint64(tracer.angles[chord])
    else:
        angle = np.uint64(nearest_angle(field, normal_y, normal_x))
    from_stack = (len(field.stack) > 0) & ((y != 0) | (x != 0))
    for index in range(start, end):
        crack = np.uint64(path[np.uint64(index), 2])
        pixel = crack >> np.uint64(1)
        other = pixel + np.uint64(1 if crack & np.uint64(1) else width)
        if from_stack:
            tracer.strengths[crack] = max(field.stack[pixel, angle], field.stack[other, angle])
        else:
            tracer.strengths[crack] = tensor_strength(field, pixel, other, 0.0, normal_y, normal_x)


@inlined
def _subdivide_and_reweigh(tracer: _Tracer, field: Field, length: int) -> None:
    start, top = ZERO, 0
    tracer.ends[0] = length
    while top >= 0:
        bend = _bend(tracer.path, start, tracer.ends[top])
        if bend:
            top += 1
            tracer.ends[top] = bend
        else:
            _reweigh_piece(tracer, field, start, tracer.ends[top])
            start = tracer.ends[top]
            top -= 1
    for index in range(1, length):
        tracer.untraced[np.uint64(tracer.path[index, 0]), np.uint64(tracer.path[index, 1])] = 0


@kernel
def _reweigh_rows(tracer: _Tracer, field: Field, rings: bool, start: int, stop: int) -> int:
    """Do the arcs whose first end in raster order is in these rows; or the rings, which have no ends.

    Returns the row reached.
    """
    columns = np.empty(tracer.exits.shape[1] + 1, np.int64)
    for y in range(start, stop):
        count, exits, untraced = np.uint64(0), tracer.exits[y], tracer.untraced[y]
        for x in range(len(exits)):
            columns[count] = x
            count += np.uint64((exits[x] == 3) & (untraced[x] == 3) if rings else IS_JUNCTION[exits[x]])
        for x in columns[:count]:
            waiting = np.int64(untraced[x])
            while waiting:
                direction = FIRST_EXIT[waiting]
                length = _trace_arc(tracer, y, x, direction)
                if length == 0:
                    return y
                if (tracer.path[length, 0], tracer.path[length, 1]) >= (y, x):
                    _subdivide_and_reweigh(tracer, field, length)
                waiting &= ~(1 << direction | tracer.path[length, 2])
    return stop


def oriented_strengths(leaves: Array, field: Field) -> Array:
    return arc_strengths(leaves, field) if leaves.ndim == 2 else surface_strengths(leaves, field)


def surface_strengths(leaves: Array, field: Field) -> Array:
    """(pixels, 3): E along the surface normal, for each element across z, y and x."""
    strengths = np.empty((leaves.size, 3), np.float32)
    depth, height, width = leaves.shape

    def reweigh(start: int, stop: int) -> None:
        checkpoint()
        _reweigh_surface_rows(frozen(leaves), field, strengths, start, stop)

    map_spans(reweigh, depth * height, width)
    return strengths


@inlined
def _sobel(
    labels: Array, pixel: int, other: int, first: tuple[int, int, int], second: tuple[int, int, int]
) -> tuple[int, int, int]:
    """The slope from one leaf to the other across an element, and along its two sides, given as offsets."""
    here, there = labels[pixel], labels[other]
    across = along_first = along_second = 0
    for i in range(3):
        for j in range(3):
            near = labels[np.uint64(pixel + first[i] + second[j])]
            far = labels[np.uint64(other + first[i] + second[j])]
            near_side, far_side = int(near == there) - int(near == here), int(far == there) - int(far == here)
            weight_i, weight_j = 1 + (i == 1), 1 + (j == 1)
            across += weight_i * weight_j * (far_side - near_side)
            along_first += (i - 1) * weight_j * (far_side + near_side)
            along_second += (j - 1) * weight_i * (far_side + near_side)
    return across, along_first, along_second


@kernel
def _reweigh_surface_rows(leaves: Array, field: Field, strengths: Array, start: int, stop: int) -> None:
    depth, height, width = leaves.shape
    labels, elements, plane = leaves.reshape(-1), np.empty(3 * width + 1, np.int64), height * width
    steps, normal = (plane, width, 1), np.empty(3)
    for row in range(start, stop):
        z, y = row // height, row % height
        for element in elements[: list_elements(leaves, row, elements)]:
            x, axis = element >> 2, element & 3
            offsets = (
                (-plane * (z > 0), 0, plane * (z < depth - 1)),
                (-width * (y > 0), 0, width * (y < height - 1)),
                (-1 * (x > 0), 0, 1 * (x < width - 1)),
            )
            pixel, first, second = row * width + x, (axis + 1) % 3, (axis + 2) % 3
            other = pixel + steps[axis]
            slopes = _sobel(labels, pixel, other, offsets[first], offsets[second])
            normal[axis], normal[first], normal[second] = slopes
            strengths[pixel, axis] = tensor_strength(
                field, np.uint64(pixel), np.uint64(other),
                normal[0] / field.spacing[0], normal[1] / field.spacing[1], normal[2] / field.spacing[2],
            )  # fmt: skip
