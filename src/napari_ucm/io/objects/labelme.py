"""labelme's JSON. Its shapes are drawn by Pillow, as in labelme, whose lines belong to the object."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Base64Bytes, BaseModel

from ...core.arrays import Array
from ...core.files import PathLike, write_file
from ..read.checked import checked, explained
from ..read.image_file import require_memory
from .drawing import VOID, Bitmap, Coordinate, Drawing, Placement, Rings, Side, as_label, extras_in
from .outlines import UNNAMED, Polygon, Sheet, dumps, outlines

NO_OBJECT = ("_background_", "__ignore__")
OWN_HEADER: dict[str, Any] = {"version": "5.5.0", "flags": {}, "imageData": None}
BAD_PNG = (OSError, SyntaxError, Image.DecompressionBombError)
LEAST_POINTS = {"polygon": 3, "rectangle": 2, "circle": 2, "mask": 2}
LEAST_POINTS |= dict.fromkeys(("oriented_rectangle", "rotation", "quadrilateral"), 4)


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[Coordinate, Coordinate]]
    group_id: int | str | None = None
    shape_type: str | None = None
    mask: Base64Bytes | None = None


class _LabelmeFile(BaseModel):
    shapes: list[_Shape]
    imageHeight: Side
    imageWidth: Side


def read_labelme(values: Any) -> Drawing:
    """Shapes with the same label and group are one object. Void takes pixels from the shapes before it."""
    file = checked(_LabelmeFile, values, "The labelme file")
    size = file.imageHeight, file.imageWidth
    require_memory(size, np.int32)
    header = values | {"shapes": [], "imageData": None}  # no second copy of the pixels
    drawing, groups = Drawing("labelme", size, header=header, stacked=True, grouped=True), dict[object, int]()
    canvas, bitmaps = Image.new("L", size[::-1]), list[Bitmap]()
    for index, (shape, entry) in enumerate(zip(file.shapes, values["shapes"], strict=True)):
        if (bitmap := _bitmap(shape, canvas)) is None:
            drawing.add(entry, shape.label)
        elif shape.label in NO_OBJECT:
            drawing.add(entry, None, reason=VOID)
            for earlier in bitmaps:
                earlier.mask[_within(bitmap, earlier)] = False
        else:
            group = index if shape.group_id is None else (shape.label, shape.group_id)
            label, extras = groups.setdefault(group, len(groups) + 1), extras_in(entry, _Shape.model_fields)
            points = np.array(shape.points)
            is_box = shape.shape_type == "rectangle"
            box = (*points.min(0).tolist(), *points.max(0).tolist()) if is_box else None
            drawing.add(entry, shape.label, [bitmap], label=label, extras=extras, box=box)
            bitmaps.append(bitmap)
    return drawing


def _bitmap(shape: _Shape, canvas: Image.Image) -> Bitmap | None:
    kind = shape.shape_type or "polygon"
    if len(shape.points) < LEAST_POINTS.get(kind, math.inf):
        return None
    return _pasted(shape) if kind == "mask" else _drawn(kind, shape.points, canvas)


def _within(one: Bitmap, other: Bitmap) -> Array:
    """One mask, seen through the box of another."""
    top, left = np.subtract(other.corner, one.corner).tolist()
    height, width = other.mask.shape
    part = Image.fromarray(one.mask).crop((left, top, left + width, top + height))
    return np.array(part).reshape(height, width)


def _drawn(kind: str, points: list[tuple[float, float]], canvas: Image.Image) -> Bitmap:
    """Draw on the empty canvas, take the shape's box from it, and wipe that."""
    corners, pen = np.array(points), ImageDraw.Draw(canvas)
    if kind == "circle":
        corners = corners[0] + np.array([[-1], [1]]) * math.dist(points[0], points[1])
    bounds = [*corners.min(axis=0), *corners.max(axis=0)]
    if kind == "circle":
        pen.ellipse(bounds, 1, 1)
    elif kind == "rectangle":
        pen.rectangle(bounds, 1, 1)
    else:
        pen.polygon(points, 1, 1)
    left, top, right, bottom = np.add(bounds, [-1, -1, 2, 2]).clip(0, canvas.size * 2).astype(int).tolist()
    mask = np.array(canvas.crop((left, top, right, bottom))).reshape(bottom - top, right - left) != 0
    canvas.paste(0, (left, top, right, bottom))
    return Bitmap((top, left), mask)


def _pasted(shape: _Shape) -> Bitmap:
    with explained(f"The mask of a shape {shape.label!r} is not a PNG:", *BAD_PNG):
        mask = np.array(Image.open(io.BytesIO(shape.mask or b""), formats=["PNG"]).convert("L")) != 0
    left, top = shape.points[0]
    return Bitmap((int(top), int(left)), mask)


