"""The labels of all frames of a movie as one lazy array."""

from collections.abc import Callable
from typing import Any

import numpy as np
import zarr

from ..core.grid import Grid
from ..core.lazy import READ_PIXELS, grouped
from ..core.progress import Progress, portion, silent
from ..image.axes import Frame, FrameLayout
from .store import Stored, TemporaryFolder, lazy_array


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
    return series.stacked_lazily(frames)
