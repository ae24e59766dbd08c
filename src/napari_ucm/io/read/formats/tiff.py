"""TIFF in its dialects: ImageJ, OME, Micro-Manager, Zeiss LSM, slides, and plain."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from ..rendering import ORIENTATIONS, Rendering
from ..scenes import Contents, Level, Scene
from .tiff_checks import check_file, check_series
from .tiff_metadata import Metadata
from .tiff_parts import part_reader

PREVIEWS = ("thumbnail", "label", "macro", "overview", "label image", "macro image", "thumbnail image")
LAZY_SIDE = 4096  # pixels along Y and X that are read at a time


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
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
            yield Contents.of(scene(0))._replace(**_own_name(tiff.series[numbers[0]]))
            return
        found = [(tiff.series[number], metadata.geometry(number)) for number in numbers]
        kinds = [(one.shape, one.dtype, one.axes, len(one.levels), geometry) for one, geometry in found]
        letter = "P" if tiff.is_ome else "Q"
        stacked = partial(_stacked, map(scene, range(len(numbers))), letter)
        alike = bool(kinds) and kinds.count(kinds[0]) == len(kinds)
        yield Contents([one.name or "" for one, _ in found], scene, cache(stacked) if alike else None)


def _own_name(series: Any) -> dict[str, Any]:
    return {"names": [series.name]} if series.name and not set("PR") & set(series.axes) else {}


def _scene(path: Path, tiff: tifffile.TiffFile, metadata: Metadata, number: int, labels: bool) -> Scene:
    series = tiff.series[number]
    files, notes = check_series(tiff, series)
    letters, page = _letters(tiff, series, metadata), series.keyframe
    geometry, shown = metadata.geometry(number), _rendering(tiff, series, labels)
    if shown and shown.swaps and geometry.sizes:
        geometry = replace(
            geometry, sizes=geometry.sizes | {"Y": geometry.sizes["X"], "X": geometry.sizes["Y"]}
        )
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

    reader = cache(lambda: part_reader(checked()))

    page = series.keyframe
    rows = 0 if page.is_tiled or page.is_final else page.rowsperstrip  # a compressed strip is decoded whole
    sides = {
        "Y": max(rows, LAZY_SIDE),
        "X": page.imagewidth if rows else LAZY_SIDE,
        "S": page.samplesperpixel,
    }
    chunks = tuple(
        min(side, sides.get(name, 1)) for name, side in zip(series.axes, series.shape, strict=True)
    )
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
