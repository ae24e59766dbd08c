"""Our own network, looking through a window that closes in on the object. docs/picking.md describes it."""

from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from ...hierarchy.tree import Tree
from ..photo.detector import LEVEL
from ..runner import run
from .change import change_at
from .planes import SIDE, Guide, planes
from .prompts import Click, Patch, Prompts, Window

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

    def look(self, prompts: Prompts, before: Patch | None, window: Window) -> Patch:
        seen = planes(self.photo, self.guide, prompts, before, window)
        return Patch(window, run(NETWORK, {"planes": seen[None]}, ["chances"])[0][0, 0])

    def _window(self, prompts: Prompts, mask: Patch | None) -> Window:
        clicks = [click for click in prompts.clicks if click.positive or click in prompts.newest]
        held = [prompts.box, mask and mask.extent(), *(click.window for click in clicks)]
        return Window.around(filter(None, held)).grown(MARGIN, LEAST_SIDE, self.shape)

    def _close_up(self, prompts: Prompts, mask: Patch, answer: Patch) -> Window | None:
        """A window for a touch-up that is too small to see well beside the whole object."""
        side = max(answer.window.shape)
        if side < CLOSE_ZOOM * SIDE:
            return None
        change = change_at(prompts.newest, answer, mask)[1].extent() or answer.window
        window = change.grown(CLOSE_MARGIN, CLOSE_UP[0] * side, self.shape)
        return window if max(window.shape) < CLOSE_UP[1] * side else None

    def _first_window(self, clicks: tuple[Click, ...]) -> Window:
        held = [click.window for click in clicks]
        side = self.usual_side
        if self.guide is not None:
            step = -(-max(self.shape) // 256)
            region = (self.guide.distances_from(*clicks[0][:2]) <= LEVEL)[self.guide.leaves[::step, ::step]]
            held.append(Patch(Window(0, 0, *self.shape), region).extent() or held[0])
            side = max(held[-1].shape)
        least = min(FIRST_SHARE * max(self.shape), MOST_FIRST_MARGIN * side / (1 if self.guide else 2))
        return Window.around(held).grown(FIRST_MARGIN, max(least, LEAST_SIDE), self.shape)


def _overlap(one: Window, other: Window) -> float:
    """The share of the window around both that lies in both."""
    shared = one.within(other)
    return 0 if shared is None else float(np.prod(shared.shape) / np.prod(Window.around([one, other]).shape))
