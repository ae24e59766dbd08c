from dataclasses import astuple

import numpy as np
import pytest
from colonies import discs, dividing, wandering

import napari_ucm as ucm

# What traccuracy 0.4.3 gives for `spoiled`: TRA, LNK and DET.
RECORDED = {
    0: (0.866903, 0.5674931, 0.9065693),
    1: (0.8628136, 0.5230352, 0.9079137),
    2: (0.8485133, 0.5093333, 0.893617),
}


def spoiled(seed):
    """A truth with divisions, and tracks of a copy in which cells are missed, merged and broken."""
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
    return ucm.track(seen), truth, np.array(rows)


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_those_that_traccuracy_gave(seed):
    assert astuple(ucm.compare_tracks(*spoiled(seed)))[:3] == pytest.approx(RECORDED[seed], abs=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_traccuracy_reads_our_folder_and_agrees(seed, tmp_path):
    traccuracy = pytest.importorskip("traccuracy")
    import tifffile
    from traccuracy.loaders import load_ctc_data
    from traccuracy.matchers import CTCMatcher
    from traccuracy.metrics import CTCMetrics

    tracks, truth, rows = spoiled(seed)
    ucm.export(tmp_path / "RES", tracks, format="ctc")
    (tmp_path / "TRA").mkdir()
    np.savetxt(tmp_path / "TRA/man_track.txt", rows, "%d")
    for time, frame in enumerate(truth):
        tifffile.imwrite(tmp_path / f"TRA/man_track{time:03}.tif", frame)
    graphs = [load_ctc_data(str(tmp_path / name)) for name in ("TRA", "RES")]
    theirs = traccuracy.run_metrics(*graphs, CTCMatcher(), [CTCMetrics()])[0][0]["results"]
    expected = [theirs[name] for name in ("TRA", "LNK", "DET")]
    assert astuple(ucm.compare_tracks(tracks, tmp_path / "TRA"))[:3] == pytest.approx(expected)
    assert RECORDED[seed] == pytest.approx(expected, abs=1e-6)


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
