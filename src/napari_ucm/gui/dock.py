"""The plugin's widget. It reads from top to bottom as the work goes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from magicgui.widgets import Container, ProgressBar
from napari.utils.notifications import notification_manager
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTabWidget

from ..collection.recipe import read_recipe
from ..editing.document import Document
from ..editing.settings import FILTERS, LEVEL, Settings
from ..hierarchy.merging.rules import RULES
from ..tracking.tracks import is_movie
from .keyboard import Keyboard
from .layers.geometry import frame_in_view, unwrapped
from .layers.live import set_visible
from .layers.owner import Connections
from .layers.sources import layer_source
from .panels import controls as ui
from .panels.dendrogram import TreePanel
from .panels.doubts import DoubtPanel
from .panels.files_panel import FilesPanel, FolderPanel
from .panels.learn_panel import LearnPanel
from .panels.level import LevelPanel
from .panels.measure.panel import MeasurePanel
from .panels.objects import ObjectsPanel
from .panels.scores import ScorePanel
from .panels.setup import InputPanel
from .panels.toolbar import ToolBar
from .panels.track import TrackPanel
from .private import keep_context_current, unfold_messages, window_of
from .showing import adding_layers, is_same_work, offer_recovery, open_view, prepared, show_rebuilt
from .tools.pointer import is_drawable
from .tools.tool import Keys
from .view import View, find_view, views_in
from .work.tasks import JobGroup, Runner
from .work.warm_up import rehearse
from .work.work_file import file_of

WIDTH = 364  # with room for a scroll bar


class Tabs(QTabWidget):
    """They take the room that is left. A list or a plot fills its page."""

    def __init__(self, pages: dict[str, ui.Column]) -> None:
        super().__init__()
        self.titles = list(pages)
        self.setStyleSheet("QTabBar::tab { padding: 3px 5px; }")
        self.setSizePolicy(ui.Policy.Preferred, ui.Policy.Ignored)
        self.setMinimumHeight(100)
        for title, page in pages.items():
            page.margins = (2, 6, 2, 2)
            page.native.layout().addStretch(0)
            self.addTab(ui.Scroll(page), title)

    def open(self, title: str) -> None:
        self.setCurrentIndex(self.titles.index(title))


class Dock(Container):
    """It works on the view whose layer was selected last."""

    def __init__(self, napari_viewer: Any) -> None:
        rehearse()
        super().__init__(labels=False)
        self.viewer = viewer = unwrapped(napari_viewer)
        self.runner, self.jobs = runner, jobs = Runner(), JobGroup()
        self.view: View | None = None
        self._folder: object = None  # the one that was last arrived in
        self.inputs, self.level = InputPanel(viewer, self.segment), LevelPanel(runner, jobs)
        self.toolbar, self.doubts, self.dendrogram = ToolBar(viewer), DoubtPanel(), TreePanel()
        self.learn, self.objects = LearnPanel(viewer, runner, self.inputs, self.segment), ObjectsPanel(jobs)
        self.measure, self.track = MeasurePanel(viewer, jobs), TrackPanel(jobs)
        self.scores = ScorePanel(viewer)
        self.steps = FolderPanel(viewer, runner, self._folder_settings, self.measure.measuring)
        self.files = FilesPanel(self.steps, jobs, self.settings, self.use_settings)
        self.steps.moved.connect(self._follow_folder)
        self.measure.columns.ticked.connect(self._keep_columns)
        self.objects.files_changed.connect(self.steps.show_list)
        self._panels: list[ui.Panel] = [self.level, self.objects, self.toolbar, self.doubts, self.dendrogram]
        self._panels += [self.toolbar.seeds, self.measure, self.track, self.scores, self.steps, self.files]
        self._lay_out()
        keep_context_current(self.viewer)
        window = window_of(self.viewer)
        self._keyboard = None if window is None else Keyboard(self.native, window, self.keys, self._pan)
        layers, self._links, self._view_links = viewer.layers, Connections(), Connections()
        self._links.on(self._follow_selection, layers.selection.events.active, layers.events.inserted)
        self._links.on(self._show_busy, runner.changed, jobs.changed)
        self._links.on(self._unfold_messages, notification_manager.notification_ready)
        ui.when_destroyed(self, self._let_go)
        self.native_parent_changed.connect(self._stop_if_undocked)
        self.set_view(next(reversed(views_in(self.viewer)), None))
        if self.view is not None and (folder := file_of(self.view).folder) is not None and folder.is_dir():
            self.steps.open_folder(folder)  # the dock was closed in the middle of it
        offer_recovery(self.viewer)

    def _lay_out(self) -> None:
        """Only the set-up, the level and the tabs' pages scroll, so Segment and the tools stay in view."""
        self.setup, self.progress = ui.Fold("Set-up", self.inputs), ProgressBar(max=100)
        self.stop = ui.button("Cancel", "Stop at the next step. Your work stays as it is.", self.cancel)
        self.status = ui.row(self.progress, self.stop)  # in place of the set-up's title, while something runs
        title = self.setup.pop(0)
        title.extend([self.status, self.inputs.run])
        self.inputs.run.native.setFixedWidth(96)
        self.setup.toggled.connect(self._show_setup)
        self.setup.header.native.setSizePolicy(ui.Policy.Ignored, ui.Policy.Fixed)
        correct = ui.Column(self.doubts, self.dendrogram, self.learn)
        correct.native.layout().setStretch(1, 1)
        pages = {"Correct": correct, "Objects": self.objects, "Measure": self.measure, "Track": self.track}
        self._pages = pages | {"Scores": self.scores, "Files": self.files}
        self._top, self.tabs = ui.Column(self.setup, self.level), Tabs(self._pages)
        self.margins = (6, 4, 6, 4)
        self.extend([ui.Column(self.steps.stepper, title), self.toolbar])
        self.native.layout().insertWidget(1, ui.Scroll(self._top))
        self.native.layout().addWidget(self.tabs, 1)
        self.native.layout().setSpacing(6)
        self.native.setMinimumWidth(WIDTH)
        self.native.setSizePolicy(ui.Policy.Preferred, ui.Policy.Expanding)

    def _show_setup(self, is_open: bool) -> None:
        """Closed, its title sums it up, on two lines if need be."""
        self.setup.visible = self.inputs.run.visible = is_open
        if not is_open and self.view is not None and (summary := self.inputs.summary):
            font, room = self.setup.header.native.fontMetrics(), WIDTH - 40
            lines = summary.rsplit(" · ", 1) if font.horizontalAdvance(summary) > room else [summary]
            lines = [font.elidedText(line, Qt.TextElideMode.ElideMiddle, room) for line in lines]
            self.setup.header.text = "▸ " + "\n   ".join(lines).replace("&", "&&")

    def keys(self) -> Keys:
        """What each key does now. Later panels come before earlier ones."""
        if self.view is None or not self.view.is_ready or is_drawable(self.viewer.layers.selection.active):
            return self.steps.keys()
        return {name: action for panel in self._panels for name, action in panel.keys().items()}

    def _unfold_messages(self) -> None:
        if (window := window_of(self.viewer)) is not None:
            unfold_messages(window)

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
            self._view_links.on(self._view_closed, view.closed)
            self._view_links.on(self._show_busy, *(runner.changed for runner in view.runners))
            if with_source and not self.runner.busy:
                self._show_source(view)
        for panel in self._panels:
            panel.set_view(view)
        self.tabs.setTabVisible(self.tabs.titles.index("Track"), bool(view and is_movie(view.document.axes)))
        self.level.visible = self.toolbar.visible = view is not None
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
            yield from adding_layers(view := open_view(document, self.viewer, layer))
            for old in () if view.is_closed else earlier:
                if old.document.source.corner is not None and not old.annotations.marks:
                    old.close()
                set_visible([each for each in old.layers if each is not layer], False)

        self.runner.start(lambda progress: prepared(source, frame, progress), show)

    def cancel(self) -> None:
        for runner in self._runners():
            runner.cancel()
        self.level.set_view(self.view)

    def _runners(self) -> list[Runner]:
        return [self.runner, *self.jobs.runners, *(self.view.runners if self.view else ())]

    def _show_busy(self) -> None:
        working = next((runner for runner in self._runners() if runner.busy), None)
        self.status.visible, self.setup.header.visible = working is not None, working is None
        if working is not None:
            bar = self.progress.native  # magicgui's own setter would run the event loop, inside this call
            bar.setValue(round(bar.maximum() * min(max(working.share, 0), 1)))
            bar.setFormat(f"{working.step or 'Starting'}…")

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
        folder = self.steps.folder
        if folder is not None and folder.view is not None and not folder.view.is_closed:
            if folder is not self._folder and folder.view.document.source.settings.detector == "photo":
                self.tabs.open("Objects")
            if folder is not self._folder and folder.collection.properties:
                self.measure.tick_columns(folder.collection.properties)
            self._folder = folder
            self._show_source(folder.view)  # first, since the set-up's title is made from it
            self.set_view(folder.view)
            self.inputs.mask.value = None  # it was another image's
            self.learn.move_to(folder, folder.view)
            self.scores.set_image(folder.members[folder.index].path)

    def _keep_columns(self) -> None:
        if self.steps.folder is not None:
            self.steps.folder.change(properties=tuple(self.measure.measuring.properties))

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
