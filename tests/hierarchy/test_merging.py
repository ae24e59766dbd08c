import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import greedy_merges, same_partition, small_maps, smooth_noise
from scipy import ndimage

import napari_ucm as ucm
from napari_ucm.hierarchy.merging import mean_merging


@given(small_maps(masked=True), st.booleans(), st.booleans())
def test_merges_are_those_of_naive_greedy_merging(values, anisotropic, in_bands):
    spacing = (2.0, 0.5, 0.75)[-values.ndim :] if anisotropic else None
    with pytest.MonkeyPatch.context() as patch:
        if in_bands:  # as on a large image
            patch.setattr(mean_merging, "LAST_BAND", 0)
            patch.setattr(mean_merging, "BATCH", 3)
        tree = ucm.build(values, spacing=spacing, orient=False)
    expected = list(greedy_merges(values, tree.leaves, spacing))
    assert tree.heights.tolist() == [height for height, _ in expected]
    for merges, (_, labels) in enumerate(expected, 1):
        assert same_partition(tree.cut(regions=tree.n_leaves - merges), labels)


@pytest.mark.parametrize("shape", [(420, 500), (40, 70, 80)])
@pytest.mark.parametrize("levels", [7, 100_000])
@pytest.mark.parametrize("orient", [False, True])
def test_threads_and_bands_do_not_change_the_tree(shape, levels, orient, monkeypatch):
    values = np.rint(smooth_noise(shape, 1) * levels)
    monkeypatch.setattr(mean_merging, "GIANT", 256)
    with ucm.limit_threads(3):
        threaded = ucm.build(values, orient=orient)
    monkeypatch.setattr(mean_merging, "LAST_BAND", 10**9)
    with ucm.limit_threads(1):
        single = ucm.build(values, orient=orient)
    assert np.array_equal(threaded.leaves, single.leaves)
    for one, other in zip(threaded.dendrogram, single.dendrogram, strict=True):
        assert np.array_equal(one, other)


def test_a_grid_of_90_000_minima_does_not_overflow():
    values = np.ones((600, 600))
    values[::2, ::2] = 0
    tree = ucm.build(values, orient=False)
    assert tree.n_leaves == len(np.unique(tree.cut(0))) == 90_000
    assert tree.cut(regions=65_535).dtype == np.uint16
    assert tree.cut(regions=65_536).max() == 65_536


def test_one_basin_that_absorbs_100_000_small_ones_in_turn():
    values = np.full((3, 200_000), 1e6)
    values[0], values[1, ::2], values[2, ::2] = 0, 1 + np.arange(100_000), 0
    tree = ucm.build(values, orient=False)
    assert tree.n_leaves == 100_001
    assert (tree.cut(np.inf) == 1).all()


def test_min_size_joins_a_small_leaf_across_its_weakest_boundary():
    values = np.array([[0, 0, 0, 0, 8, 5, 6, 0, 0, 0, 0]])
    assert ucm.build(values, orient=False).n_leaves == 3
    tree = ucm.build(values, min_size=3, orient=False)
    assert tree.leaves.tolist() == [[1] * 5 + [2] * 6]
    assert tree.heights.tolist() == [8]


@given(small_maps(masked=True), st.integers(2, 12))
def test_min_size_leaves_no_small_leaf_that_has_a_neighbour(values, min_size):
    tree = ucm.build(values, min_size=min_size, orient=False)
    parts = ndimage.label(~np.isnan(values))[0]
    for leaf in range(1, tree.n_leaves + 1):
        inside = tree.leaves == leaf
        assert inside.sum() >= min(min_size, (parts == parts[inside][0]).sum())
    assert tree.heights.tolist() == [height for height, _ in greedy_merges(values, tree.leaves)]


@pytest.mark.parametrize("factor", [1, 2**40, -3])
def test_own_leaves_may_have_any_ids(factor):
    values = np.rint(smooth_noise((12, 12)) * 100)
    tiles = np.arange(16).reshape(4, 4).repeat(3, 0).repeat(3, 1)
    tree = ucm.build(values, leaves=tiles * factor, orient=False)
    assert same_partition(tree.leaves, tiles + 1)
    assert tree.heights.tolist() == [height for height, _ in greedy_merges(values, tiles + 1)]


def test_own_leaves_do_not_bridge_a_gap_in_the_mask():
    tree = ucm.build(np.zeros((1, 5)), leaves=np.ones((1, 5)), mask=[[1, 1, 0, 1, 1]], orient=False)
    assert tree.cut(regions=1).tolist() == [[1, 1, 0, 2, 2]]


@pytest.mark.parametrize("rule", ["mean", "depth", "contrast"])
def test_merging_can_be_cancelled_after_it_has_begun(rule):
    reports = []

    def progress(step, done):
        reports.append(step)
        if reports.count("Merging regions") == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ucm.build(np.random.default_rng(0).random((200, 200)), merge=rule, progress=progress, orient=False)
