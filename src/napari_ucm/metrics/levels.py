"""The measures that take a maximum, a minimum or a matching, computed at the levels asked for."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from ..core.arrays import Array
from ..core.jit import ZERO, inlined, kernel
from .overlap import Overlap
from .running import settled, share

END = -1  # of a linked list
PAIR = np.dtype(
    [
        ("count", np.float64),
        ("iou", np.float64),
        ("column", np.int32),
        ("next_in_row", np.int32),
        ("next_in_column", np.int32),
    ],
    align=True,
)
ROW = np.dtype(
    [
        ("size", np.float64),
        ("error", np.float64),  # its pixels' share of the LCE
        ("first", np.int32),
        ("last", np.int32),
        ("grown", bool),
    ],
    align=True,
)
COLUMN = np.dtype(
    [
        ("size", np.float64),
        ("iou", np.float64),  # its best at the last level scored
        ("best", np.float64),  # and at any so far
        ("bound", np.float64),  # no pair's IoU is higher
        ("holder", np.int32),  # the pair that has the bound, or had it
        ("first", np.int32),
        ("pair", np.int32),  # its pair in the row being joined
        ("touched", bool),
    ],
    align=True,
)


class LevelScores(NamedTuple):
    covering: Array  # by level
    lce: Array  # by level
    best_ious: Array  # by truth region, over all these levels


class Matches(NamedTuple):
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
    """At descending `n_rows`. From one level to the next, only the regions that grew are visited."""
    table = coarsened(overlap, absorber, int(n_rows[0]))
    pairs, regions = np.zeros(len(table.rows), PAIR), np.zeros(table.n_rows, ROW)
    truths, scores = np.zeros(len(table.truth_sizes), COLUMN), np.empty((len(n_rows), 2))
    _link(table, pairs, regions, truths)
    _score_levels(pairs, regions, truths, absorber, n_rows.astype(np.int64), scores)
    covering, lce = scores.T / overlap.pixels
    return LevelScores(1 - settled(1 - covering), settled(lce), truths["best"])


def object_pairs(overlap: Overlap, iou: float) -> tuple[Array, Array]:
    """The rows and the columns of as many pairs as possible with at least this IoU. Label 0 is in none."""
    if not 0 < iou <= 1:
        raise ValueError(f"The IoU must be above 0 and at most 1, not {iou}.")
    rows, columns, counts, n_rows, truth_sizes = overlap
    sizes = np.bincount(rows, counts, n_rows)
    close = (counts / (sizes[rows] + truth_sizes[columns] - counts) >= iou) & (rows > 0) & (columns > 0)
    graph = scipy.sparse.csr_array((counts[close], (rows[close], columns[close])), (n_rows, len(truth_sizes)))
    row_of = scipy.sparse.csgraph.maximum_bipartite_matching(graph)
    return row_of[row_of >= 0], np.flatnonzero(row_of >= 0)


def match_objects(overlap: Overlap, iou: float) -> Matches:
    matched = len(object_pairs(overlap, iou)[0])
    found = np.count_nonzero(np.bincount(overlap.rows, overlap.counts)[1:])
    return Matches(matched, int(found) - matched, int(np.count_nonzero(overlap.truth_sizes[1:])) - matched)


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
def _link(overlap: Overlap, pairs: Array, regions: Array, truths: Array) -> None:
    for region in regions:
        region.first = END
    for column, truth in enumerate(truths):
        truth.size, truth.first, truth.holder, truth.pair = overlap.truth_sizes[column], END, END, END
    for index, pair in enumerate(pairs):
        region, truth = regions[overlap.rows[index]], truths[overlap.columns[index]]
        pair.count, pair.column = overlap.counts[index], overlap.columns[index]
        region.last = index if region.first == END else region.last
        region.size += pair.count
        pair.next_in_row, region.first = region.first, index
        pair.next_in_column, truth.first = truth.first, index


@inlined
def _join_equal_columns(region: Any, pairs: Array, truths: Array) -> None:
    """After a merge has strung two rows together. A pair that is joined to another is left empty."""
    index = region.first
    while index != END:
        pair = pairs[index]
        truth = truths[pair.column]
        if truth.pair == END:
            truth.pair = region.last = index
        else:
            pairs[truth.pair].count += pair.count
            pair.count, pairs[region.last].next_in_row = 0, pair.next_in_row
            truth.holder = truth.pair if truth.holder == index else truth.holder
        index = pair.next_in_row


@inlined
def _rescore_row(region: Any, pairs: Array, truths: Array, touched: Array, count: int) -> int:
    """Update a region's IoUs and error, and list the truth regions whose best IoU that changes."""
    index, region.error = region.first, 0
    while index != END:
        pair = pairs[index]
        truth = truths[pair.column]
        pair.iou, truth.pair = pair.count / (region.size + truth.size - pair.count), END
        region.error += pair.count * (1 - pair.count / min(region.size, truth.size))
        if pair.iou >= truth.bound:
            truth.holder, truth.bound = index, pair.iou
        if truth.holder == index and not truth.touched:
            touched[count], truth.touched, count = pair.column, True, count + 1
        index = pair.next_in_row
    return count


@inlined
def _find_holder(truth: Any, pairs: Array) -> None:
    """Search a column for its best IoU, dropping its empty pairs on the way."""
    index, truth.first, truth.bound = truth.first, END, 0
    while index != END:
        pair = pairs[index]
        following = pair.next_in_column
        if pair.count:
            pair.next_in_column, truth.first = truth.first, index
            if pair.iou >= truth.bound:
                truth.holder, truth.bound = index, pair.iou
        index = following


@kernel
def _score_levels(
    pairs: Array, regions: Array, truths: Array, absorber: Array, levels: Array, out: Array
) -> None:
    """For each level, write the pixels that are covered, and the LCE in pixels."""
    grown, touched = np.arange(len(regions)), np.empty(len(truths), np.int32)
    n_grown = n_rows = len(regions)
    cover = error = 0.0
    for level, wanted in enumerate(levels):
        while n_rows > wanted:
            n_rows -= 1
            small, large = regions[n_rows], regions[absorber[n_rows]]
            if small.first != END:
                large.last = small.last if large.first == END else large.last
                pairs[small.last].next_in_row, large.first = large.first, small.first
                large.size, large.error = large.size + small.size, large.error + small.error
                if not large.grown:
                    grown[n_grown], large.grown, n_grown = absorber[n_rows], True, n_grown + 1
        n_touched = ZERO
        for row in grown[:n_grown]:
            if row < n_rows:
                region = regions[row]
                if region.grown:
                    _join_equal_columns(region, pairs, truths)
                before, region.grown = region.error, False
                n_touched = _rescore_row(region, pairs, truths, touched, n_touched)
                error += region.error - before
        for column in touched[:n_touched]:
            truth = truths[column]
            if pairs[truth.holder].iou < truth.bound:
                _find_holder(truth, pairs)
            cover += (truth.bound - truth.iou) * truth.size
            truth.iou, truth.best, truth.touched = truth.bound, max(truth.best, truth.bound), False
        out[level, 0], out[level, 1], n_grown = cover, error, 0
