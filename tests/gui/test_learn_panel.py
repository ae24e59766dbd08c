import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from windows import Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.api import learning
from napari_ucm.detectors.cells.network import cell_fields
from napari_ucm.detectors.cells.parting import Style
from napari_ucm.detectors.learned import Learned
from napari_ucm.detectors.learned.detector import Model, Setup
from napari_ucm.editing.settings import Settings
from napari_ucm.gui.panels import files_panel, learn_panel


def test_corrections_alone_are_learned_from_and_outlive_the_round(window, dock, tmp_path, monkeypatch):
    taught, learn = [], learning.learn
    monkeypatch.setattr(learn_panel, "user_data_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(
        learning, "learn", lambda *pair, **rest: taught.extend(pair[1]) or learn(*pair, **rest)
    )
    image, truth = ucm.generate_tissue((96, 96))
    window.add_image(image)
    press(dock.inputs.run)
    painted, deleted = truth == truth[48, 48], dock.view.labels() == dock.view.labels()[2, 2]
    dock.view.paint(painted, 500)
    dock.view.delete((2, 2))
    dock.learn.truth.value, dock.learn.reading.value = dock.view.regions_layer, learn_panel.CORRECTIONS
    dock.learn.learn.native.click()
    settle()
    assert np.array_equal(taught[0], np.where(painted, 500, np.where(deleted, 0, -1)))
    assert dock.inputs.detector.current_choice.startswith("Learned")
    assert np.array_equal(dock.view.labels() == 500, painted)


