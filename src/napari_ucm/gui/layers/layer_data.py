"""The arrays of users' layers, which may be pyramids."""

from typing import Any

import numpy as np
from napari.layers import Labels, Layer

TRUTH_OF = "truth of"  # in a layer's metadata: the name of the image, which groups its people


def levels_of(layer: Layer) -> list[Any]:
    return list(layer.data) if getattr(layer, "multiscale", False) else [layer.data]


def finest(layer: Layer) -> Any:
    """`np.asarray` of a multiscale layer gives the coarsest level."""
    return levels_of(layer)[0]


def level_like(layer: Layer, *shapes: tuple[int, ...]) -> Any:
    """The level that has one of these shapes; failing that, the finest."""
    return next((level for level in levels_of(layer) if tuple(level.shape) in shapes), finest(layer))


def edit_events(layer: Labels) -> list[Any]:
    """Undo fires only `set_data`, as does every new slice. Only an array in memory is cheap to check."""
    names = ("data", "paint", "set_data") if type(finest(layer)) is np.ndarray else ("data", "paint")
    return [getattr(layer.events, name) for name in names]
