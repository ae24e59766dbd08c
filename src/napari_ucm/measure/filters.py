"""The last step of a result: keep the regions whose measurements lie in given ranges, and fill holes."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import ConfigDict, ValidationError
from pydantic.dataclasses import dataclass

from ..core.arrays import Array
from ..core.jit import inlined, kernel
from ..core.runs import NO_RUNS, Runs
from ..core.structures import find
from ..hierarchy.labelling import Labelling
from ..hierarchy.tree import Tree
from .columns import column, property_of, scans_for
from .formulas import by_name, inputs_of
from .pieces import ResultPieces
from .regions import Pixels, Regions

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


REMEMBERED = 3  # labellings: as cut, with its holes filled, and filled again after filtering


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Keep:
    """Keep the regions whose value in a column of `region_table` lies in a range, ends included.

    Parameters
    ----------
    column : str
        Such as "pixels", "touches_edge", "nucleus_mean_intensity_GFP", or one from an expression.
    low, high : float, optional
        None leaves that end open. A region whose value is NaN is dropped.

    Examples
    --------
    >>> Keep.parse("pixels=80:")
    Keep(column='pixels', low=80.0, high=None)
    >>> print(Keep("touches_edge", 0, 0))
    touches_edge=0
    """

    column: str
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if not all(end is None or math.isfinite(end) for end in (self.low, self.high)):
            raise ValueError(f"The range of {self.column} needs finite numbers. Leave an end out to open it.")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"The range of {self.column} is empty: {self.low:g} is above {self.high:g}.")

    @classmethod
    def parse(cls, text: str) -> Keep:
        """From COLUMN=VALUE or COLUMN=LOW:HIGH, in which either end may be left out."""
        name, _, ends = text.rpartition("=")
        try:
            numbers = [_number(end) for end in ends.split(":")]
        except ValueError:
            numbers = []
        if not name.strip() or len(numbers) not in (1, 2) or numbers == [None]:
            raise ValueError(
                f"A filter is COLUMN=VALUE or COLUMN=LOW:HIGH, such as pixels=80:, not {text!r}."
            )
        try:
            return cls(name.strip(), numbers[0], numbers[-1])
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None

    def __str__(self) -> str:
        low, high = ("" if end is None else repr(end).removesuffix(".0") for end in (self.low, self.high))
        return f"{self.column}={low}" if low and low == high else f"{self.column}={low}:{high}"

    def passes(self, values: Array) -> Array:
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return (values >= low) & (values <= high)


def check_filters(keep: Sequence[Keep], columns: Sequence[str]) -> None:
    """Raises `ValueError` for a range of a column that a result cannot have."""
    for each in keep:
        for name in inputs_of(each.column, columns):
            property_of(name)


def _number(text: str) -> float | None:
    word = text.strip().lower()
    return float({"false": 0, "true": 1}.get(word, word)) if word else None


def filtered(
    pieces: ResultPieces, pixels: Pixels, keep: Sequence[Keep], fill_holes: bool, columns: Sequence[str]
) -> Labelling:
    """The labelling with 0 for each region outside a range. All ranges are judged on the same regions.

    Holes are filled first. Dropping a speck may leave a new hole; that is filled too, and the ranges are
    judged again. `columns` are formulas that ranges may name.
    """
    gaps = _Judged.of(pieces, pixels).holes(pieces.tree) if fill_holes else NO_RUNS
    while True:
        pieces = pieces.covered(gaps)
        if not keep or not len(dropped := _Judged.of(pieces, pixels).outside(keep, columns, pieces)):
            return pieces.labelling
        pieces = pieces.without(dropped)
        if not fill_holes or (gaps := _Judged(pieces, pixels).holes(pieces.tree)).empty:
            return pieces.labelling


def rejected(
    pieces: ResultPieces, pixels: Pixels, keep: Sequence[Keep], columns: Sequence[str], patch: Runs
) -> Array:
    """The labels that would fail some range, if a patch were laid on the result."""
    return _Judged(patched := pieces.covered(patch), pixels).outside(keep, columns, patched)


class _Judged:
    """What is known of a labelling. The last few are kept, so dragging a range measures nothing anew."""

    def __init__(self, pieces: ResultPieces, pixels: Pixels) -> None:
        self._labelling, self._nuclei, self._pixels = pieces.labelling, pieces.nuclei, pixels
        self._columns: dict[str, Array] = {}
        self._holes: Runs | None = None

    @classmethod
    def of(cls, pieces: ResultPieces, pixels: Pixels) -> _Judged:
        recent = pieces.tree.memo.get(cls, ())
        found = next((each for each in recent if each._is(pieces, pixels)), None) or cls(pieces, pixels)
        pieces.tree.memo[cls] = (found, *(each for each in recent if each is not found))[:REMEMBERED]
        return found

    def _is(self, pieces: ResultPieces, pixels: Pixels) -> bool:
        ours, theirs = self._labelling, pieces.labelling
        is_alike = pixels is self._pixels and pieces.nuclei is self._nuclei
        return is_alike and np.array_equal(ours.table, theirs.table) and ours.patch.same_as(theirs.patch)

    def outside(self, keep: Sequence[Keep], columns: Sequence[str], pieces: ResultPieces) -> Array:
        """The labels that fail some range."""
        inputs = {"index", *(name for each in keep for name in inputs_of(each.column, columns))}
        if missing := inputs - self._columns.keys():
            regions = Regions(pieces, self._pixels, scans_for(map(property_of, missing), Pixels()))
            self._columns |= {name: column(regions, name) for name in missing}
        formulas = by_name(columns)

        def values(name: str) -> Array:
            return formulas[name].values(values) if name in formulas else self._columns[name]

        return self._columns["index"][~np.all([each.passes(values(each.column)) for each in keep], axis=0)]

    def holes(self, tree: Tree) -> Runs:
        if self._holes is None:
            regions = self._labelling.runs(tree)
            if self._pixels.mask is not None:
                masked = Runs.of_array(np.asarray(self._pixels.mask) == 0)
                regions = regions.covered(masked.with_value(OPEN).outside(regions))
            self._holes = holes(regions, tree.shape)
        return self._holes
