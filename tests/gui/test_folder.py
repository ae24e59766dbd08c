"""Stepping through a folder of images."""

import json
import threading
import zipfile

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from oracles import smooth_noise
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtGui import QCloseEvent
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox
from windows import Mouse, finish_deleting, press, settle

import napari_ucm as ucm
from napari_ucm.gui import dialogs
from napari_ucm.gui.launch import open_dock
from napari_ucm.gui.panels import files_panel
from napari_ucm.gui.view import views_in
from napari_ucm.gui.work import work_file


def open_with_gradient(dock, path):
    dock.inputs.detector.value = "gradient"
    dock.steps.open_folder(path)
    settle()


@pytest.fixture
def folder(dock, tmp_path):
    for seed, name in enumerate(("a.png", "b.png")):
        iio.imwrite(tmp_path / name, (smooth_noise((40, 40), seed=seed) * 255).astype(np.uint8))
    open_with_gradient(dock, tmp_path)
    return tmp_path


def test_a_folder_saves_and_restores_each_images_work(window, dock, tmp_path, messages):
    for name, seed in (("a.png", 0), ("a.tif", 1), ("c.png", 2)):
        iio.imwrite(tmp_path / name, (smooth_noise((40, 40), seed=seed) * 255).astype(np.uint8))
    (tmp_path / "b.png").write_text("broken")
    open_with_gradient(dock, tmp_path)
    dock.view.seeds_layer.paint((5, 5), 3)
    dock.view.threshold, dock.view.annotations.names = 0.25, {3: "cat"}
    press(dock.steps.next)
    assert (dock.view.threshold, dock.view.annotations.names, dock.view.annotations.marks) == (
        0.25,
        {3: "cat"},
        {},
    )
    assert np.array_equal(
        dock.view.regions_layer.data, ucm.segment(iio.imread(tmp_path / "a.tif"), "gradient").cut(0.25)
    )
    press(dock.steps.next)
    assert "b.png" in messages[-1]
    assert dock.steps.position.value == "2 of 4"
    press(dock.steps.next)
    assert dock.steps.position.value == "4 of 4"
    assert (dock.view.threshold, dock.view.annotations.names) == (0.25, {3: "cat"})
    for _ in range(2):
        press(dock.steps.previous)
    assert dock.view.seeds_layer.data[5, 5] == 3
    assert len(views_in(window)) == 1
    assert [path.name for path in tmp_path.glob("*.ucm")] == ["a.png.ucm"]


def test_a_folder_keeps_the_tool_and_work_that_was_saved_elsewhere(window, dock, folder):
    dock.view.pointer.tool = "assign"
    dock.view.assign((5, 5), 1)
    dock.view.save(folder / "copy.ucm")
    press(dock.steps.next)
    assert ucm.Editor(ucm.load(folder / "a.png.ucm")).seeded()[5, 5] == 1
    assert dock.view.pointer.tool == "assign"
    assert {layer.name.split()[0] for layer in window.layers} == {"b"}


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
    open_with_gradient(dock, tmp_path)
    press(dock.steps.next)
    assert dock.view.tree.spacing == (3, 1, 1)


def test_typed_axes_last_through_a_folder(dock, tmp_path):
    for name in "abc":
        tifffile.imwrite(tmp_path / f"{name}.tif", smooth_noise((5, 20, 20)))
    open_with_gradient(dock, tmp_path)
    dock.inputs.axes.value = "TYX"
    for control in (dock.inputs.run, dock.steps.next, dock.steps.next):
        press(control)
        assert dock.view.document.frame_axes == (0,)


