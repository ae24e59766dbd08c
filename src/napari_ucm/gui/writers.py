"""The exports as napari writers, for a live result or any labels layer."""

from typing import Any

import napari
from napari.layers import Labels

from ..api.exporting import export
from .layers.geometry import finest
from .layers.images import assumed_axes, named_axes
from .layers.sources import layer_geometry
from .view import find_view

LAYER_OPTIONS = (
    "scale",
    "translate",
    "rotate",
    "shear",
    "affine",
    "units",
    "axis_labels",
    "metadata",
    "multiscale",
)


def write(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    """napari hands over the layer's data and state, so a live result is looked up by its layer's name."""
    viewer = napari.current_viewer()
    shown = (
        viewer.layers[options["name"]] if viewer is not None and options["name"] in viewer.layers else None
    )
    view = find_view(shown) if shown is not None and shown.data is data else None
    if view is not None and shown is view.regions_layer:
        export(path, view)
        return [path]
    layer = shown if shown is not None and shown.data is data else _layer_of(data, options)
    axes = named_axes(layer) or assumed_axes(layer) or "IQZYX"[-layer.ndim :]  # I and Q have no meaning
    table, names = layer.features, None
    if {"index", "class"} <= set(table.columns):
        names = dict(table[["index", "class"]].dropna().itertuples(index=False))
    export(path, finest(layer), axes=axes, geometry=layer_geometry(layer, axes), names=names)
    return [path]


def _layer_of(data: Any, options: dict[str, Any]) -> Labels:
    return Labels(data, **{key: options[key] for key in (*LAYER_OPTIONS, "features") if key in options})
