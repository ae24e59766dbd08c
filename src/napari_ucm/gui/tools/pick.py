"""The Pick tool, which makes an object from a few clicks or a box, and the models that answer it."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import ref

import numpy as np
from psygnal import Signal

from ...api.imports import ImportedBox, boxes_of, outlined, replace_boxes
from ...core.arrays import Array
from ...core.grid import box_shape
from ...core.runs import NO_RUNS, Runs
from ...detectors.clicks.models import ClickModel, check_image, check_model, click_model, preparing_notice
from ...detectors.clicks.prompts import Rect
from ...editing.document import Document
from ...editing.picking import Pick, PickSession, Step, clicks_along, warm_up
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame
from ...io.class_list import class_list_for
from ..layers.owner import LayerOwner
from ..work.tasks import Runner, report_error, reported, submit
from .tool import Keys, Pixel, Tool, line_lit, pixels_lit


@dataclass
class Prepared:
    """Each image has its own lock, so that the one in view never waits for the next."""

    name: str = ""
    model: ClickModel | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class PickModels:
    """One choice for all windows. What is prepared lasts as long as its tree."""

    changed = Signal()  # the name
    announced = Signal(str)  # what the tool is waiting for, or ""

    def __init__(self) -> None:
        self.name, self.is_in_use = "builtin", False
        self.next_document: Callable[[], Document | None] = lambda: None

    def choose(self, name: str) -> None:
        check_model(name)
        self.name = name
        self.changed.emit()

    def prepared(self, document: Document, frame: Frame) -> ClickModel:
        """Waits until the model can answer at once, so call it from a worker."""
        check_document(document)
        tree, source, name = document.tree(frame), document.source, self.name
        channel = source.settings.channel
        slot: Prepared = tree.memo.setdefault(Prepared, Prepared())
        with slot.lock:
            if slot.model is None or slot.name != name:
                model = click_model(name, source.axes.image(source.image, frame, channel), tree)
                warm_up(model)
                slot.name, slot.model = name, model
            return slot.model

    def prepare_next(self) -> None:
        """Start on the folder's next image, if there is one. Returns at once."""

        def prepare() -> None:
            with suppress(ValueError, OSError, MemoryError):  # the tool reports it, if it gets there
                if (document := self.next_document()) is not None:
                    self.prepared(document, document.frames[0])

        submit(prepare)


MODELS = PickModels()


def check_document(document: Document) -> None:
    if len(document.space_shape) != 2:
        raise ValueError("Pick works in 2D. Segment the volume slice by slice to use it.")
    if document.source.image is None:
        raise ValueError("Pick needs the image, but this hierarchy was made or saved without it.")
    check_image(document.space_shape)


def prepare_ahead(document: Document) -> None:
    """Name the next image of a folder. It is prepared in the background once the tool has been used."""
    MODELS.next_document = ref(document)
    if MODELS.is_in_use:
        MODELS.prepare_next()