def test_closing_the_window_saves_beside_the_image(window, dock, folder):
    dock.view.seeds_layer.paint((5, 5), 1)
    main, loop, stayed = work_file.window_of(window), QEventLoop(), []
    guard = main.findChild(work_file._CloseGuard)

    def close():
        for answer in (QMessageBox.StandardButton.Cancel, QMessageBox.StandardButton.Save):
            QTimer.singleShot(0, lambda a=answer: QApplication.activeModalWidget().button(a).click())
            stayed.append(guard.eventFilter(main, QCloseEvent()))
        loop.quit()

    QTimer.singleShot(0, close)
    loop.exec()
    assert stayed == [True, False]
    assert not [name for name in zipfile.ZipFile(folder / "a.png.ucm").namelist() if name.startswith("image")]
    assert ucm.Editor(ucm.load(folder / "a.png.ucm")).seeded()[5, 5] == 1


def test_layers_that_are_used_again_show_only_the_new_image(window, dock, tmp_path):
    shapes = {"a": (40, 60), "b": (70, 30), "c": (50, 50, 3), "d": (20, 80, 3)}
    images = {name: (smooth_noise(shape, 1) * 255).astype(np.uint8) for name, shape in shapes.items()}
    for name, image in images.items():
        iio.imwrite(tmp_path / f"{name}.png", image)
    dock.inputs.detector.value = "canny"
    dock.steps.open_folder(tmp_path)
    settle()
    dock.view.pointer.tool = "assign"
    shown = []
    for label, (name, image) in enumerate(images.items(), 1):
        view, tree, corner = dock.view, ucm.segment(image, "canny"), np.subtract(image.shape[:2], 3)
        assert np.array_equal(window.layers[name].data, image)
        assert np.array_equal(window.layers[f"{name} regions"].data, tree.cut())
        view.undo()
        assert not view.annotations.marks
        view.seeding.label = label
        Mouse(window).drag(corner)
        assert np.array_equal(view.regions_layer.data, label * (tree.cut() == tree.cut()[tuple(corner)]))
        shown.append(view.regions_layer)
        press(dock.steps.next)
    assert [shown.index(layer) for layer in shown] == [0, 0, 2, 2]
    assert [ucm.Editor(ucm.load(tmp_path / f"{name}.png.ucm")).seeded().max() for name in "abc"] == [1, 2, 3]


def test_an_export_is_of_the_image_that_was_shown_when_it_began(dock, folder, monkeypatch):
    gate, expected = threading.Event(), dock.view.tree.cut()
    monkeypatch.setattr(
        files_panel, "export", lambda *given, **more: gate.wait(100) and ucm.export(*given, **more)
    )
    monkeypatch.setattr(files_panel, "choose_target", lambda *_: str(folder / "out.tif"))
    dock.steps.folder.moved.connect(gate.set)
    dock.files.export.native.click()
    press(dock.steps.next)
    assert not np.array_equal(dock.view.tree.cut(), expected)
    assert np.array_equal(tifffile.imread(folder / "out.tif"), expected)


def test_a_unit_that_napari_does_not_know_is_no_obstacle(dock, tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", smooth_noise((20, 20)), imagej=True, resolution=(4, 4), metadata={"unit": "ticks"}
    )
    open_with_gradient(dock, tmp_path)
    assert tuple(dock.view.regions_layer.scale) == (0.25, 0.25)


def test_a_folder_takes_over_from_an_image_that_was_open(window, dock, tmp_path):
    window.open_sample("napari-ucm", "photo")
    press(dock.inputs.run)
    dock.view.threshold = 0.9
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", image := smooth_noise((40, 40)))
    dock.steps.open_folder(tmp_path)
    for name in "ab":
        settle()
        assert (dock.inputs.image.value.name, dock.view.document.source.name) == (name, name)
        assert np.array_equal(
            dock.view.regions_layer.data,
            ucm.segment(image, ucm.guess(image).detector, **ucm.guess(image).options).cut(),
        )
        press(dock.steps.next)


def test_a_reopened_dock_carries_on_in_the_folder(window, dock, folder):
    press(dock.steps.next)
    dock.view.seeds_layer.paint((5, 5), 1)
    window.window.remove_dock_widget("all")
    finish_deleting()
    again = open_dock(window)
    settle()
    assert again.steps.position.value == "2 of 2"
    press(again.steps.previous)
    assert len(views_in(window)) == 1
    assert ucm.Editor(ucm.load(folder / "b.png.ucm")).seeded()[5, 5] == 1


