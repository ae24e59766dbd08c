"""What the names of files say: which are images, and which hold the labels or the truth of another."""

import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...core.files import PathLike

# The format of each suffix. `scenes.open_contents` finds its reader.
FORMATS = {
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf8", ".tf2", ".lsm", ".stk"), "tiff"),
    **dict.fromkeys((".svs", ".qptiff", ".ndpi", ".scn"), "tiff"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".jfif", ".jp2", ".bmp", ".gif", ".webp", ".avif"), "pictures"),
    **dict.fromkeys((".pgm", ".ppm", ".pbm", ".heic", ".heif"), "pictures"),
    **{f".{name}": name for name in ("npy", "zarr", "czi", "nd2", "lif")},
    **dict.fromkeys((".mrc", ".mrcs", ".map", ".rec", ".st", ".mrc.gz", ".map.gz"), "mrc"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "hdf5"),
    **dict.fromkeys((".nii", ".nii.gz"), "nifti"),
    **dict.fromkeys((".nrrd", ".nhdr"), "nrrd"),
}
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


def list_images(folder: PathLike) -> list[Path]:
    return sorted(filter(is_image, Path(folder).iterdir()), key=natural_order)


def path_from(folder: Path, path: Path) -> Path:
    """Relative where possible, so that the two can move together."""
    return Path(os.path.relpath(path, folder)) if path.anchor == folder.anchor else path


BY_NAME = "Files are paired by name."
LOSSY_SUFFIXES = (".jpg", ".jpeg")  # in a folder of truths, these are the photos
# What Cellpose, ilastik and data sets add to an image's name to name its labels.
LABEL_ENDING = re.compile(
    r"[_\-. ]((cp_)?masks?|labels?|seg|(simple )?segmentation|gt|truth|instances?)$", re.IGNORECASE
)


class Pair(NamedTuple):
    """A result and its truths: paths, or what is in memory."""

    name: str
    result: Any
    truths: list[Any]


def pair_files(results: PathLike, truth: PathLike, hierarchies: bool = True) -> list[Pair]:
    """Each argument is a folder or one file. `<name>_<person>.seg` files are the truths of `<name>`.

    `a` also pairs with `a_masks`, `a_label` and the like.
    A saved hierarchy is taken before an image of the same name; without `hierarchies`, it is not taken.
    """
    others = (*TRUTH_SUFFIXES, ".ucm") if hierarchies else TRUTH_SUFFIXES
    found = _by_name(_files(Path(results), "results", others))
    truth_files = _files(Path(truth), "truth", TRUTH_SUFFIXES, LOSSY_SUFFIXES)
    truths: dict[str, list[Path]] = {}
    for name, paths in _by_name(truth_files).items():
        for path in paths:
            owner = name.rpartition("_")[0] if suffix_of(path) == ".seg" and name not in found else name
            truths.setdefault(owner or name, []).append(path)
    found, truths = _without_endings(found, truths), _without_endings(truths, found)
    if _is_one(Path(truth)) and _is_one(Path(results)):
        truths = dict.fromkeys(found, truth_files)
    elif _is_one(Path(results)):
        truths = {name: paths for name, paths in truths.items() if name in found}
    if alone := [paths[0].name for name, paths in found.items() if name not in truths]:
        raise FileNotFoundError(f"There is no truth in {truth} for {listed(alone)}. {BY_NAME}")
    if alone := [paths[0].name for name, paths in truths.items() if name not in found]:
        raise FileNotFoundError(f"There is no result in {results} for {listed(alone)}. {BY_NAME}")
    pairs = []
    for name, paths in found.items():
        result = only([path for path in paths if suffix_of(path) == ".ucm"] or paths)
        people = all(suffix_of(path) == ".seg" for path in truths[name])
        pairs.append(Pair(name, result, truths[name] if people else [only(truths[name])]))
    return pairs


def name_of(path: Path) -> str:
    """What a file is paired by: `a` for `a.ome.tif`, and for the work `a.jpg.ucm`."""
    if suffix_of(path) == ".ucm" and is_image(path.with_suffix("")):
        path = path.with_suffix("")
    stem = stem_of(path)
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def labels_by_image(paths: list[Path], images: Container[str]) -> dict[str, list[Path]]:
    """Label files or masks, by the name of the image that each belongs to."""
    return _without_endings(_by_name(paths), images)


def _without_endings(files: dict[str, list[Path]], partners: Container[str]) -> dict[str, list[Path]]:
    """`a_label` goes by `a`, unless it has a partner of its full name."""
    renamed: dict[str, list[Path]] = {}
    for name, paths in files.items():
        # Cellpose keeps each image beside its masks.
        if any(name + end in files and name + end not in partners for end in ("_masks", "_cp_masks")):
            continue
        renamed.setdefault(name if name in partners else LABEL_ENDING.sub("", name), []).extend(paths)
    return renamed


def _is_one(place: Path) -> bool:
    return not place.is_dir() or is_image(place)


def _files(place: Path, role: str, others: tuple[str, ...], skipped: tuple[str, ...] = ()) -> list[Path]:
    if not place.exists():
        raise FileNotFoundError(f"There is no {role} folder {place}.")
    if _is_one(place):
        return [place]
    shown = (path for path in place.iterdir() if suffix_of(path) not in skipped and path.name[0] != ".")
    paths = [path for path in shown if is_image(path) or (suffix_of(path) in others and path.is_file())]
    if not paths:
        folders = sorted(path.name for path in place.iterdir() if path.is_dir() and path.name[0] != ".")
        hint = f" Give one of its folders: {listed(folders)}." if folders else ""
        raise ValueError(f"The {role} folder {place} has no images and no {', '.join(others)} files.{hint}")
    return sorted(paths, key=natural_order)


def _by_name(paths: list[Path]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    for path in paths:
        named.setdefault(name_of(path), []).append(path)
    return named


def only(paths: list[Path]) -> Path | None:
    """The file that goes with an image, if there is one."""
    if len(paths) > 1:
        names = " and ".join(path.name for path in paths)
        raise ValueError(f"{paths[0].parent} has {names}, and only one of them can be used.")
    return paths[0] if paths else None


def listed(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
