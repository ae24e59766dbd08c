"""A mask, seeds or truth layer on the pixels of another layer, taken from where it lies in the world."""

import itertools
import math
from typing import Any

import numpy as np
from napari.layers import Layer

from ...core.arrays import Array
from ...core.grid import Box
from ...core.lazy import READ_PIXELS, grouped
from ...image.geometry import converted, unit_symbol, world_matrix
from .geometry import Transforms, geometry_of
from .layer_data import levels_of

MOST_AT_ONCE = 2**26  # pixels; more are resampled lazily
NEAR = 1e-3  # of a pixel


def on_grid(
    layer: Layer,
    transforms: Transforms,
    shape: tuple[int, ...],
    whole: tuple[Transforms, tuple[int, ...]] | None = None,
    channels: bool = False,
) -> Any:
    """The layer's values at the pixels of a grid: the nearest, or 0 where the layer does not reach.

    A layer that was never placed, and has the shape of a calibrated grid, belongs on it pixel for pixel. So
    it does on `whole`, the grid of which this one is a crop or a level. With `channels`, further leading
    axes and RGB samples are kept.
    """
    levels, ndim, shape = levels_of(layer), len(shape), tuple(shape)
    own = [tuple(level.shape[: layer.ndim][-ndim:]) for level in levels]
    problem = f"The layer {layer.name} has shape {levels[0].shape}, but the image has shape {shape}"
    if layer.ndim < ndim or (levels[0].ndim > ndim and not channels):
        raise ValueError(f"{problem}.")
    placed = geometry_of(layer, range(layer.ndim - ndim, layer.ndim))
    if _is_unplaced(placed, ndim):
        home, home_shape = whole or (transforms, shape)
        if shape in own and _is_calibrated(transforms, ndim) and (shape != home_shape or whole is None):
            return levels[own.index(shape)]
        if own[0] == home_shape and _is_calibrated(home, ndim):
            placed = home
        elif _has_units(home) or (whole and own[0] != home_shape and _is_unplaced(home, ndim)):
            raise ValueError(f"{problem}. Give it the scale and the position at which it lies on the image.")
    to_layer = np.linalg.solve(_in_units_of(placed, transforms, ndim), world_matrix(transforms, ndim))
    if np.allclose(to_layer, np.eye(ndim + 1)) and np.less(own[0], shape).any():
        raise ValueError(f"{problem}.")
    to_levels = [_to_level(own[0], sides) @ to_layer for sides in own]
    level = int(np.argmin([abs(np.linalg.slogdet(matrix)[1]) for matrix in to_levels]))
    low, high = _reach(to_levels[level], tuple(slice(0, side) for side in shape))
    if (high <= 0).any() or (low >= own[level]).any():
        raise ValueError(f"{problem}, and they do not overlap in the viewer.")
    return _resampled(levels[level], to_levels[level], shape, layer.ndim - ndim)


def _has_units(transforms: Transforms) -> bool:
    return any(map(unit_symbol, transforms.get("units", ())))


def _is_calibrated(transforms: Transforms, ndim: int) -> bool:
    return _has_units(transforms) or not np.allclose(world_matrix(transforms, ndim)[:-1, :-1], np.eye(ndim))


def _is_unplaced(transforms: Transforms, ndim: int) -> bool:
    return not (_is_calibrated(transforms, ndim) or world_matrix(transforms, ndim)[:-1, -1].any())


def _in_units_of(placed: Transforms, other: Transforms, ndim: int) -> Array:
    pairs = zip(*(one.get("units", [None] * ndim) for one in (placed, other)), strict=True)
    factors = [converted(1, unit_symbol(own), unit_symbol(wanted)) for own, wanted in pairs]
    return np.diag([*factors, 1]) @ world_matrix(placed, ndim)


def _to_level(full: tuple[int, ...], sides: tuple[int, ...]) -> Array:
    matrix = np.diag([*np.divide(sides, full), 1])
    matrix[:-1, -1] = (matrix.diagonal()[:-1] - 1) / 2
    return matrix


def _reach(matrix: Array, box: Box) -> tuple[Array, Array]:
    """The first pixel of the layer that a box of the grid takes, and the one after the last."""
    corners = np.array(list(itertools.product(*((side.start, side.stop - 1) for side in box), [1])))
    places = (corners @ matrix.T)[:, :-1] + 0.5
    return np.floor(places.min(axis=0)).astype(int), np.floor(places.max(axis=0)).astype(int) + 1


def _resampled(data: Any, to_data: Array, shape: tuple[int, ...], leading: int) -> Any:
    from scipy import ndimage

    space = slice(leading, leading + len(shape))
    before, sides, after = data.shape[:leading], data.shape[space], data.shape[space.stop :]
    everything = tuple(slice(0, side) for side in shape)
    low, high = _reach(to_data, everything)
    is_shift = np.abs((to_data[:-1, :-1] - np.eye(len(shape))) * shape).max() < NEAR
    if is_shift and (low >= 0).all() and (high <= sides).all():
        return (
            data if tuple(sides) == shape else data[*[slice(None)] * leading, *map(slice, low, low + shape)]
        )

    def block(box: Box) -> Array:
        first, last = (np.clip(bound, 0, sides) for bound in _reach(to_data, box))
        out = np.zeros((*before, *(side.stop - side.start for side in box), *after), data.dtype)
        if (first >= last).any():
            return out
        values = np.asarray(data[*[slice(None)] * leading, *map(slice, first, last)])
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        shift = to_data[:-1] @ [*(side.start for side in box), 1] - first
        for one, other in itertools.product(np.ndindex(before), np.ndindex(after)):
            out[*one, ..., *other] = ndimage.affine_transform(
                values[*one, ..., *other],
                to_data[:-1, :-1],
                shift,
                out.shape[space],
                order=0,
                mode="grid-constant",
            )
        return out

    if math.prod(shape) <= MOST_AT_ONCE:
        return block(everything)
    import dask.array

    def lazy_block(block_info: Any) -> Array:
        return block(tuple(slice(*ends) for ends in block_info[None]["array-location"][space]))

    chunks = (*before, *grouped((1,) * len(shape), shape, READ_PIXELS), *after)
    chunks = dask.array.core.normalize_chunks(chunks, (*before, *shape, *after))
    return dask.array.map_blocks(lazy_block, chunks=chunks, dtype=data.dtype, meta=np.empty((), data.dtype))