def test_work_is_saved_after_deleting_the_regions_and_segmenting_anew(window, dock, folder):
    window.layers.remove(dock.view.regions_layer)
    settle()
    press(dock.inputs.run)
    dock.view.seeds_layer.paint((5, 5), 1)
    press(dock.steps.next)
    assert ucm.Editor(ucm.load(folder / "a.png.ucm")).seeded()[5, 5] == 1
    assert {layer.name[0] for layer in window.layers} == {"b"}


def test_the_tool_and_the_seed_choices_carry_over_but_half_a_polygon_does_not(window, dock, folder):
    press(dock.toolbar.buttons["seeds"])
    mouse, dock.view.seeds_layer.mode, dock.toolbar.seeds.limit.value = Mouse(window), "polygon", 0.5
    for corner in ((2, 2), (2, 38)):
        mouse.drag(corner)
    press(dock.steps.next)
    for corner in ((30, 10), (30, 30), (38, 20)):
        mouse.drag(corner)
    mouse.key(Qt.Key.Key_Return)
    assert np.nonzero(np.asarray(dock.view.seeds_layer.data))[0].min() >= 29
    assert dock.view.annotations.limit == 0.5


def test_a_correction_tool_keeps_the_regions_in_sight(dock, folder):
    dock.view.seeds_layer.paint((5, 5), 1)
    press(dock.steps.next)
    dock.view.pointer.tool = "split"
    press(dock.steps.previous)
    assert (dock.view.pointer.tool, dock.view.regions_layer.visible) == ("split", True)


def test_a_smaller_stack_comes_into_view(window, dock, tmp_path):
    for name, shape in (("a", (30, 60, 60)), ("b", (6, 20, 20))):
        tifffile.imwrite(tmp_path / f"{name}.tif", smooth_noise(shape))
    open_with_gradient(dock, tmp_path)
    press(dock.steps.next)
    assert window.dims.nsteps == (6, 20, 20)
    assert tuple(window.scene.camera.center[-2:]) == (9.5, 9.5)


def test_a_truth_stays_with_its_image(window, dock, folder):
    truth = window.add_labels(dock.view.tree.cut(), name="truth")
    assert dock.scores.truth.chosen == [truth]
    press(dock.steps.next)
    assert (dock.scores.truth.chosen, dock.scores.model.values) == ([], {})
    press(dock.steps.previous)
    assert dock.scores.truth.chosen == [truth]


def test_coco_leaves_out_an_image_whose_slider_was_only_moved(dock, folder):
    dock.view.n_regions = 3
    press(dock.steps.next)
    dock.view.assign((5, 5), 1)
    press(dock.steps.previous)
    ucm.export_coco(folder / "all.json", folder)
    assert len(list(folder.glob("*.ucm"))) == 1
    assert [image["file_name"] for image in json.loads((folder / "all.json").read_text())["images"]] == [
        "b.png"
    ]


def seeds_in(path):
    return ucm.load(path).annotations.values("seeds").tolist()


def answering(monkeypatch, answer):
    """Returns the list that gathers the questions."""
    asked = []
    monkeypatch.setattr(QMessageBox, "exec", lambda box: asked.append(box.text()) or answer.value)
    return asked


@pytest.mark.parametrize(
    ("answer", "label", "position"),
    [("Save", 2, "2 of 2"), ("Discard", 1, "2 of 2"), ("Cancel", 1, "1 of 2")],
)
def test_starting_afresh_asks_before_it_replaces_saved_work(
    window, dock, folder, monkeypatch, answer, label, position
):
    asked = answering(monkeypatch, QMessageBox.StandardButton[answer])
    dock.view.seeds_layer.paint((5, 5), 1)
    press(dock.steps.next)
    press(dock.steps.previous)
    window.layers.remove(dock.view.regions_layer)
    settle()
    press(dock.inputs.run)
    dock.view.seeds_layer.paint((9, 9), 2)
    press(dock.steps.next)
    assert ["other work" in text for text in asked] == [True]
    assert (seeds_in(folder / "a.png.ucm"), dock.steps.position.value) == ([label], position)


