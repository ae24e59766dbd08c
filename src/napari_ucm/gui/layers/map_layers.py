"""The steps between an image and its regions, as hidden layers: contours, OWT and UCM."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Image

from ...core.arrays import Array
from ...core.runs import Window, slices
from ...hierarchy.tree import Tree
from ...image.frames import Frame
from .live_layer import live_data

if TYPE_CHECKING:
    from ..view import View

Drawer = Callable[[Frame, Tree, Window], Array]


def _contours(_: Frame, tree: Tree, window: Window) -> Array:
    return np.nan_to_num(tree.relief[slices(window)]) if tree.relief is not None else _owt(_, tree, window)


def _boundaries(tree: Tree, values: Array, window: Window) -> Array:
    """A pixel shows the corner after it, so one more pixel is read along each axis."""
    leaves = tree.leaves[tuple(slice(span[0], span[-1] + 2) for span in window)]
    drawn = tree.boundary_index.draw(leaves, values, dtype=np.float32)
    return drawn[tuple(slice(0, span[-1] - span[0] + 1, span.step) for span in window)]


def _owt(_: Frame, tree: Tree, window: Window) -> Array:
    return _boundaries(tree, tree.graph.means, window)


def _ucm(_: Frame, tree: Tree, window: Window) -> Array:
    return _boundaries(tree, tree.dendrogram.heights_of(tree.boundary_merges), window)


DRAWERS: dict[str, Drawer] = {"contours": _contours, "OWT": _owt, "UCM": _ucm}


class MapLayers:
    """Each is drawn only when it is shown."""

    def __init__(self, view: "View") -> None:
        self._view = view
        self.layers = {
            role: Image(
                live_data(view, np.float32, draw),
                visible=False,
                rgb=False,
                cache=False,
                colormap="inferno",
                contrast_limits=(0, 1),
                **view.layer_options(role),
            )
            for role, draw in DRAWERS.items()
            if not view.document.is_stored
        }
        for role, layer in self.layers.items():
            view.adopt(layer, role)
        view.storage_changed.connect(self._reallocate)

    def _reallocate(self) -> None:
        for role, layer in self.layers.items():
            layer.data = live_data(self._view, np.float32, DRAWERS[role])

    def update(self, tree: Tree) -> None:
        for role, layer in self.layers.items():
            values = tree.heights if role == "UCM" else tree.graph.means
            layer.contrast_limits_range = layer.contrast_limits = (0, float(values.max(initial=0)) or 1)
            layer.refresh(extent=False)
