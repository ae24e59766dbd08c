"""The measures that are sums over the overlap table, kept up to date through every merge.

A merge visits only the pairs of its smaller side, so all levels together cost O(pairs · log pixels).
"""

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.jit import inlined, kernel
from .measures import MEASURES
from .overlap import Overlap

# With n the pixels of a pair, a those of its result region and b those of its truth region:
PAIR_INFORMATION = 0  # Σ n log n
REGION_INFORMATION = 1  # Σ a log a
PAIR_SQUARES = 2  # Σ n²
REGION_SQUARES = 3  # Σ a²
RESULT_PURITY = 4  # Σ n² / a
TRUTH_PURITY = 5  # Σ n² / b
REGIONS = 6  # result regions with a pixel that counts
MATCHES = 7  # truth objects that a result object covers with an IoU of 0.5 or more

REGION = np.dtype(
    [
        ("size", np.float64),  # a
        ("information", np.float64),  # a log a
        ("squares", np.float64),  # its own Σ n²
        ("fit", np.float64),  # the greatest 3n - b of any truth object; IoU ≥ 0.5 means 3n - b ≥ a
        ("object", np.int32),  # that object
        ("joined_object", np.int32),  # the same two, among the pairs that its last merge joins
        ("joined_fit", np.float64),
    ]
)


class Sums(NamedTuple):
    """The sums above at some levels, and what does not depend on the level."""

    at: Array  # (8, levels)
    pixels: float
    truth_information: float
    truth_squares: float
    truth_objects: int
    has_background: bool

    @classmethod
    def of(cls, overlap: Overlap, absorber: Array, n_merges: int) -> Sums:
        """After 0, 1, ... `n_merges` merges. `absorber` is as in `Dendrogram`."""
        steps, regions = np.zeros((n_merges + 1, 8)), np.zeros(overlap.n_rows, REGION)
        _sum_leaves(overlap, regions, steps[0])
        if n_merges:
            _join_pairs(overlap, absorber, regions, steps)
        _join_regions(absorber, len(overlap.truth_sizes), regions, steps)
        sizes = overlap.truth_sizes[overlap.truth_sizes > 0]
        information, squares = float(sizes @ np.log(sizes)), float(sizes @ sizes)
        objects = int(np.count_nonzero(overlap.truth_sizes[1:]))
        return cls(steps.T, overlap.pixels, information, squares, objects, not overlap.rows.all())

    def after(self, merges: Array) -> Sums:
        return self._replace(at=self.at[:, merges])

    def vi_split(self) -> Array:
        return settled((self.truth_information - self.at[PAIR_INFORMATION]) / (self.pixels * np.log(2)))

    def vi_merge(self) -> Array:
        return settled((self.at[REGION_INFORMATION] - self.at[PAIR_INFORMATION]) / (self.pixels * np.log(2)))

    def vi(self) -> Array:
        return self.vi_split() + self.vi_merge()

    def pri(self) -> Array:
        return 1 - share(self._disagreements(), self.pixels * (self.pixels - 1), 0)

    def rand_error(self) -> Array:
        return share(self._disagreements(), self.at[REGION_SQUARES] + self.truth_squares - 2 * self.pixels, 0)

    def gce(self) -> Array:
        return settled(1 - np.maximum(self.at[RESULT_PURITY], self.at[TRUTH_PURITY]) / self.pixels)

    def size_variation(self) -> Array:
        regions = self.at[REGIONS]
        return np.sqrt(settled(self.at[REGION_SQUARES] / self.pixels**2 * regions - 1)) / regions

    def object_f1(self) -> Array:
        return share(2 * self.at[MATCHES], self.at[REGIONS] - self.has_background + self.truth_objects)

    def _disagreements(self) -> Array:
        """Ordered pixel pairs that only one side puts together."""
        return np.maximum(self.at[REGION_SQUARES] + self.truth_squares - 2 * self.at[PAIR_SQUARES], 0)


FORMULAS = {name: getattr(Sums, name) for name in MEASURES if hasattr(Sums, name)}


def share(part: Array | float, whole: Array | float, of_nothing: float = 1.0) -> Array:
    """`part / whole`, where there is a whole."""
    whole = np.asarray(whole)
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), of_nothing)


def settled(values: Array) -> Array:
    """Rounding must not leave a perfect score a hair above or below 0."""
    return np.where(values < 1e-11, 0.0, values)


@inlined
def _information(count: float) -> float:
    return count * np.log(count) if count > 1 else 0.0


