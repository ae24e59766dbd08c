"""What the network sees. Training calls the same function."""

from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array
from ...hierarchy.merging.dendrogram import Dendrogram
from .prompts import Patch, Prompts, Window

SIDE = 128
DOT, HALO = 2.5, 14.0  # the sigmas with which a click is drawn
RGB, BEFORE, BOX, NEWEST, CONTOURS = slice(0, 3), 3, 4, 5, 6
DOTS, HALOS, NEARNESS = 7, 9, 11  # each for positive clicks, and the next for negative ones
PLANES = 13


class Guide(NamedTuple):
    """A hierarchy whose heights run from 0 to 1."""

    leaves: Array
    dendrogram: Dendrogram

    def distances(self, leaves: Array, others: Array) -> Array:
        return np.minimum(self.dendrogram.heights_of(self.dendrogram.joining_merges(leaves, others)), 1)

    def distances_from(self, row: int, column: int) -> Array:
        """By leaf."""
        every = np.arange(self.dendrogram.n_leaves + 1)
        return self.distances(every, np.full_like(every, self.leaves[row, column]))


def planes(
    photo: Pillow.Image, guide: Guide | None, prompts: Prompts, before: Patch | None, window: Window
) -> Array:
    """(PLANES, SIDE, SIDE): the window of the photo, the mask so far, the prompts and the hierarchy."""
    out = np.zeros((PLANES, SIDE, SIDE), np.float32)
    box = window.left, window.top, window.right, window.bottom
    seen = photo.resize((SIDE, SIDE), Pillow.Resampling.BILINEAR, box, reducing_gap=2)
    out[RGB] = np.asarray(seen).transpose(2, 0, 1) / np.float32(255)
    if before is not None:
        out[BEFORE] = before.seen_through(window, (SIDE, SIDE))
    if prompts.box is not None:
        out[BOX] = Patch(prompts.box, np.ones((1, 1), bool)).seen_through(window, (SIDE, SIDE))
    for click in prompts.clicks:
        row, column = (np.subtract(click[:2], window[:2]) + 0.5) * SIDE / window.shape - 0.5
        for plane, sigma in ((DOTS, DOT), (HALOS, HALO)):
            spot = np.outer(_bell(row, sigma), _bell(column, sigma))
            np.maximum(drawn := out[plane + (not click.positive)], spot, out=drawn)
        out[NEWEST] = spot if click.positive else -spot
    if guide is not None:
        _draw_guide(guide, prompts, window, out)
    return out


def _bell(centre: float, sigma: float) -> Array:
    """Cut off far out, where numbers too small for float32 would slow the network down."""
    distance = np.abs(np.arange(SIDE) - centre) / sigma
    return (np.exp(-0.5 * np.minimum(distance, 4) ** 2) * (distance < 4)).astype(np.float32)


def _draw_guide(guide: Guide, prompts: Prompts, window: Window, out: Array) -> None:
    leaves = guide.leaves[np.ix_(*window.centres(SIDE))]
    for contours, turned in ((out[CONTOURS], leaves), (out[CONTOURS].T, leaves.T)):
        crack = turned[:-1] != turned[1:]
        heights = guide.distances(turned[:-1][crack], turned[1:][crack])
        for side in (contours[:-1], contours[1:]):
            side[crack] = np.maximum(side[crack], heights)
    for plane, positive in ((NEARNESS, True), (NEARNESS + 1, False)):
        tables = [guide.distances_from(*click[:2]) for click in prompts.clicks if click.positive == positive]
        if tables:
            out[plane] = (1 - np.min(tables, axis=0))[leaves]
