"""The colours of regions and of seeds."""

from functools import cache
from typing import Any

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap
from skimage.color import hsv2rgb

from ...core.arrays import Array

N_COLOURS = 1021  # with napari's 49, one boundary in fifty would be invisible


@cache
def label_colours() -> Array:
    """RGBA by label: bright, and far apart for near labels."""
    hue, saturation, value = (np.arange(N_COLOURS) * [[0.618034], [0.754878], [0.569840]]) % 1
    rgb = hsv2rgb(np.stack([(hue + 0.55) % 1, 1 - 0.45 * saturation, 1 - 0.3 * value], axis=1))
    return np.vstack([np.zeros(4), np.column_stack([rgb, np.ones(len(rgb))])])


def colour_of(label: int) -> Array:
    return label_colours()[label and (label - 1) % N_COLOURS + 1]


class SeedColours(CyclicLabelColormap):
    """For `label_colours` on 32-bit labels that are mostly 0.

    napari's own kernel for them compiles on the main thread, and then waits for every core at each
    move of the brush.
    """

    def _data_to_texture(self, values: Any) -> Any:
        labels = np.asarray(values)
        shown = labels == self.selection if self.use_selection else labels != 0
        texture = np.zeros(labels.shape, np.uint16)
        texture[shown] = np.where(labels[shown], (labels[shown].astype(np.int64) - 1) % N_COLOURS + 1, 0)
        return texture[()]
