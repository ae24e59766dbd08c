"""How well the network's maps agree with the marks, at most 1, once they are cut into regions."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse

from ...core.arrays import Array
from ..cells.network import Maps
from ..cells.parting import Style, contour_maps, cut_at
from .labels import Kind, Marks

OVERLAPS = (0.35, 0.75)  # a match counts for nothing up to the first IoU, and in full from the second
VI_WEIGHT = 0.15  # of its logarithm, in a tissue, where large cells matter more than specks


def cuts(maps: Maps, seen: Array, style: Style, levels: Sequence[float]) -> list[Array]:
    return cut_at(contour_maps(maps, seen, style), style, levels)


def agreement(results: Sequence[Array], marks: Sequence[Marks], tissue: bool) -> float:
    if any(each.of_kind(Kind.INSIDE_STROKE).any() for each in marks):
        right, count = np.sum([_strokes(*pair) for pair in zip(results, marks, strict=True)], axis=0)
        return float(np.mean(right[count > 0] / count[count > 0]))
    matches, objects = np.sum([_matches(*pair) for pair in zip(results, marks, strict=True)], axis=0)
    return float(
        2 * matches / max(objects, 1)
        - (VI_WEIGHT * np.log1p(variation(results, marks) / 0.1) if tissue else 0)
    )


def variation(results: Sequence[Array], marks: Sequence[Marks]) -> float:
    """The VI in bits over the labelled cells and the background."""
    total, pixels = 0.0, 0
    for result, each in zip(results, marks, strict=True):
        table = _overlaps(result, each, each.of_kind(Kind.CELL, Kind.INSIDE_STROKE, Kind.BACKGROUND))
        total += (
            table.data * np.log2(table.sum(1)[table.row] * table.sum(0)[table.col] / table.data**2)
        ).sum()
        pixels += table.sum()
    return total / max(pixels, 1)


def strays(result: Array, marks: Marks) -> Array:
    """By region: whether it lies on label 0, and is about as large as a labelled cell."""
    sizes, areas = np.bincount(result.ravel()), np.bincount(marks.cells.ravel())[1:]
    on_zero = np.bincount(result[marks.kinds == Kind.OPEN], minlength=len(sizes))
    typical = np.median(areas[areas > 0]) if areas.any() else 0
    return (on_zero > 0.8 * sizes) & (sizes > 0.3 * typical) & (np.arange(len(sizes)) > 0)


def _overlaps(result: Array, marks: Marks, scored: Array) -> sparse.coo_array:
    shape = (int(result.max()) + 1, int(marks.cells.max()) + 1)
    return sparse.csr_array((np.ones(scored.sum()), (result[scored], marks.cells[scored])), shape).tocoo()


def _matches(result: Array, marks: Marks) -> tuple[float, int]:
    """Regions that lie mostly on unlabelled pixels do not count as mistakes."""
    table = _overlaps(result, marks, marks.of_kind(Kind.CELL, Kind.BACKGROUND))
    found, true = np.bincount(result[marks.kinds != Kind.WALL], minlength=table.shape[0]), table.sum(0)
    pairs = (table.row > 0) & (table.col > 0)
    overlap = (table.data / (found[table.row] + true[table.col] - table.data))[pairs]
    counted = np.count_nonzero((2 * table.sum(1) > found)[1:]) + np.count_nonzero(true[1:])
    return float(np.interp(overlap, OVERLAPS, (0, 1)).sum()), int(counted)


def _strokes(result: Array, marks: Marks) -> tuple[list[float], list[int]]:
    """For each kind of stroke: the pixels that are right, and all its pixels."""
    inside, boundary, background = map(
        marks.of_kind, (Kind.INSIDE_STROKE, Kind.BOUNDARY_STROKE, Kind.BACKGROUND)
    )
    table = _overlaps(result, marks, inside & (result > 0))
    near_outline = ndimage.maximum_filter(result, 5) != ndimage.minimum_filter(result, 5)
    right = [table.max(axis=0).sum(), near_outline[boundary].sum(), (result[background] == 0).sum()]
    return right, [inside.sum(), boundary.sum(), background.sum()]
