"""The overlap table: how many pixels each pair of (result region, truth region) shares.

This is the only pass over the pixels that the region measures need.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, as_labels, numbered, stable_order
from ..core.grid import Grid
from ..core.jit import kernel
from ..core.lazy import READ_PIXELS, grouped
from ..core.progress import Progress, silent
from ..core.runs import runs
from ..core.threads import map_spans, parallel_map


class Overlap(NamedTuple):
    """The pairs that share any pixel, ordered by column. Row 0 and column 0 stand for label 0."""

    rows: Array  # by pair: the result region
    columns: Array  # by pair: the truth region
    counts: Array  # by pair: its pixels
    n_rows: int
    truth_sizes: Array  # by column

    @classmethod
    def of(cls, pairs: Array, rows: Array, n_rows: int) -> Overlap:
        """From `count_pairs`, and the row of each pair."""
        columns, n_columns = ranks(pairs[:, 1])
        order = stable_order(columns)
        counts = pairs[:, 2].astype(np.float64)
        sizes = np.bincount(columns, counts, n_columns)
        return cls(rows[order].astype(np.int32), columns[order], counts[order], n_rows, sizes)

    @property
    def pixels(self) -> float:
        return float(self.truth_sizes.sum())


def ranks(ids: Array) -> tuple[Array, int]:
    """Ids renumbered without gaps, with 0 kept for 0; and one more than the largest number."""
    values, places = numbered(ids)
    numbers = np.cumsum(values != 0, dtype=np.int32)
    return (numbers * (values != 0))[places], int(numbers[-1]) + 1


def count_pairs(result: Any, truth: Any, progress: Progress = silent) -> Array:
    """(pairs, 3) int64: a result id, a truth id and their pixels. Lazy arrays are read block by block."""
    pieces, started = blocks(truth if isinstance(result, np.ndarray) else result), itertools.count()

    def in_block(block: tuple[slice, ...]) -> Array:
        progress("Counting overlaps", next(started) / len(pieces))
        ours = as_labels(result[block], "result").reshape(-1)
        theirs = as_labels(truth[block], "truth").reshape(-1)
        return _combined(map_spans(lambda a, b: summed(pair_runs(ours[a:b], theirs[a:b])), ours.size))

    return _combined(parallel_map(in_block, pieces))


def blocks(array: Any) -> list[tuple[slice, ...]]:
    """Pieces to read an array in: its chunks or rows, in groups of up to `READ_PIXELS`."""
    if array.size <= READ_PIXELS:
        return [()]
    row = (1,) * (len(array.shape) - 1) + tuple(array.shape[-1:])
    chunk = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or row
    grid = Grid.regular(array.shape, grouped(chunk, array.shape, READ_PIXELS))
    return [grid.box(index) for index in grid]


def pair_runs(ours: Array, theirs: Array) -> Array:
    """(runs, 3) int64: each stretch of two arrays over which both stay the same, and its length."""
    ours, theirs = ours.ravel(), theirs.ravel()
    starts, lengths = runs(ours, theirs)
    return np.stack([ours[starts], theirs[starts], lengths], axis=1, dtype=np.int64)


def _combined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else summed(np.concatenate(parts))


def summed(pairs: Array) -> Array:
    """With the pixels of equal pairs added up. It uses up `pairs`."""
    return pairs[: _sum_equal_pairs(pairs, np.zeros(2 << len(pairs).bit_length(), np.uint32))].copy()


@kernel
def _sum_equal_pairs(pairs: Array, slots: Array) -> int:
    """Move each distinct pair to the front, in order of appearance, so no result depends on the threads."""
    wrap, count = np.uint64(len(slots) - 1), 0
    for index in range(len(pairs)):
        ours, theirs, pixels = pairs[index, 0], pairs[index, 1], pairs[index, 2]
        mixed = np.uint64(ours) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(theirs)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        slot = mixed >> np.uint64(32) & wrap
        while slots[slot] and (pairs[slots[slot] - 1, 0] != ours or pairs[slots[slot] - 1, 1] != theirs):
            slot = (slot + np.uint64(1)) & wrap
        if slots[slot]:
            pairs[slots[slot] - 1, 2] += pixels
        else:
            pairs[count, 0], pairs[count, 1], pairs[count, 2] = ours, theirs, pixels
            count += 1
            slots[slot] = count
    return count
