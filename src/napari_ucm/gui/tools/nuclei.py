"""The nuclei that cells grew from: their layer, and what the tools do to them.

A nucleus has the id of the cell that it lies in, so the tools only say which pixels are nuclei.
"""

from ...core.arrays import Array
from ...editing.corrections import inside_polygon
from ...hierarchy.labelling import Labelling
from ...image.axes import Frame
from ..layers.colours import label_colours
from ..layers.live import LiveLabels, insert_quietly, set_visible
from ..layers.owner import LayerOwner
from .drawing import Brush, Polygon
from .regions import Delete, Select
from .tool import Pixel, Tool


def has_nuclei(view: LayerOwner) -> bool:
    is_asked_for = view.document.source.settings.options.get("nuclei") is not None
    return is_asked_for or (view.is_ready and not view.document.tree(view.frame).nuclei.empty)


class NucleiLayer:
    def __init__(self, view: LayerOwner) -> None:
        self._view = view
        self._live = LiveLabels(view, self._labelling, "nuclei", opacity=0.7, colormap=label_colours())
        self.layer = self._live.layer
        view.result_changed.connect(self._update)
        self.layer.events.visible.connect(self._update)

    def show(self, is_shown: bool) -> None:
        layers = self._view.viewer.layers
        if is_shown and self.layer not in layers and self._view.regions_layer in layers:
            insert_quietly(layers, layers.index(self._view.regions_layer) + 1, self.layer)
            self._update()
        set_visible([self.layer], is_shown)

    def _labelling(self, frame: Frame) -> Labelling:
        return self._view.document.result(frame).nucleus_labelling

    def _update(self) -> None:
        if self.layer.visible and self._view.is_ready and not self._view.is_closed:
            self._live.update()


class NucleusBrush(Brush):
    help, adds = "Pixels that you pass over become the nucleus of the cell that they lie in.", True

    def drag(self, path: Array, modifiers: set[str]) -> None:
        self.view.editor.put_nuclei(self.view.frame, self._pixels(path[-2:]), self.adds, stroke=True)


class NucleusEraser(NucleusBrush):
    title, help, adds = "Erase", "Pixels that you pass over become cytoplasm.", False


class NucleusPolygon(Polygon):
    help = "Click the corners of a nucleus, or of a part to cut from one. Enter closes it."

    def make(self, corners: Array) -> None:
        pixels = inside_polygon(self.view.document.space_shape, self.view.in_frame(corners))
        self.view.editor.put_nuclei(self.view.frame, pixels, self.mode != "cut")


class NucleusDelete(Delete):
    help = "Click a cell to delete its nucleus. The cell stays."

    def click(self, pixel: Pixel, button: int, modifiers: set[str]) -> None:
        view = self.view
        if button == 1 and (label := view.label_at(pixel)):
            view.editor.put_nuclei(
                view.frame, view.result.pixels_of([label]).inside(view.result.nuclei), False
            )


NUCLEUS_TOOLS: dict[str | None, type[Tool]] = {
    None: Select,
    "delete": NucleusDelete,
    "brush": NucleusBrush,
    "erase": NucleusEraser,
    "polygon": NucleusPolygon,
}
