"""One result in the format of another tool."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.files import PathLike, replacing
from ..core.lazy import is_lazy
from ..core.progress import Progress, silent
from ..io.class_list import ClassList, class_list_for
from ..io.objects.drawing import Carried
from ..io.objects.files import write_objects
from ..io.objects.outlines import OBJECT_FORMATS, Categories, Export, objects_only
from ..io.objects.report import Report
from ..io.write.labels import write_labels
from ..io.write.meshes import MESH_FORMATS, write_meshes
from ..io.write.tables import write_csv
from ..io.write.tracks import write_tracks
from ..measure.result import LabelFrame, Result
from ..tracking.tracks import Tracks
from .result import as_result
from .tables import track, tracked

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


def export(
    path: PathLike,
    labels: Any,
    *,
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
    **about: Any,
) -> Report:
    """Write labels in the format that the suffix names, whole or not at all, and return a `Report`.

    .tif, .png and .zarr hold the labels, with 0 for the background, and .csv the `region_table`. .json
    (COCO), .txt (YOLO), .geojson (QuPath) and .zip (ImageJ) list objects with their holes, in the
    full-resolution pixels of the image's file. .ply, .obj and .stl are meshes, and .mat is Berkeley's `ucm2`.
    .geff and .xml (TrackMate) hold tracks. Label images of `Tracks` hold the tracks' numbers.

    Parameters
    ----------
    path : path
    labels : array, path, Hierarchy, Series, Editor, View or Tracks
        All but an array give their result, with its classes and geometry. .mat needs a hierarchy.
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
    **about
        `names`, `classes`, `background`, `image`, `axes`, `spacing`, `unit` and `slices`, as in
        `region_table`. `origin` is where an OME-Zarr's first pixel lies in `unit`: {"Y": 120, "X": 80}.
        `geometry` is the image's, as `read_image` gives it; `spacing`, `unit` and `origin` overrule it.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export(f"{folder}/street.json", [[1, 0, 1, 2]], names={1: "car", 2: "car"})
    Wrote street.json: 2 objects (2 car).
    """
    path = Path(path)
    suffix, report = path.suffix.lower().replace(".tiff", ".tif"), Report(f"Wrote {path.name}")
    of_tracks = format in ("ctc", "lineage") or suffix in TRACK_FORMATS
    if not (of_tracks or suffix in FORMATS):
        raise ValueError(f"Cannot export to {path.name}. Use one of: {', '.join(FORMATS | TRACK_FORMATS)}.")
    if regions not in (True, False):
        raise TypeError("Here `regions` is True or False. Set their number first, in `annotations.regions`.")
    labels = tracked(labels, progress)
    if of_tracks and not isinstance(labels, Tracks):
        sizes = {name: about.get(name) for name in ("axes", "spacing", "unit")}
        labels = track(labels, **sizes, progress=progress)
    result = as_result(labels, **about)
    if result.path and Path(result.path).resolve() == path.resolve():
        raise ValueError(f"{path.name} is the image itself. Export under another name.")
    result = result if regions else objects_only(result, report)
    if of_tracks:
        write_tracks(path, suffix if suffix in TRACK_FORMATS else str(format), labels, result, progress)
        report.notes.append(f"It has {labels.summary()}.")
    elif suffix == ".mat":
        _write_ucm2(path, result)
    elif suffix in MESH_FORMATS:
        export_meshes(path, result)
    elif suffix == ".csv":
        write_csv(path, result.table(progress=progress))
    elif suffix in (".tif", ".png", ".zarr"):
        listed = class_list_for(class_list, result.path) if by_class else ClassList()
        if isinstance(labels, Tracks) and not by_class:
            pixels = result.stack(partial(labels.painted, values=labels.numbers), progress)
        else:
            job = Export("", Categories(listed, result.class_names), report)
            pixels = _label_image(result, job, by_class, progress)
        write_labels(path, pixels, result.axes.letters, result.geometry, progress)
    else:
        formats = [name for name, own in OBJECT_FORMATS.items() if own.suffix == suffix]
        if format not in (None, *formats):
            raise ValueError(f"A {suffix} file has the format {' or '.join(formats)}, not {format!r}.")
        came = Carried.of(result.imported).headers
        format = format or next((name for name in formats if name in came), formats[0])
        report.images = 1
        categories = Categories(class_list_for(class_list, result.path), result.class_names)
        job = Export(format, categories, report, bool(split), tolerance, rle, object_type)
        write_objects(path, job.sheets(result), job, file_name or result.file_name)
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


def _label_image(result: Result, job: Export, by_class: bool, progress: Progress) -> Any:
    """The labels of all frames, or each object's class id."""
    if result.array is not None and not by_class:
        return result.array
    job.adopt(result)

    def draw(frame: LabelFrame) -> Any:
        if frame.tree is not None:  # which knows its ids without reading a pixel
            job.report.images = 1
            job.report.objects.update(frame.classes.get(label) for label in frame.ids.tolist())
        job.note_losses(frame)
        if not by_class:
            return frame.labels()
        kinds = [job.categories.id_of(frame.classes.get(label)) for label in frame.ids.tolist()]
        look_up, labels = partial(_looked_up, frame.ids, np.array([*kinds, 0], np.uint16)), frame.labels()
        return labels.map_blocks(look_up, dtype=np.uint16) if is_lazy(labels) else look_up(labels)

    return result.stack(draw, progress)


def _looked_up(keys: Array, table: Array, labels: Array) -> Array:
    return table[np.where(np.isin(labels, keys), np.searchsorted(keys, labels), -1)]


def _write_ucm2(path: PathLike, result: Result) -> None:
    from scipy.io import savemat

    if result.axes.frame_axes or (tree := result[()].tree) is None:
        raise ValueError("A .mat file holds the ucm2 map of one hierarchy, not labels or a series of frames.")
    if 8 * np.prod(2.0 * np.array(tree.shape) + 1) >= 2**31:
        raise ValueError(f"The ucm2 map of shape {tree.shape} is over the 2 GB of a .mat file. Save a .ucm.")
    # The format has no mask, so its edge is the highest boundary: objects keep their outlines.
    heights = tree.dendrogram.heights_of(tree.boundary_merges)
    ucm2 = tree.draw(heights, rim=max(1, tree.heights.max(initial=0)), double=True)
    with replacing(path) as staged:
        savemat(staged, {"ucm2": np.asarray(ucm2)}, appendmat=False, do_compression=True)
