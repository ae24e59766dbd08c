"""The paper's UCM: repeatedly remove the boundary of least mean strength.

Joining two boundaries never gives one weaker than both. So all merges up to some ceiling happen
inside the clusters that boundaries under that ceiling connect, and each cluster can be merged alone:
in cache, on any thread, with exactly the result of one global queue. The graph is then contracted
and the ceiling raised. Equal means are ordered by their first element.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, stable_order
from ...core.jit import ZERO, inlined, kernel
from ...core.progress import checkpoint
from ...core.structures import components, pop, push
from ...core.threads import parallel_map
from ..graph import RegionGraph, contract, pair_hash

GONE = -1  # in place of the regions of a boundary that was removed or joined to another


def merge_greedily(boundaries: Array, regions: int, ceiling: float) -> Array:
    """Merge until no boundary's mean is at most `ceiling`, using up `boundaries`.

    Their `first` must be their index. Returns the mean of the merge that each stands for, or infinity.
    """
    means = boundaries["total"] / boundaries["area"]
    order = np.flatnonzero(means <= ceiling)
    order = order[stable_order(means[order])]
    waiting = _Queue(means[order], order << 32 | order)
    late = _Queue(np.empty(len(order)), np.empty_like(order))
    heights = np.full(len(boundaries), np.inf)
    merge_in_order(_Adjacency.allocate(boundaries, regions), waiting, late, ceiling, heights)
    return heights


class _Queue(NamedTuple):
    means: Array
    tags: Array  # first << 32 | index


class _Adjacency(NamedTuple):
    """Linked lists that find a region's boundaries, and the boundary of a pair. -1 ends a list."""

    boundaries: Array
    degree: Array  # by region
    first_side: Array  # by region; boundary b has the sides 2b and 2b + 1
    next_side: Array
    bucket: Array  # by the hash of a pair
    next_in_bucket: Array

    @classmethod
    def allocate(cls, boundaries: Array, regions: int) -> _Adjacency:
        lengths = regions, 2 * len(boundaries), 2 << len(boundaries).bit_length(), len(boundaries)
        return cls(boundaries, np.zeros(regions, np.int32), *(np.full(n, -1, np.int32) for n in lengths))


@inlined
def _bucket_of(graph: _Adjacency, low: int, high: int) -> np.uint64:
    return pair_hash(low, high) & np.uint64(len(graph.bucket) - 1)


@inlined
def _enter(graph: _Adjacency, index: int, low: int, high: int) -> None:
    graph.boundaries[index].low, graph.boundaries[index].high = low, high
    slot = _bucket_of(graph, low, high)
    graph.next_in_bucket[index] = graph.bucket[slot]
    graph.bucket[slot] = index


@inlined
def _take(graph: _Adjacency, low: int, high: int) -> int:
    """Remove the boundary of a pair, and return its index, or -1 if they do not touch."""
    slot = _bucket_of(graph, low, high)
    previous, index = -1, graph.bucket[slot]
    while index >= 0 and (graph.boundaries[index].low != low or graph.boundaries[index].high != high):
        previous, index = index, graph.next_in_bucket[index]
    if index >= 0:
        graph.boundaries[index].low = GONE
        if previous < 0:
            graph.bucket[slot] = graph.next_in_bucket[index]
        else:
            graph.next_in_bucket[previous] = graph.next_in_bucket[index]
    return index


@inlined
def _attach(graph: _Adjacency, side: int, region: int) -> None:
    graph.next_side[side] = graph.first_side[region]
    graph.first_side[region] = side
    graph.degree[region] += 1


@inlined
def _join(boundaries: Array, one: int, other: int) -> int:
    """Keep the boundary that comes first: its place in the queue is still early enough."""
    a, b = boundaries[one], boundaries[other]
    mean_a, mean_b = a.total / a.area, b.total / b.area
    kept = one if (mean_a < mean_b) | ((mean_a == mean_b) & (a.first < b.first)) else other
    joined = boundaries[kept]
    joined.total, joined.area, joined.first = a.total + b.total, a.area + b.area, min(a.first, b.first)
    return kept


@inlined
def _absorb(graph: _Adjacency, small: int, large: int) -> None:
    """Hand the boundaries of one region to another."""
    following = graph.first_side[small]
    while following >= 0:
        side, following = following, graph.next_side[following]
        index = side >> 1
        boundary = graph.boundaries[index]
        if boundary.low == GONE:
            continue
        neighbour = boundary.low + boundary.high - small
        _take(graph, boundary.low, boundary.high)
        if neighbour == large:
            continue
        low, high = min(large, neighbour), max(large, neighbour)
        twin = _take(graph, low, high)
        kept = index if twin < 0 else _join(graph.boundaries, index, twin)
        _enter(graph, kept, low, high)
        if kept == index:
            _attach(graph, side, large)


@kernel
def merge_in_order(graph: _Adjacency, waiting: _Queue, late: _Queue, ceiling: float, heights: Array) -> None:
    """Walk the sorted boundaries. One that has grown stronger meanwhile goes to the heap `late`."""
    for index in range(len(graph.boundaries)):
        boundary = graph.boundaries[index]
        _enter(graph, index, boundary.low, boundary.high)
        _attach(graph, 2 * index, boundary.low)
        _attach(graph, 2 * index + 1, boundary.high)
    position, last, n_late = 0, len(waiting.means), ZERO
    while position < last or n_late:
        if n_late and (
            position == last
            or (late.means[0], late.tags[0]) < (waiting.means[position], waiting.tags[position])
        ):
            queued_mean, tag = late.means[0], late.tags[0]
            n_late = pop(late.means, late.tags, n_late)
        else:
            queued_mean, tag = waiting.means[position], waiting.tags[position]
            position += 1
        index = tag & 0xFFFFFFFF
        boundary = graph.boundaries[index]
        mean = boundary.total / boundary.area
        if boundary.low == GONE or mean > ceiling:
            continue
        if mean != queued_mean or boundary.first != tag >> 32:
            n_late = push(late.means, late.tags, n_late, mean, boundary.first << 32 | index)
            continue
        small, large = boundary.low, boundary.high
        if graph.degree[small] > graph.degree[large]:
            small, large = large, small
        heights[boundary.first] = mean
        _absorb(graph, small, large)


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
    numbers, spare = np.empty_like(clusters), np.empty(len(indices), np.int32)
    starts, stops, counts = _sort_into_batches(boundaries, clusters, BATCH, numbers, spare, indices)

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
    starts, stops = np.empty(batches, np.int64), np.zeros(batches, np.int64)
    counts = np.zeros(batches, np.int64)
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
