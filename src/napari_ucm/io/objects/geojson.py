"""GeoJSON in pixels, as QuPath exports and imports it."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from ...core.files import PathLike, write_file
from ..class_list import ObjectClass
from ..read.checked import checked
from .drawing import Coordinate, Drawing, Plane, Rings, Shape, as_label, extras_in
from .outlines import Export, Item, Sheet, dumps, outlines

Coordinates = list[list[Annotated[list[Coordinate], Field(min_length=2, max_length=3)]]]
Byte = Annotated[int, Field(ge=0, le=255)]


class _Plane(BaseModel):
    t: Annotated[int, Field(ge=0)] = 0
    z: Annotated[int, Field(ge=0)] = 0


class _Geometry(BaseModel):
    type: str
    coordinates: Any = None
    geometries: list[_Geometry] = []
    plane: _Plane = _Plane()


class _Class(BaseModel):
    name: str | None = None
    names: list[str] = []  # a derived class, such as "Tumor: Positive"
    color: tuple[Byte, Byte, Byte] | None = None
    colorRGB: int | None = None  # before QuPath 0.4, as Java packs it

    @property
    def colour(self) -> str | None:
        if self.color or self.colorRGB is None:
            return self.color and "#" + bytes(self.color).hex()
        return f"#{self.colorRGB & 0xFFFFFF:06x}"


class _Properties(BaseModel):
    classification: _Class | str | None = None
    measurements: Any = None
    isLocked: bool = False
    childObjects: list[dict[str, Any]] = []


class _Feature(BaseModel):
    geometry: _Geometry | None = None
    properties: _Properties | None = None


COMMON_FIELDS = ("type", "id", "geometry", "properties", "objectType", "classification", "isLocked")
NUCLEUS = "that are the nuclei of cells"


def read_geojson(values: Any) -> Drawing:
    """From a feature collection, a list of features, one feature or one geometry."""
    features = values.get("features", [values]) if isinstance(values, dict) else values
    is_collection = isinstance(values, dict) and "features" in values
    header = {key: value for key, value in values.items() if key != "features"} if is_collection else None
    drawing, classes = Drawing("geojson", header=header), dict[str, ObjectClass]()
    entries = checked(list[dict[str, Any]], features, "The list of features")
    waiting: list[tuple[dict[str, Any], int | None]] = [(entry, None) for entry in entries[::-1]]
    while waiting:
        (entry, parent), subject = waiting.pop(), f"Feature {len(drawing.records) + 1}"
        if "coordinates" in entry or "geometries" in entry:
            entry = {"type": "Feature", "geometry": entry, "properties": {}}
        elif "geometry" not in entry and "properties" not in entry:
            raise ValueError(f"{subject} has no geometry.")
        feature = checked(_Feature, entry, subject)
        about, geometry = feature.properties or _Properties(), feature.geometry or _Geometry(type="")
        if about.childObjects:  # each is a record of its own, which an export puts back under its parent
            waiting += [(child, len(drawing.records)) for child in about.childObjects[::-1]]
            entry = entry | {"properties": entry["properties"] | {"childObjects": []}}
        drawing.has_planes |= "plane" in geometry.model_fields_set
        given = about.classification
        kind = given if isinstance(given, _Class) else _Class(name=given)
        if (name := kind.name or ": ".join(kind.names)) and name not in classes:
            classes[name] = ObjectClass(name, colour=kind.colour)
        measured = _measurements(about.measurements)
        label = as_label(measured.pop("Label", None))
        stated = entry | (entry.get("properties") or {}) | {"measurements": measured}
        extras = extras_in(stated, COMMON_FIELDS)
        fields = {"label": label, "locked": about.isLocked, "plane": Plane(**vars(geometry.plane))}
        drawing.add([entry, parent], name, _shapes(geometry, subject), extras=extras, **fields)
        if entry.get("nucleusGeometry"):
            drawing.add(None, None, reason=NUCLEUS)
    drawing.classes = list(classes.values())
    return drawing


def _measurements(values: Any) -> dict[str, Any]:
    """QuPath wrote them as a list of names and values before version 0.4."""
    if isinstance(values, list):
        return {str(one.get("name")): one.get("value") for one in values if isinstance(one, dict)}
    return dict(values) if isinstance(values, dict) else {}


def _shapes(geometry: _Geometry, subject: str) -> list[Shape]:
    if geometry.type not in ("Polygon", "MultiPolygon"):
        return [shape for part in geometry.geometries for shape in _shapes(part, subject)]
    polygons = [geometry.coordinates] if geometry.type == "Polygon" else geometry.coordinates
    return [
        Rings(rings)
        for polygon in checked(list[Coordinates], polygons, f"The outline of {subject.lower()}")
        if (rings := [np.array([point[:2] for point in ring]) for ring in polygon if ring])
    ]


def write_geojson(path: PathLike, sheets: Iterable[Sheet], export: Export) -> None:
    """A feature for each object on each plane, in pixels."""
    header, new, came = None, [], []
    for sheet in sheets:
        header = header or sheet.header
        for item, polygons in sheet.each(outlines):
            if item.original and item.original.reason == NUCLEUS:
                continue  # it is in the record of its cell
            feature = _feature(item, polygons, sheet.position, export)
            if item.original:
                came.append((item.original.order, item.original.values[1], feature))
            else:
                new.append(dumps(feature))
    by_order, top = dict[int, dict[str, Any]](), list[Any]()
    for order, parent, feature in sorted(came, key=lambda entry: entry[0]):
        siblings = (by_order.get(parent, {}).get("properties") or {}).get("childObjects", top)
        siblings.append(feature)
        by_order[order] = feature
    head = dumps(header or {"type": "FeatureCollection"})[:-1]
    write_file(path, b'%b,"features":[\n%b\n]}\n' % (head, b",\n".join([*map(dumps, top), *new])))


def _feature(item: Item, polygons: Any, position: dict[str, int], export: Export) -> dict[str, Any]:
    """Its record, with what has changed since."""
    record = item.original
    feature: dict[str, Any] = dict(record.values[0]) if record else {"type": "Feature", "geometry": None}
    if polygons is None and item.is_as_described:
        return feature
    about = feature["properties"] = dict(feature.get("properties") or {"objectType": export.object_type})
    if polygons is not None:
        kind, coordinates = ("Polygon", polygons[0]) if len(polygons) == 1 else ("MultiPolygon", polygons)
        plane = {"plane": {"c": -1, "z": 0, "t": 0} | position} if position else {}
        feature["geometry"] = {"type": kind, "coordinates": coordinates, **plane}
    if item.name != (record and record.name):
        about.pop("classification", None)
        if item.name:
            about["classification"] = {"name": item.name, "color": export.categories[item.name].rgb}
    if item.locked != bool(record and record.locked):
        about["isLocked"] = item.locked
    if polygons is not None or item.label != (record and record.label):
        about["measurements"] = _measurements(about.get("measurements")) | {"Label": item.label}
    return feature
