"""What the user did not touch is exported as it was imported."""

import json
import zipfile

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from roifile import ROI_TYPE, ImagejRoi, roiread, roiwrite

import napari_ucm as ucm
from napari_ucm.cli.main import main
from napari_ucm.core.runs import Runs
from napari_ucm.editing.objects import Object

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools

SHAPE = (20, 30)
SUFFIXES = {"coco": ".json", "labelme": ".json", "yolo": ".txt", "geojson": ".geojson", "imagej": ".zip"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


def saved(path, values):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(values if isinstance(values, str) else json.dumps(values))
    return path


def photo(path, seed=0):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (*SHAPE, 3), np.uint8)).save(path)
    return path


def blank(shape=SHAPE, axes=None):
    editor = ucm.Editor(ucm.segment(np.zeros(shape), "gradient", axes=axes))
    editor.fill = "nothing"
    return editor


def imported(path, shape=SHAPE, axes=None):
    ucm.import_objects(editor := blank(shape, axes), path)
    return editor


def objects_in(editor):
    """The frame, the class and the whole mask of each; then its id and its lock."""
    return sorted(
        (frame, each.name or "object", each.pixels.pixels()[0].tolist(), each.id, each.locked)
        for frame in editor.document.frames
        for each in editor.document.result(frame).objects.values()
    )


