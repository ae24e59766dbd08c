"""Run all: what is on screen is in the next output, and nothing that was read from one image is."""

import threading

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from windows import Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.collection.job import Job


def grid(cells):
    """A contour map of cells × cells squares."""
    lines = np.arange(60) % (60 // cells) == 60 // cells - 1
    lines[-1] = False
    return (200 * (lines[:, None] | lines)).astype(np.uint8)


@pytest.fixture
def images(tmp_path):
    (tmp_path / "plate").mkdir()
    for name, cells in {"a": 3, "b": 3, "c": 10, "d": 3, "e": 3}.items():
        tifffile.imwrite(
            tmp_path / f"plate/{name}.tif",
            grid(cells),
            resolution=(cells, cells),
            imagej=True,
            metadata={"unit": "um"},
        )
    return tmp_path / "plate"


@pytest.fixture
def panel(dock, images):
    dock.use_settings(ucm.Settings("contour-map", threshold=0.1))
    dock.steps.open_folder(images)
    settle()
    dock.tabs.open("Files")
    return dock.steps


def rows(images):
    return pd.read_csv(images.with_name("plate_results") / "all-regions.csv").groupby("file")


def counts(images):
    return rows(images).size().tolist()


def test_run_page_and_correct(dock, panel, images):
    (images / "f.tif").write_text("junk")
    out = images.with_name("plate_results")
    press(panel.run)
    assert "5 written to plate_results" in panel.outcome.value
    assert "f.tif: Cannot read" in panel.outcome.value
    assert "detector: contour-map" in panel.tally.value
    assert counts(images) == [9, 9, 100, 9, 9]
    assert rows(images)["area"].sum().tolist() == pytest.approx([400, 400, 36, 400, 400])

    panel.unusual_first.value = True
    settle()
    assert dock.view.document.source.name == "c"
    dock.view.pointer.tool = "delete"
    mouse = Mouse(dock.viewer)
    mouse.drag((2.6, 2.6))  # in µm
    shown = dock.view.labels()
    mouse.key(Qt.Key.Key_PageDown)
    assert dock.view.document.source.name != "c"
    assert counts(images) == [9, 9, 99, 9, 9]
    np.testing.assert_array_equal(tifffile.imread(out / "c.tif"), shown)

    mouse.key(Qt.Key.Key_PageDown)  # only looked at
    press(panel.run)
    assert "0 written" in panel.outcome.value
    assert (out / "report.html").read_text(encoding="utf-8").count(">Corrected<") == 1


def test_the_slider_and_a_filter_reach_all_images_but_one_that_is_done_keeps_its_outlines(
    dock, panel, images
):
    press(panel.done)
    press(panel.next)
    dock.view.n_regions = 4
    press(panel.run)
    assert counts(images) == [9, 4, 4, 4, 4]
    assert [path.name for path in images.glob("*.ucm")] == ["a.tif.ucm"]
    press(panel.previous)
    assert dock.view.count() == 9
    dock.view.n_regions, dock.view.annotations.keep = 8, (ucm.Keep("area", 60),)
    press(panel.run)
    assert counts(images)[0] == dock.view.count() == 1  # the two cells that were joined
    assert (rows(images)["area"].min() >= 60).all()
    assert panel.folder.collection.recipe.regions == 4
    press(panel.done)
    assert dock.view.annotations.regions == 4


@pytest.mark.parametrize("name", ["plate/c.tif", "out/c.ucm"])
def test_the_open_image_is_in_the_run_of_its_folder_but_its_pixel_size_is_not(window, dock, images, name):
    ucm.segment_files(images / "c.tif", images.with_name("out"), ucm.Settings("contour-map"), exports=["ucm"])
    window.open(images.parent / name, plugin="napari-ucm")
    settle()
    dock.use_settings(ucm.Settings("contour-map", threshold=0.1))
    settle()
    dock.view.delete((1, 1))
    assert (dock.settings().spacing, dock.settings().axes) == (None, None)
    dock.steps.open_folder(images)
    settle()
    press(dock.steps.run)
    assert counts(images) == [9, 9, 99, 9, 9]
    assert rows(images)["area"].sum()["a.tif"] == pytest.approx(400)


def test_a_channel_that_is_chosen_in_the_window_goes_by_its_name(dock, tmp_path):
    (images := tmp_path / "plate").mkdir()
    planes = {"few": grid(3), "many": grid(5)}
    for name, order in (("a", ["few", "many"]), ("b", ["many", "few"])):
        metadata = {"axes": "CYX", "Channel": {"Name": order}}
        tifffile.imwrite(images / f"{name}.ome.tif", [planes[each] for each in order], metadata=metadata)
    dock.inputs.detector.value = "gradient"
    dock.steps.open_folder(images)
    settle()
    dock.inputs.channel.value, dock.inputs.detector.value = 1, "contour-map"
    press(dock.inputs.run)
    assert dock.settings().channel == "many"
    press(dock.steps.run)
    assert counts(images) == [25, 25]


def test_scores_against_a_folder_of_truth(panel, images):
    (truth := images.with_name("truth")).mkdir()
    tifffile.imwrite(
        truth / "b.tif", np.arange(1, 10, dtype=np.uint8).reshape(3, 3).repeat(20, 0).repeat(20, 1)
    )
    QTest.keyClicks(panel.truth.line_edit.native, str(truth))
    press(panel.run)
    assert "1 of 5 images with a truth: object F1 1.000" in panel.outcome.value
    assert [panel.list.rows.index(row, 2).data() for row in range(3)] == ["", "1.00", ""]


def test_the_cells_on_screen_are_those_of_the_run(window, dock, tmp_path):
    (images := tmp_path / "plate").mkdir()
    for seed, cell in enumerate((12, 20, 20)):
        tifffile.imwrite(images / f"{seed}.tif", ucm.generate_tissue((96, 96), cell=cell, seed=seed)[0])
    window.open(images / "0.tif", plugin="napari-ucm")
    dock.use_settings(ucm.Settings("cells"))
    settle()
    dock.steps.open_folder(images)
    settle()
    press(dock.steps.run)
    np.testing.assert_array_equal(dock.view.labels(), tifffile.imread(tmp_path / "plate_results/0.tif"))
    assert dock.steps.folder.collection.recipe.options == {}


def test_stop_and_go_on(panel, images, monkeypatch):
    def run_slowly(job, progress, run=Job.run):
        if job.spec.member.stem >= "c":
            waiting.set()
            assert cancelled.wait(60)
        return run(job, progress)

    waiting, cancelled = threading.Event(), threading.Event()
    monkeypatch.setattr(Job, "run", run_slowly)
    panel.run.native.click()
    assert waiting.wait(60)
    panel.run.native.click()
    cancelled.set()
    settle()
    assert not (images.with_name("plate_results") / "c.tif").exists()
    press(panel.run)
    assert counts(images) == [9, 9, 100, 9, 9]


def test_the_results_of_the_command_are_opened_and_corrected(dock, images, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(
        "napari_ucm.gui.panels.files_panel.QDesktopServices.openUrl", lambda url: not opened.append(url)
    )
    recipe = ucm.Settings("contour-map", regions=4)
    ucm.segment_files(images, tmp_path / "out", recipe, exports=["ucm"], table=tmp_path / "all.csv")
    dock.steps.open_folder(tmp_path / "out")
    settle()
    dock.view.delete((1, 1))
    press(dock.steps.table)
    assert pd.read_csv(opened[0].toLocalFile()).groupby("file").size().tolist() == [3, 4, 4, 4, 4]
    assert not list(images.glob("*.ucm"))


def test_the_colours_of_a_column_stay_in_view_as_the_pages_turn(dock, panel):
    dock.tabs.open("Measure")
    dock.measure.measuring.set_column("odd", "sqrt(centroid_x - 5)")  # missing in the first column of cells
    dock.measure.ranges.plot("odd")
    dock.measure.ranges.colour.value = True
    for _ in range(2):
        settle(lambda: dock.measure.ranges.colours.layer is None)
        press(panel.next)
        QTest.qWait(100)
        settle()
        layer = dock.measure.ranges.colours.layer
        assert layer.visible
        assert np.asarray(layer.data)[2, [2, 57]].all()
