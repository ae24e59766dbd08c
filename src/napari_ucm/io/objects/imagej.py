"""ImageJ's ROIs: one .roi file, or the ROI Manager's .zip."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from ...core.arrays import Array
from ...core.files import PathLike, replacing
from .drawing import LONGEST_SIDE, Drawing, Outlined, Plane, Rings
from .outlines import Categories, Objects, outlines

AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
LARGEST_ROI = 2**26  # bytes
ARC_STEPS = 256  # corners in a quarter of a circle
# The names that ImageJ and roifile make up: 0012-0345, F01-C2, or a UUID.
MADE_UP = re.compile(r"[\d\W_]*|F\d+-C\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NUMBERED = re.compile(r"(?P<name>.*?)(?:(?:^|[-_ ])(?P<number>[0-9]{1,18}))?", re.DOTALL)


def read_rois(path: Path, stack_axis: str = "z") -> Drawing:
    """A ROI's name, less a number at its end, is its class. A plain stack position counts `stack_axis`."""
    drawing = Drawing()
    for roi in _decoded(path):
        if roi.roitype not in AREAS or roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
            drawing.left_out["without an area, such as lines and points"] += 1
            continue
        if roi.options & ROI_OPTIONS.SPLINE_FIT:
            drawing.left_out["drawn as splines (in ImageJ, use Edit ▸ Selection ▸ Interpolate)"] += 1
            continue
        rings = [np.asarray(ring, float) for ring in _rings(roi) if len(ring)]
        if not rings or not all((np.abs(ring) <= LONGEST_SIDE).all() for ring in rings):
            raise ValueError(f"The ROI {roi.name!r} has no usable coordinates.")
        plane = Plane(max(roi.t_position - 1, 0), max(roi.z_position - 1, 0))
        if roi.position > 0 and plane == Plane():
            plane = Plane(**{stack_axis: roi.position - 1})
        drawing.has_planes |= max(roi.position, roi.t_position, roi.z_position) > 0
        drawing.objects.append(Outlined([Rings(rings)], *_meaning(roi), plane))
    return drawing


def _decoded(path: Path) -> list[ImagejRoi]:
    try:
        if path.suffix.lower() == ".roi":
            return [ImagejRoi.frombytes(path.read_bytes())]
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden twin of each file.
            names = [name for name in archive.namelist() if re.search(r"(^|/)(?!\._)[^/]*\.roi$", name, re.I)]
            if archive.namelist() and not names:
                raise ValueError("there is no .roi file in it")
            rois = [ImagejRoi.frombytes(archive.open(name).read(LARGEST_ROI)) for name in names]
        for roi, name in zip(rois, names, strict=True):
            roi.name = roi.name or Path(name).stem
        return rois
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # zipfile and roifile have many kinds of error for a damaged file
        raise ValueError(f"It holds no ROIs of ImageJ, or is damaged: {error}") from error


def _meaning(roi: ImagejRoi) -> tuple[str | None, int | None]:
    """The class and the label."""
    parts = NUMBERED.fullmatch(roi.name)
    assert parts is not None
    number = int(parts["number"]) if parts["number"] else None
    if "napari-ucm" in roi.properties:  # then a class may be called "1"
        return parts["name"] or None, number
    if MADE_UP.fullmatch(roi.name):
        return f"group {roi.group}" if roi.group else None, None
    return parts["name"], None


def _rings(roi: ImagejRoi) -> list[Array]:
    import shapely

    if roi.composite or roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        try:
            return list(roi.coordinates(multi=True))
        except (RuntimeError, IndexError, ValueError, OverflowError) as error:
            raise ValueError(f"The outline of the ROI {roi.name!r} is curved or damaged: {error}") from error
    low, high = np.array([[roi.left, roi.top], [roi.right, roi.bottom]], float)
    if roi.roitype == ROI_TYPE.OVAL:
        angles = np.linspace(0, 2 * np.pi, 4 * ARC_STEPS, endpoint=False)
        return [(low + high) / 2 + (high - low) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])]
    radius = max(0, min(roi.rounded_rect_arc_size, *(high - low - 0.01)) / 2)
    box = shapely.box(*(low + radius), *(high - radius))
    return [shapely.get_coordinates(box.buffer(radius, ARC_STEPS) if radius else box)]


MOVE, LINE, CLOSE = 0, 1, 4  # the steps of a Java path
LARGEST_SHORT = 2**15 - 1


def write_rois(
    path: PathLike,
    planes: Iterable[tuple[dict[str, int], Objects]],
    categories: Categories,
    tolerance: float = 0,
) -> None:
    """A ROI for each object on each plane, named by its class and label, as in "nucleus-12"."""
    uses = Counter[str]()
    with (
        replacing(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for position, objects in planes:
            traced = outlines(objects, tolerance)
            for label, name, polygons in zip(objects.labels, objects.names, traced, strict=True):
                roi = _roi([ring[:-1] for rings in polygons for ring in rings], is_traced=not tolerance)
                roi.name, roi.properties = f"{name}-{label}" if name else str(label), {"napari-ucm": 1}
                if name:
                    roi.stroke_color = bytes([255, *categories[name].rgb])
                if len(position) == 1:  # a plain stack goes by this number alone
                    roi.position = sum(position.values()) + 1
                roi.z_position, roi.t_position = position.get("z", -1) + 1, position.get("t", -1) + 1
                entry = re.sub(r"[^\w-]", "_", roi.name)
                uses[entry.casefold()] += 1
                repeat = uses[entry.casefold()]
                archive.writestr(f"{entry}.roi" if repeat == 1 else f"{entry}.{repeat}.roi", roi.tobytes())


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
