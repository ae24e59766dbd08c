"""Arrays that are made from stored leaves, a slice at a time, for one frame or a whole movie."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from numpy.typing import DTypeLike

from ..core.arrays import Array, frozen, look_up
from ..core.grid import Box, Grid, grown, within
from ..core.lazy import READ_PIXELS, grouped, zarr_folder
from ..core.progress import Progress, portion, silent
from ..hierarchy.maps import BoundaryIndex
from ..image.axes import Frame, FrameLayout

REMEMBERED_BYTES = 1 << 26


class TemporaryFolder:
    """Deleted when this process no longer refers to it. Copies sent to workers do not own it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="napari-ucm-")).resolve()
        weakref.finalize(self, _remove_own, self.path, os.getpid())


def _remove_own(path: Path, process: int) -> None:
    if os.getpid() == process:  # not in a forked child
        shutil.rmtree(path, ignore_errors=True)


class Stored:
    """Stored leaves, or what a table gives for them, sliced like an array. Keeps a temporary store alive."""

    def __init__(self, array: Any, owner: TemporaryFolder | None, table: Array | None = None) -> None:
        self.array, self._owner, self._table = array, owner, table
        self.shape, self.ndim, self.size, self.chunks = array.shape, array.ndim, array.size, array.chunks
        self.dtype = array.dtype if table is None else table.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def read(self, key: Any) -> Array:
        leaves = np.asarray(self.array[key])
        if not ((folder := zarr_folder(self.array)) and folder.is_dir()):  # Zarr has read zeros
            raise FileNotFoundError(
                f"The store of leaves {self.array.store.root} is gone. A temporary one lasts only as long as "
                "the hierarchy that made it, and not its pickled copies: give `store=` to keep it."
            )
        return leaves

    def __getitem__(self, key: Any) -> Array:
        leaves = self.read(key)
        return leaves if self._table is None else look_up(self._table, leaves)


class Level(Stored):
    """Leaves at one resolution. The last window is remembered, since each step of a slider asks for it."""

    _last: tuple[Any, Array] | None = None

    def __getitem__(self, key: Any) -> Array:
        if not all(isinstance(part, int | np.integer | slice) for part in np.index_exp[key]):
            return super().__getitem__(key)
        last = self._last
        if last is None or last[0] != key:
            last = key, frozen(super().__getitem__(key))
            self._last = last if last[1].nbytes <= REMEMBERED_BYTES else None
        return last[1]


class Drawing:
    """A map of boundaries, sliced like an array."""

    def __init__(
        self,
        leaves: Stored,
        index: BoundaryIndex,
        values: Array,
        rim: float,
        double: bool,
        dtype: DTypeLike,
        shape: tuple[int, ...],
    ) -> None:
        self._leaves, self._index, self._values, self._rim, self._double = leaves, index, values, rim, double
        self.shape, self.ndim, self.dtype = shape, len(shape), np.dtype(dtype)

    def __getitem__(self, key: Box) -> Array:
        wanted = [np.arange(length)[part] for length, part in zip(self.shape, key, strict=True)]
        if any(along.size == 0 for along in wanted):
            return np.empty([along.size for along in wanted if along.ndim], self.dtype)
        zoom = 2 if self._double else 1
        pixels = tuple(slice(int(along.min()) // zoom, int(along.max()) // zoom + 1) for along in wanted)
        box = grown(pixels, 1, self._leaves.shape)
        drawn = self._index.draw(self._leaves[box], self._values, self._rim, self._double, self.dtype)
        covered = tuple(slice(int(along.min()), int(along.max()) + 1) for along in wanted)
        drawn = drawn[within(covered, tuple(slice(zoom * side.start, None) for side in box))]
        return drawn[tuple(slice(None, None, part.step) if isinstance(part, slice) else 0 for part in key)]


def lazy_array(source: Stored | Drawing, grid: Grid) -> Any:
    import dask.array

    meta = np.empty((0,) * source.ndim, source.dtype)
    return dask.array.from_array(source, grid.chunks, name=False, fancy=False, meta=meta)


def lazy_cut(
    series: Any, threshold: float | None = None, regions: int | None = None, progress: Progress = silent
) -> Any:
    """`Series.cut` as a Dask array."""
    return lazy_stack(series, lambda frame, share: series.get(frame, share).cut(threshold, regions), progress)


def lazy_stack(
    series: FrameLayout, labels_of: Callable[[Frame, Progress], Any], progress: Progress = silent
) -> Any:
    """Put the labels of every frame together. Those that are in memory wait in a temporary folder."""
    folder, frames = TemporaryFolder(), []
    for done, frame in enumerate(series.frames):
        labels = labels_of(frame, portion(progress, done / len(series), (done + 1) / len(series)))
        if isinstance(labels, np.ndarray):
            chunks = grouped((1,) * labels.ndim, labels.shape, READ_PIXELS)
            kept = zarr.create_array(folder.path / str(done), data=labels, chunks=chunks)
            labels = lazy_array(Stored(kept, folder), Grid.regular(labels.shape, chunks))
        frames.append(labels)
    for count in reversed(series.frame_shape):
        frames = [da.stack(frames[start : start + count]) for start in range(0, len(frames), count)]
    return da.moveaxis(frames[0], range(len(series.frame_axes)), series.frame_axes)
