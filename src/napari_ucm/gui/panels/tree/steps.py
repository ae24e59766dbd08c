"""One control that goes through the method's steps."""

from collections.abc import Callable
from typing import Any

from ...view import View
from ..panel import ViewPanel
from ..toggles import Toggles

STEPS = {
    "contours": ("Contours ▸", "1. How strongly each pixel looks like a boundary."),
    "OWT": ("OWT ▸", "2. The watershed closes the contours. Each piece gets the mean strength along it."),
    "UCM": ("UCM ▸", "3. Each boundary at the level where its regions merge. Those below the level fade."),
    "regions": ("Regions", "4. The result at the level."),
}


class StepsRow(ViewPanel):
    def __init__(self) -> None:
        self.steps = Toggles(STEPS, lambda step: setattr(self.view.maps, "step", step))
        super().__init__(self.steps.row)

    def links(self, view: View) -> list[tuple[Any, Callable[[], None]]]:
        return [
            (view.maps.step_changed, self._show),
            (view.regions_layer.events.visible, self._follow_regions),
        ]

    def _show(self) -> None:
        self.steps.show(self.view.maps.step)

    def _follow_regions(self) -> None:
        """A tool or a new build has brought the regions back."""
        maps = self.view.maps
        if self.view.regions_layer.visible and maps.step == "contours":
            maps.step = "regions"
        elif self.view.regions_layer.visible:
            self.steps.show("regions")
