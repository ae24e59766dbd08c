import json

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import napari_ucm as ucm
from napari_ucm.api.imports import import_objects
from napari_ucm.api.pipeline import segment_source
from napari_ucm.cli.main import main
from napari_ucm.collection.datasets import export_coco, export_folder
from napari_ucm.collection.work import import_folder, rename_class
from napari_ucm.core.runs import Runs
from napari_ucm.image.geometry import Geometry
from napari_ucm.io.class_list import FILE_NAME, ClassList
from napari_ucm.io.work.file import save

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools

SETTINGS = ucm.Settings("gradient", regions=9)
OBJECTS = np.zeros((24, 32), int)
OBJECTS[2:12, 2:12], OBJECTS[5:8, 5:8], OBJECTS[20:, 28:], OBJECTS[14:18, 3:20] = 1, 0, 1, 2


def photo(path, seed=0):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (24, 32, 3), np.uint8)).save(path)
    return path


def annotate(path, *names, edit=None, fill="nothing"):
    """With the first name on a ring and a far piece, and the second on a bar."""
    editor = ucm.Editor(segment_source(ucm.read_image(photo(path)).source(SETTINGS)))
    editor.fill = fill
    if names:
        runs = Runs.of_array(np.where(OBJECTS, OBJECTS + 100, 0))
        editor.put((), runs, dict(enumerate(names, 101)))
    if edit:
        edit(editor)
    save(editor.document, f"{path}.ucm", with_image=False)


def categories(path):
    return {kind["name"]: kind["id"] for kind in json.loads(path.read_text())["categories"]}


def painted(work):
    """Each pixel's class, and the number of objects."""
    editor = ucm.Editor(ucm.load(work))
    names = dict(editor.objects[["id", "class"]].values)
    return np.vectorize(lambda label: names.get(label, ""))(editor.labels()).tolist(), editor.count()


def test_regions_that_nobody_claimed_can_be_left_out(tmp_path):
    folder = tmp_path / "photos"
    annotate(folder / "split.png", edit=lambda editor: editor.split((12, 16)), fill="cut")
    photo(folder / "unseen.png")
    report = export_folder(folder, regions=False)
    assert (report, report.images, report.left_out.total()) == ([folder / "split.png.ucm"], 0, 10)
    assert "Left out 10 objects of the cut" in str(report)
    assert "1 image without saved work" in str(report)
    assert not COCO(tmp_path / "photos_export/coco.json").anns


def test_an_image_gives_the_same_objects_alone_and_in_any_folder(tmp_path):
    annotate(tmp_path / "a.png", edit=lambda editor: editor.split((12, 16)), fill="cut")
    ucm.export(tmp_path / "alone.json", ucm.load(tmp_path / "a.png.ucm"))
    for _ in ("with no other image", "with one that has classes"):
        report = export_coco(tmp_path / "all.json", tmp_path)
        alone, among = (COCO(tmp_path / name).imgToAnns[1] for name in ("alone.json", "all.json"))
        assert [one["segmentation"] for one in among] == [one["segmentation"] for one in alone]
        assert len(alone) == 10
        annotate(tmp_path / "b.png", "car", "dog")
    assert "turn off `regions`" in str(report)


def test_imported_work_is_left_out_once_its_image_is_replaced_or_deleted(tmp_path):
    names = [photo(tmp_path / f"in/{name}.png").name for name in "abc"]
    export_coco(tmp_path / "given.json", [{"file_name": name, "labels": OBJECTS} for name in names])
    for settings in (None, SETTINGS):  # without a recipe, and with one
        for name in names:
            photo(tmp_path / "in" / name)
        import_folder(tmp_path / "in", tmp_path / "given.json", settings, overwrite=True)
        photo(tmp_path / "in/a.png", seed=1)
        (tmp_path / "in/b.png").unlink()
        report = export_folder(tmp_path / "in")
        assert "has changed since the work was saved: a.png.ucm" in str(report)
        assert "whose image is gone: b.png.ucm" in str(report)
        assert (report.images, report.objects.total()) == (1, 2)


def test_a_done_image_without_objects_is_a_negative_example(tmp_path):
    annotate(tmp_path / "10.png", "car", "dog")
    annotate(tmp_path / "9.png")
    assert export_coco(tmp_path / "all.json", tmp_path) == [tmp_path / "9.png.ucm"]
    (tmp_path / "ucm-done.json").write_text('{"done": ["9.png.ucm"]}')
    assert export_coco(tmp_path / "all.json", tmp_path) == []
    coco = COCO(tmp_path / "all.json")
    assert [(image["file_name"], len(coco.imgToAnns[id])) for id, image in coco.imgs.items()] == [
        ("9.png", 0),
        ("10.png", 2),
    ]
    assert np.array_equal(coco.annToMask(coco.anns[1]), OBJECTS == 1)
    assert export_folder(tmp_path, out=tmp_path / "all.json", only_done=True) == [tmp_path / "10.png.ucm"]


