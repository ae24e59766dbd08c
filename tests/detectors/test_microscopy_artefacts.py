"""What cameras, registration and stitching add to an image must not change what is found in it."""

import pickle

import numpy as np
import pytest
import tifffile
from oracles import same_partition
from scipy import ndimage
from skimage.morphology import skeletonize
from skimage.segmentation import find_boundaries

import napari_ucm as ucm
from napari_ucm.blockwise import staging

TISSUE, CELLS = ucm.generate_tissue((150, 170), seed=3)


def nuclei(side=240, count=8):
    """Camera counts with an offset: `count` squared nuclei in one corner."""
    centres = np.zeros((side, side), bool)
    centres[20 : 26 * count : 26, 20 : 26 * count : 26] = True
    truth = ndimage.label(ndimage.distance_transform_edt(~centres) < 8)[0]
    light = 500 + 200 * ndimage.gaussian_filter(1.0 * (truth > 0), 1)
    return np.random.default_rng(0).poisson(light).astype(np.uint16), truth


def f1(labels, truth):
    return ucm.compare(labels, truth).object_f1


def test_a_field_that_is_mostly_empty():
    image, truth = nuclei(560, 3)
    assert f1(ucm.segment(image, "objects").cut(), truth) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_sharp_bright_objects_amid_mere_noise_are_no_dirt(count):
    truth = nuclei(256, count)[1]
    image = np.random.default_rng(0).poisson(100 + 400 * (truth > 0))
    assert f1(ucm.segment(image, "cells").cut(), truth) == 1


@pytest.mark.parametrize(("reach", "value"), [(1, 65535), (7, 3000)])
def test_a_hot_pixel_or_a_bright_speck_hides_no_nucleus(reach, value):
    image, truth = nuclei()
    image[225 : 225 + reach, 225 : 225 + reach] = value
    assert f1(ucm.segment(image, "objects").cut(), truth) > 0.99


@pytest.mark.parametrize("detector", ["gradient", "bright-walls"])
def test_a_hot_pixel_leaves_the_heights_as_they_were(detector):
    image = TISSUE.astype(np.uint16) * 8
    clean = ucm.segment(image, detector)
    image[0, 0] = 65535
    assert ucm.compare(ucm.segment(image, detector).cut(clean.suggested), clean.cut()).vi < 0.05


@pytest.mark.parametrize("light", [0.1, 100, np.linspace(100, 130, 128)])
def test_an_empty_field_has_no_objects(light):
    assert not ucm.segment(np.random.default_rng(0).poisson(light, (128, 128)), "objects").cut().any()


@pytest.mark.parametrize(
    ("name", "detector"), [("dsb2018_nuclei", "objects"), ("epicure_epithelium_2d", "bright-walls")]
)
def test_dirt_on_a_real_image_leaves_the_cells_elsewhere(data, name, detector):
    image = tifffile.imread(data / name / "image_00.tif")[:256, :256]
    image = (image / image.max() * 800 + 20).astype(np.uint16)
    clean, column, speck = ucm.segment(image, detector).cut(), image.copy(), image.copy()
    column[:, 90] = speck[40:52, 40:52] = 4095
    for dirty in (column, speck, np.pad(image, [(0, 70), (0, 130)])):
        assert f1(ucm.segment(dirty, detector).cut()[: len(image), :256], clean) > 0.9


@pytest.mark.parametrize("tops", [(12, 13), (16_383, 16_384), (255, 256)])
def test_a_little_more_exposure_gives_the_same_cut(tops):
    one, other = (ucm.segment(TISSUE / TISSUE.max() * top, "gradient").cut() for top in tops)
    assert ucm.compare(one, other).vi < 0.05


