import geff
import numpy as np
import pandas as pd
import pytest
import tifffile
from colonies import dividing

import napari_ucm as ucm


@pytest.fixture
def tracks():
    movie = dividing()
    movie[2][movie[2] == 2] = 0
    return ucm.track(movie * 7, spacing=(0.5, 0.5), unit="µm")


def check(graph, time, x):
    steps = sorted(graph.nodes[b][time] - graph.nodes[a][time] for a, b in graph.edges)
    assert (len(graph), steps) == (14, [1] * 11 + [2])
    (mother,) = (graph.nodes[node] for node in graph if graph.out_degree(node) == 2)
    assert (mother[time], mother[x]) == (2, 16)


def test_geff_is_read_by_its_library(tracks, tmp_path):
    for _ in range(2):
        ucm.export(tmp_path / "a.geff", tracks)
    validation = geff.validate.data.ValidationConfig(graph=True, lineage=True, tracklet=True)
    graph, metadata = geff.read(tmp_path / "a.geff", data_validation=validation)
    check(graph, "t", "x")
    assert [axis.unit for axis in metadata.axes] == ["frame", "micrometer", "micrometer"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_trackmate_xml_is_read_by_geffs_converter(tracks, tmp_path):
    from geff.convert import from_trackmate_xml_to_geff

    ucm.export(tmp_path / "a.xml", tracks)
    from_trackmate_xml_to_geff(tmp_path / "a.xml", tmp_path / "a.geff")
    check(geff.read(tmp_path / "a.geff")[0], "FRAME", "POSITION_X")


def test_the_challenges_folder_has_no_track_with_a_gap(tracks, tmp_path):
    for _ in range(2):
        ucm.export(tmp_path / "RES", tracks, format="ctc")
    rows = np.loadtxt(tmp_path / "RES/res_track.txt", int).tolist()
    assert rows == [[1, 0, 2, 0], [2, 0, 1, 0], [3, 3, 5, 2], [4, 3, 5, 1], [5, 3, 5, 1]]
    mask = tifffile.imread(tmp_path / "RES/mask004.tif")
    assert (mask.dtype, mask[30, 66], mask[22, 33]) == (np.uint16, 3, 4)
    assert ucm.compare_tracks(tracks, tmp_path / "RES").errors == 0


@pytest.mark.parametrize(("name", "format"), [("RES", "ctc"), ("a.geff", None)])
def test_a_folder_with_other_files_is_not_replaced(tracks, tmp_path, name, format):
    (tmp_path / name).mkdir()
    (tmp_path / name / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        ucm.export(tmp_path / name, tracks, format=format)


def test_tables_and_label_images_agree(tracks, tmp_path):
    for name in ("a.csv", "a.tif"):
        ucm.export(tmp_path / name, tracks)
    ucm.export(tmp_path / "b.csv", tracks, format="lineage")
    table, labels = pd.read_csv(tmp_path / "a.csv"), tifffile.imread(tmp_path / "a.tif")
    assert table.groupby("track").pixels.sum().tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert pd.read_csv(tmp_path / "b.csv").daughters.tolist() == [2, 0, 0, 0]


@pytest.mark.parametrize(("name", "format"), [("RES", "ctc"), ("a.geff", None), ("a.xml", None)])
def test_a_movie_without_objects_is_written(tmp_path, name, format):
    ucm.export(tmp_path / name, ucm.track(np.zeros((2, 3, 4, 4), int)), format=format)
    assert (tmp_path / name).exists()
