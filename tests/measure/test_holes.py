import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_ucm.core.runs import Runs
from napari_ucm.measure.filters import holes


@given(st.integers(0, 9999), st.sampled_from([(9, 11), (1, 8, 8), (5, 6, 7), (1, 9)]))
def test_holes_are_the_gaps_that_one_region_encloses(seed, shape):
    labels = np.random.default_rng(seed).choice([0, 3, 2**40], shape, p=[0.25, 0.7, 0.05])
    expected, plain = np.zeros(shape, np.int64), labels.squeeze()
    gaps, count = ndimage.label(np.pad(plain, 1) == 0)
    for gap in range(2, count + 1 if plain.ndim > 1 else 0):  # the first is the outside
        around = np.unique(np.pad(plain, 1)[ndimage.binary_dilation(gaps == gap)])[1:]
        if len(around) == 1:
            expected[(gaps == gap)[(slice(1, -1),) * plain.ndim].reshape(shape)] = around[0]
    found = np.zeros(labels.size, np.int64)
    pixels, values = holes(Runs.of_array(labels), shape).pixels()
    found[pixels] = values
    np.testing.assert_array_equal(found.reshape(shape), expected)
