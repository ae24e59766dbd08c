import h5py
import numpy as np
import pytest
import xarray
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
    assert series.document.built((2,)) is None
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


def test_an_xarray_names_its_own_axes():
    movie = np.random.default_rng(0).random((3, 20, 22))
    assert ucm.segment(xarray.DataArray(movie, dims=("time", "y", "x"))).frame_axes == (0,)
    assert ucm.segment(xarray.DataArray(movie, dims=("c", "y", "x"))).shape == (20, 22)
    assert ucm.segment(xarray.DataArray(movie)).shape == (3, 20, 22)


def test_an_hdf5_data_set_is_read_lazily(tmp_path):
    values = np.random.default_rng(0).random((20, 22))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        labels = ucm.build(file.create_dataset("a", data=values)).cut()
    assert np.array_equal(labels.compute(), ucm.build(values).cut())


def test_a_bad_frame_and_a_path_are_named():
    movie = np.zeros((3, 4, 5))
    movie[2] = np.nan
    with pytest.raises(ValueError, match="Frame 2: The image is all NaN"):
        ucm.segment(movie, axes="TYX").cut()
    with pytest.raises(TypeError, match="read_image"):
        ucm.segment("cells.tif")
