"""Where a result is most worth a second look: boundaries that may be false, and regions that may be two.

Each doubt is ranked by the variation of information that a mistake there would cost, times the chance of a
mistake. That chance falls as the boundary's height and mean strength move away from those at the level.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.structures import components
from .graph import facing_pixels
from .labelling import Labelling
from .tree import Tree

STEEPNESS = 6.0  # log-odds between the level and the typical boundary on either side of it
SMALLEST_SHARE = 0.02  # of its region; a smaller piece is not offered for a split


class Doubt(NamedTuple):
    """Two sides, as leaves. They are two regions that might `join`, or else the halves of one."""

    join: bool
    one: Array
    other: Array
    boundaries: Array  # indices into the graph: those between the sides


class _Candidates(NamedTuple):
    boundaries: Array  # one that stands for each
    heights: Array
    strengths: Array
    stakes: Array


def next_doubt(tree: Tree, table: Array, level: float, answered: Array) -> Doubt | None:
    """The greatest doubt about a label for each leaf; None if there is none left.

    Label 0 is left alone. `answered` is a bool for each boundary of the graph, which is then taken as sure.
    """
    regions = np.unique(np.append(0, table), return_inverse=True)[1][1:]
    joins, splits = _joins(tree, regions, answered), _splits(tree, regions)
    both = _Candidates(*map(np.concatenate, zip(joins, splits, strict=True)))
    is_join = np.arange(len(both.stakes)) < len(joins.stakes)
    by_height = _margins(both.heights, is_join, both.stakes, level)
    margins = (by_height + _margins(both.strengths, is_join, both.stakes)) / 2
    gains = both.stakes / (1 + np.exp((STEEPNESS * margins).clip(-30, 30))) * ~answered[both.boundaries]
    if not gains.any():
        return None
    return doubt_at(tree, regions, int(both.boundaries[gains.argmax()]))


def doubt_at(tree: Tree, table: Array, boundary: int) -> Doubt:
    """About a boundary between two labels, or about one of the merges' boundaries within a label."""
    lows, highs = tree.graph.boundaries["low"], tree.graph.boundaries["high"]
    label, neighbour = table[lows[boundary]], table[highs[boundary]]
    one, other = table == label, table == neighbour
    if label == neighbour:
        # The merges' boundaries span the leaves, so without this one the region falls in two.
        links = tree.dendrogram.boundaries
        links = links[one[lows[links]] & one[highs[links]] & (links != boundary)]
        parts = components(tree.graph.boundaries, links, len(table))
        sides = parts == parts[lows[boundary]], parts == parts[highs[boundary]]
        other = min(sides, key=lambda side: tree.graph.basins["size"][side].sum())
        one = one & ~other
    between = np.flatnonzero((one[lows] & other[highs]) | (one[highs] & other[lows]))
    return Doubt(bool(label != neighbour), np.flatnonzero(one), np.flatnonzero(other), between)


def labels_by_leaf(tree: Tree, labelling: Labelling) -> Array:
    """A leaf that lies mostly under the patch takes the patch's label at one of its pixels."""
    table, records = labelling.table.astype(np.int64), tree.graph.boundaries
    covered = 2 * labelling.leaf_sizes(tree) < tree.graph.basins["size"]
    near = covered[records["low"]] | covered[records["high"]]
    pixels = facing_pixels(records["first"][near], tree.shape).ravel()
    leaves = tree.finest.at(pixels)
    table[covered] = 0
    table[leaves[covered[leaves]]] = labelling.at(tree, pixels[covered[leaves]])
    return table


def _joins(tree: Tree, regions: Array, answered: Array) -> _Candidates:
    records = tree.graph.boundaries
    one, other = regions[records["low"]], regions[records["high"]]
    shown = np.flatnonzero((one != other) & (one > 0) & (other > 0))
    shown = shown[np.argsort(~answered[shown], kind="stable")]  # an answer stands for its whole pair
    low, high = np.minimum(one[shown], other[shown]), np.maximum(one[shown], other[shown])
    _, first, pair = np.unique(low * len(regions) + high, return_index=True, return_inverse=True)
    areas = records["area"][shown]
    heights = tree.dendrogram.heights_of(tree.boundary_merges[shown]).clip(0, tree.heights.max(initial=0))
    height, strength = (
        np.bincount(pair, areas * each) / np.bincount(pair, areas)
        for each in (heights, tree.graph.means[shown])
    )
    sizes = np.bincount(regions, tree.graph.basins["size"])
    return _Candidates(shown[first], height, strength, _stakes(sizes[low[first]], sizes[high[first]]))


def _splits(tree: Tree, regions: Array) -> _Candidates:
    records, nodes = tree.graph.boundaries, tree.branches
    links, sizes = tree.dendrogram.boundaries, np.bincount(regions, tree.graph.basins["size"])
    region, small = regions[records["low"][links]], tree.dendrogram.smaller_sizes
    inside = (region > 0) & (region == regions[records["high"][links]])
    merges = np.flatnonzero(inside & (small >= SMALLEST_SHARE * sizes[region]))
    totals, areas = (
        np.bincount(tree.boundary_merges, records[name], len(links))[merges] for name in ("total", "area")
    )
    large = np.minimum(nodes.pixels[nodes.children[merges, 0]], sizes[region[merges]])
    stakes = _stakes(np.minimum(small[merges], large), large)
    return _Candidates(links[merges], tree.heights[merges], totals / areas / tree.graph.scale, stakes)


def _stakes(one: Array, other: Array) -> Array:
    """The bits, summed over pixels, that tell two sides of these sizes apart."""
    return one * np.log2(1 + other / one) + other * np.log2(1 + one / other)


def _margins(values: Array, is_join: Array, stakes: Array, middle: float | None = None) -> Array:
    """How far each value is on its own side of the middle, where 1 is as far as is typical."""
    above, below = (
        np.average(values[side], weights=stakes[side]) if side.any() else fallback
        for side, fallback in ((is_join, values.max(initial=0)), (~is_join, 0.0))
    )
    middle = (above + below) / 2 if middle is None else middle
    return np.where(is_join, values - middle, middle - values) / (abs(above - below) / 2 or 1)
