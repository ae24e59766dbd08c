"""Paging through a collection. What the user chooses on one image becomes the recipe for all."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_error, show_info, show_warning
from psygnal import Signal

from ...collection.collection import Collection
from ...collection.members import Member
from ...collection.recipe import SAMPLED, Opened, recipe_of, with_changes, with_detector
from ...collection.records import intact_record, stamp_of
from ...core.progress import Progress
from ...detectors.registry import get_detector
from ...editing.document import Document
from ...editing.settings import Settings
from ...io.read.image_file import ImageFile
from ...io.read.images import read_image
from ...io.settings_file import detector_file
from ...io.work.file import save
from ..layers.images import is_one_image, path_of
from ..layers.live import set_visible
from ..layers.owner import AID_KEY
from ..layers.sources import READ_WHOLE
from ..showing import adding_layers, bring_into_view, made_ready, open_view, reuse_view
from ..tools.pick import prepare_ahead
from ..view import View, find_view, views_in
from .tasks import Runner, report_error, reporting
from .work_file import Button, ask_to_save, file_of


class Folder:
    """`view` shows `members[index]`. Work on one of the images that is open already is taken up.

    Make it in a worker, since that reads the folder; then `start` it.
    """

    moved = Signal()
    saved = Signal()  # an image's work or its tick
    recipe_changed = Signal()

    def __init__(self, collection: Collection, viewer: Any, runner: Runner) -> None:
        self.collection, self.members, self.index = collection, list(collection.members), -1
        self.warning, self._is_paging = "", False
        try:
            if learned := detector_file(collection.recipe):
                get_detector(str(learned))
        except (ValueError, OSError) as error:
            cause = f"{learned} is missing." if isinstance(error, FileNotFoundError) else error
            self.warning = (
                f"Cells stands in for the learned detector, until you load or choose another. {cause}"
            )
            self.collection = collection.changed(recipe=with_detector(collection.recipe, "cells"))
        self.done = set(filter(collection.is_done, self.members))
        self.view: View | None = None
        self.ahead, self._viewer, self.runner = _Ahead(), viewer, runner
        self._file = ImageFile(None)
        self._chosen = Settings()  # on the image in view, when the recipe last took that in
        self._refused: dict[Member, Settings] = {}
        self._by_name = defaultdict[str, list[Member]](list)
        for member in self.members:
            for name in (member.path.name, f"{member.path.name}.ucm", f"{member.stem}.ucm"):
                self._by_name[name].append(member)

    @property
    def member(self) -> Member | None:
        return self.members[self.index] if self.index >= 0 else None

    def start(self) -> None:
        """At an image that is open already, or else where the user stopped."""
        self.runner.changed.connect(self._follow_runner)
        if self.warning:
            show_warning(self.warning)
        shown = filter(None, map(self._member_of, reversed(views_in(self._viewer))))
        self._go(next(shown, None) or self.collection.last())

    def step(self, steps: int) -> None:
        """Images that could not be opened with this recipe are passed over."""
        self.take_recipe()
        index = self.index + steps if self.index >= 0 else 0
        recipe = _without_level(self.collection.recipe)
        while 0 <= index < len(self.members) and self._refused.get(self.members[index]) == recipe:
            index += steps
        if not 0 <= index < len(self.members):
            raise ValueError(f"No image {'after' if steps > 0 else 'before'} this one can be opened.")
        self.jump(index)

    def jump(self, index: int) -> None:
        if 0 <= index != self.index and self.is_free():
            self._go(self.members[index])

    def is_free(self) -> bool:
        """If not, the user is told; but not for a key that is held while the pages turn."""
        if self.runner.busy and not self._is_paging:
            show_info("Wait until this step has finished, or press Cancel.")
        return not self.runner.busy

    def _follow_runner(self) -> None:
        self._is_paging &= self.runner.busy

    def shows(self, view: View | None) -> bool:
        return view in self._views_of(self.member)

    def sort(self, key: Callable[[Member], Any]) -> None:
        member, self.members = self.member, sorted(self.collection.members, key=key)
        self.index = self.members.index(member) if member else -1

    def next_to_do(self) -> int | None:
        order = [*range(self.index + 1, len(self.members)), *range(self.index)]
        return next((index for index in order if self.members[index] not in self.done), None)

    def take_recipe(self) -> None:
        """Take in what the user has changed on the image in view: its level, detector, filters and so on."""
        views = self._whole_views(self.member)
        if not views or not views[0].document.trees.can_resume:
            return
        recipe, view = self.collection.recipe, views[0]
        chosen = recipe_of(view.settings, view.document.source, self._file)
        changed, self._chosen = with_changes(recipe, self._chosen, chosen, self.member in self.done), chosen
        if changed != recipe:
            self.change(recipe=changed)

    def change(self, **values: Any) -> None:
        """Set fields of the collection, which the folder then remembers."""
        self.collection = self.collection.changed(**values)
        with suppress(OSError):  # one may look through a folder that one cannot write to
            self.collection.save(self.collection.home)
        self.recipe_changed.emit()

    def set_done(self, index: int, is_done: bool, then: Callable[[], Any] | None = None) -> None:
        """The image is saved as the recipe gives it now, even with no marks, and keeps those outlines."""
        member, collection = self.members[index], self.collection

        def tick(_: object = None) -> None:
            with reporting():
                self.collection.set_done(member, is_done)
                self.done = self.done | {member} if is_done else self.done - {member}
            self.saved.emit()
            if then is not None:
                then()
            elif index == self.index and not is_done:
                recipe = self.collection.settled[0]
                if with_changes(recipe, recipe, self._chosen, False) != recipe:  # it had outlines of its own
                    self.reopen()

        def save_unseen(progress: Progress) -> None:
            opened = collection.spec_of(member).open(progress)
            if opened.misfit is not None:
                raise ValueError(f"{member.title} has changed since its work was saved. Look at it first.")
            save(opened.document, collection.place_of(member), progress, with_image=False, with_trees=False)

        if not is_done:
            tick()
        elif index == self.index:
            self.save(tick, always=True)
        elif self.is_free():
            self.runner.start(save_unseen, tick)

    def save(self, then: Callable[[], Any], always: bool = False) -> Any:
        """Save the recipe and the marks in view. Returns what `then` does, if that need not wait."""
        self.take_recipe()
        view, index = self._view_of(self.member), self.index
        if view is not None:
            view.pointer.finish()
        if view is None or not (always or self._has_changed(view)):
            return then()
        file, document = file_of(view), view.document
        path = file.path = self.collection.place_of(self.members[index])

        def leave_unsaved() -> object:
            view.annotations.mark_saved()
            file.pass_over(path)
            return then()

        def saved(_: None) -> object:
            self.change()
            self.saved.emit()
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

        has_own_mask = document.source.mask is not None and self.collection.mask is None
        is_own = always or document.annotations.has_marks or has_own_mask or not document.trees.can_resume
        answer = Button.Save
        if file.holds_other_work(path) and not intact_record(path):
            answer = ask_to_save(view) if always or (is_own and view.annotations.unsaved) else Button.Discard
        elif not is_own and self.collection.work_of(self.members[index]) is None:
            answer = Button.Discard  # the recipe holds all that has changed
        if answer == Button.Save:
            self.runner.start(file.saver(path), saved, failed)
        return leave_unsaved() if answer == Button.Discard else None

    def follow_sample(self) -> None:
        """Open the image in view again if it has no marks, and was segmented without the folder's sample."""
        view, options = self._view_of(self.member), self.collection.settled[0].options
        if view is None or view.annotations.has_marks or self.member in self.done or self.runner.busy:
            return
        own = view.document.source.settings.options
        if view.document.trees.can_resume and any(own.get(name) != options.get(name) for name in SAMPLED):
            self.reopen()

    def reopen(self) -> None:
        """Show what the files and the recipe give now, as after an import."""
        self._go(self.members[self.index], afresh=True)

    def close(self) -> None:
        self.ahead.cancel()
        self._close_image()

    def _go(self, member: Member, afresh: bool = False) -> None:
        """Save the present image's work, and only then leave it."""
        if self.view is not None:
            self.view.seeding.drop_unfinished_stroke()

        def unreadable(error: Exception) -> None:
            self._refused[member] = _without_level(self.collection.recipe)
            self.moved.emit()
            if isinstance(error, ValueError | OSError):
                error = ValueError(f"Press again to pass over {member.path.name}. {error}")
            report_error(error)

        def open_next() -> None:
            collection = self.collection
            if afresh or (view := self._view_of(member)) is None:
                work = self.ahead.take(collection, member)
                self.runner.start(work, lambda opened: self._enter(member, opened), unreadable)
            else:
                self.runner.start(
                    lambda _: (read_image(member.path, scene=member.scene), collection.settled[0]),
                    lambda found: self._take_up(view, member, *found),
                    unreadable,
                )

        self.save(open_next)
        self._is_paging = self.runner.busy

    def _member_of(self, view: View) -> Member | None:
        """Two links to one image are two images, each with its own work."""
        scene = view.document.source.scene or 0
        for known in (file_of(view).path, None if view.image_layer is None else path_of(view.image_layer)):
            for member in self._by_name.get(Path(known).name, ()) if known else ():
                own = map(_place, (member.path, *self.collection.places(member)))
                if _place(Path(known or "")) in own and scene == (member.scene or 0):
                    return member
        return None

    def _views_of(self, member: Member | None) -> list[View]:
        """The newest first. The user may have segmented the image anew, or opened its work again."""
        layers = reversed(self._viewer.layers)
        views = (view for layer in layers if (view := find_view(layer)) and view.regions_layer is layer)
        return [view for view in views if member and self._member_of(view) == member]

    def _whole_views(self, member: Member | None) -> list[View]:
        return [view for view in self._views_of(member) if view.document.source.corner is None]

    def _view_of(self, member: Member | None) -> View | None:
        return max(self._whole_views(member), key=lambda view: view.annotations.unsaved, default=None)

    def _has_changed(self, view: View) -> bool:
        place = self.collection.place_of(self.members[self.index])
        return view.annotations.unsaved or not file_of(view).is_up_to_date(place)

    def _close_image(self, spared: View | None = None) -> None:
        """With the layers of all its channels. A view with marks that are still unsaved asks for itself."""
        views, layers = self._views_of(self.member), self._viewer.layers
        images = {view.image_layer for view in (self.view, *views) if view is not None}
        for view in views:
            if view is not spared:
                view.close()
        for layer in list(layers):
            is_spared = spared is not None and is_one_image(layer, spared.image_layer)
            if not is_spared and any(is_one_image(layer, image) for image in images):
                layers.remove(layer)

    def _hide_all_but(self, view: View | None) -> None:
        """Other layers, such as a kept cut, are the user's to delete."""
        own = [] if view is None else [view.image_layer, *view.layers]
        others = (layer for layer in self._viewer.layers if layer not in own)
        set_visible(
            [layer for layer in others if AID_KEY not in layer.metadata], False
        )  # panels renew theirs

    def _take_up(self, view: View, member: Member, file: ImageFile, recipe: Settings) -> None:
        """What is on screen counts, so its choices become the recipe's."""
        if view.is_closed:
            self._go(member)
            return
        if self.index >= 0:
            resume = _tool_restorer(self._view_of(self.member))
            self._close_image()
            self._hide_all_but(view)
            set_visible(filter(None, (view.image_layer, view.regions_layer)), True)
            bring_into_view(view)
            resume(view)
        self._arrive(view, member, file, recipe)

    def _enter(self, member: Member, opened: Opened) -> Iterator[None]:
        last, document, collection = self._view_of(self.member), opened.document, self.collection
        if last is not None and self._has_changed(last):  # edited while we were busy
            yield from self.save(lambda: self._enter(member, opened)) or ()
            return
        old, work = opened.misfit, collection.place_of(member)
        grid = document.shape, document.frame_axes
        shows_old_marks = old is not None and (old.shape, old.frame_axes) == grid
        if old is not None and shows_old_marks:
            document.take_work_of(old)
        elif (before := last or self.view) is not None and collection.work_of(member) is None:
            _carry_over(before.document, document)
        opened.following(collection.recipe)
        resume = _tool_restorer(last)
        onward = -1 if self.members.index(member) == self.index - 1 else 1
        self._close_image(spared=last)
        self._hide_all_but(last)
        if last is not None and reuse_view(last, document):
            view = last
        else:
            self._close_image()
            yield from adding_layers(view := open_view(document, self._viewer))
            if view.is_closed:
                return
        # Old work that is not shown is another's, and is not replaced without a question.
        if old is None or shows_old_marks:
            file_of(view).mark_saved(work)
        else:
            file_of(view).pass_over(work)
        bring_into_view(view)
        resume(view)
        self._arrive(view, member, opened.file, recipe_of(view.settings, document.source, opened.file))
        if old is not None:
            fate = "Check the old marks: outputs leave them out until you edit it or tick Done."
            fate = fate if shows_old_marks else f"It starts afresh; the old work is still in {work.name}."
            show_warning(f"{member.path.name} has changed since its work was saved. {fate}")
            self.set_done(self.index, False, lambda: None)
        if 0 <= self.index + onward < len(self.members):
            self.ahead.start(self.collection, self.members[self.index + onward])

    def _arrive(self, view: View, member: Member, image: ImageFile, chosen: Settings) -> None:
        self.view, self.index, self._file, self._chosen = view, self.members.index(member), image, chosen
        file, place = file_of(view), self.collection.place_of(member)
        file.folder, file.path, file.beside = self.collection.home, file.path or place, (place, image.data)
        with suppress(OSError):
            self.collection.stop_at(member)
        self.take_recipe()
        self.moved.emit()


