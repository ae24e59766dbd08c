from importlib.resources import files

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data as samples

import napari_ucm as ucm

PHOTO = samples.astronaut()[:320:2, 60:380:2]


def test_it_is_the_default_for_colour_and_ships_small():
    assert np.array_equal(ucm.detect(PHOTO).strength, ucm.detect(PHOTO, "photo").strength)
    assert len(files("napari_ucm.detectors.photo").joinpath("network.onnx").read_bytes()) < 8e6


def test_every_form_of_a_photo_gives_the_same_contours():
    expected = ucm.detect(PHOTO, "photo").strength
    assert 0 <= expected.min() < 0.05 < 0.8 < expected.max() <= 1
    for form in (PHOTO / 255, PHOTO.astype(">u2") * 257, np.dstack([PHOTO, PHOTO[..., 0]])):
        assert ucm.detect(form, "photo").strength == pytest.approx(expected, abs=1e-3)
    assert ucm.detect(PHOTO / 250, "photo").strength == pytest.approx(expected, abs=0.1)
    grey = PHOTO[..., 1]
    assert ucm.detect(grey, "photo").strength == pytest.approx(
        ucm.detect(np.dstack([grey] * 3), "photo").strength, abs=1e-3
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (5, 3), (70, 90), (2, 400_000)])
def test_a_blank_image_of_any_shape_is_one_region(shape):
    assert np.array_equal(ucm.segment(np.full((*shape, 3), 0.5), "photo").cut(), np.ones(shape))


@pytest.mark.parametrize(("side", "scale"), [(200, None), (200, 0.6), (1600, None)])
def test_the_outline_of_a_toothed_disc_is_found_at_full_resolution(side, scale):
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    disc = np.hypot(y, x) < 0.5 + 0.01 * np.sign(np.sin(9 * np.arctan2(y, x)))
    image = np.where(disc[..., None], [200, 60, 50], [70, 130, 190]) + np.random.default_rng(0).normal(
        0, 4, (side, side, 3)
    )
    labels = ucm.segment(image.clip(0, 255), "photo", scale=scale).cut()
    assert labels.max() == 2
    near_outline = ndimage.binary_dilation(disc) ^ ndimage.binary_erosion(disc)
    assert (((labels == 2) != disc) & ~near_outline).sum() < 0.02 * near_outline.sum()


@pytest.mark.parametrize("scale", [None, 2])
def test_leaves_on_flat_ground_are_not_rectangles(scale):
    sky = np.linspace([90, 140, 220], [150, 180, 230], 240)[:, None].repeat(320, axis=1)
    photo = (sky + np.random.default_rng(0).normal(0, 1.5, sky.shape)).astype(np.uint8)
    leaves = ucm.segment(photo, "photo", scale=scale).leaves
    boxes = [leaves[box].size for box in ndimage.find_objects(leaves)]
    assert np.mean(np.bincount(leaves.ravel())[1:] / boxes > 0.95) < 0.01
    cracks = [side[1:] != side[:-1] for side in (leaves, leaves.T)]
    straight = [ndimage.binary_opening(crack, np.ones((1, 10 * (scale or 1)))) for crack in cracks]
    assert sum(map(np.sum, straight)) < 0.1 * sum(map(np.sum, cracks))


def test_what_it_cannot_take_is_named():
    with pytest.raises(ValueError, match="works in 2D"):
        ucm.detect(np.zeros((5, 9, 9)), "photo")
    with pytest.raises(ValueError, match="not 2 channels"):
        ucm.detect(np.zeros((2, 9, 9)), "photo", axes="CYX")
    with pytest.raises(ValueError, match="scale must be above"):
        ucm.detect(PHOTO, "photo", scale=0.01)


def test_it_agrees_with_people_better_than_gpb(data):
    from scipy.io import loadmat

    from napari_ucm.io.read.labels import read_truth

    ours, berkeleys = [], []
    for path in sorted((data / "bsds500/images/val").glob("*.jpg"))[::8]:
        people = read_truth(data / f"bsds500/groundTruth/val/{path.stem}.mat")
        gpb = ucm.Hierarchy.from_ucm(loadmat(data / f"bsds500/ucm2/val/{path.stem}.mat")["ucm2"])
        ours.append(ucm.compare(ucm.segment(np.array(Image.open(path))).cut(), people).covering)
        berkeleys.append(ucm.compare(gpb.cut(0.2), people).covering)
    assert np.mean(ours) > np.mean(berkeleys) + 0.04
