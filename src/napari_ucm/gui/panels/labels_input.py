"""Which layers hold the existing labels."""

from dataclasses import replace
from typing import Any
from weakref import WeakSet

from magicgui.widgets import CheckBox, Container
from napari.layers import Image, Labels

from ...detectors.guess import guess_splitter
from ...editing.document import Document
from ...editing.source import Source
from ...hierarchy.votes import MAJORITY
from ...metrics.looks import is_speckled, middle_plane
from ..layers.light_layers import set_visible
from ..layers.owner import is_result
from .controls import LayerChoice, form, row


def _may_hold_labels(layer: Any) -> bool:
    """napari opens a 16-bit label file as an image."""
    is_whole = isinstance(layer, Image) and not layer.rgb and layer.dtype.kind in "iu"
    return (isinstance(layer, Labels) or is_whole) and not is_result(layer)


class LabelsInput(Container):
    def __init__(self, viewer: Any) -> None:
        self._hidden: WeakSet[Any] = WeakSet()
        self.layer = LayerChoice(
            viewer,
            _may_hold_labels,
            optional="The image itself",
            label="Labels",
            tooltip="The result to proofread. It starts exactly as it is, ids and background included.",
        )
        self.along_image = CheckBox(
            text="Split along the image",
            value=True,
            tooltip="Regions split and merge by the image's contours. Otherwise they split at their necks.",
        )
        self.vote = CheckBox(
            text="Let all vote",
            tooltip="Start from the majority of all visible labels layers, and show where they disagree.",
        )
        super().__init__(widgets=[form(self.layer), row(self.along_image, self.vote)], labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)

    def suggest(self, but: Any) -> None:
        """The topmost labels layer, unless one is chosen already."""
        found = [layer for layer in self.layer.choices if isinstance(layer, Labels) and layer is not but]
        if self.layer.value is None and found:
            self.layer.value = found[-1]

    def layers(self, but: Any) -> list[Any]:
        """The chosen one first, since its ids are kept."""
        first = self.layer.value
        shown = [layer for layer in self.layer.choices if layer and (layer.visible or layer in self._hidden)]
        voters = [layer for layer in shown if isinstance(layer, Labels) and layer not in (first, but)]
        return [] if first is None else [first, *voters] if self.vote.value else [first]

    def put_away(self, layers: list[Any]) -> None:
        """Their colours would blend with the result's."""
        self._hidden.update(layers)
        set_visible(layers, False)


def starts_from_labels(document: Document) -> bool:
    """A saved file keeps their ids, though not the arrays."""
    has_ids = any(tree.ids is not None and tree.nuclei.empty for tree in document.trees.at_hand)
    return bool(document.source.labels) or has_ids


def for_labels(source: Source, along_image: bool) -> Source:
    """At the level where they are as given, whatever that of earlier work on the image was."""
    settings = replace(source.settings, threshold=MAJORITY, regions=None, best=None)
    if along_image:
        found = guess_splitter(source.image, source.axes, settings.channel)
        settings = replace(settings, detector=found.detector, options=found.options)
    elif not source.labels and is_speckled(
        middle_plane(source.axes.channels(source.image, (0,) * len(source.axes.frame_axes)))
    ):
        raise ValueError("This image holds intensities, not labels. Choose the layer with the labels.")
    return replace(source, settings=settings)
