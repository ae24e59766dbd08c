"""The one reader: any image file, scene or folder of slices, as an image or as labels."""

import math
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, as_labels
from ...core.files import PathLike
from ...core.grid import Box
from ...core.lazy import READ_PIXELS, grouped
from ...core.threads import parallel_map
from ...image.axes import is_alpha
from .image_file import Header, ImageFile, fits_in_memory, require_memory
from .kinds import PICKLED_ENDING, PICKLED_PROBLEM, is_zarr, kind_of, list_images, suffix_of
from .scenes import Contents, open_contents


class _Pixels:
    """It travels to another process as its file's path, and opens that when it is first read."""

    def __init__(self, place: tuple[Path, bool, int | None, int], shape: tuple[int, ...], dtype: Any) -> None:
        self._place, self.shape, self.dtype, self.ndim = place, shape, dtype, len(shape)
        self._part: Callable[[Box], Array] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pixels, (self._place, self.shape, self.dtype)

    def _opened(self) -> Callable[[Box], Array]:
        path, labels, scene, number = self._place
        with self._lock:
            if self._part is None:
                weakref.finalize(self, (files := ExitStack()).close)
                level = files.enter_context(open_contents(path, labels)).get(scene).levels[number]
                if level.shape != self.shape or level.part is None:
                    raise ValueError("it has changed since it was opened.")
                self._part = level.part
            return self._part

    def __getitem__(self, key: Any) -> Array:
        """Dask hands on the integers and steps of a later slice, which are applied to the box around them."""
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        spans = [range(side)[at] for side, at in zip(self.shape, key, strict=True)]
        ends = [(i, i) if isinstance(i, int) else sorted((i[0], i[-1])) if i else (0, 0) for i in spans]
        try:
            block = self._opened()(tuple(slice(first, last + 1) for first, last in ends))
        except OSError:
            raise
        except Exception as error:  # each decoder has its own kinds of error for a damaged file
            raise ValueError(f"Cannot read {self._place[0]}: {error}") from error
        within = (0 if isinstance(at, int) else slice(None, None if at else 0, abs(at.step)) for at in spans)
        backwards = (slice(None, None, np.sign(at.step)) for at in spans if isinstance(at, range))
        return np.asarray(block[*within][*backwards], self.dtype)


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


def _slice(labels: bool, first: str, shape: tuple[int, ...], dtype: Any, path: Path) -> Array:
    data = np.asarray(_read(path, labels).data)
    if (data.shape, data.dtype) != (shape, dtype):
        raise ValueError(
            f"{path.name} is {data.dtype} of shape {data.shape}, but {first} is {dtype} {shape}."
        )
    return data


def _read_slices(folder: Path, lazy: bool, labels: bool) -> ImageFile:
    paths, letter = numbered_files(folder)
    first = _read(paths[0], labels)
    shape, dtype = first.data.shape, first.data.dtype
    pixels = partial(_slice, labels, paths[0].name, shape, dtype)  # no closure, so that it can be pickled
    if lazy or not fits_in_memory((len(paths), *shape), dtype):
        import dask.array as da
        from dask import delayed

        stack = da.stack([da.from_delayed(delayed(pixels)(path), shape, dtype) for path in paths])
    else:
        stack = np.empty((len(paths), *shape), dtype)
        stack[0] = first.data
        parallel_map(lambda index: np.copyto(stack[index], pixels(paths[index])), range(1, len(paths)))
    if "Z" in (first.axes or "Z"):
        letter = "T"
    axes = letter + first.axes if first.axes and letter not in first.axes else None
    note = f"The {len(paths)} files were stacked along {letter}, in the order of their numbers."
    return replace(first, data=stack, axes=axes, notes=(*first.notes, note), path=folder, levels=1)


MOST_PIXELS = 2**44  # of a lazy array, whose list of chunks alone would otherwise fill the memory
EXTRA_MODULES = ("czifile", "h5py", "liffile", "mrcfile", "nd2", "nibabel", "nrrd", "pi_heif")


