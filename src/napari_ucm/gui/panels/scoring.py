"""Keeps the scores of one layer up to date, on workers. The Scores tab only shows what is here."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from psygnal import Signal

from ...core.arrays import Array, as_spacing
from ...core.lazy import as_dask, is_lazy
from ...core.progress import Progress
from ...hierarchy.tree import Tree
from ...image.axes import Frame
from ...metrics.figures import boundary_errors, region_errors
from ...metrics.levels import Matches, object_pairs
from ...metrics.looks import Zero, middle_plane, role_of_zero
from ...metrics.measures import BOUNDARY_MEASURES, MEASURES, REGION_MEASURES
from ...metrics.overlap import Overlap, count_pairs, ranks
from ...metrics.running import FORMULAS
from ...metrics.scores import Scores, Sweep, score_agreement, score_labels, sweep_tree
from ...metrics.truth import Truth, snapshot
from ..layers.geometry import edit_events, finest, geometry_of, on_grid, require_labels, transform_events
from ..layers.owner import Connections
from ..view import View, find_view
from ..work.tasks import Delay, Runner, message_of
from .subject import Aid, Subject

UNASKED_PIXELS = 1 << 25  # beyond this, boundaries are matched only for a plot or a picture of them
PICTURED_PIXELS = 1 << 28
INSTANT_PAIRS = 1_000_000  # overlap tables up to this size give their covering within a slider step
BACKGROUND_SHARE = 0.02  # a result with more 0 than this has a background of its own
ZEROS: tuple[Zero, ...] = ("membranes", "unlabelled", "region", "absent")  # the gravest first
COLOURS = {1: "#00c8ff", 2: "#ff3b30", 3: "#ffd60a"}  # they differ in brightness too, for the colour-blind
VEIL = "#000000b8"  # over what is right, so that no region's colour is taken for an error

People = Callable[[], list[Any]]  # a function, because slicing a Zarr array already reads it


class Loaded(NamedTuple):
    """The truth of one frame, and what has been scored against it."""

    read: People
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


def load(
    read: People,
    ignores_zero: bool | None,
    spacing: tuple[float, ...],
    tree: Tree | None,
    labels: Any,
    kept: Loaded | None,
    progress: Progress,
) -> Loaded:
    """Without `labels`, the result is a cut. What is as in `kept` is reused, since events tell little."""
    people = kept.truth.people if kept and kept.read is read else read()
    kept = kept if kept and _same(people, kept.truth.people) else None
    zero = kept.zero if kept else min(map(role_of_zero, people), key=ZEROS.index)
    if ignores_zero is None:
        ignores_zero = zero == "membranes" or (zero == "unlabelled" and not _has_background(tree, labels))
    ignore = 0 if ignores_zero else None
    if kept is None or (kept.truth.ignore, kept.truth.spacing) != (ignore, spacing):
        kept = Loaded(read, Truth(people, ignore, spacing), zero)
    levels = kept.levels if kept.levels is not None and kept.levels.tree is tree else None
    if levels is None and tree is not None:
        levels = sweep_tree(tree, kept.truth, progress=progress)
        levels[-1].to_dict(REGION_MEASURES)  # compiles here what the slider runs on the main thread
    if zero == "absent" and levels is not None and any(one.truth_sizes[0] for one in levels.scorer.overlaps):
        zero = "region"  # a lazy truth was only sampled
    if labels is None:
        return Loaded(read, kept.truth, zero, levels)
    if kept.scores is not None and _same([labels], [kept.labels]):
        return kept._replace(read=read, zero=zero, levels=levels)
    labels = snapshot(labels, "result")
    scores = score_labels(labels, kept.truth, progress)
    scores.regions -= not _sliceable(labels).all()  # as beside the slider, 0 is no region
    return Loaded(read, kept.truth, zero, levels, labels, scores)


def _sliceable(data: Any) -> Any:
    return as_dask(data) if is_lazy(data) else data


def _same(arrays: list[Any], others: list[Any]) -> bool:
    return len(arrays) == len(others) and all(
        one is other or (not is_lazy(one) and not is_lazy(other) and np.array_equal(one, other))
        for one, other in zip(arrays, others, strict=True)
    )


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
    try:
        return Curve(levels, values, score_agreement(truth).to_dict(measures))
    except ValueError:  # one person, or people who labelled different parts
        return Curve(levels, values, {})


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


def score_table(loaded: Loaded, scores: Scores, about: dict[str, Any], progress: Progress) -> Any:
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
    columns = [*about, "ignored", "row", "threshold", "regions", *measures, *Matches._fields]
    return rows.reindex(columns=columns)


class LiveScores:
    """A slider step reads the quick measures at once. Everything else comes from workers.

    `values` holds only what is true of the layers as they are now. `view` is that whose levels are plotted.
    Call `finish` after setting what is `plotted` or `pictured`. Nothing is scored unless `is_wanted()`.
    """

    changed = Signal()
    scores: Scores | None
    curve: Curve | None
    values: dict[str, float]
    _traced: tuple[Any, ...]  # what the curve is of

    def __init__(self, viewer: Any, is_wanted: Callable[[], bool]) -> None:
        self._viewer, self._is_wanted, self.truths = viewer, is_wanted, list[Layer]()
        self.subject: Subject | None = None
        self.view: View | None = None
        self.ignores_zero: bool | None = None  # None: by how the 0 looks
        self.plotted: tuple[str, ...] = ("vi",)
        self.pictured = ""
        self.frame: Frame = ()
        self.loaded: Loaded | None = None
        # A direct colormap would freeze the window while napari compiles it. This one cycles 0 to its end.
        colours = CyclicLabelColormap(colors=["transparent", *COLOURS.values(), VEIL], background_value=255)
        self.errors = Aid(viewer, "errors", above=True, colormap=colours, opacity=0.85)
        self.runners = self._loader, self._finisher, self._tracer = Runner(), Runner(), Runner()
        self._soon, self._links = Delay(self.reload, 100), Connections()
        self._people: People | None = None  # until the truth may have changed
        self._clear()

    @property
    def busy(self) -> bool:
        return self._soon.isActive() or any(runner.busy for runner in self.runners)

    def choose(self, truths: Sequence[Layer], result: Labels | None, view: View | None) -> None:
        """A result that is no part of a view is plotted with the levels of `view`, if it has that shape."""
        fits = view is not None and result is not None and finest(result).shape == view.document.shape
        self.view = view = find_view(result) or (view if fits and view and not view.is_closed else None)
        if list(truths) != self.truths:
            self.truths, self.ignores_zero, self.loaded = list(truths), None, None
        axes = None if view is None else view.document.axes
        self.subject = None if result is None else Subject(self._viewer, result, axes)
        moves = [event for layer in filter(None, (*truths, result)) for event in transform_events(layer)]
        edits = [event for layer in truths for event in edit_events(layer)]
        self._links.clear()
        self._links.on(self._truth_changed, *moves, *edits)
        if view is not None:
            self._links.on(self.restart, view.tree_changed)
            self._links.on(self._view_changed, view.result_changed)
        if self.subject is not None and self.subject.view is None:
            self._links.on(self._result_changed, *self.subject.events)
        if result is not self.errors.labels:
            self.errors.remove()
        self.restart()

    def restart(self) -> None:
        self._people = None
        self._clear()
        self.reload()

    def reload(self) -> None:
        self._soon.stop()
        subject, shown = self.subject, self.view.shown if self.view else None
        if subject is None or not self.truths or (self.view is not None and shown is None):
            if self.scores is not None or self.problem or self.busy:  # each edit comes here
                self._clear()
        elif self._is_wanted():  # while nobody can see the scores, they take no time from the slider
            try:
                self._load(subject, shown)
            except ValueError as error:
                self._fail(error)

    def _load(self, subject: Subject, shown: Any) -> None:
        layout, frame, tree = subject.axes.frame_layout, subject.frame, None if shown is None else shown.tree
        if self._people is None or frame != self.frame:
            grid = geometry_of(subject.layer), layout.shape
            placed = [on_grid(require_labels(one), *grid) for one in self.truths]
            self._people = lambda: [_sliceable(data)[layout.index(frame)] for data in placed]
        people, ignored, is_cut, self.frame = self._people, self.ignores_zero, self._is_cut(), frame
        plain = None if subject.view else subject.result()
        sizes = None if plain is None else plain.geometry.spacing(plain.axes.space)
        spacing = as_spacing(sizes, len(layout.space_shape)) if tree is None else tree.spacing

        def work(progress: Progress) -> Loaded:
            labels = None if is_cut else shown.image() if plain is None else plain[frame].labels()
            return load(people, ignored, spacing, tree, labels, self.loaded, progress)

        self._loader.start(work, self._show_loaded, self._fail, cancel=False)

    def _truth_changed(self) -> None:
        self._people = None
        self._soon.start()

    def _result_changed(self) -> None:
        if self.truths and self.subject is not None and self.subject.frame != self.frame:
            self.restart()
        else:
            self._soon.keep_up()

    def _view_changed(self) -> None:
        if self.subject is None or self.subject.view is None:
            self.changed.emit()
        elif not self._is_wanted() or self.scores is None or not self._show_cut() or self._loader.busy:
            self.reload()

    def _is_cut(self) -> bool:
        """Whether the result is a plain cut, whose scores can be read from those of all levels."""
        if self.subject is None or (view := self.subject.view) is None or (shown := view.shown) is None:
            return False
        is_untouched = shown.labelling is shown.unfiltered and shown.labelling.patch.empty
        is_by_height = view.annotations.best is None and shown.tree.ids is None
        return shown.fill == "cut" and is_untouched and is_by_height

    def _show_loaded(self, loaded: Loaded) -> None:
        self.loaded, self.problem = loaded, ""
        if loaded.scores is None:
            self._show_cut()
        elif loaded.scores is not self.scores:
            self._show_scores(loaded.scores, ())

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
        measures = quick + BOUNDARY_MEASURES if scores.has_boundaries else quick
        self.scores, self.values = scores, scores.to_dict(measures)
        self.finish()

    def finish(self) -> None:
        """Trace the curve. Fill in the slower measures, and then the picture."""
        loaded, scores, subject, kind = self.loaded, self.scores, self.subject, self.pictured
        if loaded is None or scores is None or subject is None:
            self.changed.emit()
            return
        if (loaded.levels, self.plotted) != self._traced:
            self._traced, self.curve = (loaded.levels, self.plotted), None
            self._tracer.cancel()
            if loaded.levels is not None:
                trace = partial(trace_curve, loaded.levels, self.plotted)
                self._tracer.start(trace, self._show_curve, self._report)
        steps = [REGION_MEASURES, Matches._fields]
        if not loaded.is_large or self.plotted[0] in BOUNDARY_MEASURES or kind == "boundaries":
            steps.append(BOUNDARY_MEASURES)
        missing = next((step for step in steps if not self.values.keys() >= set(step)), ())

        def work(_: Progress) -> Any:
            if not missing:
                return error_picture(kind, loaded, scores)
            return scores.objects()._asdict() if missing == Matches._fields else scores.to_dict(missing)

        def done(found: Any) -> None:
            if missing and scores is self.scores:
                self.values |= found
                self.finish()
            elif not missing and kind == self.pictured:
                self.errors.show_picture(subject.layer, subject.place, found)

        if missing or kind:
            self._finisher.start(work, done, self._report, cancel=False)
        self.changed.emit()

    def _show_curve(self, curve: Curve) -> None:
        self.curve = curve
        self.changed.emit()

    def _clear(self) -> None:
        self.scores = self.curve = None
        self.values, self.problem, self._traced = {}, "", ()
        for runner in self.runners:
            runner.cancel()
        self.errors.blank()
        self.changed.emit()

    def _fail(self, error: Exception) -> None:
        self._clear()
        self._report(error)

    def _report(self, error: Exception) -> None:
        self.problem = message_of(error)
        self.changed.emit()
