"""Changes to the saved work of a whole folder: importing a data set, outlining boxes, renaming a class."""

from pathlib import Path
from typing import Any

from ..api.imports import Import, boxes_of, outline_all
from ..api.pipeline import Segmenter, open_work
from ..api.result import document_of
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..detectors.clicks.models import check_model
from ..editing.document import Document, Trees
from ..editing.settings import Settings
from ..io.class_list import ClassList, class_file, class_list_for
from ..io.objects.files import AnnotationFiles
from ..io.objects.report import Report
from ..io.read.images import read_image
from ..io.read.kinds import is_image, natural_order
from ..io.work.file import save
from ..io.work.marks import rename_in_files, summary_of
from .collection import Collection, sibling
from .recipe import CHANGED, open_work_of


def import_folder(
    folder: PathLike,
    annotations: PathLike,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Report:
    """Save the objects of a data set as the work of a folder's images, and add its classes to their list.

    No image is segmented until it is opened. A file that cannot be read is named in the `Report`, and the
    rest are done.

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
    if list(report.skipped.values()).count("without annotations") == len(members):
        raise ValueError(f"{path} has annotations for none of the images, such as {members[0].path.name}.")
    report.notes += files.notes()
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


def rename_class(folder: PathLike, old: str, new: str, progress: Progress = silent) -> int:
    """Rename a class in a folder's class list and in all its saved work. Its id, colour and key stay.

    If `new` is the name of another class, the two become that one. It returns the number of `.ucm` files
    that had the class.

    Examples
    --------
    >>> import tempfile
    >>> from napari_ucm import Editor, build
    >>> Editor(tree := build([[0, 7, 0]] * 2)).classify(1, "car")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree.save(f"{folder}/a.ucm")
    ...     rename_class(folder, "car", "vehicle")
    1
    """
    folder, files = Path(folder), list_work(Path(folder))
    if (path := class_file(folder)).exists():
        ClassList.load(path).renamed(old, new).save(path)
    return rename_in_files(files, old, new, progress)


def list_work(folder: Path) -> list[Path]:
    """The `.ucm` files in a folder, and those of its images that lie among their results, or the reverse."""
    works = set(folder.glob("[!.]*.ucm"))
    if collection := Collection.saved_for(folder):
        places = filter(None, map(collection.work_of, collection.members))
        works |= {path for path in places if path.parent != collection.home}
    return sorted(works, key=natural_order)
