"""The work on a whole folder, as a data set for a trainer."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..io.class_list import ClassList, class_file
from ..io.folder import export_folder_for, list_work
from ..io.objects.report import Report
from ..io.work.classes import rename_in_files
from .gathering import Gathering

DATASETS = {
    "coco": "COCO, polygons",
    "coco-masks": "COCO, masks",
    "yolo": "YOLO segmentation",
    "png": "Class and instance PNGs",
    "imagej": "ImageJ ROIs",
    "geojson": "QuPath GeoJSON",
}


def export_folder(
    folder: PathLike,
    format: str = "coco",
    out: PathLike | None = None,
    *,
    regions: bool | None = None,
    only_done: bool = False,
    class_list: ClassList | PathLike | None = None,
    split: bool = False,
    tolerance: float = 0,
    progress: Progress = silent,
) -> Report:
    """Write the saved work of a folder as one data set, which is whole or untouched.

    An image with no objects is written only if it is marked as done, which makes it a negative example.

    Parameters
    ----------
    folder : path
        With `.ucm` files; or one such file.
    format : {"coco", "coco-masks", "yolo", "png", "imagej", "geojson"}
    out : path, optional
        A file for COCO, and else a folder. By default it is in `FOLDER_export`, beside the folder.
    regions : bool, optional
        Whether the regions of the cut that have no class are objects. By default they are where nobody has
        marked any image; and where the detector tells objects from background, while no class is in use.
    only_done : bool
        Leave out the images that are not marked as done.
    class_list : ClassList or path, optional
        By default the folder's own, in which the ids that this export gives are then fixed.
    split, tolerance
        As in `export`.

    Returns
    -------
    Report
        What was written and left out.

    Examples
    --------
    >>> print(export_folder("photos", "yolo", tolerance=1))  # doctest: +SKIP
    Wrote photos_export/yolo: 14 objects (9 zebra, 5 giraffe) in 8 images.
    """
    if format not in DATASETS:
        raise ValueError(f"There is no format {format!r}. Use one of: {', '.join(DATASETS)}.")
    job = Gathering.of_path(Path(folder), regions=regions, only_done=only_done, split=split)
    if out is None:
        (out := default_target(Path(folder), format)).parent.mkdir(exist_ok=True)
    return job.write(Path(out), format, class_list, tolerance, progress)


def export_coco(
    path: PathLike,
    items: PathLike | Iterable[PathLike | Mapping[str, Any]],
    *,
    regions: bool | None = None,
    class_list: ClassList | PathLike | None = None,
    split: bool | None = None,
    rle: bool = False,
    tolerance: float = 0,
    progress: Progress = silent,
) -> Report:
    """One COCO file for many images, with classes of the same name as one category.

    Parameters
    ----------
    path : path
    items : path or list
        A folder of saved work, as in `export_folder`; or exactly these images. In a list, an item is a
        `.ucm` file, or a mapping with `file_name` and `labels`, and if need be `names`, `classes` and
        `background`. Such a file gives the regions of its cut unless it has seeds or classes.
    regions, class_list, split, rle, tolerance
        As in `export_folder` and `export`.

    Returns
    -------
    Report
        What was written, and as a list, the files that were left out.

    Examples
    --------
    >>> import tempfile
    >>> items = [{"file_name": f"{n}.png", "labels": [[0, 1]], "names": {1: "cat"}} for n in (1, 2)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_coco(f"{folder}/all.json", items).objects
    Counter({'cat': 2})
    """
    if isinstance(items, str | os.PathLike):
        job = Gathering.of_path(Path(items), regions=regions, split=bool(split))
    else:
        listed = [item if isinstance(item, Mapping) else Path(item) for item in items]
        job = Gathering(listed, None, regions, bool(split))
    return job.write(Path(path), "coco-masks" if rle else "coco", class_list, tolerance, progress)


def default_target(folder: Path, format: str) -> Path:
    """For a folder of work, or for one file of it."""
    name = f"{format}.json" if format.startswith("coco") else format
    if folder.is_file():
        return export_folder_for(folder.parent) / f"{folder.stem}-{name}"
    return export_folder_for(folder) / name


def rename_class(folder: PathLike, old: str, new: str, progress: Progress = silent) -> int:
    """Rename a class in a folder's class list and in all its saved work. Its id, colour and key stay.

    Parameters
    ----------
    folder : path
    old, new : str
        If `new` is the name of another class, the two become that one.

    Returns
    -------
    int
        The number of `.ucm` files that had the class.

    Examples
    --------
    >>> rename_class("photos", "car", "vehicle")  # doctest: +SKIP
    8
    """
    folder, files = Path(folder), list_work(Path(folder))
    if (path := class_file(folder)).exists():
        ClassList.load(path).renamed(old, new).save(path)
    return rename_in_files(files, old, new, progress)
