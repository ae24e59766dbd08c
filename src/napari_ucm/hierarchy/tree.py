"""The `Tree`: leaves, the graph between them, and the order in which they merge."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.arrays import Array, as_spacing, frozen
from ..core.memory import Memo
from ..core.runs import NO_RUNS, Runs, whole
from .graph import RegionGraph
from .leaves import Leaves
from .maps import BoundaryIndex, leaves_and_heights
from .merging.dendrogram import Dendrogram
from .merging.rules import Merge, MergeRule, merge_rule
from .nodes import Nodes, describe_nodes
from .votes import MAJORITY, voted

if TYPE_CHECKING:
    import pandas as pd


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
    def from_ucm(cls, ucm2: ArrayLike, spacing: Sequence[float] | None = None) -> Tree:
        """The hierarchy of a double-size map (2H+1, 2W+1), such as Berkeley's."""
        leaves, graph, heights = leaves_and_heights(ucm2)
        rule = MergeRule("ucm", lambda _: heights)
        return Tree(Leaves(leaves), graph, *rule.apply(graph), rule.name, as_spacing(spacing, leaves.ndim))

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
    def has_background(self) -> bool:
        """Whether its regions are things, and not a partition of the whole image."""
        return bool(self.graph.basins["size"][0])

    @property
    def n_leaves(self) -> int:
        return self.graph.n_leaves

    @property
    def heights(self) -> Array:
        """The height of each merge, ascending, in the contour map's units."""
        return self.dendrogram.heights

    def count(self, threshold: float | None = None, regions: int | None = None) -> int:
        """The number of regions that `cut` gives; with `ids`, each part of a label or of 0 counts as one."""
        if regions is not None:
            if threshold is not None:
                raise ValueError("Give a threshold or a number of regions, not both.")
            return min(max(operator.index(regions), self.dendrogram.n_parts), self.n_leaves)
        if threshold is not None and np.ndim(threshold):
            raise TypeError("A threshold is one number. For nodes use cut(nodes=), and for seeds propagate.")
        threshold = self.suggested if threshold is None else float(threshold)
        if np.isnan(threshold):
            raise ValueError("The threshold is NaN.")
        return self.n_leaves - int(np.searchsorted(self.heights, threshold, side="right"))

    def threshold_for(self, regions: int) -> float:
        """The height of the last merge in the cut with this many regions."""
        merges = self.n_leaves - self.count(regions=regions)
        return float(self.heights[merges - 1]) if merges else 0.0

    def table(
        self, threshold: float | None = None, regions: int | None = None, nodes: ArrayLike | None = None
    ) -> Array:
        """The label of each leaf in a cut, so that `cut(t)` is `table(t)[leaves]`. O(leaves)."""
        if nodes is not None:
            if (threshold, regions) != (None, None):
                raise ValueError("Give a level or nodes, not both.")
            return self.branches.table(nodes)
        table = self.dendrogram.table(self.count(threshold, regions))
        return table if self.ids is None else self.ids[table]

    def paint(self, table: Array) -> Any:
        """`table[leaves]`: turn a value for each leaf into an image."""
        if len(table) != self.n_leaves + 1:
            raise ValueError(
                f"The table needs {self.n_leaves + 1} entries, one for 0 and each leaf, not {len(table)}."
            )
        return self.finest.paint(table)

    def cut(
        self, threshold: float | None = None, regions: int | None = None, nodes: ArrayLike | None = None
    ) -> Any:
        """One segmentation. With no argument, that at the suggested level.

        Parameters
        ----------
        threshold : float, optional
            Join what merges at or below this height.
        regions : int, optional
            Give exactly this many regions, as far as the leaves and the mask allow.
        nodes : array of int, optional
            Disjoint nodes, as from `best_cut`. `nodes[i]` gets the label i + 1, and all else is 0.

        Returns
        -------
        array
            Labels 1..n, with 0 outside the mask; uint16 if they fit. A region keeps its label from level to
            level until it joins a larger one. A tree from `from_labels` has the ids that it was given.
        """
        if isinstance(threshold, int | np.integer) and 0 < self.heights.max(initial=0) <= 1 < threshold:
            raise ValueError(
                f"The heights end at {self.heights[-1]:.3g}, so the threshold {threshold} would join all. "
                f"For {threshold} regions, use cut(regions={threshold})."
            )
        return self.paint(self.table(threshold, regions, nodes))

    @cached_property
    def memo(self) -> Memo:
        """For those who compute something from this tree, and want it to last as long as the tree does."""
        return Memo()

    @cached_property
    def branches(self) -> Nodes:
        """The dendrogram by node."""
        return Nodes(self.dendrogram, self.graph.basins["size"])

    @property
    def parents(self) -> Array:
        """By node: 0 is none, 1..n are the leaves, and then comes one for each merge. A root is its own."""
        return self.branches.parents

    def children(self, node: int) -> Array:
        """The two nodes that merged into this one, the larger first; none for a leaf."""
        return self.branches.children_of(node)

    def node_at(self, pixel: Sequence[int], threshold: float | None = None) -> int:
        """The node that is the region at a pixel in `cut(threshold)`; 0 outside the mask.

        Parameters
        ----------
        pixel : sequence of int
        threshold : float, optional
            By default, the suggested level.

        Returns
        -------
        int
            An index into `parents`.
        """
        return self.branches.ancestor(self.leaf_at(pixel), 2 * self.n_leaves - self.count(threshold))

    def selection(self, node: int) -> Array:
        """By leaf: 1 inside a node, and 0 elsewhere."""
        table = np.zeros(self.n_leaves + 1, np.uint8)
        table[self.branches.leaves_of(self.branches.checked(node))] = 1
        return table

    def mask(self, node: int) -> Any:
        """The pixels of a node, as a bool array; lazy if the leaves are."""
        return self.paint(self.selection(node)) > 0

    def nodes(self, image: ArrayLike | None = None) -> "pd.DataFrame":
        """Describe every region that some cut has, in one pass over the pixels.

        Parameters
        ----------
        image : array, optional
            Of the tree's shape, perhaps with channels on one more axis, first or last. NaN is left out.

        Returns
        -------
        DataFrame
            Row i is node i, and row 0 is empty. The columns are `parent`; `height`, where the node appears,
            and `lifetime`, until it merges; `pixels`, and `area` or `volume` by the spacing; its box as
            `start_y`, `stop_y` and so on; `centroid_y` and so on, by the spacing; and `mean_intensity`.

        Examples
        --------
        >>> from napari_ucm import build
        >>> build(np.array([[0, 2, 0, 7, 0]] * 2)).nodes().pixels.tolist()
        [0, 4, 4, 2, 8, 10]
        """
        return describe_nodes(self.branches, self.finest, self.spacing, image)

    def best_cut(self, score: ArrayLike, cover: bool = False) -> Array:
        """Give each region its own level: find the disjoint nodes with the greatest summed score. O(nodes).

        Parameters
        ----------
        score : array
            One for each node, such as a column of `nodes()`, which goes by its index. A parent wins a tie.
        cover : bool
            Leave no pixel out. By default, a place where every node scores below 0 is left out.

        Returns
        -------
        array of int
            The nodes, ascending, for `cut(nodes=)`.

        Examples
        --------
        >>> from napari_ucm import build
        >>> tree = build(np.array([[0, 2, 0, 7, 0]] * 2))
        >>> table = tree.nodes()
        >>> tree.cut(nodes=tree.best_cut(table.lifetime * table.pixels))[0].tolist()
        [2, 2, 2, 2, 1]
        """
        return self.branches.best_cut(score, cover)

    @cached_property
    def boundary_merges(self) -> Array:
        """For each boundary of the graph, the merge that removes it."""
        boundaries = self.graph.boundaries
        return frozen(self.dendrogram.joining_merges(boundaries["low"], boundaries["high"]))

    @cached_property
    def boundary_index(self) -> BoundaryIndex:
        return BoundaryIndex(self.graph.boundaries)

    def draw(self, values: Array, rim: float = 0, double: bool = False, dtype: DTypeLike = np.float64) -> Any:
        """An image of one value for each boundary of the graph, with `rim` along the mask's edge."""
        return self.finest.draw(self.boundary_index, values, rim, double, dtype)

    def owt(self, double: bool = False, dtype: DTypeLike = np.float64) -> Any:
        """The oriented watershed transform: each boundary between leaves at its mean strength.

        Parameters
        ----------
        double, dtype
            As in `ucm`.
        """
        return self.draw(self.graph.means, 0, double, dtype)

    def ucm(self, double: bool = False, dtype: DTypeLike = np.float64) -> Any:
        """The ultrametric contour map: each boundary at the height where it disappears.

        Parameters
        ----------
        double : bool
            Give the (2H+1, 2W+1) map, with pixels at odd positions and boundaries between them. Otherwise
            it is that map's `[2::2, 2::2]`.
        dtype : dtype

        Returns
        -------
        array
            Lazy for a tree in a store. The edge of a mask is not drawn.

        References
        ----------
        Arbeláez, Maire, Fowlkes and Malik, From Contours to Regions, CVPR 2009.
        """
        return self.draw(self.dendrogram.heights_of(self.boundary_merges), 0, double, dtype)

    def leaf_at(self, pixel: Sequence[int]) -> int:
        """The leaf that holds a pixel; 0 outside the mask."""
        index = tuple(operator.index(position) for position in pixel)
        is_inside = all(0 <= at < side for at, side in zip(index, self.shape, strict=False))
        if len(index) != len(self.shape) or not is_inside:
            raise IndexError(f"There is no pixel {index} in an image of shape {self.shape}.")
        return int(self.finest.at(np.array([np.ravel_multi_index(index, self.shape)]))[0])

    def distance(self, pixel: Sequence[int], other: Sequence[int]) -> float:
        """The lowest threshold at which two pixels share a region; infinity if they never do.

        Parameters
        ----------
        pixel, other : sequence of int

        Returns
        -------
        float
        """
        leaves = np.array([[self.leaf_at(pixel)], [self.leaf_at(other)]])
        return float(self.dendrogram.heights_of(self.dendrogram.joining_merges(*leaves))[0])

    def remerged(self, merge: Merge) -> Tree:
        """The tree of the same leaves under another rule. No pixel is visited.

        The rule is a name, one height for each of `graph.boundaries`, or a function from `graph` to those.
        Under a named rule, a tree that has `ids` still starts as the same labels.
        """
        first = self.first_merging or (self.merge, self.dendrogram, self.suggested, self.ids)
        if isinstance(merge, str) and merge == first[0]:
            name, dendrogram, suggested, ids = first
        elif isinstance(merge, str) and self.ids is not None:
            name, suggested = merge, MAJORITY
            dendrogram, ids = voted(self.graph, self.table()[:, None].astype(np.int64), merge_rule(merge))
        else:
            rule = merge_rule(merge)
            name, dendrogram, suggested, ids = rule.name, *rule.apply(self.graph), None
        return replace(
            self, merge=name, dendrogram=dendrogram, suggested=suggested, ids=ids, first_merging=first
        )

    def to_linkage(self) -> Array:
        """A linkage matrix for `scipy.cluster.hierarchy`, in which leaf i is observation i - 1.

        SciPy needs a single root, so parts that a mask separates join at infinity.
        """
        children, leaves = self.dendrogram.children().tolist(), self.n_leaves
        roots = np.setdiff1d(np.arange(leaves + len(children)), children, assume_unique=True).tolist()
        for root in roots[1:]:
            children.append([roots[0], root])
            roots[0] = leaves + len(children) - 1
        counts = [1] * leaves
        for one, other in children:
            counts.append(counts[one] + counts[other])
        heights = np.pad(self.heights, (0, len(children) - len(self.heights)), constant_values=np.inf)
        return np.column_stack([np.sort(np.reshape(children, (-1, 2))), heights, counts[leaves:]])
