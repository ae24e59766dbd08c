"""What the layers and tools of a view share, and finding the view from one of its layers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from psygnal import Signal

from ...core.arrays import Array
from ...editing.corrections import flat_indices
from ...editing.document import Document
from ...editing.editor import Editor
from ...editing.result import FrameResult
from ...editing.settings import LEVEL, Settings
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame
from ..work.tasks import Delay
from .geometry import frame_in_view, unwrapped

if TYPE_CHECKING:
    from ..tools.pointer import Pointer
    from ..tools.seeds import Seeding
    from .results import Overlay, ResultLayer
    from .tracks import TrackLayers

AID_KEY = "made by a panel"  # in the metadata of a layer that shows errors or values
OWNER = "_ucm_view"  # not in `metadata`, which is copied and handed to writers


class Connections:
    """Connections to signals, and to napari's events, that are undone together."""

    def __init__(self) -> None:
        self._links: list[tuple[Any, Callable[..., object]]] = []

    def on(self, slot: Callable[..., object], *signals: Any) -> None:
        for signal in signals:
            signal.connect(slot)
            self._links.append((signal, slot))

    def clear(self) -> None:
        while self._links:
            signal, slot = self._links.pop()
            signal.disconnect(slot)


def list_events(viewer: Any) -> list[Any]:
    """A layer comes, goes or gets another name."""
    return [viewer.layers.events.inserted, viewer.layers.events.removed, viewer.layers.events.renamed]


class LayerOwner(Editor):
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

    def __init__(self, document: Document, viewer: ViewerModel, image_layer: Layer | None) -> None:
        super().__init__(document)
        self.viewer, self.image_layer, self.layers = unwrapped(viewer), image_layer, list[Layer]()
        self.is_closed, self.count_is_fixed = False, self.annotations.regions is not None
        self.current_class: str | None = None
        self.shown: FrameResult | None = None
        self.roles: dict[Layer, str] = {}  # of the layers that it computes
        self._selected: int | None = None
        self._is_holding, self._undrawn = False, set[str]()
        self._parts: dict[Any, Any] = {}
        self._after_zoom = self.delay(self.zoom_settled.emit, 150)
        self.links = Connections()  # until it is closed
        self.links.on(self._after_zoom.restart, self.viewer.scene.camera.events.zoom)

    def delay(self, function: Callable[[], object], milliseconds: int) -> Delay:
        """One that does nothing once the view is closed."""
        return Delay(lambda: None if self.is_closed else function(), milliseconds)

    def part[Part](self, make: Callable[[Any], Part]) -> Part:
        """What `make(self)` gave when it was first asked for: the state that others keep about this view."""
        if make not in self._parts:
            self._parts[make] = make(self)
        return cast(Part, self._parts[make])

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

    def set_level(self, fixed: bool = False, best: Any = None, **level: float | None) -> None:
        """By a `threshold`, a count of `regions` that may be `fixed` for all images, or the `best` nodes."""
        checked, work = Settings.of(level), self.annotations  # refuses a bad value
        self.count_is_fixed = fixed
        with work.at_once():
            work.threshold, work.regions, work.best = checked.threshold, checked.regions, best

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

    def labels_at(self, points: Array, labelling: Labelling | None = None) -> Array:
        """Those of the result, by default. Points outside the image are left out."""
        tree = self.document.tree(self.frame)
        labelling = self.result.labelling if labelling is None else labelling
        return labelling.at(tree, flat_indices(self.in_frame(points), tree.shape))

    def label_at(self, pixel: tuple[int, ...]) -> int:
        return int(self.labels_at(np.array([pixel]))[0])

    @contextmanager
    def holding_redraws(self) -> Iterator[None]:
        """Changes in the block are drawn at the next `redraw`."""
        self._is_holding = True
        try:
            yield
        finally:
            self._is_holding = False

    def redraw(self, changed: Iterable[str] = ()) -> None:
        """Draw these changes of the annotations, and those that were held back."""
        self._undrawn = changed = {*changed, *self._undrawn}
        if self._is_holding or not changed or self.is_closed:
            return
        self._undrawn = set()
        if self.is_ready:
            self.drawing.update()
        if changed - set(LEVEL):
            self.seeding.follow_marks("seeds" in changed)
        self.marks_changed.emit()
        if changed & set(LEVEL):
            self.level_changed.emit()

    @property
    def geometry(self) -> dict[str, Any]:
        """Keyword arguments that make a new layer lie on these."""
        return self.document.source.geometry.layer_options(self.document.axes.letters)

    def layer_options(self, role: str) -> dict[str, Any]:
        return {"name": f"{self.document.source.name} {role}".strip(), **self.geometry}

    def adopt(self, layer: Layer, role: str, new_data: Callable[[], Any] | None = None) -> Any:
        """Make a layer one of ours: `view_of` finds it, and its undo keys drive the shared history.

        `new_data` gives its array for another image.
        """
        setattr(layer, OWNER, self)
        if isinstance(layer, Labels):
            layer.undo, layer.redo = self.undo, self.redo
        if new_data is not None:
            self.storage_changed.connect(lambda: setattr(layer, "data", new_data()))
        self.layers.append(layer)
        self.roles[layer] = role
        return layer

    def reveal(self, layer: Layer, offset: int | None = None) -> None:
        """Put one of our layers in the viewer, at the top or this far from the regions."""
        layers = self.viewer.layers
        if layer not in layers and self.regions_layer in layers:
            at = len(layers) if offset is None else layers.index(self.regions_layer) + offset
            insert_quietly(layers, at, layer)


def insert_quietly(layers: Any, index: int, layer: Layer) -> None:
    """The active layer stays so, since the user may be painting on it."""
    active = layers.selection.active
    layers.append(layer)  # inserted lower down, it makes napari give Qt a row that is not there yet
    if index < len(layers) - 1:
        layers.move(len(layers) - 1, index)
    layers.selection.active = active


def owner_of(layer: Layer | None) -> Any:
    return getattr(unwrapped(layer), OWNER, None)


def is_result(layer: Layer) -> bool:
    """Whether a view or a panel computes this layer, so that it is no input for another."""
    owner = owner_of(layer)
    return AID_KEY in layer.metadata or (owner is not None and unwrapped(layer) in owner.roles)


def may_hold_labels(layer: Layer) -> bool:
    """Among the user's layers. napari opens most label files as images, and some of those in colour."""
    return isinstance(layer, Labels | Image) and not is_result(layer)


def is_users_image(layer: Layer) -> bool:
    return isinstance(layer, Image) and not is_result(layer)


def is_users_labels(layer: Layer) -> bool:
    return isinstance(layer, Labels) and not is_result(layer)
