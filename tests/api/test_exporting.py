import csv
import json

import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.io
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools.coco import COCO
from scipy.io import loadmat
from shapely.geometry import shape
from skimage.measure import regionprops_table

import napari_ucm as ucm
from napari_ucm.api.exporting import export_coco
from napari_ucm.io.read.images import read_labels

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools

planes = arrays(
    np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 2), fill=st.nothing()
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture
def scene():
    """A ring of 2 around a dot of 3, and a second piece of 2, on a background of 1."""
    labels = np.ones((40, 300), np.uint16)
    labels[2:30, 2:200], labels[10:20, 50:60], labels[35:, 290:] = 2, 3, 2
    return labels


def features(path):
    return json.loads(path.read_text())["features"]


def pixels_of(geometry, size):
    rows, columns = np.indices(size) + 0.5
    return shapely.contains_xy(geometry, columns, rows)


@given(planes, st.booleans())
def test_pycocotools_reads_back_the_exact_pixels(folder, labels, rle):
    ucm.export(folder / "a.json", labels, rle=rle)
    coco = COCO(folder / "a.json")
    assert [item["label"] for item in coco.anns.values()] == sorted(set(labels.ravel()) - {0})
    for item in coco.anns.values():
        expected = labels == item["label"]
        rows, columns = np.nonzero(expected)
        assert np.array_equal(coco.annToMask(item), expected)
        assert item["area"] == expected.sum()
        assert item["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


@given(planes)
def test_shapely_finds_valid_polygons_with_the_exact_pixels(folder, labels):
    ucm.export(folder / "a.geojson", labels)
    painted = np.zeros_like(labels)
    for feature in features(folder / "a.geojson"):
        geometry, label = shape(feature["geometry"]), feature["properties"]["measurements"]["Label"]
        assert geometry.is_valid, shapely.is_valid_reason(geometry)
        assert geometry.area == (labels == label).sum()
        assert all(part.exterior.is_ccw for part in shapely.get_parts(geometry))
        painted[pixels_of(geometry, labels.shape)] = label
    assert np.array_equal(painted, labels)


def test_a_class_becomes_an_object_for_each_part(tmp_path, scene):
    names = {1: "sky", 2: "cell", 3: "nucleus", 4: "absent"}
    ucm.export(tmp_path / "a.json", scene, names=names, background=1, file_name="scene.png")
    coco = COCO(tmp_path / "a.json")
    assert [kind["name"] for kind in coco.cats.values()] == ["cell", "nucleus", "absent"]
    assert coco.imgs[1] == {"id": 1, "file_name": "scene.png", "height": 40, "width": 300}
    ring, piece, dot = coco.anns.values()
    assert [item["category_id"] for item in (ring, piece, dot)] == [1, 1, 2]
    assert np.array_equal(coco.annToMask(ring) + coco.annToMask(piece), scene == 2)
    assert dot["segmentation"] == [[60, 10, 60, 20, 50, 20, 50, 10]]


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 2),
        ({"split": True}, 3),
        ({"names": {2: "a", 3: "a"}}, 2),
        ({"names": {2: "a"}, "split": False}, 2),
    ],
)
def test_instances_stay_whole(tmp_path, scene, options, count):
    ucm.export(tmp_path / "a.geojson", scene, background=1, **options)
    assert len(features(tmp_path / "a.geojson")) == count


def test_qupath_planes(tmp_path):
    labels = np.zeros((2, 3, 4, 5), int)
    labels[1, 2, 1:3, 2:] = 2**40
    ucm.export(tmp_path / "a.geojson", labels, axes="TZYX", object_type="detection")
    (feature,) = features(tmp_path / "a.geojson")
    assert feature["geometry"]["plane"] == {"c": -1, "z": 2, "t": 1}
    assert shape(feature["geometry"]).bounds == (2, 1, 5, 3)
    assert feature["properties"] == {"objectType": "detection", "measurements": {"Label": 2**40}}


