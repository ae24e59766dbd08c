"""An array that napari can slice, and that computes only the part asked for."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from ...core.arrays import Array
from ...core.runs import Window
from ...image.axes import Frame, FrameLayout


class LiveArray(NDArrayOperatorsMixin):
    """Shows the pixels `extent` of a larger grid. `read` and `write` get windows on that grid."""

    def __init__(
        self,
        extent: Window,
        dtype: DTypeLike,
        read: Callable[[Window], Array],
        write: Callable[[Window, Array, Array], None] | None = None,
    ) -> None:
        self.extent, self.dtype, self._read, self._write = extent, np.dtype(dtype), read, write
        self.shape = tuple(map(len, extent))
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<LiveArray {self.shape} {self.dtype}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self._read(self.extent), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        target = options.pop("out") if any(out is self for out in options.get("out", ())) else None
        result = getattr(ufunc, method)(
            *(np.asarray(x) if isinstance(x, LiveArray) else x for x in inputs), **options
        )
        if target is None:
            return result
        self[...] = result
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in (
            "all",
            "any",
            "astype",
            "copy",
            "max",
            "mean",
            "min",
            "nonzero",
            "ravel",
            "sum",
            "tolist",
        ):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __deepcopy__(self, memo: Any) -> Array:
        """A duplicated layer is an ordinary one."""
        return np.asarray(self)

    def __getitem__(self, key: Any) -> Any:
        window, within = self._locate(key)
        return self._read(window)[within]

    def __setitem__(self, key: Any, values: Any) -> None:
        if self._write is None:
            raise ValueError(
                "This layer shows the result. Use the Brush of the Edit tab, or Keep for an ordinary layer."
            )
        window, within = self._locate(key)
        before = self._read(window)
        after = before.copy()
        after[within] = values
        self._write(window, before, after)

    def _locate(self, key: Any) -> tuple[Window, Any]:
        """The window that holds what an index selects, and the index within that window."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim or any(k is None or k is Ellipsis for k in keys):
            return self.extent, key
        window, within = list(self.extent), list[Any]()
        for axis, index in enumerate(keys):
            if isinstance(index, slice):
                chosen = window[axis][index]
                window[axis] = chosen if chosen.step > 0 else chosen[::-1]
                within.append(slice(None, None, 1 if chosen.step > 0 else -1))
            elif np.ndim(index) == 0:
                at = window[axis][operator.index(index)]
                window[axis] = range(at, at + 1)
                within.append(0)
            elif (indices := np.asarray(index)).dtype.kind in "iu" and indices.size and indices.min() >= 0:
                window[axis] = window[axis][indices.min() : indices.max() + 1]
                within.append(indices - indices.min())
            else:
                return self.extent, key
        return tuple(window), tuple(within)


def read_frames(
    layout: FrameLayout, window: Window, dtype: DTypeLike, draw: Callable[[Frame, Window], Array]
) -> Array:
    """Put together a window on all frames from the windows on each."""
    shape, ranges = tuple(map(len, window)), [window[axis] for axis in layout.frame_axes]
    within = tuple(span for axis, span in enumerate(window) if axis not in layout.frame_axes)
    if 0 in shape:
        return np.empty(shape, dtype)
    parts = [draw(frame, within) for frame in itertools.product(*ranges)]
    stacked = (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(
        [len(span) for span in (*ranges, *within)]
    )
    return np.moveaxis(stacked, range(len(ranges)), layout.frame_axes)
