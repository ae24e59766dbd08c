"""TIFF in its dialects, with what each records: ImageJ, OME, Micro-Manager, Zeiss LSM, slides, and plain."""

import itertools
import math
import re
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from ....core.arrays import Array
from ....core.grid import Box, box_shape, corner_of
from ....image.axes import SPACE
from ....image.geometry import Geometry
from ..scenes import LAZY_SIDE, ORIENTATIONS, Contents, Level, Rendering, Scene, hex_colour, lay, mapped

SLIDES = ("svs", "qpi", "ndpi", "scn", "philips", "bif")  # their scanners skip tiles of bare glass


Measures = dict[str, tuple[Any, object]]

MOST_ANISOTROPY = 100  # a guessed Z step that is further than this from the pixel size is no measurement
LARGEST_PLAIN_PIXEL = 10  # µm; a plain TIFF's coarser resolution is one for printing
MICROMETRES: dict[int, float] = {
    RESUNIT.INCH: 25400,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1,
}


class Metadata:
    """Series go by their number in the file."""

    def __init__(self, tiff: tifffile.TiffFile) -> None:
        self._tiff = tiff

    @cached_property
    def _described(self) -> dict[str, Any]:
        return self._tiff.imagej_metadata or (self._tiff.shaped_metadata or [{}])[0]

    @cached_property
    def _images(self) -> list[ElementTree.Element]:
        """OME's, less those without pixels, of which tifffile makes no series."""
        if not self._tiff.is_ome:
            return []
        images = ElementTree.fromstring(self._tiff.ome_metadata or "").findall("{*}Image/{*}Pixels")
        return [image for image in images if image.find("{*}TiffData") is not None] or images

    def _image(self, number: int) -> ElementTree.Element | None:
        return self._images[number] if number < len(self._images) else None

    @property
    def by_tifffile(self) -> bool:
        return self._tiff.is_shaped or self._tiff.pages.first.software == "tifffile.py"

    @property
    def names_axes(self) -> bool:
        return self._tiff.is_ome or self._tiff.is_imagej or "axes" in self._described

    def geometry(self, number: int) -> Geometry:
        measures = self._measures(number)
        if not set("ZQIS") & set(self._tiff.series[number].axes):  # its Z step is left over from other images
            measures.pop("Z", None)
        stated = Geometry.stated(measures)
        space = {size for letter, size in stated.sizes.items() if letter in SPACE}
        in_pixels = stated.unit is None and len(space) == 1 and measures.get("X", (0, None))[1]
        if in_pixels or not {"Y", "X"} <= stated.sizes.keys():
            return Geometry.stated({"T": measures.get("T", (None, None))})
        return stated

    def omitted_z_step(self, geometry: Geometry) -> float | None:
        """ImageJ leaves out a step of exactly 1, which is also what an uncalibrated stack has."""
        is_omitted = self._tiff.is_imagej and "X" in geometry.sizes and "Z" not in geometry.sizes
        return 1.0 if is_omitted and 1 <= 1 / geometry.sizes["X"] <= MOST_ANISOTROPY else None

    def _measures(self, number: int) -> Measures:
        tiff, page, about = self._tiff, self._tiff.series[number].keyframe, self._described
        if lsm := tiff.lsm_metadata:
            sizes: Measures = {axis: (lsm[f"VoxelSize{axis}"] * 1e6, "µm") for axis in SPACE}
            return sizes | {"T": (lsm.get("TimeIntervall"), "s")}
        tags = {} if (image := self._image(number)) is None else image.attrib
        time: Measures = {"T": (tags.get("TimeIncrement"), tags.get("TimeIncrementUnit", "s"))}
        if "PhysicalSizeX" in tags:
            keys = {axis: f"PhysicalSize{axis}" for axis in SPACE}
            return time | {axis: (tags.get(key), tags.get(f"{key}Unit", "µm")) for axis, key in keys.items()}
        if tiff.is_svs and (found := re.search(r"\|\s*MPP = ([\d.]+)", page.description.replace(",", "."))):
            return dict.fromkeys("YX", (found[1], "µm"))
        if "finterval" in about:
            time = {"T": (about["finterval"], _unescaped(about.get("tunit", "s")))}
        width, height = (1 / dots if dots else 0 for dots in page.resolution)
        if tiff.is_imagej or "unit" in about:
            step = about.get("spacing", 0)
            lengths = {"Z": abs(step) if isinstance(step, int | float) else 0, "Y": height, "X": width}
            lengths |= about["sizes"] if isinstance(about.get("sizes"), dict) else {}
            units = {axis: _unescaped(about.get(f"{axis.lower()}unit", about.get("unit"))) for axis in SPACE}
            return time | {axis: (lengths[axis], units[axis]) for axis in SPACE}
        width, height = (size * MICROMETRES.get(page.resolutionunit, 0) for size in (width, height))
        return time | ({"Y": (height, "µm"), "X": (width, "µm")} if width <= LARGEST_PLAIN_PIXEL else {})

    def channels(self, number: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Their names and their colours."""
        tiff, series = self._tiff, self._tiff.series[number]
        if "C" not in series.axes:
            return (), ()
        count = series.shape[series.axes.index("C")]
        if (image := self._image(number)) is not None:
            found = image.findall("{*}Channel")
            codes = [int(one.attrib["Color"]) % 2**32 >> 8 for one in found if "Color" in one.attrib]
            return tuple(one.get("Name", "") for one in found), tuple(f"#{code:06x}" for code in codes)
        if lsm := (tiff.lsm_metadata or {}).get("ChannelColors"):
            return tuple(lsm["ColorNames"]), tuple(hex_colour(*colour[:3]) for colour in lsm["Colors"])
        if series.kind == "qpi":
            about = [ElementTree.fromstring(tiff.pages[index].aspage().description) for index in range(count)]
            colours = [map(int, text.split(",")) for one in about if (text := one.findtext("Color"))]
            titles = tuple(one.findtext("Name", "") for one in about)
            return titles, tuple(hex_colour(*rgb) for rgb in colours)
        names, tables = self._described.get("Labels", ()), self._described.get("LUTs", ())
        names = names if isinstance(names, list) and series.axes == "CYX" else ()
        shown = tuple(hex_colour(*table[:, -1]) for table in tables) if isinstance(tables, list) else ()
        return tuple(name.partition("\n")[0] for name in names), shown


def _unescaped(unit: object) -> str:
    """ImageJ writes µ as \\u00B5."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit or ""))


def check_file(tiff: tifffile.TiffFile) -> None:
    if not tiff.series:
        raise ValueError("it holds no image.")
    first = tiff.series[0]
    if tiff.is_imagej and not tiff.is_ome and not tiff.is_micromanager:
        about, page = tiff.imagej_metadata or {}, first.keyframe
        declared = math.prod(about.get(name, 1) for name in ("channels", "slices", "frames"))
        held = sum(series.size for series in tiff.series) // (page.imagelength * page.imagewidth)
        _require(held, max(declared, about.get("images", 1)), "planes")
    elif tiff.is_shaped:
        about = tifffile.tifffile.shaped_description_metadata(tiff.pages.first.description)
        declared = math.prod(about["shape"])
        # A program that crops or converts an image may keep its description.
        if declared % first.keyframe.size == 0:
            _require(first.size, declared, "pixels")
    if first.kind in ("shaped", "generic", "uniform", "svs", "qpi") and not tiff.is_scanimage:
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        if len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0]:
            raise ValueError(f"it is cut short or damaged: the page after page {len(tiff.pages)} is missing.")


