"""Data structures for kernels: a binary heap of (key, tag) pairs in two arrays, and disjoint sets in one."""

import numpy as np

from .arrays import Array
from .jit import inlined, kernel


@inlined
def _rise(keys: Array, tags: Array, hole: int, key: float, tag: int) -> None:
    while hole:
        parent = (hole - 1) >> 1
        if keys[parent] < key or (keys[parent] == key and tags[parent] <= tag):
            break
        keys[hole], tags[hole] = keys[parent], tags[parent]
        hole = parent
    keys[hole], tags[hole] = key, tag


@inlined
def push(keys: Array, tags: Array, size: int, key: float, tag: int) -> int:
    _rise(keys, tags, size, key, tag)
    return size + 1


@inlined
def pop(keys: Array, tags: Array, size: int) -> int:
    """Drop the least pair, which is at index 0."""
    size -= 1
    hole, child = size - size, 1
    while child < size:  # the last pair belongs near the bottom, so sink all the way and then rise
        left, right = keys[child], keys[child + 1]
        child += (right < left) | ((right == left) & (tags[child + 1] < tags[child]))
        keys[hole], tags[hole] = keys[child], tags[child]
        hole, child = child, 2 * child + 1
    _rise(keys, tags, hole, keys[size], tags[size])
    return size


@inlined
def find(parents: Array, node: int) -> int:
    """The root of a node's set, halving the path to it."""
    at = np.uint32(node)
    while parents[at] != at:
        parents[at] = parents[np.uint32(parents[at])]
        at = np.uint32(parents[at])
    return np.int32(at)  # type: ignore[return-value]


def components(boundaries: Array, chosen: Array, count: int) -> Array:
    """For each of `count` regions, its group once the chosen boundaries (indices) are removed.

    Groups are numbered from 0 in the order of their first region.
    """
    groups = np.arange(count, dtype=np.int32)
    _components(boundaries, chosen, groups)
    return groups


@kernel
def _components(boundaries: Array, chosen: Array, parents: Array) -> None:
    for index in chosen:
        one, other = find(parents, boundaries[index].low), find(parents, boundaries[index].high)
        parents[max(one, other)] = min(one, other)
    count = 0
    for node in range(len(parents)):  # a parent comes before its children, so it has its number already
        parent = parents[node]
        number = parents[np.uint32(parent)]
        parents[node] = number + (count - number) * (parent == node)
        count += parent == node
