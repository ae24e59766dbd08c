"""Shortest paths between leaves. scipy's Dijkstra would hold the GIL, and with it the brush."""

import numpy as np

from ..core.arrays import Array
from ..core.jit import ZERO, kernel
from ..core.structures import pop, push
from .mincut import Network


def nearest_sources(network: Network, lengths: Array, sources: Array) -> tuple[Array, Array]:
    """Each node's distance to the nearest source, and that source; infinity and itself if there is none."""
    nodes, room = len(network.first) - 1, len(network.head) + len(sources) + 1
    distances, nearest = np.full(nodes, np.inf), np.arange(nodes)
    _search(network, lengths, sources, distances, nearest, np.empty(room), np.empty(room, np.int64))
    return distances, nearest


@kernel
def _search(
    network: Network,
    lengths: Array,
    sources: Array,
    distances: Array,
    nearest: Array,
    keys: Array,
    nodes: Array,
) -> None:
    waiting = ZERO
    for source in sources:
        distances[source] = 0
        waiting = push(keys, nodes, waiting, distances[source], source)
    while waiting:
        distance, node = keys[0], nodes[0]
        waiting = pop(keys, nodes, waiting)
        if distance == distances[node]:
            for arc in range(network.first[node], network.first[node + 1]):
                other, further = network.head[arc], distance + lengths[network.edge[arc]]
                if further < distances[other]:
                    distances[other], nearest[other] = further, nearest[node]
                    waiting = push(keys, nodes, waiting, further, other)
