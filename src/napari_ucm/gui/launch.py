"""Opening napari and the plugin's dock, from the console or the command."""

import gc
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtWidgets import QApplication

from ..api.hierarchy import Hierarchy, Series
from ..editing.document import Document
from ..io.read.image_file import ImageFile, as_array
from ..io.read.images import read_image
from ..io.read.kinds import is_zarr
from .dock import Dock
from .layers.geometry import unwrapped
from .layers.images import image_levels, layers_of_file
from .layers.sources import moved_with
from .showing import add_view, open_view
from .view import View, find_view


def show(tree: Hierarchy | Series, viewer: ViewerModel | None = None, *, image: Any = None) -> View:
    """Add a hierarchy's live layers to a viewer, open the widget, and return their `View`.

    Parameters
    ----------
    tree : Hierarchy or Series
        What `build`, `segment`, `from_labels` or `load` returned.
    viewer : napari.Viewer, optional
        By default the current one, or a new one.
    image : array, ImageFile or image layer, optional
        Shown underneath, and used for intensities. By default, the image that the hierarchy was made from,
        if it kept one. It gets a layer unless the viewer shows it already.

    Examples
    --------
    ::

        view = show(build(edges), image=photo)
        view.n_regions = 20
    """
    if not isinstance(tree, Hierarchy | Series):
        hint = " For labels, use show(from_labels(labels)); for an image, show(segment(image))."
        hint = hint if hasattr(tree, "shape") else ""
        raise TypeError(f"show takes a hierarchy, not {type(tree).__name__}.{hint}")
    if viewer is not None and not hasattr(viewer, "layers"):
        raise TypeError("The second argument of show is a viewer. Give the image as show(tree, image=image).")
    document = tree.document
    layer = unwrapped(image) if isinstance(image, Image) else None
    file = image if isinstance(image, ImageFile) else ImageFile(None)
    if image is not None:
        _give_image(document, as_array(image) if layer is None else image_levels(layer)[0], layer, file)
    viewer = unwrapped(viewer or napari.current_viewer() or napari.Viewer())
    layer = layer or _layer_showing(document.source.image, viewer)
    if layer is not None:
        if layer not in viewer.layers:
            viewer.add_layer(layer)
        if image is not None or not document.source.geometry.sizes:
            document.source = moved_with(document.source, layer)
    view = add_view(open_view(document, viewer, layer))
    open_dock(viewer)
    return view


def _give_image(document: Document, image: Any, layer: Image | None, file: ImageFile) -> None:
    source, settings = document.source, document.source.settings
    axes = document.axes.of_image(image, file.axes, settings.axes).letters
    document.saves_image &= source.image is not None
    document.source = replace(
        source,
        image=image,
        settings=replace(settings, axes=axes, channel=settings.channel if axes == settings.axes else None),
        name=source.name if layer is None else layer.name,
        geometry=file.geometry if file.geometry.sizes and not source.geometry.sizes else source.geometry,
        channels=file.channels or source.channels,
    )


def _layer_showing(image: Any, viewer: ViewerModel) -> Image | None:
    """One with the same pixels, that no other work lies on."""
    for layer in reversed(viewer.layers) if image is not None else ():
        if isinstance(layer, Image) and find_view(layer) is None:
            data = image_levels(layer)[0]
            in_memory = isinstance(data, np.ndarray) and isinstance(image, np.ndarray)
            if data is image or (in_memory and np.array_equal(data, image, equal_nan=True)):
                return layer
    return None


def open_dock(viewer: ViewerModel) -> Any:
    """The window's dock, opened if need be. This works even where plugins are switched off."""
    if not hasattr(viewer, "window"):
        return None
    dock = next((widget for widget in viewer.window.dock_widgets.values() if isinstance(widget, Dock)), None)
    if dock is None:  # under the name that the Plugins menu looks for
        viewer.window.add_dock_widget(dock := Dock(viewer), name="Hierarchical segmentation (napari-ucm)")
    return dock


def open_viewer(path: Path | None) -> napari.Viewer:
    """With an image, saved work or a folder of images; or else with the sample photo, already segmenting."""
    is_folder = path is not None and path.is_dir() and not is_zarr(path)
    is_ours = path is not None and path.suffix.lower() in (".ucm", ".mat", ".seg")
    file = None if path is None or is_folder or is_ours else read_image(path)
    viewer = napari.Viewer(title="napari-ucm")
    dock = open_dock(viewer)
    gc.freeze()  # napari collects garbage at each layer that goes, and the libraries' objects make that slow
    if path is None:
        viewer.open_sample("napari-ucm", "photo")
        dock.segment()
    elif file is not None:
        for layer in layers_of_file(file):
            viewer.add_layer(layer)
        for text in file.notes:
            napari.utils.notifications.show_info(text)
    elif is_folder:
        dock.steps.open_folder(path)
    else:
        viewer.open(path, plugin="napari-ucm")
    QApplication.processEvents()  # only now do the docks take their width from the canvas
    viewer.reset_view()
    return viewer


def run_viewer(path: Path | None) -> None:
    viewer = open_viewer(path)
    napari.run()
    del viewer  # held until here, since napari keeps only a weak reference
