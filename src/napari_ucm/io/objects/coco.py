"""COCO's JSON for instance segmentation, with the pixels that pycocotools gives."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, NamedTuple

import numpy as np
import orjson
from pycocotools import mask as coco_mask
from pydantic import BaseModel, Field

from ...core.arrays import Array
from ...core.files import PathLike, write_file
from ...core.runs import runs
from ..class_list import LARGEST_ID, ObjectClass, tidy
from ..read.checked import checked
from ..read.kinds import listed
from .drawing import BOX, LONGEST_SIDE, Columns, Coordinate, Drawing, Shape, Side, as_label, extras_in, spread
from .outlines import UNNAMED, Export, Sheet, Tracing, distinct_ids, dumps, one_ring, outlines

Id = int | str
OWN_HEADER: dict[str, Any] = {"info": {"description": "Exported by napari-ucm"}, "licenses": []}
LISTS = ("images", "annotations")
LONGEST_OUTLINE = 10**7  # pixels; pycocotools takes 80 bytes for each


class _Image(BaseModel):
    id: Id
    file_name: str
    height: Side
    width: Side


class _Category(BaseModel, coerce_numbers_to_str=True):
    id: Id
    name: Annotated[str, Field(min_length=1)]


class _Lists(BaseModel):
    images: list[_Image]
    annotations: list[dict[str, Any]]  # checked an image at a time
    categories: list[_Category] = []


class _Link(BaseModel):
    image_id: Id


class _Mask(BaseModel):
    size: tuple[Side, Side]
    counts: str | list[Annotated[int, Field(ge=0, le=LONGEST_SIDE**2)]]


class _Annotation(BaseModel):
    id: Id | None = None
    segmentation: list[list[Coordinate]] | _Mask | None = None
    bbox: list[Coordinate] | None = None
    category_id: Id | None = None
    iscrowd: bool = False
    label: Any = None


COMMON_FIELDS = (*_Annotation.model_fields, "image_id", "area")
CROWD = "marked as a crowd"


class CocoFile:
    """The images of a file, found by name."""

    def __init__(self, values: Any) -> None:
        file = checked(_Lists, values, "The COCO file")
        self.images, self._values = file.images, values
        self._places = {str(image.id): place for place, image in enumerate(file.images)}
        if len(self._places) < len(file.images):
            raise ValueError("Two images have the same id.")
        self._names = {str(kind.id): kind.name for kind in file.categories}
        self._shift = _shift_of(kind.id for kind in file.categories)
        self.classes = list({kind.name: self._class(kind.name, kind.id) for kind in file.categories}.values())
        self._annotations, self._by_stem = defaultdict(list), defaultdict(list)
        for index, item in enumerate(file.annotations):
            image_id = str(checked(_Link, item, f"Annotation {index + 1}").image_id)
            if image_id not in self._places:
                raise ValueError(f"Annotation {index + 1} is for the image {image_id}, which is not listed.")
            self._annotations[image_id].append((index, item))
        for image in file.images:
            self._by_stem[tidy(PureWindowsPath(image.file_name).stem)].append(image)
        ids = ([item.get("id") for item in values[key]] for key in LISTS)
        self._last = [max((id for id in own if isinstance(id, int)), default=0) for own in ids]
        self._is_all_crowds = all(item.get("iscrowd") for item in file.annotations)

    def _class(self, name: str, id: Id) -> ObjectClass:
        return ObjectClass(name, int(id) + self._shift if _fits_list(id) else None)

    def find(self, image: Path) -> _Image | None:
        """The entry whose path ends most like this one. Its suffix may differ, as after a conversion."""

        def likeness(entry: _Image) -> list[bool]:
            parts = PureWindowsPath(entry.file_name).parts  # takes both kinds of slash
            alike = [one == other for one, other in zip(parts[::-1], image.parts[::-1], strict=False)]
            return [*(alike + [False] * len(image.parts))[: len(image.parts)], all(alike)]

        entries = sorted(self._by_stem.get(tidy(image.stem), []), key=likeness, reverse=True)
        if len(entries) > 1 and likeness(entries[0]) == likeness(entries[1]):
            raise ValueError(f"Both {entries[0].file_name} and {entries[1].file_name} could be {image}.")
        return entries[0] if entries else None

    def count_in(self, image: _Image) -> int:
        return len(self._annotations.get(str(image.id), ()))

    def only(self, image: Path | None) -> _Image:
        """The entry of this image, or the file's one entry under whatever name."""
        if entry := (image and self.find(image)) or (len(self.images) == 1 and self.images[0]):
            return entry
        names = listed([entry.file_name for entry in self.images], 3)
        wanted = f"None of them is {image.name}." if image else "Name one with `image=`."
        raise ValueError(f"It describes {len(self.images):,} images ({names}). {wanted}")

    def drawing(self, image: _Image) -> Drawing:
        place = self._places[str(image.id)]
        about = {key: value for key, value in self._values.items() if key not in LISTS}
        header = {"file": about, "image": self._values["images"][place], "place": place, "last": self._last}
        drawing = Drawing("coco", (image.height, image.width), list(self.classes), header)
        for index, values in self._annotations.get(str(image.id), []):
            item = checked(_Annotation, values, subject := f"Annotation {index + 1}")
            if (name := self._names.get(str(item.category_id))) is None and item.category_id is not None:
                drawing.classes.append(self._class(name := f"class {item.category_id}", item.category_id))
            extras = extras_in(values, COMMON_FIELDS)
            fields: dict[str, Any] = {"order": index, "label": as_label(item.label), "extras": extras}
            # CVAT flags every mask of its brush as a crowd. It also gives each annotation attributes.
            if item.iscrowd and not ("attributes" in values or self._is_all_crowds):
                drawing.add(values, name, reason=CROWD, **fields)
            elif shapes := _parts(item.segmentation or [], image, subject):
                drawing.add(values, name, shapes, **fields)
            else:
                left, top, width, height = item.bbox if item.bbox and len(item.bbox) == 4 else (0, 0, 0, 0)
                box = (left, top, left + width, top + height) if min(width, height) > 0 else None
                drawing.add(values, name, reason=BOX, box=box, **fields)
        return drawing


