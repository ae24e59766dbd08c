"""Zeiss CZI. czifile decodes each tile, and the tiles of a scene are laid side by side here."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import czifile
import numpy as np

from ....core.arrays import Array
from ....core.grid import Box
from ....image.axes import SPACE
from ....image.geometry import Geometry
from ..scenes import Contents, Level, Scene, whole_box

LAZY_SIDE = 4096
ZSTANDARD = (5, 6)  # CZI's codes of compression


class Tile(NamedTuple):
    scene: int
    axes: str
    start: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: Any
    read: Callable[[], Array]


def _tile(czi: Any, entry: Any) -> Tile:
    """czifile was rewritten for Python 3.12. Before, the scene was an axis S, and the samples an axis 0."""
    if hasattr(entry, "scene_index"):
        return Tile(
            entry.scene_index,
            "".join(entry.dims),
            entry.start,
            entry.shape,
            entry.dtype,
            lambda: entry.read_segment_data(czi).data(),
        )
    if entry.compression in ZSTANDARD:
        raise ValueError("it is compressed with Zstandard, for which czifile needs Python 3.12 or newer.")
    starts = dict(zip(entry.axes, entry.start, strict=True))
    scene, shape = (
        starts.pop("S", 0),
        tuple(n for a, n in zip(entry.axes, entry.shape, strict=True) if a != "S"),
    )
    axes = "".join(starts).replace("0", "S")
    return Tile(
        scene,
        axes,
        tuple(starts.values()),
        shape,
        np.dtype(entry.dtype).base,
        lambda: entry.data_segment().data(resize=False),
    )


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    with czifile.CziFile(str(path)) as czi:
        about, scenes = ElementTree.fromstring(czi.metadata() or "<none/>"), dict[int, list[Tile]]()
        for entry in czi.filtered_subblock_directory:
            if entry.stored_shape == entry.shape:  # the others belong to a pyramid
                scenes.setdefault((tile := _tile(czi, entry)).scene, []).append(tile)
        found = about.iterfind("Metadata/Information/Image/Dimensions/S/Scenes/Scene")
        names, numbers = {one.get("Index"): one.get("Name", "") for one in found}, sorted(scenes)
        yield Contents(
            [names.get(str(n), "") for n in numbers], lambda at: _scene(scenes[numbers[at]], about)
        )


def _scene(tiles: list[Tile], about: ElementTree.Element) -> Scene:
    axes, lock = tiles[0].axes, threading.Lock()
    dtype = np.result_type(*{tile.dtype for tile in tiles})
    starts = np.array([tile.start for tile in tiles], np.int64)
    starts -= starts.min(axis=0)
    stops = starts + [tile.shape for tile in tiles]
    shape, outer = tuple(stops.max(axis=0).tolist()), [a for a, name in enumerate(axes) if name not in "YXS"]
    planes = {
        tuple(start): math.prod(size)
        for start, size in zip(starts[:, outer].tolist(), (stops - starts)[:, outer].tolist(), strict=True)
    }
    if (held := sum(planes.values())) < (needed := math.prod(shape[axis] for axis in outer)):
        raise ValueError(f"it is cut short or damaged: it spans {needed:,} planes and holds {held:,}.")

    def part(box: Box) -> Array:
        corner, end = np.array([(side.start, side.stop) for side in box]).T
        out = np.zeros(end - corner, dtype)
        low, high = np.maximum(starts, corner), np.minimum(stops, end)
        touched = np.flatnonzero((low < high).all(axis=1))
        bounds = (
            values[touched].tolist() for values in (low - corner, high - corner, low - starts, high - starts)
        )
        for index, to, until, first, last in zip(touched, *bounds, strict=True):
            with lock:
                pixels = tiles[index].read().reshape(tiles[index].shape)
            out[*map(slice, to, until)] = pixels[*map(slice, first, last)]
        return out

    sides = {"Y": LAZY_SIDE, "X": LAZY_SIDE, "S": 4}
    chunks = tuple(min(side, sides.get(name, 1)) for name, side in zip(axes, shape, strict=True))
    measures = {
        axis: (float(about.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0) * 1e6, "µm")
        for axis in SPACE
    }
    dimensions = "Metadata/Information/Image/Dimensions"
    step = about.findtext(f"{dimensions}/T/Positions/Interval/Increment")
    shown = about.findall("Metadata/DisplaySetting/Channels/Channel")
    is_mosaic = len(tiles) > len(planes)
    return Scene(
        [Level(shape, lambda: part(whole_box(shape)), part, chunks)],
        dtype,
        axes.replace("B", "A"),  # blocks of an acquisition count as frames
        Geometry.stated(measures | {"T": (step, "s")}),
        tuple(one.get("Name", "") for one in about.findall(f"{dimensions}/Channels/Channel") or shown),
        tuple(f"#{code[-6:].lower()}" for one in shown if (code := one.findtext("Color"))),
        ("It is a mosaic. Tiles lie where the file puts them, with 0 where there is none.",) * is_mosaic,
        has_alpha=True,
    )
