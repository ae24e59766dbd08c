"""The `Tree`: leaves, the graph between them, and the order in which they merge."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.arrays import Array, as_spacing, frozen
from ..core.runs import NO_RUNS, Runs, whole
from .berkeley import leaves_and_heights
from .graph import RegionGraph
from .leaves import Leaves, MemoryLeaves
from .maps import BoundaryIndex
from .merging.dendrogram import Dendrogram
from .merging.rules import MergeRule, merge_rule


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Nested segmentations of one 2D or 3D image, from `leaves` up to whole parts. It never changes.

    Attributes
    ----------
    finest : Leaves
        Where the finest partition is kept: in memory, or in a store.
    suggested : float
        The threshold that `cut()` uses.
    merge : str
        The name of the merge rule.
    spacing : tuple of float
        The pixel size along each axis.
    features : array or None
        The detector's description of each place, as in `Contours`.
    ids : array or None
        The label of each of the dendrogram's region numbers, where they are not those numbers.
    nuclei : Runs
        For cells that were grown from nuclei, the pixels of each nucleus with its id.
    first_merging : tuple or None
        For a remerged tree, the rule that it was built with. A detector's own rule cannot be run again.
    """

    finest: Leaves
    graph: RegionGraph
    dendrogram: Dendrogram
    suggested: float
    merge: str
    spacing: tuple[float, ...]
    features: Array | None = None
    ids: Array | None = None
    nuclei: Runs = NO_RUNS
    first_merging: tuple[str, Dendrogram, float, Array | None] | None = None

    @classmethod
    def from_ucm(cls, ucm2: ArrayLike, spacing: Sequence[float] | None = None) -> "Tree":
        """The hierarchy of a double-size map (2H+1, 2W+1), such as Berkeley's."""
        leaves, graph, heights = leaves_and_heights(ucm2)
        rule = MergeRule("ucm", lambda _: heights)
        return Tree(
            MemoryLeaves(leaves), graph, *rule.apply(graph), rule.name, as_spacing(spacing, leaves.ndim)
        )

    def __repr__(self) -> str:
        level = f"{self.count():,} regions at {self.suggested:.3g}"
        return f"<{type(self).__name__} {self.shape}: {self.n_leaves:,} leaves, {self.merge} rule, {level}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.finest.shape

    @property
    def leaves(self) -> Any:
        """The finest partition: 1..n_leaves, and 0 outside the mask. Read-only; lazy if it is stored."""
        return self.finest.array

    @property
    def relief(self) -> Array | None:
        """The contour map, where it is known and in memory."""
        return self.finest.relief(whole(self.shape)) if self.finest.in_memory else None

    @property
    def store(self) -> Any:
        """The `LeafStore` of leaves that are not in memory, or None."""
        return None if self.finest.in_memory else self.finest

    @property
    def n_leaves(self) -> int:
        return self.graph.n_leaves

    @property
    def heights(self) -> Array:
        """The height of each merge, ascending, in the contour map's units."""
        return self.dendrogram.heights

    def count(self, threshold: float | None = None, regions: int | None = None) -> int:
        """The number of regions that `cut` gives for the same arguments."""
        if regions is not None:
            if threshold is not None:
                raise ValueError("Give a threshold or a number of regions, not both.")
            return min(max(operator.index(regions), self.dendrogram.n_parts), self.n_leaves)
        threshold = self.suggested if threshold is None else float(threshold)
        if np.isnan(threshold):
            raise ValueError("The threshold is NaN.")
        return self.n_leaves - int(np.searchsorted(self.heights, threshold, side="right"))

    def threshold_for(self, regions: int) -> float:
        """The height of the last merge in the cut with this many regions."""
        merges = self.n_leaves - self.count(regions=regions)
        return float(self.heights[merges - 1]) if merges else 0.0

    def table(self, threshold: float | None = None, regions: int | None = None) -> Array:
        """The label of each leaf in a cut, so that `cut(t)` is `table(t)[leaves]`. O(leaves)."""
        table = self.dendrogram.table(self.count(threshold, regions))
        return table if self.ids is None else self.ids[table]

    def paint(self, table: Array) -> Any:
        """`table[leaves]`: turn a value for each leaf into an image."""
        if len(table) != self.n_leaves + 1:
            raise ValueError(
                f"The table needs {self.n_leaves + 1} entries, one for 0 and each leaf, not {len(table)}."
            )
        return self.finest.paint(table)

    def cut(self, threshold: float | None = None, regions: int | None = None) -> Any:
        """Labels 1..n, with 0 outside the mask; uint16 if they fit.

        Joins what merges at or below `threshold`, or gives exactly `regions` regions, as far as the
        leaves and the mask allow. With neither, cuts at the suggested level. A region keeps its
        label from cut to cut until it joins a larger one.
        """
        return self.paint(self.table(threshold, regions))

    @cached_property
    def boundary_merges(self) -> Array:
        """For each boundary of the graph, the merge that removes it."""
        return frozen(
            self.dendrogram.joining_merges(self.graph.boundaries["low"], self.graph.boundaries["high"])
        )

    @cached_property
    def boundary_index(self) -> BoundaryIndex:
        return BoundaryIndex(self.graph.boundaries)

    def draw(self, values: Array, rim: float = 0, double: bool = False, dtype: DTypeLike = np.float64) -> Any:
        """An image of one value for each boundary of the graph, with `rim` along the mask's edge."""
        return self.finest.draw(self.boundary_index, values, rim, double, dtype)

    def owt(self, double: bool = False, dtype: DTypeLike = np.float64) -> Any:
        """The oriented watershed transform: each boundary between leaves at its mean strength."""
        return self.draw(self.graph.means, 0, double, dtype)

    def ucm(self, double: bool = False, dtype: DTypeLike = np.float64) -> Any:
        """The ultrametric contour map: each boundary at the height where it disappears.

        With `double`, the map is (2H+1, 2W+1), with pixels at odd positions and boundaries between
        them. Otherwise it is that map's `[2::2, 2::2]`. The edge of a mask is not drawn.
        """
        return self.draw(self.dendrogram.heights_of(self.boundary_merges), 0, double, dtype)

    def leaf_at(self, pixel: Sequence[int]) -> int:
        index = tuple(operator.index(position) for position in pixel)
        if len(index) != len(self.shape) or not all(
            0 <= i < side for i, side in zip(index, self.shape, strict=True)
        ):
            raise IndexError(f"There is no pixel {index} in an image of shape {self.shape}.")
        return int(self.finest.at(np.array([np.ravel_multi_index(index, self.shape)]))[0])

    def distance(self, pixel: Sequence[int], other: Sequence[int]) -> float:
        """The lowest threshold at which two pixels share a region; infinity if they never do."""
        merge = self.dendrogram.joining_merges(
            np.array([self.leaf_at(pixel)]), np.array([self.leaf_at(other)])
        )[0]
        return 0.0 if merge < 0 else float(self.heights[merge]) if merge < len(self.heights) else np.inf

    def remerged(self, merge: str | MergeRule) -> "Tree":
        """The tree of the same leaves under another rule. No pixel is visited."""
        first = self.first_merging or (self.merge, self.dendrogram, self.suggested, self.ids)
        if not isinstance(merge, str) or merge != first[0]:
            rule = merge_rule(merge)
            name, dendrogram, suggested, ids = rule.name, *rule.apply(self.graph), None
        else:
            name, dendrogram, suggested, ids = first
        return replace(
            self, merge=name, dendrogram=dendrogram, suggested=suggested, ids=ids, first_merging=first
        )

    def to_linkage(self) -> Array:
        """A linkage matrix for `scipy.cluster.hierarchy`, in which leaf i is observation i - 1.

        SciPy needs a single root, so parts that a mask separates join at infinity.
        """
        children, leaves = self.dendrogram.children().tolist(), self.n_leaves
        roots = np.setdiff1d(np.arange(leaves + len(children)), children).tolist()
        for root in roots[1:]:
            children.append([roots[0], root])
            roots[0] = leaves + len(children) - 1
        counts = [1] * leaves
        for one, other in children:
            counts.append(counts[one] + counts[other])
        heights = np.pad(self.heights, (0, len(children) - len(self.heights)), constant_values=np.inf)
        return np.column_stack([np.sort(np.reshape(children, (-1, 2))), heights, counts[leaves:]])
