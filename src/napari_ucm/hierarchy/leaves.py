"""The finest partition of a tree, wherever it is kept."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array, as_volume, frozen, look_up
from ..core.grid import Box, Grid, common
from ..core.jit import kernel
from ..core.runs import NO_RUNS, Runs, Window, slices, whole, window_of
from .maps import BoundaryIndex

BOX_COST = 100  # pixels that can be read in the time that one leaf's box is


class Leaves(Protocol):
    """Labels 1..n, with 0 outside the mask. Code that goes through these calls works in and out of memory."""

    @property
    def in_memory(self) -> bool: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def array(self) -> Any:
        """All of them: a numpy array, or a Dask array."""

    @property
    def tiles(self) -> Grid:
        """The pieces to read them in."""

    @property
    def boxes(self) -> Array:
        """(n + 1, 2, ndim): where each leaf starts and stops."""

    def read(self, window: Window) -> Array: ...

    def relief(self, window: Window) -> Array | None:
        """The contour map, if it was kept."""

    def at(self, pixels: Array) -> Array:
        """The leaves of some flat pixel indices."""

    def paint(self, table: Array, patch: Runs = NO_RUNS) -> Any:
        """`table[array]`, with the patch laid on it."""

    def draw(self, index: BoundaryIndex, values: Array, rim: float, double: bool, dtype: DTypeLike) -> Any:
        """`BoundaryIndex.draw` of them."""


class MemoryLeaves:
    in_memory = True

    def __init__(self, array: Array, relief: Array | None = None) -> None:
        self.array, self._relief = frozen(array), None if relief is None else frozen(relief)
        self.shape: tuple[int, ...] = array.shape
        self.tiles = Grid.regular(self.shape, self.shape)

    @cached_property
    def boxes(self) -> Array:
        boxes = empty_boxes(int(self.array.max()) + 1)
        grow_boxes(boxes, self.array, (0,) * self.array.ndim)
        return frozen(np.ascontiguousarray(boxes[..., -self.array.ndim :]))

    def read(self, window: Window) -> Array:
        return self.array[slices(window)]

    def relief(self, window: Window) -> Array | None:
        return None if self._relief is None else self._relief[slices(window)]

    def at(self, pixels: Array) -> Array:
        return self.array.reshape(-1)[pixels]

    def paint(self, table: Array, patch: Runs = NO_RUNS) -> Array:
        out = look_up(table, self.array)
        patch.draw(self.shape, whole(self.shape), out)
        return out

    def draw(self, index: BoundaryIndex, values: Array, rim: float, double: bool, dtype: DTypeLike) -> Array:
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
    return tuple(map(slice, starts.min(axis=1).tolist(), stops.max(axis=1).tolist()))


def windows_with(leaves: Leaves, chosen: Array) -> Iterator[Window]:
    """Parts of tiles that together hold all the pixels of some leaves."""
    if len(chosen) == 0:
        return
    if leaves.in_memory and len(chosen) * BOX_COST > math.prod(leaves.shape):
        yield whole(leaves.shape)
        return
    box = box_around(leaves, chosen)
    tiles = [common(leaves.tiles.box(index), box) for index in leaves.tiles.touching(box)]
    if len(tiles) > 1:
        starts, stops = np.moveaxis(leaves.boxes[chosen], 1, 0)
        tiles = [
            tile
            for tile in tiles
            if ((starts < [side.stop for side in tile]) & (stops > [side.start for side in tile]))
            .all(axis=1)
            .any()
        ]
    yield from map(window_of, tiles)


def sizes_under(leaves: Leaves, runs: Runs, count: int) -> Array:
    """How many of these pixels each of the `count` leaves has, 0 included. Other tiles are not read."""
    sizes = np.zeros(count, np.int64)
    for window, part in _by_tile(leaves, runs.with_value(1)):
        if not part.empty:
            _count(frozen(np.ravel(leaves.read(window))), *part.for_kernels()[:2], sizes)
    return sizes


def _by_tile(leaves: Leaves, runs: Runs) -> Iterator[tuple[Window, Runs]]:
    """Windows of tiles, each with its part of the runs in its own flat indices."""
    if len(leaves.tiles) == 1:
        yield whole(leaves.shape), runs
    elif not runs.empty:
        box = runs.box(leaves.shape)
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
