"""The steps of the method, and the slider through the hierarchy."""

import math
from typing import Any

import numpy as np
from magicgui.widgets import Slider

from ...editing.document import Document
from ...hierarchy.best import Best, best_table
from ...hierarchy.merging.rules import RULES
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from ..layers.live import set_visible
from ..layers.results import kept_options
from ..view import View
from ..work.tasks import JobGroup, Runner
from . import controls as ui

STEPS = {
    "contours": ("Contours", "1. How strongly each pixel looks like a boundary."),
    "OWT": ("OWT", "2. The watershed closes the contours. Each piece gets the mean strength along it."),
    "UCM": ("UCM", "3. Each boundary at the level where its regions merge. Those below the level fade."),
    "regions": ("Regions", "4. The result at the level."),
}
BEST = {"One level for all": None, "Most stable regions": "stable", "Regions of about this size": "size"}
FILLS = [("Filled by the cut", "cut"), ("Filled by the seeds", "seeds"), ("Objects only", "nothing")]
MOST_TRIALS = 24  # of cuts, to find one that gives a count with the objects and the filters
TRAVEL = 1000
EASE = 3  # keeps the last few merges from taking a tenth of the travel each


def _share(tree: Tree, regions: int) -> float:
    """Each stretch of the slider divides the number of regions by the same factor."""
    span = math.log1p(len(tree.heights) / EASE)
    return 1 - math.log1p((regions - tree.dendrogram.n_parts) / EASE) / span if span else 1


def _regions_at(tree: Tree, share: float) -> int:
    span = math.log1p(len(tree.heights) / EASE)
    return tree.dendrogram.n_parts + round(EASE * math.expm1((1 - share) * span))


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


