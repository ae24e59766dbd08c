"""Layers that show something computed from a hierarchy, and compute only the part in view."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels, Layer
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from qtpy.QtCore import QTimer

from ...core.arrays import Array
from ...core.runs import Window, whole
from ...editing.document import Document
from ...hierarchy.labelling import Labelling
from ...hierarchy.tree import Tree
from ...image.axes import Frame, FrameLayout
from ..private import defer_overlays, use_outlines
from .colours import label_colours
from .owner import LayerOwner


def light_labels(data: Any, **options: Any) -> Labels:
    defer_overlays(layer := Labels(data, cache=False, **options))
    return layer


def read_only_labels(data: Any, **options: Any) -> Labels:
    layer = light_labels(data, **options)
    layer.editable = False
    layer.events.editable.connect(lambda event: setattr(event.source, "editable", False))
    layer.events.help.connect(lambda event: setattr(event.source, "help", ""))  # napari lists its paint keys
    return layer


def redraw(layer: Layer | None) -> None:
    """After a change of its values. The extent and the thumbnail would cost more than the drawing."""
    if layer is not None:
        layer.refresh(extent=False, thumbnail=False)


def remove_later(layers: Any, layer: Layer) -> None:
    """napari may be part way through removing several layers."""
    QTimer.singleShot(0, lambda: layer in layers and layers.remove(layer))


def set_visible(layers: Iterable[Layer], visible: bool) -> None:
    """napari rebuilds its scene at each assignment, even of the value that a layer has."""
    for layer in layers:
        if layer.visible != visible:
            layer.visible = visible


Read = Callable[[Window], Array]
Draw = Callable[[Frame, Tree, Window], Array]
Shown = Callable[[Frame], Labelling]
ARRAY_METHODS = ("all", "any", "astype", "copy", "max", "mean", "min", "nonzero", "ravel", "sum", "tolist")


class LiveArray(NDArrayOperatorsMixin):
    """Shows the pixels `extent` of a larger grid. `read` and `write` get windows on that grid.

    If its slices are only for the screen, `exact` reads it as a whole array.
    """

    write: Callable[[Window, Array, Array], None] | None = None

    def __init__(self, extent: Window, dtype: DTypeLike, read: Read, exact: Read | None = None) -> None:
        self.extent, self.dtype, self._read, self._exact = extent, np.dtype(dtype), read, exact or read
        self.shape = tuple(map(len, extent))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<LiveArray {self.shape} {self.dtype}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._exact(self.extent), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        target = options.pop("out") if any(out is self for out in options.get("out", ())) else None
        arrays = (np.asarray(each) if isinstance(each, LiveArray) else each for each in inputs)
        result = getattr(ufunc, method)(*arrays, **options)
        if target is None:
            return result
        self[...] = result
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in ARRAY_METHODS:
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __deepcopy__(self, memo: Any) -> Array:
        """A duplicated layer is an ordinary one."""
        return np.asarray(self)

    def __getitem__(self, key: Any) -> Any:
        window, within = self._locate(key)
        return self._read(window)[within]

    def __setitem__(self, key: Any, values: Any) -> None:
        if self.write is None:
            raise ValueError("This layer shows the result. Use the Brush, or Keep it as an ordinary layer.")
        window, within = self._locate(key)
        before = self._read(window)
        after = before.copy()
        after[within] = values
        self.write(window, before, after)

    def _locate(self, key: Any) -> tuple[Window, Any]:
        """The window that holds what an index selects, and the index within that window."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim or any(k is None or k is Ellipsis for k in keys):
            return self.extent, key
        window, within = list(self.extent), list[Any]()
        for axis, index in enumerate(keys):
            if isinstance(index, slice):
                chosen = window[axis][index]
                window[axis] = chosen if chosen.step > 0 else chosen[::-1]
                within.append(slice(None, None, 1 if chosen.step > 0 else -1))
            elif np.ndim(index) == 0:
                at = window[axis][operator.index(index)]
                window[axis] = range(at, at + 1)
                within.append(0)
            elif (indices := np.asarray(index)).dtype.kind in "iu" and indices.size and indices.min() >= 0:
                window[axis] = window[axis][indices.min() : indices.max() + 1]
                within.append(indices - indices.min())
            else:
                return self.extent, key
        return tuple(window), tuple(within)


