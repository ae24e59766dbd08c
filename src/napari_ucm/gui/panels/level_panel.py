"""The second step: slide through the hierarchy."""

import math
from collections.abc import Callable
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, Label, Slider, SpinBox
from napari.layers import Labels

from ...hierarchy.merging.rules import RULES
from ...hierarchy.tree import Hierarchy
from ..layers.light_layers import set_visible
from ..view import View
from ..work.results import Result
from ..work.tasks import Errands, Runner
from .controls import button, form, narrow, quietly, row
from .panel import ViewPanel

TRAVEL = 1000
EASE = 3  # keeps the last few merges from taking a tenth of the travel each


def _share(tree: Hierarchy, regions: int) -> float:
    """Each stretch of the slider divides the number of regions by the same factor."""
    span = math.log1p(len(tree.heights) / EASE)
    return 1 - math.log1p((regions - tree.dendrogram.n_parts) / EASE) / span if span else 1


def _regions_at(tree: Hierarchy, share: float) -> int:
    return tree.dendrogram.n_parts + round(
        EASE * math.expm1((1 - share) * math.log1p(len(tree.heights) / EASE))
    )


class LevelPanel(ViewPanel):
    def __init__(self, runner: Runner, errands: Errands) -> None:
        self._errands = errands
        self._runner, self._sliding, self._own_rules = runner, False, dict[str, None]()
        self.slider = Slider(
            max=TRAVEL, readout=False, tooltip="Left for many small regions, right for a few large ones."
        )
        self.threshold = FloatSpinBox(
            min=0, max=1e30, step=0.001, tooltip="Regions that merge at or below this height are joined."
        )
        self.regions = SpinBox(min=0, max=2**31 - 1, tooltip="Cut into exactly this many regions.")
        for box in (self.threshold, self.regions):
            box.native.setKeyboardTracking(False)
            box.native.setStyleSheet("QAbstractSpinBox { min-width: 100px; padding: 1px 0px; }")
        self.threshold.max_width, self.regions.max_width = 120, 400
        self.rule = narrow(
            ComboBox(
                choices=lambda _: list(self._own_rules | RULES),
                tooltip="The order in which regions merge. Changing it keeps the watershed.",
            )
        )
        self.outlines = CheckBox(text="Outlines", tooltip="Show the regions as outlines, not fills.")
        self.keep = button(
            "Keep this cut", "Add the regions as an ordinary labels layer that you can edit.", self._keep
        )
        super().__init__(
            self.slider,
            form(
                row(self.regions, self.outlines, label="Regions"),
                row(self.threshold, Label(value="Merge"), self.rule, label="Level"),
            ),
            self.keep,
        )
        self.slider.changed.connect(self._slid)
        self.threshold.changed.connect(lambda value: self._set("threshold", value))
        self.regions.changed.connect(lambda value: self._set("n_regions", value))
        self.outlines.changed.connect(lambda value: self._set("outlines", value))
        self.rule.changed.connect(self._remerge)

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        self._own_rules.clear()
        return [
            (view.tree_changed, self._show_tree),
            (view.level_changed, self._show_level),
            (view.regions_layer.events.contour, self._show_style),
        ]

    def _set(self, name: str, value: Any) -> None:
        if self.view.is_ready:
            setattr(self.view, name, value)

    def _slid(self, position: int) -> None:
        if self.view.is_ready:
            if not self.view.regions_layer.visible and self.view.pointer.tool != "assign":
                self.view.show_only_regions()
            tree, self._sliding = self.view.tree, True
            try:
                self.view.threshold = tree.threshold_for(_regions_at(tree, position / TRAVEL))
            finally:
                self._sliding = False

    def _show_tree(self) -> None:
        view = self.view
        self.keep.text = "Apply to all frames" if view.series.frame_axes else "Keep this cut"
        if view.is_ready:
            self._own_rules[view.rule] = None
            with quietly(self.rule, self.threshold):
                self.rule.reset_choices()
                self.rule.value = view.rule
                magnitude = math.floor(
                    math.log10(view.tree.suggested or view.tree.heights.max(initial=0) or 1)
                )
                self.threshold.step = 10.0 ** (magnitude - 1)
                self.threshold.native.setDecimals(max(0, 3 - magnitude))

    def _show_level(self) -> None:
        view = self.view
        if view.is_ready:
            with quietly(self.slider, self.threshold, self.regions):
                self.threshold.native.setValue(view.threshold)
                self.regions.value = view.n_regions
                if not self._sliding:  # among equal heights, the handle would jump from under the mouse
                    self.slider.value = round(TRAVEL * _share(view.tree, view.n_regions))

    def _show_style(self) -> None:
        with quietly(self.outlines):
            self.outlines.value = self.view.outlines

    def _remerge(self, rule: str) -> None:
        view, series, frame = self.view, self.view.series, self.view.frame

        def remerge(progress: Any) -> Any:
            progress("Merging regions", 0)
            remerged = series.remerged(rule)
            remerged.get(frame, progress)
            return remerged

        self._runner.start(
            remerge, lambda remerged: view.use_rule(remerged, rule) if view.series is series else None
        )

    def _keep(self) -> None:
        keep_in_background(self._errands, self.view, seeded=False)


def keep_in_background(errands: Errands, view: View, seeded: bool) -> None:
    notes = view.annotations

    def add(options: dict[str, Any]) -> None:
        if not view.is_closed and view.annotations is notes:
            set_visible([view.regions_layer, *view.seeding.layers], False)
            view.viewer.add_layer(Labels(**options))

    errands.start(Result(view, seeded).layer_options, add)
