"""Give each region its own level."""

from collections.abc import Callable
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, SpinBox

from ....hierarchy.best import Best, best_table
from ...view import View
from ...work.tasks import Runner
from ..controls import form, narrow, quietly, row
from ..panel import ViewPanel

RULES = [
    ("One level for all", None),
    ("Most stable regions", "stable"),
    ("Regions of about this size", "size"),
]


class BestRow(ViewPanel):
    def __init__(self) -> None:
        self._runner = Runner()
        self.rule = narrow(
            ComboBox(
                choices=RULES,
                tooltip="Most stable: the regions that last over the widest range of levels.\n"
                "About this size: it starts at the size of the selected region, or of a typical one.",
            )
        )
        self.pixels = SpinBox(min=1, max=2**31 - 1, value=1, tooltip="In pixels.")
        self.pixels.native.setKeyboardTracking(False)
        self.pixels.max_width = 110
        super().__init__(form(row(self.rule, self.pixels, label="Choose")))
        self.rule.changed.connect(self._rule_chosen)
        self.pixels.changed.connect(self._apply)

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [(view.level_changed, self._show)]

    def _show(self) -> None:
        best = self.view.annotations.best
        with quietly(self.rule, self.pixels):
            self.rule.value = best and best.rule
            self.pixels.visible = best is not None and best.rule == "size"
            if best is not None and best.size:
                self.pixels.value = min(max(round(best.size), 1), self.pixels.max)

    def _rule_chosen(self, rule: str | None) -> None:
        view = self.view
        if rule == "size" and view.is_ready:
            ids, sizes = view.result.labelling.sizes(view.result.tree)
            sizes = sizes[ids == view.selected] if view.selected else sizes
            with quietly(self.pixels):  # weighted by size, or specks would decide
                self.pixels.value = (
                    int(np.exp(np.average(np.log(sizes), weights=sizes)) + 0.5) if len(sizes) else 1
                )
        self._apply()

    def _apply(self) -> None:
        view, rule = self.view, self.rule.value
        if not view.is_ready:
            return
        best = rule and Best(rule, self.pixels.value if rule == "size" else None)
        tree, work = view.document.tree(view.frame), view.annotations

        def use(_: object) -> None:
            with work.at_once():
                work.threshold, work.regions, work.best = None, None, best

        self._runner.start(
            lambda _: best and best_table(tree, best), use
        )  # the first one may have to compile
