"""What a newcomer meets in the first few minutes."""

import subprocess
import sys

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
from napari.utils.notifications import show_info
from oracles import smooth_noise
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDialog, QFileDialog, QScrollArea
from windows import Mouse, click, finish_deleting, press, settle

import napari_ucm as ucm
from napari_ucm.gui.launch import open_viewer
from napari_ucm.gui.layers.colours import colour_of, label_colours
from napari_ucm.gui.layers.images import channel_colours
from napari_ucm.gui.private import SparseColormap

MAP = smooth_noise((50, 60))


def test_cells_are_one_click_away_in_a_dock_that_fits(window, dock):
    image, truth = ucm.generate_tissue((120, 120))
    window.add_image(image)
    assert not dock.level.visible
    press(dock.inputs.run)
    assert ucm.compare(dock.view.regions_layer.data, truth).covering > 0.85
    assert dock.level.visible
    scrolls = [scroll for scroll in dock.native.findChildren(QScrollArea) if scroll.isVisible()]
    assert [scroll.verticalScrollBar().maximum() for scroll in scrolls] == [0, 0]
    press(dock.level.more.header)
    for box, longest in ((dock.level.regions, "1000000"), (dock.level.threshold, "0.7200 ")):
        assert box.native.lineEdit().width() > box.native.fontMetrics().horizontalAdvance(longest)
    assert not dock.inputs.visible
    press(dock.setup.header)
    assert not dock.inputs.mask.visible
    press(dock.inputs.more.header)
    assert dock.inputs.mask.visible


def test_naparis_polygon_tool_paints_seeds(window, dock):
    view, mouse = ucm.show(ucm.build(MAP), window), Mouse(window)
    press(dock.toolbar.buttons["seeds"])
    view.seeds_layer.mode = "polygon"
    for corner in ((10, 10), (10, 40), (40, 25)):
        mouse.drag(corner)
    mouse.key(Qt.Key.Key_Return)
    assert (view.seeds_layer.data[20, 25], view.seeds_layer.data[35, 5]) == (1, 0)


def test_m_takes_a_new_label_after_naming_one_and_while_clicking(window, dock):
    view, mouse = ucm.show(ucm.build(MAP), window), Mouse(window)
    press(dock.toolbar.buttons["seeds"])
    view.seeds_layer.paint((5, 5), 1)
    name = dock.toolbar.seeds.class_name.native
    name.setFocus()
    QTest.keyClicks(name, "cat")
    QTest.keyClick(name, Qt.Key.Key_Return)
    QTest.keyClick(name.window().focusWidget(), Qt.Key.Key_M)
    assert (view.annotations.names, view.seeding.label) == ({1: "cat"}, 2)
    dock.view.pointer.tool = "assign"
    view.assign((40, 40), 2)
    mouse.key(Qt.Key.Key_M)
    assert view.seeding.label == 3


def test_one_choice_says_what_fills_the_one_layer(window, dock):
    view = ucm.show(tree := ucm.build(MAP), window)
    press(dock.toolbar.buttons["seeds"])
    assert (dock.level.fill.value, dock.level.slider.enabled) == ("cut", True)
    Mouse(window).drag((5, 5), (9, 9))
    assert (dock.level.fill.value, dock.level.slider.enabled) == ("seeds", False)
    assert (view.regions_layer.data == 1).all()
    QTest.keyClick(dock.level.fill.native, Qt.Key.Key_Down)
    assert (view.fill, view.regions_layer.data.any(), dock.level.regions.value) == ("nothing", False, 0)
    QTest.keyClick(dock.level.fill.native, Qt.Key.Key_Home)
    assert np.array_equal(view.regions_layer.data, tree.cut())
    assert (view.seeds_layer.visible, dock.toolbar.buttons["seeds"].native.isChecked()) == (False, False)
    assert [layer.name for layer in window.layers] == ["UCM", "regions", "seeds"]


def test_the_layer_list_shows_the_labelling_once_the_brush_rests(model, qtbot):
    view = ucm.show(ucm.build(MAP), model)
    view.seeds_layer.paint((5, 5), 1)
    qtbot.waitUntil(lambda: bool(view.regions_layer.thumbnail[..., :3].any()), timeout=100_000)


