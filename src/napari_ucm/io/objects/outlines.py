"""What every writer of objects takes: the objects of a result by plane, and their outlines."""

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import orjson

from ...core.arrays import Array, as_labels
from ...core.jit import kernel
from ...core.progress import checkpoint
from ...core.runs import Runs, runs
from ...measure.result import LabelFrame, Result
from ..class_list import ClassList, ObjectClass
from .drawing import Carried, Original, Placement, Plane, originals_in
from .report import Report

UNNAMED = "object"
WHOLE_MASKS = ("coco", "yolo", "labelme", "geojson", "imagej")  # the formats in which objects may overlap
LOCKS = ("geojson", "imagej")

Traced = TypeVar("Traced")


class Item(NamedTuple):
    """An object on one plane. `original` is its record, if it came in the format that is being written."""

    label: int | None
    name: str | None
    locked: bool = False
    original: Original | None = None

    @property
    def is_as_described(self) -> bool:
        """Whether its record still has the right id, class and lock."""
        record = self.original
        return record is not None and self[:3] == (record.label, record.name, record.locked)


class Tracing(NamedTuple):
    """Objects that share no pixel. `ids` numbers them 1..n, with 0 for none."""

    ids: Array
    items: list[Item]
    place: Placement


@dataclass
class Sheet:
    """One plane of an export.

    Attributes
    ----------
    position : dict
        Its z and t in the image's file, if it has any.
    header
        What the imported file said besides its records, if it had this format.
    depths : dict
        The order of the user's objects by label, from back to front.
    untouched : list of Item
        Those whose outlines are written as they came, and the records that are no objects.
    tracings : list of Tracing
        All others: first those that show whole, and then each that others cover.
    """

    position: dict[str, int]
    size: tuple[int, ...]
    header: Any
    depths: dict[int, int]
    untouched: list[Item] = field(default_factory=list)
    tracings: list[Tracing] = field(default_factory=list)

    @property
    def records(self) -> list[Original]:
        """Those of the untouched items."""
        return [item.original for item in self.untouched if item.original]

    def each(self, trace: Callable[[Tracing], Iterable[Traced]]) -> list[tuple[Item, Traced | None]]:
        """Each item with its new outline, if it needs one: in their file's order, then the rest by label."""
        found: list[tuple[Item, Traced | None]] = [(item, None) for item in self.untouched]
        for tracing in self.tracings:
            found += zip(tracing.items, trace(tracing), strict=True) if tracing.items else ()
        return sorted(
            found, key=lambda pair: (0, own.order) if (own := pair[0].original) else (1, pair[0].label)
        )


class Categories:
    """The id of each class in an export. Objects without a class get the last, once there are any."""

    def __init__(self, classes: ClassList, names: Iterable[str] = ()) -> None:
        self._classes, self._names, self._is_listed = classes, list(dict.fromkeys(names)), bool(len(classes))
        self._ids: dict[str, int] = {}

    def adopt(self, carried: Carried) -> None:
        """Take the imported ids of the classes that the list lacks. Without a list, of unused ones too."""
        used = {*self._names, *(record.name for record in carried.records)}
        wanted = (kind for kind in carried.classes if kind.name in used or not self._is_listed)
        if new := [kind for kind in wanted if not self._classes.get(kind.name)]:
            self._classes, self._ids = self._classes.including(new), {}

    @property
    def classes(self) -> ClassList:
        """Each with an id, which it keeps from now on."""
        if not self._ids:
            self._classes = self._classes.including(self._names, plain=True).fixed()
        return self._classes

    @property
    def ids(self) -> dict[str, int]:
        self._ids = self._ids or self.classes.ids
        return self._ids

    def current(self, name: str | None) -> str | None:
        return name and self._classes.current(name)

    def id_of(self, name: str | None) -> int:
        if (name := self.current(name) or UNNAMED) not in self.ids:
            self._names, self._ids = [*self._names, name], {}
        return self.ids[name]

    def __getitem__(self, name: str) -> ObjectClass:
        return self._classes.get(name) or ObjectClass(name)


