import numpy as np
import pandas as pd
import pyqtgraph as pg
import pytest
from colonies import discs, dividing, photographed, segmented
from qtpy.QtCore import Qt
from windows import Mouse, press, settle
from windows import click as click_on

import napari_ucm as ucm


def rest(dock):
    view = dock.view
    settle(lambda: bool(view.annotations.tracking and view.tracking.current is None) or not view.is_ready)


def shown(dock, series):
    ucm.show(series, dock.viewer)
    dock.tabs.open("Track")
    press(dock.track.on)
    rest(dock)
    return dock.view


def click(dock, time, *point):
    dock.viewer.dims.set_point(0, time)
    rest(dock)
    (mouse := Mouse(dock.viewer)).down(point)
    mouse.up()
    rest(dock)


def colour_at(view, *pixel):
    view.viewer.dims.set_point(0, pixel[0])
    return tuple(view.regions_layer.get_color(view.label_at(pixel)))


def test_a_movie_is_tracked_corrected_plotted_and_scored(dock, tmp_path):
    truth = dividing()
    movie = truth * np.array([1, 5, 1, 7, 1, 9], np.uint16)[:, None, None]
    view = shown(dock, ucm.from_labels(movie, photographed(truth), "gradient", axes="TYX"))
    assert dock.track.status.value.startswith("4 tracks, 1 division")
    assert len({colour_at(view, t, 30, 70 - t) for t in range(6)}) == 1
    assert colour_at(view, 0, 30, 30) != colour_at(view, 0, 30, 70)
    settle(lambda: view.tracking.trails is None)
    assert view.tracking.trails.graph == {3: [1], 4: [1]}

    click(dock, 0, 30, 30)
    curves = sorted(len(each.xData) for each in dock.track.plot.getPlotItem().items if hasattr(each, "xData"))
    assert curves == [3, 3, 3]
    dock.viewer.dims.set_point(0, 1)
    assert view.selected == 5

    Mouse(dock.viewer).key(Qt.Key.Key_L)
    assert view.pointer.tool == "link"
    press(dock.toolbar.linking.buttons["unlink"])
    click(dock, 3, 37, 33)
    assert not view.tracking.tracks.lineage.parent.any()
    press(dock.toolbar.linking.buttons["divide"])
    for pixel in ((2, 30, 32), (3, 37, 33), (3, 23, 33)):
        click(dock, *pixel)
    assert view.tracking.tracks.lineage.parent.tolist() == [0, 0, 1, 1]
    view.undo()
    rest(dock)
    assert not view.tracking.tracks.lineage.parent.any()
    view.undo()

    dock.viewer.add_labels(truth, name="truth")
    dock.tabs.open("Scores")
    (tmp_path / "a.txt").write_text("1 0 2 0\n2 0 5 0\n3 3 5 1\n4 3 5 1\n")
    dock.scores.tracks.lineage = tmp_path / "a.txt"
    rest(dock)
    dock.scores.tracks.score()
    settle()
    assert dock.scores.tracks.text.value == "TRA 1.000, LNK 1.000, division F1 1.00"
    dock.track.export_to(tmp_path / "a.lineage.csv")
    settle()
    assert pd.read_csv(tmp_path / "a.lineage.csv").parent.tolist() == [0, 0, 1, 1]


def test_mends_are_shown_apart_and_a_doubt_is_visited_without_them(dock):
    truth = discs([{1: (30, 30, 7), 2: (30, 70, 7)}] * 8)
    seen = truth.copy()
    seen[5:][seen[5:] == 1] = 0
    view = shown(dock, segmented(seen, photographed(truth)))
    mends = view.tracking.mends.layer
    assert np.asarray(mends.data)[:, 30, 30].nonzero()[0].tolist() == [5, 6, 7]
    dock.track.controls["mend"].value = False
    rest(dock)
    assert not np.asarray(mends.data).any()
    Mouse(dock.viewer).key(Qt.Key.Key_N)
    assert (view.frame, view.selected) == ((4,), view.label_at((4, 30, 30)))
    assert dock.viewer.scene.camera.center[-2:] == pytest.approx((30, 30), abs=2)
    assert dock.track.status.value.endswith("ends in frame 4.")
    press(dock.track.on)
    assert view.tracking.tracks is None