def test_the_tools_need_none_of_naparis_kernels(model):
    view = ucm.show(ucm.build(MAP), model)
    view.pointer.tool = "assign"
    assert isinstance(view.seeds_layer.colormap, SparseColormap)
    assert not isinstance(view.overlay.layer.colormap, DirectLabelColormap)
    assert view.overlay.layer.colormap.map(np.arange(3, dtype=np.uint8))[:, 3].tolist() == [0, 0.25, 1]


@pytest.mark.parametrize("only_selected", [False, True])
def test_seeds_get_the_colours_that_napari_would_give(only_selected):
    labels = np.array([[0, 1, 2, 1021], [1022, 1023, 70_000, 2**32 - 1]], np.uint32)
    options = {"colors": label_colours(), "selection": 1023, "use_selection": only_selected}
    ours, naparis = SparseColormap(**options), CyclicLabelColormap(**options)
    assert np.array_equal(ours._data_to_texture(labels), naparis._data_to_texture(labels))
    assert ours._data_to_texture(labels[1, 1]) == naparis._data_to_texture(labels[1, 1])
    assert np.allclose(colour_of(1023), naparis.map(1023))


def test_learning_takes_the_users_labels_over_a_result(window, dock):
    ucm.show(ucm.build(MAP), window)
    drawn = window.add_labels(np.ones(MAP.shape, np.uint8))
    assert dock.learn.truth.value is drawn


def test_files_are_suggested_beside_the_image_with_their_suffix(window, dock, tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    iio.imwrite(tmp_path / "images/day 1.5.png", (MAP * 255).astype(np.uint8))
    window.open(tmp_path / "images/day 1.5.png")
    dock.inputs.detector.value = "gradient"
    press(dock.inputs.run)
    monkeypatch.setattr(QFileDialog, "exec", lambda _: True)
    press(dock.files.save)
    press(dock.files.export)
    assert sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")) == [
        "images/day 1.5.png",
        "images/day 1.5.ucm",
        "images_export/day 1.5 labels.tif",
    ]


def test_a_script_may_end_with_its_window_open():
    script = "import numpy as np, napari_ucm as ucm; view = ucm.show(ucm.build(np.eye(9)))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=500)
    assert run.returncode == 0, run.stderr
    assert "Traceback" not in run.stderr


def test_channels_open_together_in_the_colours_of_their_dyes(window, dock, tmp_path):
    def shown():
        images = [layer for layer in window.layers if layer.visible and hasattr(layer, "rgb")]
        return [(layer.name, layer.colormap.name, int(layer.data[0, 0])) for layer in images]

    for name, dyes in (("a", ["DAPI", "GFP"]), ("b", ["GFP", "DAPI"])):
        pixels = np.random.default_rng(0).integers(99, size=(2, 24, 24), dtype=np.uint16)
        pixels[:, 0, 0] = ord(name), 1
        tifffile.imwrite(
            tmp_path / f"{name}.ome.tif", pixels, metadata={"axes": "CYX", "Channel": {"Name": dyes}}
        )
    window.open(tmp_path / "a.ome.tif", plugin="napari-ucm")
    assert shown() == [("a.ome DAPI", "blue", 97), ("a.ome GFP", "green", 1)]
    dock.inputs.detector.value, dock.inputs.channel.value = "gradient", None
    dock.steps.open_folder(tmp_path)
    for step, expected in ((1, [("b.ome GFP", "green", 98), ("b.ome DAPI", "blue", 1)]), (-1, shown())):
        settle()
        dock.steps.folder.step(step)
        settle()
        assert [(name.removesuffix(" [1]"), *rest) for name, *rest in shown()] == expected
    assert channel_colours(["x", "EGFP", "AF488", "Cy5"], ["#ffffff"] * 4) == [
        "cyan",
        "green",
        "yellow",
        "magenta",
    ]
    assert channel_colours(["DAPI", "GFP"], ["#ff0000", "#123456"]) == ["red", "#123456"]


