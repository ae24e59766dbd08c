import json
import pickle

import dask.array as da
import numpy as np
import pytest
import zarr

import napari_ucm as ucm
from napari_ucm.image.geometry import Geometry
from napari_ucm.io.read.images import list_scenes, read_image
from napari_ucm.io.write.labels import write_labels


def labels_of(shape):
    return np.random.default_rng(0).integers(0, 70_000, shape, np.int32)


def test_labels_get_a_pyramid_with_voxel_sizes(tmp_path):
    labels, path = labels_of((5, 1100, 37)), tmp_path / "cells.ome.zarr"
    write_labels(
        path, da.from_array(labels, (2, 300, 20)), "ZYX", Geometry().given("ZYX", (1.0, 0.5, 0.5), "µm")
    )
    about = json.loads((path / ".zattrs").read_text())
    image = about["multiscales"][0]
    assert about["image-label"]["version"] == image["version"] == "0.4"
    assert image["axes"] == [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scales = [level["coordinateTransformations"][0]["scale"] for level in image["datasets"]]
    assert scales == [[1, 0.5, 0.5], [1, 1, 1], [2, 2, 2]]  # z waits until the others are as coarse
    for level, expected in enumerate([labels, labels[:, ::2, ::2], labels[::2, ::4, ::4]]):
        np.testing.assert_array_equal(zarr.open_array(path / str(level), mode="r")[:], expected)
    file = read_image(path)
    assert (file.axes, file.spacing, file.unit) == ("ZYX", (1.0, 0.5, 0.5), "µm")
    assert read_image(path, level=2).spacing == (2, 2, 2)
    assert read_image(path, level=2).geometry.in_file("YX", (275, 10)) == ((0, 0), (4, 4), (1100, 37))


def test_axes_are_put_in_the_standard_order_and_time_is_never_reduced(tmp_path):
    labels = labels_of((600, 3, 20))
    write_labels(tmp_path / "a.zarr", labels, "XTCY", Geometry({"X": 2.0, "Y": 3.0}))
    file = read_image(tmp_path / "a.zarr")
    assert (file.axes, file.spacing, file.unit) == ("TYX", (3.0, 2.0), None)
    np.testing.assert_array_equal(file.data, labels.transpose(1, 2, 0))
    assert read_image(tmp_path / "a.zarr", level=-1 + len(list(tmp_path.glob("a.zarr/?")))).data.shape[0] == 3


def test_a_cancelled_write_leaves_the_earlier_labels_and_nothing_else(tmp_path):
    def cancel(step, done):
        if done > 0:
            raise KeyboardInterrupt

    path = tmp_path / "a.zarr"
    write_labels(path, np.full((4, 5), 1))
    with pytest.raises(KeyboardInterrupt):
        write_labels(path, np.full((4, 5), 2), progress=cancel)
    assert (np.asarray(read_image(path).data) == 1).all()
    write_labels(path, np.full((4, 5), 3))
    assert (np.asarray(read_image(path).data) == 3).all()
    assert list(tmp_path.iterdir()) == [path]


def make_image(path, version, axes, shape, scale=None, **more):
    group = zarr.create_group(path, zarr_format=3 if version == "0.5" else 2)
    group.create_array("full", data=labels_of(shape))
    dataset = {
        "path": "full",
        **({"coordinateTransformations": [{"type": "scale", "scale": scale}]} if scale else {}),
    }
    about = {"multiscales": [{"datasets": [dataset], **({"axes": axes} if axes else {}), **more}]}
    group.attrs.update({"ome": about} if version == "0.5" else about)
    return path


def test_an_image_is_never_overwritten(tmp_path):
    path = make_image(tmp_path / "a.zarr", "0.3", ["y", "x"], (4, 5))
    with pytest.raises(FileExistsError, match="other than OME-Zarr labels"):
        write_labels(path, np.ones((4, 5), int))
    np.testing.assert_array_equal(read_image(path).data, labels_of((4, 5)))


def test_version_5_with_own_names_mixed_units_and_a_common_scale(tmp_path):
    axes = [
        {"name": "stain", "type": "channel"},
        {"name": "depth", "type": "space", "unit": "micrometer"},
        {"name": "y", "type": "space", "unit": "nanometer"},
        {"name": "x", "type": "space", "unit": "nanometer"},
    ]
    common = [{"type": "scale", "scale": [1, 1, 2, 2]}]
    path = make_image(
        tmp_path / "a.zarr", "0.5", axes, (2, 3, 4, 5), [1, 0.04, 4, 4], coordinateTransformations=common
    )
    file = read_image(path)
    assert (file.axes, file.unit, file.spacing) == ("CZYX", "nm", pytest.approx((40, 8, 8)))
    assert isinstance(file.data, da.Array)


def test_the_first_image_of_a_converted_file_loses_its_axes_of_length_1(tmp_path):
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for series in "01":
        make_image(tmp_path / "a.zarr" / series, "0.2", None, (1, 2, 1, 4, 5))
    file = read_image(tmp_path / "a.zarr")
    assert (file.axes, file.data.shape, file.spacing) == ("CYX", (2, 4, 5), None)
    assert "Scene 0 of 2" in file.notes[0]


def test_a_bare_array_opens(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=labels_of((4, 5)))
    np.testing.assert_array_equal(read_image(tmp_path / "a.zarr").data, labels_of((4, 5)))


@pytest.mark.parametrize(("about", "message"), [({"plate": {}}, "no image"), ({}, "not an OME-Zarr image")])
def test_other_groups_are_named(tmp_path, about, message):
    zarr.create_group(tmp_path / "a.zarr", attributes=about)
    with pytest.raises(ValueError, match=message):
        read_image(tmp_path / "a.zarr")


def test_labels_lie_where_their_image_does(tmp_path):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    steps = [{"type": "scale", "scale": [2, 2]}, {"type": "translation", "translation": [100, -7.5]}]
    make_image(tmp_path / "a.zarr", "0.4", axes, (20, 30), [0.25, 0.5], coordinateTransformations=steps)
    assert read_image(tmp_path / "a.zarr").origin == {"Y": 100, "X": -7.5}
    (outcome,) = ucm.segment_files(tmp_path / "a.zarr", tmp_path / "out", exports=["ucm"])
    ucm.export(tmp_path / "again.zarr", ucm.load(outcome.outputs[1]))
    for path in (outcome.outputs[0], tmp_path / "again.zarr"):
        (level,) = json.loads((path / ".zattrs").read_text())["multiscales"][0]["datasets"]
        assert level["coordinateTransformations"] == [{"type": "scale", "scale": [0.5, 1]}, steps[1]]


def test_labels_of_a_movie_keep_its_time_step_and_its_units(tmp_path):
    units = {"t": "second", "z": "micrometer", "y": "nanometer", "x": "nanometer"}
    axes = [{"name": name, "type": "time" if name == "t" else "space", "unit": units[name]} for name in units]
    file = read_image(make_image(tmp_path / "a.zarr", "0.4", axes, (2, 3, 4, 5), [60, 0.04, 8, 8]))
    ucm.export(tmp_path / "b.zarr", file.data, axes=file.axes, geometry=file.geometry)
    (image,) = json.loads((tmp_path / "b.zarr/.zattrs").read_text())["multiscales"]
    assert image["axes"] == axes
    assert image["datasets"][0]["coordinateTransformations"] == [{"type": "scale", "scale": [60, 0.04, 8, 8]}]


def test_nested_chunks_that_the_metadata_does_not_mention_are_found(tmp_path):
    group, pixels = zarr.create_group(tmp_path / "a.zarr", zarr_format=2), labels_of((1, 1, 1, 4, 5))
    group.create_array("0", data=pixels, chunk_key_encoding={"name": "v2", "separator": "/"})
    group.attrs["multiscales"] = [{"version": "0.2", "datasets": [{"path": "0"}]}]
    about = json.loads((tmp_path / "a.zarr/0/.zarray").read_text())
    del about["dimension_separator"]
    (tmp_path / "a.zarr/0/.zarray").write_text(json.dumps(about))
    data = pickle.loads(pickle.dumps(read_image(tmp_path / "a.zarr").data))
    np.testing.assert_array_equal(data, pixels[0, 0, 0])


def test_a_newer_version_is_refused_as_such(tmp_path):
    about = {"ome": {"version": "0.6.dev2", "multiscales": [{"coordinateSystems": [], "datasets": []}]}}
    zarr.create_group(tmp_path / "a.zarr", attributes=about)
    with pytest.raises(ValueError, match=r"OME-Zarr 0\.6\.dev2, and only 0\.1 to 0\.5"):
        read_image(tmp_path / "a.zarr")


def test_each_field_of_a_plate_is_a_scene(tmp_path):
    path, wells = tmp_path / "plate.zarr", {"A/1": (4, 5), "B/2": (6, 7)}
    plate = zarr.create_group(
        path, zarr_format=2, attributes={"plate": {"wells": [{"path": w} for w in wells]}}
    )
    for well, shape in wells.items():
        plate.create_group(well, attributes={"well": {"images": [{"path": "0"}]}})
        make_image(path / well / "0", "0.3", ["y", "x"], shape)
    assert list_scenes(path) == ("A/1/0", "B/2/0")
    for file in (*(read_image(path, scene=scene) for scene in (1, "B/2", "B/2/0")), read_image(path / "B/2")):
        np.testing.assert_array_equal(file.data, labels_of((6, 7)))


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    make_image(tmp_path / "a.zarr", "0.3", ["y", "x"], (4, 5))
    monkeypatch.chdir(tmp_path)
    data = read_image("a.zarr").data
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(data, labels_of((4, 5)))
