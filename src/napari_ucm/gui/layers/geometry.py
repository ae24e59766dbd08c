"""Where a layer lies in the world, as plain values that can be saved and passed to a new layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import CompositeAffine

Geometry = dict[str, Any]


def unwrapped(proxy: Any) -> Any:
    """napari hands plugins a proxy of the viewer, whose layers are proxies too and fail `is`."""
    return getattr(proxy, "__wrapped__", proxy)


def geometry_of(layer: Layer, axes: Sequence[int] | None = None) -> Geometry:
    """Of all the layer's axes, or of some of them in the order given."""
    kept = list(range(layer.ndim) if axes is None else axes)
    shear = np.array(layer.shear)
    if shear.ndim == 1:
        shear = np.eye(layer.ndim)
        shear[np.triu_indices(layer.ndim, 1)] = layer.shear
    shear, homogeneous = shear[np.ix_(kept, kept)], [*kept, layer.ndim]
    return {
        "scale": np.asarray(layer.scale, float)[kept].tolist(),
        "translate": np.asarray(layer.translate, float)[kept].tolist(),
        "rotate": np.asarray(layer.rotate)[np.ix_(kept, kept)].tolist(),
        "shear": (shear if np.tril(shear, -1).any() else shear[np.triu_indices(len(kept), 1)]).tolist(),
        "affine": np.asarray(layer.affine.affine_matrix)[np.ix_(homogeneous, homogeneous)].tolist(),
        "units": [str(layer.units[axis]) for axis in kept],
        "axis_labels": [layer.axis_labels[axis] for axis in kept],
    }


def place(layer: Layer, geometry: Geometry) -> None:
    """Each change makes napari slice every layer again, so what is already right is left alone."""
    now = geometry_of(layer)
    for name, value in geometry.items():
        if now[name] != list(value):
            setattr(layer, name, value)


def resampled(geometry: Geometry, corner: Any, factors: Any = 1) -> Geometry:
    """For an array that starts at `corner` of the old one, and whose pixels are `factors` larger."""
    placed = CompositeAffine(
        **{key: geometry[key] for key in ("scale", "translate", "rotate", "shear") if key in geometry},
        ndim=len(corner),
    )
    return geometry | {
        "translate": np.asarray(placed(corner), float).tolist(),
        "scale": (placed.scale * factors).tolist(),
    }
