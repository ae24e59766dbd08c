import numpy as np
import pandas as pd
import pytest
from colonies import discs, photographed, segmented

import napari_ucm as ucm

TRUTH = discs([{1: (30, 25 + t, 7), 2: (30, 39 + t, 7), 3: (32, 75, 8)} for t in range(11)])


def faulty(fault):
    seen = TRUTH.copy()
    if fault == "found":
        seen[4:8][seen[4:8] == 3] = 0
    elif fault == "parted":
        seen[5:7][seen[5:7] == 2] = 1
    else:
        seen[5, 32:][seen[5, 32:] == 3] = 4
    return seen


@pytest.mark.parametrize("fault", ["found", "parted", "joined"])
def test_time_mends_what_one_frame_gets_wrong(fault):
    series = segmented(seen := faulty(fault), photographed(TRUTH))
    before = ucm.Editor(series).labels()
    tracks = ucm.track(series)
    assert ucm.compare_tracks(tracks, TRUTH).errors == 0
    table = ucm.region_table(tracks)
    assert set(table.mended) == {"", fault}
    assert set(table.t[table.mended != ""]) == set(np.nonzero(seen != TRUTH)[0])
    assert (table.groupby("track").pixels.std() < 8).all()
    assert (ucm.Editor(series).labels() == before).all()
    assert ucm.compare_tracks(ucm.track(series, mend=False), TRUTH).errors > 0


def test_a_cell_is_found_before_it_was_first_seen():
    seen = TRUTH.copy()
    seen[:3][seen[:3] == 3] = 0
    assert ucm.compare_tracks(ucm.track(segmented(seen, photographed(TRUTH))), TRUTH).errors == 0


def test_nothing_is_found_where_the_image_shows_nothing():
    seen = faulty("found")
    assert ((ucm.track(segmented(seen, photographed(seen))).labels() > 0) == (seen > 0)).all()


def test_what_the_user_deleted_or_merged_stays_so():
    editor = ucm.Editor(segmented(TRUTH, photographed(TRUTH)))
    editor.delete((5, 32, 75))
    editor.merge([(5, 30, 30), (5, 30, 44)])
    labels = ucm.track(editor).labels()
    assert not labels[5][TRUTH[5] == 3].any()
    assert labels[5, 30, 30] == labels[5, 30, 44]


@pytest.mark.parametrize("fault", ["found", "parted", "joined"])
def test_labels_from_elsewhere_are_never_changed(fault, tmp_path):
    series = ucm.from_labels(seen := faulty(fault), photographed(TRUTH), "gradient", axes="TYX")
    assert (ucm.track(series).result.labels() == seen).all()
    series.save(tmp_path / "a.ucm")
    assert (ucm.track(tmp_path / "a.ucm").result.labels() == seen).all()


def test_volumes_are_mended_too():
    truth = discs(
        [{1: (8, 16, 12 + t, 5), 2: (8, 16, 22 + t, 5), 3: (8, 16, 48, 5)} for t in range(7)], (16, 32, 60)
    )
    seen = truth.copy()
    seen[3] = np.array([0, 1, 1, 0])[seen[3]]
    tracks = ucm.track(segmented(seen, photographed(truth)))
    assert ucm.compare_tracks(tracks, truth).errors == 0
    assert sorted(ucm.region_table(tracks).query("t == 3").mended) == ["found", "parted", "parted"]


def test_mends_after_edits_are_those_of_a_new_run():
    seen = faulty("parted")
    seen[4:8][seen[4:8] == 3] = 0
    editor, fresh = (ucm.Editor(segmented(seen, photographed(TRUTH))) for _ in range(2))
    ucm.track(editor)
    for each in (editor, fresh):
        each.delete((4, 30, 43))
        each.unlink((8, 32, 75))
    assert (ucm.track(editor).labels() == ucm.track(fresh).labels()).all()


@pytest.mark.parametrize(
    ("fault", "keep"),
    [("found", ucm.Keep("mean_intensity", 100)), ("parted", ucm.Keep("centroid_x", 33))],
)
def test_a_mend_that_a_filter_would_drop_is_not_made(fault, keep):
    seen, image = faulty(fault), photographed(TRUTH)
    image[seen == 0] *= 0.7
    editor = ucm.Editor(segmented(seen, image))
    assert ucm.track(editor).n_mended > 0
    editor.filter([keep])
    table = ucm.region_table(ucm.track(editor))
    assert table[keep.column].min() >= keep.low
    assert table.pixels.sum() == np.count_nonzero(editor.labels())


@pytest.mark.parametrize("settings", [{"divisions": False}, {"max_distance": 5}])
def test_a_round_mother_stays_whole_when_her_division_is_ruled_out(settings):
    early = [{1: (30, 40, 11)}] * 5
    movie = discs(early + [{2: (30, 30 - t, 8), 3: (30, 50 + t, 8)} for t in range(5)])
    tracks = ucm.track(segmented(movie, photographed(movie)), **settings)
    assert ucm.region_table(tracks).groupby("t").size().tolist() == [1] * 5 + [2] * 5


def test_a_found_cell_can_be_deleted():
    editor = ucm.Editor(segmented(faulty("found"), photographed(TRUTH)))
    editor.annotations.tracking = ucm.TrackSettings()
    assert ucm.track(editor).labels()[5, 32, 75]
    editor.delete((5, 32, 75))
    assert not ucm.track(editor).labels()[5, :, 60:].any()


def test_a_found_cell_that_no_track_claims_is_dropped():
    truth = discs([{1: (30, 20 + 3 * t, 7), 2: (30, 85, 7)} for t in range(8)])
    seen = truth.copy()
    seen[6:][seen[6:] == 1] = 0
    editor = ucm.Editor(segmented(seen, photographed(truth)))
    assert ucm.track(editor).n_mended == 2
    editor.unlink((6, 30, 38))
    assert np.array_equal(ucm.track(editor).labels() > 0, seen > 0)


def test_scores_and_outlines_of_tracked_work_have_its_tracks(tmp_path):
    movie = TRUTH * np.arange(1, 12, dtype=np.uint16)[:, None, None]
    movie[4, :5, :5] = 200
    series = ucm.from_labels(movie, axes="TYX")
    series.annotations.change(tracking=ucm.TrackSettings(min_length=3))
    series.save(tmp_path / "a.ucm")
    expected = ucm.track(series).labels()
    assert ucm.compare(series, TRUTH).object_f1 == 1
    ucm.export_folder(tmp_path / "a.ucm", "geojson", tmp_path / "out")
    (written,) = (tmp_path / "out").glob("*.geojson")
    assert np.array_equal(ucm.read_labels(written, shape=movie.shape), expected)
    ucm.export(tmp_path / "a.csv", series, format="lineage", spacing=(2, 2), unit="nm")
    assert pd.read_csv(tmp_path / "a.csv").displacement.max() == pytest.approx(20, abs=0.2)
