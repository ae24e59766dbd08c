"""Fitting a detector. The labels are split in two halves, and each is judged by networks fitted to the other.

So every later stage, the merge rule and the threshold meet the mistakes that new images will bring.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ...core.progress import Progress, portion
from ...hierarchy.construct import construct
from ...image.image import Image
from ..network import BATCH, Network, fit_network
from .choosing import choose_rule
from .detector import Learned, Model, contours_from, merging_units
from .labels import typical_width
from .pixels import Lens, blended
from .windows import Window, choose_windows, halves

STAGES = ((), (40, 24), (40, 24), (40, 24))  # hidden layers
# Later stages place boundaries best, but where they are wrong they leave holes, which earlier ones mend.
# The shares are fixed: holes are rarer beside the labels than in new images, so a choice there misleads.
SHARES = (0.55, 0.15, 0.15, 0.15)
EPOCHS, MOST_STEPS = 10, 4500
MOST_EXAMPLES = 250_000  # pixels for one network
FEWEST = 10  # pixels of each kind


def fit_detector(
    images: Sequence[Image], truths: Sequence[Array], ignore: int | None, progress: Progress
) -> Learned:
    progress("Reading the labels", 0)
    windows = choose_windows(images, truths, ignore)
    boundary = sum(np.count_nonzero(window.teaching.boundary) for window in windows)
    if boundary < FEWEST:
        raise ValueError(
            "The labels show too few boundaries to learn from: label some neighbouring regions up to where "
            "they meet. If 0 is the background around objects, do not ignore it (ignore=None)."
        )
    if sum(np.count_nonzero(window.teaching.known) for window in windows) - boundary < FEWEST:
        raise ValueError(
            "Nearly every labelled pixel lies on a boundary. Are these labels, and not an image?"
        )
    width = min(typical_width([each.teaching for each in windows], [each.spacing for each in windows]), 999)
    lenses = [Lens(width, window.spacing) for window in windows]
    boards = [halves(window.teaching.known, width, window.spacing) for window in windows]
    stages, maps = _fit_stages(windows, lenses, boards, portion(progress, 0.05, 0.8))

    progress("Learning which regions belong together", 0.8)
    truths, units = [window.teaching.regions for window in windows], list(map(merging_units, lenses))
    trees = [
        construct(replace(contours_from(blended(each, SHARES), "mean"), spacing=window.spacing))
        for each, window in zip(maps, windows, strict=True)
    ]
    ndim, channels = images[0].ndim, len(images[0].channels)
    return Learned(Model(ndim, channels, width, stages, SHARES, *choose_rule(trees, truths, boards, units)))


def _fit_stages(
    windows: list[Window], lenses: list[Lens], boards: list[Array], progress: Progress
) -> tuple[tuple[tuple[Network, ...], ...], list[list[Array]]]:
    """The networks, and each window's maps from those that did not see it."""
    features = [
        lens.features(each.channels, each.exposure) for lens, each in zip(lenses, windows, strict=True)
    ]
    outputs = 1 + any(window.teaching.background.any() for window in windows)
    stages: list[tuple[Network, ...]] = []
    maps: list[list[Array]] = [[] for _ in windows]
    for stage, hidden in enumerate(STAGES):
        progress("Learning what boundaries look like", stage / len(STAGES))
        networks = []
        for half in (0, 1):
            random = np.random.default_rng([stage, half])
            rows, targets = _examples(windows, features, [board == half for board in boards], random)
            # As if the contrast varied: the features of the image are all in proportion to it.
            rows[:, : -lenses[0].count_of_map] *= np.exp(
                0.1 * random.standard_normal((len(rows), 1), np.float32)
            )
            weights = 1 + 2 * targets[:, 0].astype(float)  # boundaries are few
            steps = int(np.clip(EPOCHS * len(rows) / BATCH, 300, MOST_STEPS if hidden else MOST_STEPS / 4))
            networks.append(fit_network(rows, targets[:, :outputs], weights, hidden, steps, 2 * stage + half))
        stages.append(tuple(networks))
        for rows, lens, board, found in zip(features, lenses, boards, maps, strict=True):
            log_odds = np.where(board, *(network(rows).reshape(-1, *board.shape) for network in networks))
            found.append(lens.strengths(log_odds))
            if stage < len(STAGES) - 1:
                lens.add_map(rows, log_odds[0])
    return tuple(stages), maps


def _examples(
    windows: list[Window], features: list[Array], parts: list[Array], random: np.random.Generator
) -> tuple[Array, Array]:
    """Features and targets of labelled pixels in `parts`; or anywhere, if those hold too few of a kind."""
    teachings = [window.teaching for window in windows]
    usable = [teaching.known & part for teaching, part in zip(teachings, parts, strict=True)]
    kinds = sum(
        np.bincount(each.boundary[at], minlength=2) for each, at in zip(teachings, usable, strict=True)
    )
    if np.min(kinds) < FEWEST:
        usable = [teaching.known for teaching in teachings]
    share = MOST_EXAMPLES / sum(map(np.count_nonzero, usable))
    rows, targets = [], []
    for teaching, values, at in zip(teachings, features, usable, strict=True):
        chosen = np.flatnonzero(at & (random.random(at.shape) < share))
        rows.append(values.take(chosen, axis=1).T)
        targets.append(np.stack([teaching.boundary.take(chosen), teaching.background.take(chosen)], axis=-1))
    return np.ascontiguousarray(np.concatenate(rows)), np.concatenate(targets).astype(np.float32)
