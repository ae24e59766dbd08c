"""Whether a TIFF holds all that it declares. If not, tifffile gives fewer planes, or blank ones."""

import math
import struct
from typing import Any

import tifffile

SLIDES = ("svs", "qpi", "ndpi", "scn", "philips", "bif")  # their scanners skip tiles of bare glass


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
        declared = math.prod(
            tifffile.tifffile.shaped_description_metadata(tiff.pages.first.description)["shape"]
        )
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
