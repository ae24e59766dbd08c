"""An image's result is its file, the recipe and its own marks; and every output follows from those."""

import json
import random
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from kills import states_of

import napari_ucm as ucm
from napari_ucm.collection.collection import Collection
from napari_ucm.collection.recipe import open_work_of, recipe_of
from napari_ucm.collection.run import run as run_collection
from napari_ucm.detectors.cells import Cells
from napari_ucm.image.image import Image
from napari_ucm.io.work.file import save

RECIPE = ucm.Settings("contour-map", regions=4)
WALLS = (5, 15, 28)  # between four rooms of about 100, 200, 260 and 240 pixels


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rooms(heights=(250, 150, 200)):
    image = np.zeros((20, 40), np.uint8)
    image[:, WALLS] = heights
    return image


def write(name, image=None, size=0.5, unit="um", **options):
    Path(name).parent.mkdir(exist_ok=True)
    sized = {"resolution": (1 / size, 1 / size), "imagej": True, "metadata": {"unit": unit}} if size else {}
    tifffile.imwrite(name, rooms() if image is None else image, **sized, **options)


def run(recipe=RECIPE, **options):
    options = {"update": True, "table": "out/all.csv", "html": "out/all.html"} | options
    return {outcome.name: outcome for outcome in ucm.segment_files("in", "out", recipe, **options)}


def table(column="pixels", name="out/all.csv"):
    return pd.read_csv(name).groupby("file")[column].apply(list).to_dict()


def summary():
    return pd.read_csv("out/all-summary.csv", index_col="file")


def mend(image, work, column=2, recipe=RECIPE):
    """Delete the room at this column, as a user at the console would."""
    tree = ucm.segment(tifffile.imread(image), "contour-map")
    tree.annotations.regions = recipe.regions
    ucm.Editor(tree).delete((9, column))
    tree.save(work)


def rooms_in(name):
    """The label at the middle of each room."""
    return ucm.read_labels(name)[9, [2, 10, 21, 34]].tolist()


@pytest.mark.parametrize("work", ["in/a.tif.ucm", "in/a.ucm", "out/a.ucm"])
def test_a_new_filter_and_unit_reach_a_corrected_image_and_keep_its_corrections(work):
    write("in/a.tif")
    write("in/b.tif")
    run()
    mend("in/a.tif", work, 34)
    assert run(update=False)["a.tif"].notes == (f"It follows the corrections in {Path(work).name}.",)
    assert summary()[["regions", "corrected"]].values.tolist() == [[3, True], [4, False]]
    run(replace(RECIPE, keep=(ucm.Keep("area", 600),), spacing=(2, 2), unit="nm"))
    assert [[bool(label) for label in rooms_in(f"out/{name}.tif")] for name in "ab"] == [
        [False, True, True, False],
        [False, True, True, True],
    ]
    rows = pd.read_csv("out/all.csv")
    assert (rows["area"] == 4 * rows["pixels"]).all()
    assert set(rows["unit"]) == {"nm"}
    run(corrections=False)
    assert summary()["regions"].tolist() == [4, 4]


def test_corrections_follow_the_pixels_and_not_the_bytes():
    write("in/a.tif")
    run(exports=["ucm"])
    ucm.Editor(tree := ucm.load("out/a.ucm")).delete((9, 2))
    tree.save("out/a.ucm")
    write("in/a.tif", size=0.25, compression="zlib")
    assert run()["a.tif"].status == "written"
    assert rooms_in("out/a.tif")[0] == 0
    assert table("area")["a.tif"] == [pixels / 16 for pixels in table()["a.tif"]]
    write("in/a.tif", rooms((90, 150, 200)))
    assert "a.ucm is for other pixels" in run()["a.tif"].warnings[0]
    assert all(rooms_in("out/a.tif"))
    assert "a.ucm is for other pixels" in summary()["warnings"]["a.tif"]
    (again,) = ucm.segment_files("in", "out", RECIPE)
    assert (again.status, again.notes) == ("skipped", ())  # and not that it follows the corrections


def test_marks_that_were_left_out_may_be_deleted():
    write("in/a.tif")
    mend("in/a.tif", "in/a.tif.ucm")
    write("in/a.tif", rooms((200, 150, 250)))
    assert "other pixels" in run()["a.tif"].warnings[0]
    Path("in/a.tif.ucm").unlink()
    assert run()["a.tif"].status == "written"


