import base64
import io
import json
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as rle
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from napari_ucm.io.class_list import ClassList
from napari_ucm.io.objects.coco import CROWD
from napari_ucm.io.objects.drawing import BOX, NO_AREA, UNSEEN, Placement
from napari_ucm.io.objects.files import AnnotationFiles, read_drawing, read_object_labels

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools

corners = st.lists(st.tuples(st.floats(-5, 35), st.floats(-5, 25)), min_size=3, max_size=8)
masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("objects")


def saved(path, values):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(values if isinstance(values, str) else json.dumps(values))
    return path


def coco(*segmentations, shape=(20, 30), **more):
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "height": shape[0], "width": shape[1]}],
        "categories": [{"id": 3, "name": "car"}],
        "annotations": [
            {"image_id": 7, "category_id": 3, "segmentation": one, **more} for one in segmentations
        ],
    }


def names_in(drawing):
    laid = drawing.laid(Placement.whole(drawing.extent))
    return {record.label: record.name for record, runs in laid if not runs.empty}


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def flat(points):
    return np.ravel(points).tolist()


def feature(*rings, plane=None, **properties):
    geometry = {"type": "Polygon", "coordinates": rings} | ({"plane": plane} if plane else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@given(st.lists(corners, min_size=1, max_size=3))
def test_coco_polygons_have_the_pixels_that_pycocotools_gives(folder, polygons):
    polygons = [flat(points) for points in polygons]
    expected = rle.decode(rle.merge(rle.frPyObjects(polygons, 20, 30)))
    assert np.array_equal(read_object_labels(saved(folder / "a.json", coco(polygons))), expected)


@given(masks, st.integers(1, 30))
def test_coco_masks_have_the_pixels_that_pycocotools_encoded(folder, mask, stretch):
    mask = mask.repeat(stretch, axis=0)
    encoded = rle.encode(np.asfortranarray(mask, np.uint8))
    values = coco(encoded | {"counts": encoded["counts"].decode()}, shape=mask.shape)
    assert np.array_equal(read_object_labels(saved(folder / "a.json", values)), mask)


def test_small_objects_lie_on_top_and_what_is_left_out_is_counted(tmp_path):
    small, large, outside = ([flat(box(*sides))] for sides in ((2, 2, 4, 4), (0, 0, 9, 9), (40, 0, 50, 9)))
    values = coco(small, small, large, outside, [], {"size": [20, 30], "counts": [599, 1]})
    values["annotations"] += coco(large, iscrowd=1)["annotations"]
    path = saved(tmp_path / "a.json", values)
    assert names_in(read_drawing(path)) == {1: "car", 2: "car", 3: "car", 4: "car"}
    assert np.bincount(read_object_labels(path).ravel())[1:].tolist() == [0, 4, 77, 1]
    reasons = [record.reason for record, _ in read_drawing(path).laid(Placement.whole((20, 30)))]
    assert reasons == ["", "", "", UNSEEN, BOX, "", CROWD]


def test_names_and_ids_as_other_programs_write_them(tmp_path):
    values = coco([flat(box(0, 0, 2, 2))], image_id=7.0, category_id="3", label=5.0)
    values["categories"][0]["name"] = " Ke\u0301rn "
    (tmp_path / "a.json").write_text(json.dumps(values, ensure_ascii=False), "utf-16")
    assert names_in(read_drawing(tmp_path / "a.json")) == {5: "K\xe9rn"}


def test_a_coco_file_of_many_images_goes_by_the_end_of_the_path(tmp_path):
    values = coco([flat(box(0, 0, 2, 2))])
    values["images"] = [values["images"][0] | {"file_name": "val\\a.jpg"}, values["images"][0] | {"id": 8}]
    path = saved(tmp_path / "a.json", values)
    assert read_object_labels(path, image="x/val/a.jpg").sum() == 4
    assert not read_object_labels(path, image="x/a.jpg").any()  # all of the other's name fits
    values["images"][1]["file_name"] = "train/a.jpg"
    saved(path, values)
    for image, message in ((None, "Name one"), ("b.jpg", "None of them is b.jpg"), ("x/a.jpg", "could be")):
        with pytest.raises(ValueError, match=message):
            read_object_labels(path, image=image)


@given(corners, st.sampled_from([1, 2, 4]))
def test_geojson_holds_the_pixel_centres_that_shapely_finds_inside(folder, points, step):
    hull = shapely.MultiPoint(points).convex_hull.buffer(1)
    ring = hull.difference(hull.centroid.buffer(0.9))
    drawing = read_drawing(saved(folder / "a.geojson", ring.__geo_interface__))
    shape = (16 // step, 24 // step)
    ((_, runs),) = drawing.laid(Placement(shape, (4, 2), (step, step), (20, 30)))
    rows, columns = (np.indices(shape).reshape(2, -1) + 0.5) * step + [[4], [2]]
    is_clear = shapely.distance(ring.boundary, shapely.points(columns, rows)) > 1e-9
    assert (runs.at(np.arange(len(rows))) == shapely.contains_xy(ring, columns, rows))[is_clear].all()


def test_qupath_classes_locks_and_planes(tmp_path):
    tumour = {"names": ["Tumor", "Positive"], "color": [200, 0, 16]}
    features = [
        feature(
            box(0, 0, 2, 1), plane={"z": z}, classification=tumour, isLocked=True, measurements={"Label": 9.0}
        )
        for z in (0, 2)
    ]
    path = saved(tmp_path / "a.geojson", [*features, {"geometry": {"type": "Point", "coordinates": [1, 1]}}])
    assert read_object_labels(path).tolist() == [[[9, 9]], [[0, 0]], [[9, 9]]]
    drawing = read_drawing(path)
    assert [(kind.name, kind.colour) for kind in drawing.classes] == [("Tumor: Positive", "#c80010")]
    assert [(own.locked, own.reason) for own, _ in drawing.records] == [
        (True, ""),
        (True, ""),
        (False, NO_AREA),
    ]
    with pytest.raises(ValueError, match="3 slices"):
        read_object_labels(path, shape=(1, 2))


def test_labelme_groups_erasers_and_masks(tmp_path):
    Image.fromarray(np.eye(2, dtype=np.uint8)).save(png := io.BytesIO(), "PNG")
    shapes = [
        {"label": "car", "points": [[0, 0], [2, 2]], "shape_type": "rectangle", "group_id": 0},
        {"label": "_background_", "points": [[1, 1], [1, 1]], "shape_type": "rectangle"},
        {"label": "car", "points": [[6, 0], [7, 0], [7, 1]], "group_id": 0},
        {"label": "car", "points": [[4, 1], [5, 2]], "shape_type": "mask"},
        {"label": "car", "points": [[4, 1]], "shape_type": "point"},
    ]
    shapes[3]["mask"] = base64.b64encode(png.getvalue()).decode()
    path = saved(tmp_path / "a.json", {"shapes": shapes, "imageHeight": 3, "imageWidth": 8})
    expected = [[1, 1, 1, 0, 0, 0, 1, 1], [1, 0, 1, 0, 2, 0, 0, 1], [1, 1, 1, 0, 0, 2, 0, 0]]
    assert read_object_labels(path).tolist() == expected


def test_labelme_gives_the_image_that_labelme_made_of_it(data):
    labels = read_object_labels(data / "formats_more/labelme.json")
    theirs = np.array(Image.open(data / "formats/palette_labels_2011_000003.png"))
    assert np.array_equal(labels, theirs * (theirs != 255))


def test_imagej_shapes_and_names(tmp_path):
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, left=0, top=0, right=2, bottom=1, name="0001-0002"),
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=0, top=1, right=4, bottom=5, name="CD8 cell-2"),
        ImagejRoi(roitype=ROI_TYPE.LINE, name="scale"),
    ]
    roiwrite(path := tmp_path / "RoiSet.zip", rois)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__MACOSX/._scale.roi", b"junk")
    assert read_object_labels(path).tolist() == [[1, 1, 0, 0], [0, 2, 2, 0], [2] * 4, [2] * 4, [0, 2, 2, 0]]
    assert names_in(read_drawing(path)) == {1: None, 2: "CD8 cell"}


