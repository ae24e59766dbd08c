"""Multiscale labels as OME-Zarr."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..blockwise.pyramid import Pyramid, pyramid_strides, strided_shape
from ..blockwise.tasks import run_each
from ..core.files import is_empty, replacing
from ..core.grid import Grid
from ..core.lazy import READ_PIXELS, as_dask, grouped
from ..core.progress import Progress, portion
from ..image.axes import SPACE
from ..image.geometry import LENGTHS, TIMES, Geometry
from .read.formats.zarr import about

COMPRESSOR = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0}
STORAGE = {"fill_value": 0, "compressors": COMPRESSOR, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
CHUNK = {2: (512, 512), 3: (16, 128, 128)}


def write_ome_labels(path: Path, labels: Any, letters: str, geometry: Geometry, progress: Progress) -> None:
    """Write a multiscale label image, block by block. It replaces earlier labels, and nothing else."""
    data = as_dask(labels)
    if data.dtype.kind not in "iu" or data.size == 0:
        raise ValueError(f"Labels must be whole numbers, but these are {data.dtype} of shape {data.shape}.")
    order = sorted(range(data.ndim), key=lambda axis: SPACE.find(letters[axis]))
    data, letters = data.transpose(order), "".join(letters[axis] for axis in order)
    n_space = sum(letter in SPACE for letter in letters)
    if data.ndim - n_space > 1:
        raise ValueError(f"OME-Zarr labels have one axis of frames at most, but these are {letters}.")

    space, frames = data.shape[-n_space:], (1,) * (data.ndim - n_space)
    chunk = tuple(map(min, CHUNK[n_space], space, strict=True))
    sides = zip(grouped(chunk, space, READ_PIXELS), chunk, strict=True)
    block = frames + tuple(-(-side // step) * step for side, step in sides)
    spacing = geometry.spacing(letters) or (1.0,) * n_space
    strides = pyramid_strides(data.shape, [*[None] * len(frames), *spacing])
    if path.exists() and not may_replace(path):
        raise FileExistsError(f"{path} holds something other than OME-Zarr labels. Choose another name.")
    with replacing(path) as folder:
        group = zarr.create_group(folder, zarr_format=2)
        stored: Any = {"dtype": data.dtype.newbyteorder("<"), "chunks": frames + chunk, **STORAGE}
        shapes = (strided_shape(data.shape, steps) for steps in strides)
        arrays = [group.create_array(str(level), shape=shape, **stored) for level, shape in enumerate(shapes)]
        grid, pyramid = Grid.regular(data.shape, block), Pyramid(arrays, strides, block)
        blocks = data.rechunk(grid.chunks).to_delayed().reshape(-1, 1).tolist()
        run_each(pyramid.write, grid.boxes(), portion(progress, 0, 0.9), "Writing labels", blocks)
        pyramid.finish(portion(progress, 0.9, 1))
        group.attrs.update(_metadata(path.name.split(".")[0], letters, geometry, strides))


def _metadata(name: str, letters: str, geometry: Geometry, strides: list[tuple[int, ...]]) -> dict[str, Any]:
    """Version 0.4, on Zarr 2, which more viewers open than 0.5. Each axis keeps its image's own unit."""
    from yaozarrs import DimSpec, v04

    def dimension(letter: str) -> DimSpec:
        measured = "X" if letter in SPACE and letter not in geometry.sizes else letter
        unit = (LENGTHS if letter in SPACE else TIMES).get(geometry.units.get(measured, ""))
        size, shift = geometry.sizes.get(measured, 1.0), geometry.origin.get(letter)
        return DimSpec(name=letter.lower(), scale=size, unit=unit and unit.name, translation=shift)

    dimensions = [dimension(letter) for letter in letters]
    finest = v04.Multiscale.from_dims(dimensions, name)
    scale, shift = [one.scale for one in dimensions], finest.datasets[0].coordinateTransformations[1:]
    scales = ([v04.ScaleTransformation(scale=list(np.multiply(scale, steps))), *shift] for steps in strides)
    levels = [v04.Dataset(path=str(level), coordinateTransformations=own) for level, own in enumerate(scales)]
    image = finest.model_copy(update={"datasets": levels, "type": "nearest"})
    return {"multiscales": [image.model_dump(exclude_none=True)], "image-label": {"version": image.version}}


def may_replace(path: Path) -> bool:
    return path.is_dir() and (is_empty(path) or holds_labels(path))


def holds_labels(path: Path) -> bool:
    try:
        return "image-label" in about(zarr.open_group(path, mode="r"))
    except OSError, ValueError:
        return False
