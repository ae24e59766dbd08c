"""A frame cut into pieces, each of which lies in one region and one tile.

The pieces of a result are its leaves, and the runs of its patch. They do not depend on the level, so what is
summed over them is kept, and a step of the slider only adds up the sums anew. An edit costs the tiles that it
touches. The pieces of a plain array are its labels.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_labels, numbered
from ..core.grid import Box, Grid, box_shape, corner_of, grown
from ..core.lazy import grouped, is_lazy
from ..core.progress import checkpoint
from ..core.runs import NO_RUNS, Runs, runs, window_of
from ..core.threads import parallel_map
from ..hierarchy.labelling import Labelling
from ..hierarchy.tree import Tree

TILE_PIXELS = 1 << 19  # in memory; an edit rescans a tile within a few milliseconds


class Tile(NamedTuple):
    """The runs of a box, none longer than a row. `box` may reach beyond the tile's `own`."""

    box: Box
    own: Box
    starts: Array
    lengths: Array
    pieces: Array  # by run, from 0
    n_pieces: int

    def image(self) -> Array:
        """The piece of each pixel."""
        return np.repeat(self.pieces.astype(np.int32), self.lengths).reshape(box_shape(self.box))


Scan = Callable[[Tile], Array]  # gives a column for each piece, or for each pair


class Scanned(NamedTuple):
    """What is known of the pieces of one tile, under one patch."""

    patch: Runs
    labels: Array  # by piece. As it is kept: the array's label, a leaf, or -1 - n for run n of the patch
    nuclear: Array  # by piece
    records: WeakKeyDictionary[Scan, Array]


