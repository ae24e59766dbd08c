"""Compile kernels ahead of their use, so that the window never waits for numba.

A worker loads those that the main thread calls. After installing, a second process also rehearses the
usual first jobs, while the user is still opening an image.
"""

from functools import cache

import numpy as np

from ...api.building import build, segment
from ...api.hierarchy import Hierarchy
from ...api.picking import Picker
from ...core.jit import kernel
from ...core.runs import Runs, whole
from ...editing.editor import Editor
from ...editing.seeds import bridges_of
from ...hierarchy.head_start import compile_elsewhere
from ...hierarchy.labelling import Labelling
from ...hierarchy.tree import Tree
from ...image.tissue import generate_tissue


def _tiny_tree() -> Hierarchy:
    return build(np.array([[0, 0, 1, 0, 2, 0]] * 4))


@cache
def warm_display() -> None:
    """All that a first result needs, with the libraries that napari imports for its first labels layer."""
    from napari.layers import Labels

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


def rehearse() -> None:
    """Returns at once."""
    compile_elsewhere(__name__, _rehearsed)


@kernel
def _rehearsed() -> None:
    """It is in numba's cache once a rehearsal has ended."""


if __name__ == "__main__":
    cells = generate_tissue((96, 96))[0]
    segment(cells, "cells").cut()
    photo = np.stack([cells] * 3, axis=-1)
    Picker(photo).click((48, 48))
    _warm_kernels()
    _rehearsed()