@pytest.mark.parametrize("name", ["=1+1", "<b>x</b>", '@a,"b"\nc', "Kérn %d 核"])
def test_names_stay_text(tmp_path, name):
    for suffix in (".csv", ".json", ".geojson"):
        ucm.export(tmp_path / f"a{suffix}", [[1]], names={1: name})
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["class"] == ("'" + name if name[0] in "=@" else name)
    assert COCO(tmp_path / "a.json").cats[1]["name"] == name
    assert features(tmp_path / "a.geojson")[0]["properties"]["classification"]["name"] == name
    assert ucm.region_table([[1]], names={1: name})["class"].tolist() == [name]


@pytest.mark.parametrize("lazy", [False, True])
def test_table_agrees_with_scikit_image(lazy):
    random = np.random.default_rng(0)
    labels = random.integers(0, 9, (4, 5, 3)).repeat(4, axis=2)
    image, spacing = random.random((4, 2, 5, 12)), (2, 0.5, 0.25)
    given = dask.array.from_array(labels, (3, 2, 5)) if lazy else labels
    table = ucm.region_table(given, image=image, axes="ZCYX", spacing=spacing, unit="um")
    measures = ["label", "area", "centroid", "intensity_mean"]
    expected = pd.DataFrame(regionprops_table(labels, np.moveaxis(image, 1, -1), measures, spacing=spacing))
    columns = "index volume centroid_z centroid_y centroid_x mean_intensity_0 mean_intensity_1"
    np.testing.assert_allclose(table[columns.split()], expected)
    assert set(table["unit"]) == {"µm"}


def test_table_of_a_movie_leaves_nan_out():
    table = ucm.region_table(
        [[[1, 1, 2**40]], [[0, 1, 1]]], image=[[[2, np.nan, 5]], [[9, 1, 2]]], axes="TYX"
    )
    rows = table[["index", "t", "area", "mean_intensity"]].to_numpy().tolist()
    assert rows == [[1, 0, 2, 2], [2**40, 0, 1, 5], [1, 1, 2, 1.5]]


def test_regions_take_the_class_that_covers_most_of_them(tmp_path):
    labels = [[1, 1, 1, 2, 2, 3, 4, 5]]
    options = {"classes": [[7, 8, 8, 7, 7, 9, 0, 6]], "names": {7: "a", 8: "b"}, "background": 9}
    table = ucm.region_table(labels, **options)
    assert dict(zip(table["index"], table["class"], strict=True)) == {1: "b", 2: "a", 4: "", 5: "class 6"}
    ucm.export(tmp_path / "a.json", labels, **options)
    coco = COCO(tmp_path / "a.json")
    assert [coco.cats[item["category_id"]]["name"] for item in coco.anns.values()] == [
        "b",
        "a",
        "object",
        "class 6",
    ]
    ucm.export(tmp_path / "a.png", labels, **options)
    assert read_labels(tmp_path / "a.png").tolist() == [[1, 1, 1, 2, 2, 0, 4, 5]]


def test_no_regions_give_a_header_alone(tmp_path):
    ucm.export(tmp_path / "a.csv", np.zeros((2, 2), int), names={1: "a"}, image=np.zeros((2, 2, 4)))
    means = "mean_intensity_red,mean_intensity_green,mean_intensity_blue"
    assert (tmp_path / "a.csv").read_text() == f"index,class,pixels,area,centroid_y,centroid_x,{means},unit\n"


def test_one_coco_file_joins_classes_by_name(tmp_path):
    items = [
        {"file_name": "a.png", "labels": [[1, 2]], "names": {1: "cat", 2: "dog"}},
        {"file_name": "b.png", "labels": [[1], [2]], "names": {1: "dog", 2: "wall"}, "background": 2},
    ]
    export_coco(tmp_path / "all.json", items)
    coco = COCO(tmp_path / "all.json")
    assert [(item["image_id"], item["category_id"]) for item in coco.anns.values()] == [
        (1, 1),
        (1, 2),
        (2, 2),
    ]
    assert coco.annToMask(coco.anns[3]).tolist() == [[1], [0]]


