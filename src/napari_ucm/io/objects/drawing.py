"""What every reader of objects returns: shapes in the pixels of an image file, and how they become runs."""

import itertools
import json
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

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
    def whole(cls, shape: tuple[int, ...]) -> Placement:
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
# Why a record is no object. Each ends the sentence "Left out 3 objects ...".
BOX = "without an outline, such as boxes"
NO_AREA = "without an area, such as lines and points"
VOID = "marked as void"
UNSEEN = "outside the image or smaller than a pixel"


class Plane(NamedTuple):
    t: int = 0
    z: int = 0


class Original(NamedTuple):
    """One record of another tool's file. Saved work holds it as a list, so a new field goes last.

    Attributes
    ----------
    order : int
        Its place among the records of its file.
    values
        The record as JSON values, for an export to the same format.
    name, label, locked
        What its object was given. An export writes these anew only if they have changed since.
    reason : str
        Why it is no object, if it is none.
    extras : tuple of str
        The fields that only its own format holds.
    box : tuple of float, optional
        If it is only a box: its left, top, right and bottom.
    """

    format: str
    order: int
    values: Any
    name: str | None = None
    label: int | None = None
    locked: bool = False
    plane: Plane = Plane()
    reason: str = ""
    extras: tuple[str, ...] = ()
    box: tuple[float, ...] | None = None


def originals_in(text: str) -> list[Original]:
    """The reverse of `json.dumps`."""
    return _originals(json.loads(text or "[]"))


def _originals(rows: list[list[Any]]) -> list[Original]:
    return [(record := Original(*row))._replace(plane=Plane(*record.plane)) for row in rows]


class Carried(NamedTuple):
    """What imports brought to an image besides its objects: a header by format, classes and records."""

    headers: dict[str, Any]
    classes: list[ObjectClass]
    records: list[Original]

    @classmethod
    def of(cls, text: str) -> Carried:
        headers, classes, records = json.loads(text) if text else ({}, [], [])
        return cls(headers, [ObjectClass(*row) for row in classes], _originals(records))

    def text(self) -> str:
        classes = dict.fromkeys((kind.name, kind.id, kind.colour) for kind in self.classes)
        return json.dumps([self.headers, list(classes), self.records])

    def plus(self, later: Carried) -> Carried:
        headers = later.headers | self.headers
        return Carried(headers, self.classes + later.classes, self.records + later.records)


def without_outlined(carried: str, objects: Iterable[str]) -> str:
    """The text of `Carried`, less each box for which one of these objects' records stands."""
    whole = Carried.of(carried)
    if not any(record.box for record in whole.records):
        return carried
    outlined = {repr(record[:3]) for text in objects for record in originals_in(text)}
    return whole._replace(records=[own for own in whole.records if repr(own[:3]) not in outlined]).text()


@dataclass
class Drawing:
    """The records of one image, each with its shapes in the pixels of the image's file.

    `size` is the image's height and width, if the file says. `header` is what the file says besides its
    records. Where objects overlap, the later is in front if the format defines an order (`stacked`), and else
    the smaller. If `grouped`, records on one plane may share a label.
    """

    format: str
    size: tuple[int, ...] | None = None
    classes: list[ObjectClass] = field(default_factory=list)
    header: Any = None
    stacked: bool = False
    grouped: bool = False
    has_planes: bool = False  # whether the file says where in a stack any object lies
    records: list[tuple[Original, list[Shape]]] = field(default_factory=list)

    def add(self, values: Any, name: str | None, shapes: Sequence[Shape] = (), **fields: Any) -> None:
        """Without shapes, a record is no object; by default for having no area."""
        record = Original(self.format, len(self.records), values, tidy(name or "") or None)._replace(**fields)
        reason = "" if shapes else record.reason or NO_AREA
        self.records.append((record._replace(reason=reason), list(shapes)))

    @property
    def extent(self) -> tuple[int, ...]:
        """The image's size, or else the least that holds every object."""
        ends = [shape.end for _, shapes in self.records for shape in shapes]
        return self.size or tuple(math.ceil(side) for side in np.max([(1, 1), *ends], axis=0))

    def laid(self, place: Placement) -> list[tuple[Original, Runs]]:
        """Each record with its pixels on its plane. One that has none says why.

        An object keeps the file's label, which joins its planes. Without one of its own, it gets the next.
        """
        if self.size not in (None, place.full):
            raise ValueError(f"The objects are for an image of shape {self.size}, not of shape {place.full}.")
        own = {record.label for record, _ in self.records if 0 < (record.label or 0) <= LARGEST_LABEL}
        spare, taken, laid = itertools.count(max(filter(None, own), default=0) + 1), set(), []
        for record, shapes in self.records:
            checkpoint()
            if (runs := Runs.stacked(shape.runs(place) for shape in shapes)).empty:
                record = record._replace(reason=record.reason or UNSEEN)
            elif record.label not in own or ((record.plane, record.label) in taken and not self.grouped):
                record = record._replace(label=next(spare))
            taken.add((record.plane, record.label))
            laid.append((record, runs._replace(values=np.full_like(runs.values, record.label or 0))))
        return laid

    def depth(self, record: Original, runs: Runs) -> tuple[int, int]:
        """Sorts objects from back to front."""
        return 0 if self.stacked else -int(runs.lengths.sum()), record.order


def as_label(value: object) -> int | None:
    """QuPath and pandas hand whole numbers back as floats."""
    return int(value) if isinstance(value, int | float) and value % 1 == 0 else None


def extras_in(values: Mapping[str, Any], known: Container[str]) -> tuple[str, ...]:
    """The fields that say something, apart from those that any format can say."""
    return tuple(key for key, value in values.items() if key not in known and value not in (None, "", {}, []))
