"""labelme's JSON. Its shapes are drawn by Pillow, as in labelme, whose lines belong to the object."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Base64Bytes, BaseModel

from ..read.checked import checked
from ..read.image_file import require_memory
from .drawing import Bitmap, Coordinate, Drawing, Outlined, Side

NO_OBJECT = ("_background_", "__ignore__")
LEAST_POINTS = {"polygon": 3, "oriented_rectangle": 4, "rectangle": 2, "circle": 2, "mask": 2}


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[Coordinate, Coordinate]]
    group_id: int | str | None = None
    shape_type: str | None = None
    mask: Base64Bytes | None = None


class _File(BaseModel):
    shapes: list[_Shape]
    imageHeight: Side
    imageWidth: Side


def read_labelme(values: Any) -> Drawing:
    """Shapes with the same label and group are one object."""
    file = checked(_File, values, "The labelme file")
    size = file.imageHeight, file.imageWidth
    require_memory(size, np.int32)
    drawing, groups = Drawing(size=size, stacked=True, grouped=True), dict[object, int]()
    sheet = Image.new("L", size[::-1])
    for index, shape in enumerate(file.shapes):
        kind = shape.shape_type or "polygon"
        if len(shape.points) < LEAST_POINTS.get(kind, math.inf):
            drawing.left_out["without an area, such as lines and points"] += 1
            continue
        group = index if shape.group_id is None else (shape.label, shape.group_id)
        label = None if shape.label in NO_OBJECT else groups.setdefault(group, len(groups) + 1)
        bitmap = _pasted(shape) if kind == "mask" else _drawn(kind, shape.points, sheet)
        drawing.objects.append(Outlined([bitmap], shape.label or None, label, erases=label is None))
    return drawing


def _drawn(kind: str, points: list[tuple[float, float]], sheet: Image.Image) -> Bitmap:
    """Draw on the empty sheet, take the shape's box from it, and wipe that."""
    corners, pen = np.array(points), ImageDraw.Draw(sheet)
    if kind == "circle":
        corners = corners[0] + np.array([[-1], [1]]) * math.dist(points[0], points[1])
    bounds = [*corners.min(axis=0), *corners.max(axis=0)]
    if kind == "circle":
        pen.ellipse(bounds, 1, 1)
    elif kind == "rectangle":
        pen.rectangle(bounds, 1, 1)
    else:
        pen.polygon(points, 1, 1)
    left, top, right, bottom = np.add(bounds, [-1, -1, 2, 2]).clip(0, sheet.size * 2).astype(int).tolist()
    mask = np.array(sheet.crop((left, top, right, bottom))).reshape(bottom - top, right - left) != 0
    sheet.paste(0, (left, top, right, bottom))
    return Bitmap((top, left), mask)


def _pasted(shape: _Shape) -> Bitmap:
    try:
        with Image.open(io.BytesIO(shape.mask or b""), formats=["PNG"]) as picture:
            mask = np.array(picture.convert("L")) != 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"The mask of a shape {shape.label!r} is not a PNG.") from error
    left, top = shape.points[0]
    return Bitmap((int(top), int(left)), mask)
