"""Greedy merging by least mean strength, on a graph small enough to stay in cache."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, stable_order
from ...core.jit import ZERO, inlined, kernel
from ...core.min_heap import pop, push
from ..graph import pair_hash

GONE = -1  # in place of the regions of a boundary that was removed or joined to another


def merge_greedily(boundaries: Array, regions: int, ceiling: float) -> Array:
    """Merge until no boundary's mean is at most `ceiling`, using up `boundaries`.

    Their `first` must be their index. Returns the mean of the merge that each stands for, or infinity.
    """
    means = boundaries["total"] / boundaries["area"]
    order = np.flatnonzero(means <= ceiling)
    order = order[stable_order(means[order])]
    waiting, late = (
        _Queue(means[order], order << 32 | order),
        _Queue(np.empty(len(order)), np.empty_like(order)),
    )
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
    def allocate(cls, boundaries: Array, regions: int) -> "_Adjacency":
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
