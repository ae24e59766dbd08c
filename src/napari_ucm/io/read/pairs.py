"""Pair result files with truth files by name."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Any, NamedTuple

from ...core.files import PathLike
from .kinds import is_image, natural_order, stem_of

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
    found = _by_name(_files(Path(results), "results", (".mat", ".seg", *[".ucm"] * hierarchies)))
    truth_files = _files(Path(truth), "truth", (".mat", ".seg"), LOSSY_SUFFIXES)
    truths: dict[str, list[Path]] = {}
    for name, paths in _by_name(truth_files).items():
        for path in paths:
            owner = name.rpartition("_")[0] if _suffix(path) == ".seg" and name not in found else name
            truths.setdefault(owner or name, []).append(path)
    found, truths = _without_endings(found, truths), _without_endings(truths, found)
    if _is_one(Path(truth)) and _is_one(Path(results)):
        truths = dict.fromkeys(found, truth_files)
    elif _is_one(Path(results)):
        truths = {name: paths for name, paths in truths.items() if name in found}
    _require_partners(found, truths, f"truth in {truth}")
    _require_partners(truths, found, f"result in {results}")
    pairs = []
    for name, paths in found.items():
        (result,) = _only([path for path in paths if _suffix(path) == ".ucm"] or paths)
        people = all(_suffix(path) == ".seg" for path in truths[name])
        pairs.append(Pair(name, result, truths[name] if people else _only(truths[name])))
    return pairs


def name_of(path: Path) -> str:
    """What a file is paired by: `a` for `a.ome.tif`, and for the work `a.jpg.ucm`."""
    if _suffix(path) == ".ucm" and is_image(path.with_suffix("")):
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


def _suffix(path: Path) -> str:
    return path.suffix.lower()


def _is_one(place: Path) -> bool:
    return not place.is_dir() or is_image(place)


def _files(place: Path, role: str, others: tuple[str, ...], skipped: tuple[str, ...] = ()) -> list[Path]:
    if not place.exists():
        raise FileNotFoundError(f"There is no {role} folder {place}.")
    if _is_one(place):
        return [place]
    paths = [
        path
        for path in place.iterdir()
        if (is_image(path) and _suffix(path) not in skipped)
        or (_suffix(path) in others and path.is_file() and not path.name.startswith("."))
    ]
    if not paths:
        folders = sorted(path.name for path in place.iterdir() if path.is_dir() and path.name[0] != ".")
        hint = f" Give one of its folders: {_some(folders)}." if folders else ""
        raise ValueError(f"The {role} folder {place} has no images and no {', '.join(others)} files.{hint}")
    return sorted(paths, key=natural_order)


def _by_name(paths: list[Path]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    for path in paths:
        named.setdefault(name_of(path), []).append(path)
    return named


def _require_partners(files: dict[str, list[Path]], partners: dict[str, list[Path]], what: str) -> None:
    if alone := [paths[0].name for name, paths in files.items() if name not in partners]:
        raise FileNotFoundError(f"There is no {what} for {_some(alone)}. Files are paired by name.")


def _only(paths: list[Path]) -> list[Path]:
    if len(paths) > 1:
        names = " and ".join(path.name for path in paths)
        raise ValueError(f"{paths[0].parent} has {names}, and only one of them can be scored.")
    return paths


def _some(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
