"""What the `objects` detector sees: an image's blobs, in units of their own size and brightness."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.arrays import Array
from ..image.filters import pixel_sigmas
from .scale_space import FLAT, bending, blur, blur_reach, derivatives, local_shapes, noise_level

# Lengths, in diameters.
SIGMAS = (0.04, 0.08, 0.16, 0.32, 0.64)
BODY, BACKGROUND, NEAR = 0.12, 2.5, 1.0
GRAINY = 10  # pixels; smaller objects that stand less than one grey level high are noise


class Exposure(NamedTuple):
    """What the whole image says about its brightness, once the background is taken away."""

    smoothing: float  # σ, in pixels of the finest axis
    ground: float
    grain: float  # the spread of the background
    typical: float  # of objects above the ground; 0 if there are none
    black: float  # of the image itself, background included
    white: float

    @classmethod
    def of(cls, tiles: Array, noise: float, diameter: float) -> "Exposure":
        from skimage.filters import threshold_otsu

        spread = float(blur(tiles, 1.5, FLAT).std(dtype=np.float64))
        smoothing = max(0.6, 0.025 * diameter, min(diameter / 10, 3 * noise / spread if spread else 0))
        smooth, _, background = _layers(tiles, FLAT, diameter, smoothing)
        heights = (smooth - background).ravel()
        if np.ptp(heights) <= 1e-5 * np.abs(tiles).max():
            return cls(smoothing, 0, 0, 0, 0, 1)
        bright = heights > threshold_otsu(heights / np.ptp(heights)) * np.ptp(heights)
        low, ground = np.percentile(heights[~bright], (16, 50)).tolist()
        if np.median(heights[bright]) - ground < 3 * (ground - low):  # Otsu has split the background itself
            low, ground = np.percentile(heights, (16, 50)).tolist()
            bright = heights > ground + 7 * (ground - low)
            if bright.sum() < diameter**2 / 20:
                return cls(smoothing, 0, 0, 0, 0, 1)
        typical = float(np.median(heights[bright])) - ground
        if diameter < GRAINY and typical < 0.7 * np.diff(np.unique(tiles)).min():
            return cls(smoothing, 0, 0, 0, 0, 1)  # single counts of a dark frame
        black, white = np.percentile(smooth, 5), np.percentile(smooth.ravel()[bright], 97)
        return cls(smoothing, ground, ground - low, typical, float(black), float(max(white, black + typical)))


def usual_range(tiles: Array) -> tuple[float, float] | None:
    """If a few specks far outshine many objects of their size or more: the values of those others."""
    from skimage.filters import threshold_otsu

    smooth = blur(tiles, 1.5, FLAT)
    middle = float(np.median(smooth[:, ::3, ::3]))
    grain = max(float(np.median(np.abs(smooth[:, ::3, ::3] - middle))), noise_level(tiles) / 8)
    for sign in (1, -1):
        heights = sign * (smooth - middle)
        if heights.max() <= 30 * grain:
            continue
        specks = heights > heights.max() / 2
        if specks.mean() > 0.05:
            continue
        rest = heights * ~ndimage.maximum_filter(specks, 13, axes=(1, 2))
        if rest.max() <= 10 * grain:
            continue
        others = rest > max(threshold_otsu(rest[rest > 0]), 10 * grain)
        usual = float(np.percentile(rest[others], 97))
        few, many = _sizes(specks), _sizes(others)
        outnumbered = len(few) and len(many) >= 3 * len(few) and np.median(many) > few.max() / 3
        if outnumbered and np.median(heights[specks]) > 1.5 * usual:
            return (-np.inf, middle + usual) if sign > 0 else (middle - usual, np.inf)
    return None


def _sizes(blobs: Array) -> Array:
    sizes = np.concatenate([np.bincount(ndimage.label(tile)[0].ravel())[1:] for tile in blobs])
    return sizes[sizes >= 12]


def measure_objects(tiles: Array, noise: float) -> tuple[Array, Array]:
    """For bright and for dark blobs: how strongly the tiles show them, and their diameter."""
    sigmas = 2 ** np.arange(0.5, 6, 0.5)
    powers, shrunk = np.empty((2, len(sigmas))), 1
    tiles = np.clip(tiles, *np.percentile(tiles, (0.05, 99.95)).astype(np.float32))  # hot pixels
    for index, sigma in enumerate(sigmas):
        tiles = blur(tiles, sigma / shrunk, FLAT, sigmas[index - 1] / shrunk if index else 0)
        if sigma > 3.9 * shrunk:
            tiles, shrunk = tiles[:, ::2, ::2], 2 * shrunk
        slopes, hessian = derivatives(tiles, FLAT, sigma / shrunk)
        mean, spread = bending(hessian)
        uneven = spread + 0.5 * np.hypot(*slopes)  # lines and steps
        for side, blobs in enumerate((-mean - uneven, mean - uneven)):
            blobs = np.maximum(blobs, 0, dtype=np.float64)
            powers[side, index] = (blobs * blobs * blobs).mean() ** (2 / 3)
    powers = np.maximum(powers - 0.04 * (noise / sigmas) ** 2, 0.001 * powers) / sigmas**0.9 + 1e-300
    votes = (powers / powers.max(axis=1, keepdims=True)) ** 6
    return powers.max(axis=1), 3.1 * np.exp(votes @ np.log(sigmas) / votes.sum(axis=1))


def describe(
    grey: Array, spacing: Sequence[float], diameter: float, exposure: Exposure
) -> tuple[Array, Array]:
    """Which pixels may belong to a bright object, and their (features, n).

    Shapes are measured within planes, so that what was fitted on 2D images serves volumes too.
    """
    smoothing, ground, grain, typical, black, white = exposure
    smooth, bodies, background = _layers(grey, spacing, diameter, smoothing)
    heights, bodies = ((each - background - ground) / typical for each in (smooth, bodies))
    peaks, near_peaks = (
        blur(in_window(ndimage.maximum_filter, bodies, share * diameter, spacing), diameter / 8, spacing)
        for share in (NEAR, NEAR / 2.5)
    )
    candidates = (np.maximum(heights, bodies) > 0.05) & (near_peaks > max(0.1, 2 * grain / typical))
    where = np.flatnonzero(candidates)
    unit = np.maximum(peaks.take(where), 0) + 0.1
    shapes = local_shapes(heights, spacing[-2:], _sigmas(diameter, spacing))
    relative = [each.take(where) / unit for maps in ((heights, near_peaks), shapes) for each in maps]
    brightness = [
        np.clip((each.take(where) - black) / (white - black), -0.5, 1.5) for each in (smooth, background)
    ]
    ratios = np.log([unit, grain / typical / unit + 0.01, unit * (typical / (white - black))])
    return candidates, np.stack([*relative, *brightness, *ratios])


def features_reach(spacing: Sequence[float], diameter: float, smoothing: float) -> Array:
    windows = np.array(pixel_sigmas((BACKGROUND + NEAR / 2) * diameter, spacing)).astype(int)
    blurs = (smoothing, max(BODY * diameter, smoothing)), (diameter / 2,), [s * diameter for s in SIGMAS]
    return windows + sum(blur_reach(sigmas, spacing) for sigmas in blurs) + 2


def in_window(extreme: Callable[..., Array], values: Array, side: float, spacing: Sequence[float]) -> Array:
    sides = [2 * int(pixels / 2) + 1 for pixels in pixel_sigmas(side, spacing)]
    return extreme(values, sides, axes=range(values.ndim - len(spacing), values.ndim))


def _sigmas(diameter: float, spacing: Sequence[float]) -> list[float]:
    return [share * diameter * min(spacing) / min(spacing[-2:]) for share in SIGMAS]


def _layers(grey: Array, spacing: Sequence[float], diameter: float, smoothing: float) -> tuple[Array, ...]:
    """The image, smoothed lightly, smoothed more, and without anything as small as an object."""
    smooth = blur(grey, smoothing, spacing)
    bodies = blur(smooth, BODY * diameter, spacing, smoothing)
    lowest = in_window(ndimage.minimum_filter, bodies, BACKGROUND * diameter, spacing)
    opened = in_window(ndimage.maximum_filter, lowest, BACKGROUND * diameter, spacing)
    return smooth, bodies, blur(opened, diameter / 2, spacing)
