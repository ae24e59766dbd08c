"""Which images a collection holds, and what their results are called. What may be an image is never
left out without a word.
"""

import glob
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..core.files import is_litter
from ..io.read.image_file import Header
from ..io.read.images import read_header
from ..io.read.kinds import (
    FORMATS,
    LABEL_ENDING,
    is_image,
    kind_of,
    name_of,
    natural_order,
    path_from,
    stem_of,
    suffix_of,
)
from .records import intact_record, record_path, recorded_outputs

SIDE_FILES = (
    *(".txt", ".md", ".log", ".csv", ".tsv", ".xlsx", ".json", ".geojson", ".xml", ".yaml", ".html", ".pdf"),
    *(".db", ".ini", ".py", ".ipynb", ".ucm", ".ucmdetector", ".roi", "_seg.npy"),
)


class Member(NamedTuple):
    """One image: a file, or one of its scenes.

    `name` is its path from the folder that all members share, and `stem` is what its results are called.
    """

    path: Path
    scene: int | None = None
    scene_name: str = ""
    header: Header | None = None  # None for a photo, whose header says nothing that a listing needs
    name: str = ""
    stem: str = ""

    @property
    def title(self) -> str:
        return self.name + ("" if self.scene is None else f", scene {self.scene} ({self.scene_name})")

    @property
    def files(self) -> tuple[Path, ...]:
        return self.header.files if self.header else (self.path,)


@dataclass
class MemberList:
    """What files, folders and patterns lead to. `ignored` holds the reason for each file that is left out."""

    members: list[Member] = field(default_factory=list)
    ignored: dict[Path, str] = field(default_factory=dict)
    empty: list[Path] = field(default_factory=list)  # those that lead to no image


def list_members(
    inputs: Iterable[Path], out: Path, scene: int | str | None, stacks: bool, mask: Path | None
) -> MemberList:
    """With `stacks`, a folder is itself one image."""
    listing, found = MemberList(), dict[Path, Path]()
    real = cache(Path.resolve)

    def place(path: Path) -> Path:
        """The same however its folder is reached. Two links to one image are two images."""
        return real(path.parent) / path.name

    for given in inputs:
        is_named = given.exists() and (stacks or not _is_plain_folder(given))
        paths = [given] if is_named else _listed(given, stacks)
        owners = {(one.parent, name_of(one)) for one in paths if suffix_of(one) in FORMATS}
        reasons = {
            path: _reason_to_ignore(path, out) if is_named else _reason_not_to_list(path, owners, stacks)
            for path in paths
        }
        for path, reason in reasons.items():
            if reason is None:
                found.setdefault(place(path), path.absolute())
            elif reason:
                listing.ignored[path] = reason
        if not is_named and None not in reasons.values():
            listing.empty.append(given)
    listing.ignored = {path: why for path, why in listing.ignored.items() if place(path) not in found}
    if mask is not None and len(found) > 1:
        found.pop(place(mask), None)
    seen: set[Path] = set()  # an image that spans several files goes by the first
    for path in found.values():
        if path not in seen:
            listing.members += (scenes := _scenes_of(path, scene))
            seen.update(*(member.files for member in scenes))
    listing.members = _named(listing.members, out)
    return listing


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and kind_of(path) == "other"


