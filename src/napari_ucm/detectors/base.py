"""What every detector is, and any function as one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..hierarchy.contours import Contours
from ..image.image import Image

INTERNAL = {"internal": True}  # the metadata of a field that is no setting for users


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
        """Once adapted: the contours, from 0 to 1."""

    def __call__(self, image: Image) -> Contours:
        if image.ndim not in self.ndims:
            raise ValueError(
                f"This detector works in {self.ndims[0]}D, but the image has shape {image.shape}. "
                "Choose another one, or segment a stack slice by slice."
            )
        found = self.adapted(image).contours(image)
        mask = (
            found.mask
            if image.mask is None
            else image.mask
            if found.mask is None
            else found.mask & image.mask
        )
        return replace(found, mask=mask, spacing=image.spacing)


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
        found = self.function(np.array(frame), **self.options)
        strength = np.asanyarray(found.strength if isinstance(found, Contours) else found)
        if strength.dtype.kind not in "biuf" or strength.shape != image.shape:
            what = f"{strength.dtype} of shape {strength.shape}" if strength.ndim else type(found).__name__
            raise ValueError(
                f"The detector {getattr(self.function, '__name__', 'function')} must return Contours or "
                f"a contour map of shape {image.shape}, but it returned {what}."
            )
        return found if isinstance(found, Contours) else Contours(strength)
