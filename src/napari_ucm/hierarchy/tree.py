"""The `Hierarchy`: leaves, the graph between them, and the order in which they merge."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.arrays import Array, as_labels, as_spacing, check_shape, frozen, look_up
from ..core.atomic import PathLike
from ..core.lazy import is_lazy
from ..core.runs import Runs
from ..editing.annotations import Annotations
from ..editing.seeds import Bridges, nearest_seed
from ..editing.source import Source
from ..image.axes import Axes, label_letters
from .berkeley import leaves_and_heights
from .graph import RegionGraph
from .maps import BoundaryIndex
from .merging.dendrogram import Dendrogram
from .merging.rules import MergeRule, merge_rule


@dataclass(eq=False, repr=False)
class Hierarchy:
    """Nested segmentations of one 2D or 3D image, from `leaves` up to whole connected parts.

    Attributes
    ----------
    leaves : int32 array
        The finest partition: 1..n_leaves, and 0 outside the mask. Read-only.
    suggested : float
        The threshold that `cut()` uses.
    merge : str
        The name of the merge rule.
    spacing : tuple of float
        The pixel size along each axis.
    relief : float32 array or None
        The contour map, where it is known and in memory.
    store
        Where the leaves are kept, if they are a lazy array.
    features : array or None
        The detector's description of each place, as in `Contours`.
    annotations, source
        The user's work on this hierarchy, and where it came from. Both are saved with it.
    """

    leaves: Any
    graph: RegionGraph
    dendrogram: Dendrogram
    suggested: float
    merge: str
    spacing: tuple[float, ...]
    relief: Array | None = None
    store: Any = None
    features: Array | None = None
    annotations: Annotations = field(default_factory=Annotations)
    source: Source = field(default_factory=Source)
    _by_rule: dict[str, tuple[Dendrogram, float]] = field(default_factory=dict)

    @classmethod
    def from_ucm(cls, ucm2: ArrayLike, spacing: Sequence[float] | None = None) -> "Hierarchy":
        """The hierarchy of a double-size map (2H+1, 2W+1), such as Berkeley's."""
        leaves, graph, heights = leaves_and_heights(ucm2)
        rule = MergeRule("ucm", lambda _: heights)
        return cls(leaves, graph, *rule.apply(graph), rule.name, as_spacing(spacing, leaves.ndim))

    def __repr__(self) -> str:
        level = f"{self.count():,} regions at {self.suggested:.3g}"
        return f"<Hierarchy {self.shape}: {self.n_leaves:,} leaves, {self.merge} rule, {level}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.leaves.shape)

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
        return self.dendrogram.table(self.count(threshold, regions))

    def paint(self, table: Array) -> Any:
        """`table[leaves]`: turn a value for each leaf into an image."""
        if len(table) != self.n_leaves + 1:
            raise ValueError(
                f"The table needs {self.n_leaves + 1} entries, one for 0 and each leaf, not {len(table)}."
            )
        if self.store is not None:
            return self.store.paint(table)
        return look_up(table, self.leaves)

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
        if self.store is not None:
            return self.store.draw(self.boundary_index, values, rim, double, dtype)
        return self.boundary_index.draw(self.leaves, values, rim, double, dtype)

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
        return int(self.leaves[index])

    def leaves_at(self, pixels: Array) -> Array:
        """The leaves of some flat pixel indices."""
        return self.leaves.reshape(-1)[pixels] if self.store is None else self.store.leaves_at(pixels)

    def distance(self, pixel: Sequence[int], other: Sequence[int]) -> float:
        """The lowest threshold at which two pixels share a region; infinity if they never do."""
        merge = self.dendrogram.joining_merges(
            np.array([self.leaf_at(pixel)]), np.array([self.leaf_at(other)])
        )[0]
        return 0.0 if merge < 0 else float(self.heights[merge]) if merge < len(self.heights) else np.inf

    @cached_property
    def bridges(self) -> Bridges:
        return Bridges.of(self)

    def propagate(
        self,
        seeds: ArrayLike,
        image: ArrayLike | None = None,
        *,
        limit: float | None = None,
        axes: str | None = None,
    ) -> Any:
        """Spread painted labels over the whole image.

        Each leaf takes the label of its nearest seed in the ultrametric, with ties going across the
        weakest boundary. Seeds that share a leaf divide it. A painted pixel always keeps its label,
        and every labelled area is connected to one of its seeds.

        Parameters
        ----------
        seeds : array
            Positive labels, and 0 where nothing is painted.
        image : array, optional
            Also weigh what each label looks like in this image. Much better on photos.
        limit : float, optional
            Leave regions at 0 that are farther than this height from every seed.
        axes : str, optional
            The axes of `image`, if it has channels that are not its last axis.
        """
        runs = self.seed_runs(seeds)
        if image is None:
            return nearest_seed(self, runs, limit).image(self)
        if self.store is not None:
            raise ValueError("Weighing appearance needs a hierarchy in memory. Leave out `image`.")
        from ..editing.appearance import Appearance

        image = np.asanyarray(image)
        if (
            axes is None
            and image.shape[: len(self.shape)] == self.shape
            and image.ndim <= len(self.shape) + 1
        ):
            channels = "" if image.shape == self.shape else "S" if image.shape[-1] in (3, 4) else "C"
            axes = label_letters(len(self.shape)) + channels
        return Appearance(self, Axes.of(image.shape, axes).image(image)).label(runs, limit).image(self)

    def seed_runs(self, seeds: Any) -> Runs:
        if is_lazy(seeds):
            from ..blockwise.store import nonzero_pixels

            check_shape(seeds, self.shape, "array of seeds")
            pixels, values = nonzero_pixels(seeds)
            runs = Runs.of_pixels(pixels, as_labels(values, "seeds"))
        else:
            check_shape(seeds := as_labels(seeds, "seeds"), self.shape, "array of seeds")
            runs = Runs.of_array(seeds)
        if (runs.values < 0).any():
            raise ValueError("Seed labels must be positive, with 0 where nothing is painted.")
        return runs

    def save(self, path: PathLike) -> None:
        """Write a `.ucm` file, which `load` and napari open."""
        from ..io.work.file import save

        save(self, path)

    def remerged(self, merge: str | MergeRule) -> "Hierarchy":
        """The hierarchy of the same leaves under another rule. No pixel is visited."""
        self._by_rule[self.merge] = self.dendrogram, self.suggested
        name = merge if isinstance(merge, str) else merge.name
        if name not in self._by_rule or not isinstance(merge, str):
            self._by_rule[name] = merge_rule(merge).apply(self.graph)
        dendrogram, suggested = self._by_rule[name]
        return replace(self, dendrogram=dendrogram, suggested=suggested, merge=name)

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
