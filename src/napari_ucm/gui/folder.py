"""Stepping through a folder of images, with each one's work saved beside it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from psygnal import Signal

from ..detectors.registry import default_detector
from ..hierarchy.basics.progress import Progress
from ..hierarchy.editing.annotations import Source
from ..hierarchy.images.axes import Axes
from ..hierarchy.settings import Settings
from ..hierarchy.storage.file import load
from ..io.image_file import physical_geometry
from ..io.images import list_images, read_image
from .image_layers import AXES_KEY, FILE_SCALE_KEY, note_file
from .layer_input import LayerInput
from .light_layers import set_visible
from .showing import adding_layers, open_view, reuse_view
from .tasks import Runner, report_error
from .view import View
from .warm_up import warm_display


def work_file(image: Path) -> Path:
    """The suffix stays in the name, so `a.png` and `a.tif` do not share a file."""
    return image.with_name(f"{image.name}.ucm")


def prepare(image: Path, settings: Settings, progress: Progress) -> Any:
    """An image's saved work if it has any, and else a new hierarchy."""
    if work_file(image).exists():
        progress("Opening saved work", 0)
        tree = load(work_file(image))
        if tree.source.image is None:
            tree.source = replace(
                tree.source,
                image=(file := read_image(image)).data,
                settings=file.complete(tree.source.settings),
            )
        warm_display()
        return tree
    file = read_image(image)
    settings = file.complete(settings)
    axes = Axes.of(file.data.shape, settings.axes, settings.slices)
    settings = replace(settings, detector=settings.detector or default_detector(axes.colour, len(axes.space)))
    geometry = physical_geometry(axes.label_letters, settings.spacing, file.unit, file.origin)
    return LayerInput(Source(image.stem, settings, geometry, file.data, image.name), None).build(
        None, progress
    )


class Folder:
    moved = Signal()

    def __init__(self, path: Path, viewer: Any, runner: Runner, settings: Callable[[], Settings]) -> None:
        self.path, self.images = path, list_images(path)
        if not self.images:
            raise ValueError(f"There are no images in {path}.")
        self.index = -1
        self.view: View | None = None
        self._viewer, self._runner, self._settings = viewer, runner, settings
        self._preparer = Runner()
        self._prepared: tuple[Path, Settings, Any] | None = None
        self._opened_as: Any = None

    def step(self, steps: int) -> None:
        if 0 <= self.index + steps < len(self.images) and not self._runner.busy:
            self.go(self.index + steps)

    def go(self, index: int) -> None:
        """Save the present image's work, and only then leave it."""
        image, settings = self.images[index], self._settings()
        prepared = (
            self._prepared[2]
            if self._prepared
            and self._prepared[:2] == (image, _without_level(settings))
            and not work_file(image).exists()
            else None
        )
        self._prepared = None
        self._preparer.cancel()

        def unreadable(error: Exception) -> None:
            self._leave(index)  # so that the next step goes past it
            report_error(error)

        def open_next() -> None:
            self._runner.start(
                lambda progress: prepared or prepare(image, settings, progress),
                lambda tree: self._enter(index, tree, settings),
                unreadable,
            )

        self.save(open_next)

    def save(self, then: Callable[[], object]) -> None:
        view = self.view
        if view is None or view.is_closed or not self._has_changed(view):
            then()
            return
        series, state, path = view.series, _state(view), work_file(self.images[self.index])

        def saved(_: None) -> object:
            self._opened_as, view.path = state, path
            return then()

        self._runner.start(lambda progress: series.save(path, progress), saved)

    def close(self) -> None:
        self._preparer.cancel()

    def _has_changed(self, view: View) -> bool:
        saved_elsewhere = view.path != work_file(self.images[self.index])
        return view.annotations.unsaved or saved_elsewhere or _state(view) != self._opened_as

    def _leave(self, index: int) -> None:
        view, self.view, self.index = self.view, None, index
        if view is not None:
            view.close()
        self.moved.emit()

    def _enter(self, index: int, tree: Any, settings: Settings) -> Iterator[None]:
        last = self.view
        if last is not None and not last.is_closed and self._has_changed(last):  # edited while we were busy
            self.save(lambda: self._enter(index, tree, settings))
            return
        notes, path = tree.annotations, work_file(self.images[index])
        if not path.exists():
            notes.threshold, notes.regions = settings.threshold, settings.regions
            if last is not None:
                notes.names, notes.background = dict(last.annotations.names), last.annotations.background
                notes.saved = notes.snapshot()
        painting, outlines = last is not None and last.seeding.is_painting, last is not None and last.outlines
        clicking = last is not None and last.pointer.tool == "assign"
        # Other layers, such as a kept cut, are the user's to delete.
        set_visible(
            [layer for layer in self._viewer.layers if last is None or layer not in last.layers], False
        )
        if last is not None and reuse_view(last, tree):
            view, self.index = last, index
        else:
            self._leave(index)
            yield from adding_layers(view := open_view(tree, self._viewer))
            if view.is_closed:
                return
            self.view = view
        _note_origin(view.image_layer, self.images[index], settings)
        view.outlines, view.path, self._opened_as = outlines, path, _state(view)
        if painting:
            view.seeding.start_painting()
        elif clicking:
            view.seeding.start_clicking()
        elif notes.has("seeds", "assigned"):
            view.seeding.show_only_seeds()
        else:
            view.show_only_regions()
        self.moved.emit()
        if index + 1 < len(self.images) and not work_file(following := self.images[index + 1]).exists():
            key = following, _without_level(settings)
            # A bad file is reported when the user gets to it.
            self._preparer.start(
                lambda progress: prepare(*key, progress),
                lambda ready: setattr(self, "_prepared", (*key, ready)),
                lambda _: None,
            )


def _note_origin(layer: Any, image: Path, settings: Settings) -> None:
    """Axes and spacing that the user gave carry over to the next image. Those of a file do not."""
    note_file(layer, image)
    for key, given in ((AXES_KEY, settings.axes), (FILE_SCALE_KEY, settings.spacing)):
        if given is not None:
            del layer.metadata[key]


def _without_level(settings: Settings) -> Settings:
    return replace(settings, threshold=None, regions=None)


def _state(view: View) -> tuple[Any, ...]:
    notes = view.annotations
    return view.series, notes.threshold, notes.regions, notes.limit, notes.appearance
