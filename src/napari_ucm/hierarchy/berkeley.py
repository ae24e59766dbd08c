"""Read a hierarchy back from a double-size map, such as Berkeley's `ucm2`."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_float32, frozen, value_range
from .graph import FixedPoint, RegionGraph, region_graph


def leaves_and_heights(ucm2: ArrayLike) -> tuple[Array, RegionGraph, Array]:
    """The leaves, their graph, and the height of each boundary, exactly as the map has it."""
    from scipy import ndimage

    exact = np.asarray(ucm2)
    if exact.ndim not in (2, 3) or any(side < 3 or side % 2 == 0 for side in exact.shape):
        raise ValueError(f"A double-size map has shape (2H+1, 2W+1), but this one has shape {exact.shape}.")
    double = as_float32(exact, "double-size map")
    low, high = value_range(double, "double-size map")
    pixels = (slice(1, None, 2),) * double.ndim
    if low < 0 or np.isnan(double).any() or double[pixels].any():
        raise ValueError(
            "This is not a double-size map: that is 0 at all odd positions, and nowhere negative or NaN. "
            "For an ordinary contour map, use build()."
        )
    cracks = [(*pixels[:axis], slice(2, None, 2), *pixels[axis + 1 :]) for axis in range(double.ndim)]
    passable = np.zeros(double.shape, bool)
    for cells in (pixels, *cracks):
        passable[cells] = double[cells] == 0
    labelled, count = ndimage.label(passable)
    leaves = frozen(np.ascontiguousarray(labelled[pixels], np.int32))
    elements = np.stack([exact[cells] for cells in cracks], axis=-1).reshape(leaves.size, -1)
    fixed = FixedPoint.fitting(high, leaves.shape, (1.0,) * leaves.ndim)
    graph = region_graph(
        leaves, count, np.zeros(leaves.shape, np.float32), fixed, elements.astype(np.float32)
    )
    first, lowest = graph.boundaries["first"], graph.boundaries["lowest"]
    heights = elements[first // 3, first % 3 - (3 - leaves.ndim)].astype(np.float64)
    # A true UCM is constant along a boundary. In any other map, thresholding opens the lowest pass.
    return leaves, graph, np.where(heights.astype(np.float32) == lowest, heights, lowest)
