"""What every detector is, and any function as one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import as_float32
from ..core.lazy import as_dask, is_lazy
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import RULES
from ..hierarchy.owt import ridge_tensor
from ..image.image import Image

INTERNAL = {"internal": True}  # the metadata of a field that is no setting for users
CLOSED_LINES = RULES["mean"]._replace(level=0.0)  # in a map of two values, every closed line is meant


def is_binary(values: Any) -> bool:
    """Whether an array, which may be lazy, has at most two values. Its middle mostly settles it."""
    values = as_dask(values) if is_lazy(values) else np.asarray(values)
    middle = np.asarray(values[tuple(slice(max(n // 2 - 32, 0), n // 2 + 32) for n in values.shape)])
    if middle.dtype.kind not in "biuf" or not middle.size or len(np.unique(middle[middle == middle])) > 2:
        return False
    known = values == values
    return bool(known.any()) and not ((values > np.nanmin(values)) & (values < np.nanmax(values))).any()


@dataclass(frozen=True)
class Detector(ABC):
    """A frozen dataclass whose fields are its settings, with None for "choose from the image".

    The widget makes a control from the type of each field. Its metadata may give "help", "label", "min" and
    "max"; "channel" for the number of a channel; or "internal" for no control.
    """

    ndims: ClassVar[tuple[int, ...]] = (2, 3)

    def __post_init__(self) -> None:
        scale = getattr(self, "scale", None)
        if scale is not None and not 0 < scale < 1000:
            raise ValueError(f"The scale must be a number of pixels above 0 and below 1000, not {scale}.")

    def settled(self, sample: Iterable[Image]) -> Self:
        """A copy that treats like images alike, from a few of them: frames of a movie, or files of a folder.

        What it changes are plain numbers, so it can be saved among the settings.
        """
        return self

    def surveyed(self, overview: Image) -> Self:
        """A copy that has seen every so many pixels of a huge image, before `adapted` gets tiles of it."""
        return self

    def adapted(self, image: Image) -> Self:
        """A copy with every whole-image choice made, so that it treats each block of that image alike."""
        return self

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...] | None:
        """Once adapted: how many pixels along each axis sway a result, or None if the whole image does."""
        return None

    def working_bytes(self, shape: tuple[int, ...], channels: int) -> int:
        """The memory that finding the contours takes at its peak, where that is more than building does."""
        return 0

    @abstractmethod
    def contours(self, image: Image) -> Contours:
        """Once adapted: the contours, from 0 to 1. A plain map will do."""

    def __call__(self, image: Image) -> Contours:
        if image.ndim not in self.ndims:
            raise ValueError(
                f"This detector works in {self.ndims[0]}D, but the image has shape {image.shape}. "
                "Choose another one, or segment a stack slice by slice."
            )
        found = self._checked(self.adapted(image).contours(image), image)
        if image.mask is not None:
            found = replace(found, mask=image.mask if found.mask is None else found.mask & image.mask)
        return replace(found, spacing=image.spacing)

    def _checked(self, found: Any, image: Image) -> Contours:
        """A user's detector may return a plain map, which is taken as `build` takes one."""
        strength = np.asanyarray(found.strength if isinstance(found, Contours) else found)
        if strength.dtype.kind not in "biuf" or strength.shape != image.shape:
            what = f"{strength.dtype} of shape {strength.shape}" if strength.ndim else type(found).__name__
            name = getattr(getattr(self, "function", type(self)), "__name__", "function")
            raise ValueError(
                f"The detector {name} must return Contours or a contour map of shape {image.shape}, "
                f"but it returned {what}."
            )
        if isinstance(found, Contours):
            return found
        ridges = np.nan_to_num(as_float32(strength, "contour map"))
        tensor = ridge_tensor(ridges, image.spacing) if image.ndim == 2 else None
        return Contours(strength, tensor=tensor, merge=CLOSED_LINES if is_binary(strength) else "mean")


@dataclass(frozen=True)
class Function(Detector):
    """Calls `function(frame, **options)`, with the frame in its own dtype and with its channels in place."""

    function: Callable[..., Any] = field(metadata=INTERNAL)
    options: dict[str, Any] = field(default_factory=dict, metadata=INTERNAL)
    frame: Any = field(default=None, metadata=INTERNAL, compare=False)  # as the user's array has it

    def contours(self, image: Image) -> Contours:
        frame = self.frame
        if frame is None:
            frame = image.channels[0] if len(image.channels) == 1 else np.moveaxis(image.channels, 0, -1)
        added = {each.name: getattr(self, each.name) for each in fields(self) if not each.metadata}
        return self._checked(self.function(np.array(frame), **added, **self.options), image)
