"""Figures of the benchmark, made without pyplot, and pictures of where a result is wrong."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, as_labels
from ..core.files import PathLike, replacing
from .overlap import count_pairs, pair_runs
from .scores import Scores
from .summary import Summary
from .truth import Truth

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def iso_f(f: float) -> tuple[Array, Array]:
    """The recalls and precisions at which the F measure is `f`."""
    recall = np.geomspace(f / (2 - f), 1, 100)
    return recall, f * recall / (2 * recall - f)


def precision_recall_figure(summaries: Mapping[str, Summary]) -> "Figure":
    """Each method's boundary curve with its ODS point, and the people's point, over lines of equal F."""
    figure = _figure(5.6, 5.4)
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1), xlabel="Recall", ylabel="Precision", aspect=1)
    for f in np.arange(1, 10) / 10:
        recall, precision = iso_f(f)
        axes.plot(recall, precision, color="0.85", linewidth=0.7, zorder=0)
        axes.text(1.01, precision[-1], f"F = {f:.1f}", color="0.5", fontsize=7, va="center")
    if people := _people(summaries):
        _point(axes, people, "People", color="black", marker="D")
    for name, summary in sorted(summaries.items(), key=lambda item: -item[1]["boundary"]["ods"]):
        recall, precision = summary.curves["boundary_recall"], summary.curves["boundary_precision"]
        (line,) = axes.plot(recall[recall > 0], precision[recall > 0], linewidth=1.8)
        _point(axes, summary, name, color=line.get_color(), marker="o")
    _legend(axes, loc="lower left")
    return figure


def consistency_figure(summaries: Mapping[str, Summary]) -> "Figure":
    """Histograms of each image's GCE and LCE, at the people's region count."""
    figure, people = _figure(9, 3.6), _people(summaries)
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), ("gce", "lce"), strict=True):
        for name, summary in [*summaries.items(), *([("People", people)] if people else [])]:
            values = [image.at_peoples_count[measure] for image in summary.images]
            style = {"color": "black", "histtype": "step"} if summary is people else {"alpha": 0.55}
            axes.hist(values, np.linspace(0, 1, 41), label=f"{name} (mean {np.mean(values):.3f})", **style)
        axes.set(xlim=(0, 1), xlabel=f"{measure.upper()} (lower is better)")
        axes.yaxis.get_major_locator().set_params(integer=True)
        _legend(axes, loc="upper right")
    figure.axes[0].set_ylabel("Images")
    return figure


def save_figure(figure: "Figure", path: PathLike) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=150)


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def _people(summaries: Mapping[str, Summary]) -> Summary | None:
    return next((summary.people for summary in summaries.values() if summary.people), None)


def _point(axes: Any, summary: Summary, name: str, **style: Any) -> None:
    best = summary["boundary"]
    label = f"F = {best['ods']:.3f}  {name}"
    axes.plot(best["recall"], best["precision"], linestyle="", label=label, **style)


def _legend(axes: Any, loc: str) -> None:
    for text in axes.legend(loc=loc, fontsize=9).get_texts():
        text.set_parse_math(False)  # a name with two $ stays text


SPLIT, MERGED = 1, 2  # a pixel can be both
MISSED, FALSE = 1, 2


def region_errors(labels: Any, truth: Truth) -> Array:
    """SPLIT where a pixel is not in its truth region's largest part, and MERGED the other way round.

    With several people, a pixel is marked where more than half of those who labelled it say so.
    """
    labels = as_labels(labels, "result")
    lead = np.zeros((2, labels.size), np.int16)
    for person in truth.people:
        person = as_labels(person, "truth")
        pairs = truth.counted(count_pairs(labels, person))
        largest_first, found = pairs[np.argsort(-pairs[:, 2], kind="stable")], pair_runs(labels, person)
        counted = (found[:, 1] != truth.ignore).astype(np.int8)
        for votes, (own, other) in zip(lead, ((1, 0), (0, 1)), strict=True):
            ids, firsts = np.unique(largest_first[:, own], return_index=True)
            partners = largest_first[firsts, other].take(np.searchsorted(ids, found[:, own]), mode="clip")
            votes += np.repeat(np.where(partners != found[:, other], counted, -counted), found[:, 2])
    split, merged = (lead > 0).view(np.uint8)
    return (SPLIT * split + MERGED * merged).reshape(labels.shape)


def boundary_errors(scores: Scores) -> Array:
    """MISSED on any person's boundary that the result lacks, and FALSE on the result's that nobody drew."""
    errors, grid = scores.scorer.boundary_errors(scores.merges), scores.scorer.truth.grid
    picture = MISSED * grid.unpack(np.bitwise_or.reduce(errors.missed)).view(np.uint8)
    picture[grid.unpack(errors.false)] = FALSE
    return picture
