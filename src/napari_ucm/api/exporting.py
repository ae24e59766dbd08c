"""Results in the formats of other tools."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.atomic import PathLike, replacing
from ..core.progress import Progress, silent
from ..image.axes import CHANNELS, SPACE, label_letters
from ..io.read.image_file import unit_symbol
from ..io.read.images import IMAGE_SUFFIXES, is_image, natural_order, write_labels
from ..io.write.coco import write_coco
from ..io.write.objects import Objects
from ..io.write.qupath import write_geojson
from .faces import Hierarchy, Series
from .regions import Regions

if TYPE_CHECKING:
    import pandas as pd

FORMATS = {
    ".tif": "Labels as TIFF",
    ".png": "Labels as PNG",
    ".zarr": "Labels as OME-Zarr",
    ".csv": "Region table",
    ".json": "COCO JSON",
    ".geojson": "QuPath GeoJSON",
    ".mat": "Berkeley ucm2",
}


def region_table(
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
) -> "pd.DataFrame":
    """A row for each label but 0, in each frame. That of one frame serves as a labels layer's features.

    Parameters
    ----------
    labels : array
        Whole numbers. A Dask array is read a block at a time.
    names : mapping, optional
        The class name of each label.
    classes : array, optional
        A class for each pixel, such as `propagate` gives. Each region takes the one that covers most
        of it, and `names` and `background` then speak of these classes.
    background : int, optional
        A label that is no object, like 0.
    image : array, optional
        For the mean of each channel.
    axes : str, optional
        Those of the image, or of the labels, such as "TCYX".
    spacing, unit : optional
        The pixel size along the axes Z, Y and X.
    slices : bool
        Measure each Z slice by itself.

    Returns
    -------
    DataFrame
        `index` (the label), `t` and other frame axes, `class`, `pixels`, `area` or `volume`,
        `centroid_y` and the like, `mean_intensity` and `unit`.

    Examples
    --------
    >>> region_table([[1, 1, 2]], spacing=(2, 2))[["index", "area", "centroid_x"]].values.tolist()
    [[1.0, 8.0, 1.0], [2.0, 4.0, 4.0]]
    """
    return Regions(labels, names, classes, background, axes, spacing, unit, slices).table(image)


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
    split: bool | None = None,
    origin: Mapping[str, float] | None = None,
    file_name: str | None = None,
    rle: bool = False,
    object_type: str = "annotation",
) -> None:
    """Write labels in the format that the suffix names; the file is whole or untouched.

    .tif, .png and .zarr hold the labels, with 0 for the background, and .csv the `region_table`. .json
    (COCO) and .geojson (QuPath) list objects, holes included. .mat is Berkeley's `ucm2`.

    Parameters
    ----------
    labels : array or Hierarchy
        .mat needs a hierarchy. For the others, one gives its seeded labelling if it has seeds, and
        else its cut, with any saved level and corrections.
    names, classes, background, image, axes, spacing, unit, slices
        As in `region_table`.
    split : bool, optional
        Whether each connected part of a label is an object. By default it is where the label stands
        for a class, which is when no other label has its name.
    origin : mapping, optional
        OME-Zarr: where the first pixel lies in `unit`, such as {"Y": 120, "X": 80}.
    file_name : str, optional
        COCO: the name of the image's file.
    rle : bool
        COCO: run-length masks for all objects, and not only for those with holes.
    object_type : str
        QuPath: "annotation", or "detection", which cannot be edited but stays quick in the thousands.
    """
    suffix = Path(path).suffix.lower().replace(".tiff", ".tif")
    if suffix not in FORMATS:
        raise ValueError(f"Cannot export to {Path(path).name}. Use one of: {', '.join(FORMATS)}.")
    if suffix == ".mat":
        return _write_ucm2(path, labels)
    known = _result_of(labels) if isinstance(labels, Hierarchy | Series) else {"labels": labels}
    given = {"names": names, "classes": classes, "background": background, "image": image, "axes": axes}
    given |= {
        "spacing": spacing,
        "unit": unit,
        "slices": slices or None,
        "file_name": file_name,
        "origin": origin,
    }
    known |= {name: value for name, value in given.items() if value is not None}
    image, name = known.pop("image", None), known.pop("file_name", None) or Path(path).stem
    origin = known.pop("origin", None)
    regions = Regions(**known)
    if suffix == ".csv":
        from ..io.write.tables import write_csv

        return write_csv(path, regions.table(image))
    if suffix == ".json":
        return write_coco(path, [(name, _one_plane(regions, split, name))], rle)
    if suffix == ".geojson":
        if other := set(regions.layout.letters) - set("TZYX"):
            raise ValueError(
                f"QuPath has only Z and T planes, but the labels also have the axis {other.pop()}."
            )
        return write_geojson(path, regions.planes(split), object_type)
    letters = regions.layout.letters
    sizes = [regions.sizes.get(axis, 1.0) for axis in letters if axis in SPACE] if regions.sizes else None
    if suffix == ".zarr":
        from ..io.ome_zarr import write_ome_labels

        return write_ome_labels(path, regions.foreground(), letters, sizes, regions.unit, origin=origin)
    return write_labels(path, regions.foreground(), letters, sizes, regions.unit)


def export_coco(
    path: PathLike,
    items: PathLike | Iterable[PathLike | Mapping[str, Any]],
    *,
    split: bool | None = None,
    rle: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """One COCO file for many images, with classes of the same name as one category.

    `items` is a folder of saved work, or a list. If any work in a folder has seeds, that with no marks at all
    is left out, and returned. In a list, an item is a `.ucm` file, or a mapping with
    `file_name` and `labels`, and if need be `names`, `classes` and `background`. Saved work gives its
    seeded labelling if it has one, and else its corrected cut. `split` and `rle` are those of `export`.
    """
    listed: Sequence[Any]
    if isinstance(items, str | os.PathLike):
        listed, left_out = _saved_work_in(Path(items))
    else:
        listed, left_out = list(items), []

    def images() -> Iterator[tuple[str, Objects]]:
        for done, item in enumerate(listed):
            progress("Exporting", done / len(listed))
            arguments = dict(item) if isinstance(item, Mapping) else _saved_result(Path(item))
            file_name, *_ = (
                arguments.pop("file_name"),
                arguments.pop("image", None),
                arguments.pop("origin", None),
            )
            yield file_name, _one_plane(Regions(**arguments), split, file_name)

    write_coco(path, images(), rle)
    return left_out


def _saved_work_in(folder: Path) -> tuple[list[Path], list[Path]]:
    from ..io.work.file import kinds_of_mark

    found = [folder] if folder.is_file() else sorted(folder.glob("[!.]*.ucm"), key=natural_order)
    if not found:
        raise FileNotFoundError(f"There is no saved work (.ucm) in {folder}.")
    marks = {path: kinds_of_mark(path) for path in found}
    # Among annotated images, one whose slider was only moved has no objects to teach.
    is_seeded = any(kinds - {"corrected"} for kinds in marks.values())
    left_out = [path for path in found if is_seeded and not marks[path]]
    return [path for path in found if marks[path] or not is_seeded], left_out


def _saved_result(path: Path) -> dict[str, Any]:
    from ..io.work.file import load

    tree = load(path)
    name = tree.source.file_name or tree.source.name or path.stem
    if is_image(path.with_suffix("")):  # photo.jpg.ucm
        name = path.stem
    elif Path(name).suffix.lower() not in IMAGE_SUFFIXES:  # napari names a layer by its file's stem
        beside = [
            file
            for file in path.parent.glob(f"{glob.escape(name)}.*")
            if file.stem == name and is_image(file)
        ]
        name = beside[0].name if len(beside) == 1 else name
    return _result_of(tree) | {"file_name": name}


def layout_of(tree: Hierarchy | Series) -> dict[str, Any]:
    """The axes, voxel size and image that go with a hierarchy's labels, as arguments of `region_table`."""
    series, source = Series.of(tree), tree.source
    spacing = source.settings.spacing or series.get(series.frames[0]).spacing
    unit = unit_symbol(source.geometry.get("units", [None])[-1])
    return {
        "axes": source.settings.axes or label_letters(len(series.shape), series.frame_axes),
        "slices": source.settings.slices,
        "spacing": spacing if unit or set(spacing) != {1} else None,
        "unit": unit,
        "image": source.image,
    }


