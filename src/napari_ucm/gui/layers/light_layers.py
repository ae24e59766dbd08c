"""Layers that spare napari the work that holds the window still."""

from collections.abc import Iterable
from typing import Any

from napari.layers import Labels, Layer

from ..private import defer_overlays


def light_labels(data: Any, **options: Any) -> Labels:
    defer_overlays(layer := Labels(data, cache=False, **options))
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
