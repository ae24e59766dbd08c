"""Where a layer lies in the world, its arrays, and its values on the pixels of another layer."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels, Layer
from napari.utils.transforms import CompositeAffine

from ...core.arrays import Array
from ...core.grid import Box
from ...core.lazy import READ_PIXELS, grouped
from ...image.axes import Frame, FrameLayout
from ...image.geometry import converted, unit_symbol, world_matrix
from ...metrics.looks import is_speckled, labels_or_contours, middle_plane

TRUTH_OF = "truth of"  # in a layer's metadata: the name of the image, which groups its people


def levels_of(layer: Layer) -> list[Any]:
    return list(layer.data) if getattr(layer, "multiscale", False) else [layer.data]


def finest(layer: Layer) -> Any:
    """`np.asarray` of a multiscale layer gives the coarsest level."""
    return levels_of(layer)[0]


def level_like(layer: Layer, *shapes: tuple[int, ...]) -> Any:
    """The level that has one of these shapes; failing that, the finest."""
    return next((level for level in levels_of(layer) if tuple(level.shape) in shapes), finest(layer))


def _middle_plane(layer: Layer) -> Array:
    level = levels_of(layer)[-1]
    return middle_plane(level[..., 1] if getattr(layer, "rgb", False) else level)


def looks_like_labels(layer: Layer) -> bool:
    """Whatever its kind: napari opens 32-bit images as labels, and 16-bit labels as images."""
    kind = labels_or_contours(_middle_plane(layer))
    return kind == "labels" or (isinstance(layer, Labels) and not is_speckled(_middle_plane(layer)))


def require_labels(layer: Layer) -> Layer:
    """A labels layer is taken at its word."""
    if not isinstance(layer, Labels) and is_speckled(_middle_plane(layer)):
        raise ValueError(f"The layer {layer.name} holds intensities, not labels.")
    return layer


def edit_events(layer: Layer) -> list[Any]:
    """Undo fires only `set_data`, as does every new slice. Only an array in memory is cheap to check."""
    names = ["data", "paint", "set_data"] if type(finest(layer)) is np.ndarray else ["data", "paint"]
    names = names if isinstance(layer, Labels) else ["data"]
    return [getattr(layer.events, name) for name in names]


Transforms = dict[str, Any]  # keyword arguments of a layer
PLACEMENT = "scale", "translate", "rotate", "shear"


def unwrapped(proxy: Any) -> Any:
    """napari hands plugins a proxy of the viewer, whose layers are proxies too and fail `is`."""
    return getattr(proxy, "__wrapped__", proxy)


def geometry_of(layer: Layer, axes: Sequence[int] | None = None) -> Transforms:
    """Of all the layer's axes, or of some of them in the order given."""
    transforms = {name: getattr(layer, name) for name in (*PLACEMENT, "axis_labels")}
    transforms |= {"affine": layer.affine.affine_matrix, "units": list(map(str, layer.units))}
    return of_axes(transforms, range(layer.ndim) if axes is None else axes)


def of_axes(transforms: Transforms, axes: Sequence[int]) -> Transforms:
    """All of a layer's transforms, for some of its axes."""
    kept, ndim = list(axes), len(transforms["scale"])
    shear = np.array(transforms["shear"])
    if shear.ndim == 1:
        shear = np.eye(ndim)
        shear[np.triu_indices(ndim, 1)] = transforms["shear"]
    shear, homogeneous = shear[np.ix_(kept, kept)], [*kept, ndim]
    return {
        "scale": np.asarray(transforms["scale"], float)[kept].tolist(),
        "translate": np.asarray(transforms["translate"], float)[kept].tolist(),
        "rotate": np.asarray(transforms["rotate"])[np.ix_(kept, kept)].tolist(),
        "shear": (shear if np.tril(shear, -1).any() else shear[np.triu_indices(len(kept), 1)]).tolist(),
        "affine": np.asarray(transforms["affine"])[np.ix_(homogeneous, homogeneous)].tolist(),
        "units": [transforms["units"][axis] for axis in kept],
        "axis_labels": [transforms["axis_labels"][axis] for axis in kept],
    }


def transform_events(layer: Layer) -> list[Any]:
    return [getattr(layer.events, name) for name in (*PLACEMENT, "affine", "units")]


def place(layer: Layer, geometry: Transforms) -> None:
    """Each change makes napari slice every layer again, so what is already right is left alone."""
    now = geometry_of(layer)
    if list(map(unit_symbol, now["units"])) == list(map(unit_symbol, geometry.get("units", ()))):
        now["units"] = list(geometry["units"])  # the same, however they are spelled
    for name, value in geometry.items():
        if now[name] != list(value):
            setattr(layer, name, value)


def resampled(geometry: Transforms, corner: Any, factors: Any = 1) -> Transforms:
    """For an array that starts at `corner` of the old one, and whose pixels are `factors` larger."""
    placed = CompositeAffine(**{key: geometry[key] for key in PLACEMENT if key in geometry}, ndim=len(corner))
    translate = np.asarray(placed(corner), float).tolist()
    return geometry | {"translate": translate, "scale": (placed.scale * factors).tolist()}


