"""Image layers on which results can lie."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from ...image.axes import CHANNELS, Axes
from ...io.read.image_file import MICROMETRES, ImageFile, physical_geometry
from .geometry import Geometry

AXES_KEY, PATH_KEY, FILE_SCALE_KEY = "axes", "path", "scale in file"  # in a layer's metadata


def image_layer_for(data: Any, letters: str, geometry: Geometry, name: str) -> Image:
    """An image whose labels have this geometry.

    napari lines layers up by their last axes, so channels other than RGB must come first.
    """
    rgb = Axes.of(data.shape, letters).colour
    order = sorted(range(len(letters)), key=lambda axis: (letters[axis] in CHANNELS) == rgb)
    ordered = "".join(letters[axis] for axis in order)
    extra = 0 if rgb else sum(letter in CHANNELS for letter in letters)
    data = data if ordered == letters else data.transpose(order)
    return Image(
        data,
        rgb=rgb,
        name=name,
        metadata={AXES_KEY: ordered},
        **_with_leading_axes(geometry, ordered[:extra]),
    )


def _with_leading_axes(geometry: Geometry, letters: str) -> Geometry:
    """napari pads a rotation, shear or affine itself."""
    if not letters:
        return geometry
    fillers: dict[str, list[Any]] = {
        "scale": [1] * len(letters),
        "translate": [0] * len(letters),
        "units": ["pixel"] * len(letters),
        "axis_labels": list(letters),
    }
    kept = {key: value for key, value in geometry.items() if key != "shear" or np.any(value)}
    return kept | {key: [*filler, *geometry[key]] for key, filler in fillers.items() if key in geometry}


def path_of(layer: Image) -> Path | None:
    """The image's own file. Saved work that holds a copy of the image is not that."""
    path = layer.metadata.get(PATH_KEY) or layer.source.path
    return Path(path) if path and Path(path).suffix.lower() != ".ucm" else None


def note_file(layer: Image, path: Path) -> None:
    # Not `|=`: napari empties the old dictionary before it takes the new one.
    layer.metadata.update({PATH_KEY: str(path), FILE_SCALE_KEY: list(layer.scale)})


def layer_of_file(file: ImageFile, path: Path) -> Image:
    """With the file's axes and voxel size, where it has them."""
    if file.axes is None:
        rgb = file.data.ndim > 2 and file.data.shape[-1] in (3, 4)
        spacing = file.spacing and (1,) * (file.data.ndim - rgb - len(file.spacing)) + file.spacing
        unit = file.unit if spacing and file.unit in MICROMETRES else None
        layer = Image(file.data, name=path.stem, rgb=rgb, scale=spacing, units=unit)
    else:
        letters = Axes.of(file.data.shape, file.axes).label_letters
        layer = image_layer_for(
            file.data, file.axes, physical_geometry(letters, file.spacing, file.unit, file.origin), path.stem
        )
    note_file(layer, path)
    return layer
