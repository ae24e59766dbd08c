"""Runs of equal labels. There are far fewer than pixels, so exports count and sort these."""

import numpy as np

from ..hierarchy.arrays import Array


def runs(*arrays: Array, row: int | None = None) -> tuple[Array, Array]:
    """The start and length of each run along which no flat array changes, ending with each `row` if given."""
    changes = np.zeros(arrays[0].size, bool)
    for array in arrays:
        changes[1:] |= array[1:] != array[:-1]
    changes[:: row or len(changes)] = True
    starts = np.flatnonzero(changes)
    return starts, np.diff(starts, append=len(changes))
