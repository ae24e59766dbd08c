"""Stepping through images, each with a file for its work."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_error, show_info, show_warning
from psygnal import Signal

from ...editing.settings import Settings
from ...io.folder import Entry, Headway
from ...io.read.kinds import list_images
from ..layers.images import AXES_KEY, FILE_SCALE_KEY, note_file, path_of
from ..layers.live import set_visible
from ..layers.showing import adding_layers, bring_into_view, open_view, reuse_view
from ..view import View, views_in
from .opening import Ahead, Habits, Opened, carry_over, without_level
from .tasks import Runner, report_error
from .unsaved import Button, ask_to_save
from .work_file import file_of


class Folder:
    """`view` shows `entries[index]`. Work on one of the images that is open already is taken up.

    By default the entries are the images in `path`, with their work beside them. The done marks, the place
    to resume at and the class list are always kept in `path`.
    """

    moved = Signal()
    changed = Signal(int)  # this entry's work or done mark

    def __init__(
        self,
        path: Path,
        viewer: Any,
        runner: Runner,
        settings: Callable[[], Settings],
        entries: list[Entry] | None = None,
    ) -> None:
        self.path = path
        self.entries = [Entry.beside(image) for image in list_images(path)] if entries is None else entries
        if not self.entries:
            raise ValueError(f"There are no images in {path}.")
        self.images = [entry.image for entry in self.entries]
        self.headway, self.index = Headway(path), -1
        self.view: View | None = None
        self._viewer, self._runner, self._settings = viewer, runner, settings
        self._by_name = defaultdict[str, list[tuple[int, Path]]](list)
        for index, entry in enumerate(self.entries):
            for file in entry:
                self._by_name[file.name].append((index, file))
        self._names = {entry.work.name: index for index, entry in enumerate(self.entries)}
        self.ahead = Ahead()
        self._pixels: Any = None
        self._refused: dict[int, Settings] = {}

    def start(self) -> None:
        """At an image that is open already, or else where the user stopped."""
        last = self._names.get(self.headway.last(), 0)
        places = (self._index_of(view) for view in reversed(views_in(self._viewer)))
        first = next((index for index in places if index is not None), last)
        self._go(first, replace(self._settings(), axes=None, spacing=None))  # those are another image's

    def step(self, steps: int) -> None:
        """Images that could not be opened with these settings are passed over."""
        settings = self._settings()
        index = self.index + steps if self.index >= 0 else max(self._refused, default=0)
        while self._refused.get(index) == without_level(settings):
            index += steps
        if not 0 <= index < len(self.entries):
            raise ValueError(f"No image {'after' if steps > 0 else 'before'} this one can be opened.")
        self.jump(index)

    def jump(self, index: int) -> None:
        if not self._runner.busy and index != self.index:
            self._go(index, self._settings())

    def is_done(self, index: int) -> bool:
        return self.entries[index].work.name in self.headway.done

    def count_done(self) -> int:
        return len(self.headway.done & self._names.keys())

    def next_to_do(self) -> int | None:
        order = [*range(self.index + 1, len(self.entries)), *range(self.index)]
        return next((index for index in order if not self.is_done(index)), None)

    def set_done(self, index: int, is_done: bool, then: Callable[[], Any] = lambda: None) -> None:
        """The image in view is saved first, even with no marks: it shows a trainer that nothing is there."""

        def mark() -> None:
            try:
                self.headway.mark(self.entries[index].work.name, is_done)
            except (OSError, ValueError) as error:
                report_error(error)
            self.changed.emit(index)
            then()

        self.save(mark, always=True) if is_done and index == self.index else mark()

    def save(self, then: Callable[[], Any], always: bool = False) -> Any:
        """Returns what `then` does, if that need not wait."""
        view, index = self._view_of(self.index), self.index
        if view is None or not (always or self._has_changed(view)):
            return then()
        file = file_of(view)
        path = file.path = self.entries[index].work

        def leave_unsaved() -> object:
            view.annotations.mark_saved()
            file.pass_over(path)
            return then()

        def saved(_: None) -> object:
            self.changed.emit(index)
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
        if file.holds_other_work(path):
            answer = ask_to_save(view) if view.annotations.unsaved or always else Button.Discard
        if answer == Button.Save:
            source = view.document.source  # pixels that lie beside the work need not be in it
            with_image = source.path is None or source.image is not self._pixels
            self._runner.start(file.saver(path, with_image=with_image, with_trees=with_image), saved, failed)
        return leave_unsaved() if answer == Button.Discard else None

    def reopen(self) -> None:
        """Show what the files hold now, after an import or a renaming. The work must have been saved."""
        self._go(self.index, self._settings(), afresh=True)

    def stop(self) -> None:
        self.ahead.cancel()

    def close(self) -> None:
        self.stop()
        self._close_image()

    def _go(self, index: int, settings: Settings, afresh: bool = False) -> None:
        """Save the present image's work, and only then leave it."""
        entry = self.entries[index]
        if self.view is not None:
            self.view.seeding.drop_unfinished_stroke()

        def unreadable(error: Exception) -> None:
            self._refused[index] = without_level(self._settings())
            self.moved.emit()
            if isinstance(error, ValueError | OSError):
                error = ValueError(f"Press again to pass over {entry.image.name}. {error}")
            report_error(error)

        def open_next() -> None:
            if not afresh and (view := self._view_of(index)) is not None:
                self._take_up(view, index)
                return
            work = self.ahead.take(entry, settings)
            self._runner.start(work, lambda opened: self._enter(index, opened, settings), unreadable)

        self.save(open_next)

    def _index_of(self, view: View) -> int | None:
        """Two links to one image are two images, each with its own work."""
        for known in (file_of(view).path, None if view.image_layer is None else path_of(view.image_layer)):
            for index, file in self._by_name.get(Path(known).name, ()) if known else ():
                if file.parent.resolve() == Path(known or "").parent.resolve():
                    return index
        return None

    def _views_of(self, index: int) -> list[View]:
        return [view for view in views_in(self._viewer) if self._index_of(view) == index]

    def _view_of(self, index: int) -> View | None:
        """The user may have segmented the image anew, or opened its work again. The newest marks count."""
        whole = [view for view in reversed(self._views_of(index)) if view.document.source.corner is None]
        return max(whole, key=lambda view: view.annotations.unsaved, default=None)

    def _has_changed(self, view: View) -> bool:
        return not file_of(view).is_up_to_date(self.entries[self.index].work) or view.annotations.unsaved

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
            habits = Habits.of(self._view_of(self.index))
            self._close_image()
            self._hide_all_but(view)
            set_visible(
                [layer for layer in (view.image_layer, view.regions_layer) if layer is not None], True
            )
            bring_into_view(view)
            habits.resume(view)
        self._arrive(view, index)

    def _enter(self, index: int, opened: Opened, settings: Settings) -> Iterator[None]:
        last, (image, work) = self._view_of(self.index), self.entries[index]
        if last is not None and self._has_changed(last):  # edited while we were busy
            yield from self.save(lambda: self._enter(index, opened, settings)) or ()
            return
        if not opened.has_work:
            carry_over(last or self.view, opened.document, settings)
        habits, onward = Habits.of(last), -1 if index == self.index - 1 else 1
        self._close_image(spared=last)
        self._hide_all_but(last)
        if last is not None and reuse_view(last, opened.document):
            view = last
        else:
            self._close_image()
            yield from adding_layers(view := open_view(opened.document, self._viewer))
            if view.is_closed:
                return
        # Old work that did not fit these pixels is another's, and is not replaced without a question.
        file_of(view).mark_saved(work) if opened.has_work else file_of(view).pass_over(work)
        self._pixels = opened.pixels
        _note_origin(view.image_layer, image, settings)
        bring_into_view(view)
        habits.resume(view)
        self._arrive(view, index)
        if opened.warning:
            show_warning(opened.warning)
            self.set_done(index, False)
        if 0 <= index + onward < len(self.entries):
            self.ahead.start(self.entries[index + onward], self._settings())

    def _arrive(self, view: View, index: int) -> None:
        self.view, self.index, file = view, index, file_of(view)
        file.folder, file.path = self.path, file.path or self.entries[index].work
        with suppress(OSError):  # one may look through a folder that one cannot write to
            self.headway.stop_at(self.entries[index].work.name)
        self.moved.emit()


def _note_origin(layer: Any, image: Path, settings: Settings) -> None:
    """Axes and spacing that the user gave carry over to the next image. Those of a file do not."""
    note_file(layer, image)
    for key, given in ((AXES_KEY, settings.axes), (FILE_SCALE_KEY, settings.spacing)):
        if given is not None:
            layer.metadata.pop(key, None)
