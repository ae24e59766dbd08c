"""Keeps the scores of one layer up to date. The panel only shows what is here."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from napari.layers import Labels
from psygnal import Signal

from ....core.arrays import Array
from ....core.lazy import as_dask, is_lazy
from ....core.progress import Progress
from ....image.axes import Frame, FrameLayout
from ....metrics.measures import BOUNDARY_MEASURES, REGION_MEASURES
from ....metrics.running import FORMULAS
from ....metrics.scores import Scores
from ...layers.geometry import geometry_of, transform_events
from ...layers.layer_data import edit_events, finest
from ...layers.live_layer import frame_in_view
from ...layers.placing import on_grid
from ...view import View, find_view
from ...work.tasks import Runner, debounced
from . import jobs

INSTANT_PAIRS = 1_000_000  # overlap tables up to this size give their covering within a slider step
TIME_AXES = ("t", "time", "frame")


class LiveScores:
    """A slider step reads the quick measures at once. Everything else comes from workers.

    `values` holds only what is true of the layers as they are now.
    """

    changed = Signal()
    curve_changed = Signal()
    picture_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self.truths: list[Labels] = []
        self.result: Labels | None = None
        self.view: View | None = None  # whose levels are plotted
        self.ignore_zero: bool | None = None
        self.plotted: tuple[str, ...] = ("vi",)
        self.pictured: str | None = None
        self.paused = False

        self.frame: Frame = ()
        self.loaded: jobs.Loaded | None = None
        self.scores: Scores | None = None
        self.values: dict[str, float] = {}
        self.curve: jobs.Curve | None = None
        self.picture: Array | None = None
        self.problem = ""

        self.runners = self._loader, self._finisher, self._tracer = Runner(), Runner(), Runner()
        self._soon = debounced(self.reload, 100)
        self._connections: list[tuple[Any, Callable[[], None]]] = []
        self._version = 0
        self._place: dict[str, Any] = {}
        self._truths_placed: tuple[int, list[Any]] = (-1, [])
        self._traced: tuple[Any, ...] = ()

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or any(runner.busy for runner in self.runners)

    @property
    def is_live(self) -> bool:
        return self.view is not None and self.result is self.view.regions_layer

    @property
    def layout(self) -> FrameLayout:
        """Tells the result's frames from its space. A plain layer's come from the names of its axes."""
        if self.view is not None:
            return self.view.document
        assert self.result is not None
        names, shape = self.result.axis_labels, tuple(finest(self.result).shape)
        named = [axis for axis, name in enumerate(names[:-2]) if name.lower() in TIME_AXES]
        space = [axis for axis in range(len(shape)) if axis not in named][-3:]
        return FrameLayout(shape, tuple(axis for axis in range(len(shape)) if axis not in space))

    def choose(self, truths: Sequence[Labels], result: Labels | None, view: View | None) -> None:
        """A result that is no part of a view is plotted with the levels of `view`, if it has that shape."""
        own = find_view(result)
        if (
            own is None
            and view is not None
            and result is not None
            and finest(result).shape == view.document.shape
        ):
            own = view
        if list(truths) != self.truths:
            self.ignore_zero, self.loaded = None, None
        self.truths, self.result, self.view = (
            list(truths),
            result,
            None if own is None or own.is_closed else own,
        )
        self._connect()
        self._version, self._truths_placed = self._version + 1, (-1, [])
        self._clear()
        self.reload()

    def close(self) -> None:
        self.choose([], None, None)

    def set_ignore_zero(self, ignored: bool) -> None:
        self.ignore_zero = ignored
        self._clear()
        self.reload()

    def set_plotted(self, measures: tuple[str, ...]) -> None:
        self.plotted = measures
        self._trace()
        self._finish()

    def set_pictured(self, kind: str | None) -> None:
        self.pictured = kind
        self._show_picture(None)
        self._finish()

    def set_paused(self, paused: bool) -> None:
        """While nobody can see the scores, they take no time from the slider."""
        if paused != self.paused:
            self.paused = paused
            if not paused:
                self.reload()

    def reload(self) -> None:
        self._soon.stop()
        if self.paused:
            return
        if self.result is None or not self.truths or (self.view is not None and self.view.shown is None):
            self._clear()
            return
        try:
            request = self._request()
        except ValueError as error:
            self._fail(error)
            return
        self._loader.start(
            lambda progress: jobs.load(request, self.loaded, progress),
            self._show_loaded,
            self._fail,
            cancel=False,
        )

    def _connect(self) -> None:
        for signal, slot in self._connections:
            signal.disconnect(slot)
        wanted: list[tuple[Any, Callable[[], None]]] = []
        for layer in self.truths:
            events = (*edit_events(layer), *transform_events(layer))
            wanted += [(event, self._truth_changed) for event in events]
        if self.view is not None:
            wanted.append((self.view.tree_changed, self._tree_changed))
            wanted.append((self.view.result_changed, self._live_result_changed))
        if self.result is not None and not self.is_live:
            wanted += [(event, self._result_changed) for event in edit_events(self.result)]
        if self.result is not None:
            wanted.append((self.viewer.dims.events.point, self._point_changed))
        self._connections = wanted
        for signal, slot in wanted:
            signal.connect(slot)

    def _truth_changed(self) -> None:
        self._version += 1
        self._soon.start()

    def _result_changed(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _tree_changed(self) -> None:
        self._clear()
        self.reload()

    def _point_changed(self) -> None:
        if self.truths and self._frame_in_view() != self.frame:
            self._tree_changed()

    def _live_result_changed(self) -> None:
        if not self.is_live:
            self.changed.emit()
        elif self.paused or self.scores is None or not self._show_cut() or self._loader.busy:
            self.reload()

    def _frame_in_view(self) -> Frame:
        return frame_in_view(self.viewer, self.result, self.layout)

    def _is_cut(self) -> bool:
        """Whether the result is a plain cut, whose scores can be read from those of all levels."""
        if self.view is None or not self.is_live or (shown := self.view.shown) is None:
            return False
        is_untouched = shown.labelling is shown.unfiltered and shown.labelling.patch.empty
        is_by_height = self.view.annotations.best is None and shown.tree.ids is None
        return shown.fill == "cut" and is_untouched and is_by_height

    def _request(self) -> jobs.Request:
        assert self.result is not None
        layout, frame, place = self.layout, self._frame_in_view(), geometry_of(self.result)
        self._version += (frame, place) != (self.frame, self._place)
        self.frame, self._place = frame, place
        shown = None if self.view is None else self.view.shown

        def reader(data: Any) -> Callable[[], Any]:
            return lambda: (as_dask(data) if is_lazy(data) else data)[layout.index(frame)]

        if self._truths_placed[0] != self._version:
            self._truths_placed = self._version, [on_grid(one, place, layout.shape) for one in self.truths]
        result: Callable[[], Any] | None = reader(finest(self.result))
        if shown is not None and self.is_live:
            result = None if self._is_cut() else shown.image
        tree = None if shown is None else shown.tree
        spacing = np.abs(np.delete(self.result.scale, layout.frame_axes)) if tree is None else tree.spacing
        truths = [reader(data) for data in self._truths_placed[1]]
        return jobs.Request(truths, self.ignore_zero, tuple(map(float, spacing)), tree, result, self._version)

    def _show_loaded(self, loaded: jobs.Loaded) -> None:
        self.loaded, self.problem = loaded, ""
        if loaded.scores is None:
            self._show_cut()
        elif loaded.scores is not self.scores:
            self._show_scores(loaded.scores, ())
        self._trace()

    def _show_cut(self) -> bool:
        view, loaded = self.view, self.loaded
        if view is None or loaded is None or loaded.levels is None or loaded.scores is not None:
            return False
        if loaded.levels.tree is not view.document.built(view.frame) or not self._is_cut():
            return False
        scores = loaded.levels.at(view.annotations.threshold, view.annotations.regions)
        quick = sum(len(overlap.rows) for overlap in scores.scorer.overlaps) <= INSTANT_PAIRS
        self._show_scores(scores, REGION_MEASURES if quick else tuple(FORMULAS))
        return True

    def _show_scores(self, scores: Scores, quick: tuple[str, ...]) -> None:
        self.scores, self.values = scores, scores.to_dict(quick + BOUNDARY_MEASURES * scores.has_boundaries)
        self.changed.emit()
        self._finish()

    def _finish(self) -> None:
        """Fill in the slower measures, and then the picture."""
        loaded, scores, kind = self.loaded, self.scores, self.pictured
        if loaded is None or scores is None:
            return
        steps = [REGION_MEASURES]
        if not loaded.is_large or self.plotted[0] in BOUNDARY_MEASURES or kind == "boundaries":
            steps.append(BOUNDARY_MEASURES)
        missing = next((step for step in steps if not self.values.keys() >= set(step)), None)

        def measured(values: dict[str, float]) -> None:
            if scores is self.scores:
                self.values |= values
                self.changed.emit()
                self._finish()

        def pictured(picture: Array) -> None:
            if kind == self.pictured:
                self._show_picture(picture)

        if missing is not None:
            self._finisher.start(lambda _: scores.to_dict(missing), measured, self._report, cancel=False)
        elif kind is not None:
            self._finisher.start(
                lambda _: jobs.picture(kind, loaded, scores), pictured, self._report, cancel=False
            )

    def _trace(self) -> None:
        levels, measures = None if self.loaded is None else self.loaded.levels, self.plotted
        if self.scores is None or (levels, measures) == self._traced:
            return
        self._traced = levels, measures
        self._tracer.cancel()
        self._show_curve(None)
        if levels is not None:

            def trace(progress: Progress) -> jobs.Curve:
                return jobs.trace(levels, measures, progress)

            self._tracer.start(trace, self._show_curve, self._report)

    def _show_curve(self, curve: jobs.Curve | None) -> None:
        self.curve = curve
        self.curve_changed.emit()

    def _show_picture(self, picture: Array | None) -> None:
        self.picture = picture
        self.picture_changed.emit()

    def _clear(self) -> None:
        for runner in self.runners:
            runner.cancel()
        self.scores, self.values, self.problem, self._traced = None, {}, "", ()
        self._show_curve(None)
        self._show_picture(None)
        self.changed.emit()

    def _fail(self, error: Exception) -> None:
        self._clear()
        self._report(error)

    def _report(self, error: Exception) -> None:
        if not isinstance(error, ValueError | OSError | MemoryError):
            raise error
        self.problem = str(error) or "There is not enough memory."
        self.changed.emit()