class Pieces:
    """Those of an array of labels, numpy or Dask. `nuclei` is non-zero inside nuclei."""

    def __init__(self, labels: Any, nuclei: Any = None) -> None:
        self.shape: tuple[int, ...] = tuple(labels.shape)
        self.has_nuclei = nuclei is not None
        self._labels, self._nuclei = labels, nuclei
        self._dropped = np.empty(0, np.int64)
        self._scanned: dict[Any, Scanned] = {}

    @cached_property
    def grid(self) -> Grid:
        if hasattr(self._labels, "chunksize"):
            return Grid.of_chunks(self._labels.chunks)
        return _tiles_in_memory(self.shape)

    def read(self, box: Box) -> Array:
        """The labels in a box."""
        return self._kept(as_labels(self._labels[box], "labels"))

    def occupied(self, box: Box) -> Array:
        """Where a box is no background."""
        return self.read(box) != 0

    def image(self) -> Any:
        """All the labels; lazy if they are."""
        return self._kept(self._labels)

    def ids(self) -> Array:
        """The labels that have pixels, ascending and without 0."""
        return np.setdiff1d(np.concatenate([tile.labels for tile in self.scan([])]), 0)

    def runs(self) -> Runs:
        """The pixels that are not 0."""
        grid = self.grid if is_lazy(self._labels) else Grid.regular(self.shape, self.shape)
        return Runs.together(Runs.of_box(self.read(box), corner_of(box), self.shape) for box in grid.boxes())

    def without(self, labels: ArrayLike) -> Pieces:
        """With 0 in place of these labels. What was scanned holds for both."""
        twin = copy.copy(self)
        twin._dropped = np.append(self._dropped, labels)
        return twin

    def _kept(self, labels: Any) -> Any:
        return labels * ~np.isin(labels, self._dropped) if len(self._dropped) else labels

    def scan(self, scans: Sequence[Scan], halo: int = 0) -> list[Scanned]:
        """Visit the pixels once for all the scans that are not known yet."""
        boxes = [box for box in self.grid.boxes() if 0 not in box_shape(box)]
        return parallel_map(lambda own: self._scan_tile(own, halo, scans), boxes)

    def _scan_tile(self, own: Box, halo: int, scans: Sequence[Scan]) -> Scanned:
        box, place = grown(own, halo, self.shape), (halo, *corner_of(own))
        patch, known = self._patch_in(box), self._scanned.get(place)
        if known is not None and not known.patch.is_cut_as(patch):
            known = None
        if known is None or not all(scan in known.records for scan in scans):
            checkpoint()
            tile, keys, nuclear = self._cut(box, own, patch)
            known = self._scanned[place] = known or Scanned(patch, keys, nuclear, WeakKeyDictionary())
            known.records.update({scan: scan(tile) for scan in scans if scan not in known.records})
        return known._replace(labels=self._labels_of(known.labels, patch))

    def _cut(self, box: Box, own: Box, patch: Runs) -> tuple[Tile, Array, Array]:
        """The tile's runs; and the key of each piece, and whether it lies in a nucleus."""
        layers = [self._keys(box, patch).ravel(), *([self._nuclear(box).ravel()] if self.has_nuclei else [])]
        starts, lengths = runs(*layers, row=box_shape(box)[-1])
        keys, pieces = numbered(layers[0][starts].astype(np.int64))
        nuclear = np.zeros(len(keys), bool)
        if self.has_nuclei:
            halves, pieces = numbered(2 * pieces + layers[1][starts])
            keys, nuclear = keys[halves // 2], halves % 2 == 1
        return Tile(box, own, starts, lengths, pieces, len(keys)), keys, nuclear

    def _patch_in(self, box: Box) -> Runs:
        return NO_RUNS

    def _keys(self, box: Box, patch: Runs) -> Array:
        return as_labels(self._labels[box], "labels")

    def _nuclear(self, box: Box) -> Array:
        return np.asarray(self._nuclei[box]) != 0

    def _labels_of(self, keys: Array, patch: Runs) -> Array:
        return self._kept(keys)


class ResultPieces(Pieces):
    """Those of a labelling of a tree's leaves, which may be in memory or in a store."""

    def __init__(self, labelling: Labelling, tree: Tree, unfiltered: Labelling, nuclei: Runs) -> None:
        self.labelling, self.tree, self._unfiltered, self.nuclei = labelling, tree, unfiltered, nuclei
        self.shape, self.has_nuclei = tree.shape, not nuclei.empty
        self._scanned = tree.memo.kept(Scanned, dict, nuclei)

    @cached_property
    def grid(self) -> Grid:
        leaves = self.tree.finest
        return _tiles_in_memory(self.shape) if leaves.in_memory else leaves.tiles

    def read(self, box: Box) -> Array:
        return self.labelling.draw(self.tree, window_of(box))

    def occupied(self, box: Box) -> Array:
        """A region that a filter has dropped is still no background."""
        shown = self.read(box) != 0
        if self._unfiltered is not self.labelling:
            shown |= self._unfiltered.draw(self.tree, window_of(box)) != 0
        return shown

    def image(self) -> Any:
        return self.labelling.image(self.tree)

    def ids(self) -> Array:
        return self.labelling.ids(self.tree)

    def without(self, labels: ArrayLike) -> ResultPieces:
        return ResultPieces(self.labelling.without(labels), self.tree, self._unfiltered, self.nuclei)

    def runs(self) -> Runs:
        return self.labelling.runs(self.tree)

    def covered(self, patch: Runs) -> ResultPieces:
        return ResultPieces(self.labelling.covered(patch), self.tree, self._unfiltered, self.nuclei)

    def _patch_in(self, box: Box) -> Runs:
        """The runs that may reach into a box."""
        near = self.labelling.patch.near(self.shape, window_of(box))
        starts, ends = np.unravel_index(near.starts, self.shape), np.unravel_index(near.stops - 1, self.shape)
        misses, wraps = np.zeros((2, len(near.starts)), bool)
        for start, end, side in zip(starts, ends, box, strict=True):
            misses |= ~wraps & ((end < side.start) | (start >= side.stop))
            wraps |= start != end
        return near.select(~misses)

    def _keys(self, box: Box, patch: Runs) -> Array:
        keys = self.tree.finest.read(window_of(box))
        if not patch.empty:
            keys = np.array(keys, np.int32, order="C")
            patch._replace(values=-1 - np.arange(len(patch.values))).draw(self.shape, window_of(box), keys)
        return keys

    def _nuclear(self, box: Box) -> Array:
        inside = np.zeros(box_shape(box), np.int32)
        self.nuclei.draw(self.shape, window_of(box), inside)
        return inside != 0

    def _labels_of(self, keys: Array, patch: Runs) -> Array:
        patched = keys.searchsorted(0)
        return np.concatenate([patch.values[-1 - keys[:patched]], self.labelling.table[keys[patched:]]])


def _tiles_in_memory(shape: tuple[int, ...]) -> Grid:
    """Of whole rows, so that few runs are cut."""
    return Grid.regular(shape, grouped((1,) * (len(shape) - 1) + shape[-1:], shape, TILE_PIXELS))
