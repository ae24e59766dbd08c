"""The one reader: any image file, scene or folder of slices, as an image or as labels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, as_labels
from ...core.atomic import PathLike
from ...image.axes import SPACE, is_alpha, named_letters
from ...image.geometry import Geometry
from .image_file import Header, ImageFile, fits_in_memory, require_memory
from .kinds import is_zarr, kind_of, suffix_of
from .lazy_scene import lazy_pixels
from .scenes import Contents, Scene, open_contents
from .slices import read_slices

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
    return _read(Path(path).absolute(), scene, level, lazy, labels=False)


def read_label_file(path: PathLike, scene: int | str | None = None) -> ImageFile:
    """A label image with its axes and geometry, and its values as they are stored."""
    return _read(Path(path).absolute(), scene, 0, lazy=False, labels=True)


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
            return Header(file.data.size, (path,), (), file.data.shape, file.axes)
        with _naming(path), open_contents(path) as contents:
            names = tuple(contents.names) if len(contents.names) > 1 and not contents.together else ()
            found = contents.get(contents.find(scene))
            dropped = _dropped(found)
            shape = tuple(side for axis, side in enumerate(_shown_shape(found, 0)) if axis not in dropped)
            pixels = math.inf if path.is_dir() else math.prod(shape)
            stored_as = "" if found.shown else np.dtype(found.dtype).name
            return Header(pixels, found.files or (path,), names, shape, _axes(found), stored_as)
    except (ValueError, OSError):  # reading it will name the cause
        return Header(0, (path,), names)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Every failure names the file."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        if kind_of(path) == "unreadable":
            raise ValueError(f"{suffix_of(path)} is not supported. Save it as OME-TIFF or OME-Zarr.")
        yield
    except (PermissionError, Warning):
        raise
    except Exception as error:  # each decoder has its own kinds of error for a damaged file
        cause = str(error)
        if type(error) is not ValueError:
            cause = f"it is damaged, cut short or of another format ({type(error).__name__}: {error})."
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRA_MODULES:
            cause = f'{suffix_of(path)} files need an extra: pip install "napari-ucm[formats]"'
        raise ValueError(f"Cannot read {path}: {cause}") from error


def _read(path: Path, scene: int | str | None, level: int, lazy: bool, labels: bool) -> ImageFile:
    with _naming(path):
        if path.is_dir() and not is_zarr(path):
            if scene or level:
                raise ValueError("a folder of slices has one scene and one level.")
            file = read_slices(path, partial(_read, scene=None, level=0, lazy=False, labels=labels), lazy)
        else:
            with open_contents(path, labels) as contents:
                file = _read_scene(path, contents, scene, level, lazy, labels)
    if file.data.ndim < 2 or file.data.size == 0 or file.data.dtype.kind not in "biuf":
        raise ValueError(f"Cannot read {path}: {file.data.dtype} of shape {file.data.shape} is no image.")
    return _with_z_step(file)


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
        data = lazy_pixels(path, labels, index, number, level, scene.dtype)
    else:
        require_memory(level.shape, scene.dtype)
        data = level.read()
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
    data = scene.shown(data) if scene.shown else data
    if dropped := _dropped(scene):
        data = data[tuple(0 if axis in dropped else slice(None) for axis in range(data.ndim))]
    axes, notes = _axes(scene), scene.notes
    axes = axes and axes[: data.ndim]  # a palette may turn out grey
    if axes and "S" in axes and "C" not in axes and not _is_colour(data, axes.index("S"), scene.has_alpha):
        axes = axes.replace("S", "C")
    several = len(contents.names) > 1 and index is not None
    if several and wanted is None:
        notes += (f"Scene {index} of {len(contents.names)} was read. The scenes are {contents.listed()}.",)
    count = data.shape[axes.index("C")] if axes and "C" in axes else 0
    return ImageFile(
        data,
        axes,
        level.geometry or _level_geometry(scene, number),
        notes,
        scene.channels if len(scene.channels) == count and all(scene.channels) else (),
        scene.colours if len(scene.colours) == count and all(scene.colours) else (),
        path,
        index if several else None,
        len(scene.levels),
    )


def _dropped(scene: Scene) -> list[int]:
    """The axes of length 1 to leave out. Y and X stay, or Z and X in a section that has no Y."""
    kept = "YX" if "Y" in (scene.axes or "") else "ZX"
    sides = zip(scene.axes or "", scene.levels[0].shape, strict=False)
    return [
        axis for axis, (name, side) in enumerate(sides) if scene.squeeze and side == 1 and name not in kept
    ]


def _shown_shape(scene: Scene, level: int) -> tuple[int, ...]:
    shape = scene.levels[level].shape
    return scene.shown.shape(shape) if scene.shown else shape


def _axes(scene: Scene) -> str | None:
    dropped = _dropped(scene)
    return named_letters("".join(name for axis, name in enumerate(scene.axes or "") if axis not in dropped))


def _is_colour(data: Any, axis: int, has_alpha: bool) -> bool:
    count = data.shape[axis]
    return count == 3 or (count == 4 and (has_alpha or is_alpha(data[(slice(None),) * axis + (3,)])))


def _level_geometry(scene: Scene, number: int) -> Geometry:
    if number == 0:
        return scene.geometry
    full, own = (_shown_shape(scene, level) for level in (0, number))
    space = [axis for axis, letter in enumerate(scene.axes or "") if letter in SPACE]
    letters, steps = "".join((scene.axes or "")[axis] for axis in space), [full[a] / own[a] for a in space]
    return scene.geometry.part(letters, [full[axis] for axis in space], [0] * len(space), steps)


def _with_z_step(file: ImageFile) -> ImageFile:
    spacing, sizes = file.spacing, file.geometry.sizes
    if spacing is None or len(spacing) < 3 or "Z" in sizes:
        return file
    note = f"The file gives no Z step, so {sizes['X']:g} {file.unit or 'pixel'} was taken."
    return replace(file, notes=(*file.notes, note))