def test_a_run_that_is_refused_changes_nothing():
    write("in/a.tif")
    run()
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert "other settings" in run(replace(RECIPE, regions=2), update=False)["a.tif"].error
    assert before == {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def test_frames_are_not_mixed_with_seconds():
    Path("in").mkdir()
    for name, step in (("in/timed.tif", {"finterval": 30}), ("in/bare.tif", {})):
        tifffile.imwrite(name, np.stack([rooms()] * 2), imagej=True, metadata={"axes": "TYX", **step})
    assert "no time step" in run(replace(RECIPE, tracking=ucm.TrackSettings()))["bare.tif"].warnings[0]
    assert table("time")["timed.tif"] == [0] * 4 + [30] * 4
    assert np.isnan(table("time")["bare.tif"] + table("speed")["bare.tif"]).all()
    assert summary()["time_unit"]["timed.tif"] == "s"


def test_a_level_or_a_filter_in_saved_work_is_no_correction_unless_the_image_is_done():
    write("in/a.tif")
    run(exports=["ucm"])
    tree = ucm.load("out/a.ucm")
    tree.annotations.regions, tree.annotations.keep = 2, (ucm.Keep("pixels", 500),)
    tree.save("out/a.ucm")
    run()
    assert summary()[["regions", "corrected", "done"]].values.tolist() == [[4, False, False]]
    collection = Collection.open(Path("out"))
    collection.set_done(collection.members[0], True)
    run(ucm.Settings("gradient", regions=7, spacing=(3, 3), unit="mm"))
    assert summary()[["regions", "corrected", "done", "unit"]].values.tolist() == [[2, False, True, "mm"]]
    run(replace(RECIPE, keep=(ucm.Keep("pixels", None, 500),)))
    assert [bool(label) for label in rooms_in("out/a.tif")] == [True, False, False, False]


def test_files_in_several_units_share_one_and_those_with_no_size_are_named():
    write("in/micro.tif", size=0.5)
    write("in/nano.tif", size=500, unit="nm")
    write("in/none.tif", size=None)
    assert "no pixel size" in run()["none.tif"].warnings[0]
    areas = table("area")
    assert areas["micro.tif"] == pytest.approx([pixels / 4 for pixels in table()["micro.tif"]])
    assert areas["nano.tif"] == pytest.approx(areas["micro.tif"])
    assert np.isnan(areas["none.tif"]).all()
    assert table()["none.tif"] == table()["micro.tif"]
    for unit, least in ((None, 40), ("nm", 40e6)):
        outcomes = run(replace(RECIPE, keep=(ucm.Keep("area", least),)), unit=unit)
        assert "gives no pixel size" in outcomes["none.tif"].error
        assert table("unit") == {name: [unit or "µm"] * 3 for name in ("micro.tif", "nano.tif")}


def test_a_channel_is_found_by_name_or_that_file_fails():
    Path("in").mkdir()
    planes = {"walls": rooms(), "other": rooms()[:, ::-1], "third": rooms()}
    for name, order in (("a", ["walls", "other"]), ("b", ["other", "walls"]), ("c", ["third", "other"])):
        metadata = {"axes": "CYX", "Channel": {"Name": order}, "PhysicalSizeX": 2, "PhysicalSizeY": 2}
        tifffile.imwrite(f"in/{name}.ome.tif", [planes[each] for each in order], metadata=metadata)
    file = ucm.read_image("in/a.ome.tif")
    source = file.source(replace(RECIPE, channel=0))
    recipe = recipe_of(source.settings, source, file)
    assert recipe == replace(RECIPE, channel="walls")  # with neither its axes nor its pixel size
    assert "no channel 'walls'" in run(recipe)["c.ome.tif"].error
    np.testing.assert_array_equal(ucm.read_labels("out/a.ome.tif"), ucm.read_labels("out/b.ome.tif"))


def test_the_window_and_a_run_get_the_same_detector_from_options_alone():
    write("in/a.tif", np.stack([rooms(), rooms()]))
    recipe = ucm.Settings(options={"nuclei": 1}, axes="CYX")
    collection = Collection.open(Path("in"), recipe)
    opened = collection.spec_of(collection.members[0]).open().document.source.settings
    run(recipe, exports=["ucm"])
    saved = ucm.load("out/a.ucm").document.source.settings
    assert (opened.detector, opened.options["nuclei"]) == ("cells", 1)
    assert (saved.detector, saved.options) == (opened.detector, opened.options)


def test_the_summary_has_every_image_with_its_scores():
    for name in "abc":
        write(f"in/{name}.tif")
    Path("in/d.tif").write_text("junk")
    truth = np.broadcast_to(np.searchsorted(WALLS, np.arange(40)) + 1, (20, 40)).astype(np.uint8)
    write("truth/a_masks.tif", truth)
    write("truth/b.tif", truth)
    mend("in/b.tif", "in/b.tif.ucm")
    run(truth="truth")
    rows = summary()
    assert rows["regions"].tolist()[:3] == [4, 3, 4]
    assert rows["pixels_mean"]["a.tif"] == 200
    assert rows["area_median"]["b.tif"] == np.median(table("area")["b.tif"])
    assert rows["object_f1"].tolist() == pytest.approx([1, 6 / 7, np.nan, np.nan], nan_ok=True)
    assert rows["missed"]["b.tif"] == 1
    assert "Cannot read" in rows["warnings"]["d.tif"]
    assert "2 of 3 images with a truth: object F1 0.929" in Path("out/all.html").read_text("utf-8")
    write("truth/a_masks.tif", truth[:5])
    assert "not scored" in run(truth="truth")["a.tif"].warnings[0]
    with pytest.raises(ValueError, match="has labels for no image"):
        run(truth=".")


def test_a_copy_of_a_folder_has_its_recipe_and_results_of_its_own(tmp_path):
    write("in/a.tif")
    collection = Collection.open(Path("in"), RECIPE)
    collection.changed(table=collection.out / "all.csv", corrections=False).save(collection.home)
    copy = Collection.open(Path(shutil.copytree("in", "copy")))
    assert (copy.recipe, copy.corrections) == (RECIPE, True)
    assert copy.table == tmp_path.resolve() / "copy_results/all.csv"


@pytest.fixture
def released():
    """Version 0.2 ran `plate` into `results`, and annotated `photos`. Each image is four rooms in a row.

    In the results, the first room of a is deleted and its last has a class; b is cut in two and is done.
    """
    zipfile.ZipFile(Path(__file__).with_name("written-by-0.2.zip")).extractall()


def test_the_results_of_version_0_2_resume_by_the_same_command(released):
    def again(recipe):
        options = {"exports": ["ucm", "csv"], "properties": ["extent"], "table": "results/all-regions.csv"}
        return [outcome.status for outcome in ucm.segment_files("plate", "results", recipe, **options)]

    before = {name: ucm.read_labels(f"results/{name}.tif") for name in "abc"}
    assert again(RECIPE) == ["written"] * 3
    for name, labels in before.items():
        assert ucm.compare(ucm.read_labels(f"results/{name}.tif"), labels).vi == 0
    rows = pd.read_csv("results/all-regions-summary.csv")
    assert rows[["regions", "regions_cell", "done"]].values.tolist() == [
        [3, 1, False],
        [2, 0, True],
        [4, 0, False],
    ]
    assert again(RECIPE) == ["skipped"] * 3
    ucm.export_folder("results", out="all.json")
    assert {one["name"]: one["id"] for one in json.loads(Path("all.json").read_text())["categories"]}[
        "cell"
    ] == 7


def test_other_settings_do_not_replace_the_results_of_version_0_2_unasked(released):
    assert (
        "other settings" in ucm.segment_files("plate/c.tif", "results", replace(RECIPE, regions=3))[0].error
    )


def test_a_folder_that_version_0_2_annotated_resumes(released):
    collection = Collection.open(Path("photos"))
    assert (collection.recipe, collection.last().name) == (RECIPE, "b.tif")
    assert list(map(collection.is_done, collection.members)) == [False, True, False]
    assert ucm.ClassList.load(collection.class_file).ids == {"dog": 2, "cat": 5}
    run_collection(collection.changed(table=Path("out.csv").absolute()))
    assert table(name="out.csv")["a.tif"] == [36]
    assert table("class", "out.csv")["a.tif"] == ["cat"]
    assert "b.tif" not in table(name="out.csv")


class Lab:
    """A user who does one thing after another to a folder."""

    def __init__(self, seed):
        self.random, self.recipe = random.Random(seed), RECIPE
        self.images, self.deleted = {}, {name: set() for name in "abc"}
        for name in "abc":
            self.replace_file(name)

    def save_again(self, name):
        size, unit = self.random.choice([(0.5, "um"), (0.25, "um"), (500, "nm")])
        write(f"in/{name}.tif", self.images[name], size, unit, compression=self.random.choice([None, "zlib"]))

    def replace_file(self, name):
        self.images[name], self.deleted[name] = rooms(self.random.sample(range(100, 250), 3)), set()
        self.save_again(name)

    def edit(self, name, is_done=None):
        """As the window does it, from either folder."""
        home = Path(self.random.choice(["in", "out"]) if Path("out").exists() else "in").resolve()
        collection = Collection((Path("in"),), Path("out").resolve(), home, self.recipe)
        member = collection.members["abc".index(name)]
        editor = ucm.Editor(collection.spec_of(member).open().document)
        if is_done is None and editor.labels()[9, column := self.random.choice([2, 10, 21, 34])]:
            editor.delete((9, column))
            self.deleted[name].add(column)
        save(editor.document, collection.place_of(member), with_image=False)
        if is_done is not None:
            collection.set_done(member, is_done)

    def tick(self, name):
        self.edit(name, self.random.random() < 0.7)

    def change_recipe(self, _):
        changes = [{"regions": count} for count in (2, 3, 4)] + [{"min_size": 3}, {"keep": ()}]
        changes += [{"keep": (ucm.Keep("area", 10),), "unit": "um"}, {"spacing": (2, 2), "unit": "um"}]
        self.recipe = replace(self.recipe, **self.random.choice([*changes, {"spacing": None}]))

    def kill(self, _):
        self.run()
        self.change_recipe(None)
        with ucm.limit_threads(1):
            states = states_of(Path("out"), self.run)
        shutil.rmtree("out")
        self.random.choice(states).rename("out")
        for state in Path().glob("killed-*"):
            shutil.rmtree(state)

    def run(self):
        assert [outcome.error for outcome in run(self.recipe, exports=["csv"]).values()] == [""] * 3


def outputs():
    labels = {path.name: ucm.read_image(path) for path in Path("out").glob("[!.]*.tif")}
    texts = {
        path.name: path.read_bytes() for end in ("csv", "html") for path in Path("out").glob(f"[!.]*.{end}")
    }
    return texts | {name: (file.data.tolist(), file.spacing, file.unit) for name, file in labels.items()}


@pytest.mark.parametrize("seed", range(2))
def test_every_output_is_that_of_a_fresh_run(seed, tmp_path, monkeypatch):
    lab = Lab(seed)
    actions = [
        lab.edit,
        lab.edit,
        lab.tick,
        lab.change_recipe,
        lab.change_recipe,
        lab.save_again,
        lab.replace_file,
    ]
    for step in range(6):
        for action in [*lab.random.sample(actions, 3), *[lab.kill] * (step == 3)]:
            action(lab.random.choice("abc"))
        lab.run()
        for name, columns in lab.deleted.items():
            assert not ucm.read_labels(f"out/{name}.tif")[9, sorted(columns)].any()
        rows, resumed = pd.read_csv("out/all.csv"), outputs()
        assert rows["unit"].nunique() <= 1
        assert all(keep.passes(rows[keep.column]).all() for keep in lab.recipe.keep)
        assert not lab.recipe.spacing or (rows["area"] == 4 * rows["pixels"]).all()

        shutil.copytree("in", f"{step}/in")
        shutil.copytree("out", f"{step}/out", ignore=shutil.ignore_patterns(".*", "*.tif", "*.csv", "*.html"))
        monkeypatch.chdir(str(step))
        lab.run()
        assert outputs() == resumed
        monkeypatch.chdir(tmp_path)


def test_like_images_share_a_size_that_is_no_part_of_the_recipe():
    Path("in").mkdir()
    for name, width in ("a", 21), ("b", 23), ("c", 26):
        tifffile.imwrite(f"in/{name}.tif", ucm.generate_tissue((96, 96), width)[0])
    collection = Collection.open(Path("in"), ucm.Settings("cells"))
    opened = [collection.spec_of(member).open() for member in collection.members]
    detector = Cells(**opened[0].document.source.settings.options)
    assert len({detector.adapted(Image.from_channels(each.file.data[None])).scale for each in opened}) == 1
    document, file = opened[0][:2]
    assert recipe_of(document.source.settings, document.source, file).options == {}


def test_an_output_is_made_again_when_the_sample_gives_another_size():
    def add(names, width):
        for name in names:
            tifffile.imwrite(f"in/{name}.tif", ucm.generate_tissue((96, 96), width)[0])
        outcome = run(ucm.Settings("cells"), update=False, exports=["ucm"])["a.tif"]
        return outcome.status, ucm.load("out/a.ucm").source.settings.options["usual_step"]

    Path("in").mkdir()
    _, small = add("ab", 14)
    assert add("c", 14) == ("skipped", small)
    status, large = add("defg", 30)
    assert status == "written"
    assert large > 1.5 * small


def test_a_movie_is_scored_frame_by_frame_and_its_objects_are_added_up():
    truth = np.broadcast_to(np.searchsorted(WALLS, np.arange(40)) + 1, (2, 20, 40)).astype(np.uint8)
    truth[1, :, :16] = 1
    write("in/a.tif", np.stack([rooms(), rooms()]), size=None)
    write("truth/a.tif", truth, size=None)
    run(replace(RECIPE, axes="TYX"), truth="truth")
    assert summary()[["regions", "matched", "false", "missed"]].values.tolist() == [[8, 7, 1, 0]]


def test_a_corrected_image_loses_the_mask_of_an_earlier_run():
    write("in/a.tif")
    write("mask.tif", (np.indices((20, 40))[1] < 28).astype(np.uint8))
    run(mask="mask.tif", exports=["ucm"])
    ucm.Editor(tree := ucm.load("out/a.ucm")).delete((9, 2))
    tree.save("out/a.ucm")
    run()
    assert [bool(label) for label in rooms_in("out/a.tif")] == [False, True, True, True]


def test_a_detector_that_was_learned_again_under_its_name_is_not_mixed_with_the_earlier():
    image, truth = ucm.generate_tissue((64, 64))
    detector = ucm.learn(image, truth)
    detector.save("d.ucmdetector")
    series = ucm.segment(np.stack([image] * 2), "d.ucmdetector", axes="TYX")
    first = series[0].cut()
    series.save("a.ucm")
    assert np.array_equal(ucm.load("a.ucm")[1].cut(), first)
    replace(detector, model=replace(detector.model, score=0.5)).save("d.ucmdetector")
    assert np.array_equal(ucm.load("a.ucm")[0].cut(), first)
    with pytest.raises(ValueError, match="is gone or has changed"):
        ucm.load("a.ucm")[1].cut()


def test_work_on_a_lazy_image_is_not_taken_for_another_image_of_its_shape():
    write("in/a.tif")
    file = ucm.read_image("in/a.tif")
    ucm.segment(replace(file, data=da.from_array(file.data)), "contour-map").save("a.ucm")
    assert open_work_of(Path("a.ucm"), file)[1]
    write("in/a.tif", rooms()[:, ::-1])
    assert not open_work_of(Path("a.ucm"), ucm.read_image("in/a.tif"))[1]


@pytest.mark.parametrize("options", [{}, {"store": "leaves.zarr"}])
def test_work_measures_its_image_only_while_that_is_unchanged(options):
    write("in/a.tif")
    tree = ucm.segment(ucm.read_image("in/a.tif"), "gradient", **options)
    with pytest.raises(ValueError, match="an image's name"):
        tree.save("in/a.tif")
    tree.save("a.ucm")
    assert ucm.region_table("a.ucm").mean_intensity.equals(ucm.region_table(tree).mean_intensity)
    write("in/a.tif", rooms()[:, ::-1])
    for _ in range(2):
        assert "mean_intensity" not in ucm.region_table("a.ucm")
        ucm.load("a.ucm").save("a.ucm")
