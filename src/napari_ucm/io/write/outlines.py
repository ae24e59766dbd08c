"""The outlines of all regions of a plane at once, as polygons along the pixels' edges."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.jit import kernel


class Outlines(NamedTuple):
    """Ring i is `corners[bounds[i] : bounds[i + 1]]`, as x and y, and ends where it began.

    `polygons` has those of each label: the number of a shell's ring, then those of its holes.
    """

    corners: Array
    bounds: Array
    polygons: dict[int, list[list[int]]]

    def spelled(self, x_form: bytes, y_form: bytes, closed: bool) -> list[bytes]:
        """Each ring as text without its last comma. A table is many times faster at this than `json`."""
        numbers = range(int(self.corners.max(initial=0)) + 1)
        table = np.array([form % number for number in numbers for form in (x_form, y_form)])
        words = 2 * self.corners + np.array([0, 1], np.int32)
        text = table.take(words).tobytes().translate(None, b"\0")
        lengths = np.strings.str_len(table).astype(np.uint8).take(words)
        offsets = np.append(0, np.cumsum(lengths[:, 0] + lengths[:, 1], dtype=np.int64))
        starts, stops = offsets[self.bounds[:-1]], offsets[self.bounds[1:] - (not closed)] - 1
        return [text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def outlines(objects: Array) -> Outlines:
    """The polygons of each label but 0, valid as OGC defines it: no ring touches itself.

    Pixel (row, column) is the square from (column, row) to (column + 1, row + 1). Shells have a positive
    signed area and holes a negative one, as GeoJSON asks. O(pixels).
    """
    from skimage.measure import label

    parts = np.pad(label(objects, connectivity=1).astype(np.int32, copy=False), 1)
    tops = np.zeros(parts.shape, bool)
    tops[1:] = (parts[1:] != parts[:-1]) & (parts[1:] != 0)
    edges = np.flatnonzero(tops)
    corners, ends = np.empty((5 * len(edges), 2), np.int32), np.zeros(len(edges), np.int64)
    _trace(parts.ravel(), parts.shape[1], edges, tops.ravel(), corners, ends)
    firsts = edges[ends > 0]
    rows, columns = np.divmod(firsts, parts.shape[1])
    owners = zip(parts.flat[firsts].tolist(), objects[rows - 1, columns - 1].tolist(), strict=True)
    rings: dict[int, list[int]] = {}
    polygons: dict[int, list[list[int]]] = {}
    for ring, (part, owner) in enumerate(owners):
        if part not in rings:  # in raster order, a part's shell comes before its holes
            polygons.setdefault(owner, []).append(rings.setdefault(part, []))
        rings[part].append(ring)
    bounds = np.append(0, ends[ends > 0])
    return Outlines(corners[: bounds[-1]], bounds, polygons)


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
