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

from ..core.arrays import Array, as_labels
from ..core.grid import Box, Grid, box_shape, grown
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
    """What is known of one tile under one patch."""

    patch: Runs
    keys: Array  # by piece: a label, a leaf, or -1 - n for run n of the patch
    nuclear: Array  # by piece
    found: WeakKeyDictionary[Scan, Array]


class Found(NamedTuple):
    """The pieces of one tile, with their present labels."""

    labels: Array
    nuclear: Array
    records: dict[Scan, Array]


def numbered(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and the place of each value among them. Counts where it can."""
    if len(values) == 0 or int(values.max()) - (least := int(values.min())) > 8 * len(values) + 4096:
        return np.unique(values, return_inverse=True)
    offsets = values - least
    present = np.zeros(int(offsets.max()) + 1, bool)
    present[offsets] = True
    return np.flatnonzero(present) + least, (np.cumsum(present) - 1)[offsets]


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
        boxes = (
            map(self.grid.box, self.grid)
            if is_lazy(self._labels)
            else [tuple(slice(0, n) for n in self.shape)]
        )
        return Runs.together(
            Runs.of_box(self.read(box), [at.start for at in box], self.shape) for box in boxes
        )

    def without(self, labels: ArrayLike) -> "Pieces":
        """With 0 in place of these labels. What was scanned holds for both."""
        twin = copy.copy(self)
        twin._dropped = np.append(self._dropped, labels)
        return twin

    def _kept(self, labels: Any) -> Any:
        return labels * ~np.isin(labels, self._dropped) if len(self._dropped) else labels

    def scan(self, scans: Sequence[Scan], halo: int = 0) -> list[Found]:
        """Visit the pixels once for all the scans that are not known yet."""
        boxes = [box for index in self.grid if 0 not in box_shape(box := self.grid.box(index))]
        return parallel_map(lambda own: self._scan_tile(own, halo, scans), boxes)

    def _scan_tile(self, own: Box, halo: int, scans: Sequence[Scan]) -> Found:
        box, place = grown(own, halo, self.shape), (halo, *(side.start for side in own))
        patch, known = self._patch_in(box), self._scanned.get(place)
        if known is not None and not all(map(np.array_equal, known.patch[:2], patch[:2])):
            known = None
        if known is None or not all(scan in known.found for scan in scans):
            checkpoint()
            tile, keys, nuclear = self._cut(box, own, patch)
            known = self._scanned[place] = known or Scanned(patch, keys, nuclear, WeakKeyDictionary())
            known.found.update({scan: scan(tile) for scan in scans if scan not in known.found})
        records = {scan: known.found[scan] for scan in scans}
        return Found(self._labels_of(known.keys, patch), known.nuclear, records)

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

    def __init__(
        self,
        labelling: Labelling,
        tree: Tree,
        unfiltered: Labelling | None = None,
        nuclei: Runs | None = None,
    ) -> None:
        self.nuclei = tree.nuclei if nuclei is None else nuclei
        self.shape, self.has_nuclei = tree.shape, not self.nuclei.empty
        self._labelling, self._tree, self._unfiltered = labelling, tree, unfiltered or labelling
        known = tree.memo.get(Scanned)
        if known is None or known[0] is not self.nuclei:
            known = tree.memo[Scanned] = self.nuclei, {}
        self._scanned = known[1]

    @cached_property
    def grid(self) -> Grid:
        leaves = self._tree.finest
        return _tiles_in_memory(self.shape) if leaves.in_memory else leaves.tiles

    def read(self, box: Box) -> Array:
        return self._labelling.draw(self._tree, window_of(box))

    def occupied(self, box: Box) -> Array:
        """A region that a filter has dropped is still no background."""
        return self._unfiltered.draw(self._tree, window_of(box)) != 0

    def image(self) -> Any:
        return self._labelling.image(self._tree)

    def ids(self) -> Array:
        return self._labelling.ids(self._tree)

    def without(self, labels: ArrayLike) -> "Pieces":
        return ResultPieces(self._labelling.without(labels), self._tree, self._unfiltered, self.nuclei)

    def runs(self) -> Runs:
        return self._labelling.runs(self._tree)

    def covered(self, patch: Runs) -> "Pieces":
        return ResultPieces(self._labelling.covered(patch), self._tree)

    def _patch_in(self, box: Box) -> Runs:
        """The runs that may reach into a box."""
        patch = self._labelling.patch
        first, last = np.ravel_multi_index([(side.start, side.stop - 1) for side in box], self.shape)
        near = patch.select(slice(patch.stops.searchsorted(first), patch.starts.searchsorted(last, "right")))
        starts, ends = np.unravel_index(near.starts, self.shape), np.unravel_index(near.stops - 1, self.shape)
        misses, wraps = np.zeros((2, len(near.starts)), bool)
        for start, end, side in zip(starts, ends, box, strict=True):
            misses |= ~wraps & ((end < side.start) | (start >= side.stop))
            wraps |= start != end
        return near.select(~misses)

    def _keys(self, box: Box, patch: Runs) -> Array:
        keys = self._tree.finest.read(window_of(box))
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
        return np.concatenate([patch.values[-1 - keys[:patched]], self._labelling.table[keys[patched:]]])


def _tiles_in_memory(shape: tuple[int, ...]) -> Grid:
    """Of whole rows, so that few runs are cut."""
    return Grid.regular(shape, grouped((1,) * (len(shape) - 1) + shape[-1:], shape, TILE_PIXELS))
