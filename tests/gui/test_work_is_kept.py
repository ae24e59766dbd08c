"""Ways in which a user's work could be lost or changed in the window."""

import threading

import numpy as np
import pandas as pd
import tifffile
from oracles import smooth_noise
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtTest import QTest
from windows import answer, press, question, settle

import napari_ucm as ucm
from napari_ucm.core.progress import cancellable, checkpoint
from napari_ucm.gui import readers, showing
from napari_ucm.measure.filters import Keep

MAP = smooth_noise((50, 60))
CELLS = np.zeros((40, 60), int)
CELLS[5:15, 5:15], CELLS[20:35, 30:50] = 2, 3


def segment(dock, detector="gradient"):
    dock.inputs.detector.value = detector
    press(dock.inputs.run)
    return dock.view


def exported(view, folder):
    view.export(folder / "labels.tif")
    return tifffile.imread(folder / "labels.tif")


def test_painting_on_a_kept_layer_reaches_the_export_and_the_question(window, dock, tmp_path):
    view = ucm.show(ucm.build(MAP), window)
    press(dock.level.keep)
    kept = window.layers[-1]
    kept.paint((10, 10), 700)
    kept.paint((40, 40), 0)
    assert np.array_equal(exported(view, tmp_path), kept.data)
    view.export(tmp_path / "table.csv")
    settle()
    for table in (pd.read_csv(tmp_path / "table.csv"), kept.features):
        assert table.set_index("index")["pixels"][700] == (kept.data == 700).sum()
    window.layers.clear()
    assert "Save your work" in question(window).text()
    answer(window, "Discard")


def test_a_frame_that_cannot_be_built_does_not_stop_a_movie_from_saving(window, dock, tmp_path, messages):
    movie = smooth_noise((3, 30, 32))
    movie[2] = np.nan
    window.add_image(movie, axis_labels=("t", "y", "x"), contrast_limits=(0, 1))
    window.dims.set_point(0, 0)
    view = segment(dock)
    view.delete((0, 5, 5))
    expected = view.result.image()
    window.dims.set_point(0, 2)
    settle()
    assert "Frame 2" in messages[-1]
    assert "NaN" in messages[-1]
    view.save(tmp_path / "movie.ucm")
    assert view.document.trees.visited == {(0,)}
    assert np.array_equal(ucm.Editor(ucm.load(tmp_path / "movie.ucm")[0]).labels(), expected)


def test_reopened_work_is_still_masked_after_segment(window, dock, tmp_path):
    window.add_image(MAP)
    dock.inputs.mask.value = window.add_labels(MAP < 0.6)
    segment(dock).save(tmp_path / "work.ucm")
    window.layers.clear()
    window.open(tmp_path / "work.ucm", plugin="napari-ucm")
    settle()
    assert np.array_equal(segment(dock, "canny").tree.leaves > 0, MAP < 0.6)


def test_marks_and_undo_carry_over_to_another_level_of_a_pyramid(window, dock):
    full, mask = smooth_noise((80, 100)), np.zeros((80, 100), bool)
    mask[11:31, 20:41] = True
    window.add_image([full, full[::2, ::2]], contrast_limits=(0, 1))
    dock.inputs.level.value = 0
    segment(dock).paint(mask, 900)
    dock.inputs.level.value = 1
    assert np.array_equal(segment(dock).labels() == 900, mask[1::2, 1::2])
    dock.inputs.level.value = 0
    assert np.array_equal(segment(dock).regions_layer.data == 900, mask)
    dock.view.undo()
    assert np.array_equal(dock.view.regions_layer.data, dock.view.tree.cut())
    assert question(window) is None


def test_marks_and_undo_carry_over_to_slice_by_slice(window, dock):
    volume = smooth_noise((4, 30, 32))
    window.add_image(volume)
    segment(dock).paint(volume > 0.7, 900)
    dock.inputs.slices.value = True
    view = segment(dock)
    assert view.document.frame_axes == (0,)
    assert np.array_equal(view.labels() == 900, volume > 0.7)
    view.undo()
    assert np.array_equal(view.labels(), view.series.cut())


def test_another_channel_is_a_separate_piece_of_work(window, dock):
    window.add_image(np.stack([MAP, MAP, MAP[::-1]]), axis_labels=("channel", "y", "x"))
    dock.inputs.channel.value = 0
    nuclei = segment(dock)
    nuclei.delete((25, 25))
    corrected = nuclei.labels()
    dock.inputs.channel.value = 2
    assert np.array_equal(segment(dock).labels(), ucm.segment(MAP[::-1], "gradient").cut())
    assert np.array_equal(nuclei.regions_layer.data, corrected)
    assert nuclei.regions_layer in window.layers


