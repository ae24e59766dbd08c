"""What a batch calls its results."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..io.read.kinds import stem_of, suffix_of
from .inputs import Input
from .records import recorded_outputs

LABEL_FORMATS = {"tif": ".tif", "png": ".png", "zarr": ".ome.zarr"}
FORMATS = LABEL_FORMATS | {
    "csv": ".csv",
    "coco": ".json",
    "geojson": ".geojson",
    "imagej": ".zip",
    "ply": ".ply",
    "mat": ".mat",
    "ucm": ".ucm",
}


def output_path(out: Path, stem: str, format: str) -> Path:
    return out / ((stem.removesuffix(".ome") if format == "zarr" else stem) + FORMATS[format])


def path_from(folder: Path, path: Path) -> str:
    """Relative where possible, so that images and results can move together."""
    return os.path.relpath(path, folder) if path.anchor == folder.anchor else str(path)


def stems_in(out: Path, inputs: Sequence[Input]) -> list[str]:
    """The stem of each image's results. An image keeps the one that an earlier run gave it."""
    earlier: dict[tuple[str, int | None], set[str]] = {}
    for output, record in recorded_outputs(out):
        earlier.setdefault((record.source, record.scene), set()).add(_plain_stem(output))
    paths = list(dict.fromkeys(image.path for image in inputs))
    of_file = dict(zip(paths, distinct_stems(paths), strict=True))
    stems, kept = [], {}
    for index, image in enumerate(inputs):
        stem = of_file[image.path]
        stems.append(stem if image.scene is None else f"{stem.removesuffix('.ome')}_scene{image.scene}")
        if used := earlier.get((path_from(out, image.path), image.scene)):
            kept[index] = stems[-1] if _folded(stems[-1]) in map(_folded, used) else min(used)
    return _numbered(stems, kept)


def distinct_stems(paths: Sequence[Path]) -> list[str]:
    """Each file's stem. Where stems clash, even by case alone, they gain the suffix or the folders."""
    stems = [_plain_stem(path) for path in paths]
    groups: dict[str, list[int]] = {}
    for index, stem in enumerate(stems):
        groups.setdefault(_folded(stem), []).append(index)
    for group in groups.values():
        folders = [paths[index].absolute().parent.parts for index in group]
        shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (these are tuples of whole names)
        neighbours = Counter(folders)
        for index, folder in zip(group, folders, strict=True):
            suffix = suffix_of(paths[index]).split(".")[1:2] if neighbours[folder] > 1 else []
            stems[index] = "_".join([*folder[max(shared, 1) :], stems[index], *suffix])
    return _numbered(stems, {})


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


def short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """For tables and reports: each path from the folder that they all share."""
    shared = len(os.path.commonprefix([path.parent.parts for path in paths]))  # noqa: RUF071
    return {path: "/".join(path.parts[shared:]) for path in paths}
