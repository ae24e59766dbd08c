"""TIFF in its dialects: ImageJ, OME, Micro-Manager, Zeiss LSM, and plain."""

import itertools
import logging
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, RESUNIT

from ...core.arrays import Array
from ...core.lazy import as_dask
from ...image.axes import CHANNELS, FRAMES, SPACE
from .image_file import MICROMETRES, Header, ImageFile, fits_in_memory, require_memory, unit_symbol
from .pictures import read_picture

Sizes = dict[str, float]

MOST_ANISOTROPY = 100  # a guessed Z step that is further than this from the pixel size is no measurement
LARGEST_PLAIN_PIXEL = 10  # µm; a plain TIFF's coarser resolution is one for printing
LARGEST_WHOLE_PLANE, TILE = 2**26, 512  # pixels; a larger plane of a lazy array is written in tiles


def read_tiff(path: Path, labels: bool = False, lazy: bool = False) -> ImageFile:
    with _refusing_damage(), tifffile.TiffFile(path) as tiff:
        parts = _main_series(tiff)
        first = tiff.series[parts[0]]
        if _needs_rendering(tiff, first.keyframe, labels):
            return read_picture(path, labels)
        if lazy or not fits_in_memory((len(parts), *first.shape), first.dtype):
            arrays = [_lazy(path, index, tiff.series[index]) for index in parts]
        else:
            arrays = [tiff.series[index].asarray() for index in parts]
        letters = _letters(tiff, first)
        if len(parts) > 1:
            letters = ("P" if first.kind == "ome" else "Q") + letters
        sizes, unit = _calibration(tiff, first.keyframe)
        files = len(_files(path, tiff))
    notes: tuple[str, ...] = (f"The image spans {files} files, which were all read.",) if files > 1 else ()
    data = np.stack(arrays) if len(parts) > 1 else arrays[0]
    named = set(letters) <= set(SPACE + CHANNELS + FRAMES) - set("QI") and len(set(letters)) == len(letters)
    if not sizes:
        return ImageFile(data, letters if named else None, notes=notes)
    space = [letter for letter in letters if letter in SPACE]
    if not named:
        space = list(SPACE[len(letters.removesuffix("S")) != 3 :])
    if "Z" in space and "Z" not in sizes:
        # ImageJ leaves out a step of exactly 1, which is also what an uncalibrated stack has.
        sizes["Z"] = 1.0 if tiff.is_imagej and 1 <= 1 / sizes["X"] <= MOST_ANISOTROPY else sizes["X"]
        notes += (f"The file gives no Z step, so {sizes['Z']:g} {unit or 'pixel'} was taken.",)
    return ImageFile(data, letters if named else None, tuple(sizes[letter] for letter in space), unit, notes)


def tiff_header(path: Path) -> Header:
    with _refusing_damage(), tifffile.TiffFile(path) as tiff:
        return Header(sum(series.size for series in tiff.series), _files(path, tiff))


def _files(path: Path, tiff: tifffile.TiffFile) -> tuple[Path, ...]:
    """OME and Micro-Manager may spread one image over many files, any of which opens all of it."""
    pages = (page for series in tiff.series if series.is_multifile for page in series if page is not None)
    return tuple(sorted({path, *(path.with_name(name) for name in {page.parent.filename for page in pages})}))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile only logs that planes are missing, and returns fewer or blank ones."""
    reader, damage = threading.get_ident(), []

    def watch(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        found = re.search(r"invalid page offset|corrupted|failed to read|missing \\d", message)
        if record.thread == reader and found:
            damage.append(re.sub("<.*?> ", "", message))
        return record.thread != reader

    tifffile.logger().addFilter(watch)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(watch)
    if damage:
        raise ValueError(f"it is cut short or damaged ({damage[0]}).")


def _main_series(tiff: tifffile.TiffFile) -> list[int]:
    """The images of the file, previews aside. Several must be alike, so that they stack."""
    previews = ("thumbnail", "label", "macro", "overview")
    found = {
        index: (series.shape, series.dtype)
        for index, series in enumerate(tiff.series)
        if index == 0 or not (series.keyframe.is_reduced or series.name.lower() in previews)
    }
    if not found:
        raise ValueError("it holds no image.")
    if len(set(found.values())) > 1:
        kinds = ", ".join(f"{shape} {dtype}" for shape, dtype in list(dict.fromkeys(found.values()))[:4])
        raise ValueError(
            f"it holds {len(found)} different images ({kinds}). Save the one you mean by itself."
        )
    return list(found)


def _needs_rendering(tiff: tifffile.TiffFile, page: Any, labels: bool) -> bool:
    """A scan or a photo, whose stored values are not what a person sees. A measurement's are kept."""
    if tiff.is_imagej or tiff.is_ome or tiff.is_lsm:
        return False
    if page.tags.valueof("Orientation", 1) > 1 or page.photometric == PHOTOMETRIC.SEPARATED:
        return True
    coded = page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE) and page.bitspersample <= 8
    return coded and not labels and page.dtype != bool


def _letters(tiff: tifffile.TiffFile, series: Any) -> str:
    letters: str = series.axes.upper()
    if "P" not in letters:
        letters = letters.replace("R", "P")  # Micro-Manager's positions
    if "S" in letters and "C" not in letters:
        if series.keyframe.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
            return letters.replace("S", "C")
        # Unless told otherwise, tifffile stores any 3 or 4 planes as colour.
        unnamed = series.kind == "shaped" and "axes" not in (tiff.shaped_metadata or [{}])[0]
        if unnamed and letters[-1] != "S" and (series.sizes["sample"], series.dtype) != (3, np.uint8):
            return letters.replace("S", "Q")
    return letters