def test_one_coco_file_for_a_folder_of_saved_work(tmp_path):
    for name in ("10", "9"):
        tree = ucm.build(np.array([[0, 0, 5, 5, 0, 0, 9, 9, 0, 0]]))
        tree.annotations.regions = 2
        if name == "9":
            tree.annotations.edit((), "seeds", tree.seed_runs([[2, 0, 0, 0, 1, 0, 0, 0, 0, 2]]))
            tree.annotations.names, tree.annotations.background = {2: "cell"}, 1
        tree.save(tmp_path / f"{name}.ucm")
        (tmp_path / f"{name}.JPG").touch()
    assert export_coco(tmp_path / "all.json", tmp_path) == [tmp_path / "10.ucm"]
    assert [image["file_name"] for image in COCO(tmp_path / "all.json").imgs.values()] == ["9.JPG"]
    assert export_coco(tmp_path / "all.json", [tmp_path / "9.ucm", tmp_path / "10.ucm"]) == []
    coco = COCO(tmp_path / "all.json")
    assert [image["file_name"] for image in coco.imgs.values()] == ["9.JPG", "10.JPG"]
    found = [
        (item["image_id"], coco.cats[item["category_id"]]["name"], item["area"])
        for item in coco.anns.values()
    ]
    assert found == [(1, "cell", 3), (1, "cell", 3), (2, "object", 7), (2, "object", 3)]


def test_berkeley_map_and_the_cut_of_a_hierarchy(tmp_path):
    tree = ucm.build(np.array([[0, 0.25, 0, 0.75, 0]] * 2), spacing=(2, 3))
    ucm.export(tmp_path / "a.mat", tree)
    ucm2 = scipy.io.loadmat(tmp_path / "a.mat")["ucm2"]
    assert ucm2.shape == (5, 11)
    assert ucm.Hierarchy.from_ucm(ucm2).heights.tolist() == [0.25, 0.75]
    ucm.export(tmp_path / "a.TIF", tree)
    file = ucm.read_image(tmp_path / "a.TIF")
    assert np.array_equal(file.data, tree.cut())
    assert file.spacing == (2, 3)
    tree.annotations.regions = 3
    ucm.export(tmp_path / "a.png", tree)
    assert read_labels(tmp_path / "a.png").max() == 3


@pytest.mark.parametrize(
    ("name", "labels", "options", "message"),
    [
        ("a.xls", [[1]], {}, "Use one of"),
        ("a.mat", [[1]], {}, "one hierarchy"),
        ("a.json", [[[1]]], {}, "2D images"),
        ("a.geojson", [[0.5]], {}, "whole numbers"),
        ("a.geojson", [[[1]]], {"axes": "PYX"}, "the axis P"),
        ("a.csv", [[1]], {"image": [[1, 2]]}, r"\(1, 2\).*\(1, 1\)"),
        ("a.csv", [[[1]]], {"spacing": (1, 1)}, "3 positive numbers"),
    ],
)
def test_a_refusal_keeps_the_earlier_file(tmp_path, name, labels, options, message):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match=message):
        ucm.export(tmp_path / name, labels, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("options", "axes", "spacing"),
    [({"axes": "TYX"}, "TYX", None), ({"slices": True, "spacing": (3, 2, 2)}, "ZYX", (3, 2, 2))],
)
def test_a_series_knows_its_own_axes(tmp_path, options, axes, spacing):
    series = ucm.segment(np.random.default_rng(0).random((2, 12, 14)), "gradient", **options)
    ucm.export(tmp_path / "a.tif", series)
    file = ucm.read_image(tmp_path / "a.tif")
    assert (file.axes, file.spacing) == (axes, spacing)
    assert np.array_equal(file.data, series.cut())


def test_a_berkeley_map_keeps_the_outlines_of_objects(tmp_path):
    mask = np.zeros((5, 9), bool)
    mask[1:4, 1:3] = mask[1:4, 5:8] = True
    ucm.export(tmp_path / "a.mat", ucm.build(np.zeros(mask.shape), mask=mask))
    assert ucm.Hierarchy.from_ucm(loadmat(tmp_path / "a.mat")["ucm2"]).count(0.99) == 3


def test_labels_one_pixel_wide_are_read_back(tmp_path):
    ucm.export(tmp_path / "a.tif", labels := np.arange(30).reshape(5, 6, 1))
    assert np.array_equal(ucm.read_labels(tmp_path / "a.tif"), labels)
