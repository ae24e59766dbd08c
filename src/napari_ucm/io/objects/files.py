"""Which reader opens a file, and which file has the objects of an image."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.arrays import Array, label_dtype
from ...core.files import PathLike
from ..class_list import FILE_NAME, ClassList
from ..read.checked import read_json
from .coco import CocoFile
from .drawing import Drawing
from .voc import CLASSES, INSTANCES, read_label_image
from .yolo import NAME_FILES

if TYPE_CHECKING:
    from ..class_list import ClassList
    from .drawing import Drawing


OBJECT_SUFFIXES = (".json", ".geojson", ".roi", ".zip", ".txt")


def is_object_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() in OBJECT_SUFFIXES


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in what goes wrong."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {path}. {error}") from error


def read_drawing(
    path: Path,
    size: tuple[int, ...] | None = None,
    image: Path | None = None,
    known: "ClassList | None" = None,
    stack_axis: str = "z",
) -> "Drawing":
    """The objects of one image. YOLO needs its `size`, and a COCO file of many needs `image`."""
    from ..class_list import ClassList
    from ..read.checked import read_json
    from .coco import CocoFile
    from .geojson import read_geojson
    from .imagej import read_rois
    from .labelme import read_labelme
    from .yolo import read_yolo

    with reading(path):
        if path.suffix.lower() in (".roi", ".zip"):
            return read_rois(path, stack_axis)
        if path.suffix.lower() == ".txt":
            return read_yolo(path, size, known or ClassList())
        values = read_json(path)
        keys = values.keys() if isinstance(values, dict) else ()
        if "images" in keys:
            file = CocoFile(values)
            return file.drawing(file.only(image))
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
    from ..read.image_file import require_memory
    from .drawing import Placement

    size = None if shape is None else tuple(shape[-2:])
    drawing = read_drawing(Path(path), size, None if image is None else Path(image))
    with reading(Path(path)):
        size = size or drawing.extent
        depths = [max((item.plane[axis] for item in drawing.objects), default=0) + 1 for axis in (0, 1)]
        leading = tuple(shape[:-2]) if shape else tuple(depth for depth in depths if depth > 1)
        stack = (leading if len(leading) == 2 else (*leading, 1) if depths[0] > 1 else (1, *leading, 1))[:2]
        if len(leading) > 2 or len(stack) < 2 or any(np.greater(depths, stack)):
            raise ValueError(f"Its objects need {depths[0]} times and {depths[1]} slices, not shape {shape}.")
        require_memory((*stack, *size), np.int32)
        laid = drawing.laid(Placement.whole(size))
    labels = np.zeros((*stack, *size), label_dtype(max(laid.names, default=0)))
    for plane, runs in laid.planes.items():
        runs.draw(size, tuple(map(range, size)), labels[plane])
    return labels.reshape((*leading, *size))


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
