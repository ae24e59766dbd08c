"""Disjoint sets in one parent array."""

import numpy as np

from .arrays import Array
from .jit import inlined, kernel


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
