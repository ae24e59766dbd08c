"""ImageJ's ROIs: one .roi file, or the ROI Manager's .zip."""

import base64
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from ...core.arrays import Array
from ...core.files import PathLike, replacing
from ..read.checked import explained
from .drawing import LONGEST_SIDE, NO_AREA, Drawing, Plane, Rings, as_label, extras_in
from .outlines import Export, Item, Polygon, Sheet, outlines

AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
BAD_OUTLINE = (RuntimeError, IndexError, OverflowError)
LARGEST_ROI = 2**26  # bytes
OUR_PROPERTIES = OURS, LABEL, LOCKED = "napari-ucm", "napari-ucm.label", "napari-ucm.locked"
ARC_STEPS = 256  # corners in a quarter of a circle
# The names that ImageJ and roifile make up: 0012-0345, F01-C2, or a UUID.
MADE_UP = re.compile(r"[\d\W_]*|F\d+-C\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NUMBERED = re.compile(r"(?P<name>.*?)(?:(?:^|[-_ ])(?P<number>[0-9]{1,18}))?", re.DOTALL)


def read_rois(path: Path, stack_axis: str = "z") -> Drawing:
    """A ROI's name, less a number at its end, is its class. A plain stack position counts `stack_axis`."""
    drawing = Drawing("imagej")
    for entry, data, roi in _decoded(path):
        roi.name = roi.name or (entry if path.suffix.lower() == ".zip" else "")
        plane = Plane(max(roi.t_position - 1, 0), max(roi.z_position - 1, 0))
        if roi.position > 0 and plane == Plane():
            plane = Plane(**{stack_axis: roi.position - 1})
        shapes, reason = [], NO_AREA
        if roi.roitype in AREAS and roi.options & ROI_OPTIONS.SPLINE_FIT:
            reason = "drawn as splines (in ImageJ, use Edit ▸ Selection ▸ Interpolate)"
        elif roi.roitype in AREAS and roi.subtype not in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            rings = [np.asarray(ring, float) for ring in _rings(roi) if len(ring)]
            if not rings or not all((np.abs(ring) <= LONGEST_SIDE).all() for ring in rings):
                raise ValueError(f"The ROI {roi.name!r} has no usable coordinates.")
            shapes = [Rings(rings)]
            drawing.has_planes |= max(roi.position, roi.t_position, roi.z_position) > 0
        (name, label), about = _meaning(roi), roi.properties
        fields: dict[str, Any] = {"plane": plane, "reason": reason, "locked": about.get(LOCKED) is True}
        fields |= {"label": as_label(about.get(LABEL)) or label, "extras": extras_in(about, OUR_PROPERTIES)}
        drawing.add([entry, base64.b64encode(data).decode()], name if shapes else None, shapes, **fields)
    return drawing


def _decoded(path: Path) -> list[tuple[str, bytes, ImagejRoi]]:
    """Each ROI after the stem of its file, and its bytes."""
    try:
        if path.suffix.lower() == ".roi":
            return [(path.stem, data := path.read_bytes(), ImagejRoi.frombytes(data))]
        with ZipFile(path) as archive:
            # macOS adds a hidden twin of each file.
            names = [name for name in archive.namelist() if re.search(r"(^|/)(?!\._)[^/]*\.roi$", name, re.I)]
            if archive.namelist() and not names:
                raise ValueError("there is no .roi file in it")
            files = [(Path(name).stem, archive.open(name).read(LARGEST_ROI)) for name in names]
        return [(stem, data, ImagejRoi.frombytes(data)) for stem, data in files]
    except FileNotFoundError, PermissionError:
        raise
    except Exception as error:  # zipfile and roifile have many kinds of error for a damaged file
        raise ValueError(f"It holds no ROIs of ImageJ, or is damaged: {error}") from error


def _meaning(roi: ImagejRoi) -> tuple[str | None, int | None]:
    """The class and the label."""
    parts = NUMBERED.fullmatch(roi.name)
    assert parts is not None
    number = int(parts["number"]) if parts["number"] else None
    if OURS in roi.properties:  # then a class may be called "1"
        return parts["name"] or None, number
    if MADE_UP.fullmatch(roi.name):
        return f"group {roi.group}" if roi.group else None, None
    return parts["name"], None


def _rings(roi: ImagejRoi) -> list[Array]:
    import shapely

    if roi.composite or roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        with explained(f"The ROI {roi.name!r} is curved or damaged:", *BAD_OUTLINE):
            return list(roi.coordinates(multi=True))
    low, high = np.array([[roi.left, roi.top], [roi.right, roi.bottom]], float)
    if roi.roitype == ROI_TYPE.OVAL:
        angles = np.linspace(0, 2 * np.pi, 4 * ARC_STEPS, endpoint=False)
        return [(low + high) / 2 + (high - low) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])]
    radius = max(0, min(roi.rounded_rect_arc_size, *(high - low - 0.01)) / 2)
    box = shapely.box(*(low + radius), *(high - radius))
    return [shapely.get_coordinates(box.buffer(radius, ARC_STEPS) if radius else box)]


