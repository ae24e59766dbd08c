"""A result that has not been drawn yet."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, label_dtype, look_up
from ..core.runs import NO_RUNS, Runs, Window

if TYPE_CHECKING:
    from .tree import Hierarchy


def whole(shape: tuple[int, ...]) -> Window:
    return tuple(map(range, shape))


def slices(window: Window) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop, axis.step) for axis in window)


def leaves_in(tree: "Hierarchy", window: Window) -> Array:
    """Read only this window, from the coarsest stored level that has its pixels."""
    if tree.store is None:
        return tree.leaves[slices(window)]
    for level, leaves in reversed(list(enumerate(tree.store.levels))):
        stride = 1 << level
        if all(axis.start % stride == 0 and (axis.step % stride == 0 or len(axis) < 2) for axis in window):
            coarse = (
                slice(a.start // stride, -(-a.stop // stride), max(1, a.step // stride)) for a in window
            )
            return np.asarray(leaves[tuple(coarse)])
    raise AssertionError("the first level has every pixel")


class Labelling(NamedTuple):
    """A label for each leaf, and a patch for the pixels that differ from their leaf."""

    table: Array
    patch: Runs = NO_RUNS

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.promote_types(self.table.dtype, label_dtype(int(self.patch.values.max(initial=0))))

    def covered(self, patch: Runs) -> "Labelling":
        return Labelling(self.table, self.patch.covered(patch))

    def selection(self, labels: ArrayLike) -> "Labelling":
        """1 where the label is one of these, and 0 elsewhere."""
        patch = self.patch._replace(values=np.isin(self.patch.values, labels) * 1)
        return Labelling(np.isin(self.table, labels).view(np.uint8), patch)

    def at(self, tree: "Hierarchy", pixels: Array) -> Array:
        """The labels of some flat pixel indices."""
        patched = self.patch.at(pixels, -1)
        return np.where(patched >= 0, patched, self.table[tree.leaves_at(pixels)])

    def draw(self, tree: "Hierarchy", window: Window, out: Array | None = None) -> Array:
        out = look_up(
            self.table.astype(self.dtype if out is None else out.dtype, copy=False),
            leaves_in(tree, window),
            out,
        )
        self.patch.draw(tree.shape, window, out)
        return out

    def image(self, tree: "Hierarchy") -> Any:
        """The whole frame; lazy if the leaves are."""
        if tree.store is None:
            return self.draw(tree, whole(tree.shape))
        from ..blockwise.store import patched

        return patched(tree.paint(self.table.astype(self.dtype)), *self.patch.pixels())
