"""Data sets that are a folder, with files for each image. The folder is whole or untouched."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...core.files import replacing
from ..class_list import FILE_NAME
from .geojson import write_geojson
from .imagej import write_rois
from .outlines import Categories, Objects
from .voc import write_voc
from .yolo import write_description, write_yolo

CONTENTS = ".ucm-export.json"  # lists what was written, which is all that a later export may replace
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "labels.cache")


class Page(NamedTuple):
    """An image's objects. `stem` names its files."""

    stem: str
    file_name: str
    image: Path | None
    objects: Objects


def write_dataset(
    folder: Path, kind: str, pages: Iterable[Page], categories: Categories, tolerance: float
) -> None:
    _require_replaceable(folder)
    with replacing(folder) as partial:
        partial.mkdir()
        for stem, _, image, objects in pages:
            if kind == "yolo":
                (partial / "labels").mkdir(exist_ok=True)
                (partial / "images").mkdir(exist_ok=True)
                write_yolo(partial / "labels" / f"{stem}.txt", objects, categories, tolerance)
                if image is not None:  # no link, since trainers rewrite JPEGs that they take for damaged
                    shutil.copyfile(image, partial / "images" / f"{stem}{image.suffix}")
            elif kind == "png":
                write_voc(partial, stem, objects, categories)
            elif kind == "imagej":
                write_rois(partial / f"{stem}.zip", [({}, objects)], categories, tolerance)
            else:
                write_geojson(partial / f"{stem}.geojson", [({}, objects)], categories, tolerance=tolerance)
        if kind == "yolo":
            write_description(partial, categories)
        categories.classes.save(partial / FILE_NAME)
        (partial / CONTENTS).write_text(json.dumps(_files_in(partial)))


def _files_in(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if not path.is_dir() and path.name not in (CONTENTS, *LITTER))
    return sorted(path.relative_to(folder).as_posix() for path in files if not path.name.startswith("._"))


def _require_replaceable(folder: Path) -> None:
    if folder.is_file():
        raise ValueError(f"This format is a folder, but {folder} is a file.")
    ours = json.loads((folder / CONTENTS).read_bytes()) if (folder / CONTENTS).exists() else []
    if others := sorted(set(_files_in(folder)) - set(ours)):
        raise ValueError(
            f"An export replaces all of {folder}, which holds other files, such as {others[0]}. "
            "Choose a new folder."
        )
