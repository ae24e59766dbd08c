"""`read_image` as a napari reader. napari asks which reader to use where several take a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_info

from ...io.read.image_file import ImageFile
from ...io.read.images import labels_of, list_scenes, numbered_files, read_image, read_label_file
from ...io.read.kinds import LABEL_NAMES, is_image, is_zarr
from ..layers.image_layers import layer_data_of

MOST_SCENES = 12  # of a file with more, such as a plate, only the first is opened


def get_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    """None for several files at once, and for a folder that is neither a store nor numbered slices."""
    if not isinstance(path, str) or "://" in path:
        return None
    if Path(path).is_dir() and not is_zarr(Path(path)):
        try:
            numbered_files(Path(path))
        except ValueError:
            return None
    elif not (is_image(Path(path)) or is_zarr(Path(path))):
        return None
    return read


def read(path: str) -> list[Any]:
    """Every scene, with all but the usual one hidden."""
    first, names = read_image(path), list_scenes(path)
    others = (
        [scene for scene in range(len(names)) if scene != first.scene] if len(names) <= MOST_SCENES else []
    )
    layers = []
    for scene in others:
        if names[scene].rpartition("/")[2].lower() in LABEL_NAMES:
            layers.append(_labels_layer(read_label_file(path, scene)))
        else:
            layers += _image_layers(read_image(path, scene=scene, lazy=True))
    hidden = [(data, options | {"visible": False}, kind) for data, options, kind in layers]
    for note in first.notes:
        if not (others and note.startswith("Scene ")):
            show_info(note)
    return ([_labels_layer(first)] if _is_label_store(Path(path)) else _image_layers(first)) + hidden


def _image_layers(file: ImageFile) -> list[Any]:
    return [(data, options, "image") for data, options in layer_data_of(file)]


def _labels_layer(file: ImageFile) -> Any:
    (data, options), *_ = layer_data_of(file)
    kept = ("name", "scale", "translate", "units", "axis_labels", "multiscale", "metadata")
    labels = data if file.data.dtype.kind in "iu" else labels_of(file)
    return labels, {key: options[key] for key in kept if key in options}, "labels"


def _is_label_store(path: Path) -> bool:
    if not is_zarr(path):
        return False
    from ...io.ome_zarr import holds_labels

    return holds_labels(path)
