import numpy as np
import pytest
from napari.utils.shortcuts import default_shortcuts
from oracles import same_partition
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from windows import LEFT, PLAIN, Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.gui.layers.overlay import OBJECT, SELECTED
from napari_ucm.gui.tools.seeds import GROW_KEY, SHRINK_KEY

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
STRIPES = np.arange(80)[None].repeat(60, 0) // 20 + 1


@pytest.fixture
def view(window, dock):
    """Four stripes, with walls of height 1, 3 and 2 between them."""
    walls = np.zeros(STRIPES.shape)
    walls[:, [20, 40, 60]] = 1, 3, 2
    view = ucm.show(ucm.build(walls, leaves=STRIPES), window)
    settle()
    window.reset_view()
    return view


def stripes_of(layer):
    return np.asarray(layer.data)[30, 10::20].tolist()


def test_dragging_the_slider_moves_the_regions_and_the_boxes(view, dock):
    slider = dock.level.slider.native.findChild(type(dock.level.slider._widget._qwidget))
    view.n_regions = 1
    assert (dock.level.slider.value, dock.level.threshold.value, dock.level.regions.value) == (1000, 3, 1)
    handle = slider.rect().center()
    handle.setX(slider.width() - 8)
    QTest.mousePress(slider, LEFT, pos=handle)
    handle.setX(0)
    QTest.mouseMove(slider, handle)
    assert (view.regions_layer.data.max(), dock.level.regions.value) == (4, 4)
    QTest.mouseRelease(slider, LEFT, pos=handle)
    dock.level.regions.value = 2
    assert (view.threshold, stripes_of(view.regions_layer)) == (2, [1, 1, 2, 2])


def test_the_labelling_follows_during_a_stroke_and_the_undo_keys(window, view, dock):
    mouse = Mouse(window)
    press(dock.toolbar.buttons["seeds"])
    mouse.drag((10, 10), (20, 10))
    mouse.key(Qt.Key.Key_M)
    dock.toolbar.seeds.class_name.value = "<b>x</b>"
    mouse.down((30, 70))
    assert stripes_of(view.regions_layer) == [1, 1, 2, 2]
    mouse.move((30, 30))
    assert stripes_of(view.regions_layer) == [1, 2, 2, 2]
    mouse.up()
    mouse.key(Qt.Key.Key_Z, CONTROL)
    assert stripes_of(view.regions_layer) == [1, 1, 1, 1]
    mouse.key(Qt.Key.Key_Z, CONTROL | SHIFT)
    assert stripes_of(view.regions_layer) == [1, 2, 2, 2]
    assert view.annotations.names == {2: "<b>x</b>"}


def test_hovering_outlines_a_region_that_grows_and_takes_a_label(window, view, dock):
    mouse, view.n_regions = Mouse(window), 4
    dock.view.pointer.tool = "assign"
    dock.toolbar.seeds.number.value = 7
    mouse.move((30, 10))
    assert stripes_of(view.overlay.layer) == [1, 0, 0, 0]
    mouse.shift_wheel(1)
    assert stripes_of(view.overlay.layer) == [1, 1, 0, 0]
    mouse.key(Qt.Key.Key_Period)
    assert stripes_of(view.overlay.layer) == [1, 1, 1, 1]
    mouse.key(Qt.Key.Key_Comma)
    mouse.drag((30, 10))
    assert stripes_of(view.regions_layer) == [7, 7, 0, 0]
    dock.toolbar.seeds.number.value = 8
    mouse.drag((30, 70))  # the growth starts afresh
    assert stripes_of(view.regions_layer) == [7, 7, 0, 8]
    dock.toolbar.seeds.number.value = 0
    mouse.drag((30, 10))
    assert stripes_of(view.regions_layer) == [0, 7, 0, 8]
    taken = {str(binding) for bindings in default_shortcuts.values() for binding in bindings}
    assert "M" in taken
    assert not taken & {GROW_KEY, SHRINK_KEY}


