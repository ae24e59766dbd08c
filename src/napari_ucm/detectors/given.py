"""Images that are contours, affinities or labels already, for the widget and the command."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from ..core.arrays import Array
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import RULES, MergeRule
from ..hierarchy.owt import ridge_reach, ridge_tensor
from ..hierarchy.votes import as_labellings, shape_contours
from ..image.image import Image, sums_to_one
from .base import CLOSED_LINES, INTERNAL, Detector, is_binary

EXACT_IDS = 2**24  # float32 holds every whole number below this


@dataclass(frozen=True)
class _Given(Detector):
    """Heights stay in the map's own units."""

    invert: bool = field(
        default=False,
        metadata={"label": "Dark on boundaries", "help": "Invert the map, so that it is high on boundaries."},
    )
    strongest: float | None = field(default=None, metadata=INTERNAL)

    def adapted(self, image: Image) -> Self:
        return self if self.strongest is not None else replace(self, strongest=float(image.channels.max()))

    def upright(self, image: Image) -> Array:
        return np.float32(self.strongest or 0) - image.channels if self.invert else image.channels


@dataclass(frozen=True)
class ContourMap(_Given):
    """The `boundary` channel, or else the strongest of the channels."""

    orient: bool | None = field(
        default=None,
        metadata={
            "label": "Orient",
            "help": "The OWT: weigh each boundary only by the ridges that run along it. Automatic: in 2D.",
        },
    )
    binary: bool | None = field(default=None, metadata=INTERNAL)
    boundary: int | None = field(
        default=None, metadata={"channel": True, "help": "The channel that is high on boundaries."}
    )
    foreground: int | None = field(
        default=None,
        metadata={"channel": True, "label": "Objects", "help": "The foreground channel. The rest becomes 0."},
    )
    exclusive: bool | None = field(default=None, metadata=INTERNAL)  # the channels sum to one

    def adapted(self, image: Image) -> Self:
        values = image.channels
        for name, channel in (("boundary", self.boundary), ("foreground", self.foreground)):
            if channel is not None and not 0 <= channel < len(values):
                raise ValueError(
                    f"There is no {name} channel {channel}: the image has {len(values)}, counted from 0. "
                    'If it has more, name its axes, such as "CYX".'
                )
        exclusive = sums_to_one(values) if self.exclusive is None else self.exclusive
        if self.boundary is None and (exclusive or self.foreground is not None):
            raise ValueError(
                f"These are the probabilities of {len(values)} classes. Which channel is the boundary? "
                "Give it as `boundary`, and that of the objects as `foreground` if there is one."
            )
        binary = is_binary(values) if self.binary is None else self.binary
        return replace(super().adapted(image), binary=binary, exclusive=exclusive)

    def _orients(self, ndim: int) -> bool:
        return ndim == 2 if self.orient is None else self.orient

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        return ridge_reach(spacing) if self._orients(len(spacing)) else (0,) * len(spacing)

    def contours(self, image: Image) -> Contours:
        channels = self.upright(image)
        strength = channels.max(axis=0) if self.boundary is None else channels[self.boundary]
        tensor = ridge_tensor(strength, image.spacing) if self._orients(image.ndim) else None
        rule: str | MergeRule = CLOSED_LINES if self.binary else "mean"
        if self.foreground is None:
            return Contours(strength, tensor=tensor, merge=rule)
        half = next((one for one in (1, 255) if (self.strongest or 0) <= 1.02 * one), 65535) / 2
        inside = image.channels[self.foreground] + (strength if self.exclusive else 0)
        # Where few objects touch, Otsu's threshold would find its two classes in the noise inside them.
        rule = rule if self.binary else RULES["mean"]._replace(level=0.8 * half)
        return Contours(strength, tensor=tensor, mask=inside > half, merge=rule)


@dataclass(frozen=True)
class OrientedMap(_Given):
    """Channel k of K holds the contours whose tangent is at the angle kπ/K."""

    ndims: ClassVar[tuple[int, ...]] = (2,)

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        return (0, 0)

    def contours(self, image: Image) -> Contours:
        count = len(image.channels)
        if count < 2:
            raise ValueError(
                'An oriented contour map has a channel for each angle. Name that axis C, as in "YXC".'
            )
        return Contours.from_stack(np.moveaxis(self.upright(image), 0, -1), np.arange(count) * np.pi / count)


@dataclass(frozen=True)
class AffinityMap(Detector):
    """Channel c at pixel p is high if p and p + `offsets[c]` belong together."""

    offsets: tuple[tuple[int, ...], ...] | None = field(
        default=None,
        metadata={
            "help": "One for each channel, such as [[-1, 0], [0, -1], [-3, 0], [0, -3]]. "
            "Automatic: the first channels are for the pixel before, along each axis."
        },
    )

    def contours(self, image: Image) -> Contours:
        values = image.channels / np.float32(255) if image.channels.max() > 2 else image.channels
        if len(values) < image.ndim:
            raise ValueError('Affinities have a channel for each offset. Name that axis C, as in "CYX".')
        if self.offsets is None:
            return Contours.from_affinities(values[: image.ndim], -np.eye(image.ndim, dtype=int))
        return Contours.from_affinities(values, self.offsets)


@dataclass(frozen=True)
class LabelImage(Detector):
    """The image holds labels, or a colour for each. They split at their necks."""

    def contours(self, image: Image) -> Contours:
        values = image.channels
        if image.colour and values.max() < 256:
            values = (values[:1] * 256 + values[1:2]) * 256 + values[2:]
        if values.max() >= EXACT_IDS:
            raise ValueError(f"These labels go above {EXACT_IDS:,}. Open them with from_labels.")
        labellings = tuple(as_labellings(list(values), image.shape))
        return Contours(shape_contours(labellings, image.spacing), labels=labellings)