def test_work_without_marks_gives_its_cut_and_a_list_is_taken_whole(tmp_path):
    tree = ucm.segment(ucm.read_image(photo(tmp_path / "cut.png")).data, "gradient")
    tree.annotations.regions = 9
    tree.save(tmp_path / "cut.png.ucm")
    assert export_coco(tmp_path / "all.json", tmp_path).objects == {None: 9}
    annotate(tmp_path / "a.png", "car", "car")
    items = [
        *tmp_path.glob("*.ucm"),
        {"file_name": "b.png", "labels": [[1], [2]], "names": {1: "car"}, "background": 2},
    ]
    assert export_coco(tmp_path / "all.json", items).objects == {None: 9, "car": 3}


@pytest.mark.parametrize("with_list", [False, True])
def test_ids_do_not_depend_on_the_order_of_use_and_a_new_name_reaches_every_photo(tmp_path, with_list):
    for name, order in (("one", ["dog", "car"]), ("two", ["car", "dog"])):
        annotate(tmp_path / name / "a.png", *order)
        if with_list:
            ClassList().including(order).save(tmp_path / name / FILE_NAME)
        export_coco(tmp_path / "all.json", tmp_path / name)
        assert categories(tmp_path / "all.json") == {"car": 1, "dog": 2}
    annotate(tmp_path / "two/b.png", "car", "car")
    assert rename_class(tmp_path / "two", "car", "van") == 2
    assert set(ucm.Editor(ucm.load(tmp_path / "two/b.png.ucm")).objects["class"]) == {"van"}
    if with_list:  # the ids are fixed by now, and a colleague's older work follows too
        annotate(tmp_path / "two/c.png", "car", "ant")
        assert export_coco(tmp_path / "all.json", tmp_path / "two").objects == {"van": 4, "dog": 1, "ant": 1}
        assert categories(tmp_path / "all.json") == {"van": 1, "dog": 2, "ant": 3}


@pytest.mark.parametrize("format", ["coco", "coco-masks", "yolo", "png", "imagej", "geojson"])
def test_a_folder_goes_out_and_comes_back_by_the_commands(tmp_path, capsys, format):
    names = {"a.png": ("Kérn 核", "1"), "a.bmp": ("1", "dog-2")}
    for name, classes in names.items():
        annotate(tmp_path / "in" / name, *classes)
        photo(tmp_path / "back" / name)
    before = set((tmp_path / "in").iterdir())
    target = tmp_path / "in_export" / (format + ".json" * format.startswith("coco"))
    for arguments in (["export", tmp_path / "in", "--format", format], ["import", target, tmp_path / "back"]):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, arguments)))
        assert "4 objects (2 1, " in capsys.readouterr().out
    assert set((tmp_path / "in").iterdir()) == before
    export_coco(tmp_path / "again.json", tmp_path / "back")
    assert categories(tmp_path / "again.json") == {"1": 1, "dog-2": 2, "Kérn 核": 3}
    assert painted(tmp_path / "back/a.png.ucm") == (np.array(["", *names["a.png"]])[OBJECTS].tolist(), 2)


def test_yolo_and_png_data_sets_follow_the_class_list_and_replace_only_themselves(tmp_path):
    annotate(tmp_path / "in/a.png", "car", "dog")
    classes = ClassList().including(["car", "dog"]).changed("car", id=3).changed("dog", id=1)
    export_folder(tmp_path / "in", "png", out := tmp_path / "out", class_list=classes)
    assert np.array_equal(Image.open(out / "SegmentationClass/a.png"), np.array([0, 3, 1])[OBJECTS])
    assert np.array_equal(Image.open(out / "SegmentationObject/a.png"), OBJECTS)
    export_folder(tmp_path / "in", "yolo", out, class_list=classes)
    assert yaml.safe_load((out / "data.yaml").read_text())["names"] == {0: "dog", 1: "unused 1", 2: "car"}
    bar = np.array((out / "labels/a.txt").read_text().splitlines()[1].split(), float)
    np.testing.assert_allclose(bar * [1, *[32, 24] * 4], [0, 20, 14, 20, 18, 3, 18, 3, 14], atol=0.01)
    assert (out / "images/a.png").read_bytes() == (tmp_path / "in/a.png").read_bytes()
    (out / "best.pt").touch()
    for folder in (out, tmp_path / "in"):
        with pytest.raises(ValueError, match="holds other files"):
            export_folder(tmp_path / "in", "yolo", folder)


