import gc
import os
import subprocess
import sys
import threading
import weakref

import dask.array as da
import numpy as np
import pytest
import tifffile
from oracles import smooth_noise
from qtpy.QtWidgets import QApplication
from skimage import data as samples
from windows import answer, press, settle

import napari_ucm as ucm
from napari_ucm.gui import showing
from napari_ucm.gui.panels import files_panel, learn_panel
from napari_ucm.gui.view import views_in
from napari_ucm.gui.work import work_file

MAP = smooth_noise((50, 60))


def segment(dock, detector="gradient"):
    dock.inputs.detector.value = detector
    press(dock.inputs.run)
    return dock.view


def test_results_lie_exactly_on_a_transformed_volume(window, dock):
    volume = smooth_noise((8, 30, 32))
    affine = np.array([[1, 0, 0, 2], [0, 1, 0.1, 3], [0, 0, 2, 4], [0, 0, 0, 1]])
    source = window.add_image(
        volume,
        scale=(4, 1, 1),
        translate=(1, 2, 3),
        rotate=20,
        affine=affine,
        units="um",
        axis_labels=tuple("zyx"),
    )
    view = segment(dock)
    sides = np.linalg.norm(
        [source.data_to_world(step) for step in np.eye(3)] - np.array(source.data_to_world((0, 0, 0))), axis=1
    )
    assert view.tree.spacing == pytest.approx(sides)
    assert np.array_equal(view.labels(), ucm.segment(volume, "gradient", spacing=view.tree.spacing).cut())
    view.pointer.tool = "split"
    assert view.seeds_layer in window.layers
    press(dock.level.keep)
    assert len(window.layers) == 5
    for layer in window.layers:
        assert np.allclose(layer.data_to_world((3, 5, 7)), source.data_to_world((3, 5, 7)))
        assert (layer.units, layer.axis_labels) == (source.units, source.axis_labels)


def test_axes_follow_the_layer_its_names_and_the_user(window, dock):
    for shape, options, typed, labels, frame_axes in [
        ((3, 20, 22), {}, None, (3, 20, 22), ()),
        ((3, 20, 22), {}, "TYX", (3, 20, 22), (0,)),
        ((20, 22, 3), {"rgb": False}, None, (20, 22, 3), ()),
        ((20, 22, 4), {"rgb": True}, None, (20, 22), ()),
        ((2, 5, 20, 22), {"axis_labels": ("channel", "z", "y", "x")}, None, (5, 20, 22), ()),
        ((5, 2, 20, 22), {}, "TCYX", (5, 20, 22), (0,)),
    ]:
        window.layers.clear()
        window.add_image(smooth_noise(shape, 1), **options)
        assert ("taken as ZYX" in dock.inputs.assumption.value) == (
            len(shape) == 3 and not options.get("rgb")
        )
        if typed:
            dock.inputs.axes.value = typed
        view = segment(dock)
        assert (view.regions_layer.data.shape, view.series.frame_axes) == (labels, frame_axes)
        assert view.image_layer.data.shape[: view.image_layer.ndim][-len(labels) :] == labels


def test_a_dark_contour_map_with_a_mask(window, dock, messages):
    values = np.rint(MAP * 255)
    window.add_image(255 - values)
    dock.inputs.detector.value, dock.inputs.mask.value = (
        "contour-map",
        window.add_labels(np.ones((5, 6), int)),
    )
    dock.inputs.detector_options.controls["invert"].value = True
    assert segment(dock, "contour-map") is None
    assert "(5, 6)" in messages[-1]
    assert "(50, 60)" in messages[-1]
    dock.inputs.mask.value = window.add_labels(MAP < 0.8)
    view = segment(dock, "contour-map")
    assert np.array_equal(view.tree.leaves, ucm.build(values, mask=MAP < 0.8).leaves)


def test_an_oriented_map(window, dock):
    stack = np.stack([smooth_noise((30, 40), seed=seed) for seed in range(8)], -1)
    window.add_image(stack)
    expected = ucm.build(stack, angles=np.arange(8) * np.pi / 8)
    assert np.array_equal(segment(dock, "oriented-map").regions_layer.data, expected.cut())


def test_a_multiscale_layer_reads_only_the_chosen_level_and_crop(window, dock):
    full, reads = smooth_noise((200, 240)), []

    def level(step):
        return da.from_array(full[::step, ::step], 50).map_blocks(
            lambda block: (reads.append(step), block)[1], meta=full[:0, :0]
        )

    source = window.add_image([level(1), level(2), level(4)], contrast_limits=(0, 1), cache=False)
    source.visible, dock.inputs.level.value = False, 1
    reads.clear()
    view = segment(dock)
    assert set(reads) == {2}
    assert np.array_equal(view.regions_layer.data, ucm.segment(full[::2, ::2], "gradient").cut())
    assert np.allclose(view.regions_layer.data_to_world((-0.5, 119.5)), (-0.5, 239.5))