def test_split_merge_and_cut_share_one_history(window, view, dock):
    mouse, view.n_regions, tools = Mouse(window), 2, dock.toolbar.buttons
    states = [np.array(view.regions_layer.data)]
    for tool, path, expected in (
        ("split", [(30, 70)], [1, 1, 2, 3]),
        ("merge", [(30, 30), (30, 40), (30, 50)], [1, 1, 1, 2]),
        ("cut", [(2, 12), (30, 12), (57, 12)], [1, 2, 2, 3]),
    ):
        press(tools[tool])
        mouse.drag(*path)
        assert same_partition(np.array(stripes_of(view.regions_layer)), np.array(expected)), tool
        states.append(np.array(view.regions_layer.data))
    view.n_regions = 1
    assert np.array_equal(view.regions_layer.data, states.pop())
    view.n_regions = 2
    while states:
        mouse.key(Qt.Key.Key_Z, CONTROL)
        assert np.array_equal(view.regions_layer.data, states.pop())


def test_a_deleted_region_is_clear_until_it_is_released(window, view, dock):
    mouse, view.n_regions = Mouse(window), 4
    press(dock.toolbar.buttons["delete"])
    mouse.drag((30, 30))
    assert (stripes_of(view.regions_layer), dock.level.regions.value) == ([1, 0, 2, 3], 3)
    assert view.regions_layer.colormap.map(0)[3] == 0
    view.n_regions = 1
    assert stripes_of(view.regions_layer) == [1, 0, 1, 1]
    press(dock.toolbar.buttons["release"])
    mouse.move((10, 25))
    assert stripes_of(view.overlay.layer) == [0, 1, 0, 0]
    mouse.drag((30, 30))
    assert (view.regions_layer.data == 1).all()
    assert not view.annotations.marks


def test_the_brush_and_the_eraser_change_only_what_they_pass_over(window, view, dock):
    mouse, view.n_regions = Mouse(window), 4
    rows, columns = np.indices(STRIPES.shape)

    def stroke(row, start, stop):
        """The pixels that it surely covers, and those that it may, as the mouse is on whole screen pixels."""
        mouse.drag((row, start), (row, (start + stop) / 2), (row, stop))
        distance = np.hypot(rows - row, columns - columns.clip(start, stop))
        return distance < 2.2, distance < 2.8

    press(dock.toolbar.buttons["brush"])
    dock.toolbar.brush_size.value, states = 5, [view.labels()]
    for tool, modifiers, row, label in (
        ("brush", PLAIN, 10, 1),
        ("brush", SHIFT, 30, 5),
        ("erase", PLAIN, 50, 0),
    ):
        view.pointer.tool, mouse.modifiers = tool, modifiers
        surely, maybe = stroke(row, 10, 50)
        states.append(np.array(view.regions_layer.data))
        assert (states[-1][surely] == label).all()
        assert np.array_equal(states[-1][~maybe], states[-2][~maybe])
    assert view.objects["id"].tolist() == [1, 5]
    view.lock(5)
    stroke(30, 10, 50)
    assert np.array_equal(view.regions_layer.data == 5, states[-1] == 5)
    while view.objects["locked"].any():
        view.undo()
    for state in reversed(states[:-1]):
        mouse.key(Qt.Key.Key_Z, CONTROL)
        assert np.array_equal(view.regions_layer.data, state)


def test_a_click_selects_and_the_status_bar_names_the_region(window, view, dock):
    mouse, view.n_regions = Mouse(window), 4
    assert stripes_of(view.regions_layer) == [1, 4, 2, 3]
    view.classify(2, "liver")
    assert {0, OBJECT} == set(np.asarray(view.overlay.layer.data).flat)
    mouse.drag((30, 30))
    assert view.selected == 4
    assert set(np.nonzero(np.asarray(view.overlay.layer.data) == SELECTED)[1]) == {20, 39}
    mouse.drag((30, 50), (40, 70))  # pans
    assert view.selected == 4
    window.reset_view()
    for point, wanted, unwanted in (((30, 50), "id 2", "id 4"), ((30, 30), "id 4", "liver")):
        mouse.move(point)
        window.mouse_over_canvas = True
        window.update_status_from_cursor()
        assert wanted in str(window.status)
        assert unwanted not in str(window.status)
        assert ("liver" in str(window.status)) == (wanted == "id 2")
    view.delete((30, 30))
    assert view.selected is None
