"""Read the input once, to scratch files, and learn its range from tiles spread over it.

However costly the Dask graph behind it and whatever its chunks, later steps then get any box cheaply.
"""

import hashlib
import math
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, value_range
from ..core.grid import Box, Grid, Index, box_at, box_shape, whole_box
from ..core.lazy import grouped
from ..core.memory import size_text
from ..core.progress import Progress
from ..hierarchy.construct import masked
from ..hierarchy.watershed import fill_shallow, watershed
from ..image.image import limits_of
from .reliefs import Finder, Parts, extremes_of
from .scratch import Scratch, raw_bytes
from .tasks import run_each

OVERVIEW_PIXELS = 1 << 22


class Staged(NamedTuple):
    arrays: dict[str, Scratch]
    extremes: dict[str, Array]  # float32, by file: the least and greatest value, NaN and hot pixels aside
    variances: Array  # of each file of an image, within the mask
    digest: str
    overview: Array | None  # of an image that is too large to be its own sample: every so many pixels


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
    is_large = "image" in arrays and math.prod(blocks.shape) > SAMPLE_PIXELS
    overview = np.block(np.fromiter(glimpses, object).reshape(files.counts).tolist()) if is_large else None
    return Staged(scratch, extremes, np.array(variances), digest, overview)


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


def require_disk(folder: Path, needed: float) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"The working files would take about {size_text(needed)}, but {folder} has {size_text(free)} "
            "free. Give a store on a larger disk."
        )


TILES = 16
TRIAL_PIXELS = 1 << 18  # of a tile read before the work starts
TRIAL_READ_PIXELS = 1 << 28  # in all the chunks that those tiles touch, unless that leaves under 3 tiles
SAMPLE_PIXELS = 1 << 24  # a detector adapts to the whole image up to this size, and else to a mosaic of it


def _spread(count: int, ndim: int) -> Array:
    """Points that cover the unit cube evenly, however many are taken; the first is its centre."""
    return (0.5 + np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7][:ndim])) % 1


def _tiles_at(points: Array, shape: Sequence[int], pixels: int) -> list[Box]:
    """The different boxes, all of one shape, that hold these points or lie next to them."""
    sides = np.array(grouped((1,) * len(shape), shape, pixels))
    starts = np.minimum(points.astype(int) // sides * sides, shape - sides)
    return [box_at(corner, sides.tolist()) for corner in dict.fromkeys(map(tuple, starts.tolist()))]


def trial_tiles(arrays: dict[str, Any], shape: Sequence[int], most: int = TILES) -> list[Parts]:
    import dask

    boxes = _tiles_at(_spread(most, len(shape)) * shape, shape, TRIAL_PIXELS)
    chunk = next(iter(arrays.values())).chunksize[-len(shape) :]
    boxes = boxes[: max(3, TRIAL_READ_PIXELS // math.prod(map(max, chunk, box_shape(boxes[0]), strict=True)))]
    return dask.compute([{name: array[..., *box] for name, array in arrays.items()} for box in boxes])[0]


def mosaic(tiles: Sequence[Parts], ndim: int) -> dict[str, Array]:
    return {name: np.concatenate([tile[name] for tile in tiles], axis=-ndim) for name in tiles[0]}


def image_sample(staged: Staged, shape: tuple[int, ...]) -> Parts:
    """The whole image if it is small; else a mosaic that also has its least and greatest value.

    Tiles are drawn where the image varies most, since a slide may be nearly all glass.
    """
    extremes, arrays = value_range(staged.extremes["image"], "image"), staged.arrays.items()
    if math.prod(shape) <= SAMPLE_PIXELS:
        return {name: array.read(whole_box(shape)) for name, array in arrays}
    files, points = staged.arrays["image"].files, _spread(TILES, len(shape) + 1)
    weights = np.cumsum(staged.variances if staged.variances.any() else np.ones(len(files)))
    chosen = np.unravel_index(np.searchsorted(weights, points[:, 0] * weights[-1]), files.counts)
    for axis, (edges, at) in enumerate(zip(map(np.array, files.edges), chosen, strict=True), 1):
        points[:, axis] = edges[at] + points[:, axis] * np.diff(edges)[at]
    boxes = _tiles_at(points[:, 1:], shape, SAMPLE_PIXELS // TILES)
    sample = mosaic([{name: array.read(box) for name, array in arrays} for box in boxes], len(shape))
    pixels = sample["image"] = sample["image"].astype(np.float32)
    pixels.reshape(len(pixels), -1)[:, [0, 1, -2, -1]] = np.repeat(extremes, 2)  # lone ones would not count
    return sample


def least_leaves(finder: Finder, tiles: Sequence[Parts], shape: tuple[int, ...], min_depth: float) -> float:
    """An estimate of the number of leaves, less twice its standard error so that chance refuses nothing."""
    densities = [_leaves_a_pixel(finder, tile, min_depth) for tile in tiles]
    return math.prod(shape) * max(np.mean(densities) - 2 * np.std(densities) / math.sqrt(len(tiles)), 0.0)


def _leaves_a_pixel(finder: Finder, tile: Parts, min_depth: float) -> float:
    if "leaves" in tile:
        leaves, count = tile["leaves"], len(np.unique(tile["leaves"]))
    else:
        found = finder.contours(tile)
        relief = masked(found.strength if found.relief is None else found.relief, found.mask)
        if not np.isfinite(relief).any() or np.isinf(relief).any():  # the whole image's check names the fault
            return 0.0
        if min_depth:
            relief = fill_shallow(relief - np.nanmin(relief), min_depth)
        leaves, count = watershed(relief)
    # A leaf that reaches the first face along any axis counts for the tile before.
    faces = [leaves.take(0, axis).ravel() for axis, side in enumerate(leaves.shape) if side > 1]
    return (count - np.count_nonzero(np.unique(np.concatenate([[0], *faces])))) / leaves.size
