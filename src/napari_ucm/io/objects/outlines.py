"""The outlines of all objects of a plane at once, as polygons along the pixels' edges."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.runs import runs
from ..class_list import ClassList, ObjectClass
from .drawing import Placement

UNNAMED = "object"


@dataclass(frozen=True, eq=False)
class Objects:
    """`ids` numbers the objects of a plane 1..n, with 0 for none; `labels` and `names` go from object 1."""

    ids: Array
    labels: list[int]
    names: list[str | None]
    place: Placement


class Categories:
    """The id of each class in an export. Objects without a class get the last, once there are any."""

    def __init__(self, classes: ClassList, names: Iterable[str] = ()) -> None:
        classes = ClassList(
            (*classes, *(ObjectClass(name) for name in dict.fromkeys(names) if not classes.get(name)))
        )
        self.classes, self.ids = classes.fixed(), classes.ids

    def id_of(self, name: str | None) -> int:
        if (name := name or UNNAMED) not in self.ids:
            self.ids[name] = max(self.ids.values(), default=0) + 1
            self.classes = ClassList((*self.classes, ObjectClass(name, self.ids[name])))
        return self.ids[name]

    def __getitem__(self, name: str) -> ObjectClass:
        return self.classes.get(name) or ObjectClass(name)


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


def outlines(objects: Objects, tolerance: float = 0) -> list[list[Polygon]]:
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
    polygons: list[list[Polygon]] = [[] for _ in objects.labels]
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
