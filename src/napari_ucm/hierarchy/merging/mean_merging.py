"""The paper's UCM: repeatedly remove the boundary of least mean strength.

Joining two boundaries never gives one weaker than both. So all merges up to some ceiling happen
inside the clusters that boundaries under that ceiling connect, and each cluster can be merged alone:
in cache, on any thread, with exactly the result of one global queue. The graph is then contracted
and the ceiling raised. Equal means are ordered by their first element.
"""

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.progress import checkpoint
from ...core.threads import parallel_map
from ...core.union_find import components
from ..graph import RegionGraph, contract
from .greedy import merge_greedily

# Boundaries under each ceiling, for each region. Many more would connect one giant cluster, and a
# volume's regions, with their many neighbours, connect sooner.
PLANAR_BAND, DENSE_BAND = 0.9, 0.4
GIANT = 80_000  # regions; a larger cluster leaves the cache, and keeps one thread busy alone
RETREATS = np.array([1, 0.75, 0.55])  # of the band, until there is no giant
LEAST_SHARE = 0.04  # of all boundaries; those under a ceiling are gone afterwards, so bands are few
BATCH = 2048  # small clusters are merged together, about this many regions at a time
LAST_BAND = 4096  # this few boundaries need no ceiling


def mean_heights(graph: RegionGraph) -> Array:
    """For each boundary, the height of the merge that it stands for, or infinity."""
    boundaries, regions = graph.boundaries, len(graph.basins)
    heights = np.full(len(boundaries), np.inf)
    while len(boundaries):
        is_original = boundaries is graph.boundaries
        merged, means = _merge_band(boundaries, regions)
        heights[merged if is_original else boundaries["first"][merged]] = means / graph.scale
        checkpoint()
        boundaries = contract(boundaries, components(boundaries, merged, regions), indexed_copy=is_original)
        regions -= len(merged)
    return heights


def _merge_band(boundaries: Array, regions: int) -> tuple[Array, Array]:
    """The merges under the next ceiling: a boundary that stands for each, and its mean."""
    indices = np.empty(len(boundaries) + 1, np.int64)
    for ceiling in _ceilings(boundaries, regions):
        clusters = components(boundaries, indices[: _list_under(boundaries, ceiling, indices)], regions)
        if regions < 2 * GIANT or _largest_cluster(clusters) < GIANT:
            break
    numbers = np.empty_like(clusters)
    starts, stops, counts = _sort_into_batches(
        boundaries, clusters, BATCH, numbers, np.empty(len(indices), np.int32), indices
    )

    def merge_batch(batch: int) -> tuple[Array, Array]:
        checkpoint()
        inner = indices[starts[batch] : stops[batch]]
        copies = np.empty(len(inner), boundaries.dtype)
        _copy_renumbered(boundaries, inner, numbers, copies)
        means = merge_greedily(copies, counts[batch], ceiling)
        merged = np.flatnonzero(means < np.inf)
        return inner[merged], means[merged]

    largest_first = np.argsort(starts - stops)[: np.count_nonzero(stops - starts)].tolist()
    merged, means = map(np.concatenate, zip(*parallel_map(merge_batch, largest_first), strict=True))
    return merged, means


def _ceilings(boundaries: Array, regions: int) -> list[float]:
    """To try in turn, from the highest."""
    if len(boundaries) <= LAST_BAND:
        return [np.inf]
    sample = boundaries[:: 1 + len(boundaries) // 512]
    band = PLANAR_BAND if len(boundaries) < 3 * regions else DENSE_BAND
    shares = (band * regions / len(boundaries) * RETREATS).clip(LEAST_SHARE, 0.9)
    means = np.sort(sample["total"] / sample["area"])[(shares * len(sample)).astype(int)]
    return list(dict.fromkeys(means.tolist()))


def _largest_cluster(clusters: Array) -> int:
    """Its number of regions, judged from a sample."""
    step = GIANT // 64
    return int(np.unique(clusters[::step], return_counts=True)[1].max()) * step


@kernel
def _list_under(boundaries: Array, ceiling: float, indices: Array) -> int:
    count = 0
    for index in range(len(boundaries)):
        indices[np.uint64(count)] = index
        count += boundaries[index].total / boundaries[index].area <= ceiling
    return count


@kernel
def _sort_into_batches(
    boundaries: Array, clusters: Array, size: int, numbers: Array, inner: Array, indices: Array
) -> tuple[Array, Array, Array]:
    """List the boundaries inside clusters batch by batch, and number each region within its batch.

    Returns where each batch starts and stops in `indices`, and its number of regions.
    """
    batch_of = np.zeros(len(clusters), np.int32)  # by cluster; at first its size
    for region in range(len(clusters)):
        batch_of[np.uint32(clusters[region])] += 1
    before = 0
    for cluster in range(len(batch_of)):
        batch_of[cluster], before = before // size, before + batch_of[cluster]
    batches = batch_of[-1] + 1
    starts, stops, counts = (
        np.empty(batches, np.int64),
        np.zeros(batches, np.int64),
        np.zeros(batches, np.int64),
    )
    for region in range(len(clusters)):
        batch = np.uint32(batch_of[np.uint32(clusters[region])])
        numbers[region] = counts[batch]
        counts[batch] += 1
    n_inner = 0
    for index in range(len(boundaries)):
        cluster = clusters[np.uint32(boundaries[index].low)]
        is_inner = cluster == clusters[np.uint32(boundaries[index].high)]
        inner[np.uint64(n_inner)] = index
        n_inner += is_inner
        stops[np.uint32(batch_of[np.uint32(cluster)])] += is_inner
    start = 0
    for each in range(batches):
        starts[each], stops[each], start = start, start, start + stops[each]
    for index in inner[:n_inner]:
        batch = np.uint32(batch_of[np.uint32(clusters[np.uint32(boundaries[np.uint32(index)].low)])])
        indices[stops[batch]] = index
        stops[batch] += 1
    return starts, stops, counts


@kernel
def _copy_renumbered(boundaries: Array, indices: Array, numbers: Array, copies: Array) -> None:
    for place in range(len(indices)):
        boundary, copy = boundaries[np.uint64(indices[place])], copies[place]
        copy.low, copy.high = numbers[np.uint32(boundary.low)], numbers[np.uint32(boundary.high)]
        copy.total, copy.area, copy.first = boundary.total, boundary.area, place
