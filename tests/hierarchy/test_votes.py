import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import same_partition, small_maps, smooth_noise

import napari_ucm as ucm
from napari_ucm.io.read.labels import read_seg


@given(small_maps(), st.sampled_from([1, 300, 2**40]), st.booleans())
def test_any_labels_come_back_as_given(values, step, with_image):
    labels = values.astype(np.int64) % 5 * step
    tree = ucm.from_labels(labels, *[smooth_noise((*values.shape, 2))[..., 0]] * with_image, **_axes(values))
    assert np.array_equal(tree.cut(), labels)
    assert np.array_equal(ucm.Editor(tree).labels(), labels)
    assert np.array_equal(tree.remerged("depth").cut(), labels)
    assert np.array_equal(tree.cut(0) > 0, labels > 0)


def _axes(values):
    return {"axes": "ZYX"[-values.ndim :], "detector": "gradient"}


@pytest.fixture
def clump():
    """Label 70 covers two things; labels 8 and 9 are one thing."""
    image, labels = np.zeros((60, 90)), np.zeros((60, 90), np.uint16)
    image[10:30, 10:40], image[10:30, 40:60], image[40:55, 10:60] = 0.5, 1, 0.8
    labels[9:31, 9:61], labels[40:55, 10:40], labels[40:55, 40:60] = 70, 8, 9
    return image + 0.02 * smooth_noise(image.shape, 1), labels


def test_regions_split_along_the_image_and_merge_where_it_shows_nothing(clump, tmp_path):
    image, labels = clump
    tree = ucm.from_labels(labels, image, detector="gradient")
    assert np.array_equal(tree.cut(regions=3), np.where(labels == 9, 8, labels))
    ucm.Editor(tree).split((20, 20))
    tree.save(tmp_path / "work.ucm")
    ucm.export(tmp_path / "out.tif", ucm.load(tmp_path / "work.ucm"))
    result = ucm.read_labels(tmp_path / "out.tif")
    assert np.array_equal(result[labels != 70], labels[labels != 70])
    assert (np.unique(result[12:28, 12:38]).tolist(), np.unique(result[12:28, 42:58]).tolist()) == (
        [70],
        [71],
    )


def test_without_an_image_a_clump_splits_at_its_neck():
    y, x = np.mgrid[:40, :70]
    labels = 5 * ((np.hypot(y - 20, x - 22) < 16) | (np.hypot(y - 20, x - 48) < 14))
    editor = ucm.Editor(ucm.from_labels(labels))
    editor.split((20, 22))
    assert editor.labels()[20, [10, 33, 39, 60]].tolist() == [5, 5, 6, 6]


def stripes(*edges):
    return np.tile(np.searchsorted(edges, np.arange(80), side="right") + 1, (12, 1))


def test_boundaries_rank_by_votes_though_no_two_people_draw_them_alike():
    tree = ucm.from_labels([stripes(19, 40, 60), stripes(20, 42), stripes(22)])
    assert [tree.distance((5, x), (5, x + 20)) for x in (10, 30, 50)] == pytest.approx([1, 2 / 3, 1 / 3])
    assert same_partition(
        tree.cut() * (np.arange(80) // 2 != 20), stripes(20, 40) * (np.arange(80) // 2 != 20)
    )


def test_no_crumb_is_left_where_shifted_outlines_cross():
    tiles = np.kron(np.arange(1, 10).reshape(3, 3), np.ones((30, 30), int))
    shifted = [np.pad(tiles, [(shift, 4 - shift)] * 2, mode="edge") for shift in range(5)]
    assert ucm.compare(ucm.from_labels(shifted).cut(), shifted[2]).regions == 9


def test_labels_are_kept_where_the_image_is_nan(clump):
    image, labels = clump
    assert np.array_equal(
        ucm.from_labels(labels, np.where(labels == 8, np.nan, image), "gradient").cut(), labels
    )


def test_the_majority_decides_what_is_background():
    one, other, third = np.zeros((3, 20, 40), int)
    one[2:8, 2:8], other[2:8, 2:8], third[2:8, 2:8] = 4, 1, 9
    other[10:18, 10:18], third[10:18, 10:18] = 2, 3
    one[2:8, 30:38] = 6
    assert ucm.from_labels([one, other, third]).cut()[[5, 14, 5, 19], [5, 14, 33, 0]].tolist() == [4, 5, 0, 0]
    assert ucm.disagreement([one, other, third])[[5, 14, 5, 19], [5, 14, 33, 0]] * 3 == pytest.approx(
        [0, 1, 1, 0]
    )


def test_peoples_majority_agrees_with_them_better_than_they_do_with_each_other(data):
    people = [read_seg(path) + 1 for path in sorted((data / "bsds300_seg").glob("42049_*.seg"))]
    assert ucm.compare(ucm.from_labels(people).cut(), people).vi < 0.8 * ucm.agreement(people).vi


def test_each_frame_of_a_movie_starts_as_given(clump):
    image, labels = clump
    movie = np.stack([labels, labels[::-1] * 2])
    series = ucm.from_labels(movie, np.stack([image, image[::-1]]), axes="TYX", detector="gradient")
    assert np.array_equal(series.cut(), movie)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.full((4, 5), 0.5),), "whole numbers"),
        ((np.full((4, 5), -1),), "from -1"),
        (([np.ones((4, 5)), np.ones((4, 6))],), r"\(4, 6\).*\(4, 5\)"),
        ((np.ones((4, 5)), np.ones((6, 5))), r"\(4, 5\).*\(6, 5\)"),
        (ucm.generate_tissue((96, 96)), "swapped"),
        (([],), "at least one"),
    ],
)
def test_bad_labels_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        ucm.from_labels(*arguments)


def test_a_sweep_scores_background_and_parts_as_the_cuts_have_them():
    image, cells = ucm.generate_tissue((64, 64), cell=14)
    tree = ucm.from_labels(cells % 7 * 3, image, "gradient")
    levels = ucm.sweep(tree, [cells, cells // 2])
    for scores in (levels[0], levels.at(), levels[-2], levels.best("covering")):
        expected = ucm.compare(tree.cut(scores.threshold), [cells, cells // 2]).to_dict()
        assert all(scores[name] == pytest.approx(expected[name]) for name in expected.keys() - {"regions"})
    assert ucm.evaluate([tree], [cells % 7], thresholds=9).covering["best"] == pytest.approx(1)


@pytest.mark.parametrize("radius", [3, 12])
def test_split_parts_two_nuclei_under_one_label_even_where_the_image_shows_no_seam(radius):
    y, x = np.indices((60, 80)) - np.reshape([30, 40], (2, 1, 1))
    along, across = (x + y) / np.sqrt(2), (x - y) / np.sqrt(2)
    joined = np.hypot(np.abs(along) - 0.7 * radius, across) < radius
    image = joined + np.random.default_rng(0).normal(0, 0.05, joined.shape)
    editor = ucm.Editor(ucm.from_labels(joined * 7, image, "cells", scale=4 * radius))
    editor.split((30, 40))
    assert ucm.compare(editor.labels(), joined * (1 + (along > 0)), ignore=0).covering > 0.8


def test_files_and_work_vote_too(tmp_path):
    ucm.export(path := tmp_path / "a.tif", [[1, 1, 1, 2, 2]])
    other = ucm.from_labels(np.array([[5, 5, 6, 6, 6]]))
    assert ucm.disagreement([path, other]).tolist() == [[0, 0, 0.5, 0, 0]]