def test_a_colleagues_newer_work_is_not_replaced_for_a_slider_move(dock, folder):
    theirs = ucm.Editor(tree := ucm.segment(iio.imread(folder / "a.png"), "gradient"))
    theirs.assign((5, 5), 7)
    theirs.classify(7, "theirs")
    tree.save(folder / "a.png.ucm")
    dock.view.n_regions = 2
    press(dock.steps.next)
    assert ucm.load(folder / "a.png.ucm").annotations.names == {7: "theirs"}


def test_work_that_was_dropped_on_the_window_is_taken_up(window, dock, folder):
    press(dock.steps.next)
    dock.view.seeds_layer.paint((5, 5), 1)
    press(dock.steps.previous)
    dropped = ucm.view_of(window.open(folder / "b.png.ucm", plugin="napari-ucm")[-1])
    dropped.seeds_layer.paint((20, 20), 2)
    press(dock.steps.next)
    assert views_in(window) == [dropped] == [dock.view]
    press(dock.inputs.run)
    press(dock.steps.previous)
    assert seeds_in(folder / "b.png.ucm") == [1, 2]
    assert ucm.load(folder / "b.png.ucm").source.file_name == "b.png"
    assert {layer.name[0] for layer in window.layers} == {"a"}


def test_an_image_that_is_open_already_is_where_a_folder_starts(window, dock, tmp_path):
    for name in "abc":
        tifffile.imwrite(tmp_path / f"{name}.tif", smooth_noise((30, 30)))
    window.open(tmp_path / "b.tif", plugin="napari")
    press(dock.inputs.run)
    dock.view.seeds_layer.paint((5, 5), 4)
    dock.steps.open_folder(tmp_path)
    settle()
    assert dock.steps.position.value == "2 of 3"
    press(dock.steps.next)
    assert seeds_in(tmp_path / "b.tif.ucm") == [4]
    assert {layer.name[0] for layer in window.layers} == {"c"}


@pytest.mark.parametrize("axes", ["CYX", "YXC"])
def test_work_under_other_axes_is_saved(window, dock, tmp_path, axes, messages):
    for name in "ab":
        tifffile.imwrite(tmp_path / f"{name}.tif", smooth_noise((6, 20, 7)))
    open_with_gradient(dock, tmp_path)
    dock.inputs.axes.value = axes
    press(dock.inputs.run)
    dock.view.seeds_layer.paint((3, 3), 5)
    press(dock.steps.next)
    settle(lambda: dock.runner.busy)  # each of the many layers takes a turn
    assert seeds_in(tmp_path / "a.tif.ucm") == [5]
    assert {layer.name[0] for layer in window.layers} == {"b"}
    press(dock.steps.previous)
    settle(lambda: dock.runner.busy)
    assert (dock.view.annotations.values("seeds").tolist(), messages) == ([5], [])


def test_a_copy_of_the_image_is_the_users_to_delete(window, dock, folder):
    copy = window.add_image(np.ones((40, 40)), metadata=dict(dock.view.image_layer.metadata))
    press(dock.steps.next)
    assert copy in window.layers


def test_a_stack_beside_the_folder_is_no_obstacle(window, dock, folder):
    window.add_image(np.zeros((4, 10, 10)))
    press(dock.steps.next)
    assert tuple(window.scene.camera.center[-2:]) == (19.5, 19.5)


def test_an_image_that_cannot_be_saved_is_left_once_its_work_is_elsewhere(
    dock, folder, monkeypatch, messages
):
    def save(document, path, progress, save=work_file.save, **options):
        if path.name == "a.png.ucm":
            raise PermissionError("Read-only.")
        save(document, path, progress, **options)

    monkeypatch.setattr(work_file, "save", save)
    dock.view.seeds_layer.paint((5, 5), 1)
    press(dock.steps.next)
    assert (dock.steps.position.value, "elsewhere" in messages[-1]) == ("1 of 2", True)
    dock.view.save(folder / "rescued.ucm")
    press(dock.steps.next)
    assert (dock.steps.position.value, seeds_in(folder / "rescued.ucm")) == ("2 of 2", [1])


