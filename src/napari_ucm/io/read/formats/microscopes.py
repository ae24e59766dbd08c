"""The files of the makers of microscopes: Zeiss, Nikon and Leica."""

import itertools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ....core.arrays import Array
from ....core.grid import Box, box_shape
from ....image.axes import SPACE
from ....image.geometry import Geometry
from ..scenes import LAZY_SIDE, Contents, Level, Scene, hex_colour, lay

LIF_COLOURS = {"Red": "#ff0000", "Green": "#00ff00", "Blue": "#0000ff", "Gray": "#ffffff"}
LIF_COLOURS |= {"Cyan": "#00ffff", "Magenta": "#ff00ff", "Yellow": "#ffff00"}


class Subblock(NamedTuple):
    scene: int
    axes: str
    start: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: Any
    read: Callable[[], Array]


def _tile(czi: Any, entry: Any) -> Subblock:
    place = "".join(entry.dims), entry.start, entry.shape
    return Subblock(entry.scene_index, *place, entry.dtype, lambda: entry.read_segment_data(czi).data())


@contextmanager
def open_czi(path: Path, labels: bool) -> Iterator[Contents]:
    """Zeiss CZI. czifile decodes each tile, and the tiles of a scene are laid side by side here."""
    import czifile

    with czifile.CziFile(str(path)) as czi:
        about, scenes = ElementTree.fromstring(czi.metadata() or "<none/>"), dict[int, list[Subblock]]()
        for entry in czi.filtered_subblock_directory:
            if entry.stored_shape == entry.shape:  # the others belong to a pyramid
                scenes.setdefault((tile := _tile(czi, entry)).scene, []).append(tile)
        found = about.iterfind("Metadata/Information/Image/Dimensions/S/Scenes/Scene")
        names, numbers = {one.get("Index"): one.get("Name", "") for one in found}, sorted(scenes)
        titles = [names.get(str(number), "") for number in numbers]
        yield Contents(titles, lambda index: _czi_scene(scenes[numbers[index]], about))


def _czi_scene(tiles: list[Subblock], about: ElementTree.Element) -> Scene:
    axes, lock = tiles[0].axes, threading.Lock()
    dtype = np.result_type(*{tile.dtype for tile in tiles})
    starts = np.array([tile.start for tile in tiles], np.int64)
    starts -= starts.min(axis=0)
    stops = starts + [tile.shape for tile in tiles]
    shape, outer = tuple(stops.max(axis=0).tolist()), [a for a, name in enumerate(axes) if name not in "YXS"]
    sizes = (stops - starts)[:, outer].prod(axis=1).tolist()
    planes = dict(zip(map(tuple, starts[:, outer].tolist()), sizes, strict=True))
    if (held := sum(planes.values())) < (needed := math.prod(shape[axis] for axis in outer)):
        raise ValueError(f"it is cut short or damaged: it spans {needed:,} planes and holds {held:,}.")

    def part(box: Box) -> Array:
        corner, end = np.array([(side.start, side.stop) for side in box]).T
        out = np.zeros(end - corner, dtype)
        for index in np.flatnonzero((np.maximum(starts, corner) < np.minimum(stops, end)).all(axis=1)):
            with lock:
                pixels = tiles[index].read().reshape(tiles[index].shape)
            lay(pixels, starts[index] - corner, out)
        return out

    sides = {"Y": LAZY_SIDE, "X": LAZY_SIDE, "S": 4}
    chunks = tuple(min(side, sides.get(name, 1)) for name, side in zip(axes, shape, strict=True))
    distance = "Metadata/Scaling/Items/Distance[@Id='{}']/Value"
    measures = {axis: (float(about.findtext(distance.format(axis)) or 0) * 1e6, "µm") for axis in SPACE}
    dimensions = "Metadata/Information/Image/Dimensions"
    step = about.findtext(f"{dimensions}/T/Positions/Interval/Increment")
    shown = about.findall("Metadata/DisplaySetting/Channels/Channel")
    is_mosaic = len(tiles) > len(planes)
    return Scene(
        [Level.in_parts(shape, part, chunks)],
        dtype,
        axes.replace("B", "A"),  # blocks of an acquisition count as frames
        Geometry.stated(measures | {"T": (step, "s")}),
        tuple(one.get("Name", "") for one in about.findall(f"{dimensions}/Channels/Channel") or shown),
        tuple(f"#{code[-6:].lower()}" for one in shown if (code := one.findtext("Color"))),
        ("It is a mosaic. Tiles lie where the file puts them, with 0 where there is none.",) * is_mosaic,
        has_alpha=True,
    )


