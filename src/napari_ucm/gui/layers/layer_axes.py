"""What a layer's axes and channels are.

A layer that shows one channel of a file stands for all of them: its axes and levels are the whole stack's.
"""

import math
from contextlib import suppress
from typing import Any

from napari.layers import Image, Layer

from ...image.axes import CHANNELS, Axes, is_alpha, label_letters, letters_for
from .image_layers import (
    AXES_KEY,
    origin_of,
    path_of,
    stack_of,
)
from .layer_data import levels_of
from .other_readers import described_by


def image_levels(layer: Layer) -> list[Any]:
    return stack.levels if (stack := stack_of(layer)) else levels_of(layer)


def own_channel(layer: Layer) -> int | None:
    return stack.channel if (stack := stack_of(layer)) and not is_rgb(layer) else None


def is_rgb(layer: Layer) -> bool:
    return bool(getattr(layer, "rgb", False))


def _samples(layer: Layer) -> str:
    """napari shows any four samples as RGBA, but the fourth may be a channel."""
    coarsest = levels_of(layer)[-1]
    if not is_rgb(layer):
        return ""
    path = path_of(layer)
    is_picture = path is not None and path.suffix.lower() in (".png", ".webp", ".gif", ".bmp", ".avif")
    return "S" if coarsest.shape[-1] == 3 or is_picture or is_alpha(coarsest[..., 3]) else "C"


def named_axes(layer: Layer) -> str | None:
    """The axes that the layer or its file names, if any."""
    shape, file, noted = image_levels(layer)[0].shape, described_by(layer), layer.metadata.get(AXES_KEY)
    samples = noted[-1] if is_rgb(layer) and isinstance(noted, str) and noted else _samples(layer)
    labels = "C" * bool(stack_of(layer)) + letters_for(layer.axis_labels) + samples
    for letters in (labels, noted, file and file.axes):
        with suppress(ValueError):
            if isinstance(letters, str) and (letters[-1:].upper() in CHANNELS or not is_rgb(layer)):
                return Axes.of(shape, letters).letters
    return None


def assumed_axes(layer: Layer, oriented: bool = False) -> str | None:
    """For a layer that names none: all axes are space, but for a short last one, and an oriented map's."""
    shape = image_levels(layer)[0].shape
    if stack_of(layer):
        return "C" + label_letters(layer.ndim) if layer.ndim <= 3 else None
    if oriented and len(shape) == 3:
        return "YXC" if shape[-1] < shape[0] else "CYX"
    if isinstance(layer, Image) and not layer.rgb and layer.ndim in (3, 4) and shape[-1] == 2 < shape[-2] - 2:
        return label_letters(layer.ndim - 1) + "C"
    return label_letters(layer.ndim) + _samples(layer) if layer.ndim <= 3 else None


def channel_names(layer: Layer, letters: str) -> list[str]:
    axes = Axes.of(image_levels(layer)[0].shape, letters)
    count = (
        math.prod(axes.shape) // max(math.prod(axes.label_shape), 1)
        if axes.letters != axes.label_letters
        else 0
    )
    known = known_channels(layer, axes)
    return list(known or (("red", "green", "blue") if axes.colour else map(str, range(count))))


def known_channels(layer: Layer, axes: Axes) -> tuple[str, ...]:
    names = known.channels if (known := origin_of(layer) or described_by(layer)) else ()
    return names if "C" in axes.letters and len(names) == axes.shape[axes.letters.index("C")] else ()


def label_axes(layer: Layer, axes: Axes) -> list[int]:
    """Which of the layer's axes a labelling has."""
    is_stack = stack_of(layer) is not None
    if is_stack and axes.letters[0] != "C":
        raise ValueError(
            f"The layer shows one of several channels, so the axes start with C, unlike {axes.letters}."
        )
    if is_rgb(layer) and axes.letters[-1] not in CHANNELS:
        raise ValueError(
            f"The layer shows its last axis as colour, so the axes end in S or C, unlike {axes.letters}."
        )
    return [axis for axis, letter in enumerate(axes.letters[is_stack:]) if letter not in CHANNELS]
