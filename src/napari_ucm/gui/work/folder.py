"""Stepping through a folder of images, with each one's work saved beside it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from napari.utils.notifications import show_error, show_info
from psygnal import Signal

from ...core.atomic import PathLike
from ...core.progress import Progress
from ...detectors.registry import default_detector
from ...editing.settings import Settings
from ...editing.source import Source
from ...image.axes import Axes
from ...io.read.image_file import physical_geometry
from ...io.read.images import list_images, read_image
from ...io.work.file import load
from ..layers.image_layers import AXES_KEY, FILE_SCALE_KEY, note_file, path_of
from ..layers.layer_input import LayerInput
from ..layers.light_layers import set_visible
from ..layers.showing import adding_layers, bring_into_view, open_view, reuse_view
from ..tools.pointer import Tool
from ..view import View, views_in
from .saves import state_of
from .tasks import Runner, report_error
from .unsaved import Button, ask_to_save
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
        self._places = {_place(image): index for index, image in enumerate(self.images)}
        self._preparer = Runner()
        self._prepared: tuple[Path, Settings, Any] | None = None
        self._refused: dict[int, Settings] = {}

    def start(self) -> None:
        places = (self._index_of(view) for view in reversed(views_in(self._viewer)))
        first = next((index for index in places if index is not None), 0)
        self._go(first, replace(self._settings(), axes=None, spacing=None))  # those are another image's

    def step(self, steps: int) -> None:
        """Images that could not be opened with these settings are passed over."""
        settings, index = self._settings(), self.index + steps
        while self._refused.get(index) == _without_level(settings):
            index += steps
        if not 0 <= index < len(self.images):
            raise ValueError(f"No image {'after' if steps > 0 else 'before'} this one can be opened.")
        if not self._runner.busy:
            self._go(index, settings)

    def save(self, then: Callable[[], Any]) -> Any:
        """Returns what `then` does, if that need not wait."""
        view = self._view_of(self.index)
        if view is None or not self._has_changed(view):
            return then()
        path = view.path = work_file(self.images[self.index])

        def leave_unsaved() -> object:
            view.annotations.saved = view.annotations.snapshot()
            view.saves.pass_over(path, state_of(view.series))
            return then()

        def failed(error: Exception) -> object:
            if not isinstance(error, OSError):
                report_error(error)
            elif view.annotations.unsaved:
                show_error(f"To go on, put this work elsewhere with Files ▸ Save work. {error}")
            else:
                show_info(f"{path.name} was not written. {error}")
                return leave_unsaved()
            return None

        answer = Button.Save
        if view.saves.holds_other_work(path):
            answer = ask_to_save(view) if view.annotations.unsaved else Button.Discard
        if answer == Button.Save:
            self._runner.start(view.saver(path), lambda _: then(), failed)
        return leave_unsaved() if answer == Button.Discard else None

    def stop(self) -> None:
        self._preparer.cancel()

    def close(self) -> None:
        self.stop()
        self._close_image()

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
            if (view := self._view_of(index)) is not None:
                self._take_up(view, index)
                return
            self._runner.start(
                lambda progress: prepared or prepare(image, settings, progress),
                lambda tree: self._enter(index, tree, settings),
                unreadable,
            )

        self.save(open_next)

    def _index_of(self, view: View) -> int | None:
        image = view.image_layer is not None and path_of(view.image_layer)
        files = [image, view.path and Path(view.path).with_suffix("")]
        return next(
            (self._places[_place(file)] for file in files if file and _place(file) in self._places), None
        )

    def _views_of(self, index: int) -> list[View]:
        return [view for view in views_in(self._viewer) if self._index_of(view) == index]

    def _view_of(self, index: int) -> View | None:
        """The user may have segmented the image anew, or opened its work again. The newest marks count."""
        whole = [view for view in reversed(self._views_of(index)) if view.series.source.corner is None]
        return max(whole, key=lambda view: view.annotations.unsaved, default=None)

    def _has_changed(self, view: View) -> bool:
        path = work_file(self.images[self.index])
        return view.annotations.unsaved or not view.saves.is_up_to_date(path, state_of(view.series))

    def _close_image(self, spared: View | None = None) -> None:
        """A view with marks that are still unsaved asks for itself."""
        images = {view.image_layer for view in (self.view, self._view_of(self.index)) if view is not None}
        for view in self._views_of(self.index):
            if view is not spared:
                view.close()
        for layer in images - {None, spared and spared.image_layer}:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

    def _hide_all_but(self, view: View | None) -> None:
        """Other layers, such as a kept cut, are the user's to delete."""
        own = [] if view is None else [view.image_layer, *view.layers]
        set_visible([layer for layer in self._viewer.layers if layer not in own], False)

    def _take_up(self, view: View, index: int) -> None:
        if self.index >= 0:
            habits = _Habits.of(self._view_of(self.index))
            self._close_image()
            self._hide_all_but(view)
            if view.image_layer is not None:
                set_visible([view.image_layer], True)
            bring_into_view(view)
            habits.resume(view)
        self._arrive(view, index)

    def _enter(self, index: int, tree: Any, settings: Settings) -> Iterator[None]:
        last = self._view_of(self.index)
        if last is not None and self._has_changed(last):  # edited while we were busy
            yield from self.save(lambda: self._enter(index, tree, settings)) or ()
            return
        if not work_file(self.images[index]).exists():
            _carry_over(last or self.view, tree, settings)
        habits = _Habits.of(last)
        self._close_image(spared=last)
        self._hide_all_but(last)
        if last is not None and reuse_view(last, tree):
            view = last
        else:
            self._close_image()
            yield from adding_layers(view := open_view(tree, self._viewer))
            if view.is_closed:
                return
        view.stems_from(work_file(self.images[index]))
        _note_origin(view.image_layer, self.images[index], settings)
        bring_into_view(view)
        habits.resume(view)
        self._arrive(view, index)
        self._prepare(index + 1, settings)

    def _arrive(self, view: View, index: int) -> None:
        self.view, self.index, view.folder = view, index, self.path
        view.path = view.path or work_file(self.images[index])
        self.moved.emit()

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


def _place(image: PathLike) -> Path:
    """Two links to one image are two images, each with its own work."""
    return Path(image).parent.resolve() / Path(image).name
