"""What the labels of a user say about each pixel, and how well the maps of a network agree with them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from skimage.measure import label

from ...core.arrays import Array
from ...image.filters import near_outline
from ...metrics.looks import role_of_zero
from ..cells.network import Maps
from ..cells.parting import Style, contour_maps, cut_at

GAP = 0.17  # of a cell's size: half the widest gap that can be a wall
TISSUE_CONTACT, TISSUE_COVER = 0.55, 0.66
DELETED = np.iinfo(np.int64).min  # stands for that kind among labels


class Kind(IntEnum):
    UNLABELLED = 0
    CELL = 1
    WALL = 2  # a thin gap between the cells of a tissue
    BACKGROUND = 3
    OPEN = 4  # label 0, which may be background or unlabelled
    INSIDE_STROKE = 5
    BOUNDARY_STROKE = 6
    DELETED = 7  # background on which the user was shown an object


STROKES = {0: Kind.UNLABELLED, 1: Kind.INSIDE_STROKE, 2: Kind.BOUNDARY_STROKE, 3: Kind.BACKGROUND}


class Marks(NamedTuple):
    kinds: Array
    cells: Array  # from 1; a wall belongs to the nearest, and each stroke inside has a number of its own

    @classmethod
    def of_labels(cls, truth: Array, ignore: int | str | None) -> Marks:
        """For one plane."""
        zero = Kind.OPEN if ignore == "auto" else Kind.BACKGROUND
        kinds = np.where(truth == 0, zero, Kind.CELL).astype(np.uint8)
        if ignore is not None:
            kinds[truth < 0 if ignore == "auto" else truth == ignore] = Kind.UNLABELLED
        kinds[truth == DELETED] = Kind.DELETED
        ids = np.unique(truth, return_inverse=True)[1].reshape(truth.shape) + 1
        return cls(kinds, label(ids * (kinds == Kind.CELL), connectivity=1 + (ids.max() > 3)))

    @classmethod
    def of_strokes(cls, strokes: Array) -> Marks:
        return cls(np.array(list(STROKES.values()), np.uint8)[strokes], label(strokes == 1))

    def of_kind(self, *kinds: Kind) -> Array:
        return np.isin(self.kinds, (*kinds, Kind.DELETED) if Kind.BACKGROUND in kinds else kinds)

    def settled(self, kind: Kind) -> Marks:
        return self._replace(kinds=np.where(self.kinds == Kind.OPEN, kind, self.kinds).astype(np.uint8))

    def with_walls(self, size: float) -> Marks | None:
        """With the thin gaps between cells as walls, if the cells form a tissue. `size` is in pixels."""
        drawn, reach = self.cells > 0, max(GAP * size, 2)
        if drawn.all() or not drawn.any():
            return self if drawn.all() else None
        away, nearest = ndimage.distance_transform_edt(~drawn, return_indices=True)
        closed = (away <= reach).all() or ndimage.distance_transform_edt(away <= reach) > reach
        walls = closed & self.of_kind(Kind.OPEN, Kind.UNLABELLED)
        cells = np.where(walls, self.cells[*nearest], self.cells)
        pairs = (cells[1:], cells[:-1]), (cells[:, 1:], cells[:, :-1])
        shared = sum(2 * np.count_nonzero((one != other) & (one > 0) & (other > 0)) for one, other in pairs)
        free = sum(np.count_nonzero((one > 0) != (other > 0)) for one, other in pairs)
        if shared <= TISSUE_CONTACT * (shared + free) or drawn.sum() < TISSUE_COVER * np.count_nonzero(cells):
            return None
        return Marks(np.where(walls, Kind.WALL, self.kinds).astype(np.uint8), cells)


def check_strokes(strokes: Array) -> None:
    if strokes.min() < 0 or strokes.max() > 3:
        raise ValueError(
            "Strokes are 1 inside cells, 2 on boundaries and 3 on the background, with 0 elsewhere, "
            f"but these run from {strokes.min()} to {strokes.max()}."
        )


def walls_as_gaps(truth: Array, ignore: int) -> Array:
    """A mask of classes, such as 1 for walls and 2 for cells, as a label for each cell with gaps between."""
    values = np.unique(truth)
    for wall in values if len(values) <= 3 else ():
        cells = label((truth != wall) & (truth != ignore), connectivity=1)
        shown = np.where(truth == ignore, cells.max() + 1, cells) * (truth != wall)
        if wall != ignore and cells.max() > 2 and role_of_zero(shown) == "membranes":
            return np.where(cells > 0, cells + abs(ignore), ignore)
    return truth


OVERLAPS = (0.35, 0.75)  # a match counts for nothing up to the first IoU, and in full from the second
VI_WEIGHT = 0.3  # of its logarithm, in a tissue, where large cells matter more than specks


def cuts(maps: Maps, seen: Array, style: Style, levels: Sequence[float]) -> list[Array]:
    return cut_at(contour_maps(maps, seen, style), style, levels)


def agreement(results: Sequence[Array], marks: Sequence[Marks], tissue: bool) -> float:
    if any(each.of_kind(Kind.INSIDE_STROKE).any() for each in marks):
        right, count = np.sum([_strokes(*pair) for pair in zip(results, marks, strict=True)], axis=0)
        return float(np.mean(right[count > 0] / count[count > 0]))
    matches, objects = np.sum([_matches(*pair) for pair in zip(results, marks, strict=True)], axis=0)
    penalty = VI_WEIGHT * np.log1p(variation(results, marks) / 0.1) if tissue else 0
    return float(2 * matches / max(objects, 1) - penalty)


def variation(results: Sequence[Array], marks: Sequence[Marks]) -> float:
    """The VI in bits over the labelled cells and the background."""
    total, pixels = 0.0, 0
    for result, each in zip(results, marks, strict=True):
        table = _overlaps(result, each, each.of_kind(Kind.CELL, Kind.INSIDE_STROKE, Kind.BACKGROUND))
        found, true = table.sum(1)[table.row], table.sum(0)[table.col]
        total += (table.data * np.log2(found * true / table.data**2)).sum()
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
    inside, boundary = marks.of_kind(Kind.INSIDE_STROKE), marks.of_kind(Kind.BOUNDARY_STROKE)
    background = marks.of_kind(Kind.BACKGROUND)
    table = _overlaps(result, marks, inside & (result > 0))
    right = [
        table.max(axis=0).sum(),
        near_outline(result, 5)[boundary].sum(),
        (result[background] == 0).sum(),
    ]
    return right, [inside.sum(), boundary.sum(), background.sum()]
