"""The work on a whole folder as a data set for a trainer."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..api.pipeline import open_work
from ..api.result import as_result
from ..api.tables import tracked
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..editing.document import Document, Trees
from ..editing.source import Source
from ..hierarchy.construct import construct
from ..hierarchy.contours import Contours
from ..io.class_list import ClassList, class_file, class_list_for
from ..io.objects.files import Page, write_dataset
from ..io.objects.outlines import UNNAMED, Categories, Export, objects_only
from ..io.objects.report import NAMED, Report, counted
from ..io.read.images import read_image
from ..io.read.kinds import is_image, list_images, listed, natural_order
from ..io.work.marks import summary_of
from .collection import Collection, done_in, sibling
from .recipe import CHANGED, ImageSpec, open_work_of

DATASETS = {
    "coco": "COCO, polygons",
    "coco-masks": "COCO, masks",
    "yolo": "YOLO segmentation",
    "labelme": "labelme",
    "png": "Class and instance PNGs",
    "imagej": "ImageJ ROIs",
    "geojson": "QuPath GeoJSON",
}


def export_folder(
    folder: PathLike,
    format: str = "coco",
    out: PathLike | None = None,
    *,
    regions: bool | None = True,
    only_done: bool = False,
    class_list: ClassList | PathLike | None = None,
    split: bool | None = False,
    tolerance: float = 0,
    validation: float = 0,
    progress: Progress = silent,
) -> Report:
    """Write the images of a folder that have work, or were run, as one data set. It is whole or untouched.

    Each gives the objects of its result, as `export` does. One with no objects is written only if it is
    marked as done or was in an imported set, which makes it a negative example. It returns a `Report`.

    Parameters
    ----------
    folder : path
        With `.ucm` files; or one such file.
    format : {"coco", "coco-masks", "yolo", "labelme", "png", "imagej", "geojson"}
    out : path, optional
        A file for COCO, and else a folder. By default it is in `FOLDER_export`, beside the folder.
    regions : bool
        False leaves out the regions of the cut that nobody picked or gave a class.
    only_done : bool
        Leave out the images that are not marked as done.
    class_list : ClassList or path, optional
        By default the folder's own, in which the ids that this export gives are then fixed.
    split, tolerance
        As in `export`.
    validation : float
        The share of the images to set aside, such as 0.2. They are the same ones each time.

    Examples
    --------
    >>> print(export_folder("photos", "yolo", tolerance=1))  # doctest: +SKIP
    Wrote photos_export/yolo: 14 objects (9 zebra, 5 giraffe) in 8 images.
    """
    if format not in DATASETS:
        raise ValueError(f"There is no format {format!r}. Use one of: {', '.join(DATASETS)}.")
    is_folder = isinstance(folder, str | os.PathLike) and not Path(folder).is_file()
    items, classes, unseen = _in_folder(Path(folder)) if is_folder else _listed(folder)
    if out is None:
        (out := default_target(Path(folder), format)).parent.mkdir(exist_ok=True)
    own_file = classes if class_list is None and classes and classes.exists() else None
    known, report = class_list_for(own_file or class_list, None), Report(f"Wrote {out}")
    categories, rle = Categories(known, names := list(_class_names(items))), format == "coco-masks"
    export = Export("coco" if rle else format, categories, report, bool(split), tolerance, rle)
    pages = _pages(items, export, is_folder, regions is not False, only_done, progress)
    write_dataset(Path(out), pages, export, validation)
    own = (kind for kind in categories.classes if kind.name != UNNAMED or UNNAMED in (*names, *known.ids))
    if own_file and (fixed := ClassList(tuple(own), known.removed)) != known:
        try:
            fixed.save(own_file)
        except OSError as error:
            report.notes.append(f"The ids of the classes are not fixed. {error}")
    if unseen:
        report.notes.append(f"Left out {counted(unseen, 'image')} without saved work.")
    return report


def export_coco(
    path: PathLike,
    items: PathLike | Iterable[PathLike | Mapping[str, Any]],
    *,
    rle: bool = False,
    **options: Any,
) -> Report:
    """`export_folder` to one COCO file, with classes of the same name as one category.

    Parameters
    ----------
    path : path
    items : path or list
        A folder of saved work; or exactly these images. In a list, an item is a `.ucm` file, or a mapping
        with `file_name` and `labels`, and if need be `names`, `classes` and `background`.
    rle, **options
        As in `export` and `export_folder`: `regions`, `class_list`, `split`, `tolerance` and `progress`.

    Examples
    --------
    >>> import tempfile
    >>> items = [{"file_name": f"{n}.png", "labels": [[0, 1]], "names": {1: "cat"}} for n in (1, 2)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_coco(f"{folder}/all.json", items).objects
    Counter({'cat': 2})
    """
    given: Any = items  # it also takes a list
    return export_folder(given, "coco-masks" if rle else "coco", path, **options)


def default_target(folder: Path, format: str) -> Path:
    """For a folder of work, or for one file of it."""
    name = f"{format}.json" if format.startswith("coco") else format
    if folder.is_file():
        return sibling(folder.parent, "export") / f"{folder.stem}-{name}"
    return sibling(folder, "export") / name


class _Item(NamedTuple):
    """One image of a data set. Its result comes from `spec`, or else from its `.ucm` file as that was saved.

    `path` is that file, or the image if it has none.
    """

    path: Path
    is_done: bool
    spec: ImageSpec | None = None


Items = list[_Item | Mapping[str, Any]]


def _listed(given: Any) -> tuple[Items, Path | None, int]:
    """As `_in_folder`, for one `.ucm` file or a list of such files and of mappings."""
    given, ticked = [given] if isinstance(given, str | os.PathLike) else given, cache(done_in)
    items: Items = [
        one if isinstance(one, Mapping) else _Item(Path(one), Path(one).name in ticked(Path(one).parent))
        for one in given
    ]
    return items, next((class_file(one.path.parent) for one in items if isinstance(one, _Item)), None), 0


def _in_folder(folder: Path) -> tuple[Items, Path | None, int]:
    """The images that have work or were run, the file of their classes, and how many others there are."""
    found, others, classes = Items(), set(folder.glob("[!.]*.ucm")), class_file(folder)
    stems = {path.stem for path in others}
    unseen = sum(not {image.name, image.stem} & stems for image in list_images(folder))
    if collection := Collection.saved_for(folder):
        for spec in map(collection.spec_of, collection.members):
            places = collection.places(spec.member)
            others -= {folder / path.name for path in places if path.parent == collection.home}
            if spec.work or collection.output(spec.member).exists():
                found.append(_Item(spec.work or spec.member.path, spec.is_done, spec))
        unseen, classes = len(collection.members) - len(found), collection.class_file
    if not found and not others:
        raise FileNotFoundError(f"There is no saved work (.ucm) in {folder}.")
    return found + _listed(sorted(others, key=natural_order))[0], classes, unseen


def _class_names(items: Items) -> Iterator[str]:
    for item in items:
        if isinstance(item, Mapping):
            names = (item.get("names") or {}).items()
            yield from (str(name) for label, name in names if name and label != item.get("background"))
        elif item.path.suffix == ".ucm":
            yield from summary_of(item.path).classes


def _pages(
    items: Items, export: Export, is_folder: bool, regions: bool, only_done: bool, progress: Progress
) -> Iterator[Page]:
    """Of a folder, only the images that have objects or are done are taken."""
    names = [item.path.name.removesuffix(".ucm").casefold() for item in items if isinstance(item, _Item)]
    stems = Counter(stem for name in names for stem in {name, Path(name).stem})
    report, taken = export.report, set[str]()
    unclassed: dict[str, bool] = {}  # the images that have objects without a class: whether the cut fills one
    for done, item in enumerate(items):
        progress("Exporting", done / len(items))
        if isinstance(item, Mapping):
            about = {key: item[key] for key in ("names", "classes", "background", "axes") if key in item}
            report.images, name = report.images + 1, item["file_name"]
            yield Page(Path(name).stem, name, list(export.sheets(as_result(item["labels"], **about))))
            continue
        opened = "not marked as done" if only_done and not item.is_done else _opened(item, is_folder)
        if isinstance(opened, str):
            report.skip(item.path, opened)
            continue
        (document, image, name), count, nameless = opened, report.objects.total(), report.objects[None]
        result = as_result(tracked(document))
        result = result if regions else objects_only(result, report)
        sheets = list(export.sheets(result))
        if is_folder and report.objects.total() == count and not (result.imported or item.is_done):
            report.skip(item.path, "without objects or a done mark")
            continue
        report.images += 1
        if report.objects[None] > nameless:
            unclassed[name] = "cut" in map(document.fill_of, document.frames)
        stem = Path(name).stem if stems[Path(name).stem.casefold()] < 2 else name
        if stem.casefold() in taken:  # such as a second scene of one file
            stem = item.spec.member.stem if item.spec else item.path.name
        taken.add(stem.casefold())
        yield Page(stem, name, sheets, image, document.source.scene)
    if unclassed and any(name != UNNAMED for name in export.categories.ids):
        report.notes.append(f"Objects without a class are in {listed(list(unclassed), NAMED)}.")
        if regions and any(unclassed.values()):
            report.notes.append("To leave out the regions that nobody picked or classed, turn off `regions`.")


def _opened(item: _Item, is_folder: bool) -> tuple[Document, Path | None, str] | str:
    """The work, its image's file if that can be found, and its name; or why it is left out."""
    image, work, fits = item.spec and item.spec.member.path, item.path, True
    if item.spec is not None:
        document, _, misfit, _ = item.spec.open(needs_tree=False)
        fits = misfit is None
    elif is_image(image := work.with_suffix("")) and image.exists():
        document, fits = open_work_of(work, read_image(image, scene=summary_of(work).scene))
    else:
        source = (document := open_work(work)).source
        if (image := _image_of(work, source)) and source.path:
            document, fits = open_work_of(work, read_image(image, scene=source.scene))
        had_file = is_image(work.with_suffix("")) or (source.path and source.image is None)
        if is_folder and had_file and not image:
            return "whose image is gone"
    if not fits:
        return CHANGED
    if not document.frame_axes and document.built() is None and document.annotations.fill == "nothing":
        # Imported objects have no tree yet, and need none: one leaf will do.
        document.trees = Trees.of(construct(Contours(np.zeros(document.shape, np.float32))))
    name = document.source.file_name or document.source.name or work.stem
    return document, image, image.name if image else name


def _image_of(work: Path, source: Source) -> Path | None:
    name = source.file_name or source.name or work.stem
    for file in (Path(source.path or ""), work.parent / Path(name).name):
        if is_image(file) and file.exists():
            return file
    # napari names a layer by its file's stem.
    beside = [one for one in work.parent.glob(f"{glob.escape(name)}.*") if one.stem == name and is_image(one)]
    return beside[0] if len(beside) == 1 else None