@pytest.mark.parametrize("names", ["names: [car, no]", "names:\n  0: car\n  1: no"])
def test_yolo_finds_its_names(tmp_path, names):
    saved(tmp_path / "data.yaml", names)
    path = saved(tmp_path / "labels/val/a.txt", "1 0 0 .5 0 .5 1 0 1 0.93\r\n\r\n0 .5 .5 .1 .1\r\n")
    saved(tmp_path / "labels/train/a.txt", "")
    assert read_object_labels(path, (1, 4)).tolist() == [[1, 1, 0, 0]]
    image = tmp_path / "images/val/a.jpg"
    drawing = read_drawing(AnnotationFiles(tmp_path, [image]).file_of(image), (1, 4))
    assert [(own.name, own.reason) for own, _ in drawing.records] == [("no", ""), ("car", BOX)]
    assert ClassList().including(drawing.classes).ids == {"car": 1, "no": 2}


@pytest.mark.parametrize("with_instances", [True, False])
def test_voc_leaves_out_the_void(tmp_path, with_instances):
    saved(tmp_path / "class_names.txt", "_background_\ncat\ndog\n")
    planes = {"SegmentationClass": [2, 255, 2, 2, 1], "SegmentationObject": [1, 255, 1, 2, 3]}
    for name, row in list(planes.items())[: 1 + with_instances]:
        (tmp_path / name).mkdir()
        Image.fromarray(np.array([row], np.uint8)).save(path := tmp_path / name / "a.png")
    assert names_in(read_drawing(path)) == {1: "dog", 2: "dog", 3: "cat"}
    assert read_object_labels(path)[0].tolist() == ([1, 0, 1, 2, 3] if with_instances else [1, 0, 2, 2, 3])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("a.json", '{"images": [', "not JSON"),
        ("a.json", {"detector": "photo"}, "not COCO, labelme or GeoJSON"),
        ("a.json", coco([[0, 0, 1, 1, 2, "x"]]), "Annotation 1 is not valid at segmentation"),
        ("a.json", coco([[0, 0, 1, 1, 2, 2, 3]]), "odd number"),
        ("a.json", coco([[0, 0, 1e7, 0, 0, 1e7]]), "outline of more than"),
        ("a.json", coco({"size": [20, 30], "counts": "5"}), "damaged mask"),
        ("a.json", coco({"size": [2, 3], "counts": [6]}), r"\(2, 3\).*\(20, 30\)"),
        ("a.json", coco(shape=(30, 20)), r"\(30, 20\).*\(20, 30\)"),
        ("a.geojson", feature(box(0, 0, 1, float("nan"))), "feature 1 is not valid"),
        ("a.txt", "0 10 10 20 10 20 20", "Line 1 .* from 0 to 1"),
        ("a.txt", "\n0 0,1 0,2", "Line 2 is not numbers"),
        ("a.zip", "text", "no ROIs"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name, values, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_object_labels(saved(tmp_path / name, values), (20, 30))
