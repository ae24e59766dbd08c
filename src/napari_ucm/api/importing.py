"""Annotations from other tools, as objects that can be edited."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..detectors.guess import guess_detector
from ..editing.document import Document
from ..editing.settings import Settings
from ..editing.source import Source
from ..editing.trees import Trees
from ..io.class_list import ClassList, class_file
from ..io.folder import Entry
from ..io.read.images import read_image
from ..io.read.kinds import is_image, list_images
from ..io.read.objects.finding import AnnotationFiles
from ..io.work.file import save, summary_of
from .imported import Import, placement_of, read_for
from .labelled import class_list_for
from .measurable import document_of
from .pipeline import segment_source
from .report import Report


def import_objects(tree: Any, path: PathLike, *, class_list: ClassList | PathLike | None = None) -> Report:
    """Add the objects of a file to a hierarchy's work, with their classes, as one undo step.

    They lie on top of what is there, but for locked objects. If there were no marks before, they become the
    whole result: the fill is set to "nothing".

    Parameters
    ----------
    tree : Hierarchy, Series, Editor or View
    path : path
        COCO or labelme (.json), YOLO (.txt), QuPath (.geojson), ImageJ (.roi, .zip), or a label image.
        Outlines are in the full-resolution pixels of the image's file. Of a COCO file with many images,
        the one with the name of the hierarchy's file is taken.
    class_list : ClassList or path, optional
        Names the classes that the file only numbers. By default, the list of the image's folder.

    Returns
    -------
    Report
        What was read and left out. Its `classes` are those that the file lists.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from napari_ucm import Editor, build, export
    >>> tree = build(np.zeros((1, 4)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = export(f"{folder}/a.json", [[1, 0, 1, 2]], names={1: "car", 2: "bus"})
    ...     import_objects(tree, f"{folder}/a.json")
    Read a.json: 2 objects (1 car, 1 bus).
    >>> Editor(tree).labels().tolist()
    [[1, 0, 1, 2]]
    """
    if (document := document_of(tree)) is None:
        raise TypeError(f"Give what build, segment or load returned, not {type(tree).__name__}.")
    return read_for(
        document, Path(path), class_list_for(class_list, tree), getattr(tree, "only_frame", None)
    ).add_to(document)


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
        How each image will be segmented.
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
    if not (images := [Path(folder)] if is_image(Path(folder)) else list_images(folder)):
        raise ValueError(f"There are no images in {folder}.")
    entries = [Entry.beside(image) for image in images]
    return import_entries(entries, Path(annotations), settings or Settings(), overwrite, progress)


def import_entries(
    entries: list[Entry], path: Path, settings: Settings, overwrite: bool, progress: Progress
) -> Report:
    home, report = entries[0].work.parent, Report(f"Read {path.name}")
    known = ClassList.of_folder(home)
    files = AnnotationFiles(path, [entry.image for entry in entries], known)
    for done, (image, work) in enumerate(entries):
        progress("Importing", done / len(entries))
        try:
            if not files.has(image):
                report.skip(image, "without annotations")
            elif not overwrite and work.exists() and summary_of(work).has_marks:
                report.skip(image, "with work of their own")
            else:
                document = _unsegmented(read_image(image).source(settings))
                Import(files.drawing(image, placement_of(document).full), document, known, report).add_to(
                    document
                )
                save(document, work, marks_only=True)
        except (ValueError, OSError) as error:
            report.fail(image, error)
    if set(report.skipped.values()) == {"without annotations"} and len(report.skipped) == len(entries):
        raise ValueError(f"{path} has annotations for none of the images, such as {entries[0].image.name}.")
    if (classes := known.including(report.classes)) != known:
        classes.save(class_file(home))
    return report


def with_detector(source: Source) -> Source:
    """Where the settings name none, the one that suits the look of this image."""
    settings = source.settings
    if settings.detector is not None:
        return source
    guess = guess_detector(source.image, source.axes, settings.channel)
    return replace(source, settings=replace(settings, detector=guess.detector, options=guess.options))


def _unsegmented(source: Source) -> Document:
    source = with_detector(source)
    trees = Trees(
        source.axes.frame_layout, lambda frame, told: segment_source(source, None, told, frame).tree(frame)
    )
    return Document(trees, source)
