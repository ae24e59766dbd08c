"""The paper's UCM: repeatedly remove the boundary of least mean strength.

Joining two boundaries never gives one weaker than both. So all merges up to some ceiling happen
inside the clusters that boundaries under that ceiling connect, and each cluster can be merged alone:
in cache, on any thread, with exactly the result of one global queue. The graph is then contracted
and the ceiling raised. Equal means are ordered by their first element.
"""

import numpy as np

from .arrays import Array
from .graph import RegionGraph, contract, copy_records
from .greedy import merge_greedily
from .jit import kernel
from .threads import parallel_map
from .union_find import components

BAND = 0.7  # boundaries under each ceiling, for each region; many more would connect one giant cluster
LEAST_SHARE = 0.04  # of all boundaries; those under a ceiling are gone afterwards, so bands are few
BATCH = 4096  # small clusters are merged together, about this many regions at a time
LAST_BAND = 2048  # this few boundaries need no ceiling


def mean_heights(graph: RegionGraph) -> Array:
    """For each boundary, the height of the merge that it stands for, or infinity."""
    boundaries, regions = copy_records(graph.boundaries), len(graph.basins)
    boundaries["first"] = np.arange(len(boundaries))  # the same order, and an index into the result
    heights = np.full(len(boundaries), np.inf)
    scratch = np.empty_like(boundaries)
    while len(boundaries):
        in_band = _merge_band(boundaries, regions, scratch)
        merged = np.flatnonzero(in_band < np.inf)
        heights[boundaries["first"][merged]] = in_band[merged] / graph.scale
        groups = components(boundaries, merged, regions)
        boundaries, regions = contract(boundaries, groups), regions - len(merged)
    return heights


def _merge_band(boundaries: Array, regions: int, scratch: Array) -> Array:
    """The heights of the merges under the next ceiling, by boundary."""
    means = boundaries["total"] / boundaries["area"]
    sample = np.sort(means[:: 1 + len(means) // 512])
    share = min(max(BAND * regions / len(means), LEAST_SHARE), 0.9)
    ceiling = sample[int(share * len(sample))] if len(means) > LAST_BAND else np.inf
    clusters = components(boundaries, np.flatnonzero(means <= ceiling), regions)
    sizes = np.bincount(clusters)
    batch_of_cluster = (np.cumsum(sizes) - sizes) // BATCH
    starts, stops, counts = _sort_into_batches(boundaries, clusters, batch_of_cluster, scratch)
    heights = np.full(len(boundaries), np.inf)
    largest_first = np.argsort(starts - stops)[: np.count_nonzero(stops - starts)].tolist()
    parallel_map(
        lambda b: merge_greedily(scratch[starts[b] : stops[b]], counts[b], ceiling, heights), largest_first
    )
    return heights


@kernel
def _sort_into_batches(
    boundaries: Array, clusters: Array, batch_of_cluster: Array, out: Array
) -> tuple[Array, Array, Array]:
    """Copy out the boundaries inside clusters, with regions numbered within their batch.

    Returns where each batch starts and stops in `out`, and its number of regions.
    """
    batches = batch_of_cluster[-1] + 1
    starts, stops, counts = (
        np.empty(batches, np.int64),
        np.zeros(batches, np.int64),
        np.zeros(batches, np.int64),
    )
    numbers, inner = np.empty(len(clusters), np.int32), np.empty(len(boundaries), np.int32)
    for region in range(len(clusters)):
        batch = batch_of_cluster[clusters[region]]
        numbers[region] = counts[batch]
        counts[batch] += 1
    n_inner = 0
    for index in range(len(boundaries)):
        cluster = clusters[np.uint32(boundaries[index].low)]
        is_inner = cluster == clusters[np.uint32(boundaries[index].high)]
        inner[n_inner] = index
        n_inner += is_inner
        stops[batch_of_cluster[np.uint32(cluster)]] += is_inner
    start = 0
    for batch in range(batches):
        starts[batch], stops[batch], start = start, start, start + stops[batch]
    for index in inner[:n_inner]:
        boundary = boundaries[index]
        batch = batch_of_cluster[clusters[boundary.low]]
        copy = out[stops[batch]]
        stops[batch] += 1
        copy.low, copy.high = numbers[boundary.low], numbers[boundary.high]
        copy.total, copy.area, copy.first = boundary.total, boundary.area, index
    return starts, stops, counts
