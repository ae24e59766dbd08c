"""The layers that regions are measured against: images, and objects that may hold them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Labels

from ....editing.measuring import readable
from ....image.axes import Frame
from ....measure.result import LabelFrame
from ....measure.scans import Channel, Overlaps
from ...layers.geometry import geometry_of, on_grid
from ...layers.images import assumed_axes, channel_names, named_axes, own_channel, stack_of
from .subjects import Subject


def is_one_image(layer: Image, other: Image | None) -> bool:
    """Whether two layers are the same, or show channels of one file."""
    one, two = stack_of(layer), None if other is None else stack_of(other)
    return layer is other or (one is not None and two is not None and one.levels[0] is two.levels[0])


class Beside:
    """Their pixels on the subject's grid. It is made on the main thread, and a worker may use it."""

    def __init__(self, subject: Subject, own: bool, images: Sequence[Image], within: Labels | None) -> None:
        """With `own`, the channels of the image that was segmented come first."""
        axes, transforms = subject.axes, geometry_of(subject.layer)
        self._layout, self._own, self._planes = axes.frame_layout, own, dict[str, Any]()
        for layer in images:
            pixels = readable(on_grid(layer, transforms, axes.shape, channels=True))
            pixels = np.moveaxis(pixels[..., :3], -1, 0) if layer.rgb else pixels
            planes = [pixels[index] for index in np.ndindex(pixels.shape[: -len(axes.shape)])]
            for name, plane in zip(_names(layer, len(planes)), planes, strict=True):
                self._planes[f"{layer.name}_{name}" if name in self._planes else name] = plane
        self._within = None if within is None else readable(on_grid(within, transforms, axes.shape))
        self._last: tuple[Frame, list[Channel], Overlaps | None] | None = None

    def makes(self, column: str) -> bool:
        """Whether a column comes from these layers, of which a result knows nothing."""
        stem = column.rstrip("-0123456789")
        return column.startswith("parent") or any(
            f"_{name}" in (column[-len(name) - 1 :], stem[-len(name) - 1 :]) for name in self._planes
        )

    def added_to(self, found: LabelFrame) -> LabelFrame:
        """A frame gets the same channels each time, so their sums over leaves are kept."""
        frame = found.frame
        last, index = self._last, self._layout.index(frame)
        if last is None or last[0] != frame:
            channels = [Channel(name, plane[index]) for name, plane in self._planes.items()]
            within = None if self._within is None else Overlaps(self._within[index], "layer of parents")
            last = self._last = frame, channels, within
        own = found.pixels.channels if self._own else ()
        if clashes := {channel.name for channel in own} & self._planes.keys():
            raise ValueError(f"Two of the channels to measure are named {clashes.pop()}. Rename a layer.")
        return replace(found, pixels=found.pixels._replace(channels=[*own, *last[1]]), within=last[2])


def _names(layer: Image, count: int) -> list[str]:
    """A channel goes by the name that its file gives it, or else by its layer's."""
    letters = named_axes(layer) or assumed_axes(layer)
    known = channel_names(layer, letters) if letters else []
    if count == 1:
        channel = own_channel(layer)
        return [layer.name if channel is None or known[channel].isdigit() else known[channel]]
    known = known[:count] if len(known) >= count else list(map(str, range(count)))
    return [f"{layer.name}_{name}" if name.isdigit() or layer.rgb else name for name in known]
