"""Learning which regions belong together, from the boundaries that come up while merging."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from napari_ucm.core.arrays import Array
from napari_ucm.detectors.network import Network, fit_network, sigmoid
from napari_ucm.detectors.walls.scored_merging import CONTRAST, FEATURES, Round, Units, merge_in_rounds
from napari_ucm.hierarchy.graph import RegionGraph

MOST_A_ROUND = 600  # examples kept
REPEAT = 0.15  # real boundaries outlast many rounds, and must not count in full each time


class Lesson(NamedTuple):
    """A region graph, with the pixels that each leaf shares with each true region."""

    graph: RegionGraph
    units: Units
    leaves: Array
    truths: Array
    pixels: Array
    weight: float = 1.0

    @classmethod
    def of(cls, graph: RegionGraph, units: Units, leaves: Array, truth: Array) -> Lesson:
        """`truth` counts from 1, with 0 for unlabelled."""
        known = (truth > 0) & (leaves > 0)
        table = sparse.csr_array((np.ones(known.sum()), (leaves[known], truth[known]))).tocoo()
        return cls(graph, units, table.row, table.col, table.data)

    def verdicts(self, now: Round) -> tuple[Array, Array]:
        """For each boundary: whether it is real, and how much a mistake there matters."""
        regions, count = now.groups[self.leaves], len(now.graph.basins)
        table = sparse.csr_array((self.pixels, (regions, self.truths))).tocoo()
        order = np.argsort(table.data, kind="stable")
        majority, held = np.zeros(count, np.int64), np.zeros(count)
        majority[table.row[order]], held[table.row[order]] = table.col[order], table.data[order]
        low, high = now.graph.boundaries["low"], now.graph.boundaries["high"]
        small, large = np.minimum(held[low], held[high]), np.maximum(held[low], held[high])
        entropy = small * np.log1p(large / (small + 1e-9)) + large * np.log1p(small / (large + 1e-9))
        return majority[low] != majority[high], entropy**0.75


def fit_merging(
    lessons: Sequence[Lesson], hidden: Sequence[int], steps: int, passes: int = 2, seed: int = 0
) -> Network:
    """Each pass adds the boundaries that the last network meets, its mistakes included.

    While there is no network yet, the truth guides the merging.
    """
    random = np.random.default_rng(seed)
    examples: list[tuple[Array, ...]] = []
    network = None
    for done in range(1, passes + 1):
        examples += [_examples(lesson, network, random) for lesson in lessons]
        features, real, weights = map(np.concatenate, zip(*examples, strict=True))
        length = steps if done == passes else steps // 3
        rows = random.choice(len(real), 256 * length, p=weights / weights.sum())
        error = partial(_cross_entropy, real[:, None].astype(np.float32))
        network = fit_network(features, rows, (*hidden, 1), error, length)
    assert network is not None
    return network


def _cross_entropy(targets: Array, said: Array, rows: Array) -> Array:
    return sigmoid(said) - targets[rows]


def _examples(lesson: Lesson, network: Network | None, random: np.random.Generator) -> tuple[Array, ...]:
    found = [(np.empty((0, FEATURES), np.float32), np.empty(0, bool), np.empty(0))]
    seen, fewest = np.empty(0, np.int64), len(np.unique(lesson.truths)) / 2

    def score(now: Round) -> Array:
        nonlocal seen
        real, stakes = lesson.verdicts(now)
        boundaries, sizes = now.graph.boundaries, np.log2(now.graph.basins["size"] + 1).astype(np.int64)
        states = boundaries["first"] * 64 + np.minimum(sizes[boundaries["low"]], sizes[boundaries["high"]])
        stakes[np.isin(states, seen, assume_unique=True, kind="sort")] *= REPEAT
        seen = states
        chance = np.minimum(stakes * (MOST_A_ROUND / (stakes.sum() + 1e-9)), 1)
        kept = np.flatnonzero(random.random(len(chance)) < chance)
        if now.graph.n_leaves >= fewest:  # far past the true partition, every boundary is a mixture
            found.append((now.features[:, kept].T, real[kept], stakes[kept] / chance[kept]))
        if network is not None:
            return network(now.features)[0]
        return (now.features[CONTRAST] + np.where(real, 8, 1)).astype(np.float32)

    merge_in_rounds(lesson.graph, score, lesson.units)
    features, real, weights = map(np.concatenate, zip(*found, strict=True))
    return features, real, weights * (lesson.weight / (weights.sum() + 1e-9))
