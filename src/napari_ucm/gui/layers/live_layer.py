"""Layers that show something computed from a view's hierarchy."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.arrays import Array
from ...core.runs import Window
from ...editing.annotations import Frame
from ...editing.series import Series
from ...hierarchy.labelling import Labelling, whole
from ...hierarchy.tree import Hierarchy
from .light_layers import read_only_labels
from .live_array import LiveArray, read_frames

if TYPE_CHECKING:
    from ..view import View

DRAWN_WHOLE = 2**23  # pixels; larger results map only the part in view
LARGEST_PLANE = 2**26  # pixels; larger planes are shown as a pyramid
LARGEST_STORED_PLANE = 2**22


def is_small(series: Series) -> bool:
    return not series.frame_axes and math.prod(series.shape) <= DRAWN_WHOLE and not series.is_stored


def is_pyramid(series: Series) -> bool:
    return math.prod(series.space_shape[-2:]) > (LARGEST_STORED_PLANE if series.is_stored else LARGEST_PLANE)


def live_data(view: "View", dtype: Any, draw: Callable[[Frame, Hierarchy, Window], Array]) -> Any:
    """Layer data that calls `draw` on demand. The frame in view is blank until a worker has built it."""

    def read(window: Window) -> Array:
        only_in_view = [tuple(window[axis]) for axis in view.series.frame_axes] == [
            (at,) for at in view.frame
        ]
        outdated = shape != view.series.shape  # napari may slice while the view turns to another image
        if outdated or (only_in_view and view.series.built(view.frame) is None):
            return np.zeros(tuple(map(len, window)), dtype)
        return read_frames(
            view.series, window, dtype, lambda frame, within: draw(frame, view.series.get(frame), within)
        )

    shape, frame_axes = view.series.shape, view.series.frame_axes
    levels = [whole(shape)]
    if is_pyramid(view.series):
        while max(map(len, levels[-1][-2:])) > 1024:
            levels.append(
                tuple(span if axis in frame_axes else span[::2] for axis, span in enumerate(levels[-1]))
            )
    arrays = [LiveArray(extent, dtype, read) for extent in levels]
    return arrays[0] if len(arrays) == 1 else arrays


def outlines(labels: Array, thickness: int) -> Array:
    """The labels within `thickness` of another label along any axis, and 0 elsewhere."""
    near = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        before, after = (
            (*[slice(None)] * axis, part) for part in (slice(None, -thickness), slice(thickness, None))
        )
        differs = labels[before] != labels[after]
        near[before] |= differs
        near[after] |= differs
    return labels * near


class LiveLabels:
    """A read-only labels layer that shows a `Labelling` of each frame."""

    def __init__(
        self, view: "View", labelling_of: Callable[[Frame], Labelling], role: str, **style: Any
    ) -> None:
        self._view, self._labelling_of = view, labelling_of
        self._shown: tuple[Frame, Hierarchy, Labelling] | None = None
        self._dtype = np.dtype(np.uint16)
        self.layer = read_only_labels(self._new_data(), **view.layer_options(role), **style)
        # napari's own outlines take several times a slider step's budget.
        self.layer._calculate_contour = self._outlines
        view.storage_changed.connect(self._reallocate)
        view.adopt(self.layer, role)

    def labelling(self, frame: Frame) -> Labelling:
        tree, shown = self._view.series.get(frame), self._shown
        return (
            shown[2]
            if shown is not None and shown[0] == frame and shown[1] is tree
            else self._labelling_of(frame)
        )

    def update(self, labelling: Labelling | None = None) -> None:
        """Show the labelling of the frame in view: this one, or a fresh one."""
        frame = self._view.frame
        tree, self._shown = self._view.series.built(frame), None
        if tree is not None:
            labelling = self._labelling_of(frame) if labelling is None else labelling
            self._shown = frame, tree, labelling
            if labelling.dtype != self._dtype:
                self._dtype = labelling.dtype
                self.layer.data = self._new_data()
                return
            if isinstance(self.layer.data, np.ndarray):
                labelling.draw(tree, whole(tree.shape), self.layer.data)
        self.layer.refresh(extent=False, thumbnail=False)

    def _reallocate(self) -> None:
        self._shown = None
        self.layer.data = self._new_data()

    def _new_data(self) -> Any:
        if not is_small(self._view.series):
            return live_data(
                self._view, self._dtype, lambda frame, tree, window: self.labelling(frame).draw(tree, window)
            )
        if self._shown is None:
            return np.zeros(self._view.series.shape, self._dtype)
        return self._shown[2].image(self._shown[1])

    def _outlines(self, labels: Array, part: tuple[slice, ...]) -> Array | None:
        return outlines(labels, self.layer.contour)[part] if self.layer.contour and labels.ndim == 2 else None
