"""What tracking knows of a frame: each object's size, centre and second moments."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array, distinct
from ..core.jit import kernel
from ..core.runs import Runs

if TYPE_CHECKING:
    from scipy.spatial import KDTree

NEIGHBOURS = 6


@dataclass(frozen=True, eq=False)
class Detections:
    """Arrays are by row, and rows ascend by id. Lengths are in the units of `spacing`, the finest being 1.

    `anchors` holds a flat index of one pixel of each object, near its centre.
    """

    ids: Array
    pixels: Array
    centres: Array
    moments: Array
    anchors: Array
    shape: tuple[int, ...]
    spacing: Array

    @classmethod
    def of(cls, runs: Runs, shape: tuple[int, ...], spacing: Array) -> Detections:
        ids, ndim = distinct(runs.values), len(shape)
        rows = runs._replace(values=np.searchsorted(ids, runs.values)).for_kernels()
        sums, anchors = np.zeros((len(ids), 4, 4)), np.zeros(len(ids), np.int64)
        _sum_runs(rows, shape[-2], shape[-1], sums, anchors)
        pixels, sums = sums[:, 0, 0], sums / sums[:, :1, :1]
        centres = sums[:, 0, -ndim:]
        moments = sums[:, -ndim:, -ndim:] - centres[:, :, None] * centres[:, None] + np.eye(ndim) / 12
        return cls(
            ids, pixels, centres * spacing, moments * np.outer(spacing, spacing), anchors, shape, spacing
        )

    def __len__(self) -> int:
        return len(self.ids)

    def same_as(self, other: Detections) -> bool:
        parts = ("ids", "pixels", "centres", "moments")
        return all(np.array_equal(getattr(self, part), getattr(other, part)) for part in parts)

    def row(self, label: int) -> int:
        """-1 for an id that the frame lacks."""
        row = int(np.searchsorted(self.ids, label))
        return row if row < len(self) and self.ids[row] == label else -1

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def log_sizes(self) -> Array:
        return np.log(self.pixels)

    @cached_property
    def size_spread(self) -> float:
        return float(self.log_sizes.std())

    @cached_property
    def are_markers(self) -> bool:
        """Whether most have one size, which then says nothing of a cell."""
        sizes = np.sort(self.log_sizes)
        return len(sizes) > 3 and bool(sizes[3 * len(sizes) // 4] - sizes[len(sizes) // 3] < 0.05)

    @cached_property
    def radii(self) -> Array:
        """Of a ball of the same size."""
        ball = math.pi if self.ndim == 2 else 4 / 3 * math.pi
        return (self.pixels * (self.spacing.prod() / ball)) ** (1 / self.ndim)

    @cached_property
    def radius(self) -> float:
        """That of a typical object. Specks do not count for much, however many they are."""
        return math.exp(np.log(self.radii) @ self.radii / self.radii.sum()) if len(self) else 1.0

    @property
    def shares(self) -> Array:
        """Sizes, against that of a typical object."""
        return (self.radii / self.radius) ** self.ndim

    @cached_property
    def forms(self) -> Array:
        return form_of(self.moments)

    @cached_property
    def margins(self) -> Array:
        return self.margins_at(self.centres)

    def margins_at(self, places: Array) -> Array:
        """The distance to the edge of the field of view. In a thin stack every cell is near the top."""
        sides = (np.array(self.shape[-2:]) - 1) * self.spacing[-2:]
        margins = np.minimum(places[:, -2:], sides - places[:, -2:])
        return np.minimum(margins[:, 0], margins[:, 1])

    @cached_property
    def index(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self.centres, balanced_tree=False)

    def nearest(self, places: Array, count: int) -> Array:
        """The rows of up to `count` objects for each place, the nearest first."""
        return self.index.query(places, min(count, len(self)))[1].reshape(len(places), -1)

    @cached_property
    def neighbours(self) -> Array:
        return self.nearest(self.centres, NEIGHBOURS + 1)[:, 1:]

    @cached_property
    def room(self) -> float:
        """The side of the square or cube that a typical object has to itself."""
        even = (math.prod(self.shape) * self.spacing.prod() / max(len(self), 1)) ** (1 / self.ndim)
        if len(self) <= NEIGHBOURS:
            return float(even)
        apart = np.sqrt(squares(self.centres[self.neighbours[:, 2]] - self.centres))
        return float(min(even, max(np.exp(np.log(apart + 1).mean()), 2 * self.radius)))


def form_of(moments: Array) -> Array:
    """Elongation and its direction, whatever the size. It is zero for a ball."""
    ndim = moments.shape[-1]
    return moments / np.einsum("...ii", moments)[..., None, None] - np.eye(ndim) / ndim


def squares(vectors: Array) -> Array:
    return np.einsum("...i,...i", vectors, vectors)


@kernel
def _sum_runs(runs: Runs, height: int, width: int, sums: Array, anchors: Array) -> None:
    """Sum the products of (1, z, y, x) with itself. The anchor is the middle of an object's longest row."""
    longest = np.zeros(len(anchors), np.int64)
    for run in range(len(runs.starts)):
        start, row = runs.starts[run], runs.values[run]
        while start < runs.stops[run]:
            line, x = divmod(start, width)
            length = min(runs.stops[run] - start, width - x)
            middle = (1.0, float(line // height), float(line % height), x + (length - 1) / 2)
            for one in range(4):
                for other in range(4):
                    sums[row, one, other] += length * middle[one] * middle[other]
            sums[row, 3, 3] += length * (length * length - 1) / 12
            if length > longest[row]:
                longest[row], anchors[row] = length, start + length // 2
            start += length
