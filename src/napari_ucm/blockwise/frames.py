"""The labels of a whole movie as one lazy array."""

from typing import Any

import dask.array as da
import numpy as np
import zarr

from ..core.grid import Grid
from ..core.lazy import READ_PIXELS, grouped
from ..core.progress import Progress, portion, silent
from .store import Stored, TemporaryFolder, lazy_array


def lazy_cut(
    series: Any, threshold: float | None = None, regions: int | None = None, progress: Progress = silent
) -> Any:
    """`Series.cut` as a Dask array. Frames that were built in memory wait in a temporary folder."""
    folder, frames = TemporaryFolder(), []
    for done, frame in enumerate(series.frames):
        tree = series.get(frame, portion(progress, done / len(series), (done + 1) / len(series)))
        labels = tree.cut(threshold, regions)
        if isinstance(labels, np.ndarray):
            chunks = grouped((1,) * labels.ndim, labels.shape, READ_PIXELS)
            kept = zarr.create_array(folder.path / str(done), data=labels, chunks=chunks)
            labels = lazy_array(Stored(kept, folder), Grid.regular(labels.shape, chunks))
        frames.append(labels)
    for count in reversed(series.frame_shape):
        frames = [da.stack(frames[start : start + count]) for start in range(0, len(frames), count)]
    return da.moveaxis(frames[0], range(len(series.frame_axes)), series.frame_axes)
