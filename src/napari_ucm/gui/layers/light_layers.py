"""Layers that spare napari the work that holds the window still."""

from collections.abc import Iterable
from typing import Any

from napari.layers import Labels, Layer


def light_labels(data: Any, **options: Any) -> Labels:
    """A paint tool's overlay waits for the tool's first use: it costs more to make than the layer."""
    layer = Labels(data, cache=False, **options)
    for overlay in layer._overlays.values():
        if hasattr(overlay, "enabled"):
            overlay.visible = False
            overlay.events.enabled.connect(lambda _, overlay=overlay: setattr(overlay, "visible", True))
    return layer


def read_only_labels(data: Any, **options: Any) -> Labels:
    layer = light_labels(data, **options)
    layer.editable = False
    layer.events.editable.connect(lambda event: setattr(event.source, "editable", False))
    return layer


def set_visible(layers: Iterable[Layer], visible: bool) -> None:
    """napari rebuilds its scene at each assignment, even of the value that a layer has."""
    for layer in layers:
        if layer.visible != visible:
            layer.visible = visible
