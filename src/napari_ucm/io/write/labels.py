"""Label images as TIFF, PNG or OME-Zarr."""

from pathlib import Path
from typing import Any

from ...core.atomic import PathLike
from ...core.progress import Progress, silent
from ...image.geometry import Geometry
from ..read import images


def write_labels(
    path: PathLike,
    labels: Any,
    axes: str | None = None,
    geometry: Geometry | None = None,
    progress: Progress = silent,
) -> None:
    geometry = geometry or Geometry()
    spacing = geometry.spacing(axes or "ZYX"[-labels.ndim :])
    if Path(path).suffix.lower() == ".zarr":
        from ..ome_zarr import write_ome_labels

        return write_ome_labels(path, labels, axes, spacing, geometry.unit, progress, geometry.position)
    return images.write_labels(path, labels, axes, spacing, geometry.unit)
