"""Which reader opens a file, and which file has the objects of an image."""

import os
import re
from collections import defaultdict
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, label_dtype
from ...core.files import PathLike
from ...core.runs import Runs, whole
from ..class_list import FILE_NAME, ClassList
from ..read.checked import explained, read_json
from ..read.image_file import require_memory
from ..read.kinds import OBJECT_SUFFIXES, PICKLED_ENDING, PICKLED_PROBLEM
from .coco import CocoFile
from .drawing import Drawing, Placement, Plane
from .geojson import read_geojson
from .imagej import read_rois
from .labelme import read_labelme
from .voc import CLASSES, INSTANCES, read_label_image
from .yolo import NAME_FILES, read_yolo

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
        if len(images) == 1 and path.is_file():
            self._by_stem[images[0].name] = [path]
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
            return self._path if self.coco.find(image) else None
        stems = (image.name, f"{image.stem}_{image.suffix[1:]}", *(image.stem + ending for ending in ENDINGS))
        own = (stem for stem in stems if stem in (image.stem, image.name) or stem not in self._stems)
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
