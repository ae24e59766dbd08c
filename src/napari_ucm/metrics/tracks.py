"""Scores of a lineage: the Cell Tracking Challenge's (Matula et al. 2015), and the F1 of divisions.

Objects are numbered through the movie, frame after frame and by ascending id. A lineage is each object's
parent, or -1.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, distinct
from ..core.runs import Runs


@dataclass(frozen=True)
class TrackScores:
    """What it takes to turn a lineage into the true one.

    Attributes
    ----------
    tra, lnk, det : float
        1 less the cost of mending everything, the links or the objects, over that of starting from nothing.
    division_f1 : float
        A division counts if its mother and daughters are right, at most one frame early or late.
    errors, link_errors : float
        The costs behind `tra` and `lnk`: 10 for a missed object, 1 for a false one, 5 for each further one
        in a merged object, 1.5 for a missed link, and 1 for a false link or one of the wrong kind.
    """

    tra: float
    lnk: float
    det: float
    division_f1: float
    errors: float
    link_errors: float
    missed: int
    false: int
    merged: int
    missed_links: int
    false_links: int
    wrong_kind: int


def matches(frames: Iterable[tuple[Runs, Runs]]) -> Array:
    """From each frame's result and truth, by true object: the one that covers over half of it, or -1."""
    found, offset = [], 0
    for result, truth in frames:
        ids, (true_ids, rows) = np.unique(result.values), np.unique(truth.values, return_inverse=True)
        ours, theirs = result.inside(truth), truth.inside(result)
        starts, stops = (distinct(np.append(*ends)) for ends in zip(ours[:2], theirs[:2], strict=True))
        pairs = true_ids.searchsorted(theirs.at(starts)) * len(ids) + ids.searchsorted(ours.at(starts))
        pairs, pair_of = np.unique(pairs, return_inverse=True)
        true_rows, own_rows = np.divmod(pairs, max(len(ids), 1))
        covers = 2 * np.bincount(pair_of, stops - starts) > np.bincount(rows, truth.lengths)[true_rows]
        found.append(np.full(len(true_ids), -1))
        found[-1][true_rows[covers]] = offset + own_rows[covers]
        offset += len(ids)
    return np.concatenate(found)


def track_scores(parents: Array, true_parents: Array, matched: Array) -> TrackScores:
    """Links count only between objects that each match exactly one true object."""
    covered = np.bincount(matched + 1, minlength=len(parents) + 1)[1:]
    single = np.append(covered == 1, False)  # so that -1 is never single
    alone = np.append(np.where(single[matched], matched, -1), -1)
    targets, sources = alone[:-1], alone[true_parents]
    right = (targets >= 0) & (sources >= 0) & (np.append(parents, -1)[targets] == sources)
    true_links, found_links = int((true_parents >= 0).sum()), int((single[:-1] & single[parents]).sum())
    missed, false = int((matched < 0).sum()), int((covered == 0).sum())
    merged = int((covered - 1).clip(0).sum())
    missed_links, false_links = true_links - int(right.sum()), found_links - int(right.sum())
    wrong_kind = int((_are_daughters(true_parents)[right] != _are_daughters(parents)[targets[right]]).sum())
    object_errors = 10 * missed + false + 5 * merged
    link_errors = 1.5 * missed_links + false_links + wrong_kind
    return TrackScores(
        _score(object_errors + link_errors, 10 * len(matched) + 1.5 * true_links),
        _score(link_errors, 1.5 * true_links),
        _score(object_errors, 10 * len(matched)),
        _division_f1(parents, true_parents, matched),
        object_errors + link_errors,
        link_errors,
        *(missed, false, merged, missed_links, false_links, wrong_kind),
    )


def _score(cost: float, from_nothing: float) -> float:
    return max(1 - cost / from_nothing, 0) if from_nothing else float("nan")


def _are_daughters(parents: Array) -> Array:
    return (parents >= 0) & (np.bincount(parents + 1)[parents + 1] > 1)


def _families(parents: Array) -> tuple[dict[int, Array], Array]:
    """The daughters of each mother; and by object, its only child or -1, with one more -1 at the end."""
    daughters, families = _are_daughters(parents), dict[int, Array]()
    for daughter in np.flatnonzero(daughters).tolist():
        mother = int(parents[daughter])
        families[mother] = np.append(families.get(mother, np.zeros(0, int)), daughter)
    following, only = np.full(len(parents) + 1, -1), np.flatnonzero(~daughters & (parents >= 0))
    following[parents[only]] = only
    return families, following


def _division_f1(parents: Array, true_parents: Array, matched: Array) -> float:
    (found, following), (true, true_following) = _families(parents), _families(true_parents)
    total, hits, matched = len(found) + len(true), 0, np.append(matched, -1)
    for mother, daughters in true.items():
        on_time = matched[mother], matched[daughters], False
        late = following[matched[mother]], matched[true_following[daughters]], False
        early = matched[true_parents[mother]], matched[daughters], True
        for ours, expected, go_on in (on_time, late, early):
            if ours not in found or expected.min() < 0:
                continue
            if sorted(following[found[ours]] if go_on else found[ours]) == sorted(expected):
                hits += 1
                del found[ours]
                break
    return 2 * hits / total if total else float("nan")
