"""Tabs of panels."""

from collections.abc import Collection, Mapping
from typing import Any

from qtpy.QtWidgets import QTabWidget, QVBoxLayout, QWidget


class Tabs(QTabWidget):
    """Each page is only as tall as its own panel. The `tall` ones take all the room that is left."""

    def __init__(self, panels: Mapping[str, Any], tall: Collection[str] = ()) -> None:
        super().__init__()
        self._panels = dict(panels)
        self.setStyleSheet("QTabBar::tab { padding: 3px 4px; }")
        for title, panel in panels.items():
            layout = QVBoxLayout(page := QWidget())
            layout.setContentsMargins(2, 6, 2, 2)
            layout.addWidget(getattr(panel, "native", panel), 1000 if title in tall else 0)
            layout.addStretch(1)
            self.addTab(page, title)
        self.currentChanged.connect(self._hide_others)
        self._hide_others()

    def open(self, title: str) -> None:
        self.setCurrentIndex(list(self._panels).index(title))

    def _hide_others(self, *_: object) -> None:
        """Qt would make every page as tall as the tallest."""
        for index, panel in enumerate(self._panels.values()):
            getattr(panel, "native", panel).setVisible(index == self.currentIndex())