def contents(path):
    if path.suffix != ".zip":
        return path.read_text() if path.suffix == ".txt" else json.loads(path.read_text())
    with zipfile.ZipFile(path) as archive:
        return [(name, archive.read(name)) for name in archive.namelist()]


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def square(rows, columns):
    mask = np.zeros(SHAPE, bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


@pytest.mark.parametrize(
    ("format", "axes"),
    [(format, "YX") for format in SUFFIXES]
    + [(format, axes) for format in ("geojson", "imagej") for axes in ("TYX", "ZYX", "YXZ", "TZYX")],
)
@settings(max_examples=15, deadline=None)
@given(st.data())
def test_overlapping_objects_come_back_whole_and_go_out_again_unchanged(folder, format, axes, data):
    shape = tuple({"Y": 5, "X": 6}.get(axis, 2) for axis in axes)
    editor = blank(shape, axes)
    masks = arrays(bool, editor.document.space_shape, fill=st.nothing()).filter(np.any)
    for frame in editor.document.frames:
        for label in data.draw(st.lists(st.integers(1, 4), max_size=3, unique=True)):
            name, locked = data.draw(st.sampled_from(["", "car", "核-2"])), data.draw(st.booleans())
            editor.add(frame, [Object(label, Runs.of_array(data.draw(masks)), name, locked)])
    first, second = (folder / f"{stem}{SUFFIXES[format]}" for stem in "ab")
    classes = ucm.ClassList().including(["car", "核-2", "object"]).fixed()
    options = {"format": format, "class_list": classes, "file_name": "a.png"}
    ucm.export(first, editor, **options)
    ucm.import_objects(back := blank(shape, axes), first, class_list=classes)
    held = {"yolo": 3, "labelme": 3, "coco": 4}.get(format, 5)
    assert [each[:held] for each in objects_in(back)] == [each[:held] for each in objects_in(editor)]
    if format == "labelme":  # which also has an order
        shown = [np.unique(each.labels(), return_inverse=True)[1].ravel() for each in (editor, back)]
        assert len(set(zip(*shown, strict=True))) == len(set(shown[0])) == len(set(shown[1]))
    ucm.export(second, back, **options)
    assert contents(second) == contents(first)


@settings(max_examples=20, deadline=None)
@given(st.data())
def test_any_coco_file_goes_out_as_it_came(folder, data):
    ids = st.lists(st.integers(0, 6), min_size=1, max_size=4, unique=True)
    polygon = st.lists(st.tuples(st.floats(-3, 33), st.floats(-3, 23)), min_size=3, max_size=5)
    kinds = [{"id": id, "name": f"kind {-id}", "supercategory": "all"} for id in data.draw(ids)]
    image = {"id": data.draw(ids)[0], "file_name": "a.png", "height": 20, "width": 30}
    annotations = [
        {"id": id, "image_id": image["id"], "category_id": data.draw(st.sampled_from(kinds))["id"]}
        | {"segmentation": [np.ravel(ring).tolist() for ring in data.draw(st.lists(polygon, max_size=2))]}
        | {"iscrowd": data.draw(st.integers(0, 1)), "bbox": [1, 2, 3, 4], "note": data.draw(st.text())}
        for id in data.draw(ids)
    ]
    came = {"images": [image], "categories": kinds, "annotations": annotations}
    ucm.export(folder / "b.json", imported(saved(folder / "a.json", came)))
    assert contents(folder / "b.json") == came


@settings(max_examples=10, deadline=None)
@given(arrays(np.uint8, (4, 5), elements=st.sampled_from([0, 1, 2, 200, 255]), fill=st.nothing()))
def test_any_voc_image_goes_out_as_it_came(folder, instances):
    planes = {"SegmentationObject": instances, "SegmentationClass": np.where(instances == 200, 2, instances)}
    for name, plane in (planes | {"JPEGImages": instances}).items():
        (folder / "voc" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(plane).save(folder / "voc" / name / "a.png")
    ucm.import_folder(folder / "voc/JPEGImages", folder / "voc", overwrite=True)
    ucm.export_folder(folder / "voc/JPEGImages", "png", folder / "out")
    for name, plane in planes.items():
        assert np.array_equal(Image.open(folder / "out" / name / "a.png"), plane)


def coco_set():
    """Ids from 0 and out of order, an overlap, a hidden object, a box, a crowd and an empty image."""
    mask = rle.encode(np.asfortranarray(square((12, 18), (20, 28)), np.uint8))
    mask["counts"] = mask["counts"].decode()
    rows = [
        (40, 7, 2, {"segmentation": [[1.5, 1.25, 15.1, 2, 14, 15.7, 2, 14]], "attributes": {"pose": "süß"}}),
        (0, 0, 0, {"segmentation": [[3, 3, 9, 3, 9, 9]], "keypoints": [4, 4, 2]}),
        (12, 7, 0, {"segmentation": [[8, 8, 20, 8, 20, 12, 8, 12]], "score": 0.5}),
        (13, 7, 5, {"segmentation": [], "bbox": [20, 2, 6.5, 5]}),
        (14, 7, 0, {"segmentation": mask, "iscrowd": 1}),
        (15, 0, 2, {"segmentation": [[3, 3, 9, 3, 9, 9]]}),
        (16, 0, 2, {"segmentation": [[40, 3, 49, 3, 49, 9]]}),
    ]
    common = {"iscrowd": 0, "area": 1.5, "bbox": [1, 1, 2, 2]}
    return {
        "info": {"year": 2020},
        "licenses": [{"id": 3, "name": "CC"}],
        "categories": [
            {"id": 2, "name": "zebra", "supercategory": "animal"},
            {"id": 0, "name": "person", "keypoints": ["nose"]},
            {"id": 5, "name": "kite"},
            {"id": 1, "name": "unused"},
        ],
        "images": [
            {"id": id, "file_name": f"val/{name}.png", "height": 20, "width": 30, "license": 3}
            for id, name in ((7, "b"), (0, "a"), (3, "empty"))
        ],
        "annotations": [
            {"id": id, "image_id": image, "category_id": kind} | common | more
            for id, image, kind, more in rows
        ],
    }


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(("a", "b", "empty")):
        photo(tmp_path / "photos" / f"{name}.png", seed)
    return tmp_path / "photos"


def test_a_coco_set_comes_back_as_it_came_but_for_the_mended_object(tmp_path, photos):
    report = ucm.import_folder(photos, saved(tmp_path / "in.json", came := coco_set()))
    assert (report.objects, report.left_out.total(), report.overlapped) == ({"zebra": 2, "person": 2}, 3, 2)
    ucm.export_folder(photos, "coco", out := tmp_path / "out.json")
    assert contents(out) == came

    editor = ucm.Editor(work := ucm.load(photos / "b.png.ucm"))
    editor.paint(added := square((0, 3), (0, 4)), int(editor.labels()[5, 5]))
    editor.paint(square((18, 20), (0, 2)), 99)
    editor.classify(99, "dog")
    work.save(photos / "b.png.ucm")
    ucm.export_folder(photos, "coco", out)
    before, after = COCO(tmp_path / "in.json"), COCO(out)
    mask = before.annToMask(before.anns[40]) | added
    assert np.array_equal(after.annToMask(mended := after.anns.pop(40)), mask)
    assert (mended["area"], mended["attributes"], mended["category_id"]) == (mask.sum(), {"pose": "süß"}, 2)
    assert after.cats.pop(after.anns.pop(41)["category_id"]) == {"id": 6, "name": "dog", "supercategory": ""}
    del before.anns[40]
    assert (after.anns, after.cats, after.imgs) == (before.anns, before.cats, before.imgs)


def test_another_format_keeps_the_class_numbers_and_names_what_it_cannot_hold(tmp_path, photos):
    ucm.import_folder(photos, saved(tmp_path / "in.json", coco_set()))
    text = str(ucm.export_folder(photos, "yolo", out := tmp_path / "yolo"))
    names = yaml.safe_load((out / "data.yaml").read_text())["names"]
    assert [names[number] for number in (0, 1, 2, 5)] == ["person", "unused", "zebra", "kite"]
    assert all(word in text for word in ("boxes", "crowd", "attributes", "keypoints", "score"))
    assert "others cover" not in text
    assert "others cover" in str(ucm.export_folder(photos, "png", tmp_path / "png"))


def test_a_class_keeps_its_category_when_it_is_renamed_or_listed_twice(tmp_path, photos):
    came = coco_set()
    came["categories"][3]["name"] = "person"  # as Roboflow writes it
    ucm.import_folder(photos, saved(tmp_path / "in.json", came))
    ucm.rename_class(photos, "kite", "drone")
    ucm.export_folder(photos, "coco", out := tmp_path / "out.json")
    came["categories"][2]["name"] = "drone"
    assert contents(out)["annotations"] == came["annotations"]
    assert COCO(out).cats == {kind["id"]: kind for kind in came["categories"]}


def test_the_masks_of_cvats_brush_are_objects_and_stay_masks(tmp_path):
    came = coco_set()
    came["images"], came["annotations"] = (
        came["images"][:1],
        came["annotations"][4:5] + came["annotations"][2:3],
    )
    came["annotations"][0]["attributes"] = {"occluded": False}
    editor = imported(saved(tmp_path / "a.json", came))
    assert editor.count() == 2
    editor.paint(square((0, 1), (0, 1)), int(editor.labels()[15, 25]))
    ucm.export(tmp_path / "b.json", editor, file_name="b.png")
    after = COCO(tmp_path / "b.json")
    assert (after.anns[14]["iscrowd"], after.anns[14]["category_id"], after.anns[12]) == (
        1,
        0,
        came["annotations"][1],
    )
    assert rle.area(after.anns[14]["segmentation"]) == 6 * 8 + 1


def test_a_box_becomes_an_object_with_its_record(tmp_path, capsys):
    rows, columns = np.ogrid[:120, :160]
    disc = np.hypot(rows - 60, columns - 70) < 30
    (tmp_path / "photos").mkdir()
    Image.fromarray(np.uint8(np.where(disc[..., None], [200, 60, 50], [70, 130, 190]))).save(
        tmp_path / "photos/b.png"
    )
    came = coco_set()
    came["images"] = [came["images"][0] | {"height": 120, "width": 160}]
    came["annotations"] = [came["annotations"][3] | {"bbox": [41, 31, 59, 59], "occluded": True}]
    ucm.import_folder(tmp_path / "photos", saved(tmp_path / "in.json", came))
    with pytest.raises(SystemExit, match="0"):
        main(["boxes", str(tmp_path / "photos")])
    assert "1 object (1 kite)" in capsys.readouterr().out
    ucm.export_folder(tmp_path / "photos", "coco", tmp_path / "out.json")
    after = COCO(tmp_path / "out.json")
    (item,) = after.anns.values()
    assert (item["id"], item["category_id"], item["occluded"]) == (13, 5, True)
    assert (after.annToMask(item) & disc).sum() / (after.annToMask(item) | disc).sum() > 0.9

    shapes = [{"label": "ball", "points": [[41, 31], [99, 89]], "shape_type": "rectangle"}]
    tree = ucm.segment(ucm.read_image(tmp_path / "photos/b.png").data, "gradient")
    ucm.import_objects(
        tree, saved(tmp_path / "b.json", {"shapes": shapes, "imageHeight": 120, "imageWidth": 160})
    )
    assert ucm.outline_boxes(tree).objects == {"ball": 1}
    assert ((ucm.Editor(tree).labels() > 0) != disc).sum() < 0.1 * disc.sum()
    ucm.Editor(tree).undo()
    assert ucm.Editor(tree).labels().sum() == 59 * 59


def test_yolo_lines_that_are_no_polygons_are_counted_and_kept(tmp_path):
    body = np.column_stack([np.linspace(0.42, 0.58, 17), np.linspace(0.3, 0.7, 17), np.full(17, 0.9)])
    lines = [
        "0 0.5 0.5 0.2 0.4 0.91 1",
        "1 0.1 0.1 0.9 0.1 0.5 1",
        "0 0.5 0.5 0.2 0.4 0.45 0.4 2 0 0 0",
        "0 0.5 0.5 0.2 0.4 " + " ".join(f"{value:.3f}" for value in body.ravel()) + " 0.88",
        "2 0.5 0.5 0.2 0.4",
    ]
    report = ucm.import_objects(editor := blank(), saved(tmp_path / "a.txt", "\n".join([*lines, ""])))
    assert (report.objects, sorted(report.left_out.values())) == ({"class 1": 1}, [2, 2])
    ucm.export(tmp_path / "b.txt", editor)
    assert contents(tmp_path / "b.txt") == contents(tmp_path / "a.txt")
    tracked = saved(tmp_path / "a.txt", "0 0.5 0.5 0.2 0.4 0.91 7\n0 0 0 0.5 0 0.5 1 0 1 0.8 1")
    assert np.array_equal(ucm.read_labels(tracked, shape=(2, 2)), [[1, 0], [1, 0]])
    saved(tmp_path / "data.yaml", "kpt_shape: [2, 2]\nnames: [hand]")
    assert not ucm.read_labels(saved(tracked, "0 0.5 0.5 0.8 0.8 0.1 0.1 0.9 0.1"), shape=SHAPE).any()


def test_a_yolo_set_of_mended_predictions_has_only_what_a_trainer_reads(tmp_path, photos):
    saved(tmp_path / "labels/a.txt", "1 0.1 0.1 0.9 0.1 0.5 0.7 0.93\n0 0.5 0.5 0.2 0.4 0.91 7\n")
    ucm.import_folder(photos, tmp_path / "labels")
    text = str(ucm.export_folder(photos, "yolo", tmp_path / "out"))
    assert contents(tmp_path / "out/labels/a.txt") == "1 0.1 0.1 0.9 0.1 0.5 0.7\n0 0.5 0.5 0.2 0.4\n"
    assert ("confidences" in text, "still boxes" in text) == (True, True)


def test_labelme_keeps_flags_points_void_and_order(tmp_path):
    shapes = [
        {"label": "car", "points": corners(1.5, 1, 10, 10), "shape_type": "rotation", "direction": 0.1},
        {"label": "nose", "points": [[4, 4]], "shape_type": "point", "group_id": 3},
        {"label": "bus", "points": [[8, 8], [20, 15]], "shape_type": "rectangle", "flags": {"red": True}},
        {"label": "__ignore__", "points": [[0, 9], [29, 10]], "shape_type": "rectangle"},
    ]
    came = {"version": "3.1", "flags": {"night": True}, "shapes": shapes, "imagePath": "../b.png"}
    came |= {"imageData": None, "imageHeight": 20, "imageWidth": 30}
    editor = imported(saved(tmp_path / "a.json", came))
    assert (editor.count(), editor.labels()[9].any()) == (2, False)
    ucm.export(out := tmp_path / "b.json", editor)
    assert contents(out) == came
    editor.bring_to_front(1)
    ucm.export(out, editor)
    assert contents(out)["shapes"] == [shapes[index] for index in (2, 1, 0, 3)]
    editor.paint(square((9, 11), (2, 5)), 1)
    ucm.export(out, editor)
    assert np.array_equal(np.array([0, 2, 1])[ucm.read_labels(out)], editor.labels())
    assert contents(out)["shapes"][:3] == [shapes[index] for index in (2, 1, 3)]


@pytest.mark.parametrize(("name", "groups"), [("lion", [1, 1, 1]), ("dog", [2, 1, 1])])
def test_a_labelme_object_keeps_its_group_unless_its_new_class_would_join_two(tmp_path, name, groups):
    shapes = [
        {"label": "cat", "points": corners(1, 1, 8, 8), "shape_type": "polygon", "group_id": 1},
        {"label": "nose", "points": [[4, 4]], "shape_type": "point", "group_id": 1},
        {"label": "dog", "points": corners(12, 1, 20, 8), "shape_type": "polygon", "group_id": 1},
    ]
    editor = imported(saved(tmp_path / "a.json", {"shapes": shapes, "imageHeight": 20, "imageWidth": 30}))
    editor.classify(1, name)
    ucm.export(out := tmp_path / "b.json", editor)
    assert [shape["group_id"] for shape in contents(out)["shapes"]] == groups


def feature(left, top, right, bottom, **properties):
    ring = corners(left, top, right, bottom)
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "id": f"id-{left}", "geometry": geometry, "properties": properties}


def test_qupath_keeps_children_nuclei_and_measurements(tmp_path):
    cell = feature(2.2, 2, 6, 6, objectType="cell", measurements=[{"name": "Area", "value": 3.5}])
    cell["nucleusGeometry"] = feature(3, 3, 5, 5)["geometry"]
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 1]}, "properties": None}
    tumour = {"name": "Tumor", "colorRGB": -3670016}
    came = {
        "type": "FeatureCollection",
        "features": [feature(0, 0, 20, 10, classification=tumour, childObjects=[cell, point])],
    }
    report = ucm.import_objects(editor := blank(), saved(tmp_path / "a.geojson", came))
    assert (report.objects, report.classes.get("Tumor").colour) == ({"Tumor": 1, None: 1}, "#c80000")
    assert "nuclei" in str(report)
    ucm.export(out := tmp_path / "b.geojson", editor)
    assert contents(out) == came
    editor.lock(1)
    ucm.export(out, editor)
    came["features"][0]["properties"]["isLocked"] = True
    assert contents(out) == came
    editor.remove(2)
    assert "nucleusGeometry" not in str(ucm.export(tmp_path / "a.json", editor))
    editor.undo()
    assert "locks, measurements, nucleusGeometry" in str(ucm.export(tmp_path / "a.json", editor))


