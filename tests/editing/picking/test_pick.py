"""What a click may change, whatever the model answers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from napari_ucm.detectors.clicks.prompts import Click, Patch, Rect
from napari_ucm.editing.picking import Pick, clicks_along

WHOLE = Rect(0, 0, 100, 120)


class Stubborn:
    """Always gives the same answer."""

    def __init__(self, mask):
        self.photo, self.chances = Image.new("RGB", WHOLE.shape[::-1]), mask.astype(np.float32)

    def answer(self, prompts, mask, earlier):
        return Patch(WHOLE, self.chances)


def boxes(*windows):
    mask = np.zeros(WHOLE.shape, bool)
    for window in windows:
        mask[Rect(*window).slices] = True
    return mask


def pixels(pick):
    return pick.mask.pixels(WHOLE) if pick.mask else boxes()


def after(before, answer, click, taken=None):
    return pixels(Pick(mask=Patch(WHOLE, before).trimmed()).clicked(Stubborn(answer), [click], taken))


def test_a_dab_adds_the_leg_and_not_the_grass_that_the_model_also_wants():
    body, leg, grass = (10, 10, 40, 80), (40, 10, 70, 20), (80, 60, 100, 120)
    answer = boxes((10, 10, 40, 60), leg, grass)  # it would also drop the body's far end
    assert np.array_equal(after(boxes(body), answer, Click(60, 15, True)), boxes(body, leg))


def test_a_change_does_not_creep_along_the_outline():
    body, leg = (10, 10, 40, 110), (40, 10, 70, 20)
    mended = after(boxes(body), boxes((9, 9, 41, 111), leg), Click(60, 15, True))
    assert mended[Rect(*leg).slices].all()
    assert np.array_equal(mended[:, 60:], boxes(body)[:, 60:])


def test_a_click_counts_even_if_the_model_disagrees():
    body = boxes((10, 10, 60, 60))
    assert 5 < (body & ~after(body, body, Click(30, 30, False))).sum() < 40
    assert 5 < (~body & after(body, body, Click(80, 90, True))).sum() < 40


@given(st.integers(0, 999), st.integers(0, 99), st.integers(0, 119), st.booleans())
def test_a_click_goes_one_way_and_leaves_other_objects_alone(seed, row, column, positive):
    noise = np.random.default_rng(seed).normal(size=(3, *WHOLE.shape))
    before, answer, other = ndimage.gaussian_filter(noise, (0, 5, 5)) > 0.02
    other &= ~before
    mask = after(before, answer, Click(row, column, positive), lambda window: other[window.slices])
    assert (mask[mask != before] == positive).all()
    assert not (mask & other).any()
    assert mask[row, column] == (positive and not other[row, column])


def test_a_stroke_is_a_few_clicks_on_its_line():
    clicks = clicks_along(np.array([[0, 0], [0, 300], [200, 300]]), False)
    assert [click[:2] for click in clicks] == [(0, 0), (0, 100), (0, 200), (0, 300), (100, 300), (200, 300)]
    assert clicks_along(np.array([[4, 5], [4, 5]]), True) == [Click(4, 5, True)]


def test_specks_and_pinholes_go_unless_they_are_clicked():
    body, limb, hole = (10, 10, 70, 70), (80, 10, 90, 30), (20, 20, 30, 30)
    clean = boxes(body, limb) & ~boxes(hole)
    model = Stubborn(clean ^ boxes((50, 50, 53, 53), (75, 90, 78, 93)))
    pick = Pick.boxed(model, Rect(5, 5, 95, 100))
    assert np.array_equal(pixels(pick), clean)
    assert not pixels(pick.clicked(model, [Click(51, 51, False)]))[50:53, 50:53].any()
