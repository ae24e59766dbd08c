"""Which files a batch reads, and what it calls their results."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ..core.atomic import PathLike
from ..io.read.image_file import Header
from ..io.read.images import VENDOR_SUFFIXES, is_image, list_images, natural_order, read_header

SIDE_FILES = (".db", ".ini", ".txt", ".md", ".csv", ".json", ".geojson", ".xml", ".log", ".ucm")


def find_inputs(given: Iterable[PathLike]) -> tuple[list[Path], list[Path]]:
    """The images among files, folders and patterns, each once; and the arguments that led to none."""
    found: dict[Path, Path] = {}
    empty = []
    for argument in map(Path, given):
        pattern = os.path.expanduser(argument)  # noqa: PTH111
        matches = [argument] if argument.exists() else map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
        images = [image for path in sorted(matches, key=natural_order) for image in _images_at(path)]
        for image in images:
            found.setdefault(image.resolve(), image)
        if not images and not argument.is_file():
            empty.append(argument)
    return list(found.values()), empty


def _images_at(path: Path) -> list[Path]:
    """A file that may be an image is kept even if no reader knows it, so that it is reported."""
    if path.is_dir() and not is_image(path):
        inside = sorted(path.iterdir(), key=natural_order)
        unread = [file for file in inside if file.suffix.lower() in VENDOR_SUFFIXES]
        return list_images(path) + [file for file in unread if not file.name.startswith(".")]
    return [] if path.name.startswith(".") or path.suffix.lower() in SIDE_FILES else [path]


def distinct_images(paths: list[Path]) -> dict[Path, Header]:
    """The header of each image. One that spans several files goes by the first of them."""
    headers: dict[Path, Header] = {}
    seen: set[Path] = set()
    for path in paths:
        if path not in seen:
            headers[path] = read_header(path)
            seen.update(headers[path].files)
    return headers


def stem_of(path: Path) -> str:
    return path.stem.removesuffix(".ome") if path.is_dir() else path.stem


def output_stems(paths: list[Path]) -> list[str]:
    """Each file's stem. Where stems clash, even by case alone, they gain the suffix or the folders."""
    stems = [stem_of(path) for path in paths]
    groups: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        groups.setdefault(_folded(stem), []).append(index)
    for group in groups.values():
        folders = [paths[index].absolute().parent.parts for index in group]
        shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (these are tuples of whole names)
        neighbours = Counter(folders)
        for index, folder in zip(group, folders, strict=True):
            suffix = [paths[index].suffix[1:]] if neighbours[folder] > 1 else []
            stems[index] = "_".join([*folder[max(shared, 1) :], stems[index], *suffix])
    taken: set[str] = set()
    for index, stem in enumerate(stems):
        number = 1
        while _folded(stems[index]) in taken:
            number += 1
            stems[index] = f"{stem}_{number}"
        taken.add(_folded(stems[index]))
    return stems


def _folded(stem: str) -> str:
    return stem.casefold().removesuffix(".ome")


def masks_by_stem(folder: Path) -> dict[str, list[Path]]:
    masks: dict[str, list[Path]] = {}
    for path in list_images(folder):
        masks.setdefault(stem_of(path), []).append(path)
    return masks