def test_a_deletion_in_one_frame_and_the_channel_of_nuclei_reach_the_next_round(
    window, dock, tmp_path, monkeypatch
):
    given, learn = {}, learning.learn
    monkeypatch.setattr(learn_panel, "user_data_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(learning, "learn", lambda *pair, **rest: given.update(rest) or learn(*pair, **rest))
    walls, truth = ucm.generate_tissue((80, 80), 28)
    frame = np.stack([walls, 1.0 * (cell_fields(truth)[0][..., 2] > 0.6)])
    window.add_image(np.stack([frame] * 3), axis_labels=tuple("TCYX"))
    dock.use_settings(Settings(detector="cells", options={"nuclei": 1}))
    settle()
    at = dock.view.frame
    dust = dock.view.labels()[at] == dock.view.labels()[*at, 40, 40]
    dock.view.delete((*at, 40, 40))
    dock.learn.truth.value = dock.view.regions_layer
    press(dock.learn.learn)
    assert np.array_equal(given["deleted"], [dust])
    assert dock.inputs.detector.current_choice.startswith("Learned")
    assert "nucleus_area" in ucm.region_table(dock.view)


def test_a_drag_across_a_cell_sets_the_size_and_segments_again(window, dock):
    window.add_image(ucm.generate_tissue((96, 96))[0], scale=(0.5, 0.5))
    dock.use_settings(Settings(detector="cells"))
    settle()
    press(dock.inputs.cell_size)
    Mouse(window).drag((10, 10), (12, 30), (19, 22))
    settle()
    assert dock.view.settings.options["scale"] == pytest.approx(30, abs=1)
    assert f"Size: {dock.view.settings.options['scale']} pixels" in dock.inputs.cell_size.text
    assert dock.view.pointer.tool is None


@pytest.fixture
def taught(monkeypatch):
    """The labels of each lesson. Nothing is fitted."""
    lessons, setup = [], Setup("cells", False, ((0,),), 20, None)
    detector = Learned(model=Model(2, 1, setup, Style(), None, 0, 1, 1))
    monkeypatch.setattr(learning, "learn", lambda _, truths, **__: lessons.append(truths) or detector)
    return lessons


def reopen(dock, path):
    dock.steps.folder.save(lambda: None)
    settle()
    dock.view.close()
    dock.steps.open_folder(path)
    settle()


@pytest.fixture
def wells(dock, tmp_path):
    (path := tmp_path / "wells").mkdir()
    for seed in range(3):
        tifffile.imwrite(path / f"{seed}.tif", ucm.generate_tissue((80, 80), 20, seed=seed)[0])
    dock.use_settings(Settings("cells"))
    dock.steps.open_folder(path)
    settle()
    return path


def test_a_folder_teaches_what_is_corrected_or_done_also_after_a_restart(dock, wells, taught):
    dock.view.paint(np.pad(np.ones((10, 10), bool), 35), 500)
    whole = np.array(dock.view.labels())
    dock.view.filter([ucm.Keep("touches_edge", 0, 0)])
    expected = np.where(dock.view.labels() == whole, whole.astype(int), -1)
    assert (expected == -1).any()
    press(dock.steps.next)
    press(dock.steps.next)
    reopen(dock, wells)
    press(dock.learn.learn)
    assert np.array_equal(taught[0], [expected])
    press(dock.steps.done)
    before, first = np.array(dock.view.labels()), dock.steps.folder.collection.recipe.detector
    Path(first).unlink()
    press(dock.learn.learn)
    assert (len(taught[1]), dock.learn.forget.visible) == (2, False)
    assert np.array_equal(dock.view.labels(), before)
    assert Path(dock.steps.folder.collection.recipe.detector).is_file()


def test_a_learned_detector_moves_with_its_folder_which_also_opens_without_it(dock, wells, taught, messages):
    press(dock.learn.learn)
    press(dock.steps.done)
    moved = shutil.copytree(wells, wells.with_name("moved"))
    (learned,) = moved.glob(".napari-ucm/*.ucmdetector")
    dock.inputs.detector.value = "cells"
    reopen(dock, moved)
    shutil.rmtree(wells)
    assert ucm.load(moved / "0.tif.ucm").source.settings.detector == str(learned)
    press(dock.steps.next)
    assert dock.view.settings.detector == str(learned)
    assert "Learned" in dock.setup.header.text
    learned.unlink()
    reopen(dock, moved)
    assert (dock.view.settings.detector, dock.inputs.run.enabled) == ("cells", True)
    assert f"{learned.name} is missing" in messages[-1]
    assert dock.steps.outcome.value == messages[-1]


def test_a_detector_from_elsewhere_is_copied_for_a_folder_and_for_saved_work(
    dock, wells, taught, monkeypatch
):
    learning.learn(None, None).save(outside := wells.with_name("mine.ucmdetector"))
    dock.use_settings(Settings(str(outside)))
    settle()
    (shared := wells.with_name("shared")).mkdir()
    monkeypatch.setattr(files_panel, "choose_work_file", lambda *_: str(shared / "a.ucm"))
    press(dock.files.save)
    press(dock.steps.next)
    outside.unlink()
    reopen(dock, wells)
    assert dock.view.settings.detector == str(wells / ".napari-ucm" / outside.name)
    assert ucm.load(shared / "a.ucm").source.settings.detector == str(shared / outside.name)


def test_counts_and_stale_results_after_a_restart(dock, wells):
    def counts():
        return [dock.steps.list.rows.index(row, 1).data() for row in range(3)]

    dock.view.paint(np.pad(np.ones((10, 10), bool), 35), 500)
    count = dock.view.count()
    press(dock.steps.run)
    reopen(dock, wells)
    assert (counts()[0], dock.steps.outcome.value) == (str(count), "")
    dock.view.filter([ucm.Keep("touches_edge", 0, 0)])
    reopen(dock, wells)
    assert counts() == ["edited", "", ""]
    assert "Run all brings the results up to date" in dock.steps.outcome.value


def test_a_page_key_during_other_work_gets_an_answer(dock, wells, messages):
    dock.runner.start(lambda _: None, lambda _: None)
    dock.steps.keys()["PgDown"]()
    settle()
    assert (dock.steps.folder.index, messages[-1][:4]) == (0, "Wait")
