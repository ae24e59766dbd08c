import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices, integer_array_indices

from napari_ucm.gui.layers.live import LiveArray

SHAPE = (3, 4, 5)


@given(st.one_of(basic_indices(SHAPE, allow_newaxis=True), integer_array_indices(SHAPE)))
def test_reading_and_writing_are_numpys(key):
    backing, expected = np.arange(60).reshape(SHAPE), np.arange(60).reshape(SHAPE)

    def write(window, _, after):
        backing[np.ix_(*window)] = after

    array = LiveArray(tuple(map(range, SHAPE)), int, lambda window: backing[np.ix_(*window)])
    array.write = write
    assert np.array_equal(array[key], expected[key])
    array[key] = expected[key] = -1
    assert np.array_equal(array, expected)
    assert (array == -1).sum() == (expected == -1).sum()