@pytest.mark.parametrize("size", [(32, 24), (16, 12)])
def test_work_on_an_image_that_was_replaced_is_not_exported(tmp_path, size):
    annotate(tmp_path / "a.png", "car", "dog")
    Image.new("RGB", size).save(tmp_path / "a.png")
    assert "whose image has changed" in str(export_coco(tmp_path / "all.json", tmp_path))


def test_an_import_spares_work_and_goes_on_after_a_bad_file(tmp_path):
    annotate(tmp_path / "own.png", "car", "dog")
    for name in ("own", "new", "small"):
        photo(tmp_path / f"{name}.png")
        ucm.export(tmp_path / f"{name}.json", OBJECTS[: 5 if name == "small" else None])
    report = import_folder(tmp_path, tmp_path)
    assert (report.images, list(report.skipped), list(report.failed)) == (
        1,
        [tmp_path / "own.png"],
        [tmp_path / "small.png"],
    )
    assert "(5, 32)" in str(report)


def test_imported_objects_join_the_work_as_one_step_on_a_coarser_level(tmp_path):
    ucm.export(tmp_path / "a.geojson", OBJECTS.repeat(2, 0).repeat(2, 1), names={2: "bar"})
    source = ucm.read_image(photo(tmp_path / "a.png")).source(SETTINGS)
    vars(source)["geometry"] = Geometry().part("YX", (48, 64), (0, 0), (2, 2))
    editor = ucm.Editor(segment_source(source))
    editor.lock(int(editor.labels()[0, 31]))
    before = editor.labels()
    import_objects(editor, tmp_path / "a.geojson")
    bar = editor.objects.set_index("class")["id"]["bar"]
    assert np.array_equal(editor.labels() == bar, (OBJECTS == 2) & (before != before[0, 31]))
    # What is left of a region that an import mostly covers is no region, unless it is locked.
    gone = [id for id in set(before.flat) - {before[0, 31]} if (OBJECTS[before == id] > 0).mean() > 0.5]
    assert np.array_equal(editor.labels()[OBJECTS == 0], (before * ~np.isin(before, gone))[OBJECTS == 0])
    editor.undo()
    assert np.array_equal(editor.labels(), before)


@pytest.mark.parametrize(("axes", "suffix"), [("TYX", ".zip"), ("ZYX", ".geojson"), ("YXZ", ".zip")])
def test_objects_go_to_their_planes(tmp_path, axes, suffix):
    labels = np.random.default_rng(0).integers(0, 4, (5, 6, 7))
    ucm.export(tmp_path / f"a{suffix}", labels, axes=axes)
    import_objects(tree := ucm.segment(labels, "gradient", axes=axes), tmp_path / f"a{suffix}")
    assert np.array_equal(ucm.Editor(tree).labels(), labels)


def test_only_a_file_without_planes_goes_to_the_frame_at_hand(tmp_path):
    labels = np.zeros((3, 4, 5), int)
    labels[0, 0, 0], labels[2, 3] = 1, 2
    ucm.export(tmp_path / "first.zip", labels * (labels == 1), axes="TYX")
    ucm.export(tmp_path / "plane.zip", labels[2])
    series = ucm.segment(labels, "gradient", axes="TYX")
    for name in ("first.zip", "plane.zip"):
        import_objects(series[2], tmp_path / name)
    assert np.array_equal(ucm.Editor(series).labels(), labels)


def test_an_object_without_a_class_is_named_and_leaves_no_class_behind(tmp_path):
    annotate(tmp_path / "in/a.png", "car", "car")
    annotate(tmp_path / "in/b.png", "car")
    ClassList().including(["car"]).save(tmp_path / "in" / FILE_NAME)
    for names, notes in ((["car", "object"], ["Objects without a class are in b.png."]), (["car"], [])):
        assert export_folder(tmp_path / "in", "yolo", tmp_path / "out").notes == notes
        assert list(yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"].values()) == names
        assert ClassList.of_folder(tmp_path / "in").ids == {"car": 1}
        annotate(tmp_path / "in/b.png", "car", "car")


@pytest.mark.parametrize("present", ["a", "ab"])
def test_an_import_names_the_images_that_the_folder_lacks(tmp_path, present):
    export_coco(tmp_path / "set.json", [{"file_name": f"{name}.png", "labels": OBJECTS} for name in "ayz"])
    (tmp_path / "rois").mkdir()
    for name in "az":
        ucm.export(tmp_path / f"rois/{name}_rois.zip", OBJECTS)
    for name in present:
        photo(tmp_path / f"in/{name}.png")
    for given, note in (
        ("set.json", "Left out 2 images with 4 annotations, which no image here matches: y.png, z.png."),
        ("rois", "Left out 1 file, which no image here matches: z_rois.zip."),
    ):
        report = import_folder(tmp_path / "in", tmp_path / given, overwrite=True)
        assert (report.images, report.notes) == (1, [note])
