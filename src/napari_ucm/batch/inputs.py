"""Which images a batch reads. Whatever may be an image is either read or named."""

import glob
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..core.files import PathLike, is_litter
from ..io.read.image_file import Header
from ..io.read.images import read_header
from ..io.read.kinds import is_image, kind_of, natural_order, suffix_of
from ..io.read.pairs import LABEL_ENDING, name_of
from .records import intact_record, record_path

SIDE_FILES = (
    *(".txt", ".md", ".log", ".csv", ".tsv", ".xlsx", ".json", ".geojson", ".xml", ".yaml", ".html", ".pdf"),
    *(".db", ".ini", ".py", ".ipynb", ".ucm", ".ucmdetector", ".roi"),
)


class Input(NamedTuple):
    """One image: a file, or one of its scenes."""

    path: Path
    header: Header
    scene: int | None = None
    scene_name: str = ""


@dataclass
class Found:
    """What the arguments lead to. `ignored` holds the reason for each file that is left out."""

    images: dict[Path, Path] = field(default_factory=dict)  # by where links lead, so that each comes once
    ignored: dict[Path, str] = field(default_factory=dict)
    empty: list[Path] = field(default_factory=list)  # arguments that lead to no image


def find_files(given: Iterable[PathLike], out: Path, stacks: bool = False) -> Found:
    """The images among files, folders and patterns. With `stacks`, a folder is itself one image."""
    found = Found()
    for argument in map(Path, given):
        named = argument.exists() and (stacks or not _is_plain_folder(argument))
        paths = [argument] if named else _listed(argument, stacks)
        names = {(path.parent, name_of(path)) for path in paths if is_image(path)}
        images = []
        for path in paths:
            reason = _reason_to_ignore(path, out) if named else _reason_not_to_list(path, names, stacks)
            if reason is None:
                images.append(path)
            elif reason:
                found.ignored[path] = reason
        for image in images:
            found.images.setdefault(image.resolve(), image.absolute())
        if not images and not named:
            found.empty.append(argument)
    found.ignored = {path: why for path, why in found.ignored.items() if path.resolve() not in found.images}
    return found


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and kind_of(path) == "other"


def _is_store(path: Path) -> bool:
    """A store of leaves. It is told without Zarr, which is slow to import."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return "napari-ucm" in json.loads((path / "zarr.json").read_bytes())["attributes"]
    return False


def _listed(argument: Path, stacks: bool) -> list[Path]:
    """The contents of a folder, or the matches of a pattern with the contents of those that are folders."""
    if argument.exists():
        return sorted(argument.iterdir(), key=natural_order)
    matches = map(Path, glob.glob(os.path.expanduser(argument), recursive=True))  # noqa: PTH207, PTH111
    paths: set[Path] = set()
    holds_chunks = cache(lambda folder: suffix_of(folder) == ".zarr" or _is_store(folder))
    for match in matches:
        if _is_store(match) or ("**" in str(argument) and any(map(holds_chunks, match.parents))):
            continue
        is_opened = _is_plain_folder(match) and not stacks
        paths.update(
            [path for path in match.iterdir() if not _is_plain_folder(path)] if is_opened else [match]
        )
    return sorted(paths, key=natural_order)


def _reason_to_ignore(path: Path, out: Path | None) -> str | None:
    """None for a file to read, and "" for one that is not worth a word.

    A result outside `out` is read if the user names it. The shell names those in `out` by itself.
    """
    name = path.name.lower()
    if name.startswith(".") or is_litter(path) or name.endswith((*SIDE_FILES, "_seg.npy")) or _is_store(path):
        return ""
    if record_path(path).exists() and out in (None, path.parent.resolve()):
        return "" if intact_record(path) else "It has the name of an earlier result."
    return None


def _reason_not_to_list(path: Path, images: set[tuple[Path, str]], stacks: bool) -> str | None:
    """As `_reason_to_ignore`, for what a folder or a pattern leads to."""
    if (reason := _reason_to_ignore(path, None)) is not None:
        return reason
    if _is_plain_folder(path):
        if stacks:
            return None
        has_images = os.access(path, os.R_OK) and any(
            is_image(file) and _reason_to_ignore(file, None) is None for file in path.iterdir()
        )
        return "It is a subfolder. A pattern with ** reaches its images." if has_images else ""
    if kind_of(path) == "other":
        return "It is not a known kind of image."
    owner = LABEL_ENDING.sub("", name_of(path))
    if owner != name_of(path) and (path.parent, owner) in images:
        return f"By its name, it holds labels of {owner}. Give it by name to segment it."
    return None


def inputs_in(paths: Iterable[Path], scene: int | str | None = None) -> list[Input]:
    """Every scene of each file, or the one asked for. An image that spans several files goes by the first."""
    inputs: list[Input] = []
    seen: set[Path] = set()
    for path in paths:
        if path in seen:
            continue
        for image in _scenes_of(path, scene):
            inputs.append(image)
            seen.update(image.header.files)
    return inputs


def _scenes_of(path: Path, wanted: int | str | None) -> list[Input]:
    header = read_header(path)
    if not header.scenes and (wanted is None or not header.pixels):
        return [Input(path, header)]
    if header.scenes:
        chosen = [pair for pair in enumerate(header.scenes) if wanted is None or wanted in pair]
        if chosen:
            return [Input(path, read_header(path, number), number, name) for number, name in chosen]
        raise ValueError(f"{path.name} has no scene {wanted!r}. It has: {', '.join(header.scenes)}.")
    if (part := read_header(path, wanted)).shape == header.shape:  # its only scene
        return [Input(path, header)]
    if part.pixels and isinstance(wanted, int):  # one of several alike positions
        return [Input(path, part, wanted)]
    raise ValueError(f"{path.name} has no scene {wanted!r}. Stage positions go by their number, from 0.")
