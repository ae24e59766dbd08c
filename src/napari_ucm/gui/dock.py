"""The plugin's widget. It reads from top to bottom as the work goes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from magicgui.widgets import Container, ProgressBar
from qtpy.QtWidgets import QSizePolicy

from ..collection.recipe import read_recipe
from ..editing.document import Document
from ..editing.settings import FILTERS, LEVEL, Settings
from ..hierarchy.merging.rules import RULES
from ..tracking.tracks import is_movie
from .keyboard import Keyboard
from .layers.geometry import frame_in_view, unwrapped
from .layers.live import set_visible
from .layers.owner import Connection, Connections
from .layers.sources import layer_source
from .panels.controls import Column, Fold, Scroll, Tabs, ViewPanel, button, column, row, when_destroyed
from .panels.dendrogram import TreePanel
from .panels.doubts import DoubtPanel
from .panels.files_panel import FilesPanel
from .panels.learn_panel import LearnPanel
from .panels.level import BestRow, LevelPanel, StepsRow
from .panels.measure.panel import MeasurePanel
from .panels.objects import ObjectsPanel
from .panels.scores import ScorePanel
from .panels.setup import InputPanel
from .panels.toolbar import ToolBar
from .panels.track import TrackPanel
from .private import keep_context_current, window_of
from .showing import adding_layers, is_same_work, new_view, prepared, show_rebuilt
from .tools.pointer import is_drawable
from .tools.tool import Keys
from .view import View, find_view, views_in
from .work.recovery import offer_recovery
from .work.tasks import JobGroup, Runner
from .work.warm_up import rehearse
from .work.work_file import file_of


class Status(Column):
    """Progress and cancel. While something runs, they take the place of the set-up's title."""

    def __init__(self, cancel: Any) -> None:
        self.bar = ProgressBar(max=100)
        self.cancel = button("Cancel", "Stop at the next step. Nothing that you had is changed.", cancel)
        super().__init__(row(self.bar, self.cancel))

    def report(self, step: str, share: float) -> None:
        # magicgui's own setter would run the event loop, inside whichever call reports.
        self.bar.native.setValue(round(self.bar.native.maximum() * min(max(share, 0), 1)))
        self.bar.native.setFormat(f"{step}…")


