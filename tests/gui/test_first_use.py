"""What a newcomer meets in the first few minutes."""

import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
from oracles import smooth_noise
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtGui import QCloseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox, QScrollArea
from windows import Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.gui import unsaved
from napari_ucm.gui.colours import SeedColours, colour_of, label_colours

MAP = smooth_noise((50, 60))


@pytest.fixture
def folder(dock, tmp_path):
    for seed, name in enumerate(("a.png", "b.png")):
        iio.imwrite(tmp_path / name, (smooth_noise((40, 40), seed=seed) * 255).astype(np.uint8))
    dock.files.open_folder(tmp_path)
    settle()
    return tmp_path


def test_cells_are_one_click_away_in_a_dock_that_fits(window, dock):
    image, truth = ucm.generate_tissue((120, 120))
    window.add_image(image)
    assert (dock.inputs.microscopy.visible, dock.level.visible) == (True, False)
    press(dock.inputs.shortcuts["bright-walls"])
    assert ucm.compare(dock.view.regions_layer.data, truth).covering > 0.85
    assert (dock.inputs.microscopy.visible, dock.level.visible) == (False, True)
    assert dock.native.findChild(QScrollArea).verticalScrollBar().maximum() == 0
    for box, longest in ((dock.level.regions, "1000000"), (dock.level.threshold, "0.7200 ")):
        assert box.native.lineEdit().width() > box.native.fontMetrics().horizontalAdvance(longest)
    assert not dock.inputs.mask.visible
    press(dock.inputs.more[0])
    assert dock.inputs.mask.visible


def test_m_takes_a_new_label_after_naming_one_and_while_clicking(window, dock):
    view, mouse = ucm.show(ucm.build(MAP), window), Mouse(window)
    press(dock.seeds.paint)
    view.seeds_layer.paint((5, 5), 1)
    name = dock.seeds.class_name.native
    name.setFocus()
    QTest.keyClicks(name, "cat")
    QTest.keyClick(name, Qt.Key.Key_Return)
    QTest.keyClick(name.window().focusWidget(), Qt.Key.Key_M)
    assert (view.annotations.names, view.seeding.label) == ({1: "cat"}, 2)
    press(dock.seeds.click)
    view.assign((40, 40), 2)
    mouse.key(Qt.Key.Key_M)
    assert view.seeding.label == 3


def test_regions_give_way_to_seeds_until_the_slider_moves(window, dock):
    tree = ucm.build(MAP)
    ucm.Editor(tree).assign((5, 5), 1)
    tree.annotations.saved = tree.annotations.snapshot()
    view = ucm.show(tree, window)
    assert (view.regions_layer.visible, view.seeded_layer.visible) == (False, True)
    press(dock.seeds.paint)
    dock.level.slider.value = 10
    assert (view.regions_layer.visible, view.seeded_layer.visible) == (True, False)
    assert not dock.seeds.paint.native.isChecked()


def test_the_layer_list_shows_the_labelling_once_the_brush_rests(model, qtbot):
    view = ucm.show(ucm.build(MAP), model)
    view.seeds_layer.paint((5, 5), 1)
    qtbot.waitUntil(lambda: bool(view.seeded_layer.thumbnail[..., :3].any()), timeout=100_000)


def test_the_tools_need_none_of_naparis_kernels(model):
    view = ucm.show(ucm.build(MAP), model)
    view.seeding.start_clicking()
    assert isinstance(view.seeds_layer.colormap, SeedColours)
    assert not isinstance(view.pointer.layer.colormap, DirectLabelColormap)
    assert view.pointer.layer.colormap.map(np.arange(3, dtype=np.uint8))[:, 3].tolist() == [0, 0.25, 1]