def dumps(values: Any) -> bytes:
    """JSON in ASCII, since pycocotools reads a file in its system's encoding, and would garble other text."""
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    if text.isascii() and b"null" not in text:  # orjson would also write QuPath's NaN as null
        return bytes(memoryview(text))  # a copy, since orjson's buffer may be many times longer than its text
    return json.dumps(values, separators=(",", ":"), default=np.ndarray.tolist).encode()


def distinct_ids(ids: list[Any], last: int = 0) -> list[Any]:
    """Where an id is None or repeats, the next number above `last` and all of them."""
    spare = itertools.count(max([last, *(id for id in ids if isinstance(id, int))]) + 1)
    taken: dict[Any, None] = {}
    for id in ids:
        taken[next(spare) if id is None or id in taken else id] = None
    return list(taken)


def sheets_of(
    result: Result, format: str, categories: Categories, report: Report, split: bool, redraw: bool
) -> Iterator[Sheet]:
    """The planes of a result. With `redraw`, no outline is written as it came."""
    axes, space, carried = result.axes, result.axes.space, Carried.of(result.imported)
    categories.adopt(carried)
    offset, step, _ = result.geometry.in_file(axes.letters, axes.shape)
    in_file = {axis.lower(): pair for axis, *pair in zip(axes.letters, offset, step, strict=True)}
    report.note_records(carried.records, format)
    kept = [record for record in carried.records if record.format == format]
    others = [Item(own.label, categories.current(own.name), own.locked, own) for own in kept]
    for frame in result:
        planes, seen = _Planes(frame, format, categories), set[int | None]()
        note_losses(frame, format, report)
        place = Placement(planes.shape, *result.geometry.in_file("YX", planes.shape))
        for z in range(len(planes.labels)):
            checkpoint()
            position = dict(frame.position) | ({"z": z} if "Z" in space else {})
            position = {axis: int(in_file[axis][0] + in_file[axis][1] * at) for axis, at in position.items()}
            sheet = Sheet(position, place.full, carried.headers.get(format), planes.depths)
            planes.fill(sheet, z, place, split, redraw or split or format not in WHOLE_MASKS)
            items = [item for tracing in sheet.tracings for item in tracing.items] + sheet.untouched
            new = items if split else {item.label: item for item in items if item.label not in seen}.values()
            report.objects.update(item.name for item in new)
            seen.update(item.label for item in items)
            sheet.untouched, others = sheet.untouched + others, []  # each of these names its own plane
            yield sheet


def note_losses(frame: LabelFrame, format: str, report: Report) -> None:
    """Say in the report what the format cannot hold of a frame's objects."""
    for each in frame.objects.values():
        if each.imported and not each.imported.startswith(f'[["{format}"'):
            report.dropped.update(extra for record in originals_in(each.imported) for extra in record.extras)
    if frame.locked and format not in LOCKS:
        report.dropped.add("locks")
    if frame.whole_masks and format not in WHOLE_MASKS:
        report.dropped.add("the parts of objects that others cover")


