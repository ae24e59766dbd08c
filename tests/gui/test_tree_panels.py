import numpy as np
import pytest
from oracles import smooth_noise
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from scipy import ndimage
from windows import LEFT, Mouse, click, press, settle

import napari_ucm as ucm
from napari_ucm.gui.layers.maps import lines_in
from napari_ucm.gui.panels.dendrogram import TreePanel

WALLS = np.zeros((40, 140), np.float32)
WALLS[:, 20::20] = 1, 0.55, 0.95, 0.02, 0.45, 0.05


@pytest.fixture
def view(window):
    view = ucm.show(ucm.build(WALLS), window, image=WALLS)
    view.threshold = 0.5
    settle()
    return view


@pytest.fixture
def shown(view, qtbot):
    """Shows a panel of this class for the view."""
    panels = []

    def show(kind):
        panels.append(panel := kind())
        qtbot.addWidget(panel.native)
        panel.set_view(view)
        panel.show()
        settle()
        return panel

    yield show
    for panel in panels:
        panel.unlink()


def test_the_ucm_is_in_view_and_fades_below_the_level(window, view):
    layer = view.maps.layers["UCM"]
    assert [each.visible for each in window.layers] == [True] * 3
    assert np.array_equal(np.asarray(layer.data), view.tree.ucm(dtype=np.float32))
    for level, strong in ((0.5, [0, 0, 1, 1]), (float(WALLS[0, 40]), [0, 0, 0, 1]), (0, [0, 1, 1, 1])):
        view.threshold = level
        alphas = layer.colormap.map(np.array([0, 0.45, 0.55, 1]) / layer.contrast_limits[1])[:, 3]
        assert (alphas[0], (alphas > 0.5).tolist()) == (0, strong)


def test_lines_stay_unbroken_when_zoomed_out(window):
    grid = np.zeros((2400, 2400), np.float32)
    grid[:, 97::97] = 1
    view = ucm.show(ucm.build(grid), window)
    view.threshold, view.maps.step = 0.5, "UCM"
    QTest.qWait(400)
    shot = window.screenshot(canvas_only=True, flash=False)
    assert window.scene.camera.zoom < 0.4
    assert ndimage.label(shot[len(shot) // 2, :, 0] > 200)[1] == 24


def test_a_window_that_skips_pixels_shows_every_boundary_that_it_crosses():
    tree = ucm.build(smooth_noise((60, 70)))
    lines, cut = lines_in(tree, (range(0, 60, 4), range(0, 70, 4)), ucm=True), tree.cut(0.5)[::4, ::4]
    crossed = (np.diff(cut, axis=0, append=cut[-1:]) != 0) | (np.diff(cut, append=cut[:, -1:]) != 0)
    assert np.array_equal(lines > 0.5, crossed)


def test_one_control_steps_through_the_method(window, view, dock):
    buttons = dock.level.steps.buttons
    for step, names in (("contours", ["contours"]), ("OWT", ["OWT"]), ("regions", ["UCM", "regions"])):
        press(buttons[step])
        assert [layer.name.split()[-1] for layer in window.layers[1:] if layer.visible] == names
        assert [name for name, button in buttons.items() if button.native.isChecked()] == [step]
    assert np.array_equal(np.asarray(view.maps.layers["OWT"].data), view.tree.owt(dtype=np.float32))


def test_the_dendrogram_and_the_canvas_follow_each_other(window, view, shown):
    panel, tree = shown(TreePanel), view.tree
    Mouse(window).move((20, 130))
    assert panel.near.hovered_node == tree.node_at((20, 130), 0.5) > 0

    plot, node = panel.top, tree.node_at((20, 30), 0.6)
    QTest.mousePress(plot, LEFT, pos=plot.point(0.5, 0.5).toPoint())
    QTest.mouseMove(plot, plot.point(0.5, 0.2).toPoint())
    QTest.mouseRelease(plot, LEFT)
    assert (view.threshold, view.n_regions) == (pytest.approx(0.2, abs=0.02), 5)

    QTest.mouseClick(plot, LEFT, pos=plot.place_of(node).toPoint())
    assert np.array_equal(np.asarray(view.overlay.layer.data) > 0, tree.mask(node))
    press(panel.pin)
    view.threshold = 2
    assert np.array_equal(view.labels() == view.labels()[20, 30], tree.mask(node))
    press(panel.split)
    assert (view.n_regions, view.labels()[20, 30] != view.labels()[20, 50]) == (3, True)


def test_one_key_answers_each_doubt(window, view, dock):
    panel, mouse = dock.doubts, Mouse(window)
    press(panel.next)
    for _ in range(2):
        assert min(abs(window.scene.camera.center[-1] - wall) for wall in (40, 100)) <= 1
        mouse.key(Qt.Key.Key_Y) if panel.doubt.join else click(panel.yes)
    labels = view.labels()
    assert (labels[0, 30] == labels[0, 50], labels[0, 90] == labels[0, 110]) == (True, False)
    for _ in range(4):
        mouse.key(Qt.Key.Key_N)
    assert (panel.question.value, np.array_equal(view.labels(), labels)) == ("No doubt is left.", True)
    while view.annotations.done:  # each answer is a step
        view.undo()
    assert np.array_equal(view.labels(), view.tree.cut(0.5))


def test_regions_of_about_a_size(view, dock):
    panel = dock.level
    panel.best.value = "size"
    for size, count in ((5, 7), (10**7, 1)):
        panel.pixels.value = size
        settle()
        assert (view.annotations.best.size, view.n_regions) == (size, count)
    view.threshold = 0.5
    assert panel.best.value is None
