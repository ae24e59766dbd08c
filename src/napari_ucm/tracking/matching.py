"""The chance of each link, when every object has at most one past and one future.

Belief propagation, as for data association (Williams and Lau 2014), with divisions as further options. It
makes a fixed number of passes over the options, so it cannot stall. Odds are against the source's ending
and its targets' starting.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.jit import kernel

PASSES = 30
LEAST_ODDS = 0.02  # an option below this changes nothing
LEAST_CHANCE = 0.35  # a right link saves half as much again as a wrong one costs


class Divisions(NamedTuple):
    """Options, ascending by source. The daughters are columns of the source's candidates."""

    sources: Array
    ones: Array
    others: Array
    odds: Array


NO_DIVISIONS = Divisions(*(np.zeros(0, dtype) for dtype in (np.int64, np.int64, np.int64, np.float64)))


def chances(near: Array, odds: Array, count: int, divisions: Divisions = NO_DIVISIONS) -> tuple[Array, Array]:
    """From each source's candidates among `count` targets: the chance of each link, and of each division."""
    links, splits = np.zeros(odds.shape), np.zeros(len(divisions.odds))
    _propagate(np.ascontiguousarray(near), np.ascontiguousarray(odds), count, divisions, links, splits)
    return links, splits


def chosen(near: Array, odds: Array, count: int, divisions: Divisions = NO_DIVISIONS) -> tuple[Array, Array]:
    """By target: its source or -1, and the chance that this is right."""
    links, splits = chances(near, odds, count, divisions)
    sources, columns = np.nonzero(links > LEAST_CHANCE)
    order = np.argsort(-links[sources, columns], kind="stable")
    sources, columns = sources[order], columns[order]
    dividing = np.bincount(divisions.sources, splits, len(near)).astype(float)
    parents, sure = np.full(count, -1), 1 - np.bincount(near.ravel(), links.ravel(), count)
    _choose(sources, near[sources, columns], links[sources, columns], dividing, parents, sure)
    return parents, sure.clip(0, 1)


@kernel
def _propagate(
    near: Array, odds: Array, count: int, divisions: Divisions, links: Array, splits: Array
) -> None:
    """Each source in turn sees how free its targets are of the others' claims, and renews its own."""
    width = near.shape[1]
    claims, claimed = np.zeros(near.shape), np.zeros(count)
    free, using = np.zeros(width), np.zeros(width)
    for _ in range(PASSES):
        stop, change = 0, 0.0
        for source in range(len(near)):
            start, total = stop, 1.0
            for column in range(width):
                free[column] = 1 / (1 + max(claimed[near[source, column]] - claims[source, column], 0))
                using[column] = odds[source, column] * free[column]
                total += using[column]
            while stop < len(splits) and divisions.sources[stop] == source:
                one, other = divisions.ones[stop], divisions.others[stop]
                splits[stop] = divisions.odds[stop] * free[one] * free[other]
                using[one] += splits[stop]
                using[other] += splits[stop]
                total += splits[stop]
                stop += 1
            for option in range(start, stop):
                splits[option] /= total
            for column in range(width):
                claim = using[column] / (free[column] * max(total - using[column], 1))
                claimed[near[source, column]] += claim - claims[source, column]
                change = max(change, abs(using[column] / total - links[source, column]))
                claims[source, column], links[source, column] = claim, using[column] / total
        if change < 1e-4:
            break


@kernel
def _choose(
    sources: Array, targets: Array, links: Array, dividing: Array, parents: Array, sure: Array
) -> None:
    """Take the likeliest links first, and a second one only from a source that likely divides."""
    children = np.zeros(len(dividing), np.int64)
    for link in range(len(sources)):
        source, target = sources[link], targets[link]
        if parents[target] < 0 and children[source] < 1 + (dividing[source] > 0.45):
            parents[target], sure[target] = source, links[link]
            children[source] += 1
