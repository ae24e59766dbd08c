"""Opening napari and the plugin's dock, from the console or the command."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari

from ..api.faces import Hierarchy, Series
from ..io.read.images import read_image
from ..io.read.kinds import is_zarr
from .dock import Dock
from .layers.geometry import unwrapped
from .layers.image_layers import layers_of_file
from .layers.showing import add_view, open_view
from .view import View

if TYPE_CHECKING:
    from napari.components import ViewerModel


def show(tree: Hierarchy | Series, viewer: "ViewerModel | None" = None) -> View:
    """Add a hierarchy's live layers to a viewer, by default the current one, and open the widget."""
    if not isinstance(tree, Hierarchy | Series):
        raise TypeError(f"show takes what build, segment or load returned, not {type(tree).__name__}.")
    viewer = unwrapped(viewer or napari.current_viewer() or napari.Viewer())
    view = add_view(open_view(tree.document, viewer))
    open_dock(viewer)
    return view


def open_dock(viewer: "ViewerModel") -> Any:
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
        dock.files.open_folder(path)
    else:
        viewer.open(path, plugin="napari-ucm")
    return viewer


def run_viewer(path: Path | None) -> None:
    viewer = open_viewer(path)
    napari.run()
    del viewer  # held until here, since napari keeps only a weak reference
