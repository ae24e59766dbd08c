"""Label images as objects. As in PASCAL VOC, one image may hold the instances and another the classes."""

from pathlib import Path

import numpy as np
from PIL import Image

from ...core.arrays import Array, check_shape
from ...core.runs import Runs, whole
from ..class_list import FILE_NAME, LARGEST_ID, ClassList, ObjectClass
from ..read.image_file import require_memory
from ..read.images import labels_of, read_label_file
from .drawing import VOID, Bitmap, Drawing
from .outlines import Categories, Sheet, distinct_ids

INSTANCES, CLASSES = "SegmentationObject", "SegmentationClass"
# The band that VOC draws around objects: as an index, in 16 bits, and as a colour.
VOID_INDEX, WIDE_VOID, VOID_COLOUR = 255, 65_535, 0xE0E0C0
Kinds = dict[int, ObjectClass]  # by the value in a class image


def read_label_image(path: Path, known: ClassList) -> Drawing:
    """Each label is an object. In a mask with one value, or a class image alone, each connected part is."""
    from skimage.measure import label

    if path.parent.name not in (INSTANCES, CLASSES):
        labels = _plane(path)
        is_mask = np.array_equal(labels != 0, labels == labels.max())
        return _drawing(label(labels != 0, connectivity=1) if is_mask else labels)
    root, planes, voids = path.parent.parent, {}, {}
    for folder in (folder for folder in (INSTANCES, CLASSES) if (root / folder / path.name).exists()):
        labels = _plane(root / folder / path.name)
        is_void = np.isin(labels, VOID_INDEX if labels.dtype == np.uint8 else (WIDE_VOID, VOID_COLOUR))
        planes[folder] = np.where(is_void, 0, labels)
        voids[folder] = np.array(Runs.of_array(is_void)[:2]).tolist()
    if (classes := planes.get(CLASSES)) is None:
        drawing = _drawing(planes[INSTANCES])
    else:
        instances = planes[INSTANCES] if INSTANCES in planes else label(classes, connectivity=2)
        check_shape(classes, instances.shape, "class image", "instance image")
        drawing = _drawing(instances, classes, _classes_in(root, known))
    if any(starts for starts, _ in voids.values()):
        drawing.add(voids, None, reason=VOID)
    return drawing


def _plane(path: Path) -> Array:
    labels = np.asarray(labels_of(read_label_file(path)))
    if labels.ndim != 2:
        raise ValueError(f"It has shape {labels.shape}, but objects come from one plane. Use `from_labels`.")
    return labels


def _drawing(instances: Array, classes: Array | None = None, kinds: Kinds | None = None) -> Drawing:
    from scipy import ndimage

    values, kinds = np.union1d(instances, np.zeros(1, instances.dtype)), dict(kinds or {})
    if values[0] < 0:
        raise ValueError(f"It holds the negative label {values[0]}.")
    numbers, drawing = np.searchsorted(values, instances), Drawing("png", instances.shape)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        mask, name = numbers[box] == number, None
        if classes is not None:
            found, counts = np.unique(classes[box][mask], return_counts=True)
            if kind := int(found[counts.argmax()]):
                unlisted = ObjectClass(f"class {kind}", kind if kind <= LARGEST_ID else None)
                name = kinds.setdefault(kind, unlisted).name
        value = int(values[number])
        drawing.add(value, name, [Bitmap((box[0].start, box[1].start), mask)], label=value)
    drawing.classes = list(dict.fromkeys(kinds.values()))
    return drawing


def _classes_in(root: Path, known: ClassList) -> Kinds:
    """From our list, labelme's class_names.txt or CVAT's labelmap.txt."""
    file = next((root / name for name in ("class_names.txt", "labelmap.txt") if (root / name).exists()), None)
    if (root / FILE_NAME).exists() or file is None:
        listed = ClassList.load(root / FILE_NAME) if (root / FILE_NAME).exists() else known
        return {kind.id or 0: kind for kind in listed.fixed()}
    lines = [line.strip() for line in file.read_text("utf-8-sig").splitlines()]
    entries = [line for line in lines if line and not line.startswith("#")]
    if file.name == "class_names.txt":
        return {index: ObjectClass(name, index) for index, name in enumerate(entries) if index}
    by_index, by_colour = {}, {}
    for index, entry in enumerate(entries):
        name, _, rest = entry.partition(":")
        try:
            red, green, blue = colour = bytes(map(int, rest.split(":")[0].split(",")))
        except ValueError:
            raise ValueError(f"{file} has the line {entry!r}, and not name:red,green,blue.") from None
        if any(colour):
            kind = by_index[index] = ObjectClass(name, index or None, "#" + colour.hex())
            by_colour[red << 16 | green << 8 | blue] = kind
    return by_colour | by_index


def write_voc(folder: Path, stem: str, sheet: Sheet, categories: Categories) -> None:
    """Instances keep their imported numbers, and others count on from there. A class is its id."""
    (objects,) = sheet.tracings
    came = [item.original.values if item.original else WIDE_VOID for item in objects.items]
    numbers = distinct_ids([number if number < WIDE_VOID else None for number in came])
    if max(numbers, default=0) >= WIDE_VOID:
        raise ValueError(f"A PNG holds {WIDE_VOID - 1:,} objects, and {stem} has {len(numbers):,}.")
    require_memory(sheet.size, np.int64)
    ys, xs = objects.place.edges(0), objects.place.edges(1)
    ids = np.zeros(sheet.size, np.uint16)
    ids[ys[0] : ys[-1], xs[0] : xs[-1]] = objects.ids.repeat(np.diff(ys), 0).repeat(np.diff(xs), 1)
    kinds = [categories.id_of(item.name) for item in objects.items]
    colours = np.zeros((2, LARGEST_ID + 1, 3), np.uint8)
    for kind in categories.classes:
        colours[0, kind.id] = kind.rgb
    colours[1, 1:VOID_INDEX] = np.random.default_rng(0).integers(64, 256, (VOID_INDEX - 1, 3))
    colours[:, VOID_INDEX] = list(VOID_COLOUR.to_bytes(3))
    records = (item.original for item in sheet.untouched if item.original)
    voids = [record.values for record in records if record.reason == VOID]
    for name, table, palette in zip((CLASSES, INSTANCES), (kinds, numbers), colours, strict=True):
        dtype = np.uint8 if max(table, default=0) < VOID_INDEX else np.uint16
        values = np.zeros(sheet.size, dtype)
        for void in voids:
            starts, stops = np.array(void.get(name, next(iter(void.values()))), np.int64)
            band = Runs(starts, stops, np.full_like(starts, np.iinfo(dtype).max))
            band.draw(sheet.size, whole(sheet.size), values)
        picture = Image.fromarray(np.where(ids, np.array([0, *table], dtype)[ids], values))
        if picture.mode == "L":  # with a palette, a person can see the values
            picture.putpalette(palette[:256].tobytes())
        (folder / name).mkdir(exist_ok=True)
        picture.save(folder / name / f"{stem}.png", compress_level=3)