def _calibration(tiff: tifffile.TiffFile, page: Any) -> tuple[Sizes, str | None]:
    """The pixel size along each axis that the file measures, in the unit of X."""
    stated = _stated_sizes(tiff, page)
    stated = {axis: (float(size), unit) for axis, (size, unit) in stated.items() if 0 < float(size) < np.inf}
    if not {"X", "Y"} <= stated.keys():
        return {}, None
    unit = unit_symbol(stated["X"][1])
    sizes = {}
    for axis, (size, own) in stated.items():
        scales = [MICROMETRES.get(name or "") for name in (unit_symbol(own), unit)]
        sizes[axis] = size * (scales[0] / scales[1] if scales[0] and scales[1] else 1)
    if unit is None and len(set(sizes.values())) == 1 and (stated["X"][1] or sizes["X"] == 1):
        return {}, None  # square pixels, measured in pixels
    return sizes, unit


def _stated_sizes(tiff: tifffile.TiffFile, page: Any) -> dict[str, tuple[Any, str | None]]:
    if tiff.is_lsm:
        return {axis: ((tiff.lsm_metadata or {})[f"VoxelSize{axis}"] * 1e6, "µm") for axis in SPACE}
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata or "").find(".//{*}Pixels")
        tags = {} if pixels is None else pixels.attrib
        if "PhysicalSizeX" in tags:
            names = {axis: f"PhysicalSize{axis}" for axis in SPACE if f"PhysicalSize{axis}" in tags}
            return {axis: (tags[name], tags.get(f"{name}Unit", "µm")) for axis, name in names.items()}
    width, height = (1 / dots if dots else 0 for dots in page.resolution)
    described = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    if tiff.is_imagej or "unit" in described:
        units = {axis: _unescaped(described.get(f"{axis}unit", described.get("unit"))) for axis in "xyz"}
        step = described.get("spacing", 0)
        depth = abs(step) if isinstance(step, int | float) else 0
        return {"Z": (depth, units["z"]), "Y": (height, units["y"]), "X": (width, units["x"])}
    scale = {RESUNIT.INCH: 25400, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1}
    width, height = (size * scale.get(page.resolutionunit, 0) for size in (width, height))
    return {"Y": (height, "µm"), "X": (width, "µm")} if width <= LARGEST_PLAIN_PIXEL else {}


def _unescaped(unit: object) -> str:
    """ImageJ writes µ as \\u00B5."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit or ""))


class _Pixels:
    """One series, read in parts. It travels to another process as its path."""

    def __init__(
        self, path: Path, index: int, shape: tuple[int, ...], dtype: Any, offset: int | None
    ) -> None:
        self.path, self.index, self.shape, self.dtype, self.offset = path, index, shape, dtype, offset
        self.ndim = len(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pixels, (self.path, self.index, self.shape, self.dtype, self.offset)

    @cached_property
    def _chunked(self) -> Any:
        import zarr

        tiff = tifffile.TiffFile(self.path)
        weakref.finalize(self, tiff.close)
        return zarr.open_array(tiff.series[self.index].aszarr(level=0), mode="r")

    def __getitem__(self, key: Any) -> Array:
        if self.offset is None:
            return np.asarray(self._chunked[key])
        # Mapped anew each time, so that the pages already read do not count as this process's memory.
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)
        return np.array(mapped[key], self.dtype.newbyteorder("="))


def _lazy(path: Path, index: int, series: Any) -> Any:
    import dask.array

    tile = series.keyframe.chunks
    if series.dataoffset is None:
        require_memory(tile, series.dtype)
    pixels = _Pixels(
        path.resolve(),
        index,
        series.shape,
        series.dtype.newbyteorder(series.parent.byteorder),
        series.dataoffset,
    )
    chunks = [{"Y": 4096, "X": 4096, "S": -1}.get(letter, 1) for letter in series.axes]
    return dask.array.from_array(pixels, chunks, name=False, meta=np.empty((), series.dtype), fancy=False)


def write_tiff(path: Path, labels: Any, axes: str | None, sizes: Sizes, unit: str | None) -> None:
    """As an ImageJ file where that holds the labels, else as OME-TIFF, else with tifffile's own header."""
    standard = axes in ("YX", "ZYX", "TYX", "TZYX") and 1 not in labels.shape
    big = labels.nbytes > 2**32 - 2**25
    tiled = not isinstance(labels, np.ndarray) and labels.shape[-2] * labels.shape[-1] > LARGEST_WHOLE_PLANE
    imagej = standard and labels.dtype in (np.uint8, np.uint16) and not (big or tiled)
    ome = standard and not imagej and labels.dtype.itemsize <= 4
    metadata: dict[str, Any] = {"axes": axes} if axes else {}
    if ome:
        for axis, size in sizes.items():
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit or "pixel"}
    elif sizes:
        metadata["unit"] = re.sub(
            "[^ -~]", lambda sign: f"\\u{ord(sign[0]):04X}", (unit or "").replace("µ", "u")
        )
        metadata |= {"spacing": sizes["Z"]} if "Z" in sizes else {}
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
        metadata=metadata,
        resolution=(1 / sizes["X"], 1 / sizes["Y"]) if sizes else None,
        resolutionunit=RESUNIT.NONE,
        compression="zlib",
        compressionargs={"level": 1},
    )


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
