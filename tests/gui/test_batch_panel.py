"""A batch from the window: run, cancel, review and correct."""

import threading

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from windows import Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.batch.job import Job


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
    dock.viewer.add_image(grid(3))
    dock.use_settings(ucm.Settings("contour-map", threshold=0.1))
    settle()
    dock.tabs.open("Files")
    QTest.keyClicks(dock.batch.images.line_edit.native, str(images))
    return dock.batch


def counts(table):
    return pd.read_csv(table).groupby("file").size().tolist()


def test_run_review_and_correct(dock, panel, images):
    (images / "f.tif").write_text("junk")
    out = images.with_name("plate_results")
    press(panel.run)
    assert "5 written to plate_results" in panel.outcome.value
    assert "f.tif: Cannot read" in panel.outcome.value
    assert "detector: contour-map" in panel.recipe.value
    assert counts(out / "all-regions.csv") == [9, 9, 100, 9, 9]

    press(panel.review)
    assert dock.view.document.source.name == "c"  # the unusual one
    dock.view.pointer.tool = "delete"
    mouse = Mouse(dock.viewer)
    mouse.drag((2.6, 2.6))  # in µm
    shown = dock.view.labels()
    mouse.key(Qt.Key.Key_PageDown)
    assert dock.view.document.source.name != "c"
    assert counts(out / "all-regions.csv") == [9, 9, 99, 9, 9]
    np.testing.assert_array_equal(tifffile.imread(out / "c.tif"), shown)

    mouse.key(Qt.Key.Key_PageDown)  # only looked at
    press(panel.run)
    assert counts(out / "all-regions.csv") == [9, 9, 99, 9, 9]
    assert "0 written" in panel.outcome.value  # the pixel size of the image in view is no setting
    assert (out / "report.html").read_text(encoding="utf-8").count(">Corrected<") == 1


def test_cancel_and_go_on(panel, images, monkeypatch):
    def run_slowly(job, progress, run=Job.run):
        if job.image.path.stem >= "c":
            waiting.set()
            assert cancelled.wait(60)
        return run(job, progress)

    waiting, cancelled, out = threading.Event(), threading.Event(), images.with_name("plate_results")
    monkeypatch.setattr(Job, "run", run_slowly)
    panel.run.native.click()
    assert waiting.wait(60)
    panel.cancel.native.click()
    cancelled.set()
    settle()
    assert not (out / "c.tif").exists()
    press(panel.run)
    assert counts(out / "all-regions.csv") == [9, 9, 100, 9, 9]


def test_a_batch_of_the_command_is_taken_up(dock, images, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(
        "napari_ucm.gui.panels.batch_panel.QDesktopServices.openUrl", lambda url: not opened.append(url)
    )
    ucm.segment_files(
        images, tmp_path / "out", ucm.Settings("contour-map", regions=4), table=tmp_path / "all.csv"
    )
    dock.batch.results.value = tmp_path / "out"
    press(dock.batch.review)
    dock.view.delete((1, 1))
    press(dock.batch.table)
    assert sorted(counts(opened[0].toLocalFile())) == [3, 4, 4, 4, 4]
