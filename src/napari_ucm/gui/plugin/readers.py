"""What napari calls when a file is dropped on it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from napari.components import ViewerModel
from napari.layers import Layer

from ...editing.series import Series
from ...hierarchy.tree import Hierarchy
from ...io.work.file import load
from ..launch import open_dock
from ..layers.image_layers import PATH_KEY
from ..layers.showing import open_view


def live_layers(tree: Hierarchy | Series, name: str, path: Path | None = None) -> list[Layer]:
    """The layers of a new view, for a reader to return. napari does not tell readers which viewer asks."""
    tree.source = replace(tree.source, name=tree.source.name or name)
    viewer = napari.current_viewer() or ViewerModel()
    view = open_view(tree, viewer)
    if path is not None:
        view.stems_from(path)
        if view.image_layer is not None and tree.source.file_name:
            view.image_layer.metadata[PATH_KEY] = str(path.parent / Path(tree.source.file_name).name)
    open_dock(viewer)
    return list(view.layers)


def work_reader(path: str | list[str]) -> Callable[[Any], list[Layer]] | None:
    if not isinstance(path, str) or not path.lower().endswith(".ucm"):
        return None
    return lambda _: live_layers(load(path), Path(path).stem, Path(path))
