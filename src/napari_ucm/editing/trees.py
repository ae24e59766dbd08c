"""A tree for each frame, built when it is first needed."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial

from ..core.progress import Progress, silent
from ..hierarchy.merging.rules import MergeRule
from ..hierarchy.tree import Tree
from ..image.axes import Frame, FrameLayout

Builder = Callable[[Frame, Progress], Tree]

KEPT_BYTES = 2 << 30  # beyond this, the frames used longest ago are dropped, and built again on demand

_keeping = threading.Lock()  # held briefly; one for each `Trees` would stop it from being pickled


class Trees:
    """`visited` are the frames that were ever built. They are the ones that a saved file holds.

    `can_resume` is False if the settings cannot describe `build`: a file then cannot leave frames for later.
    """

    def __init__(
        self, layout: FrameLayout, build: Builder, visited: Iterable[Frame] = (), can_resume: bool = True
    ) -> None:
        self.layout, self.visited, self.can_resume = layout, set(visited), can_resume
        self._build, self._kept = build, OrderedDict[Frame, Tree]()
        self._origin: Trees | None = None

    @classmethod
    def of(cls, tree: Tree, can_resume: bool = True) -> "Trees":
        """A single image has the one frame `()`."""
        trees = cls(FrameLayout(tree.shape, ()), _never, [()], can_resume)
        trees._kept[()] = tree
        return trees

    @property
    def at_hand(self) -> list[Tree]:
        with _keeping:
            return list(self._kept.values())

    def built(self, frame: Frame) -> Tree | None:
        return self._kept.get(frame)

    def get(self, frame: Frame, progress: Progress = silent) -> Tree:
        try:
            tree = self.built(frame) or self._build(frame, progress)
        except ValueError as error:
            if frame and not str(error).startswith("Frame "):
                error.args = (f"Frame {', '.join(map(str, frame))}: {error}",)
            raise
        with _keeping:
            tree = self._kept.setdefault(frame, tree)
            self._kept.move_to_end(frame)  # in one step, so that another thread never finds it missing
            self.visited.add(frame)
            each = 4 * math.prod(tree.shape) + tree.graph.boundaries.nbytes
            while len(self._kept) > max(2, KEPT_BYTES // each):
                self._kept.popitem(last=False)
        return tree

    def remerged(self, merge: str | MergeRule) -> "Trees":
        can_resume = self.can_resume and isinstance(merge, str)
        if not self.layout.frame_axes:
            return Trees.of(self.get(()).remerged(merge), can_resume)
        origin = self._origin or self
        trees = Trees(self.layout, partial(_remerged, origin, merge), origin.visited, can_resume)
        trees._origin = origin
        return trees


def _remerged(origin: Trees, merge: str | MergeRule, frame: Frame, progress: Progress) -> Tree:
    return origin.get(frame, progress).remerged(merge)


def _never(frame: Frame, _: Progress) -> Tree:
    raise IndexError(f"There is no frame {frame} in a single image.")
