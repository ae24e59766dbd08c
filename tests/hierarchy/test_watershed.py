import numpy as np
import pytest
from hypothesis import given
from oracles import elements, small_maps
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import local_minima

import napari_ucm as ucm


@given(small_maps(masked=True))
def test_one_connected_leaf_for_each_regional_minimum(values):
    tree = ucm.build(values, orient=False)
    walled = np.pad(np.nan_to_num(values, nan=1e9), 1, constant_values=1e9)
    minima, count = ndimage.label(local_minima(walled, connectivity=1)[(slice(1, -1),) * values.ndim])
    assert tree.n_leaves == count == label(tree.leaves, connectivity=1).max()
    assert np.array_equal(tree.leaves[minima > 0], minima[minima > 0])
    assert np.array_equal(tree.leaves == 0, np.isnan(values))


@given(small_maps())
def test_a_pixel_shares_its_leaf_with_a_lowest_neighbour(values):
    leaves = ucm.build(values, orient=False).leaves
    lowest, lowest_in_leaf = values.copy(), values.copy()
    for p, q, _ in elements(values.shape):
        for here, there in ((p, q), (q, p)):
            lowest[here] = min(lowest[here], values[there])
            if leaves[here] == leaves[there]:
                lowest_in_leaf[here] = min(lowest_in_leaf[here], values[there])
    assert np.array_equal(lowest, lowest_in_leaf)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_saturated_ridge_splits_in_the_middle(axis):
    profile = np.array([0, 0, 0, 9, 9, 9, 9, 9, 9, 1, 1])
    leaves = ucm.build(np.moveaxis(np.broadcast_to(profile, (4, 5, 11)), 2, axis), orient=False).leaves
    assert (np.moveaxis(leaves, axis, 2) == [1] * 6 + [2] * 5).all()


def test_the_pixel_size_does_not_move_boundaries():
    values = np.array([[9, 0, 9], [3, 5, 9], [9, 9, 9]])
    assert ucm.build(values, orient=False).leaves[1, 1] == 1
    assert ucm.build(values, spacing=(4, 1), orient=False).leaves[1, 1] == 1


def test_long_paths_need_no_recursion():
    snake = np.full((801, 800), 1e7, np.float32)
    path = np.arange(401 * 801, dtype=np.float32).reshape(401, 801)
    snake[0::4], snake[2::4] = path[0::2, :-1], path[1::2, -2::-1]
    snake[1::4, -1], snake[3::4, 0] = path[:-1:2, -1], path[1::2, -1]
    for values in (snake, snake[::-1], np.arange(2_000_000).reshape(1, -1)):
        assert (ucm.build(values, orient=False).leaves == 1).all()
