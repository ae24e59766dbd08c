"""What the dendrogram and the doubts do to a view, given some leaves."""

import numpy as np

from ....core.arrays import Array
from ....core.runs import Runs
from ....hierarchy.labelling import Labelling
from ....hierarchy.leaves import box_around
from ....hierarchy.tree import Tree
from ...view import View

SHARE_OF_CANVAS = 0.3  # that a region fills when the camera goes to it
MOST_ZOOM = 8  # screen pixels to one of the image


def selection(tree: Tree, leaves: Array) -> Labelling:
    table = np.zeros(tree.n_leaves + 1, np.uint8)
    table[leaves] = 1
    return Labelling(table)


def make_objects(view: View, *parts: Runs) -> None:
    """As one undo step. A part that is most of a region keeps its id, and all take that region's class."""
    result, (ids, sizes) = view.result, view.result.labelling.sizes(view.result.tree)
    new_ids, objects, names = view.editor.free_ids(view.frame, len(parts)).tolist(), [], dict[int, str]()
    for part, label in zip(parts, new_ids, strict=True):
        under = result.labelling.at(result.tree, part.starts)
        found, places = np.unique(under, return_inverse=True)
        old = int(found[np.bincount(places, part.lengths).argmax()])
        if old and 2 * part.lengths.sum() > sizes[ids == old][0]:
            whole = result.labelling.selection([old]).runs(result.tree)
            label = old if whole.outside(Runs.together(parts)).empty else label
        objects.append(part.with_value(label))
        names |= {label: result.classes[old]} if old in result.classes else {}
    view.editor.put(view.frame, Runs.together(objects), names)


def look_at(view: View, leaves: Array, pixel: Array | None = None, zoom: bool = True) -> None:
    """Centre the canvas on these leaves, or on a pixel by them, and go to that slice."""
    layer, viewer, document = view.regions_layer, view.viewer, view.document
    box = box_around(document.tree(view.frame).finest, leaves)
    point = np.zeros(len(document.shape))
    space = [axis for axis in range(len(point)) if axis not in document.frame_axes]
    point[space] = [(side.start + side.stop) // 2 for side in box] if pixel is None else pixel
    point[list(document.frame_axes)] = view.frame
    world = np.array(viewer.dims.point, float)
    world[-len(point) :] = layer.data_to_world(point)
    viewer.dims.point, viewer.scene.camera.center = tuple(world), tuple(world[list(viewer.dims.displayed)])
    if zoom:
        scale = np.abs(layer.scale[space])[-2:]
        reach = (scale * [side.stop - side.start for side in box[-2:]]).max()
        viewer.scene.camera.zoom = min(
            SHARE_OF_CANVAS * min(viewer.canvas.size) / reach, MOST_ZOOM / scale.min()
        )
