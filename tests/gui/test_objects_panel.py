"""The class list and the object list, in a real window."""

import imageio.v3 as iio
import numpy as np
import pytest
from oracles import smooth_noise
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QInputDialog
from windows import Mouse, answer, click, click_cell, press, question, settle

import napari_ucm as ucm
from napari_ucm.io.class_list import COLOURS, FILE_NAME, ClassList


@pytest.fixture
def panel(dock, tmp_path):
    for seed, name in enumerate(("a.png", "b.png")):
        iio.imwrite(tmp_path / name, (smooth_noise((40, 40), seed=seed) * 255).astype(np.uint8))
    dock.inputs.detector.value = "gradient"
    dock.steps.open_folder(tmp_path)
    settle()
    dock.tabs.open("Objects")
    for name in ("dog", "car"):
        QTest.keyClicks(dock.objects.new_class.native, name + "\r")
    return dock.objects


def test_objects_are_drawn_reclassified_hidden_locked_and_deleted(window, dock, panel, messages):
    view, mouse = dock.view, Mouse(window)
    press(dock.toolbar.buttons["brush"])
    mouse.drag((5, 5), (5, 15))
    mouse.key(Qt.Key.Key_Return)
    mouse.key(Qt.Key.Key_1)
    mouse.drag((30, 5), (30, 15))
    assert (view.count(), view.objects["class"].tolist()) == (2, ["car", "dog"])
    first, second = view.objects["id"]
    assert np.allclose(view.regions_layer.get_color(second)[:3] * 255, panel.classes.get("dog").rgb)

    click_cell(panel.object_table, 0, 0)
    mouse.key(Qt.Key.Key_1)
    click_cell(panel.object_table, 1, 3)
    click_cell(panel.object_table, 0, 2)
    assert view.objects.values.tolist() == [[first, "dog", False], [second, "dog", True]]
    assert (view.regions_layer.data[5, 10], view.labels()[5, 10]) == (0, first)
    for row in (1, 0):
        click_cell(panel.object_table, row, 0)
        mouse.key(Qt.Key.Key_Delete)
    assert (panel.ids, "locked" in messages[-1]) == ([second], True)


def test_the_list_is_the_folders_and_a_new_name_reaches_every_photo(dock, panel, tmp_path, messages):
    for step in (dock.steps.next, dock.steps.previous):
        dock.view.selected = 1
        panel.class_of.value = "car"
        press(step)
    panel.class_table.rows.setData(panel.class_table.rows.index(2, 0), "van")
    panel.class_table.rows.setData(panel.class_table.rows.index(2, 2), "7")
    settle()
    assert ClassList.of_folder(tmp_path).ids == {"dog": 1, "van": 7}
    assert ucm.Editor(ucm.load(tmp_path / "b.png.ucm")).objects["class"].tolist() == ["van"]
    assert (dock.view.objects["class"].tolist(), dock.view.current_class) == (["van"], "van")

    ClassList.of_folder(tmp_path).added("a colleague's").save(tmp_path / FILE_NAME)
    press(dock.steps.next)
    assert [kind.name for kind in panel.classes] == ["dog", "van", "a colleague's"]
    (tmp_path / FILE_NAME).write_text("{oops")
    QTest.keyClicks(panel.new_class.native, "bus\r")
    assert (FILE_NAME in messages[-1], (tmp_path / FILE_NAME).read_text()) == (True, "{oops")


def test_an_import_is_shown_with_its_classes(dock, panel, tmp_path, monkeypatch):
    ucm.export(tmp_path / "rois.zip", labels := np.eye(40, dtype=int) * 5, names={5: "fence"})
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "rois.zip"), ""))
    press(dock.files.load)
    assert np.array_equal(dock.view.regions_layer.data, labels)
    assert (panel.object_table.rows.index(0, 1).data(), len(ClassList.of_folder(tmp_path))) == ("fence", 3)


def test_keys_work_after_the_first_pick_and_a_page_turn(window, dock, panel, tmp_path):
    mouse = Mouse(window)
    click(dock.toolbar.buttons["pick"])
    mouse.drag((20, 20))
    mouse.type("1")
    assert dock.view.objects["class"].tolist() == ["dog"]
    click(dock.steps.next)  # which is then disabled, and loses the focus
    mouse.type("2")
    assert dock.view.current_class == "car"
    click(dock.level.regions if dock.level.regions.enabled else dock.level.outlines)
    mouse.key(Qt.Key.Key_PageDown, Qt.KeyboardModifier.ShiftModifier)
    assert (dock.steps.folder.index, dock.steps.folder.members[1] in dock.steps.folder.done) == (0, True)
    window.layers.selection.active = dock.view.image_layer
    mouse.key(Qt.Key.Key_Escape)
    mouse.drag((20, 20))
    assert dock.view.selected == dock.view.objects["id"][0]
    mouse.type("2")
    assert dock.view.objects["class"].tolist() == ["car"]
    mouse.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert dock.view.objects["class"].tolist() == ["dog"]

    click_cell(panel.class_table, 2, 0, twice=True)
    mouse.type("bus\r")  # B and S are the keys of tools
    assert (dock.view.objects["class"].tolist(), dock.view.pointer.tool) == (["dog"], None)
    assert ClassList.of_folder(tmp_path).ids == {"dog": 1, "bus": 2}
    click_cell(panel.class_table, 1, 0, twice=True)
    mouse.type("car\r")  # once the name of the other, with which it is not joined
    assert ClassList.of_folder(tmp_path).ids == {"car": 1, "bus": 2}


def test_removing_a_class_asks_what_becomes_of_its_objects(window, dock, panel, tmp_path, monkeypatch):
    def classes():
        other = ucm.Editor(ucm.load(tmp_path / "a.png.ucm"))
        return [each.objects["class"].tolist() for each in (other, dock.view)], other.labels()[2, 2]

    QTest.keyClicks(panel.new_class.native, "cat\r")
    for image in range(2):
        for left, name in ((0, "dog"), (10, "car"), (20, "cat"))[image:]:
            dock.view.polygon([(0, left), (0, left + 8), (8, left + 8), (8, left)], name=name)
        press(dock.steps.next)
    before = classes()
    for name, count, choice, expected in (
        ("dog", "1 object in 1 image", "Cancel", before),
        ("dog", "1 object in 1 image", "Delete them", ([["car", "cat"]] * 2, 0)),
        ("car", "2 objects in 2 images", "Reassign…", ([["cat", "cat"]] * 2, 0)),
    ):
        monkeypatch.setattr(QInputDialog, "getItem", lambda *_, **__: ("cat", True))
        panel.remove_class(name)
        settle()
        assert count in question(window).text()
        answer(window, choice)
        assert classes() == expected
    ucm.export_folder(tmp_path, "yolo", tmp_path / "yolo", regions=False)
    assert {line[0] for line in (tmp_path / "yolo/labels/a.txt").read_text().splitlines()} == {"2"}
    QTest.keyClicks(panel.new_class.native, "ant\rdog\r")
    listed = ClassList.of_folder(tmp_path)
    assert listed.ids == {"dog": 1, "cat": 3, "ant": 4}
    assert [listed.get(name).colour for name in listed.ids] == [COLOURS[0], COLOURS[2], COLOURS[3]]
