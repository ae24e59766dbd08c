"""Which layers belong to a view: their names, their place in the world, and finding the view from one."""

from typing import TYPE_CHECKING, Any

from napari.layers import Labels, Layer

from ...editing.editor import Editor
from ...image.axes import CHANNELS, label_letters
from ..private import forget_extent
from .geometry import place, unwrapped

if TYPE_CHECKING:
    from napari.components import ViewerModel

_OWNER = "_ucm_view"  # not in `metadata`, which is copied and handed to writers


class LayerOwner:
    """`layers` are those that go when it is closed. `image_layer` may be the user's own, and then stays."""

    regions_layer: Labels

    def __init__(self, editor: Editor, viewer: "ViewerModel", image_layer: Layer | None) -> None:
        self.editor, self.viewer, self.image_layer = editor, unwrapped(viewer), image_layer
        self.layers: list[Layer] = []
        self._roles: dict[Layer, str] = {}

    @property
    def geometry(self) -> dict[str, Any]:
        """Keyword arguments that make a new layer lie on these."""
        document = self.editor.document
        letters = "".join(letter for letter in document.source.settings.axes or "" if letter not in CHANNELS)
        return document.source.geometry.layer_options(
            letters or label_letters(len(document.shape), document.frame_axes)
        )

    def layer_options(self, role: str) -> dict[str, Any]:
        return {"name": f"{self.editor.document.source.name} {role}".strip(), **self.geometry}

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
        spared = self.image_layer if keep_image else None
        if shown := [layer for layer in self.layers if layer in self.viewer.layers and layer is not spared]:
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
