"""What a layer's axes and channels are.

A layer that shows one channel of a file stands for all of them: its axes and levels are the whole stack's.
"""

import math
from contextlib import suppress
from typing import Any

from napari.layers import Image, Layer

from ...image.axes import CHANNELS, Axes, is_alpha, label_letters, letters_for
from ...io.read.kinds import FORMATS, suffix_of
from .image_layers import (
    AXES_KEY,
    Stack,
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


def _is_picture(layer: Layer) -> bool:
    """Whether it holds the colours of a PNG or the like, which napari takes for planes if it is small."""
    path, shape = path_of(layer), levels_of(layer)[0].shape
    return bool(
        path and FORMATS.get(suffix_of(path)) == "pictures" and len(shape) == 3 and shape[-1] in (3, 4)
    )


def _samples(layer: Layer) -> str:
    """napari shows any four samples as RGBA, but the fourth may be a channel."""
    coarsest, noted = levels_of(layer)[-1], layer.metadata.get(AXES_KEY)
    if not is_rgb(layer):
        return ""
    if isinstance(noted, str) and noted.endswith(tuple(CHANNELS)):
        return noted[-1]
    return "S" if coarsest.shape[-1] == 3 or _is_picture(layer) or is_alpha(coarsest[..., 3]) else "C"


def in_stack(stack: Stack, letters: str) -> str:
    """The stack's channels, among other letters for its remaining axes."""
    others = [letter for letter in letters if letter not in CHANNELS]
    return "".join(own if own in CHANNELS else others.pop(0) if others else "?" for own in stack.letters)


def named_axes(layer: Layer) -> str | None:
    """The axes that the layer or its file names, if any."""
    shape, file, stack = image_levels(layer)[0].shape, described_by(layer), stack_of(layer)
    labels = letters_for(layer.axis_labels)
    if len(labels) == layer.ndim:
        labels = in_stack(stack, labels) if stack else labels + _samples(layer)
    for letters in (labels, layer.metadata.get(AXES_KEY), file and file.axes, _is_picture(layer) and "YXS"):
        with suppress(ValueError):
            if isinstance(letters, str):
                label_axes(layer, axes := Axes.of(shape, letters))
                return axes.letters
    return None


def assumed_axes(layer: Layer, oriented: bool = False) -> str | None:
    """For a layer that names none: all axes are space, but for a short last one, and an oriented map's."""
    shape = image_levels(layer)[0].shape
    if stack := stack_of(layer):
        return in_stack(stack, label_letters(layer.ndim)) if layer.ndim <= 3 else None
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
    if stack := stack_of(layer):
        if [letter in CHANNELS for letter in axes.letters] != [
            letter in CHANNELS for letter in stack.letters
        ]:
            raise ValueError(f"The layer's channels lie as in {stack.letters}, unlike {axes.letters}.")
        return list(range(layer.ndim - len(axes.label_letters), layer.ndim))
    if is_rgb(layer) and axes.letters[-1] not in CHANNELS:
        raise ValueError(
            f"The layer shows its last axis as colour, so the axes end in S or C, unlike {axes.letters}."
        )
    return [axis for axis, letter in enumerate(axes.letters) if letter not in CHANNELS]
