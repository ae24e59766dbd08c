"""Stepping through a folder of images, with each one's work saved beside it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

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
from .pointer import Tool
from .showing import adding_layers, bring_into_view, open_view, reuse_view
from .tasks import Runner, report_error
from .view import View, views_in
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
    """`view` shows `images[index]`. Work on one of the images that is open already is taken up."""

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
        self._refused: dict[int, Settings] = {}
        self._layer: Any = None
        self._opened_as: Any = None

    def start(self) -> None:
        places = {work_file(image).resolve(): index for index, image in enumerate(self.images)}
        for view in views_in(self._viewer):
            if view.path is not None and (index := places.get(Path(view.path).resolve())) is not None:
                self._take(view, index)
                self.moved.emit()
                return
        self._go(0, replace(self._settings(), axes=None, spacing=None))  # those are another image's

    def step(self, steps: int) -> None:
        """Images that could not be opened with these settings are passed over."""
        settings, index = self._settings(), self.index + steps
        while self._refused.get(index) == _without_level(settings):
            index += steps
        if 0 <= index < len(self.images) and not self._runner.busy:
            self._go(index, settings)

    def save(self, then: Callable[[], object]) -> None:
        view = self._live_view()
        if view is None or not self._has_changed(view):
            then()
            return
        series, state, path = view.series, _state(view), work_file(self.images[self.index])

        def saved(_: None) -> object:
            self._opened_as, view.path = state, path
            return then()

        self._runner.start(lambda progress: series.save(path, progress), saved)

    def stop(self) -> None:
        self._preparer.cancel()

    def close(self) -> None:
        self.stop()
        self._close_views()

    def _go(self, index: int, settings: Settings) -> None:
        """Save the present image's work, and only then leave it."""
        image = self.images[index]
        prepared = (
            self._prepared[2]
            if self._prepared
            and self._prepared[:2] == (image, _without_level(settings))
            and not work_file(image).exists()
            else None
        )
        self._prepared = None
        self._preparer.cancel()
        if self.view is not None:
            self.view.seeding.drop_unfinished_stroke()

        def unreadable(error: Exception) -> None:
            self._refused[index] = _without_level(self._settings())
            self.moved.emit()
            if isinstance(error, ValueError | OSError):
                error = ValueError(f"Press again to pass over {image.name}. {error}")
            report_error(error)

        def open_next() -> None:
            self._runner.start(
                lambda progress: prepared or prepare(image, settings, progress),
                lambda tree: self._enter(index, tree, settings),
                unreadable,
            )

        self.save(open_next)

    def _take(self, view: View, index: int) -> None:
        self.view, self.index, self._layer, self._opened_as = view, index, view.image_layer, _state(view)
        view.path, view.folder = work_file(self.images[index]), self.path

    def _views_of_image(self) -> list[View]:
        return [view for view in views_in(self._viewer) if view.image_layer is self._layer is not None]

    def _live_view(self) -> View | None:
        """The user may have deleted the regions, and segmented the image anew."""
        if self.view is not None and self.view.is_closed:
            for view in self._views_of_image():
                if view.series.source.corner is None:
                    self._take(view, self.index)
        return None if self.view is None or self.view.is_closed else self.view

    def _has_changed(self, view: View) -> bool:
        saved_elsewhere = view.path != work_file(self.images[self.index])
        return view.annotations.unsaved or saved_elsewhere or _state(view) != self._opened_as

    def _close_views(self) -> None:
        for view in filter(None, [self.view, *self._views_of_image()]):
            view.close()
        if self._layer is not None and self._layer in self._viewer.layers:
            self._viewer.layers.remove(self._layer)

    def _enter(self, index: int, tree: Any, settings: Settings) -> Iterator[None]:
        last = self._live_view()
        if last is not None and self._has_changed(last):  # edited while we were busy
            self.save(lambda: self._enter(index, tree, settings))
            return
        if not work_file(self.images[index]).exists():
            _carry_over(self.view, tree, settings)
        habits = _Habits.of(last)
        for crop in self._views_of_image():
            if crop is not last:
                crop.close()
        # Other layers, such as a kept cut, are the user's to delete.
        own = [] if last is None else [self._layer, *last.layers]
        set_visible([layer for layer in self._viewer.layers if layer not in own], False)
        if last is not None and reuse_view(last, tree):
            view = last
        else:
            self._close_views()
            yield from adding_layers(view := open_view(tree, self._viewer))
            if view.is_closed:
                return
        self._take(view, index)
        _note_origin(view.image_layer, self.images[index], settings)
        bring_into_view(view)
        habits.resume(view)
        self.moved.emit()
        self._prepare(index + 1, settings)

    def _prepare(self, index: int, settings: Settings) -> None:
        if index < len(self.images) and not work_file(self.images[index]).exists():
            key = self.images[index], _without_level(settings)
            # A bad file is reported when the user gets to it.
            self._preparer.start(
                lambda progress: prepare(*key, progress),
                lambda ready: setattr(self, "_prepared", (*key, ready)),
                lambda _: None,
            )


class _Habits(NamedTuple):
    """How the user was working, which the next image takes up."""

    outlines: bool = False
    painting: bool = False
    tool: Tool | None = None

    @classmethod
    def of(cls, view: View | None) -> "_Habits":
        return cls() if view is None else cls(view.outlines, view.seeding.is_painting, view.pointer.tool)

    def resume(self, view: View) -> None:
        view.outlines = self.outlines
        if self.painting and not view.seeding.is_painting:
            view.seeding.start_painting()
        elif (
            self.painting
            or self.tool == "assign"
            or (not self.tool and view.annotations.has("seeds", "assigned"))
        ):
            view.seeding.show_only_seeds()
        else:
            view.show_only_regions()
        if self.tool and not view.series.is_stored:
            view.pointer.tool = self.tool


def _carry_over(last: View | None, tree: Any, settings: Settings) -> None:
    """To an image with no work yet. Heights mean nothing to another detector."""
    notes, alike = tree.annotations, settings.detector is not None
    if last is not None:
        old = last.annotations
        notes.names, notes.background = dict(old.names), old.background
        notes.saved = notes.snapshot()
        if last.series.source.settings.detector == tree.source.settings.detector:
            notes.limit, notes.appearance, alike = old.limit, old.appearance, True
    notes.threshold, notes.regions = settings.threshold if alike else None, settings.regions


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
