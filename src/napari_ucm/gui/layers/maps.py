"""The steps between an image and its regions: contours, OWT and UCM. Each gets a layer when first shown."""

from typing import Any

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import Colormap
from psygnal import Signal

from ...core.arrays import Array
from ...core.runs import Window, slices
from ...editing.document import Document
from ...hierarchy.tree import Tree
from ...hierarchy.votes import as_labellings, disagreement
from ...image.axes import Frame
from .live import live_data, redraw, set_visible
from .owner import LayerOwner


def contours_in(tree: Tree, window: Window) -> Array:
    """The OWT stands in for contours that were not kept."""
    relief = tree.finest.relief(window)
    return lines_in(tree, window, ucm=False) if relief is None else np.nan_to_num(relief)


def lines_in(tree: Tree, window: Window, ucm: bool, flat: bool = False) -> Array:
    """The UCM or the OWT. With `flat`, a plane leaves out the boundaries between it and the next one."""
    # A pixel shows the corner after it, so one more is read along each axis.
    wider = tuple(
        span if flat and len(span) == 1 else range(span[0], min(span[-1] + span.step + 1, side), span.step)
        for span, side in zip(window, tree.shape, strict=True)
    )
    leaves = tree.finest.read(wider)
    is_small = flat and leaves.size < len(tree.graph.boundaries)  # then a value for each would cost more
    if ucm and (is_small or any(span.step > 1 for span in window)):
        drawn = _distances(tree, leaves)
    else:
        values = tree.dendrogram.heights_of(tree.boundary_merges) if ucm else tree.graph.means
        drawn = tree.boundary_index.draw(leaves, values, dtype=np.float32)
    return drawn[tuple(slice(len(span)) for span in window)]


