import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data as bundled

import napari_ucm as ucm
from napari_ucm.detectors.cells.presets import Objects
from napari_ucm.image.image import Image


def balls(shape, radius, spacing=None, noise=0.05):
    """Bright balls on a lattice, every other one touched by a second. Returns the image and its labels."""
    steps = np.array(spacing or (1,) * len(shape), float)
    places = np.moveaxis(np.indices(shape), 0, -1) * steps
    truth = np.zeros(shape, int)
    for number, index in enumerate(np.ndindex(*np.maximum(shape * steps // (5 * radius), 1).astype(int))):
        for twin in range(1 + number % 2):
            centre = (np.array(index) * 5 + 1.6) * radius
            centre[-1] += 1.8 * radius * twin
            truth[np.linalg.norm(places - centre, axis=-1) < radius] = truth.max() + 1
    image = ndimage.gaussian_filter((truth > 0) * 1.0, 1 / steps)
    return image + noise * np.random.default_rng(0).standard_normal(shape), truth


def f1(image, truth, **options):
    return ucm.compare(ucm.segment(image, "objects", **options).cut(), truth).object_f1


@pytest.mark.parametrize("radius", [4, 10, 30])
@pytest.mark.parametrize("sign", [1, -1])
def test_objects_of_any_size_and_polarity_under_uneven_light(radius, sign):
    image, truth = balls((15 * radius, 15 * radius), radius)
    light = np.linspace(0.6, 1.4, image.shape[1])
    assert f1((2 + sign * image) * light, truth) == 1


def test_the_slider_splits_touching_objects_and_leaves_the_background_alone():
    image, truth = balls((150, 150), 10)
    tree = ucm.segment(image, "objects")
    assert tree.cut().max() == truth.max()
    assert tree.cut(1).max() == ndimage.label(truth)[1]
    assert np.array_equal(tree.cut(0) == 0, tree.cut(1) == 0)
    assert ((tree.cut() == 0) == (truth == 0)).mean() > 0.97


def test_stained_and_noisy_objects():
    image, truth = balls((150, 150), 10)
    assert f1(np.exp(-image[..., None] * [1.0, 1.4, 0.5]) * [230, 200, 230], truth) == 1
    assert f1(*balls((150, 150), 10, noise=0.5)) == 1


def test_an_anisotropic_stack():
    assert f1(*balls((14, 80, 80), 8, (2.5, 1, 1)), spacing=(2.5, 1, 1)) == 1


def test_coins_are_counted():
    assert ucm.segment(bundled.coins(), "objects").cut().max() == 24


def test_scale_and_polarity_can_be_given():
    image, truth = balls((150, 150), 10)
    assert f1(-image, truth, scale=24, bright=False) == 1
    assert f1(-image, truth, bright=True) == 0
    assert f1(image, truth, scale=200) < 0.5


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (30, 30), (1, 20, 20), (5, 6, 7)])
@pytest.mark.parametrize("value", [0, 1000.3])
def test_a_constant_image_is_all_background(shape, value):
    assert not ucm.segment(np.full(shape, value), "objects").cut().any()


@pytest.mark.parametrize("ramp", [0, 30])
def test_an_empty_field_is_all_background(ramp):
    field = np.random.default_rng(0).poisson(100 + np.linspace(0, ramp, 256), (256, 256))
    assert not ucm.segment(field, "objects").cut().any()


def test_a_block_with_its_halo_has_the_contours_of_the_whole():
    image = Image.from_channels(balls((40, 400), 4)[0][None])
    detector = Objects().adapted(image)
    block = Image.from_channels(image.channels[..., : 90 + detector.reach(image.spacing)[1]])
    assert block.shape < image.shape
    assert np.array_equal(detector(block).mask[:, :90], detector(image).mask[:, :90])
    assert np.array_equal(detector(block).strength[:, :90], detector(image).strength[:, :90])


def test_real_nuclei_in_3d_which_the_network_was_not_fitted_on(data):
    image, truth = (tifffile.imread(data / f"gonuclear_3d/{kind}_00.tif") for kind in ("image", "labels"))
    assert f1(image, truth, spacing=(0.284, 0.127, 0.127)) > 0.7
