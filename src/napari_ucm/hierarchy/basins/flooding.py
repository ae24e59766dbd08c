"""A seeded watershed that stays inside regions, and costs only as much as they are large."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, as_volume, frozen
from ...core.jit import ZERO, kernel
from ...core.min_heap import pop, push


class _Front(NamedTuple):
    """Entries of the reached pixels whose neighbours are still to come, by level and then by age."""

    levels: Array  # a heap of those above the water
    entries: Array
    under: Array  # a plain queue of those at the water's level, which on a plateau are all


def flood(
    regions: Array, relief: Array | None, pixels: Array, labels: Array, most: int
) -> tuple[Array, Array]:
    """Divide the regions that hold seed pixels, at most `most` pixels in all, between their seeds.

    Without a relief, and on its plateaus, the nearest seed wins. Returns flat indices and their labels.
    """
    volume = frozen(as_volume(np.ascontiguousarray(regions, np.int32)))
    heights = frozen(np.empty(0, np.float32) if relief is None else relief.reshape(-1))
    reached, taken = np.empty(most, np.int64), np.empty(most, np.int64)
    reached[: len(pixels)], taken[: len(pixels)] = pixels, labels
    seen = np.zeros(volume.size, bool)
    front = _Front(np.empty(most + 1), np.empty(most + 1, np.int64), np.empty(most, np.int64))
    count = _flood(volume, heights, len(pixels), reached, taken, seen, front)
    return reached[:count], taken[:count]


@kernel
def _flood(
    volume: Array,
    relief: Array,
    count: int,
    reached: Array,
    labels: Array,
    seen: Array,
    front: _Front,
) -> int:
    depth, height, width = volume.shape
    regions, plane, waiting = volume.reshape(-1), height * width, ZERO
    (levels, entries, under), level, first, last = front, -np.inf, 0, 0
    for entry in range(count):
        seen[reached[entry]] = True
        waiting = push(levels, entries, waiting, relief[reached[entry]] if len(relief) else 0.0, entry)
    while waiting or first < last:
        if waiting and (first == last or levels[0] == level):
            level, entry = levels[0], entries[0]
            waiting = pop(levels, entries, waiting)
        else:
            entry, first = under[first], first + 1
        pixel = reached[entry]
        z, y, x = pixel // plane, pixel // width % height, pixel % width
        for step in (
            -plane * (z > 0),
            -width * (y > 0),
            -1 * (x > 0),
            1 * (x < width - 1),
            width * (y < height - 1),
            plane * (z < depth - 1),
        ):
            other = pixel + step
            if not seen[other] and regions[other] == regions[pixel]:
                seen[other], reached[count], labels[count] = True, other, labels[entry]
                if len(relief) and relief[other] > level:
                    waiting = push(levels, entries, waiting, relief[other], count)
                else:
                    under[last], last = count, last + 1
                count += 1
    return count
