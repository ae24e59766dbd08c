"""The steps of the method, and the slider through the hierarchy."""

import math
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, FloatSpinBox, Label, Slider, SpinBox
from qtpy.QtWidgets import QAbstractSpinBox

from ...editing.document import Document
from ...hierarchy.best import Best, best_table
from ...hierarchy.merging.rules import RULES
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from ..layers.live import set_visible
from ..layers.owner import Connection
from ..layers.results import kept_options
from ..view import View
from ..work.tasks import JobGroup, Runner
from .controls import Fold, Toggles, ViewPanel, button, choice, column, form, quietly, row

STEPS = {
    "contours": ("Contours", "1. How strongly each pixel looks like a boundary."),
    "OWT": ("OWT", "2. The watershed closes the contours. Each piece gets the mean strength along it."),
    "UCM": ("UCM", "3. Each boundary at the level where its regions merge. Those below the level fade."),
    "regions": ("Regions", "4. The result at the level."),
}


class StepsRow(ViewPanel):
    def __init__(self) -> None:
        self.steps = Toggles(STEPS, lambda step: setattr(self.view.maps, "step", step))
        super().__init__(self.steps.row)

    def links(self, view: View) -> list[Connection]:
        return [
            (view.maps.step_changed, self._show),
            (view.regions_layer.events.visible, self._follow_regions),
        ]

    def _show(self) -> None:
        self.steps.show(self.view.maps.step)

    def _follow_regions(self) -> None:
        """A tool or a new build has brought the regions back."""
        maps = self.view.maps
        if self.view.regions_layer.visible and maps.step == "contours":
            maps.step = "regions"
        elif self.view.regions_layer.visible:
            self.steps.show("regions")


BEST_RULES = [
    ("One level for all", None),
    ("Most stable regions", "stable"),
    ("Regions of about this size", "size"),
]


class BestRow(ViewPanel):
    def __init__(self) -> None:
        self._runner = Runner()
        self.rule = choice(
            BEST_RULES,
            "Most stable: the regions that last over the widest range of levels.\n"
            "About this size: it starts at the size of the selected region, or of a typical one.",
        )
        self.pixels = SpinBox(min=1, max=2**31 - 1, value=1, tooltip="In pixels.")
        self.pixels.native.setKeyboardTracking(False)
        self.pixels.max_width = 110
        super().__init__(form(row(self.rule, self.pixels, label="Choose")))
        self.rule.changed.connect(self._rule_chosen)
        self.pixels.changed.connect(self._apply)

    def links(self, view: View) -> list[Connection]:
        return [(view.level_changed, self._show)]

    def _show(self) -> None:
        best = self.view.annotations.best
        with quietly(self.rule, self.pixels):
            self.rule.value = None if best is None or best.rule == "nodes" else best.rule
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

        self._runner.start(lambda _: best and best_table(tree, best), use)  # the first may have to compile


FILLS = [("Filled by the cut", "cut"), ("Filled by the seeds", "seeds"), ("Objects only", "nothing")]
MOST_TRIALS = 24  # of cuts, to find one that gives a count with the objects and the filters
TRAVEL = 1000
EASE = 3  # keeps the last few merges from taking a tenth of the travel each


def _share(tree: Tree, regions: int) -> float:
    """Each stretch of the slider divides the number of regions by the same factor."""
    span = math.log1p(len(tree.heights) / EASE)
    return 1 - math.log1p((regions - tree.dendrogram.n_parts) / EASE) / span if span else 1


def _regions_at(tree: Tree, share: float) -> int:
    return tree.dendrogram.n_parts + round(
        EASE * math.expm1((1 - share) * math.log1p(len(tree.heights) / EASE))
    )


def _cut_for(document: Document, frame: Frame, count: int) -> int:
    """The number of regions to cut into, for a result with this many, or as near as a few trials get."""
    tree, work, misses = document.tree(frame), document.annotations, dict[int, int]()
    regions = tree.count(work.threshold, work.regions)
    work.threshold = None
    while regions not in misses and len(misses) < MOST_TRIALS:
        work.regions = regions
        misses[regions] = count - document.result(frame).count
        regions = tree.count(regions=regions + misses[regions])
    return min(reversed(misses), key=lambda trial: abs(misses[trial]))


