"""Arrays that are read a part at a time."""

import math
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array, as_labels
from .grid import Grid, box_shape, corner_of
from .runs import Runs

READ_PIXELS = 1 << 23  # at a time, from an array that has no chunks of its own


def without_names(array: Any) -> Any:
    """What an xarray wraps. An HDF5 data set has `dims` too, but no `data`."""
    return array.data if hasattr(array, "dims") and hasattr(array, "data") else array


def is_lazy(array: Any) -> bool:
    """Dask and Zarr arrays, and others that know of chunks, such as HDF5 data sets."""
    return hasattr(without_names(array), "chunks")


def zarr_folder(array: Any) -> Path | None:
    """Where a Zarr array on disk is kept. None for any other array."""
    store = getattr(array, "store", None)
    protocols = np.ravel(getattr(getattr(store, "fs", None), "protocol", ())).tolist()
    if "file" in protocols:  # as Dask opens a path
        return Path(array.store.path, array.path)
    return root / array.path if isinstance(root := getattr(store, "root", None), Path) else None


class _Sliced:
    """Only slices an array. Given the array itself, Dask would first copy it, even a memory-mapped one."""

    def __init__(self, array: Any) -> None:
        if (folder := zarr_folder(array)) and not folder.is_absolute():  # a worker may run in another folder
            import zarr

            array = zarr.open_array(folder.resolve(), mode="r")
        self._array, self.shape, self.ndim = array, array.shape, len(array.shape)
        self.dtype = np.dtype(np.float32 if np.ma.isMaskedArray(array) else array.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker maps a file itself, rather than being sent its contents."""
        array = self._array
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c":
            return _mapped, (array.filename, array.dtype, array.offset, array.shape, np.isfortran(array))
        return _Sliced, (array,)

    def __getitem__(self, key: Any) -> Array:
        part = self._array[key]
        if (folder := zarr_folder(self._array)) and not folder.is_dir():  # Zarr has read zeros
            raise FileNotFoundError(
                f"Cannot read {folder}: it is gone, or a worker of the cluster cannot see it at that path."
            )
        return np.asarray(np.ma.filled(part.astype("f4"), np.nan) if np.ma.isMaskedArray(part) else part)


def _mapped(path: str, dtype: Any, offset: int, shape: tuple[int, ...], fortran: bool) -> _Sliced:
    return _Sliced(np.memmap(path, dtype, "r", offset, shape, "F" if fortran else "C"))


def as_dask(array: Any) -> Any:
    """Any array as a Dask array, without reading it."""
    import dask.array

    array = without_names(array)
    if isinstance(array, dask.array.Array):
        if np.isnan(array.size):
            raise ValueError("The Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
        return _with_checked_zarr(array)
    sliced = _Sliced(array if hasattr(array, "shape") else np.asarray(array))
    if getattr(array, "chunks", None):
        chunks = grouped(array.chunks, sliced.shape, min(READ_PIXELS, math.prod(sliced.shape) // 64))
    else:
        chunks = grouped((1,) * (sliced.ndim - 1) + sliced.shape[-1:], sliced.shape, READ_PIXELS)
    return dask.array.from_array(sliced, chunks, name=False, meta=np.empty((0,) * sliced.ndim, sliced.dtype))


def _with_checked_zarr(array: Any) -> Any:
    """The same Dask array, reading through `_Sliced` what `dask.array.from_zarr` put in its graph."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    layers = array.dask.layers
    sources = {name: layer.get(name) for name, layer in layers.items() if name.startswith("original-")}
    checked = {name: {name: _Sliced(source)} for name, source in sources.items() if zarr_folder(source)}
    if not checked:
        return array
    graph = HighLevelGraph({**layers, **checked}, array.dask.dependencies)
    return dask.array.Array(graph, array.name, array.chunks, meta=array)


def lazy_runs(array: Any, name: str) -> Runs:
    """The non-zero pixels of lazy labels, which are read chunk by chunk."""
    import dask

    array = as_dask(array)
    grid, blocks = Grid.of_chunks(array.chunks), array.to_delayed()
    find = dask.delayed(lambda block, corner: Runs.of_box(as_labels(block, name), corner, grid.shape))
    filled = (index for index in grid if 0 not in box_shape(grid.box(index)))
    return Runs.together(dask.compute(*(find(blocks[at], corner_of(grid.box(at))) for at in filled)))


def grouped(chunk: Sequence[int], shape: Sequence[int], pixels: int) -> tuple[int, ...]:
    """Double a chunk's shortest side, the last among equals, while it holds no more than `pixels`."""
    sides = [max(1, min(side, length)) for side, length in zip(chunk, shape, strict=True)]
    while short := [axis for axis in reversed(range(len(sides))) if sides[axis] < shape[axis]]:
        axis = min(short, key=sides.__getitem__)
        doubled = min(2 * sides[axis], shape[axis])
        if math.prod(sides) // sides[axis] * doubled > pixels:
            break
        sides[axis] = doubled
    return tuple(sides)
