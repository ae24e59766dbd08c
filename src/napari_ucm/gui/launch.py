"""Start napari with the plugin."""

from pathlib import Path

import napari

from ..io.images import read_image
from .image_layers import layer_of_file
from .view import open_dock


def open_viewer(path: Path | None) -> napari.Viewer:
    """With an image, saved work or a folder of images; or else with the sample photo, already segmenting."""
    is_folder = path is not None and path.is_dir() and path.suffix.lower() != ".zarr"
    is_ours = path is not None and path.suffix.lower() in (".ucm", ".mat", ".seg")
    file = None if path is None or is_folder or is_ours else read_image(path)
    viewer = napari.Viewer(title="napari-ucm")
    dock = open_dock(viewer)
    if path is None:
        viewer.open_sample("napari-ucm", "photo")
        dock.segment()
    elif file is not None:
        viewer.add_layer(layer_of_file(file, path))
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