class LevelPanel(ui.Panel):
    """`builder` is the runner whose job a new build replaces."""

    def __init__(self, builder: Runner, jobs: JobGroup) -> None:
        self._builder, self._jobs, self._own_rules = builder, jobs, dict[str, None]()
        self._is_sliding = self._is_hidden_by_keep = False
        self.steps = ui.Toggles(STEPS, self.setter("maps.step"))
        self.slider = Slider(max=TRAVEL, readout=False, tooltip="Left for many regions, right for a few.")
        self.slider.changed.connect(self._slid)
        tip = "Regions that merge at or below this height are joined."
        self.threshold = ui.number(tip, self.setter("threshold"), max=1e30, step=0.001)
        self.regions = ui.number("The number of regions in the result.", self._count_typed)
        self.regions.native.setButtonSymbols(self.regions.native.ButtonSymbols.NoButtons)
        self.pixels = ui.number("In pixels.", self._use_best, min=1)
        for box, width in ((self.threshold, 100), (self.regions, 64), (self.pixels, 100)):
            style = f"min-width: {width}px; max-width: {width}px; padding: 1px;"
            box.native.setStyleSheet(f"QAbstractSpinBox {{ {style} }}")
        self.fill = ui.choice(FILLS, "What the result is, around your objects.", self.setter("fill"))
        tip = "The order of merging. The watershed is kept."
        self.rule = ui.choice(lambda _: list(self._own_rules | RULES), tip, self._remerge)
        self.best = ui.choice(
            list(BEST.items()),
            "Most stable: the regions that last over the widest range of levels.\n"
            "About this size: it starts at the size of the selected region, or of a typical one.",
            self._best_chosen,
        )
        self.outlines = ui.check("Outlines", "Show the regions as outlines.", self.setter("outlines"))
        tip = "In other frames, a folder or a batch. Otherwise the level carries over."
        self.fixed = ui.check("Same count in every image", tip, self._count_typed)
        self.keep = ui.button("Keep as a layer", "Add the result as an ordinary labels layer.", self._keep)
        level, best = ui.row(self.threshold, "Merge", self.rule), ui.row(self.best, self.pixels)
        more = ui.form({"Level": level, "Choose": best}), ui.row(self.fixed, self.keep)
        self.more = ui.Fold("Level", *more, beside=[self.fill, self.outlines])
        super().__init__(self.steps.row, ui.row(self.slider, self.regions, "regions"), self.more)

    def bind(self, view: View) -> None:
        self._own_rules.clear()
        self.follow(self._show_style, view.maps.step_changed, view.regions_layer.events.contour)
        self.follow(self._follow_regions, view.regions_layer.events.visible)
        self.follow(self._show_tree, view.tree_changed)
        self.follow(self._show_level, view.level_changed)
        self.follow(self._show_result, view.result_changed, view.pointer.tool_changed)

    def _show_style(self) -> None:
        self.steps.show(self.view.maps.step)
        ui.put(self.outlines, self.view.outlines)

    def _follow_regions(self) -> None:
        """A tool or a new build has brought the regions back."""
        maps = self.view.maps
        if self.view.regions_layer.visible and maps.step == "contours":
            maps.step = "regions"
        elif self.view.regions_layer.visible:
            self.steps.show("regions")

    def _slid(self, position: int) -> None:
        view = self.view
        if view.is_ready:
            if self._is_hidden_by_keep:
                set_visible([view.regions_layer], True)
            tree, self._is_sliding, self._is_hidden_by_keep = view.document.tree(view.frame), True, False
            try:
                self._cut_into(_regions_at(tree, position / TRAVEL), exactly=False)
            finally:
                self._is_sliding = False

    def _count_typed(self) -> None:
        if self.view.is_ready:
            self._cut_into(_cut_for(self.view.snapshot(), self.view.frame, self.regions.value), exactly=True)

    def _best_chosen(self, rule: str | None) -> None:
        view = self.view
        if rule == "size" and view.is_ready:
            ids, sizes = view.result.labelling.sizes(view.result.tree)
            sizes = sizes[ids == view.selected] if view.selected else sizes
            typical = np.exp(np.average(np.log(sizes), weights=sizes)) if len(sizes) else 1  # not of specks
            ui.put(self.pixels, int(typical + 0.5))
        self._use_best()

    def _use_best(self) -> None:
        view, rule = self.view, self.best.value
        if view.is_ready:  # the first may have to compile
            best, tree = rule and Best(rule, self.pixels.value if rule == "size" else None), view.result.tree
            self.runner.start(lambda _: best and best_table(tree, best), lambda _: view.set_level(best=best))

    def _cut_into(self, regions: int, exactly: bool) -> None:
        """Among equal heights, no level gives some counts."""
        view, tree = self.view, self.view.document.tree(self.view.frame)
        threshold = tree.threshold_for(regions)
        if self.fixed.value or (exactly and tree.count(threshold) != regions):
            view.set_level(regions=regions, fixed=self.fixed.value)
        else:
            view.threshold = threshold

    def _show_tree(self) -> None:
        view = self.view
        if view.is_ready:
            tree, self._own_rules[view.rule] = view.document.tree(view.frame), None
            ui.refill(self.rule, view.rule)
            with self.threshold.changed.blocked():
                magnitude = math.floor(math.log10(tree.suggested or tree.heights.max(initial=0) or 1))
                self.threshold.step = 10.0 ** (magnitude - 1)
                self.threshold.native.setDecimals(max(0, 3 - magnitude))

    def _show_level(self) -> None:
        view, work, best = self.view, self.view.annotations, self.view.annotations.best
        ui.put(self.best, None if best is None or best.rule == "nodes" else best.rule)
        self.pixels.visible = self.best.value == "size"
        if best is not None and best.size:
            ui.put(self.pixels, min(max(round(best.size), 1), self.pixels.max))
        if view.is_ready:
            tree = view.document.tree(view.frame)
            with self.threshold.changed.blocked():
                self.threshold.native.setValue(view.threshold)
            ui.put(self.fixed, view.count_is_fixed and work.regions is not None)
            if not self._is_sliding:  # among equal heights, the handle would jump from under the mouse
                ui.put(self.slider, round(TRAVEL * _share(tree, tree.count(work.threshold, work.regions))))

    def _show_result(self) -> None:
        view = self.view
        ui.put(self.fill, view.fill)
        if view.shown is not None:
            ui.put(self.regions, view.shown.count)
        self.regions.enabled = self.fixed.enabled = view.fill == "cut"
        self.slider.enabled = self.threshold.enabled = view.fill == "cut" or view.pointer.tool == "assign"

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

        self._builder.start(remerge, use)

    def _keep(self) -> None:
        view, snapshot = self.view, self.view.snapshot()

        def add(options: dict[str, Any]) -> None:
            if view.shows(snapshot):
                set_visible([view.regions_layer], False)  # two sets of colours would blend
                self._is_hidden_by_keep = True
                view.add_kept(options)

        self._jobs.start(lambda progress: kept_options(snapshot, progress), add)
