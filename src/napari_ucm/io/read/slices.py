"""A folder of numbered slices, as one volume or movie."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.threads import parallel_map
from .image_file import ImageFile, fits_in_memory
from .kinds import list_images


def numbered_files(folder: Path) -> tuple[list[Path], str]:
    """The images of a folder whose names differ in one evenly rising number, and the letter of that axis."""
    paths = list_images(folder)
    if len(paths) < 2:
        raise ValueError("it is a folder, with neither an OME-Zarr image nor numbered slices in it.")
    parts = [re.split(r"(\d+)", path.name) for path in paths]
    if odd := next((p for p, own in zip(paths, parts, strict=True) if own[::2] != parts[0][::2]), None):
        raise ValueError(f"{paths[0].name} and {odd.name} are not slices of one stack, by their names.")
    varying = [at for at in range(1, len(parts[0]), 2) if len({own[at] for own in parts}) > 1]
    if len(varying) > 1:
        raise ValueError(f"more than one number changes from {paths[0].name} to {paths[-1].name}.")
    steps = [int(after[varying[0]]) - int(before[varying[0]]) for before, after in pairwise(parts)]
    if 0 in steps:
        raise ValueError(f"two slices have the number of {paths[steps.index(0)].name}.")
    if max(steps) > min(steps):
        raise ValueError(f"a slice is missing after {paths[steps.index(max(steps))].name}.")
    is_time = re.search(r"(?<![a-z])(t|tp|time|frame)[_-]?$", parts[0][varying[0] - 1].lower())
    return paths, "T" if is_time else "Z"


def _slice(
    read: Callable[[Path], ImageFile], first: str, shape: tuple[int, ...], dtype: Any, path: Path
) -> Array:
    data = np.asarray(read(path).data)
    if (data.shape, data.dtype) != (shape, dtype):
        raise ValueError(
            f"{path.name} is {data.dtype} of shape {data.shape}, but {first} is {dtype} of shape {shape}."
        )
    return data


def read_slices(folder: Path, read: Callable[[Path], ImageFile], lazy: bool) -> ImageFile:
    paths, letter = numbered_files(folder)
    first = read(paths[0])
    shape, dtype = first.data.shape, first.data.dtype
    pixels = partial(_slice, read, paths[0].name, shape, dtype)
    if lazy or not fits_in_memory((len(paths), *shape), dtype):
        import dask.array

        stack = dask.array.stack(
            [dask.array.from_delayed(dask.delayed(pixels)(p), shape, dtype) for p in paths]
        )
    else:
        stack = np.empty((len(paths), *shape), dtype)
        stack[0] = first.data
        parallel_map(lambda index: np.copyto(stack[index], pixels(paths[index])), range(1, len(paths)))
    if "Z" in (first.axes or "Z"):
        letter = "T"
    axes = letter + first.axes if first.axes and letter not in first.axes else None
    note = f"The {len(paths)} files were stacked along {letter}, in the order of their numbers."
    return replace(first, data=stack, axes=axes, notes=(*first.notes, note), path=folder, levels=1)