def thickened(lines: Array, window: Window, width: int) -> Array:
    """With lines at least `width` of the image's pixels wide. A volume stays as it is."""
    if sum(len(span) > 1 for span in window) > 2:
        return lines
    for axis, span in enumerate(window):
        along, reached, wanted = lines.swapaxes(0, axis), 1, min(-(-width // span.step), len(span))
        while reached < wanted:
            shift = min(reached, wanted - reached)
            np.maximum(along[:-shift], along[shift:].copy(), out=along[:-shift])
            reached += shift
    return lines


def _distances(tree: Tree, leaves: Array) -> Array:
    """Leaves on either side of skipped pixels need not touch, but they still join at some height."""
    out = np.zeros(leaves.shape, np.float32)
    for axis in range(leaves.ndim):
        along, drawn = leaves.swapaxes(0, axis), out.swapaxes(0, axis)[:-1]
        differs = (along[1:] != along[:-1]) & (along[1:] > 0) & (along[:-1] > 0)
        merges = tree.dendrogram.joining_merges(along[1:][differs], along[:-1][differs])
        heights = tree.dendrogram.heights_of(merges)
        drawn[differs] = np.maximum(drawn[differs], np.where(heights < np.inf, heights, 0))
    return out


STEPS = "contours", "OWT", "UCM", "regions"
GIVEN_MAPS = "contour-map", "oriented-map", "affinities"

# Clear at 0. The UCM's limits keep the level at one half, so following the slider redraws no pixel.
FAINT, LOW, HIGH = (0.1, 0.6, 1.0), (1.0, 0.55, 0.0, 1.0), (1.0, 0.0, 0.1, 1.0)
COLORMAPS = {
    "contours": "inferno",
    "OWT": Colormap([(*FAINT, 0), (*FAINT, 0.6), LOW, HIGH], "ucm-owt", controls=[0, 0.01, 0.5, 1]),
    "UCM": Colormap([(*FAINT, 0), (*FAINT, 0.45), LOW, HIGH], "ucm-level", controls=[0, 0.499, 0.501, 1]),
    "disagreement": Colormap([(1, 0, 1, 0), (1, 0, 1, 0.7), (1, 0, 1, 1)], "ucm-votes", controls=[0, 0.2, 1]),
}


def lasting_roles(document: Document) -> list[str]:
    """The layers that go with the regions. `build` names no detector."""
    source = document.source
    if source.labels:
        return ["disagreement"] if len(source.labels) > 1 else []
    return ["UCM"] if source.settings.detector in (None, *GIVEN_MAPS) and not document.is_stored else []


def prepare_maps(document: Document, frame: Frame) -> None:
    """For a worker: compile and index what those layers need, so that the window does not wait for it."""
    tree, roles = document.tree(frame), lasting_roles(document)
    if "disagreement" in roles:
        _disagreement(document, frame, tree)
    if "UCM" in roles:
        lines_in(tree, tuple(range(1) for _ in tree.shape), ucm=True)


def _disagreement(document: Document, frame: Frame, tree: Tree) -> Array:
    if disagreement not in tree.memo:
        labels = as_labellings([each[document.index(frame)] for each in document.source.labels], tree.shape)
        consensus = tree.cut()
        tree.memo[disagreement] = disagreement(consensus, labels or [consensus])
    return np.asarray(tree.memo[disagreement])


class MapLayers:
    """`step` says which is in view. For a contour map, the UCM is there from the start, with the regions."""

    step_changed = Signal()

    def __init__(self, view: LayerOwner) -> None:
        self._view, self._step, self._width = view, "regions", 1
        self.layers: dict[str, Image] = {}
        self._lasting = lasting_roles(view.document)
        for role in self._lasting:
            self._make(role)
        view.zoom_settled.connect(self._follow_zoom)
        view.level_changed.connect(self._follow_level)

    @property
    def step(self) -> str:
        """One of "contours", "OWT", "UCM" and "regions"."""
        return self._step

    @step.setter
    def step(self, step: str) -> None:
        if step not in STEPS:
            raise ValueError(f"There is no step {step!r}. Choose from: {', '.join(STEPS)}.")
        view, self._step = self._view, step
        roles = self._lasting if step == "regions" else [step]
        if step == "contours" and view.image_layer and view.document.settings.detector == "contour-map":
            roles = []  # the image is that map
        for role in roles:
            if role not in self.layers:
                self._make(role)
                if view.is_ready:
                    self.update(view.document.tree(view.frame))
                    self._follow_level()
            view.reveal(self.layers[role], 0)
        for role, layer in self.layers.items():
            set_visible([layer], role in roles)
        set_visible([layer for layer in (view.regions_layer, view.overlay.layer) if layer], step == "regions")
        self.step_changed.emit()

    def update(self, tree: Tree) -> None:
        """For another tree or frame."""
        lasting = lasting_roles(self._view.document)
        if lasting != self._lasting:
            self._lasting, self.step = lasting, self._step
        for role, layer in self.layers.items():
            if role in ("contours", "OWT"):
                layer.contrast_limits = (0, float(tree.graph.means.max(initial=0)) or 1)
            layer.refresh(extent=False)

    def _make(self, role: str) -> None:
        view = self._view
        options = {"colormap": COLORMAPS[role], "contrast_limits": (0, 1), **view.layer_options(role)}
        layer = Image(self._data(role), rgb=False, cache=False, blending="translucent_no_depth", **options)
        self.layers[role] = view.adopt(layer, role, lambda: self._data(role))

    def _data(self, role: str) -> Any:
        """On the screen, lines are widened so that none breaks. As an array, they are exact."""

        def exact(frame: Frame, tree: Tree, window: Window) -> Array:
            if role == "disagreement":
                return _disagreement(self._view.document, frame, tree)[slices(window)]
            return contours_in(tree, window) if role == "contours" else lines_in(tree, window, role == "UCM")

        def widened(_: Frame, tree: Tree, window: Window) -> Array:
            self._width = self._line_width()
            return thickened(lines_in(tree, window, role == "UCM", flat=True), window, self._width)

        return live_data(self._view, np.float32, widened if role in ("OWT", "UCM") else exact, exact)

    def _line_width(self) -> int:
        """The image's pixels to one of the screen's."""
        view = self._view
        finest = float(np.abs(view.geometry.get("scale", (1, 1)))[-2:].min())
        return int(np.ceil(1 / (view.viewer.scene.camera.zoom * finest)))

    def _follow_level(self) -> None:
        view = self._view
        if "UCM" in self.layers and view.is_ready:
            level, heights = view.threshold, view.document.tree(view.frame).heights
            following = heights[np.searchsorted(heights, level, side="right") :][:1]
            # Halfway to the next merge, so that rounding puts no boundary on the wrong side.
            top = level + float(following[0]) if len(following) else 2.1 * level
            self.layers["UCM"].contrast_limits = (0, top if top > 0 else 1)

    def _follow_zoom(self) -> None:
        if self._line_width() != self._width:
            redraw(self.layers.get("OWT"))
            redraw(self.layers.get("UCM"))
