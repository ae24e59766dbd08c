"""A hierarchy for each frame of a movie, or each slice of a stack."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .arrays import Array, label_dtype
from .progress import Progress, portion, silent
from .tree import Hierarchy

Frame = tuple[int, ...]

KEPT_BYTES = 2 << 30  # beyond this, the frames used longest ago are dropped, and built again on demand


class Series:
    """Hierarchies that are built when first asked for: `series[3]`, or `series[3, 0]` with two frame axes.

    `shape` is that of the labels of all frames, and `frame_axes` says which of its axes are not space.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        frame_axes: tuple[int, ...],
        build: Callable[[Frame, Progress], Hierarchy],
    ) -> None:
        self.shape, self.frame_axes = shape, frame_axes
        self.frame_shape = tuple(shape[axis] for axis in frame_axes)
        self._build, self._kept, self._lock = build, dict[Frame, Hierarchy](), threading.Lock()

    @classmethod
    def of(cls, tree: "Hierarchy | Series") -> "Series":
        """A single hierarchy is a series whose only frame is `()`."""
        if isinstance(tree, Series):
            return tree
        series = cls(tree.shape, (), lambda *_: tree)
        series.get(())
        return series

    def __repr__(self) -> str:
        return f"<Series {self.shape}: {len(self)} frames, {len(self._kept)} built>"

    def __len__(self) -> int:
        return math.prod(self.frame_shape)

    def __iter__(self) -> Iterator[Hierarchy]:
        return map(self.get, self.frames)

    def __getitem__(self, frame: int | Frame) -> Hierarchy:
        frame = frame if isinstance(frame, tuple) else (frame,)
        if len(frame) != len(self.frame_shape) or not all(
            -n <= i < n for i, n in zip(frame, self.frame_shape, strict=True)
        ):
            raise IndexError(f"There is no frame {frame} among {self.frame_shape} frames.")
        return self.get(tuple(int(i) % n for i, n in zip(frame, self.frame_shape, strict=True)))

    @property
    def frames(self) -> list[Frame]:
        return list(np.ndindex(self.frame_shape))

    def index(self, frame: Frame) -> tuple[Any, ...]:
        """Where a frame lies in an array of this shape."""
        positions = dict(zip(self.frame_axes, frame, strict=True))
        return tuple(positions.get(axis, slice(None)) for axis in range(len(self.shape)))

    def built(self, frame: Frame) -> Hierarchy | None:
        """The frame's hierarchy if it is at hand."""
        return self._kept.get(frame)

    def get(self, frame: Frame, progress: Progress = silent) -> Hierarchy:
        tree = self.built(frame) or self._build(frame, progress)
        with self._lock:
            tree = self._kept.pop(frame, tree)
            self._kept[frame] = tree
            each = 4 * math.prod(tree.shape) + tree.graph.boundaries.nbytes
            for old in list(self._kept)[: -max(2, KEPT_BYTES // each)]:
                del self._kept[old]
        return tree

    def stack(self, labels_of: Callable[[Frame, Hierarchy], Array], progress: Progress = silent) -> Array:
        """Put the labels of every frame together, in the narrowest type that holds them."""
        out = np.zeros(self.shape, np.uint16)
        for done, frame in enumerate(self.frames):
            tree = self.get(frame, portion(progress, done / len(self), (done + 1) / len(self)))
            labels = np.asarray(labels_of(frame, tree))
            out = out.astype(np.promote_types(out.dtype, label_dtype(int(labels.max()))), copy=False)
            out[self.index(frame)] = labels
        return out

    def cut(
        self, threshold: float | None = None, regions: int | None = None, progress: Progress = silent
    ) -> Array:
        """`Hierarchy.cut` of every frame. Labels start from 1 in each, and are not tracked over time."""
        return self.stack(lambda _, tree: tree.cut(threshold, regions), progress)
