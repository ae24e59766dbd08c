"""Annotations from other tools, as objects that can be edited."""

import itertools
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.files import PathLike
from ..core.progress import checkpoint
from ..core.runs import Runs
from ..detectors.clicks.models import ClickModel, check_image, click_model
from ..detectors.clicks.prompts import Rect
from ..editing.document import Document
from ..editing.editor import Editor
from ..editing.objects import Object
from ..editing.picking import Pick
from ..image.axes import Frame
from ..io.class_list import ClassList, ObjectClass, class_list_for, tidied
from ..io.objects.drawing import Carried, Original, Placement, Plane, originals_in, without_outlined
from ..io.objects.files import read_drawing
from ..io.objects.report import Report


def import_objects(tree: Any, path: PathLike, *, class_list: ClassList | PathLike | None = None) -> Report:
    """Add the objects of a file to a hierarchy's work, with their classes, as one undo step.

    They lie on top of what is there, but for locked objects. If there were no marks before, they become the
    whole result: the fill is set to "nothing". It returns a `Report`, with the `classes` that the file lists.

    Parameters
    ----------
    tree : Hierarchy, Series, Editor or View
    path : path
        COCO or labelme (.json), YOLO (.txt), QuPath (.geojson), ImageJ (.roi, .zip), or a label image.
        Outlines are in the full-resolution pixels of the image's file. Of a COCO file with many images,
        the one with the name of the hierarchy's file is taken.
    class_list : ClassList or path, optional
        Names the classes that the file only numbers. By default, the list of the image's folder.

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
    document = (editor := Editor(tree)).document
    known = class_list_for(class_list, document.source.path)
    return Import(document, Path(path), known, editor.only_frame).add_to(document)


class Import:
    """A file's records, laid on a document. Those of a file without planes go to `frame`, or to the first.

    Making one is the slow half of an import, and changes nothing.
    """

    def __init__(
        self, document: Document, path: Path, known: ClassList, frame: Frame | None, coco: Any = None
    ) -> None:
        source, place, kept = document.source, placement_of(document), []
        image = source.path or source.file_name or source.name
        stack_axis = "z" if "Z" in document.axes.letters else "t"
        drawing = read_drawing(path, place.full, Path(image) if image else None, known, stack_axis, coco)
        parts = defaultdict[tuple[Frame, int], list[tuple[Original, Runs]]](list)
        for record, runs in drawing.laid(place):
            record = record._replace(name=record.name and known.current(record.name))
            if record.reason:
                kept.append(record)
            elif placed := _placed(runs, record.plane, document, None if drawing.has_planes else frame):
                parts[placed[0], record.label or 0].append((record, placed[1]))
            else:
                kept.append(record._replace(reason="on planes that the image does not have"))
        objects = []
        for (own_frame, label), own in parts.items():
            pixels = Runs.stacked(runs for _, runs in own)
            name, locked = own[0][0].name, any(record.locked for record, _ in own)
            text = json.dumps([record._replace(name=name, locked=locked) for record, _ in own])
            made = Object(label, pixels, name or "", locked, imported=text, intact=True)
            objects.append((drawing.depth(own[-1][0], pixels), own_frame, made))
        self._name = path.name
        self._objects = [entry[1:] for entry in sorted(objects, key=lambda entry: entry[0])]
        self._carried = Carried({drawing.format: drawing.header}, tidied(drawing.classes), kept)
        names = dict.fromkeys(record.name for record, _ in drawing.records if record.name)
        self.classes: list[ObjectClass | str] = [*self._carried.classes, *names]

    def add_to(self, document: Document, report: Report | None = None) -> Report:
        work, editor = document.annotations, Editor(document)
        report = Report(f"Read {self._name}") if report is None else report
        own = sorted({each.id for _, each in self._objects})
        frames, ids = defaultdict[Frame, list[Object]](list), dict(zip(own, own, strict=True))
        # The file's ids are kept, unless one is in use or could be that of a region.
        if (work.has_marks and editor.fill == "cut") or np.isin(own, work.used_labels()).any():
            free = (int(editor.free_ids(frame)[0]) for frame in {frame for frame, _ in self._objects})
            ids = dict(zip(own, itertools.count(max([work.free_label(), *free]))))
        for frame, each in self._objects:
            frames[frame].append(each._replace(id=ids[each.id]))
        with work.step():
            imported = Carried.of(work.imported).plus(self._carried).text()
            work.change(fill=work.fill if work.has_marks else "nothing", imported=imported)
            for frame, objects in frames.items():
                editor.add(frame, objects)
                covered = filter(work.objects_of(frame).is_covered, (each.id for each in objects))
                report.overlapped += len(list(covered))
        report.images += 1
        report.objects.update(each.name or None for _, each in self._objects)
        report.left_out.update(record.reason for record in self._carried.records)
        report.kept += len(self._carried.records)
        report.classes = report.classes.including(self.classes)
        return report


def placement_of(document: Document) -> Placement:
    shape = tuple(document.shape[document.axes.letters.index(axis)] for axis in "YX")
    return Placement(shape, *document.source.geometry.in_file("YX", shape))


def _placed(runs: Runs, plane: Plane, document: Document, frame: Frame | None) -> tuple[Frame, Runs] | None:
    """The frame that has a plane of the file, and the plane's runs there. With `frame`, they go to that."""
    in_file, place = {"T": plane.t, "Z": plane.z}, dict[str, Any]()
    axes = document.axes
    offsets, steps, _ = document.source.geometry.in_file(axes.letters, axes.shape)
    for axis, side, offset, step in zip(axes.letters, axes.shape, offsets, steps, strict=True):
        if axis not in "YX":
            place[axis] = int((in_file.pop(axis, 0) - offset) // step)
            if not 0 <= place[axis] < side:
                return None
    if any(in_file.values()):
        return None
    frame = frame or tuple(place[axes.letters[axis]] for axis in axes.frame_axes)
    if axes.space == "YX":
        return frame, runs
    sides = dict(zip(axes.letters, axes.shape, strict=True))
    place["Y"], place["X"] = np.divmod(runs.pixels()[0], sides["X"])
    pixels = np.ravel_multi_index([place[axis] for axis in axes.space], [sides[axis] for axis in axes.space])
    return frame, Runs.of_pixels(pixels, 1)


class ImportedBox(NamedTuple):
    """An imported box. `label` is that of the object which fills it, if its format draws it so."""

    window: Rect
    record: Original
    label: int | None = None


Outlines = list[tuple[ImportedBox, Runs]]


def boxes_of(document: Document) -> list[ImportedBox]:
    """Those that have no outline yet, the largest first. Only a single 2D image has any."""
    work = document.annotations
    if len(document.shape) != 2 or not work.imported:
        return []
    carried = Carried.of(without_outlined(work.imported, work.objects_of(()).imported))
    found: list[tuple[Original, int | None]] = [(own, None) for own in carried.records]
    for each in work.objects_of(()).in_order():
        is_labelme = each.imported.startswith('[["labelme"')  # the one format whose boxes are objects
        if is_labelme and each.intact and not each.locked and len(own := originals_in(each.imported)) == 1:
            found.append((own[0], each.id))
    place, boxes = placement_of(document), []
    for record, label in found:
        if record.box:
            corners = np.reshape(record.box, (2, 2))[:, ::-1]
            start, stop = np.rint((corners - place.offset) / place.step).astype(int)
            window = Rect(*start.tolist(), *np.maximum(stop, start + 1).tolist())
            if inside := window.within(Rect(0, 0, *place.shape)):
                boxes.append(ImportedBox(inside, record, label))
    return sorted(boxes, key=lambda box: -math.prod(box.window.shape))


def outlined(boxes: list[ImportedBox], document: Document, model: ClickModel) -> Outlines:
    """The slow half of turning boxes into objects. A box in which the model finds nothing is left out."""
    found = []
    for box in boxes:
        checkpoint()
        if (patch := Pick.boxed(model, box.window).mask) and (mask := patch.pixels(box.window)).any():
            found.append((box, Runs.of_box(mask.view(np.uint8), box.window[:2], document.shape)))
    return found


def replace_boxes(document: Document, outlines: Outlines, known: ClassList) -> list[Object]:
    """As one undo step. Each object has the class and the record of its box, and stands for it."""
    work, editor, objects = document.annotations, Editor(document), []
    present = work.objects_of(())
    least = work.free_label() if editor.fill == "nothing" else max(work.free_label(), editor.free_ids()[0])
    with work.step():
        for label, (box, pixels) in enumerate(outlines, int(least)):
            if box.label:
                editor.trim((), box.label, present.get(box.label).pixels.outside(pixels), False)
                objects.append(present.get(box.label))
            else:
                text = json.dumps([box.record._replace(label=label, reason="", box=None)])
                objects.append(Object(label, pixels, known.current(box.record.name or ""), imported=text))
        editor.add((), (each for each in objects if each.id not in present.by_id))
    return objects


def outline_all(document: Document, model: str, known: ClassList, report: Report) -> Report:
    if boxes := boxes_of(document):
        source = document.source
        if source.image is None:
            raise ValueError("Outlining boxes needs the image, but this work was made or saved without it.")
        check_image(document.shape)
        image = source.axes.image(source.image, (), source.settings.channel)
        prepared = click_model(model, image, document.built())
        objects = replace_boxes(document, outlined(boxes, document, prepared), known)
        report.images += 1
        report.objects.update(each.name or None for each in objects)
        report.left_out["in whose boxes nothing was found"] += len(boxes) - len(objects)
    return report
