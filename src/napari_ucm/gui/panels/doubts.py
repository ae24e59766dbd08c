"""Proofreading, one question at a time: are these one region, or two?"""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import Qt

from ...core.arrays import Array
from ...core.runs import Runs
from ...editing.result import FrameResult
from ...hierarchy.doubts import Doubt, boundary_pixels, labels_by_leaf, next_doubt
from ...hierarchy.labelling import Labelling
from ...hierarchy.leaves import box_around
from ...hierarchy.tree import Tree
from ..layers.live import set_visible
from ..view import View
from ..work.tasks import Runner
from .controls import ViewPanel, button, note, row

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
    view.editor.put(view.frame, Runs.together(objects), names, take=True)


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


class DoubtPanel(ViewPanel):
    def __init__(self) -> None:
        self._runner = Runner()
        self.doubt: Doubt | None = None
        self._about: FrameResult | None = None
        self.next = button(
            "Next doubt", "Go to the boundary or region that is most worth a look.", self._find
        )
        self.answers = {
            "J": button("Join (J)", "They are one region.", lambda: self._answer(join=True)),
            "S": button("Split (S)", "They are two regions.", lambda: self._answer(join=False)),
            "A": button("Accept (A)", "Leave it as it is.", lambda: self._answer(join=None)),
        }
        self.question, self._answers = note(), row(*self.answers.values())
        super().__init__(self.next, self.question, self._answers)
        for each in (self.next, *self.answers.values()):  # the keys stay with the canvas
            each.native.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._say("")

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        self._say("")
        return [(view.result_changed, self._drop_if_outdated), (view.pointer.tool_changed, self._stop)]

    def unlink(self) -> None:
        self._runner.cancel()
        self._let_go()
        super().unlink()

    def _find(self) -> None:
        view = self.view
        if not view.is_ready:
            return
        view.pointer.tool = None
        result, level = view.result, view.threshold
        tree, locked = result.tree, result.foreground.objects.locked
        answered = view.document.answered(view.frame)

        def find(_: object) -> Doubt | None:
            return next_doubt(tree, labels_by_leaf(tree, result.labelling.without(locked)), level, answered)

        self._runner.start(find, lambda doubt: self._ask(result, doubt))

    def _ask(self, result: FrameResult, doubt: Doubt | None) -> None:
        view, tree = self.view, result.tree
        if not view.is_ready or view.result is not result:
            return
        if doubt is None:
            self._say("No doubt is left.")
            return
        self.doubt, self._about = doubt, result
        sizes = tree.graph.basins["size"]
        small, large = sorted((doubt.one, doubt.other), key=lambda side: sizes[side].sum())
        pixels = boundary_pixels(tree, doubt.boundaries[len(doubt.boundaries) // 2 :][:1])[0]
        look_at(view, small, np.array(np.unravel_index(pixels[0], tree.shape)))
        set_visible([view.regions_layer], True)
        view.selected = int(labels_by_leaf(tree, result.labelling)[large[0]]) or None
        view.pointer.highlight(selection(tree, small))
        if view.regions_layer in view.viewer.layers:
            view.viewer.layers.selection.active = view.regions_layer
        for key, each in self.answers.items():
            view.regions_layer.bind_key(key, lambda _, each=each: each.native.click(), overwrite=True)
        self._say(
            "Yellow and blue are two regions. Are they one?"
            if doubt.join
            else "Is the yellow part a region of its own?"
        )

    def _answer(self, join: bool | None) -> None:
        view, doubt, result = self.view, self.doubt, self._about
        if doubt is None or result is None:
            return
        tree = result.tree
        with view.annotations.step():
            if join == doubt.join:
                both = result.pixels_of(
                    labels_by_leaf(tree, result.labelling)[[doubt.one[0], doubt.other[0]]]
                )
                part = both.inside(selection(tree, doubt.other).runs(tree))
                make_objects(view, *([both] if join else [both.outside(part), part]))
            view.editor.answer(view.frame, doubt.boundaries)
        self._let_go()
        self._find()

    def _drop_if_outdated(self) -> None:
        if self._about is not None and self.view.result is not self._about:
            self._stop()

    def _stop(self) -> None:
        self._let_go()
        self._say("")

    def _let_go(self) -> None:
        view, asked, self.doubt, self._about = self._view, self.doubt is not None, None, None
        if asked and view is not None:
            for key in self.answers:
                view.regions_layer.bind_key(key, None, overwrite=True)
            if not view.is_closed:
                view.pointer.highlight(None)
                view.selected = None

    def _say(self, text: str) -> None:
        self.question.value, self.question.visible = text, bool(text)
        self._answers.visible, self.next.visible = self.doubt is not None, self.doubt is None
