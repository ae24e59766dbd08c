"""The numpy network and the wide blur that the microscopy detectors stand on."""

import numpy as np
import pytest
from oracles import smooth_noise
from scipy import ndimage

from napari_ucm.detectors.network import fit_network, sigmoid
from napari_ucm.detectors.scale_space import blur, noise_level


def test_a_network_learns_known_probabilities_from_features_of_any_scale():
    random = np.random.default_rng(0)
    points = random.uniform(-1, 1, (20_000, 2))
    chances = sigmoid(6 * points.prod(axis=1))
    features = np.column_stack([points * [1000, 0.01] + 5, np.ones(len(points))]).astype(np.float32)
    drawn = (random.random(len(points)) < chances).astype(np.float32)
    network = fit_network(features, drawn[:, None], np.ones(len(points)), (16, 8), steps=1000)
    assert np.abs(sigmoid(network(features.T)[0]) - chances).mean() < 0.03
    assert np.array_equal(network(features[777:900].T), network(features.T)[:, 777:900])


@pytest.mark.parametrize(("shape", "spacing"), [((90, 120), (1, 1)), ((20, 40, 50), (3, 1, 1))])
@pytest.mark.parametrize("sigma", [1, 5, 14])
def test_the_wide_blur_is_a_gaussian(shape, spacing, sigma):
    image = smooth_noise(shape)
    exact = ndimage.gaussian_filter(image, sigma / np.array(spacing))
    assert np.abs(blur(image, sigma, spacing) - exact).max() < 0.1 * np.ptp(exact)


def test_noise_is_measured_through_a_smooth_scene():
    scene = 100 * smooth_noise((200, 200), 8) + np.random.default_rng(0).normal(0, 3, (200, 200))
    assert noise_level(scene[None]) == pytest.approx(3, rel=0.05)
