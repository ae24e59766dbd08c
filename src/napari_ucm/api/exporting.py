"""One result in the format of another tool."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.files import PathLike, replacing
from ..core.progress import Progress, silent
from ..image.geometry import Geometry
from ..io.class_list import ClassList
from ..io.objects.datasets import SUFFIXES, WITH_PLANES, write_objects
from ..io.objects.drawing import Carried
from ..io.objects.outlines import Categories, Sheet, note_losses, sheets_of
from ..io.objects.report import Report
from ..io.write.labels import write_labels
from ..io.write.meshes import MESH_FORMATS, write_meshes
from ..io.write.tables import write_csv
from ..measure.result import LabelFrame, Result
from ..tracking.tracks import Tracks
from .result import as_result
from .tracking import track, tracked

FORMATS = {
    ".tif": "Labels as TIFF",
    ".png": "Labels as PNG",
    ".zarr": "Labels as OME-Zarr",
    ".csv": "Region table",
    ".json": "COCO or labelme JSON",
    ".txt": "YOLO segmentation",
    ".geojson": "QuPath GeoJSON",
    ".zip": "ImageJ ROIs",
    ".mat": "Berkeley ucm2",
    **MESH_FORMATS,
}
TRACK_FORMATS = {".geff": "Tracks as GEFF", ".xml": "TrackMate XML"}
NOT_ANNOTATED = "of the cut that nobody picked or gave a class"


def export(
    path: PathLike,
    labels: Any,
    *,
    names: Mapping[int, str] | None = None,
    classes: Any = None,
    background: int | None = None,
    image: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    slices: bool = False,
    origin: Mapping[str, float] | None = None,
    geometry: Geometry | None = None,
    class_list: ClassList | PathLike | None = None,
    format: str | None = None,
    regions: bool = True,
    by_class: bool = False,
    split: bool | None = None,
    tolerance: float = 0,
    rle: bool = False,
    file_name: str | None = None,
    object_type: str = "annotation",
    progress: Progress = silent,
) -> Report:
    """Write labels in the format that the suffix names; the file is whole or untouched.

    .tif, .png and .zarr hold the labels, with 0 for the background, and .csv the `region_table`. .json
    (COCO), .txt (YOLO), .geojson (QuPath) and .zip (ImageJ) list objects with their holes, in the
    full-resolution pixels of the image's file. .ply, .obj and .stl are meshes, and .mat is Berkeley's `ucm2`.
    .geff and .xml (TrackMate) hold tracks. Label images of `Tracks` hold the tracks' numbers.

    Parameters
    ----------
    path : path
    labels : array, path, Hierarchy, Series, Editor, View or Tracks
        All but an array give their result, with its classes and geometry. .mat needs a hierarchy.
    names, classes, background, image, axes, spacing, unit, slices
        As in `region_table`.
    origin : mapping, optional
        OME-Zarr: where the first pixel lies in `unit`, such as {"Y": 120, "X": 80}.
    geometry : Geometry, optional
        That of the image, as `read_image` gives it. `spacing`, `unit` and `origin` overrule it.
    class_list : ClassList or path, optional
        The ids and colours of the classes. By default, the list of the image's folder, if it has one.
    format : {"coco", "labelme", "ctc", "lineage"}, optional
        .json is COCO by default, unless the work was imported from labelme. For tracks, "ctc" writes a folder
        for the Cell Tracking Challenge, and "lineage" a CSV row for each track.
    regions : bool
        False leaves out the regions of the cut that have no class.
    by_class : bool
        Label images: give each object's pixels the id of its class.
    split : bool
        Outlines: make an object of each connected part of a label.
    tolerance : float
        Outlines: drop corners, so that no outline moves farther than this many pixels.
    rle : bool
        COCO: run-length masks in place of polygons.
    file_name : str, optional
        COCO and labelme: the name of the image's file.
    object_type : str
        QuPath: "annotation", or "detection", which cannot be edited but stays quick in the thousands.

    Returns
    -------
    Report
        What was written and left out.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(f"{folder}/street.json", [[1, 0, 1, 2]], names={1: "car", 2: "car"})
    Wrote street.json: 2 objects (2 car).
    """
    suffix, report = Path(path).suffix.lower().replace(".tiff", ".tif"), Report(f"Wrote {Path(path).name}")
    labels = tracked(labels, progress)
    of_tracks = format in ("ctc", "lineage") or suffix in TRACK_FORMATS
    if of_tracks and not isinstance(labels, Tracks):
        labels = track(labels, axes=axes, spacing=spacing, unit=unit, progress=progress)
    if not (of_tracks or suffix in FORMATS):
        raise ValueError(
            f"Cannot export to {Path(path).name}. Use one of: {', '.join(FORMATS | TRACK_FORMATS)}."
        )
    result = as_result(
        labels,
        names=names,
        classes=classes,
        background=background,
        image=image,
        axes=axes,
        slices=slices,
        geometry=geometry,
        spacing=spacing,
        unit=unit,
        origin=origin,
    )
    if result.path and Path(result.path).resolve() == Path(path).resolve():
        raise ValueError(f"{Path(path).name} is the image itself. Export under another name.")
    if regions not in (True, False):
        raise TypeError("Here `regions` is True or False. Set their number first, in `annotations.regions`.")
    if not regions:
        result = objects_only(result, report)
    if of_tracks:
        from ..io.write.tracks import write_tracks

        write_tracks(path, suffix if suffix in TRACK_FORMATS else str(format), labels, result, progress)
        report.notes.append(f"It has {labels.summary()}.")
    elif suffix == ".mat":
        _write_ucm2(path, result)
    elif suffix in MESH_FORMATS:
        export_meshes(path, result)
    elif suffix == ".csv":
        write_csv(path, result.table(progress=progress))
    elif suffix in SUFFIXES.values():
        format, report.images = _objects_format(suffix, format, result), 1
        categories = Categories(class_list_for(class_list, result.path), result.class_names)
        kind = "coco-masks" if rle and format == "coco" else format
        sheets = sheets_for(result, kind, categories, report, bool(split), tolerance)
        write_objects(
            Path(path), format, sheets, categories, file_name or result.file_name, tolerance, rle, object_type
        )
    else:
        listed = class_list_for(class_list, result.path) if by_class else None
        if isinstance(labels, Tracks) and not by_class:
            pixels = result.stack(partial(labels.painted, values=labels.numbers), progress)
        else:
            pixels = _label_image(result, listed, report, progress)
        write_labels(path, pixels, result.axes.letters, result.geometry, progress)
    return report


def export_meshes(path: PathLike, labels: Any, *, ids: Iterable[int] | None = None, **about: Any) -> None:
    """Write a closed surface for each region of one volume, in physical units.

    Positions are x, y, z in the space of the file, with an OME-Zarr's translation or a NIfTI's affine.

    Parameters
    ----------
    path : path
        .ply has each vertex's label, .obj a named object for each region, and .stl no labels.
    labels, **about
        As in `region_table`: `background`, `axes`, `spacing` and `unit`. Of a movie, give one frame.
    ids : list of int, optional
        Only these regions.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_meshes(path := pathlib.Path(folder, "a.obj"), [[[7]]], spacing=(2, 1, 1), unit="nm")
    ...     path.read_text().splitlines()[:2]
    ['# unit: nm', 'o region_7']
    """
    result = as_result(labels, **about)
    frame = next(iter(result))
    if frame.position and len(frame.pieces.shape) == 3:
        raise ValueError("A mesh file holds one volume. Give one frame of the movie, such as series[0].")
    write_meshes(path, frame, result.geometry, ids)


def _objects_format(suffix: str, wanted: str | None, result: Result) -> str:
    """.json is COCO's suffix and labelme's. Work that came from labelme alone goes back to that."""
    formats = [name for name, own in SUFFIXES.items() if own == suffix]
    came = Carried.of(result.imported).headers
    if wanted not in (None, *formats):
        raise ValueError(f"A {suffix} file has the format {' or '.join(formats)}, not {wanted!r}.")
    return wanted or next((name for name in formats if name in came), formats[0])


def class_list_for(given: ClassList | PathLike | None, image: str | None) -> ClassList:
    """By default, that of the folder which the image came from."""
    if given is not None:
        return given if isinstance(given, ClassList) else ClassList.load(given)
    return ClassList.of_folder(Path(image).parent) if image else ClassList()


def objects_only(result: Result, report: Report) -> Result:
    """Without the regions of the cut that nobody picked or gave a class, which the report counts."""

    def change(frame: LabelFrame) -> LabelFrame:
        report.left_out[NOT_ANNOTATED] += len(unclaimed := frame.unclaimed)
        return frame.without(unclaimed)

    return result.changed(change)


def sheets_for(
    result: Result, format: str, categories: Categories, report: Report, split: bool, tolerance: float
) -> Iterator[Sheet]:
    """The planes of a result, if a format of objects can hold them."""
    if format not in WITH_PLANES and len(result.axes.shape) != 2:
        raise ValueError(
            f"The format {format} describes 2D images, but the labels of {result.name or 'this result'} have "
            f"shape {result.axes.shape}. Export one plane, or use .geojson, .zip or .tif."
        )
    if other := set(result.axes.letters) - set("TZYX"):
        raise ValueError(
            f"{format} has only Z and T planes, but the labels also have the axis {other.pop()}."
        )
    redraw = format == "coco-masks" or tolerance != 0
    return sheets_of(result, format.removesuffix("-masks"), categories, report, split, redraw)


def _label_image(result: Result, by_class: ClassList | None, report: Report, progress: Progress) -> Any:
    """The labels of all frames; or, with a class list, each object's class id."""
    if by_class is None and result.array is not None:
        return result.array
    categories, carried = Categories(by_class or ClassList(), result.class_names), Carried.of(result.imported)
    categories.adopt(carried)
    report.note_records(carried.records, "")

    def draw(frame: LabelFrame) -> Any:
        if frame.tree is not None:  # which knows its ids without reading a pixel
            report.images = 1
            report.objects.update(frame.classes.get(label) for label in frame.ids.tolist())
        note_losses(frame, "", report)
        if by_class is None:
            return frame.labels()
        values = [categories.id_of(frame.classes.get(label)) for label in frame.ids.tolist()]
        return _looked_up(frame.labels(), frame.ids, np.array([*values, 0], np.uint16))

    return result.stack(draw, progress)


def _looked_up(labels: Any, keys: Array, table: Array) -> Any:
    def look_up(block: Array) -> Array:
        return table[np.where(np.isin(block, keys), np.searchsorted(keys, block), -1)]

    return labels.map_blocks(look_up, dtype=np.uint16) if hasattr(labels, "map_blocks") else look_up(labels)


def _write_ucm2(path: PathLike, result: Result) -> None:
    from scipy.io import savemat

    if result.axes.frame_axes or (tree := result[()].tree) is None:
        raise ValueError("A .mat file holds the ucm2 map of one hierarchy, not labels or a series of frames.")
    if 8 * np.prod(2.0 * np.array(tree.shape) + 1) >= 2**31:
        raise ValueError(
            f"The ucm2 map of shape {tree.shape} is over the 2 GB that a .mat file holds. Save a .ucm."
        )
    # The format has no mask, so its edge is the highest boundary: objects keep their outlines.
    heights = tree.dendrogram.heights_of(tree.boundary_merges)
    ucm2 = tree.draw(heights, rim=max(1, tree.heights.max(initial=0)), double=True)
    with replacing(path) as staged:
        savemat(staged, {"ucm2": np.asarray(ucm2)}, appendmat=False, do_compression=True)
