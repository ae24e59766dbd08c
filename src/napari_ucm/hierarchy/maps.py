"""Draw a value for each boundary as an image, and read a hierarchy back from such a double-size map."""

import threading

import numpy as np
import scipy
from numpy.typing import ArrayLike, DTypeLike

from ..core.arrays import Array, as_float32, as_volume, frozen, value_range
from ..core.jit import inlined, kernel
from ..core.threads import map_spans
from .graph import FixedPoint, RegionGraph, list_elements, pair_hash, region_graph


class BoundaryIndex:
    """Finds the boundary between two leaves."""

    def __init__(self, boundaries: Array) -> None:
        self.keys = boundaries["low"].astype(np.int64) << 32 | boundaries["high"]
        self.slots = np.full(2 << len(boundaries).bit_length(), -1, np.int32)
        _fill(self.keys, self.slots)

    def draw(
        self, leaves: Array, values: Array, rim: float = 0, double: bool = False, dtype: DTypeLike = float
    ) -> Array:
        """Draw `values[boundary]`, and `rim` along the edge of the mask; the greatest where they meet.

        The double-size map has pixel p at 2p + 1, with the boundaries between. The image-size map is
        its `[2::2, 2::2]`: the corner after each pixel.
        """
        volume, table = frozen(as_volume(np.ascontiguousarray(leaves))), np.append(values, rim).astype(dtype)
        out = np.zeros([2 * side + 1 for side in leaves.shape] if double else leaves.shape, dtype)
        depth, height, width = volume.shape
        seam = threading.Lock()

        def draw_rows(start: int, stop: int) -> None:
            found = np.empty((3 * width * (stop - start) + 1, 3), np.int32)
            count = _find_elements(volume, self.keys, self.slots, start, stop, found)
            with seam:  # neighbouring spans draw on the same corners
                _draw(found[:count], table, height, double, as_volume(out))

        map_spans(draw_rows, depth * height, width)
        return out


@inlined
def _slot(keys: Array, slots: Array, key: int) -> np.uint64:
    wrap = np.uint64(len(slots) - 1)
    slot = pair_hash(key >> 32, key & 0xFFFFFFFF) & wrap
    while slots[slot] >= 0 and keys[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & wrap
    return slot


@inlined
def boundary_between(keys: Array, slots: Array, one: int, other: int) -> int:
    """Its index, or -1 if the leaves do not touch."""
    key = np.int64(min(one, other)) << 32 | max(one, other)
    return slots[_slot(keys, slots, key)]  # type: ignore[arg-type]


@kernel
def _fill(keys: Array, slots: Array) -> None:
    for index in range(len(keys)):
        slots[_slot(keys, slots, keys[index])] = index


@kernel
def _find_elements(leaves: Array, keys: Array, slots: Array, start: int, stop: int, found: Array) -> int:
    """List each element's row, `4 * x + axis`, and boundary, which is -1 on the mask's edge."""
    _, height, width = leaves.shape
    labels, steps = leaves.reshape(-1), (height * width, width, 1)
    elements = np.empty(3 * width + 1, np.int64)
    count = 0
    for row in range(start, stop):
        for element in elements[: list_elements(leaves, row, elements)]:
            pixel = row * width + (element >> 2)
            one, other = labels[pixel], labels[pixel + steps[element & 3]]
            boundary = boundary_between(keys, slots, one, other)
            found[count, 0], found[count, 1], found[count, 2] = row, element, boundary
            count += 1
    return count


@inlined
def _touched(position: int, crossed: bool, double: bool) -> range:
    """The cells along one axis that an element touches."""
    if double:
        return range(2 * position + 2 * crossed, 2 * position + 3)
    return range(max(position - 1 + crossed, 0), position + 1)


@kernel
def _draw(found: Array, values: Array, height: int, double: bool, out: Array) -> None:
    for index in range(len(found)):
        row, axis, value = found[index, 0], found[index, 1] & 3, values[found[index, 2]]
        for z in _touched(row // height, axis == 0, double and len(out) > 1):
            for y in _touched(row % height, axis == 1, double):
                for x in _touched(found[index, 1] >> 2, axis == 2, double):
                    out[z, y, x] = max(out[z, y, x], value)


def leaves_and_heights(ucm2: ArrayLike) -> tuple[Array, RegionGraph, Array]:
    """The leaves, their graph, and the height of each boundary, exactly as the map has it."""
    exact = np.asarray(ucm2)
    if exact.ndim not in (2, 3) or any(side < 3 or side % 2 == 0 for side in exact.shape):
        raise ValueError(f"A double-size map has shape (2H+1, 2W+1), but this one has shape {exact.shape}.")
    double = as_float32(exact, "double-size map")
    low, high = value_range(double, "double-size map")
    pixels = (slice(1, None, 2),) * double.ndim
    if low < 0 or np.isnan(double).any() or double[pixels].any():
        raise ValueError(
            "This is not a double-size map: that is 0 at all odd positions, and nowhere negative or NaN. "
            "For an ordinary contour map, use build()."
        )
    cracks = [(*pixels[:axis], slice(2, None, 2), *pixels[axis + 1 :]) for axis in range(double.ndim)]
    passable = np.zeros(double.shape, bool)
    for cells in (pixels, *cracks):
        passable[cells] = double[cells] == 0
    labelled, count = scipy.ndimage.label(passable)
    leaves = frozen(np.ascontiguousarray(labelled[pixels], np.int32))
    elements = np.stack([exact[cells] for cells in cracks], axis=-1).reshape(leaves.size, -1)
    fixed = FixedPoint.fitting(high, leaves.shape, (1.0,) * leaves.ndim)
    graph = region_graph(leaves, count, np.zeros(leaves.shape, "f4"), fixed, elements.astype(np.float32))
    first, lowest = graph.boundaries["first"], graph.boundaries["lowest"]
    heights = elements[first // 3, first % 3 - (3 - leaves.ndim)].astype(np.float64)
    # A true UCM is constant along a boundary. In any other map, thresholding opens the lowest pass.
    return leaves, graph, np.where(heights.astype(np.float32) == lowest, heights, lowest)
