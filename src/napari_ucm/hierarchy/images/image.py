"""One frame of an image, in the form that detectors and seeds work on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..basics.arrays import Array, as_float32, as_mask, as_spacing, frozen, value_range
from ..basics.jit import kernel
from ..basics.threads import map_spans

Levels = tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """`channels` is read-only float32 of shape (C, *space), without NaN. If `colour`, it is sRGB."""

    channels: Array
    spacing: tuple[float, ...]
    colour: bool = False
    mask: Array | None = None

    @classmethod
    def from_channels(
        cls,
        channels: ArrayLike,
        spacing: Sequence[float] | None = None,
        colour: bool = False,
        mask: ArrayLike | None = None,
    ) -> "Image":
        """NaN pixels leave the mask, and take their nearest neighbour's value so that they make no edge."""
        values = as_float32(channels, "image")
        inside = None if mask is None else as_mask(mask, values.shape[1:])
        value_range(values, "image")
        missing = np.asarray(np.isnan(values).any(axis=0))
        if missing.all():
            raise ValueError("Every pixel of the image is NaN in some channel.")
        if missing.any():
            from scipy import ndimage

            nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
            values = as_float32(values[:, *nearest], "image")
            inside = ~missing if inside is None else inside & ~missing
        return cls(values, as_spacing(spacing, values.ndim - 1), colour, inside)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels.shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def levels(self) -> Levels:
        """Black and white, told from the values so that a copy in another dtype gives the same.

        0..1, 0..255 and a well-exposed 0..65535 are taken as they stand. Anything else, such as a
        12-bit camera's counts, runs from its own least to its greatest value.
        """
        low, high = value_range(self.channels, "image")
        dimmest_bytes = 1 if high.is_integer() else 16  # else it is 0..1, overshot by some filter
        for least, white in ((0, 1.0), (dimmest_bytes, 255.0), (2**14, 65535.0)):
            if low >= 0 and least <= high <= white:
                return 0.0, white
        return low, high if high > low else low + 1

    def perceptual(self, levels: Levels, planes: slice = slice(None)) -> Array:
        """Channels in which black to white is a step of 1: CIE Lab over 100 for colour, else as they are."""
        black, white = levels
        scaled = (self.channels[:, planes] - np.float32(black)) / np.float32(white - black)
        if self.colour:
            flat = scaled.reshape(3, -1)
            map_spans(lambda start, stop: _to_lab(flat, _LINEAR, _CUBE_ROOT, start, stop), flat.shape[1])
        return scaled


# skimage's rgb2lab takes longer than a whole hierarchy, so its two curves are tabulated.
_STEPS = 4080  # a multiple of 255
_GRID = np.linspace(0, 1 + 1 / _STEPS, _STEPS + 2)
_LINEAR = frozen(
    np.where(_GRID > 0.04045, ((_GRID + 0.055) / 1.055) ** 2.4, _GRID / 12.92).astype(np.float32)
)
_CUBE_ROOT = frozen(np.where(_GRID > 0.008856, np.cbrt(_GRID), 7.787 * _GRID + 16 / 116).astype(np.float32))


@kernel
def _to_lab(rgb: Array, linear: Array, cube_root: Array, start: int, stop: int) -> None:
    def curve(table: Array, value: float) -> float:
        position = min(max(value, 0.0), 1.0) * _STEPS
        index = np.uint32(position)
        return table[index] + (position - index) * (table[index + np.uint32(1)] - table[index])

    for pixel in range(start, stop):
        r, g, b = curve(linear, rgb[0, pixel]), curve(linear, rgb[1, pixel]), curve(linear, rgb[2, pixel])
        x = curve(cube_root, 0.433953 * r + 0.376219 * g + 0.189828 * b)  # each over the D65 white point
        y = curve(cube_root, 0.212671 * r + 0.715160 * g + 0.072169 * b)
        z = curve(cube_root, 0.017758 * r + 0.109477 * g + 0.872765 * b)
        rgb[0, pixel], rgb[1, pixel], rgb[2, pixel] = 1.16 * y - 0.16, 5 * (x - y), 2 * (y - z)
