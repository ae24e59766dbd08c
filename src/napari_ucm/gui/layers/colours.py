"""The colours of regions and seeds: by label, or by a value of each."""

from functools import cache
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap, ensure_colormap
from skimage.color import hsv2rgb

from ...core.arrays import Array

N_COLOURS = 1021  # with napari's 49, one boundary in fifty would be invisible
LONGEST_CYCLE = 2**16 - 2
GREY = np.array([0.6, 0.6, 0.6, 0.6])


@cache
def label_colours() -> Array:
    """RGBA by label: bright, and far apart for near labels."""
    hue, saturation, value = (np.arange(N_COLOURS) * [[0.618034], [0.754878], [0.569840]]) % 1
    rgb = hsv2rgb(np.stack([(hue + 0.55) % 1, 1 - 0.45 * saturation, 1 - 0.3 * value], axis=1))
    return np.vstack([np.zeros(4), np.column_stack([rgb, np.ones(len(rgb))])])


def colour_of(label: int) -> Array:
    return label_colours()[label and (label - 1) % N_COLOURS + 1]


def colormap_for(ids: Array | None, colours: Array | None) -> Any:
    """With a colour for each of some ids. A direct colormap takes seconds for many, and a cyclic one none."""
    if ids is None or colours is None:
        return CyclicLabelColormap(colors=label_colours())
    if (top := int(np.max(ids, initial=1))) >= LONGEST_CYCLE:
        by_id = dict(zip(ids.tolist(), colours, strict=True))
        return DirectLabelColormap(color_dict={0: np.zeros(4), None: GREY} | by_id)
    table = np.tile(GREY, (max(top + 2, N_COLOURS), 1))
    table[ids], table[0] = colours, 0
    return CyclicLabelColormap(colors=table)


SHADES = 254


@cache
def palette() -> Array:
    """By shade, with 0 for none, and grey as the last for a value that is missing."""
    return np.vstack(
        [np.zeros(4), ensure_colormap("viridis").map(np.linspace(0, 1, SHADES)), (0.6, 0.6, 0.6, 1)]
    )


def colour_limits(values: Array) -> tuple[float, float]:
    """The values at the two ends of the palette. A few outliers do not decide them."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if not len(finite):
        return 0.0, 1.0
    low, high = np.percentile(finite, [1, 99], method="nearest").tolist()
    return (low, high) if low < high else (float(finite.min()), float(finite.max()))


def shades_of(values: Array, limits: tuple[float, float]) -> Array:
    low, high = limits
    share = ((values.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
    return np.nan_to_num(1 + np.rint(share * (SHADES - 1)), nan=SHADES + 1).astype(np.uint8)
