"""Proofreading, one question at a time: are these one region, or two?"""

import numpy as np

from ...core.arrays import Array
from ...core.runs import Runs
from ...editing.result import FrameResult
from ...hierarchy.doubts import Doubt, labels_by_leaf, next_doubt
from ...hierarchy.graph import facing_pixels
from ...hierarchy.labelling import Labelling
from ...hierarchy.leaves import box_around
from ...hierarchy.tree import Tree
from ...measure.filters import Keep
from ..layers.geometry import look_at
from ..layers.live import set_visible
from ..tools.tool import Keys
from ..view import View
from . import controls as ui

AWAY_FROM_EDGE = Keep("touches_edge", high=0)
QUESTIONS = "Is the yellow part a region of its own?", "Yellow and blue are two regions. Are they one?"


def selection(tree: Tree, leaves: Array) -> Labelling:
    table = np.zeros(tree.n_leaves + 1, np.uint8)
    table[leaves] = 1
    return Labelling(table)


def make_objects(view: View, *parts: Runs) -> None:
    """As one undo step. A part that is most of a region keeps its id, and all take that region's class."""
    result, (ids, sizes) = view.result, view.result.labelling.sizes(view.result.tree)
    new_ids, objects, names = view.free_ids(view.frame, len(parts)).tolist(), [], dict[int, str]()
    for part, label in zip(parts, new_ids, strict=True):
        under = result.labelling.at(result.tree, part.starts)
        found, places = np.unique(under, return_inverse=True)
        old = int(found[np.bincount(places, part.lengths).argmax()])
        if old and 2 * part.lengths.sum() > sizes[ids == old][0]:
            whole = result.labelling.selection([old]).runs(result.tree)
            label = old if whole.outside(Runs.together(parts)).empty else label
        objects.append(part.with_value(label))
        names |= {label: result.classes[old]} if old in result.classes else {}
    view.put(view.frame, Runs.together(objects), names, take=True)


def look_at_leaves(view: View, leaves: Array, pixel: Array | None = None, zoom: bool = True) -> None:
    box = box_around(view.result.tree.finest, leaves)
    first, last = [side.start for side in box], [side.stop - 1 for side in box]
    look_at(view.viewer, view.regions_layer, view.document, first, last, pixel, zoom)


class DoubtPanel(ui.Panel):
    def __init__(self) -> None:
        self.doubt: Doubt | None = None
        self._about: FrameResult | None = None
        self.next = ui.button("Next doubt", "Go to the boundary that is most worth a look.", self._find)
        self.yes = ui.button("Yes (Y)", "", lambda: self._answer(True))
        self.no = ui.button("No (N)", "Leave it as it is.", lambda: self._answer(False))
        self.undo = ui.button("Undo", "Ctrl+Z, for pixels, classes and filters.", lambda: self.view.undo())
        self.redo = ui.button("Redo", "Ctrl+Shift+Z", lambda: self.view.redo())
        self.release = ui.button("Clear", "Release all unlocked objects.", lambda: self.view.clear("objects"))
        self.question = ui.Note()
        self.drop_edge = ui.check("Drop the regions at the edge", "A filter, as in Measure.", self._drop_edge)
        buttons = ui.row(self.next, self.yes, self.no, self.undo, self.redo, self.release)
        super().__init__(buttons, self.question, self.drop_edge)
        self._say("")

    def bind(self, view: View) -> None:
        self._say("")
        self.follow(self._drop_if_outdated, view.result_changed)
        self.follow(self._stop, view.pointer.tool_changed)
        self.follow(self._show_marks, view.marks_changed)

    def keys(self) -> Keys:
        if self.doubt is None or not self.native.isVisible():
            return {}
        return {"Y": lambda: self._answer(True), "N": lambda: self._answer(False), "Esc": self._stop}

    def _drop_edge(self, is_on: bool) -> None:
        work = self.view.annotations
        others = [keep for keep in work.keep if keep.column != AWAY_FROM_EDGE.column]
        self.view.filter([*others, AWAY_FROM_EDGE] if is_on else others, work.fill_holes)

    def _show_marks(self) -> None:
        work = self.view.annotations
        self.undo.enabled, self.redo.enabled = bool(work.done), bool(work.undone)
        self.release.enabled = work.has("objects", "shelved")
        highs = [keep.high for keep in work.keep if keep.column == AWAY_FROM_EDGE.column]
        ui.put(self.drop_edge, 0 in highs)

    def unlink(self) -> None:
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

        self.runner.start(find, lambda doubt: self._ask(result, doubt))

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
        middle = doubt.boundaries[len(doubt.boundaries) // 2 :][:1]
        pixels = facing_pixels(tree.graph.boundaries["first"][middle], tree.shape)[0]
        look_at_leaves(view, small, np.array(np.unravel_index(pixels[0], tree.shape)))
        set_visible([view.regions_layer], True)
        view.selected = int(labels_by_leaf(tree, result.labelling)[large[0]]) or None
        view.overlay.highlight(selection(tree, small))
        view.pointer.take_keys()
        self.yes.tooltip = "Join them." if doubt.join else "Split it off."
        self._say(QUESTIONS[doubt.join])

    def _answer(self, is_yes: bool) -> None:
        view, doubt, result = self.view, self.doubt, self._about
        if doubt is None or result is None:
            return
        tree = result.tree
        with view.annotations.step():
            if is_yes:
                sides = labels_by_leaf(tree, result.labelling)[[doubt.one[0], doubt.other[0]]]
                both = result.pixels_of(sides)
                part = both.inside(selection(tree, doubt.other).runs(tree))
                make_objects(view, *([both] if doubt.join else [both.outside(part), part]))
            view.answer(view.frame, doubt.boundaries)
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
        if asked and view is not None and not view.is_closed:
            view.overlay.highlight(None)
            view.selected = None

    def _say(self, text: str) -> None:
        self.question.say(text)
        self.yes.visible = self.no.visible = self.doubt is not None
        self.next.visible = self.doubt is None
