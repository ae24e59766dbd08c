import threading

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QCheckBox
from scipy import ndimage
from scipy.io import savemat
from windows import settle

import napari_ucm as ucm
from napari_ucm.gui.panels import scoring
from napari_ucm.gui.panels.scores import ScorePanel
from napari_ucm.gui.panels.scoring import COLOURS
from napari_ucm.gui.readers import berkeley_reader
from napari_ucm.image.tissue import generate_tissue
from napari_ucm.measure.filters import Keep
from napari_ucm.metrics.boundary import corners
from napari_ucm.metrics.figures import FALSE, MERGED, MISSED, SPLIT


def tissue(seed=0):
    image, cells = generate_tissue((120, 140), seed=seed)
    return ndimage.gaussian_filter(image / 255, 1.5), cells


class Scene:
    """A hierarchy, its truth and a panel."""

    def __init__(self, qtbot, tree, cells):
        self.qtbot, self.viewer = qtbot, ViewerModel()
        self.view, self.truth = ucm.show(tree, self.viewer), self.viewer.add_labels(cells, name="truth")
        self.panel = ScorePanel(self.viewer)
        self.panel.set_view(self.view)
        self.panel.native.resize(340, 430)
        self.panel.native.show()

    def settled(self):
        self.qtbot.wait(1)
        self.qtbot.waitUntil(lambda: not self.panel.busy, timeout=300_000)
        return {name: value for name, value in self.panel.model.values.items() if name != "threshold"}

    def shows(self, labels, truth=None, ignore=None):
        truth = self.truth.data if truth is None else truth
        scores = ucm.compare(np.asarray(labels), truth, ignore)
        counts = scores.objects()._asdict() | {"regions": np.count_nonzero(np.unique(labels))}
        return self.settled() == pytest.approx(scores.to_dict() | counts)


@pytest.fixture
def make_scene(qtbot):
    scenes = []
    yield lambda tree, cells: scenes.append(Scene(qtbot, tree, cells)) or scenes[-1]
    for scene in scenes:
        scene.panel.let_go()
        scene.view.close()
        scene.panel.native.deleteLater()
    settle()


@pytest.fixture
def scene(make_scene):
    contours, cells = tissue()
    scene = make_scene(ucm.build(contours), cells)
    scene.settled()
    return scene


def test_region_scores_follow_the_slider_while_boundaries_wait(scene, monkeypatch):
    from napari_ucm.metrics import scorer

    released, match = threading.Event(), scorer.match_boundaries
    monkeypatch.setattr(scorer, "match_boundaries", lambda *args: released.wait() and match(*args))
    try:
        for regions in (60, 9):
            scene.view.n_regions = regions
            expected = ucm.compare(scene.view.tree.cut(regions=regions), scene.truth.data)
            assert scene.panel.table.text_of("covering") == f"{expected.covering:.3f}"
            assert scene.panel.table.text_of("boundary_f") == "…"
    finally:
        released.set()
    assert scene.shows(scene.view.regions_layer.data)


def test_the_scores_are_of_the_result_that_is_shown(scene):
    view = scene.view
    view.merge([(5, 5), (110, 130)])
    assert scene.shows(view.regions_layer.data)
    view.undo()
    assert scene.shows(view.tree.cut(view.threshold))
    for change in (
        lambda: view.seeds_layer.paint((10, 10), 1),
        lambda: view.seeds_layer.paint((100, 100), 2),
        lambda: setattr(view, "fill", "cut"),
        lambda: view.delete((60, 60)),
        lambda: view.clear(),
        lambda: view.filter([Keep("pixels", 400)]),
    ):
        before = scene.settled()
        change()
        assert scene.settled() != before
        assert scene.shows(view.regions_layer.data)


def test_painting_and_undo_on_plain_layers_are_followed(scene):
    result = scene.viewer.add_labels(scene.truth.data.copy(), name="mine")
    scene.panel.result.value = result
    assert scene.settled()["vi"] == 0
    for layer in (result, scene.truth):
        layer.paint((50, 50), 999)
        assert scene.settled()["vi"] > 0
        assert scene.shows(result.data)
        layer.undo()
        assert scene.settled()["vi"] == 0


