"""Which reader or writer has a file of objects, and which files a data set has. Each is written whole."""

import hashlib
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...core.arrays import Array, label_dtype
from ...core.files import PathLike, replacing
from ...core.runs import Runs, whole
from ...detectors.clicks.models import as_photo
from ...image.axes import Axes
from ..class_list import FILE_NAME, ClassList
from ..read.checked import explained, read_json
from ..read.image_file import require_memory
from ..read.images import read_header, read_image
from ..read.kinds import OBJECT_SUFFIXES, PICKLED_ENDING, PICKLED_PROBLEM, listed
from .coco import CocoFile, CocoWriter
from .drawing import Drawing, Placement, Plane
from .geojson import read_geojson, write_geojson
from .imagej import read_rois, write_rois
from .labelme import read_labelme, write_labelme
from .outlines import OBJECT_FORMATS, Export, Sheet
from .report import NAMED, counted
from .voc import CLASSES, INSTANCES, read_label_image, write_voc
from .yolo import NAME_FILES, read_yolo, write_description, write_yolo

LABEL_SUFFIXES = (".png", ".tif", ".tiff")
# What a file of objects adds to its image's stem. Masks come first, as they are exact and outlines are not.
ENDINGS = ("", "_cp_masks", "_masks", "_mask", "_labels", " labels", "_label", "_rois", "_RoiSet", "_seg")
# Folders of pictures: the images themselves, and labelme's overlays; and VOC's lists of names.
NO_OBJECTS = re.compile(r"\..*|JPEGImages|ImageSets|.*Visualization")


