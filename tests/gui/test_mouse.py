import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from napari.utils.shortcuts import default_shortcuts
from oracles import same_partition
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from scipy import ndimage
from windows import LEFT, PLAIN, Mouse, click, click_tab, press, settle

import napari_ucm as ucm
from napari_ucm.gui.layers.results import OBJECT, SELECTED
from napari_ucm.gui.tools.seeds import GROW_KEY, SHRINK_KEY
from napari_ucm.gui.work.classes import classes_of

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
        view.pointer.tool, mouse.modifiers, view.selected = tool, modifiers, None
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


def checked_tools(dock):
    buttons = dock.toolbar.buttons.items()
    return [
        name
        for name, each in buttons
        if each.native.isChecked() and not each.native.visibleRegion().isEmpty()
    ]


def test_each_tool_has_a_key_and_stays_in_view(window, view, dock):
    mouse, view.n_regions = Mouse(window), 4
    window.window.resize(1280, 720)
    click(dock.setup.header)
    click(dock.inputs.more.header)  # more than the dock has room for
    for name in ("split", "merge", "cut", "release", "brush", "erase", "polygon", "seeds", "delete"):
        mouse.type(dock.toolbar.buttons[name].tooltip.partition("(")[2][0].lower())
        assert checked_tools(dock) == [name]
    click_tab(dock, "Measure")
    assert checked_tools(dock) == ["delete"]
    mouse.key(Qt.Key.Key_Escape)
    mouse.drag((30, 30))
    assert (checked_tools(dock), view.selected, view.n_regions) == ([None], 4, 4)

    click(dock.setup.header)
    click(dock.toolbar.buttons["seeds"])
    window.layers.selection.active = view.regions_layer
    mouse.drag((10, 10), (20, 10))
    assert view.fill == "seeds"
    dock.level.fill.value = "cut"
    mouse.drag((30, 50))
    assert (checked_tools(dock), view.selected) == ([None], 2)

    click(dock.toolbar.buttons["delete"])
    dock.native.parent().hide()
    mouse.drag((30, 70))
    dock.native.parent().show()
    settle()
    own = window.add_labels(np.zeros(STRIPES.shape, np.uint8))
    mouse.type("=d")  # napari's key for the next label, and one of ours
    own.mode = "paint"
    mouse.drag((30, 70))
    assert (checked_tools(dock), own.data[30, 70], view.n_regions) == ([None], 2, 4)