def test_a_second_person_is_ticked_in_the_menu(scene):
    other = scene.viewer.add_labels(tissue(1)[1], name="<b>A & B</b>")
    menu = scene.panel.truth.menu
    menu.aboutToShow.emit()
    box = menu.actions()[0].defaultWidget()
    assert isinstance(box, QCheckBox)
    box.click()
    assert scene.shows(scene.view.regions_layer.data, [scene.truth.data, other.data])
    assert scene.panel.model.curve.people["vi"] == pytest.approx(ucm.compare(other.data, scene.truth.data).vi)


def test_membranes_are_ignored_and_the_panel_says_so(scene):
    assert not scene.panel.ignore_zero.visible
    scene.truth.data = scene.truth.data * ~corners(scene.truth.data)
    assert scene.shows(scene.view.regions_layer.data, ignore=0)
    box = scene.panel.ignore_zero
    assert (box.visible, box.value, "membranes" in box.text) == (True, True, True)
    box.native.click()
    assert scene.shows(scene.view.regions_layer.data)


def test_a_background_counts_when_the_result_has_one(make_scene):
    contours, cells = tissue()
    nuclei = cells * (cells % 5 == 0)
    scene = make_scene(ucm.build(contours, mask=nuclei > 0), nuclei)
    assert scene.settled()["vi"] == pytest.approx(ucm.compare(scene.view.tree.cut(), nuclei).vi)
    scene.view.replace_tree(ucm.build(contours))
    assert scene.shows(scene.view.tree.cut(), ignore=0)


