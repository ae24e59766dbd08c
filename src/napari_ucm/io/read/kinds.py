"""Which files are images, told by their names alone."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ...core.files import PathLike

# The format of each suffix. `scenes.open_contents` finds its reader.
FORMATS = {
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf8", ".tf2", ".lsm", ".stk"), "tiff"),
    **dict.fromkeys((".svs", ".qptiff", ".ndpi", ".scn"), "tiff"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".jfif", ".jp2", ".bmp", ".gif", ".webp", ".avif"), "pictures"),
    **dict.fromkeys((".pgm", ".ppm", ".pbm", ".heic", ".heif"), "pictures"),
    ".npy": "npy",
    ".zarr": "zarr",
    ".czi": "czi",
    ".nd2": "nd2",
    ".lif": "lif",
    **dict.fromkeys((".mrc", ".mrcs", ".map", ".rec", ".st", ".mrc.gz", ".map.gz"), "mrc"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "hdf5"),
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr"), "nrrd"),
}
IMAGE_SUFFIXES = tuple(FORMATS)
UNREADABLE_SUFFIXES = (
    *(".oib", ".oif", ".oir", ".vsi", ".ims", ".dv", ".zvi", ".lof", ".ics", ".ipl", ".mcd", ".sld", ".n5"),
    *(".dm3", ".dm4", ".ser", ".emd", ".dcm", ".mha", ".mhd", ".mrxs", ".vms", ".bif", ".isyntax", ".npz"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".exr", ".jxl", ".fits", ".avi", ".mp4", ".mov"),
)
OBJECT_SUFFIXES = (".json", ".geojson", ".roi", ".zip", ".txt")
TRUTH_SUFFIXES = (".mat", ".seg")  # Berkeley's
LABEL_NAMES = ("label", "labels", "segmentation", "neuron_ids")  # of a data set in a file
PICKLED_ENDING = "_seg.npy"
PICKLED_PROBLEM = (
    "it is Cellpose's pickle, which could run any code and so is never loaded. In Cellpose, choose "
    "File ▸ Save masks as PNG/tif, or pass --save_png, and use the _cp_masks file."
)
Kind = Literal["image", "unreadable", "other"]


def suffix_of(path: Path) -> str:
    """In lower case, and with what comes before a `.gz`."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() + suffix if suffix == ".gz" else suffix


def stem_of(path: Path) -> str:
    """The name without its suffix: `a` for `a.nii.gz`, and `a.ome` for `a.ome.tif`."""
    return path.name[: len(path.name) - len(suffix_of(path))]


def kind_of(path: Path) -> Kind:
    """An "image" has a reader, and an "unreadable" file is an image in a format that has none.

    Hidden files are "other", as are the `._a.png` twins that macOS leaves, and Cellpose's pickled `_seg.npy`.
    """
    suffix = suffix_of(path)
    if path.name.startswith(".") or path.name.lower().endswith(PICKLED_ENDING):
        return "other"
    if suffix in FORMATS and path.is_dir() == (suffix == ".zarr"):
        return "image"
    return "unreadable" if suffix in UNREADABLE_SUFFIXES else "other"


def is_image(path: Path) -> bool:
    return kind_of(path) == "image"


def is_zarr(path: Path) -> bool:
    """Also a folder inside a store, such as one well's, which has no suffix."""
    marks = ("zarr.json", ".zgroup", ".zarray")
    return suffix_of(path) == ".zarr" or (path.is_dir() and any((path / mark).exists() for mark in marks))


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts 2.png before 10.png."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def list_folder(folder: PathLike) -> dict[Path, Kind]:
    """All that lies directly in a folder, in natural order."""
    return {path: kind_of(path) for path in sorted(Path(folder).iterdir(), key=natural_order)}


def list_images(folder: PathLike) -> list[Path]:
    return [path for path, kind in list_folder(folder).items() if kind == "image"]


def path_from(folder: Path, path: Path) -> Path:
    """Relative where possible, so that the two can move together."""
    return Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path


@contextmanager
def explained(start: str, *kinds: type[Exception]) -> Iterator[None]:
    """A ValueError, or an error of these kinds, becomes a ValueError whose message starts so."""
    try:
        yield
    except (ValueError, *kinds) as error:
        raise ValueError(f"{start} {error}") from error
