"""What our reader finds in the file of a layer that another reader opened."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari.layers import Layer

from ...core.arrays import Array
from ...io.read.image_file import ImageFile
from ...io.read.images import read_header, read_image
from ...io.read.kinds import FORMATS, suffix_of
from .image_layers import origin_of
from .layer_data import finest

_files: WeakKeyDictionary[Layer, ImageFile | None] = WeakKeyDictionary()


def _path(layer: Layer) -> Path | None:
    path = Path(layer.source.path) if layer.source.path and origin_of(layer) is None else None
    return path if path and suffix_of(path) in FORMATS and path.exists() else None


def described_by(layer: Layer) -> ImageFile | None:
    """The file's axes, voxel size and channels, if the layer has its shape. No pixel is decoded."""
    if layer not in _files:
        _files[layer] = None
        if (path := _path(layer)) and FORMATS[suffix_of(path)] not in ("pictures", "npy"):
            with suppress(ValueError, OSError):
                if _sides(read_header(path).shape) == _sides(finest(layer).shape):
                    _files[layer] = read_image(path, lazy=True)
    file = _files[layer]
    return file if file and _sides(file.data.shape) == _sides(finest(layer).shape) else None


def _sides(shape: tuple[int, ...]) -> list[int]:
    """Readers differ in the axes of length 1 that they keep."""
    return [side for side in shape if side > 1]


def misread(layer: Layer) -> ImageFile | None:
    """The file as it should be, if napari's own reader left it turned, cut to 8 bits or short of planes."""
    path, shown = _path(layer), finest(layer)
    if path is None or layer.source.reader_plugin != "napari" or not isinstance(shown, np.ndarray):
        return None
    header = read_header(path)
    if (header.shape, header.stored_as) == (shown.shape, shown.dtype.name):
        return None
    try:
        file = read_image(path)
    except ValueError as error:
        raise ValueError(f"{error} To segment the layer as it is, duplicate it.") from error
    is_as_opened = not _same(file.data, shown) and _same(_as_napari_reads(path), shown)
    return file if is_as_opened else None  # the user's own changes are left alone


def _same(one: Any, other: Array) -> bool:
    return np.shape(one) == other.shape and np.array_equal(np.asarray(one), other, equal_nan=True)


def _as_napari_reads(path: Path) -> Any:
    from napari.plugins.io import read_data_with_plugins

    with suppress(Exception):  # whatever its reader raises, the layer did not come from this file
        return np.asarray(read_data_with_plugins([str(path)], plugin="napari")[0][0][0])
    return None
