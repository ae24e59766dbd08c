"""A PNG of instances and a PNG of classes for each image, in the folders of PASCAL VOC."""

from pathlib import Path

import numpy as np
from PIL import Image

from ...core.arrays import Array
from ..class_list import LARGEST_ID
from ..read.image_file import require_memory
from .outlines import Categories, Objects

VOID = 255  # in 8 bits, trainers take this for "ignore"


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
    colours[1:VOID] = np.random.default_rng(0).integers(64, 256, (VOID - 1, 3))
    _write(folder / "SegmentationObject" / f"{stem}.png", instances, colours)


def _write(path: Path, values: Array, colours: Array) -> None:
    """With a palette where the values fit one, so that a person can see them."""
    path.parent.mkdir(exist_ok=True)
    picture = Image.fromarray(values if values.max() >= VOID else values.astype(np.uint8))
    if picture.mode == "L":
        picture.putpalette(colours[:256].tobytes())
    picture.save(path, compress_level=3)
