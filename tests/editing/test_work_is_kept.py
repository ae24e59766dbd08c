"""Work that similar tools lose or change."""

import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
from oracles import same_partition, smooth_noise

import napari_ucm as ucm
from napari_ucm.api.pipeline import segment_source
from napari_ucm.core.runs import Runs
from napari_ucm.editing import document as documents
from napari_ucm.editing.document import Trees
from napari_ucm.hierarchy.merging.rules import MergeRule
from napari_ucm.io.work.file import save
from napari_ucm.io.work.marks import summary_of

MOVIE = np.stack([smooth_noise((24, 26), seed=seed) for seed in range(4)])


def edited_series(movie, **options):
    series = ucm.segment(movie, "gradient", axes="TYX", **options)
    series.annotations.regions = 5
    ucm.Editor(series).split((0, 4, 4))
    return series


@pytest.mark.parametrize(("value", "where", "cause"), [(np.nan, ..., "NaN"), (np.inf, (3, 3), "infinity")])
def test_a_bad_frame_does_not_stop_the_others_from_saving(tmp_path, value, where, cause):
    movie = MOVIE.copy()
    movie[2][where] = value
    series = edited_series(movie)
    with pytest.raises(ValueError, match=f"Frame 2.*{cause}"):
        series[2]
    series.save(tmp_path / "a.ucm")
    again = ucm.load(tmp_path / "a.ucm")
    for frame in (0, 3):
        np.testing.assert_array_equal(ucm.Editor(again[frame]).labels(), ucm.Editor(series[frame]).labels())
    with pytest.raises(ValueError, match=f"Frame 2.*{cause}"):
        again[2]


def test_saving_a_lazy_movie_reads_no_other_frame(tmp_path):
    is_there = True

    def read(block):
        if not is_there:
            raise FileNotFoundError("It has moved.")
        return block

    series = edited_series(da.from_array(MOVIE, (1, -1, -1)).map_blocks(read, meta=MOVIE[:0]))
    is_there = False
    series.save(tmp_path / "a.ucm")
    again = ucm.load(tmp_path / "a.ucm")
    assert ucm.Editor(again[0]).count() == 6
    with pytest.raises(ValueError, match=r"Frame 1: It was not segmented.*image="):
        again[1]
    np.testing.assert_array_equal(ucm.load(tmp_path / "a.ucm", MOVIE).cut(), edited_series(MOVIE).cut())


def test_unvisited_frames_come_from_the_images_file_after_both_have_moved(tmp_path):
    (tmp_path / "here").mkdir()
    tifffile.imwrite(tmp_path / "here/a.tif", MOVIE, imagej=True, metadata={"axes": "TYX"})
    source = ucm.read_image(tmp_path / "here/a.tif", lazy=True).source(ucm.Settings("gradient"))
    ucm.Series(segment_source(source, frame=(0,))).save(tmp_path / "here/a.ucm")
    (tmp_path / "here").rename(tmp_path / "there")
    np.testing.assert_array_equal(ucm.load(tmp_path / "there/a.ucm").cut(), edited_series(MOVIE).cut())


def test_a_series_and_its_frames_have_one_set_of_edits(tmp_path):
    series = edited_series(MOVIE)
    ucm.Editor(series[1]).delete((4, 4))
    labels = ucm.Editor(series).labels()
    assert [len(np.setdiff1d(frame, [0])) for frame in labels] == [6, 4, 5, 5]
    series.save(tmp_path / "all.ucm")
    series[1].save(tmp_path / "one.ucm")
    ucm.export(tmp_path / "first.tif", series[0])
    np.testing.assert_array_equal(ucm.Editor(ucm.load(tmp_path / "all.ucm")).labels(), labels)
    np.testing.assert_array_equal(ucm.Editor(ucm.load(tmp_path / "one.ucm")).labels(), labels[1])
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "first.tif"), labels[0])
    np.testing.assert_array_equal(ucm.Editor(pickle.loads(pickle.dumps(series))).labels(), labels)


def test_a_remerged_copy_leaves_the_original():
    tree = ucm.build(MOVIE[0])
    before, by_depth = ucm.Editor(tree).labels(), tree.remerged("depth").heights
    copy = tree.remerged(MergeRule("depth", lambda graph: graph.means + 5))
    copy.annotations.regions = 2
    ucm.Editor(copy).delete((0, 0))
    np.testing.assert_array_equal(ucm.Editor(tree).labels(), before)
    np.testing.assert_array_equal(tree.remerged("depth").heights, by_depth)


def test_a_series_is_of_the_values_at_the_call():
    movie, mask = MOVIE.copy(), MOVIE > 0.1
    expected = ucm.segment(movie, "gradient", axes="TYX", mask=mask).cut(regions=10)
    series = ucm.segment(movie, "gradient", axes="TYX", mask=mask)
    movie[:], mask[:] = 0, True
    np.testing.assert_array_equal(series.cut(regions=10), expected)


@pytest.mark.parametrize("by_name", [True, False])
def test_every_setting_and_the_mask_are_recorded(tmp_path, by_name):
    detector = ["gradient"] if by_name else [ucm.DETECTORS["gradient"].load()(levels=(0, 2))]
    options = {"scale": 3} | ({"levels": (0, 2)} if by_name else {})
    mask = MOVIE[0] > 0.1
    tree = ucm.segment(MOVIE[0], *detector, spacing=(2, 1), min_size=5, merge="depth", mask=mask, **options)
    tree.save(tmp_path / "a.ucm")
    source = ucm.load(tmp_path / "a.ucm").source
    expected = ucm.Settings("gradient", {"scale": 3, "levels": (0, 2)}, "YX", None, False, (2, 1), "depth", 5)
    assert source.settings == expected
    np.testing.assert_array_equal(source.mask, mask)
    assert source.image is None  # a script's file holds no pixels that it can do without
    ucm.save_settings(tmp_path / "a.json", source.settings)
    assert ucm.load_settings(tmp_path / "a.json") == expected


