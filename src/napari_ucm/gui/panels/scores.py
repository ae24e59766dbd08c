"""The Scores tab: a result against ground truth, live."""

from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui.widgets import Label
from napari.layers import Labels, Layer
from napari.utils.notifications import show_info

from ...api.scoring import compare_tracks, lineage_beside
from ...core.arrays import Array
from ...core.files import PathLike
from ...core.progress import Progress
from ...core.runs import Runs
from ...metrics.figures import FALSE, MERGED, MISSED, SPLIT
from ...metrics.measures import MEASURES
from ..dialogs import choose_existing, choose_file
from ..layers.geometry import finest, look_at
from ..layers.images import path_of
from ..layers.live import set_visible
from ..layers.owner import is_users_labels, list_events
from ..tools.tool import pixels_lit
from ..view import View
from ..work.work_file import beside
from . import controls as ui
from .score_displays import ScorePlot, ScoreTable, TruthMenu
from .scoring import COLOURS, LiveScores, object_of_kind, score_table

PLOTS = {
    "Split against merge VI": ("vi_split", "vi_merge"),
    "Precision and recall": ("boundary_recall", "boundary_precision"),
    **{f"{measure.title} by threshold": (name,) for name, measure in MEASURES.items()},
}
BEST_OF_PAIR = {("vi_split", "vi_merge"): "vi", ("boundary_recall", "boundary_precision"): "boundary_f"}
ZERO_LOOKS = {
    "membranes": "looks like membranes",
    "unlabelled": "unlabelled or background",
    "region": "looks like a region",
}
OBJECTS = {
    "matched": "Objects with an IoU of at least 0.5 with one of the truth. Click to go to the next.",
    "false": "Objects of the result that match none of the truth. Click to go to the next.",
    "missed": "Objects of the truth that none matches. Click to go to the next.",
}
LEGENDS = {
    "regions": {SPLIT: "split off", MERGED: "merged in", SPLIT + MERGED: "both"},
    "boundaries": {MISSED: "missed", FALSE: "false"},
}