def test_strokes_and_keys_act_on_the_object_that_was_last_made_or_clicked(window, view, dock):
    mouse, view.fill = Mouse(window), "nothing"
    view.paint(STRIPES == 2, 2)
    view.paint(STRIPES == 3, 3)
    before = view.labels()
    mouse.drag((30, 30))
    mouse.type("b")
    dock.toolbar.brush_size.value = 5
    mouse.drag((10, 5), (10, 12))
    assert view.selected == view.labels()[10, 8] not in (0, 2, 3)
    mouse.key(Qt.Key.Key_Delete)
    assert np.array_equal(view.labels(), before)

    for start in (8, 50):  # from empty ground, and from a neighbour
        view.selected = 2
        mouse.drag((30, start), (30, (start + 30) / 2 + 2), (30, 30))
        assert (view.labels()[30, start], view.objects["id"].tolist()) == (2, [2, 3])
        mouse.key(Qt.Key.Key_Z, CONTROL)
        assert np.array_equal(view.labels(), before)
    mouse.type("e")
    mouse.drag((45, 50), (45, 45), (45, 30))
    assert (view.labels()[45, 30:40].any(), np.array_equal(view.labels() == 3, before == 3)) == (False, True)

    mouse.key(Qt.Key.Key_Escape), mouse.key(Qt.Key.Key_Escape), mouse.type("b")
    for start, stop in ((35, 44), (50, 35)):  # two neighbours are mended in turn
        mouse.drag((start // 3, start), (start // 3, stop))
        assert view.labels()[start // 3, stop] == before[0, start]


def test_a_polygon_is_drawn_mended_added_and_cut(window, view, dock):
    def draw(*corners):
        for corner in corners:
            mouse.drag(corner)

    mouse, view.fill, view.current_class = Mouse(window), "nothing", "sign"
    expected = np.zeros(STRIPES.shape, bool)
    mouse.type("g")
    draw((9.5, 9.5), (9.5, 39.5), (50, 70), (29.5, 9.5), (55, 3))
    mouse.key(Qt.Key.Key_Backspace)
    mouse.drag((50, 70), (40, 50), (29.5, 39.5))
    assert not view.labels().any()
    mouse.key(Qt.Key.Key_Return)
    expected[10:30, 10:40] = True
    assert np.array_equal(view.labels(), expected * view.selected)
    for mode, (top, bottom, left, right) in (("add", (25, 50, 30, 60)), ("cut", (5, 15, 5, 20))):
        click(dock.toolbar.polygon.buttons[mode])
        draw(*np.array([(top, left), (top, right), (bottom, right), (bottom, left), (top, left)]) - 0.5)
        expected[top:bottom, left:right] = mode == "add"
        assert np.array_equal(view.labels(), expected * view.selected)
    assert view.objects["class"].tolist() == ["sign"]

    click(dock.toolbar.polygon.buttons["new"])
    first = view.selected
    draw((12, 22), (12, 38), (28, 30))
    mouse.key(Qt.Key.Key_Return)
    for key, shown in (("h", first), ("f", view.selected)):
        mouse.type(key)
        assert view.labels()[16, 30] == shown
    draw((1, 1), (1, 20), (5, 5))
    mouse.key(Qt.Key.Key_Escape)
    mouse.key(Qt.Key.Key_Return)
    assert (checked_tools(dock), len(view.objects)) == (["polygon"], 2)


def test_a_truth_that_napari_opens_as_an_image_is_scored(window, view, dock, tmp_path):
    truth, view.n_regions = np.minimum(STRIPES, 3) * (STRIPES != 1), 4
    truth[:10, :10] = 9
    view.delete((30, 10))
    view.split_along([(-1, 70), (60, 70)])
    tifffile.imwrite(tmp_path / "truth.tif", truth.astype(np.uint16))
    iio.imwrite(tmp_path / "truth in colour.png", (truth[..., None] * [20, 0, 9]).astype(np.uint8))
    click_tab(dock, "Scores")
    for name in ("truth.tif", "truth in colour.png"):
        (layer,) = window.open(tmp_path / name, plugin="napari")
        settle(lambda: dock.scores.busy)
        dock.scores.ignore_zero.value = False
        settle(lambda: dock.scores.busy)
        assert (type(layer).__name__, dock.scores.truth.chosen) == ("Image", [layer])
        assert [each.text for each in dock.scores.objects.values()] == ["2 matched", "2 false", "1 missed"]
        assert dock.scores.table.text_of("regions") == str(dock.level.regions.value) == "4"
    for kind, columns in (("missed", [5]), ("false", [75, 65, 75])):
        for column in columns:
            click(dock.scores.objects[kind])
            framed = np.isin(view.overlay.layer.data, (1, 2))
            lit = np.nonzero(ndimage.binary_opening(framed, np.ones((3, 3))))[1]  # without the thin frame
            assert abs(lit.mean() - column) <= 1
            assert lit.min() <= window.scene.camera.center[-1] <= lit.max()
    dock.toolbar.seeds.source.value = window.layers["truth"]
    assert np.array_equal(view.seeds_layer.data, truth)


def test_nuclei_are_corrected_with_the_same_tools(window, dock, tmp_path):
    walls, nuclei = np.zeros(STRIPES.shape), np.zeros(STRIPES.shape, int)
    walls[:, 20::20], nuclei[20:30, 5:15], nuclei[20:30, 25:35] = 1, 1, 2
    view, mouse = (
        ucm.show(ucm.build(ucm.Contours(walls, leaves=STRIPES, nuclei=nuclei)), window),
        Mouse(window),
    )
    view.n_regions = 4
    view.filter([ucm.Keep("nucleus_area", high=150)])
    cells = view.labels()
    click(dock.toolbar.target.buttons[True])
    mouse.type("d")
    mouse.drag((50, 30))
    mouse.type("g")
    for corner in ((9.5, 44.5), (9.5, 54.5), (14.5, 54.5), (14.5, 44.5), (9.5, 44.5)):
        mouse.drag(corner)
    mouse.type("e")
    dock.toolbar.brush_size.value = 1
    mouse.drag((20, 2), (20, 18))
    nuclei[20], nuclei[:, 25:35], nuclei[10:15, 45:55] = 0, 0, 3
    assert np.array_equal(view.labels(), cells)
    assert np.array_equal(window.layers["nuclei"].data, cells * (nuclei > 0))
    view.save(tmp_path / "work.ucm")
    table = ucm.region_table(ucm.load(tmp_path / "work.ucm")).set_index("index")
    assert table["nucleus_area"][cells[0, 10::20]].tolist() == [90, 0, 50, 0]
    view.paint_nuclei(STRIPES == 4)
    assert view.n_regions == 3  # the filter has seen it
    mouse.key(Qt.Key.Key_Z, CONTROL)
    assert view.n_regions == 4
    view.pointer.tool = None
    mouse.drag((25, 10))
    mouse.key(Qt.Key.Key_Delete)
    assert np.array_equal(view.labels(), cells)
    assert np.array_equal(window.layers["nuclei"].data, cells * (nuclei > 1))


def test_the_brush_can_be_seen_and_sized_on_a_wide_photo(window, dock):
    view, mouse = ucm.show(ucm.build(np.zeros((120, 4000))), window), Mouse(window)
    settle()
    window.reset_view()
    mouse.type("b]")
    mouse.move((60, 2000))
    width = np.asarray(view.overlay.layer.data).any(axis=0).sum()
    assert abs(width - dock.toolbar.brush_size.value) <= 1
    assert dock.toolbar.brush_size.visible
    assert width * window.scene.camera.zoom > 10


def test_one_click_drops_the_cells_at_the_edge(window, dock):
    cells = np.zeros((40, 60), int)
    cells[:10, :10], cells[15:25, 20:30] = 1, 2
    view = ucm.show(ucm.from_labels(cells), window)
    click(dock.doubts.drop_edge, QPoint(8, 8))
    assert np.array_equal(view.regions_layer.data, cells * (cells == 2))
    Mouse(window).key(Qt.Key.Key_Z, CONTROL)
    assert (np.array_equal(view.regions_layer.data, cells), dock.doubts.drop_edge.value) == (True, False)


def test_a_mask_that_napari_opens_as_an_image_can_be_chosen(window, dock, tmp_path):
    window.add_image(np.random.default_rng(0).random(STRIPES.shape))
    iio.imwrite(tmp_path / "mask.png", np.uint8(255 * (STRIPES > 2)))
    (dock.inputs.mask.value,) = window.open(tmp_path / "mask.png", plugin="napari")
    click(dock.inputs.shows.buttons["contour-map"])
    click(dock.inputs.run)
    assert np.array_equal(dock.view.labels() > 0, STRIPES > 2)


def test_delete_takes_only_the_nucleus_that_is_clicked(window, dock, messages):
    nuclei = np.zeros(STRIPES.shape, int)
    nuclei[5:15, 5:15] = nuclei[25:35, 5:15] = 1
    view = ucm.show(ucm.build(ucm.Contours(np.zeros(STRIPES.shape), leaves=STRIPES, nuclei=nuclei)), window)
    click(dock.toolbar.target.buttons[True])
    (mouse := Mouse(window)).type("d")
    mouse.drag((20, 10))
    assert "has 2 nuclei" in messages[-1]
    mouse.drag((30, 10))
    nuclei[25:] = 0
    assert np.array_equal(window.layers["nuclei"].data, view.labels() * nuclei)


def test_keys_while_a_polygon_is_drawn_leave_the_selected_object_alone(window, view, dock):
    mouse, view.fill = Mouse(window), "nothing"
    classes_of(view).change(lambda classes: classes.added("cup"))
    view.paint(STRIPES == 4, 7)
    view.selected = 7
    mouse.type("g")
    mouse.drag((5, 5))
    for _ in range(2):
        mouse.key(Qt.Key.Key_Backspace)
    for corner in ((5, 5), (5, 40), (40, 40)):
        mouse.drag(corner)
    mouse.type("1")
    mouse.key(Qt.Key.Key_Return)
    assert {id: each.name for id, each in view.result.objects.items()} == {7: "", view.selected: "cup"}
