"""Which objects of which images go into a data set."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import PathLike
from ..core.progress import Progress
from ..editing.document import Document
from ..editing.trees import Trees
from ..hierarchy.construct import construct
from ..hierarchy.contours import Contours
from ..io.class_list import ClassList, class_file
from ..io.folder import Headway, is_outdated, list_work
from ..io.objects.coco import write_coco
from ..io.objects.datasets import Page, write_dataset
from ..io.objects.outlines import Categories
from ..io.objects.report import Report, counted
from ..io.read.kinds import is_image, list_images
from ..io.work.classes import classes_in_file
from ..io.work.file import Summary, summary_of
from ..measure.result import Result
from .exporting import NOT_ANNOTATED, objects_only, planes_of, renamed, require_plane
from .pipeline import open_work
from .result import as_result

NO_OBJECTS = "without objects or a done mark"
Item = Path | Mapping[str, Any]


@dataclass
class Gathering:
    """With a `folder`, only the images that have objects or are done are taken."""

    items: list[Item]
    folder: Path | None
    regions: bool | None = None
    split: bool = False
    only_done: bool = False
    summaries: dict[Path, Summary] = field(init=False)

    def __post_init__(self) -> None:
        self.summaries = {item: summary_of(item) for item in self.items if isinstance(item, Path)}
        self._home = self.folder or next((file.parent for file in self.summaries), None)
        self._done = Headway(self._home).done if self._home else set()
        self._any_marks = any(summary.has_marks for summary in self.summaries.values())
        self._any_classes = any(map(_has_classes, self.summaries.values()))

    @classmethod
    def of_path(cls, folder: Path, **options: Any) -> "Gathering":
        if folder.is_file():
            return cls([folder], None, **options)
        if not (files := list_work(folder)):
            raise FileNotFoundError(f"There is no saved work (.ucm) in {folder}.")
        return cls(list(files), folder, **options)

    def write(
        self, out: Path, format: str, given: ClassList | PathLike | None, tolerance: float, progress: Progress
    ) -> Report:
        home = self._home
        own_file = class_file(home) if home and given is None and class_file(home).exists() else None
        given = own_file or given
        listed = given if isinstance(given, ClassList) else ClassList.load(given) if given else ClassList()
        categories, report = Categories(listed, self._class_names()), Report(f"Wrote {out}")
        pages = self._pages(listed, report, progress)
        if format.startswith("coco"):
            write_coco(
                out,
                ((page.file_name, page.objects) for page in pages),
                categories,
                format != "coco",
                tolerance,
            )
        else:
            write_dataset(out, format, pages, categories, tolerance)
        if own_file and categories.classes != listed:
            try:
                categories.classes.save(own_file)
            except OSError as error:
                report.notes.append(f"The ids of the classes are not fixed. {error}")
        self._explain(report)
        return report

    def _class_names(self) -> Iterator[str]:
        for item in self.items:
            if isinstance(item, Path):
                yield from classes_in_file(item)
            else:
                names = (item.get("names") or {}).items()
                yield from (str(name) for label, name in names if name and label != item.get("background"))

    def _pages(self, classes: ClassList, report: Report, progress: Progress) -> Iterator[Page]:
        stems = Counter(Path(file.stem).stem.casefold() for file in self.summaries)
        taken: set[str] = set()
        for done, item in enumerate(self.items):
            progress("Exporting", done / len(self.items))
            if isinstance(item, Path):
                if (opened := self._opened(item, report)) is None:
                    continue
                work, image, name = opened
            else:
                options = {
                    key: item[key] for key in ("names", "classes", "background", "axes") if key in item
                }
                work, image, name = (
                    as_result(item["labels"], **options),
                    None,
                    item["file_name"],
                )
            require_plane(work, f"This export of {name}")
            _, objects = next(planes_of(renamed(work, classes), self.split, report))
            if self.folder and isinstance(item, Path) and not objects.labels and item.name not in self._done:
                report.skip(item, NO_OBJECTS)
                continue
            report.images += 1
            stem = Path(name).stem
            stem = stem if stems[stem.casefold()] < 2 else name.replace(".", "_")
            if stem.casefold() in taken and isinstance(item, Path):  # such as a second scene of one file
                stem = item.name.replace(".", "_")
            taken.add(stem.casefold())
            yield Page(stem, name, image, objects)

    def _opened(self, path: Path, report: Report) -> tuple[Result, Path | None, str] | None:
        summary = self.summaries[path]
        if self.only_done and path.name not in self._done:
            report.skip(path, "not marked as done")
            return None
        document = open_work(path)
        image, name = _image_of(path, document)
        if image and document.source.path and is_outdated(summary, document.source.image):
            report.skip(path, "whose image has changed since the work was saved")
            return None
        if not document.frame_axes and document.built() is None and document.fill_of(()) == "nothing":
            # Imported objects have no tree yet, and need none: one leaf will do.
            document.trees = Trees.of(construct(Contours(np.zeros(document.shape, np.float32))))
        regions = self._takes_regions(document, summary) if self.regions is None else self.regions
        return as_result(document) if regions else objects_only(as_result(document), report), image, name

    def _takes_regions(self, document: Document, summary: Summary) -> bool:
        if self.folder is None:
            return not _has_classes(summary)
        return not (
            self._any_classes if document.tree(document.frames[0]).has_background else self._any_marks
        )

    def _explain(self, report: Report) -> None:
        if report.left_out[NOT_ANNOTATED] and self.regions is None:
            report.notes.append("To take the regions of the cut too, turn on the option `regions`.")
        if self.folder:
            worked = {file.stem for file in self.summaries}
            if untouched := sum(not {image.name, image.stem} & worked for image in list_images(self.folder)):
                report.notes.append(f"Left out {counted(untouched, 'image')} without saved work.")


def _has_classes(summary: Summary) -> bool:
    return summary.has_seeds or any(summary.objects)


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
