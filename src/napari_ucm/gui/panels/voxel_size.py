"""The voxel size of the chosen image, which the user can type."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, Container, LineEdit
from napari.layers import Layer
from napari.utils.notifications import show_warning

from ...core.arrays import as_spacing
from ...image.axes import SPACE, Axes
from ...image.geometry import LENGTHS, world_matrix
from ..layers.geometry import geometry_of, transform_events
from ..layers.image_layers import TYPED_KEY
from ..layers.layer_axes import image_levels, label_axes
from ..layers.layer_input import layer_geometry
from ..layers.owner import is_result
from .controls import quietly, when_destroyed

PIXEL = "pixel"


class VoxelSize(Container):
    """What is typed becomes the scale and the units of the layer, and of the layers that lie on it."""

    def __init__(self, viewer: Any) -> None:
        self._viewer, self._letters, self._shown = viewer, "", ""
        self._layer: Layer | None = None
        self.sizes, self.unit = LineEdit(), ComboBox(choices=[PIXEL, *LENGTHS])
        super().__init__(
            widgets=[self.sizes, self.unit], layout="horizontal", labels=False, label="Voxel size"
        )
        self.margins = (0, 0, 0, 0)
        self.sizes.native.editingFinished.connect(self._typed)
        self.unit.changed.connect(self.apply)
        when_destroyed(self, self._let_go)

    def show_layer(self, layer: Layer | None, letters: str | None) -> None:
        self._let_go()
        self._layer, self._letters = layer if letters else None, letters or ""
        for event in [] if self._layer is None else transform_events(self._layer):
            event.connect(self._show)
        self._show()

    def _let_go(self) -> None:
        for event in [] if self._layer is None else transform_events(self._layer):
            event.disconnect(self._show)
        self._layer = None

    @property
    def _space(self) -> str:
        return "".join(letter for letter in self._letters if letter in SPACE)

    def _show(self, _: Any = None) -> None:
        geometry = None
        with suppress(ValueError):  # Segment will say what is wrong with the axes
            geometry = None if self._layer is None else layer_geometry(self._layer, self._letters)
        self.visible = geometry is not None
        if geometry is not None:
            sizes = geometry.spacing(self._letters) or (1.0,) * len(self._space)
            self.sizes.tooltip = f"Along {' × '.join(self._space)}. Tables and exports are in this unit."
            with quietly(self.sizes, self.unit):
                self._shown = self.sizes.value = " × ".join(f"{size:.6g}" for size in sizes)
                self.unit.value = geometry.unit if geometry.unit in LENGTHS else PIXEL
            self.sizes.native.setCursorPosition(0)

    def _typed(self) -> None:
        if self.sizes.value != self._shown:
            self.apply()

    def apply(self) -> None:
        if self._layer is None:
            return
        try:
            sizes = parsed_sizes(self.sizes.value, len(self._space))
        except ValueError:
            show_warning(
                f"The voxel size is one positive number, or one for each of {', '.join(self._space)}."
            )
        else:
            wanted, unit = dict(zip(self._space, sizes, strict=True)), self.unit.value
            for layer, letters in self._lying_together(self._layer):
                _calibrate(layer, letters, wanted, unit)
        self._show()

    def _lying_together(self, image: Layer) -> list[tuple[Layer, str]]:
        """The image and the layers with its transforms, and their letters. Results follow by themselves."""
        axes = Axes.of(image_levels(image)[0].shape, self._letters)
        labels, places = axes.label_letters, label_axes(image, axes)
        own = "".join(labels[places.index(axis)] if axis in places else "C" for axis in range(image.ndim))
        found = [(image, own)]
        for layer in self._viewer.layers:
            letters = own if layer.ndim == image.ndim else labels[-layer.ndim :]
            if layer is image or is_result(layer) or len(letters) != layer.ndim:
                continue
            mine, its = geometry_of(image, [own.index(letter) for letter in letters]), geometry_of(layer)
            sides = image.level_shapes[0][[own.index(letter) for letter in letters]]
            is_alike = not hasattr(layer, "level_shapes") or (layer.level_shapes[0] == sides).all()
            if is_alike and all(mine[name] == its[name] for name in mine.keys() - {"axis_labels"}):
                found.append((layer, letters))
        return found


def parsed_sizes(text: str, count: int) -> tuple[float, ...]:
    """Numbers apart by ×, x or spaces, with a decimal point or comma; or apart by commas."""
    words = re.split(r"\s*[×x*;]\s*|,?\s+", text.strip())
    if len(words) == 1 and ("." in text or text.count(",") > 1):
        words = text.split(",")
    sizes = [float(word.replace(",", ".")) for word in words]
    return as_spacing(sizes * count if len(sizes) == 1 else sizes, count)


def _calibrate(layer: Layer, letters: str, sizes: dict[str, float], unit: str) -> None:
    now = np.linalg.norm(world_matrix(geometry_of(layer), layer.ndim)[:-1, :-1], axis=0)
    layer.metadata[TYPED_KEY] = True
    layer.units = [unit if letter in sizes else own for letter, own in zip(letters, layer.units, strict=True)]
    layer.scale = (
        layer.scale / now * [sizes.get(letter, size) for letter, size in zip(letters, now, strict=True)]
    )
