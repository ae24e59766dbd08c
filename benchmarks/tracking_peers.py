"""Run other trackers on the label movies that `tracking.py prepare` wrote, in an environment that has them.

    pip install laptrack btrack motile ultrack
    python benchmarks/tracking_peers.py FOLDER laptrack btrack motile ultrack

Each peer is told more than we are: `reach`, the length that 99% of the true links stay under, and the cells'
diameter. The quick ones are run at several multiples of that reach, and the benchmark takes their best.
"""

import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from skimage.measure import regionprops_table

TIME_LIMIT = 300  # seconds for a solver
Spacing = tuple[float, ...]
Tracked = tuple[np.ndarray, np.ndarray]  # labels, which ultrack changes, and links


def centres(labels: np.ndarray, spacing: Spacing) -> tuple[pd.DataFrame, list[str]]:
    axes = list("zyx"[-len(spacing) :])
    tables = [
        pd.DataFrame(regionprops_table(frame, properties=("label", "centroid"), spacing=spacing)).assign(t=t)
        for t, frame in enumerate(labels)
    ]
    table = pd.concat(tables, ignore_index=True).set_axis(["label", *axes, "t"], axis=1)
    return table.astype({"label": int}), axes


def named(table: pd.DataFrame, edges: list) -> np.ndarray:
    """Pairs of rows as (frame, label, frame, label)."""
    return table[["t", "label"]].to_numpy()[np.array(edges, int).reshape(-1, 2)].reshape(-1, 4)


def laptrack(labels: np.ndarray, spacing: Spacing, reach: float, diameter: float) -> Tracked:
    from laptrack import LapTrack

    table, axes = centres(labels, spacing)
    rows = [np.flatnonzero(table.t == t) for t in range(len(labels))]
    tracker = LapTrack(
        cutoff=reach**2,
        gap_closing_cutoff=reach**2,
        gap_closing_max_frame_count=2,
        splitting_cutoff=max(reach, diameter) ** 2,
    )
    places = table[axes].to_numpy()
    graph = tracker.predict([places[each] for each in rows])
    return labels, named(table, [[rows[t][i] for t, i in sorted(edge)] for edge in graph.edges])


def btrack(labels: np.ndarray, spacing: Spacing, reach: float, diameter: float) -> Tracked:
    """The settings of its example for cells, in whose pixels a step may be 40 long."""
    import btrack
    from btrack.models import HypothesisModel, MotionModel

    table, axes = centres(labels, spacing)
    scale = 40 / max(reach, diameter / 2)
    noise = 15 * np.array([[0.5] * 3 + [1] * 3])
    motion = MotionModel(
        measurements=3,
        states=6,
        A=np.eye(6) + np.eye(6, k=3),
        H=np.eye(3, 6),
        P=150 * np.diag([0.1] * 3 + [1] * 3),
        R=5 * np.eye(3),
        G=noise,
        accuracy=7.5,
        prob_not_assign=0.001,
        max_lost=2,
    )
    hypotheses = HypothesisModel(
        hypotheses=["P_FP", "P_init", "P_term", "P_link", "P_branch", "P_dead"],
        lambda_time=5,
        lambda_dist=3,
        lambda_link=10,
        lambda_branch=50,
        eta=1e-10,
        theta_dist=20,
        theta_time=5,
        dist_thresh=40,
        time_thresh=2,
        apop_thresh=5,
        segmentation_miss_rate=0.1,
        apoptosis_rate=0.001,
        relax=True,
    )
    with btrack.BayesianTracker(verbose=False) as tracker:
        tracker.configure(btrack.config.TrackerConfig(motion_model=motion, hypothesis_model=hypotheses))
        tracker.max_search_radius = 60
        tracker.append({"t": table.t.to_numpy(), **{axis: table[axis].to_numpy() * scale for axis in axes}})
        tracker.volume = tuple((0, side * scale) for side in np.multiply(labels.shape[1:], spacing)[::-1])
        tracker.track()
        tracker.optimise({"tm_lim": 30_000})  # it may not close the last 0.3% of its gap
        tracks = {each.ID: ([row for row in each.refs if row >= 0], each.parent) for each in tracker.tracks}
    edges = []
    for number, (rows, parent) in tracks.items():
        chain = (tracks[parent][0][-1:] if parent != number and parent in tracks else []) + rows
        edges += [edge for edge in pairwise(chain) if table.t[edge[0]] < table.t[edge[1]]]
    return labels, named(table, edges)


