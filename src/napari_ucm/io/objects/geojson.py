"""GeoJSON in pixels, as QuPath exports and imports it."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, Field

from ...core.files import PathLike, replacing
from ..class_list import ObjectClass
from ..read.checked import checked
from .coco import as_ascii
from .drawing import Coordinate, Drawing, Outlined, Plane, Rings, Shape, as_label
from .outlines import Categories, Objects, outlines

Polygon = list[list[Annotated[list[Coordinate], Field(min_length=2, max_length=3)]]]
Byte = Annotated[int, Field(ge=0, le=255)]


class _Plane(BaseModel):
    t: Annotated[int, Field(ge=0)] = 0
    z: Annotated[int, Field(ge=0)] = 0


class _Geometry(BaseModel):
    type: str
    coordinates: Any = None
    geometries: list["_Geometry"] = []
    plane: _Plane = _Plane()


class _Class(BaseModel):
    name: str | None = None
    names: list[str] = []  # a derived class, such as "Tumor: Positive"
    color: tuple[Byte, Byte, Byte] | None = None


class _Properties(BaseModel):
    classification: _Class | str | None = None
    measurements: Any = None
    isLocked: bool = False


class _Feature(BaseModel):
    geometry: _Geometry | None
    properties: _Properties | None = None


def read_geojson(values: Any) -> Drawing:
    """From a feature collection, a list of features, one feature or one geometry."""
    features = values.get("features", [values]) if isinstance(values, dict) else values
    drawing, classes = Drawing(), {}
    for index, entry in enumerate(checked(list[dict[str, Any]], features, "The list of features"), 1):
        subject = f"Feature {index}"
        feature = checked(_Feature, {"geometry": entry} if "coordinates" in entry else entry, subject)
        if not feature.geometry or not (shapes := _shapes(feature.geometry, subject)):
            drawing.left_out["without an area, such as lines and points"] += 1
            continue
        about, plane = feature.properties or _Properties(), feature.geometry.plane
        drawing.has_planes |= "plane" in feature.geometry.model_fields_set
        kind = (
            about.classification
            if isinstance(about.classification, _Class)
            else _Class(name=about.classification)
        )
        name = kind.name or ": ".join(kind.names) or None
        if name and name not in classes:
            classes[name] = ObjectClass(name, colour=kind.color and "#" + bytes(kind.color).hex())
        label = as_label(about.measurements.get("Label")) if isinstance(about.measurements, dict) else None
        drawing.objects.append(Outlined(shapes, name, label, Plane(plane.t, plane.z), about.isLocked))
    drawing.classes = list(classes.values())
    return drawing


def _shapes(geometry: _Geometry, subject: str) -> list[Shape]:
    if geometry.type not in ("Polygon", "MultiPolygon"):
        return [shape for part in geometry.geometries for shape in _shapes(part, subject)]
    polygons = [geometry.coordinates] if geometry.type == "Polygon" else geometry.coordinates
    return [
        Rings(rings)
        for polygon in checked(list[Polygon], polygons, f"The outline of {subject.lower()}")
        if (rings := [np.array([point[:2] for point in ring]) for ring in polygon if ring])
    ]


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
