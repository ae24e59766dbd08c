"""From an image layer and the choices of the user to the source that the pipeline takes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Layer

from ...api.result import as_result
from ...editing.settings import Settings
from ...editing.source import Source
from ...image.axes import CHANNELS, SPACE, Axes, label_letters
from ...image.geometry import Geometry, unit_symbol, world_matrix
from ...measure.result import Result
from . import images
from .geometry import Transforms, finest, geometry_of, levels_of, of_axes, on_grid, resampled

READ_WHOLE = 2**26  # pixels; a lazy layer no larger than this is simply loaded


def default_level(layer: Layer) -> int:
    """The finest level that is quick to segment."""
    sizes = [math.prod(level.shape[: layer.ndim]) for level in levels_of(layer)]
    return next((index for index, size in enumerate(sizes) if size <= READ_WHOLE), len(sizes) - 1)


def usable_layer(viewer: Any, layer: Image, letters: str) -> Image:
    """The layer, or a corrected copy in its place if it was misread or results could not lie on it."""
    if file := images.misread(layer):
        copies = images.layers_of_file(file)
        if len(copies) == 1:
            copies[0].name = f"{layer.name} as in the file"
    else:
        axes = Axes.of(images.image_levels(layer)[0].shape, letters)
        if images.label_axes(layer, axes) == list(range(layer.ndim - len(axes.label_letters), layer.ndim)):
            return layer
        if layer.multiscale:
            raise ValueError("A multiscale layer needs its channel axis first. Split it into layers.")
        source = layer_source(layer, Settings(axes=letters))
        geometry = source.geometry
        if (spacing := geometry.spacing(letters)) and set(geometry.layer["scale"]) == {1}:  # the file's
            sizes = iter(spacing)
            scale = [next(sizes) if letter in SPACE else 1.0 for letter in axes.label_letters]
            source = replace(source, geometry=replace(geometry, layer=geometry.layer | {"scale": scale}))
        copies = images.layers_of_source(replace(source, name=layer.name))
    layer.visible = False
    for copy in copies:
        viewer.add_layer(copy)
    return copies[0]


def layer_geometry(layer: Layer, letters: str) -> Geometry:
    """Of the finest level: what the layer's transforms say, and what its file says where they do not."""
    axes = Axes.of(images.image_levels(layer)[0].shape, letters)
    transforms = geometry_of(layer, images.label_axes(layer, axes))
    own = Geometry.of_layer(axes.label_letters, transforms)
    origin, file = images.origin_of(layer), images.described_by(layer)
    known = origin.geometry if origin else file.geometry if file else Geometry()
    is_typed = layer.metadata.get(images.TYPED_KEY, False)
    is_renamed = not own.sizes.keys() <= {*known.sizes, "Z"}
    if origin and not (is_typed or is_renamed) and _is_as_made(origin.transforms, transforms):
        return replace(known, layer=transforms)
    is_the_files = not own.unit and math.isclose(own.sizes.get("X", 0), known.sizes.get("X", 0), rel_tol=1e-3)
    lacking = "" if "T" in own.sizes else "T"  # the axes whose sizes come from the file
    if not is_typed and (is_the_files or "X" not in own.sizes):
        lacking += SPACE
    return replace(
        known,
        sizes={letter: size for letter, size in known.sizes.items() if letter in lacking} | own.sizes,
        units={letter: unit for letter, unit in known.units.items() if letter in lacking} | own.units,
        origin=own.origin if own.origin or own.sizes else known.origin,
        layer=transforms,
    )


def _is_as_made(made: Transforms, now: Transforms) -> bool:
    ndim = len(now["scale"])
    return (
        len(made["scale"]) == ndim
        and np.allclose(world_matrix(made, ndim), world_matrix(now, ndim), atol=0)
        and list(map(unit_symbol, made.get("units", [None] * ndim))) == list(map(unit_symbol, now["units"]))
    )


