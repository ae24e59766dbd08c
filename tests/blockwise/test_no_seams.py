"""Whatever the blocks, the hierarchy is the one that the in-memory path builds."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import small_maps, smooth_noise

import napari_ucm as ucm
from napari_ucm.blockwise import basins, staging
from napari_ucm.image.tissue import generate_tissue


def assert_same(lazy, tree):
    assert isinstance(lazy.leaves, da.Array)
    np.testing.assert_array_equal(lazy.leaves, tree.leaves)
    np.testing.assert_array_equal(lazy.graph.boundaries, tree.graph.boundaries)
    for field in ("size", "floor", "mass"):
        np.testing.assert_allclose(lazy.graph.basins[field], tree.graph.basins[field], rtol=1e-12)
    for mine, theirs in zip(lazy.dendrogram, tree.dendrogram, strict=True):  # so every cut is the same
        np.testing.assert_array_equal(mine, theirs)
    assert lazy.suggested == tree.suggested


@pytest.fixture
def least_halo(monkeypatch):
    """So that small plateaus already reach beyond it."""
    monkeypatch.setitem(basins.FLOOD_HALO, 2, 2)
    monkeypatch.setitem(basins.FLOOD_HALO, 3, 2)


@settings(max_examples=30)
@given(small_maps(masked=True), st.data())
def test_any_map_in_any_blocks(least_halo, values, data):
    chunks, block = (
        [data.draw(st.integers(-(-side // most), side)) for side in values.shape]
        for most in (2, 6 - values.ndim)
    )
    options = {"spacing": (2.5, 1, 1)[: values.ndim], "min_size": data.draw(st.sampled_from([0, 4]))}
    values = values - data.draw(st.sampled_from([0, 2.3]))
    assert_same(
        ucm.build(da.from_array(values, chunks), block=block, **options, orient=False),
        ucm.build(values, **options, orient=False),
    )


@settings(max_examples=16)
@given(st.sampled_from([(40, 37), (11, 16, 18)]), st.integers(0, 2**32), st.sampled_from([0.003, 0.02]))
def test_wide_terraces_with_few_outlets_and_winding_masks(least_halo, shape, seed, outlets):
    random = np.random.default_rng(seed)
    values = (smooth_noise(shape, 4, seed) * 2).round() + 1
    values[random.random(shape) < outlets] = 0
    mask = random.random(shape) > 0.3
    block = [int(random.integers(side // (6 - len(shape)) + 1, side)) for side in shape]
    assert_same(
        ucm.build(values, mask=mask, block=block, orient=False), ucm.build(values, mask=mask, orient=False)
    )


@pytest.mark.parametrize("may_measure_whole", [False, True])
def test_a_plateau_that_winds_through_all_blocks_is_split_halfway(may_measure_whole, monkeypatch):
    monkeypatch.setattr(basins, "BYTES_A_PIXEL", 1 if may_measure_whole else 2**60)
    values, mask, steps = np.ones((41, 120)), np.zeros((41, 120), bool), []
    mask[::2], mask[1::4, -1], mask[3::4, 0] = True, True, True
    values[0, 0] = values[-1, -1] = 0
    tree = ucm.build(
        values, mask=mask, block=(41, 60), progress=lambda step, _: steps.append(step), orient=False
    )
    assert np.bincount(np.ravel(np.asarray(tree.leaves)))[1:].tolist() == [mask.sum() // 2] * 2
    assert (steps.count("Dividing plateaus") < 16) == may_measure_whole


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (1, 9, 10), (8, 9, 10)])
def test_one_plateau_over_the_whole_image_is_one_leaf(shape):
    tree = ucm.build(da.zeros(shape, chunks=6), block=6, orient=False)
    assert tree.n_leaves == 1
    assert (np.asarray(tree.cut()) == 1).all()


def test_an_empty_mask_gives_no_leaves():
    tree = ucm.build(da.ones((8, 8)), mask=da.zeros((8, 8)), block=4, orient=False)
    assert tree.n_leaves == 0
    assert not np.asarray(tree.cut()).any()


@pytest.mark.parametrize("dtype", [">u2", "bool", "float16", "int8"])
def test_other_types(dtype):
    values = (smooth_noise((20, 24)) * 9 - 4 * (dtype == "int8")).astype(int).astype(dtype)
    assert_same(ucm.build(da.from_array(values, 12), block=12, orient=False), ucm.build(values, orient=False))


@pytest.mark.parametrize("merge", ["depth", "volume", "contrast"])
def test_other_rules(merge):
    values = generate_tissue((60, 70), 14)[0]
    assert_same(
        ucm.build(values, merge=merge, block=40, orient=False), ucm.build(values, merge=merge, orient=False)
    )


def test_own_leaves_are_divided_by_the_mask_alone():
    values, leaves = smooth_noise((30, 30)), (smooth_noise((30, 30), 3, seed=1) * 6).astype(int) * 2**40
    mask = np.ones((30, 30), bool)
    mask[:, 13], mask[20, :10] = False, False
    options = {"leaves": leaves, "mask": mask}
    assert_same(
        ucm.build(values, block=11, **options, orient=False), ucm.build(values, **options, orient=False)
    )


@pytest.mark.parametrize("shape", [(150, 170), (20, 24, 28)])
def test_oriented_maps_and_a_local_detector(shape):
    image, block = generate_tissue(shape, 14)[0], [side // 2 + 1 for side in shape]
    assert_same(ucm.build(image, orient=True, block=block), ucm.build(image, orient=True))
    counts = image.astype(np.uint16) * 11 + 100  # its levels are its own least and greatest value
    options = {"mask": smooth_noise(shape, 5) > 0.3, "spacing": (2, 1, 1)[: len(shape)]}
    lazy = ucm.segment(da.from_array(counts, 64), "gradient", block=block, **options)
    assert_same(lazy, ucm.segment(counts, "gradient", **options))


def test_a_stack_of_angles():
    stack, angles = np.moveaxis(smooth_noise((4, 40, 50)), 0, -1) - 0.2, np.arange(4) * np.pi / 4
    assert_same(ucm.build(da.from_array(stack, 25), angles=angles, block=25), ucm.build(stack, angles=angles))


def test_contours_with_a_relief_of_their_own():
    contours = ucm.detect(generate_tissue((60, 70), 14)[0], "canny")
    assert_same(ucm.build(contours, block=32), ucm.build(contours))


def test_colour_and_blocks_that_are_all_nan(monkeypatch):
    monkeypatch.setattr(staging, "TRIAL_PIXELS", 64)  # so the tile that is tried first is all NaN too
    image = np.moveaxis(smooth_noise((3, 60, 64)), 0, -1).copy()
    image[:, :40] = np.nan
    lazy = ucm.segment(da.from_array(image, 20), "gradient", block=(60, 20))
    assert_same(lazy, ucm.segment(image, "gradient"))


@pytest.mark.parametrize("shape", [(23, 31), (7, 9, 11)])
def test_lazy_maps_and_their_slices(shape):
    values = smooth_noise(shape, 1)
    lazy, tree = (
        ucm.build(values, mask=values < 0.8, block=6, orient=False),
        ucm.build(values, mask=values < 0.8, orient=False),
    )
    for draw in (
        lambda t: t.cut(regions=5),
        lambda t: t.ucm(),
        lambda t: t.owt(double=True),
        lambda t: t.draw(t.graph.means, rim=2, double=True, dtype=np.float32),
    ):
        mine, theirs = draw(lazy), draw(tree)
        assert isinstance(mine, da.Array)
        assert mine.dtype == theirs.dtype
        for key in (..., 3, -1, np.s_[2:6, ::-3], np.s_[1::2, 4], np.s_[3:3], np.s_[None, [4, 1]]):
            np.testing.assert_array_equal(mine[key], theirs[key])
    corner = (0,) * len(shape), tuple(side - 1 for side in shape)
    assert lazy.distance(*corner) == tree.distance(*corner)
