"""Keeps the scores of one layer up to date, on workers. The Scores tab only shows what is here."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from napari.layers import Labels, Layer
from psygnal import Signal

from ...core.arrays import Array, as_spacing
from ...core.lazy import as_dask, is_lazy
from ...core.progress import Progress
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from ...measure.result import Result
from ...metrics.figures import boundary_errors, region_errors
from ...metrics.levels import Matches, object_pairs
from ...metrics.looks import Zero, middle_plane, role_of_zero
from ...metrics.measures import BOUNDARY_MEASURES, MEASURES, REGION_MEASURES
from ...metrics.overlap import Overlap, count_pairs, ranks
from ...metrics.running import FORMULAS
from ...metrics.scores import Scores, Sweep, score_agreement, score_labels, sweep_tree
from ...metrics.truth import Truth, snapshot
from ..layers.geometry import (
    edit_events,
    finest,
    frame_in_view,
    geometry_of,
    on_grid,
    require_labels,
    transform_events,
)
from ..layers.owner import Connection, Connections
from ..layers.sources import layer_result
from ..view import View, find_view
from ..work.tasks import Runner, debounced

if TYPE_CHECKING:
    import pandas as pd


UNASKED_PIXELS = 1 << 25  # beyond this, boundaries are matched only for a plot or a picture of them
PICTURED_PIXELS = 1 << 28
BACKGROUND_SHARE = 0.02  # a result with more 0 than this has a background of its own


class Request(NamedTuple):
    """One frame. Arrays come as functions, because slicing a Zarr array already reads it."""

    truths: list[Callable[[], Any]]
    ignore_zero: bool | None  # None: by how the 0 looks
    spacing: tuple[float, ...]
    tree: Tree | None
    result: Callable[[], Any] | None  # None: a cut of the tree
    version: int  # goes up whenever the truth may have changed


class Loaded(NamedTuple):
    """The truth of a request, and what has been scored against it."""

    version: int
    truth: Truth
    zero: Zero
    levels: Sweep | None = None
    labels: Any = None  # the result and its scores, unless it is a cut of the tree
    scores: Scores | None = None

    @property
    def is_large(self) -> bool:
        return math.prod(self.truth.shape) > UNASKED_PIXELS

    def scored(self, scores: Scores) -> Any:
        """The labels that got these scores."""
        is_cut = self.labels is None and self.levels is not None
        return self.levels.tree.cut(regions=scores.regions) if is_cut and self.levels else self.labels


class Curve(NamedTuple):
    """Some levels' values, and the people's if there are several."""

    levels: Sweep
    values: dict[str, Array]
    people: dict[str, float]


def load(request: Request, before: Loaded | None, progress: Progress) -> Loaded:
    """Reuses what has not changed: napari's events do not tell a new slice from an undo."""
    labels = None if request.result is None else request.result()
    kept: Loaded | None
    if before is not None and before.version == request.version:
        people, kept = before.truth.people, before
    else:
        people = [read() for read in request.truths]
        kept = before if before is not None and _same(people, before.truth.people) else None
    zero = kept.zero if kept else _role_of_zero(people)
    ignored = request.ignore_zero
    if ignored is None:
        ignored = zero == "membranes" or (zero == "unlabelled" and not _has_background(request.tree, labels))
    ignore = 0 if ignored else None
    if kept is None or (kept.truth.ignore, kept.truth.spacing) != (ignore, request.spacing):
        kept = Loaded(request.version, Truth(people, ignore, request.spacing), zero)

    levels = kept.levels
    if levels is None or levels.tree is not request.tree:
        levels = None if request.tree is None else sweep_tree(request.tree, kept.truth, progress=progress)
        if levels is not None:
            levels[-1].to_dict(REGION_MEASURES)  # compiles here what the slider runs on the main thread
    if zero == "absent" and levels is not None and any(one.truth_sizes[0] for one in levels.scorer.overlaps):
        zero = "region"  # a lazy truth was only sampled
    if labels is None:
        return Loaded(request.version, kept.truth, zero, levels)
    if kept.scores is not None and _same([labels], [kept.labels]):
        return Loaded(request.version, kept.truth, zero, levels, kept.labels, kept.scores)
    labels = snapshot(labels, "result")
    scores = score_labels(labels, kept.truth, progress)
    has_zero = not (as_dask(labels) if is_lazy(labels) else labels).all()
    scores.regions -= has_zero  # as beside the slider, 0 is no region
    return Loaded(request.version, kept.truth, zero, levels, labels, scores)


def _same(arrays: list[Any], others: list[Any]) -> bool:
    return len(arrays) == len(others) and all(
        one is other or (not is_lazy(one) and not is_lazy(other) and np.array_equal(one, other))
        for one, other in zip(arrays, others, strict=True)
    )