def test_a_reopened_dock_knows_that_the_level_has_changed(window, dock, folder):
    dock.view.n_regions = 3
    window.window.remove_dock_widget("all")
    finish_deleting()
    again = open_dock(window)
    settle()
    press(again.steps.next)
    assert (again.view.document.source.name, again.view.count()) == ("b", 3)


def test_a_mask_and_labels_to_learn_from_stay_behind(window, dock, folder):
    dock.inputs.mask.value = window.add_labels(dock.view.tree.cut())
    press(dock.steps.next)
    assert (dock.inputs.mask.value, dock.learn.truth.value) == (None, dock.view.regions_layer)


def draw_square(view, label=1, name=None):
    mask = np.zeros(view.document.shape, bool)
    mask[4:12, 4:12] = True
    view.paint(mask, label)
    view.classify(label, name)
    return mask


def listed(dock):
    model = dock.steps.list.rows
    ticks = (model.index(row, 0).data(Qt.ItemDataRole.CheckStateRole) for row in range(model.rowCount()))
    return [(tick == Qt.CheckState.Checked, model.index(row, 1).data()) for row, tick in enumerate(ticks)]


def test_done_marks_counts_jumping_and_resuming(window, dock, tmp_path):
    (work := tmp_path / "work").mkdir()
    for seed in range(4):
        iio.imwrite(work / f"{seed}.png", (smooth_noise((40, 40), seed=seed) * 255).astype(np.uint8))
    open_with_gradient(dock, work)
    steps, dock.view.fill = dock.steps, "nothing"
    draw_square(dock.view)
    rows = steps.list.rows
    rows.setData(rows.index(1, 0), Qt.CheckState.Checked, Qt.ItemDataRole.CheckStateRole)
    settle()
    Mouse(window).key(Qt.Key.Key_PageDown, Qt.KeyboardModifier.ShiftModifier)
    assert (steps.position.value, steps.done.value, dock.view.count()) == ("3 of 4", False, 0)
    steps.list.selectRow(3)
    settle()
    press(steps.done)
    assert listed(dock) == [(True, "1"), (True, ""), (False, ""), (True, "0")]  # no run has counted 1.png
    dock.view.close()
    open_with_gradient(dock, work)
    assert (steps.position.value, steps.done.value, steps.tally.value.splitlines()[0]) == (
        "4 of 4",
        True,
        "work: 3 of 4 done",
    )


@pytest.mark.parametrize("side", [40, 30])
def test_a_replaced_image_shows_its_new_pixels_with_a_word_about_the_old_work(dock, folder, messages, side):
    draw_square(dock.view, 500, "cat")
    press(dock.steps.done)
    press(dock.steps.next)
    before = (folder / "a.png.ucm").read_bytes()
    iio.imwrite(folder / "a.png", new := (smooth_noise((side, side), seed=5) * 255).astype(np.uint8))
    press(dock.steps.previous)
    assert np.array_equal(dock.view.image_layer.data, new)
    assert np.array_equal(dock.view.tree.leaves, ucm.segment(new, "gradient").leaves)
    assert ("a.png has changed" in messages[-1], dock.steps.done.value) == (True, False)
    assert dock.view.objects["class"].tolist() == ["cat"] * (side == 40)
    press(dock.steps.next)
    assert (folder / "a.png.ucm").read_bytes() == before


@pytest.mark.parametrize("fixed", [False, True])
def test_the_level_carries_over_unless_a_fixed_count_was_asked_for(dock, folder, fixed):
    dock.view.set_level(regions=4, fixed=fixed)
    level = dock.view.threshold
    press(dock.steps.next)
    assert dock.view.tree.count(level) != 4
    assert dock.view.count() == (4 if fixed else dock.view.tree.count(level))


