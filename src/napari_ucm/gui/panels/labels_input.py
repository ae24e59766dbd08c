"""Which layers hold the existing labels."""

from typing import Any

from magicgui.widgets import CheckBox, Container
from napari.layers import Image, Labels

from ..view import is_result
from .controls import LayerChoice, form, row


def _may_hold_labels(layer: Any) -> bool:
    """napari opens a 16-bit label file as an image."""
    is_whole = isinstance(layer, Image) and not layer.rgb and layer.dtype.kind in "iu"
    return (isinstance(layer, Labels) or is_whole) and not is_result(layer)


class LabelsInput(Container):
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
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
        others = [layer for layer in self.layer.choices if isinstance(layer, Labels) and layer.visible]
        voters = [layer for layer in others if layer not in (first, but)] if self.vote.value else []
        return [] if first is None else [first, *voters]
