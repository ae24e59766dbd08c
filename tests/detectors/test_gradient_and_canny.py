import numpy as np
import pytest
from oracles import same_partition, smooth_noise
from scipy import ndimage
from skimage import color, data

import napari_ucm as ucm
from napari_ucm.detectors.canny import LOW_THRESHOLD, highest_surviving_threshold
from napari_ucm.image.filters import gaussian
from napari_ucm.image.image import Image

PHOTO = data.astronaut()[::4, ::4]


@pytest.mark.parametrize("shape", [(300, 400), (3, 2), (20, 1, 30), (9, 30, 40)])
def test_the_blur_is_scipys(shape):
    values, sigmas = smooth_noise(shape, 0.5), (1.0, 2.5, 0.8)[-len(shape) :]
    assert gaussian(values, sigmas) == pytest.approx(
        ndimage.gaussian_filter(values, sigmas, truncate=3), abs=1e-5
    )


def test_lab_is_scikit_images():
    lab = Image.from_channels(PHOTO.transpose(2, 0, 1), colour=True).perceptual((0, 255))
    assert np.abs(100 * lab.transpose(1, 2, 0) - color.rgb2lab(PHOTO)).max() < 0.02


def test_canny_strength_is_the_highest_threshold_that_hysteresis_keeps():
    random = np.random.default_rng(0)
    thin = (random.random((60, 60)) * (random.random((60, 60)) < 0.4)).astype(np.float32)
    strength = highest_surviving_threshold(thin)
    for high in (0.1, 0.5, 0.8, 0.97):
        kept = ndimage.binary_propagation(thin >= high, np.ones((3, 3)), thin >= LOW_THRESHOLD * high)
        assert np.array_equal(strength >= high, kept)


@pytest.mark.parametrize("detector", ["gradient", "canny"])
@pytest.mark.parametrize("shape", [(64, 70), (30, 34, 38)])
def test_a_noisy_ball_is_found(detector, shape):
    ball = np.linalg.norm(np.indices(shape).T - np.array(shape) / 2, axis=-1).T < 11
    image = 0.2 + 0.5 * ball + 0.1 * np.random.default_rng(0).random(shape)
    assert 0 <= ucm.detect(image, detector).strength.min() < ucm.detect(image, detector).strength.max() < 1
    found = ucm.segment(image, detector).cut(regions=2) == 2
    assert (found & ball).sum() / (found | ball).sum() > 0.8


def test_colours_of_equal_brightness_and_a_fifth_channel_make_edges():
    halves = np.zeros((20, 20), int)
    halves[:, 10:] = 1
    colours = color.lab2rgb(np.array([[60.0, 30, 0], [60, -30, 0]]))[halves]
    assert same_partition(ucm.segment(colours, "gradient").cut(regions=2), halves + 1)
    channels = np.stack([0 * halves] * 4 + [halves])
    assert same_partition(ucm.segment(channels, "gradient", axes="CYX").cut(regions=2), halves + 1)


@pytest.mark.parametrize("detector", ["gradient", "canny"])
def test_dtype_and_alpha_do_not_matter(detector):
    expected = ucm.detect(PHOTO, detector).strength
    for form in (
        PHOTO / 255,
        PHOTO.astype(">f4"),
        PHOTO.astype(np.uint16) * 257,
        np.dstack([PHOTO, np.where(PHOTO[..., 0] > 99, 255, 0).astype(np.uint8)]),  # a cut-out
    ):
        assert np.abs(ucm.detect(form, detector).strength - expected).mean() < 1e-4


def test_strength_means_the_same_in_a_faint_image():
    step = np.zeros((20, 20), np.uint8)
    step[:, 10:] = 1
    faint, full = (ucm.detect(step * level, "gradient").strength.max() for level in (20, 255))
    assert full == pytest.approx(0.8, abs=0.02)
    assert faint < 0.3


def test_nan_pixels_are_left_out_and_make_no_edge():
    image = np.full((20, 20), 0.7)
    image[5:9, 5:9] = np.nan
    assert np.array_equal(ucm.segment(image, "gradient").cut(0), ~np.isnan(image))


def test_contour_maps_may_be_dark_or_oriented():
    values = np.rint(smooth_noise((30, 40)) * 255)
    assert np.array_equal(
        ucm.segment(255 - values, "contour-map", invert=True).heights, ucm.build(values, orient=True).heights
    )
    stack = np.stack([smooth_noise((30, 40), seed=seed) for seed in range(4)], -1)
    expected = ucm.build(stack, angles=np.arange(4) * np.pi / 4).heights
    assert np.array_equal(ucm.segment(stack, "oriented-map", axes="YXC").heights, expected)


def test_unknown_names_list_the_known_ones():
    with pytest.raises(ValueError, match="gradient, canny"):
        ucm.detect(PHOTO, "sobel")
    with pytest.raises(ValueError, match=r"no setting 'sigma'.*scale"):
        ucm.detect(PHOTO, "canny", sigma=2)
