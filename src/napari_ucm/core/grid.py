"""Boxes, and grids that divide an array into them."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .arrays import Array

Box = tuple[slice, ...]
Index = tuple[int, ...]


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def grown(box: Box, halo: int | Sequence[int], shape: Sequence[int]) -> Box:
    """With a halo on every side, as far as an array of this shape goes."""
    widths = [halo] * len(box) if isinstance(halo, int) else halo
    return tuple(
        slice(max(side.start - width, 0), min(side.stop + width, length))
        for side, width, length in zip(box, widths, shape, strict=True)
    )


def common(box: Box, other: Box) -> Box:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, other, strict=True))


def within(box: Box, outer: Box) -> Box:
    """Where a box lies in an array that holds `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def box_at(corner: Iterable[int], shape: Iterable[int]) -> Box:
    return tuple(slice(start, start + side) for start, side in zip(corner, shape, strict=True))


def whole_box(shape: Iterable[int]) -> Box:
    return tuple(slice(0, side) for side in shape)


def corner_of(box: Box) -> Index:
    return tuple(side.start for side in box)


def whole_positions(positions: Array, box: Box, shape: Sequence[int]) -> Array:
    """Flat indices into a box, as flat indices into the whole array."""
    places = np.unravel_index(positions, box_shape(box))
    return np.ravel_multi_index([at + side.start for at, side in zip(places, box, strict=True)], tuple(shape))


@dataclass(frozen=True)
class Grid:
    """`edges` holds, for each axis, where every block starts and the last one stops."""

    edges: tuple[tuple[int, ...], ...]

    @classmethod
    def regular(cls, shape: Sequence[int], block: Sequence[int]) -> Grid:
        return cls(tuple((*range(0, n, step), n) for n, step in zip(shape, block, strict=True)))

    @classmethod
    def even(cls, shape: Sequence[int], longest: int, halo: int = 0, stride: int = 1) -> Grid:
        """The fewest blocks of about equal size, no side of which is over `longest` with its halos.

        `longest` and `halo` are multiples of a network's `stride`. So is every block's corner, and the
        network then treats a pixel alike whichever block holds it.
        """

        def edges_along(length: int) -> tuple[int, ...]:
            strides, count = math.ceil(length / stride), 1
            while True:
                edges = tuple(min(strides * index // count * stride, length) for index in range(count + 1))
                if all(min(b + halo, length) - max(a - halo, 0) <= longest for a, b in pairwise(edges)):
                    return edges
                count += 1

        return cls(tuple(map(edges_along, shape)))

    @classmethod
    def of_chunks(cls, chunks: Sequence[Sequence[int]]) -> Grid:
        """From a Dask array's chunks."""
        return cls(tuple((0, *itertools.accumulate(sizes)) for sizes in chunks))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(edges[-1] for edges in self.edges)

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 for edges in self.edges)

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(b - a for a, b in pairwise(edges)) for edges in self.edges)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def __iter__(self) -> Iterator[Index]:
        return itertools.product(*map(range, self.counts))

    def box(self, index: Index) -> Box:
        return tuple(slice(edges[at], edges[at + 1]) for edges, at in zip(self.edges, index, strict=True))

    def boxes(self) -> list[Box]:
        return [self.box(index) for index in self]

    def number(self, index: Index) -> int:
        """A block's place in raster order."""
        return int(np.ravel_multi_index(index, self.counts))

    def touching(self, box: Box) -> Iterator[Index]:
        """The blocks that hold some of a box."""
        runs = [
            range(bisect.bisect_right(edges, side.start) - 1, bisect.bisect_left(edges, side.stop))
            for edges, side in zip(self.edges, box, strict=True)
        ]
        return itertools.product(*runs)
