"""The layer that shows the result, its table of features, and ordinary layers kept from it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels

from ...api.result import as_result
from ...api.tables import region_table
from ...core.progress import Progress, silent
from ...core.runs import Runs, Window
from ...editing.document import Document
from ...editing.editor import Editor
from ...editing.result import Foreground
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame
from ..private import use_status
from ..work.tasks import Runner, report_error
from .geometry import edit_events
from .live import LiveLabels
from .owner import Connections, LayerOwner

OPACITY = 0.45
MEASURED_LIVE = 2**24  # pixels; larger frames are measured when kept or exported


class ResultLayer(LiveLabels):
    """`drawn` is called after each drawing, and told whether that is up to date.

    The layer's table of features is that of the frame in view, and is filled once the slider rests.
    """

    def __init__(self, view: LayerOwner, drawn: Callable[[bool], None]) -> None:
        self._drawn, self._solver, self._measurer, self._has_table = drawn, Runner(), Runner(), False
        self._frame: Frame = ()
        self._after_rest = view.delay(self._measure, 400)
        super().__init__(view, self.labelling, "regions", OPACITY)
        view.links.on(self._drop_table, view.result_changed)
        use_status(self.layer, self._describe)

    def forget(self) -> None:
        """Another tree or frame is in view."""
        self._solver.cancel()
        self._measurer.cancel()
        self._view.shown = None

    def labelling(self, frame: Frame) -> Labelling:
        """The result without its hidden objects."""
        shown = self._view.shown if frame == self._frame else None
        result = self._view.document.result(frame) if shown is None else shown
        return result.labelling.without(result.foreground.objects.hidden)

    def objects(self, frame: Frame, window: Window) -> Runs:
        """The pixels of the objects that are drawn, with their ids; at least those in this window."""
        objects = Foreground(self._view.annotations, frame).runs.near(self._view.document.space_shape, window)
        if objects.empty:
            return objects
        return objects.select(self.labelling(frame).patch.at(objects.starts) > 0)

    def update(self) -> None:
        """The nearest seed is quick enough for the brush. Weighing appearance runs in the background."""
        view, document, frame = self._view, self._view.document, self._view.frame
        is_slow = document.fill_of(frame) == "seeds" and document.weighs_appearance
        if not is_slow or document.seeded_at_hand(frame) or document.annotations.get(frame, "seeds").empty:
            self._solver.cancel()
            self._draw(None)
            return

        snapshot = document.snapshot()

        def solved(seeded: Labelling) -> None:
            if view.shows(snapshot) and frame == view.frame and view.is_ready:
                document.take_seeded_of(snapshot, frame)
                self._draw(None if document.seeded_at_hand(frame) else seeded)

        self._solver.start(lambda _: snapshot.seeded(frame), solved, cancel=False)

    def _draw(self, outdated_seeds: Labelling | None) -> None:
        frame = self._view.frame
        try:
            self._view.shown, self._frame = self._view.document.result(frame, outdated_seeds), frame
        except ValueError as error:  # such as a filter on an image that is gone
            report_error(error)
            return
        super().update()
        self._drawn(outdated_seeds is None)

    def _describe(self, label: int) -> list[str]:
        words, result = [f"id {label}"], self._view.shown
        if result is None:
            return words
        if label in result.classes:
            words.append(f"class {result.classes[label]}")
        if label in result.object_ids:
            words.append("locked object" if result.foreground.objects.get(label).locked else "object")
        return words

    def _drop_table(self) -> None:
        self._measurer.cancel()
        if self._has_table:
            self.layer.features, self._has_table = {}, False
        self._after_rest.start()

    def _measure(self) -> None:
        view = self._view
        if view.is_ready and math.prod(view.document.space_shape) <= MEASURED_LIVE:
            document, frame = view.document.snapshot(), view.frame
            self._measurer.start(lambda _: as_result(document).only(frame).table(), self._show_table)

    def _show_table(self, table: Any) -> None:
        self.layer.features, self._has_table = table, True
        self.layer.refresh(extent=False, data_displayed=False)  # the thumbnail, skipped while sliding


def kept_options(document: Document, progress: Progress = silent) -> dict[str, Any]:
    """The data and the features of a kept layer. A worker may call this with a snapshot."""
    if document.is_stored:
        raise ValueError("This result is too large to edit in memory. Export it as OME-Zarr.")
    labels = Editor(document).labels(progress)
    return {"data": labels, "features": None if document.frame_axes else region_table(document)}


class KeptLayer:
    """Follows the layer for as long as the view shows the work that it was kept from."""

    def __init__(self, view: LayerOwner, layer: Labels) -> None:
        self._view, self._work, self.layer = view, view.annotations, layer
        self._known, self._measurer = np.array(layer.data), Runner()
        self._later = view.delay(self._take_edits_or_tell, 0)  # `paint` fires before the array is written
        self._links = Connections()
        self._links.on(self._later.restart, *edit_events(layer))

    def close(self) -> None:
        self._later.stop()
        self._measurer.cancel()
        self._links.clear()

    def take_edits(self) -> None:
        """A region that was painted with becomes an object as it stands on the layer."""
        document, data, edits = self._view.document, self.layer.data, dict[Frame, Runs]()
        if document.annotations is not self._work or data.shape != self._known.shape:
            return
        for frame in document.frames:
            new, old = np.asarray(data[document.index(frame)]), self._known[document.index(frame)]
            if (changed := new != old).any():
                painted = np.setdiff1d(new[changed], [0])
                pixels = np.flatnonzero(changed | np.isin(new, painted))
                edits[frame] = Runs.of_pixels(pixels, new.ravel()[pixels].clip(0))
        if edits:
            with self._work.step():
                for frame, runs in edits.items():
                    self._view.put(frame, runs)
                self._known = np.array(data)
            self._measure()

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
            show = partial(setattr, self.layer, "features")
            self._measurer.start(lambda _: region_table(labels, **described), show)
