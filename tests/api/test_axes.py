import numpy as np
import pytest
from oracles import smooth_noise

import napari_ucm as ucm


@pytest.mark.parametrize(
    ("shape", "axes", "labels", "frame"),
    [
        ((3, 16, 18), None, (3, 16, 18), None),
        ((16, 18, 3), None, (16, 18), None),
        ((16, 18, 4), None, (16, 18), None),
        ((16, 18, 3), "ZYX", (16, 18, 3), None),
        ((2, 5, 16, 18), "CZYX", (5, 16, 18), None),
        ((5, 16, 18), "TYX", (5, 16, 18), (16, 18)),
        ((2, 5, 16, 18), "TZYX", (2, 5, 16, 18), (5, 16, 18)),
        ((5, 2, 3, 16, 18), "ZTCYX", (5, 2, 16, 18), (5, 16, 18)),
    ],
)
def test_axes_decide_the_shape_of_labels_and_frames(shape, axes, labels, frame):
    result = ucm.segment(smooth_noise(shape, 1), "gradient", axes=axes)
    assert result.cut().shape == labels
    assert isinstance(result, ucm.Hierarchy) if frame is None else result[-1].shape == frame


@pytest.mark.parametrize("options", [{"axes": "TYX"}, {"slices": True, "spacing": (9, 1, 1)}])
def test_frames_are_built_on_demand_and_alone(options):
    movie = smooth_noise((4, 30, 30))
    series = ucm.segment(movie, "gradient", mask=movie > 0.2, **options)
    assert series.built((2,)) is None
    expected = [ucm.segment(frame, "gradient", mask=frame > 0.2).cut(regions=5) for frame in movie]
    assert np.array_equal(series.cut(regions=5), expected)


def test_one_channel_can_be_picked():
    image = smooth_noise((30, 2, 30))
    picked = ucm.segment(image, "gradient", axes="YCX", channel=1)
    assert np.array_equal(picked.heights, ucm.segment(image[:, 1], "gradient").heights)


@pytest.mark.parametrize(
    ("axes", "message"), [(None, "name its axes"), ("TYX", "one letter"), ("YYXX", "repeat")]
)
def test_unclear_axes_are_named(axes, message):
    with pytest.raises(ValueError, match=message):
        ucm.segment(np.zeros((2, 5, 8, 8)), axes=axes)


def test_a_movie_too_long_for_memory_is_cut_frame_by_frame_or_refused():
    series = ucm.segment(
        np.broadcast_to(smooth_noise((1000, 1000), 9), (10**6, 1000, 1000)), "gradient", axes="TYX"
    )
    assert series[999_999].cut(regions=3).max() == 3
    with pytest.raises(ValueError, match=r"2\.0 TB"):
        series.cut()
