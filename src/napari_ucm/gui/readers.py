"""What napari calls when saved work, an image or a Berkeley file is dropped on it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from napari.components import ViewerModel
from napari.layers import Layer
from napari.utils.notifications import show_info
from qtpy.QtCore import QThread

from ..api.hierarchy import Hierarchy
from ..api.pipeline import open_work
from ..core.progress import Progress
from ..editing.document import Document
from ..io.read.image_file import ImageFile
from ..io.read.images import labels_of, list_scenes, numbered_files, read_image, read_label_file
from ..io.read.kinds import LABEL_NAMES, is_image, is_zarr
from ..io.read.labels import mat_variable, read_mat, read_seg
from .launch import open_dock
from .layers.geometry import TRUTH_OF
from .layers.images import PATH_KEY, layer_data_of
from .showing import made_ready, open_view
from .view import View
from .work.tasks import waited_for
from .work.work_file import file_of


def _view_for(document: Document, name: str, viewer: ViewerModel, path: Path | None = None) -> View:
    source = document.source = replace(document.source, name=document.source.name or name)
    view = open_view(document, viewer)
    if path is not None:
        file_of(view).mark_saved(path)
        is_moved = source.file_name and not (source.path and Path(source.path).exists())
        if view.image_layer is not None and is_moved:
            view.image_layer.metadata[PATH_KEY] = str(path.parent / Path(source.file_name or "").name)
    return view


def live_layers(document: Document, name: str, path: Path | None = None) -> list[Layer]:
    """The layers of a new view, for a reader to return. napari does not tell readers which viewer asks."""
    view = _view_for(document, name, napari.current_viewer() or ViewerModel(), path)
    open_dock(view.viewer)
    return list(view.layers)


def work_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    return read_work if isinstance(path, str) and path.lower().endswith(".ucm") else None


def read_work(name: str) -> list[Any]:
    """In a running window, a worker loads the file, and all layers but the last are added in turns."""
    path, viewer, last = Path(name), napari.current_viewer(), list[Any]()
    if viewer is None or QThread.currentThread().loopLevel() == 0:
        return live_layers(open_work(path), path.stem, path)

    def load(progress: Progress) -> Document:
        document = open_work(path)
        with suppress(ValueError):  # such as a frame that cannot be built, which the view reports
            made_ready(document, document.frames[0], progress)
        return document

    def show(document: Document) -> Iterator[None]:
        dock = open_dock(viewer)
        yield
        view = _view_for(document, path.stem, viewer, path)
        for layer in view.layers[:-1]:
            yield
            viewer.add_layer(layer)
        yield
        dock.set_view(view)  # which it would else do in the turn of the last layer
        yield
        last.extend(view.layers[-1:])

    viewer.status = f"Opening {path.name}…"
    waited_for(load, show)
    return last or [(None,)]


def berkeley_reader(path: str | list[str]) -> Callable[[str | list[str]], list[Any]] | None:
    """None for a .mat file with other variables, so that another plugin can open it."""
    is_ours = all(file.suffix.lower() == ".seg" or mat_variable(file) for file in _files(path))
    return read_berkeley if is_ours else None


def read_berkeley(path: str | list[str]) -> list[Any]:
    return [layer for file in _files(path) for layer in _layers_of(file)]


def _files(path: str | list[str]) -> list[Path]:
    return [Path(one) for one in (path if isinstance(path, list) else [path])]


def _layers_of(path: Path) -> list[Any]:
    if path.suffix.lower() == ".seg":
        image, _, person = path.stem.rpartition("_") if "_" in path.stem else (path.stem, "", "")
        options = {"name": f"{image} truth {person}".strip(), "metadata": {TRUTH_OF: image}}
        return [(read_seg(path), options, "labels")]
    variable, arrays = read_mat(path)
    if variable == "ucm2":
        return live_layers(Hierarchy.from_ucm(arrays[0]).document, path.stem)
    role, metadata = ("truth", {TRUTH_OF: path.stem}) if variable == "groundTruth" else ("result", {})
    layers = []
    for number, labels in enumerate(arrays, 1):  # only the top one is shown, since they would hide each other
        options = {"name": f"{path.stem} {role} {number}", "metadata": dict(metadata)}
        layers.append((labels, options | {"visible": number == len(arrays)}, "labels"))
    return layers


MOST_SCENES = 12  # of a file with more, such as a plate, only the first is opened


def image_reader(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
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
    return read_scenes


def read_scenes(path: str) -> list[Any]:
    """Every scene, with all but the usual one hidden."""
    first, names = read_image(path), list_scenes(path)
    others = [scene for scene in range(len(names)) if scene != first.scene and len(names) <= MOST_SCENES]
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
    if is_zarr(Path(path)):
        from ..io.ome_zarr import holds_labels

        if holds_labels(Path(path)):
            return [_labels_layer(first), *hidden]
    return _image_layers(first) + hidden


def _image_layers(file: ImageFile) -> list[Any]:
    return [(data, options, "image") for data, options in layer_data_of(file)]


def _labels_layer(file: ImageFile) -> Any:
    (data, options), *_ = layer_data_of(file)
    kept = ("name", "scale", "translate", "units", "axis_labels", "multiscale", "metadata")
    labels = data if file.data.dtype.kind in "iu" else labels_of(file)
    return labels, {key: options[key] for key in kept if key in options}, "labels"