def test_a_folder_is_imported_and_exported_beside_itself(dock, folder, tmp_path_factory, monkeypatch):
    labels, given = np.zeros((40, 40), int), tmp_path_factory.mktemp("given") / "all.json"
    labels[3:9, 3:9] = 1
    ucm.export_coco(
        given, [{"file_name": f"{n}.png", "labels": labels, "names": {1: "<b>cat</b>"}} for n in "ab"]
    )
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(given), ""))
    monkeypatch.setattr(dialogs, "choose_file", lambda _, __, suggestion, ___: suggestion)
    press(dock.files.load_all)
    assert np.array_equal(dock.view.regions_layer.data, labels)
    assert listed(dock) == [(False, "1")] * 2
    dock.view.remove(1)
    press(dock.files.export_all)
    written = json.loads((folder.parent / f"{folder.name}_export/coco.json").read_text())
    assert [image["file_name"] for image in written["images"]] == ["a.png", "b.png"]
    assert [item["image_id"] for item in written["annotations"]] == [2]
    assert "1 object (1 <b>cat</b>)" in dock.files.report.value


def test_the_boxes_of_a_folder_become_objects_and_a_share_is_set_aside(dock, tmp_path, monkeypatch):
    disc = np.hypot(*(np.indices((80, 80)) - 39.5)) < 20
    for part in ("images", "labels"):
        (tmp_path / part).mkdir()
    for name in "ab":
        iio.imwrite(tmp_path / f"images/{name}.png", np.uint8(np.where(disc[..., None], [200, 60, 50], 90)))
        (tmp_path / f"labels/{name}.txt").write_text("3 0.5 0.5 0.5 0.5")
    open_with_gradient(dock, tmp_path / "images")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "labels/a.txt"), ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda _, __, suggestion: suggestion)
    press(dock.files.load_all)
    assert dock.view.count() == 0
    press(dock.files.boxes)
    assert ((dock.view.labels() > 0) != disc).sum() < 0.1 * disc.sum()
    dock.files.format.value, dock.files.validation.value = "yolo", 50
    press(dock.files.export_all)
    files = sorted((tmp_path / "images_export/yolo/labels").glob("*/*.txt"))
    assert [(file.parent.name, file.read_text()[:2]) for file in files] == [("train", "3 "), ("val", "3 ")]


def test_a_click_selects_in_a_resumed_folder(window, dock, folder):
    dock.view.seeds_layer.paint((5, 5), 1)
    dock.view.fill = "cut"
    press(dock.steps.done)
    window.layers.clear()
    open_with_gradient(dock, folder)
    Mouse(window).drag((30, 30))
    assert dock.view.annotations.has("seeds")
    assert dock.view.selected == dock.view.labels()[30, 30] > 0


def test_an_open_polygon_is_finished_when_the_page_or_the_tool_changes(window, dock, folder):
    mouse = Mouse(window)
    for corners, leave, count in (
        ([(2, 2), (2, 12)], lambda: mouse.type("b"), 0),
        ([(2, 2), (2, 12), (12, 2)], lambda: mouse.type("b"), 1),
        ([(20, 20), (20, 35), (35, 20)], lambda: None, 1),
    ):
        mouse.type("g")
        for corner in corners:
            mouse.drag(corner)
        leave()
        assert len(dock.view.objects) == count
    mouse.key(Qt.Key.Key_PageDown, Qt.KeyboardModifier.ShiftModifier)
    assert (dock.steps.position.value, len(dock.view.objects)) == ("2 of 2", 0)
    assert len(ucm.Editor(ucm.load(folder / "a.png.ucm")).objects) == 2


def test_a_folder_keeps_its_ticked_columns(dock, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", smooth_noise((20, 20)))
    open_with_gradient(dock, tmp_path)
    dock.measure.columns.tick("perimeter")
    dock.measure.tick_columns([])  # as in a new window
    open_with_gradient(dock, tmp_path)
    assert dock.measure.columns.chosen == ["touches_edge", "perimeter"]