class ScorePanel(ui.Panel):
    """Scores a labels layer against ground truth. `model.values` holds what the table shows."""

    needs_view = False

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self._visited: dict[
            tuple[str, Any], int
        ] = {}  # the last object's number, by its kind and their count
        self._view = self._image = None
        self.model = LiveScores(viewer, lambda: self.native.isVisible() or bool(self.model.pictured))
        self._image_of: WeakKeyDictionary[Layer, Path | None] = WeakKeyDictionary()
        self._chosen: tuple[Any, ...] = ()
        self.truth = TruthMenu(viewer, lambda layer: layer is (self._view and self._view.image_layer))
        self.result = ui.LayerChoice(viewer, is_users_labels, "What to score.", self._choose, "The result")
        self.ignore_zero = ui.check(
            "Ignore 0",
            "Leave out the pixels where the truth is 0: right for membranes and unlabelled areas.\n"
            "Untick it if 0 is background or an ordinary region.",
            self._ignore_zero,
        )
        self.table, self.plot = ScoreTable(self._plot_measure), ScorePlot()
        self.objects = {kind: ui.button(kind, OBJECTS[kind], partial(self.go_to, kind)) for kind in OBJECTS}
        self.plotted = ui.choice(list(PLOTS.items()), "What to plot.", self._plot, value=("vi",))
        self.best = ui.button(
            "Go to best", "Move the slider to the best level, if the cut fills the result.", self.go_to_best
        )
        self.errors = ui.choice(
            [("No error layer", ""), ("Region errors", "regions"), ("Boundary errors", "boundaries")],
            "A layer that shows wrongly split and merged regions, or missed and false boundaries.",
            self._picture_errors,
        )
        self.save = ui.button("Export CSV…", "Save these scores, and those of up to 99 levels.", self._save)
        self.note, self._legend, self.tracks = ui.Note(), Label(visible=False), TrackScoreRow(self.truth)
        super().__init__(
            ui.row("Truth", self.truth, "Result", self.result),
            self.ignore_zero,
            self.note,
            self.tracks,
            self.table,
            ui.row(*self.objects.values()),
            ui.row(self.plotted, self.best),
            self.plot,
            ui.row(self.errors, self.save),
            self._legend,
        )
        self.truth.ticked.connect(self._choose)
        self.plot.picked.connect(self._move_slider)
        self.lasting.on(self._show, self.model.changed)
        self.lasting.on(self._list_changed, *list_events(viewer))
        self.lasting.on(self._show_state, *(runner.changed for runner in (*self.model.runners, self.runner)))
        self._choose()

    @property
    def busy(self) -> bool:
        return self.model.busy or self.runner.busy

    def set_view(self, view: View | None) -> None:
        """Score this view's regions from now on."""
        if view is not self._view:
            super().set_view(view)
            self.tracks.set_view(view)
            self._choose()

    def set_image(self, image: Any) -> None:
        """In a folder, each truth stays with the path of the image that it was last used for."""
        if self._image not in (None, image):
            self._image_of.update(dict.fromkeys(self.truth.chosen, self._image))
            self.truth.choose([layer for layer, of in self._image_of.items() if of == image])
        self._image = image
        self._choose()

    def appeared(self) -> None:
        self.model.reload()

    def let_go(self) -> None:
        super().let_go()
        self.model.choose([], None, None)

    def go_to_best(self) -> None:
        """Move the slider to the level that is best in the plotted measure."""
        if self.model.loaded and (levels := self.model.loaded.levels) is not None:
            measure = self._best_measure

            def found(threshold: float) -> None:
                if self.model.loaded and self.model.loaded.levels is levels:
                    self._move_slider(threshold)

            self.runner.start(lambda progress: levels.best(measure, progress).threshold, found)

    def go_to(self, kind: str) -> None:
        """Centre the canvas on the next "matched", "false" or "missed" object, and light it up."""
        model, loaded, scores = self.model, self.model.loaded, self.model.scores
        turn = self._visited_of(kind) % int(model.values.get(kind) or 1)

        def show(pixels: Array) -> None:
            if scores is model.scores and (subject := model.subject):
                layout, middle = subject.axes.frame_layout, pixels[:, pixels.shape[1] // 2]
                look_at(self.viewer, subject.layer, layout, pixels.min(axis=1), pixels.max(axis=1), middle)
                if (view := model.view) is not None:
                    lit = _framed(pixels, layout.space_shape, view.overlay.thickness)
                    view.overlay.highlight(pixels_lit(view, lit))

        if loaded is not None and scores is not None:
            self._visited = {(kind, model.values.get(kind)): turn + 1}
            self.runner.start(lambda _: object_of_kind(kind, turn, loaded, scores), show)
            self._show()

    def _visited_of(self, kind: str) -> int:
        """Which of these objects the canvas was last sent to, from 1; or 0 for none."""
        return self._visited.get((kind, self.model.values.get(kind)), 0)

    def export(self, path: PathLike) -> None:
        """Write the current scores and those of the levels as CSV, in the background."""
        from ...io.write.tables import write_csv

        model, loaded, scores = self.model, self.model.loaded, self.model.scores
        if loaded is None or scores is None or model.subject is None:
            raise ValueError("There are no scores yet. Choose a truth and a result first.")
        about = {"result": model.subject.layer.name, "truth": "; ".join(layer.name for layer in model.truths)}
        about |= {"frame": " ".join(map(str, model.frame))} if model.frame else {}

        def write(progress: Progress) -> None:
            write_csv(path, score_table(loaded, scores, about, progress))

        self.runner.start(write, lambda _: show_info("The scores are saved."))

    def _list_changed(self, event: Any) -> None:
        if event.type == "removed" and event.value is self.model.errors.layer:
            self.errors.value = ""
        self._choose()

    def _choose(self) -> None:
        """Unless the user has chosen other labels, the result is the view's, or else the top labels layer."""
        self.truth.update(lambda layer: self._image_of.get(layer, self._image) == self._image)
        self.tracks.score()
        truths, layers, view = self.truth.chosen, self.viewer.layers, self._view
        wanted = self.result.value, view and view.regions_layer, *filter(is_users_labels, reversed(layers))
        result = next((one for one in wanted if one and one in layers and one not in truths), None)
        if (truths, result, view) != self._chosen:
            self._chosen = list(truths), result, view
            if result is not None:  # an image layer is opaque, and would hide the result
                set_visible([layer for layer in truths if not isinstance(layer, Labels)], False)
            self.model.choose(truths, result, view)
        self._show()

    def _ignore_zero(self, is_ignored: bool) -> None:
        self.model.ignores_zero = is_ignored
        self.model.restart()

    def _plot_measure(self, name: str) -> None:
        if name in MEASURES:
            self.plotted.value = (name,)

    def _plot(self, measures: tuple[str, ...]) -> None:
        self.model.plotted = measures
        self.model.finish()

    @property
    def _best_measure(self) -> str:
        return BEST_OF_PAIR.get(self.plotted.value, self.plotted.value[0])

    def _move_slider(self, threshold: float) -> None:
        if self.model.view is not None and self.model.view.is_ready:
            self.model.view.threshold = threshold

    def _picture_errors(self, kind: str) -> None:
        keys = (f'<font color="{COLOURS[at]}">■</font> {name}' for at, name in LEGENDS.get(kind, {}).items())
        self._legend.value, self._legend.visible = " &nbsp; ".join(keys), bool(kind)
        self.model.pictured = kind
        if kind:
            self.model.errors.blank()
        else:
            self.model.errors.remove()
        if self.model.scores is None:
            self.model.reload()
        else:
            self.model.finish()

    def _save(self) -> None:
        if path := choose_file(self.native, "Export scores", "scores", {".csv": "Table"}):
            self.export(path)

    def _show(self) -> None:
        model, loaded, view = self.model, self.model.loaded, self.model.view
        self.table.show_values(model.values, model.scores is not None and not (loaded and loaded.is_large))
        self.plot.show_curve(model.plotted, model.curve)
        self.plot.mark(view.threshold if view is not None and view.is_ready else None, model.values)
        for kind, control in self.objects.items():
            which = f"{self._visited_of(kind)} of " if self._visited_of(kind) else ""
            control.text = f"{which}{model.values.get(kind, '–')} {kind}"
            control.enabled = bool(model.values.get(kind))
        has_zero = loaded is not None and loaded.zero != "absent"
        self.ignore_zero.visible = has_zero or model.ignores_zero is not None
        if loaded is not None and has_zero and model.scores is not None:
            self.ignore_zero.text = f"Ignore 0 ({ZERO_LOOKS[loaded.zero]})"
            ui.put(self.ignore_zero, loaded.truth.ignore is not None)
        self._show_state()

    def _show_state(self) -> None:
        model, free = self.model, not self.runner.busy
        working = (each for each in (self.runner, *model.runners) if each.busy and each.step)
        step = next((f"{each.step}… {each.share:.0%}" for each in working), "")
        self.save.enabled = free and model.scores is not None
        has_best = model.curve is not None and bool(MEASURES[self._best_measure].better)
        self.best.enabled = free and has_best and model.view is not None and model.view.fill == "cut"
        idle = "Plots need a hierarchy of this image." if model.view is None else ""
        self.plot.message.setText((step if model.curve is None or not free else "") or idle)
        if not self.truth.chosen:
            self.note.say("Choose the ground truth: a layer of labels that you opened or painted.")
        elif model.subject is None:
            self.note.say("Build a hierarchy, or add another labels layer, to have a result to score.")
        else:
            self.note.say(model.problem)


def _framed(pixels: Array, shape: tuple[int, ...], thickness: int) -> Runs:
    """An object's (axes, n) pixels with a frame around them, by which even a speck is found."""
    low, high, margin = pixels.min(axis=1), pixels.max(axis=1) + 1, 4 + 8 * thickness
    low[-2:], high[-2:] = np.maximum(low[-2:] - margin, 0), np.minimum(high[-2:] + margin, shape[-2:])
    lit = np.ones(high - low, np.uint8)
    lit[..., thickness:-thickness, thickness:-thickness] = 0
    lit[tuple(pixels - low[:, None])] = 1
    return Runs.of_box(lit, low, shape)


class TrackScoreRow(ui.Panel):
    """It shows while there are tracks and a truth of the movie's shape."""

    def __init__(self, truth: TruthMenu) -> None:
        self._truth, self.text = truth, ui.Note()
        self.lineage: Path | None = None
        choose = ui.button("Lineage…", "Rows of id, first frame, last frame and parent.", self._choose)
        super().__init__(ui.row(self.text, choose))

    def bind(self, view: View) -> None:
        self.lineage = None
        self.follow(self.score, view.tracking.changed)

    def score(self) -> None:
        view, chosen, tracks = self._view, self._truth.chosen, self._view and self._view.tracking.tracks
        fits = view and tracks and chosen and finest(chosen[0]).shape == view.document.shape
        self.visible = bool(fits)
        self.runner.cancel()
        if fits:
            truth, path = finest(chosen[0]), path_of(chosen[0])
            lineage = self.lineage or (lineage_beside(path.parent) if path else None)
            work = partial(compare_tracks, tracks, truth, lineage)
            self.runner.start(work, partial(self._show, lineage), lambda error: self.text.say(str(error)))

    def _show(self, lineage: Path | None, scores: Any) -> None:
        divisions = f"division F1 {scores.division_f1:.2f}" if lineage else "no lineage"
        self.text.say(f"TRA {scores.tra:.3f}, LNK {scores.lnk:.3f}, {divisions}")

    def _choose(self) -> None:
        near = Path(self.lineage or path_of(self._truth.chosen[0]) or beside(self.view)).parent
        chosen = choose_existing(self.native, "The true lineage", "Lineages (*.txt)", str(near))
        self.lineage = chosen or self.lineage
        self.score()
