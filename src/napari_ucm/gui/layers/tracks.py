"""A movie's tracks, kept up with its edits: colours that stay with a cell, its mends, and its trail."""

from typing import Any

import numpy as np
from napari.layers import Tracks as TracksLayer
from napari.utils.colormaps import Colormap
from psygnal import Signal

from ...api.tables import track
from ...core.arrays import Array
from ...core.runs import NO_RUNS, Runs
from ...editing.annotations import Annotations
from ...editing.document import Document
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame
from ...tracking.tracks import Position, Tracks, is_movie
from ..work.tasks import Runner
from .colours import N_COLOURS, colormap_for, label_colours
from .geometry import look_at
from .live import LiveLabels
from .owner import LayerOwner


class TrackLayers:
    """`tracks` is None unless the work asks for them, and lags an edit while the `runner` links it.

    `cell` is the followed object's number in their graph, or -1. It stays with its track from frame to frame.
    """

    changed = Signal()
    cell_changed = Signal()

    def __init__(self, view: LayerOwner) -> None:
        self._view, self.runner = view, Runner()
        self.tracks: Tracks | None = None
        self.trails: TracksLayer | None = None
        self.mends: LiveLabels | None = None
        self.cell, self.is_coloured = -1, True
        self.hues: Array = np.zeros(1, int)  # by track: its place among the label colours
        self._asked: tuple[Document, object, Annotations] | None = None
        self._frame, self._has_coloured = view.frame, False
        self._soon, self._later = view.delay(self.start, 20), view.delay(self._draw_trails, 300)
        view.links.on(self._follow_work, view.marks_changed, view.result_changed)
        view.links.on(self._draw, view.result_changed)
        view.links.on(self._follow_selection, view.selected_changed)

    @property
    def current(self) -> Tracks | None:
        """None while they lag."""
        return None if self._soon.isActive() or self.runner.busy else self.tracks

    def colour(self, is_coloured: bool) -> None:
        self.is_coloured = is_coloured
        self._draw()

    def pick(self, position: Position) -> None:
        """Follow the cell at a pixel, even one that only mending has found."""
        self._set_cell(-1 if self.tracks is None else self.tracks.object_at(position))

    def found_at(self, point: Any) -> Runs:
        """The pixels of the cell there, if only mending has found it."""
        tracks, position = self.tracks, tuple(np.rint(point).astype(int).tolist())
        is_inside = all(0 <= at < side for at, side in zip(position, self._view.document.shape, strict=True))
        if (
            tracks is None
            or not is_inside
            or position[:1] != self._view.frame
            or self._view.label_at(position)
        ):
            return NO_RUNS
        return NO_RUNS if (cell := tracks.object_at(position)) < 0 else tracks.pixels_of(cell)

    def go_to(self, cell: int) -> None:
        """Show an object's frame, and select it."""
        view, tracks = self._view, self.tracks
        if tracks is not None:
            time, *pixel = tracks.position_of(cell)
            layer, point = view.regions_layer, list(view.viewer.dims.point)
            point[-layer.ndim] = layer.data_to_world((time, *pixel))[0]
            view.viewer.dims.point = point
            look_at(view.viewer, layer, view.document, pixel, pixel, zoom=False)
            self._set_cell(cell)
            self._select()

    def _follow_work(self) -> None:
        document, asked = self._view.document, self._asked
        work = document.annotations
        if asked is not None and asked[0] is not document:
            self._show(None)
        if work.tracking is None or not is_movie(document.axes):
            self._asked = None
            self._soon.stop()
            self.runner.cancel()
            self._show(None)
        elif not (asked and asked[:2] == (document, document.source) and work.same_as(asked[2])):
            self._asked = document, document.source, work.copy()
            self.runner.cancel()
            self._soon.start()

    def start(self) -> None:
        work = self._view.document.snapshot()
        self.runner.start(lambda progress: track(work, progress=progress), self._show)

    def _show(self, tracks: Tracks | None) -> None:
        if tracks is None and self.tracks is None:
            return
        followed = self.tracks.position_of(self.cell) if self.tracks and self.cell >= 0 else None
        self.tracks, self.cell = tracks, tracks.object_at(followed) if tracks and followed else -1
        if tracks is not None:  # by where a track starts, since an edit may shift the numbers
            first = tracks.graph.ends[0]
            starts = tracks.graph.column("anchors")[first] * 31 + tracks.graph.times[first] * 577
            self.hues = np.append(0, starts % N_COLOURS + 1)
        self._draw()
        if self.cell < 0:  # the edit took its pixel away, or made the selected object
            self._follow_selection()
        self._later.start()
        self.changed.emit()
        self.cell_changed.emit()

    def _draw(self) -> None:
        view, tracks, is_new_frame = self._view, self.tracks, self._frame != self._view.frame
        self._frame = view.frame
        if tracks is not None and self.is_coloured:
            graph, time = tracks.graph, view.frame[0]
            hues = self.hues[tracks.numbers[graph.at(time)]]
            colours = label_colours()[hues[hues > 0]]
            view.regions_layer.colormap = colormap_for(graph.frames[time].ids[hues > 0], colours)
        elif self._has_coloured:
            view.regions_layer.colormap = colormap_for(None, None)
        self._has_coloured = tracks is not None and self.is_coloured
        if self.mends is None and tracks is not None and tracks.n_mended:
            self.mends = LiveLabels(view, self._mended, "mended", opacity=1)
            self.mends.layer.contour = max(2, round(max(view.document.shape[-2:]) / 600))
            view.reveal(self.mends.layer)
        if self.mends is not None and view.is_ready:
            self.mends.update()
        if is_new_frame and tracks is not None and self.cell >= 0:
            here = tracks.graph.at(view.frame[0])
            same = np.flatnonzero(tracks.graph.tracks[here] == tracks.graph.tracks[self.cell])
            if len(same):
                self._set_cell(int(here.start + same[0]))
                self._select()

    def _mended(self, frame: Frame) -> Labelling:
        tracks, patch = self.tracks, NO_RUNS
        if tracks is not None and self._asked is not None and self._asked[0] is self._view.document:
            patch, graph = tracks.sheets[frame[0]].patch, tracks.graph
            rows = np.searchsorted(graph.frames[frame[0]].ids, patch.values)
            patch = patch._replace(values=self.hues[tracks.numbers[graph.at(frame[0])][rows]])
        return Labelling(np.zeros(self._view.document.tree(frame).n_leaves + 1, np.uint16), patch)

    def _draw_trails(self) -> None:
        view, tracks, layer = self._view, self.tracks, self.trails
        if tracks is None or not tracks.numbers.any():
            if layer is not None and layer in view.viewer.layers:
                view.viewer.layers.remove(layer)
            return
        graph, kept = tracks.graph, np.flatnonzero(tracks.numbers)
        kept = kept[np.argsort(tracks.numbers[kept], kind="stable")]
        numbers, pixels = tracks.numbers[kept], graph.column("centres")[kept] / graph.frames[0].spacing
        data = np.column_stack([numbers, graph.times[kept], pixels])
        mothers = {track: [parent] for track, _, _, parent in tracks.lineage.values.tolist() if parent}
        features = {"colour": (self.hues[numbers] - 0.5) / N_COLOURS}
        if layer is None:
            colours = {"colour": Colormap(label_colours()[1:], interpolation="zero")}
            options = {"tail_length": 12, "blending": "translucent", **view.layer_options("tracks")}
            layer = TracksLayer(data, graph=mothers, colormaps_dict=colours, **options)
            self.trails = view.adopt(layer, "tracks")
        else:
            if layer.graph and not mothers and layer in view.viewer.layers:
                view.viewer.layers.remove(layer)  # or napari would go on drawing the last divisions
            layer.color_by, layer.data, layer.graph = "track_id", data, mothers
        layer.features, layer.color_by = features, "colour"
        view.reveal(layer)

    def _follow_selection(self) -> None:
        view, tracks = self._view, self.tracks
        if tracks is not None and self._frame == view.frame and view.selected is not None:
            row = tracks.graph.frames[view.frame[0]].row(view.selected)
            self._set_cell(int(tracks.graph.offsets[view.frame[0]] + row) if row >= 0 else -1)

    def _select(self) -> None:
        view, tracks = self._view, self.tracks
        if tracks is not None and view.is_ready:
            cell, label = self.cell, view.label_at(tracks.position_of(self.cell))
            view.selected = label or None
            self._set_cell(cell)  # a parted cell lies in another's region

    def _set_cell(self, cell: int) -> None:
        if cell != self.cell:
            self.cell = cell
            self.cell_changed.emit()
