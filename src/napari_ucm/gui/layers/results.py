"""The layer that shows the result, its table of features, and ordinary layers kept from it."""

import math
from collections.abc import Callable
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
from ..work.tasks import Runner, debounced, report_error
from .colours import label_colours
from .geometry import edit_events
from .live import LiveLabels
from .owner import Connections, LayerOwner

OPACITY = 0.45


class ResultLayer:
    """`drawn` is called after each drawing, and told whether that is up to date."""

    def __init__(self, view: LayerOwner, drawn: Callable[[bool], None]) -> None:
        self._view, self._drawn, self._solver = view, drawn, Runner()
        self._frame: Frame = ()
        self._live = LiveLabels(view, self.labelling, "regions", opacity=OPACITY, colormap=label_colours())
        self.layer = self._live.layer

    def forget(self) -> None:
        """Another tree or frame is in view."""
        self._solver.cancel()
        self._view.shown = None

    def labelling(self, frame: Frame) -> Labelling:
        """The result without its hidden objects."""
        result = (
            self._view.shown
            if self._view.shown is not None and frame == self._frame
            else self._view.document.result(frame)
        )
        return result.labelling.without(result.foreground.objects.hidden)

    def objects(self, frame: Frame, window: Window) -> Runs:
        """The pixels of the objects that are drawn, with their ids; at least those in this window."""
        objects = Foreground(self._view.annotations, frame).runs.near(self._view.document.space_shape, window)
        return (
            objects if objects.empty else objects.select(self.labelling(frame).patch.at(objects.starts) > 0)
        )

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
        self._live.update()
        self._drawn(outdated_seeds is None)


MEASURED_LIVE = 2**24  # pixels; larger frames are measured when kept or exported


class Features:
    """The table is that of the frame in view, and is filled once the slider rests."""

    def __init__(self, view: LayerOwner) -> None:
        self._view, self._runner = view, Runner()
        self._later, self._is_filled = debounced(self._measure, 400), False
        view.links.add((view.result_changed, self._outdated))
        use_status(view.regions_layer, self.describe)

    def close(self) -> None:
        self._later.stop()
        self._runner.cancel()

    def describe(self, label: int) -> list[str]:
        words, result = [f"id {label}"], self._view.shown
        if result is None:
            return words
        if label in result.classes:
            words.append(f"class {result.classes[label]}")
        if label in result.object_ids:
            words.append("locked object" if result.foreground.objects.get(label).locked else "object")
        return words

    def _outdated(self) -> None:
        self._runner.cancel()
        if self._is_filled:
            self._view.regions_layer.features, self._is_filled = {}, False
        self._later.start()

    def _measure(self) -> None:
        view = self._view
        if view.is_ready and math.prod(view.document.space_shape) <= MEASURED_LIVE:
            document, frame = view.document.snapshot(), view.frame
            self._runner.start(lambda _: as_result(document).only(frame).table(), self._show)

    def _show(self, table: Any) -> None:
        self._view.regions_layer.features, self._is_filled = table, True
        # The thumbnail, which is skipped while sliding.
        self._view.regions_layer.refresh(extent=False, data_displayed=False)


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
        self._later = debounced(self._take_edits_or_tell, 0)  # `paint` fires before the array is written
        self._links = Connections(*((event, self._edited) for event in edit_events(layer)))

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
                    self._view.editor.put(frame, runs)
                self._known = np.array(data)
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
