"""Objects with their classes, from the files of other annotation tools. Each format has a module."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....core.arrays import Array, label_dtype
from ....core.files import PathLike

if TYPE_CHECKING:
    from ...class_list import ClassList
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
    from ...class_list import ClassList
    from ..checked import read_json
    from . import coco, geojson, imagej, labelme, yolo

    with reading(path):
        if path.suffix.lower() in (".roi", ".zip"):
            return imagej.read_rois(path, stack_axis)
        if path.suffix.lower() == ".txt":
            return yolo.read_yolo(path, size, known or ClassList())
        values = read_json(path)
        keys = values.keys() if isinstance(values, dict) else ()
        if "images" in keys:
            file = coco.CocoFile(values)
            return file.drawing(file.only(image))
        if "shapes" in keys:
            return labelme.read_labelme(values)
        if "type" in keys or isinstance(values, list):
            return geojson.read_geojson(values)
        raise ValueError("It is not COCO, labelme or GeoJSON.")


def read_object_labels(
    path: PathLike, shape: tuple[int, ...] | None = None, image: PathLike | None = None
) -> Array:
    """The objects of a file as labels, with 0 around them. Axes T and Z lead if an object lies along them.

    Without `shape`, which is the image's, a file that gives no size ends where its objects do.
    """
    from ...placement import Placement
    from ..image_file import require_memory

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
