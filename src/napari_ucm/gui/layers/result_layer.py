"""The one labels layer that shows a view's result."""

from typing import TYPE_CHECKING

from ...core.runs import Runs, Window
from ...editing.result import Result
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame
from ..work.tasks import Runner, report_error
from .colours import label_colours
from .live_layer import LiveLabels

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..view import View

OPACITY = 0.45


class ResultLayer:
    """`shown` is the result that was drawn last. It lags only while a worker weighs the seeds' appearance.

    `drawn` is called after each drawing, and told whether that is up to date.
    """

    def __init__(self, view: "View", drawn: "Callable[[bool], None]") -> None:
        self._view, self._drawn, self._solver = view, drawn, Runner()
        self.shown: Result | None = None
        self._frame: Frame = ()
        self._live = LiveLabels(view, self.labelling, "regions", opacity=OPACITY, colormap=label_colours())
        self.layer = self._live.layer

    def forget(self) -> None:
        """Another tree or frame is in view."""
        self._solver.cancel()
        self.shown = None

    def labelling(self, frame: Frame) -> Labelling:
        """The result without its hidden objects."""
        result = (
            self.shown
            if self.shown is not None and frame == self._frame
            else self._view.document.result(frame)
        )
        if not result.all_records["hidden"].any():
            return result.labelling
        return result.labelling.without(result.object_ids[result.records["hidden"]])

    def objects(self, frame: Frame, window: Window) -> Runs:
        """The pixels of the objects that are drawn, with their ids; at least those in this window."""
        objects = self._view.document.objects(frame).near(self._view.document.space_shape, window)
        return (
            objects if objects.empty else objects.select(self.labelling(frame).patch.at(objects.starts) > 0)
        )

    def update(self) -> None:
        """The nearest seed is quick enough for the brush. Weighing appearance runs in the background."""
        view, document, frame = self._view, self._view.document, self._view.frame
        is_slow = document.fill == "seeds" and document.weighs_appearance
        if not is_slow or document.seeded_at_hand(frame) or document.annotations.get(frame, "seeds").empty:
            self._solver.cancel()
            self._draw(None)
            return

        def solved(seeded: Labelling) -> None:
            if document is view.document and frame == view.frame and view.is_ready:
                self._draw(None if document.seeded_at_hand(frame) else seeded)

        self._solver.start(lambda _: document.seeded(frame), solved, cancel=False)

    def _draw(self, outdated_seeds: Labelling | None) -> None:
        frame = self._view.frame
        try:
            self.shown, self._frame = self._view.document.result(frame, outdated_seeds), frame
        except ValueError as error:  # such as a filter on an image that is gone
            report_error(error)
            return
        self._live.update()
        self._drawn(outdated_seeds is None)
