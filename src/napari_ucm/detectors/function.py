"""Any function as a detector."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..hierarchy.contours import Contours
from ..image.image import Image
from .base import INTERNAL, Detector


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
