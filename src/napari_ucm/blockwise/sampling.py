"""Learn about a large image from tiles spread over it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array, value_range
from ..core.grid import Box, box_shape
from ..core.lazy import grouped
from ..hierarchy.basins.shallow import fill_shallow
from ..hierarchy.basins.watershed import watershed
from ..hierarchy.construct import masked
from .finders import Finder, Parts
from .staging import Staged

TILES = 16
TRIAL_PIXELS = 1 << 18  # of a tile read before the work starts
TRIAL_READ_PIXELS = 1 << 28  # in all the chunks that those tiles touch, unless that leaves under 3 tiles
SAMPLE_PIXELS = 1 << 24  # a detector adapts to the whole image up to this size, and else to a mosaic of it


def _spread(count: int, ndim: int) -> Array:
    """Points that cover the unit cube evenly, however many are taken; the first is its centre."""
    return (0.5 + np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7][:ndim])) % 1


def _tiles_at(points: Array, shape: Sequence[int], pixels: int) -> list[Box]:
    """The different boxes, all of one shape, that hold these points or lie next to them."""
    sides = np.array(grouped((1,) * len(shape), shape, pixels))
    starts = np.minimum(points.astype(int) // sides * sides, shape - sides)
    corners = dict.fromkeys(map(tuple, starts.tolist()))
    return [
        tuple(slice(at, at + side) for at, side in zip(corner, sides.tolist(), strict=True))
        for corner in corners
    ]


def trial_tiles(arrays: dict[str, Any], shape: Sequence[int], most: int = TILES) -> list[Parts]:
    import dask

    boxes = _tiles_at(_spread(most, len(shape)) * shape, shape, TRIAL_PIXELS)
    chunk = next(iter(arrays.values())).chunksize[-len(shape) :]
    boxes = boxes[: max(3, TRIAL_READ_PIXELS // math.prod(map(max, chunk, box_shape(boxes[0]))))]
    return dask.compute([{name: array[..., *box] for name, array in arrays.items()} for box in boxes])[0]


def mosaic(tiles: Sequence[Parts], ndim: int) -> dict[str, Array]:
    return {name: np.concatenate([tile[name] for tile in tiles], axis=-ndim) for name in tiles[0]}


def adapted_to_whole(finder: Finder, staged: Staged, shape: tuple[int, ...]) -> Finder:
    if staged.overview is not None and math.prod(shape) > SAMPLE_PIXELS:
        finder = finder.surveyed(staged.overview)
    return finder.adapted(lambda: image_sample(staged, shape))


def image_sample(staged: Staged, shape: tuple[int, ...]) -> Parts:
    """The whole image if it is small; else a mosaic that also has its least and greatest value.

    Tiles are drawn where the image varies most, since a slide may be nearly all glass.
    """
    extremes = value_range(staged.extremes["image"], "image")
    if math.prod(shape) <= SAMPLE_PIXELS:
        return {
            name: array.read(tuple(slice(0, side) for side in shape)) for name, array in staged.arrays.items()
        }
    files, points = staged.arrays["image"].files, _spread(TILES, len(shape) + 1)
    weights = np.cumsum(staged.variances if staged.variances.any() else np.ones(len(files)))
    chosen = np.unravel_index(np.searchsorted(weights, points[:, 0] * weights[-1]), files.counts)
    for axis, (edges, at) in enumerate(zip(map(np.array, files.edges), chosen, strict=True), 1):
        points[:, axis] = edges[at] + points[:, axis] * np.diff(edges)[at]
    boxes = _tiles_at(points[:, 1:], shape, SAMPLE_PIXELS // TILES)
    sample = mosaic(
        [{name: array.read(box) for name, array in staged.arrays.items()} for box in boxes], len(shape)
    )
    pixels = sample["image"] = sample["image"].astype(np.float32)
    pixels.reshape(len(pixels), -1)[:, [0, 1, -2, -1]] = np.repeat(extremes, 2)  # lone ones would not count
    return sample


def least_leaves(finder: Finder, tiles: Sequence[Parts], shape: tuple[int, ...], min_depth: float) -> float:
    """An estimate of the number of leaves, less twice its standard error so that chance refuses nothing."""
    densities = [_leaves_a_pixel(finder, tile, min_depth) for tile in tiles]
    return math.prod(shape) * max(np.mean(densities) - 2 * np.std(densities) / math.sqrt(len(tiles)), 0.0)


def _leaves_a_pixel(finder: Finder, tile: Parts, min_depth: float) -> float:
    if "leaves" in tile:
        leaves, count = tile["leaves"], len(np.unique(tile["leaves"]))
    else:
        found = finder.contours(tile)
        relief = masked(found.strength if found.relief is None else found.relief, found.mask)
        if not np.isfinite(relief).any() or np.isinf(relief).any():  # the whole image's check names the fault
            return 0.0
        if min_depth:
            relief = fill_shallow(relief - np.nanmin(relief), min_depth)
        leaves, count = watershed(relief)
    # A leaf that reaches the first face along any axis counts for the tile before.
    faces = [leaves.take(0, axis).ravel() for axis, side in enumerate(leaves.shape) if side > 1]
    return (count - np.count_nonzero(np.unique(np.concatenate([[0], *faces])))) / leaves.size
