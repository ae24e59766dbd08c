"""From the pixels that a scan or a photo stores to those that a person sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array

# For each EXIF orientation: whether Y and X change places, and which of the new axes then run backwards.
ORIENTATIONS = {
    1: (False, ()),
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


@dataclass(frozen=True, eq=False)
class Rendering:
    """It works on numpy and Dask arrays alike. X must follow the axis `y`."""

    y: int
    orientation: int = 1
    palette: Array | None = None  # a grey level or a colour for each stored value
    inks: int | None = None  # the axis that holds cyan, magenta, yellow and black

    @property
    def swaps(self) -> bool:
        return ORIENTATIONS[self.orientation][0]

    def shape(self, stored: tuple[int, ...]) -> tuple[int, ...]:
        sides = [3 if axis == self.inks else side for axis, side in enumerate(stored)]
        if self.swaps:
            sides[self.y], sides[self.y + 1] = sides[self.y + 1], sides[self.y]
        return (*sides, *(() if self.palette is None else self.palette.shape[1:]))

    def __call__(self, pixels: Any) -> Any:
        if self.inks is not None:
            white, before = np.iinfo(pixels.dtype).max, (slice(None),) * self.inks
            light = (white - pixels).astype(np.uint32)
            pixels = ((light[*before, :3] * light[*before, 3:4] + white // 2) // white).astype(pixels.dtype)
        if self.palette is not None:
            pixels = _looked_up(self.palette, pixels)
        if self.swaps:
            pixels = pixels.swapaxes(self.y, self.y + 1)
        for axis in ORIENTATIONS[self.orientation][1]:
            pixels = np.flip(pixels, self.y + axis)
        return np.ascontiguousarray(pixels) if isinstance(pixels, np.ndarray) else pixels


def _looked_up(palette: Array, pixels: Any) -> Any:
    if isinstance(pixels, np.ndarray):
        return palette.take(pixels, axis=0)
    colour = {"new_axis": pixels.ndim, "chunks": (*pixels.chunks, (3,))} if palette.ndim == 2 else {}
    return pixels.map_blocks(lambda block: palette.take(block, axis=0), dtype=palette.dtype, **colour)