def _role_of_zero(people: list[Any]) -> Zero:
    roles = set(map(role_of_zero, people))
    gravest_first: tuple[Zero, ...] = ("membranes", "unlabelled", "region", "absent")
    return next(role for role in gravest_first if role in roles)


def _has_background(tree: Tree | None, labels: Any) -> bool:
    if tree is not None and labels is None:
        return bool(tree.graph.basins["size"].sum() < (1 - BACKGROUND_SHARE) * math.prod(tree.shape))
    return bool(np.mean(middle_plane(labels) == 0) > BACKGROUND_SHARE)


def trace_curve(levels: Sweep, measures: tuple[str, ...], progress: Progress) -> Curve:
    """The quick measures at many levels, with their best among them; the slow ones at fewer."""
    truth = levels.scorer.truth
    if measures[0] in FORMULAS:
        best = [levels.best(measures[0]).threshold] if MEASURES[measures[0]].better else []
        levels = Sweep(levels.scorer, np.union1d(levels.sampled(400).thresholds, np.array(best)))
    else:
        levels = levels.sampled(99 if math.prod(truth.shape) <= 1 << 22 else 33)
    if len(measures) == 2 and measures[0] == "boundary_recall":  # an empty boundary has no precision
        drawn = levels.scorer.count_boundaries(levels.merges, progress)[:, 3] > 0
        levels = Sweep(levels.scorer, levels.thresholds[drawn]) if drawn.any() else levels
    values = {name: levels.scorer.values(name, levels.merges, progress) for name in measures}
    return Curve(levels, values, _agreement(truth, measures))


def _agreement(truth: Truth, measures: tuple[str, ...]) -> dict[str, float]:
    try:
        return score_agreement(truth).to_dict(measures)
    except ValueError:  # one person, or people who labelled different parts
        return {}


