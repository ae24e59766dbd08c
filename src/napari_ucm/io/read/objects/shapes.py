"""The three ways in which files give an object's pixels. Each can be laid on any placement of its image."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ....core.arrays import Array
from ....core.runs import NO_RUNS, Runs
from ...placement import Placement, spread

LONGEST_SIDE = 2**24  # beyond this, the float32 coordinates of ImageJ skip pixels

Coordinate = Annotated[float, Field(ge=-LONGEST_SIDE, le=LONGEST_SIDE)]
Side = Annotated[int, Field(ge=1, le=LONGEST_SIDE)]


class Rings(NamedTuple):
    """Closed lines of (x, y), which hold the pixels whose centres they surround an odd number of times.

    A centre on a line counts to the left and upper side, as in ImageJ, so that neighbours never share one.
    """

    rings: list[Array]

    @property
    def end(self) -> tuple[float, float]:
        x, y = np.concatenate(self.rings).max(axis=0)
        return y, x

    def runs(self, place: Placement) -> Runs:
        """O(corners + crossings of a line with a row)."""
        height, width = place.shape
        points = (np.concatenate(self.rings) - place.offset[::-1]) / place.step[::-1]
        following, stops = np.arange(1, len(points) + 1), np.cumsum([len(ring) for ring in self.rings])
        following[stops - 1] = np.append(0, stops[:-1])
        # Every edge runs downward, so that one that is walked both ways cancels exactly.
        down = (points[:, 1] < points[following, 1])[:, None]
        (x0, y0), (x1, y1) = np.where(down, [points, points[following]], [points[following], points]).mT
        first, last = np.floor(np.array([y0, y1]) + 0.5).clip(0, height).astype(np.int64)
        edge, row = spread(first, last)
        x = x0[edge] + (row + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        crossings = np.sort(row * width + np.floor(x + 0.5).clip(0, width).astype(np.int64))
        return _between(crossings[::2], crossings[1::2])


class Bitmap(NamedTuple):
    """A mask whose first pixel is at `corner`, as (y, x)."""

    corner: tuple[int, int]
    mask: Array

    @property
    def end(self) -> tuple[float, float]:
        return self.corner[0] + self.mask.shape[0], self.corner[1] + self.mask.shape[1]

    def runs(self, place: Placement) -> Runs:
        (top, rows), (left, columns) = (place.within(i, self.corner[i], self.end[i]) for i in (0, 1))
        mask = self.mask[np.ix_(rows - self.corner[0], columns - self.corner[1])]
        return _runs_of_box(mask, top, left, place)


class Columns(NamedTuple):
    """The places where an object begins and ends in turn, counted down the columns of an image this high."""

    changes: Array
    height: int

    @property
    def end(self) -> tuple[float, float]:
        return self.height, self.changes.max(initial=0) / self.height

    def runs(self, place: Placement) -> Runs:
        """O(pixels of the object's box), where pycocotools would fill the whole image for each object."""
        starts, stops = self.changes[:-1:2], self.changes[1::2]
        starts, stops = starts[starts < stops], stops[starts < stops]
        if not len(starts):
            return NO_RUNS
        (first, tops), (last, bottoms) = np.divmod(starts, self.height), np.divmod(stops - 1, self.height)
        span = (0, self.height) if (first != last).any() else (tops.min(), bottoms.max() + 1)
        (top, rows), (left, columns) = place.within(0, *span), place.within(1, first[0], last[-1] + 1)
        passed = np.searchsorted(self.changes, columns[:, None] * self.height + rows, side="right")
        return _runs_of_box((passed & 1).astype(bool).T, top, left, place)


Shape = Rings | Bitmap | Columns


def _runs_of_box(mask: Array, top: int, left: int, place: Placement) -> Runs:
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    changes = (rows + top) * place.shape[1] + columns + left
    return _between(changes[::2], changes[1::2])


def _between(starts: Array, stops: Array) -> Runs:
    return Runs(starts, stops, np.ones(len(starts), np.int64)).select(starts < stops)
