"""The work on a whole folder as a data set for a trainer."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..api.exporting import objects_only, sheets_for
from ..api.pipeline import open_work
from ..api.result import as_result
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..editing.document import Document, Trees
from ..hierarchy.construct import construct
from ..hierarchy.contours import Contours
from ..io.class_list import ClassList, class_file
from ..io.objects.datasets import Page, part_file, write_dataset
from ..io.objects.drawing import Original
from ..io.objects.outlines import Categories
from ..io.objects.report import Report, counted
from ..io.read.images import read_image
from ..io.read.kinds import is_image, list_images, natural_order
from ..io.work.file import classes_in_file, rename_in_files, summary_of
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
BOXES_REMAIN = "Some lines are still boxes. To train for segmentation, outline the boxes first."
CHANGED = "whose image has changed since the work was saved"


def export_folder(
    folder: PathLike,
    format: str = "coco",
    out: PathLike | None = None,
    *,
    regions: bool | None = True,
    only_done: bool = False,
    class_list: ClassList | PathLike | None = None,
    split: bool = False,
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
    data_set = _DataSet.of(folder)
    choices = {"regions": regions is not False, "split": split, "only_done": only_done}
    if out is None:
        (out := default_target(Path(folder), format)).parent.mkdir(exist_ok=True)
    return data_set.write(Path(out), format, class_list, tolerance, progress, validation, **choices)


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
    choices = {"regions": regions is not False, "split": bool(split), "only_done": False}
    format = "coco-masks" if rle else "coco"
    return _DataSet.of(items).write(Path(path), format, class_list, tolerance, progress, **choices)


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
    if Collection.is_saved_for(folder):
        with suppress(FileNotFoundError):  # its images are gone
            collection = Collection.open(folder)
            places = filter(None, map(collection.work_of, collection.members))
            works |= {path for path in places if path.parent != collection.home}
    return sorted(works, key=natural_order)


class _Item(NamedTuple):
    """One image of a data set. Its result comes from `entry`, or else from its `.ucm` file as that was saved.

    `path` is that file, or the image if it has none.
    """

    path: Path
    is_done: bool
    entry: Entry | None = None

    @classmethod
    def saved(cls, works: list[Path]) -> list["_Item"]:
        ticked = {folder: done_in(folder) for folder in {path.parent for path in works}}
        return [cls(path, path.name in ticked[path.parent]) for path in works]


@dataclass
class _DataSet:
    """Of a `folder`, only the images that have objects or are done are taken."""

    items: list[_Item | Mapping[str, Any]]
    class_file: Path | None
    folder: Path | None = None
    unseen: int = 0  # the folder's images that have no work, and were never run

    @classmethod
    def of(cls, given: Any) -> "_DataSet":
        if not isinstance(given, str | os.PathLike):
            items = [one if isinstance(one, Mapping) else _Item.saved([Path(one)])[0] for one in given]
            return cls(
                items, next((class_file(one.path.parent) for one in items if isinstance(one, _Item)), None)
            )
        if (folder := Path(given)).is_file():
            return cls.of([folder])
        found, others = list[_Item](), set(folder.glob("[!.]*.ucm"))
        stems = {path.stem for path in others}
        unseen = sum(not {image.name, image.stem} & stems for image in list_images(folder))
        classes = class_file(folder)
        if Collection.is_saved_for(folder):
            with suppress(FileNotFoundError):  # its images are gone
                collection = Collection.open(folder)
                for entry in map(collection.entry, collection.members):
                    others -= {
                        folder / path.name
                        for path in collection.places(entry.member)
                        if path.parent == collection.home
                    }
                    if entry.work or collection.output(entry.member).exists():
                        found.append(_Item(entry.work or entry.member.path, entry.is_done, entry))
                unseen, classes = len(collection.members) - len(found), collection.class_file
        if not found and not others:
            raise FileNotFoundError(f"There is no saved work (.ucm) in {folder}.")
        return cls([*found, *_Item.saved(sorted(others, key=natural_order))], classes, folder, unseen)

    def write(
        self,
        out: Path,
        format: str,
        given: ClassList | PathLike | None,
        tolerance: float,
        progress: Progress,
        validation: float = 0,
        **choices: bool,
    ) -> Report:
        own_file = self.class_file if given is None and self.class_file and self.class_file.exists() else None
        given = own_file or given
        listed = given if isinstance(given, ClassList) else ClassList.load(given) if given else ClassList()
        written = " and ".join(str(part_file(out, part)) for part in ("train", "val"))
        report = Report(f"Wrote {written if validation and format.startswith('coco') else out}")
        categories = Categories(listed, self._class_names())
        pages = self._pages(format, categories, tolerance, report, progress, **choices)
        write_dataset(out, format, pages, categories, tolerance, validation)
        if own_file and categories.classes != listed:
            try:
                categories.classes.save(own_file)
            except OSError as error:
                report.notes.append(f"The ids of the classes are not fixed. {error}")
        if choices["regions"] and report.objects[None] and len(+report.objects) > 1:
            report.notes.append(
                "To leave out the regions that nobody picked or gave a class, turn off `regions`."
            )
        if self.unseen:
            report.notes.append(f"Left out {counted(self.unseen, 'image')} without saved work.")
        return report

    def _class_names(self) -> Iterator[str]:
        for item in self.items:
            if isinstance(item, Mapping):
                names = (item.get("names") or {}).items()
                yield from (str(name) for label, name in names if name and label != item.get("background"))
            elif item.path.suffix == ".ucm":
                yield from classes_in_file(item.path)

    def _pages(
        self,
        format: str,
        categories: Categories,
        tolerance: float,
        report: Report,
        progress: Progress,
        regions: bool,
        split: bool,
        only_done: bool,
    ) -> Iterator[Page]:
        names = [
            item.path.name.removesuffix(".ucm").casefold() for item in self.items if isinstance(item, _Item)
        ]
        stems = Counter(stem for name in names for stem in {name, Path(name).stem})
        taken: set[str] = set()
        for done, item in enumerate(self.items):
            progress("Exporting", done / len(self.items))
            if isinstance(item, Mapping):
                options = {
                    key: item[key] for key in ("names", "classes", "background", "axes") if key in item
                }
                result, image, name = as_result(item["labels"], **options), None, item["file_name"]
                scene = None
            elif isinstance(opened := self._opened(item, only_done), str):
                report.skip(item.path, opened)
                continue
            else:
                (document, image, name), scene = opened, opened[0].source.scene
                result = as_result(document) if regions else objects_only(as_result(document), report)
            count = report.objects.total()
            sheets = list(sheets_for(result, format, categories, report, split, tolerance))
            is_empty = report.objects.total() == count and not result.imported
            if self.folder and isinstance(item, _Item) and is_empty and not item.is_done:
                report.skip(item.path, "without objects or a done mark")
                continue
            report.images += 1
            if format == "yolo":
                _note_for_trainer(sheets[0].records, report)
            stem = Path(name).stem if stems[Path(name).stem.casefold()] < 2 else name
            if stem.casefold() in taken and isinstance(item, _Item):  # such as a second scene of one file
                stem = item.entry.member.stem if item.entry else item.path.name
            taken.add(stem.casefold())
            yield Page(stem, name, sheets, image, scene)

    def _opened(self, item: _Item, only_done: bool) -> tuple[Document, Path | None, str] | str:
        """The work, its image's file if that can be found, and its name; or why it is left out."""
        if only_done and not item.is_done:
            return "not marked as done"
        image: Path | None
        if item.entry is not None:
            document, _, misfit, _ = item.entry.open(needs_tree=False)
            image, name, fits = item.entry.member.path, item.entry.member.path.name, misfit is None
        elif is_image(image := item.path.with_suffix("")) and image.exists():
            file = read_image(image, scene=summary_of(item.path).scene)
            (document, fits), name = open_work_of(item.path, file), image.name
        else:
            document, fits = open_work(item.path), True
            (image, name), source = _image_of(item.path, document), document.source
            if image and source.path:
                document, fits = open_work_of(item.path, read_image(image, scene=source.scene))
            elif (
                self.folder
                and not image
                and (is_image(item.path.with_suffix("")) or (source.path and source.image is None))
            ):
                return "whose image is gone"
        if not fits:
            return CHANGED
        if not document.frame_axes and document.built() is None and document.annotations.fill == "nothing":
            # Imported objects have no tree yet, and need none: one leaf will do.
            document.trees = Trees.of(construct(Contours(np.zeros(document.shape, np.float32))))
        return document, image, name


def _note_for_trainer(lines: list[Original], report: Report) -> None:
    report.dropped.update(extra for line in lines for extra in line.extras)
    if any(line.box for line in lines) and BOXES_REMAIN not in report.notes:
        report.notes.append(BOXES_REMAIN)


def _image_of(work: Path, document: Document) -> tuple[Path | None, str]:
    """The image's file if it can be found, and its name."""
    source = document.source
    name = source.file_name or source.name or work.stem
    named = [
        work.with_suffix(""),
        *([Path(source.path)] if source.path else []),
        work.parent / Path(name).name,
    ]
    if image := next((file for file in named if is_image(file) and file.exists()), None):
        return image, image.name
    # napari names a layer by its file's stem.
    beside = [
        file for file in work.parent.glob(f"{glob.escape(name)}.*") if file.stem == name and is_image(file)
    ]
    return (beside[0], beside[0].name) if len(beside) == 1 else (None, name)
