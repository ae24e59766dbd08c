"""Putting a hierarchy in a viewer, with the image that it has brought."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from napari.layers import Image

from ...editing.editor import Editor
from ...editing.series import Series
from ...hierarchy.tree import Hierarchy
from ...io.read.image_file import physical_geometry
from ..view import View
from .geometry import geometry_of, place
from .image_layers import image_layer_for
from .light_layers import set_visible

if TYPE_CHECKING:
    from napari.components import ViewerModel


def _image_layer(tree: Hierarchy | Series) -> Image | None:
    source = tree.source
    if source.image is None:
        return None
    axes = Editor(tree).axes
    if not source.geometry:
        geometry = physical_geometry(axes.label_letters, source.settings.spacing)
        tree.source = source = replace(source, geometry=geometry)
    return image_layer_for(source.image, axes.letters, source.geometry, source.name or "image")


def open_view(tree: Hierarchy | Series, viewer: "ViewerModel") -> View:
    """A view whose `layers` start with the image, if the hierarchy has brought one."""
    view = View(tree, viewer, image := _image_layer(tree))
    if image is not None:
        view.layers.insert(0, image)
    return view


def adding_layers(view: View) -> Iterator[None]:
    """napari takes a while over each layer, so the window gets a turn before each. It is all or none."""
    is_whole = False
    try:
        for layer in view.layers:
            yield
            if view.is_closed or view.image_layer is None:
                return
            view.viewer.add_layer(layer)
        is_whole = True
    finally:
        if not is_whole:
            view.close()


def add_view(tree: Hierarchy | Series, viewer: "ViewerModel") -> View:
    view = open_view(tree, viewer)
    for layer in view.layers:
        viewer.add_layer(layer)
    return view


def reuse_view(view: View, tree: Hierarchy | Series) -> bool:
    """Show another image's work in the same layers, if they suit it. napari is slow to add and remove any."""
    shown = view.image_layer
    if shown is None or shown.source.path:  # napari does not let a layer change its file
        return False
    if not view.can_turn_to(Series.of(tree)) or (image := _image_layer(tree)) is None:
        return False
    if (shown.rgb, shown.ndim, shown.multiscale, shown.dtype) != (image.rgb, image.ndim, False, image.dtype):
        return False
    shown.name, shown.metadata = image.name, image.metadata
    set_visible([shown], True)
    place(shown, geometry_of(image))
    view.turn_to(tree)
    shown.data = image.data
    shown.contrast_limits_range, shown.contrast_limits = image.contrast_limits_range, image.contrast_limits
    return True


def bring_into_view(view: View) -> None:
    """Hidden layers may reach much farther than these, on the canvas and along the sliders."""
    dims, (low, high) = view.viewer.dims, view.regions_layer.extent.world
    for axis in range(-len(low), 0):
        if not low[axis] <= dims.point[axis] <= high[axis]:
            dims.set_point(axis, (low[axis] + high[axis]) / 2)
    own = [layer for layer in (view.image_layer, view.regions_layer) if layer is not None]
    # napari fails on layers that all have fewer axes than the viewer.
    view.viewer.reset_view(layers=own if max(layer.ndim for layer in own) == dims.ndim else None)
