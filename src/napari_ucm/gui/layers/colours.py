"""The colours of regions and of seeds."""

from functools import cache
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap, DirectLabelColormap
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
        return DirectLabelColormap(
            color_dict={0: np.zeros(4), None: GREY} | dict(zip(ids.tolist(), colours, strict=True))
        )
    table = np.tile(GREY, (max(top + 2, N_COLOURS), 1))
    table[ids], table[0] = colours, 0
    return CyclicLabelColormap(colors=table)
