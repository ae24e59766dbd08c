"""The watershed: one leaf for each regional minimum that is deep enough, with boundaries between pixels.

While it runs, the leaf array holds for each pixel either its leaf (from 1, or 0 outside the mask),
`~i` to say that it drains to pixel `i`, or one of the two marks below.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, as_volume, frozen, look_up
from ..core.jit import ZERO, inlined, kernel
from ..core.structures import find
from ..core.threads import map_spans
from .graph import FixedPoint, Passes, region_graph

FLAT = np.int32(2**31 - 1)  # has no lower neighbour
QUEUED = np.int32(2**31 - 2)
NOTHING_KNOWN = np.empty((0, 2), np.int64)


class Slopes(NamedTuple):
    """A watershed under way. Blocks take the same steps as `watershed`, and mind their faces in between."""

    leaves: Array  # flat
    level_sides: Array  # by pixel, a bit for each side whose neighbour is level with it
    steps: Array  # by side: the offset to that neighbour
    flats: Array  # the pixels with no lower neighbour, ascending


def watershed(relief: Array) -> tuple[Array, int]:
    """Label the catchment basins of a float32 relief, in which NaN is outside the mask.

    Pixels drain to their lowest face neighbour, the first in raster order among equals. A plateau
    drains to the nearest part of its lower rim. Leaves are numbered in the raster order of their
    minima. Linear time. Returns the int32 leaves and their count.

    The pixel size has no say: a microscope blurs most along the coarsest axis, so dividing each fall
    by its distance would misplace tilted walls.
    """
    slopes = descend(relief)
    drain_plateaus(slopes)
    count = label_minima(slopes)
    follow_descent(slopes.leaves)
    return slopes.leaves.reshape(relief.shape), count


def descend(relief: Array) -> Slopes:
    volume = as_volume(relief)
    depth, height, width = volume.shape
    steps = np.array([-height * width, -width, -1, 1, width, height * width])
    leaves, level_sides = np.empty(volume.size, np.int32), np.empty(volume.size, np.uint8)

    def descend_rows(start: int, stop: int) -> Array:
        _descend(volume, leaves, level_sides, start, stop)
        return np.flatnonzero(leaves[start * width : stop * width] == FLAT).astype(np.int32) + start * width

    return Slopes(leaves, level_sides, steps, np.concatenate(map_spans(descend_rows, depth * height, width)))


def drain_plateaus(slopes: Slopes, known: Array = NOTHING_KNOWN) -> tuple[Array, Array]:
    """Point flat pixels to their plateau's lower rim. Returns those that drain, and their steps to it.

    `known` has rows of (steps, pixel), ascending, for pixels whose way to a rim lies in another block.
    """
    queue, distances = np.empty_like(slopes.flats), np.empty_like(slopes.flats)
    count = _drain_plateaus(*slopes, known, queue, distances)
    return queue[:count], distances[:count]


def label_minima(slopes: Slopes) -> int:
    """What is still flat cannot drain: each connected part is a regional minimum."""
    return _label_minima(*slopes, np.empty_like(slopes.flats))


def follow_descent(leaves: Array) -> None:
    """Replace each pointer by the leaf that it leads to."""
    # Long spans, since a way that leaves its span is followed step by step.
    map_spans(lambda start, stop: _follow_descent(leaves, start, stop), leaves.size, span=1 << 21)


@kernel
def _descend(relief: Array, leaves: Array, level_sides: Array, start: int, stop: int) -> None:
    """Point each pixel of some rows downhill, and set a bit for each side that is level with it."""
    depth, height, width = relief.shape
    values = relief.reshape(-1)
    steps = (-height * width, -width, -1, 1, width, height * width)
    lowest = np.empty(width, np.float32)
    for row in range(start, stop):
        z, y, first = row // height, row % height, row * width
        here, drains, level = values[first:], leaves[first:], level_sides[first:]
        for x in range(width):
            lowest[x] = here[x]
            level[x] = 0
            drains[x] = FLAT if here[x] == here[x] else 0
        exists = (z > 0, y > 0, True, True, y < height - 1, z < depth - 1)
        for side in range(6):
            if exists[side]:
                skip, count = int(side == 2), width - int(2 <= side <= 3)
                neighbour = first + skip + steps[side]
                _compare_side(
                    here[skip:], values[neighbour:], np.int32(~neighbour),
                    np.uint8(1 << side), lowest[skip : skip + count], drains[skip:], level[skip:],
                )  # fmt: skip


@inlined
def _compare_side(
    here: Array, there: Array, pointer: np.int32, bit: np.uint8, lowest: Array, drains: Array, level: Array
) -> None:
    for x in range(len(lowest)):
        value, best, target = there[x], lowest[x], drains[x]
        lowest[x] = value if value < best else best
        drains[x] = np.int32(pointer - x) if value < best else target
        level[x] |= bit if value == here[x] else np.uint8(0)


@inlined
def _drained_neighbour(leaves: Array, level_sides: Array, steps: Array, pixel: int) -> int:
    for side in range(6):
        if level_sides[pixel] >> side & 1 and leaves[pixel + steps[side]] < 0:
            return pixel + steps[side]
    return -1


@inlined
def _enqueue_level_neighbours(
    leaves: Array, level_sides: Array, steps: Array, pixel: int, queue: Array, end: int
) -> int:
    for side in range(6):
        neighbour = pixel + steps[side]
        if level_sides[pixel] >> side & 1 and leaves[neighbour] == FLAT:
            leaves[neighbour] = QUEUED
            queue[end] = neighbour
            end += 1
    return end


@kernel
def _drain_plateaus(
    leaves: Array, level_sides: Array, steps: Array, flats: Array, known: Array, queue: Array, notes: Array
) -> int:
    """Grow inwards from each plateau's lower rim, a whole ring at a time, so scan order has no say.

    Beside each pixel of the queue, `notes` holds first its outlet and then its distance.
    """
    start, end, told, distance = ZERO, ZERO, ZERO, ZERO
    for pixel in flats:
        if level_sides[pixel] and _drained_neighbour(leaves, level_sides, steps, pixel) >= 0:
            leaves[pixel] = QUEUED
            queue[end] = pixel
            end += 1
    while start < end or told < len(known):
        distance = distance + 1 if start < end else known[told, 0]
        while told < len(known) and known[told, 0] == distance:
            if leaves[known[told, 1]] == FLAT:
                leaves[known[told, 1]] = QUEUED
                queue[end] = known[told, 1]
                end += 1
            told += 1
        ring = range(start, end)
        start = end
        for i in ring:  # a known pixel has no outlet here, and any pointer marks it as drained
            notes[i] = max(_drained_neighbour(leaves, level_sides, steps, queue[i]), 0)
        for i in ring:
            leaves[queue[i]], notes[i] = ~notes[i], distance
            end = _enqueue_level_neighbours(leaves, level_sides, steps, queue[i], queue, end)
    return end


@kernel
def _label_minima(leaves: Array, level_sides: Array, steps: Array, flats: Array, stack: Array) -> int:
    count = 0
    for first in flats:
        if leaves[first] == FLAT:
            count += 1
            stack[0], top = first, ZERO + 1
            while top:
                pixel = stack[top - 1]
                leaves[pixel] = count
                top = _enqueue_level_neighbours(leaves, level_sides, steps, pixel, stack, top - 1)
    return count


@inlined
def _jump(leaves: Array, pixel: np.uint64) -> None:
    state = leaves[pixel]
    leaves[pixel] = leaves[np.uint64(~state) if state < 0 else pixel]


@kernel
def _follow_descent(leaves: Array, start: int, stop: int) -> None:
    """Threads may race here: whatever is read or written is the right leaf, or a pixel on the way to it."""
    # Two sweeps without branches settle nearly every pixel.
    for pixel in range(start, stop):
        _jump(leaves, np.uint64(pixel))
    for pixel in range(stop - 1, start - 1, -1):
        _jump(leaves, np.uint64(pixel))
    for pixel in range(start, stop):
        leaf = leaves[np.uint64(pixel)]
        if leaf < 0:
            while leaf < 0:
                leaf = leaves[np.uint64(~leaf)]
            state = ~pixel
            while state < 0:
                on_path = np.uint64(~state)
                state = leaves[on_path]
                leaves[on_path] = leaf


def fill_shallow(relief: Array, min_depth: float, open_faces: Sequence[tuple[slice, ...]] = ()) -> Array:
    """Raise each lake less than `min_depth` deep to the pass where it spills into a deeper one.

    For a block, `open_faces` are where the relief goes on. A lake that reaches one may be deeper than
    it looks, so it stays.
    """
    leaves, count = watershed(relief)
    if count < 2:
        return relief
    fixed = FixedPoint.fitting(float(np.fmax.reduce(relief, None)), relief.shape, (1.0,) * relief.ndim)
    graph = region_graph(leaves, count, relief, fixed)
    brims = np.full(count + 1, np.inf, np.float32)
    for face in open_faces:
        np.fmin.at(brims, leaves[face].ravel(), relief[face].ravel())
    levels, parents = np.zeros(count + 1, np.float32), np.arange(count + 1, dtype=np.int32)
    _water_levels(graph.passes()[1], graph.basins["floor"].copy(), brims, float(min_depth), parents, levels)
    return frozen(np.maximum(relief, look_up(levels, leaves)))


@kernel
def _water_levels(
    ascending: Passes, floors: Array, brims: Array, min_depth: float, parents: Array, levels: Array
) -> None:
    """Join lakes by ascending pass. Each is named after its deepest basin; the passes' ends are used up."""
    lows, highs, passes = ascending
    for index in range(len(passes)):
        deep, shallow = find(parents, lows[index]), find(parents, highs[index])
        if (floors[shallow], shallow) < (floors[deep], deep):
            deep, shallow = shallow, deep
        depth = np.float64(passes[index]) - floors[shallow]
        fills = deep != shallow and depth < min_depth and passes[index] <= brims[shallow]
        lows[index], highs[index] = deep, shallow if fills else 0
        parents[shallow], brims[deep] = deep, min(brims[deep], brims[shallow])
    for index in range(len(passes) - 1, -1, -1):
        if highs[index]:
            levels[highs[index]] = max(passes[index], levels[lows[index]])
