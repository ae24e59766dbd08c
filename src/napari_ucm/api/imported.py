"""A file's objects, laid on the pixels of a document and ready to join its work."""

from pathlib import Path
from typing import Any

import numpy as np

from ..core.runs import Runs
from ..editing.document import Document
from ..editing.editor import Editor
from ..editing.objects import FrameObjects
from ..image.axes import Axes, Frame
from ..image.geometry import Geometry
from ..io.class_list import ClassList, ObjectClass, tidied
from ..io.placement import Placement
from ..io.read.objects.drawing import Drawing, Laid, Plane
from ..io.read.objects.finding import read_objects
from .measurable import layout_of
from .report import Report


def read_for(document: Document, path: Path, known: ClassList, frame: Frame | None = None) -> "Import":
    """The slow half of `import_objects`, which changes nothing."""
    source, letters = document.source, layout_of(document).letters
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
        is_free = not (work.marks and document.fill == "cut") and not np.isin(own, work.used_labels()).any()
        ids = (
            own
            if is_free
            else max(work.free_label(), _above_cut(document, self._frames)) + np.arange(len(own))
        )
        new_id = dict(zip(own.tolist(), ids.tolist(), strict=True))
        names = {new_id[label]: self._known.current(name) for label, name in laid.names.items() if name}
        with work.at_once():
            work.end_step()
            work.extend_step(fill=work.fill if work.marks else "nothing")
            for frame, runs in self._frames.items():
                runs = runs._replace(values=ids[np.searchsorted(own, runs.values)])
                editor.put(frame, runs, names, exact=True, stroke=True)
                if locked := [new_id[label] for label in laid.locked]:
                    work.extend_step(FrameObjects(document, frame).described(locked, locked=True))
            work.end_step()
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
    layout = layout_of(document)
    shape = tuple(layout.shape[layout.letters.index(axis)] for axis in "YX")
    return Placement(shape, *document.source.geometry.in_file("YX", shape))


def _by_frame(laid: Laid, document: Document, frame: Frame | None) -> dict[Frame, Runs]:
    """With `frame`, all goes there."""
    layout = layout_of(document)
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
