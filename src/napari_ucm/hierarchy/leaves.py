"""The finest partition of a tree, wherever it is kept."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import DTypeLike

from ..core.arrays import Array, as_volume, frozen, look_up
from ..core.grid import Box, Grid, common, corner_of, whole_positions
from ..core.jit import kernel
from ..core.runs import NO_RUNS, Runs, Window, slices, whole, window_of
from ..core.threads import map_spans
from .maps import BoundaryIndex

BOX_COST = 100  # pixels that can be read in the time that one leaf's box is
PIECES = 62  # into which a row is divided, to pass over those that no leaf's box touches


class Leaves:
    """Labels 1..n, with 0 outside the mask, in memory. A `LeafStore` answers the same calls from disk.

    `array` has them all. `tiles` are the pieces to read them in, and `grid` those to work on.
    """

    in_memory = True

    def __init__(self, array: Array, relief: Array | None = None) -> None:
        self.array, self._relief = frozen(array), None if relief is None else frozen(relief)
        self.shape: tuple[int, ...] = array.shape
        self.tiles = self.grid = Grid.regular(self.shape, self.shape)

    @cached_property
    def boxes(self) -> Array:
        """(n + 1, 2, ndim): where each leaf starts and stops."""
        boxes = empty_boxes(1)
        for box in map(self.grid.box, self.grid):
            leaves = self.read(window_of(box))
            boxes = np.concatenate([boxes, empty_boxes(max(0, int(leaves.max()) + 1 - len(boxes)))])
            grow_boxes(boxes, leaves, corner_of(box))
        return frozen(np.ascontiguousarray(boxes[..., -len(self.shape) :]))

    def read(self, window: Window) -> Array:
        return self.array[slices(window)]

    def relief(self, window: Window) -> Array | None:
        """The contour map, if it was kept."""
        return None if self._relief is None else self._relief[slices(window)]

    def at(self, pixels: Array) -> Array:
        """The leaves of some flat pixel indices."""
        return self.array.reshape(-1)[pixels]

    def paint(self, table: Array, patch: Runs = NO_RUNS) -> Any:
        """`table[array]`, with the patch laid on it."""
        out = look_up(table, self.array)
        patch.draw(self.shape, whole(self.shape), out)
        return out

    def draw(self, index: BoundaryIndex, values: Array, rim: float, double: bool, dtype: DTypeLike) -> Any:
        return index.draw(self.array, values, rim, double, dtype)


def empty_boxes(count: int) -> Array:
    """Along z, y and x, also for a plane."""
    boxes = np.zeros((count, 2, 3), np.int32)
    boxes[:, 0] = np.iinfo(np.int32).max
    return boxes


def grow_boxes(boxes: Array, leaves: Array, corner: tuple[int, ...]) -> None:
    """Make `empty_boxes` hold the leaves of a block that starts at `corner`."""
    volume = frozen(as_volume(np.ascontiguousarray(leaves)))
    _grow_boxes(volume, np.array((0,) * (3 - len(corner)) + corner), boxes)


def box_around(leaves: Leaves, chosen: Array) -> Box:
    starts, stops = np.ascontiguousarray(np.moveaxis(leaves.boxes.take(chosen, 0), 0, -1))
    return tuple(map(slice, starts.min(axis=1).tolist(), stops.max(axis=1).tolist(), strict=True))


def runs_of_leaves(leaves: Leaves, table: Array) -> Runs:
    """The pixels where `table[leaves]` is not 0. Only the boxes of their leaves are read."""
    chosen = np.flatnonzero(table != 0)
    if len(chosen) == 0:
        return NO_RUNS
    table = frozen(np.ascontiguousarray(table, None if table.dtype == np.uint8 else np.int64))
    windows = [whole(leaves.shape)] if leaves.in_memory else _windows_with(leaves, chosen)
    return Runs.together(_runs_in(leaves, window, table, chosen) for window in windows)


def _runs_in(leaves: Leaves, window: Window, table: Array, chosen: Array) -> Runs:
    block = as_volume(np.ascontiguousarray(leaves.read(window)))
    rows, piece = frozen(block.reshape(-1, block.shape[2])), -(-block.shape[2] // PIECES)
    wanted = np.zeros(block.shape[:2], np.int64)  # by row: a bit for each piece of it
    if len(chosen) * BOX_COST > 4 * block.size:
        wanted[:] = 2**PIECES - 1
    else:
        _want_boxes(frozen(leaves.boxes), chosen, np.array([axis.start for axis in window]), piece, wanted)

    def scan(first: int, last: int) -> Runs:
        bits = wanted.reshape(-1)[first:last]
        room = (piece + 1) * np.count_nonzero(np.unpackbits(bits[bits != 0].view(np.uint8)))
        edges, values = np.empty(room, np.int32), np.empty(room, table.dtype)
        count = _find_edges(rows[first:last], bits, piece, table, edges, values)
        starts = np.flatnonzero(values[:count] != 0)
        offset = np.int64(first * rows.shape[1])
        return Runs(edges[starts] + offset, edges[starts + 1] + offset, values[starts])

    runs = Runs.chained(map_spans(scan, len(rows), rows.shape[1], span=1 << 21))
    if window != whole(leaves.shape):
        starts = whole_positions(runs.starts, slices(window), leaves.shape)
        runs = Runs(starts, starts + runs.lengths, runs.values)
    return runs.joined()


def _windows_with(leaves: Leaves, chosen: Array) -> Iterator[Window]:
    """Parts of tiles that together hold all the pixels of some leaves."""
    box, (starts, stops) = box_around(leaves, chosen), np.moveaxis(leaves.boxes[chosen], 1, 0)
    for index in leaves.tiles.touching(box):
        tile = common(leaves.tiles.box(index), box)
        if ((starts < [side.stop for side in tile]) & (stops > corner_of(tile))).all(axis=1).any():
            yield window_of(tile)


def sizes_under(leaves: Leaves, runs: Runs, count: int) -> Array:
    """How many of these pixels each of the `count` leaves has, 0 included. Other tiles are not read."""
    sizes = np.zeros(count, np.int64)
    for window, part in _by_tile(leaves, runs):
        if not part.empty:
            _count(frozen(np.ravel(leaves.read(window))), *part.for_kernels()[:2], sizes)
    return sizes


def _by_tile(leaves: Leaves, runs: Runs) -> Iterator[tuple[Window, Runs]]:
    """Windows of tiles, each with its part of the runs in its own flat indices."""
    if len(leaves.tiles) == 1:
        yield whole(leaves.shape), runs
    elif not runs.empty:
        box, runs = runs.box(leaves.shape), runs.with_value(1)
        for index in leaves.tiles.touching(box):
            window = window_of(common(leaves.tiles.box(index), box))
            inside = np.zeros(tuple(map(len, window)), np.uint8)
            runs.draw(leaves.shape, window, inside)
            yield window, Runs.of_array(inside)


@kernel
def _grow_boxes(leaves: Array, corner: Array, boxes: Array) -> None:
    width = leaves.shape[2]
    for z in range(leaves.shape[0]):
        for y in range(leaves.shape[1]):
            row, start = leaves[z, y], 0
            for stop in range(1, width + 1):
                if stop == width or row[stop] != row[start]:
                    leaf = np.uint32(row[start])
                    for axis, (low, high) in enumerate(((z, z + 1), (y, y + 1), (start, stop))):
                        boxes[leaf, 0, axis] = min(boxes[leaf, 0, axis], corner[axis] + low)
                        boxes[leaf, 1, axis] = max(boxes[leaf, 1, axis], corner[axis] + high)
                    start = stop


@kernel
def _count(leaves: Array, starts: Array, stops: Array, sizes: Array) -> None:
    for run in range(len(starts)):
        for leaf in leaves[starts[run] : stops[run]]:
            sizes[np.uint32(leaf)] += 1


@kernel
def _want_boxes(boxes: Array, chosen: Array, corner: Array, piece: int, wanted: Array) -> None:
    for leaf in chosen:
        low, high = boxes[leaf, 0], boxes[leaf, 1]
        first, stop = max(low[-1] - corner[-1], 0) // piece, min(-((corner[-1] - high[-1]) // piece), PIECES)
        front, back = (low[0] - corner[0], high[0] - corner[0]) if len(corner) == 3 else (0, 1)
        for z in range(max(front, 0), min(back, wanted.shape[0]) if first < stop else 0):
            for y in range(max(low[-2] - corner[-2], 0), min(high[-2] - corner[-2], wanted.shape[1])):
                wanted[np.uint32(z), np.uint32(y)] |= (1 << stop) - (1 << first)


@kernel
def _find_edges(rows: Array, wanted: Array, piece: int, table: Array, edges: Array, values: Array) -> int:
    """Each place where the value changes, with the new value. Every stretch of wanted pieces ends in 0."""
    count, width = 0, rows.shape[1]
    for y in range(len(rows)):
        row, bits = rows[y], wanted[y]
        while bits:
            first = trailing_zeros(bits)
            stop = first + trailing_zeros(~(bits >> first))
            bits, before, end = bits >> stop << stop, 0, min(stop * piece, width)
            for x in range(first * piece, end):
                value = table[np.uint32(row[np.uint32(x)])]
                edges[np.uint32(count)], values[np.uint32(count)] = y * width + x, value
                count += value != before
                before = value
            edges[count], values[count] = y * width + end, 0
            count += before != 0
    return count
