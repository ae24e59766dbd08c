"""`build` beside Higra and bioimage-cpp; its memory, its scaling and its start-up.

python benchmarks/building.py [peers] [memory] [scaling] [hard] [start]
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage
from timing import landscape, mosaic, photos, print_table, seconds

import napari_ucm as ucm

ANGLES = np.arange(8) * np.pi / 8


def slopes(image: np.ndarray) -> list[np.ndarray]:
    orders = np.eye(image.ndim, dtype=int)
    return [ndimage.gaussian_filter(image.astype(np.float32), 1.5, order=order) for order in orders]


def magnitude(parts: list[np.ndarray]) -> np.ndarray:
    return np.sqrt(sum(np.square(part) for part in parts))


def photo_map(side: int) -> np.ndarray:
    return magnitude(slopes(mosaic(side).mean(axis=2, dtype=np.float32) / 255))


def higra_2d(strength: np.ndarray, angle: np.ndarray) -> object:
    import higra as hg

    graph = hg.get_4_adjacency_graph(strength.shape)
    weights = hg.weight_graph(graph, strength, hg.WeightFunction.mean)
    return hg.mean_pb_hierarchy(
        graph, weights, edge_orientations=hg.weight_graph(graph, angle, hg.WeightFunction.source)
    )


def higra_3d(strength: np.ndarray) -> object:
    import higra as hg

    graph = hg.get_nd_regular_graph(strength.shape, np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]))
    weights = hg.weight_graph(graph, strength, hg.WeightFunction.mean)
    regions = hg.make_region_adjacency_graph_from_labelisation(
        graph, hg.labelisation_watershed(graph, weights)
    )
    means = hg.rag_accumulate_on_edges(regions, hg.Accumulators.mean, weights)
    return hg.binary_partition_tree_average_linkage(
        regions, means, hg.rag_accumulate_on_edges(regions, hg.Accumulators.counter, weights)
    )


def bioimage_cpp(strength: np.ndarray) -> object:
    import bioimage_cpp as bic

    minima = np.ones(strength.shape, bool)
    for axis in range(strength.ndim):  # it has no minima of its own; this is the quickest way in numpy
        values, lowest = strength.swapaxes(0, axis), minima.swapaxes(0, axis)
        lowest[1:] &= values[1:] <= values[:-1]
        lowest[:-1] &= values[:-1] <= values[1:]
    leaves = bic.segmentation.watershed(
        strength, bic.segmentation.label(minima, connectivity=1).astype(np.uint32)
    )
    graph = bic.graph.region_adjacency_graph(leaves)
    means, sizes = bic.graph.features.edge_map_features(graph, leaves, strength).T
    return bic.graph.agglomeration.EdgeWeightedClusterPolicy(
        num_clusters_stop=2, size_regularizer=0
    ).optimize(graph, means, edge_sizes=sizes)


def peers() -> None:
    small = [landscape(path).mean(axis=2) / 255 for path in photos()[::20]]
    volume = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 256, 256)), 2)
    rows = []
    for name, images in (
        ("481×321", small),
        ("2048²", [mosaic(2048).mean(axis=2) / 255]),
        ("64×256×256", [volume]),
    ):
        totals: dict[str, float] = {}
        for image in images:
            parts = slopes(image)
            strength = magnitude(parts)
            runs: dict[str, Callable[[], object]] = {
                "plain": partial(ucm.build, strength),
                "bioimage": partial(bioimage_cpp, strength),
            }
            if image.ndim == 2:
                stack = np.abs(
                    parts[0][..., None] * np.cos(ANGLES) - parts[1][..., None] * np.sin(ANGLES)
                ).astype(np.float32)
                runs["8 angles"], runs["orient"] = (
                    partial(ucm.build, stack, angles=ANGLES),
                    partial(ucm.build, strength, orient=True),
                )
                runs["higra"] = partial(higra_2d, strength, np.arctan2(*parts).astype(float))
            else:
                runs["higra"] = partial(higra_3d, strength)
            for key, run in runs.items():
                repeats = 3 if len(images) == 1 else 7  # the same for every method, each after a first call
                totals[key] = totals.get(key, 0) + seconds(run, repeats) / len(images)
        pairs = [("8 angles", "higra"), ("orient", "higra")] if "orient" in totals else [("plain", "higra")]
        for ours, peer in [*pairs, ("plain", "bioimage")]:
            title = "Higra" if peer == "higra" else "bioimage-cpp"
            rows.append(
                [name, ours, totals[ours], title, totals[peer], f"{totals[peer] / totals[ours]:.1f}×"]
            )
    print_table(["Input", "Map", "`build` (s)", "Peer", "Peer (s)", "Ratio"], rows)


def memory() -> None:
    """numpy's and numba's allocations are both traced."""
    strength, rows = photo_map(2048), []
    for orient in (False, True):
        ucm.build(strength, orient=orient)
        tracemalloc.start()
        ucm.build(strength, orient=orient)
        rows.append([f"orient={orient}", tracemalloc.get_traced_memory()[1] / strength.size])
        tracemalloc.stop()
    print_table(["2048²", "Peak bytes a pixel"], rows)


def scaling() -> None:
    """The large map repeats the small one, so both have as many leaves for each pixel."""
    small = photo_map(2048)
    rows = []
    for orient in (False, True):
        each = [
            seconds(partial(ucm.build, values, orient=orient), 3) / values.size * 1e9
            for values in (small, np.tile(small, (4, 4)))
        ]
        rows.append([f"orient={orient}", *each, each[1] / each[0]])
    print_table(["ns a pixel", "2048²", "8192²", "Ratio"], rows)


def hard_maps(side: int) -> dict[str, np.ndarray]:
    y, x = np.mgrid[:side, :side].astype(np.float32)
    radius, turn = np.hypot(y - side / 2, x - side / 2), np.arctan2(y - side / 2, x - side / 2) / (2 * np.pi)
    noise = np.random.default_rng(0).random((side, side), np.float32)
    return {
        "White noise": noise,
        "Checkerboard": (y + x) % 2,
        "Ramp": y * side + x,
        "Constant": 0 * x,
        "Spiral": (np.abs((radius / 12 + turn) % 0.5 - 0.25) < 0.06).astype(np.float32),
        "One basin ringed by small ones": np.where(radius < 0.4 * side, 0, noise * radius),
    }


def hard() -> None:
    times = [
        {
            name: seconds(partial(ucm.build, values, orient=True), 1)
            for name, values in hard_maps(side).items()
        }
        for side in (640, 2048)
    ]
    print_table(
        ["Map, oriented", "640² (s)", "2048², 10 times larger (s)"],
        [[name, times[0][name], times[1][name]] for name in times[0]],
    )


def start() -> None:
    script = (
        "import time; start = time.perf_counter(); import napari_ucm as ucm; imported = time.perf_counter();"
        "import numpy as np; ucm.build(np.random.rand(321, 481), orient=True).cut();"
        "print(imported - start, time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        runs = [
            subprocess.check_output(
                [sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            ).split()
            for _ in range(2)
        ]
    print_table(
        ["Import (s)", "First result, empty cache (s)", "First result, new process (s)"],
        [[float(runs[1][0]), float(runs[0][1]), float(runs[1][1])]],
    )


if __name__ == "__main__":
    for part in (peers, memory, scaling, hard, start):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
