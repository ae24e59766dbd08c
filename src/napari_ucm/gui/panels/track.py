"""The Track tab: settings, doubts, the followed cell's family and a plot of it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.utils.notifications import show_info
from psygnal import Signal

from ...api.exporting import TRACK_FORMATS, export
from ...api.result import as_result
from ...core.progress import Progress
from ...measure import columns
from ...tracking.linking import TrackSettings
from ...tracking.tracks import Position, Tracks
from ..dialogs import choose_file
from ..layers.colours import label_colours
from ..tools.tool import Keys
from ..view import View
from ..work.tasks import JobGroup
from ..work.work_file import beside
from . import controls as ui
from .displays import MARK, Plot

EXPORTS = {
    ".csv": "A row for each object",
    ".lineage.csv": "A row for each track",
    ".tif": "Labels by track",
    **TRACK_FORMATS,
    ".ctc": "Cell Tracking Challenge folder",
}
LUMA = 0.299, 0.587, 0.114
NOT_PLOTTED = ("index", "t", "time", "track", "parent")


class TimePlot(Plot):
    """A line for each track of a family, over the frames. A click tells the nearest object."""

    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__(64)
        self.now, self._points = pg.InfiniteLine(pen=pg.mkPen(MARK)), np.empty((0, 3))
        self.getAxis("left").setWidth(44)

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
            width = 4 if cell >= 0 and track == tracks.graph.tracks[cell] else 2
            colour = self.legible(label_colours()[view.tracking.hues[track]][:3])
            self.addItem(pg.PlotCurveItem(*line.T, pen=pg.mkPen(colour, width=width), connect="finite"))
            if len(points) == 1:
                self.addItem(pg.ScatterPlotItem(pos=points[:, :2], pen=None, brush=colour, size=width + 5))
        self.addItem(self.now, ignoreBounds=True)
        self.setXRange(0, len(view.document) - 1)

    def legible(self, rgb: Any) -> tuple[int, ...]:
        """A colour that is far from the text's in brightness, and so near the background's, moves to it."""
        ink = np.array(self.palette().text().color().getRgbF()[:3])
        share = np.clip(abs((ink - rgb) @ LUMA) - 0.35, 0, 0.5)
        return tuple(round(255 * part) for part in rgb + share * (ink - rgb))

    def mousePressEvent(self, event: Any) -> None:
        far = np.hypot(*self.offsets(event, self._points[:, :2]).T)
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


class TrackPanel(ui.Panel):
    def __init__(self, jobs: JobGroup) -> None:
        self._jobs, self._seen, self._shown = jobs, set[Position](), tuple[object, ...]()
        self._tables: tuple[Tracks | None, dict[tuple[int, str], Any]] = None, {}
        self._offered = ["area"]
        self._doubt: tuple[Tracks, int, str] | None = None  # the one that the status names
        self._wants_next = False  # as soon as the tracks have caught up
        self.on = ui.button("Track", "Follow the cells, through every edit.", self._switch, checkable=True)
        self.next = ui.button("Next doubt (N)", "Go to the link that is likeliest wrong.", self._next_doubt)
        self.fine = ui.button("Fine (Y)", "This is right as it is. Keep it, and ask no more.", self._accept)
        self.export = ui.button("Export…", f"{', '.join(EXPORTS.values())}.", self._export)
        changed, self.status, self.tree, self.plot = self._change_settings, ui.Note(), TimePlot(), TimePlot()
        self.controls = {
            "max_distance": ui.number("The longest step to the next frame.", changed, "any", step=1.0),
            "gap": ui.number("For how many frames a cell may be missing.", changed, max=99),
            "min_length": ui.number("Leave out the tracks that last fewer frames.", changed, min=1, max=9999),
            "divisions": ui.check("Divisions", "Whether cells divide.", changed),
            "mend": ui.check("Mend", "Find, part and join cells where a track gives a reason.", changed),
        }
        self.coloured = ui.check("Colour by track", "", lambda is_on: self.view.tracking.colour(is_on), True)
        self.column = ui.choice(lambda _: self._offered, "The column to plot over time.", self._show_cell)
        step, gap, length, *switches = self.controls.values()
        rows = ui.row("Step", step, "Gap", gap), ui.row("Length", length, self.coloured), ui.row(*switches)
        self.fold = ui.Fold("Settings", *rows, beside=[self.column])
        buttons = ui.row(self.on, self.next, self.fine, self.export)
        super().__init__(buttons, self.status, self.fold, self.tree, self.plot)
        self.tree.getAxis("left").setTicks([])
        self.tree.hideAxis("bottom")
        for plot in (self.tree, self.plot):
            plot.picked.connect(lambda cell: self.view.tracking.go_to(cell))

    def bind(self, view: View) -> None:
        self._seen, self._shown, self._wants_next, tracking = set(), (), False, view.tracking
        self.follow(self._show_settings, view.marks_changed, tracking.changed)
        self.follow(self._go_on, tracking.changed)
        self.follow(self._show_cell, tracking.cell_changed, view.tree_changed)

    def keys(self) -> Keys:
        is_on = self.native.isVisible() and self.view.tracking.tracks
        return {"N": self._next_doubt, "Y": self._accept} if is_on else {}

    def _settings(self) -> TrackSettings:
        values: Any = {name: control.value for name, control in self.controls.items()}
        return TrackSettings(**values | {"max_distance": values["max_distance"] or None})

    def _switch(self) -> None:
        view, tracking = self.view, self.view.tracking
        if view.annotations.tracking is not None and tracking.tracks is None and not tracking.runner.busy:
            tracking.start()  # it was cancelled
        else:
            view.annotations.change(tracking=None if view.annotations.tracking else self._settings())
        self._show_settings()

    def _change_settings(self) -> None:
        if self.view.annotations.tracking is not None:
            self.view.annotations.change(tracking=self._settings())

    def _show_settings(self) -> None:
        view = self.view
        settings, tracks = view.annotations.tracking, view.tracking.tracks
        self.on.native.setChecked(settings is not None)
        self.next.enabled = self.export.enabled = self.column.enabled = tracks is not None
        if settings is not None or not self._shown:
            for name, control in self.controls.items():
                ui.put(control, getattr(settings or TrackSettings(), name) or 0)
            ui.put(self.coloured, view.tracking.is_coloured)
        self.controls["max_distance"].native.setSuffix(f" {view.document.source.geometry.unit or 'px'}")
        self._say(f"{tracks.summary()}. Click a cell." if tracks else "")

    def _say(self, text: str, doubt: tuple[Tracks, int, str] | None = None) -> None:
        self.status.value, self._doubt, self.fine.enabled = text, doubt, doubt is not None

    def _next_doubt(self) -> None:
        self._wants_next = True
        if self.view.tracking.current is not None:
            self._go_on()

    def _go_on(self) -> None:
        tracking, is_wanted, self._wants_next = self.view.tracking, self._wants_next, False
        if not is_wanted or (tracks := tracking.tracks) is None:
            return
        doubts = [(cell, reason) for cell, reason in tracks.graph.doubts() if tracks.numbers[cell]]
        for place, (cell, reason) in enumerate(doubts, 1):
            if (position := tracks.position_of(cell)) not in self._seen:
                self._seen.add(position)
                tracking.go_to(cell)
                about = f"track {tracks.numbers[cell]} {reason} in frame {position[0]}"
                self._say(f"{place:,} of {len(doubts):,}: {about}.", (tracks, cell, reason))
                return
        self._seen.clear()
        self._say(f"{len(doubts):,} passed over. N starts again." if doubts else "No doubt is left.")

    def _accept(self) -> None:
        """Sisters are linked together, since one link of the user's would undo their division."""
        if self._doubt is None:
            return
        view, (tracks, cell, reason) = self.view, self._doubt
        position, past = tracks.position_of(cell), tracks.graph.parents[cell]
        with view.annotations.step():
            if reason == "ends":
                view.accept_end(position)
            elif past < 0:
                view.unlink(position)
            else:
                for each in np.flatnonzero(tracks.graph.parents == past).tolist():
                    view.link(tracks.position_of(past), tracks.position_of(each))
        self._seen.discard(position)  # it may be in doubt for another reason too
        self._next_doubt()

    def _show_cell(self) -> None:
        view = self.view
        tracks, cell = view.tracking.tracks, view.tracking.cell
        for plot in (self.tree, self.plot):
            plot.now.setValue(view.frame[0] if view.frame else 0)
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
                    tables[time, rare] = result[time,].table([rare] if rare else [])
                table = tables[time, rare].select_dtypes(["number", "bool"])
                own = [each for each in table if each not in NOT_PLOTTED]
                chosen = next((each for each in own if each.startswith(name.replace("area", "volume"))), None)
                rows = np.searchsorted(graph.frames[time].ids, table["index"])
                values[graph.offsets[time] + rows] = table[name if name in own else chosen or "pixels"]
            found = result[time,]
            more = [each for each in columns.PROPERTIES if columns.fits(each, len(found.pieces.shape))]
            more = [each for each in more if found.pixels.channels or not columns.needs_image(each)]
            more = [each for each in more if each not in (*columns.DEFAULT, "volume", *own)]
            plotted = np.column_stack([graph.times, values, np.arange(len(values))])
            return [*own, *more], {track: plotted[rows[:, 2].astype(int)] for track, rows in lines.items()}

        self.runner.start(measure, self._show_plot)

    def _show_plot(self, measured: tuple[list[str], dict[int, Any]]) -> None:
        self._offered, lines = measured
        ui.refill(self.column, self.column.value, "volume", "pixels")
        self.plot.show_lines(self.view, lines)

    def _export(self) -> None:
        if chosen := choose_file(self.native, "Export tracks", beside(self.view, "tracks"), EXPORTS):
            self.export_to(Path(chosen))

    def export_to(self, path: Path) -> None:
        """By a suffix of `EXPORTS`."""
        work = self.view.snapshot()
        format = "ctc" if path.suffix == ".ctc" else "lineage" if path.name.endswith(".lineage.csv") else None
        write = partial(export, path, work, format=format)
        self._jobs.start(lambda progress: write(progress=progress), lambda report: show_info(str(report)))