class PickTool(Tool):
    """Clicks mend the selected object. With none selected, they start one."""

    title, key, drags = "Pick", "P", True
    help = "Click an object, or drag a box. Click again to add, right-click to remove. Enter: next object."

    def __init__(self, view: LayerOwner) -> None:
        check_document(view.document)
        super().__init__(view)
        self._preparer, self._previewer = Runner(), Runner()
        self._model: ClickModel | None = None
        self._session = PickSession(view, view.frame)
        self._waiting: list[Callable[[ClickModel], None]] = []  # gestures made before the model was ready
        self._over_fill = False  # Shift was held when the object was started
        self._prepared_for: tuple[object, ...] | None = None
        MODELS.is_in_use = True
        MODELS.changed.connect(self._follow)
        view.tree_changed.connect(self._follow)
        self._prepare()

    def keys(self) -> Keys:
        return {"Enter": lambda: self._when_ready(lambda _: self._finish())}

    def stop(self) -> None:
        self._preparer.cancel()
        self._previewer.cancel()
        self._model, self._prepared_for, self._waiting = None, None, []
        MODELS.announced.emit("")

    def hover(self, pixel: Pixel | None) -> None:
        view, model, session = self.view, self._model, self._session
        if pixel is None or model is None or self._label is not None:
            self._light(None)
        elif box := self._box_at(point := view.in_frame(np.array(pixel))):
            self._preview(lambda: next((each[1] for each in outlined([box], view.document, model)), NO_RUNS))
        elif owner := session.owner(point):
            self._light(view.result.labelling.selection([owner]))
        else:
            clicks, taken = clicks_along(point[None], True), session.taken(None)
            self._preview(lambda: session.runs(Pick().clicked(model, clicks, taken)))

    def _preview(self, find: Callable[[], Runs]) -> None:
        def show(pixels: Runs) -> None:
            self.view.overlay.highlight(pixels_lit(self.view, pixels))

        self._previewer.start(lambda _: find(), show, cancel=False)

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        self._stroke(np.array([pixel]), "Alt" not in modifiers, modifiers)

    def right_click(self, pixel: Pixel) -> None:
        self.click(pixel, {"Alt"})

    def drag(self, path: Array, modifiers: set[str]) -> None:
        """A box for a new object; a stroke for the selected one."""
        if len(path) > 1:
            if self._label is None:
                row_axis = self.view.in_frame(np.arange(path.shape[1]))[0]
                path = path[[0, 0, -1, -1, 0]]
                path[[1, 3], row_axis] = path[[3, 1], row_axis]
            self._light(line_lit(self.view, path))

    def release(self, path: Array, modifiers: set[str]) -> None:
        self._light(None)
        points = self._inside(path)

        def act(model: ClickModel) -> None:
            if self._label is not None:
                self._stroke(path, "Alt" not in modifiers, modifiers)
            elif min((box := Rect.holding(points[[0, -1]])).shape) > 1:
                self._over_fill = "Shift" in modifiers
                self._take(lambda _, taken: Pick.boxed(model, box, taken), None)

        if len(path) > 1:
            self._when_ready(act)

    @property
    def _label(self) -> int | None:
        """The selected object. A region of the fill counts only if it was clicked with this tool."""
        view, label = self.view, self.view.selected
        return label if label and (label == self._session.label or label in view.result.object_ids) else None

    def _stroke(self, path: Array, positive: bool, modifiers: set[str]) -> None:
        points = self._inside(path)

        def act(model: ClickModel) -> None:
            label, session, document = self._label, self._session, self.view.document
            if label is None and positive and (box := self._box_at(points[0])):
                if not (found := outlined([box], document, model)):
                    raise ValueError("Nothing was found in this box. Draw the object with the brush.")
                (made,) = replace_boxes(document, found, class_list_for(None, document.source.path))
                self.view.selected = made.id
                self._light(None)
                return
            self._over_fill = "Shift" in modifiers or (self._over_fill and label is not None)
            owner = session.owner(points[0], self._over_fill)
            if label is None and owner is not None:
                label = session.label = self.view.selected = owner
                if positive:
                    return
            elif positive and owner not in (None, label):
                raise ValueError(f"That is object {owner}. Press Enter first, and then click it to mend it.")
            self._take(lambda pick, taken: pick.clicked(model, clicks_along(points, positive), taken), label)

        self._when_ready(act)

    def _box_at(self, point: Array) -> ImportedBox | None:
        """The smallest imported box around a pixel, unless a smaller object lies there."""
        pixel, document = Rect.holding(point[None]), self.view.document
        if not (boxes := [box for box in boxes_of(document) if box.window.within(pixel)]):
            return None
        box, owner = boxes[-1], self._session.owner(point)
        if owner in (None, box.label):
            return box
        around = document.result(()).pixels_of([owner or 0]).box(document.shape)
        return box if math.prod(box.window.shape) < math.prod(box_shape(around)) else None

    def _take(self, step: Step, label: int | None) -> None:
        self.view.selected = self._session.take(step, label, self.view.current_class, self._over_fill)
        self._light(None)  # the new result started a preview before the object was selected

    def _finish(self) -> None:
        self.view.selected = None
        self.hover(self.view.pointer.pixel)

    def _when_ready(self, action: Callable[[ClickModel], None]) -> None:
        if self._model is None:
            self._prepare()
            self._waiting.append(action)
        else:
            action(self._model)

    def _follow(self) -> None:
        if self.view.pointer.active is self:
            self._prepare()

    def _prepare(self) -> None:
        view, document, frame = self.view, self.view.document, self.view.frame
        wanted = document, document.built(frame), MODELS.name
        if not view.is_ready or self._prepared_for == wanted:
            return
        self.stop()
        self._prepared_for, self._session = wanted, PickSession(view, frame)
        MODELS.announced.emit(preparing_notice(MODELS.name))
        self._preparer.start(lambda _: MODELS.prepared(document, frame), self._ready, self._failed)

    def _ready(self, model: ClickModel) -> None:
        self._model, waiting, self._waiting = model, self._waiting, []
        MODELS.announced.emit("")
        MODELS.prepare_next()
        for action in waiting:
            reported(action)(model)
        self.hover(self.view.pointer.pixel)

    def _failed(self, error: Exception) -> None:
        self.stop()
        report_error(error)

    def _light(self, lit: Labelling | None) -> None:
        self._previewer.cancel()
        self.view.overlay.highlight(lit)

    def _inside(self, path: Array) -> Array:
        """The nearest pixels of the frame."""
        last = np.subtract(self.view.document.space_shape, 1)
        return np.rint(self.view.in_frame(path)).astype(int).clip(0, last)