def test_finished_work_does_not_change_when_an_algorithm_does(tmp_path, monkeypatch):
    tree = ucm.build(MOVIE[0])
    seeds = np.zeros(tree.shape, int)
    seeds[2, 2], seeds[20, 20] = 1, 2
    ucm.Editor(tree).seed(seeds)
    finished = ucm.Editor(tree).labels()
    tree.save(tmp_path / "a.ucm")
    spread = documents.nearest_seed
    monkeypatch.setattr(documents, "nearest_seed", lambda tree, seeds, _: spread(tree, seeds, 0))
    again = ucm.Editor(ucm.load(tmp_path / "a.ucm"))
    again.delete((2, 2))
    np.testing.assert_array_equal(again.labels(), finished * (finished == 2))
    again.seed(seeds[::-1])
    assert not np.array_equal(again.labels() == 2, finished == 2)


def test_marks_and_undo_outlive_slicing_and_objects_stay_apart():
    editor = ucm.Editor(ucm.segment(MOVIE, "gradient", slices=True))
    editor.annotations.regions = 2
    for plane in (0, 1):
        editor.split((plane, *np.argwhere(editor.labels()[plane] == 1)[0]))
    editor.fill = "nothing"
    apart = editor.labels().astype(int)
    apart += (apart > 0) * 100 * np.arange(4)[:, None, None]
    editor.replace_tree(ucm.segment(MOVIE, "gradient"))
    assert same_partition(editor.labels(), apart)
    assert len(editor.objects) == 4
    editor.undo(), editor.undo()
    assert len(editor.objects) == 2
    editor.redo()
    assert len(editor.objects) == 4


def test_a_visit_to_a_coarser_level_loses_no_detail():
    fine = smooth_noise((40, 48))
    editor = ucm.Editor(ucm.build(fine))
    editor.fill = "nothing"
    editor.paint(fine > 0.6, 7)
    coarse = ucm.build(fine[1::2, 1::2]).document
    coarse.take_work_of(editor.document)
    np.testing.assert_array_equal(ucm.Editor(coarse).labels(), 7 * (fine > 0.6)[1::2, 1::2])
    corner = np.zeros(coarse.shape, bool)
    corner[:3, :3] = True
    ucm.Editor(coarse).paint(corner, 8)
    editor.document.take_work_of(coarse)
    np.testing.assert_array_equal(
        editor.labels(), np.where(corner.repeat(2, 0).repeat(2, 1), 8, 7 * (fine > 0.6))
    )
    editor.undo()
    np.testing.assert_array_equal(editor.labels(), 7 * (fine > 0.6))


def test_objects_that_were_saved_without_their_tree_outlive_their_image(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", MOVIE[0])
    editor = ucm.Editor(segment_source(ucm.read_image(tmp_path / "a.tif").source(ucm.Settings("gradient"))))
    editor.fill = "nothing"
    editor.paint(MOVIE[0] > 0.5, 3)
    save(editor.document, tmp_path / "a.ucm", with_image=False, with_trees=False)
    assert ucm.load(tmp_path / "a.ucm").n_leaves == editor.document.tree().n_leaves > 1
    (tmp_path / "a.tif").unlink()
    np.testing.assert_array_equal(ucm.Editor(ucm.load(tmp_path / "a.ucm")).labels(), 3 * (MOVIE[0] > 0.5))


def test_choices_set_with_numpy_numbers_are_saved_and_the_later_level_counts(tmp_path):
    tree = ucm.build(MOVIE[0])
    work = tree.annotations
    work.threshold, work.regions, work.limit = np.float32(0.1), np.int64(3), np.float32(0.5)
    work.names[np.uint16(4)], work.background = 12, np.int32(2)
    tree.save(tmp_path / "a.ucm")
    again = ucm.load(tmp_path / "a.ucm").annotations
    assert (again.threshold, again.regions, again.limit, again.names, again.background) == (
        None,
        3,
        0.5,
        {4: "12"},
        2,
    )


@pytest.mark.parametrize("is_corrected", [False, True])
def test_the_detectors_nuclei_and_their_corrections_are_saved_apart(tmp_path, is_corrected):
    cells = np.kron([[1, 2], [3, 4]], np.ones((8, 8), int))
    nuclei = cells * np.tile(np.pad(np.ones((2, 2), int), 3), (2, 2))
    tree = replace(ucm.from_labels(cells).document.tree(), nuclei=Runs.of_array(nuclei))
    editor = ucm.Editor(documents.Document(Trees.of(tree)))
    editor.paint_nuclei(is_corrected * np.eye(16, dtype=bool))
    save(editor.document, tmp_path / "a.ucm")
    again = ucm.load(tmp_path / "a.ucm").document
    assert again.tree().nuclei.same_as(tree.nuclei)
    assert again.nuclei(()).same_as(editor.document.nuclei(()))
    assert again.annotations.has_marks == summary_of(tmp_path / "a.ucm").has_marks == is_corrected
