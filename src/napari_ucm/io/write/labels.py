"""Label images as TIFF, PNG or OME-Zarr."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...core.arrays import Array, as_labels, label_dtype
from ...core.files import PathLike, replacing
from ...core.lazy import as_dask, is_lazy
from ...core.progress import Progress, silent
from ...image.axes import SPACE
from ...image.geometry import LENGTHS, TIMES, Geometry
from ..read.image_file import axes_of_labels

LARGEST_WHOLE_PLANE, TILE = 2**26, 512  # pixels; a larger plane of a lazy array is written in tiles


def write_tiff(path: Path, labels: Any, axes: str, geometry: Geometry) -> None:
    """As an ImageJ file where that holds the labels, else as OME-TIFF, else with tifffile's own header."""
    standard = axes in ("YX", "ZYX", "TYX", "TZYX") and 1 not in labels.shape
    big = labels.nbytes > 2**32 - 2**25
    tiled = not isinstance(labels, np.ndarray) and labels.shape[-2] * labels.shape[-1] > LARGEST_WHOLE_PLANE
    imagej = standard and labels.dtype in (np.uint8, np.uint16) and not (big or tiled)
    ome = standard and not imagej and labels.dtype.itemsize <= 4
    space = [letter for letter in axes if letter in SPACE]
    sizes = dict(zip(space, geometry.spacing(axes) or (), strict=False))
    sizes |= {"T": geometry.time_step} if geometry.time_step and "T" in axes else {}
    fields = (_ome_fields if ome else _imagej_fields)(sizes, geometry)
    if not axes.endswith("YX"):  # the tags are for a page's rows and columns, whichever axes those are
        fields = {name: value for name, value in fields.items() if name != "spacing"} | {"sizes": sizes}
    tifffile.imwrite(
        path,
        labels if isinstance(labels, np.ndarray) else _tiles(labels) if tiled else _planes(labels),
        tile=(TILE, TILE) if tiled else None,
        shape=labels.shape,
        dtype=labels.dtype,
        photometric="minisblack",
        imagej=imagej,
        ome=ome,
        bigtiff=big,
        metadata={"axes": axes} | fields,
        resolution=(1 / sizes.get(axes[-1], 1), 1 / sizes.get(axes[-2], 1)) if "X" in sizes else None,
        resolutionunit=tifffile.RESUNIT.NONE,
        compression="zlib",
        compressionargs={"level": 1},
    )


def _ome_fields(sizes: dict[str, float], geometry: Geometry) -> dict[str, Any]:
    """OME allows only the units that it lists."""
    unit = {"inch": "in"}.get(geometry.unit, geometry.unit) if geometry.unit in LENGTHS else "pixel"
    fields: dict[str, Any] = {}
    for axis in sizes.keys() & set(SPACE):
        fields |= {f"PhysicalSize{axis}": sizes[axis], f"PhysicalSize{axis}Unit": unit}
    if "T" in sizes and geometry.time_unit in TIMES:
        fields |= {"TimeIncrement": sizes["T"], "TimeIncrementUnit": geometry.time_unit}
    return fields


def _imagej_fields(sizes: dict[str, float], geometry: Geometry) -> dict[str, Any]:
    fields: dict[str, Any] = {"unit": _escaped(geometry.unit or "")} if "X" in sizes else {}
    if "Z" in sizes:
        fields["spacing"] = sizes["Z"]
    if "T" in sizes:
        fields |= {"finterval": sizes["T"], "tunit": _escaped(geometry.time_unit or "frame")}
    return fields


def _escaped(unit: str) -> str:
    return re.sub("[^ -~]", lambda sign: f"\\u{ord(sign[0]):04X}", unit.replace("µ", "u"))


def _planes(labels: Any) -> Iterator[Array]:
    """Compute a lazy array one layer of chunks at a time."""
    if labels.ndim == 2:
        yield np.asarray(labels)
        return
    step = labels.chunksize[0] if hasattr(labels, "chunksize") else 1
    for start in range(0, labels.shape[0], step):
        yield from np.asarray(labels[start : start + step]).reshape(-1, *labels.shape[-2:])


def _tiles(labels: Any) -> Iterator[Array]:
    """Compute a lazy array one row of chunks at a time."""
    height, width = labels.shape[-2:]
    rows = -(-as_dask(labels).chunksize[-2] // TILE) * TILE
    for *plane, top in itertools.product(*map(range, labels.shape[:-2]), range(0, height, rows)):
        band = np.asarray(labels[*plane, top : top + rows])
        for y, x in itertools.product(range(0, len(band), TILE), range(0, width, TILE)):
            yield band[y : y + TILE, x : x + TILE]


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
    letters = axes_of_labels(np.shape(labels), axes).letters
    if suffix == ".png" or not is_lazy(labels):
        labels = as_labels(labels, "labels")
        labels = labels if suffix == ".zarr" else _narrowed(labels)
    if suffix == ".zarr":
        from ..ome_zarr import write_ome_labels

        return write_ome_labels(Path(path), labels, letters, geometry, progress)
    with replacing(path) as partial:
        if suffix == ".png":
            return _write_png(partial, labels)
        return write_tiff(partial, labels, letters, geometry)


def _narrowed(labels: Array) -> Array:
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
    narrow = labels.astype(np.uint8) if labels.max() < 256 else labels
    path.write_bytes(imagecodecs.png_encode(narrow, level=3))
