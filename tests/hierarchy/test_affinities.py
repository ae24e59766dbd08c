import numpy as np
import pytest
from oracles import same_partition
from scipy import ndimage
from skimage.measure import label

import napari_ucm as ucm


def cells(shape, count=9):
    points = np.zeros(shape, int)
    points.flat[np.random.default_rng(0).choice(points.size, count, replace=False)] = np.arange(1, count + 1)
    nearest = points[tuple(ndimage.distance_transform_edt(points == 0, return_indices=True)[1])]
    return label(nearest, connectivity=1)


def true_affinities(labels, offsets):
    """With rubbish where the other pixel lies outside."""
    shifted = [ndimage.shift(labels, np.negative(offset), order=0) for offset in offsets]
    return np.float32([np.where(other == 0, 0.77, other == labels) for other in shifted])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [(30, 41), (9, 14, 17)])
def test_true_affinities_give_the_labels_to_the_pixel(shape, sign):
    labels, offsets = cells(shape), sign * np.eye(len(shape), dtype=int)[::-1]
    assert same_partition(ucm.build(true_affinities(labels, offsets), offsets=offsets).cut(), labels)


def test_a_boundarys_height_is_its_mean_link():
    affinities = np.ones((2, 4, 6))
    affinities[1, :, 3] = 0.1, 0.2, 0.3, 0.4
    tree = ucm.build(affinities, offsets=[(-1, 0), (0, -1)])
    assert tree.distance((0, 2), (0, 3)) == pytest.approx(0.75)


def test_long_links_see_through_noise_that_short_ones_cannot():
    labels, offsets = cells((90, 90)), [(-1, 0), (0, -1), (-3, 0), (0, 3), (-5, 5), (-200, 0)]
    noise = np.random.default_rng(1).normal(0, 0.22, (6, 90, 90))
    noisy = (0.2 + 0.6 * true_affinities(labels, offsets) + noise).clip(0, 1)
    short, long = (ucm.compare(ucm.build(noisy[:n], offsets=offsets[:n]).cut(), labels).vi for n in (2, 6))
    assert long < 0.6 * short


def test_masks_bytes_and_the_detector():
    labels, offsets = cells((30, 41)), [(-1, 0), (0, -1)]
    affinities, mask = np.uint8(255 * true_affinities(labels, offsets)), np.indices(labels.shape)[1] != 20
    expected = label(labels * mask, connectivity=1)
    assert same_partition(ucm.build(affinities, offsets=offsets, mask=mask).cut(), expected)
    assert same_partition(ucm.segment(affinities, "affinities", axes="CYX", mask=mask).cut(), expected)


@pytest.mark.parametrize(
    ("values", "offsets", "words"),
    [
        (np.ones((8, 9, 2)), [(-1, 0), (0, -1)], "channels first"),
        (np.ones((2, 8, 9)), [(-1, 0), (0, -3)], r"\(0, -1\) is missing"),
        (np.full((2, 8, 9), 7.0), [(-1, 0), (0, -1)], "sigmoid"),
    ],
)
def test_bad_affinities_are_named(values, offsets, words):
    with pytest.raises(ValueError, match=words):
        ucm.build(values, offsets=offsets)
