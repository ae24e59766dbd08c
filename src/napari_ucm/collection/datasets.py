"""The work on a whole folder as a data set for a trainer, and another tool's data set as such work."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..api.imports import Import, boxes_of, outline_all
from ..api.pipeline import Segmenter, open_work
from ..api.result import as_result, document_of
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..detectors.clicks.models import check_model
from ..editing.document import Document, Trees
from ..editing.settings import Settings
from ..editing.source import Source
from ..hierarchy.construct import construct
from ..hierarchy.contours import Contours
from ..io.class_list import ClassList, class_file, class_list_for
from ..io.objects.files import AnnotationFiles, Page, write_dataset
from ..io.objects.outlines import Categories, Export, objects_only
from ..io.objects.report import Report, counted
from ..io.read.images import read_image
from ..io.read.kinds import is_image, list_images, natural_order
from ..io.work.file import save
from ..io.work.marks import rename_in_files, summary_of
from .collection import Collection, done_in, sibling
from .recipe import Entry, open_work_of

DATASETS = {
    "coco": "COCO, polygons",
    "coco-masks": "COCO, masks",
    "yolo": "YOLO segmentation",
    "labelme": "labelme",
    "png": "Class and instance PNGs",
    "imagej": "ImageJ ROIs",
    "geojson": "QuPath GeoJSON",
}
CHANGED = "whose image has changed since the work was saved"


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
    marked as done or was in an imported set, which makes it a negative example.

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
    is_folder = isinstance(folder, str | os.PathLike) and not Path(folder).is_file()
    items, classes, unseen = _in_folder(Path(folder)) if is_folder else _listed(folder)
    if out is None:
        (out := default_target(Path(folder), format)).parent.mkdir(exist_ok=True)
    own_file = classes if class_list is None and classes and classes.exists() else None
    listed, report = class_list_for(own_file or class_list, None), Report(f"Wrote {out}")
    categories, (format, _, rle) = Categories(listed, _class_names(items)), format.partition("-")
    export = Export(format, categories, report, bool(split), tolerance, bool(rle))
    pages = _pages(items, export, is_folder, regions is not False, only_done, progress)
    write_dataset(Path(out), pages, export, validation)
    if own_file and categories.classes != listed:
        try:
            categories.classes.save(own_file)
        except OSError as error:
            report.notes.append(f"The ids of the classes are not fixed. {error}")
    if regions is not False and report.objects[None] and len(+report.objects) > 1:
        report.notes.append("To leave out the regions that nobody picked or classed, turn off `regions`.")
    if unseen:
        report.notes.append(f"Left out {counted(unseen, 'image')} without saved work.")
    return report


def export_coco(
    path: PathLike,
    items: PathLike | Iterable[PathLike | Mapping[str, Any]],
    *,
    regions: bool | None = True,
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
        `background`.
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
    given: Any = items  # it also takes a list
    options: Any = {"regions": regions, "class_list": class_list, "split": split, "tolerance": tolerance}
    return export_folder(given, "coco-masks" if rle else "coco", path, progress=progress, **options)


def default_target(folder: Path, format: str) -> Path:
    """For a folder of work, or for one file of it."""
    name = f"{format}.json" if format.startswith("coco") else format
    if folder.is_file():
        return sibling(folder.parent, "export") / f"{folder.stem}-{name}"
    return sibling(folder, "export") / name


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


def list_work(folder: Path) -> list[Path]:
    """The `.ucm` files in a folder, and those of its images that lie among their results, or the reverse."""
    works = set(folder.glob("[!.]*.ucm"))
    if collection := _saved_collection(folder):
        places = filter(None, map(collection.work_of, collection.members))
        works |= {path for path in places if path.parent != collection.home}
    return sorted(works, key=natural_order)


def _saved_collection(folder: Path) -> Collection | None:
    """None if the folder was never run or given a recipe, or if its images are gone."""
    with suppress(FileNotFoundError):
        if Collection.is_saved_for(folder) and (collection := Collection.open(folder)).members:
            return collection
    return None


class _Item(NamedTuple):
    """One image of a data set. Its result comes from `entry`, or else from its `.ucm` file as that was saved.

    `path` is that file, or the image if it has none.
    """

    path: Path
    is_done: bool
    entry: Entry | None = None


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
    if collection := _saved_collection(folder):
        for entry in map(collection.entry, collection.members):
            places = collection.places(entry.member)
            others -= {folder / path.name for path in places if path.parent == collection.home}
            if entry.work or collection.output(entry.member).exists():
                found.append(_Item(entry.work or entry.member.path, entry.is_done, entry))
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
        (document, image, name), count = opened, report.objects.total()
        result = as_result(document) if regions else objects_only(as_result(document), report)
        sheets = list(export.sheets(result))
        if is_folder and report.objects.total() == count and not (result.imported or item.is_done):
            report.skip(item.path, "without objects or a done mark")
            continue
        report.images += 1
        stem = Path(name).stem if stems[Path(name).stem.casefold()] < 2 else name
        if stem.casefold() in taken:  # such as a second scene of one file
            stem = item.entry.member.stem if item.entry else item.path.name
        taken.add(stem.casefold())
        yield Page(stem, name, sheets, image, document.source.scene)


def _opened(item: _Item, is_folder: bool) -> tuple[Document, Path | None, str] | str:
    """The work, its image's file if that can be found, and its name; or why it is left out."""
    image, work, fits = item.entry and item.entry.member.path, item.path, True
    if item.entry is not None:
        document, _, misfit, _ = item.entry.open(needs_tree=False)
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


