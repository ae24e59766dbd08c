import pickle

import numpy as np
import pytest
from scipy import ndimage
from skimage import data as samples

import napari_ucm as ucm
from napari_ucm.detectors.pb import Mpb, cues, detectors
from napari_ucm.detectors.pb.detectors import fitted
from napari_ucm.image.axes import Axes
from napari_ucm.io.read.labels import read_mat, read_truth

BOTH = pytest.mark.parametrize("name", ["mpb", "gpb"])
PHOTO = samples.astronaut()[:280:4, 100:400:4]


def disc(shape=(90, 110), radius=28):
    y, x = np.indices(shape)
    return np.hypot(y - shape[0] / 2, x - shape[1] / 2) < radius


def covering(image, name, truth):
    return ucm.compare(ucm.segment(image, name).cut(regions=2), truth.astype(int)).covering


@BOTH
def test_finds_a_change_of_colour_alone(name):
    noise = np.random.default_rng(0).normal(0, 6, (*disc().shape, 3))
    image = (np.where(disc()[..., None], (170, 110, 110), (90, 135, 135)) + noise).astype(np.uint8)
    assert covering(image, name, disc()) > 0.95
    assert ucm.segment(image, name).count() == 2


@BOTH
def test_finds_a_change_of_texture_alone(name):
    inside = disc((130, 150), 42)
    noise = np.random.default_rng(0).normal(0, 80, inside.shape)
    along, across = (ndimage.gaussian_filter(noise, sigmas) for sigmas in ((0.5, 2), (2, 0.5)))
    assert covering((128 + np.where(inside, along, across)).astype(np.uint8), name, inside) > 0.9


@BOTH
@pytest.mark.parametrize("angle", [0, 2, 4, 7])
def test_the_strongest_angle_is_the_tangent(name, angle):
    y, x = np.mgrid[-30:31, -30:31]
    tangent = angle * np.pi / 8
    contours = ucm.detect(0.5 + 0.3 * np.tanh(y * np.cos(tangent) - x * np.sin(tangent)), name)
    assert contours.angles[contours.stack[30, 30].argmax()] == pytest.approx(tangent)
    assert 0 <= contours.stack.min() < contours.stack.max() <= 1


@BOTH
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 50), (40, 50, 3)])
def test_a_constant_image_is_one_region(name, shape):
    assert ucm.segment(np.full(shape, 77, np.uint8), name).n_leaves == 1


def test_a_smooth_ramp_has_no_texture():
    labels = ucm.segment(np.tile(np.linspace(0.2, 0.6, 240), (40, 1)), "mpb").cut()
    assert len(np.unique(labels[:, 30:-30])) == 1


@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (1, 300), (300, 1), (7, 9)])
def test_tiny_and_thin_images(shape):
    tree = ucm.segment(np.random.default_rng(0).random(shape), "gpb")
    assert tree.shape == shape
    assert np.isfinite(tree.heights).all()


def test_grey_is_the_same_however_it_was_saved():
    grey = PHOTO[..., 1]
    expected = ucm.detect(grey, "gpb").strength
    for copy in (np.dstack([grey] * 3), grey.astype(">f8")):
        np.testing.assert_array_equal(ucm.detect(copy, "gpb").strength, expected)


def test_threads_do_not_change_the_result():
    photo = samples.astronaut()[:270, :260]
    with ucm.limit_threads(1):
        alone = ucm.detect(photo, "gpb").stack
    with ucm.limit_threads(3):
        np.testing.assert_array_equal(ucm.detect(photo, "gpb").stack, alone)


def test_tiles_leave_no_seam(monkeypatch):
    photo = samples.astronaut()[:130, 150:300]
    image = Axes.of(photo.shape).image(photo)
    detector = pickle.loads(pickle.dumps(Mpb().adapted(image)))
    assert detector.adapted(image) == detector
    whole = detector(image).stack
    monkeypatch.setattr(cues, "TILE", 75)
    np.testing.assert_array_equal(detector(image).stack, whole)


def test_a_large_image_gets_the_spectrum_of_a_reduced_copy(monkeypatch):
    monkeypatch.setattr(detectors, "SPECTRAL_PIXELS", 2500)
    image = np.where(disc(), 0.7, 0.3) + np.random.default_rng(0).normal(0, 0.03, disc().shape)
    assert detectors.Analysis(Axes.of(image.shape).image(image)).graph.shape == (45, 55)
    assert covering(image, "gpb", disc()) > 0.95


@pytest.mark.parametrize("colour", [True, False])
def test_calibration_keeps_the_order_of_merges(colour):
    for calibration in fitted(colour)[2:]:
        curve = calibration(np.append(np.linspace(0, 1, 1001), np.inf))
        assert (np.diff(curve) > 0).all()
        assert (curve[0], curve[-1]) == (0, np.inf)
        assert calibration.level < curve[-2] < 1


def test_gpb_agrees_with_people_about_as_well_as_the_authors_own_result(data):
    ours, theirs = [], []
    for name in ("42049", "101087", "167062"):
        people = read_truth(data / f"bsds500/groundTruth/val/{name}.mat")
        tree = ucm.segment(ucm.read_image(data / f"bsds500/images/val/{name}.jpg").data, "gpb")
        reference = ucm.Hierarchy.from_ucm(read_mat(data / f"bsds500/ucm2/val/{name}.mat")[1][0])
        for scores, one in ((ours, tree), (theirs, reference)):
            scores.append(ucm.sweep(one, people, thresholds=30).best("boundary_f").boundary_f)
    assert np.mean(ours) > np.mean(theirs) - 0.03
