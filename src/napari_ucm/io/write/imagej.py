"""ROIs as ImageJ's ROI Manager opens them."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable

import numpy as np
from roifile import ROI_TYPE, ImagejRoi

from ...core.arrays import Array
from ...core.files import PathLike, replacing
from .outlines import Categories, Objects, outlines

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
