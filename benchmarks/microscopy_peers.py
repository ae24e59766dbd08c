"""The methods that the microscopy detectors are measured against.

Each takes an image with bright walls, and returns a function from one of its `settings` to labels.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.morphology import local_maxima, local_minima, reconstruction
from skimage.segmentation import watershed

Segmenter = Callable[[Any], np.ndarray]
DEPTHS = (0.01, 0.03, 0.06, 0.1, 0.14, 0.19, 0.24, 0.3, 0.36, 0.42, 0.47, 0.52, 0.58)


def relief(image: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter(image.astype(np.float32), 1)
    low, high = np.percentile(smooth, (1, 99))
    return np.clip((smooth - low) / (high - low), 0, 1).astype(np.float32)


def usual_recipe(image: np.ndarray) -> Segmenter:
    heights, faces = relief(image), ndimage.generate_binary_structure(image.ndim, 1)

    def segment(depth: float) -> np.ndarray:
        # `h_minima` would mark each of a cell's equally deep minima, and clipping makes many.
        filled = reconstruction(heights + depth, heights, "erosion", faces)
        return watershed(heights, ndimage.label(local_minima(filled, connectivity=1))[0])

    return segment


def higra_watersheds(image: np.ndarray) -> Segmenter:
    import higra as hg

    steps = np.eye(image.ndim, dtype=int)
    graph = hg.get_nd_regular_graph(image.shape, np.vstack([steps, -steps]))
    weights = hg.weight_graph(graph, relief(image), hg.WeightFunction.mean)
    hierarchy = cache(lambda measure: getattr(hg, f"watershed_hierarchy_by_{measure}")(graph, weights))
    return lambda setting: hg.labelisation_horizontal_cut_from_threshold(*hierarchy(setting[0]), setting[1])


def gasp(image: np.ndarray) -> Segmenter:
    """Superpixels from the distance to the thresholded walls, joined by GASP's average linkage."""
    import bioimage_cpp as bic

    heights = relief(image)

    @cache
    def superpixels(threshold: float) -> tuple[Any, ...]:
        distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(heights < threshold), 1.5)
        seeds = ndimage.label(local_maxima(distance))[0].astype(np.uint32)
        leaves = bic.segmentation.watershed(heights, seeds)
        graph = bic.graph.region_adjacency_graph(leaves)
        return leaves, graph, *bic.graph.features.edge_map_features(graph, leaves, heights).T.copy()

    def segment(setting: tuple[float, float]) -> np.ndarray:
        leaves, graph, means, sizes = superpixels(setting[0])
        policy = bic.graph.agglomeration.GaspClusterPolicy(linkage="mean")
        return policy.optimize(graph, setting[1] - means, edge_sizes=sizes)[leaves].astype(np.int64)

    return segment


class Peer(NamedTuple):
    prepare: Callable[[np.ndarray], Segmenter]
    settings: Sequence[Any]


PEERS = {
    "usual recipe": Peer(usual_recipe, DEPTHS),
    "Higra": Peer(
        higra_watersheds,
        [*product(["dynamics"], DEPTHS), *product(["volume", "area"], np.geomspace(1, 2000, 16))],
    ),
    "GASP": Peer(gasp, list(product((0.2, 0.35, 0.5, 0.65, 0.8), np.arange(0.05, 0.9, 0.08)))),
}


def otsu_and_distance(image: np.ndarray) -> np.ndarray:
    """Objects are the smaller class, split at the peaks of their distance map."""
    grey = ndimage.gaussian_filter(image.mean(axis=-1) if image.ndim == 3 else image.astype(float), 1)
    mask = grey > threshold_otsu(grey)
    mask = ndimage.binary_fill_holes(mask if mask.mean() < 0.5 else ~mask)
    distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 2)
    peaks = peak_local_max(distance, min_distance=5, exclude_border=False)
    seeds = np.zeros(mask.shape, int)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return watershed(-distance, seeds, mask=mask)
