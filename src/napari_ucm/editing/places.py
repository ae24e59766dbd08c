"""From the positions that a user gives to frames, and to pixels within them."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, check_shape
from ..core.lazy import is_lazy
from ..core.runs import Runs
from ..image.axes import Frame, FrameLayout
from .corrections import flat_indices
from .seeds import runs_of


class Places(NamedTuple):
    """Positions are in the labels of all frames, or in those of `only_frame`."""

    document: FrameLayout
    only_frame: Frame | None

    @property
    def layout(self) -> FrameLayout:
        return self.document if self.only_frame is None else FrameLayout(self.document.space_shape, ())

    def runs_by_frame(self, array: Any, name: str) -> dict[Frame, Runs]:
        layout, array = self.layout, array if is_lazy(array) else np.asarray(array)
        check_shape(array, layout.shape, name, "result")
        found = {
            frame: runs_of(array[layout.index(frame)], layout.space_shape, name) for frame in layout.frames
        }
        return {self.only_frame or frame: runs for frame, runs in found.items() if not runs.empty}

    def frame(self, frame: Frame | int | None) -> Frame:
        if frame is None:
            frame = self.only_frame or ()
        frame = frame if isinstance(frame, tuple) else (operator.index(frame),)
        if len(frame) != len(self.document.frame_shape) or not all(
            0 <= at < count for at, count in zip(frame, self.document.frame_shape, strict=True)
        ):
            raise ValueError(f"Give `frame=`, one of the {len(self.document)} frames.")
        return frame

    def pixel(self, pixel: Sequence[int]) -> tuple[Frame, int]:
        """Its frame, and its flat index there."""
        frame, points = self.path([pixel])
        found = flat_indices(points, self.document.space_shape)
        if len(found) == 0:
            raise IndexError(f"There is no pixel {tuple(pixel)} in an image of shape {self.layout.shape}.")
        return frame, int(found[0])

    def path(self, pixels: ArrayLike) -> tuple[Frame, Array]:
        layout, points = self.layout, np.asarray(pixels, np.float64)
        if points.ndim != 2 or points.shape[1] != len(layout.shape) or not len(points):
            raise ValueError(f"Give each pixel as a position in the labels, of shape {layout.shape}.")
        axes = list(layout.frame_axes)
        frames = np.unique(np.rint(points[:, axes]).astype(int), axis=0) if axes else np.empty((1, 0), int)
        if len(frames) > 1 or tuple(frames[0]) not in layout.frames:
            raise ValueError(f"A correction stays within one of the {len(layout)} frames.")
        return self.only_frame or tuple(frames[0].tolist()), np.delete(points, axes, axis=1)