def read_image(
    path: PathLike, *, scene: int | str | None = None, level: int = 0, lazy: bool = False
) -> ImageFile:
    """Open an image as a person sees it, with the axes and voxel size that its file gives.

    Parameters
    ----------
    path : path
        A file, an OME-Zarr folder, or a folder of numbered slices.
    scene : int or str, optional
        One of several scenes, series, stage positions, wells or HDF5 data sets, by its number from 0 or
        by its name. By default, alike positions are stacked along an axis P; of other scenes the first
        is read, and `notes` lists them all.
    level : int
        A coarser level of a pyramid.
    lazy : bool
        Give a Dask array, if the format can be read in parts. OME-Zarr always gives one, and so does
        an image that would take over a quarter of the free memory.

    Returns
    -------
    ImageFile
        With `data`, `axes`, `spacing`, `unit`, `channels` and `notes`.

    Raises
    ------
    ValueError
        If the file is damaged, cut short, or too large for a format that is only read whole.

    Examples
    --------
    >>> import tempfile
    >>> from napari_ucm import export
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = export(f"{folder}/a.tif", [[1, 2], [3, 4]], spacing=(0.5, 0.5), unit="mm")
    ...     file = read_image(f"{folder}/a.tif")
    >>> file.axes, file.spacing, file.unit
    ('YX', (0.5, 0.5), 'mm')
    """
    return _read(Path(path).absolute(), False, scene, level, lazy)


def read_label_file(path: PathLike, scene: int | str | None = None) -> ImageFile:
    """A label image with its axes and geometry, and its values as they are stored."""
    return _read(Path(path).absolute(), labels=True, scene=scene)


def labels_of(file: ImageFile) -> Array:
    """Whole numbers, also from floats or from colours."""
    data, role = file.data, f"file {file.path}"
    if file.axes and "S" in file.axes:
        samples = np.moveaxis(np.asarray(data), file.axes.index("S"), 0)
        if len(samples) == 4:
            samples = samples * (samples[3] != 0)  # what is transparent is background
        red, green, blue = as_labels(samples[:3], role)
        if np.array_equal(red, green) and np.array_equal(red, blue):
            return red
        bits, wide = (8, np.int32) if red.dtype == np.uint8 else (16, np.int64)
        return (red.astype(wide) << bits | green) << bits | blue
    if not isinstance(data, np.ndarray) and not fits_in_memory(data.shape, data.dtype):
        return data.map_blocks(as_labels, role)
    return as_labels(data, role)


def list_scenes(path: PathLike) -> tuple[str, ...]:
    """The names of a file's scenes, which may be empty; none if `read_image` gives all of it at once."""
    return read_header(Path(path)).scenes


def read_header(path: Path, scene: int | str | None = None) -> Header:
    """OME-Zarr, which is never held whole, counts as infinite; a bad file or scene as empty."""
    names: tuple[str, ...] = ()
    try:
        if path.is_dir() and not is_zarr(path):
            file = read_image(path, lazy=True)
            units = file.unit, file.geometry.time_step
            return Header(file.data.size, (path,), (), file.data.shape, file.axes, "", *units)
        with _naming(path), open_contents(path) as contents:
            names = tuple(contents.names) if len(contents.names) > 1 and not contents.together else ()
            found = contents.get(contents.find(scene))
            shape = tuple(side for axis, side in enumerate(found.shape(0)) if axis not in found.dropped)
            pixels = math.inf if path.is_dir() else math.prod(shape)
            stored_as = "" if found.shown else np.dtype(found.dtype).name
            units = (geometry := found.geometry_of(0)).unit, geometry.time_step
            return Header(pixels, found.files or (path,), names, shape, found.letters, stored_as, *units)
    except ValueError, OSError:  # reading it will name the cause
        return Header(0, (path,), names)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Every failure names the file."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        if path.name.lower().endswith(PICKLED_ENDING):
            raise ValueError(PICKLED_PROBLEM)
        if kind_of(path) == "unreadable":
            raise ValueError(f"{suffix_of(path)} is not supported. Save it as OME-TIFF or OME-Zarr.")
        yield
    except PermissionError, Warning:
        raise
    except Exception as error:  # each decoder has its own kinds of error for a damaged file
        cause = str(error)
        if type(error) is not ValueError:
            cause = f"it is damaged, cut short or of another format ({type(error).__name__}: {error})."
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRA_MODULES:
            cause = f'{suffix_of(path)} files need an extra: pip install "napari-ucm[formats]"'
        raise ValueError(f"Cannot read {path}: {cause}") from error