def test_imagejs_rois_keep_their_bytes_and_a_mended_one_its_name(tmp_path):
    rois = [
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=0, top=1, right=9, bottom=8, name="0001-0002", group=3),
        ImagejRoi(roitype=ROI_TYPE.LINE, name="scale", x2=5),
        ImagejRoi(roitype=ROI_TYPE.RECT, left=4, top=4, right=14, bottom=9, name="soma 1"),
    ]
    roiwrite(path := tmp_path / "a.zip", rois)
    editor = imported(path)
    editor.paint(square((10, 12), (4, 6)), int(editor.labels()[8, 13]))
    ucm.export(tmp_path / "b.zip", editor)
    assert contents(tmp_path / "b.zip")[:2] == contents(path)[:2]
    assert (roiread(tmp_path / "b.zip")[2].name, roiread(tmp_path / "b.zip")[2].bottom) == ("soma 1", 12)
    back = objects_in(imported(tmp_path / "b.zip"))
    assert [each[:3] for each in back] == [each[:3] for each in objects_in(editor)]


@pytest.mark.parametrize("suffix", [".geojson", ".zip"])
def test_an_outline_that_was_added_to_a_volume_is_one_more_cell(tmp_path, suffix):
    labels = np.zeros((3, *SHAPE), int)
    labels[:, 1:5, 1:5], labels[1:, 8:12, 8:12] = 4, 9
    ucm.export(path := tmp_path / f"a{suffix}", labels)
    if suffix == ".zip":
        roiwrite(
            path, [ImagejRoi(roitype=ROI_TYPE.RECT, left=20, right=25, bottom=2, position=1, name="01-02")]
        )
    else:
        saved(path, [*contents(path)["features"], feature(20, 0, 25, 2)])
    labels[0, :2, 20:25] = 10
    assert np.array_equal(imported(path, labels.shape).labels(), labels)