def _fits_list(id: object) -> bool:
    return isinstance(id, int) and 0 <= id < LARGEST_ID


def _shift_of(ids: Iterable[Id]) -> int:
    """A class list counts from 1, so the categories of a file that counts from 0 are one higher there."""
    return int(0 in ids)


def _parts(segmentation: list[list[float]] | _Mask, image: _Image, subject: str) -> list[Shape]:
    if not isinstance(segmentation, _Mask):
        if any(len(polygon) % 2 for polygon in segmentation):
            raise ValueError(f"{subject} has a polygon with an odd number of coordinates.")
        polygons = (np.reshape(polygon, (-1, 2)) for polygon in segmentation if len(polygon) >= 6)
        return [_filled(polygon, image, subject) for polygon in polygons]
    if segmentation.size != (size := (image.height, image.width)):
        raise ValueError(f"{subject} has a mask of shape {segmentation.size}, but its image has {size}.")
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


class _Written(NamedTuple):
    """An annotation as text, less the three ids, which are settled when all images are known."""

    text: bytes
    image: int
    name: str
    order: float
    id: Id | None
    category: Id | None


class CocoWriter:
    """Images are added one at a time, with new outlines as polygons, or with `rle` as masks.

    pycocotools gives back the exact pixels of both, holes included.
    """

    def __init__(self, export: Export) -> None:
        self._categories, self._rle = export.categories, export.rle
        self._images: list[tuple[float, dict[str, Any]]] = []
        self._annotations: list[_Written] = []
        self._files: list[dict[str, Any]] = []  # what each imported file had besides images and annotations
        self._last_ids = [0, 0]

    def add(self, file_name: str, sheet: Sheet) -> None:
        place, (height, width) = math.inf, sheet.size
        entry: dict[str, Any] = {"id": None, "file_name": file_name, "height": height, "width": width}
        if header := sheet.header:
            place, entry = header["place"], dict(header["image"])
            if tidy(PureWindowsPath(entry["file_name"]).stem) != tidy(Path(file_name).stem):
                entry["file_name"] = file_name
            self._last_ids = list(map(max, self._last_ids, header["last"], strict=True))
            if header["file"] not in self._files:
                self._files.append(header["file"])
        for item, shape in sheet.each(self._shapes):
            self._categories.id_of(item.name)
            values = dict(item.original.values) if item.original else {"label": item.label, "iscrowd": 0}
            ids = [values.pop(key, None) for key in ("id", "category_id", "image_id")]
            if as_label(values.get("label")) and item.original and item.label != item.original.label:
                values["label"] = item.label
            text, order = dumps(values | (shape or {})), item.order
            self._annotations.append(_Written(text, len(self._images), item.name or UNNAMED, order, *ids[:2]))
        self._images.append((place, entry))

    def _shapes(self, objects: Tracing) -> Iterator[dict[str, Any]]:
        """An object that came as a mask stays one."""
        came = (item.original and item.original.values.get("segmentation") for item in objects.items)
        as_masks = [self._rle or isinstance(segmentation, dict) for segmentation in came]
        kinds = {rle: _shapes(objects, rle) for rle in set(as_masks)}
        for rle in as_masks:
            yield {kind: next(shapes) for kind, shapes in kinds.items()}[rle]

    def write(self, path: PathLike, only: Container[int] | None = None) -> None:
        """All images, or those that were added at these places. Their ids are the same either way."""
        kinds = self._kinds()
        image_ids = distinct_ids([entry["id"] for _, entry in self._images], self._last_ids[0])
        annotations = sorted(self._annotations, key=lambda item: item.order)
        ids, lines = distinct_ids([item.id for item in annotations], self._last_ids[1]), []
        for id, item in zip(ids, annotations, strict=True):
            if only is None or item.image in only:
                own = [kind["id"] for kind in kinds[item.name]]
                category = item.category if item.category in own else own[-1]
                head = dumps({"id": id, "image_id": image_ids[item.image], "category_id": category})
                lines.append(orjson.Fragment(head[:-1] + b"," * (item.text != b"{}") + item.text[1:]))
        images = [
            entry | {"id": image_ids[index]}
            for index, (_, entry) in sorted(enumerate(self._images), key=lambda pair: pair[1][0])
            if only is None or index in only
        ]
        about = self._files[0] if self._files else OWN_HEADER
        categories = [kind for own in kinds.values() for kind in own]
        head = dumps(about | {"categories": categories, "images": images})
        write_file(path, b'%b,"annotations":%b}\n' % (head[:-1], orjson.dumps(lines)))

    def _kinds(self) -> dict[str, list[dict[str, Any]]]:
        """The categories of each class: as they came, unless the class list gives another id.

        Classes that no image shows are listed too, so that ids agree from file to file.
        """
        ids, came = self._categories.ids, defaultdict[Any, list[dict[str, Any]]](list)
        for kind in (kind for file in self._files for kind in file.get("categories", ())):
            if kind not in (own := came[self._categories.current(tidy(str(kind["name"])))]):
                own.append(kind)
        shift, kinds = _shift_of(kind["id"] for own in came.values() for kind in own), {}
        for name in dict.fromkeys(name for name in (*came, *ids) if name in ids):
            own, id = came[name], ids[name] - shift
            first = next((kind for kind in own if kind["id"] == id or not _fits_list(kind["id"])), None)
            if first is None:
                own = [(own[0] if own else {"name": name, "supercategory": ""}) | {"id": id}]
            elif len(self._files) > 1 or any(kind["name"] != first["name"] for kind in own):
                own = [first]  # else all stay: Roboflow lists a name twice
            kinds[name] = [kind if tidy(str(kind["name"])) == name else kind | {"name": name} for kind in own]
        return kinds


