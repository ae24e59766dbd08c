"""Which model answers the Pick tool, and what it has prepared for each image."""

import threading
from contextlib import suppress
from weakref import WeakKeyDictionary

from psygnal import Signal

from ...detectors.clicks.models import ClickModel, check_image, check_model, click_model
from ...editing.document import Document
from ...editing.picking.pick import warm_up
from ...hierarchy.tree import Tree
from ...image.frames import Frame


class PickModels:
    """One choice for all windows. What is prepared lasts as long as its tree."""

    changed = Signal()  # the name
    announced = Signal(str)  # what the tool is waiting for, or ""

    def __init__(self) -> None:
        self._name, self.is_in_use = "builtin", False
        self._prepared: WeakKeyDictionary[Tree, tuple[str, ClickModel]] = WeakKeyDictionary()
        self._lock = threading.Lock()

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
        with self._lock:
            known = self._prepared.get(tree)
            if known is None or known[0] != name:
                image = source.axes.image(source.image, frame, source.settings.channel)
                known = name, click_model(name, image, tree)
                warm_up(known[1])
                self._prepared[tree] = known
            return known[1]


MODELS = PickModels()


def check_document(document: Document) -> None:
    if len(document.space_shape) != 2:
        raise ValueError("Pick works in 2D. Segment the volume slice by slice to use it.")
    if document.source.image is None:
        raise ValueError("Pick needs the image, but this hierarchy was made or saved without it.")
    check_image(document.space_shape)


def prepare_ahead(document: Document) -> None:
    """Start on the next image of a folder, if the tool has been used. Returns at once."""

    def prepare() -> None:
        with suppress(ValueError, OSError, MemoryError):  # the tool reports it, if it comes to that image
            MODELS.prepared(document, document.frames[0])

    if MODELS.is_in_use:
        threading.Thread(target=prepare, name="ucm-job").start()
