"""The parts of the labelled images to learn from, so that time and memory do not grow with them."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...image.image import Image
from .labels import Teaching
from .pixels import Exposure, measure_exposure

MOST_PIXELS = 1_100_000
SIDES = {2: (512, 512), 3: (48, 112, 112)}
MARGIN = 24  # unlabelled pixels kept around the labels, for their filters


class Window(NamedTuple):
    channels: Array
    exposure: Exposure  # of the whole image
    spacing: tuple[float, ...]
    teaching: Teaching


def choose_windows(images: Sequence[Image], truths: Sequence[Array], ignore: int | None) -> list[Window]:
    """The images take turns to give the window with most outlines in it."""
    queues: list[list[tuple[int, tuple[slice, ...]]]] = []
    ignored = []
    for image, truth in zip(images, truths, strict=True):
        unknown = np.zeros(truth.shape, bool) if ignore is None else truth == ignore
        ignored.append(unknown if image.mask is None else unknown | ~image.mask)
        outlines = [(np.count_nonzero(np.diff(truth[at])), at) for at in _tiles(~ignored[-1])]
        outlines.sort(key=lambda item: -item[0])
        queues.append([(len(queues), at) for count, at in outlines if count or len(outlines) == 1])
    exposures = [measure_exposure(image) for image in images]
    windows: list[Window] = []
    left = MOST_PIXELS * min(1, 3 / len(images[0].channels))
    for index, at in filter(None, itertools.chain(*itertools.zip_longest(*queues))):
        image, truth = images[index], truths[index][at]
        if windows and truth.size > left:
            break
        left -= truth.size
        teaching = Teaching.of(truth, ignored[index][at], image.spacing)
        windows.append(Window(image.channels[:, *at], exposures[index], image.spacing, teaching))
    return windows


def halves(known: Array, width: float, spacing: Sequence[float]) -> Array:
    """A chessboard over the labelled part, with squares a few regions wide."""
    board = np.zeros(known.shape, bool)
    for axis, extent in enumerate(_bounds(known, 0)):
        length = extent.stop - extent.start
        squares = max(
            round(length * spacing[axis] / min(spacing) / (3 * width)), 2 * (axis >= known.ndim - 2), 1
        )
        np.moveaxis(board, axis, -1)[...] ^= (
            np.arange(known.shape[axis]) - extent.start
        ) * squares // length % 2 == 1
    return board


def _bounds(known: Array, margin: int) -> list[slice]:
    bounds = []
    for axis in range(known.ndim):
        held = np.flatnonzero(known.any(axis=tuple(set(range(known.ndim)) - {axis})))
        bounds.append(slice(max(held[0] - margin, 0), min(held[-1] + 1 + margin, known.shape[axis])))
    return bounds


def _tiles(known: Array) -> list[tuple[slice, ...]]:
    if not known.any():
        return []
    cuts = []
    for extent, side in zip(_bounds(known, MARGIN), SIDES[known.ndim], strict=True):
        count = math.ceil((extent.stop - extent.start) / side / 1.2)
        edges = np.linspace(extent.start, extent.stop, count + 1).astype(int).tolist()
        cuts.append([slice(*pair) for pair in itertools.pairwise(edges)])
    return [at for at in itertools.product(*cuts) if known[at].any()]
