import numpy as np
import pytest
from hypothesis import given
from oracles import same_partition, small_maps, smooth_noise
from scipy import ndimage
from skimage.morphology import h_minima

import napari_ucm as ucm

RULES = ["depth", "volume", "contrast"]


@pytest.mark.parametrize("shape", [(60, 70), (14, 20, 22)])
@pytest.mark.parametrize("h", [0.02, 0.1])
def test_each_region_of_a_depth_cut_holds_one_h_minimum(shape, h):
    relief = smooth_noise(shape)
    minima = h_minima(relief, h, ndimage.generate_binary_structure(len(shape), 1)) > 0
    labels = ucm.build(relief, merge="depth", orient=False).cut(h)
    assert sorted(labels[minima]) == list(range(1, labels.max() + 1))


def test_depth_is_the_pass_above_the_shallower_floor():
    tree = ucm.build(np.array([[0, 5, 3, 9, 1, 4, 3.5]]), merge="depth", orient=False)
    assert tree.heights.tolist() == [0.5, 2, 8]


def test_volume_ends_a_deep_pit_before_a_wide_pond():
    relief = np.array([[0] * 30 + [4] + [3] * 40 + [5, 0]], float)
    by_depth, by_volume = (
        ucm.build(relief, merge=rule, orient=False).cut(regions=2)[0] for rule in ("depth", "volume")
    )
    assert by_depth[0] == by_depth[50] != by_depth[-1]
    assert by_volume[0] != by_volume[50] == by_volume[-1]
    assert ucm.build(relief, merge="volume", orient=False).heights == pytest.approx([5, 40], rel=0.05)


def test_contrast_keeps_a_faint_wall_on_dark_ground_longer_than_a_ripple_on_bright_ground():
    relief = np.array([[0] * 20 + [4] + [0] * 20 + [20] + [8] * 20 + [10] + [8] * 20], float)
    by_mean, by_contrast = (
        ucm.build(relief, merge=rule, orient=False).cut(regions=3)[0] for rule in ("mean", "contrast")
    )
    assert by_mean[0] == by_mean[30]
    assert by_contrast[0] != by_contrast[30] != by_contrast[50] == by_contrast[-1]
    assert ucm.build(relief, merge="contrast", orient=False).heights[0] == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("rule", RULES)
@given(relief=small_maps(masked=True))
def test_every_rule_joins_each_part_of_the_mask_through_connected_regions(rule, relief):
    tree = ucm.build(relief, merge=rule, orient=False)
    assert same_partition(tree.cut(regions=1), ndimage.label(~np.isnan(relief))[0])
    assert (np.diff(tree.heights, prepend=0) >= 0).all()
    labels = tree.cut()
    assert all(ndimage.label(labels == label)[1] == 1 for label in range(1, labels.max() + 1))


@pytest.mark.parametrize("rule", RULES)
def test_changing_the_rule_keeps_the_leaves_and_equals_a_fresh_build(rule):
    relief = smooth_noise((50, 60))
    tree = ucm.build(relief, orient=False)
    changed, fresh = tree.remerged(rule), ucm.build(relief, merge=rule, orient=False)
    assert changed.leaves is tree.leaves
    assert np.array_equal(changed.heights, fresh.heights)
    assert np.array_equal(changed.cut(), fresh.cut())


@pytest.mark.parametrize("rule", RULES)
def test_the_units_of_the_map_do_not_change_the_regions(rule):
    relief = np.rint(smooth_noise((50, 60)) * 4096)
    assert np.array_equal(
        ucm.build(relief, merge=rule, orient=False).cut(),
        ucm.build(relief / 4096, merge=rule, orient=False).cut(),
    )


@pytest.mark.parametrize("rule", RULES)
def test_an_empty_mask_has_no_regions(rule):
    assert not ucm.build(np.ones((4, 5)), mask=np.zeros((4, 5)), merge=rule, orient=False).cut().any()


def test_a_clean_map_starts_with_all_of_its_walls():
    cells = ucm.generate_tissue((120, 150), seed=1)[1]
    walls = ndimage.gaussian_filter((ndimage.morphological_gradient(cells, 2) > 0) * 1.0, 1.2)
    assert ucm.build(walls, orient=True).count() == pytest.approx(cells.max(), abs=1)
