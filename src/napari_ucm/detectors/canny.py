"""Canny's edges as a contour map: each pixel at the highest threshold that it survives."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.jit import ZERO, kernel
from ..core.structures import pop, push
from ..hierarchy.contours import Contours
from ..image.filters import outer_products, suppress_non_maxima
from ..image.image import Image
from .gradient import Gradient, bounded, merging

LOW_THRESHOLD = 0.4  # of the high one


@dataclass(frozen=True)
class Canny(Gradient):
    """On brightness: L for colour, else the mean of the channels."""

    scale: float = field(
        default=2.0, metadata={"help": "The blur before the gradient, in pixels. Raise it for noisy images."}
    )

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        """Hysteresis can follow an edge any distance; this covers all but the longest weak stretches."""
        return tuple(pixels + 32 for pixels in super().reach(spacing))

    def contours(self, image: Image) -> Contours:
        slopes = [slope[0] if image.colour else slope.mean(axis=0) for slope in self.slopes(image)]
        step = np.sqrt(sum(np.square(slope) for slope in slopes))
        normal = [slope / size for slope, size in zip(slopes, image.spacing, strict=True)]
        strength = bounded(highest_surviving_threshold(suppress_non_maxima(step, normal)), self.gain)
        # Thin edges have gaps that would drain whole regions, so the watershed runs on the gradient.
        return Contours(strength, tensor=outer_products(slopes), relief=step, merge=merging(image, self.gain))


def highest_surviving_threshold(thin: Array) -> Array:
    """Hysteresis at all thresholds at once, with edges connected through corners too."""
    padded = np.pad(thin, 1)
    strides = np.array(padded.strides) // padded.itemsize
    offsets = [offset for offset in itertools.product((-1, 0, 1), repeat=thin.ndim) if any(offset)]
    edges = np.flatnonzero(padded)
    survives = np.zeros_like(padded)
    strongest_first = edges[np.argsort(-padded.flat[edges], kind="stable")]
    keys, pixels = np.empty(len(edges) + 1), np.empty(len(edges) + 1, np.int64)
    _flood(padded.reshape(-1), offsets @ strides, strongest_first, keys, pixels, survives.reshape(-1))
    return survives[(slice(1, -1),) * thin.ndim]


@kernel
def _flood(
    thin: Array, steps: Array, strongest_first: Array, keys: Array, pixels: Array, survives: Array
) -> None:
    """Lower the threshold. A pixel starts an edge at its own strength, or is reached from one earlier."""
    position, waiting = 0, ZERO
    while position < len(strongest_first) or waiting:
        if waiting and (position == len(strongest_first) or -keys[0] >= thin[strongest_first[position]]):
            pixel = pixels[0]
            waiting = pop(keys, pixels, waiting)
        else:
            pixel = strongest_first[position]
            position += 1
            if survives[pixel]:
                continue
            survives[pixel] = thin[pixel]
        for step in steps:
            neighbour = pixel + step
            if thin[neighbour] and not survives[neighbour]:
                survives[neighbour] = min(survives[pixel], thin[neighbour] / LOW_THRESHOLD)
                waiting = push(keys, pixels, waiting, -np.float64(survives[neighbour]), neighbour)