def write_labelme(path: PathLike, sheet: Sheet, image_name: str) -> None:
    """From back to front. A new object is a polygon for each part, or a mask if it has holes."""
    (height, width), entries = sheet.size, sheet.each(outlines)
    canvas = Image.new("L", (width, height))
    records = [item.original for item, _ in entries if item.original]
    voids = {own.order: _bitmap_of(own.values, canvas) for own in records if own.reason == VOID}
    groups = (as_label(record.values.get("group_id")) or 0 for record in records)
    last_group, shapes = max(groups, default=0), []
    members = defaultdict[object, set[int | None]](set)
    for item, _ in entries:
        if (own := item.original) and not own.reason and own.values.get("group_id") is not None:
            members[item.name, own.values["group_id"]].add(item.label)
    # The objects take the places that they had in the file, in their present order.
    lasts = {item.label: item.order for item, _ in entries}
    ranked = sorted(lasts.keys() & sheet.depths, key=lambda label: sheet.depths[label or 0])
    places = dict(zip(ranked, sorted(lasts[label] for label in ranked), strict=True))
    # Void cuts the shapes before it. If one moves past it, it goes first, and they are written as cut.
    passes_void = any((places[label] < at) != (lasts[label] < at) for label in places for at in voids)
    for item, polygons in entries:
        record = item.original
        shape = dict(record.values) if record else {"group_id": None, "description": "", "flags": {}}
        if not record or item.name != record.name:
            shape["label"] = item.name or UNNAMED
        place = places.get(item.label, math.inf)
        if record and (record.reason or place == lasts[item.label]):
            place = record.order
        parts = [{}] if polygons is None else _parts(polygons, sheet.size)
        if passes_void and record and record.reason == VOID:
            place = -math.inf
        elif passes_void and record and not record.reason and polygons is None:
            parts = _less_voids(record.values, [voids[at] for at in voids if at > record.order], canvas)
        # Under its new name, it must not fall together with another object of the same group.
        is_renamed = record and item.name != record.name
        is_regrouped = is_renamed and len(members.get((item.name, shape.get("group_id")), ())) > 1
        if is_regrouped or (len(parts) > 1 and shape.get("group_id") is None):
            shape["group_id"] = last_group + (item.label or 0)
        is_over_void = (_overlap(part, void, canvas) for part in parts for void in voids.values())
        if polygons is not None and not passes_void and any(is_over_void):
            place = math.inf  # painted over void, which must not take it back
        shapes += [((place, sheet.depths.get(item.label or 0, -1)), shape | part) for part in parts]
    listed = [shape for _, shape in sorted(shapes, key=lambda pair: pair[0])]
    about = {"shapes": listed, "imagePath": image_name, "imageHeight": height, "imageWidth": width}
    write_file(path, dumps((sheet.header or OWN_HEADER) | about), durable=False)


def _bitmap_of(values: dict[str, Any], canvas: Image.Image) -> Bitmap | None:
    return _bitmap(checked(_Shape, values | {"label": ""}, "A shape"), canvas)


def _overlap(part: dict[str, Any], void: Bitmap | None, canvas: Image.Image) -> bool:
    own = _bitmap_of(part, canvas)
    return bool(own and void and (_within(void, own) & own.mask).any())


def _less_voids(
    part: dict[str, Any], voids: list[Bitmap | None], canvas: Image.Image
) -> list[dict[str, Any]]:
    cutting, own = [void for void in voids if void and _overlap(part, void, canvas)], _bitmap_of(part, canvas)
    if not (cutting and own):
        return [{}]
    return [_as_mask(own.corner, own.mask & ~np.any([_within(void, own) for void in cutting], axis=0))]


def _parts(polygons: list[Polygon], size: tuple[int, ...]) -> list[dict[str, Any]]:
    if all(len(rings) == 1 for rings in polygons):
        return [{"points": _centres(ring), "shape_type": "polygon", "mask": None} for (ring,) in polygons]
    runs = Rings([ring for rings in polygons for ring in rings]).runs(Placement.whole(size))
    return [_as_mask(*runs.crop(size, np.uint8))]


def _as_mask(corner: Sequence[int], mask: Array) -> dict[str, Any]:
    top, left = corner
    Image.fromarray(mask.astype(np.uint8)).save(png := io.BytesIO(), "PNG")
    corners = [[left, top], [left + mask.shape[1] - 1, top + mask.shape[0] - 1]]
    return {"points": corners, "shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode()}


def _centres(ring: Array) -> list[list[float]]:
    """From a ring along the edges of pixels to one through the pixels just inside, which labelme fills."""
    sides = np.diff(ring, axis=0)
    inward = sides[:, ::-1] * (-1, 1) / np.hypot(*sides.T)[:, None]
    return (ring[:-1] + (inward + np.roll(inward, 1, axis=0)).clip(-1, 1) / 2 - 0.5).round().tolist()
