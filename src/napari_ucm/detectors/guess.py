"""What an image shows, judged from its pixels: a contour map, cells, a photo or labels."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.lazy import is_lazy
from ..image.axes import Axes
from ..image.channels import is_grey, sums_to_one
from .guess_features import features

MOST_SIDE = 1024
KINDS = "contours", "dark contours", "cells", "photo"  # the outputs of the network in training/guess.py
FEWEST_LABELS = 3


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
    return choose(features(values / np.abs(values).max()), len(values) == 1, may_be_photo, _layers())


def choose(values: Array, may_be_contours: bool, may_be_photo: bool, layers: list[Array]) -> str:
    """The one of `KINDS` that the network scores highest for these features."""
    for index, layer in enumerate(layers):
        values = layer[:, :-1] @ (np.maximum(values, 0) if index else values) + layer[:, -1]
    allowed = [may_be_contours, may_be_contours, True, may_be_photo]
    return KINDS[int(np.argmax(np.where(allowed, values, -np.inf)))]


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
