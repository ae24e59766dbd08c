"""From a model's coarse answer to a mask whose outline lies on the edges of the full image."""

import math

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array
from ...core.jit import kernel
from ...detectors.clicks.prompts import Patch, Window
from ...hierarchy.partitions import flood

BILINEAR = Pillow.Resampling.BILINEAR
LEAST_ZOOM = 3.0  # up to this many pixels to one of the model's, its own outline is the better one
MOST_STEP = 4.0  # the enlargement between two redrawings
BLUR = 0.7  # of the coarser pixels; widens the strip in which the outline may move
SURE = 25  # of 255: a place this near to 0 or 255 keeps its side
PULL = 0.25  # toward the coarse outline, against the image's edges; holds it where no edge shows
HALF_EDGE = 60.0  # the step in grey levels that counts half as much as the strongest


def sharpened(chances: Patch, window: Window, photo: Pillow.Image) -> Array:
    """The mask within `window`. It is enlarged in steps, and each redraws a strip by a seeded watershed."""
    zooms = np.divide(chances.window.shape, chances.values.shape)
    if zooms.max() <= LEAST_ZOOM:
        return chances.seen_through(window, window.shape) > 0.5
    steps = math.ceil(math.log(zooms.max(), MOST_STEP))
    shrinks = np.maximum(zooms, 1) ** np.linspace(1, 0, steps + 1)[:, None]
    first, *shapes = np.rint(window.shape / shrinks).clip(1).astype(int).tolist()
    values = Patch(chances.window, _strip(chances.values)).seen_through(window, first)
    box = window.left, window.top, window.right, window.bottom
    for left, (height, width) in zip(range(steps - 1, -1, -1), shapes, strict=True):
        soft = Pillow.fromarray((values * 255).astype(np.uint8)).resize((width, height), BILINEAR)
        seen = photo.resize((width, height), Pillow.Resampling.BOX, box) if left else photo.crop(box)
        mask = _redrawn(np.asarray(soft), np.asarray(seen))
        if left:
            values = _strip(mask.astype(np.float32))
    return mask


def _strip(chances: Array) -> Array:
    """0 or 1, but for a ramp across the outline. Wide doubt must not let the outline wander."""
    from scipy import ndimage

    inside = chances > 0.5
    at_outline = ndimage.maximum_filter(inside, 3) != ndimage.minimum_filter(inside, 3)
    blurred = ndimage.gaussian_filter(np.where(at_outline, chances, inside), BLUR)
    return np.where((blurred > 0.5) == inside, blurred, chances)  # a thin part outlasts the blur


def _redrawn(soft: Array, rgb: Array) -> Array:
    mask, area = soft > 127, np.zeros(soft.shape, np.int32)
    relief = np.zeros(soft.shape, np.float32)
    shore = np.array(_survey(soft, rgb, area, relief), np.int64)
    pixels, sides = flood(area, relief, shore, mask.flat[shore], int(np.count_nonzero(area)))
    mask.flat[pixels] = sides
    return mask


@kernel
def _survey(soft: Array, rgb: Array, area: Array, relief: Array) -> list[int]:
    """Mark the unsure strip and its shore in `area`, give the strip its relief, and list the shore."""
    height, width = soft.shape
    shore = []
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            if SURE < soft[y, x] < 255 - SURE:
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                squares = 0.0
                for channel in range(3):
                    across = along = 0.0
                    for row, column in ((up, left), (y, x), (down, right)):
                        across += float(rgb[row, right, channel]) - float(rgb[row, left, channel])
                        along += float(rgb[down, column, channel]) - float(rgb[up, column, channel])
                    squares += across**2 + along**2
                step = math.sqrt(squares) / 3
                area[y, x] = 1
                relief[y, x] = step / (step + HALF_EDGE) + PULL * (1 - abs(soft[y, x] / 127.5 - 1))
                for row, column in ((up, x), (down, x), (y, left), (y, right)):
                    if not area[row, column] and not SURE < soft[row, column] < 255 - SURE:
                        area[row, column] = 1
                        shore.append(row * width + column)
    return shore
