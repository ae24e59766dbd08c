"""The Track tab: settings, doubts, the followed cell's family and a plot of it; and the scores of tracks."""

from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, Label, SpinBox
from napari.utils.notifications import show_info
from psygnal import Signal
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QFileDialog

from ...api.exporting import TRACK_FORMATS, export
from ...api.result import as_result
from ...api.scoring import compare_tracks, lineage_beside
from ...core.progress import Progress
from ...measure import columns
from ...tracking.linking import TrackSettings
from ...tracking.tracks import Position, Tracks, is_movie
from ..layers.colours import label_colours
from ..layers.geometry import finest
from ..layers.images import path_of
from ..layers.owner import Connection
from ..tools.tool import Keys
from ..view import View
from ..work.tasks import JobGroup, Runner
from ..work.unsaved import beside, choose_file
from .controls import Fold, ViewPanel, button, narrow, note, quietly, reported, row
from .score_displays import MARK, TruthMenu

EXPORTS = {
    ".csv": "A row for each object",
    ".lineage.csv": "A row for each track",
    ".tif": "Labels by track",
    **TRACK_FORMATS,
    ".ctc": "Cell Tracking Challenge folder",
}
NOT_PLOTTED = ("index", "t", "time", "track", "parent")


class TimePlot(pg.PlotWidget):
    """A line for each track of a family, over the frames. A click tells the nearest object."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__(enableMenu=False, background=None)
        self._now, self._points = pg.InfiniteLine(pen=pg.mkPen(MARK)), np.empty((0, 3))
        self.setMinimumHeight(64)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.getAxis("left").setWidth(44)

    def sizeHint(self) -> QSize:
        return QSize(300, 64)

    def show_lines(self, view: View, lines: dict[int, Any], forks: bool = False) -> None:
        """By track, rows of frame, height and object. With `forks`, each joins its mother's end."""
        self.clear()
        tracks, cell = view.tracking.tracks, view.tracking.cell
        self._points = np.concatenate([np.empty((0, 3)), *lines.values()])
        if tracks is None:
            return
        for track, points in lines.items():
            line, mother = points[:, :2], tracks.graph.mothers[track - 1]
            if forks and mother in lines:
                line = np.vstack([end := lines[mother][-1, :2], (end[0], line[0, 1]), line])
            width = 3 if cell >= 0 and track == tracks.graph.tracks[cell] else 1
            pen = pg.mkPen(*(label_colours()[view.tracking.hues[track]][:3] * 255).astype(int), width=width)
            self.addItem(pg.PlotCurveItem(*line.T, pen=pen, connect="finite"))
        self.addItem(self._now, ignoreBounds=True)
        self.setXRange(0, len(view.document) - 1)

    def show_frame(self, time: int) -> None:
        self._now.setValue(time)

    def mousePressEvent(self, event: Any) -> None:
        box = self.getViewBox()
        at = box.mapSceneToView(self.mapToScene(event.position().toPoint()))
        far = np.hypot(*((self._points[:, :2] - (at.x(), at.y())) / box.viewPixelSize()).T)
        if np.isfinite(far).any():
            self.picked.emit(int(self._points[np.nanargmin(far), 2]))


def family_of(tracks: Tracks, cell: int) -> dict[int, Any]:
    """By track of the cell's family: rows of frame, height in the tree, and object."""
    graph = tracks.graph
    members = np.flatnonzero((graph.families == graph.families[cell]) & (tracks.numbers > 0))
    numbers, heights = np.unique(tracks.numbers[members]).tolist(), dict[int, float]()
    daughters = {track: [each for each in numbers if graph.mothers[each - 1] == track] for track in numbers}
    waiting = [track for track in numbers if graph.mothers[track - 1] not in daughters]
    while waiting:
        waiting += daughters[track := waiting.pop()]
        if not daughters[track]:
            heights[track] = len(heights)
    lines = {}
    for track in reversed(numbers):  # daughters come after their mother
        if daughters[track]:
            heights[track] = float(np.mean([heights[each] for each in daughters[track]]))
        own = members[tracks.numbers[members] == track]
        lines[track] = np.column_stack([graph.times[own], np.full(len(own), heights[track]), own])
    return lines


