"""A small dendrogram that can be hovered and clicked, with the level as a line that can be dragged."""

import math
from typing import Any

from psygnal import Signal
from qtpy.QtCore import QLineF, QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QWidget

from ....hierarchy.condensed import Branch, Condenser

MARGIN, REACH = 6, 5  # screen pixels: around the plot, and from the mouse to what it touches
LOWEST_LEVEL = 0.35  # of the plot's height; the scale is bent if the suggested level would lie lower
LEVEL_COLOUR, MARK_COLOUR = QColor("#0a84ff"), QColor("#ffd60a")


class DendrogramPlot(QWidget):
    hovered, clicked, level_dragged = Signal(int), Signal(int), Signal(float)
    appeared = Signal()

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.branches, self.colours = title, list[Branch](), list[QColor]()
        self.level: float | None = None
        self.hovered_node = self.chosen_node = 0
        self._condenser: Condenser | None = None
        self._power, self._dragging = 1.0, False
        self.setMouseTracking(True)
        self.setMinimumHeight(104)

    def show_branches(
        self, condenser: Condenser | None, branches: list[Branch], usual_level: float = 0
    ) -> None:
        self._condenser, self.branches, self.colours = condenser, branches, []
        share = usual_level / condenser.highest if condenser else 0
        self._power = math.log(LOWEST_LEVEL) / math.log(share) if 0 < share < LOWEST_LEVEL else 1.0
        self.update()

    def point(self, x: float, height: float) -> QPointF:
        share = min(max(height / (self._condenser.highest if self._condenser else 1), 0), 1) ** self._power
        wide, tall = self.width() - 2 * MARGIN, self.height() - 2 * MARGIN
        return QPointF(MARGIN + x * wide, MARGIN + (1 - share) * tall)

    def height_at(self, y: float) -> float:
        share = min(max(1 - (y - MARGIN) / (self.height() - 2 * MARGIN), 0), 1)
        return share ** (1 / self._power) * (self._condenser.highest if self._condenser else 1)

    def node_at(self, position: QPointF) -> int:
        def distance(branch: Branch) -> float:
            low, high = self.point(branch.x, branch.low), self.point(branch.x, branch.high)
            return math.hypot(position.x() - low.x(), max(high.y() - position.y(), position.y() - low.y(), 0))

        nearest = min(self.branches, key=distance, default=None)
        if nearest is None or self._condenser is None or distance(nearest) > REACH:
            return 0
        return self._condenser.node_on(nearest, self.height_at(position.y()))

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

    def showEvent(self, event: Any) -> None:
        self.appeared.emit()

    def leaveEvent(self, event: Any) -> None:
        self.hovered.emit(0)

    def paintEvent(self, event: Any) -> None:
        painter, ink = QPainter(self), QColor(self.palette().color(self.foregroundRole()))
        painter.fillRect(self.rect(), QColor(0, 0, 0, 40))
        ink.setAlpha(150)
        painter.setPen(ink)
        painter.drawText(self.rect().adjusted(4, 2, -4, -2), Qt.AlignmentFlag.AlignLeft, self.title)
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

    def place_of(self, node: int) -> QPointF | None:
        """The middle of a node's life on its branch; or, if it is not drawn, where it joins one that is."""
        if self._condenser is None or not self.branches:
            return None
        nodes = self._condenser.nodes
        node = self._condenser.drawn_above(node, self.branches)
        for branch in self.branches:
            if branch.bottom <= node <= branch.top and self._condenser.holds(node, branch.leaf):
                return self.point(branch.x, float(nodes.heights[node] + nodes.lifetimes[node] / 2))
        return None

    def _draw(self, painter: QPainter, pen: QPen, branch: Branch, ceiling: float) -> None:
        painter.setPen(pen)
        corner = self.point(branch.x, min(branch.high, ceiling))
        painter.drawLine(QLineF(self.point(branch.x, branch.low), corner))
        if branch.high <= ceiling:
            painter.drawLine(QLineF(corner, self.point(branch.parent_x, branch.high)))