@inlined
def _push(heads: Array, links: Array, owner: int, item: int) -> None:
    links[item], heads[owner] = heads[owner], item


@inlined
def _offer(region: Any, column: int, fit: float) -> None:
    if column and fit > region.fit:
        region.object, region.fit = column, fit


@kernel
def _sum_leaves(overlap: Overlap, regions: Array, sums: Array) -> None:
    rows, columns, counts, _, truth_sizes = overlap
    for pair in range(len(rows)):
        region, count = regions[rows[pair]], counts[pair]
        region.size += count
        region.squares += count * count
        _offer(region, columns[pair], 3 * count - truth_sizes[columns[pair]])
        sums[PAIR_INFORMATION] += _information(count)
        sums[PAIR_SQUARES] += count * count
        sums[TRUTH_PURITY] += count * count / truth_sizes[columns[pair]]


@kernel
def _join_pairs(overlap: Overlap, absorber: Array, regions: Array, steps: Array) -> None:
    """Write what each merge adds to the sums over pairs, and note the best-fitting pair that it joins.

    Regions are taken one at a time, each with all that it absorbs, so one dense row serves them all.
    """
    rows, columns, counts, n_rows, truth_sizes = overlap
    counts = counts.copy()
    first_pair, next_pair = np.full(n_rows, -1, np.int32), np.empty(len(rows), np.int32)
    first_part, next_part = np.full(n_rows, -1, np.int32), np.empty(n_rows, np.int32)
    pair_in_column = np.full(len(truth_sizes), -1, np.int32)
    for pair in range(len(rows)):
        _push(first_pair, next_pair, rows[pair], pair)
    for part in range(n_rows - len(steps) + 1, n_rows):
        _push(first_part, next_part, absorber[part], part)

    for region in range(n_rows - 1, 0, -1):
        part = region if first_part[region] >= 0 else -1  # its own pairs come first, and join nothing
        while part >= 0:
            pair, first_pair[part] = first_pair[part], -1
            while pair >= 0:
                column, count, following = columns[pair], counts[pair], next_pair[pair]
                kept = pair_in_column[column]
                if kept < 0:
                    pair_in_column[column] = pair
                    _push(first_pair, next_pair, region, pair)
                else:
                    before, step = counts[kept], n_rows - part
                    after = counts[kept] = before + count
                    gain = _information(after) - _information(before) - _information(count)
                    steps[step, PAIR_INFORMATION] += gain
                    steps[step, PAIR_SQUARES] += 2 * before * count
                    steps[step, TRUTH_PURITY] += 2 * before * count / truth_sizes[column]
                    fit = 3 * after - truth_sizes[column]
                    if column and fit > regions[part].joined_fit:
                        regions[part].joined_object, regions[part].joined_fit = column, fit
                pair = following
            part = first_part[region] if part == region else next_part[part]
        pair = first_pair[region] if first_part[region] >= 0 else -1
        while pair >= 0:
            pair_in_column[columns[pair]], pair = -1, next_pair[pair]


@inlined
def _tally(region: Any, sign: int, claims: Array, change: Array) -> None:
    """Add a region to the sums over regions, or take it out."""
    if region.size:
        region.information = _information(region.size) if sign > 0 else region.information
        change[REGION_INFORMATION] += sign * region.information
        change[REGION_SQUARES] += sign * region.size * region.size
        change[RESULT_PURITY] += sign * region.squares / region.size
        change[REGIONS] += sign
        if region.fit >= region.size:
            was_matched = claims[region.object] > 0  # two exact halves both claim it, but it counts once
            claims[region.object] += sign
            change[MATCHES] += (claims[region.object] > 0) - was_matched


@kernel
def _join_regions(absorber: Array, n_columns: int, regions: Array, steps: Array) -> None:
    """Add what each merge does to the sums over regions, and turn all the changes into sums."""
    claims = np.zeros(n_columns, np.int32)
    regions[0].fit = 0  # the result's background
    for region in regions:
        _tally(region, 1, claims, steps[0])
    for step in range(1, len(steps)):
        ending, change = len(regions) - step, steps[step]
        small, large = regions[ending], regions[absorber[ending]]
        _tally(large, -1, claims, change)
        _tally(small, -1, claims, change)
        large.size += small.size
        large.squares += small.squares + change[PAIR_SQUARES]
        _offer(large, small.object, small.fit)
        _offer(large, small.joined_object, small.joined_fit)
        _tally(large, 1, claims, change)
        for column in range(len(change)):
            change[column] += steps[step - 1, column]
