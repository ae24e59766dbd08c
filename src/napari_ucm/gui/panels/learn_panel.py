"""Fit a detector to the user's own labels."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from napari.layers import Labels
from platformdirs import user_data_path

from ...collection.collection import Collection
from ...collection.members import Member
from ...collection.recipe import open_work_of, with_detector
from ...core.arrays import Array, check_shape
from ...core.files import replacing
from ...core.progress import Progress
from ...core.runs import whole
from ...detectors.registry import LEARNED_SUFFIX
from ...editing.document import Document
from ...editing.result import Foreground
from ...editing.source import Source
from ...image.axes import Frame
from ...io.read.checked import explained
from ...io.read.image_file import ImageFile
from ...io.read.images import read_image
from ...io.settings_file import FOLDER
from ...io.work.marks import summary_of
from ..dialogs import choose_existing, choose_file
from ..layers.geometry import level_like
from ..layers.images import path_of
from ..view import View, find_view
from ..work.folder import Folder
from ..work.tasks import Runner
from . import controls as ui
from .setup import InputPanel

HELP = "Label or correct the image, wholly or in part, then fit a detector. Repeat on others to add them."
CORRECTIONS, STROKES = "My corrections alone", "Strokes: 1 in, 2 edge, 3 out"
MOST_IMAGES = 12  # of a folder, beside the one in view; more would not fit in the area that `learn` uses
READINGS: dict[str, dict[str, Any]] = {  # what the labels are, and the arguments of `learn` for that
    "Cells: all, or a few": {},
    "All cells, on background 0": {"ignore": None},
    CORRECTIONS: {"ignore": -1},
    STROKES: {"strokes": True},
}


class Example(NamedTuple):
    image: ImageFile  # one frame, with its channels last
    labels: Array
    mask: Array | None
    deleted: Array | None

    @classmethod
    def of(cls, source: Source, frame: Frame, labels: Array, deleted: Array | None = None) -> Example:
        axes, channel = source.axes, source.settings.channel
        seen = axes.image(source.image, frame, channel, mask=source.mask)
        names = source.channels if channel is None else source.channels[channel : channel + 1]
        pixels, letters = np.moveaxis(seen.channels, 0, -1).copy(), axes.space + ("S" if seen.colour else "C")
        return cls(
            ImageFile(pixels, letters, geometry=source.geometry, channels=names), labels, seen.mask, deleted
        )


class LearnPanel(ui.Column):
    def __init__(self, viewer: Any, runner: Runner, inputs: InputPanel, run: Callable[[], None]) -> None:
        self._runner, self._inputs, self._run = runner, inputs, run
        self._examples: dict[tuple[object, ...], list[Example]] = {}
        self._folder: Folder | None = None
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

    def move_to(self, folder: Folder, view: View) -> None:
        """Another image of a folder, which the labels of the last one do not fit."""
        self._folder = folder
        if self.truth.value not in view.layers:
            self.truth.value = view.regions_layer

    def _learn(self) -> None:
        if self.truth.value is None:
            raise ValueError("Choose a labels layer to learn from.")
        layer, source = self._inputs.source(self._inputs.settings())
        axes, reading, view = source.axes, self.reading.value, find_view(self.truth.value)
        check_shape(truth := level_like(self.truth.value, axes.label_shape), axes.label_shape, "labels layer")
        is_result = view is not None and (reading == CORRECTIONS or self.truth.value is view.regions_layer)
        work = view.snapshot() if view is not None and is_result and reading != STROKES else None
        folder = self._folder if self._folder and self._folder.shows(find_view(layer)) else None
        collection, member = (folder.collection, folder.member) if folder else (None, None)
        is_done = folder is not None and member in folder.done
        origin = reading, ref(layer), path_of(layer)  # a folder's images take turns in one layer
        others = (some for other, some in self._examples.items() if other != origin and other[0] == reading)
        remembered = [example for some in others for example in some]

        def examples(progress: Progress) -> tuple[list[Example], list[Example]]:
            """Of this image, and of others. A folder's results are read anew, and not remembered."""
            if work is None:
                planes = ((at, axes.of_labels.channels(truth, at)[0]) for at in axes.frame_layout.frames)
                drawn = ((at, labels) for at, plane in planes if (labels := np.array(plane)).any())
                return [Example.of(source, *each) for each in drawn], remembered
            if collection is None:
                return list(_examples_in(work, source, reading)), remembered
            saved = list(_saved_examples(collection, member, reading, progress))
            is_checked = is_done or work.annotations.has_marks or not saved
            return [*(_examples_in(work, source, reading, is_done) if is_checked else ()), *saved], []

        def fit(progress: Progress) -> tuple[str, list[Example], str]:
            from ...api.learning import learn

            added, earlier = examples(progress)
            if reading == CORRECTIONS and (work is None or not added):
                raise ValueError(
                    "Choose the result's layer to learn from, and correct some of its regions first."
                )
            if not added:
                raise ValueError("That labels layer is empty.")
            images, truths, masks, deleted = zip(*added, *earlier, strict=True)
            detector = learn(
                images, truths, progress=progress, mask=masks, deleted=deleted, **READINGS[reading]
            )
            detector.save(path := _home(collection) / f"{time.strftime('%Y-%m-%d %H.%M.%S')}{LEARNED_SUFFIX}")
            before, after = detector.model.shipped_score, detector.model.score
            scores = f"Agreement with labels held back: {before:.2f} before, {after:.2f} now."
            return str(path), added, f"Learned from {len(images)} image(s). {scores}"

        def use(result: tuple[str, list[Example], str]) -> None:
            path, added, text = result
            if work is None or folder is None:
                self._examples[origin], self.forget.visible = added, True
            self.status.say(text)
            self._inputs.offer_learned(path)
            if (
                folder is not None and is_done
            ):  # it keeps its outlines, so its set-up does not reach the recipe
                folder.change(recipe=with_detector(folder.collection.recipe, path))
            elif self._inputs.image.value is layer:
                self._run()

        self._runner.start(fit, use)

    def _forget(self) -> None:
        self._examples.clear()
        self.forget.visible = False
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


