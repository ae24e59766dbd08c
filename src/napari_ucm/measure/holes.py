"""Holes: connected background that touches one region only, and not the edge of the image."""

import math

import numpy as np

from ..core.arrays import Array
from ..core.jit import inlined, kernel
from ..core.runs import NO_RUNS, Runs
from ..core.union_find import find

NOTHING, OPEN = 0, 2**63 - 1  # what a gap touches, if not one label: nothing yet; the edge or several labels


def holes(regions: Runs, shape: tuple[int, ...]) -> Runs:
    """Each hole, with the label around it. Gaps connect across faces. Linear in the number of runs.

    A run with the value `OPEN` is no region, and what touches it is no hole.
    """
    # An axis of length 1 has no edge.
    sides = [side for side in shape if side > 1]
    size = math.prod(shape)
    if len(sides) < 2 or regions.empty or (regions.stops - regions.starts).sum() == size:
        return NO_RUNS
    cuts = np.concatenate([regions.starts, regions.stops, np.arange(0, size + 1, sides[-1])])
    cuts.sort(kind="stable")
    cuts = cuts[np.append(True, cuts[1:] > cuts[:-1])]
    starts, stops, values = cuts[:-1], cuts[1:], regions.at(cuts[:-1])
    *rows, first = np.unravel_index(starts, sides)
    at_edge = (first == 0) | (stops % sides[-1] == 0)
    for place, side in zip(rows, sides, strict=False):
        at_edge |= (place == 0) | (place == side - 1)
    around, parents = np.where(at_edge, OPEN, NOTHING), np.arange(len(starts), dtype=np.int32)
    _close_gaps(cuts, values, np.cumprod([1, *sides[:0:-1]]), parents, around)
    return Runs(starts, stops, around).select((values == 0) & (around != OPEN))


@inlined
def _touch(around: Array, gap: int, label: int) -> None:
    if label != NOTHING and around[gap] != label:
        around[gap] = label if around[gap] == NOTHING else OPEN


@kernel
def _close_gaps(cuts: Array, values: Array, steps: Array, parents: Array, around: Array) -> None:
    """Join gaps that touch, and note in `around` what each touches.

    A step that wraps to the next row or plane leads from edge to edge, where all is open anyway.
    """
    count = len(values)
    for step in steps:
        first = 0
        for run in range(count):
            while first < count and cuts[first + 1] <= cuts[run] + step:
                first += 1
            other = first
            while other < count and cuts[other] < cuts[run + 1] + step:
                if values[run] == 0 and values[other] == 0:
                    parents[find(parents, run)] = find(parents, other)
                else:
                    _touch(around, run, values[other])
                    _touch(around, other, values[run])
                other += 1
    for run in range(count):
        _touch(around, find(parents, run), around[run])
    for run in range(count):
        around[run] = around[find(parents, run)]
