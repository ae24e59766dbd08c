"""The regions of one frame: the sums over their pieces, added up by label."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from ..core.arrays import Array, numbered
from ..core.grid import Box
from ..core.progress import checkpoint
from . import scans
from .pieces import Pieces, Scan, Scanned
from .scans import Channel, Overlaps, added, added_pairs, least

Part = Literal["", "nucleus", "cytoplasm"]  # "" is the whole region

# The local background, in pixels along the finest axis. The gap keeps a region's blur out of it.
BACKGROUND_GAP, BACKGROUND_REACHES = 2, (10, 20, 40)
LEAST_BACKGROUND = 20  # pixels


class Pixels(NamedTuple):
    """What a frame's regions are measured against. Without a `spacing`, sizes are in pixels."""

    channels: Sequence[Channel] = ()
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    letters: str = ""  # the axes, if they are not ZYX or YX
    has_nuclei: bool = False  # also where none was found, so that every frame has the same columns
    mask: Any = None  # zero where the user wants nothing segmented


class Intensity(NamedTuple):
    """By region, leaving NaN pixels out."""

    mean: Array
    sum: Array
    std: Array
    min: Array
    max: Array
    known: Array  # pixels


class Regions:
    """Every label but 0, in ascending order. Arrays by region follow the order of `ids`.

    Attributes
    ----------
    ids : int64 array
    spacing : tuple of float
    """

    def __init__(self, pieces: Pieces, pixels: Pixels, needed: Sequence[Scan] = ()) -> None:
        """`needed` lists the scans to come, so that lazy labels are read once."""
        self.pieces, self.against, self.shape = pieces, pixels, pieces.shape
        self.spacing = (pixels.spacing or (1.0,) * 3)[-len(self.shape) :]
        self._tiles = pieces.scan([scans.masses, *needed])
        labels, places = numbered(np.concatenate([tile.labels for tile in self._tiles]))
        kept = labels != 0
        self.ids = labels[kept]
        # What is no region goes in a last, spare row.
        self._labels, self._label_rows = labels, np.where(kept, np.cumsum(kept) - 1, len(self.ids))
        self._rows = self._label_rows[places]
        self._intensities: dict[tuple[Channel, Part], Intensity] = {}

    def _found(self, scan: Scan) -> list[Scanned]:
        return self._tiles if all(scan in tile.records for tile in self._tiles) else self.pieces.scan([scan])

    def _records(self, scan: Scan) -> Array:
        return np.hstack([tile.records[scan] for tile in self._found(scan)])

    def _rows_in(self, part: Part) -> Array:
        """By piece: its region's row, or the spare one."""
        if not part:
            return self._rows
        nuclear = np.concatenate([tile.nuclear for tile in self._tiles])
        return np.where(nuclear == (part == "nucleus"), self._rows, len(self.ids))

    def _rows_of(self, labels: Array) -> Array:
        present, places = numbered(labels)
        return self._label_rows[self._labels.searchsorted(present)][places]

    def _added(self, rows: Any, part: Part = "") -> Array:
        return added(self._rows_in(part), rows, len(self.ids) + 1)[:, :-1]

    def _least(self, rows: Any, part: Part = "") -> Array:
        return least(self._rows_in(part), rows, len(self.ids) + 1)[:, :-1]

    @cached_property
    def _masses(self) -> Array:
        return self._records(scans.masses)

    def pixels_in(self, part: Part) -> Array:
        return self._added(self._masses[:1], part)[0].astype(np.int64)

    @cached_property
    def pixels(self) -> Array:
        return self.pixels_in("")

    @property
    def pixel_size(self) -> float:
        """A pixel's area or volume."""
        return math.prod(self.spacing)

    @cached_property
    def centroids(self) -> Array:
        """(axes, regions), in pixels."""
        return self._added(self._masses[1:]) / self.pixels

    @cached_property
    def boxes(self) -> Array:
        """(2, axes, regions): starts and stops."""
        starts, stops = np.split(self._least(self._records(scans.boxes)).astype(np.int64), 2)
        return np.array([starts, -stops])

    @cached_property
    def covariances(self) -> Array:
        """(regions, axes, axes): of the physical positions of the pixels."""
        ndim = len(self.shape)
        sums, firsts = self._added(self._records(scans.products)), self._added(self._masses[1:])
        found = np.empty((len(self.ids), ndim, ndim))
        for total, (a, b) in zip(sums, combinations_with_replacement(range(ndim), 2), strict=True):
            spread = (total * self.pixels - firsts[a] * firsts[b]) / self.pixels.astype(np.float64) ** 2
            found[:, a, b] = found[:, b, a] = spread * self.spacing[a] * self.spacing[b]
        return found

    @cached_property
    def variances(self) -> Array:
        """(regions, axes): along the principal axes, ascending."""
        return np.linalg.eigvalsh(self.covariances).clip(0)

    def intensity(self, channel: Channel, part: Part = "") -> Intensity:
        if (channel, part) not in self._intensities:
            known, total, spread, *extremes = self._records(channel)
            count, summed = self._added([known, total], part)
            with np.errstate(invalid="ignore", divide="ignore"):
                mean = summed / count
                offsets = total / np.maximum(known, 1) - np.append(mean, 0)[self._rows_in(part)]
                std = np.sqrt(self._added([spread + known * offsets**2], part)[0] / count)
            low, high = np.where(count > 0, self._least(extremes, part), np.nan)
            self._intensities[channel, part] = Intensity(mean, summed, std, low, 0 - high, count)
        return self._intensities[channel, part]

    @cached_property
    def backgrounds(self) -> dict[Channel, Array]:
        """By channel and region: the median of the pixels near it that lie in no region; NaN if too few."""
        channels = self.against.channels
        found = np.full((len(channels), len(self.ids)), np.nan)
        for row in range(len(self.ids)) if self.pixels.sum() < math.prod(self.shape) else ():
            checkpoint()
            box, is_clear = self._background_near(row)
            for place, channel in enumerate(channels):
                values = np.asarray(channel.values[box], np.float64)[is_clear]
                if len(values := values[~np.isnan(values)]) >= LEAST_BACKGROUND:
                    found[place, row] = np.median(values)
        return dict(zip(channels, found, strict=True))

    def _background_near(self, row: int) -> tuple[Box, Array]:
        """A box around a region, which grows until it holds enough background, and where that is in it."""
        steps, (starts, stops) = min(self.spacing) / np.array(self.spacing), self.boxes[:, :, row]
        gap = np.rint(BACKGROUND_GAP * steps).astype(int)
        for reach in BACKGROUND_REACHES:
            margin = np.rint(reach * steps).astype(int)
            box = tuple(
                map(slice, *np.clip([starts - margin, stops + margin], 0, self.shape).tolist(), strict=True)
            )
            is_clear = ~scipy.ndimage.maximum_filter(self.pieces.occupied(box), 2 * gap + 1)
            if self.against.mask is not None:
                is_clear &= np.asarray(self.against.mask[box]) != 0
            if is_clear.sum() >= LEAST_BACKGROUND:
                break
        return box, is_clear

    @cached_property
    def contacts(self) -> tuple[Array, Array, Array]:
        """The rows of each two regions that share pixel faces, the lower first; and those faces' size."""
        face_sizes, found = self.pixel_size / np.array(self.spacing), []
        for tile in self.pieces.scan([scans.contacts], halo=1):
            rows, (one, other, axis, faces) = self._rows_of(tile.labels), tile.records[scans.contacts]
            low, high = np.minimum(rows[one], rows[other]), np.maximum(rows[one], rows[other])
            between = np.flatnonzero((low != high) & (high != len(self.ids)))
            found.append((low[between], high[between], faces[between] * face_sizes[axis[between]]))
        return added_pairs(*map(np.concatenate, zip(*found, strict=True)))

    def most_covering(self, overlaps: Overlaps, zero: bool) -> tuple[Array, Array]:
        """The other array's label on most of each region (the least among equals), and its share of it.

        Unless `zero`, 0 is given only where no other label is.
        """
        found = []
        for tile in self._found(overlaps):
            pieces, labels, pixels = tile.records[overlaps]
            found.append(np.array([self._rows_of(tile.labels)[pieces], labels, pixels]))
        rows, labels, pixels = np.hstack(found)
        values, places = numbered(labels)
        rows, places, pixels = added_pairs(rows, places, pixels * ((labels != 0) | zero))
        order = np.lexsort((-pixels, rows))
        best = order[rows[order].searchsorted(np.arange(len(self.ids)))]
        return values[places[best]], pixels[best] / self.pixels

    def masks(self, rows: Any = None) -> Iterator[tuple[Box, Array]]:
        """The box of each region, or of those in `rows`, and its pixels in that box."""
        for row in range(len(self.ids)) if rows is None else rows:
            checkpoint()
            box = tuple(slice(start, stop) for start, stop in self.boxes[:, :, row].T.tolist())
            yield box, self.pieces.read(box) == self.ids[row]