def by_planes(
    shape: tuple[int, ...], dtype: Any, leading: int, plane: Callable[[tuple[int, ...]], Array]
) -> Level:
    """A level whose library reads one plane at a time, given its place along the first `leading` axes."""
    lock = threading.Lock()

    def part(box: Box) -> Array:
        out = np.empty(box_shape(box), dtype)
        places = itertools.product(*(range(side.start, side.stop) for side in box[:leading]))
        with lock:
            for at, place in zip(np.ndindex(out.shape[:leading]), places, strict=True):
                out[at] = plane(place).reshape(shape[leading:])[box[leading:]]
        return out

    return Level.in_parts(shape, part, (1,) * leading + shape[leading:])


@contextmanager
def open_nd2(path: Path, labels: bool) -> Iterator[Contents]:
    """Nikon ND2."""
    import nd2

    with nd2.ND2File(path) as file:
        axes, shape = "".join(file.sizes).replace("U", "Q"), file.shape
        loops = tuple(side for name, side in file.sizes.items() if name not in "CYXS")
        if (held := file.attributes.sequenceCount) < math.prod(loops):
            raise ValueError(f"it is cut short: it declares {math.prod(loops):,} frames and holds {held:,}.")

        def frame(at: tuple[int, ...]) -> Array:
            pixels = file.read_frame(np.ravel_multi_index(at, loops) if at else 0)
            return pixels[..., [2, 1, 0, 3][: shape[-1]]] if file.is_rgb else pixels  # blue is stored first

        level = by_planes(shape, file.dtype, len(loops), frame)
        channels = [] if file.is_legacy else file.metadata.channels or []
        is_measured = channels[0].volume.axesCalibrated if channels else (True,) * 3
        sizes = zip("XYZ", file.voxel_size(), is_measured, strict=True)
        measures = {axis: (size, "µm") for axis, size, measured in sizes if measured}
        for loop in file.experiment:
            if loop.type == "TimeLoop":
                measures["T"] = (loop.parameters.periodMs or loop.parameters.periodDiff.avg) / 1000, "s"
        names = tuple(one.channel.name for one in channels)
        colours = tuple(hex_colour(*one.channel.color[:3]) for one in channels)
        yield Contents.of(Scene([level], file.dtype, axes, Geometry.stated(measures), names, colours))


@contextmanager
def open_lif(path: Path, labels: bool) -> Iterator[Contents]:
    """Leica LIF."""
    import liffile

    with liffile.LifFile(path) as file:
        images = [image for image in file.images if not image.is_flim]  # liffile decodes no photon counts
        yield Contents([image.path for image in images], lambda index: _lif_scene(images[index], path))


def _lif_scene(image: Any, path: Path) -> Scene:
    block, dims = image.memory_block, image.dims
    if block.size < image.nbytes or block.offset + block.size > path.stat().st_size:
        raise ValueError(f"it is cut short or damaged: the pixels of {image.name} are not all there.")
    leading = len(dims) - 2 - ("S" in dims)
    level = by_planes(
        image.shape, image.dtype, leading, lambda at: image.frame(**dict(zip(dims, at, strict=False)))
    )
    steps = {
        name: abs(places[-1] - places[0]) / (len(places) - 1)
        for name, places in image.coords.items()
        if name in (*SPACE, "T") and len(places) > 1
    }
    if "Y" not in dims and "Z" in steps:  # a section along Z and X is segmented as if Z were Y
        steps["Y"] = steps["Z"]
    measures = {name: (step, "s") if name == "T" else (step * 1e6, "µm") for name, step in steps.items()}
    tables = image.xml_element.iterfind("Data/Image/ImageDescription/Channels/ChannelDescription")
    # A sweep of the emission (λ) or the excitation (Λ) gives channels, or frames if there are channels.
    spare = (letter for letter in "CEH" if letter not in dims)
    letters = "".join(next(spare) if name in ("λ", "Λ") else name if len(name) == 1 else "Q" for name in dims)
    letters = letters.replace("N", "R")  # the pages of a line scan count as frames
    colours = tuple(LIF_COLOURS.get(table.get("LUTName"), "") for table in tables)
    levels = [level._replace(read=image.asarray)]
    return Scene(levels, image.dtype, letters, Geometry.stated(measures), colours=colours)