def test_trying_settings_on_the_visible_part(window, dock, qtbot):
    source = window.add_image(image := smooth_noise((300, 300)), scale=(2, 2), translate=(10, 0))
    window.scene.camera.center, window.scene.camera.zoom = (0, 400, 200), 6
    window.screenshot(flash=False)
    dock.inputs.crop.value = True
    layer = segment(dock).regions_layer
    top, left = np.rint(source.world_to_data(layer.data_to_world((0, 0)))).astype(int)
    height, width = layer.data.shape
    assert 100 < top < 195 < top + height < 300
    assert np.array_equal(
        layer.data, ucm.segment(image[top : top + height, left : left + width], "gradient").cut()
    )


def test_rebuilding_and_changing_the_rule_keep_the_work(window, dock):
    window.add_image(MAP)
    view = segment(dock)
    view.seeds_layer.paint((5, 5), 1)
    view.fill = "cut"
    view.split((25, 25))
    marks, leaves = dict(view.annotations.marks), view.tree.leaves
    dock.level.rule.value = "depth"
    settle()
    assert view.tree.leaves is leaves
    assert np.array_equal(view.tree.heights, ucm.segment(MAP, "gradient", merge="depth").heights)
    dock.inputs.detector_options.controls["scale"].value = 3
    assert segment(dock) is view
    assert np.array_equal(view.tree.heights, ucm.segment(MAP, "gradient", merge="depth", scale=3).heights)
    assert view.annotations.marks == marks
    view.undo()
    assert np.array_equal(view.regions_layer.data, view.tree.cut())


@pytest.mark.parametrize("interruption", ["cancel", "delete the image", "close the dock"])
def test_an_interrupted_run_leaves_no_result(window, dock, monkeypatch, interruption):
    gate, real = threading.Event(), showing.segment_source
    monkeypatch.setattr(showing, "segment_source", lambda *a, **k: gate.wait(100) and real(*a, **k))
    window.add_image(MAP)
    dock.inputs.run.native.click()
    assert dock.status.visible
    if interruption == "cancel":
        dock.stop.native.click()
    elif interruption == "delete the image":
        window.layers.clear()
    else:
        window.window.remove_dock_widget("all")
    gate.set()
    settle()
    assert not views_in(window)


@pytest.mark.parametrize("interruption", ["cancel", "delete the image", "delete every layer"])
def test_layers_that_come_in_one_by_one_are_all_or_none(window, dock, interruption):
    image, dock.inputs.detector.value = window.add_image(MAP), "contour-map"
    dock.inputs.run.native.click()
    while len(window.layers) < 2:
        QApplication.processEvents()
    assert dock.status.visible
    if interruption == "cancel":
        dock.stop.native.click()
    elif interruption == "delete the image":
        window.layers.remove(image)
    else:
        window.layers.clear()
    settle()
    assert list(window.layers) == [image] * (interruption == "cancel")
    assert not views_in(window)


def test_a_layer_named_like_a_crop_is_rebuilt_in_place_after_a_move(window, dock):
    image = window.add_image(MAP, name="wheat crop")
    view = segment(dock)
    image.translate = (5, 7)
    assert segment(dock) is view
    assert tuple(view.regions_layer.translate) == (5, 7)


def test_saved_work_comes_back_live(window, dock, tmp_path, monkeypatch):
    window.add_image(photo := samples.astronaut()[::4, ::4], scale=(2, 3), name="nasa")
    view = segment(dock)
    view.threshold = 0.3
    view.seeds_layer.paint((30, 50), 1)
    view.seeds_layer.paint((5, 70), 2)
    settle()
    assert np.array_equal(view.regions_layer.data, view.tree.propagate(view.seeds_layer.data, image=photo))
    view.split((80, 40))
    settle()
    before = {layer.name: np.array(layer.data) for layer in window.layers}
    monkeypatch.setattr(work_file, "choose_file", lambda *_: str(tmp_path / "work.ucm"))
    dock.files.save.native.click()
    settle()
    window.layers.clear()
    window.open(tmp_path / "work.ucm", plugin=None)
    settle()
    assert {layer.name for layer in window.layers} == set(before)
    for layer in window.layers:
        assert np.array_equal(layer.data, before[layer.name]), layer.name
        assert tuple(layer.scale) == (2, 3)
    dock.level.fill.value, dock.level.regions.value = "cut", 7
    assert ucm.view_of(window.layers["nasa regions"]).n_regions == 7


def test_deleting_unsaved_work_asks_first(window, tmp_path, monkeypatch):
    view = ucm.show(ucm.build(MAP), window)
    view.seeds_layer.paint((5, 5), 1)
    window.layers.clear()
    monkeypatch.setattr(work_file, "choose_file", lambda *_: str(tmp_path / "rescued.ucm"))
    answer(window, "Save")
    assert ucm.Editor(ucm.load(tmp_path / "rescued.ucm")).seeded().all()


