"""OME-Zarr: read images of any version, and write multiscale labels."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..blockwise.pyramid import Pyramid, pyramid_strides, strided_shape
from ..blockwise.tasks import run_each
from ..core.arrays import Array, as_labels
from ..core.atomic import PathLike
from ..core.grid import Grid
from ..core.lazy import READ_PIXELS, as_dask, grouped, is_lazy
from ..core.progress import Progress, portion, silent
from ..image.axes import SPACE
from .read.image_file import MICROMETRES, ImageFile, unit_symbol
from .read.images import label_geometry

VERSION = "0.4"  # on Zarr 2, which more viewers open than 0.5
UNIT_NAMES = {
    "Å": "angstrom",
    "pm": "picometer",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "inch": "inch",
    "m": "meter",
}
COMPRESSOR: Any = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0}
CHUNK = {2: (512, 512), 3: (16, 128, 128)}


def read_ome_zarr(path: PathLike, level: int = 0) -> ImageFile:
    """One level of an image, as a Dask array without axes of length 1. A bare Zarr array opens too."""
    node, notes = zarr.open(os.fspath(path), mode="r"), []
    if isinstance(node, zarr.Array):
        return ImageFile(as_dask(node))
    if "plate" in _about(node) or "well" in _about(node):
        raise ValueError("it is a plate or a well. Give the folder of one image in it, such as A/1/0.")
    if "bioformats2raw.layout" in _about(node) and "multiscales" not in _about(node):
        if "1" in node:
            notes.append("This store holds several images; the first was read. Give its folder for another.")
        node = node["0"]
    if not _about(node).get("multiscales"):
        raise ValueError(
            "it is a Zarr group, but not an OME-Zarr image. Give the folder of an image or array."
        )
    image = _about(node)["multiscales"][0]
    if not 0 <= level < len(image["datasets"]):
        raise ValueError(f"there is no level {level}: it has {len(image['datasets'])}, counted from 0.")
    dataset = image["datasets"][level]
    data = as_dask(node[dataset["path"]])

    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
    if len(axes) != data.ndim:
        raise ValueError(f"it names {len(axes)} axes for an array of shape {data.shape}.")
    letters, (scale, shift) = _letters(axes), _placement([dataset, image], data.ndim)
    kept = [axis for axis, letter in enumerate(letters) if data.shape[axis] > 1 or letter in "YX"]
    space = [axis for axis in kept if letters[axis] in SPACE]
    spacing, unit = _in_one_unit(scale[space], [unit_symbol(axes[axis].get("unit")) for axis in space])
    sizes = spacing or (1,) * len(space)
    origin = {
        letters[a]: float(shift[a] / scale[a] * size)
        for a, size in zip(space, sizes, strict=True)
        if shift[a] and scale[a] > 0
    }
    data = data[tuple(slice(None) if axis in kept else 0 for axis in range(data.ndim))]
    return ImageFile(data, "".join(letters[axis] for axis in kept), spacing, unit, tuple(notes), origin)


def _about(group: Any) -> dict[str, Any]:
    """Version 0.5 moved the metadata under a key of its own."""
    return dict(group.attrs.get("ome", group.attrs))


def _letters(axes: list[dict[str, Any]]) -> str:
    """From an axis's name if that is a usual one, else from its type."""
    names = [str(axis["name"]).upper() for axis in axes]
    spare = [letter for letter in SPACE if letter not in names]
    letters = ""
    for name, axis in zip(reversed(names), reversed(axes), strict=True):
        if name not in ("T", "C", *SPACE):
            kind = axis.get("type", "")
            name = spare.pop() if kind == "space" and spare else {"time": "T", "channel": "C"}.get(kind, "Q")
        letters = name + letters
    return letters


def _placement(owners: list[dict[str, Any]], ndim: int) -> tuple[Array, Array]:
    """The pixel size and the first pixel's position, after each owner's transformations in turn."""
    scale, shift = np.ones(ndim), np.zeros(ndim)
    for owner in owners:
        for step in owner.get("coordinateTransformations") or ():
            scale = scale * step.get("scale", 1)
            shift = shift * step.get("scale", 1) + step.get("translation", 0)
    return scale, shift


def _in_one_unit(sizes: Array, units: list[str | None]) -> tuple[tuple[float, ...] | None, str | None]:
    if not (sizes > 0).all() or (not any(units) and (sizes == 1).all()):
        return None, None
    if all(unit in MICROMETRES for unit in units):
        factors = np.array([MICROMETRES[str(unit)] for unit in units])
        sizes = sizes * (factors / factors[-1])
    return tuple(sizes.tolist()), units[-1]


