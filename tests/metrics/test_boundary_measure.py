import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import smooth_noise
from scipy import ndimage, sparse
from scipy.spatial import KDTree
from skimage.morphology import thin

import napari_ucm as ucm
from napari_ucm.io.read.labels import read_truth
from napari_ucm.metrics.boundary import BitGrid, corners, unmatched
from napari_ucm.metrics.looks import crests


def stripes(*edges, shape=(300, 400)):
    """Vertical regions from 1. At this size, boundaries may be 3.75 pixels apart."""
    return np.broadcast_to(np.searchsorted(edges, np.arange(shape[-1]), side="right") + 1, shape).copy()


@given(st.integers(1, 30), st.sampled_from([1, 5, 63, 64, 65, 130]), st.floats(0.1, 1), st.integers(0, 99))
def test_thinning_equals_scikit_image(height, width, share, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((height, width)), seed % 3)
    mask = noise <= np.quantile(noise, share)
    grid = BitGrid(mask.shape, (1, 1), 0.0075)
    assert np.array_equal(grid.unpack(grid.thinned(mask)), thin(mask))


def most_pairs(one, other, spacing, radius):
    points, others = np.argwhere(one) * spacing, np.argwhere(other) * spacing
    near = KDTree(points).sparse_distance_matrix(KDTree(others), radius, output_type="ndarray")
    graph = sparse.csr_array((np.ones(len(near)), (near["i"], near["j"])), (len(points), len(others)))
    return sparse.csgraph.maximum_flow(*flow_network(graph)).flow_value


def flow_network(graph):
    rows, columns = graph.shape
    blocks = [
        [sparse.csr_array((1, 1)), np.ones((1, rows)), None, None],
        [None, None, graph, None],
        [None, None, None, np.ones((columns, 1))],
        [None, None, None, sparse.csr_array((1, 1))],
    ]
    return sparse.block_array(blocks, format="csr").astype(np.int32), 0, rows + columns + 1


@given(
    st.sampled_from(
        [((40, 70), (1, 1)), ((3, 200), (1, 1)), ((6, 12, 20), (2.5, 1, 1)), ((9, 1, 30), (1, 1, 1))]
    ),
    st.sampled_from([0, 0.021, 0.047, 0.25]),
    st.floats(0.02, 0.3),
    st.integers(0, 999),
)
def test_matching_pairs_as_many_pixels_as_possible(geometry, tolerance, share, seed):
    shape, spacing = geometry
    random = np.random.default_rng(seed)
    one, other = (random.random(shape) < 2 * share * smooth_noise(shape, 4, seed + side) for side in (0, 1))
    one.flat[0] = other.flat[-1] = True
    grid = BitGrid(shape, spacing, tolerance)
    left, other_left = map(grid.unpack, unmatched(grid, grid.pack(one), grid.pack(other)))
    pairs = most_pairs(one, other, spacing, grid.radius)
    assert (one & ~left).sum() == (other & ~other_left).sum() == pairs
    assert not pairs or most_pairs(one & ~left, other & ~other_left, spacing, grid.radius) == pairs


def test_dense_maps_are_matched_in_full():
    slope = np.linspace(0.05, 0.5, 150)
    one, other = np.random.default_rng(0).random((2, 150, 150)) < np.array([slope, slope[::-1]])[:, None]
    grid = BitGrid(one.shape, (1, 1), 0.03)
    left, _ = unmatched(grid, grid.pack(one), grid.pack(other))
    assert (one & ~grid.unpack(left)).sum() == most_pairs(one, other, (1, 1), grid.radius)


def test_the_nearer_line_is_the_one_matched():
    scores = ucm.compare(stripes(197, 201), stripes(200))
    errors = scores.scorer.boundary_errors(0)
    assert set(np.nonzero(scores.scorer.truth.grid.unpack(errors.false))[1]) == {196}
    assert (scores.boundary_precision, scores.boundary_recall) == (0.5, 1)


def test_tolerance_is_a_share_of_the_diagonal():
    assert [ucm.compare(stripes(200 + shift), stripes(200)).boundary_f for shift in (3, 4)] == [1, 0]
    assert ucm.compare(stripes(204), stripes(200), tolerance=0.01).boundary_f == 1


def test_precision_needs_one_person_and_recall_all():
    scores = ucm.compare(stripes(100, 300), [stripes(100), stripes(200, 300)])
    assert (scores.boundary_precision, scores.boundary_recall) == (1, pytest.approx(2 / 3))


def test_no_boundary_is_right_only_where_there_is_none():
    assert ucm.compare(stripes(), stripes()).boundary_f == 1
    assert ucm.compare(stripes(), stripes(9)).boundary_f == ucm.compare(stripes(9), stripes()).boundary_f == 0


def test_in_3d_distances_follow_the_spacing():
    truth = stripes(10, shape=(200, 200, 20)).T
    labels = np.roll(truth, 1, axis=0)
    labels[0] = 1
    assert ucm.compare(labels, truth).boundary_f == 1
    assert ucm.compare(labels, truth, spacing=(5, 1, 1)).boundary_f == 0


def test_an_ignored_membrane_is_one_boundary_along_its_middle():
    truth = stripes(100, 300)
    truth[:, 98:103] = truth[:, 299:301] = 0
    assert ucm.compare(stripes(100, 300), truth, ignore=0).boundary_f == 1
    assert ucm.compare(truth, truth, ignore=0).boundary_f == 1
    scores = ucm.compare(stripes(100, 200), truth, ignore=0)
    assert (scores.boundary_precision, scores.boundary_recall) == (0.5, 0.5)


def test_a_wide_ignored_area_neither_has_nor_forbids_boundaries():
    truth = stripes(100, 300)
    truth[:, 250:350] = 0
    for labels in (stripes(100), stripes(100, 248, 290, 310), truth):
        assert ucm.compare(labels, truth, ignore=0).boundary_f == 1
    assert ucm.compare(stripes(100, 230), truth, ignore=0).boundary_precision == 0.5


@pytest.mark.parametrize("shape", [(15, 20), (5, 6, 7)])
def test_corners_sample_the_double_size_map(shape):
    tree = ucm.build(smooth_noise(shape, 0.7) + 1, orient=False)
    assert np.array_equal(corners(tree.leaves), tree.ucm(double=True)[(slice(2, None, 2),) * len(shape)] > 0)


def test_boundaries_equal_those_in_berkeleys_files(data):
    from scipy.io import loadmat

    for path in sorted((data / "bsds500/groundTruth/train").iterdir())[:5]:
        grid = BitGrid(read_truth(path)[0].shape, (1, 1), 0.0075)
        for labels, person in zip(read_truth(path), loadmat(path)["groundTruth"][0], strict=True):
            assert np.array_equal(grid.unpack(grid.thinned(corners(labels))), person["Boundaries"][0, 0])


@pytest.mark.parametrize("ndim", [2, 3])
def test_suppression_leaves_the_crest_of_a_thick_ring(ndim):
    radius = np.linalg.norm(np.indices((48,) * ndim) - 23.5, axis=0)
    thick = np.exp(-0.5 * ((radius - 15) / 2.5) ** 2)
    kept = crests(thick) > 0.1
    assert np.abs(radius[kept] - 15).max() < 1.5
    assert ndimage.label(~kept)[1] == 2
