"""From an image layer and the user's choices to what `segment` takes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels
from PIL import ExifTags
from PIL import Image as Pillow

from ...api.building import segment
from ...core.progress import Progress
from ...editing.annotations import Frame
from ...editing.series import Series
from ...editing.settings import Settings
from ...editing.source import Source
from ...hierarchy.tree import Hierarchy
from ...image.axes import CHANNELS, SPACE, Axes, label_letters, letters_for
from ...io.read.image_file import ImageFile
from ...io.read.images import read_image
from ..work.warm_up import warm_display
from .geometry import geometry_of, resampled
from .image_layers import AXES_KEY, PATH_KEY, image_layer_for, layer_of_file, path_of
from .layer_data import finest, level_like, levels_of

READ_WHOLE = 2**26  # pixels; a lazy layer no larger than this is simply loaded


def default_level(layer: Image) -> int:
    """The finest level that is quick to segment."""
    sizes = [math.prod(level.shape[: layer.ndim]) for level in levels_of(layer)]
    return next((index for index, size in enumerate(sizes) if size <= READ_WHOLE), len(sizes) - 1)


def _header(layer: Image) -> ImageFile | None:
    """napari's own TIFF reader drops the axes and the voxel size, so ask the file again."""
    path = layer.source.path
    if not path or not str(path).lower().endswith((".tif", ".tiff")):
        return None
    try:
        file = read_image(path, lazy=True)
    except (OSError, ValueError):
        return None
    return file if tuple(file.data.shape) == tuple(finest(layer).shape) else None


def named_axes(layer: Image) -> str | None:
    """The axes that the layer or its file names, if any."""
    shape = finest(layer).shape
    labels = letters_for(layer.axis_labels)
    header = _header(layer)
    for letters in (labels + "S" * layer.rgb, layer.metadata.get(AXES_KEY), header and header.axes):
        try:
            if isinstance(letters, str) and (
                Axes.of(shape, letters).letters[-1] in CHANNELS or not layer.rgb
            ):
                return letters.upper()
        except ValueError:
            continue
    return None


def assumed_axes(layer: Image, oriented: bool = False) -> str | None:
    """For a layer that names none: all axes are space, but for colour and the angles of an oriented map."""
    shape = finest(layer).shape
    if oriented and len(shape) == 3:
        return "YXC" if shape[-1] < shape[0] else "CYX"
    return label_letters(layer.ndim) + "S" * layer.rgb if layer.ndim <= 3 else None


def as_photographed(layer: Image) -> Image | None:
    """A corrected copy of a JPEG that napari's own reader left on its side, or took for RGBA."""
    path = layer.source.path
    if not path or not str(path).lower().endswith((".jpg", ".jpeg")) or not Path(path).is_file():
        return None
    with Pillow.open(path) as file:
        if file.mode != "CMYK" and file.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            return None
    copy = layer_of_file(read_image(path), Path(path))
    copy.name = f"{layer.name} as photographed"
    return copy


def with_channels_first(layer: Image, axes: str) -> Image | None:
    """A rearranged copy of the layer, if its results could not lie on it as it is."""
    letters = axes[: layer.ndim]
    kept = [axis for axis, letter in enumerate(letters) if letter not in CHANNELS]
    if kept == list(range(layer.ndim - len(kept), layer.ndim)):
        return None
    if layer.multiscale:
        raise ValueError("A multiscale layer needs its channel axis first. Split its channels into layers.")
    header = _header(layer)
    geometry = geometry_of(layer, kept)
    if header and header.spacing and set(layer.scale) == {1}:
        sizes = iter(header.spacing_for(axes) or ())
        geometry["scale"] = [next(sizes) if letters[axis] in SPACE else 1 for axis in kept]
    copy = image_layer_for(layer.data, axes, geometry, f"{layer.name} by channel")
    if path := path_of(layer):
        copy.metadata[PATH_KEY] = str(path)
    return copy


class LayerInput(NamedTuple):
    """Read from layers on the main thread, so that a worker touches none."""

    source: Source
    mask: Any

    @classmethod
    def of(
        cls, layer: Image, settings: Settings, level: int = 0, crop: bool = False, mask_layer: Any = None
    ) -> "LayerInput":
        full, data = finest(layer), levels_of(layer)[level]
        axes = Axes.of(data.shape, settings.axes, settings.slices)
        if layer.rgb and axes.letters[-1] not in CHANNELS:
            raise ValueError(
                f"The layer shows its last axis as colour, so the axes end in S or C, unlike {axes.letters}."
            )
        kept = [axis for axis, letter in enumerate(axes.letters) if letter not in CHANNELS]
        factors = np.array([full.shape[axis] / data.shape[axis] for axis in kept])
        mask = None if mask_layer is None else _mask_for(mask_layer, axes)
        corner = np.zeros(len(kept))
        if crop:
            window = _visible_window(layer, data.shape)
            data, corner = data[tuple(window)], np.array([window[axis].start for axis in kept])
            mask = (
                None if mask is None else mask[tuple(window[axis] for axis in kept[len(kept) - mask.ndim :])]
            )
        geometry = geometry_of(layer, kept)
        if crop or level:
            geometry = resampled(geometry, (corner + 0.5) * factors - 0.5, factors)
        spacing = tuple(
            abs(size)
            for size, letter in zip(geometry["scale"], axes.label_letters, strict=True)
            if letter in SPACE
        )
        if set(spacing) == {1} and (header := _header(layer)):
            spacing = header.spacing_for(axes.letters) or spacing
        path = path_of(layer)
        name = layer.name + " crop" * crop
        return cls(
            Source(
                name,
                replace(settings, axes=axes.letters, spacing=spacing),
                geometry,
                data,
                path.name if path else None,
                tuple(map(int, corner)) if data.shape != axes.shape else None,
            ),
            mask,
        )

    def build(self, frame: Frame | None, progress: Progress) -> Hierarchy | Series:
        """Segment, with one frame ready to be shown."""
        source, data = self.source, self.source.image
        axes = Axes.of(data.shape, source.settings.axes, source.settings.slices)
        if not isinstance(data, np.ndarray) and math.prod(data.shape) <= READ_WHOLE and not axes.frame_axes:
            progress("Reading", 0)
            source = replace(source, image=np.asarray(data))
        tree = segment(source.image, mask=self.mask, progress=progress, **source.settings.arguments())
        tree.source = source
        tree.annotations.threshold, tree.annotations.regions = (
            source.settings.threshold,
            source.settings.regions,
        )
        tree.annotations.appearance = axes.colour and source.settings.detector in PHOTO_DETECTORS
        series = Series.of(tree)
        series.get(frame or series.frames[0], progress)
        warm_display()
        return tree


PHOTO_DETECTORS = ("photo", "gradient", "canny", "mpb", "gpb")


def _mask_for(layer: Image | Labels, axes: Axes) -> Any:
    shapes = axes.label_shape, axes.frame_layout.space_shape
    if (shape := tuple((mask := level_like(layer, *shapes)).shape)) not in shapes:
        raise ValueError(f"The mask has shape {shape}, but the image has shape {axes.label_shape}.")
    return mask


def _visible_window(layer: Image, shape: tuple[int, ...]) -> list[slice]:
    """The part on the canvas, along the axes on screen; all of the others."""
    window, shown = [slice(0, side) for side in shape], levels_of(layer)[layer.data_level].shape
    for axis, (first, last) in enumerate(layer.corner_pixels.T):
        if last > first:
            window[axis] = slice(
                first * shape[axis] // shown[axis], -(-(last + 1) * shape[axis] // shown[axis])
            )
    return window
