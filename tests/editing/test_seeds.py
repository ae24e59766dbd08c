import itertools
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import small_maps, smooth_noise
from PIL import Image
from skimage.measure import label

import napari_ucm as ucm
from napari_ucm.editing import appearance
from napari_ucm.editing.mincut import FlowNetwork, minimum_cut


def scatter(shape, seed, count=5):
    random, seeds = np.random.default_rng(seed), np.zeros(shape, int)
    seeds.flat[random.integers(0, seeds.size, count)] = random.integers(1, 4, count)
    return seeds


def assert_connected_to_seeds(result, seeds):
    parts = label(result, connectivity=1)
    assert np.array_equal(result[seeds > 0], seeds[seeds > 0])
    assert set(parts[parts > 0]) == set(parts[seeds > 0])


@given(small_maps(masked=True), st.integers(0, 999), st.sampled_from([None, 1, 4000]))
def test_every_pixel_gets_the_label_of_a_nearest_seed(values, seed, limit):
    tree, seeds = ucm.build(values), scatter(values.shape, seed)
    result = tree.propagate(seeds, limit=limit)
    assert_connected_to_seeds(result, seeds)
    inside = [tuple(pixel) for pixel in np.argwhere(seeds * tree.leaves)]
    for pixel in map(tuple, np.argwhere(seeds == 0)[::3]):
        distances = {source: tree.distance(pixel, source) for source in inside}
        nearest = min(distances.values(), default=np.inf)
        if nearest == np.inf or nearest > (limit or np.inf):
            assert result[pixel] == 0
        else:
            assert result[pixel] in {seeds[source] for source in inside if distances[source] == nearest}


def test_a_tie_goes_across_the_weakest_boundary():
    leaves = np.array([[1, 2], [3, 3]]).repeat(4, 0).repeat(4, 1)
    seeds = np.zeros((8, 8), int)
    seeds[0, 0], seeds[0, 7] = 1, 2
    for weaker, strengths in ((1, [7] * 4 + [9] * 4), (2, [9] * 4 + [7] * 4)):
        values = np.zeros((8, 8))
        values[4] = strengths
        assert (ucm.build(values, leaves=leaves).propagate(seeds)[4:] == weaker).all()


def test_two_labels_divide_one_leaf_and_its_neighbours_follow_their_side():
    tree = ucm.build([[0, 5, 1, 1, 1, 1, 1, 1, 5, 0]], leaves=[[1, 2, 2, 2, 2, 2, 2, 2, 2, 3]])
    assert tree.propagate([[0, 0, 7, 0, 0, 0, 0, 3, 0, 0]]).tolist() == [[7] * 5 + [3] * 5]


@pytest.mark.parametrize("image", [None, smooth_noise((20, 20), seed=1)])
def test_large_labels_survive(image):
    seeds = np.zeros((20, 20), np.int64)
    seeds[0, 0], seeds[19, 19], seeds[0, 19] = 300, 2**31 + 5, 2**40
    assert np.unique(ucm.build(smooth_noise((20, 20))).propagate(seeds, image)).tolist() == [
        300,
        2**31 + 5,
        2**40,
    ]


def test_a_lazy_tree_spreads_seeds_the_same_way():
    values = smooth_noise((70, 80), 3)
    tree, lazy = ucm.build(values), ucm.build(da.from_array(values, 32), block=32)
    seeds = np.zeros(values.shape, int)
    seeds.flat[np.unique(tree.leaves, return_index=True)[1][::7]] = 1
    seeds[seeds > 0] = np.arange(seeds.sum()) % 3 + 1
    assert np.array_equal(lazy.propagate(da.from_array(seeds, 25)).compute(), tree.propagate(seeds))
    crowded = scatter(values.shape, 0, 200)
    assert_connected_to_seeds(np.asarray(lazy.propagate(crowded)), crowded)


