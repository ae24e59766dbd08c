"""Which objects belong to which image: in one COCO file, or in a folder with a file for each."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...class_list import FILE_NAME, ClassList
from ..checked import read_json
from . import OBJECT_SUFFIXES, is_object_file, read_drawing, reading
from .coco import CocoFile
from .drawing import Drawing
from .voc import CLASSES, INSTANCES, read_label_image
from .yolo import NAME_FILES

LABEL_SUFFIXES = (".png", ".tif", ".tiff")
ENDINGS = ("", "_rois", "_RoiSet", "_labels", " labels", "_label", "_masks", "_mask", "_cp_masks")


def read_objects(
    path: Path, size: tuple[int, ...], image: Path | None, known: ClassList, stack_axis: str = "z"
) -> Drawing:
    """The objects of one image, from a file of outlines or a label image."""
    if is_object_file(path):
        return read_drawing(path, size, image, known, stack_axis)
    with reading(path):
        return read_label_image(path, known)


def data_set_of(file: Path) -> Path:
    """A COCO file itself, and for a file of any other data set, the folder to search."""
    with reading(file):
        return file if _coco_values(file) else file.parent


def _coco_values(path: Path) -> Any:
    values = read_json(path) if path.suffix.lower() == ".json" else None
    return values if isinstance(values, dict) and "images" in values else None


class AnnotationFiles:
    """A COCO file, or a folder that is searched at every depth for files named as the images are."""

    def __init__(self, path: Path, images: list[Path], known: ClassList) -> None:
        self._path, self._known = path, known
        self._coco: CocoFile | None = None
        self._by_stem = defaultdict[str, list[Path]](list)
        if len(images) == 1 and path.is_file():
            self._by_stem[images[0].name] = [path]
            return
        if path.is_dir():
            self._index({image.resolve() for image in images})
            return
        with reading(path):
            if not (values := _coco_values(path)):
                raise ValueError("For many images, give a COCO file, or the folder with a file for each.")
            self._coco = CocoFile(values)

    def _index(self, images: set[Path]) -> None:
        for folder, inner, names in os.walk(self._path.resolve()):
            # Folders of pictures: the images themselves, and labelme's overlays.
            inner[:] = [
                name
                for name in inner
                if not name.startswith(".") and name != "JPEGImages" and not name.endswith("Visualization")
            ]
            has_masks = "images" not in Path(folder).relative_to(self._path.resolve()).parts
            for file in (Path(folder, name) for name in names if name not in (FILE_NAME, *NAME_FILES)):
                if file.suffix.lower() in OBJECT_SUFFIXES + LABEL_SUFFIXES * has_masks and file not in images:
                    self._by_stem[file.stem].append(file)

    def has(self, image: Path) -> bool:
        return bool(self._coco.find(image) if self._coco else self._file_of(image))

    def drawing(self, image: Path, size: tuple[int, ...]) -> Drawing:
        if self._coco:
            with reading(self._path):
                return self._coco.drawing(self._coco.only(image))
        if (file := self._file_of(image)) is None:
            raise ValueError(f"There is no file for {image.name} in {self._path}.")
        return read_objects(file, size, image, self._known)

    def _file_of(self, image: Path) -> Path | None:
        stems = (image.name, f"{image.stem}_{image.suffix[1:]}", *(image.stem + ending for ending in ENDINGS))
        files = next((self._by_stem[stem] for stem in stems if self._by_stem.get(stem)), [])
        if any(file.parent.name == INSTANCES for file in files):
            files = [file for file in files if file.parent.name != CLASSES]  # it is read with the instances
        # Such as labels/train and labels/val.
        files = [file for file in files if file.parent.name == image.resolve().parent.name] or files
        if len(files) > 1:
            raise ValueError(f"Both {files[0]} and {files[1]} could be its objects. Give the folder of one.")
        return files[0] if files else None
