"""What napari calls when saved work is dropped on it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from napari.components import ViewerModel
from napari.layers import Layer

from ...api.pipeline import open_work
from ...editing.document import Document
from ..launch import open_dock
from ..layers.image_layers import PATH_KEY
from ..layers.showing import open_view
from ..work.work_file import file_of


def live_layers(document: Document, name: str, path: Path | None = None) -> list[Layer]:
    """The layers of a new view, for a reader to return. napari does not tell readers which viewer asks."""
    source = document.source = replace(document.source, name=document.source.name or name)
    viewer = napari.current_viewer() or ViewerModel()
    view = open_view(document, viewer)
    if path is not None:
        file_of(view).mark_saved(path)
        if (
            view.image_layer is not None
            and source.file_name
            and not (source.path and Path(source.path).exists())
        ):
            view.image_layer.metadata[PATH_KEY] = str(path.parent / Path(source.file_name).name)
    open_dock(viewer)
    return list(view.layers)


def work_reader(path: str | list[str]) -> Callable[[Any], list[Layer]] | None:
    if not isinstance(path, str) or not path.lower().endswith(".ucm"):
        return None
    return lambda _: live_layers(open_work(path), Path(path).stem, Path(path))
