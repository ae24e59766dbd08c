"""COCO's JSON for instance segmentation."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.atomic import PathLike
from ...core.jit import kernel
from ...core.runs import runs
from .json_text import array_of, encode, write_array, writing
from .objects import Objects
from .outlines import outlines

UNNAMED = "object"


def write_coco(path: PathLike, images: Iterable[tuple[str, Objects]], rle: bool = False) -> None:
    """Write the objects of each named image. One image is in memory at a time.

    An object is polygons, which every reader takes, unless it has holes or `rle` is set: then it is a
    run-length mask. pycocotools gives back the exact pixels of both. Categories go by name.
    """
    entries: list[dict[str, Any]] = []
    categories: dict[str, int] = {}
    numbers = count(1)

    def annotations() -> Iterator[bytes]:
        for image, (file_name, objects) in enumerate(images, 1):
            height, width = objects.ids.shape
            entries.append({"id": image, "file_name": file_name, "height": height, "width": width})
            # Classes that this image lacks are listed too, so that ids agree from file to file.
            for name in objects.classes:
                categories.setdefault(name, len(categories) + 1)
            for label, kind, shape in zip(
                objects.labels, objects.names, _shapes(objects.ids, rle), strict=True
            ):
                category = categories.setdefault(kind or UNNAMED, len(categories) + 1)
                yield b'{"id":%d,"image_id":%d,"category_id":%d,"label":%d,"iscrowd":0,%b}' % (
                    next(numbers),
                    image,
                    category,
                    label,
                    shape,
                )

    with writing(path) as file:
        file.write(b'{"info":{"description":"Exported by napari-ucm"},"licenses":[],"annotations":')
        write_array(file, annotations())
        file.write(b',"images":')
        write_array(file, map(encode, entries))
        file.write(b',"categories":')
        write_array(
            file, (encode({"id": i, "name": name, "supercategory": ""}) for name, i in categories.items())
        )
        file.write(b"}\n")


def _shapes(ids: Array, rle: bool) -> Iterator[bytes]:
    """The area, box and segmentation of objects 1..n, from their runs down the columns."""
    height, width = ids.shape
    flat = ids.ravel("F")
    starts, lengths = runs(flat, row=height)
    order = np.argsort(flat[starts], kind="stable")
    order = order[flat[starts[order]] > 0]
    if len(order) == 0:
        return
    starts, lengths = starts[order], lengths[order]
    firsts = np.flatnonzero(np.diff(flat[starts], prepend=0))
    stops = np.append(firsts[1:], len(starts))
    columns, rows = np.divmod(starts, height)
    left, top = columns[firsts], np.minimum.reduceat(rows, firsts)
    right, bottom = columns[stops - 1] + 1, np.maximum.reduceat(rows + lengths, firsts)
    table = np.column_stack(
        [firsts, stops, np.add.reduceat(lengths, firsts), left, top, right - left, bottom - top]
    )
    plain = {} if rle else _without_holes(ids)
    for number, (first, stop, area, *box) in enumerate(table.tolist(), 1):
        if (segmentation := plain.get(number)) is None:
            counts = _run_text(starts[first:stop], lengths[first:stop], ids.size)
            segmentation = encode({"size": [height, width], "counts": counts})
        yield b'"area":%d,"bbox":[%d,%d,%d,%d],"segmentation":' % (area, *box) + segmentation


def _without_holes(ids: Array) -> dict[int, bytes]:
    """The polygons of each object that they can describe."""
    traced = outlines(ids)
    rings = traced.spelled(b"%d,", b"%d,", closed=False)
    return {
        number: array_of([b"[%b]" % rings[shell] for (shell,) in polygons])
        for number, polygons in traced.polygons.items()
        if max(map(len, polygons)) == 1
    }


def _run_text(starts: Array, lengths: Array, size: int) -> str:
    text = np.empty(13 * (2 * len(starts) + 1), np.uint8)  # 13 characters hold any 64-bit count
    return text[: _spell_runs(starts, lengths, size, text)].tobytes().decode()


@kernel
def _spell_runs(starts: Array, lengths: Array, size: int, text: Array) -> int:
    """COCO's text form of a mask, and its length.

    It lists the runs outside and inside in turn, each less the last but one, at five bits to a
    character with a sixth for "more". A run goes on from one column into the next.
    """
    counts = np.zeros(2 * len(starts) + 1, np.int64)
    used = end = 0
    for run in range(len(starts)):
        if used == 0 or starts[run] > end:
            counts[used] = starts[run] - end
            used += 2
        counts[used - 1] += lengths[run]
        end = starts[run] + lengths[run]
    counts[used] = size - end
    written = 0
    for index in range(used + (end < size)):
        value, more = counts[index] - (counts[index - 2] if index > 2 else 0), True
        while more:
            more = not -16 <= value < 16
            text[written] = 48 + (value & 31) + 32 * more
            value, written = value >> 5, written + 1
    return written
