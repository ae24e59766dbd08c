import heapq
import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_ucm.hierarchy.partitions import flood


def flooded_by_definition(regions, relief, seeds):
    """The lowest waiting pixel, and the oldest among equals, claims its free neighbours."""
    labels, ages = dict(seeds), itertools.count()
    waiting = sorted((relief[pixel], next(ages), pixel) for pixel in seeds)
    steps = [*-np.eye(relief.ndim, dtype=int), *np.eye(relief.ndim, dtype=int)[::-1]]
    while waiting:
        water, _, pixel = heapq.heappop(waiting)
        for other in (tuple(pixel + step) for step in steps):
            inside = all(0 <= at < side for at, side in zip(other, relief.shape, strict=True))
            if inside and other not in labels and regions[other] == regions[pixel]:
                labels[other] = labels[pixel]
                heapq.heappush(waiting, (max(relief[other], water), next(ages), other))
    return labels


@given(st.integers(0, 10**6), st.sampled_from([(1, 9), (9, 11), (4, 5, 6)]), st.sampled_from([1, 3, 200]))
def test_a_flood_follows_its_definition(seed, shape, levels):
    random = np.random.default_rng(seed)
    regions = (random.random(shape) < 0.8).astype(np.int32)
    relief = random.integers(levels, size=shape).astype(np.float32) + 30_000
    pixels = random.choice(regions.size, 4, replace=False)
    reached, labels = flood(regions, relief, pixels, np.arange(4), regions.size)
    seeds = {np.unravel_index(pixel, shape): label for label, pixel in enumerate(pixels)}
    found = {np.unravel_index(pixel, shape): label for pixel, label in zip(reached, labels, strict=True)}
    assert found == flooded_by_definition(regions, relief, seeds)
