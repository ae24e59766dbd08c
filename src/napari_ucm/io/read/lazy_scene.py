"""A scene as a Dask array, which reads parts of its file when they are asked for."""

import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.grid import Box
from ...core.lazy import READ_PIXELS, grouped
from .scenes import Level, open_contents


class _Pixels:
    """It travels to another process as its file's path, and opens that when it is first read."""

    def __init__(
        self, path: Path, labels: bool, scene: int | None, level: int, shape: tuple[int, ...], dtype: Any
    ) -> None:
        self._place, self.shape, self.dtype, self.ndim = (
            (path, labels, scene, level),
            shape,
            dtype,
            len(shape),
        )
        self._part: Callable[[Box], Array] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pixels, (*self._place, self.shape, self.dtype)

    def _opened(self) -> Callable[[Box], Array]:
        path, labels, scene, number = self._place
        with self._lock:
            if self._part is None:
                weakref.finalize(self, (files := ExitStack()).close)
                level = files.enter_context(open_contents(path, labels)).get(scene).levels[number]
                if level.shape != self.shape or level.part is None:
                    raise ValueError("it has changed since it was opened.")
                self._part = level.part
            return self._part

    def __getitem__(self, key: Any) -> Array:
        """Dask hands on the integers and steps of a later slice, which are applied to the box around them."""
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        spans = [range(side)[at] for side, at in zip(self.shape, key, strict=True)]
        ends = [
            (at, at) if isinstance(at, int) else sorted((at[0], at[-1])) if at else (0, 0) for at in spans
        ]
        try:
            block = self._opened()(tuple(slice(first, last + 1) for first, last in ends))
        except OSError:
            raise
        except Exception as error:  # each decoder has its own kinds of error for a damaged file
            raise ValueError(f"Cannot read {self._place[0]}: {error}") from error
        within = (0 if isinstance(at, int) else slice(None, None if at else 0, abs(at.step)) for at in spans)
        backwards = (slice(None, None, np.sign(at.step)) for at in spans if isinstance(at, range))
        return np.asarray(block[*within][*backwards], self.dtype)


def lazy_pixels(path: Path, labels: bool, scene: int | None, number: int, level: Level, dtype: Any) -> Any:
    import dask.array

    dtype = np.dtype(dtype).newbyteorder("=")
    chunks = level.chunks or grouped(
        (1,) * (len(level.shape) - 1) + level.shape[-1:], level.shape, READ_PIXELS
    )
    pixels = _Pixels(path, labels, scene, number, level.shape, dtype)
    return dask.array.from_array(pixels, chunks, name=False, meta=np.empty((), dtype), fancy=False)
