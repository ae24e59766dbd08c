"""Slow, obvious versions of what the kernels do, and inputs for them."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage


def canonical(labels):
    """Labels renumbered by first appearance, with 0 kept."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.where(labels == 0, 0, first[inverse].reshape(labels.shape) + 1)


def same_partition(one, other):
    return np.array_equal(canonical(np.asarray(one)), canonical(np.asarray(other)))


def elements(shape):
    """Every pair of face neighbours with its axis, in raster order."""
    for pixel in np.ndindex(shape):
        for axis in range(len(shape)):
            other = tuple(p + (a == axis) for a, p in enumerate(pixel))
            if other[axis] < shape[axis]:
                yield pixel, other, axis


def greedy_merges(contour_map, leaves, spacing=None):
    """Yield each merge's height and the labels after it, recounting all boundaries every time."""
    labels = np.array(leaves)
    areas = [1 / Fraction(size) for size in spacing or (1,) * labels.ndim]
    pairs = [
        (p, q, Fraction(float(max(contour_map[p], contour_map[q]))), areas[axis])
        for p, q, axis in elements(labels.shape)
        if labels[p] and labels[q] and labels[p] != labels[q]
    ]
    while True:
        sums = {}  # in order of first element, which min() keeps among equals
        for p, q, strength, area in pairs:
            if labels[p] != labels[q]:
                total = sums.setdefault(frozenset((labels[p], labels[q])), [0, 0])
                total[0] += strength * area
                total[1] += area
        if not sums:
            return
        (one, other), (total, area) = min(sums.items(), key=lambda item: item[1][0] / item[1][1])
        labels[labels == one] = other
        yield float(total / area), labels.copy()


def smooth_noise(shape, sigma=1.5, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), sigma)
    return ((noise - noise.min()) / np.ptp(noise)).astype(np.float32)


@st.composite
def small_maps(draw, masked=False):
    """2D and 3D maps, from a few values full of ties and plateaus to all different."""
    sides = [st.integers(1, 14)] * 2, [st.integers(1, 6)] * 3
    shape = draw(st.one_of(*(st.tuples(*axes) for axes in sides)))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    values = random.integers(0, draw(st.sampled_from([2, 3, 6, 10_000])), shape).astype(np.float32)
    if masked and draw(st.booleans()):
        values[(random.random(shape) < 0.25) & (np.arange(values.size).reshape(shape) > 0)] = np.nan
    return values