def _place(path: Path) -> Path:
    """The same for any way to its folder. The file itself may be a link."""
    return path.parent.resolve() / path.name


def _without_level(recipe: Settings) -> Settings:
    return replace(recipe, threshold=None, regions=None, best=None)


def _carry_over(last: Document, document: Document) -> None:
    """How the user annotates, to an image with no work yet."""
    old, work = last.annotations, document.annotations
    work.names, work.backgrounds = dict(old.names), old.backgrounds
    work.fill, work.unseeded = "nothing" if old.fill == "nothing" else None, old.unseeded
    if last.source.settings.detector == document.source.settings.detector:
        work.limit, work.appearance = old.limit, old.appearance


def _tool_restorer(last: View | None) -> Callable[[View], None]:
    """A call that makes another view go on with this one's tool, class and style."""
    outlines, kind = (last.outlines, last.current_class) if last else (False, None)
    tool = None if last is None else last.pointer.tool

    def resume(view: View) -> None:
        view.selected, view.current_class = None, kind or view.current_class
        if view.outlines != outlines:
            view.outlines = outlines
        if tool and view.pointer.tool != tool:
            with suppress(ValueError):  # such as picking in a volume
                view.pointer.tool = tool

    return resume


def _opened(collection: Collection, member: Member, progress: Progress) -> Opened:
    opened = collection.spec_of(member).open(progress, READ_WHOLE)
    made_ready(opened.document, opened.document.frames[0], progress)
    return opened


