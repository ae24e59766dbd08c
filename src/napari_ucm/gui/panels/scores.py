"""The Scores tab: a result against ground truth, live."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from magicgui.widgets import CheckBox, Label
from napari.layers import Labels, Layer
from napari.utils.notifications import show_info
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, QObject

from ...core.arrays import Array
from ...core.files import PathLike
from ...core.progress import Progress
from ...core.runs import Runs
from ...metrics.measures import MEASURES
from ..layers.geometry import TRUTH_OF, look_at, unwrapped
from ..layers.live import set_visible
from ..layers.owner import Connections, may_hold_labels
from ..tools.tool import pixels_lit
from ..view import View, find_view
from ..work.tasks import Runner
from ..work.unsaved import choose_file
from .controls import Column, button, choice, note, row, when_destroyed
from .score_displays import ErrorLayer, ScorePlot, ScoreTable, TruthMenu, legend
from .scoring import LiveScores, object_of_kind, score_table
from .track import TrackScoreRow

PLOTS = {
    "Split against merge VI": ("vi_split", "vi_merge"),
    "Precision and recall": ("boundary_recall", "boundary_precision"),
    **{f"{measure.title} by threshold": (name,) for name, measure in MEASURES.items()},
}
BEST_OF_PAIR = {"vi_split": "vi", "boundary_recall": "boundary_f"}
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
TRUTH_NAME = re.compile(r"truth|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


class ScorePanel(Column):
    """Scores a labels layer against ground truth. `model.values` holds what the table shows."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer, self.model = unwrapped(viewer), LiveScores(unwrapped(viewer))
        self._view: View | None = None
        self._errors, self._runner = ErrorLayer(self.model), Runner()
        self._user_chose_truth = self._is_closed = False
        self._step, self._turns = "", Counter[str]()
        self._image: Path | None = None
        self._truth_of: WeakKeyDictionary[Layer, Path | None] = WeakKeyDictionary()
        self._chosen: tuple[Any, ...] = ()
        self._build()

        self.truth.ticked.connect(self._truth_ticked)
        self.result.changed.connect(self._choose)
        self.ignore_zero.changed.connect(self.model.set_ignore_zero)
        self.table.clicked.connect(self._plot_measure)
        self.plotted.changed.connect(self.model.set_plotted)
        self.plot.picked.connect(self._move_slider)
        self.errors.changed.connect(self._picture_errors)
        for runner in (*self.model.runners, self._runner):
            runner.progressed.connect(self._show_progress)
            runner.busy_changed.connect(self._show_idle)
        events = self.viewer.layers.events
        self._links = Connections(
            (self.model.changed, self._show),
            (self.model.curve_changed, self._show_curve),
            (events.inserted, self._layer_added),
            (events.removed, self._layer_removed),
            (events.renamed, self._layer_renamed),
            (self.viewer.events.theme, self._follow_theme),
        )
        self._watcher = _Visibility(self)
        when_destroyed(self, self.close)
        self._follow_theme()
        self._show_curve()
        self._layers_changed()

    def _build(self) -> None:
        self.truth, self.table, self.plot = TruthMenu(), ScoreTable(), ScorePlot()
        self.result = choice(self._result_choices, "The labels layer to score.")
        self.ignore_zero = CheckBox(
            text="Ignore 0",
            tooltip="Leave out the pixels where the truth is 0: right for membranes and unlabelled areas.\n"
            "Untick it if 0 is background or an ordinary region.",
        )
        self.plotted = choice(list(PLOTS.items()), "What to plot.", value=("vi",))
        self.best = button("Go to best", "", self.go_to_best)
        self.errors = choice(
            [("No error layer", ""), ("Region errors", "regions"), ("Boundary errors", "boundaries")],
            "A layer that shows wrongly split and merged regions, or missed and false boundaries.",
        )
        self.export_button = button(
            "Export CSV…", "Save these scores, and those of up to 99 levels.", self._ask_export
        )
        self.objects = {
            kind: button(kind, tip, partial(self.go_to_next, kind)) for kind, tip in OBJECTS.items()
        }
        self.tracks = TrackScoreRow(self.truth)
        self.note, self._legend = note(), Label(name="legend")
        self.plot.setToolTip("Orange is the current result. Click or drag to move the slider there.")
        self.extend(
            [
                row(Label(value="Truth"), self.truth, Label(value="Result"), self.result),
                self.ignore_zero,
                self.note,
                self.table,
                row(*self.objects.values()),
                row(self.plotted, self.best),
                row(self.errors, self.export_button),
                self._legend,
                self.tracks,
            ]
        )
        for place in (1, 3):
            self[0].native.layout().setStretch(place, 1)
        self._legend.visible = False
        self.native.layout().insertWidget(6, self.plot, 1)

    @property
    def busy(self) -> bool:
        return self.model.busy or self._runner.busy

    def set_view(self, view: View | None) -> None:
        """Score this view's regions from now on."""
        if view is not self._view and not self._is_closed:
            self._view = view
            self.tracks.set_view(view)
            self._layers_changed(prefer=None if view is None else view.regions_layer)

    def set_image(self, image: Path) -> None:
        """In a folder, each truth stays with the image that it was last used for."""
        if self._image not in (None, image):
            self._truth_of.update(dict.fromkeys(self.truth.chosen, self._image))
            self.truth.offer(
                self._truth_choices(), [layer for layer, of in self._truth_of.items() if of == image]
            )
            self._user_chose_truth = bool(self.truth.chosen)
        self._image = image
        self._layers_changed()

    def go_to_best(self) -> None:
        """Move the slider to the level that is best in the plotted measure."""
        levels = None if self.model.loaded is None else self.model.loaded.levels
        if levels is not None:
            measure = self._best_measure()

            def found(threshold: float) -> None:
                if self.model.loaded is not None and self.model.loaded.levels is levels:
                    self._move_slider(threshold)

            self._runner.start(lambda progress: levels.best(measure, progress).threshold, found)

    def go_to_next(self, kind: str) -> None:
        """Centre the canvas on the next "matched", "false" or "missed" object, and light it up."""
        model, loaded, scores, turn = self.model, self.model.loaded, self.model.scores, self._turns[kind]

        def show(pixels: Array) -> None:
            layout, middle = model.scored.axes.frame_layout, pixels[:, pixels.shape[1] // 2]
            look_at(self.viewer, model.result, layout, pixels.min(axis=1), pixels.max(axis=1), middle)
            if (view := model.view) is not None:
                flat = np.ravel_multi_index(tuple(pixels), layout.space_shape)
                view.pointer.highlight(pixels_lit(view, Runs.of_pixels(flat, 1)))

        if loaded is not None and scores is not None:
            self._turns[kind] += 1
            self._runner.start(
                lambda _: object_of_kind(kind, turn, loaded, scores),
                lambda pixels: show(pixels) if scores is model.scores else None,
            )

    def export(self, path: PathLike) -> None:
        """Write the current scores and those of the levels as CSV, in the background."""
        model, loaded, scores = self.model, self.model.loaded, self.model.scores
        if loaded is None or scores is None or model.result is None:
            raise ValueError("There are no scores yet. Choose a truth and a result first.")
        about = {"result": model.result.name, "truth": "; ".join(layer.name for layer in model.truths)}
        about |= {"frame": " ".join(map(str, model.frame))} if model.frame else {}

        def write(progress: Progress) -> None:
            from ...io.write.tables import write_csv

            write_csv(path, score_table(loaded, scores, about, progress))

        self._runner.start(write, lambda _: show_info("The scores are saved."))
        self._show_idle()

    def close(self) -> None:
        """Stop following the viewer. It touches no widget, since those may be gone already."""
        self._is_closed, self._view = True, None
        self._links.clear()
        self._runner.cancel()
        self.model.close()

    def _truth_choices(self) -> list[Layer]:
        own = self._errors.layer, self._view and self._view.image_layer
        return [layer for layer in self.viewer.layers if may_hold_labels(layer) and layer not in own]

    def _result_choices(self, _: Any) -> list[tuple[str, Labels]]:
        def is_aid(layer: Labels) -> bool:
            view = find_view(layer)
            return layer is self._errors.layer or (
                view is not None and layer not in (view.regions_layer, view.image_layer)
            )

        layers = (layer for layer in reversed(self.viewer.layers) if isinstance(layer, Labels))
        return [(layer.name, layer) for layer in layers if not is_aid(layer)]

    def _layer_added(self, event: Any) -> None:
        self._layers_changed(
            prefer=event.value if self._view and event.value is self._view.regions_layer else None
        )

    def _layer_removed(self, event: Any) -> None:
        if event.value is self._errors.layer:
            self.errors.value = ""
        self._layers_changed()

    def _layer_renamed(self) -> None:
        self.truth.offer(self._truth_choices(), self.truth.chosen)
        self._layers_changed()

    def _layers_changed(self, prefer: Labels | None = None) -> None:
        """Until the user ticks others, the truth is the top layer named so, with its image's people."""
        offered, chosen = self._truth_choices(), self.truth.chosen
        self._user_chose_truth &= any(layer in offered for layer in chosen)
        named = [layer for layer in offered if TRUTH_OF in layer.metadata or TRUTH_NAME.search(layer.name)]
        named = [layer for layer in named if self._truth_of.get(layer, self._image) == self._image]
        if named and not self._user_chose_truth:
            image = named[-1].metadata.get(TRUTH_OF)
            chosen = (
                [layer for layer in named if layer.metadata.get(TRUTH_OF) == image] if image else named[-1:]
            )
        self.truth.offer(offered, chosen)
        with self.result.changed.blocked():
            self.result.reset_choices()
            choices = self.result.choices
            candidates = [prefer, self.model.result, self._view and self._view.regions_layer, *choices]
            usable = [layer for layer in candidates if layer in choices and layer not in self.truth.chosen]
            if usable:
                self.result.value = usable[0]
        self._choose()

    def _truth_ticked(self) -> None:
        self._user_chose_truth = True
        self._layers_changed()

    def _choose(self) -> None:
        self.tracks.score()
        truths, result = self.truth.chosen, self.result.value
        result = None if truths == [result] else result
        if (truths, result, self._view) != self._chosen:
            self._chosen = list(truths), result, self._view
            if result is not None:  # an image layer is opaque, and would hide the result
                set_visible([layer for layer in truths if not isinstance(layer, Labels)], False)
            self.model.choose([layer for layer in truths if layer is not result], result, self._view)
        self._show()

    def _plot_measure(self, name: str) -> None:
        if name in MEASURES:
            self.plotted.value = (name,)

    def _best_measure(self) -> str:
        measures = self.model.plotted
        return measures[0] if len(measures) == 1 else BEST_OF_PAIR[measures[0]]

    def _move_slider(self, threshold: float) -> None:
        if self.model.view is not None and self.model.view.is_ready:
            self.model.view.threshold = threshold

    def _picture_errors(self, kind: str) -> None:
        self._legend.value, self._legend.visible = legend(kind) if kind else "", bool(kind)
        self.model.set_pictured(kind or None)

    def _ask_export(self) -> None:
        if path := choose_file(self.native, "Export scores", "scores", {".csv": "Table"}):
            self.export(path)

    def _follow_theme(self) -> None:
        self.plot.set_text_colour(get_theme(self.viewer.theme).text.as_hex())

    def _show(self) -> None:
        model, loaded, view = self.model, self.model.loaded, self.model.view
        self.table.show_values(
            model.values, pending=model.scores is not None and not (loaded and loaded.is_large)
        )
        self.plot.mark(view.threshold if view is not None and view.is_ready else None, model.values)
        for kind, control in self.objects.items():
            control.text = f"{model.values.get(kind, '–')} {kind}"
            control.enabled = bool(model.values.get(kind))
        has_zero = loaded is not None and loaded.zero != "absent"
        self.ignore_zero.visible = has_zero or model.ignore_zero is not None
        if loaded is not None and has_zero and model.scores is not None:
            self.ignore_zero.text = f"Ignore 0 ({ZERO_LOOKS[loaded.zero]})"
            with self.ignore_zero.changed.blocked():
                self.ignore_zero.value = loaded.truth.ignore is not None
        self._show_idle()

    def _show_curve(self) -> None:
        self.plot.show_curve(self.model.plotted, self.model.curve)
        title = MEASURES[self._best_measure()].title
        self.best.tooltip = f"Move the slider to the level with the best {title}."
        self._show()

    def _show_progress(self, step: str, done: float) -> None:
        self._step = f"{step}… {done:.0%}"
        self._show_idle()

    def _show_idle(self) -> None:
        if self._is_closed:
            return
        model, free = self.model, not self._runner.busy
        self._step = self._step if self.busy else ""
        self.export_button.enabled = free and model.scores is not None
        self.best.enabled = free and model.curve is not None and bool(MEASURES[self._best_measure()].better)
        idle = "Plots need a hierarchy of this image." if model.view is None else ""
        self.plot.say((self._step if model.curve is None or not free else "") or idle)
        self.note.value = self._note()
        self.note.visible = bool(self.note.value)

    def _note(self) -> str:
        model = self.model
        if not self.truth.chosen:
            return "Choose the ground truth: a layer of labels that you opened or painted."
        if model.result is None:
            return "Build a hierarchy, or add another labels layer, to have a result to score."
        return model.problem


class _Visibility(QObject):
    """Pauses the scores while their tab is hidden in an open window, unless the error layer needs them."""

    def __init__(self, panel: ScorePanel) -> None:
        super().__init__(panel.native)
        self._model = panel.model
        panel.native.installEventFilter(self)

    def eventFilter(self, widget: Any, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide):
            self._model.set_paused(event.type() == QEvent.Type.Hide and self._model.pictured is None)
        return False
