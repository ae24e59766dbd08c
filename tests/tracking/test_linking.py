from itertools import product

import dask.array as da
import numpy as np
import pytest
from colonies import discs, dividing, shuffled, wandering

import napari_ucm as ucm
from napari_ucm.core.runs import Runs
from napari_ucm.tracking.matching import Divisions, chances
from napari_ucm.tracking.objects import Detections


def rows(movie, **settings):
    return ucm.track(movie, **settings).lineage.values.tolist()


@pytest.mark.parametrize("shape", [(9, 7), (4, 5, 6)])
def test_moments_are_those_of_the_pixels(shape):
    labels = np.random.default_rng(0).choice([0, 3, 3, 3, 90], shape)
    spacing = np.array([2.5, 1, 1.5])[-len(shape) :]
    objects = Detections.of(Runs.of_array(labels), shape, spacing)
    for row, label in enumerate([3, 90]):
        points = np.argwhere(labels == label) * spacing
        assert objects.centres[row] == pytest.approx(points.mean(axis=0))
        assert objects.moments[row] == pytest.approx(np.cov(points.T, bias=True) + np.diag(spacing**2) / 12)
        assert labels.flat[objects.anchors[row]] == label


def test_chances_are_exact_where_the_options_form_no_loop():
    near, odds = np.array([[0, 1], [1, 2], [2, 3]]), np.array([[3.0, 5], [2, 7], [4, 1]])
    divisions = Divisions(np.array([0]), np.array([0]), np.array([1]), np.array([6.0]))
    options = [
        [((), 1), *(((j,), w) for j, w in zip(*pair, strict=True))] for pair in zip(near, odds, strict=True)
    ]
    options[0].append(((0, 1), 6))
    expected, total = np.zeros((3, 4)), 0
    for choice in product(*options):
        used = [target for targets, _ in choice for target in targets]
        if len(set(used)) == len(used):
            total += (weight := np.prod([each for _, each in choice]))
            for source, (targets, _) in enumerate(choice):
                expected[source, list(targets)] += weight
    found = chances(near, odds, 4, divisions)[0]
    assert found == pytest.approx(np.take_along_axis(expected, near, 1) / total, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"drift": 14}, {"ndim": 3, "side": 2, "frames": 4}])
def test_cells_are_followed_whatever_their_ids(seed, options):
    movie = wandering(seed, **options)
    assert ucm.compare_tracks(ucm.track(shuffled(movie)), movie).errors == 0


def test_cells_may_move_more_than_a_diameter_in_all_directions():
    angles = np.arange(6) * np.pi / 3
    frames = [
        {
            i + 1: (100 + (20 + 11 * t) * np.sin(a), 100 + (20 + 11 * t) * np.cos(a), 4)
            for i, a in enumerate(angles)
        }
        for t in range(6)
    ]
    movie = discs(frames, (200, 200))
    assert ucm.compare_tracks(ucm.track(shuffled(movie)), movie).errors == 0
    assert len(rows(movie, max_distance=9, gap=0)) == 36
    assert len(rows(movie, max_distance=9, spacing=(0.5, 0.5))) == 6


def test_a_division_starts_two_tracks():
    tracks = ucm.track(movie := dividing())
    assert tracks.lineage.values.tolist() == [[1, 0, 2, 0], [2, 0, 5, 0], [3, 3, 5, 1], [4, 3, 5, 1]]
    assert (tracks.labels() == movie).all()
    assert not ucm.track(movie, divisions=False).lineage.parent.any()


@pytest.mark.parametrize(("gap", "count"), [(0, 26), (1, 26), (2, 25), (9, 25)])
def test_a_gap_is_bridged_if_it_is_short_enough(gap, count):
    movie = wandering(0)
    movie[3:5][movie[3:5] == 13] = 0
    assert len(rows(shuffled(movie), gap=gap)) == count


def test_empty_frames_and_movies():
    movie = wandering(0, frames=5)
    movie[2] = 0
    assert [row[1:] for row in rows(movie)] == [[0, 4, 0]] * 25
    assert len(rows(movie[:1])) == 25
    nothing = ucm.track(0 * movie)
    assert (len(nothing.table()), nothing.labels().max(), len(ucm.region_table(nothing))) == (0, 0, 0)


def test_a_lazy_movie_is_read_a_frame_at_a_time_and_stays_lazy():
    movie, read = dividing(), []
    lazy = da.from_array(movie, (1, 40, 40)).map_blocks(lambda block: read.append(1) or block, meta=movie[:0])
    tracks = ucm.track(lazy)
    assert len(read) == lazy.npartitions
    assert isinstance(tracks.labels(), da.Array)
    assert (tracks.labels().compute() == movie).all()


def test_huge_ids():
    movie = dividing()
    assert (ucm.track(movie.astype(np.int64) * 10**12).labels() == movie).all()


@pytest.mark.parametrize(
    ("movie", "settings", "words"),
    [
        (np.ones((4, 4), int), {}, "needs a movie"),
        (np.ones((2, 4, 4), int), {"axes": "ZYX"}, "needs a movie"),
        (-np.ones((2, 4, 4), int), {}, "0 or more"),
        (np.full((2, 4, 4), 0.5), {}, "whole"),
        (np.ones((2, 4, 4), int), {"gap": -1}, "gap"),
        (np.ones((2, 4, 4), int), {"max_distance": float("nan")}, "max_distance"),
    ],
)
def test_bad_input_is_named(movie, settings, words):
    with pytest.raises(ValueError, match=words):
        ucm.track(movie, **settings)


def test_the_first_doubt_is_the_cell_that_vanishes():
    movie = wandering(0)
    movie[4:][movie[4:] == 13] = 0
    tracks = ucm.track(movie)
    number, reason = tracks.graph.doubts()[0]
    assert (movie[tracks.position_of(number)], tracks.position_of(number)[0], reason) == (13, 3, "ends")
