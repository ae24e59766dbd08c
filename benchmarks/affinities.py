"""Affinities made by spoiling real truth, beside bioimage-cpp's agglomeration and mutex watershed.

python benchmarks/affinities.py [scores] [times]
"""

import sys
from collections.abc import Iterator
from functools import partial

import bioimage_cpp as bic
import numpy as np
import tifffile
from scipy import ndimage
from timing import data_folder, print_table, seconds

import napari_ucm as ucm

BIASES = 0.5, 0.4, 0.7  # the affinity that is undecided; the first is the default


def offsets_for(ndim: int) -> list[tuple[int, ...]]:
    return [
        tuple(int(step) for step in -reach * row) for reach in (1, 3, 9) for row in np.eye(ndim, dtype=int)
    ]


def truths() -> Iterator[tuple[str, np.ndarray]]:
    """Our two constants were chosen on other sets: isbi2012, gala_fibsem and plantseg_ovule_3d."""
    folder = data_folder()
    yield "cornea, 2D", tifffile.imread(folder / "cornea_alizarine_2d/labels_00.tif")
    yield "adipocytes, 2D", ucm.read_labels(folder / "cells/adipocytes/labels_00.png")
    yield "plant_patch_3d", tifffile.imread(folder / "plant_patch_3d/labels_00.tif")[16:48, 20:180, 20:180]


def spoiled(truth: np.ndarray, kind: str) -> np.ndarray:
    """The true affinities, with white noise ("speckle"), blur too ("blur"), or smooth noise ("gaps")."""
    random = np.random.default_rng(0)
    if kind == "gaps":  # networks are trained on labels with a gap between them
        truth = truth * (ndimage.grey_dilation(truth, 3) == ndimage.grey_erosion(truth, 3))
    else:
        truth = truth[tuple(ndimage.distance_transform_edt(truth == 0, return_indices=True)[1])]
    clean = bic.affinities.compute_affinities(
        truth.astype(np.uint32), offsets_for(truth.ndim), ignore_label=0
    )[0]
    if kind == "speckle":
        return (0.2 + 0.6 * clean + random.normal(0, 0.2, clean.shape)).clip(0, 1).astype(np.float32)
    space = (0, *[1] * truth.ndim)
    if kind == "blur":
        blurred = ndimage.gaussian_filter(clean.astype(np.float32), np.multiply(0.8, space))
        return (blurred + random.normal(0, 0.15, clean.shape)).clip(0, 1).astype(np.float32)
    shared, own = (
        ndimage.gaussian_filter(random.normal(size=shape), np.multiply(sigma, space))
        for shape, sigma in (((1, *truth.shape), 3), (clean.shape, 1))
    )
    noise = 1.5 * shared / shared.std() + own / own.std()
    log_odds = 8 * (ndimage.gaussian_filter(clean.astype(np.float32), space) - 0.5) + noise
    return (1 / (1 + np.exp(-log_odds))).astype(np.float32)


def ours(affinities: np.ndarray, bias: float = 0.5) -> np.ndarray:
    tree = ucm.build(affinities, offsets=offsets_for(affinities.ndim - 1))
    return tree.cut(None if bias == BIASES[0] else 1 - bias)


def mutex(affinities: np.ndarray, bias: float = 0.5) -> np.ndarray:
    ndim = affinities.ndim - 1
    weights = affinities + np.float32(0.5 - bias)
    weights[ndim:] = 1 - weights[ndim:]
    return bic.segmentation.mutex_watershed(weights, offsets_for(ndim), ndim, strides=[2] * ndim)


def agglomeration(affinities: np.ndarray, bias: float = 0.5) -> np.ndarray:
    """Fragments from a seeded watershed, then average linkage on the affinities at all offsets."""
    ndim = affinities.ndim - 1
    relief = bic.filters.gaussian_smoothing(1 - affinities[:ndim].mean(axis=0), 1.0)
    minima = np.ones(relief.shape, bool)
    for axis in range(ndim):
        values, lowest = relief.swapaxes(0, axis), minima.swapaxes(0, axis)
        lowest[1:] &= values[1:] <= values[:-1]
        lowest[:-1] &= values[:-1] <= values[1:]
    seeds = bic.segmentation.label(minima, connectivity=1).astype(np.uint32)
    offsets = offsets_for(ndim)
    leaves = bic.segmentation.watershed_from_affinities(affinities[:ndim], offsets[:ndim], seeds)
    graph = bic.graph.region_adjacency_graph(leaves)
    means, sizes = bic.graph.features.affinity_features(graph, leaves, affinities, offsets).T
    policy = bic.graph.agglomeration.GaspClusterPolicy(linkage="mean")
    return policy.optimize(graph, means - bias, edge_sizes=sizes)[leaves]


METHODS = ours, agglomeration, mutex


def scores(affinities: np.ndarray, truth: np.ndarray) -> list[str]:
    """For each method, the VI by default and with the best of the biases."""
    found = [
        [ucm.compare(method(affinities, bias), truth, ignore=0).vi for bias in BIASES] for method in METHODS
    ]
    return [f"{each[0]:.3f} / {min(each):.3f}" for each in found]


def times(affinities: np.ndarray, _: np.ndarray) -> list[str]:
    found = [seconds(partial(method, affinities), 1) for method in METHODS]
    return [f"{found[0]:.3f} s", *(f"{each / found[0]:.1f}×" for each in found[1:])]


if __name__ == "__main__":
    for part in (scores, times):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            rows = [
                [name, kind, *part(spoiled(truth, kind), truth)]
                for name, truth in truths()
                for kind in ("speckle", "blur", "gaps")
            ]
            print_table(["Truth", "Spoiled by", "Ours", "Agglomeration", "Mutex watershed"], rows)
