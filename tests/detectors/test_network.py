from itertools import pairwise

import numpy as np
import pytest

from napari_ucm.detectors.network import Network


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
