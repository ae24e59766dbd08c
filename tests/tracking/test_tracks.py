import numpy as np
import pandas as pd
import pytest
import tifffile
from colonies import discs, dividing, photographed, segmented, wandering

import napari_ucm as ucm
from napari_ucm.tracking import lineage

PAIR = discs([{1: (20, 30 + 2 * t, 6), 2: (44, 30, 6)} for t in range(4)])


def editor_of(movie):
    return ucm.Editor(ucm.from_labels(movie, axes="TYX"))


def test_tables_have_the_files_units(tmp_path):
    metadata = {"axes": "TYX", "finterval": 300, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", PAIR, imagej=True, resolution=(2, 2), metadata=metadata)
    tracks = ucm.track(tmp_path / "a.tif")
    first = ucm.region_table(tracks, image=PAIR * 10).query("track == 1")
    assert first.time.tolist() == [0, 300, 600, 900]
    assert first.speed.tolist() == pytest.approx([np.nan, *[1 / 300] * 3], nan_ok=True)
    assert (first.mean_intensity == 10).all()
    row = tracks.table().iloc[0]
    assert (row.frames, row.duration, row.distance, row.displacement, row.unit) == (4, 900, 3, 3, "µm")


def test_without_units_time_is_in_frames():
    table = ucm.region_table(ucm.track(dividing()), spacing=(3, 3), within=dividing())
    assert table.time.tolist() == table.t.tolist()
    assert table.query("track == 2").speed.iloc[1] == pytest.approx(3)
    assert dict(zip(table.track, table.parent, strict=True)) == {1: 0, 2: 0, 3: 1, 4: 1}
    assert (table.within == table["index"]).all()


def test_filters_keep_the_numbers():
    movie = dividing()[1:]
    tracks = ucm.track(movie, min_length=3)
    assert tracks.lineage.values.tolist() == [[2, 0, 4, 0], [3, 2, 4, 0], [4, 2, 4, 0]]
    assert (tracks.labels() == movie * (movie != 1)).all()
    assert set(ucm.region_table(tracks.select([1, 2])).track) == {2}
    assert (tracks.summary(), ucm.track(movie).summary()) == ("3 tracks, 0 divisions", "4 tracks, 1 division")
    mother = ucm.track(movie).select([1])
    assert (mother.summary(), mother.table().daughters.tolist()) == ("1 track, 0 divisions", [0])


def test_links_bind_and_are_undone_and_saved(tmp_path):
    editor = editor_of(PAIR)
    editor.link((1, 20, 32), (2, 44, 30))
    labels = ucm.track(editor).labels()
    assert labels[1, 20, 32] == labels[2, 44, 30] == labels[3, 44, 30] != labels[2, 20, 34]
    editor.link((2, 20, 34), (1, 20, 32))
    divided = [[1, 0, 1, 0], [2, 0, 1, 0], [3, 2, 3, 1], [4, 2, 3, 1]]
    assert ucm.track(editor).lineage.values.tolist() == divided
    assert editor.annotations.unsaved
    ucm.Series(editor.document).save(tmp_path / "a.ucm")
    assert ucm.track(ucm.load(tmp_path / "a.ucm")).lineage.values.tolist() == divided
    editor.undo()
    assert (ucm.track(editor).labels() == labels).all()
    editor.undo()
    assert (ucm.track(editor).labels() == PAIR).all()


def test_an_unlinked_cell_starts_a_track_until_it_is_linked_again():
    editor = editor_of(PAIR)
    editor.unlink((2, 44, 30))
    assert ucm.track(editor).lineage.values.tolist() == [[1, 0, 3, 0], [2, 0, 1, 0], [3, 2, 3, 0]]
    assert ucm.track(editor).graph.doubts() == []
    editor.link((1, 44, 31), (2, 45, 29))
    assert (ucm.track(editor).labels() == PAIR).all()


@pytest.mark.parametrize(
    ("other", "error", "words"),
    [
        ((0, 44, 30), ValueError, "two frames"),
        ((1, 0, 0), ValueError, "no object"),
        ((1, 99, 0), IndexError, "no pixel"),
    ],
)
def test_a_bad_link_is_refused(other, error, words):
    with pytest.raises(error, match=words):
        (editor := editor_of(PAIR)).link((0, 20, 30), other)
    assert not editor.annotations.unsaved


def test_an_edit_relinks_only_the_frames_around_it_and_gives_what_a_new_run_does(monkeypatch):
    editor, calls = editor_of(movie := wandering(1, frames=14, side=3)), []
    ucm.track(editor)
    link = lineage.link
    monkeypatch.setattr(lineage, "link", lambda *arguments: calls.append(1) or link(*arguments))
    editor.delete((7, *np.argwhere(movie[7] == 5)[0]))
    tracks = ucm.track(editor)
    assert len(calls) == 4
    assert (tracks.labels() == ucm.track(editor.labels()).labels()).all()
    assert (tracks.labels() == editor.labels()).all()


def test_a_mended_cell_can_be_unlinked():
    truth = discs([{1: (30, 30, 7), 2: (30, 70, 7)}] * 7)
    editor = ucm.Editor(
        segmented(truth * ((np.arange(7) != 3)[:, None, None] | (truth == 2)), photographed(truth))
    )
    assert ucm.track(editor).labels()[3, 30, 30] > 0
    editor.unlink((3, 30, 30))
    assert ucm.track(editor).lineage[["first", "last"]].values.tolist() == [[0, 2], [0, 6], [3, 6]]


def test_the_command_tracks_movies_and_leaves_other_images_alone(tmp_path):
    from typer.testing import CliRunner

    from napari_ucm.cli.main import app

    (folder := tmp_path / "in").mkdir()
    tifffile.imwrite(folder / "a.tif", dividing(), imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(folder / "b.tif", dividing()[0])
    words = ["segment", folder, "--out", tmp_path / "o", "--detector", "labels", "--track"]
    ran = CliRunner().invoke(app, [*map(str, words), "--table", str(tmp_path / "all.csv")])
    assert ran.exit_code == 0, ran.output
    table = pd.read_csv(tmp_path / "all.csv")
    assert (table.track.nunique(), table.parent.max(), table.track.isna().sum()) == (4, 1, 2)
    words += ["--export", "lineage,geff,trackmate", "--track-option", "divisions=false", "--update"]
    ran = CliRunner().invoke(app, [*map(str, words[:1]), str(folder / "a.tif"), *map(str, words[2:])])
    assert ran.exit_code == 0, ran.output
    assert len(pd.read_csv(tmp_path / "o/a.tracks.csv")) == tifffile.imread(tmp_path / "o/a.tif").max() == 3


def test_a_saved_file_brings_its_tracks_and_a_unit_converts_all(tmp_path):
    about = {"resolution": (2, 2), "metadata": {"axes": "TYX", "unit": "um"}}
    tifffile.imwrite(tmp_path / "a.tif", PAIR, imagej=True, **about)
    series = ucm.from_labels(ucm.read_image(tmp_path / "a.tif"))
    series.annotations.tracking = ucm.TrackSettings(max_distance=3)
    series.save(path := tmp_path / "a.ucm")
    table = ucm.region_table(path, unit="nm")
    assert table.area.tolist() == pytest.approx(table.pixels * 500**2)
    assert table.speed.max() == pytest.approx(1000)
    assert ucm.track(path, unit="nm").table().distance.tolist() == pytest.approx([3000, 0])
    with pytest.raises(ValueError, match="not to furlong"):
        ucm.region_table(path, unit="furlong")


@pytest.mark.parametrize("label", [0, 9])
def test_a_correction_stays_with_its_cell_when_the_clicked_pixel_is_painted_over(label):
    editor, spot = editor_of(PAIR), np.zeros(PAIR.shape, bool)
    editor.unlink((2, 44, 26))
    spot[2, 43:46, 24:28] = True
    editor.paint(spot, label)
    for _ in range(2):
        labels = ucm.track(editor).labels()
        assert labels[1, 44, 30] != labels[2, 44, 30] == labels[3, 44, 30]
        editor.undo()