def test_backgrounds_leave_the_cells_with_0_around_them(window, dock, tmp_path):
    view = ucm.show(ucm.from_labels(CELLS + 1), window)
    dock.view.pointer.tool = "assign"
    for label, pixel, expected in ((50, (0, 0), CELLS > 0), (51, (10, 10), CELLS == 3)):
        dock.toolbar.seeds.number.value = label
        view.assign(pixel, label)
        dock.toolbar.seeds.background.native.click()
        assert np.array_equal(exported(view, tmp_path) > 0, expected)
        assert np.array_equal(view.regions_layer.data > 0, expected)


def test_a_stroke_after_seeds_from_nuclei_takes_an_unused_label(window, dock):
    view = ucm.show(ucm.build(smooth_noise(CELLS.shape)), window)
    dock.toolbar.seeds.source.value = window.add_labels(CELLS // 3 + (CELLS > 0))
    press(dock.toolbar.buttons["seeds"])
    view.seeds_layer.paint((38, 2), view.seeds_layer.selected_label)
    assert view.regions_layer.data[[10, 30, 38], [10, 40, 2]].tolist() == [1, 2, 3]


def test_the_count_is_of_the_result_and_only_a_fixed_one_carries_over(window, dock):
    view, box = ucm.show(ucm.segment(smooth_noise((120, 120), 1), "gradient"), window), dock.level.regions
    settle()
    box.value = 109
    QTest.keyClick(box.native, Qt.Key.Key_Up)
    assert (box.value, view.n_regions) == (110, 110)
    assert (dock.settings().regions, dock.settings().threshold) == (None, view.threshold)
    dock.level.fixed.value = True
    assert (dock.settings().regions, dock.settings().threshold) == (110, None)
    view.merge([(0, 0), (119, 119)])
    assert box.value == len(np.unique(view.regions_layer.data)) == 109


def test_cancel_stops_a_job_at_its_next_checkpoint(window, dock, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()

    def endless(source, limits, progress, frame):
        with cancellable(progress):
            has_begun.set()
            while not may_end.wait(0.01):
                checkpoint()

    monkeypatch.setattr(showing, "segment_source", endless)
    window.add_image(MAP)
    dock.inputs.run.native.click()
    try:
        assert has_begun.wait(100)
        press(dock.stop)
    finally:
        may_end.set()
    assert (dock.view, dock.inputs.run.visible) == (None, True)


def test_the_chosen_image_never_changes_by_itself(window, dock):
    first = window.add_image(MAP)
    window.layers.selection.active = window.add_image(MAP[::-1])
    assert dock.inputs.image.value is first
    assert segment(dock).image_layer is first
    press(dock.level.keep)
    window.add_labels(CELLS)
    assert dock.inputs.image.value is first


def test_a_filter_follows_a_voxel_size_that_is_set_later(model):
    image = model.add_image(MAP)
    view = ucm.show(ucm.segment(MAP, "gradient"), model, image=image)
    view.filter([Keep("area", 180)])
    image.scale = (3, 3)
    cut = view.tree.cut()
    assert np.array_equal(view.regions_layer.data, cut * (np.bincount(cut.ravel()) >= 20)[cut])


def test_a_dropped_file_is_loaded_while_the_window_goes_on_working(window, tmp_path, monkeypatch):
    tree = ucm.segment(smooth_noise((30, 32)), "gradient")
    ucm.Editor(tree).delete((3, 3))
    tree.document.saves_image = True
    tree.save(tmp_path / "work.ucm")
    (tmp_path / "bad.ucm").write_bytes(b"cut short")
    has_turned, load, outcomes, loop = threading.Event(), readers.open_work, [], QEventLoop()
    monkeypatch.setattr(readers, "open_work", lambda path: has_turned.wait(60) and load(path))

    def drop():
        QTimer.singleShot(0, has_turned.set)
        for name in ("work.ucm", "bad.ucm"):
            try:
                outcomes.append(window.open(tmp_path / name, plugin="napari-ucm"))
            except ValueError as error:
                outcomes.append(error)
        loop.quit()

    QTimer.singleShot(0, drop)
    loop.exec()
    view = ucm.view_of(outcomes[0][-1])
    assert list(window.layers) == view.layers
    assert view.image_layer is window.layers[0]
    assert np.array_equal(view.regions_layer.data, ucm.Editor(tree).labels())
    assert "damaged" in str(outcomes[1])
