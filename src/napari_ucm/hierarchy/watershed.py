"""The watershed: one leaf for each regional minimum, with boundaries between pixels.

While it runs, the leaf array holds for each pixel either its leaf (from 1, or 0 outside the mask),
`~i` to say that it drains to pixel `i`, or one of the two marks below.
"""

import numpy as np

from .arrays import Array, as_volume, volume_spacing
from .jit import ZERO, inlined, kernel
from .threads import map_spans

FLAT = np.int32(2**31 - 1)  # has no lower neighbour
QUEUED = np.int32(2**31 - 2)


def watershed(relief: Array, spacing: tuple[float, ...]) -> tuple[Array, int]:
    """Label the catchment basins of a float32 relief, in which NaN is outside the mask.

    Pixels drain to their steepest face neighbour, the first in raster order among equals. A plateau
    drains to the nearest part of its lower rim. Leaves are numbered in the raster order of their
    minima. Linear time. Returns the int32 leaves and their count.
    """
    volume = as_volume(relief)
    depth, height, width = volume.shape
    steps = np.array([-height * width, -width, -1, 1, width, height * width])
    distances = volume_spacing(spacing)
    steepness = (distances.max() / distances).astype(np.float32)
    leaves, level_sides = np.empty(volume.size, np.int32), np.empty(volume.size, np.uint8)

    def descend(start: int, stop: int) -> Array:
        _descend(volume, steepness, leaves, level_sides, start, stop)
        return np.flatnonzero(leaves[start * width : stop * width] == FLAT).astype(np.int32) + start * width

    flats = np.concatenate(map_spans(descend, depth * height, width))
    queue = np.empty_like(flats)
    _drain_plateaus(leaves, level_sides, steps, flats, queue, np.empty_like(flats))
    count = _label_minima(leaves, level_sides, steps, flats, queue)
    map_spans(lambda start, stop: follow_descent(leaves, start, stop), leaves.size)
    return leaves.reshape(relief.shape), count


@kernel
def _descend(
    relief: Array, steepness: Array, leaves: Array, level_sides: Array, start: int, stop: int
) -> None:
    """Point each pixel of some rows downhill, and set a bit for each side that is level with it."""
    depth, height, width = relief.shape
    values = relief.reshape(-1)
    steps = (-height * width, -width, -1, 1, width, height * width)
    drop = np.empty(width, np.float32)
    for row in range(start, stop):
        z, y, first = row // height, row % height, row * width
        here, drains, level = values[first:], leaves[first:], level_sides[first:]
        for x in range(width):
            drop[x] = 0
            level[x] = 0
            drains[x] = FLAT if here[x] == here[x] else 0
        exists = (z > 0, y > 0, True, True, y < height - 1, z < depth - 1)
        for side in range(6):
            if exists[side]:
                skip, count = int(side == 2), width - int(2 <= side <= 3)
                neighbour = first + skip + steps[side]
                _compare_side(
                    here[skip:], values[neighbour:], steepness[min(side, 5 - side)], np.int32(~neighbour),
                    np.uint8(1 << side), drop[skip : skip + count], drains[skip:], level[skip:],
                )  # fmt: skip


@inlined
def _compare_side(
    here: Array,
    there: Array,
    steepness: float,
    pointer: np.int32,
    bit: np.uint8,
    drop: Array,
    drains: Array,
    level: Array,
) -> None:
    for x in range(len(drop)):
        fall = (here[x] - there[x]) * steepness
        best, target = drop[x], drains[x]
        drop[x] = fall if fall > best else best
        drains[x] = np.int32(pointer - x) if fall > best else target
        level[x] |= bit if fall == 0 else np.uint8(0)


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
    leaves: Array, level_sides: Array, steps: Array, flats: Array, queue: Array, outlets: Array
) -> None:
    """Grow inwards from each plateau's lower rim, a whole ring at a time, so scan order has no say."""
    start, end = ZERO, ZERO
    for pixel in flats:
        if level_sides[pixel] and _drained_neighbour(leaves, level_sides, steps, pixel) >= 0:
            leaves[pixel] = QUEUED
            queue[end] = pixel
            end += 1
    while start < end:
        ring = range(start, end)
        start = end
        for i in ring:
            outlets[i] = _drained_neighbour(leaves, level_sides, steps, queue[i])
        for i in ring:
            leaves[queue[i]] = ~outlets[i]
            end = _enqueue_level_neighbours(leaves, level_sides, steps, queue[i], queue, end)


@kernel
def _label_minima(leaves: Array, level_sides: Array, steps: Array, flats: Array, stack: Array) -> int:
    """What is still flat cannot drain: each connected part is a regional minimum."""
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
def follow_descent(leaves: Array, start: int, stop: int) -> None:
    """Replace the pointers of some pixels by the leaves that they lead to.

    Threads may race here: whatever is read or written is the right leaf, or a pixel on the way to it.
    """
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
