"""The paper's steps in order: watershed, oriented reweighting, region graph, merging."""

import numpy as np
from numpy.typing import ArrayLike

from .arcs import arc_strengths
from .arrays import MOST_PIXELS, Array, as_float32, as_mask, as_spacing, frozen, look_up, value_range
from .contours import Contours
from .graph import PLAIN, FixedPoint, region_graph
from .leaves import absorb_small, own_leaves
from .orientation import Field
from .progress import Progress, silent
from .rules import merge_rule
from .surfaces import surface_strengths
from .tree import Hierarchy
from .watershed import watershed


def construct(
    contours: Contours,
    orient: bool | None = None,
    leaves: ArrayLike | None = None,
    progress: Progress = silent,
) -> Hierarchy:
    """Build the hierarchy. With `orient=None`, directions are used if the contours have them."""
    rule = merge_rule(contours.merge)
    strength, strongest = _usable(contours.strength, contours.mask)
    spacing = as_spacing(contours.spacing, strength.ndim)

    progress("Finding basins", 0)
    if leaves is not None:
        labels, count = own_leaves(leaves, strength)
    elif contours.relief is None:
        labels, count = watershed(strength, spacing)
    else:
        labels, count = watershed(_usable(contours.relief, ~np.isnan(strength))[0], spacing)

    oriented = PLAIN
    if orient or (orient is None and (contours.stack is not None or contours.tensor is not None)):
        progress("Orienting boundaries", 0.1)
        oriented = oriented_strengths(labels, Field.of(contours, strength, spacing))

    progress("Weighing boundaries", 0.3)
    graph = region_graph(
        labels, count, strength, FixedPoint.fitting(strongest, strength.size, spacing), oriented
    )
    del oriented
    if contours.min_size > 1:
        graph, renumbered = absorb_small(graph, contours.min_size)
        look_up(renumbered, labels, out=labels)

    progress("Merging regions", 0.5)
    dendrogram, level = rule.apply(graph, labels)
    return Hierarchy(frozen(labels), graph, dendrogram, level, rule.name, spacing, frozen(strength.copy()))


def oriented_strengths(leaves: Array, field: Field) -> Array:
    return arc_strengths(leaves, field) if leaves.ndim == 2 else surface_strengths(leaves, field)


def _usable(contour_map: Array, mask: Array | None) -> tuple[Array, float]:
    """The map as float32 from 0 up, with NaN outside the mask; and its greatest value."""
    if np.ndim(contour_map) not in (2, 3):
        raise ValueError(f"A contour map must be 2D or 3D, but this one has shape {np.shape(contour_map)}.")
    if np.size(contour_map) > MOST_PIXELS:
        raise ValueError(
            f"A map of shape {np.shape(contour_map)} is too large for one block; pass a Dask array."
        )
    values = as_float32(contour_map, "contour map")
    if mask is not None:
        mask = as_mask(mask, values.shape)
        values = frozen(np.where(mask, values, np.float32(np.nan)))
        if not mask.any():
            return values, 0.0
    low, high = value_range(values, "contour map")
    if low >= 0:
        return values, high
    with np.errstate(over="ignore"):
        return _usable(values - np.float32(low), None)
