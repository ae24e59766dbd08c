"""The labels layer that a panel measures or scores, and the layers that show what was found on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels

from ...api.result import as_result
from ...core.arrays import Array
from ...core.runs import Window, runs, slices, whole
from ...editing.annotations import Annotations
from ...image.axes import Axes, Frame
from ...measure.result import Result
from ..layers.geometry import edit_events, frame_in_view, geometry_of, levels_of, place, transform_events
from ..layers.live import LiveArray, read_only_labels, redraw, remove_later
from ..layers.owner import AID_KEY, insert_quietly
from ..layers.sources import layer_result
from ..view import find_view


class Subject:
    """`view` is None for a plain layer, which is read with these `axes` if they are given.

    After its `events` the labels in view may be others, and after `moves` other layers lie elsewhere on it.
    """

    def __init__(self, viewer: Any, layer: Labels, axes: Axes | None = None) -> None:
        self.viewer, self.layer, self._axes, view = viewer, layer, axes, find_view(layer)
        self.view = view if view is not None and layer is view.regions_layer else None
        self.moves = transform_events(layer)
        if self.view is None:
            self.events = [*edit_events(layer), *self.moves, viewer.dims.events.point]
            self.moves.append(layer.events.data)
        else:
            self.events = [self.view.result_changed, self.view.tracking.changed]
            self.moves.append(self.view.storage_changed)

    @property
    def axes(self) -> Axes:
        return self.view.document.axes if self.view else self.result().axes

    @property
    def frame(self) -> Frame:
        return frame_in_view(self.viewer, self.layer, self.axes.frame_layout)

    @property
    def place(self) -> dict[int, int]:
        """The frame in view, by axis of the layer."""
        return dict(zip(self.axes.frame_axes, self.frame, strict=True))

    @property
    def work(self) -> Annotations:
        """It has the filters and formulas, of which a plain layer has none."""
        return self.view.annotations if self.view else Annotations()

    def result(self, unfiltered: bool = False) -> Result:
        """As it is now, for a worker."""
        if self.view is None:
            return layer_result(self.layer, self._axes)
        document = self.view.document.snapshot()
        if unfiltered:
            document.annotations.keep = ()
        return as_result((not unfiltered and self.view.tracking.current) or document)

    def delete(self, ids: Array) -> None:
        """In the frame in view, as one undo step."""
        if self.view is not None:
            self.view.remove(ids.tolist(), self.view.frame)
            return
        if not (self.layer.editable and isinstance(self.layer.data, np.ndarray)):
            raise ValueError("Only a layer that is in memory and can be painted on can lose regions.")
        index = self.axes.frame_layout.index(self.frame)
        within = iter(np.nonzero(np.isin(self.layer.data[index], ids)))
        places = [next(within) if isinstance(at, slice) else at for at in index]
        self.layer.data_setitem(tuple(np.array(np.broadcast_arrays(*places))), 0)


class Aid:
    """A read-only layer that lies on a labels layer, and shows something about one frame of it.

    Its `layer` is made when there is something to show, and again for other labels.
    """

    def __init__(self, viewer: Any, name: str, above: bool, contour: int = 0, **style: Any) -> None:
        self._layers, self._above, self._contour = viewer.layers, above, contour
        self._style = {"name": name, "metadata": {AID_KEY: True}, **style}
        self.layer: Any = None
        self.labels: Any = None
        self._shapes, self._frame = list[tuple[int, ...]](), dict[int, int]()
        self._draw: Callable[[int, Window], Array] | None = None

    def show_picture(self, labels: Labels, frame: dict[int, int], picture: Array) -> None:
        """`frame` gives the position along each frame axis of the layer."""

        def draw(_: int, window: Window) -> Array:
            return picture[slices(tuple(span for axis, span in enumerate(window) if axis not in frame))]

        self._show(labels, frame, draw, levels_of(labels)[:1])

    def show_shades(self, labels: Labels, frame: dict[int, int], ids: Array, shades: Array) -> None:
        """One for each of some ascending ids. Only the part of the labels that is in view is mapped."""
        self._ids = np.append(ids, np.iinfo(np.int64).max)  # so that every label has a place
        self._shades = np.append(shades, np.uint8(0))
        self._show(labels, frame, self._shaded if len(ids) else None, levels_of(labels))

    def shades_at(self, labels: Array) -> Array:
        places = self._ids.searchsorted(labels)
        return self._shades[places] * (self._ids[places] == labels)

    def blank(self) -> None:
        """The layer stays for what comes next."""
        if self._draw is not None:
            self._draw = None
            redraw(self.layer)

    def remove(self) -> None:
        layer, self.layer, self.labels, self._draw = self.layer, None, None, None
        if layer is not None:
            layer.visible = False
            remove_later(self._layers, layer)

    def _show(self, labels: Labels, frame: dict[int, int], draw: Any, levels: list[Any]) -> None:
        shapes = [tuple(level.shape) for level in levels]
        if (labels, shapes) != (self.labels, self._shapes) or self.layer not in self._layers:
            self.remove()
            self.labels, self._shapes = labels, shapes
            data = [LiveArray(whole(each), np.uint8, partial(self._read, each)) for each in shapes]
            self.layer = read_only_labels(data if data[1:] else data[0], **self._style, **geometry_of(labels))
            self.layer.contour = self._contour
            at = len(self._layers) if self._above else self._layers.index(labels)
            insert_quietly(self._layers, at, self.layer)
        self._frame, self._draw = frame, draw
        place(self.layer, geometry_of(labels))
        redraw(self.layer)

    def _read(self, shape: tuple[int, ...], window: Window) -> Array:
        sides, draw = tuple(map(len, window)), self._draw
        is_elsewhere = 0 in sides or any(list(window[axis]) != [at] for axis, at in self._frame.items())
        if not draw or is_elsewhere or shape not in self._shapes or self._shapes[0] != self.labels.data.shape:
            return np.zeros(sides, np.uint8)
        return draw(self._shapes.index(shape), window).reshape(sides)

    def _shaded(self, level: int, window: Window) -> Array:
        labels = np.asarray(levels_of(self.labels)[level][slices(window)])
        starts, lengths = runs(flat := labels.ravel())
        shades = np.repeat(self.shades_at(flat[starts].astype(np.int64)), lengths).reshape(labels.shape)
        if sum(side > 1 for side in labels.shape) <= 2 and not self.layer.contour:
            for axis in range(labels.ndim):  # a gap between regions that touch, which may have one colour
                along = labels.swapaxes(0, axis)
                shades.swapaxes(0, axis)[1:] *= (along[1:] == along[:-1]) | (along[:-1] == 0)
        return shades
