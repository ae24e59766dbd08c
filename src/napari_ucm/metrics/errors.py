"""Pictures of where a result is wrong."""

from typing import Any

import numpy as np

from ..core.arrays import Array, as_labels
from .overlap import count_pairs, runs_of
from .scores import Scores
from .truth import Truth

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
        pairs, runs = truth.counted(count_pairs(labels, person)), runs_of(labels.ravel(), person.ravel())
        counted = (runs[:, 1] != truth.ignore).astype(np.int8)
        for votes, (own, other) in zip(lead, ((1, 0), (0, 1)), strict=True):
            largest_first = pairs[np.argsort(-pairs[:, 2], kind="stable")]
            ids, firsts = np.unique(largest_first[:, own], return_index=True)
            partners = largest_first[firsts, other].take(np.searchsorted(ids, runs[:, own]), mode="clip")
            votes += np.repeat(np.where(partners != runs[:, other], counted, -counted), runs[:, 2])
    split, merged = (lead > 0).view(np.uint8)
    return (SPLIT * split + MERGED * merged).reshape(labels.shape)


def boundary_errors(scores: Scores) -> Array:
    """MISSED on any person's boundary that the result lacks, and FALSE on the result's that nobody drew."""
    errors, grid = scores.scorer.boundary_errors(scores.merges), scores.scorer.truth.grid
    picture = MISSED * grid.unpack(np.bitwise_or.reduce(errors.missed)).view(np.uint8)
    picture[grid.unpack(errors.false)] = FALSE
    return picture
