"""Our own network, looking through a window that closes in on the object. docs/models.md describes it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image as Pillow

from ...core.arrays import Array
from ...hierarchy.merging.dendrogram import Dendrogram
from ...hierarchy.tree import Tree
from ..network import run_onnx
from ..photo.detector import LEVEL
from .prompts import Click, Patch, Prompts, Rect, change_at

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
    photo: Pillow.Image, guide: Guide | None, prompts: Prompts, before: Patch | None, window: Rect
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


def _draw_guide(guide: Guide, prompts: Prompts, window: Rect, out: Array) -> None:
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


NETWORK = Path(__file__).with_name("network.onnx")
MARGIN = 1.5  # a window's sides over the object's
LEAST_SIDE = 32  # pixels
FIRST_MARGIN = 2.0  # the same for the first look, over the clicked region of the hierarchy
FIRST_SHARE = 0.8  # and at least this share of the image,
MOST_FIRST_MARGIN = 10  # unless the region is a speck in it
FITS = 0.4  # a second look that overlaps the right window by this much needs no third
MOST_LOOKS = 4
CLOSE_UP = 0.25, 0.6  # the least and greatest side of a close look at a small change, over the window's
CLOSE_MARGIN = 3.0
CLOSE_ZOOM = 2.0  # a window with fewer pixels to each of the network's is close enough


class Builtin:
    def __init__(self, photo: Pillow.Image, tree: Tree) -> None:
        self.photo, self.shape = photo, (photo.height, photo.width)
        # The network knows only the photo detector's heights. And a cell that was missed is in no tree.
        of_photo = tree.merge == "mean" and tree.suggested == LEVEL and tree.finest.in_memory
        self.guide = Guide(tree.leaves, tree.dendrogram) if of_photo else None
        sizes = np.bincount(tree.table()[1:], tree.graph.basins["size"][1:])[1:]
        self.usual_side = float(np.sqrt(np.median(sizes[sizes > 0]))) if sizes.any() else 0.0

    def answer(self, prompts: Prompts, mask: Patch | None, earlier: Patch | None) -> Patch:
        """The chance that each place belongs to the object."""
        first = mask is None and prompts.box is None
        window = self._first_window(prompts.clicks) if first else self._window(prompts, mask)
        answer = self.look(prompts, mask, window)
        if mask is not None and (close := self._close_up(prompts, mask, answer)):
            return self.look(prompts, mask, close)
        for look in range(MOST_LOOKS - 1):
            window = self._window(prompts, answer)
            if look and _overlap(answer.window, window) > FITS:
                break
            answer = self.look(prompts, answer, window)
        return answer

    def look(self, prompts: Prompts, before: Patch | None, window: Rect) -> Patch:
        seen = planes(self.photo, self.guide, prompts, before, window)
        return Patch(window, run_onnx(NETWORK, {"planes": seen[None]}, ["chances"])[0][0, 0])

    def _window(self, prompts: Prompts, mask: Patch | None) -> Rect:
        clicks = [click for click in prompts.clicks if click.positive or click in prompts.newest]
        held = [prompts.box, mask and mask.extent(), *(click.window for click in clicks)]
        return Rect.around(filter(None, held)).grown(MARGIN, LEAST_SIDE, self.shape)

    def _close_up(self, prompts: Prompts, mask: Patch, answer: Patch) -> Rect | None:
        """A window for a touch-up that is too small to see well beside the whole object."""
        side = max(answer.window.shape)
        if side < CLOSE_ZOOM * SIDE:
            return None
        change = change_at(prompts.newest, answer, mask)[1].extent() or answer.window
        window = change.grown(CLOSE_MARGIN, CLOSE_UP[0] * side, self.shape)
        return window if max(window.shape) < CLOSE_UP[1] * side else None

    def _first_window(self, clicks: tuple[Click, ...]) -> Rect:
        held = [click.window for click in clicks]
        side = self.usual_side
        if self.guide is not None:
            step = -(-max(self.shape) // 256)
            region = (self.guide.distances_from(*clicks[0][:2]) <= LEVEL)[self.guide.leaves[::step, ::step]]
            held.append(Patch(Rect(0, 0, *self.shape), region).extent() or held[0])
            side = max(held[-1].shape)
        least = min(FIRST_SHARE * max(self.shape), MOST_FIRST_MARGIN * side / (1 if self.guide else 2))
        return Rect.around(held).grown(FIRST_MARGIN, max(least, LEAST_SIDE), self.shape)


def _overlap(one: Rect, other: Rect) -> float:
    """The share of the window around both that lies in both."""
    shared = one.within(other)
    return 0 if shared is None else float(np.prod(shared.shape) / np.prod(Rect.around([one, other]).shape))
