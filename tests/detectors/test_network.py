from itertools import pairwise

import numpy as np
import pytest
from oracles import smooth_noise
from scipy import ndimage

from napari_ucm.core.grid import Grid, grown
from napari_ucm.detectors.network import Network, fit_network, sigmoid
from napari_ucm.detectors.walls.scale_space import blur, noise_level
from napari_ucm.image.filters import resampled


@pytest.mark.parametrize("widths", [(3, 1), (34, 32, 16, 2), (5, 41, 7, 3)])
@pytest.mark.parametrize("count", [0, 1, 700])
def test_the_scores_are_those_of_matrix_products_wherever_a_pixel_lies(widths, count):
    random = np.random.default_rng(0)
    layers = [random.normal(size=(wide, narrow + 1)).astype(np.float32) for narrow, wide in pairwise(widths)]
    values = features = random.normal(size=(widths[0], count))
    for layer in layers:
        expected = layer[:, :-1] @ values + layer[:, -1:]
        values = expected.clip(0)
    network = Network(tuple(layers))
    assert np.allclose(network(features), expected, atol=1e-3)
    assert np.array_equal(network(features[:, 37:]), network(features)[:, 37:])


def test_a_network_learns_known_probabilities_from_features_of_any_offset():
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (20_000, 2))
    chances = sigmoid(6 * points.prod(axis=1))
    features = np.column_stack([points * [30, 10] + 500, np.ones(len(points))]).astype(np.float32)
    drawn = (random.random((len(points), 1)) < chances[:, None]).astype(np.float32)
    network = fit_network(
        features, np.arange(20_000), (16, 8, 1), lambda said, at: sigmoid(said) - drawn[at], 2000
    )
    assert np.abs(sigmoid(network(features.T)[0]) - chances).mean() < 0.03


@pytest.mark.parametrize("shape", [(1, 700), (1000, 257), (256, 3000)])
def test_tiles_cover_each_pixel_once_and_start_on_the_stride(shape):
    covered = np.zeros(shape, int)
    for inner in Grid.even(shape, longest=256, halo=64, stride=32).boxes():
        outer = grown(inner, 64, shape)
        covered[inner] += 1
        for kept, seen, length in zip(inner, outer, shape, strict=True):
            assert seen == slice(max(kept.start - 64, 0), min(kept.stop + 64, length))
            assert seen.start % 32 == 0
            assert seen.stop - seen.start <= 256
    assert (covered == 1).all()


@pytest.mark.parametrize("axis", [0, 1])
def test_resampling_is_linear_with_mirrored_edges(axis):
    image, at = smooth_noise((20, 20)), np.linspace(-3, 25, 57)
    places = np.meshgrid(at, np.arange(20), indexing="ij")
    expected = ndimage.map_coordinates(np.moveaxis(image, axis, 0), places, order=1, mode="reflect")
    assert np.allclose(np.moveaxis(resampled(image, axis, at), axis, 0), expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "spacing"), [((90, 120), (1, 1)), ((20, 40, 50), (3, 1, 1))])
@pytest.mark.parametrize("sigma", [1, 5, 14])
def test_the_wide_blur_is_a_gaussian(shape, spacing, sigma):
    image = smooth_noise(shape)
    exact = ndimage.gaussian_filter(image, sigma / np.array(spacing))
    assert np.abs(blur(image, sigma, spacing) - exact).max() < 0.1 * np.ptp(exact)


def test_noise_is_measured_through_a_smooth_scene():
    scene = 100 * smooth_noise((200, 200), 8) + np.random.default_rng(0).normal(0, 3, (200, 200))
    assert noise_level(scene[None]) == pytest.approx(3, rel=0.05)
