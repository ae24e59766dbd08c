"""The voxel size, time step and channels that each dialect of TIFF records."""

import re
from functools import cached_property
from typing import Any
from xml.etree import ElementTree

import tifffile
from tifffile import RESUNIT

from ....image.axes import SPACE
from ....image.geometry import Geometry
from ..scenes import hex_colour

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
            return time | {
                a: (tags.get(f"PhysicalSize{a}"), tags.get(f"PhysicalSize{a}Unit", "µm")) for a in SPACE
            }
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
            return tuple(one.findtext("Name", "") for one in about), tuple(
                hex_colour(*rgb) for rgb in colours
            )
        names, tables = self._described.get("Labels", ()), self._described.get("LUTs", ())
        names = names if isinstance(names, list) and series.axes == "CYX" else ()
        return (
            tuple(name.partition("\n")[0] for name in names),
            tuple(hex_colour(*table[:, -1]) for table in tables) if isinstance(tables, list) else (),
        )


def _unescaped(unit: object) -> str:
    """ImageJ writes µ as \\u00B5."""
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), str(unit or ""))
