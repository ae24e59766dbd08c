"""The exports as napari writers, for a live result or any labels layer."""

from typing import Any

import napari
from napari.layers import Labels

from ..api.exporting import export
from .layers.geometry import PLACEMENT, finest
from .layers.images import assumed_axes, named_axes
from .layers.sources import layer_geometry
from .view import find_view

LAYER_OPTIONS = (*PLACEMENT, "affine", "units", "axis_labels", "metadata", "multiscale", "features")


def write(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    """napari hands over the layer's data and state, so a live result is looked up by its layer's name."""
    layers = viewer.layers if (viewer := napari.current_viewer()) else ()
    layer = next((layer for layer in layers if layer.name == options["name"] and layer.data is data), None)
    if (view := find_view(layer)) is not None and layer is view.regions_layer:
        export(path, view)
        return [path]
    layer = layer or Labels(data, **{key: options[key] for key in LAYER_OPTIONS if key in options})
    axes = named_axes(layer) or assumed_axes(layer) or "IQZYX"[-layer.ndim :]  # I and Q have no meaning
    table, names = layer.features, None
    if {"index", "class"} <= set(table.columns):
        names = dict(table[["index", "class"]].dropna().itertuples(index=False))
    export(path, finest(layer), axes=axes, geometry=layer_geometry(layer, axes), names=names)
    return [path]
