"""One frame of an image, in the form that detectors and seeds work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_float32, as_mask, as_spacing, frozen, value_range
from ..core.jit import kernel
from ..core.threads import map_spans

SAMPLE = 1 << 14  # pixels


def is_grey(channels: Array) -> bool:
    """Several copies of one channel, as in a grey picture saved as RGB, give or take its compression."""
    values = _sample(channels)
    return len(values) > 1 and values.size > 0 and bool(np.ptp(values, axis=0).max() <= 0.02 * np.ptp(values))


def sums_to_one(channels: Array) -> bool:
    """Probabilities of classes that exclude each other, on a scale to 1, 255 or 65535."""
    values = _sample(channels)
    if len(values) < 2 or values.size == 0 or values.min() < -0.02 or is_grey(values):
        return False
    totals = values.sum(axis=0)
    return any(np.abs(totals - one).max() <= 0.02 * one for one in (1, 255, 65535))


def _sample(channels: Array) -> Array:
    step = max(1, int((channels[0].size / SAMPLE) ** (1 / (channels.ndim - 1)))) | 1
    values = np.asarray(channels[:, *[slice(None, None, step)] * (channels.ndim - 1)], np.float64)
    values = values.reshape(len(channels), -1)
    return values[:, np.isfinite(values).all(axis=0)]


Levels = tuple[float, float]
HOT_SHARE = 0.002  # of the pixels; more lone ones than this are the picture


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """`channels` is read-only float32 of shape (C, *space), without NaN. If `colour`, it is sRGB.

    A block of a larger image has that image's index of its first pixel as `corner`.
    """

    channels: Array
    spacing: tuple[float, ...]
    colour: bool = False
    mask: Array | None = None
    corner: tuple[int, ...] | None = field(default=None, kw_only=True)

    @classmethod
    def from_channels(
        cls,
        channels: ArrayLike,
        spacing: Sequence[float] | None = None,
        colour: bool = False,
        mask: ArrayLike | None = None,
    ) -> Image:
        """NaN pixels leave the mask, and take their nearest neighbour's value so that they make no edge."""
        values = as_float32(channels, "image")
        inside = None if mask is None else as_mask(mask, values.shape[1:])
        value_range(values, "image")
        missing = np.asarray(np.isnan(values).any(axis=0))
        if missing.all():
            raise ValueError("Every pixel of the image is NaN in some channel.")
        if missing.any():
            values = filled_in(values, missing)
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

        0..1, 0..255 and 0..65535 are taken as they stand, unless the image would be nearly black.
        Anything else, such as a 12-bit camera's counts, runs between its own `limits_of`.
        """
        low, high = limits_of(self.channels)
        for least, white in ((0.05, 1.0), (0.05 * 255, 255.0), (2**14, 65535.0)):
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


def limits_of(channels: Array) -> Levels:
    """The least and greatest value, but for a few lone pixels far beyond all others: hot or dead ones."""
    low, high = value_range(channels, "image")
    rows = channels.reshape(-1, channels.shape[-1])
    shared = np.array(map_spans(lambda a, b: _shared_extremes(rows[max(a - 1, 0) : b]), *rows.shape))
    floor, ceiling = float(shared[:, 0].min()), float(shared[:, 1].max())
    if not 0 < (span := ceiling - floor) < (high - low) / 2:
        return low, high
    if np.count_nonzero((rows < floor - span) | (rows > ceiling + span)) > max(1, HOT_SHARE * rows.size):
        return low, high
    return floor if low < floor - span else low, ceiling if high > ceiling + span else high


def filled_in(channels: Array, missing: Array) -> Array:
    """With each missing pixel at its nearest neighbour's value."""
    nearest = scipy.ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    return as_float32(channels[:, *nearest], "image")


def _shared_extremes(rows: Array) -> Levels:
    """The least and the greatest value that two neighbours both reach."""
    pairs = (rows[1:], rows[:-1]), (rows[:, 1:], rows[:, :-1])
    return (
        min(float(np.fmin.reduce(np.maximum(*pair), None, initial=np.inf)) for pair in pairs),
        max(float(np.fmax.reduce(np.minimum(*pair), None, initial=-np.inf)) for pair in pairs),
    )


# skimage's rgb2lab takes longer than a whole hierarchy, so its two curves are tabulated.
_STEPS = 4080  # a multiple of 255
_GRID = np.linspace(0, 1 + 1 / _STEPS, _STEPS + 2)
_LINEAR = frozen(np.where(_GRID > 0.04045, ((_GRID + 0.055) / 1.055) ** 2.4, _GRID / 12.92).astype("f4"))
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