def check_series(tiff: tifffile.TiffFile, series: Any) -> tuple[set[str], tuple[str, ...]]:
    """The names of the files that hold the series, and a note if a slide has empty tiles."""
    key, empty = series.keyframe, 0
    if series.dataoffset is not None and not series.is_multifile:
        _require(sum(key.databytecounts), key.nbytes, "bytes of a plane")
        _require(tiff.filehandle.size - series.dataoffset, series.nbytes, "bytes of pixels")
        return set(), ()
    pages, pieces = [page for page in series if page is not None], math.prod(key.chunked)
    _require(len(pages), series.size // key.size, "planes")
    for page in pages:
        places = list(zip(page.dataoffsets, page.databytecounts, strict=False))
        stored = sum(1 for offset, count in places if offset and count)
        is_sparse = key.is_tiled and series.kind in SLIDES
        _require(len(places) if is_sparse else stored, pieces, "tiles" if key.is_tiled else "strips")
        _require(page.parent.filehandle.size, max(map(sum, places)), "bytes")
        if key.compression == 1 and key.photometric != tifffile.PHOTOMETRIC.YCBCR and not is_sparse:
            _require(sum(page.databytecounts), key.size * key.bitspersample // 8, "bytes of a plane")
        empty += len(places) - stored
    notes = (f"The scanner skipped {empty:,} tiles, which are read as 0.",) if empty else ()
    return {page.parent.filename for page in pages}, notes


def _require(held: int, declared: int, what: str) -> None:
    if held < declared:
        raise ValueError(f"it is cut short or damaged: it declares {declared:,} {what} and holds {held:,}.")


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
        return np.stack([_page_part(page, within) for page in pages]).reshape(box_shape(box))

    return part


def _mapped(page: Any, offset: int, shape: tuple[int, ...]) -> Callable[[Box], Array]:
    dtype = page.keyframe.dtype.newbyteorder(page.parent.byteorder)
    return mapped(Path(page.parent.filehandle.path), dtype, offset, shape)


def _page_part(page: Any, box: Box) -> Array:
    key = page.keyframe
    if key.is_final:
        return _mapped(page, page.dataoffsets[0], key.shaped)(box)
    tile, strip = (key.tiledepth, key.tilelength, key.tilewidth), (1, key.rowsperstrip, key.imagewidth)
    piece = (1, *(tile if key.is_tiled else strip), key.shaped[-1])
    counts = [-(-side // step) for side, step in zip(key.shaped, piece, strict=True)]
    touched = [range(at.start // step, -(-at.stop // step)) for at, step in zip(box, piece, strict=True)]
    out = np.zeros(box_shape(box), key.dtype)
    with Path(page.parent.filehandle.path).open("rb") as file:
        for place in itertools.product(*touched):
            index = int(np.ravel_multi_index(place, counts))
            if page.databytecounts[index]:  # a slide's scanner may have skipped it
                file.seek(page.dataoffsets[index])
                stored = file.read(page.databytecounts[index])
                pixels = key.decode(stored, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0]
                lay(pixels[None], np.multiply(place, piece) - corner_of(box), out)
    return out


PREVIEWS = ("thumbnail", "label", "macro", "overview", "label image", "macro image", "thumbnail image")


@contextmanager
def open_tiff(path: Path, labels: bool) -> Iterator[Contents]:
    with tifffile.TiffFile(path) as tiff:
        check_file(tiff)
        metadata = Metadata(tiff)
        numbers = [
            number
            for number, series in enumerate(tiff.series)
            if not (number and series.keyframe.is_reduced) and (series.name or "").lower() not in PREVIEWS
        ] or list(range(len(tiff.series)))

        def scene(index: int) -> Scene:
            return _scene(path, tiff, metadata, numbers[index], labels)

        if len(numbers) == 1:
            contents, one = Contents.of(scene(0)), tiff.series[numbers[0]]
            is_named = one.name and not set("PR") & set(one.axes)
            yield contents._replace(names=[one.name]) if is_named else contents
            return
        found = [(tiff.series[number], metadata.geometry(number)) for number in numbers]
        kinds = [(one.shape, one.dtype, one.axes, len(one.levels), geometry) for one, geometry in found]
        letter = "P" if tiff.is_ome else "Q"
        stacked = partial(_stacked, map(scene, range(len(numbers))), letter)
        alike = bool(kinds) and kinds.count(kinds[0]) == len(kinds)
        yield Contents([one.name or "" for one, _ in found], scene, cache(stacked) if alike else None)


def _scene(path: Path, tiff: tifffile.TiffFile, metadata: Metadata, number: int, labels: bool) -> Scene:
    series = tiff.series[number]
    files, notes = check_series(tiff, series)
    letters, page = _letters(tiff, series, metadata), series.keyframe
    geometry, shown = metadata.geometry(number), _rendering(tiff, series, labels)
    if shown and shown.swaps and geometry.sizes:
        swapped = {"Y": geometry.sizes["X"], "X": geometry.sizes["Y"]}
        geometry = replace(geometry, sizes=geometry.sizes | swapped)
    if shown and len(shown.shape(series.shape)) > len(letters):
        letters += "S"
    if "Z" in letters and (step := metadata.omitted_z_step(geometry)):
        units = geometry.units | ({"Z": geometry.unit} if geometry.unit else {})
        geometry = replace(geometry, sizes=geometry.sizes | {"Z": step}, units=units)
        notes += (f"The file gives no Z step, so {step:g} {geometry.unit or 'pixel'} was taken.",)
    if len(files) > 1:
        notes += (f"The image spans {len(files)} files, which were all read.",)
    # tifffile calls any fourth sample alpha, and OME has no alpha, so there the values decide.
    is_alpha = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples)
    return Scene(
        [_level(tiff, level, level is series) for level in series.levels],
        series.dtype,
        letters,
        geometry,
        *metadata.channels(number),
        notes,
        tuple(sorted({path, *map(path.with_name, files)})),
        squeeze=False,
        has_alpha=bool(is_alpha) and not (tiff.is_ome or metadata.by_tifffile),
        shown=shown,
    )


def _level(tiff: tifffile.TiffFile, series: Any, is_checked: bool) -> Level:
    """A pyramid's coarser levels are checked only if they are read."""

    @cache
    def checked() -> Any:
        if not is_checked:
            check_series(tiff, series)
        return series

    reader, page = cache(lambda: part_reader(checked())), series.keyframe
    rows = 0 if page.is_tiled or page.is_final else page.rowsperstrip  # a compressed strip is decoded whole
    most = {"Y": max(rows, LAZY_SIDE), "X": page.imagewidth if rows else LAZY_SIDE, "S": page.samplesperpixel}
    chunks = tuple(min(side, most.get(name, 1)) for name, side in zip(series.axes, series.shape, strict=True))
    return Level(series.shape, lambda: checked().asarray(), lambda box: reader()(box), chunks)


def _stacked(each: Iterator[Scene], letter: str) -> Scene:
    first, *_ = scenes = list(each)

    def level(number: int) -> Level:
        levels = [scene.levels[number] for scene in scenes]
        parts = [level.part for level in levels if level.part]
        return Level(
            (len(levels), *levels[0].shape),
            lambda: np.stack([level.read() for level in levels]),
            lambda box: np.stack([part(box[1:]) for part in parts[box[0]]]),
            (1, *(levels[0].chunks or ())),
        )

    shown = first.shown
    return replace(
        first,
        levels=[level(number) for number in range(len(first.levels))],
        axes=letter + (first.axes or ""),
        files=tuple(sorted({file for scene in scenes for file in scene.files})),
        shown=shown and replace(shown, y=shown.y + 1, inks=None if shown.inks is None else shown.inks + 1),
    )


def _rendering(tiff: tifffile.TiffFile, series: Any, labels: bool) -> Rendering | None:
    """For a scan or a photo, whose stored values are not what a person sees. A measurement's are kept."""
    page, palette = series.keyframe, None
    if tiff.is_imagej or tiff.is_ome or tiff.is_lsm or "YX" not in series.axes:
        return None
    if not labels and series.dtype == np.uint8:
        if page.photometric == PHOTOMETRIC.PALETTE:
            colours = page.colormap.T
            palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            palette = palette[:, 0] if (palette == palette[:, :1]).all() else palette
        elif page.photometric == PHOTOMETRIC.MINISWHITE:
            palette = np.linspace(255, 0, 2**page.bitspersample).round().astype(np.uint8)
    inks = series.axes.index("S") if page.photometric == PHOTOMETRIC.SEPARATED else None
    orientation = page.tags.valueof("Orientation", 1)
    orientation = int(orientation) if orientation in ORIENTATIONS else 1
    if orientation == 1 and palette is None and inks is None:
        return None
    return Rendering(series.axes.index("Y"), orientation, palette, inks)


def _letters(tiff: tifffile.TiffFile, series: Any, metadata: Metadata) -> str:
    letters: str = series.axes.upper().replace("I", "Q")
    if "P" not in letters:
        letters = letters.replace("R", "P")  # Micro-Manager's positions
    if "S" in letters and "C" not in letters:
        if series.keyframe.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED):
            return letters.replace("S", "C")
        # Unless told otherwise, tifffile stores any 3 or 4 planes as colour.
        if letters[-1] != "S" and metadata.by_tifffile and not metadata.names_axes:
            return letters.replace("S", "Q")
    return letters
