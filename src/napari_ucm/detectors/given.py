"""Images that are contour maps already, so that the widget and the command treat them like any other."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..core.arrays import Array
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import RULES
from ..hierarchy.owt.orientation import ridge_reach, ridge_tensor
from ..image.image import Image
from .base import Detector


@dataclass(frozen=True)
class _Given(Detector):
    """Heights stay in the map's own units. `invert` is for a map that is dark on boundaries."""

    invert: bool = False
    strongest: float | None = None

    def adapted(self, image: Image) -> Self:
        return self if self.strongest is not None else replace(self, strongest=float(image.channels.max()))

    def upright(self, image: Image) -> Array:
        return np.float32(self.strongest or 0) - image.channels if self.invert else image.channels


@dataclass(frozen=True)
class ContourMap(_Given):
    """The strongest of the channels. `orient` estimates ridge directions for the OWT: by default, in 2D."""

    orient: bool | None = None
    binary: bool | None = None  # then every closed line is meant, however the OWT ranks it

    def adapted(self, image: Image) -> Self:
        if self.binary is not None:
            return super().adapted(image)
        values = image.channels
        binary = bool(((values == values.min()) | (values == values.max())).all())
        return replace(super().adapted(image), binary=binary)

    def _orients(self, ndim: int) -> bool:
        return ndim == 2 if self.orient is None else self.orient

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        return ridge_reach(spacing) if self._orients(len(spacing)) else (0,) * len(spacing)

    def contours(self, image: Image) -> Contours:
        strength = self.upright(image).max(axis=0)
        tensor = ridge_tensor(strength, image.spacing) if self._orients(image.ndim) else None
        return Contours(
            strength, tensor=tensor, merge=RULES["mean"]._replace(level=0.0) if self.binary else "mean"
        )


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