class TrackPanel(ViewPanel):
    def __init__(self, jobs: JobGroup) -> None:
        self._jobs, self.runner, self._seen = jobs, Runner(), set[Position]()
        self._tables: tuple[Tracks | None, dict[tuple[int, str], Any]] = None, {}
        self._shown: tuple[object, ...] = ()
        self.on = button(
            "Track", "Follow the cells, and keep up with every edit.", self._switch, checkable=True
        )
        self.next = button(
            "Next doubt (N)", "Go to the link that is likeliest to be wrong.", self._next_doubt
        )
        self.export = button("Export…", f"{', '.join(EXPORTS.values())}.", self._export)
        self.status = note()
        self.controls = {
            "max_distance": FloatSpinBox(max=1e6, step=1, tooltip="The longest step between two frames."),
            "gap": SpinBox(max=99, tooltip="For how many frames a cell may be missing."),
            "min_length": SpinBox(min=1, max=9999, tooltip="Leave out the tracks that last fewer frames."),
            "divisions": CheckBox(text="Divisions", tooltip="Whether cells divide."),
            "mend": CheckBox(text="Mend", tooltip="Find, part and join cells where a track gives a reason."),
        }
        self.coloured = CheckBox(text="Colour by track", value=True)
        distance, gap, length, *switches = self.controls.values()
        distance.native.setSpecialValueText("any")
        limits = row(Label(value="Step"), distance, Label(value="Gap"), gap)
        self.column = narrow(ComboBox(choices=["area"], tooltip="The column to plot over time."))
        self.fold = Fold(
            "Settings",
            limits,
            row(Label(value="Length"), length, self.coloured),
            row(*switches),
            beside=[self.column],
        )
        super().__init__(row(self.on, self.next, self.export), self.status, self.fold)
        self.tree, self.plot = TimePlot(), TimePlot()
        self.tree.getAxis("left").setTicks([])
        self.tree.hideAxis("bottom")
        for plot, stretch in ((self.tree, 2), (self.plot, 3)):
            self.native.layout().addWidget(plot, stretch)
            plot.picked.connect(self._go_to)
        for control in self.controls.values():
            if hasattr(control.native, "setKeyboardTracking"):
                control.native.setKeyboardTracking(False)
            control.changed.connect(reported(self._change_settings))
        self.coloured.changed.connect(lambda is_on: self.view.tracking.colour(is_on))
        self.column.changed.connect(self._show_cell)

    def links(self, view: View) -> list[Connection]:
        self._seen, self._shown, tracking = set(), (), view.tracking
        return [
            (view.marks_changed, self._show_settings),
            (tracking.changed, self._show_settings),
            (tracking.cell_changed, self._show_cell),
            (view.tree_changed, self._show_cell),
        ]

    def unlink(self) -> None:
        self.runner.cancel()
        super().unlink()

    def keys(self) -> Keys:
        return {"N": self._next_doubt} if self.native.isVisible() and self.view.tracking.tracks else {}

    def _settings(self) -> TrackSettings:
        values = {name: control.value for name, control in self.controls.items()}
        return TrackSettings(**values | {"max_distance": values["max_distance"] or None})

    def _switch(self) -> None:
        view = self.view
        if (
            view.annotations.tracking is not None
            and view.tracking.tracks is None
            and not view.tracking.runner.busy
        ):
            view.tracking.start()  # it was cancelled
        else:
            view.annotations.change(tracking=None if view.annotations.tracking else self._settings())
        self._show_settings()

    def _change_settings(self, _: object) -> None:
        if self.view.annotations.tracking is not None:
            self.view.annotations.change(tracking=self._settings())

    def _show_settings(self) -> None:
        view = self.view
        settings, tracks = view.annotations.tracking, view.tracking.tracks
        self.on.native.setChecked(settings is not None)
        self.next.enabled = self.export.enabled = self.column.enabled = tracks is not None
        if settings is not None or not self._shown:
            with quietly(self.coloured, *self.controls.values()):
                for name, control in self.controls.items():
                    control.value = getattr(settings or TrackSettings(), name) or 0
                self.coloured.value = view.tracking.is_coloured
        self.controls["max_distance"].native.setSuffix(f" {view.document.source.geometry.unit or 'px'}")
        self.status.value = f"{tracks.summary()}. Click a cell." if tracks else ""

    def _next_doubt(self) -> None:
        tracking = self.view.tracking
        if (tracks := tracking.current) is None:
            return
        for cell, reason in tracks.graph.doubts():
            if tracks.numbers[cell] and (position := tracks.position_of(cell)) not in self._seen:
                self._seen.add(position)
                tracking.go_to(cell)
                self.status.value = f"Track {tracks.numbers[cell]} {reason} in frame {position[0]}."
                return
        self._seen.clear()
        self.status.value = "No doubt is left."

    def _go_to(self, cell: int) -> None:
        self.view.tracking.go_to(cell)

    def _show_cell(self) -> None:
        view = self.view
        tracks, cell = view.tracking.tracks, view.tracking.cell
        for plot in (self.tree, self.plot):
            plot.show_frame(view.frame[0] if view.frame else 0)
        shown = tracks, cell >= 0 and tracks and tracks.numbers[cell], self.column.value
        if shown == self._shown:
            return
        self._shown = shown
        lines = family_of(tracks, cell) if tracks and cell >= 0 else {}
        self.tree.show_lines(view, lines, forks=True)
        if tracks is None or not lines:
            self.runner.cancel()
            self.plot.show_lines(view, {})
            return
        if self._tables[0] is not tracks:
            self._tables = tracks, {}
        tables, name, result = self._tables[1], self.column.value, as_result(tracks)
        rare = name if name in columns.PROPERTIES and name not in columns.DEFAULT else ""

        def measure(progress: Progress) -> tuple[list[str], dict[int, Any]]:
            graph, values = tracks.graph, np.full(len(tracks.numbers), np.nan)
            for time in np.unique(np.concatenate(list(lines.values()))[:, 0]).astype(int).tolist():
                progress("Measuring", time / len(graph.frames))
                if (time, rare) not in tables:
                    tables[time, rare] = (
                        result[time,].table([rare] if rare else []).select_dtypes(["number", "bool"])
                    )
                table = tables[time, rare]
                own = [each for each in table if each not in NOT_PLOTTED]
                chosen = next((each for each in own if each.startswith(name.replace("area", "volume"))), None)
                rows = np.searchsorted(graph.frames[time].ids, table["index"])
                values[graph.offsets[time] + rows] = table[name if name in own else chosen or "pixels"]
            found = result[time,]
            more = [each for each in columns.PROPERTIES if columns.fits(each, len(found.pieces.shape))]
            more = [each for each in more if found.pixels.channels or not columns.needs_image(each)]
            offered = list(
                dict.fromkeys([*own, *(each for each in more if each not in (*columns.DEFAULT, "volume"))])
            )
            cells = {track: points[:, 2].astype(int) for track, points in lines.items()}
            return offered, {
                track: np.column_stack([graph.times[at], values[at], at]) for track, at in cells.items()
            }

        self.runner.start(measure, lambda measured: self._show_plot(*measured))

    def _show_plot(self, offered: list[str], lines: dict[int, Any]) -> None:
        chosen = self.column.value
        with quietly(self.column):
            self.column.choices = offered
            self.column.value = chosen if chosen in offered else "volume" if "volume" in offered else "pixels"
        self.plot.show_lines(self.view, lines)

    def _export(self) -> None:
        view = self.view
        name = beside(view, f"{view.document.source.name} tracks".strip())
        if chosen := choose_file(self.native, "Export tracks", name, EXPORTS):
            self.export_to(Path(chosen))

    def export_to(self, path: Path) -> None:
        """By a suffix of `EXPORTS`."""
        work = self.view.snapshot()
        format = "ctc" if path.suffix == ".ctc" else "lineage" if path.name.endswith(".lineage.csv") else None
        self._jobs.start(
            lambda progress: export(path, work, format=format, progress=progress),
            lambda report: show_info(str(report)),
        )