@pytest.mark.parametrize("only_selected", [False, True])
def test_seeds_get_the_colours_that_napari_would_give(only_selected):
    labels = np.array([[0, 1, 2, 1021], [1022, 1023, 70_000, 2**32 - 1]], np.uint32)
    options = {"colors": label_colours(), "selection": 1023, "use_selection": only_selected}
    ours, naparis = SeedColours(**options), CyclicLabelColormap(**options)
    assert np.array_equal(ours._data_to_texture(labels), naparis._data_to_texture(labels))
    assert ours._data_to_texture(labels[1, 1]) == naparis._data_to_texture(labels[1, 1])
    assert np.allclose(colour_of(1023), naparis.map(1023))


def test_learning_takes_the_users_labels_over_a_result(window, dock):
    ucm.show(ucm.build(MAP), window)
    drawn = window.add_labels(np.ones(MAP.shape, np.uint8))
    assert dock.learn.truth.value is drawn


def test_a_folder_keeps_the_tool_and_work_that_was_saved_elsewhere(window, dock, folder):
    press(dock.seeds.click)
    dock.view.assign((5, 5), 1)
    dock.view.save(folder / "copy.ucm")
    press(dock.files.next)
    assert ucm.Editor(ucm.load(folder / "a.png.ucm")).seeded()[5, 5] == 1
    assert dock.view.pointer.tool == "assign"
    assert [layer.name for layer in window.layers] == ["b", "b regions", "b seeded", "b seeds", "b pointer"]


def test_each_stack_of_a_folder_has_its_own_voxel_size(dock, tmp_path):
    stack = (smooth_noise((5, 20, 20)) * 255).astype(np.uint8)
    for depth in (2, 3):
        tifffile.imwrite(
            tmp_path / f"{depth}.tif",
            stack,
            imagej=True,
            resolution=(1, 1),
            metadata={"axes": "ZYX", "spacing": depth, "unit": "um"},
        )
    dock.files.open_folder(tmp_path)
    settle()
    press(dock.files.next)
    assert dock.view.tree.spacing == (3, 1, 1)


def test_typed_axes_last_through_a_folder(dock, tmp_path):
    for name in "abc":
        tifffile.imwrite(tmp_path / f"{name}.tif", smooth_noise((5, 20, 20)))
    dock.files.open_folder(tmp_path)
    settle()
    dock.inputs.axes.value = "TYX"
    for control in (dock.inputs.run, dock.files.next, dock.files.next):
        press(control)
        assert dock.view.series.frame_axes == (0,)


def test_closing_the_window_saves_beside_the_image(window, dock, folder):
    dock.view.seeds_layer.paint((5, 5), 1)
    main, loop, stayed = unsaved.window_of(window), QEventLoop(), []
    guard = main.findChild(unsaved._CloseGuard)

    def close():
        for answer in (QMessageBox.StandardButton.Cancel, QMessageBox.StandardButton.Save):
            QTimer.singleShot(0, lambda a=answer: QApplication.activeModalWidget().button(a).click())
            stayed.append(guard.eventFilter(main, QCloseEvent()))
        loop.quit()

    QTimer.singleShot(0, close)
    loop.exec()
    assert stayed == [True, False]
    assert ucm.Editor(ucm.load(folder / "a.png.ucm")).seeded()[5, 5] == 1


def test_files_are_suggested_beside_the_image_with_their_suffix(window, dock, tmp_path, monkeypatch):
    iio.imwrite(tmp_path / "day 1.5.png", (MAP * 255).astype(np.uint8))
    window.open(tmp_path / "day 1.5.png")
    press(dock.inputs.run)
    monkeypatch.setattr(QFileDialog, "exec", lambda _: True)
    press(dock.files.work.save)
    press(dock.files.work.export)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "day 1.5 labels.tif",
        "day 1.5.png",
        "day 1.5.ucm",
    ]


def test_a_script_may_end_with_its_window_open():
    script = "import numpy as np, napari_ucm as ucm; view = ucm.show(ucm.build(np.eye(9)))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=500)
    assert run.returncode == 0, run.stderr
    assert "Traceback" not in run.stderr
