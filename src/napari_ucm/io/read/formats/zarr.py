"""OME-Zarr of versions 0.1 to 0.5, with its plates and wells, and bare Zarr arrays."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ....core.arrays import Array
from ....core.lazy import as_dask
from ....image.axes import SPACE, letters_for
from ....image.geometry import Geometry
from ..scenes import Contents, Level, Scene

VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")


@contextmanager
def open_zarr(path: Path, labels: bool) -> Iterator[Contents]:
    root = zarr.open(str(path), mode="r")
    if isinstance(root, zarr.Array):
        names = getattr(root.metadata, "dimension_names", None) or root.attrs.get("_ARRAY_DIMENSIONS")
        letters = letters_for(names) if isinstance(names, list | tuple) else ""
        axes = letters if len(letters) == root.ndim else None
        yield Contents.of(Scene([_level(root, path)], root.dtype, axes))
        return
    places = _places(root)
    yield Contents(places, lambda index: _scene(root[places[index]] if places[index] else root, path))


def about(group: Any) -> dict[str, Any]:
    """Version 0.5 moved the metadata under a key of its own."""
    return dict(group.attrs.get("ome", group.attrs))


def _places(group: Any) -> list[str]:
    """The paths of the images in a group."""
    own = about(group)
    if own.get("multiscales"):
        return [""]
    if "plate" in own:
        wells = [well["path"] for well in own["plate"].get("wells", ())]
        return [f"{well}/{image}" for well in wells for image in _places(group[well])]
    if "well" in own:
        return [image["path"] for image in own["well"]["images"]]
    if "bioformats2raw.layout" in own:
        return list(itertools.takewhile(group.__contains__, map(str, itertools.count())))
    if isinstance(own.get("labels"), list):
        return list(own["labels"])
    raise ValueError("it is a Zarr group, but not an OME-Zarr image. Give the folder of an image or array.")


def _scene(group: Any, root: Path) -> Scene:
    own = about(group)
    image = own["multiscales"][0]
    if not (version := str(own.get("version") or image.get("version") or VERSIONS[0])).startswith(VERSIONS):
        raise ValueError(f"it is OME-Zarr {version}, and only {VERSIONS[0]} to {VERSIONS[-1]} are supported.")
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", "tczyx")]
    arrays = [group[dataset["path"]] for dataset in image["datasets"]]
    if len(axes) != arrays[0].ndim:
        raise ValueError(f"it names {len(axes)} axes for an array of shape {arrays[0].shape}.")
    letters, units = _letters(axes), [axis.get("unit") for axis in axes]
    placements = [_placement([dataset, image], len(axes)) for dataset in image["datasets"]]
    scales, shifts = zip(*placements, strict=True)

    def geometry(level: int) -> Geometry:
        stated = Geometry.stated(dict(zip(letters, zip(scales[level], units, strict=True), strict=True)))
        places = zip(letters, shifts[level].tolist(), strict=True)
        return replace(stated, origin={name: at for name, at in places if at and name in SPACE + "T"})

    def coarser(level: int) -> Geometry | None:
        """Before 0.4, only its shape tells how coarse a level is."""
        if (scales[level] == scales[0]).all():
            return None
        part = geometry(0).part(letters, arrays[0].shape, [0] * len(axes), scales[level] / scales[0])
        return replace(part, origin=geometry(level).origin)

    channels = own.get("omero", {}).get("channels", ())
    names = tuple(str(channel.get("label") or "") for channel in channels)
    colours = tuple(f"#{one['color'].lower()[-6:]}" for one in channels if len(one.get("color", "")) > 5)
    levels = [_level(array, root)._replace(geometry=coarser(level)) for level, array in enumerate(arrays)]
    return Scene(levels, arrays[0].dtype, letters, geometry(0), names, colours)


def _level(array: Any, root: Path) -> Level:
    return Level(array.shape, lambda: np.asarray(array), lazy=lambda: as_dask(_with_its_chunks(array, root)))


def _with_its_chunks(array: Any, root: Path) -> Any:
    """Version 0.2 nests chunks in folders without saying so, and Zarr would then read them all as 0."""
    if getattr(array.metadata, "dimension_separator", "/") == "/":
        return array
    with os.scandir(root / array.path) as entries:
        first = next((entry for entry in entries if entry.name[0].isdecimal()), None)
    if first is None or not first.is_dir():
        return array
    return zarr.Array(zarr.AsyncArray(replace(array.metadata, dimension_separator="/"), array.store_path))


def _letters(axes: list[dict[str, Any]]) -> str:
    """From an axis's name if that is a usual one, else from its type."""
    names = [str(axis["name"]).upper() for axis in axes]
    spare = [letter for letter in SPACE if letter not in names]
    letters = ""
    for name, axis in zip(reversed(names), reversed(axes), strict=True):
        if name not in ("T", "C", "P", *SPACE):
            kind = axis.get("type", "")
            name = spare.pop() if kind == "space" and spare else {"time": "T", "channel": "C"}.get(kind, "V")
        letters = name + letters
    return letters


def _placement(owners: list[dict[str, Any]], ndim: int) -> tuple[Array, Array]:
    """The pixel size and the first pixel's position, after each owner's transformations in turn."""
    scale, shift = np.ones(ndim), np.zeros(ndim)
    for owner in owners:
        for step in owner.get("coordinateTransformations") or ():
            scale = scale * step.get("scale", 1)
            shift = shift * step.get("scale", 1) + step.get("translation", 0)
    return np.where(scale > 0, scale, 1), shift