class TrackScoreRow(ViewPanel):
    """In the Scores tab, while there are tracks and a truth of the movie's shape."""

    def __init__(self, truth: TruthMenu) -> None:
        self._truth, self.runner = truth, Runner()
        self.lineage: Path | None = None
        self.text = note()
        choose = button(
            "Lineage…", "The truth's rows of id, first frame, last frame and parent.", self._choose
        )
        super().__init__(row(self.text, choose))
        self[0].native.layout().setStretch(0, 1)

    def links(self, view: View) -> list[Connection]:
        self.lineage = None
        return [(view.tracking.changed, self.score)]

    def unlink(self) -> None:
        self.runner.cancel()
        super().unlink()

    def score(self) -> None:
        view, chosen = self._view, self._truth.chosen
        tracks = view.tracking.tracks if view and is_movie(view.document.axes) else None
        self.visible = bool(view and tracks and chosen and finest(chosen[0]).shape == view.document.shape)
        self.runner.cancel()
        if not self.native.isHidden():
            truth, path = finest(chosen[0]), path_of(chosen[0])
            lineage = self.lineage or (lineage_beside(Path(path).parent) if path else None)
            self.runner.start(
                lambda progress: compare_tracks(tracks, truth, lineage, progress),
                lambda scores: self._show(scores, lineage),
                lambda error: setattr(self.text, "value", str(error)),
            )

    def _show(self, scores: Any, lineage: Path | None) -> None:
        divisions = f"division F1 {scores.division_f1:.2f}" if lineage else "no lineage"
        self.text.value = f"TRA {scores.tra:.3f}, LNK {scores.lnk:.3f}, {divisions}"

    def _choose(self) -> None:
        if path := QFileDialog.getOpenFileName(self.native, "The true lineage", "", "Lineages (*.txt)")[0]:
            self.lineage = Path(path)
            self.score()
