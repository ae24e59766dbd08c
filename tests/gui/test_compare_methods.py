import numpy as np
import pytest
from napari.components import ViewerModel

import napari_ucm as ucm
from napari_ucm.gui.panels.compare import RIVALS, CompareMethods

TRUTH = np.kron([[1, 2], [3, 4]], np.ones((24, 30), int))
IMAGE = (TRUTH * 55 + np.random.default_rng(0).normal(0, 3, TRUTH.shape)).astype(np.uint8)


@pytest.fixture
def widget(qtbot):
    viewer = ViewerModel()
    viewer.add_image(IMAGE, name="patches", scale=(2, 2), translate=(5, 7))
    viewer.add_labels(TRUTH, name="truth", scale=(2, 2), translate=(5, 7))
    widget = CompareMethods(viewer)
    widget.regions.value = 4
    qtbot.addWidget(widget.native)
    yield widget
    settle(qtbot, widget)
    viewer.layers.clear()


def settle(qtbot, widget):
    qtbot.waitUntil(lambda: not widget.busy, timeout=600_000)


def press(qtbot, widget, method):
    widget.method.value = method
    widget.run_button.native.click()
    settle(qtbot, widget)


def test_every_rival_is_added_on_the_image_and_scored_beside_ours(qtbot, widget):
    press(qtbot, widget, "All four")
    assert [widget.table.rows.index(row, 0).data() for row in range(5)] == ["Ours", *RIVALS]
    for row, (name, (_, layer)) in enumerate(widget.results.items()):
        assert layer in widget.viewer.layers
        assert (tuple(layer.scale), tuple(layer.translate)) == ((2, 2), (5, 7))
        covering = ucm.compare(np.asarray(layer.data), TRUTH).covering
        assert widget.table.rows.index(row, 2).data() == f"{covering:.3f}"
        assert covering > 0.8, name
    view = ucm.view_of(widget.results["Borůvka pyramid"].layer)
    view.n_regions = 9
    assert np.asarray(view.regions_layer.data).max() == 9
    widget.table.clicked.emit(widget.table.rows.index(1, 0))
    assert [name for name, result in widget.results.items() if result.layer.visible] == ["Mean Shift"]


def test_ours_is_the_live_hierarchy_and_rows_follow_the_layers(qtbot, widget):
    from napari_ucm.gui.view import View

    tree = ucm.build(np.random.default_rng(0).random(TRUTH.shape))
    widget.viewer.add_layer(View(tree.document, widget.viewer, widget.image.value).regions_layer)
    press(qtbot, widget, "Mean Shift")
    assert np.array_equal(widget.results["Ours"].layer.data, tree.cut(regions=4))
    widget.viewer.layers.remove(widget.results["Mean Shift"].layer)
    settle(qtbot, widget)
    assert list(widget.scores) == ["Ours"]
    widget.viewer.layers.remove("truth")
    assert widget.table.rows.index(0, 2).data() == "–"
    widget.regions.value = 5
    assert widget.table.rows.rowCount() == 0


def test_removing_the_image_mid_run_adds_nothing(qtbot, widget):
    widget.method.value = "Mean Shift"
    widget.run()
    widget.viewer.layers.remove("patches")
    qtbot.waitUntil(lambda: widget.runner._running is None, timeout=600_000)
    assert [layer.name for layer in widget.viewer.layers] == ["truth"]
    assert widget.note.value == "Open a 2D image."


def test_a_truth_that_lies_elsewhere_gets_a_message(qtbot, widget):
    widget.viewer.add_labels(TRUTH[:10], name="other truth", translate=(900, 0))
    press(qtbot, widget, "Felzenszwalb")
    assert (widget.scores, "other truth" in widget.note.value) == ({}, True)
