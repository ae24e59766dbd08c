"""GeoJSON as QuPath imports it."""

from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from ...core.files import PathLike, replacing
from .coco import as_ascii
from .outlines import Categories, Objects, outlines

OBJECT_TYPES = ("annotation", "detection")


def write_geojson(
    path: PathLike,
    planes: Iterable[tuple[dict[str, int], Objects]],
    categories: Categories,
    object_type: str = "annotation",
    tolerance: float = 0,
) -> None:
    """A feature for each object, in pixels. Each plane comes with its z and t, if it has any."""
    if object_type not in OBJECT_TYPES:
        raise ValueError(f"The object type is {' or '.join(OBJECT_TYPES)}, not {object_type!r}.")
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        separator = b"\n"
        for position, objects in planes:
            for feature in _features(position, objects, categories, object_type, tolerance):
                file.write(separator + orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY))
                separator = b",\n"
        file.write(b"\n]}\n")


def _features(
    position: dict[str, int], objects: Objects, categories: Categories, object_type: str, tolerance: float
) -> Iterator[dict[str, Any]]:
    plane = {"plane": {"c": -1, "z": 0, "t": 0} | position} if position else {}
    classes = {
        name: {"classification": as_ascii({"name": name, "color": categories[name].rgb})} if name else {}
        for name in set(objects.names)
    }
    for label, name, polygons in zip(
        objects.labels, objects.names, outlines(objects, tolerance), strict=True
    ):
        kind, coordinates = ("Polygon", polygons[0]) if len(polygons) == 1 else ("MultiPolygon", polygons)
        yield {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates, **plane},
            "properties": {"objectType": object_type, **classes[name], "measurements": {"Label": label}},
        }
