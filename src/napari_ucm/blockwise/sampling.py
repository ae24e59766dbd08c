"""Learn about a large image from tiles spread over it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..hierarchy.arrays import Array, value_range
from ..hierarchy.construct import masked
from ..hierarchy.grid import Box, Grid
from ..hierarchy.lazy import grouped
from ..hierarchy.shallow import fill_shallow
from ..hierarchy.watershed import watershed
from .finders import Finder, Parts
from .staging import Staged

TILES = 16
TRIAL_PIXELS = 1 << 18  # of a tile read before the work starts
SAMPLE_PIXELS = 1 << 24  # a detector adapts to the whole image up to this size, and else to a mosaic of it


def spread_tiles(shape: Sequence[int], pixels: int) -> list[Box]:
    """Up to `TILES` different boxes of one shape, evenly spread along every axis."""
    sides = grouped((1,) * len(shape), shape, pixels)
    grid = Grid.regular([length - length % side for length, side in zip(shape, sides, strict=True)], sides)
    if len(grid) <= TILES:
        return [grid.box(index) for index in grid]
    # A rank-1 lattice: each tile has a sixteenth of every axis to itself.
    places = (np.arange(TILES)[:, None] * (1, 7, 3)[: len(shape)] % TILES + 0.5) / TILES
    return [grid.box(index) for index in sorted({*map(tuple, (places * grid.counts).astype(int).tolist())})]


def trial_tiles(arrays: dict[str, Any], shape: Sequence[int]) -> list[Parts]:
    import dask

    boxes = spread_tiles(shape, TRIAL_PIXELS)
    return dask.compute([{name: array[..., *box] for name, array in arrays.items()} for box in boxes])[0]


def mosaic(tiles: Sequence[Parts], ndim: int) -> dict[str, Array]:
    return {name: np.concatenate([tile[name] for tile in tiles], axis=-ndim) for name in tiles[0]}


def image_sample(staged: Staged, shape: tuple[int, ...]) -> Parts:
    """The whole image if it is small. A mosaic is given the image's least and greatest value."""
    extremes = value_range(staged.extremes["image"], "image")
    whole = math.prod(shape) <= SAMPLE_PIXELS
    boxes = (
        [tuple(slice(0, side) for side in shape)] if whole else spread_tiles(shape, SAMPLE_PIXELS // TILES)
    )
    tiles = [{name: array.read(box) for name, array in staged.arrays.items()} for box in boxes]
    sample = mosaic(tiles, len(shape))
    if not whole:
        pixels = sample["image"] = sample["image"].astype(np.float32)
        pixels.reshape(len(pixels), -1)[:, [0, -1]] = extremes
    return sample


def least_leaves(finder: Finder, tiles: Sequence[Parts], shape: tuple[int, ...], min_depth: float) -> float:
    """An estimate of the number of leaves, less twice its standard error so that chance refuses nothing."""
    densities = [_leaves_a_pixel(finder, tile, min_depth) for tile in tiles]
    return math.prod(shape) * max(np.mean(densities) - 2 * np.std(densities) / math.sqrt(len(tiles)), 0.0)


def _leaves_a_pixel(finder: Finder, tile: Parts, min_depth: float) -> float:
    if "leaves" in tile:
        leaves = tile["leaves"]
    else:
        found = finder.contours(tile)
        relief = masked(found.strength if found.relief is None else found.relief, found.mask)
        if not np.isfinite(relief).any() or np.isinf(relief).any():  # the whole image's check names the fault
            return 0.0
        if min_depth:
            relief = fill_shallow(relief - np.nanmin(relief), min_depth)
        leaves = watershed(relief)[0]
    # A leaf that reaches the first face along any axis counts for the tile before.
    faces = [leaves.take(0, axis).ravel() for axis, side in enumerate(leaves.shape) if side > 1]
    return len(np.setdiff1d(leaves, np.concatenate([[0], *faces]))) / leaves.size
