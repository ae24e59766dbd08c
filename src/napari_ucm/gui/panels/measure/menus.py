"""A button with a menu of things to tick."""

from collections.abc import Callable, Sequence
from typing import Any

from magicgui.widgets import PushButton
from psygnal import Signal
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QMenu, QSizePolicy, QWidgetAction


class TickMenu(PushButton):
    """`options` gives the titles and the things when the menu opens. It stays open while they are ticked."""

    ticked = Signal()

    def __init__(
        self, options: Callable[[], Sequence[tuple[str, Any]]], chosen: Sequence[Any], **more: Any
    ) -> None:
        super().__init__(**more)
        self._options, self.chosen, self._things = options, list(chosen), list[Any]()
        self.menu, self.list = QMenu(self.native), QListWidget()
        action = QWidgetAction(self.menu)
        action.setDefaultWidget(self.list)
        self.menu.addAction(action)
        self.menu.aboutToShow.connect(self._fill)
        self.list.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.itemClicked.connect(self._clicked)
        self.native.setMenu(self.menu)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.native.setMinimumWidth(110)
        self.native.setStyleSheet("QPushButton { text-align: left; padding-left: 10px; }")

    def tick(self, thing: Any, on: bool = True) -> None:
        self.chosen = [other for other in self.chosen if other != thing] + [thing] * on
        self.ticked.emit()

    def _fill(self) -> None:
        self.list.clear()
        options = self._options()
        self._things = [thing for _, thing in options]
        for title, thing in options:
            item = QListWidgetItem(title, self.list)
            item.setFlags(Qt.ItemFlag.ItemIsEnabled)  # a click anywhere on the row ticks it
            self._mark(item, thing in self.chosen)
        rows = min(max(len(options), 1), 16)
        self.list.setFixedSize(max(self.native.width(), 230), rows * max(self.list.sizeHintForRow(0), 18) + 8)
        self.menu.setFixedSize(self.list.width() + 8, self.list.height() + 8)

    def _mark(self, item: QListWidgetItem, on: bool) -> None:
        item.setCheckState(Qt.CheckState.Checked if on else Qt.CheckState.Unchecked)

    def _clicked(self, item: QListWidgetItem) -> None:
        thing = self._things[self.list.row(item)]
        self._mark(item, on := thing not in self.chosen)
        self.tick(thing, on)
