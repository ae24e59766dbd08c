"""Where a layer lies in the world, as plain values that can be saved and passed to a new layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import CompositeAffine

from ...image.geometry import unit_symbol

Transforms = dict[str, Any]  # keyword arguments of a layer


def unwrapped(proxy: Any) -> Any:
    """napari hands plugins a proxy of the viewer, whose layers are proxies too and fail `is`."""
    return getattr(proxy, "__wrapped__", proxy)


def geometry_of(layer: Layer, axes: Sequence[int] | None = None) -> Transforms:
    """Of all the layer's axes, or of some of them in the order given."""
    transforms = {
        name: getattr(layer, name) for name in ("scale", "translate", "rotate", "shear", "axis_labels")
    }
    transforms |= {"affine": layer.affine.affine_matrix, "units": list(map(str, layer.units))}
    return of_axes(transforms, range(layer.ndim) if axes is None else axes)


def of_axes(transforms: Transforms, axes: Sequence[int]) -> Transforms:
    """All of a layer's transforms, for some of its axes."""
    kept, ndim = list(axes), len(transforms["scale"])
    shear = np.array(transforms["shear"])
    if shear.ndim == 1:
        shear = np.eye(ndim)
        shear[np.triu_indices(ndim, 1)] = transforms["shear"]
    shear, homogeneous = shear[np.ix_(kept, kept)], [*kept, ndim]
    return {
        "scale": np.asarray(transforms["scale"], float)[kept].tolist(),
        "translate": np.asarray(transforms["translate"], float)[kept].tolist(),
        "rotate": np.asarray(transforms["rotate"])[np.ix_(kept, kept)].tolist(),
        "shear": (shear if np.tril(shear, -1).any() else shear[np.triu_indices(len(kept), 1)]).tolist(),
        "affine": np.asarray(transforms["affine"])[np.ix_(homogeneous, homogeneous)].tolist(),
        "units": [transforms["units"][axis] for axis in kept],
        "axis_labels": [transforms["axis_labels"][axis] for axis in kept],
    }


def transform_events(layer: Layer) -> list[Any]:
    return [
        getattr(layer.events, name) for name in ("scale", "translate", "rotate", "shear", "affine", "units")
    ]


def place(layer: Layer, geometry: Transforms) -> None:
    """Each change makes napari slice every layer again, so what is already right is left alone."""
    now = geometry_of(layer)
    if list(map(unit_symbol, now["units"])) == list(map(unit_symbol, geometry.get("units", ()))):
        now["units"] = list(geometry["units"])  # the same, however they are spelled
    for name, value in geometry.items():
        if now[name] != list(value):
            setattr(layer, name, value)


def resampled(geometry: Transforms, corner: Any, factors: Any = 1) -> Transforms:
    """For an array that starts at `corner` of the old one, and whose pixels are `factors` larger."""
    placed = CompositeAffine(
        **{key: geometry[key] for key in ("scale", "translate", "rotate", "shear") if key in geometry},
        ndim=len(corner),
    )
    return geometry | {
        "translate": np.asarray(placed(corner), float).tolist(),
        "scale": (placed.scale * factors).tolist(),
    }