def _shapes(objects: Tracing, rle: bool) -> Iterator[dict[str, Any]]:
    """The area, box and segmentation of each object, from its runs."""
    lines = objects.ids.T if rle else objects.ids  # a mask goes down the columns; rows are quicker
    flat = lines.ravel()
    starts, lengths = runs(flat, row=lines.shape[1])
    owners = flat[starts].astype(np.min_scalar_type(len(objects.items)))
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners == 0) :]
    firsts = np.flatnonzero(np.diff(owners[order], prepend=0))
    line, place = np.divmod(starts[order], lines.shape[1])
    across, along = (objects.place.edges(axis) for axis in ((1, 0) if rle else (0, 1)))
    sides = (across[line], across[line + 1]), (along[place], along[place + lengths[order]])
    (left, right), (top, bottom) = sides if rle else sides[::-1]
    areas = np.add.reduceat((right - left) * (bottom - top), firsts)
    x, y = np.minimum.reduceat(left, firsts), np.minimum.reduceat(top, firsts)
    width, height = np.maximum.reduceat(right, firsts) - x, np.maximum.reduceat(bottom, firsts) - y
    boxes = np.column_stack([x, y, width, height])
    segmentations: Iterable[Any]
    if rle:
        spans = (slice(*span) for span in pairwise([*firsts.tolist(), len(starts)]))
        segmentations = (_mask(left[at], right[at], top[at], bottom[at], objects.place.full) for at in spans)
    else:
        segmentations = ([one_ring(rings).ravel() for rings in own] for own in outlines(objects))
    for area, box, segmentation in zip(areas.tolist(), boxes.tolist(), segmentations, strict=True):
        yield {"area": area, "bbox": box, "segmentation": segmentation}


def _mask(left: Array, right: Array, top: Array, bottom: Array, size: tuple[int, ...]) -> dict[str, Any]:
    """The run-length mask of these disjoint rectangles."""
    height, width = size
    if height * width >= 2**32:
        raise ValueError(f"COCO's masks hold under 2³² pixels, and the image has shape {size}. Use polygons.")
    box, column = spread(left, right)
    places = np.concatenate([column * height + top[box], column * height + bottom[box], [height * width]])
    places, counts = np.unique(places, return_counts=True)
    changes = places[(counts == 1) | (places == height * width)]  # a run may go on into the next column
    lengths = {"size": size, "counts": np.diff(changes, prepend=0).tolist()}
    return {"size": size, "counts": coco_mask.frPyObjects(lengths, height, width)["counts"].decode()}