class _Ahead:
    """Opens the image that the user is likely to want next."""

    def __init__(self) -> None:
        self._runner = Runner()
        self._key: tuple[Any, ...] = ()
        self._opened = Future[Opened | None]()

    @property
    def is_ready(self) -> bool:
        return self._opened.done()

    def start(self, collection: Collection, member: Member) -> None:
        self._key, self._opened = self._key_of(collection, member), (opened := Future[Opened | None]())

        def work(progress: Progress) -> None:
            ready = None
            if opened.set_running_or_notify_cancel():
                try:
                    ready = _opened(collection, member, progress)
                finally:
                    opened.set_result(ready)
                prepare_ahead(ready.document)

        self._runner.start(work, lambda _: None, lambda _: None)  # a bad file is named when it is reached

    def take(self, collection: Collection, member: Member) -> Callable[[Progress], Opened]:
        """A job that gives this image: what is ready or under way, if its files and recipe are the same."""
        is_same = self._key == self._key_of(collection, member)
        opened = self._opened if is_same and not self._opened.cancel() else None
        self._key, self._opened = (), Future()
        if opened is None:
            self.cancel()

        def work(progress: Progress) -> Opened:
            while opened is not None and not wait([opened], 0.1).done:
                progress("Segmenting", 0.5)
            return (opened and opened.result()) or _opened(collection, member, progress)

        return work

    def cancel(self) -> None:
        self._runner.cancel()

    @staticmethod
    def _key_of(collection: Collection, member: Member) -> tuple[Any, ...]:
        stamps = [stamp_of(path) for path in (member.path, *collection.places(member))]
        return member, stamps, collection.is_done(member), _without_level(collection.recipe)
