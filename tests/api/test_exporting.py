import csv
import json

import dask.array
import numpy as np
import pytest
import scipy.io
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools.coco import COCO
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter
from shapely.geometry import shape
from skimage.measure import label

import napari_ucm as ucm
from napari_ucm.image.geometry import Geometry
from napari_ucm.io.objects.files import read_object_labels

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
        assert isinstance(item["segmentation"], dict if rle else list)  # holes or not
        assert item["area"] == expected.sum()
        assert item["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


@given(planes)
def test_shapely_finds_valid_polygons_with_the_exact_pixels(folder, labels):
    ucm.export(folder / "a.geojson", labels)
    painted = np.zeros_like(labels)
    for feature in features(folder / "a.geojson"):
        geometry, number = shape(feature["geometry"]), feature["properties"]["measurements"]["Label"]
        assert geometry.is_valid, shapely.is_valid_reason(geometry)
        assert geometry.area == (labels == number).sum()
        assert all(part.exterior.is_ccw for part in shapely.get_parts(geometry))
        painted[pixels_of(geometry, labels.shape)] = number
    assert np.array_equal(painted, labels)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 2),
        ({"split": True}, 3),
        ({"names": {2: "a", 3: "a"}}, 2),
        ({"names": {2: "a"}}, 2),
    ],
)
def test_one_car_in_two_pieces_is_one_object_with_or_without_another(tmp_path, scene, options, count):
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
    assert ucm.read_labels(tmp_path / "a.png").tolist() == [[1, 1, 1, 2, 2, 0, 4, 5]]


def test_no_regions_give_a_header_alone(tmp_path):
    ucm.export(tmp_path / "a.csv", np.zeros((2, 2), int), names={1: "a"}, image=np.zeros((2, 2, 4)))
    means = "mean_intensity_red,mean_intensity_green,mean_intensity_blue"
    assert (tmp_path / "a.csv").read_text() == f"index,class,pixels,area,centroid_y,centroid_x,{means},unit\n"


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
    assert ucm.read_labels(tmp_path / "a.png").max() == 3


@pytest.mark.parametrize(
    ("name", "labels", "options", "message"),
    [
        ("a.xls", [[1]], {}, "Use one of"),
        ("a.mat", [[1]], {}, "one hierarchy"),
        ("a.json", [[[1]]], {}, "2D images"),
        ("a.geojson", [[0.5]], {}, "whole numbers"),
        ("a.geojson", [[[1]]], {"axes": "PYX"}, "the axis P"),
        ("a.csv", [[1]], {"image": [[1, 2]]}, r"labels have shape \(1, 1\).*image has shape \(1, 2\)"),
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


@pytest.mark.parametrize("suffix", [".json", ".geojson", ".zip", ".txt"])
@given(labels=planes)
def test_every_format_comes_back_pixel_for_pixel(folder, suffix, labels):
    ucm.export(folder / f"a{suffix}", labels)
    in_order = np.searchsorted(np.union1d(labels, 0), labels)  # YOLO has no labels
    assert np.array_equal(
        read_object_labels(folder / f"a{suffix}", labels.shape), in_order if suffix == ".txt" else labels
    )


@pytest.mark.parametrize("suffix", [".geojson", ".zip"])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 3, 4, 5)])
def test_stacks_come_back(tmp_path, suffix, shape):
    labels = np.random.default_rng(0).integers(0, 3, shape)
    report = ucm.export(tmp_path / f"a{suffix}", labels, axes="TZYX"[-len(shape) :], names={2: "cell-1"})
    assert np.array_equal(read_object_labels(tmp_path / f"a{suffix}"), labels)
    assert report.objects["cell-1"] == np.prod(shape[:-3])


@pytest.mark.parametrize(
    ("suffix", "rle"), [(".json", False), (".json", True), (".geojson", False), (".zip", False)]
)
def test_a_crop_of_a_coarse_level_is_written_in_the_files_pixels(tmp_path, suffix, rle):
    labels, expected = np.zeros((50, 60), int), np.zeros((500, 440), int)
    labels[10:30, 40:], expected[320:400, 320:400] = 1, 1
    labels[12, 45], expected[328:332, 340:344] = 0, 0
    geometry = Geometry().part("YX", expected.shape, (280, 160), (4, 4))
    ucm.export(path := tmp_path / f"a{suffix}", labels, geometry=geometry, rle=rle)
    assert np.array_equal(read_object_labels(path, expected.shape), expected)
    if suffix == ".json":
        coco = COCO(path)
        assert np.array_equal(coco.annToMask(coco.anns[1]), expected)
        assert (coco.anns[1]["bbox"], coco.anns[1]["area"]) == ([320, 320, 80, 80], expected.sum())


@pytest.mark.parametrize("tolerance", [0.8, 3])
def test_no_outline_moves_farther_than_the_tolerance(tmp_path, tolerance):
    labels = label(gaussian_filter(np.random.default_rng(0).normal(size=(120, 120)), 4) > 0)
    ucm.export(tmp_path / "exact.geojson", labels)
    ucm.export(tmp_path / "simple.geojson", labels, tolerance=tolerance)
    exact, simple = (
        [shape(item["geometry"]) for item in features(tmp_path / f"{name}.geojson")]
        for name in ("exact", "simple")
    )
    assert shapely.is_valid(simple).all()
    assert shapely.hausdorff_distance(exact, simple, densify=0.2).max() <= tolerance + 1e-9
    assert shapely.get_num_coordinates(simple).sum() < shapely.get_num_coordinates(exact).sum() / 2


def test_a_hierarchy_gives_its_one_result_and_says_what_it_left_out(tmp_path):
    editor = ucm.Editor(tree := ucm.build(np.array([[0, 5, 0, 5, 0, 5, 0, 0]])))
    tree.annotations.regions = 4
    editor.delete((0, 0))
    editor.classify(int(editor.labels()[0, 7]), "dog")
    assert str(ucm.export(tmp_path / "a.json", tree)) == "Wrote a.json: 3 objects (2 without a class, 1 dog)."
    assert np.array_equal(read_object_labels(tmp_path / "a.json"), editor.labels())
    report = ucm.export(tmp_path / "a.png", editor, regions=False, by_class=True)
    assert (report.objects, report.left_out.total()) == ({"dog": 1}, 2)
    assert np.array_equal(ucm.read_labels(tmp_path / "a.png"), editor.labels() == editor.labels()[0, 7])


def test_a_frame_of_a_series_has_the_edits_of_the_series(tmp_path):
    series = ucm.segment(np.random.default_rng(0).random((2, 12, 14)), "gradient", axes="TYX")
    ucm.Editor(series).delete((1, 5, 5))
    ucm.export(tmp_path / "a.json", series[1])
    assert np.array_equal(read_object_labels(tmp_path / "a.json"), ucm.Editor(series).labels()[1])


@pytest.mark.parametrize("wrap", [np.array, dask.array.from_array])
def test_class_ids_in_place_of_labels(tmp_path, wrap):
    labels = wrap(np.array([[2**40, 5, 0, 3, 4]]))
    ucm.export(tmp_path / "a.tif", labels, names={2**40: "b", 5: "a"}, background=4, by_class=True)
    assert ucm.read_labels(tmp_path / "a.tif").tolist() == [[2, 1, 0, 3, 0]]