@pytest.mark.parametrize(
    ("plotted", "measure"),
    [
        (("covering",), "covering"),
        (("vi_split", "vi_merge"), "vi"),
        (("boundary_recall", "boundary_precision"), "boundary_f"),
    ],
)
def test_the_plot_and_the_button_move_the_slider(scene, plotted, measure):
    panel, levels = scene.panel, ucm.sweep(scene.view.tree, scene.truth.data)
    panel.plotted.value = plotted
    scene.settled()
    panel.best.native.click()
    scene.settled()
    assert scene.view.threshold == levels.best(measure).threshold

    target = panel.model.curve.levels[-4]
    point = QPointF(*[target.threshold, *(target[name] for name in plotted)][-2:])
    position = panel.plot.mapFromScene(panel.plot.getViewBox().mapViewToScene(point))
    scene.qtbot.mouseClick(panel.plot.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert scene.view.n_regions == pytest.approx(target.regions, abs=2)


def test_the_error_layer_follows_and_can_be_deleted(scene):
    panel, layers = scene.panel, scene.viewer.layers
    for kind, coarse, fine in (("regions", MERGED, SPLIT), ("boundaries", MISSED, FALSE)):
        panel.errors.value = kind
        for regions, commonest in ((3, coarse), (scene.view.tree.n_leaves, fine)):
            scene.view.n_regions = regions
            scene.settled()
            assert np.bincount(np.ravel(layers["errors"].data))[1:].argmax() + 1 == commonest
    assert layers.selection.active is scene.truth
    colours = layers["errors"].colormap.map(np.arange(4, dtype=np.uint8))
    assert [to_hex(colour) for colour in colours] == ["#000000", *COLOURS.values()]
    layers.remove("errors")
    scene.view.n_regions = 5
    scene.settled()
    assert (panel.errors.value, "errors" in layers) == ("", False)


def test_the_frame_in_view_is_scored(make_scene):
    contours, cells = np.stack([tissue(0), tissue(1)], axis=1)
    scene = make_scene(ucm.segment(contours, "gradient", axes="TYX"), cells.astype(int))
    scene.panel.errors.value = "regions"
    for frame in (1, 0):
        scene.viewer.dims.set_point(0, frame)
        scene.qtbot.waitUntil(lambda: not scene.view.builder.busy, timeout=300_000)
        assert scene.shows(scene.view.regions_layer.data[frame], cells[frame])
        assert not scene.viewer.layers["errors"].data[1 - frame].any()


def test_export_keeps_names_as_text(scene, tmp_path):
    scene.truth.name = "=truth"
    scene.panel.export(tmp_path / "scores.csv")
    values = scene.settled()
    table = pd.read_csv(tmp_path / "scores.csv")
    assert table.loc[0, list(values)].to_dict() == pytest.approx(values)
    assert set(table["truth"]) == {"'=truth"}
    assert table["regions"].iloc[[1, -1]].tolist() == [scene.view.tree.n_leaves, 1]


def test_a_truth_applies_where_it_lies(scene):
    cells, before = scene.truth.data, scene.settled()
    scene.truth.data, scene.truth.translate = np.pad(cells, ((5, 0), (0, 9)), constant_values=999), (-5, 0)
    assert scene.settled() == before
    scene.truth.translate = (0, 0)
    assert scene.shows(scene.view.regions_layer.data, scene.truth.data[:120, :140])
    scene.truth.translate = (500, 0)
    assert scene.settled() == {}
    assert "truth" in scene.panel.note.value


@pytest.mark.parametrize("removed", ["truth", "regions", "all"])
def test_deleting_layers_mid_run_leaves_no_stale_score(scene, monkeypatch, removed):
    scene.panel.errors.value = "boundaries"
    scene.settled()
    released, load = threading.Event(), scoring.load
    monkeypatch.setattr(scoring, "load", lambda *args: released.wait() and load(*args))
    scene.panel.model.reload()
    scene.viewer.layers.clear() if removed == "all" else scene.viewer.layers.remove(removed)
    released.set()
    assert scene.settled() == {}
    assert scene.panel.table.text_of("vi") == "–"
    assert not scene.panel.best.enabled


def test_a_hidden_panel_catches_up_when_shown(scene):
    before = scene.settled()
    scene.panel.native.hide()
    scene.view.n_regions = 4
    assert scene.settled() != pytest.approx(
        ucm.compare(scene.view.tree.cut(regions=4), scene.truth.data).to_dict()
    )
    scene.panel.native.show()
    assert scene.shows(scene.view.tree.cut(regions=4))
    assert before != scene.settled()


def test_berkeleys_files_open_as_layers(qtbot, tmp_path):
    contours, cells = tissue()
    people = np.empty((1, 2), object)
    people[0] = [{"Segmentation": cells}, {"Segmentation": cells // 2}]
    tree = ucm.build(contours)
    for name, content in {
        "a": {"groundTruth": people},
        "b": {"ucm2": tree.ucm(double=True)},
        "c": {"x": 1},
    }.items():
        savemat(tmp_path / f"{name}.mat", content)
    truth, result = (
        berkeley_reader(path)(path) for path in (str(tmp_path / "a.mat"), str(tmp_path / "b.mat"))
    )
    layers = [Layer.create(*layer) for layer in truth]
    assert [layer.name for layer in layers] == ["a truth 1", "a truth 2"]
    assert np.array_equal(layers[1].data, cells // 2)
    view = ucm.view_of(result[-1])
    view.n_regions = 12
    assert ucm.compare(view.regions_layer.data, tree.cut(regions=12)).vi == 0
    view.close()
    assert berkeley_reader(str(tmp_path / "c.mat")) is None


def test_a_destroyed_panel_lets_go_of_the_viewer(qtbot):
    viewer, cells = ViewerModel(), tissue()[1]
    viewer.add_labels(cells, name="truth"), viewer.add_labels(cells // 2)
    panel = ScorePanel(viewer)
    panel.errors.value = "regions"
    qtbot.waitUntil(lambda: "errors" in viewer.layers, timeout=300_000)
    panel.native.deleteLater()
    qtbot.waitUntil(lambda: "errors" not in viewer.layers, timeout=30_000)
    viewer.layers["truth"].paint((5, 5), 9)
    assert not panel.busy


def test_false_objects_are_counted_off_and_framed(scene):
    scene.view.n_regions = 80
    count, button = scene.settled()["false"], scene.panel.objects["false"]
    for turn in (1, 2):
        scene.panel.go_to("false")
        scene.settled()
        assert button.text == f"{turn} of {count} false"
    lit = np.asarray(scene.view.overlay.layer.data) > 0
    frame = lit[ndimage.find_objects(lit * 1)[0]]
    assert np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]]).all()
    assert not frame.all()
    scene.view.n_regions = 70
    count = scene.settled()["false"]
    assert button.text == f"{count} false"


def test_go_to_best_waits_for_the_cut(scene):
    for fill in ("seeds", "cut"):
        scene.view.seeds_layer.paint((10, 10), 1)
        scene.view.fill = fill
        scene.settled()
        assert scene.panel.best.enabled == (fill == "cut")
