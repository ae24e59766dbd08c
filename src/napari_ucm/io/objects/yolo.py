"""YOLO's text files: a class and a polygon on each line, as shares of the image's size."""

from pathlib import Path

import numpy as np
import orjson
import yaml
from pydantic import BaseModel

from ...core.files import PathLike, replacing
from ..class_list import LARGEST_ID, ClassList, ObjectClass
from ..read.checked import checked
from .drawing import Drawing, Outlined, Rings
from .outlines import Categories, Objects, one_ring, outlines

MARGIN = 0.5  # how far outside the image a corner may lie; more means that the numbers are pixels
NAME_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "obj.names")


class _Names(BaseModel, coerce_numbers_to_str=True):
    names: dict[int, str] | list[str]


def read_yolo(path: Path, size: tuple[int, ...] | None, known: ClassList) -> Drawing:
    """Class k has the id k + 1. Its name is from the data set's own files, or else from `known`."""
    if size is None:
        raise ValueError("YOLO's coordinates are shares of the image's size. Give that as `shape=`.")
    drawing = Drawing(size=size, classes=_classes_near(path))
    names = {id: name for name, id in known.ids.items()} | {kind.id: kind.name for kind in drawing.classes}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if not (words := line.split()):
            continue
        try:
            index, *values = map(float, words)
        except ValueError as error:
            raise ValueError(f"Line {number} is not numbers with spaces between them: {error}.") from None
        if not (index.is_integer() and 0 <= index < LARGEST_ID):
            raise ValueError(f"Line {number} starts with {words[0]}, which is not a class number.")
        points = np.reshape(values[: len(values) // 2 * 2], (-1, 2))  # a prediction ends with its confidence
        if len(points) < 2 or not (np.abs(points - 0.5) <= 0.5 + MARGIN).all():
            raise ValueError(f"Line {number} must go on with pairs of coordinates from 0 to 1.")
        if len(points) == 2:
            drawing.left_out["without an outline, such as boxes"] += 1
            continue
        if (id := int(index) + 1) not in names:
            names[id] = f"class {id - 1}"
            drawing.classes.append(ObjectClass(names[id], id))
        drawing.objects.append(Outlined([Rings([points * size[::-1]])], names[id]))
    return drawing


def _classes_near(path: Path) -> list[ObjectClass]:
    """Label files lie up to two folders below the names, as in labels/train or train/labels."""
    files = (folder / name for folder in path.resolve().parents[:3] for name in NAME_FILES)
    if (file := next(filter(Path.is_file, files), None)) is None:
        return []
    try:
        text = file.read_text("utf-8-sig")
        values = yaml.load(text, yaml.BaseLoader) if ".y" in file.suffix else {"names": text.splitlines()}
    except (yaml.YAMLError, UnicodeError) as error:
        raise ValueError(f"Cannot read the class names in {file}: {error}") from error
    names = checked(_Names, values, str(file)).names
    listed = names.items() if isinstance(names, dict) else enumerate(names)
    return [
        checked(ObjectClass, {"name": name.strip(), "id": index + 1}, str(file))
        for index, name in listed
        if name.strip()
    ]


def write_yolo(path: PathLike, objects: Objects, categories: Categories, tolerance: float = 0) -> None:
    """A line for each object: its class's id less 1, and one ring that takes in its parts and holes."""
    size = objects.place.full[::-1]
    decimals = len(str(max(size))) + 2  # to a hundredth of a pixel
    with replacing(path, durable=False) as partial, partial.open("wb") as file:
        for name, polygons in zip(objects.names, outlines(objects, tolerance), strict=True):
            parts = sorted(polygons, key=lambda rings: -len(rings[0]))
            open_rings = [one_ring(rings) for rings in parts]
            ring = one_ring([np.concatenate([ring, ring[:1]]) for ring in open_rings])
            numbers = orjson.dumps((ring / size).round(decimals).ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
            file.write(b"%d %b\n" % (categories.id_of(name) - 1, numbers[1:-1].replace(b",", b" ")))


def write_description(folder: Path, categories: Categories) -> None:
    """data.yaml, as Ultralytics reads it. It allows no gaps between the numbers of the classes."""
    import yaml

    names = {id: name for name, id in categories.ids.items()}
    listed = {id - 1: names.get(id, f"unused {id - 1}") for id in range(1, max(names, default=0) + 1)}
    text = yaml.safe_dump(
        {"train": "images", "val": "images", "names": listed}, allow_unicode=True, sort_keys=False
    )
    note = "# Set some images aside as `val` before you trust a score.\n"
    (folder / "data.yaml").write_text(note + text, "utf-8")
