"""COCO's JSON for instance segmentation."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from ...core.arrays import Array
from ...core.files import PathLike, replacing
from ...core.runs import runs
from ..placement import spread
from .outlines import Categories, Objects, one_ring, outlines


def write_coco(
    path: PathLike,
    images: Iterable[tuple[str, Objects]],
    categories: Categories,
    rle: bool = False,
    tolerance: float = 0,
) -> None:
    """Write the objects of each named image, all as polygons or with `rle` all as masks.

    pycocotools gives back the exact pixels of both, holes included. One image is in memory at a time.
    """
    if rle and tolerance:
        raise ValueError("A tolerance simplifies polygons, so it does not go with masks.")
    entries: list[dict[str, Any]] = []
    annotations: list[orjson.Fragment] = []
    for image, (file_name, objects) in enumerate(images, 1):
        height, width = objects.place.full
        entries.append({"id": image, "file_name": file_name, "height": height, "width": width})
        for label, name, shape in zip(
            objects.labels, objects.names, _shapes(objects, rle, tolerance), strict=True
        ):
            item = {"id": len(annotations) + 1, "image_id": image, "category_id": categories.id_of(name)}
            item |= {"label": label, "iscrowd": 0, **shape}
            # A copy, since orjson's own buffer may be many times longer than its text.
            annotations.append(
                orjson.Fragment(orjson.dumps(item, option=orjson.OPT_SERIALIZE_NUMPY).decode())
            )
    # Classes that no image shows are listed too, so that ids agree from file to file.
    kinds = [{"id": id, "name": name, "supercategory": ""} for name, id in categories.ids.items()]
    about = {"info": {"description": "Exported by napari-ucm"}, "licenses": []}
    whole = about | {"categories": as_ascii(kinds), "images": as_ascii(entries), "annotations": annotations}
    with replacing(path) as partial:
        partial.write_bytes(orjson.dumps(whole, option=orjson.OPT_APPEND_NEWLINE))


def as_ascii(value: Any) -> orjson.Fragment:
    """pycocotools reads a file in its system's encoding, and would garble other text."""
    return orjson.Fragment(json.dumps(value))


def _shapes(objects: Objects, rle: bool, tolerance: float) -> Iterator[dict[str, Any]]:
    """The area, box and segmentation of each object, from its runs."""
    if not objects.labels:
        return
    lines = objects.ids.T if rle else objects.ids  # a mask goes down the columns; rows are quicker
    flat = lines.ravel()
    starts, lengths = runs(flat, row=lines.shape[1])
    owners = flat[starts].astype(np.min_scalar_type(len(objects.labels)))
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners == 0) :]
    firsts = np.flatnonzero(np.diff(owners[order], prepend=0))
    line, place = np.divmod(starts[order], lines.shape[1])
    across, along = (objects.place.edges(axis) for axis in ((1, 0) if rle else (0, 1)))
    sides = (across[line], across[line + 1]), (along[place], along[place + lengths[order]])
    (left, right), (top, bottom) = sides if rle else sides[::-1]
    areas = np.add.reduceat((right - left) * (bottom - top), firsts)
    x, y = np.minimum.reduceat(left, firsts), np.minimum.reduceat(top, firsts)
    boxes = np.column_stack(
        [x, y, np.maximum.reduceat(right, firsts) - x, np.maximum.reduceat(bottom, firsts) - y]
    )
    segmentations: Iterable[Any]
    if rle:
        spans = (slice(*span) for span in pairwise([*firsts.tolist(), len(starts)]))
        segmentations = (
            _mask(left[own], right[own], top[own], bottom[own], objects.place.full) for own in spans
        )
    else:
        segmentations = ([one_ring(rings).ravel() for rings in own] for own in outlines(objects, tolerance))
    for area, box, segmentation in zip(areas.tolist(), boxes.tolist(), segmentations, strict=True):
        yield {"area": area, "bbox": box, "segmentation": segmentation}


def _mask(left: Array, right: Array, top: Array, bottom: Array, size: tuple[int, ...]) -> dict[str, Any]:
    """The run-length mask of these disjoint rectangles."""
    from pycocotools import mask

    height, width = size
    if height * width >= 2**32:
        raise ValueError(f"COCO's masks hold under 2³² pixels, and the image has shape {size}. Use polygons.")
    box, column = spread(left, right)
    places = np.concatenate([column * height + top[box], column * height + bottom[box], [height * width]])
    places, counts = np.unique(places, return_counts=True)
    changes = places[(counts == 1) | (places == height * width)]  # a run may go on into the next column
    lengths = {"size": size, "counts": np.diff(changes, prepend=0).tolist()}
    return {"size": size, "counts": mask.frPyObjects(lengths, height, width)["counts"].decode()}
