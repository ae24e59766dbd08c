"""The class list and the object list, in a real window."""

import imageio.v3 as iio
import numpy as np
import pytest
from oracles import smooth_noise
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from windows import LEFT, Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.io.class_list import FILE_NAME, ClassList


@pytest.fixture
def panel(dock, tmp_path):
    for seed, name in enumerate(("a.png", "b.png")):
        iio.imwrite(tmp_path / name, (smooth_noise((40, 40), seed=seed) * 255).astype(np.uint8))
    dock.inputs.detector.value = "gradient"
    dock.files.open_folder(tmp_path)
    settle()
    dock.tabs.open("Objects")
    for name in ("dog", "car"):
        QTest.keyClicks(dock.objects.new_class.native, name + "\r")
    return dock.objects


def click(table, row, column):
    """At the left of the cell, where a tick box is."""
    cell = table.visualRect(table.model().index(row, column))
    QTest.mouseClick(table.viewport(), LEFT, pos=QPoint(cell.left() + 9, cell.center().y()))
    settle()


def test_objects_are_drawn_reclassified_hidden_locked_and_deleted(window, dock, panel, messages):
    view, mouse = dock.view, Mouse(window)
    press(dock.toolbar.buttons["brush"])
    mouse.drag((5, 5), (5, 15))
    mouse.key(Qt.Key.Key_Return)
    mouse.key(Qt.Key.Key_1)
    mouse.drag((30, 5), (30, 15))
    assert (view.count(), view.objects["class"].tolist()) == (2, ["car", "dog"])
    first, second = view.objects["id"]
    assert np.allclose(view.regions_layer.get_color(second)[:3] * 255, panel.classes.classes.get("dog").rgb)

    click(panel.object_table, 0, 0)
    mouse.key(Qt.Key.Key_1)
    click(panel.object_table, 1, 3)
    click(panel.object_table, 0, 2)
    assert view.objects.values.tolist() == [[first, "dog", False], [second, "dog", True]]
    assert (view.regions_layer.data[5, 10], view.labels()[5, 10]) == (0, first)
    for row in (1, 0):
        click(panel.object_table, row, 0)
        mouse.key(Qt.Key.Key_Delete)
    assert (panel.objects.ids.tolist(), "locked" in messages[-1]) == ([second], True)


def test_the_list_is_the_folders_and_a_new_name_reaches_every_photo(dock, panel, tmp_path, messages):
    for step in (dock.files.steps.next, dock.files.steps.previous):
        dock.view.selected = 1
        click(panel.class_table, 2, 0)
        press(step)
    panel.classes.setData(panel.classes.index(2, 0), "van")
    panel.classes.setData(panel.classes.index(2, 2), "7")
    settle()
    assert ClassList.of_folder(tmp_path).ids == {"van": 7, "dog": 8}
    assert ucm.Editor(ucm.load(tmp_path / "b.png.ucm")).objects["class"].tolist() == ["van"]
    assert (dock.view.objects["class"].tolist(), dock.view.current_class) == (["van"], "van")

    ClassList.of_folder(tmp_path).added("a colleague's").save(tmp_path / FILE_NAME)
    press(dock.files.steps.next)
    assert [kind.name for kind in panel.classes.classes] == ["dog", "van", "a colleague's"]
    (tmp_path / FILE_NAME).write_text("{oops")
    QTest.keyClicks(panel.new_class.native, "bus\r")
    assert (FILE_NAME in messages[-1], (tmp_path / FILE_NAME).read_text()) == (True, "{oops")


def test_an_import_is_shown_with_its_classes(dock, panel, tmp_path, monkeypatch):
    ucm.export(tmp_path / "rois.zip", labels := np.eye(40, dtype=int) * 5, names={5: "fence"})
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "rois.zip"), ""))
    press(dock.files.work.load)
    assert np.array_equal(dock.view.regions_layer.data, labels)
    assert (panel.objects.index(0, 1).data(), len(ClassList.of_folder(tmp_path))) == ("fence", 3)