def motile(labels: np.ndarray, spacing: Spacing, reach: float, diameter: float) -> Tracked:
    import motile
    from motile import constraints, costs, variables

    table, axes = centres(labels, spacing)
    reach, places, times = max(reach, diameter), table[axes].to_numpy(), table.t.to_numpy()
    graph = motile.TrackGraph()
    for row, t in enumerate(times):
        graph.add_node(row, {"t": int(t)})
    for t in range(len(labels) - 1):
        here, there = np.flatnonzero(times == t), np.flatnonzero(times == t + 1)
        distances, near = KDTree(places[there]).query(places[here], 4, distance_upper_bound=reach)
        for row, column in np.argwhere(np.isfinite(distances)):
            graph.add_edge(
                (int(here[row]), int(there[near[row, column]])), {"far": distances[row, column] / reach}
            )
    solver = motile.Solver(graph)
    solver.add_cost(costs.NodeSelectedCost(weight=0, constant=-2))
    solver.add_cost(costs.EdgeSelectedCost(weight=1, attribute="far", constant=-0.5))
    solver.add_cost(costs.NodeAppearCost(weight=0, constant=0.5))
    solver.add_cost(costs.NodeSplitCost(weight=0, constant=0.25))
    solver.add_constraint(constraints.MaxParents(1))
    solver.add_constraint(constraints.MaxChildren(2))
    solution = solver.solve(timeout=TIME_LIMIT)
    chosen = solver.get_variables(variables.EdgeSelected)
    return labels, named(table, [edge for edge in graph.edges if solution[chosen[edge]] > 0.5])


def ultrack(labels: np.ndarray, spacing: Spacing, reach: float, diameter: float) -> Tracked:
    import ultrack

    with tempfile.TemporaryDirectory() as folder:
        config = ultrack.MainConfig()
        config.data_config.working_dir = Path(folder)
        config.segmentation_config.min_area, config.segmentation_config.min_area_factor = 12, 1.3
        config.segmentation_config.max_area = int(
            max(np.bincount(each.ravel())[1:].max(initial=9) for each in labels) * 1.2
        )
        config.linking_config.max_distance = max(reach, diameter)
        config.tracking_config.solver_name, config.tracking_config.n_threads = "CBC", 1
        config.tracking_config.time_limit = TIME_LIMIT
        ultrack.track(config, labels=labels, scale=spacing, overwrite=True)
        table = ultrack.to_tracks_layer(config)[0]
        painted = np.asarray(ultrack.tracks_to_zarr(config, table)[:])
    table = (
        table.rename(columns={"track_id": "label"}).astype({"t": int, "label": int}).reset_index(drop=True)
    )
    rows = dict(zip(table.id, table.index, strict=True))
    return painted, named(table, [(rows[up], row) for row, up in enumerate(table.parent_id) if up in rows])


REACHES = {laptrack: (1, 0.7, 1.5), btrack: (1, 1.5), motile: (1,), ultrack: (1,)}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for peer in [peer for name in sys.argv[2:] for peer in REACHES if peer.__name__ == name]:
        for path in sorted((folder / "inputs").glob("*.npz"), key=lambda path: "-" in path.name):
            movie = dict(np.load(path))
            for factor in REACHES[peer]:
                out = folder / f"{path.stem}.{peer.__name__}.{factor}.npz"
                if not out.exists():
                    start, spacing = time.process_time(), tuple(movie["spacing"].tolist())
                    labels, links = peer(movie["labels"], spacing, factor * movie["reach"], movie["diameter"])
                    np.savez_compressed(out, labels=labels, links=links, seconds=time.process_time() - start)
                    print(out.name, flush=True)
