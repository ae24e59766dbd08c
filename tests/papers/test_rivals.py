import numpy as np
import pytest
from oracles import same_partition
from scipy import sparse
from skimage import data as samples
from skimage import measure, segmentation

import napari_ucm as ucm
from napari_ucm import baselines
from napari_ucm.papers import rivals
from napari_ucm.papers.rivals import seek_modes

PHOTO = samples.astronaut()[:280:4, 100:400:4]
RIVALS = {
    "mean shift": baselines.mean_shift,
    "felzenszwalb": baselines.felzenszwalb_regions,
    "ncuts": baselines.normalized_cuts,
    "pyramid": lambda image, regions: baselines.boruvka_pyramid(image).cut(regions=regions),
}
each_rival = pytest.mark.parametrize("rival", RIVALS.values(), ids=RIVALS)


@each_rival
@pytest.mark.parametrize("colour", [True, False])
def test_finds_four_noisy_patches(rival, colour):
    truth = np.kron([[0, 1], [2, 3]], np.ones((40, 50), int))
    shades = np.array([(200, 40, 40), (40, 150, 40), (40, 40, 90), (230, 230, 120)])[:, : 1 + 2 * colour]
    shades = shades if colour else np.array([[30], [90], [160], [225]])
    image = (shades[truth] + np.random.default_rng(0).normal(0, 4, (80, 100, 1))).astype(np.uint8).squeeze()
    labels = rival(image, 4)
    assert labels.min() == 1
    assert ucm.compare(labels, truth).covering > 0.9


@each_rival
def test_gives_the_count_asked_for(rival):
    labels = rival(PHOTO, 12)
    assert np.array_equal(np.unique(labels), np.arange(1, labels.max() + 1))
    assert abs(int(labels.max()) - 12) <= 2 * (rival is baselines.felzenszwalb_regions)


@each_rival
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (12, 12)])
def test_constant_and_tiny_images(rival, shape):
    assert np.array_equal(rival(np.zeros(shape), 1), np.ones(shape))
    assert rival(np.zeros(shape), 150).shape == shape


@each_rival
def test_bad_input_is_named(rival):
    with pytest.raises(ValueError, match="2D photos"):
        rival(np.zeros((5, 6, 7)), 2)
    with pytest.raises(ValueError, match="NaN"):
        rival(np.array([[0, np.nan]]), 2)
    with pytest.raises(ValueError, match="Crop or reduce"):
        rival(np.broadcast_to(0, (50_000, 50_000)), 2)


def test_normalized_cuts_refuses_too_many_regions():
    with pytest.raises(ValueError, match="up to 200"):
        baselines.normalized_cuts(PHOTO, 201)


def test_felzenszwalb_is_scikit_images():
    expected = segmentation.felzenszwalb(PHOTO, 100, 0.8, 30)
    assert ucm.compare(baselines.felzenszwalb(PHOTO, 100, 0.8, 30), expected).vi < 0.01


def grid_edges(image):
    index = np.arange(image.size).reshape(image.shape)
    pairs = [
        *zip(index[:-1].flat, index[1:].flat, strict=True),
        *zip(index[:, :-1].flat, index[:, 1:].flat, strict=True),
    ]
    return [(abs(image.flat[a] - image.flat[b]), a, b) for a, b in sorted(pairs, key=lambda p: (p[0], -p[1]))]


def pyramid_by_definition(image, k):
    edges, region, levels = grid_edges(image), np.arange(image.size), []
    contrast = dict.fromkeys(region.tolist(), 0.0)
    while len(contrast) > 1:
        lightest, count = {}, len(contrast)
        for edge in sorted(edges, key=lambda edge: edge[0]):
            if region[edge[1]] != region[edge[2]]:
                for end in edge[1:]:
                    lightest.setdefault(region[end], edge)
        limit = {one: inner + k / np.sum(region == one) for one, inner in contrast.items()}
        for weight, a, b in [
            e for e in set(lightest.values()) if all(e[0] <= limit[region[end]] for end in e[1:])
        ]:
            kept, gone = region[a], region[b]
            contrast[kept] = max(contrast[kept], contrast.pop(gone), weight)
            region[region == gone] = kept
        if len(contrast) < count:
            levels.append(region.reshape(image.shape) + 1)
        k *= rivals.GROWTH if (count - len(contrast)) * rivals.STALLED <= count else 1
    return levels


@pytest.mark.parametrize("seed", range(6))
def test_pyramid_levels_follow_the_definition(seed):
    image = np.random.default_rng(seed).integers(0, (255, 6)[seed % 2], (11, 13)) + 20.0 * (seed % 2)
    k = (40, 1)[seed % 2]
    tree, levels = baselines.boruvka_pyramid(image, k, sigma=0), pyramid_by_definition(image, k)
    assert tree.heights[-1] == len(levels)
    for level, expected in enumerate(levels, 1):
        assert same_partition(tree.cut(level), expected)


def test_the_pyramid_contracts_a_minimum_spanning_tree():
    image = np.random.default_rng(0).uniform(2, 255, (60, 70))
    weights, *ends = np.array(grid_edges(image)).T
    graph = sparse.coo_array((weights, np.int32(ends)), (image.size, image.size))
    tree = baselines.boruvka_pyramid(image, sigma=0)
    used = tree.graph.means[tree.dendrogram.boundaries]
    assert used.sum() == pytest.approx(sparse.csgraph.minimum_spanning_tree(graph).sum(), rel=1e-5)


def test_the_pyramid_takes_seeds_sweeps_and_files(tmp_path):
    truth = np.kron([[1, 2]], np.ones((20, 15), int))
    tree = baselines.boruvka_pyramid(truth * 90 + np.random.default_rng(0).normal(0, 3, truth.shape), sigma=0)
    seeds = np.zeros_like(truth)
    seeds[3, 3], seeds[3, 26] = 1, 2
    assert np.array_equal(tree.propagate(seeds), truth)
    assert ucm.sweep(tree, truth).best("vi").vi == pytest.approx(0, abs=1e-9)
    assert tree.count(baselines.nearest_level(tree, 2)) == 2
    tree.save(tmp_path / "pyramid.ucm")
    assert np.array_equal(ucm.load(tmp_path / "pyramid.ucm").cut(regions=9), tree.cut(regions=9))


@pytest.mark.parametrize("radius", [3, 9])
def test_modes_follow_the_definition(radius):
    rng = np.random.default_rng(radius)
    colours = rng.integers(0, 160, (3, 12, 24))
    found = seek_modes(colours / 16, radius, 5.0) * 16
    places = np.indices(colours.shape[1:])
    for start in np.ndindex(colours.shape[1:]):
        place, mode = np.array(start), colours[:, *start]
        for _ in range(20):
            moves, shifts = places - place[:, None, None], colours - mode[:, None, None]
            near = (np.abs(moves).max(axis=0) <= radius) & ((shifts**2).sum(axis=0) <= 80**2)
            move, shift = (
                np.rint(a[:, near].sum(axis=1) * (1 / near.sum())).astype(int) for a in (moves, shifts)
            )
            place, mode = place + move, mode + shift
            if not move.any() and np.abs(shift).sum() <= 2:
                break
        assert np.array_equal(found[:, *start], mode)


@pytest.mark.parametrize("least", [5, 60, 400])
def test_mean_shift_leaves_only_connected_regions_of_the_least_size(least):
    labels = baselines.mean_shift(PHOTO, min_size=least)
    assert least <= np.bincount(labels.ravel())[1:].min() < 2 * least
    assert measure.label(labels, connectivity=1).max() == labels.max()