def test_voc_keeps_its_void_and_its_numbers(tmp_path, photos):
    planes = {
        "SegmentationObject": square((2, 9), (2, 9)) * 7,
        "SegmentationClass": square((2, 9), (2, 9)) * 2,
    }
    saved(tmp_path / "voc/class_names.txt", "_background_\ncat\ndog\n")
    for name, plane in planes.items():
        plane[9:11, 1 : len(name)] = 255
        (tmp_path / "voc" / name).mkdir()
        Image.fromarray(plane.astype(np.uint8)).save(tmp_path / "voc" / name / "a.png")
    assert ucm.import_folder(photos, tmp_path / "voc").objects == {"dog": 1}
    ucm.export_folder(photos, "png", tmp_path / "out")
    for name, plane in planes.items():
        assert np.array_equal(Image.open(tmp_path / "out" / name / "a.png"), plane)
    assert "void" in str(ucm.export_folder(photos, "coco", tmp_path / "out.json"))


@pytest.mark.parametrize("ending", ["_cp_masks", "_masks"])
def test_cellposes_masks_go_before_its_rois_and_its_pickle_is_never_loaded(tmp_path, photos, ending):
    labels = square((2, 9), (2, 9)) * 3 + square((12, 15), (2, 9)) * 5
    ucm.export(photos / f"a{ending}.png", labels)
    ucm.export(photos / "a_rois.zip", labels * square((3, 20), (0, 30)))
    for name in "ab":
        np.save(photos / f"{name}_seg.npy", {"masks": labels})
    report = ucm.import_folder(photos, photos)
    assert np.array_equal(ucm.Editor(ucm.load(photos / "a.png.ucm")).labels(), labels)
    assert (report.images, list(report.skipped)) == (1, [photos / "empty.png"])
    assert "Save masks as PNG" in report.failed[photos / "b.png"]
    with pytest.raises(ValueError, match="Cellpose's pickle"):
        ucm.read_labels(photos / "a_seg.npy")


