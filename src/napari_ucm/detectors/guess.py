"""What an image shows, judged from its pixels: a contour map, cells, a photo or labels.

Only numpy: the widget guesses before any kernel is compiled, and importing scipy would slow the command.
"""

from collections.abc import Callable
from functools import cache, reduce
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.lazy import is_lazy
from ..image.axes import Axes
from ..image.image import is_grey, sums_to_one

SIDE = 320  # of the patch whose texture is measured
OCTAVES = 4
TINY = 1e-4
BLUR = np.exp(-0.5 * (np.arange(-3, 4, dtype=np.float32) / 0.7) ** 2)


def features(plane: Array) -> Array:
    """Of a finite float32 plane of shape (1 or 3, H, W) that is not constant."""
    step = max(1, min(max(plane.shape[1:]) // 256, min(plane.shape[1:]) // 8))
    low, high = np.percentile(plane[:, ::step, ::step], (0.05, 99.95))
    if high <= low:
        low, high = plane.min(), plane.max()
    patch = ((_busiest_patch(plane) - low) / (high - low)).clip(0, 1).astype(np.float32)
    overview = ((plane[:, ::step, ::step] - low) / (high - low)).clip(0, 1).astype(np.float32)
    grey = patch.mean(axis=0)
    found = [*_tones(overview.mean(axis=0)), *_colours(overview), *_thinness(grey), *_thinness(1 - grey)]
    found += _unevenness(overview)
    for _ in range(OCTAVES):
        found += _texture(grey)
        grey = _filtered(grey, 2, _mean)[::2, ::2]
    return np.nan_to_num(np.array(found, np.float32))


def _busiest_patch(plane: Array) -> Array:
    """Of the middle and the four quarters, so that sparse images are judged where they show something."""
    spare = [max(side - SIDE, 0) for side in plane.shape[1:]]
    corners = [(spare[0] * y // 4, spare[1] * x // 4) for y, x in ((2, 2), (1, 1), (1, 3), (3, 1), (3, 3))]
    patches = [plane[:, y : y + SIDE, x : x + SIDE] for y, x in corners]
    return max(patches, key=lambda patch: float(patch[:, ::4, ::4].std()))


def _filtered(grey: Array, side: int, combine: Callable[[list[Array]], Array]) -> Array:
    """Combine the `side` nearest values along one axis, and then along the other."""
    for _ in range(2):
        wide = np.pad(grey, [(side // 2, (side - 1) // 2), (0, 0)], mode="symmetric")
        grey = np.ascontiguousarray(combine([wide[at : at + len(grey)] for at in range(side)]).T)
    return grey


def _least(values: list[Array]) -> Array:
    return reduce(np.minimum, values)


def _greatest(values: list[Array]) -> Array:
    return reduce(np.maximum, values)


def _mean(values: list[Array]) -> Array:
    return reduce(np.add, values) / len(values)


def _blurred(values: list[Array]) -> Array:
    return reduce(np.add, map(np.multiply, values, BLUR / BLUR.sum(), strict=True))


def _log(value: float) -> float:
    return float(np.log(max(value, 0) + TINY))


def _skew(values: Array) -> float:
    centred = values - values.mean()
    squares = centred * centred
    return float(np.arcsinh((squares * centred).mean() / (squares.mean() + 1e-10) ** 1.5))


def _tones(grey: Array) -> list[float]:
    shares = np.bincount((grey * 63.99).astype(int).ravel(), minlength=64) / grey.size
    entropy = -(shares * np.log(shares + 1e-9)).sum()
    ends = [float(np.sqrt(part.sum())) for part in (shares[:1], shares[:4], shares[-4:], shares[-1:])]
    return [*np.percentile(grey, (5, 25, 50, 75, 95)), *ends, _skew(grey), shares.argmax() / 63, entropy]


def _colours(overview: Array) -> list[float]:
    """Stains and fluorophores give few hues, and detail as fine in colour as in brightness."""
    if len(overview) == 1:
        return [0.0] * 9
    red, green, blue = overview
    chroma = np.stack([red - green, (red + green) / 2 - blue])
    saturation = np.hypot(*chroma)
    hue = chroma.mean(axis=(1, 2)) / (saturation.mean() + TINY)
    spreads = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(overview.reshape(3, -1), bias=True))))
    fine, fine_grey = (np.abs(np.diff(each, axis=-1)).sum() for each in (chroma, overview))
    means = overview.mean(axis=(1, 2))
    ratios = (
        *(spreads[:2] / (spreads[2] + TINY)),
        fine / (fine_grey + TINY),
        means.min() / (means.max() + TINY),
    )
    return [1.0, float(np.sqrt(saturation.mean())), *hue, float(np.hypot(*hue)), *np.sqrt(ratios)]


def _unevenness(overview: Array) -> list[float]:
    """A specimen looks much the same all over and in any direction, unlike a scene."""
    grey = overview.mean(axis=0)
    dy, dx = np.abs(np.gradient(grey))
    found = [abs(_log(dy.mean()) - _log(dx.mean()))]
    for count in (3, 6):
        height, width = (side // count for side in grey.shape)
        maps = np.stack([grey, np.sqrt(dy + dx), dy - dx, overview[0] - overview[-1]])
        blocks = maps[:, : count * height, : count * width].reshape(-1, count, height, count, width)
        between = blocks.mean(axis=(2, 4)).std(axis=(1, 2))
        found += np.sqrt(between / (maps.std(axis=(1, 2)) + TINY)).tolist()
    return found


def _thinness(grey: Array) -> list[float]:
    """How much of the brightness lies in lines, and how rough the ground between them is."""
    kept = [
        _filtered(_filtered(grey, side, _least), side, _greatest).mean() / (grey.mean() + TINY)
        for side in (3, 7, 15)
    ]
    wide = np.pad(grey, 1, mode="edge")
    laplacian = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:] - 4 * grey
    ground = grey <= np.percentile(grey, 30)
    floor = _filtered(grey, 31, _least)
    return [*kept, _log(np.abs(laplacian)[ground].mean()), _log(floor.mean()), _log(floor.std())]


def _texture(grey: Array) -> list[float]:
    wide = np.pad(_filtered(grey, len(BLUR), _blurred), 1, mode="edge")
    middle, up, down, left, right = (
        wide[1:-1, 1:-1],
        wide[:-2, 1:-1],
        wide[2:, 1:-1],
        wide[1:-1, :-2],
        wide[1:-1, 2:],
    )
    dy, dx = down - up, right - left
    yy, xx = up + down - 2 * middle, left + right - 2 * middle
    yx = (wide[2:, 2:] + wide[:-2, :-2] - wide[2:, :-2] - wide[:-2, 2:]) / 4
    slope, curve, stretch = np.hypot(dy, dx), (yy + xx) / 2, np.hypot((yy - xx) / 2, yx)
    bend = np.abs(curve) + stretch
    power = (bend * bend).mean() + 1e-12
    lines = 4 * curve * stretch  # positive in valleys, negative on ridges, and 0 on spots and saddles
    local = [_filtered(each, 9, _mean) for each in (dy * dy - dx * dx, 2 * dy * dx, slope * slope)]
    return [
        _log(slope.mean()),
        _log(bend.mean()) - _log(slope.mean()),
        _log(np.median(slope)) - _log(slope.mean()),
        _skew(curve),
        _skew(slope),
        np.maximum(lines, 0).mean() / power,
        np.minimum(lines, 0).mean() / power,
        (stretch * stretch).mean() / power,
        np.hypot(*local[:2]).mean() / (local[2].mean() + 1e-12),
        np.abs(local[0]).mean() / (np.abs(local[0]).mean() + np.abs(local[1]).mean() + 1e-12),
        np.log(np.abs(local[2]) + 1e-6).std(),
        ((middle - middle.mean()) * bend).mean() / (middle.std() * bend.std() + 1e-9),
    ]


MOST_SIDE = 1024
KINDS = "contours", "dark contours", "cells", "photo"  # the outputs of the network in training/guess.py
FEWEST_LABELS = 3
FLAT_SHARE = 0.2  # of the pixels: at least so many have one value after a mask or clipping


class Guess(NamedTuple):
    """A detector with its settings. `words` completes "It looks like"."""

    detector: str
    options: dict[str, Any]
    words: str


GUESSES = {
    "contours": Guess("contour-map", {}, "a contour map"),
    "dark contours": Guess("contour-map", {"invert": True}, "a contour map with dark lines"),
    "classes": Guess("contour-map", {}, "class probabilities"),
    "cells": Guess("cells", {}, "cells or particles"),
    "photo": Guess("photo", {}, "a photo"),
    "labels": Guess("labels", {}, "existing labels"),
}


def guess_detector(array: Any, axes: Axes, channel: int | None = None) -> Guess:
    """Look at the middle plane of the middle frame. Of a lazy array, only the centre of that is read."""
    frame = tuple(axes.label_shape[axis] // 2 for axis in axes.frame_axes)
    channels = axes.channels(array, frame, channel)
    plane = channels[:, channels.shape[1] // 2] if channels.ndim == 4 else channels
    if is_lazy(plane):
        plane = plane[:, *(slice(max(n - MOST_SIDE, 0) // 2, (n + MOST_SIDE) // 2) for n in plane.shape[1:])]
    step = max(1, min(plane.shape[1:]) // MOST_SIDE)
    plane = np.asarray(plane[:, ::step, ::step])
    colour = axes.colour and channel is None
    may_be_photo = len(axes.space) == 2 and (colour or len(plane) == 1)
    found = GUESSES[kind_of(plane, colour, may_be_photo)]
    return found._replace(options=dict(found.options))


def guess_splitter(array: Any, axes: Axes, channel: int | None = None) -> Guess:
    """The detector along whose contours existing labels of this image should split."""
    found = guess_detector(array, axes, channel)
    return Guess("gradient", {}, found.words) if found in (GUESSES["labels"], GUESSES["classes"]) else found


def kind_of(plane: Array, colour: bool, may_be_photo: bool) -> str:
    """Of a (C, H, W) plane; a key of `GUESSES`."""
    values = plane.astype(np.float64, order="C")
    known = np.isfinite(values)
    if not known.all():
        values[~known] = np.median(values[known]) if known.any() else 0
    if min(values.shape[1:]) < 8 or np.ptp(values) == 0:
        return "photo" if colour and may_be_photo else "cells"
    if is_grey(values):
        values = values[:1]
    if sums_to_one(values):
        return "classes"
    if len(values) > 1 and not colour:
        return "cells"
    if len(values) == 1 and _is_labelling(values[0]):
        return "labels"
    kind = choose(features(values / np.abs(values).max()), len(values) == 1, may_be_photo, _layers())
    return "cells" if kind == "contours" and _shows_clipped_nuclei(values[0]) else kind


def choose(values: Array, may_be_contours: bool, may_be_photo: bool, layers: list[Array]) -> str:
    """The one of `KINDS` that the network scores highest for these features."""
    for index, layer in enumerate(layers):
        values = layer[:, :-1] @ (np.maximum(values, 0) if index else values) + layer[:, -1]
    allowed = [may_be_contours, may_be_contours, True, may_be_photo]
    return KINDS[int(np.argmax(np.where(allowed, values, -np.inf)))]


def _shows_clipped_nuclei(plane: Array) -> bool:
    """Their ground is of one value. Unlike outlines, they are compact and bright inside."""
    plane = plane - plane.min()
    if np.mean(plane == 0) < FLAT_SHARE:
        return False
    from scipy import ndimage

    bright = plane > np.percentile(plane, 99.9) / 4
    filled = ndimage.binary_opening(ndimage.binary_fill_holes(bright), iterations=2)
    if not 0 < filled.mean() < 0.4:
        return False
    parts, depth = ndimage.label(filled)[0], ndimage.distance_transform_cdt(filled)
    sizes, deepest = np.bincount(parts.ravel()), ndimage.maximum(depth, parts, np.arange(parts.max() + 1))
    middles = filled & (depth > 0.7 * deepest[parts])
    is_compact = sizes[1:][sizes[1:] < 25 * deepest[1:] ** 2].sum() > filled.sum() / 2
    is_most = plane[filled].sum() > 0.65 * plane[bright].sum()
    return bool(is_compact and is_most and plane[middles].mean() > 0.99 * plane[filled].mean())


def _is_labelling(plane: Array) -> bool:
    """Whole numbers in flat patches, nearly every one with a number of its own."""
    if plane.min() < 0 or (plane != np.rint(plane)).any():
        return False
    values, ranks, counts = np.unique(plane, return_inverse=True, return_counts=True)
    ranks = ranks.reshape(plane.shape)
    corner, marked = ranks[:-1, :-1], ranks[:-1, :-1] != counts.argmax()
    flat = (corner == ranks[1:, :-1]) & (corner == ranks[:-1, 1:]) & (corner == ranks[1:, 1:])
    if len(values) < FEWEST_LABELS or np.count_nonzero(flat & marked) < 0.5 * np.count_nonzero(marked):
        return False
    from skimage.measure import label

    patches = np.unique(label(ranks + 1) * len(values) + ranks) % len(values)
    return bool(np.median(np.bincount(patches)) <= 2)


@cache
def _layers() -> list[Array]:
    with files(__package__).joinpath("guess.npz").open("rb") as file, np.load(file) as arrays:
        return [arrays[name] for name in sorted(arrays)]
