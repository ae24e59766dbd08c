"""How the contours of any box come from the input arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, as_float32
from ..core.grid import Box, Index, grown, within
from ..detectors.base import Detector
from ..hierarchy.contours import Contours
from ..image.image import Image
from .scratch import Scratch

Parts = Mapping[str, Array]  # one box of each input array


@dataclass(frozen=True)
class Finder(ABC):
    """The inputs are named arrays that end in the axes of space; "mask" and "leaves" are optional."""

    spacing: tuple[float, ...]

    def surveyed(self, overview: Array) -> Self:
        return self

    def adapted(self, sample: Callable[[], Parts]) -> Self:
        return self

    @abstractmethod
    def reach(self) -> tuple[int, ...] | None: ...

    @abstractmethod
    def contours(self, parts: Parts, corner: Index | None = None) -> Contours:
        """`corner` is where the parts start in the whole image."""

    def trial(self, parts: Parts) -> Contours:
        """Contours of the kind that every block will have, even if these parts are all NaN."""
        return self.contours(parts)

    def contours_in(self, arrays: Mapping[str, Scratch], box: Box, shape: tuple[int, ...]) -> Contours:
        outer = grown(box, self.reach() or 0, shape)
        parts = {name: array.read(outer) for name, array in arrays.items() if name != "leaves"}
        found = self.contours(parts, tuple(side.start for side in outer))
        inner = within(box, outer)
        cropped: dict[str, Any] = {
            name: values[inner] if name == "stack" else values[..., *inner]
            for name in ("strength", "stack", "tensor", "relief", "mask")
            if (values := getattr(found, name)) is not None
        }
        return replace(found, **cropped)


@dataclass(frozen=True)
class Given(Finder):
    """The inputs are the fields of `Contours`, with the angles of a stack on its first axis."""

    angles: tuple[float, ...] | None = None

    def reach(self) -> tuple[int, ...]:
        return (0,) * len(self.spacing)

    def contours(self, parts: Parts, corner: Index | None = None) -> Contours:
        stack = np.moveaxis(parts["stack"], 0, -1) if "stack" in parts else None
        angles = None if self.angles is None else np.array(self.angles)
        return Contours(
            parts["strength"], stack, angles, parts.get("tensor"), parts.get("relief"), parts.get("mask")
        )


@dataclass(frozen=True)
class Detected(Finder):
    """The input is an "image" of shape (C, *space)."""

    detector: Detector
    colour: bool

    def surveyed(self, overview: Array) -> Self:
        image = self._image({"image": overview})
        return self if image is None else replace(self, detector=self.detector.surveyed(image))

    def adapted(self, sample: Callable[[], Parts]) -> Self:
        parts = sample()
        image = self._image(parts) or self._without_gaps(parts)
        return replace(self, detector=self.detector.adapted(image))

    def reach(self) -> tuple[int, ...] | None:
        return self.detector.reach(self.spacing)

    def contours(self, parts: Parts, corner: Index | None = None) -> Contours:
        if (image := self._image(parts)) is None:
            return Contours(np.full(parts["image"].shape[1:], np.nan))
        return self.detector(replace(image, corner=corner))

    def trial(self, parts: Parts) -> Contours:
        return self.detector(self._without_gaps(parts))

    def _without_gaps(self, parts: Parts) -> Image:
        channels = as_float32(parts["image"], "image")
        return Image.from_channels(np.where(np.isnan(channels), 0, channels), self.spacing, self.colour)

    def _image(self, parts: Parts) -> Image | None:
        channels = as_float32(parts["image"], "image")
        if np.isnan(channels).any(axis=0).all():
            return None
        return Image.from_channels(channels, self.spacing, self.colour, parts.get("mask"))
