"""The result as an ordinary labels layer. What is painted on that layer comes back into the result."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels

from ...api.faces import face
from ...api.measuring import region_table
from ...core.progress import Progress, silent
from ...core.runs import Runs
from ...editing.annotations import Marks
from ...editing.document import Document
from ...editing.editor import Editor
from ...editing.objects import FrameObjects
from ...editing.records import Origin
from ..work.tasks import Runner, debounced, report_error
from .layer_data import edit_events

if TYPE_CHECKING:
    from ..view import View


def kept_options(document: Document, progress: Progress = silent) -> dict[str, Any]:
    """The data and the features of a kept layer. A worker may call this with a snapshot."""
    if document.is_stored:
        raise ValueError("This result is too large to edit in memory. Export it as OME-Zarr.")
    labels = Editor(document).labels(progress)
    return {"data": labels, "features": None if document.frame_axes else region_table(face(document))}


class KeptLayer:
    """Follows the layer for as long as the view shows the work that it was kept from."""

    def __init__(self, view: "View", layer: Labels) -> None:
        self._view, self._work, self.layer = view, view.annotations, layer
        self._known, self._measurer = np.array(layer.data), Runner()
        self._later = debounced(self._take_edits_or_tell, 0)  # `paint` fires before the array is written
        self._events = edit_events(layer)
        for event in self._events:
            event.connect(self._edited)

    def close(self) -> None:
        self._later.stop()
        self._measurer.cancel()
        for event in self._events:
            event.disconnect(self._edited)

    def take_edits(self) -> None:
        """A region that was painted with becomes an object as it stands on the layer."""
        document, data, marks = self._view.document, self.layer.data, Marks()
        if document.annotations is not self._work or data.shape != self._known.shape:
            return
        for frame in document.frames:
            new, old = np.asarray(data[document.index(frame)]), self._known[document.index(frame)]
            if (changed := new != old).any():
                painted = np.setdiff1d(new[changed], [0])
                pixels = np.flatnonzero(changed | np.isin(new, painted))
                runs = Runs.of_pixels(pixels, new.ravel()[pixels].clip(0))
                marks |= FrameObjects(document, frame).claimed(runs, Origin.DRAWN)
        if marks:
            self._known = np.array(data)
            self._work.change(marks)
            self._measure()

    def _edited(self) -> None:
        self._later.start()

    def _take_edits_or_tell(self) -> None:
        try:
            self.take_edits()
        except ValueError as error:
            self.layer.data = self._known.copy()
            report_error(error)

    def _measure(self) -> None:
        document, labels = self._view.document, self._known
        if not document.frame_axes:
            source, names = document.source, document.result().classes
            described: dict[str, Any] = {"image": source.image, "axes": source.settings.axes, "names": names}
            described |= {"spacing": source.settings.spacing, "unit": source.geometry.unit}
            self._measurer.start(
                lambda _: region_table(labels, **described),
                lambda table: setattr(self.layer, "features", table),
            )
