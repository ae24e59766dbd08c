"""The top of the tree, and the part around the cursor. Hovering and clicking go both ways with the canvas."""

import math
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QLineF, QPointF, QRect, Qt
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QHBoxLayout, QWidget

from ...hierarchy.condensed import Branch, Condenser
from ...hierarchy.doubts import doubt_at
from ...hierarchy.tree import Tree
from ..view import View
from ..work.tasks import Delay
from . import controls as ui
from .doubts import look_at_leaves, make_objects, selection

AXIS = 36  # screen pixels, for the heights at the left
MARGIN, REACH = 6, 5  # screen pixels: around the plot, and from the mouse to what it touches
LOWEST_LEVEL = 0.35  # of the plot's height; the scale is bent if the suggested level would lie lower
LEVEL_COLOUR, MARK_COLOUR = QColor("#0a84ff"), QColor("#ffd60a")


class DendrogramPlot(QWidget):
    """It tells of the node under the mouse, or 0; and of the level while that is dragged."""

    hovered, clicked, level_dragged = Signal(int), Signal(int), Signal(float)

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.branches, self.colours = title, list[Branch](), list[QColor]()
        self.level: float | None = None
        self.hovered_node = self.chosen_node = 0
        self.condenser: Condenser | None = None
        self._highest, self._power, self._dragging = 1.0, 1.0, False
        self.setMouseTracking(True)
        self.setMinimumHeight(80)

    def show_branches(self, condenser: Condenser | None, branches: list[Branch], level: float = 0) -> None:
        """`level` is the suggested one."""
        self.condenser, self.branches, self.colours = condenser, branches, []
        self._highest = condenser.highest if condenser else 1.0
        share = level / self._highest
        self._power = math.log(LOWEST_LEVEL) / math.log(share) if 0 < share < LOWEST_LEVEL else 1.0
        self.update()

    def point(self, x: float, height: float) -> QPointF:
        share = min(max(height / self._highest, 0), 1) ** self._power
        wide, tall = self.width() - AXIS - 2 * MARGIN, self.height() - 2 * MARGIN
        return QPointF(AXIS + MARGIN + x * wide, MARGIN + (1 - share) * tall)

    def height_at(self, y: float) -> float:
        share = min(max(1 - (y - MARGIN) / (self.height() - 2 * MARGIN), 0), 1)
        return share ** (1 / self._power) * self._highest

    def node_at(self, position: QPointF) -> int:
        def distance(branch: Branch) -> float:
            low, high = self.point(branch.x, branch.low), self.point(branch.x, branch.high)
            return math.hypot(position.x() - low.x(), max(high.y() - position.y(), position.y() - low.y(), 0))

        nearest = min(self.branches, key=distance, default=None)
        if nearest is None or self.condenser is None or distance(nearest) > REACH:
            return 0
        return self.condenser.node_on(nearest, self.height_at(position.y()))

    def _is_on_level(self, position: QPointF) -> bool:
        return self.level is not None and abs(self.point(0, self.level).y() - position.y()) < REACH - 1

    def mousePressEvent(self, event: Any) -> None:
        self._dragging = bool(self.branches) and self._is_on_level(event.position())
        if not self._dragging:
            self.clicked.emit(self.node_at(event.position()))

    def mouseMoveEvent(self, event: Any) -> None:
        if self._dragging:
            self.level_dragged.emit(self.height_at(event.position().y()))
            return
        on_level = self._is_on_level(event.position())
        self.setCursor(Qt.CursorShape.SizeVerCursor if on_level else Qt.CursorShape.ArrowCursor)
        self.hovered.emit(0 if on_level else self.node_at(event.position()))

    def mouseReleaseEvent(self, event: Any) -> None:
        self._dragging = False

    def leaveEvent(self, event: Any) -> None:
        self.hovered.emit(0)

    def paintEvent(self, event: Any) -> None:
        painter, ink = QPainter(self), QColor(self.palette().color(self.foregroundRole()))
        painter.fillRect(self.rect(), QColor(0, 0, 0, 40))
        ink.setAlpha(150)
        painter.setPen(ink)
        painter.drawText(self.rect().adjusted(4, 2, -4, -2), Qt.AlignmentFlag.AlignRight, self.title)
        if self.branches:
            self._draw_axis(painter)
        for index, branch in enumerate(self.branches):
            self._draw(painter, QPen(ink, 1), branch, math.inf)
            if self.level is not None and self.colours and branch.low <= self.level:
                self._draw(painter, QPen(self.colours[index], 2), branch, self.level)
        if self.level is not None and self.branches:
            painter.setPen(QPen(LEVEL_COLOUR, 2))
            painter.drawLine(QLineF(self.point(0, self.level), self.point(1, self.level)))
        for node, radius in ((self.chosen_node, 4), (self.hovered_node, 6)):
            if node and (place := self.place_of(node)) is not None:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QPen(MARK_COLOUR, 2))
                painter.setBrush(MARK_COLOUR if radius == 4 else Qt.BrushStyle.NoBrush)
                painter.drawEllipse(place, radius, radius)
        painter.end()

    def _draw_axis(self, painter: QPainter) -> None:
        """The scale may be bent, so the ticks are those round heights that have room."""
        line, below = painter.fontMetrics().height(), math.inf
        painter.drawLine(AXIS, MARGIN, AXIS, self.height() - MARGIN)
        for height in sorted({float(f"{self.height_at(y):.1g}") for y in range(0, self.height(), 4)}):
            if (y := round(self.point(0, height).y())) > below - 1.5 * line or height > self.height_at(0):
                continue
            below = y
            painter.drawLine(AXIS - 3, y, AXIS, y)
            label = QRect(0, min(max(y - line // 2, 0), self.height() - line), AXIS - 4, line)
            painter.drawText(label, Qt.AlignmentFlag.AlignRight, f"{height:g}".replace("e+0", "e"))

    def place_of(self, node: int) -> QPointF | None:
        """The middle of a node's life on its branch; or, if it is not drawn, where it joins one that is."""
        if self.condenser is None or not self.branches:
            return None
        nodes = self.condenser.nodes
        node = self.condenser.drawn_above(node, self.branches)
        for branch in self.branches:
            if branch.bottom <= node <= branch.top and self.condenser.holds(node, branch.leaf):
                return self.point(branch.x, float(nodes.heights[node] + nodes.lifetimes[node] / 2))
        return None

    def _draw(self, painter: QPainter, pen: QPen, branch: Branch, ceiling: float) -> None:
        painter.setPen(pen)
        corner = self.point(branch.x, min(branch.high, ceiling))
        painter.drawLine(QLineF(self.point(branch.x, branch.low), corner))
        if branch.high <= ceiling:
            painter.drawLine(QLineF(corner, self.point(branch.parent_x, branch.high)))


TOP_BRANCHES, NEAR_BRANCHES = 48, 16
HINT = "Hover or click a branch, or the image. Drag the blue line."


class TreePanel(ui.Panel):
    """`chosen` is the node that was clicked, here or on the canvas. The lower plot then stays on it."""

    def __init__(self) -> None:
        self.chosen = self._centre = 0
        self._shown: Tree | None = None
        self._soon = Delay(self._show_level, 150)  # painting at each step would slow the slider
        self.top, self.near = DendrogramPlot(""), DendrogramPlot("At the cursor")
        self.about = ui.Note(HINT)
        self.split = ui.button("Split", "Make two objects of it.", partial(self._make_objects, True))
        self.pin = ui.button("Pin", "Make the chosen node an object.", partial(self._make_objects, False))
        super().__init__(ui.row(self.about, self.split, self.pin))
        self.native.layout().insertLayout(0, plots := QHBoxLayout(), 1)
        for plot, share in ((self.top, 3), (self.near, 2)):
            plots.addWidget(plot, share)
            plot.hovered.connect(self._plot_hovered)
            plot.clicked.connect(self._plot_clicked)
            plot.level_dragged.connect(self._level_dragged)

    def bind(self, view: View) -> None:
        self.follow(self.appeared, view.tree_changed)
        self.follow(self._soon.keep_up, view.result_changed)
        self.follow(self._canvas_hovered, view.pointer.hovered)
        self.follow(self._canvas_clicked, view.selected_changed)

    def unlink(self) -> None:
        self._shown = None
        super().unlink()

    def appeared(self) -> None:
        """Only while the panel is in view, since it costs a pass over the nodes."""
        view = self._view
        tree = None if view is None else view.document.built(view.frame)
        if self._shown is not None and self._shown is tree:
            self._show_level()
            return
        self._shown, self._centre = None, 0
        self._choose(0)
        for plot in (self.top, self.near):
            plot.show_branches(None, [])
        if tree is None or not tree.n_leaves or not self.native.isVisible():
            return

        def prepare(_: object) -> Condenser:
            (condenser := Condenser(tree.branches)).top(2)  # compiles what the window will call
            return condenser

        def show(condenser: Condenser) -> None:
            self._shown = tree
            self.top.show_branches(condenser, condenser.top(TOP_BRANCHES), tree.suggested)
            self._show_level()

        self.runner.start(prepare, show)

    @property
    def _tree(self) -> Tree | None:
        """The one that is plotted, while it and the plots are in view."""
        is_current = self._view is not None and self._view.document.built(self._view.frame) is self._shown
        return self._shown if is_current and self.native.isVisible() else None

    def _show_level(self) -> None:
        """Below the level, a branch has the colour of its region on the canvas."""
        if self._tree is None or (view := self.view).shown is None:
            return
        for plot in (self.top, self.near):
            labels = view.shown.labelling.table[[branch.leaf for branch in plot.branches]]
            colours = view.regions_layer.colormap.map(labels) if len(labels) else []
            plot.colours = [QColor.fromRgbF(*map(float, rgba)) for rgba in colours]
            plot.level = view.threshold
            plot.update()

    def _node_at_cursor(self) -> int:
        view, pixel = self.view, self.view.pointer.pixel
        if (tree := self._tree) is None or pixel is None:
            return 0
        return tree.node_at(view.in_frame(np.array(pixel)), view.threshold)

    def _canvas_hovered(self) -> None:
        node = self._node_at_cursor()
        self._mark(node)
        if node and not self.chosen:
            self._centre_on(node)

    def _canvas_clicked(self) -> None:
        view, pixel = self.view, self.view.pointer.pixel  # a list or a key may have selected it instead
        is_clicked = view.selected and pixel is not None and view.label_at(pixel) == view.selected
        self._choose(self._node_at_cursor() if is_clicked else 0)
        if self.chosen:
            self._centre_on(self.chosen)

    def _plot_hovered(self, node: int) -> None:
        if (tree := self._tree) is not None and node != self.top.hovered_node:
            self._mark(node)
            self._light(tree, node or self.chosen)

    def _plot_clicked(self, node: int) -> None:
        if (tree := self._tree) is None:
            return
        self._choose(node)
        self._light(tree, node)
        if node:
            if self.top.underMouse() or not self.near.branches:
                self._centre_on(node)
            look_at_leaves(self.view, tree.branches.leaves_of(node), zoom=False)

    def _level_dragged(self, level: float) -> None:
        if self._tree is not None:
            self.view.threshold = level
            self._show_level()

    def _light(self, tree: Tree, node: int) -> None:
        self.view.overlay.highlight(selection(tree, tree.branches.leaves_of(node)) if node else None)

    def _centre_on(self, node: int) -> None:
        if (tree := self._tree) and (condenser := self.top.condenser) and node != self._centre:
            self._centre = node
            self.near.show_branches(condenser, condenser.around(node, NEAR_BRANCHES), tree.suggested)
            self._show_level()

    def _mark(self, node: int) -> None:
        for plot in (self.top, self.near):
            plot.hovered_node = node
            plot.update()
        if (node := node or self.chosen) and self._shown is not None:
            nodes = self._shown.branches
            low, high = nodes.heights[node], nodes.heights[node] + nodes.lifetimes[node]
            self.about.value = f"Node {node}: {nodes.pixels[node]:,} pixels, from {low:.3g} to {high:.3g}"
        else:
            self.about.value = HINT

    def _choose(self, node: int) -> None:
        self.chosen = self.top.chosen_node = self.near.chosen_node = node
        self.pin.enabled = node > 0
        self.split.enabled = self._shown is not None and node > self._shown.n_leaves
        self._mark(0)

    def _make_objects(self, splits: bool) -> None:
        """Of the chosen node, or of its two sides at its main boundary."""
        if (tree := self._tree) is None or (condenser := self.top.condenser) is None:
            return
        parts = [tree.branches.leaves_of(self.chosen)]
        if splits:
            boundary = tree.dendrogram.boundaries[condenser.weightiest_merge(self.chosen)]
            halves = doubt_at(tree, tree.selection(self.chosen), boundary)
            parts = [halves.one, halves.other]
        make_objects(self.view, *(selection(tree, leaves).runs(tree) for leaves in parts))
        self._light(tree, 0)
