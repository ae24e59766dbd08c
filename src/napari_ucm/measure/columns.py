"""Properties, and the columns that each makes. Names and values are scikit-image's where it has them."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import skimage

from ..core.arrays import Array
from ..core.grid import Box, corner_of
from . import scans
from .meshes import sphericity, surface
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
SOLID = ("surface_area", "sphericity")
PLANAR = (
    "eccentricity",
    "orientation",
    "perimeter",
    "perimeter_crofton",
    "circularity",
    "moments_hu",
    "moments_weighted_hu",
)
# These need each region's pixels. scikit-image measures them, one region's box at a time.
OF_THE_HULL = ("solidity", "area_convex", "feret_diameter_max")
MOMENTS = ("", "_central", "_normalized", "_hu")
SHAPES = (
    *OF_THE_HULL,
    "area_filled",
    "euler_number",
    "perimeter",
    "perimeter_crofton",
    "circularity",
    *SOLID,
    "centroid_local",
    "inertia_tensor",
    "inertia_tensor_eigvals",
    *(f"moments{kind}" for kind in MOMENTS),
)
WEIGHTED = ("intensity_median", "centroid_weighted", "centroid_weighted_local")
WEIGHTED_MOMENTS = tuple(f"moments_weighted{kind}" for kind in MOMENTS)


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
OF_IMAGE = (*WEIGHTED, *WEIGHTED_MOMENTS)
PROPERTIES = (*QUICK, *SHAPES, *OF_IMAGE)


def fits(name: str, ndim: int) -> bool:
    """Whether regions of this many dimensions have a property."""
    return name not in (("volume", *SOLID) if ndim == 2 else PLANAR)


def needs_image(name: str) -> bool:
    return name in (*INTENSITIES, *NET, *OF_IMAGE)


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
    slow = _slow(regions, [name for name in names if name not in QUICK], endings)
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


def _slow(regions: Regions, names: Sequence[str], endings: dict[Channel, str]) -> dict[str, Columns]:
    """The columns of each property. One with several values makes `name-0`, `name-1` and so on."""
    if not names:
        return {}
    wanted = [(name, channel) for name in names for channel in (endings if name in OF_IMAGE else [None])]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Failed to get convex hull")  # a flat region in 3D: NaN below
        try:
            rows = [_row(mask, box, regions.spacing, wanted) for box, mask in regions.masks()]
            # With no regions, one made-up pixel tells the columns.
            ones = (1,) * len(regions.shape)
            pixel = np.ones(ones, bool), tuple(slice(0, 1) for _ in ones)
            sample = rows[0] if rows else _row(*pixel, regions.spacing, wanted)
        except NotImplementedError as error:
            raise ValueError(f"The pixel size is {regions.spacing}, but scikit-image's {error}.") from None
    found: dict[str, dict[str, Array]] = {name: {} for name in names}
    for place, (name, channel) in enumerate(wanted):
        shape, stem = np.shape(sample[place]), name + (endings[channel] if channel else "")
        values = np.array([row[place] for row in rows]).reshape(len(rows), *shape)
        for index in np.ndindex(shape):
            found[name][stem + "".join(f"-{i}" for i in index)] = values[:, *index]
    return found


def _row(
    mask: Array, box: Box, spacing: tuple[float, ...], wanted: list[tuple[str, Channel | None]]
) -> list[Any]:
    described = {}
    for channel in dict.fromkeys(channel for _, channel in wanted):
        # A NaN beside the region is none of its business.
        values = None if channel is None else np.where(mask, np.asarray(channel.values[box], np.float64), 0)
        (described[channel],) = skimage.measure.regionprops(mask.view(np.uint8), values, spacing=spacing)
    return [_value(described[channel], name, box, spacing) for name, channel in wanted]


def _value(region: Any, name: str, box: Box, spacing: tuple[float, ...]) -> Any:
    if name in OF_THE_HULL and not region.area_convex:
        return np.nan
    if name == "circularity":
        return 4 * np.pi * region.area / region.perimeter_crofton**2
    if name in SOLID:
        # The mesh gives the shape, and the voxels the size: a mesh cuts the corners of a thin region.
        roundness = sphericity(surface(region.image, box, spacing))
        return roundness if name == "sphericity" else np.cbrt(36 * np.pi * region.area**2) / roundness
    if name == "intensity_median":
        values = region.image_intensity[region.image]
        return np.nan if np.isnan(values).all() else np.nanmedian(values)
    if name == "centroid_weighted":
        return region.centroid_weighted_local + np.multiply(corner_of(box), spacing)
    return getattr(region, name)
