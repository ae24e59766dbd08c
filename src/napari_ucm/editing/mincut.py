"""Minimum cuts and shortest paths between leaves. scipy's would hold the GIL, and with it the brush.

The cut is Boykov and Kolmogorov's (2004), of a graph whose nodes each lean to one of two sides. Two search
trees grow from the nodes that lean each way. Where they meet, flow is pushed along the path between their
roots, and the nodes that it cuts off look for new parents.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.jit import ZERO, inlined, kernel
from ..core.structures import pop, push

ROOT, ORPHAN = -1, -2  # in place of the arc to a node's parent
UNROOTED = 2**62
Pair = tuple[Array, Array]


class FlowNetwork(NamedTuple):
    """An undirected graph as arcs sorted by the node that they leave."""

    first: Array  # by node, and one more
    head: Array  # by arc
    reverse: Array  # by arc
    edge: Array  # by arc: the index of its edge
    lows: Array  # by edge: its two ends
    highs: Array

    @classmethod
    def of(cls, lows: Array, highs: Array, nodes: int) -> FlowNetwork:
        tails = np.concatenate([lows, highs]).astype(np.int64)
        order = np.sort(tails << 32 | np.arange(len(tails))) & 0xFFFFFFFF
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        first = np.append(0, np.cumsum(np.bincount(tails, minlength=nodes)))
        opposite = np.roll(np.arange(len(order)), len(lows))[order]
        return cls(first, tails[opposite], place[opposite], np.minimum(order, opposite), *np.split(tails, 2))


class _Search(NamedTuple):
    residual: Array  # by arc
    excess: Array  # by node: what is left of its lean
    side: Array  # by node: 1, -1, or 0 if in neither tree
    is_active: Array
    parent: Array  # by node: the arc to its parent
    checked: Array  # by node: the last push after which it was seen to reach a root
    depth: Array  # by node: its steps to the root at that time
    active: Array  # a ring of the nodes that may still grow
    orphans: Array


def minimum_cut(network: FlowNetwork, capacities: Array, leans: Array) -> Array:
    """The set of nodes that gains most: the sum of their `leans`, less the `capacities` of the edges cut."""
    residual, sides = capacities[network.edge].astype(np.float64), np.sign(leans).astype(np.int64)
    integers = np.full((5, len(leans) + 1), ROOT, np.int64)
    search = _Search(residual, leans.astype(np.float64), sides, np.zeros(len(leans), bool), *integers)
    _maximum_flow(network, search)
    return search.side > 0


def expand_labels(network: FlowNetwork, capacities: Array, costs: Array) -> Array:
    """A label for each node, such that its `costs` (labels, nodes) and the edges cut add up to little.

    Each label in turn takes over what it can (Boykov, Veksler and Zabih, 2001). Exact for two labels.
    """
    count, nodes = costs.shape
    if count == 2:
        return minimum_cut(network, capacities, costs[0] - costs[1]).astype(np.intp)
    chosen = costs.argmin(axis=0)
    for label in range(count):
        lows, highs = chosen[network.lows], chosen[network.highs]
        now, low_moves, high_moves = capacities * np.array([lows != highs, label != highs, lows != label])
        shared = (low_moves + high_moves - now) / 2
        leans = costs[chosen, np.arange(nodes)] - costs[label]
        at_lows = np.bincount(network.lows, now + shared - low_moves, nodes)
        leans += at_lows + np.bincount(network.highs, now + shared - high_moves, nodes)
        chosen[minimum_cut(network, shared, leans)] = label
    return chosen


@inlined
def _outward(network: FlowNetwork, arc: int, side: int) -> int:
    """The arc that carries flow when a tree of this side grows along `arc`."""
    return arc if side > 0 else network.reverse[arc]


@inlined
def _activate(search: _Search, node: int, end: int) -> int:
    if search.is_active[node]:
        return end
    search.is_active[node], search.active[end] = True, node
    return end + 1 if end + 1 < len(search.active) else 0


@inlined
def _push(network: FlowNetwork, search: _Search, bridge: int) -> int:
    """Saturate the path through an arc from the positive tree to the negative. Returns the orphans' count."""
    flow, orphans = search.residual[bridge], 0
    ends = network.head[network.reverse[bridge]], network.head[bridge]
    for node in ends:
        while search.parent[node] != ROOT:
            flow = min(flow, search.residual[_outward(network, search.parent[node], -search.side[node])])
            node = network.head[search.parent[node]]
        flow = min(flow, abs(search.excess[node]))
    search.residual[bridge] -= flow
    search.residual[network.reverse[bridge]] += flow
    for node in ends:
        while True:
            arc = search.parent[node]
            if arc == ROOT:
                search.excess[node] -= flow * search.side[node]
                left = abs(search.excess[node])
            else:
                carrier = _outward(network, arc, -search.side[node])
                search.residual[carrier] -= flow
                search.residual[network.reverse[carrier]] += flow
                left = search.residual[carrier]
            if left == 0:
                search.parent[node], search.orphans[orphans] = ORPHAN, node
                orphans += 1
            if arc == ROOT:
                break
            node = network.head[arc]
    return orphans