def provenance_of(tree: Hierarchy | Series) -> dict[str, Any]:
    """The arguments of `export` that tie labels to their image."""
    letters = [letter for letter in layout_of(tree)["axes"] if letter not in CHANNELS]
    origin = dict(zip(letters, tree.source.geometry.get("translate", ()), strict=False))
    return {"file_name": tree.source.file_name, "origin": origin}


def _result_of(tree: Hierarchy | Series) -> dict[str, Any]:
    """The arguments of `export` that a hierarchy knows. Its names speak of seeds, and not of a cut."""
    from ..editing.editor import Editor

    editor, work = Editor(tree), tree.annotations
    known = layout_of(tree) | provenance_of(tree)
    if work.has("seeds", "assigned"):
        return known | {"labels": editor.seeded(), "names": work.names, "background": work.background}
    return known | {"labels": editor.regions()}


def _one_plane(regions: Regions, split: bool | None, name: str) -> Objects:
    if regions.labels.ndim != 2:
        raise ValueError(
            f"COCO describes 2D images, but the labels of {name} have shape {regions.labels.shape}. "
            "Export one plane, or use .geojson or .tif."
        )
    return next(regions.planes(split))[1]


def _write_ucm2(path: PathLike, tree: Any) -> None:
    from scipy.io import savemat

    if not isinstance(tree, Hierarchy):
        raise ValueError("A .mat file holds the ucm2 map of one hierarchy, not labels or a series of frames.")
    if 8 * np.prod(2.0 * np.array(tree.shape) + 1) >= 2**31:
        raise ValueError(
            f"The ucm2 map of shape {tree.shape} is over the 2 GB that a .mat file holds. Save a .ucm."
        )
    # The format has no mask, so its edge is the highest boundary: objects keep their outlines.
    heights = tree.dendrogram.heights_of(tree.boundary_merges)
    ucm2 = tree.draw(heights, rim=max(1, tree.heights.max(initial=0)), double=True)
    with replacing(path) as partial:
        savemat(partial, {"ucm2": np.asarray(ucm2)}, appendmat=False, do_compression=True)
