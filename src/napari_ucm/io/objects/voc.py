"""Label images as objects. As in PASCAL VOC, one image may hold the instances and another the classes."""

from pathlib import Path

import numpy as np
from PIL import Image

from ...core.arrays import Array, check_shape
from ..class_list import FILE_NAME, LARGEST_ID, ClassList, ObjectClass
from ..read.image_file import require_memory
from ..read.images import labels_of, read_label_file
from .drawing import Bitmap, Drawing, Outlined
from .outlines import Categories, Objects

INSTANCES, CLASSES = "SegmentationObject", "SegmentationClass"
VOID = (255, 0xE0E0C0)  # the band that VOC draws around objects, as an index and as a colour


def read_label_image(path: Path, known: ClassList) -> Drawing:
    """Each label is an object. With only a class image, each connected part of a class is."""
    from skimage.measure import label

    if path.parent.name not in (INSTANCES, CLASSES):
        return _drawing(_plane(path))
    root = path.parent.parent
    instances, classes = (
        _without_void(_plane(file)) if (file := root / folder / path.name).exists() else None
        for folder in (INSTANCES, CLASSES)
    )
    if classes is None:
        return _drawing(_without_void(_plane(path)))
    instances = label(classes, connectivity=2) if instances is None else instances
    check_shape(classes, instances.shape, "class image", "instance image")
    return _drawing(instances, classes, _classes_in(root, known))


def _plane(path: Path) -> Array:
    labels = np.asarray(labels_of(read_label_file(path)))
    if labels.ndim != 2:
        raise ValueError(f"It has shape {labels.shape}, but objects come from one plane. Use `from_labels`.")
    return labels


def _without_void(labels: Array) -> Array:
    return np.where(labels == VOID[labels.dtype != np.uint8], 0, labels)


def _drawing(
    instances: Array, classes: Array | None = None, kinds: dict[int, ObjectClass] | None = None
) -> Drawing:
    from scipy import ndimage

    values, kinds = np.union1d(instances, np.zeros(1, instances.dtype)), dict(kinds or {})
    if values[0] < 0:
        raise ValueError(f"It holds the negative label {values[0]}.")
    numbers, drawing = np.searchsorted(values, instances), Drawing(size=instances.shape)
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        mask, name = numbers[box] == number, None
        if classes is not None:
            found, counts = np.unique(classes[box][mask], return_counts=True)
            if kind := int(found[counts.argmax()]):
                name = kinds.setdefault(
                    kind, ObjectClass(f"class {kind}", kind if kind <= LARGEST_ID else None)
                ).name
        drawing.objects.append(
            Outlined([Bitmap((box[0].start, box[1].start), mask)], name, int(values[number]))
        )
    drawing.classes = list(dict.fromkeys(kinds.values()))
    return drawing


def _classes_in(root: Path, known: ClassList) -> dict[int, ObjectClass]:
    """By the value in a class image: from our list, labelme's class_names.txt or CVAT's labelmap.txt."""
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


VOID_INDEX = 255  # in 8 bits, trainers take this for "ignore"


def write_voc(folder: Path, stem: str, objects: Objects, categories: Categories) -> None:
    """Instances are numbered from 1, and a class is its id. Both have the size of the image's file."""
    if len(objects.labels) > LARGEST_ID:
        raise ValueError(f"A PNG holds {LARGEST_ID:,} objects, and {stem} has {len(objects.labels):,}.")
    require_memory(objects.place.full, np.int64)
    ys, xs = objects.place.edges(0), objects.place.edges(1)
    instances = np.zeros(objects.place.full, np.uint16)
    instances[ys[0] : ys[-1], xs[0] : xs[-1]] = objects.ids.repeat(np.diff(ys), 0).repeat(np.diff(xs), 1)
    ids = np.array([0, *map(categories.id_of, objects.names)], np.uint16)
    colours = np.zeros((LARGEST_ID + 1, 3), np.uint8)
    for kind in categories.classes:
        colours[kind.id] = kind.rgb
    _write(folder / "SegmentationClass" / f"{stem}.png", ids[instances], colours)
    colours[1:VOID_INDEX] = np.random.default_rng(0).integers(64, 256, (VOID_INDEX - 1, 3))
    _write(folder / "SegmentationObject" / f"{stem}.png", instances, colours)


def _write(path: Path, values: Array, colours: Array) -> None:
    """With a palette where the values fit one, so that a person can see them."""
    path.parent.mkdir(exist_ok=True)
    picture = Image.fromarray(values if values.max() >= VOID_INDEX else values.astype(np.uint8))
    if picture.mode == "L":
        picture.putpalette(colours[:256].tobytes())
    picture.save(path, compress_level=3)
