"""The Measure tab."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import LineEdit
from napari.layers import Labels, Layer, Surface
from napari.utils.notifications import show_info
from qtpy.QtCore import QStringListModel, Qt
from qtpy.QtWidgets import QCompleter

from ....core.arrays import Array
from ....core.files import PathLike
from ....core.progress import Progress, cancellable
from ....editing.result import frame_pixels
from ....io.write.meshes import MESH_FORMATS, write_meshes
from ....measure import columns
from ....measure.formulas import parse_formula
from ....measure.meshes import meshes
from ....measure.regions import Regions
from ...dialogs import choose_file
from ...layers.colours import palette
from ...layers.geometry import geometry_of
from ...layers.images import is_one_image
from ...layers.live import set_visible
from ...layers.owner import is_result, is_users_image, is_users_labels
from ...view import View
from ...work.tasks import JobGroup, reported
from ...work.work_file import beside, file_of
from .. import controls as ui
from ..subject import Subject
from .measuring import Measuring, possible
from .ranges import Ranges, Removable
from .table import TableWindow

OWN_IMAGE = "Its own image"
MOST_SURFACES = 5000
USUAL_COLUMNS = ("touches_edge",)
_UNLISTED = (*columns.DEFAULT, "volume", "index", "label", "num_pixels", "intensity_mean")


class FormulaEdit(LineEdit):
    """A line for a new column. It completes the names of the others."""

    value: Any

    def __init__(self, add: Callable[[str], None]) -> None:
        super().__init__(tooltip="Type a name and an expression, then Enter. + - * / ** sqrt log min max")
        self._add, self._names = add, QStringListModel(self.native)
        self.completer = QCompleter(self._names, self.native)
        self.completer.setWidget(self.native)
        self.completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self.completer.activated[str].connect(self._complete)
        self.native.setPlaceholderText("New column, as in radius = sqrt(area / pi)")
        self.native.textEdited.connect(self._suggest)
        self.native.returnPressed.connect(reported(self._entered))

    def offer(self, names: list[str]) -> None:
        if names != self._names.stringList():
            self._names.setStringList(names)

    def _word(self) -> str:
        """The start of a name before the cursor, on the right of the = sign."""
        typed = self.native.text()[: self.native.cursorPosition()].partition("=")[2]
        return re.split(r"\W", typed)[-1]

    def _suggest(self) -> None:
        self.completer.setCompletionPrefix(word := self._word())
        if word[:1].isalpha() and word not in self._names.stringList():
            self.completer.complete()
        else:
            self.completer.popup().hide()

    def _complete(self, name: str) -> None:
        self.native.cursorBackward(True, len(self._word()))
        self.native.insert(name if name.isidentifier() else f"`{name}`")

    def _entered(self) -> None:
        is_choosing = self.completer.popup().isVisible() and self.completer.popup().currentIndex().isValid()
        if self.value.strip() and not is_choosing:
            self._add(self.value)
            self.value = ""


class MeasurePanel(ui.Panel):
    """It measures only while the tab, the table or the colours are in view."""

    needs_view = False

    def __init__(self, viewer: Any, jobs: JobGroup) -> None:
        self._viewer, self._jobs, self._images = viewer, jobs, dict[Any, str]()
        self._surface: Surface | None = None
        self._covered: list[Layer] = []  # hidden for the sake of that surface
        self.measuring, self.window = Measuring(self._is_wanted), TableWindow(viewer, self._table_toggled)
        layers = partial(ui.LayerChoice, viewer, is_users_labels, action=self._follow_choices)
        self.subject = layers("The regions to measure.", none="The result")
        self.within = layers("Tell which object of this layer holds each region.", none="None")
        self.images = ui.TickMenu(self._image_options, "The images that intensities come from.", OWN_IMAGE)
        self.columns = ui.TickMenu(self._column_options, "Tick more columns.", *USUAL_COLUMNS)
        self.columns.text, self.measuring.more = "Columns", self.columns.chosen
        tip = "Show a row for each region, under the canvas."
        self.show_table = ui.button("Table", tip, lambda: self.window.open(not self.window.is_open), True)
        self.ranges, self.formula = Ranges(viewer, self.measuring), FormulaEdit(self._add_column)
        self.formulas = Removable("column", lambda name: self.measuring.set_column(name, None))
        table = self._saving("Export…", "Write this table, for all frames.", "table")
        contacts = self._saving("Contacts…", "Write who touches whom, and by how much.", "neighbours")
        self.meshes = self._saving("Meshes…", "Write a mesh of each region, in real units.", "meshes")
        self.surfaces = ui.button("Surfaces", "Show the regions as surfaces, in 3D.", self.add_surfaces)
        self.only_selected = ui.check(
            "Selected rows only", "For Surfaces and Meshes. Otherwise, all regions."
        )
        more = (
            ui.form({"Inside": self.within}),
            self.only_selected,
            ui.row(contacts, self.surfaces, self.meshes),
        )
        self.more = ui.Fold("Parents, contacts and 3D", *more)
        top = ui.row(self.subject, self.images), ui.row(self.columns, self.show_table, table)
        super().__init__(*top, self.formula, self.formulas, self.ranges, self.more)
        self.native.layout().setStretch(4, 1)
        self.measuring.changed.connect(self._show)
        self.images.ticked.connect(self._follow_choices)
        self.columns.ticked.connect(self._columns_ticked)
        self.lasting.on(self._layer_removed, viewer.layers.events.removed)
        self.lasting.on(self._uncover, viewer.dims.events.ndisplay)
        self.set_view(None)

    def set_view(self, view: View | None) -> None:
        is_new = view is None or view is not self._view
        super().set_view(view)
        if is_new:
            self._follow_choices()

    def bind(self, view: View) -> None:
        self.follow(self._follow_columns, view.marks_changed)
        self.follow(self._show_marks, view.marks_changed)
        self.follow(self._follow_image, view.tree_changed)

    def tick_columns(self, names: Sequence[str]) -> None:
        self.columns.chosen = [name for name in names if name in columns.PROPERTIES]
        if self.columns.chosen != self.measuring.more:
            self.measuring.ask_for(self.columns.chosen)

    def appeared(self) -> None:
        self.measuring.update()

    def let_go(self) -> None:
        super().let_go()
        self.measuring.stop()
        self.window.close()
        self.ranges.stop_colouring()

    def export(self, what: str, path: PathLike) -> None:
        """The "table" or the "neighbours" of all frames, or the "meshes" of the one in view."""
        from ....io.write.tables import write_csv

        result, frame = self.measuring.result(), self.measuring.require_subject().frame
        names, ids = self.measuring.properties, self._meshed_ids() if what == "meshes" else []

        def write(progress: Progress) -> str:
            if what == "meshes":
                with cancellable(progress) as report:
                    report("Making surfaces", 0)
                    write_meshes(path, found := result[frame], result.geometry, ids or None)
                return f"{len(ids or found.ids):,} meshes"
            if what == "table":
                table = result.table(possible(names, result[frame]), progress)
            else:
                table = result.neighbours(progress)
            write_csv(path, table)
            return f"{len(table):,} rows"

        self._jobs.start(write, lambda written: show_info(f"Wrote {written} to {path}"))

    def add_surfaces(self) -> None:
        """An ordinary layer, in the colours that the regions have now. It takes the labels' place in view."""
        subject, ids = self.measuring.require_subject(), self._meshed_ids()
        result = self.measuring.result()
        frame, place, labels, by_value = subject.frame, subject.place, subject.layer, self.ranges.colours

        def show(data: list[Array]) -> None:
            if labels not in self._viewer.layers:
                return
            found, places = np.unique(data[2], return_inverse=True)
            colours = palette()[by_value.shades_at(found)] if by_value.layer else labels.colormap.map(found)
            options = {"name": f"{labels.name} surfaces", "shading": "smooth", **geometry_of(labels)}
            covered = [each for each in subject.view.layers if is_result(each)] if subject.view else [labels]
            self._uncover()
            self._viewer.dims.ndisplay = 3
            self._covered = [
                one for one in (*covered, by_value.layer) if isinstance(one, Labels) and one.visible
            ]
            set_visible(self._covered, False)
            self._surface = Surface(tuple(data), vertex_colors=colours[places, :3], **options)
            self._viewer.add_layer(self._surface)

        self._jobs.start(lambda progress: _surfaces(result[frame].regions(), ids, place, progress), show)

    def _uncover(self) -> None:
        """The labels take the place of their surfaces again."""
        if self._surface is not None:
            set_visible([self._surface], False)
            set_visible(self._covered, True)
            self._surface, self._covered = None, []

    def _meshed_ids(self) -> list[int]:
        """An empty list stands for all. Most edits select a region, so a selection alone means nothing."""
        if self.only_selected.value and not self.window.table.chosen:
            raise ValueError('No row is selected. Select some, or untick "Selected rows only".')
        return self.window.table.chosen if self.only_selected.value else []

    def _columns_ticked(self) -> None:
        self.measuring.ask_for(self.columns.chosen)
        if self._view is not None and file_of(self._view).folder is None:
            self._view.annotations.properties = tuple(self.columns.chosen)

    def _follow_columns(self) -> None:
        """Work has its own ticks, or takes those that are there. A folder has one set for all images."""
        if file_of(self.view).folder is None:
            if (saved := self.view.annotations.properties) is not None:
                self.tick_columns(saved)
            elif tuple(self.columns.chosen) != USUAL_COLUMNS:
                self._columns_ticked()

    def _saving(self, text: str, tooltip: str, what: str) -> Any:
        def ask() -> None:
            subject = self.measuring.require_subject()
            formats = MESH_FORMATS if what == "meshes" else {".csv": "Table"}
            name = beside(subject.view, what) if subject.view else f"{subject.layer.name} {what}"
            if path := choose_file(self.native, f"Export {what}", name, formats):
                self.export(what, path)

        return ui.button(text, tooltip, ask)

    def _is_wanted(self) -> bool:
        return self.native.isVisible() or self.window.is_open or self.ranges.colour.value

    def _subject(self) -> Subject | None:
        layer = self.subject.value or (self._view and self._view.regions_layer)
        return None if layer is None else Subject(self._viewer, layer)

    def _image_options(self) -> list[tuple[str, Any]]:
        layers = list(filter(is_users_image, reversed(self._viewer.layers)))
        view = None if self.subject.value else self._view
        if view is None or not frame_pixels(view.document.source, view.frame).channels:  # as of a contour map
            return [(layer.name, layer) for layer in layers]
        others = [layer for layer in layers if not is_one_image(layer, view.image_layer)]
        return [(OWN_IMAGE, OWN_IMAGE), *((layer.name, layer) for layer in others)]

    def _column_options(self) -> list[tuple[str, str]]:
        ndim = 2 if (subject := self._subject()) is None else len(subject.axes.space)
        names = [name for name in columns.PROPERTIES if name not in _UNLISTED and columns.fits(name, ndim)]
        return [(name, name) for name in names]

    def _ticked_images(self) -> dict[Any, str]:
        return {thing: title for title, thing in self._image_options() if thing in self.images.chosen}

    def _follow_choices(self) -> None:
        subject, self._images = self._subject(), self._ticked_images()
        self.images.text = ", ".join(self._images.values()).replace("&", "&&") or "No image"
        layers = [thing for thing in self._images if thing is not OWN_IMAGE]
        self.window.follow(subject)
        self.measuring.follow(subject, OWN_IMAGE in self._images, layers, self.within.value)

    def _follow_image(self) -> None:
        """A new build may have an image where the last had a contour map."""
        if self._ticked_images() != self._images:
            self._follow_choices()

    def _layer_removed(self, event: Any) -> None:
        if event.value in self.images.chosen:
            self.images.tick(event.value, False)
        elif event.value is self.ranges.colours.layer:
            self.ranges.colour.value = False
        elif event.value is self._surface:
            self._uncover()

    def _add_column(self, text: str) -> None:
        formula = parse_formula(text)
        self.measuring.set_column(formula.name, formula.expression)
        self.ranges.plot(formula.name)

    def _show(self) -> None:
        subject = self.measuring.subject
        self.window.show(self.measuring.measured)
        self.ranges.show_column()
        self.formula.offer(self.ranges.offered)
        self.surfaces.enabled = self.meshes.enabled = subject is not None and len(subject.axes.space) == 3
        self.only_selected.visible = self.meshes.enabled
        self._show_marks()

    def _show_marks(self) -> None:
        if self._is_wanted():  # a hidden tab must not slow the slider
            self.ranges.show_filters()
            self.formulas.show_lines({name: str(each) for name, each in self.measuring.formulas.items()})

    def _table_toggled(self) -> None:
        self.show_table.native.setChecked(self.window.is_open)
        self.measuring.update()


def _surfaces(regions: Regions, ids: Sequence[int], place: dict[int, int], progress: Progress) -> list[Array]:
    """Vertices in the layer's own pixels, faces, and each vertex's label."""
    chosen = ids or regions.ids.tolist()
    if not 0 < len(chosen) <= MOST_SURFACES:
        raise ValueError(
            f"Surfaces shows 1 to {MOST_SURFACES:,} regions, not {len(chosen):,}. Use selected rows."
        )
    parts, count = [], 0
    for done, (label, mesh) in enumerate(meshes(regions, chosen)):
        progress("Making surfaces", done / len(chosen))
        owners = np.full(len(mesh.vertices), label)
        parts.append((mesh.vertices / regions.spacing, mesh.faces + count, owners))
        count += len(mesh.vertices)
    vertices, faces, labels = map(np.concatenate, zip(*parts, strict=True))
    for axis, position in sorted(place.items()):
        vertices = np.insert(vertices, axis, position, axis=1)
    return [vertices, faces, labels]
