"""Annotations from other tools, as objects that can be edited."""

from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..core.runs import Runs
from ..editing.document import Document
from ..editing.editor import Editor
from ..editing.objects import Object
from ..editing.settings import Settings
from ..editing.source import Source
from ..editing.trees import Trees
from ..image.axes import Axes, Frame
from ..image.geometry import Geometry
from ..io.class_list import ClassList, ObjectClass, class_file, tidied
from ..io.folder import Entry
from ..io.objects.drawing import Drawing, Laid, Placement, Plane
from ..io.objects.files import AnnotationFiles, read_objects
from ..io.read.images import read_image
from ..io.read.kinds import is_image, list_images
from ..io.work.file import save, summary_of
from .exporting import class_list_for
from .pipeline import segment_source, with_detector
from .report import Report
from .result import document_of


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
        document,
        Path(path),
        class_list_for(class_list, document.source.path),
        getattr(tree, "only_frame", None),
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


def _unsegmented(source: Source) -> Document:
    source = with_detector(source)
    trees = Trees(
        source.axes.frame_layout, lambda frame, told: segment_source(source, None, told, frame).tree(frame)
    )
    return Document(trees, source)


def read_for(document: Document, path: Path, known: ClassList, frame: Frame | None = None) -> "Import":
    """The slow half of `import_objects`, which changes nothing."""
    source, letters = document.source, document.axes.letters
    image = source.path or source.file_name or source.name
    drawing = read_objects(
        path,
        placement_of(document).full,
        Path(image) if image else None,
        known,
        "z" if "Z" in letters else "t",
    )
    return Import(drawing, document, known, Report(f"Read {path.name}"), frame)


class Import:
    """The objects of a file that names no planes go to `frame`, or else to the first."""

    def __init__(
        self,
        drawing: Drawing,
        document: Document,
        known: ClassList,
        report: Report,
        frame: Frame | None = None,
    ) -> None:
        self._drawing, self._known, self._report = drawing, known, report
        self._laid = drawing.laid(placement_of(document))
        self._frames = _by_frame(self._laid, document, None if drawing.has_planes else frame)

    @property
    def classes(self) -> list[ObjectClass | str]:
        return [*tidied(self._drawing.classes), *filter(None, dict.fromkeys(self._laid.names.values()))]

    def add_to(self, document: Document) -> Report:
        laid, work, editor, report = self._laid, document.annotations, Editor(document), self._report
        own = np.array(sorted(laid.names), np.int64)
        # The file's ids are kept unless one is in use.
        is_free = not (work.marks and editor.fill == "cut") and not np.isin(own, work.used_labels()).any()
        ids = (
            own
            if is_free
            else max(work.free_label(), _above_cut(document, self._frames)) + np.arange(len(own))
        )
        new_id = dict(zip(own.tolist(), ids.tolist(), strict=True))
        names = {new_id[label]: self._known.current(name) for label, name in laid.names.items() if name}
        with work.step():
            work.change(fill=work.fill if work.marks else "nothing")
            for frame, runs in self._frames.items():
                masks = runs.by_value().items()
                editor.add(
                    frame,
                    (
                        Object(new_id[old], mask, names.get(new_id[old], ""), old in laid.locked)
                        for old, mask in masks
                    ),
                )
        placed = {label for runs in self._frames.values() for label in np.unique(runs.values).tolist()}
        report.images += 1
        report.objects.update(names.get(new_id[label]) for label in placed)
        report.left_out += laid.left_out
        report.left_out["on planes that the image does not have"] += len(own) - len(placed)
        report.overlapped += laid.overlapped
        report.classes = report.classes.including(self.classes)
        return report


def _above_cut(document: Document, frames: dict[Frame, Runs]) -> int:
    return max((int(Editor(document).free_ids(frame)[0]) for frame in frames), default=1)


def placement_of(document: Document) -> Placement:
    layout = document.axes
    shape = tuple(layout.shape[layout.letters.index(axis)] for axis in "YX")
    return Placement(shape, *document.source.geometry.in_file("YX", shape))


def _by_frame(laid: Laid, document: Document, frame: Frame | None) -> dict[Frame, Runs]:
    """With `frame`, all goes there."""
    layout = document.axes
    if layout.letters == "YX":
        return {(): laid.planes[Plane()]} if Plane() in laid.planes else {}
    positions, values = [np.empty((len(layout.shape), 0), int)], [np.empty(0, int)]
    chosen = dict(zip((layout.letters[axis] for axis in layout.frame_axes), frame or (), strict=False))
    for plane, runs in laid.planes.items():
        if (place := _place_of(plane, layout, document.source.geometry)) is not None:
            pixels, labels = runs.pixels()
            place |= chosen | dict(
                zip("YX", np.unravel_index(pixels, placement_of(document).shape), strict=True)
            )
            positions.append(np.stack(np.broadcast_arrays(*(place[axis] for axis in layout.letters))))
            values.append(labels)
    return document.runs_by_frame(np.concatenate(positions, axis=1), np.concatenate(values))


def _place_of(plane: Plane, layout: Axes, geometry: Geometry) -> dict[str, Any] | None:
    """Along each axis but Y and X. None if the labels have no such plane."""
    in_file, place = {"T": plane.t, "Z": plane.z}, {}
    offsets, steps, _ = geometry.in_file(layout.letters, layout.shape)
    for axis, side, offset, step in zip(layout.letters, layout.shape, offsets, steps, strict=True):
        if axis not in "YX":
            place[axis] = int((in_file.pop(axis, 0) - offset) // step)
            if not 0 <= place[axis] < side:
                return None
    return None if any(in_file.values()) else place