def reading(path: Path) -> AbstractContextManager[None]:
    """Name the file in what goes wrong."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    return explained(f"Cannot read {path}.")


def read_drawing(
    path: Path,
    size: tuple[int, ...] | None = None,
    image: Path | None = None,
    known: ClassList | None = None,
    stack_axis: str = "z",
    coco: CocoFile | None = None,
) -> Drawing:
    """The objects of one image. YOLO needs its `size`, and a COCO file of many needs `image`.

    `coco` is that file, if it has been read already.
    """
    with reading(path):
        if path.name.lower().endswith(PICKLED_ENDING):
            raise ValueError(PICKLED_PROBLEM[0].upper() + PICKLED_PROBLEM[1:])
        if path.suffix.lower() not in OBJECT_SUFFIXES:
            return read_label_image(path, known or ClassList())
        if path.suffix.lower() in (".roi", ".zip"):
            return read_rois(path, stack_axis)
        if path.suffix.lower() == ".txt":
            return read_yolo(path, size, known or ClassList())
        values = None if coco else read_json(path)
        keys = values.keys() if isinstance(values, dict) else ()
        if coco := CocoFile(values) if "images" in keys else coco:
            return coco.drawing(coco.only(image))
        if "shapes" in keys:
            return read_labelme(values)
        if "type" in keys or isinstance(values, list):
            return read_geojson(values)
        raise ValueError("It is not COCO, labelme or GeoJSON.")


def read_object_labels(
    path: PathLike, shape: tuple[int, ...] | None = None, image: PathLike | None = None
) -> Array:
    """The objects of a file as labels, with 0 around them. Axes T and Z lead if an object lies along them.

    Without `shape`, which is the image's, a file that gives no size ends where its objects do.
    """
    size = None if shape is None else tuple(shape[-2:])
    drawing = read_drawing(Path(path), size, None if image is None else Path(image))
    with reading(Path(path)):
        size = size or drawing.extent
        used = [record.plane for record, shapes in drawing.records if shapes]
        depths = [max((plane[axis] for plane in used), default=0) + 1 for axis in (0, 1)]
        leading = tuple(shape[:-2]) if shape else tuple(depth for depth in depths if depth > 1)
        stack = (leading if len(leading) == 2 else (*leading, 1) if depths[0] > 1 else (1, *leading, 1))[:2]
        if len(leading) > 2 or len(stack) < 2 or any(np.greater(depths, stack)):
            raise ValueError(f"Its objects need {depths[0]} times and {depths[1]} slices, not shape {shape}.")
        require_memory((*stack, *size), np.int32)
        laid = [(record, runs) for record, runs in drawing.laid(Placement.whole(size)) if not runs.empty]
    labels = np.zeros((*stack, *size), label_dtype(max((record.label or 0 for record, _ in laid), default=0)))
    planes = defaultdict[Plane, list[Runs]](list)
    for record, runs in sorted(laid, key=lambda pair: drawing.depth(*pair)):
        planes[record.plane].append(runs)
    for plane, masks in planes.items():
        Runs.stacked(masks).draw(size, whole(size), labels[plane])
    return labels.reshape((*leading, *size))


def data_set_of(file: Path) -> Path:
    """A COCO file itself, and for a file of any other data set, the folder to search."""
    with reading(file):
        return file if _coco_values(file) else file.parent


def _coco_values(path: Path) -> Any:
    values = read_json(path) if path.suffix.lower() == ".json" else None
    return values if isinstance(values, dict) and "images" in values else None


class AnnotationFiles:
    """A COCO file, or a folder that is searched at every depth for files named as the images are."""

    def __init__(self, path: Path, images: list[Path]) -> None:
        self._path = path
        self.coco: CocoFile | None = None
        self._by_stem, self._stems = defaultdict[str, list[Path]](list), {image.stem for image in images}
        self._asked: set[object] = set()  # stems, or the ids of COCO's images
        if len(images) == 1 and path.is_file():
            self._by_stem[images[0].name] = [path]
            with suppress(ValueError, OSError), reading(path):  # the import of that image reports it
                coco = CocoFile(values) if (values := _coco_values(path)) else None
                self.coco = coco if coco and len(coco.images) > 1 else None
        elif path.is_dir():
            self._index({image.resolve() for image in images})
        else:
            with reading(path):
                if not (values := _coco_values(path)):
                    raise ValueError("For many images, give a COCO file, or the folder with a file for each.")
                self.coco = CocoFile(values)

    def _index(self, images: set[Path]) -> None:
        for folder, inner, names in os.walk(self._path.resolve()):
            inner[:] = [name for name in inner if not NO_OBJECTS.fullmatch(name)]
            has_masks = "images" not in Path(folder).relative_to(self._path.resolve()).parts
            suffixes = OBJECT_SUFFIXES + LABEL_SUFFIXES * has_masks
            for file in (Path(folder, name) for name in names if name not in (FILE_NAME, *NAME_FILES)):
                if file not in images and file.name.lower().endswith((*suffixes, PICKLED_ENDING)):
                    self._by_stem[file.stem].append(file)

    def file_of(self, image: Path) -> Path | None:
        """A stem that is another image's own is left to that one."""
        if self.coco:
            self._asked.add((entry := self.coco.find(image)) and entry.id)
            return self._path if entry else None
        stems = (image.name, f"{image.stem}_{image.suffix[1:]}", *(image.stem + ending for ending in ENDINGS))
        own = [stem for stem in stems if stem in (image.stem, image.name) or stem not in self._stems]
        self._asked.update(own)
        files = next(filter(None, map(self._by_stem.get, own)), [])
        if any(file.parent.name == INSTANCES for file in files):
            files = [file for file in files if file.parent.name != CLASSES]  # it is read with the instances
        # labelme keeps each picture beside its file.
        files = [file for file in files if file.suffix == ".json" or file.with_suffix(".json") not in files]
        # Such as labels/train and labels/val.
        files = [file for file in files if file.parent.name == image.resolve().parent.name] or files
        if len(files) > 1:
            raise ValueError(f"Both {files[0]} and {files[1]} could be its objects. Give the folder of one.")
        return files[0] if files else None

    def notes(self) -> list[str]:
        """On the annotations that `file_of` gave to no image."""
        if self.coco:
            entries = [entry for entry in self.coco.images if entry.id not in self._asked]
            names, count = [entry.file_name for entry in entries], sum(map(self.coco.count_in, entries))
            what = f"{counted(len(names), 'image')} with {counted(count, 'annotation')}"
        else:
            files = (self._by_stem[stem][0] for stem in sorted(self._by_stem.keys() - self._asked))
            names = [file.name for file in files if not file.name.startswith((".", "ucm-"))]
            what = counted(len(names), "file")
        return [f"Left out {what}, which no image here matches: {listed(names, NAMED)}."] if names else []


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
