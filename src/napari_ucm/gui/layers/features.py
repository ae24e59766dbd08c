"""The result layer's table of features, and what the status bar says of a region."""

import math
from typing import TYPE_CHECKING, Any

from ...api.faces import hierarchy_of
from ...api.measuring import region_table
from ..private import use_status
from ..work.tasks import Runner, debounced

if TYPE_CHECKING:
    from ..view import View

MEASURED_LIVE = 2**24  # pixels; larger frames are measured when kept or exported


class Features:
    """The table is that of the frame in view, and is filled once the slider rests."""

    def __init__(self, view: "View") -> None:
        self._view, self._runner = view, Runner()
        self._later, self._is_filled = debounced(self._measure, 400), False
        view.result_changed.connect(self._outdated)
        use_status(view.regions_layer, self.describe)

    def close(self) -> None:
        self._view.result_changed.disconnect(self._outdated)
        self._later.stop()
        self._runner.cancel()

    def describe(self, label: int) -> list[str]:
        words, result = [f"id {label}"], self._view.shown
        if result is None:
            return words
        if label in result.classes:
            words.append(f"class {result.classes[label]}")
        for locked in result.records["locked"][result.object_ids == label]:
            words.append("locked object" if locked else "object")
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
            self._runner.start(lambda _: region_table(hierarchy_of(document, frame)), self._show)

    def _show(self, table: Any) -> None:
        self._view.regions_layer.features, self._is_filled = table, True
        # The thumbnail, which is skipped while sliding.
        self._view.regions_layer.refresh(extent=False, data_displayed=False)
