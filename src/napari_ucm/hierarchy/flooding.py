"""A seeded watershed that stays inside regions, and costs only as much as they are large."""

import numpy as np

from .arrays import Array, as_volume, frozen
from .jit import ZERO, kernel
from .min_heap import pop, push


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
    count = _flood(
        volume, heights, len(pixels), reached, taken, seen, np.empty(most + 1), np.empty(most + 1, np.int64)
    )
    return reached[:count], taken[:count]


@kernel
def _flood(
    volume: Array,
    relief: Array,
    count: int,
    reached: Array,
    labels: Array,
    seen: Array,
    levels: Array,
    entries: Array,
) -> int:
    depth, height, width = volume.shape
    regions, plane, waiting = volume.reshape(-1), height * width, ZERO
    for entry in range(count):
        seen[reached[entry]] = True
        waiting = push(levels, entries, waiting, relief[reached[entry]] if len(relief) else 0.0, entry)
    while waiting:
        level, entry = levels[0], entries[0]
        waiting = pop(levels, entries, waiting)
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
                waiting = push(
                    levels, entries, waiting, max(level, relief[other]) if len(relief) else 0.0, count
                )
                count += 1
    return count
