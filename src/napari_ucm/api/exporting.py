"""One result in the format of another tool."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import PathLike, replacing
from ..core.progress import Progress, silent
from ..editing.document import Document
from ..image.geometry import Geometry
from ..io.class_list import ClassList
from ..io.objects.coco import write_coco
from ..io.objects.geojson import write_geojson
from ..io.objects.imagej import write_rois
from ..io.objects.yolo import write_yolo
from ..io.write.labels import write_labels
from ..io.write.meshes import MESH_FORMATS
from .labelled import Labelled, class_list_for, single_document
from .measuring import export_meshes, region_table
from .report import Report

FORMATS = {
    ".tif": "Labels as TIFF",
    ".png": "Labels as PNG",
    ".zarr": "Labels as OME-Zarr",
    ".csv": "Region table",
    ".json": "COCO JSON",
    ".txt": "YOLO segmentation",
    ".geojson": "QuPath GeoJSON",
    ".zip": "ImageJ ROIs",
    ".mat": "Berkeley ucm2",
    **MESH_FORMATS,
}
OUTLINES = (".json", ".txt", ".geojson", ".zip")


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

    Parameters
    ----------
    path : path
    labels : array, Hierarchy, Series, Editor or View
        All but an array give their result, with its classes and geometry. .mat needs a hierarchy.
    names, classes, background, image, axes, spacing, unit, slices
        As in `region_table`.
    origin : mapping, optional
        OME-Zarr: where the first pixel lies in `unit`, such as {"Y": 120, "X": 80}.
    geometry : Geometry, optional
        That of the image, as `read_image` gives it. `spacing`, `unit` and `origin` overrule it.
    class_list : ClassList or path, optional
        The ids and colours of the classes. By default, the list of the image's folder, if it has one.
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
        COCO: the name of the image's file.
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
    if suffix not in FORMATS:
        raise ValueError(f"Cannot export to {Path(path).name}. Use one of: {', '.join(FORMATS)}.")
    document = single_document(labels)
    if (
        document is not None
        and document.source.path
        and Path(document.source.path).resolve() == Path(path).resolve()
    ):
        raise ValueError(f"{Path(path).name} is the image itself. Export under another name.")
    if suffix == ".mat":
        _write_ucm2(path, document)
        return report
    if geometry is not None and (suffix == ".csv" or suffix in MESH_FORMATS):
        spacing, unit = spacing or geometry.spacing(axes or "ZYX"[-np.ndim(labels) :]), unit or geometry.unit
    measures: dict[str, Any] = {"background": background, "axes": axes, "spacing": spacing, "unit": unit}
    if suffix in MESH_FORMATS:
        export_meshes(path, labels, **measures)
        return report
    if suffix == ".csv":
        from ..io.write.tables import write_csv

        write_csv(
            path, region_table(labels, names=names, classes=classes, image=image, slices=slices, **measures)
        )
        return report

    options = {"classes": classes, "background": background, "regions": regions}
    listed = class_list_for(class_list, labels) if by_class or suffix in OUTLINES else ClassList()
    work = Labelled.of(document or labels, names, axes, slices, geometry, class_list=listed, **options)
    if suffix in OUTLINES:
        name = file_name or (document and document.source.file_name) or Path(path).stem
        _write_outlines(Path(path), work, name, bool(split), tolerance, rle, object_type)
    else:
        letters, image = work.layout.letters, work.image(work.categories() if by_class else None, progress)
        write_labels(path, image, letters, work.geometry.given(letters, spacing, unit, origin), progress)
    report.images = int(suffix in OUTLINES or document is not None)
    report.objects, report.left_out = work.written, work.left_out
    return report


def _write_outlines(
    path: Path, work: Labelled, file_name: str, split: bool, tolerance: float, rle: bool, object_type: str
) -> None:
    suffix, categories = path.suffix.lower(), work.categories()
    if suffix == ".json":
        return write_coco(path, [(file_name, work.plane(split, "COCO"))], categories, rle, tolerance)
    if suffix == ".txt":
        return write_yolo(path, work.plane(split, "YOLO"), categories, tolerance)
    if other := set(work.layout.letters) - set("TZYX"):
        raise ValueError(
            f"{FORMATS[suffix]} has only Z and T planes, but the labels also have the axis {other.pop()}."
        )
    if suffix == ".zip":
        return write_rois(path, work.planes(split), categories, tolerance)
    return write_geojson(path, work.planes(split), categories, object_type, tolerance)


def _write_ucm2(path: PathLike, document: Document | None) -> None:
    from scipy.io import savemat

    if document is None or document.frame_axes:
        raise ValueError("A .mat file holds the ucm2 map of one hierarchy, not labels or a series of frames.")
    tree = document.tree()
    if 8 * np.prod(2.0 * np.array(tree.shape) + 1) >= 2**31:
        raise ValueError(
            f"The ucm2 map of shape {tree.shape} is over the 2 GB that a .mat file holds. Save a .ucm."
        )
    # The format has no mask, so its edge is the highest boundary: objects keep their outlines.
    heights = tree.dendrogram.heights_of(tree.boundary_merges)
    ucm2 = tree.draw(heights, rim=max(1, tree.heights.max(initial=0)), double=True)
    with replacing(path) as partial:
        savemat(partial, {"ucm2": np.asarray(ucm2)}, appendmat=False, do_compression=True)