def _read(path: Path, labels: bool, scene: Any = None, level: int = 0, lazy: bool = False) -> ImageFile:
    with _naming(path):
        if path.is_dir() and not is_zarr(path):
            if scene or level:
                raise ValueError("a folder of slices has one scene and one level.")
            file = _read_slices(path, lazy, labels)
        else:
            with open_contents(path, labels) as contents:
                file = _read_scene(path, contents, scene, level, lazy, labels)
    if file.data.ndim < 2 or file.data.size == 0 or file.data.dtype.kind not in "biuf":
        raise ValueError(f"Cannot read {path}: {file.data.dtype} of shape {file.data.shape} is no image.")
    if len(file.spacing or ()) == 3 and "Z" not in file.geometry.sizes:
        note = f"The file gives no Z step, so {file.geometry.sizes['X']:g} {file.unit or 'pixel'} was taken."
        return replace(file, notes=(*file.notes, note))
    return file


def _read_scene(
    path: Path, contents: Contents, wanted: int | str | None, number: int, lazy: bool, labels: bool
) -> ImageFile:
    scene = contents.get(index := contents.find(wanted))
    if not 0 <= number < len(scene.levels):
        raise ValueError(f"there is no level {number}: it has {len(scene.levels)}, counted from 0.")
    level = scene.levels[number]
    if math.prod(level.shape) > MOST_PIXELS:
        raise ValueError(f"it declares {' × '.join(map(str, level.shape))} pixels, so it is likely damaged.")
    if level.lazy:
        data = level.lazy()
    elif level.part and (lazy or not fits_in_memory(level.shape, scene.dtype)):
        require_memory(level.chunks or (), scene.dtype)
        import dask.array

        dtype = np.dtype(scene.dtype).newbyteorder("=")
        rows = (1,) * (len(level.shape) - 1) + level.shape[-1:]
        pixels = _Pixels((path, labels, index, number), level.shape, dtype)
        chunks = level.chunks or grouped(rows, level.shape, READ_PIXELS)
        data = dask.array.from_array(pixels, chunks, name=False, meta=np.empty((), dtype), fancy=False)
    else:
        require_memory(level.shape, scene.dtype)
        data = level.read()
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
    data = scene.shown(data) if scene.shown else data
    if dropped := scene.dropped:
        data = data[tuple(0 if axis in dropped else slice(None) for axis in range(data.ndim))]
    axes, notes = (scene.letters or "")[: data.ndim], scene.notes  # a palette may turn out grey
    if "S" in axes and "C" not in axes and (count := data.shape[axis := axes.index("S")]) != 3:
        is_colour = count == 4 and (scene.has_alpha or is_alpha(data[(slice(None),) * axis + (3,)]))
        axes = axes if is_colour else axes.replace("S", "C")
    several = len(contents.names) > 1 and index is not None
    if several and wanted is None:
        notes += (f"Scene {index} of {len(contents.names)} was read. The scenes are {contents.listed()}.",)
    count = data.shape[axes.index("C")] if "C" in axes else 0
    names = scene.channels if len(scene.channels) == count and all(scene.channels) else ()
    colours = scene.colours if len(scene.colours) == count and all(scene.colours) else ()
    geometry, index = scene.geometry_of(number), index if several else None
    return ImageFile(data, axes or None, geometry, notes, names, colours, path, index, len(scene.levels))