def error_picture(kind: str, loaded: Loaded, scores: Scores) -> Array:
    """Where the "regions" or the "boundaries" are wrong."""
    shape = loaded.truth.shape
    if math.prod(shape) > PICTURED_PIXELS:
        raise ValueError(f"Shape {shape} is too large for a picture of the errors.")
    if kind == "regions":
        return region_errors(loaded.scored(scores), loaded.truth)
    lines = boundary_errors(scores)
    for _ in range(min(max(shape[-2:]) // 700, 6)):  # or they would vanish on the screen
        np.maximum(lines[..., 1:, :], lines[..., :-1, :], out=lines[..., 1:, :])
        np.maximum(lines[..., 1:], lines[..., :-1], out=lines[..., 1:])
    return lines


def object_of_kind(kind: str, turn: int, loaded: Loaded, scores: Scores) -> Array:
    """The pixels, (axes, n), of a "matched", "false" or "missed" object. Each turn gives the next one."""
    if math.prod(loaded.truth.shape) > PICTURED_PIXELS:
        raise ValueError(f"Shape {loaded.truth.shape} is too large to look for single objects in.")
    labels, found = np.asarray(loaded.scored(scores)), list[tuple[Array, int]]()
    for person in map(np.asarray, loaded.truth.people):
        pairs = loaded.truth.counted(count_pairs(labels, person))
        side = int(kind == "missed")
        ids = np.append(0, np.setdiff1d(pairs[:, side], [0]))
        matched = ids[object_pairs(Overlap.of(pairs, *ranks(pairs[:, 0])), 0.5)[side]]
        chosen = np.sort(matched) if kind == "matched" else np.setdiff1d(ids[1:], matched)
        found += [(person if side else labels, label) for label in chosen]
    holder, label = found[turn % len(found)]
    return np.array(np.nonzero(holder == label))


def score_table(loaded: Loaded, scores: Scores, about: dict[str, Any], progress: Progress) -> "pd.DataFrame":
    """The result as it is now, and then up to 99 levels of its hierarchy."""
    import pandas as pd

    measures = REGION_MEASURES if loaded.is_large else tuple(MEASURES)
    parts = [scores.to_table(measures).assign(row="current", **scores.objects()._asdict())]
    if loaded.levels is not None:
        levels = loaded.levels.sampled()
        if not loaded.is_large:
            levels.scorer.count_boundaries(levels.merges, progress)
        parts.append(levels.to_table(measures).assign(row="level"))
    rows = pd.concat(parts).assign(**about, ignored=loaded.truth.ignore)
    return rows.reindex(
        columns=[*about, "ignored", "row", "threshold", "regions", *measures, *Matches._fields]
    )


INSTANT_PAIRS = 1_000_000  # overlap tables up to this size give their covering within a slider step


class LiveScores:
    """A slider step reads the quick measures at once. Everything else comes from workers.

    `values` holds only what is true of the layers as they are now.
    """

    changed = Signal()
    curve_changed = Signal()
    picture_changed = Signal()

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self.truths: list[Layer] = []
        self.result: Labels | None = None
        self.view: View | None = None  # whose levels are plotted
        self.ignore_zero: bool | None = None
        self.plotted: tuple[str, ...] = ("vi",)
        self.pictured: str | None = None
        self.paused = False

        self.frame: Frame = ()
        self.loaded: Loaded | None = None
        self.scores: Scores | None = None
        self.values: dict[str, float] = {}
        self.curve: Curve | None = None
        self.picture: Array | None = None
        self.problem = ""

        self.runners = self._loader, self._finisher, self._tracer = Runner(), Runner(), Runner()
        self._soon = debounced(self.reload, 100)
        self._links = Connections()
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
    def scored(self) -> Result:
        """The layer's labels. They have the frames of the view whose levels are plotted, if there is one."""
        assert self.result is not None
        return layer_result(self.result, None if self.view is None else self.view.document.axes)

    def choose(self, truths: Sequence[Layer], result: Labels | None, view: View | None) -> None:
        """A result that is no part of a view is plotted with the levels of `view`, if it has that shape."""
        own = find_view(result)
        if view is not None and result is not None and finest(result).shape == view.document.shape:
            own = own or view
        if list(truths) != self.truths:
            self.ignore_zero, self.loaded = None, None
        self.truths, self.result = list(truths), result
        self.view = None if own is None or own.is_closed else own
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
            if self.scores is not None or self.problem or self.busy:  # each edit comes here
                self._clear()
            return
        try:
            request = self._request()
        except ValueError as error:
            self._fail(error)
            return
        self._loader.start(
            lambda progress: load(request, self.loaded, progress),
            self._show_loaded,
            self._fail,
            cancel=False,
        )

    def _connect(self) -> None:
        wanted: list[Connection] = []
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
        self._links.replace(*wanted)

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
        return frame_in_view(self.viewer, self.result, self.scored.axes.frame_layout)

    def _is_cut(self) -> bool:
        """Whether the result is a plain cut, whose scores can be read from those of all levels."""
        if self.view is None or not self.is_live or (shown := self.view.shown) is None:
            return False
        is_untouched = shown.labelling is shown.unfiltered and shown.labelling.patch.empty
        is_by_height = self.view.annotations.best is None and shown.tree.ids is None
        return shown.fill == "cut" and is_untouched and is_by_height

    def _request(self) -> Request:
        assert self.result is not None
        scored, frame, place = self.scored, self._frame_in_view(), geometry_of(self.result)
        layout = scored.axes.frame_layout
        self._version += (frame, place) != (self.frame, self._place)
        self.frame, self._place = frame, place
        shown = None if self.view is None else self.view.shown

        def reader(data: Any) -> Callable[[], Any]:
            return lambda: (as_dask(data) if is_lazy(data) else data)[layout.index(frame)]

        if self._truths_placed[0] != self._version:
            placed = [on_grid(require_labels(one), place, layout.shape) for one in self.truths]
            self._truths_placed = self._version, placed

        def labels() -> Any:
            return shown.image() if shown is not None and is_live else scored[frame].labels()

        result, is_live = None if self._is_cut() else labels, self.is_live
        tree = None if shown is None else shown.tree
        sizes = scored.geometry.spacing(scored.axes.space)
        spacing = as_spacing(sizes, len(layout.space_shape)) if tree is None else tree.spacing
        truths = [reader(data) for data in self._truths_placed[1]]
        return Request(truths, self.ignore_zero, spacing, tree, result, self._version)

    def _show_loaded(self, loaded: Loaded) -> None:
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
        steps = [REGION_MEASURES, Matches._fields]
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

        def measure(_: Progress) -> dict[str, Any]:
            return scores.objects()._asdict() if missing == Matches._fields else scores.to_dict(missing or ())

        if missing is not None:
            self._finisher.start(measure, measured, self._report, cancel=False)
        elif kind is not None:
            self._finisher.start(
                lambda _: error_picture(kind, loaded, scores), pictured, self._report, cancel=False
            )

    def _trace(self) -> None:
        levels, measures = None if self.loaded is None else self.loaded.levels, self.plotted
        if self.scores is None or (levels, measures) == self._traced:
            return
        self._traced = levels, measures
        self._tracer.cancel()
        self._show_curve(None)
        if levels is not None:

            def trace(progress: Progress) -> Curve:
                return trace_curve(levels, measures, progress)

            self._tracer.start(trace, self._show_curve, self._report)

    def _show_curve(self, curve: Curve | None) -> None:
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