class Dock(Container):
    """It works on the view whose layer was selected last."""

    def __init__(self, napari_viewer: Any) -> None:
        rehearse()
        super().__init__(labels=False)
        self.viewer, self.runner = unwrapped(napari_viewer), Runner()
        self.jobs = JobGroup()
        self.view: View | None = None
        self._folder: object = None  # the one that was last arrived in
        self.inputs, self.status = InputPanel(self.viewer, self.segment), Status(self.cancel)
        self.level, self.toolbar = LevelPanel(self.runner, self.jobs), ToolBar(self.viewer)
        self.scores = ScorePanel(self.viewer)
        self.learn = LearnPanel(self.viewer, self.runner, self.inputs, self.segment)
        self.measure = MeasurePanel(self.viewer, self.jobs)
        self.files = FilesPanel(
            self.viewer,
            self.runner,
            self.jobs,
            self.settings,
            self._folder_settings,
            self.measure.batch_properties,
            self.use_settings,
        )
        self.files.moved.connect(self._follow_folder)
        self.steps, self.best, self.doubts, self.dendrogram = StepsRow(), BestRow(), DoubtPanel(), TreePanel()
        self.objects = ObjectsPanel(self.jobs)
        self.objects.files_changed.connect(self.files.steps.refresh_list)
        self.track = TrackPanel(self.jobs)
        self._panels: list[ViewPanel] = [self.level, self.objects, self.toolbar, self.steps, self.best]
        self._panels += [self.doubts, self.dendrogram, self.measure, self.track]
        self._lay_out()
        keep_context_current(self.viewer)
        window = window_of(self.viewer)
        self._keyboard = None if window is None else Keyboard(self.native, window, self.keys, self._pan)
        layers, self._view_links = self.viewer.layers, Connections()
        self._links = Connections(
            (layers.selection.events.active, self._follow_selection),
            (layers.events.inserted, self._follow_selection),
            *self._progress_of(self.runner, self.jobs),
        )
        when_destroyed(self, self._let_go)
        self.native_parent_changed.connect(self._stop_if_undocked)
        self.set_view(next(reversed(views_in(self.viewer)), None))
        self._show_busy()
        if self.view is not None and (folder := file_of(self.view).folder) is not None and folder.is_dir():
            self.files.open_folder(folder)  # the dock was closed in the middle of it
        offer_recovery(self.viewer)

    def _lay_out(self) -> None:
        """Only the top and the tabs' pages scroll, so the tool bar is always in view."""
        self.setup, correct = Fold("Set-up", self.inputs), column(self.doubts, self.dendrogram, self.learn)
        self.setup[0].append(self.status)
        self.setup.header.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.level.details.append(self.best)
        correct.native.layout().setStretch(1, 1)
        self._pages = {
            "Correct": correct,
            "Objects": self.objects,
            "Measure": self.measure,
            "Track": self.track,
            "Scores": self.scores,
            "Files": self.files,
        }
        self._top = column(self.files.stepper, self.setup, self.steps, self.level)
        self.tabs = Tabs(self._pages)
        self.files.stepper.visible, self.margins = False, (6, 4, 6, 4)
        self.append(self.toolbar)
        self.native.layout().insertWidget(0, Scroll(self._top.native))
        self.native.layout().addWidget(self.tabs, 1)
        self.native.layout().setSpacing(6)
        self.native.setMinimumWidth(364)  # with room for a scroll bar
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def keys(self) -> Keys:
        """What each key does now. Later panels come before earlier ones."""
        if self.view is None or not self.view.is_ready or is_drawable(self.viewer.layers.selection.active):
            return {}
        return {name: action for panel in self._panels for name, action in panel.keys().items()}

    def _pan(self, is_held: bool) -> None:
        if self.view is not None:
            self.view.pointer.is_panning = is_held

    def set_view(self, view: View | None, with_source: bool = True) -> None:
        """Work on this view. `with_source` also shows its image and settings in the set-up."""
        is_open = view is None or (view is self.view and self.setup.is_open)
        if self._keyboard is not None and view is not self.view:
            self._keyboard.release_focus()
        self._view_links.clear()
        self.view = view
        if view is not None:
            self._view_links.add(
                (view.closed, self._view_closed), *self._progress_of(view.builder, view.tracking.runner)
            )
            if with_source and not self.runner.busy:
                self._show_source(view)
        for panel in self._panels:
            panel.set_view(view)
        self.scores.set_view(view)
        self.files.set_view(view)
        self.tabs.offer("Track", view is not None and is_movie(view.document.axes))
        self.steps.visible = self.level.visible = self.toolbar.visible = view is not None
        self.setup.title = (view is not None and self.inputs.summary) or "Set-up"
        self.setup.open(is_open)
        self._show_busy()

    def settings(self) -> Settings:
        """What gives these labels on any image. Nothing in it was read from this image's file."""
        settings, view, layer = self.inputs.settings(), self.view, self.inputs.image.value
        if view is not None and (own := view.settings).detector == settings.detector:
            settings = replace(settings, **{name: getattr(own, name) for name in ("merge", *LEVEL, *FILTERS)})
        if layer is None or settings.axes is None:
            return replace(self._unless_automatic(settings), axes=None)
        return read_recipe(settings, layer_source(layer, settings))

    def _folder_settings(self) -> Settings:
        return replace(self._unless_automatic(self.settings()), axes=None, spacing=None)

    def _unless_automatic(self, settings: Settings) -> Settings:
        """A detector that the user did not choose, and its heights, suit only the image that it was for."""
        if self.inputs.is_users_choice:
            return settings
        merge = settings.merge if settings.merge in RULES else None
        return replace(settings, detector=None, options={}, merge=merge, threshold=None)

    def use_settings(self, settings: Settings) -> None:
        self.inputs.show_settings(settings)
        if self.inputs.image.value is not None:
            self.segment(replace(settings, axes=self.inputs.settings().axes))

    def segment(self, settings: Settings | None = None) -> None:
        """Build in the background. Earlier work on the same pixels and channel is rebuilt, with its marks."""
        layer, source = self.inputs.source(settings or self.inputs.settings())
        earlier = [view for view in views_in(self.viewer) if view.image_layer is layer]
        same = next((view for view in earlier if is_same_work(view.document, source)), None)
        if same is not None and settings is None:
            kept = same.document.source.settings
            if kept.detector == source.settings.detector and kept.merge in RULES:
                source = replace(source, settings=replace(source.settings, merge=kept.merge))
        frame = frame_in_view(self.viewer, layer, source.axes.frame_layout)

        def show(document: Document) -> Iterator[None]:
            if layer not in self.viewer.layers:
                return
            if same is not None and same.can_show(document):
                show_rebuilt(same, document)
                self.set_view(same)
                return
            if same is not None and not same.is_closed:
                same.close_for(document)
            yield from adding_layers(view := new_view(document, self.viewer, layer))
            for old in () if view.is_closed else earlier:
                if old.document.source.corner is not None and not old.annotations.marks:
                    old.close()
                set_visible([each for each in old.layers if each is not layer], False)

        self.status.report("Starting", 0)
        self.runner.start(lambda progress: prepared(source, frame, progress), show)

    def cancel(self) -> None:
        self.jobs.cancel()
        self.runner.cancel()
        if self.view is not None:
            self.view.builder.cancel()
            self.view.tracking.runner.cancel()
            self.level.set_view(self.view)

    def _progress_of(self, *runners: Runner | JobGroup) -> Iterator[Connection]:
        for runner in runners:
            yield from ((runner.progressed, self.status.report), (runner.busy_changed, self._show_busy))

    def _show_busy(self) -> None:
        own = () if self.view is None else (self.view.builder, self.view.tracking.runner)
        busy = self.runner.busy or self.jobs.busy or any(runner.busy for runner in own)
        self.status.visible, self.setup.header.visible = busy, not busy

    def _follow_selection(self) -> None:
        active = self.viewer.layers.selection.active
        view = find_view(active)
        if view is not None and view is not self.view and view.regions_layer in self.viewer.layers:
            self.set_view(view)
        elif view is None and not self.runner.busy:
            self.learn.take(active)

    def _stop_if_undocked(self) -> None:
        if self.native.parent() is None:
            self.runner.cancel()

    def _follow_folder(self) -> None:
        folder = self.files.folder
        if folder is not None and folder.view is not None and not folder.view.is_closed:
            if folder is not self._folder and folder.view.document.source.settings.detector == "photo":
                self.tabs.open("Objects")
            self._folder = folder
            self.set_view(folder.view)
            self._show_source(folder.view)
            self.inputs.mask.value = None  # it was another image's
            self.learn.move_to(folder.view)
            self.scores.set_image(folder.members[folder.index].path)

    def _show_source(self, view: View) -> None:
        if view.image_layer is not None:
            self.inputs.take(view.image_layer)
            self.inputs.show_settings(view.document.source.settings)

    def _view_closed(self) -> None:
        others = (view for view in reversed(views_in(self.viewer)) if not view.is_closed)
        self.set_view(next(others, None), with_source=False)

    def _let_go(self) -> None:
        """The Qt widgets are gone, so only Python objects may be touched."""
        self._links.clear()
        self._view_links.clear()
        self.runner.cancel()
        self.files.steps.stop()
        for panel in (*self._panels, self.files.work):
            panel.unlink()
