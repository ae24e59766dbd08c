"""Properties, and the columns that each makes. Names and values are scikit-image's where it has them."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from ..core.arrays import Array
from . import rare, scans
from .pieces import Scan
from .regions import Part, Pixels, Regions
from .scans import Channel

Columns = dict[str, Array]

PARTS: dict[Part, str] = {"": "", "nucleus": "nucleus_", "cytoplasm": "cytoplasm_"}  # and how columns start
DEFAULT = ("pixels", "area", "centroid", "mean_intensity")
INTENSITIES = {"mean_intensity": "mean"} | {
    f"intensity_{name}": name for name in ("mean", "sum", "std", "min", "max")
}
NET = ("background_intensity", "net_mean_intensity", "net_intensity_sum")  # less the local background


def _touches_edge(regions: Regions) -> Array:
    starts, stops = regions.boxes
    sides = np.array(regions.shape)[:, None]
    return (((starts == 0) | (stops == sides)) & (sides > 1)).any(axis=0)


def _box_pixels(regions: Regions) -> Array:
    return np.diff(regions.boxes, axis=0)[0].prod(axis=0)


def _diameter(regions: Regions) -> Array:
    ndim = len(regions.shape)
    return (2 * ndim * regions.pixels * regions.pixel_size / np.pi) ** (1 / ndim)


def _axis_length(regions: Regions, which: int) -> Array:
    """Of the ellipse or ellipsoid with the same variances."""
    return 2 * np.sqrt((len(regions.shape) + 2) * regions.variances[:, which])


def _eccentricity(regions: Regions) -> Array:
    minor, major = regions.variances.T
    return np.sqrt(1 - np.divide(minor, major, out=np.ones_like(major), where=major > 0))


def _orientation(regions: Regions) -> Array:
    (yy, yx), (_, xx) = regions.covariances.transpose(1, 2, 0)
    return np.where(yy == xx, np.where(yx > 0, np.pi, -np.pi) / 4, np.arctan2(2 * yx, yy - xx) / 2)


def _neighbours(regions: Regions) -> Array:
    return np.bincount(np.concatenate(regions.contacts[:2]), minlength=len(regions.ids))


# Each has the scan that it needs besides `masses`, if that has no halo.
_SHAPES: dict[str, tuple[Callable[[Regions], Array], Scan | None]] = {
    "index": (lambda regions: regions.ids, None),
    "label": (lambda regions: regions.ids, None),
    "num_pixels": (lambda regions: regions.pixels, None),
    "equivalent_diameter_area": (_diameter, None),
    "touches_edge": (_touches_edge, scans.boxes),
    "bbox": (lambda regions: np.concatenate(regions.boxes), scans.boxes),
    "area_bbox": (lambda regions: _box_pixels(regions) * regions.pixel_size, scans.boxes),
    "extent": (lambda regions: regions.pixels / _box_pixels(regions), scans.boxes),
    "axis_major_length": (lambda regions: _axis_length(regions, -1), scans.products),
    "axis_minor_length": (lambda regions: _axis_length(regions, 0), scans.products),
    "eccentricity": (_eccentricity, scans.products),
    "orientation": (_orientation, scans.products),
    "neighbours": (_neighbours, None),
}
QUICK = ("pixels", "area", "volume", "centroid", *_SHAPES, *INTENSITIES, *NET)
PROPERTIES = (*QUICK, *rare.SHAPES, *rare.WEIGHTED)
_PLANAR = ("eccentricity", "orientation", *rare.PLANAR)


def fits(name: str, ndim: int) -> bool:
    """Whether regions of this many dimensions have a property."""
    return name not in (("volume", *rare.SOLID) if ndim == 2 else _PLANAR)


def needs_image(name: str) -> bool:
    return name in (*INTENSITIES, *NET) or name in rare.WEIGHTED


def check_properties(names: Iterable[str] | str) -> list[str]:
    """The names as a list. Raises `ValueError` for one that is no property."""
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in PROPERTIES:
            raise ValueError(f"There is no property {name!r}. {_advice(str(name), PROPERTIES)}")
    return listed


def _advice(name: str, known: Iterable[str]) -> str:
    near = get_close_matches(name, list(known), 3)
    return f"Did you mean {' or '.join(near)}?" if near else f"Choose from: {', '.join(known)}."


def scans_for(names: Iterable[str], pixels: Pixels) -> list[Scan]:
    needed: list[Scan | None] = []
    for name in names:
        if name in (*INTENSITIES, *NET):
            needed += [*pixels.channels, scans.boxes if name in NET else None]
        needed.append(_SHAPES[name][1] if name in _SHAPES else None if name in QUICK else scans.boxes)
    return [scan for scan in dict.fromkeys(needed) if scan is not None]


def measure(regions: Regions, names: Sequence[str]) -> Columns:
    """The columns of these properties, in their order."""
    ndim, channels = len(regions.shape), regions.against.channels
    for name in names:
        if not fits(name, ndim):
            raise ValueError(f"Regions in {ndim}D have no {name}.")
        if needs_image(name) and not channels:
            raise ValueError(
                f"{name} needs an image to measure, and there is none. A contour map does not count as one."
            )
    endings = {channel: f"_{channel.name}" if channel.name else "" for channel in channels}
    slow = rare.measure(regions, [name for name in names if name not in QUICK], endings)
    columns: Columns = {}
    for name in names:
        columns |= slow[name] if name in slow else _quick(regions, name, endings)
    return columns


def _quick(regions: Regions, name: str, endings: dict[Channel, str]) -> Columns:
    has_nuclei = regions.pieces.has_nuclei or regions.against.has_nuclei
    parts = PARTS if has_nuclei else {part: start for part, start in PARTS.items() if not part}
    if name == "pixels":
        return {name: regions.pixels}
    if name in ("area", "volume"):
        size = "area" if len(regions.shape) == 2 else "volume"
        return {start + size: regions.pixels_in(part) * regions.pixel_size for part, start in parts.items()}
    if name == "centroid":
        letters = (regions.against.letters or "ZYX"[-len(regions.shape) :]).lower()
        places = zip(letters, regions.centroids, regions.spacing, strict=True)
        return {f"centroid_{letter}": place * size for letter, place, size in places}
    if name == "background_intensity":
        return {name + ending: regions.backgrounds[channel] for channel, ending in endings.items()}
    if name in (*INTENSITIES, *NET):
        return {
            start + name + ending: _intensity(regions, name, channel, part)
            for part, start in parts.items()
            for channel, ending in endings.items()
        }
    values = _SHAPES[name][0](regions)
    return {name: values} if values.ndim == 1 else {f"{name}-{i}": row for i, row in enumerate(values)}


def _intensity(regions: Regions, name: str, channel: Channel, part: Part) -> Array:
    found = regions.intensity(channel, part)
    if name == "net_mean_intensity":
        return found.mean - regions.backgrounds[channel]
    if name == "net_intensity_sum":
        return found.sum - found.known * regions.backgrounds[channel]
    return getattr(found, INTENSITIES[name])


def _properties_for(column: str) -> list[str]:
    bare = re.sub("^(nucleus|cytoplasm)_", "", column)
    return [name for name in PROPERTIES if bare == name or bare.startswith((f"{name}_", f"{name}-"))]


def is_property_column(column: str) -> bool:
    """Whether some table has a column of this name. Only intensities and positions have endings."""
    return any(
        column.endswith(name) or needs_image(name) or re.search("_[zyx]$", column)
        for name in _properties_for(column)
    )


def property_of(column: str) -> str:
    """The property that makes a column, such as "intensity_std" for "nucleus_intensity_std_GFP"."""
    if not (fitting := _properties_for(column)):
        raise ValueError(f"There is no column {column!r}. {_advice(column, PROPERTIES)}")
    return max(fitting, key=len)


def column(regions: Regions, name: str) -> Array:
    """One column, by its name in the table."""
    found = measure(regions, [property_of(name)])
    if "volume" in found:  # which scikit-image calls area
        name = name.replace("area", "volume")
    if name not in found:
        raise ValueError(f"There is no column {name!r} for this image. It has: {', '.join(found)}.")
    return found[name]
