"""The nuclei that cells grew from: their layer, and what the tools do to them.

A nucleus has the id of the cell that it lies in, so the tools only say which pixels are nuclei.
"""

from ...core.arrays import Array
from ...editing.corrections import inside_polygon
from ..layers.live import LiveLabels, set_visible
from ..layers.owner import LayerOwner
from .drawing import Brush, Polygon
from .tool import Delete, Pixel, Select, Tool


def has_nuclei(view: LayerOwner) -> bool:
    is_asked_for = view.document.source.settings.options.get("nuclei") is not None
    return is_asked_for or (view.is_ready and not view.document.tree(view.frame).nuclei.empty)


class NucleiLayer(LiveLabels):
    def __init__(self, view: LayerOwner) -> None:
        super().__init__(view, lambda frame: view.document.result(frame).nucleus_labelling, "nuclei", 0.7)
        view.links.on(self.update, view.result_changed, self.layer.events.visible)

    def show(self, is_shown: bool) -> None:
        if is_shown and self.layer not in self._view.viewer.layers:
            self._view.reveal(self.layer, 1)
            self.update()
        set_visible([self.layer], is_shown)

    def update(self) -> None:
        if self.layer.visible and self._view.is_ready:
            super().update()


class NucleusBrush(Brush):
    help, adds = "Pixels that you pass over become the nucleus of the cell that they lie in.", True

    def drag(self, path: Array, modifiers: set[str]) -> None:
        self.view.put_nuclei(self.view.frame, self._pixels(path[-2:]), self.adds, stroke=True)


class NucleusEraser(NucleusBrush):
    title, help, adds = "Erase", "Pixels that you pass over become cytoplasm.", False


class NucleusPolygon(Polygon):
    help = "Click the corners of a nucleus, or of a part to cut from one. Enter closes it."

    def make(self, corners: Array) -> None:
        pixels = inside_polygon(self.view.document.space_shape, self.view.in_frame(corners))
        self.view.put_nuclei(self.view.frame, pixels, self.mode != "cut")


class NucleusDelete(Delete):
    help = "Click a cell to delete its nucleus. The cell stays."

    def click(self, pixel: Pixel, modifiers: set[str]) -> None:
        view = self.view
        if label := view.label_at(pixel):
            view.put_nuclei(view.frame, view.result.pixels_of([label]).inside(view.result.nuclei), False)


NUCLEUS_TOOLS: dict[str | None, type[Tool]] = {None: Select, "delete": NucleusDelete, "brush": NucleusBrush}
NUCLEUS_TOOLS |= {"erase": NucleusEraser, "polygon": NucleusPolygon}
