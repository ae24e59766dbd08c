"""What the score panel's workers compute. Nothing here touches a layer or a widget."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.lazy import is_lazy
from ....core.progress import Progress
from ....hierarchy.tree import Tree
from ....metrics.compare import agreement, compare
from ....metrics.figures import boundary_errors, region_errors
from ....metrics.looks import Zero, middle_plane, role_of_zero
from ....metrics.measures import MEASURES, REGION_MEASURES
from ....metrics.running import FORMULAS
from ....metrics.scores import Scores
from ....metrics.sweep import Sweep, sweep
from ....metrics.truth import Truth, snapshot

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
        levels = None if request.tree is None else sweep(request.tree, kept.truth, progress=progress)
        if levels is not None:
            levels[-1].to_dict(REGION_MEASURES)  # compiles here what the slider runs on the main thread
    if zero == "absent" and levels is not None and any(one.truth_sizes[0] for one in levels.scorer.overlaps):
        zero = "region"  # a lazy truth was only sampled
    if labels is None:
        return Loaded(request.version, kept.truth, zero, levels)
    if kept.scores is not None and _same([labels], [kept.labels]):
        return Loaded(request.version, kept.truth, zero, levels, kept.labels, kept.scores)
    labels = snapshot(labels, "result")
    return Loaded(
        request.version, kept.truth, zero, levels, labels, compare(labels, kept.truth, progress=progress)
    )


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


def trace(levels: Sweep, measures: tuple[str, ...], progress: Progress) -> Curve:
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
        return agreement(truth).to_dict(measures)
    except ValueError:  # one person, or people who labelled different parts
        return {}


def picture(kind: str, loaded: Loaded, scores: Scores) -> Array:
    """Where the "regions" or the "boundaries" are wrong."""
    shape = loaded.truth.shape
    if math.prod(shape) > PICTURED_PIXELS:
        raise ValueError(f"Shape {shape} is too large for a picture of the errors.")
    if kind == "regions":
        cut = loaded.labels is None and loaded.levels is not None and loaded.levels.tree.cut
        return region_errors(cut(regions=scores.regions) if cut else loaded.labels, loaded.truth)
    lines = boundary_errors(scores)
    for _ in range(min(max(shape[-2:]) // 700, 6)):  # or they would vanish on the screen
        np.maximum(lines[..., 1:, :], lines[..., :-1, :], out=lines[..., 1:, :])
        np.maximum(lines[..., 1:], lines[..., :-1], out=lines[..., 1:])
    return lines


def table(loaded: Loaded, scores: Scores, about: dict[str, Any], progress: Progress) -> "pd.DataFrame":
    """The result as it is now, and then up to 99 levels of its hierarchy."""
    import pandas as pd

    measures = REGION_MEASURES if loaded.is_large else tuple(MEASURES)
    parts = [scores.to_table(measures).assign(row="current")]
    if loaded.levels is not None:
        levels = loaded.levels.sampled()
        if not loaded.is_large:
            levels.scorer.count_boundaries(levels.merges, progress)
        parts.append(levels.to_table(measures).assign(row="level"))
    rows = pd.concat(parts).assign(**about, ignored=loaded.truth.ignore)
    return rows.reindex(columns=[*about, "ignored", "row", "threshold", "regions", *measures])