@pytest.mark.parametrize("value", [0, 4095])
@pytest.mark.parametrize(("block", "sample"), [(None, 2**24), (100, 2**24), (100, 2**14 + 2**13)])
def test_padding_is_left_out(monkeypatch, value, block, sample):
    monkeypatch.setattr(staging, "SAMPLE_PIXELS", sample)
    monkeypatch.setattr(staging, "OVERVIEW_PIXELS", 4000)
    padded = np.pad(TISSUE + 500.0, [(12, 0), (0, 30)], constant_values=value)
    labels = np.array(ucm.segment(padded, "bright-walls", block=block).cut())
    assert f1(labels[12:, :-30], CELLS) > 0.9
    assert np.array_equal(labels == 0, padded == value)


def test_the_corners_of_a_turned_image_are_left_out():
    image, truth = (ndimage.rotate(each, 10, order=0) for each in nuclei())
    assert f1(ucm.segment(image, "objects").cut(), truth) > 0.98


def test_a_flat_background_is_no_padding():
    image, truth = nuclei()
    for kept in (truth, truth == 1):
        assert f1(ucm.segment(image * (kept > 0), "objects").cut(), kept) == 1


def test_neither_a_lone_square_nor_a_thresholded_stack_is_padded():
    square = np.pad(np.random.default_rng(0).normal(150, 5, (40, 40)), 44)
    assert f1(ucm.segment(square, "objects").cut(), square > 0) == 1
    stack = ndimage.gaussian_filter(np.random.default_rng(0).random((20, 60, 60)), 2)
    assert ucm.segment(stack * (stack > np.percentile(stack, 40)), "bright-walls").cut().all()


def test_a_few_large_nuclei_amid_dim_debris_are_no_specks():
    centres, random = np.zeros((2, 300, 300)), np.random.default_rng(0)
    centres[0, 50::100, 50], centres[1, 10::30, 130::30] = 1, 1
    large, debris = (ndimage.distance_transform_edt(1 - each) for each in centres)
    image = random.poisson(20 + ndimage.gaussian_filter(500.0 * (large < 20) + 100 * (debris < 3), 1))
    labels = ucm.segment(image, "objects").cut()
    assert f1(labels * (debris > 6), ndimage.label(large < 20)[0]) == 1  # the dim spots may be found too


def test_what_lies_outside_the_mask_has_no_say():
    mask = np.indices(TISSUE.shape)[1] < 120
    junk = np.where(mask, TISSUE, np.random.default_rng(0).integers(0, 5000, TISSUE.shape))
    one, other = (ucm.segment(image, "bright-walls", mask=mask) for image in (TISSUE, junk))
    assert np.array_equal(one.heights, other.heights)


def test_the_noise_around_a_small_tissue_is_not_cut_into_cells():
    field = np.random.default_rng(0).normal(np.percentile(TISSUE, 20), TISSUE.std() / 8, (1600, 1600))
    field[:150, :170] = TISSUE
    labels = ucm.segment(field, "bright-walls").cut()
    assert labels.max() < 2 * CELLS.max()
    assert ucm.compare(labels[:150, :170], CELLS).covering > 0.75


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("detector", ["bright-walls", "objects"])
def test_a_stack_of_one_plane_is_that_plane(axis, detector):
    image = TISSUE if detector == "bright-walls" else nuclei()[0]
    stack = ucm.segment(np.expand_dims(image, axis), detector, spacing=np.insert([0.5, 0.5], axis, 3))
    assert same_partition(stack.cut().squeeze(), ucm.segment(image, detector).cut())
    assert stack.spacing[axis] == 3


def test_every_closed_line_of_a_skeleton_is_a_wall():
    tree = ucm.segment(skeleton := skeletonize(find_boundaries(CELLS)), "contour-map")
    assert tree.cut().max() == ndimage.label(~skeleton)[1]


def test_a_movie_and_its_contours_travel_between_processes():
    series = ucm.segment(np.stack([TISSUE, TISSUE[::-1]]), "bright-walls", axes="TYX").remerged("depth")
    assert np.array_equal(pickle.loads(pickle.dumps(series)).cut(), series.cut())
    contours = pickle.loads(pickle.dumps(ucm.detect(TISSUE, "bright-walls")))
    assert np.array_equal(ucm.build(contours).cut(), ucm.segment(TISSUE, "bright-walls").cut())