def test_each_part_of_a_black_and_white_mask_is_an_object(tmp_path):
    Image.fromarray(np.uint8(square((2, 9), (2, 9)) | square((9, 15), (9, 12))) * 255).save(
        tmp_path / "a.png"
    )
    assert imported(tmp_path / "a.png").count() == 2


@pytest.mark.parametrize("format", ["yolo", "png", "imagej", "labelme"])
def test_images_with_like_names_keep_their_own_objects(tmp_path, format):
    names = ("a.png", "a.jpg", "a_png.png", "a.png.png")
    for count, name in enumerate(names, 1):
        labels = sum(square((2 * row, 2 * row + 1), (0, 9)) * row for row in range(1, count + 1))
        ucm.export(tmp_path / "a.json", labels)
        ucm.import_folder(photo(tmp_path / "in" / name), tmp_path / "a.json")
        photo(tmp_path / "back" / name)
    ucm.export_folder(tmp_path / "in", format, tmp_path / "out")
    ucm.import_folder(tmp_path / "back", tmp_path / "out")
    assert [ucm.Editor(ucm.load(tmp_path / "back" / f"{name}.ucm")).count() for name in names] == [1, 2, 3, 4]


def test_a_trainer_reads_the_pictures_of_a_yolo_set_and_the_split_holds_still(tmp_path):
    import tifffile

    ucm.export(tmp_path / "a.json", square((2, 9), (2, 9)) * 1)
    ramp = np.linspace(0, 4095, 600).reshape(SHAPE).astype(np.uint16)
    Image.open(photo(tmp_path / "in/0.png")).save(tmp_path / "in/1.jfif", "JPEG")
    tifffile.imwrite(tmp_path / "in/2.tif", ramp)
    np.save(tmp_path / "in/3.npy", ramp / 4095)
    Image.fromarray(ramp).save(tmp_path / "in/4.png")
    for image in sorted((tmp_path / "in").iterdir()):
        ucm.import_folder(image, tmp_path / "a.json")
    ucm.export_folder(tmp_path / "in", "yolo", out := tmp_path / "out", validation=0.4)
    about, parts = yaml.safe_load((out / "data.yaml").read_text()), {}
    for part in ("train", "val"):
        pictures = sorted((out / about[part]).iterdir())
        parts[part] = [picture.stem for picture in pictures]
        assert [file.stem for file in sorted((out / "labels" / part).iterdir())] == parts[part]
        for picture in pictures:
            pixels = np.array(Image.open(picture))
            assert (picture.suffix in (".png", ".jpg"), pixels.dtype, pixels.shape) == (
                True,
                np.uint8,
                (*SHAPE, 3),
            )
            assert 110 < pixels.mean() < 145
    assert parts == {"train": ["0", "1", "2"], "val": ["3", "4"]}  # by their SHA-256: 3 and 4 begin with 4
    ucm.export_folder(tmp_path / "in", "coco", tmp_path / "all.json", validation=0.4)
    for part, stems in parts.items():
        assert [image["file_name"][0] for image in contents(tmp_path / f"all_{part}.json")["images"]] == stems


