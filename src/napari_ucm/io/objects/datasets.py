"""Files of objects for one image, and data sets for many. Each is written whole or not at all."""

import hashlib
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...core.files import replacing
from ...detectors.clicks.models import as_photo
from ...image.axes import Axes
from ..class_list import FILE_NAME
from ..read.images import read_header, read_image
from .coco import CocoWriter
from .geojson import write_geojson
from .imagej import write_rois
from .labelme import write_labelme
from .outlines import OBJECT_FORMATS, Export, Sheet
from .voc import write_voc
from .yolo import write_description, write_yolo

CONTENTS = ".ucm-export.json"  # lists what was written, which is all that a later export may replace
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "labels.cache", "train.cache", "val.cache")
PHOTOS, PICTURES = (".jpg", ".jpeg"), (".png", ".bmp", ".webp")  # what every trainer reads, if it has 8 bits


class Page(NamedTuple):
    """An image of a data set. `stem` names its files."""

    stem: str
    file_name: str
    sheets: list[Sheet]
    image: Path | None = None
    scene: int | None = None


def write_objects(path: Path, sheets: Iterable[Sheet], export: Export, file_name: str | None) -> None:
    """The file of one image."""
    if OBJECT_FORMATS[export.format].has_planes:
        return (write_geojson if export.format == "geojson" else write_rois)(path, sheets, export)
    (sheet,) = sheets
    if export.format == "yolo":
        return write_yolo(path, sheet, export)
    if export.format == "labelme":
        return write_labelme(path, sheet, file_name or (sheet.header or {}).get("imagePath", path.stem))
    writer = CocoWriter(export)
    writer.add(file_name or (sheet.header["image"]["file_name"] if sheet.header else path.stem), sheet)
    return writer.write(path)


def write_dataset(out: Path, pages: Iterable[Page], export: Export, validation: float) -> None:
    """A file for COCO, and else a folder. `validation` is the share of the images that is set aside."""
    if not 0 <= validation < 1:
        raise ValueError(f"The share for validation is from 0 to below 1, such as 0.2, and not {validation}.")
    if (format := export.format) == "coco":
        _write_coco(out, pages, export, validation)
        return
    _require_replaceable(out)
    with replacing(out) as folder:
        folder.mkdir()
        files = {page.stem: _write_page(folder, page, export) for page in pages}
        for part, stems in parts_of(list(files), validation).items():
            if format == "png":
                (folder / "ImageSets/Segmentation").mkdir(parents=True, exist_ok=True)
                (folder / f"ImageSets/Segmentation/{part}.txt").write_text("\n".join([*stems, ""]), "utf-8")
            for file in (file for stem in stems for file in files[stem]):
                (file.parent / part).mkdir(exist_ok=True)
                file.rename(file.parent / part / file.name)
        if format == "yolo":
            write_description(folder, export.categories, is_split=validation > 0)
        export.categories.classes.save(folder / FILE_NAME)
        (folder / CONTENTS).write_text(json.dumps(_files_in(folder)))


def parts_of(names: list[str], validation: float) -> dict[str, list[str]]:
    """By a hash of each name, so it is the same each time, and one more image moves at most one other."""
    if not validation:
        return {}
    if len(names) < 2:
        raise ValueError(f"A split for validation needs two images, but there are {len(names)} to export.")
    count = min(max(round(validation * len(names)), 1), len(names) - 1)
    by_hash = sorted(names, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    aside = set(by_hash[:count])
    return {"train": [name for name in names if name not in aside], "val": [n for n in names if n in aside]}


def _write_coco(out: Path, pages: Iterable[Page], export: Export, validation: float) -> None:
    writer, places = CocoWriter(export), defaultdict[str, list[int]](list)
    for place, page in enumerate(pages):
        writer.add(page.file_name, *page.sheets)
        places[page.stem].append(place)
    parts = parts_of(list(places), validation)
    files = {out.with_stem(f"{out.stem}_{part}"): stems for part, stems in parts.items()} or {out: [*places]}
    for file, stems in files.items():
        writer.write(file, {place for stem in stems for place in places[stem]})
    export.report.action = f"Wrote {' and '.join(map(str, files))}"


def _write_page(folder: Path, page: Page, export: Export) -> list[Path]:
    """Returns the files that move to the folder of their part, if the data set is split."""
    if (format := export.format) == "png":
        write_voc(folder, page.stem, page.sheets[0], export.categories)
        return []
    images, labels = (folder / "images", folder / "labels") if format == "yolo" else (folder, folder)
    images.mkdir(exist_ok=True)
    labels.mkdir(exist_ok=True)
    pictures = []
    if page.image and format in ("yolo", "labelme"):
        pictures.append(_write_picture(page.image, page.scene, images / page.stem))
    path = labels / (page.stem + OBJECT_FORMATS[format].suffix)
    if format == "yolo":
        write_yolo(path, page.sheets[0], export, to_train=True)
    else:
        write_objects(path, page.sheets, export, pictures[0].name if pictures else page.file_name)
    return [path, *pictures]


def _write_picture(image: Path, scene: int | None, stem: Path) -> Path:
    """A copy if a trainer reads that as we do, and else a PNG with the contrast that Pick sees."""
    header, suffix = read_header(image, scene), image.suffix.lower().replace(".jfif", ".jpg")
    is_plain = header.stored_as == "uint8" and "C" not in (header.axes or "")
    if suffix in PHOTOS or (suffix in PICTURES and is_plain):
        # No link, since trainers rewrite JPEGs that they take for damaged.
        return shutil.copyfile(image, stem.with_name(stem.name + suffix))
    file = read_image(image, scene=scene)
    pixels, path = np.asarray(file.data), stem.with_name(f"{stem.name}.png")
    axes = Axes.of_array(pixels, file.axes)
    is_as_shown = pixels.dtype == np.uint8 and axes.letters in ("YX", "YXS")
    (Image.fromarray(pixels) if is_as_shown else as_photo(axes.image(pixels))).save(path, compress_level=3)
    return path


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