def layer_source(
    layer: Layer,
    settings: Settings,
    level: int = 0,
    crop: bool = False,
    mask_layer: Layer | None = None,
    labels: Sequence[Layer] = (),
) -> Source:
    """Read from layers on the main thread, so that a worker touches none."""
    levels = images.image_levels(layer)
    full, data = Axes.of(levels[0].shape, settings.axes), levels[level]
    axes = Axes.of(data.shape, full.letters, settings.slices)
    whole, spacing = layer_geometry(layer, axes.letters), settings.spacing
    # Loaded settings give a voxel size to a layer that has none.
    if "X" not in whole.sizes and spacing and len(spacing) <= sum(letter in SPACE for letter in axes.letters):
        whole = replace(whole.given(axes.letters, spacing, settings.unit), layer=whole.layer)
    factors, corner = np.divide(full.label_shape, axes.label_shape), np.zeros(len(axes.label_shape), int)
    if crop:
        window = _visible_window(layer, levels_of(layer)[level].shape)
        spans = {
            axes.label_letters[at]: window[axis] for at, axis in enumerate(images.label_axes(layer, axes))
        }
        corner = np.array([span.start for span in spans.values()])
        data = data[*(spans.get(letter, slice(None)) for letter in axes.letters)]
    part = replace(axes, shape=tuple(data.shape))
    geometry = whole if part.shape == full.shape else _part(whole, full, corner * factors, factors)

    def placed(other: Layer, may_be_one_frame: bool = False) -> Any:
        stored, made = levels_of(other)[0], images.origin_of(other)
        if made and (turned := made.geometry.turned(stored, whole)) is not stored:
            return turned[..., *map(slice, corner[-3:], (corner + part.label_shape)[-3:], strict=True)]
        grids = [(geometry.layer, part.label_shape), (whole.layer, full.label_shape)]
        if may_be_one_frame and other.ndim == len(part.space):
            kept = [axis for axis, letter in enumerate(part.label_letters) if letter in part.space]
            grids = [(of_axes(where, kept), tuple(shape[axis] for axis in kept)) for where, shape in grids]
        return on_grid(other, *grids[0], whole=grids[1])

    path, origin = images.path_of(layer), images.origin_of(layer)
    return Source(
        f"{layer.name} crop" if crop else layer.name,
        replace(settings, axes=axes.letters, spacing=geometry.spacing(axes.letters)),
        geometry,
        data,
        path.name if path else None,
        tuple(corner.tolist()) if part.shape != axes.shape else None,
        None if mask_layer is None else placed(mask_layer, may_be_one_frame=True),
        str(path) if path and not geometry.full_shape else None,
        origin.scene if origin else None,
        images.known_channels(layer, axes),
        tuple(map(placed, labels)),
    )


def _part(whole: Geometry, full: Axes, start: Any, factors: Any) -> Geometry:
    geometry = whole.part(full.label_letters, full.label_shape, start, factors)
    return replace(geometry, layer=resampled(whole.layer, start + (factors - 1) / 2, factors))


def moved_with(source: Source, layer: Layer) -> Source:
    """The source after its layer's transforms have changed, as when a voxel size is typed in."""
    letters = "".join(letter for letter in source.settings.axes or "" if letter not in CHANNELS)
    if not letters or len(letters) > layer.ndim:
        return source
    # Channels come first in a layer that results lie on, whatever their place in the source.
    shape, stack = images.image_levels(layer)[0].shape, images.stack_of(layer)
    samples = "S" if images.is_rgb(layer) else ""
    leading = CHANNELS[: len(shape) - len(letters) - len(samples)]
    full = Axes.of(shape, images.in_stack(stack, letters) if stack else leading + letters + samples)
    geometry = layer_geometry(layer, full.letters)
    if source.image is not None and source.axes.label_shape != full.label_shape:
        offset, step, _ = map(np.array, source.geometry.in_file(letters, full.label_shape))
        own_offset, own_step, _ = geometry.in_file(letters, full.label_shape)
        geometry = _part(geometry, full, (offset - own_offset) / own_step, step / own_step)
    before = source.geometry
    if before.layer and not geometry.sizes and not Geometry.of_layer(letters, before.layer).sizes:
        geometry = replace(geometry, sizes=before.sizes, units=before.units)  # those of loaded settings
    return replace(source, geometry=geometry)


def _visible_window(layer: Layer, shape: tuple[int, ...]) -> list[slice]:
    """The part on the canvas, along the axes on screen; all of the others."""
    window, shown = [slice(0, side) for side in shape], levels_of(layer)[layer.data_level].shape
    for axis, (first, last) in enumerate(layer.corner_pixels.T):
        if last > first:
            start, stop = first * shape[axis], (last + 1) * shape[axis]
            window[axis] = slice(start // shown[axis], -(-stop // shown[axis]))
    return window


def layer_result(layer: Layer, axes: Axes | None = None) -> Result:
    """Of any labels layer. Where it names no axes, the last three are space."""
    letters = images.named_axes(layer) or label_letters(layer.ndim, range(max(layer.ndim - 3, 0)))
    letters = axes.letters if axes else letters.replace("C", "Q")
    geometry = layer_geometry(layer, letters)
    return as_result(finest(layer), axes=letters, slices=bool(axes and axes.slices), geometry=geometry)
