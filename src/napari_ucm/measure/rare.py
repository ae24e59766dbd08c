"""Properties that need each region's pixels. scikit-image measures them, one region's box at a time."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.grid import Box
from .meshes import sphericity, surface
from .regions import Regions
from .scans import Channel

SOLID = ("surface_area", "sphericity")
PLANAR = ("perimeter", "perimeter_crofton", "circularity", "moments_hu", "moments_weighted_hu")
SHAPES = (
    "solidity",
    "area_convex",
    "area_filled",
    "feret_diameter_max",
    "euler_number",
    "perimeter",
    "perimeter_crofton",
    "circularity",
    *SOLID,
    "centroid_local",
    "inertia_tensor",
    "inertia_tensor_eigvals",
    "moments",
    "moments_central",
    "moments_normalized",
    "moments_hu",
)
WEIGHTED = (
    "intensity_median",
    "centroid_weighted",
    "centroid_weighted_local",
    "moments_weighted",
    "moments_weighted_central",
    "moments_weighted_normalized",
    "moments_weighted_hu",
)
_OF_THE_HULL = ("solidity", "area_convex", "feret_diameter_max")


def measure(
    regions: Regions, names: Sequence[str], endings: dict[Channel, str]
) -> dict[str, dict[str, Array]]:
    """The columns of each property. One with several values makes `name-0`, `name-1` and so on."""
    if not names:
        return {}
    wanted = [(name, channel) for name in names for channel in (endings if name in WEIGHTED else [None])]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Failed to get convex hull")  # a flat region in 3D: NaN below
        try:
            rows = [_row(mask, box, regions.spacing, wanted) for box, mask in regions.masks()]
            # With no regions, one made-up pixel tells the columns.
            pixel = (slice(0, 1),) * len(regions.shape)
            sample = (
                rows[0] if rows else _row(np.ones((1,) * len(pixel), bool), pixel, regions.spacing, wanted)
            )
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
    from skimage.measure import regionprops

    described = {}
    for channel in dict.fromkeys(channel for _, channel in wanted):
        values = None if channel is None else np.asarray(channel.values[box], np.float64)
        if values is not None:
            values = np.where(mask, values, 0)  # a NaN beside the region is none of its business
        (described[channel],) = regionprops(mask.view(np.uint8), values, spacing=spacing)
    return [_value(described[channel], name, box, spacing) for name, channel in wanted]


def _value(region: Any, name: str, box: Box, spacing: tuple[float, ...]) -> Any:
    if name in _OF_THE_HULL and not region.area_convex:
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
        return region.centroid_weighted_local + np.multiply([side.start for side in box], spacing)
    return getattr(region, name)
