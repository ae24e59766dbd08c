"""What becomes of earlier work when its image is segmented again."""

from typing import Any

from ...editing.document import Document
from ...editing.settings import FILTERS, LEVEL
from ...editing.source import Source
from ..layers.live import set_visible
from ..view import View


def is_same_work(document: Document, source: Source) -> bool:
    """Nuclei and walls, or a crop and the whole, are separate pieces of work. Two resolutions are one."""
    old, new = document.source.settings, source.settings
    if (old.channel, old.options.get("target")) != (new.channel, new.options.get("target")):
        return False
    if document.source.corner is not None or source.corner is not None:
        return (document.source.corner, document.shape) == (source.corner, source.axes.label_shape)
    return len(document.shape) == len(source.axes.label_shape) and (
        document.shape == source.axes.label_shape or old.axes == new.axes
    )


def show_rebuilt(view: View, document: Document) -> None:
    """The level stays if heights mean the same. A level or filters among the new settings go before it."""
    old, new = view.document.source.settings, document.source.settings
    meanings = [(one.detector, one.merge, one.options.get("invert")) for one in (old, new)]
    choices: dict[str, Any] = {}
    if meanings[0] != meanings[1] or any(getattr(new, name) is not None for name in LEVEL):
        choices = {name: getattr(new, name) for name in LEVEL} | {"limit": None}
        view.count_is_fixed = new.regions is not None
    choices |= {name: value for name in FILTERS if (value := getattr(new, name))}
    view.replace_document(document, **choices)
    set_visible([view.regions_layer], True)
