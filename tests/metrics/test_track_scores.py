from dataclasses import astuple

import numpy as np
import pytest
from colonies import discs, dividing, wandering

import napari_ucm as ucm
from napari_ucm.core.runs import Runs
from napari_ucm.metrics.tracks import matches, track_scores

# What traccuracy 0.4.3 gives for `spoiled`, linked by `lineage_by_ids`: TRA, LNK and DET.
RECORDED = {
    0: (0.8675475, 0.5730028, 0.9065693),
    1: (0.8669419, 0.5582656, 0.9079137),
    2: (0.858529, 0.5946667, 0.893617),
}


def spoiled(seed):
    """A truth with divisions, and a copy in which cells are missed, merged and broken."""
    random, truth = np.random.default_rng(seed), wandering(seed, side=4)
    rows = [[i, 0, 7, 0] for i in range(1, 17)]
    for mother in (3, 6, 11):
        time = rows[mother - 1][2] = random.integers(1, 6)
        for frame in truth[time + 1 :]:
            y, x = np.nonzero(frame == mother)
            frame[y, x] = len(rows) + 1 + (x > x.mean())
        rows += [[len(rows) + each, time + 1, 7, mother] for each in (1, 2)]
    seen = truth.copy()
    for frame in seen:
        missed, merged, host, broken = random.choice(np.unique(frame)[1:], 4, replace=False)
        frame[frame == missed], frame[frame == merged] = 0, host
        frame[::2][frame[::2] == broken] = 50
    return seen, truth, np.array(rows)


def lineage_by_ids(movie, rows):
    """The objects as (frame, id), and the parent of each. No tracker has a say, so the scores hold still."""
    objects = [(time, id) for time, frame in enumerate(movie) for id in np.unique(frame)[1:].tolist()]
    numbers, mothers = {each: at for at, each in enumerate(objects)}, dict(rows[:, [0, 3]].tolist())
    parents = [numbers.get((t - 1, id), numbers.get((t - 1, mothers.get(id)), -1)) for t, id in objects]
    return objects, np.array(parents)


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_those_that_traccuracy_gave(seed):
    seen, truth, rows = spoiled(seed)
    matched = matches(zip(map(Runs.of_array, seen), map(Runs.of_array, truth), strict=True))
    scores = track_scores(lineage_by_ids(seen, rows)[1], lineage_by_ids(truth, rows)[1], matched)
    assert astuple(scores)[:3] == pytest.approx(RECORDED[seed], abs=1e-6)


def traccuracy_scores(truth, result):
    import traccuracy
    from traccuracy.matchers import CTCMatcher
    from traccuracy.metrics import CTCMetrics

    scores = traccuracy.run_metrics(truth, result, CTCMatcher(), [CTCMetrics()])[0][0]["results"]
    return [scores[name] for name in ("TRA", "LNK", "DET")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_traccuracy_gives_the_recorded_scores(seed):
    traccuracy = pytest.importorskip("traccuracy")
    import networkx

    (seen, truth, rows), graphs = spoiled(seed), []
    for movie in (truth, seen):
        (objects, parents), graph = lineage_by_ids(movie, rows), networkx.DiGraph()
        for at, (time, id) in enumerate(objects, 1):
            graph.add_node(at, t=time, segmentation_id=id, y=0, x=0)
        graph.add_edges_from((parent + 1, at) for at, parent in enumerate(parents.tolist(), 1) if parent >= 0)
        graphs.append(traccuracy.TrackingGraph(graph, movie, location_keys=("y", "x")))
    assert traccuracy_scores(*graphs) == pytest.approx(RECORDED[seed], abs=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_traccuracy_reads_our_folder_and_agrees(seed, tmp_path):
    pytest.importorskip("traccuracy")
    import tifffile
    from traccuracy.loaders import load_ctc_data

    seen, truth, rows = spoiled(seed)
    tracks = ucm.track(seen)
    ucm.export(tmp_path / "RES", tracks, format="ctc")
    (tmp_path / "TRA").mkdir()
    np.savetxt(tmp_path / "TRA/man_track.txt", rows, "%d")
    for time, frame in enumerate(truth):
        tifffile.imwrite(tmp_path / f"TRA/man_track{time:03}.tif", frame)
    expected = traccuracy_scores(*(load_ctc_data(str(tmp_path / name)) for name in ("TRA", "RES")))
    assert astuple(ucm.compare_tracks(tracks, tmp_path / "TRA"))[:3] == pytest.approx(expected)


@pytest.mark.parametrize(("off", "f1"), [(0, 1), (1, 1), (-1, 1), (2, 0)])
def test_a_division_may_be_one_frame_off(off, f1):
    def movie(time):
        halves = discs([{2: (30, 24, 6), 3: (30, 37, 6)}] * 8)
        halves[:time] = halves[:time] > 0
        return halves

    assert ucm.compare_tracks(ucm.track(movie(4 + off)), movie(4), {2: 1, 3: 1}).division_f1 == f1


def test_a_missed_division_costs_a_link_and_the_kind_of_another():
    scores = ucm.compare_tracks(ucm.track(dividing(), divisions=False), dividing(), {3: 1, 4: 1})
    assert (scores.missed_links, scores.wrong_kind, scores.errors, scores.division_f1) == (1, 1, 2.5, 0)


def test_a_truth_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="shape"):
        ucm.compare_tracks(dividing(), dividing()[1:])
    with pytest.raises(ValueError, match="four whole numbers"):
        ucm.compare_tracks(dividing(), dividing(), [[1, 2]])
