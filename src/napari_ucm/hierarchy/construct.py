"""The paper's steps in order: watershed, oriented reweighting, region graph, merging."""

import numpy as np

from ..core.arrays import Array, as_float32, as_mask, as_spacing, frozen, look_up, value_range
from ..core.memory import require_graph
from ..core.progress import Progress, silent
from ..core.runs import NO_RUNS, Runs
from . import head_start, votes
from .contours import Contours
from .graph import PLAIN, FixedPoint, region_graph
from .leaves import Leaves
from .merging.rules import merge_rule
from .owt import Field, oriented_strengths
from .partitions import apply_min_size, own_leaves
from .tree import Tree
from .watershed import fill_shallow, watershed


def construct(
    contours: Contours,
    orient: bool | None = None,
    progress: Progress = silent,
    min_depth: float = 0,
    memory: float | None = None,
) -> Tree:
    """Build the hierarchy. With `orient=None`, directions are used if the contours have them."""
    rule = merge_rule(contours.merge)
    strength, strongest = _usable(contours.strength, contours.mask)
    spacing = as_spacing(contours.spacing, strength.ndim)

    progress("Finding basins", 0)
    head_start.begin()
    labels, count = _leaves(contours, strength, spacing, min_depth)
    require_graph(memory, count, strength.ndim, rule.name)

    oriented = PLAIN
    if is_oriented(contours, orient) and contours.affinities is None:
        progress("Orienting boundaries", 0.1)
        oriented = oriented_strengths(labels, Field.of(contours, strength, spacing))

    progress("Weighing boundaries", 0.3)
    head_start.finish()
    if contours.affinities is None:
        fixed = FixedPoint.fitting(strongest, strength.shape, spacing)
        graph = region_graph(labels, count, strength, fixed, oriented)
    else:
        graph = contours.affinities.graph(labels, count, strength, spacing)
    del oriented
    if contours.labels:
        graph, renumbered = votes.without_slivers(graph, labels, contours.labels, spacing, contours.min_size)
        look_up(renumbered, labels, out=labels)
    elif contours.min_size > 1:
        graph, renumbered = apply_min_size(graph, contours, labels.size)
        look_up(renumbered, labels, out=labels)

    progress("Merging regions", 0.5)
    ids, level = None, votes.MAJORITY
    if contours.labels:
        dendrogram, ids = votes.voted(graph, votes.ballots(labels, graph.n_leaves, contours.labels), rule)
    else:
        dendrogram, level = rule.apply(graph)
    finest = Leaves(labels, strength.copy())
    nuclei = NO_RUNS if contours.nuclei is None else Runs.of_array(contours.nuclei)
    return Tree(finest, graph, dendrogram, level, rule.name, spacing, contours.features, ids, nuclei=nuclei)


def _leaves(
    contours: Contours, strength: Array, spacing: tuple[float, ...], min_depth: float
) -> tuple[Array, int]:
    if contours.leaves is not None:
        leaves, count = own_leaves(contours.leaves, strength)
    elif contours.affinities is not None:
        leaves, count = contours.affinities.basins(strength, spacing)
    else:
        relief = strength if contours.relief is None else _usable(contours.relief, ~np.isnan(strength))[0]
        leaves, count = watershed(fill_shallow(relief, min_depth) if min_depth else relief)
    return votes.divided(leaves, contours.labels) if contours.labels else (leaves, count)


def is_oriented(contours: Contours, orient: bool | None) -> bool:
    return bool(orient) if orient is not None else contours.stack is not None or contours.tensor is not None


def check_contour_map(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3):
        raise ValueError(f"A contour map must be 2D or 3D, but this one has shape {shape}.")


def masked(contour_map: Array, mask: Array | None) -> Array:
    """As float32, with NaN outside the mask."""
    values = as_float32(contour_map, "contour map")
    if mask is None:
        return values
    return frozen(np.where(as_mask(mask, values.shape), values, np.float32(np.nan)))


def shift_and_strongest(values: Array) -> tuple[np.float32, float]:
    """What to subtract from a map to bring it up to 0, and its greatest value afterwards."""
    low, high = value_range(values, "contour map")
    shift = np.float32(min(low, 0))
    with np.errstate(over="ignore"):
        return shift, value_range(np.array([high], np.float32) - shift, "contour map")[1]


def _usable(contour_map: Array, mask: Array | None) -> tuple[Array, float]:
    """The map as float32 from 0 up, with NaN outside the mask; and its greatest value."""
    check_contour_map(np.shape(contour_map))
    values = masked(contour_map, mask)
    if mask is not None and not as_mask(mask, values.shape).any():
        return values, 0.0
    shift, strongest = shift_and_strongest(values)
    return frozen(values - shift) if shift else values, strongest
