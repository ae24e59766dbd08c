"""Score a label image against ground truth, and people against each other."""

from collections.abc import Sequence
from typing import Any

from ..core.progress import Progress, silent
from ..hierarchy.tree import Tree
from .boundary import TOLERANCE
from .scorer import LabelScorer, PersonScorer, PooledScorer
from .scores import Scores
from .truth import Truth, snapshot


def compare(
    labels: Any,
    truth: Any,
    ignore: int | None = None,
    *,
    spacing: Sequence[float] | None = None,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Scores:
    """Every measure of a 2D or 3D label image.

    Parameters
    ----------
    labels : array
        The result. Its 0 is a region like any other, except to object F1, where it is background.
    truth : array or list of arrays
        Of the same shape. With several people's, each is scored and the scores are averaged.
    ignore : int, optional
        A truth label whose pixels do not count, such as 0 for membranes or unlabelled areas.
    spacing, tolerance
        For the boundary measure: the pixel size, and how far apart two boundary pixels may be, as a
        share of the image's diagonal.

    Examples
    --------
    >>> round(compare([1, 1, 0], [1, 2, 3]).vi, 3)
    0.667
    """
    if isinstance(labels, Tree):
        raise TypeError("compare() takes labels, such as tree.cut(). For a whole hierarchy, use sweep().")
    labels = snapshot(labels, "result")
    scorer = LabelScorer(labels, Truth.of(truth, labels.shape, ignore, spacing, tolerance), progress)
    return Scores(scorer, scorer.regions)


def agreement(
    truths: Any,
    ignore: int | None = None,
    *,
    spacing: Sequence[float] | None = None,
    tolerance: float = TOLERANCE,
) -> Scores:
    """How well people agree: each is scored against the rest. `regions` is their mean count.

    Parameters
    ----------
    truths : list of arrays
        Two or more labellings of one image.
    ignore, spacing, tolerance
        As in `compare`.

    Returns
    -------
    Scores

    Examples
    --------
    >>> agreement([[[1, 1, 2]], [[5, 5, 7]]]).vi
    0.0
    """
    truth = truths if isinstance(truths, Truth) else Truth(truths, ignore, spacing, tolerance)
    if len(truth.people) < 2:
        raise ValueError("Agreement needs a list of at least two people's label images.")
    people = [PersonScorer(person, truth) for person in range(len(truth.people))]
    return Scores(PooledScorer(people), round(sum(person.regions for person in people) / len(people)))
