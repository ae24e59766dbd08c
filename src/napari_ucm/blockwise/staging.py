"""Read the input once: copy it to scratch files, and note its range and digest.

However costly the Dask graph behind it and whatever its chunks, later steps then get any box cheaply.
"""

import hashlib
import math
import shutil
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.grid import Grid, Index, box_shape
from ..core.lazy import grouped
from ..core.memory import size_text
from ..core.progress import Progress
from ..image.image import limits_of
from .packing import raw_bytes
from .scratch import Scratch
from .tasks import run_each

OVERVIEW_PIXELS = 1 << 22


class Staged(NamedTuple):
    arrays: dict[str, Scratch]
    extremes: dict[str, Array]  # float32, by file: the least and greatest value, NaN and hot pixels aside
    variances: Array  # of each file of an image, within the mask
    digest: str
    overview: Array | None  # of an image: every so many pixels along each axis


class _Noted(NamedTuple):
    """Of one file, while it was copied."""

    extremes: dict[str, Array]
    digest: bytes
    variance: float = 0
    glimpse: Array | None = None  # its part of the overview


def stage(
    arrays: dict[str, Any], folder: Path, blocks: Grid, rind: tuple[int, ...], progress: Progress
) -> Staged:
    """`arrays` are Dask arrays whose last axes are those of `blocks`."""
    ndim = len(blocks.shape)
    files = _whole_chunks(next(iter(arrays.values())).chunks[-ndim:], blocks)
    scratch, sources = {}, []
    for name, array in arrays.items():
        channels = array.shape[:-ndim]
        scratch[name] = Scratch(folder / name, array.dtype, files, blocks, rind, channels, resumable=False)
        scratch[name].folder.mkdir(parents=True)
        sources.append(array.rechunk(channels + files.chunks).to_delayed().ravel())
    inputs = list(zip(*sources, strict=True))
    found = run_each(partial(_copy, scratch), files, progress, "Reading the image", inputs)
    ranges, digests, variances, glimpses = zip(*found, strict=True)
    extremes = {name: np.array([each[name] for each in ranges]) for name in arrays}
    layout = repr([files, [(name, str(array.dtype), array.channels) for name, array in scratch.items()]])
    digest = hashlib.sha256(b"".join([layout.encode(), *digests])).hexdigest()
    overview = _joined(list(glimpses), files) if "image" in arrays else None
    return Staged(scratch, extremes, np.array(variances), digest, overview)


def _joined(parts: list[Any], files: Grid) -> Array:
    for count in reversed(files.counts[1:]):
        parts = [parts[start : start + count] for start in range(0, len(parts), count)]
    return np.block(parts)


def _whole_chunks(chunks: tuple[tuple[int, ...], ...], blocks: Grid) -> Grid:
    """Groups of the source's chunks, each about as large as a block."""
    chunk = [max(sizes) for sizes in chunks]
    group = grouped(chunk, blocks.shape, math.prod(box_shape(blocks.box((0,) * len(chunks)))))
    edges = [sorted(set(along)) for along in Grid.of_chunks(chunks).edges]  # a chunk may be empty
    steps = [-(-side // size) for side, size in zip(group, chunk, strict=True)]
    return Grid(tuple((*along[:-1][::step], along[-1]) for along, step in zip(edges, steps, strict=True)))


def _copy(scratch: dict[str, Scratch], index: Index, *blocks: Array) -> _Noted:
    digest, ranges = hashlib.sha256(), {}
    for (name, target), block in zip(scratch.items(), blocks, strict=True):
        if not target.folder.is_dir():
            raise FileNotFoundError(
                f"A worker cannot see {target.folder}. Give a store on a file system that all workers share."
            )
        values = np.ascontiguousarray(block, target.dtype)
        if values.shape != target.channels + box_shape(target.files.box(index)):
            raise ValueError(
                f"A chunk of the Dask array has shape {values.shape}, which is not what it declares."
            )
        digest.update(raw_bytes(values))
        ranges[name] = extremes_of(values)
        if name == "image" and np.isfinite(ranges[name]).all():
            ranges[name][:] = limits_of(values.astype(np.float32, copy=False))
        target.write(index, values)
    parts = dict(zip(scratch, blocks, strict=True))
    if "image" not in parts:
        return _Noted(ranges, digest.digest())
    image, files = np.asarray(parts["image"]), scratch["image"].files
    stride = math.ceil((math.prod(files.shape) / OVERVIEW_PIXELS) ** (1 / len(index)))
    glimpse = image[:, *(slice(-side.start % stride, None, stride) for side in files.box(index))].copy()
    return _Noted(ranges, digest.digest(), _variance(image, parts.get("mask")), glimpse)


def _variance(image: Array, mask: Array | None) -> float:
    """Of some of the pixels, times the share of them that counts."""
    some = (slice(None, None, 5),) * (image.ndim - 1)
    values = np.asarray(image)[:, *some].mean(axis=0, dtype=np.float64)
    inside = np.isfinite(values) if mask is None else np.isfinite(values) & mask[some]
    return float(values[inside].var() * inside.mean()) if inside.any() else 0.0


def extremes_of(values: Array) -> Array:
    with np.errstate(over="ignore"):  # value_range names the overflow
        return np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)]).astype(np.float32)


def require_disk(folder: Path, needed: float) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"The working files would take about {size_text(needed)}, but {folder} has {size_text(free)} "
            "free. Give a store on a larger disk."
        )
