"""Layers that show something computed from a view's hierarchy."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.arrays import Array
from ...core.runs import Window, whole
from ...editing.document import Document
from ...hierarchy.labelling import Labelling
from ...hierarchy.tree import Tree
from ...image.axes import Frame, FrameLayout
from ..private import use_outlines
from .light_layers import read_only_labels
from .live_array import LiveArray, read_frames

if TYPE_CHECKING:
    from ..view import View

DRAWN_WHOLE = 2**23  # pixels; larger results map only the part in view
LARGEST_PLANE = 2**26  # pixels; larger planes are shown as a pyramid
LARGEST_STORED_PLANE = 2**22


def is_small(document: Document) -> bool:
    return not document.frame_axes and math.prod(document.shape) <= DRAWN_WHOLE and not document.is_stored


def is_pyramid(document: Document) -> bool:
    return math.prod(document.space_shape[-2:]) > (
        LARGEST_STORED_PLANE if document.is_stored else LARGEST_PLANE
    )


def fit_same_layers(one: Document, other: Document) -> bool:
    """napari cannot change a layer's number of axes or of pyramid levels in place."""
    if one.shape == other.shape:
        return (is_pyramid(one), one.is_stored) == (is_pyramid(other), other.is_stored)
    return len(one.shape) == len(other.shape) and not any(
        each.is_stored or is_pyramid(each) for each in (one, other)
    )


def live_data(view: "View", dtype: Any, draw: Callable[[Frame, Tree, Window], Array]) -> Any:
    """Layer data that calls `draw` on demand. The frame in view is blank until a worker has built it."""

    def read(window: Window) -> Array:
        only_in_view = [tuple(window[axis]) for axis in view.document.frame_axes] == [
            (at,) for at in view.frame
        ]
        outdated = shape != view.document.shape  # napari may slice while the view turns to another image
        if outdated or (only_in_view and view.document.built(view.frame) is None):
            return np.zeros(tuple(map(len, window)), dtype)
        return read_frames(
            view.document, window, dtype, lambda frame, within: draw(frame, view.document.tree(frame), within)
        )

    shape, frame_axes = view.document.shape, view.document.frame_axes
    levels = [whole(shape)]
    if is_pyramid(view.document):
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


def frame_in_view(viewer: Any, layer: Any, layout: FrameLayout) -> Frame:
    """The frame of labels whose axes are the last ones of this layer."""
    point = layer.world_to_data((0,) * layer.ndim + tuple(viewer.dims.point))[-len(layout.shape) :]
    return tuple(int(np.clip(round(point[axis]), 0, layout.shape[axis] - 1)) for axis in layout.frame_axes)


class LiveLabels:
    """A read-only labels layer that shows a `Labelling` of each frame."""

    def __init__(
        self, view: "View", labelling_of: Callable[[Frame], Labelling], role: str, **style: Any
    ) -> None:
        self._view, self._labelling_of, self._dtype = view, labelling_of, np.dtype(np.uint16)
        self.layer = read_only_labels(self._new_data(), **view.layer_options(role), **style)
        use_outlines(self.layer, self._outlines)
        view.storage_changed.connect(self._reallocate)
        view.adopt(self.layer, role)

    def update(self) -> None:
        """Show the labelling of the frame in view, which must be built."""
        frame = self._view.frame
        labelling, tree = self._labelling_of(frame), self._view.document.tree(frame)
        if labelling.dtype != self._dtype:
            self._dtype = labelling.dtype
            self.layer.data = labelling.image(tree) if is_small(self._view.document) else self._new_data()
            return
        if isinstance(self.layer.data, np.ndarray):
            labelling.draw(tree, whole(tree.shape), self.layer.data)
        self.layer.refresh(extent=False, thumbnail=False)

    def _reallocate(self) -> None:
        self.layer.data = self._new_data()

    def _new_data(self) -> Any:
        if is_small(self._view.document):
            return np.zeros(self._view.document.shape, self._dtype)
        return live_data(
            self._view, self._dtype, lambda frame, tree, window: self._labelling_of(frame).draw(tree, window)
        )

    def _outlines(self, labels: Array, part: tuple[slice, ...]) -> Array | None:
        return outlines(labels, self.layer.contour)[part] if self.layer.contour and labels.ndim == 2 else None
