"""GeoJSON as QuPath imports it."""

import colorsys
import zlib
from collections.abc import Iterable, Iterator
from functools import cache

from ...core.atomic import PathLike
from .json_text import array_of, encode, write_array, writing
from .objects import Objects
from .outlines import outlines

OBJECT_TYPES = ("annotation", "detection")


def write_geojson(path: PathLike, planes: Iterable[tuple[dict[str, int], Objects]], object_type: str) -> None:
    """A feature for each object, in pixels. Each plane comes with its z and t, if it has any."""
    if object_type not in OBJECT_TYPES:
        raise ValueError(f"The object type is {' or '.join(OBJECT_TYPES)}, not {object_type!r}.")
    with writing(path) as file:
        file.write(b'{"type":"FeatureCollection","features":')
        write_array(file, (item for at, objects in planes for item in _features(at, objects, object_type)))
        file.write(b"}\n")


def _features(position: dict[str, int], objects: Objects, object_type: str) -> Iterator[bytes]:
    traced = outlines(objects.ids)
    rings = [b"[%b]" % ring for ring in traced.spelled(b"[%d,", b"%d],", closed=True)]
    plane = b',"plane":' + encode({"c": -1, "z": 0, "t": 0} | position) if position else b""
    classification = cache(_classification)
    for number, polygons in sorted(traced.polygons.items()):
        label, name = objects.labels[number - 1], objects.names[number - 1]
        parts = [array_of([rings[ring] for ring in polygon]) for polygon in polygons]
        kind, coordinates = (b"Polygon", parts[0]) if len(parts) == 1 else (b"MultiPolygon", array_of(parts))
        yield (
            b'{"type":"Feature","geometry":{"type":"%b","coordinates":%b%b},'
            b'"properties":{"objectType":"%b"%b,"measurements":{"Label":%d}}}'
        ) % (kind, coordinates, plane, object_type.encode(), classification(name), label)


def _classification(name: str | None) -> bytes:
    """The colour comes from the name, so a class looks the same in every file."""
    if name is None:
        return b""
    colour = colorsys.hsv_to_rgb(zlib.crc32(name.encode()) / 2**32, 0.8, 230)
    return b',"classification":' + encode({"name": name, "color": [round(value) for value in colour]})
