import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from napari_ucm.detectors.clicks.prompts import Patch, Rect
from napari_ucm.editing.picking import sharpened


def disc(side, teeth=0.0, radius=0.6):
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    return np.hypot(y, x) < radius + teeth * np.sin(25 * np.arctan2(y, x))


def coarse(mask):
    small = Image.fromarray(mask.astype(np.float32)).resize((128, 128), Image.Resampling.BOX)
    return Patch(Rect(0, 0, *mask.shape), np.asarray(small))


def astray(mask, truth, pixels):
    return (
        (mask != truth) & (ndimage.maximum_filter(truth, pixels) == ndimage.minimum_filter(truth, pixels))
    ).sum()


@pytest.mark.parametrize("side", [700, 2200])
def test_the_outline_moves_onto_teeth_that_the_model_did_not_see(side):
    truth, answer = disc(side, 0.008), coarse(disc(side))
    noise = np.random.default_rng(0).integers(-8, 9, (side, side, 3), np.int16)
    photo = Image.fromarray(
        (np.where(truth[..., None], [150, 90, 70], [90, 130, 110]) + noise).astype(np.uint8)
    )
    found = sharpened(answer, answer.window, photo)
    assert astray(found, truth, 3) < 0.02 * astray(disc(side), truth, 3)


def test_on_flat_ground_the_outline_stays_round():
    truth = disc(1000)
    answer = coarse(truth)
    assert astray(sharpened(answer, answer.window, Image.new("RGB", truth.shape)), truth, 7) == 0


def test_the_outline_does_not_wander_through_wide_doubt():
    truth, wider = disc(1000), disc(1000, radius=0.8)
    answer = coarse(0.4 * truth + 0.4 * wider)
    assert astray(sharpened(answer, answer.window, Image.fromarray(wider).convert("RGB")), truth, 21) == 0