class _Planes:
    """The objects of a frame, a plane at a time."""

    def __init__(self, frame: LabelFrame, format: str, categories: Categories) -> None:
        labels, letters = frame.labels(), frame.pixels.letters
        order = [letters.index(axis) for axis in "ZYX" if axis in letters]
        self.labels = labels.transpose(order)[(None,) * (3 - len(order))]
        self.shape = self.labels.shape[1:]
        self.depths = {label: depth for depth, label in enumerate(frame.objects)}
        self._frame, self._order, self._space, self._locked = frame, order, labels.shape, set(frame.locked)
        self._names = {name: categories.current(name) for name in {None, *frame.classes.values()}}
        self._covered = frame.whole_masks if format in WHOLE_MASKS else {}
        self._originals: dict[Plane, dict[int, list[Original]]] = {}
        for label, each in frame.objects.items():
            for record in originals_in(each.imported):
                if record.format == format:
                    plane = record.plane if len(order) == 3 else Plane()
                    self._originals.setdefault(plane, {}).setdefault(label, []).append(record)

    def fill(self, sheet: Sheet, z: int, place: Placement, split: bool, redraw: bool) -> None:
        here = Plane(sheet.position.get("t", 0), sheet.position.get("z", 0))
        originals = dict(self._originals.get(here if len(self._order) == 3 else Plane(), {}))
        for label, records in originals.items():
            if self._frame.objects[label].intact and records[0].plane == here and not redraw:
                sheet.untouched += [self._item(label, record) for record in records]
        written = {item.label or 0 for item in sheet.untouched}

        def trace(labels: Array, skipped: set[int], place: Placement) -> None:
            ids, found = find_objects(labels, {0, *skipped}, split)
            items = [self._item(label, originals.pop(label, [None])[-1]) for label in found]
            sheet.tracings.append(Tracing(ids, items, place))

        trace(as_labels(self.labels[z], "labels"), written | self._covered.keys(), place)
        for label in self._covered.keys() - written:
            if part := self._cropped(self._covered[label], z):
                offset = np.add(place.offset, np.multiply(part[0], place.step))
                trace(part[1], set(), place._replace(shape=part[1].shape, offset=tuple(offset)))

    def _item(self, label: int, record: Original | None) -> Item:
        own = self._frame.objects.get(label)
        name = self._frame.classes.get(label) or (own and own.name) or None
        return Item(label, self._names.get(name, name), label in self._locked, record)

    def _cropped(self, mask: Runs, z: int) -> tuple[list[int], Array] | None:
        """The corner and the pixels of a mask's box on a plane, if it reaches that."""
        box = mask.box(self._space)
        if len(self._order) == 3 and z not in range(z + 1)[box[self._order[0]]]:
            return None
        window = [range(side.start, side.stop) for side in box]
        if len(self._order) == 3:
            window[self._order[0]] = range(z, z + 1)
        pixels = np.zeros(list(map(len, window)), np.int64)
        mask.draw(self._space, tuple(window), pixels)
        rows, columns = (window[axis] for axis in self._order[-2:])
        return [rows.start, columns.start], pixels.transpose(self._order).reshape(len(rows), len(columns))


def find_objects(plane: Array, skipped: Collection[int], split: bool) -> tuple[Array, list[int]]:
    """Number the objects of a plane, and give the label of each.

    A label is one object, or with `split`, one for each part. Corners connect.
    """
    starts, lengths = runs(plane.ravel(), row=plane.shape[1])
    owners = plane.ravel()[starts]
    keys = np.unique(owners, return_inverse=True)[1]
    if split:
        from skimage.measure import label

        parts = label(np.repeat(keys + 1, lengths).reshape(plane.shape), connectivity=2).ravel()[starts]
        keys = keys * (len(starts) + 1) + parts
    kept = ~np.isin(owners, list(skipped))
    _, first, numbers = np.unique(keys[kept], return_index=True, return_inverse=True)
    ids = np.zeros(len(starts), np.int32)
    ids[kept] = numbers + 1
    return np.repeat(ids, lengths).reshape(plane.shape), owners[kept][first].tolist()


Polygon = list[Array]  # a shell and then its holes, each as corners (x, y) that end where they began


def outlines(objects: Tracing, tolerance: float = 0) -> list[list[Polygon]]:
    """The polygons of each object in its file's pixels, valid as OGC defines it: no ring touches itself.

    Pixel (row, column) is the square from (column, row) to (column + 1, row + 1). Shells have a positive
    signed area and holes a negative one, as GeoJSON asks. With a `tolerance`, corners are dropped so that
    no outline moves farther than that many pixels. O(pixels).
    """
    if not 0 <= tolerance < np.inf:
        raise ValueError(f"The tolerance is a number of pixels, 0 or more, and not {tolerance}.")
    corners, bounds, parts, owners = _rings(objects.ids)
    if objects.place.full != objects.place.shape or any(objects.place.offset):
        corners = np.column_stack(
            [objects.place.edges(1)[corners[:, 0]], objects.place.edges(0)[corners[:, 1]]]
        )
    by_part: dict[int, Polygon] = {}
    polygons: list[list[Polygon]] = [[] for _ in objects.items]
    for (start, stop), part, owner in zip(pairwise(bounds), parts, owners, strict=True):
        if part not in by_part:  # in raster order, a part's shell comes before its holes
            polygons[owner - 1].append(by_part.setdefault(part, []))
        by_part[part].append(corners[start:stop])
    return [_simplified(own, tolerance) for own in polygons] if tolerance else polygons