def import_folder(
    folder: PathLike,
    annotations: PathLike,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Report:
    """Save the objects of a data set as the work of a folder's images, and add its classes to their list.

    No image is segmented until it is opened. A file that cannot be read is named, and the rest are done.

    Parameters
    ----------
    folder : path
        With the images, or one image. The work of `a.jpg` goes to `a.jpg.ucm`.
    annotations : path
        A COCO file; or a folder of labelme, YOLO, VOC, GeoJSON, ImageJ or label files named as the images.
    settings : Settings, optional
        The folder's recipe: how each image will be segmented.
    overwrite : bool
        Replace work that has marks. By default such an image is left out.

    Returns
    -------
    Report

    Examples
    --------
    >>> print(import_folder("photos", "instances.json"))  # doctest: +SKIP
    Read instances.json: 14 objects (9 zebra, 5 giraffe) in 8 images.
    """
    path = Path(folder).resolve()
    collection = _collection_of(path)
    if settings is not None:
        collection = collection.changed(recipe=settings)
    report = import_into(collection, Path(annotations), overwrite, progress)
    if settings is not None and not is_image(path):
        collection.save(path)
    return report


def _collection_of(path: Path) -> Collection:
    """That of a folder, or of one image, whose work lies beside it."""
    if is_image(path):
        return Collection((path,), sibling(path.parent, "results"), path.parent)
    return Collection.open(path)


def import_into(collection: Collection, path: Path, overwrite: bool, progress: Progress) -> Report:
    members = [member for member in collection.members if not member.scene]
    report, known = Report(f"Read {path.name}"), ClassList.of_folder(collection.class_file.parent)
    files = AnnotationFiles(path, [member.path for member in members])
    for done, member in enumerate(members):
        progress("Importing", done / len(members))
        with report.trying(member.path):
            if not (file := files.file_of(image := member.path)):
                report.skip(image, "without annotations")
            elif not overwrite and (work := collection.work_of(member)) and summary_of(work).has_marks:
                report.skip(image, "with work of their own")
            else:
                source = read_image(image, scene=member.scene).source(collection.settled[0])
                document = Document(Trees(source.axes.frame_layout, Segmenter(source)), source)
                Import(document, file, known, None, files.coco).add_to(document, report)
                save(document, collection.place_of(member), with_image=False, with_trees=False)
    if (without := list(report.skipped.values()).count("without annotations")) == len(members):
        raise ValueError(f"{path} has annotations for none of the images, such as {members[0].path.name}.")
    if files.coco and (absent := len(files.coco.images) - len(members) + without) > 0:
        report.notes.append(f"Left out {counted(absent, 'image')} of the file that the folder lacks.")
    if (classes := known.including(report.classes)) != known:
        classes.save(collection.class_file)
    return report


def outline_boxes(work: Any, model: str = "builtin", *, progress: Progress = silent) -> Report:
    """Turn every imported box into the object that fills it, as `Picker.box` finds that.

    Each object keeps the class, the id and the attributes of its box.

    Parameters
    ----------
    work : path, Hierarchy, Editor or View
        A folder, whose saved work is changed; or one image's work, which gets one undo step.
    model : {"builtin", "sam2"}
        As in `Picker`.

    Returns
    -------
    Report

    Examples
    --------
    >>> print(outline_boxes("photos"))  # doctest: +SKIP
    Outlined the boxes of photos: 14 objects (9 zebra, 5 giraffe) in 8 images.
    """
    check_model(model)
    if (document := document_of(work)) is not None:
        known = class_list_for(None, document.source.path)
        return outline_all(document, model, known, Report("Outlined the boxes"))
    collection = _collection_of(Path(work).resolve())
    report = Report(f"Outlined the boxes of {Path(work).name}")
    known = ClassList.of_folder(collection.class_file.parent)
    for done, member in enumerate(collection.members):
        progress("Outlining", done / len(collection.members))
        with report.trying(member.path):
            if (path := collection.work_of(member)) is None or not boxes_of(open_work(path)):
                continue
            document, fits = open_work_of(path, file := read_image(member.path, scene=member.scene))
            if not fits:
                report.skip(member.path, CHANGED)
                continue
            outline_all(document, model, known, report)
            has_trees = document.annotations.fill != "nothing"
            save(document, path, with_image=document.source.image is not file.data, with_trees=has_trees)
    return report