def _is_store(path: Path) -> bool:
    """A store of leaves. It is told without Zarr, which is slow to import."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return path.is_dir() and "napari-ucm" in json.loads((path / "zarr.json").read_bytes())["attributes"]
    return False


def _listed(given: Path, stacks: bool) -> list[Path]:
    """The contents of a folder, or the matches of a pattern with the contents of those that are folders."""
    if given.exists():
        return sorted(given.iterdir(), key=natural_order)
    matches = map(Path, glob.glob(os.path.expanduser(given), recursive=True))  # noqa: PTH207, PTH111
    paths: set[Path] = set()
    holds_chunks = cache(lambda folder: suffix_of(folder) == ".zarr" or _is_store(folder))
    for match in matches:
        if _is_store(match) or ("**" in str(given) and any(map(holds_chunks, match.parents))):
            continue
        if _is_plain_folder(match) and not stacks:
            paths.update(path for path in match.iterdir() if not _is_plain_folder(path))
        else:
            paths.add(match)
    return sorted(paths, key=natural_order)


def _reason_to_ignore(path: Path, out: Path | None) -> str | None:
    """None for a file to read, and "" for one that is not worth a word.

    A result outside `out` is read if the user names it. The shell names those in `out` by itself.
    """
    name = path.name.lower()
    if name.startswith(".") or is_litter(path) or name.endswith(SIDE_FILES) or _is_store(path):
        return ""
    if record_path(path).exists() and out in (None, path.parent.resolve()):
        return "" if intact_record(path) else "It has the name of an earlier result."
    return None


def _reason_not_to_list(path: Path, images: set[tuple[Path, str]], stacks: bool) -> str | None:
    """As `_reason_to_ignore`, for what a folder or a pattern leads to."""
    if (reason := _reason_to_ignore(path, None)) is not None:
        return reason
    if _is_plain_folder(path) and not stacks:
        inside = path.iterdir() if os.access(path, os.R_OK) else ()
        has_images = any(is_image(file) and _reason_to_ignore(file, None) is None for file in inside)
        return "It is a subfolder. A pattern with ** reaches its images." if has_images else ""
    if kind_of(path) == "other":
        return None if path.is_dir() else "It is not a known kind of image."
    owner, is_labels = LABEL_ENDING.subn("", name_of(path))
    if is_labels and (path.parent, owner) in images:
        return f"By its name, it holds labels of {owner}. Give it by name to segment it."
    return None


def _scenes_of(path: Path, wanted: int | str | None) -> list[Member]:
    if wanted is None and FORMATS.get(suffix_of(path)) == "pictures":
        return [Member(path)]
    header = read_header(path)
    if not header.scenes and (wanted is None or not header.pixels):
        return [Member(path, header=header)]
    if header.scenes:
        chosen = [pair for pair in enumerate(header.scenes) if wanted is None or wanted in pair]
        if chosen:
            return [Member(path, number, name, read_header(path, number)) for number, name in chosen]
        raise ValueError(f"{path.name} has no scene {wanted!r}. It has: {', '.join(header.scenes)}.")
    if (part := read_header(path, wanted)).shape == header.shape:  # its only scene
        return [Member(path, header=header)]
    if part.pixels and isinstance(wanted, int):  # one of several alike positions
        return [Member(path, wanted, header=part)]
    raise ValueError(f"{path.name} has no scene {wanted!r}. Stage positions go by their number, from 0.")


def _named(members: Sequence[Member], out: Path) -> list[Member]:
    """An image keeps the stem that an earlier run gave it."""
    earlier = defaultdict[tuple[str, int | None], set[str]](set)
    for output, record in recorded_outputs(out):
        earlier[record.source, record.scene].add(_plain_stem(output))
    paths = list(dict.fromkeys(member.path for member in members))
    of_file = dict(zip(paths, distinct_stems(paths), strict=True))
    stems, kept = [], {}
    for index, (path, scene, *_) in enumerate(members):
        stems.append(of_file[path] if scene is None else f"{of_file[path].removesuffix('.ome')}_scene{scene}")
        if used := earlier and earlier.get((str(path_from(out, path)), scene)):
            kept[index] = stems[-1] if _folded(stems[-1]) in map(_folded, used) else min(used)
    shared = _shared_depth(paths)
    return [
        member._replace(name="/".join(member.path.parts[shared:]), stem=stem)
        for member, stem in zip(members, _numbered(stems, kept), strict=True)
    ]


def distinct_stems(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. Where stems clash, even by case alone, they gain the suffix or the folders."""
    stems = [_plain_stem(path) for path in paths]
    groups: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        groups.setdefault(_folded(stem), []).append(index)
    for group in (group for group in groups.values() if len(group) > 1):
        shared = max(_shared_depth([paths[index] for index in group]), 1)
        neighbours = Counter(paths[index].parent for index in group)
        for index in group:
            folder = paths[index].parent
            suffix = suffix_of(paths[index]).split(".")[1:2] if neighbours[folder] > 1 else []
            stems[index] = "_".join([*folder.parts[shared:], stems[index], *suffix])
    return _numbered(stems, {})


def _shared_depth(paths: Sequence[Path]) -> int:
    return len(os.path.commonprefix([path.parts[:-1] for path in paths]))  # noqa: RUF071 (tuples of names)


def _numbered(stems: Sequence[str], kept: Mapping[int, str]) -> list[str]:
    """Number the stems that are still alike. Those in `kept` get the first pick."""
    chosen, taken = list(stems), set()
    for index in sorted(range(len(stems)), key=lambda index: index not in kept):
        stem, number = kept.get(index, stems[index]), 1
        chosen[index] = stem
        while _folded(chosen[index]) in taken:
            number += 1
            chosen[index] = f"{stem}_{number}"
        taken.add(_folded(chosen[index]))
    return chosen


def _plain_stem(path: Path) -> str:
    return stem_of(path).removesuffix(".ome") if suffix_of(path) == ".zarr" else stem_of(path)


def _folded(stem: str) -> str:
    return stem.casefold().removesuffix(".ome")
