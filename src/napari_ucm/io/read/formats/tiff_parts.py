"""A box of a TIFF series, from only the tiles or strips that it touches. tifffile decodes each of them."""

import itertools
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.grid import Box
from ..scenes import mapped


def part_reader(series: Any) -> Callable[[Box], Array]:
    """tifffile's own Zarr store does the same, but fails with some versions of Zarr."""
    key, shape, lock = series.keyframe, series.shape, threading.Lock()
    if series.dataoffset is not None and not series.is_multifile:
        return _mapped(key, series.dataoffset, shape)
    # The last axes of the series are those of a page, which always has five: planes, depth, Y, X, samples.
    in_page = [axis for axis, side in enumerate(key.shaped) if side > 1]
    long = [axis for axis, side in enumerate(shape) if side > 1]
    trailing = long[len(long) - len(in_page) :]
    if not trailing or [shape[axis] for axis in trailing] != [key.shaped[axis] for axis in in_page]:
        return lambda box: series.asarray()[box]  # it is not made of whole pages
    leading = trailing[0]

    def part(box: Box) -> Array:
        spans = dict(zip(in_page, (box[axis] for axis in trailing), strict=True))
        within = tuple(spans.get(axis, slice(0, 1)) for axis in range(5))
        numbers = np.arange(math.prod(shape[:leading])).reshape(shape[:leading])[box[:leading]]
        with lock:
            pages = [series[number] for number in np.ravel(numbers).tolist()]
        return np.stack([_page_part(page, within) for page in pages]).reshape(_sides(box))

    return part


def _sides(box: Box) -> list[int]:
    return [side.stop - side.start for side in box]


def _mapped(page: Any, offset: int, shape: tuple[int, ...]) -> Callable[[Box], Array]:
    dtype = page.keyframe.dtype.newbyteorder(page.parent.byteorder)
    return mapped(Path(page.parent.filehandle.path), dtype, offset, shape)


def _page_part(page: Any, box: Box) -> Array:
    key = page.keyframe
    if key.is_final:
        return _mapped(page, page.dataoffsets[0], key.shaped)(box)
    tile = (
        (key.tiledepth, key.tilelength, key.tilewidth)
        if key.is_tiled
        else (1, key.rowsperstrip, key.imagewidth)
    )
    piece = (1, *tile, key.shaped[-1])
    counts = [-(-side // step) for side, step in zip(key.shaped, piece, strict=True)]
    touched = [range(at.start // step, -(-at.stop // step)) for at, step in zip(box, piece, strict=True)]
    out = np.zeros(_sides(box), key.dtype)
    with Path(page.parent.filehandle.path).open("rb") as file:
        for place in itertools.product(*touched):
            index = int(np.ravel_multi_index(place, counts))
            if page.databytecounts[index]:  # a slide's scanner may have skipped it
                file.seek(page.dataoffsets[index])
                stored = file.read(page.databytecounts[index])
                pixels = key.decode(stored, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0]
                _lay(pixels[None], np.multiply(place, piece) - [at.start for at in box], out)
    return out


def _lay(pixels: Array, corner: Array, out: Array) -> None:
    low, high = np.maximum(corner, 0), np.minimum(corner + pixels.shape, out.shape)
    out[*map(slice, low, high)] = pixels[*map(slice, low - corner, high - corner)]
