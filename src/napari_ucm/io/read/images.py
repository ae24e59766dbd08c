"""Open images and labels, and write labels, in the format that the suffix names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, as_labels, as_spacing, label_dtype
from ...core.atomic import PathLike, replacing
from ...core.lazy import as_dask
from ...image.axes import CHANNELS, SPACE, Axes
from .image_file import Header, fits_in_memory, unit_symbol
from .image_file import ImageFile as ImageFile

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm")
VENDOR_SUFFIXES = (".czi", ".nd2", ".lif", ".oib", ".oir", ".vsi", ".ims", ".dv", ".mrc", ".heic")
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, ".npy", ".zarr")


def read_image(path: PathLike, *, scene: int | str | None = None, lazy: bool = False) -> ImageFile:
    """Open an image as a person sees it, with the axes and pixel size that its file gives.

    The size is worked out first. A TIFF or .npy file too large for memory, or any with `lazy`, opens
    as a Dask array, as OME-Zarr always does; another format that large is refused.
    """
    return replace(_read(Path(path).absolute(), labels=False, lazy=lazy), path=Path(path).absolute())


def read_labels(path: PathLike) -> Array:
    """Integer labels, also from whole floats, a palette's indices, or colours, each of which is 0xRRGGBB."""
    file = _read(Path(path), labels=True, lazy=False)
    data = file.data
    if file.axes and "S" in file.axes:
        samples = np.moveaxis(np.asarray(data), file.axes.index("S"), 0)
        if len(samples) == 4:
            samples = samples * (samples[3] != 0)  # what is transparent is background
        red, green, blue = as_labels(samples[:3], f"file {path}")
        if np.array_equal(red, green) and np.array_equal(red, blue):
            return red
        bits, wide = (8, np.int32) if red.dtype == np.uint8 else (16, np.int64)
        return (red.astype(wide) << bits | green) << bits | blue
    if not isinstance(data, np.ndarray) and not fits_in_memory(data.shape, data.dtype):
        return data.map_blocks(as_labels, f"file {path}")
    return as_labels(data, f"file {path}")


def _read(path: Path, labels: bool, lazy: bool) -> ImageFile:
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if suffix in VENDOR_SUFFIXES:
        raise ValueError(f"Cannot read {path}: {suffix} is not supported. Save it as TIFF or OME-Zarr.")
    try:
        if suffix == ".zarr" or path.is_dir():
            return _read_zarr(path)
        if suffix in TIFF_SUFFIXES:
            from .tiff import read_tiff

            return read_tiff(path, labels, lazy)
        if suffix == ".npy":
            return _read_npy(path, lazy)
        from .pictures import read_picture

        return read_picture(path, labels)
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # each decoder has its own kinds of error for a damaged file
        raise ValueError(f"Cannot read {path}: {error}") from error


def _read_zarr(path: Path) -> ImageFile:
    from ..ome_zarr import read_ome_zarr

    return read_ome_zarr(path)


def _read_npy(path: Path, lazy: bool) -> ImageFile:
    mapped = np.lib.format.open_memmap(path, "r")
    if not lazy and fits_in_memory(mapped.shape, mapped.dtype):
        return ImageFile(np.array(mapped))
    return ImageFile(as_dask(mapped))


def read_header(path: Path, scene: int | None = None) -> Header:
    """OME-Zarr, which is never held whole, counts as infinite; a bad file as empty."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return Header(np.inf, (path,))
    try:
        if suffix in TIFF_SUFFIXES:
            from .tiff import tiff_header

            return tiff_header(path)
        if suffix == ".npy":
            return Header(np.lib.format.open_memmap(path, "r").size, (path,))
        from .pictures import count_picture_pixels

        return Header(count_picture_pixels(path), (path,))
    except Exception:  # reading it will name the cause
        return Header(0, (path,))


def list_scenes(path: PathLike) -> tuple[str, ...]:
    return read_header(Path(path)).scenes


def is_image(path: Path) -> bool:
    """Hidden files are not, nor are the `._a.png` twins that macOS leaves on shared drives."""
    suffix = path.suffix.lower()
    return suffix in IMAGE_SUFFIXES and not path.name.startswith(".") and path.is_dir() == (suffix == ".zarr")


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts 2.png before 10.png."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def list_images(folder: PathLike) -> list[Path]:
    """The images directly in a folder, in natural order."""
    return sorted(filter(is_image, Path(folder).iterdir()), key=natural_order)


def label_geometry(
    shape: tuple[int, ...], axes: str | None, spacing: Sequence[float] | None, slices: bool = True
) -> tuple[str, dict[str, float]]:
    """The letters of a labelling, from its own or its image's, and the pixel size along those of space.

    Where Z counts `slices`, the spacing may leave it out.
    """
    if axes is None:
        if len(shape) not in (2, 3):
            raise ValueError(f'Labels of shape {shape} are not 2D or 3D. Name their axes, such as "TZYX".')
        axes = SPACE[-len(shape) :]
    letters = Axes.of(shape, "".join(letter for letter in axes.upper() if letter not in CHANNELS)).letters
    space = [letter for letter in letters if letter in SPACE]
    if spacing is None:
        return letters, {}
    if len(spacing) == 2 and slices:
        space = [letter for letter in space if letter != "Z"]
    return letters, dict(zip(space, as_spacing(spacing, len(space)), strict=True))


def write_labels(
    path: PathLike,
    labels: Any,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
) -> None:
    """Write a TIFF with its axes and voxel size, or a PNG of one plane, without changing a label.

    `axes` may be the image's, channels included. `spacing` is for its Z, Y and X.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".tif", ".tiff", ".png"):
        raise ValueError(f"Cannot write labels to {path}: use .tif or .png.")
    if suffix == ".png" or not hasattr(labels, "chunks"):
        labels = _narrowed(as_labels(labels, "labels"))
    letters, sizes = label_geometry(labels.shape, axes, spacing)
    with replacing(path) as partial:
        if suffix == ".png":
            _write_png(partial, labels)
        else:
            from .tiff import write_tiff

            write_tiff(partial, labels, letters, sizes, unit_symbol(unit))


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
