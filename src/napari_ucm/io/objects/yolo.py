"""YOLO's text files: a class and a polygon on each line, as shares of the image's size."""

from pathlib import Path

import numpy as np
import yaml
from pydantic import BaseModel

from ...core.files import PathLike, replacing
from ..class_list import LARGEST_ID, ClassList, ObjectClass
from ..read.checked import checked, explained
from .drawing import BOX, Drawing, Rings
from .outlines import Categories, Export, Sheet, dumps, one_ring, outlines

MARGIN = 0.5  # how far outside the image a corner may lie; more means that the numbers are pixels
NAME_FILES = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "obj.names")
POSE = "with key points"
BOXES_REMAIN = "Some lines are still boxes. To train for segmentation, outline the boxes first."
BODY_POINTS = 17  # what the stock models of poses predict


class _Description(BaseModel, coerce_numbers_to_str=True):
    names: dict[int, str] | list[str] = []
    kpt_shape: tuple[int, int] | None = None


def read_yolo(path: Path, size: tuple[int, ...] | None, known: ClassList) -> Drawing:
    """Class k has the id k + 1. Its name is from the data set's own files, or else from `known`."""
    if size is None:
        raise ValueError("YOLO's coordinates are shares of the image's size. Give that as `shape=`.")
    classes, has_poses = _described_near(path)
    drawing = Drawing("yolo", size, classes)
    names = {id: name for name, id in known.ids.items()} | {kind.id: kind.name for kind in classes}
    lines = [line.split() for line in path.read_text("utf-8-sig").splitlines()]
    is_tracked = any(len(words) > 5 and words[-1].isdigit() and int(words[-1]) > 2 for words in lines)
    for number, words in (line for line in enumerate(lines, 1) if line[1]):
        with explained(f"Line {number} is not numbers with spaces between them:"):
            index, *values = map(float, words)
        if not (index.is_integer() and 0 <= index < LARGEST_ID):
            raise ValueError(f"Line {number} starts with {words[0]}, which is not a class number.")
        if (id := int(index) + 1) not in names:
            names[id] = f"class {id - 1}"
            drawing.classes.append(ObjectClass(names[id], id))
        is_pose, count = len(values) > 6 and (has_poses or _is_pose(values)), len(values)
        # A prediction may end with its confidence, and then with the id of its track, which counts from 1.
        if count > 4 and words[-1].isdigit() and values[-1] >= 1:
            count -= is_tracked or values[-1] > 1 or (count == 6 and _is_box(values))
        points = np.reshape(values[: 4 if is_pose else count // 2 * 2], (-1, 2))
        if len(points) < 2 or not (np.abs(points - 0.5) <= 0.5 + MARGIN).all():
            raise ValueError(f"Line {number} must go on with pairs of coordinates from 0 to 1.")
        end = len(words) if is_pose else 1 + points.size
        line = [" ".join(words[1:end]), " ".join(words[end:])]
        extras = ("confidences and track ids",) * (end < len(words))
        points = points * size[::-1]
        if len(points) > 2:
            drawing.add(line, names[id], [Rings([points])], extras=extras)
        elif is_pose:
            drawing.add(line, names[id], reason=POSE, extras=extras)
        else:
            box = tuple(np.ravel([points[0] - points[1] / 2, points[0] + points[1] / 2]).tolist())
            drawing.add(line, names[id], reason=BOX, box=box, extras=extras)
    return drawing


def _is_box(values: list[float]) -> bool:
    """Whether the first four can be the centre and the sides of a box in the image."""
    centre, sides = np.reshape(values[:4], (2, 2))
    return bool((sides > 0).all() and (np.abs(centre - 0.5) + sides / 2 <= 0.501).all())


def _is_pose(values: list[float]) -> bool:
    """A box, and then points as x, y and how well each is seen. No polygon looks like either kind below."""
    points = np.reshape(values[4 : 4 + (len(values) - 4) // 3 * 3], (-1, 3))
    if (len(values) - 4) % 3 == 0 and points[:, 2].max() == 2 and np.isin(points[:, 2], (0, 1, 2)).all():
        return True  # drawn by a person
    if len(points) != BODY_POINTS or not _is_box(values):
        return False
    centre, reach = np.array(values[:2]), 0.6 * np.array(values[2:4])
    low, high = centre - reach, centre + reach
    seen = points[points[:, 2] > 0.5, :2]
    is_no_coordinate = ((points[:, 2:] < low) | (points[:, 2:] > high)).all(axis=1)
    return bool(len(seen) > 2 and ((seen >= low) & (seen <= high)).all() and is_no_coordinate.any())


def _described_near(path: Path) -> tuple[list[ObjectClass], bool]:
    """The classes, and whether the lines are poses. Label files lie up to two folders below that file."""
    files = (folder / name for folder in path.resolve().parents[:3] for name in NAME_FILES)
    if (file := next(filter(Path.is_file, files), None)) is None:
        return [], False
    with explained(f"Cannot read the class names in {file}:", yaml.YAMLError):
        text = file.read_text("utf-8-sig")
        values = yaml.load(text, yaml.BaseLoader) if ".y" in file.suffix else {"names": text.splitlines()}
    about = checked(_Description, values, str(file))
    listed = about.names.items() if isinstance(about.names, dict) else enumerate(about.names)
    classes = [{"name": name.strip(), "id": index + 1} for index, name in listed if name.strip()]
    return [checked(ObjectClass, kind, str(file)) for kind in classes], about.kpt_shape is not None


def write_yolo(path: PathLike, sheet: Sheet, export: Export, to_train: bool = False) -> None:
    """A line for each object: its class's id less 1, and one ring that takes in its parts and holes.

    A trainer would take what ends the line of a prediction for coordinates, so `to_train` leaves that out.
    """
    size = sheet.size[::-1]
    decimals = len(str(max(size))) + 2  # to a hundredth of a pixel
    with replacing(path, durable=False) as partial, partial.open("wb") as file:
        for item, polygons in sheet.each(outlines):
            if polygons is None and item.original:
                numbers = " ".join(item.original.values[: 1 if to_train else 2]).strip().encode()
                export.report.dropped.update(item.original.extras if to_train else ())
                if to_train and item.original.box and BOXES_REMAIN not in export.report.notes:
                    export.report.notes.append(BOXES_REMAIN)
            else:
                parts = map(one_ring, sorted(polygons or [], key=lambda rings: -len(rings[0])))
                ring = one_ring([np.concatenate([ring, ring[:1]]) for ring in parts])
                numbers = dumps((ring / size).round(decimals).ravel())[1:-1].replace(b",", b" ")
            file.write(b"%d %b\n" % (export.categories.id_of(item.name) - 1, numbers))


def write_description(folder: Path, categories: Categories, is_split: bool) -> None:
    """data.yaml, as Ultralytics reads it. It allows no gaps between the numbers of the classes."""
    names = {id: name for name, id in categories.ids.items()}
    listed = {id - 1: names.get(id, f"unused {id - 1}") for id in range(1, max(names, default=0) + 1)}
    parts = {part: f"images/{part}" if is_split else "images" for part in ("train", "val")}
    text = yaml.safe_dump(parts | {"names": listed}, allow_unicode=True, sort_keys=False)
    note = "" if is_split else "# Set some images aside as `val` before you trust a score.\n"
    (folder / "data.yaml").write_text(note + text, "utf-8")
