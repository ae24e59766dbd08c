"""Label images as TIFF, PNG or OME-Zarr."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, as_labels, label_dtype
from ...core.atomic import PathLike, replacing
from ...core.lazy import is_lazy
from ...core.progress import Progress, silent
from ...image.axes import CHANNELS, SPACE, Axes
from ...image.geometry import Geometry


def write_labels(
    path: PathLike,
    labels: Any,
    axes: str | None = None,
    geometry: Geometry | None = None,
    progress: Progress = silent,
) -> None:
    """Write the format that the suffix names, without changing a label. `axes` may be the image's."""
    suffix, geometry = Path(path).suffix.lower(), geometry or Geometry()
    if suffix not in (".tif", ".tiff", ".png", ".zarr"):
        raise ValueError(f"Cannot write labels to {path}: use .tif, .png or .zarr.")
    if suffix == ".png" or not is_lazy(labels):
        labels = as_labels(labels, "labels")
        labels = labels if suffix == ".zarr" else _narrowed(labels)
    if axes is None and labels.ndim not in (2, 3):
        raise ValueError(f'Labels of shape {labels.shape} are not 2D or 3D. Name their axes, such as "TZYX".')
    named = "".join(letter for letter in (axes or SPACE[-labels.ndim :]).upper() if letter not in CHANNELS)
    letters = Axes.of(labels.shape, named).letters
    if suffix == ".zarr":
        from ..ome_zarr import write_ome_labels

        return write_ome_labels(Path(path), labels, letters, geometry, progress)
    with replacing(path) as partial:
        if suffix == ".png":
            return _write_png(partial, labels)
        from .tiff import write_tiff

        return write_tiff(partial, labels, letters, geometry)


def _narrowed(labels: Array) -> Array:
    if labels.size == 0:
        raise ValueError(f"The labels are empty: their shape is {labels.shape}.")
    if labels.dtype == np.uint16 or labels.min() < 0 or labels.max() >= 2**63:
        return labels
    largest = int(labels.max())
    return labels.astype(np.uint32 if 2**31 <= largest < 2**32 else label_dtype(largest), copy=False)


def _write_png(path: Path, labels: Array) -> None:
    import imagecodecs

    if labels.ndim != 2:
        raise ValueError(f"A PNG holds one plane, but the labels have shape {labels.shape}. Use .tif.")
    if labels.dtype != np.uint16:
        raise ValueError(
            f"A PNG holds labels from 0 to 65,535, but these run from {labels.min():,} to {labels.max():,}. "
            "Use .tif."
        )
    path.write_bytes(
        imagecodecs.png_encode(labels.astype(np.uint8) if labels.max() < 256 else labels, level=3)
    )