@inlined
def _depth(network: FlowNetwork, search: _Search, node: int, now: int) -> int:
    """The steps from a node to its root, or UNROOTED if an orphan is on the way."""
    at, steps = node, 0
    while search.checked[at] != now and search.parent[at] >= 0:
        at, steps = network.head[search.parent[at]], steps + 1
    if search.parent[at] == ORPHAN:
        return UNROOTED
    depth = left = steps + (search.depth[at] if search.checked[at] == now else 0)
    while node != at:
        search.checked[node], search.depth[node] = now, left
        node, left = network.head[search.parent[node]], left - 1
    return depth


@inlined
def _adopt(network: FlowNetwork, search: _Search, orphans: int, now: int, end: int) -> int:
    first = 0
    while first != orphans:
        node, first = search.orphans[first], (first + 1) % len(search.orphans)
        side, arcs = search.side[node], range(network.first[node], network.first[node + 1])
        shallowest, parent = UNROOTED, ORPHAN  # short paths keep later pushes cheap
        for arc in arcs:
            other = network.head[arc]
            if search.side[other] == side and search.residual[_outward(network, arc, -side)] > 0:
                depth = _depth(network, search, other, now)
                if depth < shallowest:
                    shallowest, parent = depth, arc
        search.parent[node] = parent
        if parent == ORPHAN:
            search.side[node] = 0
            for arc in arcs:
                other = network.head[arc]
                if search.side[other] == side:
                    if search.residual[_outward(network, arc, -side)] > 0:
                        end = _activate(search, other, end)
                    if search.parent[other] == network.reverse[arc]:
                        search.parent[other], search.orphans[orphans] = ORPHAN, other
                        orphans = (orphans + 1) % len(search.orphans)
    return end


@kernel
def _maximum_flow(network: FlowNetwork, search: _Search) -> None:
    start, end, pushes = 0, ZERO, ZERO
    for node in range(len(search.side)):
        end = _activate(search, node, end)
    while start != end:
        node = search.active[start]
        start, search.is_active[node] = (start + 1) % len(search.active), False
        arc = network.first[node]
        while search.side[node] and arc < network.first[node + 1]:
            side, other = search.side[node], network.head[arc]
            carrier = _outward(network, arc, side)
            if search.residual[carrier] > 0 and search.side[other] == -side:
                pushes += 1
                end = _adopt(network, search, _push(network, search, carrier), pushes, end)
                continue
            if search.residual[carrier] > 0 and search.side[other] == 0:
                search.side[other], search.parent[other] = side, network.reverse[arc]
                end = _activate(search, other, end)
            arc += 1


def nearest_sources(network: FlowNetwork, lengths: Array, sources: Array) -> tuple[Array, Array]:
    """Each node's distance to the nearest source, and that source; infinity and itself if there is none."""
    nodes, room = len(network.first) - 1, len(network.head) + len(sources) + 1
    distances, nearest = np.full(nodes, np.inf), np.arange(nodes)
    _search(network, lengths, sources, (distances, nearest), (np.empty(room), np.empty(room, np.int64)))
    return distances, nearest


@kernel
def _search(network: FlowNetwork, lengths: Array, sources: Array, found: Pair, heap: Pair) -> None:
    (distances, nearest), (keys, nodes), waiting = found, heap, ZERO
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
