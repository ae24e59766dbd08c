"""Tracking beside laptrack, btrack, motile and ultrack.

    python benchmarks/tracking.py prepare FOLDER    # the peers' inputs; then run tracking_peers.py
    python benchmarks/tracking.py links FOLDER      # from true masks
    python benchmarks/tracking.py images FOLDER     # from the images, with the doubts
    python benchmarks/tracking.py speed FOLDER

Run `prepare` with the release whose cells the peers are to link. Without their results, ours stand alone.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from movies import Movie, load
from scipy import ndimage
from timing import print_table

import napari_ucm as ucm

REAL = ("ecoli_supersegger", "epithelium_epicure", "yeast_yeastvision", "nuclei_mcf10", "spots_faketracks")
MOVIES = (*REAL, "rods_cellsium", "nuclei3d_simulated", "nuclei-1", "phase-1", "fast-1", "drift-1")
PEERS = ("laptrack", "btrack", "motile", "ultrack")
SEGMENTED = (*REAL[:4], "rods_cellsium", "nuclei3d_simulated", "nuclei-1", "phase-1")


def segmented(movie: Movie) -> ucm.Series:
    return ucm.segment(movie.image, "cells", axes="T" + "ZYX"[-len(movie.spacing) :], spacing=movie.spacing)


def prepare(folder: Path) -> None:
    """What the peers are given: the true masks under shuffled ids, and the cells that are found."""
    (folder / "inputs").mkdir(parents=True, exist_ok=True)
    for name in MOVIES:
        movie, steps, before = load(name), [], {}
        parents = dict(movie.lineage[:, [0, 3]].tolist())
        for frame in movie.labels:
            ids = np.unique(frame[frame > 0]).tolist()
            places = (
                np.reshape(ndimage.center_of_mass(frame > 0, frame, ids), (-1, frame.ndim)) * movie.spacing
            )
            now = dict(zip(ids, places, strict=True))
            steps += [
                now[i] - before[j] for i in ids if (j := i if i in before else parents.get(i)) in before
            ]
            before = now
        sizes = np.concatenate([np.unique(frame[frame > 0], return_counts=True)[1] for frame in movie.labels])
        facts = {
            "spacing": np.array(movie.spacing, float),
            "reach": np.percentile(np.linalg.norm(steps, axis=1), 99),
            "diameter": 1.2 * (np.median(sizes) * np.prod(movie.spacing)) ** (1 / len(movie.spacing)),
        }
        np.savez_compressed(folder / "inputs" / f"{name}.true.npz", labels=shuffled(movie.labels), **facts)
        if name in SEGMENTED:
            np.savez_compressed(
                folder / "inputs" / f"{name}.cells.npz", labels=segmented(movie).cut(), **facts
            )


def shuffled(labels: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    return np.stack(
        [np.append(0, random.permutation(labels.max()) + 1).astype("u2")[each] for each in labels]
    )


def of_peers(folder: Path, name: str, kind: str, movie: Movie) -> list[list]:
    """By peer, the scores of each of its runs."""
    from napari_ucm.core.runs import Runs
    from napari_ucm.metrics.tracks import matches, track_scores

    truth, found = true_parents(movie), []
    for peer in PEERS:
        found.append([])
        for run in map(np.load, folder.glob(f"{name}.{kind}.{peer}.*.npz")):
            labels = run["labels"]
            objects = [
                (t, label) for t, frame in enumerate(labels) for label in np.unique(frame[frame > 0]).tolist()
            ]
            numbers, parents = (
                {each: number for number, each in enumerate(objects)},
                np.full(len(objects), -1),
            )
            for t, label, later, other in run["links"].tolist():
                if (later, other) in numbers:
                    parents[numbers[later, other]] = numbers.get((t, label), -1)
            matched = matches(zip(map(Runs.of_array, labels), map(Runs.of_array, movie.labels), strict=True))
            found[-1].append(track_scores(parents, truth, matched))
    return found


def true_parents(movie: Movie) -> np.ndarray:
    from napari_ucm.tracking.lineage import Lineage

    frames = ucm.track(movie.labels, spacing=movie.spacing).graph.frames
    return Lineage.given(frames, dict(movie.lineage[:, [0, 3]].tolist())).parents


def best(runs: list, errors: str) -> str:
    """The fewest errors and the best division F1, even if those come from different runs."""
    fewest = min((getattr(run, errors) for run in runs), default=None)
    return "" if fewest is None else f"{fewest:g}, {max(run.division_f1 for run in runs):.2f}"


def links(folder: Path) -> None:
    rows, totals = [], np.zeros(2)
    for name in MOVIES:
        movie = load(name)
        tracks = ucm.track(shuffled(movie.labels), spacing=movie.spacing)
        ours, peers = (
            ucm.compare_tracks(tracks, movie.labels, movie.lineage),
            of_peers(folder, name, "true", movie),
        )
        rows.append([name, f"{ours.lnk:.3f}", *(best(runs, "link_errors") for runs in ([ours], *peers))])
        totals += 1 - ours.lnk, 1 - max((run.lnk for runs in peers for run in runs), default=np.nan)
    print_table(["Link errors, division F1", "Our LNK", "Ours", *PEERS], rows)
    print("Mean of 1 - LNK: {:.4f}; of the best peer on each movie: {:.4f}".format(*totals / len(MOVIES)))


def images(folder: Path) -> None:
    rows, doubts = [], []
    for name in SEGMENTED:
        series = segmented(movie := load(name))
        plain, mended = (ucm.track(series, mend=mend) for mend in (False, True))
        ours = [ucm.compare_tracks(tracks, movie.labels, movie.lineage) for tracks in (plain, mended)]
        peers = of_peers(folder, name, "cells", movie)
        least = min((run.errors for runs in peers for run in runs), default=np.nan)
        cells = [best(runs, "errors") for runs in ([ours[0]], [ours[1]], *peers)]
        rows.append([name, f"{ours[1].tra:.3f}", *cells, f"{ours[1].errors / least:.2f}"])
        editor, middle = ucm.Editor(series), len(movie.image) // 2
        cells = iter(map(plain.position_of, np.flatnonzero(plain.graph.times == middle)))
        relink = cpu_seconds(lambda e=editor, c=cells: (e.delete(next(c)), ucm.track(e)), 3)
        doubts.append([name, *doubt_gain(mended, movie), 1000 * relink])
        print(rows[-1], doubts[-1], file=sys.stderr, flush=True)
    print_table(["TRA errors, division F1", "Our TRA", "Not mended", "Ours", *PEERS, "Over the best"], rows)
    print_table(
        ["Doubts", "Objects at a wrong link", "Visits", "Found", "Gain over chance", "An edit, ms"], doubts
    )


def doubt_gain(tracks: ucm.Tracks, movie: Movie) -> tuple[int, int, int, float]:
    """Visit as many doubts as there are objects at a wrong link, and at least ten."""
    from napari_ucm.core.runs import Runs
    from napari_ucm.metrics.tracks import matches

    matched = matches(
        (frame.pieces.runs(), Runs.of_array(movie.labels[frame.frame])) for frame in tracks.result
    )
    truth, parents = true_parents(movie), tracks.parents
    true = {(matched[past], matched[each]) for each, past in enumerate(truth) if past >= 0}
    found = {(past, each) for each, past in enumerate(parents) if past >= 0}
    is_true = np.isin(np.arange(len(parents)), matched)  # a truth may leave out whole cells
    wrong = {each for link in true ^ found for each in link if each >= 0 and is_true[each]}
    visits = [each for each, _ in tracks.graph.doubts() if is_true[each]][: max(len(wrong), 10)]
    hits = len(wrong.intersection(visits))
    return len(wrong), len(visits), hits, hits / max(len(visits), 1) / (len(wrong) / is_true.sum() or np.nan)


def crowd(frames: int, side: int) -> np.ndarray:
    """Squares of three sizes that jostle about a grid."""
    random, movie = np.random.default_rng(0), np.zeros((frames, side * 9 + 9, side * 9 + 9), np.uint16)
    homes, sizes = np.indices((side, side)).reshape(2, -1) * 9 + 3, random.integers(3, 6, side**2)
    for frame in movie:
        (y, x), ids = homes + random.integers(-1, 2, homes.shape), random.permutation(side**2) + 1
        for down, across in np.ndindex(5, 5):
            frame[y + down, x + across] = ids * (sizes > max(down, across))
    return movie


def speed(folder: Path) -> None:
    """In seconds of one core, from label images. laptrack's are those of `tracking_peers.py`."""
    rows = []
    with ucm.limit_threads(1):
        for name in ("nuclei-1", "phase-1", "yeast_yeastvision"):
            labels, run = load(name).labels, folder / f"{name}.true.laptrack.1.npz"
            ours = cpu_seconds(lambda labels=labels: ucm.track(labels), 3)
            rows.append([name, ours, float(np.load(run)["seconds"]) if run.exists() else ""])
        million = crowd(100, 100)
        rows.append(["A million objects", cpu_seconds(lambda: ucm.track(million), 1), ""])
    print_table(["Linking, s", "Ours", "laptrack"], rows)
    rows = []
    for side in (10, 30):
        editor = ucm.Editor(ucm.from_labels(labels := crowd(30, side), axes="TYX"))
        cells = iter(np.argwhere(labels[15])[::200].tolist())
        ucm.track(editor)
        rows.append(
            [
                side**2,
                1000 * cpu_seconds(lambda e=editor, c=cells: (e.delete((15, *next(c))), ucm.track(e)), 5),
            ]
        )
    print_table(["Objects in a frame", "Deleting one and relinking, ms"], rows)


def cpu_seconds(function: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    {part.__name__: part for part in (prepare, links, images, speed)}[sys.argv[1]](Path(sys.argv[2]))
