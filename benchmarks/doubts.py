"""A simulated user answers 50 doubts, and 50 questions at random. How much VI does each remove?

python benchmarks/doubts.py
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from timing import data_folder, print_table

import napari_ucm as ucm
from napari_ucm.hierarchy.doubts import Doubt, doubt_at, next_doubt

DECISIONS, RANDOM_RUNS = 50, 3
SETS = {  # the first three helped to choose the ranking's one constant
    "isbi2012": "dark-walls",
    "cornea_alizarine_2d": "dark-walls",
    "cells/metal_grains": "cells",
    "plantseg_ovule_3d": "bright-walls",
    "plant_patch_3d": "bright-walls",
    "cells/cellpose_cyto": "cells",
    "cells/sartorius_phase": "cells",
    "cells/monuseg_he": "cells",
}


class User:
    """Knows the truth, and makes a change if it lowers the VI. Truth label 0 is ignored."""

    def __init__(self, tree: ucm.Hierarchy, truth: np.ndarray) -> None:
        known = truth > 0
        self.counts = sparse.coo_array((np.ones(known.sum()), (tree.leaves[known], truth[known])))
        self.counts.sum_duplicates()
        self.table = tree.table().astype(np.int64)
        self.answered = np.zeros(len(tree.graph.boundaries), bool)

    def vi(self, table: np.ndarray) -> float:
        def entropy(labels: np.ndarray) -> float:
            shares = np.bincount(
                np.unique(labels, return_inverse=True)[1], self.counts.data / self.counts.data.sum()
            )
            return float(-(shares * np.log2(shares)).sum())

        ours, theirs = table[self.counts.row], self.counts.col
        return 2 * entropy(ours << 32 | theirs) - entropy(ours) - entropy(theirs)

    def answer(self, doubt: Doubt) -> None:
        changed = self.table.copy()
        changed[doubt.other] = changed[doubt.one[0]] if doubt.join else changed.max() + 1
        self.table = min(self.table, changed, key=self.vi)
        self.answered[doubt.boundaries] = True


def at_random(tree: ucm.Hierarchy, user: User, random: np.random.Generator) -> Doubt | None:
    """Any pair of neighbouring regions, or any region with its highest merge, that is not yet answered."""
    ends = np.sort([user.table[tree.graph.boundaries[end]] for end in ("low", "high")], axis=0)
    links = tree.dendrogram.boundaries[::-1]
    offered = np.concatenate([links, np.flatnonzero(ends[0] != ends[1])])
    offered = offered[~user.answered[offered] & (ends[0, offered] > 0)]
    offered = offered[np.unique(ends[0, offered] << 32 | ends[1, offered], return_index=True)[1]]
    return doubt_at(tree, user.table, random.choice(offered)) if len(offered) else None


def removed(tree: ucm.Hierarchy, truth: np.ndarray, seed: int | None) -> tuple[float, float]:
    """The VI at first, and how much of it went."""
    user, random = User(tree, truth), np.random.default_rng(seed)
    before = user.vi(user.table)
    for _ in range(DECISIONS):
        doubt = (
            next_doubt(tree, user.table, tree.suggested, user.answered)
            if seed is None
            else at_random(tree, user, random)
        )
        if doubt is not None:
            user.answer(doubt)
    return before, before - user.vi(user.table)


def cases(name: str) -> Iterator[tuple[ucm.Hierarchy, np.ndarray]]:
    for path in sorted((data_folder() / name).glob("image_*"))[::-4][:3]:
        image = ucm.read_image(path).data
        truth = ucm.read_labels(next(path.parent.glob(path.stem.replace("image", "labels") + ".*")))
        for plane in (1, 6, 11) if name == "isbi2012" else [...]:
            yield ucm.segment(image[plane], SETS[name]), truth[plane]


def main() -> None:
    rows = []
    for name in SETS:
        runs = np.array(
            [[removed(*case, seed) for seed in (None, *range(RANDOM_RUNS))] for case in cases(name)]
        )
        before, doubts, chance = runs[:, 0, 0].mean(), runs[:, 0, 1].mean(), runs[:, 1:, 1].mean()
        rows.append([name, SETS[name], before, doubts, chance, f"{doubts / chance:.1f}×"])
    print_table(["Set", "Detector", "VI at first", "Removed by doubts", "At random", "Ratio"], rows)


if __name__ == "__main__":
    main()