def test_an_export_says_when_it_loses_the_order(tmp_path):
    editor = blank()
    editor.paint(square((2, 15), (2, 15)), 1)
    editor.paint(square((10, 17), (10, 17)), 2)
    assert not ucm.export(tmp_path / "a.json", editor).dropped
    editor.bring_to_front(1)
    assert ucm.export(tmp_path / "a.json", editor).dropped == {"which object is in front"}
    assert not ucm.export(tmp_path / "a.json", editor, format="labelme").dropped


def labelme_with(path, *shapes):
    keys = "label", "points", "group_id", "flags"
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return imported(saved(path, {"shapes": listed, "imageHeight": SHAPE[0], "imageWidth": SHAPE[1]}))


def test_a_labelme_void_keeps_its_hole_in_another_order(tmp_path):
    shapes = (
        ("ring", corners(1, 1, 17, 17)),
        ("_background_", corners(5, 5, 13, 13)),
        ("core", corners(7, 7, 10, 10)),
    )
    editor = labelme_with(tmp_path / "a.json", *shapes)
    editor.bring_to_front(1)
    ucm.export(tmp_path / "b.json", editor)
    assert sorted(np.bincount(ucm.read_labels(tmp_path / "b.json").ravel())[1:]) == [4**2, 17**2 - 9**2]


