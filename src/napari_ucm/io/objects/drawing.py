"""What every reader of objects returns: shapes in the pixels of an image file, and how they become runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ...core.arrays import Array
from ...core.progress import checkpoint
from ...core.runs import NO_RUNS, Runs
from ..class_list import ObjectClass, tidy


class Placement(NamedTuple):
    """All are (y, x). The plane's pixel edge `i` is at `offset + step * i` in an image of shape `full`."""

    shape: tuple[int, ...]
    offset: tuple[float, ...]
    step: tuple[float, ...]
    full: tuple[int, ...]

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Placement":
        return cls(shape, (0.0, 0.0), (1.0, 1.0), shape)

    def edges(self, axis: int) -> Array:
        """The file's pixel edge that is nearest to each edge of the plane."""
        exact = self.offset[axis] + self.step[axis] * np.arange(self.shape[axis] + 1)
        return np.rint(exact).clip(0, self.full[axis]).astype(np.int64)

    def within(self, axis: int, start: float, stop: float) -> tuple[int, Array]:
        """Of the pixels with centres in this span of the file: the first, and the file's pixel at each."""
        offset, step = self.offset[axis], self.step[axis]
        first, last = (
            min(max(math.ceil((at - offset) / step - 0.5), 0), self.shape[axis]) for at in (start, stop)
        )
        under = np.floor(offset + step * (np.arange(first, last) + 0.5))
        return first, under.clip(start, stop - 1).astype(np.int64)


def spread(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every whole number of these ranges, after the index of its range."""
    lengths = stops - starts
    which = np.repeat(np.arange(len(lengths)), lengths)
    return which, np.arange(len(which)) + (stops - np.cumsum(lengths))[which]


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


LARGEST_LABEL = 2**31 - 1


class Plane(NamedTuple):
    t: int = 0
    z: int = 0


class Outlined(NamedTuple):
    """One object on one plane: the union of its shapes. One that `erases` only takes pixels from others."""

    shapes: list[Shape]
    name: str | None = None
    label: int | None = None
    plane: Plane = Plane()
    locked: bool = False
    erases: bool = False


class Laid(NamedTuple):
    """Objects as disjoint runs on each plane. `names` has every label that got pixels."""

    planes: dict[Plane, Runs]
    names: dict[int, str | None]
    locked: set[int]
    left_out: Counter[str]
    overlapped: int


@dataclass
class Drawing:
    """The objects of one image, in the pixels of its file.

    `size` is the image's height and width, if the file says. Where objects overlap, the later is on top if
    the format defines an order (`stacked`), and else the smaller. If `grouped`, all that share a label are
    one object. `left_out` counts by reason.
    """

    objects: list[Outlined] = field(default_factory=list)
    size: tuple[int, ...] | None = None
    classes: list[ObjectClass] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    stacked: bool = False
    grouped: bool = False
    has_planes: bool = False  # whether the file says where in a stack any object lies

    @property
    def extent(self) -> tuple[int, ...]:
        """The image's size, or else the least that holds every object."""
        ends = [shape.end for item in self.objects for shape in item.shapes]
        return self.size or tuple(math.ceil(side) for side in np.max([(1, 1), *ends], axis=0))

    def labels(self) -> list[int]:
        """The file's own, which join an object's planes, if every object has a distinct one. Else 1..n."""
        kept = [item for item in self.objects if not item.erases]
        own = {(item.plane, item.label) for item in kept if 0 < (item.label or 0) <= LARGEST_LABEL}
        usable = self.grouped or len(own) == len(kept)
        numbers = iter([item.label or 0 for item in kept] if usable else range(1, len(kept) + 1))
        return [0 if item.erases else next(numbers) for item in self.objects]

    def laid(self, place: Placement) -> Laid:
        if self.size not in (None, place.full):
            raise ValueError(f"The objects are for an image of shape {self.size}, not of shape {place.full}.")
        labels, by_plane = self.labels(), defaultdict(list)
        for item, label in zip(self.objects, labels, strict=True):
            checkpoint()
            runs = _joined([shape.runs(place) for shape in item.shapes])
            by_plane[item.plane].append(runs.with_value(label))
        planes, inside, overlapped = {}, set(), set()
        for plane, layers in by_plane.items():
            if not self.stacked:
                layers.sort(key=lambda runs: (runs.starts - runs.stops).sum())
            pile = _joined(layers)
            planes[plane], covered = _top_of(pile)
            inside |= set(np.unique(pile.values).tolist())
            overlapped |= covered
        shown = {label for runs in planes.values() for label in np.unique(runs.values).tolist()}
        found = {label: item for label, item in zip(labels, self.objects, strict=True) if label}
        lost = {
            "outside the image or smaller than a pixel": len(found.keys() - inside),
            "wholly covered by others": len(found.keys() & inside - shown),
        }
        names = {label: tidy(item.name or "") or None for label, item in found.items() if label in shown}
        locked = {label for label in names if found[label].locked}
        return Laid(planes, names, locked, self.left_out + Counter(lost), len(overlapped & shown))


def as_label(value: object) -> int | None:
    """QuPath and pandas hand whole numbers back as floats."""
    return int(value) if isinstance(value, int | float) and value % 1 == 0 else None


def _joined(parts: list[Runs]) -> Runs:
    """One after another, so neither sorted nor disjoint."""
    return parts[0] if len(parts) == 1 else Runs(*map(np.concatenate, zip(NO_RUNS, *parts, strict=True)))


def _top_of(pile: Runs) -> tuple[Runs, set[int]]:
    """The last run over each pixel, and the labels that lose pixels to another."""
    cuts = np.unique(np.concatenate([pile.starts, pile.stops]))
    run, piece = spread(np.searchsorted(cuts, pile.starts), np.searchsorted(cuts, pile.stops))
    top = np.full(max(len(cuts) - 1, 0), -1)
    np.maximum.at(top, piece, run)
    values = np.append(pile.values, 0)[top]
    covered = pile.values[run[(values[piece] != pile.values[run]) & (values[piece] != 0)]]
    return NO_RUNS.covered(Runs(cuts[:-1], cuts[1:], values).nonzero()), set(np.unique(covered).tolist())
