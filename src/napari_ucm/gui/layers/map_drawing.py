"""A window on a tree's contours, OWT or UCM. A window may skip pixels, as a level of a pyramid does."""

import numpy as np

from ...core.arrays import Array
from ...core.runs import Window
from ...hierarchy.tree import Tree


def contours_in(tree: Tree, window: Window) -> Array:
    """The OWT stands in for contours that were not kept."""
    relief = tree.finest.relief(window)
    return lines_in(tree, window, ucm=False) if relief is None else np.nan_to_num(relief)


def lines_in(tree: Tree, window: Window, ucm: bool, flat: bool = False) -> Array:
    """The UCM or the OWT. With `flat`, a plane leaves out the boundaries between it and the next one."""
    # A pixel shows the corner after it, so one more is read along each axis.
    wider = tuple(
        span if flat and len(span) == 1 else range(span[0], min(span[-1] + span.step + 1, side), span.step)
        for span, side in zip(window, tree.shape, strict=True)
    )
    leaves = tree.finest.read(wider)
    is_small = flat and leaves.size < len(tree.graph.boundaries)  # then a value for each would cost more
    if ucm and (is_small or any(span.step > 1 for span in window)):
        drawn = _distances(tree, leaves)
    else:
        values = tree.dendrogram.heights_of(tree.boundary_merges) if ucm else tree.graph.means
        drawn = tree.boundary_index.draw(leaves, values, dtype=np.float32)
    return drawn[tuple(slice(len(span)) for span in window)]


def thickened(lines: Array, window: Window, width: int) -> Array:
    """With lines at least `width` of the image's pixels wide. A volume stays as it is."""
    if sum(len(span) > 1 for span in window) > 2:
        return lines
    for axis, span in enumerate(window):
        along, reached, wanted = lines.swapaxes(0, axis), 1, min(-(-width // span.step), len(span))
        while reached < wanted:
            shift = min(reached, wanted - reached)
            np.maximum(along[:-shift], along[shift:].copy(), out=along[:-shift])
            reached += shift
    return lines


def _distances(tree: Tree, leaves: Array) -> Array:
    """Leaves on either side of skipped pixels need not touch, but they still join at some height."""
    out = np.zeros(leaves.shape, np.float32)
    for axis in range(leaves.ndim):
        along, drawn = leaves.swapaxes(0, axis), out.swapaxes(0, axis)[:-1]
        differs = (along[1:] != along[:-1]) & (along[1:] > 0) & (along[:-1] > 0)
        heights = tree.dendrogram.heights_of(
            tree.dendrogram.joining_merges(along[1:][differs], along[:-1][differs])
        )
        drawn[differs] = np.maximum(drawn[differs], np.where(heights < np.inf, heights, 0))
    return out