def test_a_mended_labelme_group_keeps_the_flags_of_all_its_shapes(tmp_path):
    shapes = (
        ("cat", corners(1, 1, 5, 5), 1, {"hidden": True}),
        ("cat", corners(9, 9, 14, 14), 1, {"hidden": False}),
    )
    editor = labelme_with(tmp_path / "a.json", *shapes)
    editor.paint(square((13, 17), (13, 17)), 1)
    ucm.export(tmp_path / "b.json", editor)
    assert [shape["flags"] for shape in contents(tmp_path / "b.json")["shapes"]] == [{"hidden": True}] * 2


def test_filters_reach_imported_and_covered_objects(tmp_path):
    editor = blank()
    editor.paint(square((2, 12), (2, 12)) & ~square((5, 8), (5, 8)), 1)
    editor.paint(square((15, 17), (15, 17)), 2)
    editor.polygon(np.array(corners(13.5, 13.5, 17.5, 17.5)))
    ucm.export(tmp_path / "a.json", editor)
    (editor := imported(tmp_path / "a.json")).bring_to_front(int(editor.labels()[14, 14]))
    editor.filter(ucm.Keep("pixels", 50), fill_holes=True)
    ucm.export(tmp_path / "b.json", editor)
    assert np.array_equal(ucm.read_labels(tmp_path / "b.json") > 0, square((2, 12), (2, 12)))
