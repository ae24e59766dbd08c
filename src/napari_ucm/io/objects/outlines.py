"""What every writer of objects takes: the objects of a result by plane, and their outlines."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...core.arrays import Array, as_labels
from ...core.jit import kernel
from ...core.progress import checkpoint
from ...core.runs import runs
from ...image.geometry import Geometry
from ...measure.result import LabelFrame, Result
from ..class_list import ClassList, ObjectClass
from .drawing import Carried, Original, Placement, Plane, originals_in
from .report import Report

UNNAMED = "object"
OBJECT_TYPES = ("annotation", "detection")  # QuPath's
NOT_ANNOTATED = "of the cut that nobody picked or gave a class"


class Format(NamedTuple):
    """One that `has_planes` also holds locks. In all but PNG, objects may overlap."""

    title: str
    suffix: str
    has_planes: bool = False


OBJECT_FORMATS = {
    "coco": Format("COCO", ".json"),
    "yolo": Format("YOLO", ".txt"),
    "labelme": Format("labelme", ".json"),
    "geojson": Format("GeoJSON", ".geojson", has_planes=True),
    "imagej": Format("ImageJ", ".zip", has_planes=True),
    "png": Format("PNG", ".png"),
}


class Item(NamedTuple):
    """An object on one plane. `original` is its record, if it came in the format that is being written."""

    label: int | None
    name: str | None
    locked: bool = False
    original: Original | None = None

    @property
    def order(self) -> float:
        """Its place in the file that it came from. New objects come last."""
        return self.original.order if self.original else math.inf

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
    tolerance: float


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

    def each[Traced](self, trace: Callable[[Tracing], Iterable[Traced]]) -> list[tuple[Item, Traced | None]]:
        """Each item with its new outline, if it needs one: in their file's order, then the rest by label."""
        found: list[tuple[Item, Traced | None]] = [(item, None) for item in self.untouched]
        for tracing in self.tracings:
            found += zip(tracing.items, trace(tracing), strict=True) if tracing.items else ()
        return sorted(found, key=lambda pair: (pair[0].order, 0 if pair[0].original else pair[0].label))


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


@dataclass
class Export:
    """One export, with the options of `export`. Its `report` says what it has done so far."""

    format: str
    categories: Categories
    report: Report
    split: bool = False
    tolerance: float = 0
    rle: bool = False
    object_type: str = "annotation"

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < np.inf:
            raise ValueError(f"The tolerance is a number of pixels, 0 or more, and not {self.tolerance}.")
        self.rle = self.rle and self.format == "coco"
        if self.rle and self.tolerance:
            raise ValueError("A tolerance simplifies polygons, so it does not go with masks.")
        if self.object_type not in OBJECT_TYPES:
            raise ValueError(f"The object type is {' or '.join(OBJECT_TYPES)}, not {self.object_type!r}.")

    def adopt(self, result: Result) -> tuple[Any, list[Original]]:
        """Take in what imports brought. Returns the header, and the records that this format writes back."""
        self.categories.adopt(carried := Carried.of(result.imported))
        lost = (record.reason for record in carried.records if record.format != self.format)
        self.report.left_out.update(f"{reason}, which go back only to their own format" for reason in lost)
        return carried.headers.get(self.format), [own for own in carried.records if own.format == self.format]

    def note_losses(self, frame: LabelFrame) -> None:
        """Say in the report what the format cannot hold of a frame's objects."""
        dropped, format = self.report.dropped, OBJECT_FORMATS.get(self.format, OBJECT_FORMATS["png"])
        for each in frame.objects.values():
            if each.imported and not each.imported.startswith(f'[["{self.format}"'):
                dropped.update(extra for record in originals_in(each.imported) for extra in record.extras)
        if frame.locked and not format.has_planes:
            dropped.add("locks")
        if frame.whole_masks and format.suffix == ".png":
            dropped.add("the parts of objects that others cover")
        elif frame.whole_masks and self.format != "labelme" and _has_larger_in_front(frame):
            dropped.add("which object is in front")

    def sheets(self, result: Result) -> Iterator[Sheet]:
        """The planes of a result, if the format can hold them."""
        axes, format = result.axes, OBJECT_FORMATS[self.format]
        if not format.has_planes and len(axes.shape) != 2:
            raise ValueError(
                f"{format.title} describes 2D images, but the labels of {result.name or 'this result'} have "
                f"shape {axes.shape}. Export one plane, or use .geojson, .zip or .tif."
            )
        if other := set(axes.letters) - set("TZYX"):
            raise ValueError(f"{format.title} has only Z and T, but the labels have the axis {other.pop()}.")
        header, records = self.adopt(result)
        others = [Item(own.label, self.categories.current(own.name), own.locked, own) for own in records]
        for frame in result:
            self.note_losses(frame)
            seen = set[int | None]()
            for sheet in self._planes(frame, result.geometry, header):
                items = [item for tracing in sheet.tracings for item in tracing.items] + sheet.untouched
                new = {item.label: item for item in items if item.label not in seen}
                self.report.objects.update(item.name for item in (items if self.split else new.values()))
                seen.update(new)
                sheet.untouched, others = sheet.untouched + others, []  # each of these names its own plane
                yield sheet

    def _planes(self, frame: LabelFrame, geometry: Geometry, header: Any) -> Iterator[Sheet]:
        labels, letters = frame.labels(), frame.pixels.letters
        order = [letters.index(axis) for axis in "ZYX" if axis in letters]

        def as_stack(array: Any) -> Any:
            return array.transpose(order)[(None,) * (3 - len(order))]

        def item(label: int, record: Original | None) -> Item:
            own = frame.objects.get(label)
            name = frame.classes.get(label) or (own and own.name) or None
            return Item(tracks.get(label, label), self.categories.current(name), label in locked, record)

        @cache
        def box_of(label: int) -> tuple[list[int], Array]:
            start, box = covered[label].with_value(1).crop(labels.shape, np.uint8)
            return [0, *np.take(start, order)][-3:], as_stack(box)

        stack, locked = as_stack(labels), set(frame.locked)
        covered = {} if self.format == "png" else frame.whole_masks
        tracks = frame.known["track"].to_dict() if frame.known is not None and "track" in frame.known else {}
        came = defaultdict[Plane, dict[int, list[Original]]](dict)
        for label, each in frame.objects.items():
            for record in (record for record in originals_in(each.imported) if record.format == self.format):
                came[record.plane if "Z" in letters else Plane()].setdefault(label, []).append(record)
        depths = {label: depth for depth, label in enumerate(frame.objects)}
        place = Placement(stack.shape[1:], *geometry.in_file("YX", stack.shape[1:]))
        redraw = self.split or self.rle or self.tolerance or self.format == "png" or tracks
        for z in range(len(stack)):
            checkpoint()
            position = {
                axis: int(geometry.offset.get(axis.upper(), 0) + geometry.step.get(axis.upper(), 1) * at)
                for axis, at in (dict(frame.position) | ({"z": z} if "Z" in letters else {})).items()
            }
            sheet, here = Sheet(position, place.full, header, depths), Plane(**position)
            originals = came[here if "Z" in letters else Plane()].copy()
            for label, records in originals.items():
                if frame.objects[label].intact and records[0].plane == here and not redraw:
                    sheet.untouched += [item(label, record) for record in records]
            written = {each.label or 0 for each in sheet.untouched}
            shown = find_objects(as_labels(stack[z], "labels"), {0, *written, *covered}, self.split)
            parts = [(*shown, place)]
            for label in covered.keys() - written:
                corner, box = box_of(label)
                if 0 <= z - corner[0] < len(box):
                    ids, found = find_objects(box[z - corner[0]], {0}, self.split)
                    offset = tuple(np.add(place.offset, np.multiply(corner[1:], place.step)))
                    parts.append((ids, [label] * len(found), place._replace(shape=ids.shape, offset=offset)))
            for ids, found, own_place in parts:
                items = [item(label, _as_one(originals.pop(label, []))) for label in found]
                sheet.tracings.append(Tracing(ids, items, own_place, self.tolerance))
            yield sheet


