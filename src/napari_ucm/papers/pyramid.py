"""The Borůvka minimum-spanning-tree pyramid of Haxhimusa, Ion and Kropatsch."""

from dataclasses import replace

import numpy as np

from ..api.faces import Hierarchy
from ..core.arrays import Array, frozen, stable_order
from ..core.jit import inlined, kernel
from ..core.union_find import find
from ..hierarchy.graph import BOUNDARY, RegionGraph, empty_basins, pair_hash
from ..hierarchy.leaves import MemoryLeaves
from ..hierarchy.merging.dendrogram import Dendrogram
from ..hierarchy.tree import Tree
from ..image.filters import gaussian
from ..image.image import Image
from .photos import Photo, as_photo, intensities

SCALE = 2.0**16  # fixed-point steps to a grey level, in the graph
SUGGESTED_REGIONS = 20
STALLED, GROWTH = 50, 1.5  # after a round that joins under 1 region in 50, k grows by half
EDGE, NONE = 0xFFFFFFFF, np.iinfo(np.int64).max  # a key is a weight's bits, then the edge's index


def boruvka_pyramid(image: Photo, k: float = 300, sigma: float = 0) -> Hierarchy:
    """A hierarchy whose leaves are pixels, and whose heights are the pyramid's levels, 1, 2, 3 and so on.

    In each round every region picks its lightest edge, a difference of intensities from 0 to 255 after
    any blur of `sigma`. It is contracted if it is no heavier than either side's internal contrast plus
    `k` / size. That rule alone stalls at hundreds of regions, so `k` grows whenever it does.
    """
    if not (0 < k < np.inf and 0 <= sigma < 1000):
        raise ValueError(f"k must be above 0, and sigma from 0 to 1000, not {k} and {sigma}.")
    photo = as_photo(image)
    graph, weights = _pixel_graph(photo, sigma)
    ends = np.stack([graph.boundaries["low"], graph.boundaries["high"]], axis=1).view(np.uint32)
    edges, levels = _contract_rounds(ends, weights, graph.n_leaves, float(k))
    # Lighter edges first within a level, so that a cut between two levels makes sense too.
    dendrogram = Dendrogram.from_order(graph, edges[stable_order(256 * levels + weights[edges])], levels)
    leaves = frozen(np.arange(1, graph.n_leaves + 1, dtype=np.int32).reshape(photo.shape))
    tree = Tree(MemoryLeaves(leaves), graph, dendrogram, 0.0, "pyramid", photo.spacing)
    return Hierarchy.of_tree(replace(tree, suggested=nearest_level(tree, SUGGESTED_REGIONS)))


def nearest_level(tree: Tree, regions: float) -> float:
    """The height at which the cut has most nearly this many regions."""
    levels = np.append(0, tree.heights[np.diff(tree.heights, prepend=0) > 0])
    return float(min(levels, key=lambda level: abs(tree.count(level) - regions)))


def _pixel_graph(photo: Image, sigma: float) -> tuple[RegionGraph, Array]:
    """Each pixel's edges down and to the right, and their weights."""
    smooth, (height, width) = gaussian(intensities(photo), (sigma, sigma)), photo.shape
    squares = np.full((height, width, 2), -1, np.float32)
    squares[:-1, :, 0] = np.square(np.diff(smooth, axis=1)).mean(axis=0)
    squares[:, :-1, 1] = np.square(np.diff(smooth, axis=2)).mean(axis=0)
    edges = np.flatnonzero(squares >= 0)
    pixels, rightwards, weights = edges >> 1, edges & 1, np.sqrt(squares.reshape(-1)[edges])
    boundaries, basins = np.zeros(len(edges), BOUNDARY), empty_basins(height * width + 1)
    boundaries["low"], boundaries["high"] = pixels + 1, pixels + 1 + np.where(rightwards, 1, width)
    boundaries["total"], boundaries["area"], boundaries["lowest"] = weights * SCALE, 1, weights
    boundaries["first"] = 3 * pixels + 1 + rightwards
    basins["size"][1:], basins["floor"] = 1, 0
    return RegionGraph(basins, boundaries, SCALE), weights


@kernel
def _contract_rounds(ends: Array, weights: Array, pixels: int, k: float) -> tuple[Array, Array]:
    """The edges in the order of their contraction, and the level of each. `ends` is used up."""
    parents, sizes = np.arange(pixels + 1).astype(np.uint32), np.ones(pixels + 1, np.int32)
    contrasts, lightest = np.zeros(pixels + 1, np.float32), np.full(pixels + 1, NONE)
    keys = weights.view(np.int32).astype(np.int64) << 32 | np.arange(len(weights))  # no two are equal
    order, levels, picked = np.empty(pixels - 1, np.int64), np.empty(pixels - 1), np.empty(pixels, np.int64)
    count, done, level = len(keys), 0, 1
    while done < pixels - 1:
        count = _find_lightest(ends, keys, count, parents, lightest)
        before = done
        for index in picked[: _pick(ends, keys, count, lightest, picked)]:
            one, other = ends[index, 0], ends[index, 1]
            limit = min(contrasts[one] + k / sizes[one], contrasts[other] + k / sizes[other])
            lightest[one] = lightest[other] = NONE
            if weights[keys[index] & EDGE] <= limit:
                order[done], levels[done] = index, level
                done += 1
        for step in range(before, done):
            one, other = find(parents, ends[order[step], 0]), find(parents, ends[order[step], 1])
            one, other = (one, other) if sizes[one] >= sizes[other] else (other, one)
            order[step] = keys[order[step]] & EDGE
            parents[other], sizes[one] = one, sizes[one] + sizes[other]
            contrasts[one] = max(contrasts[one], contrasts[other], weights[order[step]])
        level += done > before
        if (done - before) * STALLED <= pixels - before:
            k *= GROWTH
    return order, levels


@kernel
def _find_lightest(ends: Array, keys: Array, count: int, parents: Array, lightest: Array) -> int:
    """Keep the edges that still join two regions, and note each region's lightest. Returns how many."""
    kept, recent = np.uint64(0), np.zeros(1 << 12, np.uint64)
    for index in range(count):
        roots, key = (find(parents, ends[index, 0]), find(parents, ends[index, 1])), keys[index]
        one, other = np.uint32(min(roots)), np.uint32(max(roots))
        if one != other:
            # Of parallel edges only the lightest matters, and most come soon after each other.
            slot = pair_hash(min(roots), max(roots)) >> np.uint64(20)
            ends[kept, 0], ends[kept, 1], keys[kept], twin = one, other, key, recent[slot]
            twin = twin if (ends[twin, 0] == one) & (ends[twin, 1] == other) else kept
            recent[slot], keys[twin] = twin, min(keys[twin], key)
            kept += np.uint64(twin == kept)
            lightest[one], lightest[other] = min(lightest[one], key), min(lightest[other], key)
    return int(np.int64(kept))


@inlined
def _pick(ends: Array, keys: Array, count: int, lightest: Array, picked: Array) -> int:
    """List the edges that are the lightest of either end. They hold no cycle."""
    found = 0
    for index in range(count):
        picked[found] = index
        found += (lightest[ends[index, 0]] == keys[index]) | (lightest[ends[index, 1]] == keys[index])
    return found
