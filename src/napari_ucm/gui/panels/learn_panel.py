"""Fit a detector to the user's own labels."""

import shutil
import time
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np
from magicgui.widgets import CheckBox, Container
from napari.layers import Labels
from platformdirs import user_data_path
from qtpy.QtWidgets import QFileDialog

from ...core.arrays import check_shape
from ...core.atomic import replacing
from ...core.progress import Progress
from ...detectors.registry import LEARNED_SUFFIX
from ...image.axes import Axes
from ..layers.image_layers import path_of
from ..layers.layer_data import level_like
from ..view import View
from ..work.tasks import Runner
from ..work.unsaved import choose_file
from .controls import LayerChoice, button, form, note, row
from .input_panel import InputPanel

HELP = "Label or correct the image above, wholly or in part, then learn. Repeat on other images to add them."


class LearnPanel(Container):
    def __init__(self, viewer: Any, runner: Runner, inputs: InputPanel, run: Callable[[], None]) -> None:
        self._runner, self._inputs, self._run = runner, inputs, run
        self._examples: dict[object, list[tuple[Any, Any]]] = {}
        self.truth = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Labels),
            label="Labels",
            tooltip="The right regions for the image above.",
        )
        self.background = CheckBox(
            text="0 is background",
            tooltip="For objects such as nuclei. Otherwise 0 is unlabelled, or the wall between two labels.",
        )
        self.learn = button(
            "Learn from labels",
            "Fit a detector to all examples so far, and segment the image with it.",
            self._learn,
        )
        self.forget = button("Forget", "Start again with no examples.", self._forget)
        self.save = button("Save detector…", "For later, or for a batch.", self._save)
        self.load = button("Load detector…", "Use a detector that was saved before.", self._load)
        self.status = note(HELP)
        super().__init__(
            widgets=[
                form(self.truth, self.background),
                row(self.learn, self.forget),
                self.status,
                row(self.save, self.load),
            ],
            labels=False,
        )
        self.margins = (0, 0, 0, 0)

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
        check_shape(truth := level_like(self.truth.value, axes.label_shape), axes.label_shape, "labels layer")
        ignore = None if self.background.value else 0
        origin = ref(layer), path_of(layer)  # a folder's images take turns in one layer
        earlier = [pair for other, pairs in self._examples.items() if other != origin for pair in pairs]

        def fit(progress: Progress) -> tuple[str, list[tuple[Any, Any]]]:
            from ...api.learning import learn

            frames = axes.frame_layout.frames
            labelled = ((frame, np.array(axes.of_labels.channels(truth, frame)[0])) for frame in frames)
            pairs = [
                (np.moveaxis(np.array(axes.channels(image, frame, settings.channel)), 0, -1), labels)
                for frame, labels in labelled
                if labels.any()
            ]
            if not pairs:
                raise ValueError("That labels layer is empty.")
            images, truths = zip(*earlier, *pairs, strict=True)
            letters = axes.space + ("S" if axes.colour and settings.channel is None else "C")
            detector = learn(
                list(images),
                list(truths),
                ignore,
                spacing=axes.frame_spacing(settings.spacing),
                axes=letters,
                progress=progress,
            )
            path = (
                user_data_path("napari-ucm", ensure_exists=True)
                / f"{time.strftime('%Y-%m-%d %H.%M.%S')}{LEARNED_SUFFIX}"
            )
            detector.save(path)
            return str(path), pairs

        def use(result: tuple[str, list[tuple[Any, Any]]]) -> None:
            path, pairs = result
            self._examples[origin] = pairs
            self.status.value = f"Learned from {len(earlier) + len(pairs)} labelled image(s). {HELP}"
            self._inputs.offer_learned(path)
            if self._inputs.image.value is layer:
                self._run()

        self._runner.start(fit, use)

    def _forget(self) -> None:
        self._examples.clear()
        self.status.value = HELP

    def _save(self) -> None:
        learned = self._inputs.detector.value
        if not learned.endswith(LEARNED_SUFFIX):
            raise ValueError('Learn a detector first, or choose one under "Shows".')
        if path := choose_file(
            self.native, "Save detector", "detector", {LEARNED_SUFFIX: "Learned detector"}
        ):
            with replacing(path) as partial:
                shutil.copyfile(learned, partial)
            self._inputs.offer_learned(path)

    def _load(self) -> None:
        if path := QFileDialog.getOpenFileName(
            self.native, "Load detector", "", f"Learned detector (*{LEARNED_SUFFIX})"
        )[0]:
            self._inputs.offer_learned(path)
