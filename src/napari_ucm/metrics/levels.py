"""The measures that take a maximum or a matching, and so need each level's own overlap table."""

from typing import NamedTuple

import numpy as np

from ..hierarchy.arrays import Array
from ..hierarchy.jit import kernel
from .overlap import Overlap
from .running import share


class LevelScores(NamedTuple):
    covering: Array  # by level
    lce: Array  # by level
    best_ious: Array  # by truth region, over all these levels


class Objects(NamedTuple):
    """Objects matched one to one at some IoU."""

    matched: int
    false: int
    missed: int

    @property
    def precision(self) -> float:
        return float(share(self.matched, self.matched + self.false))

    @property
    def recall(self) -> float:
        return float(share(self.matched, self.matched + self.missed))

    @property
    def f1(self) -> float:
        return float(share(2 * self.matched, 2 * self.matched + self.false + self.missed))


def coarsened(overlap: Overlap, absorber: Array, n_rows: int) -> Overlap:
    """The table of the cut with the rows below `n_rows`."""
    rows, counts, columns = overlap.rows.copy(), overlap.counts.copy(), overlap.columns.copy()
    kept = _coarsen(rows, columns, counts, absorber, overlap.n_rows, n_rows)
    return Overlap(rows[:kept], columns[:kept], counts[:kept], n_rows, overlap.truth_sizes)


def score_levels(overlap: Overlap, absorber: Array, n_rows: Array) -> LevelScores:
    """At descending `n_rows`. Each level's table comes from the one before, so they get ever cheaper."""
    covered, refined = np.empty(len(n_rows)), np.empty(len(n_rows))
    best = np.zeros(len(overlap.truth_sizes))
    _score_levels(overlap, absorber, n_rows.astype(np.int64), covered, refined, best)
    return LevelScores(covered / overlap.pixels, refined / overlap.pixels, best)


def match_objects(overlap: Overlap, iou: float) -> Objects:
    """As many pairs as possible with at least this IoU. Label 0 is background on both sides."""
    from scipy import sparse

    if not 0 < iou <= 1:
        raise ValueError(f"The IoU must be above 0 and at most 1, not {iou}.")
    rows, columns, counts, n_rows, truth_sizes = overlap
    sizes = np.bincount(rows, counts, n_rows)
    close = (counts / (sizes[rows] + truth_sizes[columns] - counts) >= iou) & (rows > 0) & (columns > 0)
    graph = sparse.csr_array((counts[close], (rows[close], columns[close])), (n_rows, len(truth_sizes)))
    matched = int((sparse.csgraph.maximum_bipartite_matching(graph) >= 0).sum())
    found, wanted = int(np.count_nonzero(sizes[1:])), int(np.count_nonzero(truth_sizes[1:]))
    return Objects(matched, found - matched, wanted - matched)


@kernel
def _coarsen(rows: Array, columns: Array, counts: Array, absorber: Array, old_rows: int, n_rows: int) -> int:
    """Move the coarser table to the front of the arrays, and return its length."""
    label, latest = np.empty(old_rows, np.uint32), np.full(n_rows, -1, np.int32)
    for row in range(old_rows):
        label[row] = row if row < n_rows else label[np.uint32(absorber[row])]
    kept = column_start = 0
    column = -1
    for pair in range(len(rows)):
        if columns[pair] != column:
            column, column_start = columns[pair], kept
        row = label[np.uint32(rows[pair])]
        if latest[row] >= column_start:
            counts[np.uint32(latest[row])] += counts[pair]
        else:
            rows[kept], columns[kept], counts[kept], latest[row] = row, column, counts[pair], kept
            kept += 1
    return kept


@kernel
def _score_levels(
    overlap: Overlap, absorber: Array, levels: Array, covered: Array, refined: Array, best: Array
) -> None:
    rows, columns, counts = overlap.rows.copy(), overlap.columns.copy(), overlap.counts.copy()
    old_rows, kept, truth_sizes = overlap.n_rows, len(rows), overlap.truth_sizes
    for level, n_rows in enumerate(levels):
        kept = _coarsen(rows[:kept], columns, counts, absorber, old_rows, n_rows)
        old_rows, sizes = n_rows, np.zeros(n_rows)
        for pair in range(kept):
            sizes[np.uint32(rows[pair])] += counts[pair]
        cover = error = closest = 0.0
        for pair in range(kept):
            column = np.uint32(columns[pair])
            count, size, truth_size = counts[pair], sizes[np.uint32(rows[pair])], truth_sizes[column]
            closest = max(closest, count / (size + truth_size - count))
            error += count * (1 - count / min(size, truth_size))
            if pair == kept - 1 or columns[pair + 1] != column:
                cover += closest * truth_size
                best[column], closest = max(best[column], closest), 0.0
        covered[level], refined[level] = cover, error
