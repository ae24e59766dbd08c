import numpy as np
import pytest
from scipy import linalg, ndimage

from napari_ucm.detectors.pb import cues, spectrum
from napari_ucm.detectors.pb.spectrum import spectral_signal
from napari_ucm.detectors.pb.taps import ANGLES, apply_filters


def chi_squared_by_definition(levels, votes, radius, angle):
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc = y**2 + x**2 <= radius**2
    side = np.sign(np.round(y * np.cos(angle) - x * np.sin(angle), 9))
    padded = np.pad(levels, radius, "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(votes[:, padded].astype(float), disc.shape, (1, 2))
    g, h = (np.einsum("byxij,ij->byx", windows, disc * (1 + sign * side) / 2) for sign in (1, -1))
    g, h = g / g.sum(axis=0), h / h.sum(axis=0)
    return 0.5 * ((g - h) ** 2 / np.maximum(g + h, 1e-30)).sum(axis=0)


@pytest.mark.parametrize(("shape", "radius"), [((40, 37), 3), ((9, 30), 10), ((1, 1), 5), ((12, 14), 20)])
def test_half_disc_gradient_is_the_chi_squared_distance(shape, radius):
    levels = np.random.default_rng(radius).integers(0, 4, shape, np.uint8)
    levels[:, : shape[1] // 2] //= 3
    votes = np.eye(4, 256, dtype=np.int16) * cues.MOST_VOTES
    votes[:, 4:] = cues.MOST_VOTES // 4
    found = cues.half_disc_gradient(levels, votes, radius)
    expected = [chi_squared_by_definition(levels, votes, radius, angle) for angle in ANGLES]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_widest_disc_does_not_overflow_on_a_pure_step():
    levels = np.repeat([[10, 240]], 60, axis=1).repeat(50, axis=0).astype(np.uint8)
    votes = cues.soft_votes(25, 1.25)
    found = cues.half_disc_gradient(levels, votes, 20)[4, 25]
    expected = chi_squared_by_definition(levels[:1], votes, 20, np.pi / 2)[0]
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_smoothing_keeps_a_parabola_across_the_contour():
    y, x = np.mgrid[-20:21, -20:21]
    parabolas = np.array([1 - (y * np.cos(a) - x * np.sin(a)) ** 2 / 400 for a in ANGLES], np.float32)
    out = np.zeros_like(parabolas)
    cues.add_smoothed([parabolas], np.float32([2]), 10, out)
    np.testing.assert_allclose(out[:, 20, 20], 2, atol=1e-4)


def test_filters_match_scipy():
    plane = np.random.default_rng(0).random((45, 50), np.float32)
    bank = cues.filter_bank()
    expected = [ndimage.correlate(plane, weights, mode="reflect") for weights in bank]
    np.testing.assert_allclose(apply_filters(plane, bank), expected, atol=1e-5)


def outlines():
    thin = np.zeros((36, 42), np.float32)
    thin[np.arange(36), np.arange(36)] = 0.6
    thin[12, 13:] = 0.45
    return thin


def dense_affinities(thin):
    """By sampling each line finely, with a nudge to either side to catch the corners that it grazes."""
    nudges = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * 1e-6
    pixels, affinities = np.argwhere(np.ones(thin.shape)), np.zeros((thin.size, thin.size))
    for step in np.argwhere(np.ones((11, 11))) - 5:
        if 0 < step @ step <= 25:
            points = np.linspace(0, 1, 121)[:, None, None] * step + nudges
            line = np.unique(np.rint(points).astype(int).reshape(-1, 2), axis=0)
            ones = np.flatnonzero(((pixels + step >= 0) & (pixels + step < thin.shape)).all(axis=1))
            strongest = thin[*(pixels[ones, None] + line).T].max(axis=0)
            affinities[ones, ones + step @ (thin.shape[1], 1)] = np.exp(-strongest / 0.1)
    return affinities


def test_the_reduced_eigenproblem_agrees_with_the_full_one():
    thin = outlines()
    affinities = dense_affinities(thin)
    degrees = np.diag(affinities.sum(axis=1))
    exact_values, exact = linalg.eigh(degrees - affinities, degrees, subset_by_index=(0, 3))
    graph = spectrum.PixelGraph(thin)
    assert 2 * graph.affinities.sum(dtype=float) == pytest.approx(affinities.sum(), rel=1e-4)
    values, vectors = graph.cell_eigenvectors(4)
    assert (exact_values[1:] <= values[1:]).all()  # as for any subspace
    assert (values[1:3] <= 1.4 * exact_values[1:3]).all()
    for found, expected in zip(graph.at_pixels(vectors[1:]), exact.T[1:], strict=True):
        assert abs(np.corrcoef(found.ravel(), expected)[0, 1]) > 0.99


def test_the_spectral_signal_of_a_ramp_is_its_slope_over_the_root_of_its_eigenvalue():
    ramp = np.broadcast_to(np.arange(21, dtype=np.float32) * 7, (1, 15, 21))
    signal = spectral_signal(np.array([0.04]), ramp)
    np.testing.assert_allclose(signal[7, 10], np.abs(np.sin(ANGLES)) / 20 / 0.2, atol=2e-3)