def test_the_command_gives_the_widgets_labels(window, dock, tmp_path, monkeypatch):
    from napari_ucm.cli.main import main

    movie = (smooth_noise((3, 30, 32)) * 255).astype(np.uint8)
    tifffile.imwrite(
        tmp_path / "movie.tif", movie, imagej=True, resolution=(2, 4), metadata={"axes": "TYX", "unit": "um"}
    )
    window.open(tmp_path / "movie.tif")
    dock.inputs.min_size.value, dock.inputs.min_depth.value = 9, 0.01
    view = segment(dock)
    dock.level.slider.value = 600
    monkeypatch.setattr(files_panel, "choose_file", lambda *_: str(tmp_path / "settings.json"))
    dock.files.save_settings.native.click()
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "segment",
                str(tmp_path / "movie.tif"),
                "--settings",
                str(tmp_path / "settings.json"),
                "--out",
                str(tmp_path / "out"),
            ]
        )
    assert view.series.frame_axes == (0,)
    assert np.array_equal(tifffile.imread(tmp_path / "out/movie.tif"), view.regions())


def test_a_turned_jpeg_is_segmented_upright(window, dock, data):
    window.open(data / "formats/exif_Landscape_6.jpg")
    assert segment(dock, "photo").regions_layer.data.shape == (1200, 1800)


def test_learning_from_the_samples_truth(window, dock, tmp_path, monkeypatch):
    monkeypatch.setattr(learn_panel, "user_data_path", lambda *_, **__: tmp_path)
    image, truth = ucm.generate_tissue((160, 160))
    window.add_labels(truth)
    window.add_image(image)
    dock.learn.learn.native.click()
    settle()
    assert dock.inputs.detector.current_choice.startswith("Learned")
    assert ucm.compare(dock.view.regions_layer.data, truth).covering > 0.85


@pytest.mark.parametrize("sample", ["photo", "microscopy", "tissue-2d", "tissue-3d"])
def test_each_sample_segments_with_one_click(window, dock, sample):
    window.open_sample("napari-ucm", sample)
    press(dock.inputs.run)
    assert 5 < dock.view.n_regions < 2000
    assert work_file.window_of(window).height() <= 768


def test_rebuilding_frees_the_old_hierarchies(window, dock):
    window.add_image(MAP)
    trees = [weakref.ref(segment(dock).tree.finest) for _ in range(5)]
    gc.collect()
    assert [tree() is not None for tree in trees] == [False] * 4 + [True]


def test_sliding_during_a_build_and_closing_mid_run_exits_cleanly():
    script = """
import napari, numpy as np, napari_ucm as ucm
from napari_ucm.gui.launch import open_dock
from qtpy.QtWidgets import QApplication
viewer, random = napari.Viewer(), np.random.default_rng(0)
view, dock = ucm.show(ucm.build(random.random((700, 700))), viewer), open_dock(viewer)
dock.inputs.take(viewer.add_image(random.random((1500, 1500))))
dock.segment()
while dock.runner.busy:
    view.n_regions = int(random.integers(70_000, 90_000))
    QApplication.processEvents()
dock.segment()
viewer.close()
"""
    run = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"NUMBA_THREADING_LAYER": "workqueue"},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert run.returncode == 0, run.stderr
    assert "Traceback" not in run.stderr


def test_the_menu_finds_the_dock_that_show_opened(window):
    from napari._app_model import get_app_model

    ucm.show(ucm.build(MAP), window)
    get_app_model().commands.execute_command("napari-ucm.widget").result()
    assert len(window.window.dock_widgets) == 1


def test_napari_saves_and_duplicates_live_layers(window, tmp_path):
    from napari.layers._layer_actions import _duplicate_layer

    view = ucm.show(series := ucm.segment(smooth_noise((5, 20, 22)), "gradient", axes="TYX"), window)
    view.seeds_layer.paint((1, 5, 5), 300)
    view.fill = "cut"
    settle()
    for layer, expected in (
        (view.regions_layer, series.cut()),
        (view.seeds_layer, np.array(view.seeds_layer.data)),
    ):
        layer.save(str(tmp_path / "layer.tif"))
        assert np.array_equal(tifffile.imread(tmp_path / "layer.tif"), expected)
        window.layers.selection.active = layer
        _duplicate_layer(window.layers)
        assert isinstance(window.layers[f"{layer.name} copy"].data, np.ndarray)
        assert np.array_equal(window.layers[f"{layer.name} copy"].data, expected)


def test_a_function_from_the_console_is_a_detector(window, dock):
    def scaled(frame, gain=2.0):
        return gain * frame

    edges = np.array([[0, 2, 0, 7, 0]] * 9, float)
    window.add_image(edges)
    ucm.add_detector(scaled)
    try:
        dock.inputs.detector.native.showPopup()
        dock.inputs.detector.native.hidePopup()
        dock.inputs.detector.value = "scaled"
        dock.inputs.detector_options.controls["gain"].value = 3
        assert segment(dock, "scaled").tree.heights.tolist() == pytest.approx([6, 21])
    finally:
        del ucm.DETECTORS["scaled"]
