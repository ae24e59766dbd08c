"""Labels that have not been drawn yet."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, distinct, frozen, label_dtype, look_up, numbered
from ..core.runs import NO_RUNS, Runs, Window
from .leaves import runs_of_leaves, sizes_under
from .tree import Tree


class Labelling(NamedTuple):
    """A label for each leaf, and a patch for the pixels that differ from their leaf."""

    table: Array
    patch: Runs = NO_RUNS

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.promote_types(self.table.dtype, label_dtype(int(self.patch.values.max(initial=0))))

    def covered(self, patch: Runs) -> Labelling:
        return Labelling(self.table, self.patch.covered(patch))

    def selection(self, labels: ArrayLike) -> Labelling:
        """1 where the label is one of these, and 0 elsewhere."""
        patch = self.patch._replace(values=among(self.patch.values, labels) * 1)
        return Labelling(among(self.table, labels).view(np.uint8), patch)

    def without(self, labels: ArrayLike) -> Labelling:
        """With 0 in place of these labels."""
        if np.size(labels) == 0:
            return self
        patch = self.patch._replace(values=self.patch.values * ~among(self.patch.values, labels))
        return Labelling(self.table * ~among(self.table, labels), patch)

    def at(self, tree: Tree, pixels: Array) -> Array:
        """The labels of some flat pixel indices."""
        patched = self.patch.at(pixels, -1)
        return np.where(patched >= 0, patched, self.table[tree.finest.at(pixels)])

    def draw(self, tree: Tree, window: Window, out: Array | None = None) -> Array:
        table = self.table.astype(self.dtype if out is None else out.dtype, copy=False)
        out = look_up(table, tree.finest.read(window), out)
        self.patch.draw(tree.shape, window, out)
        return out

    def image(self, tree: Tree) -> Any:
        """The whole frame; lazy if the leaves are."""
        return tree.finest.paint(self.table.astype(self.dtype, copy=False), self.patch)

    def runs(self, tree: Tree) -> Runs:
        """The pixels that are not 0."""
        shown = runs_of_leaves(tree.finest, self.table).outside(self.patch)
        return shown.covered(self.patch.nonzero())

    def leaf_sizes(self, tree: Tree) -> Array:
        """By leaf: its pixels that the patch leaves in view."""
        sizes = tree.graph.basins["size"]
        return sizes if self.patch.empty else _shown_sizes(tree, self.patch)

    def ids(self, tree: Tree) -> Array:
        """The labels that have pixels, ascending and without 0."""
        shown = self.table if self.patch.empty else self.table * (self.leaf_sizes(tree) > 0)
        ids = distinct(np.append(distinct(shown), self.patch.values))
        return ids[ids > 0]

    def sizes(self, tree: Tree) -> tuple[Array, Array]:
        """The `ids`, and the number of pixels of each."""
        ids, places = numbered(np.concatenate([self.table, self.patch.values]))
        sizes = np.bincount(places, np.concatenate([self.leaf_sizes(tree), self.patch.lengths]))
        shown = (ids > 0) & (sizes > 0)
        return ids[shown], sizes[shown].astype(np.int64)


def among(values: Array, labels: ArrayLike) -> Array:
    """`np.isin`, which is several times slower for a table of small labels."""
    wanted = np.ravel(labels).astype(np.int64)
    if len(wanted) == 1:
        return values == wanted.item()
    if (top := int(values.max(initial=0))) > 4 * len(values):
        return np.isin(values, wanted)
    flags = np.zeros(top + 1, bool)
    flags[wanted[(wanted >= 0) & (wanted <= top)]] = True
    return flags.take(values)


def _shown_sizes(tree: Tree, patch: Runs) -> Array:
    """By leaf: its pixels outside the patch. Only what differs from the last patch is read."""
    last, sizes = tree.memo.get(_shown_sizes) or (NO_RUNS, tree.graph.basins["size"])
    if not last.is_cut_as(patch):
        added = patch.outside(last)
        sizes = sizes - sizes_under(tree.finest, added, len(sizes))
        if last.lengths.sum() + added.lengths.sum() > patch.lengths.sum():
            sizes += sizes_under(tree.finest, last.outside(patch), len(sizes))
        tree.memo[_shown_sizes] = patch, frozen(sizes)
    return sizes