@pytest.mark.parametrize("kind", [np.uint16, np.int32])
def test_labels_are_the_masks_beside_an_image_whatever_napari_made_of_the_two(window, dock, tmp_path, kind):
    image, masks = ucm.generate_tissue((64, 64))
    tifffile.imwrite(tmp_path / "a.tif", np.random.default_rng(0).poisson(200.0 * image).astype(kind))
    tifffile.imwrite(tmp_path / "a_cp_masks.tif", masks.astype(np.uint16))
    window.open([tmp_path / "a.tif", tmp_path / "a_cp_masks.tif"], plugin="napari")
    click(dock.inputs.shows.buttons["labels"])
    click(dock.inputs.run)
    assert np.array_equal(dock.view.labels(), masks)


def test_the_plots_axes_can_be_read_in_both_themes(window, dock):
    for theme in ("light", "dark"):
        window.theme = theme
        dock.tabs.open("Measure")
        settle()
        ink = dock.measure.ranges.histogram.getAxis("bottom").textPen().color()
        assert (ink.lightness() < 100, ink.lightness() > 200) == (theme == "light", theme == "dark")


def test_segment_stays_in_view_and_in_its_place_on_a_small_screen(window, dock):
    window.window.resize(1280, 700)
    window.add_image(smooth_noise((6, 30, 30)), name="a stack of an ovule from the third of May")
    run, places = dock.inputs.run.native, set()
    for step in (
        dock.inputs.shows.buttons["cells"],
        dock.inputs.more.header,
        dock.inputs.shows.buttons["photo"],
    ):
        press(step)
        assert run.visibleRegion().boundingRect() == run.rect()
        places.add(run.mapTo(dock.native, run.rect().center()).y())
    assert len(places) == 1
    dock.inputs.voxel_size.sizes.value = "0.25 0.1625 0.1625"
    dock.inputs.voxel_size.unit.value, dock.inputs.detector.value = "µm", "gradient"
    sizes, title = dock.inputs.voxel_size.sizes.native, dock.setup.header.native
    assert sizes.width() > sizes.fontMetrics().horizontalAdvance(sizes.text()) + 8
    press(dock.inputs.run)
    assert title.text().endswith("0.25 × 0.1625 µm")
    assert title.width() >= title.sizeHint().width()


@pytest.mark.parametrize("is_segmented", [False, True])
def test_a_voxel_size_and_a_unit_leave_the_picture_as_it_is(window, dock, is_segmented):
    def picture():
        settle()
        return window.screenshot(canvas_only=True, flash=False).astype(int)

    window.add_image(smooth_noise((12, 40, 40)))
    if is_segmented:
        dock.use_settings(ucm.Settings("gradient"))
        settle()
    window.dims.set_point(0, 3)
    window.scene.camera.center, window.scene.camera.zoom = (15, 25), 20
    before, control = picture(), dock.inputs.voxel_size
    for sizes, unit in (("0.25 0.125 0.125", "pixel"), ("0.25 0.125 0.125", "µm"), ("250 125 125", "nm")):
        control.sizes.value, control.unit.value = sizes, unit
        control.apply()
        assert window.dims.current_step[0] == 3
        assert np.abs(picture() - before).mean() < 1


def test_a_long_message_is_unfolded(window, dock, qtbot):
    show_info("There is no such column, and the point comes at the end. " * 3)
    (box,) = [box for box in window.window._qt_window.findChildren(QDialog) if box.isVisible()]
    qtbot.waitUntil(lambda: box.geom_anim.state() == box.geom_anim.State.Stopped)
    settle()
    assert box.message.height() >= 3 * box.message.fontMetrics().height()
    assert box.parent().rect().contains(box.geometry())
    box.close()


def test_the_first_launch_shows_the_whole_image(qtbot, qtlog, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", smooth_noise((40, 120)))
    viewer = open_viewer(tmp_path / "a.tif")
    try:
        settle()
        assert 0.8 < 120 * viewer.scene.camera.zoom / viewer.canvas.size[1] <= 1
        view = ucm.show(ucm.build(viewer.layers[0].data), viewer, image=viewer.layers[0])
        top = viewer.add_labels(view.labels())
        view.selected = 1  # its outline goes in under the top layer
        assert list(viewer.layers)[-3:] == [view.regions_layer, view.overlay.layer, top]
        assert not [record for record in qtlog.records if "dataChanged" in record.message]
    finally:
        viewer.close()
        finish_deleting()
