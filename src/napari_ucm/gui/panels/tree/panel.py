"""The top of the tree, and the part around the cursor. Hovering and clicking go both ways with the canvas."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtGui import QColor

from ....hierarchy.condensed import Condenser
from ....hierarchy.doubts import doubt_at
from ....hierarchy.tree import Tree
from ...view import View
from ...work.tasks import Runner
from ..controls import button, note, row
from ..panel import ViewPanel
from .acting import look_at, make_objects, selection
from .plot import DendrogramPlot

TOP_BRANCHES, NEAR_BRANCHES = 48, 16
HINT = "Hover or click a branch, or the image. Drag the blue line."


class TreePanel(ViewPanel):
    """`chosen` is the node that was clicked, here or on the canvas. The lower plot then stays on it."""

    def __init__(self) -> None:
        self._runner, self.chosen, self._centre = Runner(), 0, 0
        self._shown: tuple[Tree, Condenser] | None = None
        self.top, self.near = DendrogramPlot("Top"), DendrogramPlot("Around the cursor")
        self.about = note(HINT)
        self.split = button(
            "Split", "Make two objects of the chosen node, at its main boundary.", self._split
        )
        self.pin = button(
            "Pin", "Make the chosen node an object, which the level no longer changes.", self._pin
        )
        super().__init__(self.about, row(self.split, self.pin))
        for plot in (self.near, self.top):
            self.native.layout().insertWidget(0, plot)
            plot.hovered.connect(self._plot_hovered)
            plot.clicked.connect(self._plot_clicked)
            plot.level_dragged.connect(self._level_dragged)
        self.top.appeared.connect(self._show_tree)

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [
            (view.tree_changed, self._show_tree),
            (view.result_changed, self._show_level),
            (view.pointer.hovered, self._canvas_hovered),
            (view.selected_changed, self._canvas_clicked),
        ]

    def unlink(self) -> None:
        self._runner.cancel()
        self._shown = None
        super().unlink()

    def _show_tree(self) -> None:
        """Only while the panel is in view, since it costs a pass over the nodes."""
        view = self._view
        tree = None if view is None else view.document.built(view.frame)
        if self._shown is not None and self._shown[0] is tree:
            self._show_level()
            return
        self._shown, self._centre = None, 0
        self._choose(0)
        for plot in (self.top, self.near):
            plot.show_branches(None, [])
        if tree is None or not tree.n_leaves or not self.top.isVisible():
            return

        def prepare(_: object) -> Condenser:
            (condenser := Condenser(tree.branches)).top(2)  # compiles what the window will call
            return condenser

        def show(condenser: Condenser) -> None:
            self._shown = tree, condenser
            self.top.show_branches(condenser, condenser.top(TOP_BRANCHES), tree.suggested)
            self._show_level()

        self._runner.start(prepare, show)

    def _current(self) -> tuple[Tree, Condenser] | None:
        view = self._view
        is_current = view is not None and self._shown and view.document.built(view.frame) is self._shown[0]
        return self._shown if is_current and self.top.isVisible() else None

    def _show_level(self) -> None:
        """Below the level, a branch has the colour of its region on the canvas."""
        view = self.view
        if self._current() is None or view.shown is None:
            return
        for plot in (self.top, self.near):
            labels = view.shown.labelling.table[[branch.leaf for branch in plot.branches]]
            colours = view.regions_layer.colormap.map(labels) if len(labels) else []
            plot.colours = [QColor.fromRgbF(*map(float, rgba)) for rgba in colours]
            plot.level = view.threshold
            plot.update()

    def _node_at_cursor(self) -> int:
        view, pixel = self.view, self.view.pointer.pixel
        if (current := self._current()) is None or pixel is None:
            return 0
        return current[0].node_at(view.in_frame(np.array(pixel)), view.threshold)

    def _canvas_hovered(self) -> None:
        node = self._node_at_cursor()
        self._mark(node)
        if node and not self.chosen:
            self._centre_on(node)

    def _canvas_clicked(self) -> None:
        self._choose(self._node_at_cursor() if self.view.selected else 0)
        if self.chosen:
            self._centre_on(self.chosen)

    def _plot_hovered(self, node: int) -> None:
        if (current := self._current()) is not None and node != self.top.hovered_node:
            self._mark(node)
            self._light(current[0], node or self.chosen)

    def _plot_clicked(self, node: int) -> None:
        if (current := self._current()) is None:
            return
        self._choose(node)
        self._light(current[0], node)
        if node:
            tree = current[0]
            if self.top.underMouse() or not self.near.branches:
                self._centre_on(node)
            look_at(self.view, tree.branches.leaves_of(node), zoom=False)

    def _level_dragged(self, level: float) -> None:
        if self._current() is not None:
            self.view.threshold = level

    def _light(self, tree: Tree, node: int) -> None:
        self.view.pointer.highlight(selection(tree, tree.branches.leaves_of(node)) if node else None)

    def _centre_on(self, node: int) -> None:
        if (current := self._current()) is not None and node != self._centre:
            self._centre = node
            self.near.show_branches(current[1], current[1].around(node, NEAR_BRANCHES), current[0].suggested)
            self._show_level()

    def _mark(self, node: int) -> None:
        for plot in (self.top, self.near):
            plot.hovered_node = node
            plot.update()
        if (node := node or self.chosen) and self._shown is not None:
            nodes = self._shown[0].branches
            low, high = nodes.heights[node], nodes.heights[node] + nodes.lifetimes[node]
            self.about.value = f"Node {node}: {nodes.pixels[node]:,} pixels, from {low:.3g} to {high:.3g}"
        else:
            self.about.value = HINT

    def _choose(self, node: int) -> None:
        self.chosen = self.top.chosen_node = self.near.chosen_node = node
        self.pin.enabled = node > 0
        self.split.enabled = self._shown is not None and node > self._shown[0].n_leaves
        self._mark(0)

    def _pin(self) -> None:
        if (current := self._current()) is not None and self.chosen:
            self._make(current[0], current[0].branches.leaves_of(self.chosen))

    def _split(self) -> None:
        if (current := self._current()) is not None and self.chosen > current[0].n_leaves:
            tree, merge = current[0], current[1].weightiest_merge(self.chosen)
            halves = doubt_at(tree, tree.selection(self.chosen), tree.dendrogram.boundaries[merge])
            self._make(tree, halves.one, halves.other)

    def _make(self, tree: Tree, *parts: Any) -> None:
        make_objects(self.view, *(selection(tree, leaves).runs(tree) for leaves in parts))
        self._light(tree, 0)