def _simplified(polygons: list[Polygon], tolerance: float) -> list[Polygon]:
    """Douglas and Peucker's rule, on all parts together so that none crosses another or vanishes."""
    import shapely

    # As lines: of a polygon, GEOS would also drop each ring's first corner, and so exceed the tolerance.
    lines = shapely.MultiLineString([ring for rings in polygons for ring in rings]).simplify(tolerance)
    simple = (shapely.get_coordinates(line).astype(np.int32) for line in shapely.get_parts(lines))
    return [[next(simple) for _ in rings] for rings in polygons]


def one_ring(rings: list[Array]) -> Array:
    """For formats without holes or parts: an open ring with the same pixels.

    Each further ring hangs on the nearest corner of the first by a line that is walked both ways, and so
    encloses nothing.
    """
    first = rings[0][:-1]
    if len(rings) == 1:
        return first
    from scipy.spatial import cKDTree

    distances, nearest = cKDTree(first, 64, balanced_tree=False).query(np.concatenate(rings[1:]))
    bridges, passed = [], 0
    for ring in rings[1:]:
        start = distances[passed : passed + len(ring) - 1].argmin()
        bridges.append((nearest[passed + start], np.concatenate([ring[start:-1], ring[: start + 1]])))
        passed += len(ring)
    pieces, last = [], 0
    for corner, ring in sorted(bridges, key=lambda bridge: bridge[0]):
        pieces += [first[last : corner + 1], ring]
        last = corner
    return np.concatenate([*pieces, first[last:]])


def _rings(ids: Array) -> tuple[Array, list[int], list[int], list[int]]:
    """All corners; where each ring starts among them; and the connected part and the object of each ring."""
    from skimage.measure import label

    parts = np.pad(label(ids, connectivity=1).astype(np.int32, copy=False), 1)
    tops = np.zeros(parts.shape, bool)
    tops[1:] = (parts[1:] != parts[:-1]) & (parts[1:] != 0)
    edges = np.flatnonzero(tops)
    corners, ends = np.empty((5 * len(edges), 2), np.int32), np.zeros(len(edges), np.int64)
    _trace(parts.ravel(), parts.shape[1], edges, tops.ravel(), corners, ends)
    firsts = edges[ends > 0]
    rows, columns = np.divmod(firsts, parts.shape[1])
    bounds = [0, *ends[ends > 0].tolist()]
    return corners[: bounds[-1]], bounds, parts.flat[firsts].tolist(), ids[rows - 1, columns - 1].tolist()


@kernel
def _trace(parts: Array, width: int, edges: Array, waiting: Array, corners: Array, ends: Array) -> None:
    """Walk a ring, with the part on the right, from each top edge that no earlier ring has passed.

    Where a part touches itself at a corner, the walk crosses over, which keeps shell and hole apart.
    """
    steps = (1, width, -1, -width)  # east, south, west, north
    count = 0
    for index in range(len(edges)):
        first = edges[index]
        if not waiting[first]:
            continue
        part, pixel, heading, opening = parts[first], first, 0, count
        while heading != 0 or waiting[pixel]:
            if heading == 0:
                waiting[pixel] = False
            ahead = pixel + steps[heading]
            across = ahead + steps[(heading + 3) & 3]
            if parts[across] != part and parts[ahead] == part:
                pixel = ahead
                continue
            corners[count, 0] = pixel % width - (heading >= 2)
            corners[count, 1] = pixel // width - (heading == 0 or heading == 3)
            count += 1
            if parts[across] == part:
                pixel, heading = across, (heading + 3) & 3
            else:
                heading = (heading + 1) & 3
        corners[count, 0], corners[count, 1] = corners[opening, 0], corners[opening, 1]
        count += 1
        ends[index] = count
