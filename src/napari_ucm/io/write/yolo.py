"""YOLO's text files for segmentation, and the file that describes their data set."""

from pathlib import Path

import numpy as np
import orjson

from ...core.files import PathLike, replacing
from .outlines import Categories, Objects, one_ring, outlines


def write_yolo(path: PathLike, objects: Objects, categories: Categories, tolerance: float = 0) -> None:
    """A line for each object: its class's id less 1, and one ring that takes in its parts and holes."""
    size = objects.place.full[::-1]
    decimals = len(str(max(size))) + 2  # to a hundredth of a pixel
    with replacing(path, durable=False) as partial, partial.open("wb") as file:
        for name, polygons in zip(objects.names, outlines(objects, tolerance), strict=True):
            parts = sorted(polygons, key=lambda rings: -len(rings[0]))
            open_rings = [one_ring(rings) for rings in parts]
            ring = one_ring([np.concatenate([ring, ring[:1]]) for ring in open_rings])
            numbers = orjson.dumps((ring / size).round(decimals).ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
            file.write(b"%d %b\n" % (categories.id_of(name) - 1, numbers[1:-1].replace(b",", b" ")))


def write_description(folder: Path, categories: Categories) -> None:
    """data.yaml, as Ultralytics reads it. It allows no gaps between the numbers of the classes."""
    import yaml

    names = {id: name for name, id in categories.ids.items()}
    listed = {id - 1: names.get(id, f"unused {id - 1}") for id in range(1, max(names, default=0) + 1)}
    text = yaml.safe_dump(
        {"train": "images", "val": "images", "names": listed}, allow_unicode=True, sort_keys=False
    )
    note = "# Set some images aside as `val` before you trust a score.\n"
    (folder / "data.yaml").write_text(note + text, "utf-8")