def read_frames(layout: FrameLayout, window: Window, dtype: Any, draw: Callable[..., Array]) -> Array:
    """Put together a window on all frames from those that `draw(frame, window)` gives."""
    shape, ranges = tuple(map(len, window)), [window[axis] for axis in layout.frame_axes]
    within = tuple(span for axis, span in enumerate(window) if axis not in layout.frame_axes)
    if 0 in shape:
        return np.empty(shape, dtype)
    parts = [draw(frame, within) for frame in itertools.product(*ranges)]
    stacked = parts[0] if len(parts) == 1 else np.stack(parts)
    stacked = stacked.reshape([len(span) for span in (*ranges, *within)])
    return np.moveaxis(stacked, range(len(ranges)), layout.frame_axes)


DRAWN_WHOLE = 2**23  # pixels; larger results map only the part in view
LARGEST_PLANE = 2**26  # pixels; larger planes are shown as a pyramid
LARGEST_STORED_PLANE = 2**22


def is_small(document: Document) -> bool:
    return not document.frame_axes and math.prod(document.shape) <= DRAWN_WHOLE and not document.is_stored


def is_pyramid(document: Document) -> bool:
    largest = LARGEST_STORED_PLANE if document.is_stored else LARGEST_PLANE
    return math.prod(document.space_shape[-2:]) > largest


def fit_same_layers(one: Document, other: Document) -> bool:
    """napari cannot change a layer's number of axes or of pyramid levels in place."""
    if one.shape == other.shape:
        return (is_pyramid(one), one.is_stored) == (is_pyramid(other), other.is_stored)
    is_plain = not any(each.is_stored or is_pyramid(each) for each in (one, other))
    return is_plain and len(one.shape) == len(other.shape)


def live_data(view: LayerOwner, dtype: Any, draw: Draw, exact: Draw | None = None) -> Any:
    """Layer data that calls `draw` on demand. The frame in view is blank until a worker has built it."""

    def read(draw: Draw, window: Window) -> Array:
        document, frame = view.document, view.frame
        only_in_view = [tuple(window[axis]) for axis in document.frame_axes] == [(at,) for at in frame]
        outdated = shape != document.shape  # napari may slice while the view turns to another image
        if outdated or (only_in_view and document.built(frame) is None):
            return np.zeros(tuple(map(len, window)), dtype)
        return read_frames(document, window, dtype, lambda at, within: draw(at, document.tree(at), within))

    shape, frame_axes = view.document.shape, view.document.frame_axes
    levels = [whole(shape)]
    while is_pyramid(view.document) and max(map(len, levels[-1][-2:])) > 1024:
        levels.append(tuple(span if at in frame_axes else span[::2] for at, span in enumerate(levels[-1])))
    readers = partial(read, draw), partial(read, exact or draw)
    arrays = [LiveArray(extent, dtype, *readers) for extent in levels]
    return arrays[0] if len(arrays) == 1 else arrays


def outlines(labels: Array, thickness: int) -> Array:
    """The labels within `thickness` of another label along any axis, and 0 elsewhere."""
    near = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        others = [slice(None)] * axis
        before, after = (*others, slice(None, -thickness)), (*others, slice(thickness, None))
        differs = labels[before] != labels[after]
        near[before] |= differs
        near[after] |= differs
    return labels * near


class LiveLabels:
    """A read-only labels layer that shows a `Labelling` of each frame."""

    def __init__(self, view: LayerOwner, show: Shown, role: str, opacity: float) -> None:
        self._view, self._show, self._dtype = view, show, np.dtype(np.uint16)
        options = {"opacity": opacity, "colormap": label_colours(), **view.layer_options(role)}
        self.layer = view.adopt(read_only_labels(self._new_data(), **options), role, self._new_data)
        use_outlines(self.layer, self._outlines)

    def update(self) -> None:
        """Show the labelling of the frame in view, which must be built."""
        frame = self._view.frame
        labelling, tree = self._show(frame), self._view.document.tree(frame)
        if labelling.dtype != self._dtype:
            self._dtype = labelling.dtype
            self.layer.data = labelling.image(tree) if is_small(self._view.document) else self._new_data()
            return
        if isinstance(self.layer.data, np.ndarray):
            labelling.draw(tree, whole(tree.shape), self.layer.data)
        redraw(self.layer)

    def _new_data(self) -> Any:
        if is_small(self._view.document):
            return np.zeros(self._view.document.shape, self._dtype)
        return live_data(self._view, self._dtype, lambda frame, *where: self._show(frame).draw(*where))

    def _outlines(self, labels: Array, part: tuple[slice, ...]) -> Array | None:
        return outlines(labels, self.layer.contour)[part] if self.layer.contour and labels.ndim == 2 else None
