"""Choosing the merge rule and its threshold by the VI on labelled pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...hierarchy.merging.rules import RULES
from ...hierarchy.tree import Tree
from ...metrics.sweep import sweep
from ..boundary_features import Units
from ..network import Network, shipped_network
from .detector import LEARNED_RULE, learned_rule
from .merges import Lesson, fit_merging

LEVELS = np.linspace(0.1, 0.99, 90) ** 2
VOLUME_LEVELS = np.geomspace(0.1, 1e5, 90)
NEARLY = 1.08  # a VI within this factor of the best is as good


class Choice(NamedTuple):
    rule: str
    level: float
    merging: Network | None
    vi: float


def choose_rule(
    trees: Sequence[Tree], truths: Sequence[Array], boards: Sequence[Array], units: Sequence[Units]
) -> Choice:
    """Each half of the `boards` scores the fixed rules, and one that was fitted to the other half."""
    halves = [
        [truth * (board == half) for truth, board in zip(truths, boards, strict=True)] for half in (0, 1)
    ]
    curves = {
        rule: np.mean([_vi_curve([tree.remerged(rule) for tree in trees], half) for half in halves], axis=0)
        for rule in RULES
    }
    first, second = (_fit(trees, half, units) for half in halves)
    if first and second:
        held_out = (first, halves[1]), (second, halves[0])
        by_half = [_vi_curve(_remerged(trees, network, units), half) for network, half in held_out]
        curves[LEARNED_RULE] = np.mean(by_half, axis=0)
    # A narrow dip is luck: prefer a level whose neighbours are good too.
    smooth = {rule: ndimage.gaussian_filter1d(curve, 3, mode="nearest") for rule, curve in curves.items()}
    # Volumes carry worst to regions of other sizes, so that rule must win clearly.
    rule = min(smooth, key=lambda rule: smooth[rule].min() * (NEARLY if rule == "volume" else 1))
    # Boundaries are fainter in new images than beside those that were learned, so err on the fine side.
    good = np.flatnonzero(smooth[rule] <= NEARLY * smooth[rule].min() + 1e-6)
    best = good[len(good) // 4]
    merging = _fit(trees, truths, units) if rule == LEARNED_RULE else None
    return Choice(rule, float(_levels(rule)[best]), merging, float(curves[rule][best]))


def _levels(rule: str) -> Array:
    return VOLUME_LEVELS if rule == "volume" else LEVELS


def _vi_curve(trees: Sequence[Tree], truths: Sequence[Array]) -> Array:
    curves = [
        (sweep(tree, truth, ignore=0, thresholds=_levels(tree.merge)).vi, np.count_nonzero(truth))
        for tree, truth in zip(trees, truths, strict=True)
        if truth.any()
    ]
    return sum((curve * pixels for curve, pixels in curves), 0 * LEVELS) / max(sum(n for _, n in curves), 1)


def _fit(trees: Sequence[Tree], truths: Sequence[Array], units: Sequence[Units]) -> Network | None:
    lessons = [
        Lesson.of(tree.graph, unit, tree.leaves, truth)
        for tree, truth, unit in zip(trees, truths, units, strict=True)
        if (tree.leaves[truth > 0] > 0).any()
    ]
    if sum(len(np.unique(lesson.truths)) for lesson in lessons) < 20:
        return None
    return fit_merging(lessons, shipped_network("cell_merging"), steps=200)


def _remerged(trees: Sequence[Tree], network: Network, units: Sequence[Units]) -> list[Tree]:
    return [tree.remerged(learned_rule(network, unit)) for tree, unit in zip(trees, units, strict=True)]
