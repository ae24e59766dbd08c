"""Which model answers the Pick tool, and what it has prepared for each image."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, ref

from psygnal import Signal

from ...detectors.clicks.models import ClickModel, check_image, check_model, click_model
from ...editing.document import Document
from ...editing.picking.pick import warm_up
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from ..work.tasks import submit


@dataclass
class _Slot:
    """Each image has its own lock, so that the one in view never waits for the next."""

    name: str = ""
    model: ClickModel | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class PickModels:
    """One choice for all windows. What is prepared lasts as long as its tree."""

    changed = Signal()  # the name
    announced = Signal(str)  # what the tool is waiting for, or ""

    def __init__(self) -> None:
        self._name, self.is_in_use = "builtin", False
        self.next_document: Callable[[], Document | None] = lambda: None
        self._slots: WeakKeyDictionary[Tree, _Slot] = WeakKeyDictionary()

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        check_model(name)
        self._name = name
        self.changed.emit()

    def prepared(self, document: Document, frame: Frame) -> ClickModel:
        """Waits until the model can answer at once, so call it from a worker."""
        check_document(document)
        tree, source, name = document.tree(frame), document.source, self._name
        slot = self._slots.setdefault(tree, _Slot())
        with slot.lock:
            if slot.model is None or slot.name != name:
                model = click_model(
                    name, source.axes.image(source.image, frame, source.settings.channel), tree
                )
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
