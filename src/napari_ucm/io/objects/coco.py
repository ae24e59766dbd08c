"""COCO's JSON for instance segmentation, with the pixels that pycocotools gives."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
import orjson
from pycocotools import mask as coco_mask
from pydantic import BaseModel, Field

from ...core.arrays import Array
from ...core.files import PathLike, replacing
from ...core.runs import runs
from ..class_list import LARGEST_ID, ObjectClass, tidy
from ..read.checked import checked
from .drawing import LONGEST_SIDE, Columns, Coordinate, Drawing, Outlined, Shape, Side, as_label, spread
from .outlines import Categories, Objects, one_ring, outlines

Id = int | str
LONGEST_OUTLINE = 10**7  # pixels; pycocotools takes 80 bytes for each


class _Image(BaseModel):
    id: Id
    file_name: str
    height: Side
    width: Side


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: Id
    name: Annotated[str, Field(min_length=1)]


class _File(BaseModel):
    images: list[_Image]
    annotations: list[dict[str, Any]]  # checked an image at a time
    categories: list[_Category] = []


class _Link(BaseModel):
    image_id: Id


class _Mask(BaseModel):
    size: tuple[Side, Side]
    counts: str | list[Annotated[int, Field(ge=0, le=LONGEST_SIDE**2)]]


class _Annotation(BaseModel):
    segmentation: list[list[Coordinate]] | _Mask | None = None
    category_id: Id | None = None
    iscrowd: bool = False
    label: Any = None


class CocoFile:
    """The images of a file, found by name."""

    def __init__(self, values: Any) -> None:
        file = checked(_File, values, "The COCO file")
        self.images = file.images
        self._names = {str(kind.id): kind.name for kind in file.categories}
        self.classes = [
            ObjectClass(kind.name, kind.id if kind.id in range(1, LARGEST_ID + 1) else None)
            if isinstance(kind.id, int)
            else ObjectClass(kind.name)
            for kind in file.categories
        ]
        self._annotations, self._by_stem = defaultdict(list), defaultdict(list)
        known = {str(image.id) for image in file.images}
        if len(known) < len(file.images):
            raise ValueError("Two images have the same id.")
        for index, values in enumerate(file.annotations):
            image_id = str(checked(_Link, values, f"Annotation {index + 1}").image_id)
            if image_id not in known:
                raise ValueError(f"Annotation {index + 1} is for the image {image_id}, which is not listed.")
            self._annotations[image_id].append((index, values))
        for image in file.images:
            self._by_stem[tidy(PureWindowsPath(image.file_name).stem)].append(image)

    def find(self, image: Path) -> _Image | None:
        """The entry whose path ends most like this one. Its suffix may differ, as after a conversion."""

        def likeness(entry: _Image) -> list[bool]:
            parts = PureWindowsPath(entry.file_name).parts  # takes both kinds of slash
            alike = [one == other for one, other in zip(parts[::-1], image.parts[::-1], strict=False)]
            return (alike + [False] * len(image.parts))[: len(image.parts)]

        entries = sorted(self._by_stem.get(tidy(image.stem), []), key=likeness, reverse=True)
        if len(entries) > 1 and likeness(entries[0]) == likeness(entries[1]):
            raise ValueError(f"Both {entries[0].file_name} and {entries[1].file_name} could be {image}.")
        return entries[0] if entries else None

    def only(self, image: Path | None) -> _Image:
        """The entry of this image, or the file's one entry under whatever name."""
        if entry := (image and self.find(image)) or (len(self.images) == 1 and self.images[0]):
            return entry
        names = ", ".join(entry.file_name for entry in self.images[:3]) + ", …" * (len(self.images) > 3)
        wanted = f"None of them is {image.name}." if image else "Name one with `image=`."
        raise ValueError(f"It describes {len(self.images):,} images ({names}). {wanted}")

    def drawing(self, image: _Image) -> Drawing:
        drawing = Drawing(size=(image.height, image.width), classes=self.classes)
        for index, values in self._annotations.get(str(image.id), []):
            subject = f"Annotation {index + 1}"
            item = checked(_Annotation, values, subject)
            if item.iscrowd:
                drawing.left_out["marked as a crowd"] += 1
            elif shapes := _parts(item.segmentation or [], image, subject):
                unlisted = None if item.category_id is None else f"class {item.category_id}"
                name = self._names.get(str(item.category_id), unlisted)
                drawing.objects.append(Outlined(shapes, name, as_label(item.label)))
            else:
                drawing.left_out["without an outline, such as boxes"] += 1
        return drawing


def _parts(segmentation: list[list[float]] | _Mask, image: _Image, subject: str) -> list[Shape]:
    if not isinstance(segmentation, _Mask):
        if any(len(polygon) % 2 for polygon in segmentation):
            raise ValueError(f"{subject} has a polygon with an odd number of coordinates.")
        polygons = (np.reshape(polygon, (-1, 2)) for polygon in segmentation if len(polygon) >= 6)
        return [_filled(polygon, image, subject) for polygon in polygons]
    if segmentation.size != (image.height, image.width):
        raise ValueError(
            f"{subject} has a mask of shape {segmentation.size}, "
            f"but its image has shape {(image.height, image.width)}."
        )
    counts = segmentation.counts
    lengths = _counts(counts.encode(errors="replace")) if isinstance(counts, str) else np.array(counts, int)
    if (lengths < 0).any() or lengths.sum(dtype=float) != image.height * image.width:
        raise ValueError(f"{subject} has a damaged mask: its runs do not add up to the image.")
    return [Columns(np.cumsum(lengths), image.height)]


def _filled(points: Array, image: _Image, subject: str) -> Columns:
    if np.abs(points - np.roll(points, 1, axis=0)).sum() > LONGEST_OUTLINE:
        raise ValueError(f"{subject} has an outline of more than {LONGEST_OUTLINE:,} pixels.")
    if image.height * image.width >= 2**31:
        raise ValueError("pycocotools cannot fill polygons in an image of 2³¹ pixels or more. Use GeoJSON.")
    (mask,) = coco_mask.frPyObjects([points.ravel().tolist()], image.height, image.width)
    return Columns(np.cumsum(_counts(mask["counts"])), image.height)


def _counts(text: bytes) -> Array:
    """The run lengths in COCO's text form, which pycocotools reads only into a whole image.

    A character holds five bits, and a sixth for "more". From the fourth on, each number is a difference
    from the last but one.
    """
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    if not len(ends):
        return ends
    codes, starts = codes[: ends[-1] + 1], np.append(0, ends[:-1] + 1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    counts = np.add.reduceat((codes & 31) << shifts, starts) - ((codes[ends] & 16) << shifts[ends] + 1)
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts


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
