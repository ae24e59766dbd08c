"""What the cursor points at in the 3D view."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.arrays import Array


def first_visible(layer: Any, event: Any, labels_at: Callable[[Array], Array]) -> tuple[int, ...] | None:
    """The first pixel of a labels layer that the ray of a mouse event meets, or None.

    Label 0 and what the layer's clipping planes or "show selected" hide are looked through. `labels_at` gives
    the labels of (n, axes) pixels of the layer, at full resolution.
    """
    if event.view_direction is None:
        return None
    position, direction = np.array(event.position, float), np.array(event.view_direction, float)
    start = np.array(layer.world_to_data(position))
    step = np.array(layer.world_to_data(position + direction)) - start
    pixels, times = pixels_on_line(start, step, tuple(layer.level_shapes[0]))
    shown = list(event.dims_displayed)
    places = position[shown] + times[:, None] * direction[shown]
    for plane in layer.experimental_clipping_planes:
        if plane.enabled:
            kept = (places - plane.position) @ plane.normal >= 0
            pixels, places = pixels[kept], places[kept]
    if not len(pixels):
        return None
    labels = labels_at(pixels)
    hits = np.flatnonzero(
        (labels != 0) & ((labels == layer.selected_label) | (not layer.show_selected_label))
    )
    return tuple(pixels[hits[0]].tolist()) if len(hits) else None


def pixels_on_line(start: Array, step: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Every pixel that the line `start + t * step` passes through, in order, and a `t` inside each."""
    moving = np.flatnonzero(np.abs(step) > 1e-9 * np.abs(step).max())
    crossings = np.unique(
        np.concatenate([(np.arange(shape[a] + 1) - 0.5 - start[a]) / step[a] for a in moving])
    )
    times = (crossings[:-1] + crossings[1:]) / 2
    pixels = np.floor(start + times[:, None] * step + 0.5).astype(np.int64)
    inside = ((pixels >= 0) & (pixels < shape)).all(axis=1)
    return pixels[inside], times[inside]