MOVE, LINE, CLOSE = 0, 1, 4  # the steps of a Java path
LARGEST_SHORT = 2**15 - 1


def write_rois(path: PathLike, sheets: Iterable[Sheet], export: Export) -> None:
    """A ROI for each object on each plane. A new one is named by its class and label, as "nucleus-12"."""
    files = [
        (item.order, *_encoded(item, polygons, sheet, export))
        for sheet in sheets
        for item, polygons in sheet.each(outlines)
    ]
    uses = Counter[str]()
    with replacing(path) as partial, ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for _, entry, data in sorted(files, key=lambda file: file[0]):
            uses[entry.casefold()] += 1
            repeat = uses[entry.casefold()]
            archive.writestr(f"{entry}.roi" if repeat == 1 else f"{entry}.{repeat}.roi", data)


def _encoded(item: Item, polygons: list[Polygon] | None, sheet: Sheet, export: Export) -> tuple[str, bytes]:
    """The stem of its file and its bytes: those of its record, with what has changed since."""
    entry, text = item.original.values if item.original else ("", "")
    data = base64.b64decode(text)
    if polygons is None and item.is_as_described:
        return entry, data
    roi = old = ImagejRoi.frombytes(data) if data else ImagejRoi()
    if polygons is not None:
        roi = _roi([ring[:-1] for rings in polygons for ring in rings], is_traced=not export.tolerance)
        for field in ("name", "props", "group", "stroke_color", "fill_color", "stroke_width", "c_position"):
            setattr(roi, field, getattr(old, field))
        if len(sheet.position) == 1:  # a plain stack goes by this number alone
            roi.position = sum(sheet.position.values()) + 1
        roi.z_position, roi.t_position = sheet.position.get("z", -1) + 1, sheet.position.get("t", -1) + 1
    about = {key: value for key, value in roi.properties.items() if key not in (LABEL, LOCKED)}
    if item.original and item.name == item.original.name and OURS not in about:
        about[LABEL] = item.label  # the name that it came with stays
    else:
        roi.name, about[OURS] = f"{item.name}-{item.label}" if item.name else str(item.label), 1
        entry = re.sub(r"[^\w-]", "_", roi.name)
        if item.name and item.name != (item.original and item.original.name):
            roi.stroke_color = bytes([255, *export.categories[item.name].rgb])
    roi.properties = about | ({LOCKED: True} if item.locked else {})
    return entry, roi.tobytes()


def _roi(rings: list[Array], is_traced: bool) -> ImagejRoi:
    corners = np.concatenate(rings)
    (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    roi = ImagejRoi(left=left, top=top, right=right, bottom=bottom)
    if len(rings) == 1 and max(right, bottom, len(corners)) <= LARGEST_SHORT:
        roi.roitype = ROI_TYPE.TRACED if is_traced else ROI_TYPE.POLYGON
        roi.integer_coordinates, roi.n_coordinates = (corners - (left, top)).astype(np.int32), len(corners)
        return roi
    steps = [np.column_stack([[MOVE] + [LINE] * (len(ring) - 1), ring]) for ring in rings]
    roi.multi_coordinates = np.concatenate([np.append(ring, CLOSE) for ring in steps]).astype(np.float32)
    roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(roi.multi_coordinates)
    return roi