def _as_one(records: list[Original]) -> Original | None:
    """The last of an object's records. A labelme group's keeps the flags that any of its shapes has set."""
    if len(records) < 2 or records[-1].format != "labelme":
        return records[-1] if records else None
    flags = [flag for record in records for flag in (record.values.get("flags") or {}).items()]
    joined = dict(sorted(flags, key=lambda flag: bool(flag[1])))
    return records[-1]._replace(values=records[-1].values | {"flags": joined})


def _has_larger_in_front(frame: LabelFrame) -> bool:
    """An import would put the smaller there."""
    sizes = {label: each.pixels.lengths.sum() for label, each in frame.objects.items()}
    shown = frame.pieces.runs()
    return any(
        sizes.get(other, 0) > sizes[label]
        for label, mask in frame.whole_masks.items()
        for other in set(shown.inside(mask).values.tolist())
    )


def objects_only(result: Result, report: Report) -> Result:
    """Without the regions of the cut that nobody picked or gave a class, which the report counts."""

    def change(frame: LabelFrame) -> LabelFrame:
        report.left_out[NOT_ANNOTATED] += len(unclaimed := frame.unclaimed)
        return frame.without(unclaimed)

    return result.changed(change)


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


def outlines(objects: Tracing) -> list[list[Polygon]]:
    """The polygons of each object in its file's pixels, valid as OGC defines it: no ring touches itself.

    Pixel (row, column) is the square from (column, row) to (column + 1, row + 1). Shells have a positive
    signed area and holes a negative one, as GeoJSON asks. With a `tolerance`, corners are dropped so that
    no outline moves farther than that many pixels. O(pixels).
    """
    (corners, bounds, parts, owners), place = _rings(objects.ids), objects.place
    if place.full != place.shape or any(place.offset):
        corners = np.column_stack([place.edges(1)[corners[:, 0]], place.edges(0)[corners[:, 1]]])
    by_part: dict[int, Polygon] = {}
    polygons: list[list[Polygon]] = [[] for _ in objects.items]
    for (start, stop), part, owner in zip(pairwise(bounds), parts, owners, strict=True):
        if part not in by_part:  # in raster order, a part's shell comes before its holes
            polygons[owner - 1].append(by_part.setdefault(part, []))
        by_part[part].append(corners[start:stop])
    return [_simplified(own, objects.tolerance) for own in polygons] if objects.tolerance else polygons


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