MOST_AT_ONCE = 2**26  # pixels; more are resampled lazily
SHARE_OF_CANVAS = 0.3  # that a region fills when the camera goes to it
MOST_ZOOM = 8  # screen pixels to one of the image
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
    if getattr(layer, "rgb", False) and not channels:  # each colour is a label, and black is 0
        levels = [sum(level[..., at].astype(np.uint32) << 8 * at for at in range(3)) for level in levels]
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

    nearest = partial(ndimage.affine_transform, order=0, mode="grid-constant")
    space, whole_axes = slice(leading, leading + len(shape)), [slice(None)] * leading
    before, sides, after = data.shape[:leading], data.shape[space], data.shape[space.stop :]
    everything = tuple(slice(0, side) for side in shape)
    low, high = _reach(to_data, everything)
    is_shift = np.abs((to_data[:-1, :-1] - np.eye(len(shape))) * shape).max() < NEAR
    if is_shift and (low >= 0).all() and (high <= sides).all():
        return (
            data if tuple(sides) == shape else data[*whole_axes, *map(slice, low, low + shape, strict=True)]
        )

    def block(box: Box) -> Array:
        first, last = (np.clip(bound, 0, sides) for bound in _reach(to_data, box))
        out = np.zeros((*before, *(side.stop - side.start for side in box), *after), data.dtype)
        if (first >= last).any():
            return out
        values = np.asarray(data[*whole_axes, *map(slice, first, last, strict=True)])
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        shift = to_data[:-1] @ [*(side.start for side in box), 1] - first
        for one, other in itertools.product(np.ndindex(before), np.ndindex(after)):
            source, target = values[*one, ..., *other], out[*one, ..., *other]
            target[...] = nearest(source, to_data[:-1, :-1], shift, target.shape)
        return out

    if math.prod(shape) <= MOST_AT_ONCE:
        return block(everything)
    import dask.array

    def lazy_block(block_info: Any) -> Array:
        return block(tuple(slice(*ends) for ends in block_info[None]["array-location"][space]))

    chunks = (*before, *grouped((1,) * len(shape), shape, READ_PIXELS), *after)
    chunks = dask.array.core.normalize_chunks(chunks, (*before, *shape, *after))
    return dask.array.map_blocks(lazy_block, chunks=chunks, dtype=data.dtype, meta=np.empty((), data.dtype))


def frame_in_view(viewer: Any, layer: Any, layout: FrameLayout) -> Frame:
    """The frame of labels whose axes are the last ones of this layer."""
    point = layer.world_to_data((0,) * layer.ndim + tuple(viewer.dims.point))[-len(layout.shape) :]
    return tuple(int(np.clip(round(point[axis]), 0, layout.shape[axis] - 1)) for axis in layout.frame_axes)


@contextmanager
def keeping_in_view(viewer: Any, layer: Layer) -> Iterator[None]:
    """The same slice and part of a layer stay on the canvas, however the block scales it."""
    dims, camera, shown = viewer.dims, viewer.scene.camera, list(viewer.dims.displayed)
    points, across = np.array([dims.point] * 2, float), max(shown[-1] - dims.ndim, -layer.ndim)
    points[1, shown] = camera.center[-len(shown) :]
    pixels, zoom = list(map(layer.world_to_data, points)), camera.zoom * layer.extent.step[across]
    yield
    points[:, -layer.ndim :] = list(map(layer.data_to_world, pixels))
    dims.point, camera.center = tuple(points[0]), tuple(points[1, shown])
    camera.zoom = zoom / layer.extent.step[across]
    dims.events.point(value=dims.point)  # napari slices in the old units until it hears of a move
    for each in viewer.layers:
        each.refresh(extent=False)


def look_at(
    viewer: Any, layer: Any, layout: FrameLayout, first: Any, last: Any, pixel: Any = None, zoom: bool = True
) -> None:
    """Centre the canvas on a box of the frame in view, and go to its middle slice or to that of a pixel."""
    space = [axis for axis in range(layer.ndim) if axis not in layout.frame_axes]
    point, world = np.zeros(layer.ndim), np.array(viewer.dims.point, float)
    point[space] = np.add(first, last) // 2 if pixel is None else pixel
    point[list(layout.frame_axes)] = frame_in_view(viewer, layer, layout)
    world[-layer.ndim :] = layer.data_to_world(point)
    viewer.dims.point, viewer.scene.camera.center = tuple(world), tuple(world[list(viewer.dims.displayed)])
    if zoom:
        scale = np.abs(layer.scale[space])[-2:]
        reach = (scale * (np.subtract(last, first)[-2:] + 1)).max()
        filling = SHARE_OF_CANVAS * min(viewer.canvas.size) / reach
        viewer.scene.camera.zoom = min(filling, MOST_ZOOM / scale.min())
