"""The measures that are sums over the overlap table, kept up to date through every merge.

A merge visits only the pairs of its smaller side, so all levels together cost O(pairs · log pixels).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..hierarchy.arrays import Array
from ..hierarchy.jit import inlined, kernel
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


class Sums(NamedTuple):
    """The sums above at some levels, and what does not depend on the level."""

    at: Array  # (8, levels)
    pixels: float
    truth_information: float
    truth_squares: float
    truth_objects: int
    has_background: bool

    @classmethod
    def of(cls, overlap: Overlap, absorber: Array, n_merges: int) -> "Sums":
        """After 0, 1, ... `n_merges` merges. `absorber` is as in `Dendrogram`."""
        steps = np.zeros((n_merges + 1, 8))
        first_claims, later_claims = np.zeros(overlap.n_rows, np.int32), np.zeros(n_merges + 1, np.int32)
        _merge_rows(overlap, absorber, steps, first_claims, later_claims)
        _accumulate(absorber, first_claims, later_claims, np.zeros(len(overlap.truth_sizes), np.int32), steps)
        sizes = overlap.truth_sizes[overlap.truth_sizes > 0]
        return cls(
            steps.T,
            overlap.pixels,
            float(sizes @ np.log(sizes)),
            float(sizes @ sizes),
            int(np.count_nonzero(overlap.truth_sizes[1:])),
            not overlap.rows.all(),
        )

    def after(self, merges: Array) -> "Sums":
        return self._replace(at=self.at[:, merges])


def share(part: Array | float, whole: Array | float, of_nothing: float = 1.0) -> Array:
    """`part / whole`, where there is a whole."""
    whole = np.asarray(whole)
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), of_nothing)


def _settled(values: Array) -> Array:
    """Rounding must not leave a perfect score a hair above or below 0."""
    return np.where(values < 1e-12, 0.0, values)


def _vi_split(sums: Sums) -> Array:
    return _settled((sums.truth_information - sums.at[PAIR_INFORMATION]) / (sums.pixels * np.log(2)))


def _vi_merge(sums: Sums) -> Array:
    return _settled((sums.at[REGION_INFORMATION] - sums.at[PAIR_INFORMATION]) / (sums.pixels * np.log(2)))


def _disagreements(sums: Sums) -> Array:
    """Ordered pixel pairs that only one side puts together."""
    return sums.at[REGION_SQUARES] + sums.truth_squares - 2 * sums.at[PAIR_SQUARES]


def _rand_error(sums: Sums) -> Array:
    together = sums.at[REGION_SQUARES] + sums.truth_squares - 2 * sums.pixels
    return _settled(share(_disagreements(sums), together, 0))


def _size_variation(sums: Sums) -> Array:
    regions = sums.at[REGIONS]
    return np.sqrt(_settled(sums.at[REGION_SQUARES] / sums.pixels**2 * regions - 1)) / regions


FORMULAS: dict[str, Callable[[Sums], Array]] = {
    "pri": lambda sums: 1 - _settled(share(_disagreements(sums), sums.pixels * (sums.pixels - 1), 0)),
    "vi": lambda sums: _vi_split(sums) + _vi_merge(sums),
    "vi_split": _vi_split,
    "vi_merge": _vi_merge,
    "rand_error": _rand_error,
    "gce": lambda sums: _settled(1 - np.maximum(sums.at[RESULT_PURITY], sums.at[TRUTH_PURITY]) / sums.pixels),
    "size_variation": _size_variation,
    "object_f1": lambda sums: share(
        2 * sums.at[MATCHES], sums.at[REGIONS] - sums.has_background + sums.truth_objects
    ),
}


@inlined
def _information(count: float) -> float:
    return count * np.log(count) if count > 1 else 0.0


@inlined
def _push(heads: Array, links: Array, owner: int, item: int) -> None:
    links[item], heads[owner] = heads[owner], item


@kernel
def _merge_rows(
    overlap: Overlap, absorber: Array, steps: Array, first_claims: Array, later_claims: Array
) -> None:
    """Write what each merge adds to the sums, with the leaves' own sums in `steps[0]`.

    Regions are taken one at a time, each with all that it absorbs, so one dense row serves them all.
    A region claims the truth object that it matches, or 0.
    """
    rows, columns, counts, n_rows, truth_sizes = overlap
    counts = counts.copy()
    first_pair, next_pair = np.full(n_rows, -1, np.int32), np.empty(len(rows), np.int32)
    first_part, next_part = np.full(n_rows, -1, np.int32), np.empty(n_rows, np.int32)
    pair_in_column = np.full(len(truth_sizes), -1, np.int32)
    for pair in range(len(rows)):
        _push(first_pair, next_pair, rows[pair], pair)
    for region in range(n_rows - len(steps) + 1, n_rows):
        _push(first_part, next_part, absorber[region], region)

    for region in range(n_rows - 1, -1, -1):
        next_part_to_take, part, step = first_part[region], region, 0
        size = squares = most = 0.0
        information = purity = 0.0
        largest = 0
        while part >= 0:
            pair, change = first_pair[part], steps[step]
            first_pair[part], was = -1, size
            part_size = part_squares = 0.0
            while pair >= 0:
                column, count, following = columns[pair], counts[pair], next_pair[pair]
                kept, before = pair_in_column[column], 0.0
                if kept < 0:
                    pair_in_column[column] = pair
                    _push(first_pair, next_pair, region, pair)
                else:
                    before = counts[kept]
                    counts[kept] += count
                gain = 2 * before * count if step else count * count
                if gain:
                    joined = _information(before + count)
                    change[PAIR_INFORMATION] += (
                        joined - _information(before) - _information(count) if step else joined
                    )
                    change[PAIR_SQUARES] += gain
                    change[TRUTH_PURITY] += gain / truth_sizes[column]
                if column and before + count > most:
                    largest, most = column, before + count
                part_size, part_squares = part_size + count, part_squares + count * count
                squares += count * (count + 2 * before)
                pair = following
            size += part_size
            if part_size and (was or not step):
                change[REGIONS] += -1 if step else 1
                change[REGION_SQUARES] += 2 * was * part_size if step else size * size
                if step:
                    information += _information(part_size)
                    purity += part_squares / part_size
                change[REGION_INFORMATION] += _information(size) - information
                change[RESULT_PURITY] += squares / size - purity
            if part_size:
                information, purity = _information(size), squares / size
            claim = largest if region and 3 * most >= size + truth_sizes[largest] else 0
            if step:
                later_claims[step] = claim
            else:
                first_claims[region] = claim
            part, step = next_part_to_take, n_rows - next_part_to_take
            next_part_to_take = next_part[part] if part >= 0 else -1
        pair = first_pair[region]
        while pair >= 0:
            pair_in_column[columns[pair]], pair = -1, next_pair[pair]


@kernel
def _accumulate(absorber: Array, claims: Array, later_claims: Array, claimants: Array, steps: Array) -> None:
    """Turn changes into sums. Two exact halves claim the same object, which still counts once."""
    matches = 0
    for claim in claims:
        claimants[claim] += 1
        matches += (claim > 0) & (claimants[claim] == 1)
    steps[0, MATCHES] = matches
    for step in range(1, len(steps)):
        small = len(claims) - step
        for claim in (claims[small], claims[absorber[small]]):
            claimants[claim] -= 1
            matches -= (claim > 0) & (claimants[claim] == 0)
        claim = claims[absorber[small]] = later_claims[step]
        claimants[claim] += 1
        matches += (claim > 0) & (claimants[claim] == 1)
        for column in range(MATCHES):
            steps[step, column] += steps[step - 1, column]
        steps[step, MATCHES] = matches