class LevelPanel(ViewPanel):
    def __init__(self, runner: Runner, jobs: JobGroup) -> None:
        self._jobs, self._is_hidden_by_keep = jobs, False
        self._runner, self._sliding, self._own_rules = runner, False, dict[str, None]()
        self.slider = Slider(
            max=TRAVEL, readout=False, tooltip="Left for many small regions, right for a few large ones."
        )
        self.threshold = FloatSpinBox(
            min=0, max=1e30, step=0.001, tooltip="Regions that merge at or below this height are joined."
        )
        self.regions = SpinBox(min=0, max=2**31 - 1, step=1, tooltip="The number of regions in the result.")
        for box, width in ((self.threshold, 100), (self.regions, 64)):
            box.native.setKeyboardTracking(False)
            box.native.setStyleSheet(
                f"QAbstractSpinBox {{ min-width: {width}px; max-width: {width}px; padding: 1px; }}"
            )
        self.regions.native.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.fill = choice(FILLS, "What the result is, around the objects that you have made.")
        self.rule = choice(
            lambda _: list(self._own_rules | RULES), "The order of merging. The watershed is kept."
        )
        self.outlines = CheckBox(text="Outlines", tooltip="Show the regions as outlines, not fills.")
        self.fixed = CheckBox(
            text="Same count in every image",
            tooltip="In other frames, a folder or a batch. Otherwise the level carries over.",
        )
        self.keep = button("Keep as a layer", "Add the result as an ordinary labels layer.", self._keep)
        self.details = column(form(row(self.threshold, Label(value="Merge"), self.rule, label="Level")))
        self.more = Fold("Level", self.details, row(self.fixed, self.keep), beside=[self.fill, self.outlines])
        super().__init__(row(self.slider, self.regions, Label(value="regions")), self.more)
        self.slider.changed.connect(self._slid)
        self.threshold.changed.connect(lambda value: self._set("threshold", value))
        self.regions.changed.connect(self._count_typed)
        self.fixed.changed.connect(lambda _: self._count_typed(self.regions.value))
        self.fill.changed.connect(lambda value: self._set("fill", value))
        self.outlines.changed.connect(lambda value: self._set("outlines", value))
        self.rule.changed.connect(self._remerge)

    def links(self, view: View) -> list[Connection]:
        self._own_rules.clear()
        return [
            (view.tree_changed, self._show_tree),
            (view.level_changed, self._show_level),
            (view.result_changed, self._show_result),
            (view.pointer.tool_changed, self._show_result),
            (view.regions_layer.events.contour, self._show_style),
        ]

    def _set(self, name: str, value: Any) -> None:
        if self.view.is_ready:
            setattr(self.view, name, value)

    def _slid(self, position: int) -> None:
        view = self.view
        if view.is_ready:
            if self._is_hidden_by_keep:
                set_visible([view.regions_layer], True)
            tree, self._sliding, self._is_hidden_by_keep = view.document.tree(view.frame), True, False
            try:
                self._cut_into(_regions_at(tree, position / TRAVEL), exactly=False)
            finally:
                self._sliding = False

    def _count_typed(self, count: int) -> None:
        if self.view.is_ready:
            self._cut_into(_cut_for(self.view.snapshot(), self.view.frame, count), exactly=True)

    def _cut_into(self, regions: int, exactly: bool) -> None:
        """Among equal heights, no level gives some counts."""
        view, tree = self.view, self.view.document.tree(self.view.frame)
        threshold = tree.threshold_for(regions)
        if self.fixed.value or (exactly and tree.count(threshold) != regions):
            view.set_level(regions=regions, fixed=self.fixed.value)
        else:
            view.set_level(threshold)

    def _show_tree(self) -> None:
        view = self.view
        if view.is_ready:
            tree, self._own_rules[view.rule] = view.document.tree(view.frame), None
            with quietly(self.rule, self.threshold):
                self.rule.reset_choices()
                self.rule.value = view.rule
                magnitude = math.floor(math.log10(tree.suggested or tree.heights.max(initial=0) or 1))
                self.threshold.step = 10.0 ** (magnitude - 1)
                self.threshold.native.setDecimals(max(0, 3 - magnitude))

    def _show_level(self) -> None:
        view, work = self.view, self.view.annotations
        if view.is_ready:
            tree = view.document.tree(view.frame)
            with quietly(self.slider, self.threshold, self.fixed):
                self.threshold.native.setValue(view.threshold)
                self.fixed.value = view.count_is_fixed and work.regions is not None
                if not self._sliding:  # among equal heights, the handle would jump from under the mouse
                    self.slider.value = round(TRAVEL * _share(tree, tree.count(work.threshold, work.regions)))

    def _show_result(self) -> None:
        view = self.view
        with quietly(self.regions, self.fill):
            self.fill.value = view.fill
            if view.shown is not None:
                self.regions.value = view.shown.count
        self.regions.enabled = self.fixed.enabled = view.fill == "cut"
        self.slider.enabled = self.threshold.enabled = view.fill == "cut" or view.pointer.tool == "assign"

    def _show_style(self) -> None:
        with quietly(self.outlines):
            self.outlines.value = self.view.outlines

    def _remerge(self, rule: str) -> None:
        view, frame, snapshot = self.view, self.view.frame, self.view.snapshot()

        def remerge(progress: Any) -> Document:
            progress("Merging regions", 0)
            remerged = snapshot.remerged(rule)
            remerged.tree(frame, progress)
            return remerged

        def use(remerged: Document) -> None:
            if view.shows(snapshot):
                view.replace_document(remerged, threshold=None, regions=None, limit=None)

        self._runner.start(remerge, use)

    def _keep(self) -> None:
        view, snapshot = self.view, self.view.snapshot()

        def add(options: dict[str, Any]) -> None:
            if view.shows(snapshot):
                set_visible([view.regions_layer], False)  # two sets of colours would blend
                self._is_hidden_by_keep = True
                view.add_kept(options)

        self._jobs.start(lambda progress: kept_options(snapshot, progress), add)
