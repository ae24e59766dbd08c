"""The Measure tab, driven with the mouse."""

import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPointF, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication
from windows import LEFT, Mouse, press, settle

import napari_ucm as ucm
from napari_ucm.gui.panels.measure.table import RegionTable


def measured(panel):
    QTest.qWait(60)
    settle()
    assert panel.measuring.problem == ""
    return panel.measuring.measured.table


def squares():
    """Nine squares on a background, of side 4 to 12, each as bright as it is wide."""
    labels = np.zeros((60, 60), np.int32)
    for number, (y, x) in enumerate(np.ndindex(3, 3), 1):
        labels[20 * y + 2 :, 20 * x + 2 :][: number + 3, : number + 3] = number
    return labels, (labels + 3.0) * (labels > 0)


def open_tab(dock):
    dock.tabs.open("Measure")
    press(dock.measure.show_table)
    return dock.measure


def click_row(table, row, modifier=Qt.KeyboardModifier.NoModifier):
    table.scrollTo(index := table.rows.index(row, 0))
    QTest.mouseClick(table.viewport(), LEFT, modifier, table.visualRect(index).center())


def click_title(table, name):
    header, place = table.horizontalHeader(), table.rows.titles.index(name)
    point = QPointF(header.sectionViewportPosition(place) + 15, header.height() / 2).toPoint()
    QTest.mouseClick(header.viewport(), LEFT, pos=point)


def drag_end(histogram, end, *values):
    def point(place):
        return histogram.mapFromScene(histogram.getViewBox().mapViewToScene(QPointF(place, 0.3)))

    QTest.mouseMove(histogram.viewport(), start := point(histogram.ends[end].value()))
    QTest.mousePress(histogram.viewport(), LEFT, pos=start)
    for value in values:
        QTest.qWait(30)
        QTest.mouseMove(histogram.viewport(), point(value))
    QTest.qWait(30)
    QTest.mouseRelease(histogram.viewport(), LEFT, pos=point(values[-1]))


def type_range(ranges, low, high):
    for box, text in ((ranges.low, low), (ranges.high, high)):
        box.native.selectAll()
        QTest.keyClick(box.native, Qt.Key.Key_Backspace)
        QTest.keyClicks(box.native, text)
        QTest.keyClick(box.native, Qt.Key.Key_Return)


def test_the_result_is_linked_filtered_coloured_and_exported(window, dock, tmp_path, messages):
    labels, image = squares()
    view = ucm.show(ucm.from_labels(labels, image, detector="gradient", spacing=(2, 2)), window)
    panel = open_tab(dock)
    table, ranges = panel.window.table, panel.ranges
    assert measured(panel)["mean_intensity"].tolist() == list(range(4, 13))

    click_title(table, "area")
    click_title(table, "area")
    click_row(table, 1)
    assert view.selected == 8
    Mouse(window).drag((2 * 23, 2 * 3))
    assert table.chosen == [4]

    drag_end(ranges.histogram, 0, 80, 120, 170)  # of the areas 64, 100, 144, 196...
    assert measured(panel)["index"].tolist() == [4, 5, 6, 7, 8, 9]
    np.testing.assert_array_equal(view.regions_layer.data, labels * (labels > 3))
    assert ranges.status.value == "6 of 9 regions kept"
    view.undo()  # the whole drag
    assert (len(measured(panel)), ranges.ends) == (9, (None, None))

    ranges.column.value = "mean_intensity"
    type_range(ranges, "5", "6")
    assert view.settings.keep == (ucm.Keep("mean_intensity", 5, 6),)
    type_range(ranges, "__import__('os')", "6")
    assert "two numbers" in messages[-1]
    ranges.colour.value = True
    measured(panel)
    shades = np.asarray(panel.ranges.colours.layer.data)
    assert [shades[labels == label].max() for label in (1, 2, 3)] == [0, 1, 254]

    panel.export("table", tmp_path / "a.csv")
    settle()
    assert pd.read_csv(tmp_path / "a.csv")["area"].tolist() == [100, 144]
    press(ranges.filters[0][1])
    assert view.settings.keep == ()

    other = window.add_image(10 * image, name="GFP", scale=(2, 2))
    panel.images.tick(other)
    assert measured(panel)["mean_intensity_GFP"].tolist() == list(range(40, 130, 10))
    ranges.column.value = "mean_intensity_GFP"
    measured(panel)
    type_range(ranges, "", "55")
    press(ranges.delete)
    assert measured(panel)["index"].tolist() == [1, 2]

    window.layers.clear()
    QTest.qWait(60)
    assert (panel.measuring.measured, table.rows.rowCount(), len(window.layers)) == (None, 0, 0)


