"""Compile on a worker the kernels that the main thread calls, so the window never waits for numba."""

from functools import cache

import numpy as np
from napari.layers import Labels

from ...api.building import build
from ...api.hierarchy import Hierarchy
from ...core.runs import Runs, whole
from ...editing.editor import Editor
from ...editing.seeds import bridges_of
from ...hierarchy.labelling import Labelling
from ...hierarchy.tree import Tree


def _tiny_tree() -> Hierarchy:
    return build(np.array([[0, 0, 1, 0, 2, 0]] * 4))


@cache
def warm_display() -> None:
    """All that a first result needs, with the libraries that napari imports for its first labels layer."""
    Labels(np.zeros((2, 2), np.uint16), units="um")
    tree = _tiny_tree()
    for dtype in (np.uint16, np.int32):
        Labelling(tree.table().astype(dtype)).image(tree)


def warm_editing(tree: Tree) -> None:
    """What seeds and corrections need of a tree. This runs once its result is on screen."""
    _warm_kernels()
    bridges_of(tree)
    _ = tree.finest.boxes


@cache
def _warm_kernels() -> None:
    tree = _tiny_tree()
    tree.propagate(np.array([[1, 2, 0, 0, 0, 3]] * 4))
    for dtype in (np.uint32, np.uint8, np.uint16, np.int32):
        Runs.of_pixels(np.arange(2), 1).draw(tree.shape, whole(tree.shape), np.zeros(tree.shape, dtype))
    editor = Editor(tree)
    editor.annotations.regions = 1
    editor.split((0, 0))
    editor.split_along([(1, 0), (1, 3)])
    editor.count()
    tree.ucm(dtype=np.float32)
