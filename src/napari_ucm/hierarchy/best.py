"""Cuts in which each region has its own level."""

import zlib
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import model_serializer
from pydantic.dataclasses import dataclass

from ..core.arrays import Array
from ..core.jit import kernel
from .nodes import Nodes

if TYPE_CHECKING:
    from .tree import Tree

MINOR_SHARE = 0.5  # a region that grows by less than this share is still the same region
SIZE_SPREAD = 1.0  # of the natural logarithm of the size


@dataclass(frozen=True)
class Best:
    """Choose the regions of about `size` pixels, or those that last over the widest range of levels.

    Parameters
    ----------
    rule : "size" or "stable"
    size : float, optional
        In pixels, for the rule "size".
    nodes : mapping
        For the rule "nodes", which `View.best_cut` sets: those chosen in each tree, by its `fingerprint`.
        Any other tree is cut at its suggested level.
    """

    rule: Literal["size", "stable", "nodes"]
    size: float | None = None
    nodes: dict[str, tuple[int, ...]] = field(default_factory=dict, repr=False, hash=False)

    def __post_init__(self) -> None:
        if self.rule == "size" and not (self.size is not None and 0 < self.size < np.inf):
            raise ValueError(f"The size must be a number of pixels above 0, not {self.size}.")

    @model_serializer(mode="wrap")
    def _without_empty_nodes(self, dump: Any) -> dict[str, Any]:
        """A batch tells by the text of its settings whether a result is up to date."""
        return {name: value for name, value in dump(self).items() if name != "nodes" or value}


def best_table(tree: "Tree", best: Best) -> Array:
    """The label of each leaf, as `tree.table` gives it for a level."""
    nodes = tree.branches
    if best.rule != "nodes":
        chosen = nodes.best_cut(_scores(tree, best), cover=True)
    elif (key := fingerprint(tree)) in best.nodes:
        chosen = np.array(best.nodes[key], np.int64)
    else:
        return tree.table()
    numbers = tree.dendrogram.number[nodes.first_leaves[chosen]]
    table = nodes.table(chosen[np.argsort(numbers)])
    return table if tree.ids is None else tree.ids[np.append(0, np.sort(numbers))][table]


def fingerprint(tree: "Tree") -> str:
    """Node numbers mean the same in all trees that have this one."""
    nodes = tree.branches
    return f"{len(nodes)}-{zlib.crc32(np.array([nodes.parents, nodes.pixels], '<i8').tobytes()):08x}"


def _scores(tree: "Tree", best: Best) -> Array:
    nodes = tree.branches
    # A map need not start at 0, and the range below its lowest value says nothing about a leaf.
    ground = min(tree.graph.basins["floor"][1:].min(initial=np.inf), tree.heights.min(initial=np.inf))
    scores = stability(nodes, float(ground) if len(tree.heights) else 0)
    if best.rule == "size" and best.size:
        scores *= np.exp(-0.5 * (np.log(np.maximum(nodes.pixels, 1) / best.size) / SIZE_SPREAD) ** 2)
    return scores


def stability(nodes: Nodes, ground: float) -> Array:
    """By node: pixels times lifetime, summed over the earlier nodes that were nearly the same region."""
    mass = nodes.pixels * (nodes.lifetimes - ground * (np.arange(len(nodes)) <= nodes.n_leaves))
    _carry(nodes.children, nodes.pixels, MINOR_SHARE, mass)
    return mass


@kernel
def _carry(children: Array, pixels: Array, minor_share: float, mass: Array) -> None:
    first = len(mass) - len(children)
    for merge in range(len(children)):
        large, small = children[merge, 0], children[merge, 1]
        if pixels[small] < minor_share * pixels[large]:
            mass[first + merge] += mass[large]