def test_any_labels_layer_is_measured_frame_by_frame(window, dock, tmp_path):
    labels, image = squares()
    movie = np.stack([labels, labels * (labels > 7)])
    placed = {"axis_labels": list("TYX"), "scale": (1, 0.5, 0.5), "units": ("s", "µm", "µm")}
    stain = window.add_image(np.stack([image, 2 * image]), name="<b>GFP", **placed)
    halves = window.add_labels(1 + np.indices(movie.shape)[2] // 40, **placed)
    layer = window.add_labels(movie, **placed)
    panel = open_tab(dock)
    panel.subject.value, panel.within.value = layer, halves
    window.dims.set_point(0, 1)
    assert "mean_intensity_<b>GFP" not in measured(panel)
    panel.images.tick(stain)
    columns = ["index", "t", "area", "mean_intensity_<b>GFP", "parent", "unit"]
    assert measured(panel)[columns].to_numpy().tolist() == [
        [8, 1, 30.25, 22, 1, "µm"],
        [9, 1, 36, 24, 2, "µm"],
    ]

    Mouse(window).drag((22, 22))
    assert panel.window.table.chosen == [9]
    click_row(panel.window.table, 0)
    assert layer.selected_label == 8
    layer.paint((1, 10, 10), 77)
    assert measured(panel)["index"].tolist() == [8, 9, 77]
    type_range(panel.ranges, "31", "")
    press(panel.ranges.delete)
    assert np.unique(layer.data[1]).tolist() == [0, 9]
    panel.export("table", tmp_path / "a.csv")
    settle()
    assert pd.read_csv(tmp_path / "a.csv")["t"].tolist() == [0] * 9 + [1]

    panel.images.tick(window.add_image(np.zeros((2, 9, 9)), name="small"))
    QTest.qWait(60)
    assert "(2, 9, 9)" in panel.ranges.status.value


def test_the_3d_view_picks_merges_and_deletes_what_is_seen(window, dock, tmp_path):
    labels = np.zeros((20, 30, 30), np.int32)
    labels[2:8, 4:26, 4:14], labels[12:18, 4:26, 4:14], labels[12:18, 4:26, 16:26] = 1, 2, 3
    view = ucm.show(ucm.from_labels(labels, spacing=(2, 1, 1)), window)
    panel = open_tab(dock)
    window.dims.ndisplay = 3
    settle()
    mouse = Mouse(window)
    front, back = (1, 2) if window.scene.camera.view_direction[0] > 0 else (2, 1)
    mouse.drag((15, 9))
    assert view.selected == front
    assert measured(panel)["index"].tolist() == [1, 2, 3]
    assert panel.window.table.chosen == [front]

    normal = (1 if back == 2 else -1, 0, 0)
    view.regions_layer.experimental_clipping_planes = [{"position": (20, 0, 0), "normal": normal}]
    mouse.drag((15, 9))
    assert view.selected == back
    view.regions_layer.experimental_clipping_planes = []

    view.pointer.tool = "delete"
    mouse.drag((15, 9))
    view.pointer.tool = "merge"
    mouse.drag((15, 9))
    mouse.drag((15, 20))
    view.pointer.tool = None
    np.testing.assert_array_equal(view.labels() > 0, np.isin(labels, [back, 3]))
    assert measured(panel)["volume"].tolist() == [2 * 2 * 6 * 22 * 10]

    panel.add_surfaces()
    settle()
    np.testing.assert_allclose(window.layers[-1].extent.world[:, 1:], [[3.5, 3.5], [25.5, 25.5]], atol=0.3)
    panel.export("meshes", tmp_path / "a.obj")
    settle()
    assert (tmp_path / "a.obj").read_text().count("o region_") == 1


@pytest.mark.parametrize("column", ["area", "class", "touches_edge"])
def test_the_table_sorts_and_keeps_its_selection(qtbot, column):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"index": 3 * np.arange(1, 2001), "area": random.integers(0, 50, 2000) * 1.0})
    frame["class"], frame["touches_edge"] = random.choice(["=1+1", "b"], 2000), random.random(2000) < 0.5
    frame.loc[5, "area"] = np.nan
    qtbot.addWidget(table := RegionTable())
    table.show_table(frame)
    table.choose([9, 12])
    table.sortByColumn(list(frame).index(column), Qt.SortOrder.DescendingOrder)
    expected = frame.sort_values(column, ascending=False, kind="stable")["index"].tolist()
    assert table.ids[table.order].tolist() == expected
    assert {expected[index.row()] for index in table.selectionModel().selectedRows()} == {9, 12}
    table.selectAll()
    QTest.keyClick(table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert "\t'=1+1\t" in QApplication.clipboard().text()
    assert len(table.chosen) == 2000


def test_a_typed_column_is_coloured_and_filtered_by(window, dock, messages):
    labels, image = squares()
    view = ucm.show(ucm.from_labels(labels, image, detector="gradient"), window)
    panel = open_tab(dock)
    measured(panel)

    def enter(text):
        QTest.keyClicks(panel.formula.native, text)
        QTest.keyClick(panel.formula.native, Qt.Key.Key_Return)

    QTest.keyClicks(panel.formula.native, "cube = area * mean_i")
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        QTest.keyClick(panel.formula.completer.popup(), key)
    assert panel.formula.value == "cube = area * mean_intensity"
    enter("")
    assert measured(panel)["cube"].tolist() == [side**3 for side in range(4, 13)]
    assert panel.ranges.column.value == "cube"
    assert panel.window.table.rows.titles[:3] == ["index", "cube", "pixels"]
    type_range(panel.ranges, "125", "216")
    panel.ranges.colour.value = True
    assert measured(panel)["index"].tolist() == [2, 3]
    assert view.settings.columns == ("cube = area * mean_intensity",)
    assert np.asarray(panel.ranges.colours.layer.data)[labels == 3].max() == 254

    panel.images.tick(window.add_image(10 * image, name="GFP"))
    measured(panel)
    enter("ratio = mean_intensity_GFP / mean_intensity")
    assert measured(panel)["ratio"].tolist() == [10, 10]
    for _ in range(2):
        press(panel.formulas[0][1])
        table = measured(panel)
    assert (len(table), {"cube", "ratio"} & set(table)) == (9, set())
    enter("bad = aera")
    assert "Did you mean area" in messages[-1]


def test_meshes_are_of_all_regions_unless_the_box_is_ticked(window, dock, tmp_path):
    labels = np.zeros((12, 20, 30), np.int32)
    labels[3:9, 4:16, 4:14], labels[3:9, 4:16, 16:26] = 1, 2
    view = ucm.show(
        ucm.from_labels(labels),
        window,
        image=window.add_image(np.zeros(labels.shape), blending="translucent"),
    )
    panel = open_tab(dock)
    measured(panel)
    view.selected = 2
    for is_ticked, count in ((False, 2), (True, 1)):
        panel.only_selected.value = is_ticked
        panel.export("meshes", tmp_path / "a.obj")
        panel.add_surfaces()
        settle()
        assert (tmp_path / "a.obj").read_text().count("o region_") == count
        assert len(np.unique(window.layers[-1].vertex_values)) == count
    assert [layer for layer in window.layers if layer.visible] == [view.image_layer, window.layers[-1]]
    window.dims.ndisplay = 2
    assert (view.regions_layer.visible, window.layers[-1].visible) == (True, False)
    view.selected = None
    with pytest.raises(ValueError, match="No row is selected"):
        panel.add_surfaces()

    window.dims.ndisplay = 3  # the cells lie inside a black image
    settle()
    picture = window.screenshot(canvas_only=True, flash=False)[..., :3]
    assert np.mean(np.ptp(picture, axis=-1) > 20) > 0.1


def test_ticked_columns_are_saved_with_the_work(window, dock, tmp_path):
    view = ucm.show(ucm.from_labels(squares()[0]), window)
    panel = open_tab(dock)
    panel.columns.tick("perimeter")
    view.save(tmp_path / "a.ucm")
    panel.columns.tick("perimeter", False)
    view.close()
    ucm.show(ucm.load(tmp_path / "a.ucm"), window)
    assert panel.columns.chosen == ["touches_edge", "perimeter"]
    panel.export("table", tmp_path / "a.csv")
    settle()
    assert "perimeter" in pd.read_csv(tmp_path / "a.csv")