def write_ome_labels(
    path: PathLike,
    labels: Any,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    progress: Progress = silent,
    origin: Mapping[str, float] | None = None,
) -> None:
    """Write a multiscale label image, block by block. It appears under its name only when complete.

    `axes` may be the image's, channels included. `spacing` is for its Z, Y and X, and `origin` says where
    along those the first pixel lies. Earlier labels at `path` are replaced; anything else is left alone.
    """
    data = as_dask(labels if is_lazy(labels) else as_labels(labels, "labels"))
    if data.dtype.kind not in "iu" or data.size == 0:
        raise ValueError(f"Labels must be whole numbers, but these are {data.dtype} of shape {data.shape}.")
    letters, sizes = label_geometry(data.shape, axes, spacing)
    order = sorted(range(data.ndim), key=lambda axis: SPACE.find(letters[axis]))
    data, letters = data.transpose(order), "".join(letters[axis] for axis in order)
    n_space = sum(letter in SPACE for letter in letters)
    if data.ndim - n_space > 1:
        raise ValueError(
            f"OME-Zarr labels have one axis of frames at most, but these have the axes {letters}."
        )

    space, frames = data.shape[-n_space:], (1,) * (data.ndim - n_space)
    chunk = tuple(map(min, CHUNK[n_space], space))
    block = frames + tuple(
        -(-a // b) * b for a, b in zip(grouped(chunk, space, READ_PIXELS), chunk, strict=True)
    )
    scale = [sizes.get(letter, sizes.get("X", 1.0)) if letter in SPACE else None for letter in letters]
    strides = pyramid_strides(data.shape, scale)
    with _replacing_labels(Path(path).resolve()) as folder:
        group = zarr.create_group(folder, zarr_format=2)
        arrays = [
            group.create_array(
                str(level),
                shape=strided_shape(data.shape, steps),
                dtype=data.dtype.newbyteorder("<"),
                chunks=frames + chunk,
                fill_value=0,
                compressors=COMPRESSOR,
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
            for level, steps in enumerate(strides)
        ]
        grid, pyramid = Grid.regular(data.shape, block), Pyramid(arrays, strides, block, COMPRESSOR["cname"])
        blocks = data.rechunk(grid.chunks).to_delayed().reshape(-1, 1).tolist()
        run_each(pyramid.write, map(grid.box, grid), portion(progress, 0, 0.9), "Writing labels", blocks)
        pyramid.finish(portion(progress, 0.9, 1))
        group.attrs.update(
            _metadata(Path(path).name, letters, scale, unit_symbol(unit), strides, origin or {})
        )


def _metadata(
    name: str,
    letters: str,
    scale: list[float | None],
    unit: str | None,
    strides: list[tuple[int, ...]],
    origin: Mapping[str, float],
) -> dict[str, Any]:
    shift = [float(origin.get(letter, 0)) if letter in SPACE else 0.0 for letter in letters]
    measured = {"unit": UNIT_NAMES[unit]} if unit in UNIT_NAMES else {}
    axes = [
        {"name": letter.lower(), "type": "space", **measured}
        if letter in SPACE
        else {"name": letter.lower(), **({"type": "time"} if letter == "T" else {})}
        for letter in letters
    ]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {
                    "type": "scale",
                    "scale": [(size or 1.0) * step for size, step in zip(scale, steps, strict=True)],
                },
                *[{"type": "translation", "translation": shift}] * any(shift),
            ],
        }
        for level, steps in enumerate(strides)
    ]
    image = {
        "version": VERSION,
        "name": name.split(".")[0],
        "axes": axes,
        "datasets": datasets,
        "type": "nearest",
    }
    return {"multiscales": [image], "image-label": {"version": VERSION}}


@contextmanager
def _replacing_labels(target: Path) -> Iterator[Path]:
    """`atomic.replacing`, for a folder."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target.name}: there is no folder {target.parent}.")
    if target.exists() and not may_replace(target):
        raise FileExistsError(f"{target} holds something other than OME-Zarr labels. Choose another name.")
    new, old = (target.with_name(f".{role}-{secrets.token_hex(6)}.zarr") for role in ("partial", "replaced"))
    try:
        yield new
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in (new, old):
            shutil.rmtree(folder, ignore_errors=True)


def may_replace(path: Path) -> bool:
    try:
        return not any(path.iterdir()) or "image-label" in _about(zarr.open_group(path, mode="r"))
    except (OSError, ValueError):
        return False
