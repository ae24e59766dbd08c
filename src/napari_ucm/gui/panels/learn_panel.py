"""Fit a detector to the user's own labels."""

import shutil
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from napari.layers import Labels
from platformdirs import user_data_path

from ...core.arrays import Array, check_shape
from ...core.files import replacing
from ...core.progress import Progress
from ...core.runs import whole
from ...detectors.registry import LEARNED_SUFFIX
from ...editing.result import Foreground
from ...image.axes import Axes
from ..dialogs import choose_existing, choose_file
from ..layers.geometry import level_like
from ..layers.images import path_of
from ..view import View, find_view
from ..work.tasks import Runner
from . import controls as ui
from .setup import InputPanel

HELP = "Label or correct the image, wholly or in part, then fit a detector. Repeat on others to add them."
CORRECTIONS = "My corrections alone"
READINGS: dict[str, dict[str, Any]] = {  # what the labels are, and the arguments of `learn` for that
    "Cells: all, or a few": {},
    "All cells, on background 0": {"ignore": None},
    CORRECTIONS: {"ignore": -1},
    "Strokes: 1 in, 2 edge, 3 out": {"strokes": True},
}


class Example(NamedTuple):
    image: Array  # with its channels last
    labels: Array
    mask: Array | None
    deleted: Array | None


class LearnPanel(ui.Column):
    def __init__(self, viewer: Any, runner: Runner, inputs: InputPanel, run: Callable[[], None]) -> None:
        self._runner, self._inputs, self._run = runner, inputs, run
        self._examples: dict[tuple[object, ...], list[Example]] = {}
        tip = "The right regions for the image above."
        self.truth = ui.LayerChoice(viewer, lambda layer: isinstance(layer, Labels), tip)
        self.reading = ui.choice(
            list(READINGS),
            "Corrections are the objects that you made; what you deleted is background.\n"
            "Strokes are label 1 inside cells, 2 on their boundaries, and 3 on the background.",
        )
        self.learn = ui.button("Learn", HELP, self._learn)
        self.forget = ui.button("Forget", "Start again with no examples.", self._forget)
        self.save = ui.button("Save…", "Save the learned detector, for later or for a batch.", self._save)
        self.load = ui.button("Load…", "Use a detector that was saved before.", self._load)
        self.status, labels = ui.Note(), ui.form({"Learn from": self.truth, "They are": self.reading})
        super().__init__(labels, ui.row(self.learn, self.forget, self.save, self.load), self.status)
        self._forget()

    def take(self, layer: Any) -> None:
        """Labels that the user opens, keeps or paints teach more than a result does."""
        if layer is not None and layer in self.truth.choices and layer.editable:
            self.truth.value = layer

    def move_to(self, view: View) -> None:
        """Another image of a folder, which the labels of the last one do not fit."""
        if self.truth.value not in view.layers:
            self.truth.value = view.regions_layer

    def _learn(self) -> None:
        if self.truth.value is None:
            raise ValueError("Choose a labels layer to learn from.")
        layer, source = self._inputs.source(self._inputs.settings())
        image, settings = source.image, source.settings
        axes = Axes.of(image.shape, settings.axes, settings.slices)
        reading, frames = self.reading.value, axes.frame_layout.frames
        check_shape(truth := level_like(self.truth.value, axes.label_shape), axes.label_shape, "labels layer")
        # Of a result, only the corrected frames are learned from: the others still hold the mistakes.
        view = find_view(self.truth.value)
        is_result = view is not None and (reading == CORRECTIONS or self.truth.value is view.regions_layer)
        corrected = _corrections(view) if view is not None and is_result else {}
        if reading == CORRECTIONS and not corrected:
            raise ValueError(
                "Choose the result's layer to learn from, and correct some of its regions first."
            )
        origin = reading, ref(layer), path_of(layer)  # a folder's images take turns in one layer
        others = (some for other, some in self._examples.items() if other != origin and other[0] == reading)
        earlier = [example for some in others for example in some]

        def examples() -> Iterator[Example]:
            for frame in corrected or frames:
                labels = marks = corrected.get(frame)
                if labels is None or reading != CORRECTIONS or labels.max() <= 0:
                    labels = np.array(axes.of_labels.channels(truth, frame)[0])
                if labels.any():
                    seen = axes.image(image, frame, settings.channel, mask=source.mask)
                    deleted = None if marks is None else marks == 0
                    yield Example(np.moveaxis(seen.channels, 0, -1).copy(), labels, seen.mask, deleted)

        def fit(progress: Progress) -> tuple[str, list[Example], str]:
            from ...api.learning import learn

            if not (added := list(examples())):
                raise ValueError("That labels layer is empty.")
            images, truths, masks, deleted = zip(*added, *earlier, strict=True)
            detector = learn(
                images,
                truths,
                spacing=axes.frame_spacing(settings.spacing),
                axes=axes.space + ("S" if axes.colour and settings.channel is None else "C"),
                progress=progress,
                mask=masks,
                deleted=deleted,
                **READINGS[reading],
            )
            name = f"{time.strftime('%Y-%m-%d %H.%M.%S')}{LEARNED_SUFFIX}"
            detector.save(path := user_data_path("napari-ucm", ensure_exists=True) / name)
            before, after = detector.model.shipped_score, detector.model.score
            return str(path), added, f"Agreement with labels held back: {before:.2f} before, {after:.2f} now."

        def use(result: tuple[str, list[Example], str]) -> None:
            path, self._examples[origin], scores = result
            count = len(earlier) + len(self._examples[origin])
            self.status.say(f"Learned from {count} labelled image(s). {scores} Correct, and learn again.")
            self._inputs.offer_learned(path)
            if self._inputs.image.value is layer:
                self._run()

        self._runner.start(fit, use)

    def _forget(self) -> None:
        self._examples.clear()
        self.status.say("")

    def _save(self) -> None:
        learned = self._inputs.detector.value
        if not learned.endswith(LEARNED_SUFFIX):
            raise ValueError('Learn a detector first, or choose one under "Shows".')
        if path := choose_file(self.native, "Save detector", "detector", {LEARNED_SUFFIX: "Detector"}):
            with replacing(path) as partial:
                shutil.copyfile(learned, partial)
            self._inputs.offer_learned(path)

    def _load(self) -> None:
        if path := choose_existing(self.native, "Load detector", f"Detector (*{LEARNED_SUFFIX})"):
            self._inputs.offer_learned(str(path))


def _corrections(view: View) -> dict[tuple[int, ...], Array]:
    """By corrected frame: the result where the user made or deleted something, and -1 elsewhere."""
    shape, corrected = view.document.space_shape, {}
    for frame in sorted({*view.annotations.objects, *(frame for frame, _ in view.annotations.marks)}):
        if not (runs := Foreground(view.annotations, frame).runs).empty:
            corrected[frame] = np.full(shape, -1, np.int32)
            runs.draw(shape, whole(shape), corrected[frame])
    return corrected