def test_the_arrows_change_the_frame_after_any_option_and_the_hint_counts_the_steps(dock):
    view, mouse, bar = shown(dock, ucm.from_labels(dividing(), axes="TYX")), Mouse(dock.viewer), dock.toolbar
    places, options = set(), [bar.buttons["polygon"], *bar.polygon.buttons.values(), bar.buttons["link"]]
    for button in [*options, *map(bar.linking.buttons.get, ("unlink", "link", "divide"))]:
        dock.viewer.dims.set_point(0, 2)
        click_on(button)
        places.add((bar.hint.native.height(), bar.hint.native.y()))
        for key, frame in ((Qt.Key.Key_Right, 3), (Qt.Key.Key_Left, 2)):
            mouse.key(key)
            rest(dock)
            assert view.frame == (frame,)
    assert len(places) == 1
    for step, pixel in enumerate(((2, 30, 32), (3, 37, 33), (3, 23, 33)), 1):
        assert bar.hint.value.startswith(f"Step {step} of 3")
        click(dock, *pixel)
    assert (bar.hint.value, len(view.annotations.links)) == ("Step 1 of 3: click the mother.", 2)


def test_a_polygon_goes_to_its_own_frame_and_object_when_the_frame_changes(dock):
    view, mouse = ucm.show(ucm.from_labels(dividing(), axes="TYX"), dock.viewer), Mouse(dock.viewer)
    click(dock, 0, 30, 30)
    mouse.type("g")
    press(dock.toolbar.polygon.buttons["add"])
    for corner in ((30, 30), (55, 10), (55, 50)):
        mouse.drag(corner)
    mouse.key(Qt.Key.Key_Right)
    assert (view.labels()[:2, 50, 30].tolist(), view.frame, view.selected) == ([1, 0], (1,), None)


def test_doubts_are_counted_and_those_that_are_fine_stay_away(dock, tmp_path):
    movie = dividing()
    movie[4:][movie[4:] == 2] = 0
    movie[1, 45:53, 50:58] = 9
    view, mouse = shown(dock, ucm.from_labels(movie, axes="TYX")), Mouse(dock.viewer)
    before = view.tracking.tracks
    mouse.type("n")
    assert dock.track.status.value.startswith(f"1 of {len(before.graph.doubts())}: track")
    for _ in range(5):  # a start, two ends and two daughters
        mouse.type("y")
        rest(dock)
    assert (dock.track.status.value, dock.track.fine.enabled) == ("No doubt is left.", False)
    view.save(tmp_path / "a.ucm")
    after = ucm.track(ucm.load(tmp_path / "a.ucm"))
    assert (after.graph.doubts(), after.lineage.equals(before.lineage)) == ([], True)

    click(dock, 1, 49, 54)
    for plot in (dock.track.tree, dock.track.plot):
        (dot,) = (each for each in plot.getPlotItem().items if isinstance(each, pg.ScatterPlotItem))
        assert dot.getData()[0].tolist() == [1]
    assert min(plot.legible(np.array([0, 0, 0.7]))) > 100


def test_the_selected_cell_is_still_followed_when_undo_takes_its_pixels(dock):
    view = shown(dock, ucm.from_labels(dividing(), axes="TYX"))
    added = np.zeros(view.document.shape, bool)
    added[0, 2:24, 15:45] = True
    view.paint(added, 1)
    click(dock, 0, 30, 30)
    assert not dividing()[view.tracking.tracks.position_of(view.tracking.cell)]
    view.undo()
    rest(dock)
    assert view.tracking.cell == view.tracking.tracks.object_at((0, 30, 30)) >= 0


def test_a_found_cell_is_brushed_and_deleted_like_any_other(dock):
    truth = discs([{1: (30, 30, 7), 2: (30, 70, 7)}] * 8)
    seen = truth.copy()
    seen[4:6][seen[4:6] == 1] = 0
    view, mouse = shown(dock, segmented(seen, photographed(truth))), Mouse(dock.viewer)
    found = view.tracking.tracks.labels()[4] == view.tracking.tracks.labels()[4, 30, 30]
    click(dock, 5, 30, 30)
    mouse.key(Qt.Key.Key_Delete)
    rest(dock)
    assert not view.tracking.tracks.labels()[5, 30, 30]
    dock.viewer.dims.set_point(0, 4)
    rest(dock)
    mouse.type("b")
    mouse.drag((30, 30), (30, 36), (30, 42))
    assert set(view.labels()[4][found]) == {view.label_at((4, 30, 42))}


def test_a_second_link_replaces_the_first(dock):
    view = shown(dock, ucm.from_labels(discs([{1: (30, 30, 7), 2: (30, 70, 7)}] * 4), axes="TYX"))
    Mouse(dock.viewer).key(Qt.Key.Key_L)
    for pixel in ((1, 30, 30), (2, 30, 70), (1, 32, 30), (2, 30, 30)):
        click(dock, *pixel)
    assert view.tracking.tracks.summary() == "2 tracks, 0 divisions"
