import itertools

import numpy as np
import pytest
from hypothesis import given
from oracles import elements, same_partition, small_maps, smooth_noise
from scipy import ndimage
from scipy.cluster import hierarchy
from scipy.io import loadmat

import napari_ucm as ucm


@given(small_maps(masked=True))
def test_cuts_are_nested_and_the_larger_side_keeps_its_label(values):
    tree = ucm.build(values, orient=False)
    parts = ndimage.label(~np.isnan(values))[1]
    assert tree.cut(regions=0).max() == parts == tree.cut(np.inf).max()
    assert same_partition(tree.cut(regions=10**9), tree.leaves)
    for count in range(parts + 1, tree.n_leaves + 1):
        fine, coarse = tree.cut(regions=count), tree.cut(regions=count - 1)
        assert np.unique(fine[fine > 0]).tolist() == list(range(1, count + 1))
        assert np.array_equal(fine != coarse, fine == count)
        (absorber,) = np.unique(coarse[fine == count])
        assert (fine == absorber).sum() >= (fine == count).sum()


@given(small_maps(masked=True))
def test_distance_is_the_ultrametric_of_the_cuts(values):
    tree = ucm.build(values, orient=False)
    pixels = [tuple(pixel) for pixel in np.argwhere(tree.leaves)[::7][:6]]
    cuts = [(level, tree.cut(level)) for level in [0, *tree.heights]]
    for a, b in itertools.combinations(pixels, 2):
        assert tree.distance(a, b) == next((level for level, cut in cuts if cut[a] == cut[b]), np.inf)
    for a, b, c in itertools.permutations(pixels, 3):
        assert tree.distance(a, c) <= max(tree.distance(a, b), tree.distance(b, c))


@given(small_maps())
def test_the_maps_show_each_element_at_its_height(values):
    tree = ucm.build(values, orient=False)
    expected = np.zeros([2 * side + 1 for side in values.shape])
    for p, q, axis in elements(values.shape):
        cells = tuple(2 * at + 2 if a == axis else slice(2 * at, 2 * at + 3) for a, at in enumerate(p))
        expected[cells] = np.maximum(expected[cells], tree.distance(p, q))
    assert np.array_equal(tree.ucm(double=True), expected)
    assert np.array_equal(tree.ucm(), expected[(slice(2, None, 2),) * values.ndim])


def test_the_owt_shows_each_boundary_at_its_mean():
    tree = ucm.build([[0, 2, 1, 9, 3], [0, 4, 1, 9, 3]], orient=False)
    assert tree.owt().tolist() == [[0, 3, 0, 9, 0]] * 2


@pytest.mark.parametrize("shape", [(40, 50), (8, 14, 16)])
def test_from_ucm_undoes_ucm(shape):
    tree = ucm.build(smooth_noise(shape, 1) + 0.1, orient=False)
    again = ucm.Hierarchy.from_ucm(tree.ucm(double=True))
    assert np.array_equal(again.heights, tree.heights)
    assert np.array_equal(again.ucm(double=True), tree.ucm(double=True))


def test_from_ucm_gives_berkeleys_maps_back(data):
    paths = sorted((data / "bsds500/ucm2/val").glob("*.mat"))
    assert len(paths) == 100
    for path in paths:
        ucm2 = loadmat(path)["ucm2"]
        assert np.array_equal(ucm.Hierarchy.from_ucm(ucm2).ucm(double=True), ucm2), path.name


def test_from_ucm_refuses_an_ordinary_map():
    with pytest.raises(ValueError, match="use build"):
        ucm.Hierarchy.from_ucm(smooth_noise((9, 9)))
    with pytest.raises(ValueError, match=r"2H\+1"):
        ucm.Hierarchy.from_ucm(np.zeros((8, 9)))


@pytest.mark.parametrize("gap", [False, True])
def test_scipy_cuts_the_linkage_the_same_way(gap):
    values = smooth_noise((40, 50))
    if gap:
        values[:, 20] = values[10] = np.nan
    tree = ucm.build(values, orient=False)
    linkage = tree.to_linkage()
    assert hierarchy.is_valid_linkage(linkage)
    assert linkage[-1, 3] == tree.n_leaves
    for level in tree.heights[::9]:
        clusters = np.append(0, hierarchy.fcluster(linkage, level, "distance"))
        assert same_partition(clusters[tree.leaves], tree.cut(level))


def test_the_suggested_level_separates_walls_from_noise():
    values = 0.1 * smooth_noise((60, 60))
    values[30], values[:, 30] = 0.8, 1
    assert ucm.build(values, orient=False).cut().max() == 4


def test_bad_levels_and_pixels_are_named():
    tree = ucm.build(smooth_noise((9, 9)), orient=False)
    with pytest.raises(ValueError, match="not both"):
        tree.cut(0.1, regions=3)
    with pytest.raises(ValueError, match="NaN"):
        tree.cut(np.nan)
    with pytest.raises(IndexError, match=r"\(9, 0\)"):
        tree.distance((9, 0), (0, 0))
