"""What a user's labels say about each pixel, whether they are complete, a few cells, or strokes."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import label

from ...core.arrays import Array
from ...metrics.looks import role_of_zero

GAP = 0.17  # of a cell's size: half the widest gap that can be a wall
TISSUE_CONTACT, TISSUE_COVER = 0.55, 0.66


class Kind(IntEnum):
    UNLABELLED = 0
    CELL = 1
    WALL = 2  # a thin gap between the cells of a tissue
    BACKGROUND = 3
    OPEN = 4  # label 0, which may be background or unlabelled
    INSIDE_STROKE = 5
    BOUNDARY_STROKE = 6


STROKES = {0: Kind.UNLABELLED, 1: Kind.INSIDE_STROKE, 2: Kind.BOUNDARY_STROKE, 3: Kind.BACKGROUND}


class Marks(NamedTuple):
    kinds: Array
    cells: Array  # from 1; a wall belongs to the nearest, and each stroke inside has a number of its own

    @classmethod
    def of_labels(cls, truth: Array, ignore: int | str | None) -> "Marks":
        """For one plane."""
        kinds = np.where(truth == 0, Kind.OPEN if ignore == "auto" else Kind.BACKGROUND, Kind.CELL).astype(
            np.uint8
        )
        if ignore is not None:
            kinds[truth < 0 if ignore == "auto" else truth == ignore] = Kind.UNLABELLED
        ids = np.unique(truth, return_inverse=True)[1].reshape(truth.shape) + 1
        return cls(kinds, label(ids * (kinds == Kind.CELL), connectivity=1 + (len(np.unique(ids)) > 3)))

    @classmethod
    def of_strokes(cls, strokes: Array) -> "Marks":
        return cls(np.array(list(STROKES.values()), np.uint8)[strokes], label(strokes == 1))

    def of_kind(self, *kinds: Kind) -> Array:
        return np.isin(self.kinds, kinds)

    def settled(self, kind: Kind) -> "Marks":
        return self._replace(kinds=np.where(self.kinds == Kind.OPEN, kind, self.kinds).astype(np.uint8))

    def with_walls(self, size: float) -> "Marks | None":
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
