"""The oriented watershed transform in 2D: trace arcs, straighten them, and reweigh each element.

Arcs run along cracks, from vertex to vertex; vertex (y, x) is the top left corner of pixel (y, x).
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, frozen
from ...core.jit import ZERO, inlined, kernel
from ...core.progress import checkpoint
from ...core.threads import map_spans
from .orientation import Field, nearest_angle, tensor_strength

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
        next_y, next_x, vertical = (
            y + STEP_Y[np.uint64(direction)],
            x + STEP_X[np.uint64(direction)],
            direction & 1,
        )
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
    farthest, most = (
        0,
        max(BEND_PIXELS**2, BEND_SHARE**2 * chord) * max(chord, 1),
    )  # all squared, times the chord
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
