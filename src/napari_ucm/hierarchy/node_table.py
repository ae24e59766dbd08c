"""The attributes of every node, from one pass over the pixels."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, as_float32, as_volume, frozen
from ..core.jit import kernel
from ..core.lazy import as_dask, is_lazy
from ..core.progress import checkpoint
from ..core.runs import window_of
from .leaves import Leaves
from .nodes import Nodes

if TYPE_CHECKING:
    import pandas as pd


def describe_nodes(nodes: Nodes, finest: Leaves, spacing: tuple[float, ...], image: Any) -> "pd.DataFrame":
    import pandas as pd

    ndim, pixels = len(spacing), nodes.pixels
    channels, endings = _channels_of(image, finest.shape)
    places, values = map(nodes.sums, _sum_leaves(finest, nodes.n_leaves, channels))
    starts, stops = -nodes.greatest(-finest.boxes[:, 0]), nodes.greatest(finest.boxes[:, 1])
    starts[0] = stops[0] = 0
    letters = list(enumerate("zyx"[-ndim:]))
    columns = {
        "parent": nodes.parents,
        "height": nodes.heights,
        "lifetime": nodes.lifetimes,
        "pixels": pixels,
        "area" if ndim == 2 else "volume": pixels * math.prod(spacing),
    }
    columns |= {f"start_{letter}": starts[:, axis] for axis, letter in letters}
    columns |= {f"stop_{letter}": stops[:, axis] for axis, letter in letters}
    with np.errstate(invalid="ignore"):  # node 0 has no pixels
        for axis, letter in letters:
            columns[f"centroid_{letter}"] = places[:, axis - ndim] / pixels * spacing[axis]
        for channel, ending in enumerate(endings):
            columns[f"mean_intensity{ending}"] = values[:, 2 * channel + 1] / values[:, 2 * channel]
    return pd.DataFrame(columns).rename_axis("node")


def _channels_of(image: Any, shape: tuple[int, ...]) -> tuple[Any, list[str]]:
    """As (C, *shape), lazy if the image is; and what each channel adds to the name of a column."""
    if image is None:
        return None, []
    image = as_dask(image) if is_lazy(image) else np.asanyarray(image)
    if image.shape == shape:
        return image[None], [""]
    if image.shape[:-1] == shape:
        image = np.moveaxis(image, -1, 0)
        if len(image) == 3:
            return image, ["_red", "_green", "_blue"]
    elif image.shape[1:] != shape:
        raise ValueError(f"The image has shape {image.shape}, but the hierarchy has shape {shape}.")
    return image, [f"_{channel}" for channel in range(len(image))]


def _sum_leaves(finest: Leaves, n_leaves: int, channels: Any) -> tuple[Array, Array]:
    """By leaf: the sums of z, y and x; and for each channel, its pixels that are not NaN and their sum."""
    count = 0 if channels is None else len(channels)
    places, totals = np.zeros((n_leaves + 1, 3), np.int64), np.zeros((n_leaves + 1, 2 * count))
    for index in finest.tiles:
        checkpoint()
        box = finest.tiles.box(index)
        leaves = frozen(as_volume(np.ascontiguousarray(finest.read(window_of(box)))))
        values = as_float32(channels[:, *box], "image") if count else frozen(np.empty(0, np.float32))
        corner = np.array([0] * (3 - len(box)) + [side.start for side in box])
        _add_tile(leaves, values.reshape(count, *leaves.shape), corner, places, totals)
    return places, totals


@kernel
def _add_tile(leaves: Array, values: Array, corner: Array, places: Array, totals: Array) -> None:
    depth, height, width = leaves.shape
    for z in range(depth):
        for y in range(height):
            row = leaves[z, y]
            for x in range(width):
                leaf = np.uint32(row[x])
                places[leaf, 0] += corner[0] + z
                places[leaf, 1] += corner[1] + y
                places[leaf, 2] += corner[2] + x
            for channel in range(len(values)):
                for x in range(width):
                    leaf, value = np.uint32(row[x]), values[channel, z, y, x]
                    if leaf and value == value:
                        totals[leaf, 2 * channel] += 1
                        totals[leaf, 2 * channel + 1] += value
    places[0] = 0
