"""A hierarchy for each frame of a movie, or each slice of a stack."""

import math
import threading
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..core.arrays import Array, label_dtype
from ..core.atomic import PathLike
from ..core.memory import SURELY_FREE, TooLarge, free_memory, size_text
from ..core.progress import Progress, portion, silent
from ..hierarchy.tree import Hierarchy
from ..image.frames import FrameLayout
from .annotations import Annotations
from .annotations import Frame as Frame
from .source import Source

KEPT_BYTES = 2 << 30  # beyond this, the frames used longest ago are dropped, and built again on demand

_keeping = threading.Lock()  # held briefly; one of its own would stop a Series from being pickled


class Series(FrameLayout):
    """Hierarchies that are built when first asked for: `series[3]`, or `series[3, 0]` with two frame axes."""

    def __init__(
        self,
        shape: tuple[int, ...],
        frame_axes: tuple[int, ...],
        build: Callable[[Frame, Progress], Hierarchy],
    ) -> None:
        super().__init__(shape, frame_axes)
        self.annotations, self.source = Annotations(), Source()
        self._origin: Series | None = None
        self._build, self._kept = build, dict[Frame, Hierarchy]()

    @classmethod
    def of(cls, tree: "Hierarchy | Series") -> "Series":
        """A single hierarchy is a series whose only frame is `()`."""
        if isinstance(tree, Series):
            return tree
        series = cls(tree.shape, (), lambda *_: tree)
        series.get(())
        series.annotations, series.source = tree.annotations, tree.source
        return series

    def __repr__(self) -> str:
        return f"<Series {self.shape}: {len(self)} frames, {len(self._kept)} built>"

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
    def is_stored(self) -> bool:
        """Whether the leaves are on disk, and too many to read at once; as far as any frame is built."""
        return any(tree.store is not None for tree in list(self._kept.values()))

    def remerged(self, merge: str) -> "Series":
        """The same leaves under another rule."""
        if not self.frame_axes:
            series = Series.of(self.get(()).remerged(merge))
        else:
            origin = self._origin or self
            series = Series(self.shape, self.frame_axes, partial(origin._remerged_frame, merge))
            series._origin = origin
        series.annotations, series.source = self.annotations, self.source
        return series

    def _remerged_frame(self, merge: str, frame: Frame, progress: Progress) -> Hierarchy:
        return self.get(frame, progress).remerged(merge)

    def save(self, path: PathLike, progress: Progress = silent) -> None:
        """Write every frame to a `.ucm` file."""
        from ..io.work.file import save

        save(self, path, progress)

    def built(self, frame: Frame) -> Hierarchy | None:
        """The frame's hierarchy if it is at hand."""
        return self._kept.get(frame)

    def get(self, frame: Frame, progress: Progress = silent) -> Hierarchy:
        try:
            tree = self.built(frame) or self._build(frame, progress)
        except ValueError as error:
            if frame and not str(error).startswith("Frame "):
                error.args = (f"Frame {', '.join(map(str, frame))}: {error}",)
            raise
        with _keeping:
            tree = self._kept.pop(frame, tree)
            self._kept[frame] = tree
            each = 4 * math.prod(tree.shape) + tree.graph.boundaries.nbytes
            for old in list(self._kept)[: -max(2, KEPT_BYTES // each)]:
                del self._kept[old]
        return tree

    def stack(self, labels_of: Callable[[Frame, Hierarchy], Array], progress: Progress = silent) -> Array:
        """Put the labels of every frame together, in the narrowest type that holds them."""
        if (needed := 2 * math.prod(self.shape)) > SURELY_FREE and needed > free_memory():
            raise TooLarge(
                f"The labels of all frames need {size_text(needed)} of memory, and there is "
                f"{size_text(free_memory())}. Cut one frame at a time, or use the batch command."
            )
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