def _home(collection: Collection | None) -> Path:
    """Where a new detector goes: with a folder's own files, if one may write there."""
    if collection is None or not os.access(collection.home, os.W_OK):
        return user_data_path("napari-ucm", ensure_exists=True)
    (collection.home / FOLDER).mkdir(exist_ok=True)
    return collection.home / FOLDER


def _saved_examples(
    collection: Collection, but: Member | None, reading: str, progress: Progress
) -> Iterator[Example]:
    """Of the images that have marks or are done, the latest first, as the user left them."""
    works = {path: one for one in collection.members if one != but and (path := collection.work_of(one))}
    latest = sorted(works, key=lambda path: -path.stat().st_mtime)
    checked = (path for path in latest if collection.is_done(works[path]) or summary_of(path).has_marks)
    for path in islice(checked, MOST_IMAGES):
        progress(f"Reading {path.name}", 0)
        with explained(f"Cannot learn from {path.name}."):
            file = read_image(works[path].path, scene=works[path].scene)
            work, is_for_file = open_work_of(path, file)
            if is_for_file and work.source.image is file.data:  # not for other pixels, or a crop
                source = file.source(collection.recipe, mask=work.source.mask)
                yield from _examples_in(work, source, reading, collection.is_done(works[path]))


def _examples_in(work: Document, source: Source, reading: str, is_done: bool = False) -> Iterator[Example]:
    """Only the corrected frames, if there are any: the others still hold the mistakes."""
    from ...api.learning import taught_by

    shape, marked = work.space_shape, {*work.annotations.objects, *(at for at, _ in work.annotations.marks)}
    corrected = [frame for frame in sorted(marked) if not Foreground(work.annotations, frame).runs.empty]
    is_partial = reading == CORRECTIONS and not is_done
    for frame in corrected or ([] if is_partial else sorted(work.trees.visited) or work.frames):
        result, marks = work.result(frame), np.full(shape, -1, np.int32)
        result.foreground.runs.draw(shape, whole(shape), marks)
        ignore = READINGS[reading].get("ignore", "auto")
        labels = marks if is_partial and marks.max() > 0 else taught_by(result, ignore)
        if labels.any():
            yield Example.of(source, frame, labels, marks == 0)