@pytest.mark.parametrize(
    ("seeds", "image", "message"),
    [
        (np.zeros((4, 5)), None, r"\(4, 5\).*\(9, 9\)"),
        (np.full((9, 9), -1), None, "positive"),
        (np.full((9, 9), 0.5), None, "whole numbers"),
        (np.ones((9, 9)), np.zeros((4, 5)), r"\(9, 9\).*\(4, 5\)"),
    ],
)
def test_bad_seeds_are_named(seeds, image, message):
    with pytest.raises(ValueError, match=message):
        ucm.build(smooth_noise((9, 9))).propagate(seeds, image)


@given(st.integers(0, 2**32))
def test_the_minimum_cut_is_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    pairs = np.array(list(itertools.combinations(range(10), 2)))
    lows, highs = pairs[random.random(len(pairs)) < 0.35].T
    capacities, leans = random.integers(0, 5, len(lows)), random.integers(-9, 10, 10)

    def gain(chosen):
        return chosen @ leans - (chosen[..., lows] != chosen[..., highs]) @ capacities

    best = gain(np.array(list(itertools.product([False, True], repeat=10)))).max()
    assert gain(minimum_cut(FlowNetwork.of(lows, highs, 10), capacities, leans)) == best


@given(small_maps(masked=True), st.integers(0, 999), st.sampled_from([2, 6, appearance.MOST_PATCHES]))
def test_appearance_keeps_seeds_and_labels_the_same_parts(values, seed, patches):
    tree, seeds = ucm.build(values), scatter(values.shape, seed)
    with mock.patch.object(appearance, "MOST_PATCHES", patches):
        result = tree.propagate(seeds, image=np.nan_to_num(values))
    assert np.array_equal(result[seeds > 0], seeds[seeds > 0])
    assert np.array_equal(result > 0, tree.propagate(seeds) > 0)


@pytest.mark.parametrize("patches", [400, appearance.MOST_PATCHES])
def test_appearance_crosses_strong_texture_that_stops_the_nearest_seed(monkeypatch, patches):
    monkeypatch.setattr(appearance, "MOST_PATCHES", patches)
    y, x = np.mgrid[:90, :150]
    truth = np.where(
        (y < 15) | (y > 74), 1, np.where((x > 15) & (x < 70), 2, np.where((x > 80) & (x < 135), 3, 1))
    )
    stripes = y // 8 % 2
    colours = np.array(
        [
            [[0, 0, 0]] * 2,
            [[120] * 3, [125] * 3],
            [[170, 70, 70], [255, 190, 190]],
            [[70, 70, 170], [190, 190, 255]],
        ]
    )
    image = (colours[truth, stripes] + np.random.default_rng(0).normal(0, 3, (90, 150, 3))).clip(0, 255)
    seeds = np.zeros_like(truth)
    seeds[5, 10:140], seeds[34:46, 40], seeds[34:46, 110] = 1, 2, 3
    tree = ucm.segment(image, "gradient")
    assert (
        (tree.propagate(seeds, image=image) == truth).mean() > 0.95 > (tree.propagate(seeds) == truth).mean()
    )


@pytest.mark.parametrize(("detector", "iou", "wrong"), [("gradient", 0.84, 0.032), ("photo", 0.87, 0.025)])
def test_scribbles_on_real_photos(data, detector, iou, wrong):
    scores = []
    for path in sorted((data / "grabcut50").glob("image_*")):
        image = np.array(Image.open(path))
        mask, seeds = (
            np.array(Image.open(path.with_name(f"{kind}{path.stem[5:]}.png")))
            for kind in ("mask", "scribbles1")
        )
        found, truth = (
            ucm.segment(image, detector).propagate(seeds, image=image)[mask != 128] == 1,
            mask[mask != 128] == 255,
        )
        scores.append([(found & truth).sum() / (found | truth).sum(), (found != truth).mean()])
    assert np.mean(scores, axis=0)[0] >= iou
    assert np.mean(scores, axis=0)[1] <= wrong
