"""What the layers and tools of a view share, and finding the view from one of its layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from napari.layers import Image, Labels, Layer
from psygnal import Signal

from ...core.arrays import Array
from ...editing.annotations import Annotations
from ...editing.document import Document
from ...editing.editor import Editor
from ...editing.result import FrameResult
from ...editing.settings import Settings
from ...image.axes import Frame
from ..private import forget_extent
from ..work.tasks import debounced
from .geometry import frame_in_view, place, unwrapped

if TYPE_CHECKING:
    from napari.components import ViewerModel

    from ..tools.pointer import Pointer
    from ..tools.seeds import Seeding
    from .overlay import Overlay
    from .results import ResultLayer
    from .tracks import TrackLayers

Part = TypeVar("Part")
_OWNER = "_ucm_view"  # not in `metadata`, which is copied and handed to writers


Connection = tuple[Any, Callable[..., object]]  # a signal or one of napari's events, and its slot


class Connections:
    """Connections that are undone together."""

    def __init__(self, *links: Connection) -> None:
        self._links: list[Connection] = []
        self.add(*links)

    def add(self, *links: Connection) -> None:
        for signal, slot in links:
            signal.connect(slot)
        self._links += links

    def replace(self, *links: Connection) -> None:
        for signal, slot in self._links:
            signal.disconnect(slot)
        self._links = []
        self.add(*links)

    def clear(self) -> None:
        self.replace()


class LayerOwner:
    """The part of a `View` that its layers and tools work with: the document, what is in view, and signals.

    `layers` are those that go when it is closed. `image_layer` may be the user's own, and then stays.
    `shown` is the result that was drawn last. It lags only while a worker weighs the seeds' appearance.
    """

    regions_layer: Labels
    drawing: "ResultLayer"
    overlay: "Overlay"
    pointer: "Pointer"
    seeding: "Seeding"
    tracking: "TrackLayers"

    level_changed = Signal()
    tree_changed = Signal()  # another rule, another build, or another frame in view
    result_changed = Signal()
    marks_changed = Signal()  # any of the annotations
    selected_changed = Signal()
    storage_changed = Signal()  # live layers need new arrays
    saved = Signal(object)  # by `save`, to this path
    zoom_settled = Signal()
    closed = Signal()

    def __init__(self, editor: Editor, viewer: "ViewerModel", image_layer: Layer | None) -> None:
        self.editor, self.viewer, self.image_layer = editor, unwrapped(viewer), image_layer
        self.layers: list[Layer] = []
        self.is_closed, self.count_is_fixed = False, editor.annotations.regions is not None
        self.current_class: str | None = None
        self.shown: FrameResult | None = None
        self._roles: dict[Layer, str] = {}
        self._selected: int | None = None
        self._is_holding = False
        self._parts: dict[Any, Any] = {}
        self._after_zoom = debounced(lambda: None if self.is_closed else self.zoom_settled.emit(), 150)
        self.links = Connections((self.viewer.scene.camera.events.zoom, self._zoomed))  # until it is closed

    def part(self, make: Callable[[Any], Part]) -> Part:
        """What `make(self)` gave when it was first asked for: the state that others keep about this view."""
        if make not in self._parts:
            self._parts[make] = make(self)
        return cast("Part", self._parts[make])

    @property
    def document(self) -> Document:
        return self.editor.document

    @document.setter
    def document(self, document: Document) -> None:
        self.editor.document = document

    @property
    def annotations(self) -> Annotations:
        return self.document.annotations

    @property
    def frame(self) -> Frame:
        """The time point or slice in view; `()` for a single image."""
        if not self.document.frame_axes or not hasattr(self, "regions_layer"):
            return (0,) * len(self.document.frame_axes)
        return frame_in_view(self.viewer, self.regions_layer, self.document)

    @property
    def is_ready(self) -> bool:
        """False while a worker builds the frame in view."""
        return self.document.built(self.frame) is not None

    @property
    def result(self) -> FrameResult:
        """Of the frame in view."""
        return self.document.result(self.frame)

    @property
    def threshold(self) -> float:
        """The level of the frame in view. None sets it to the suggested one."""
        tree, work = self.document.tree(self.frame), self.annotations
        if work.regions is not None:
            return tree.threshold_for(work.regions)
        return tree.suggested if work.threshold is None else work.threshold

    @threshold.setter
    def threshold(self, threshold: float | None) -> None:
        self.set_level(threshold=threshold)

    def set_level(
        self, threshold: float | None = None, regions: int | None = None, fixed: bool = False
    ) -> None:
        level = Settings.of({"threshold": threshold, "regions": regions})  # refuses a bad value
        self.count_is_fixed, work = fixed, self.annotations
        with work.at_once():
            work.threshold, work.regions, work.best = level.threshold, level.regions, None

    @property
    def selected(self) -> int | None:
        """The id of a region of the frame in view, shared by the canvas, the table and the object list."""
        return self._selected

    @selected.setter
    def selected(self, label: int | None) -> None:
        if label != self._selected:
            self._selected = None if label is None else int(label)
            self.selected_changed.emit()

    def shows(self, document: Document) -> bool:
        """Whether what a worker made of this document, or of a snapshot of it, is still for this view."""
        return not self.is_closed and self.document.trees is document.trees

    def in_frame(self, points: Array) -> Any:
        """Positions in the labels of all frames, without the frame."""
        return np.delete(points, self.document.frame_axes, axis=-1)

    def label_at(self, pixel: tuple[int, ...]) -> int:
        result = self.result
        flat = np.ravel_multi_index(tuple(self.in_frame(np.array(pixel))), result.tree.shape)
        return int(result.labelling.at(result.tree, np.array([flat]))[0])

    @contextmanager
    def holding_redraws(self) -> Iterator[None]:
        """Changes in the block are drawn at the next `redraw`."""
        self._is_holding = True
        try:
            yield
        finally:
            self._is_holding = False

    def redraw(self) -> None:
        """Draw the changes that were held back."""
        raise NotImplementedError

    @property
    def geometry(self) -> dict[str, Any]:
        """Keyword arguments that make a new layer lie on these."""
        return self.document.source.geometry.layer_options(self.document.axes.letters)

    def layer_options(self, role: str) -> dict[str, Any]:
        return {"name": f"{self.document.source.name} {role}".strip(), **self.geometry}

    def adopt(self, layer: Layer, role: str) -> None:
        """Make a layer one of ours: `view_of` finds it, and its undo keys drive the shared history."""
        setattr(layer, _OWNER, self)
        if isinstance(layer, Labels):
            layer.undo, layer.redo = self.editor.undo, self.editor.redo
        self.layers.append(layer)
        self._roles[layer] = role

    def reveal(self, layer: Layer) -> Layer:
        """Add one of our layers to the viewer, or put it back there."""
        if layer not in self.viewer.layers and self.regions_layer in self.viewer.layers:
            self.viewer.add_layer(layer)
        return layer

    def _zoomed(self) -> None:
        self._after_zoom.start()

    def _claim_image(self) -> None:
        setattr(self.image_layer, _OWNER, self)

    def _rename_layers(self) -> None:
        for layer, role in self._roles.items():
            layer.name = self.layer_options(role)["name"]

    def _place_layers(self) -> None:
        for layer in self._roles:
            place(layer, self.geometry)
            forget_extent(layer)

    def _remove_layers(self, keep_image: bool) -> None:
        going = self._roles if keep_image else self.layers
        if shown := [layer for layer in going if layer in self.viewer.layers]:
            with self.viewer.layers.batched_update():  # or napari collects garbage after each
                for layer in shown:
                    self.viewer.layers.remove(layer)

    def _disown_layers(self) -> None:
        for layer in (self.image_layer, *self.layers):
            if owner_of(layer) is self:
                delattr(layer, _OWNER)


def owner_of(layer: Layer | None) -> Any:
    return getattr(unwrapped(layer), _OWNER, None)


def is_result(layer: Layer) -> bool:
    """Whether a view computes this layer, so that it is no input for another."""
    owner = owner_of(layer)
    return owner is not None and unwrapped(layer) in owner._roles


def may_hold_labels(layer: Layer) -> bool:
    """Among the user's layers. napari opens most label files as images, and some of those in colour."""
    return isinstance(layer, Labels | Image) and not is_result(layer)
