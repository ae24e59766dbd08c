"""The grid of pixels that the network sees, on which a typical cell has the size that it likes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.grid import Box
from ...image.filters import pixel_sigmas, resampled
from ..microscopy import mended
from .exposure import Exposure
from .network import STRIDE


class Lattice(NamedTuple):
    """It is fixed to the whole image, so every block of that image is sampled at the same places."""

    steps: tuple[float, ...]  # by axis: the image's pixels for each of ours
    origin: tuple[float, ...]  # where our first pixel begins, in the image's pixels
    shape: tuple[int, ...]

    @classmethod
    def over(
        cls, shape: Sequence[int], spacing: Sequence[float], step: float, corner: Sequence[int] | None = None
    ) -> "Lattice":
        steps = pixel_sigmas(step, spacing)
        origin = [-(at % (each * STRIDE)) for at, each in zip(corner or [0] * len(shape), steps, strict=True)]
        sides = (math.ceil((side - at) / each) for side, at, each in zip(shape, origin, steps, strict=True))
        return cls(steps, tuple(origin), tuple(sides))

    def sample(self, channels: Array, exposure: Exposure, box: Box) -> Array:
        """The network's input for a box of the lattice, mirrored at its far sides up to a whole stride."""
        window, places = [], []
        for side, step, origin, length in zip(box, self.steps, self.origin, channels.shape[1:], strict=True):
            stop = side.stop + (side.start - side.stop) % STRIDE
            at = origin + (np.arange(side.start, stop) + 0.5) * step - 0.5
            first = max(0, math.floor(min(at[0], 2 * length - 1 - at[-1]) - step - 1))
            window.append(slice(first, math.ceil(max(at[-1], -at[0]) + step + 2)))
            places.append(at - first)
        values = mended(channels[:, *window], np.reshape(exposure.glare, (-1, *[1] * len(box))))
        order = np.argsort(self.steps)[::-1].tolist()  # shrink first, so that the arrays stay small
        for axis in order:
            values = resampled(values, axis + 1, places[axis], self.steps[axis])
        return exposure.scaled(values)

    def pixels_of(self, box: Box, shape: Sequence[int]) -> Box:
        """The image's pixels whose centres lie in a box of the lattice."""
        return tuple(
            slice(
                *(
                    min(max(math.ceil(origin + end * step - 0.5), 0), length)
                    for end in (side.start, side.stop)
                )
            )
            for side, step, origin, length in zip(box, self.steps, self.origin, shape, strict=True)
        )

    def restore(self, maps: Array, box: Box, pixels: Box) -> Array:
        """Maps over a box of the lattice, at these pixels of the image."""
        for axis in np.argsort(self.steps).tolist():
            at = (np.arange(pixels[axis].start, pixels[axis].stop) + 0.5 - self.origin[axis]) / self.steps[
                axis
            ]
            maps = resampled(maps, axis + 1, at - 0.5 - box[axis].start)
        return maps
