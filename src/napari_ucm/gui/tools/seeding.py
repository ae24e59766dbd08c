"""The seeds layer, and the labelling that follows it."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from napari.layers import Labels, Points
from napari.layers.labels._labels_key_bindings import reset_polygon
from psygnal import Signal

from ...core.arrays import Array, check_shape
from ...core.runs import Window
from ...editing.annotations import Frame
from ...hierarchy.labelling import Labelling, whole
from ..layers.colours import SeedColours, colour_of, label_colours
from ..layers.geometry import resampled
from ..layers.light_layers import light_labels, set_visible
from ..layers.live_array import LiveArray, read_frames
from ..layers.live_layer import LARGEST_PLANE, LiveLabels
from ..work.tasks import Runner, debounced
from .seed_link import SeedLink, seed_values

if TYPE_CHECKING:
    from ..view import View

PAINTABLE_SIDE = 4096  # of the seeds layer on a plane too large to draw whole


class Seeding:
    """The seeds layer's array reads and writes the annotations, so every way of editing it is seen."""

    brush_changed = Signal()  # its label or its mode

    def __init__(self, view: "View") -> None:
        self._view, self._solver = view, Runner()
        self._seeds: Labels | None = None
        self._seeded: LiveLabels | None = None
        self._link = SeedLink(view)
        self._stale = False
        self._later = debounced(self._catch_up, 0)
        self._at_rest = debounced(self._draw_thumbnails, 400)
        view.storage_changed.connect(self._solver.cancel)

    @property
    def label(self) -> int:
        """The label that the brush paints and a click assigns."""
        return 1 if self._seeds is None else int(self._seeds.selected_label)

    @property
    def colour(self) -> Array:
        return colour_of(self.label) if self._seeds is None else self._seeds.colormap.map(self.label)

    @property
    def is_painting(self) -> bool:
        seeds = self._seeds
        return (
            seeds is not None
            and self._view.viewer.layers.selection.active is seeds
            and seeds.mode != "pan_zoom"
        )

    @property
    def followed(self) -> Points | Labels | None:
        return self._link.layer

    @property
    def layers(self) -> list[Labels]:
        """Those that exist so far."""
        return [layer for layer in (self._seeded and self._seeded.layer, self._seeds) if layer is not None]

    @property
    def seeded_layer(self) -> Labels:
        if self._seeded is None:
            self._seeded = LiveLabels(
                self._view, self._view.seeded_of, "seeded", opacity=0.45, colormap=label_colours()
            )
            self.relabel()
        return self._view.reveal(self._seeded.layer)

    @property
    def seeds_layer(self) -> Labels:
        _ = self.seeded_layer  # it goes underneath
        if self._seeds is None:
            self._seeds = layer = light_labels(
                np.zeros((1,) * len(self._view.series.shape), np.uint32),
                opacity=0.9,
                colormap=SeedColours(colors=label_colours()),
                **self._view.layer_options("seeds"),
            )
            self._place_seeds()
            layer.brush_size = max(3, max(layer.data.shape[-2:]) // 80)
            layer.mouse_drag_callbacks.insert(0, lambda *_: self._view.annotations.end_step())
            layer.bind_key("M", lambda _: self.new_label())  # napari's own action needs a numpy array
            layer.events.paint.connect(self._end_step)
            layer.events.labels_update.connect(self._catch_up)
            layer.events.set_data.connect(self._catch_up)
            layer.events.data.connect(self._data_replaced)
            for event in (layer.events.selected_label, layer.events.mode):
                event.connect(lambda _: self.brush_changed.emit())
            self._view.adopt(layer, "seeds")
            self._view.storage_changed.connect(self._place_seeds)
        return self._view.reveal(self._seeds)

    def new_label(self) -> None:
        self.seeds_layer.selected_label = self._view.annotations.free_label()

    def adding_layers(self) -> Iterator[None]:
        """Add those that the tools need, with a turn for the window after each."""
        for name in ("seeded_layer", "seeds_layer")[len(self.layers) :]:
            if not self._view.is_closed:
                getattr(self, name)
                yield

    def start_painting(self) -> None:
        layer, self._view.viewer.dims.ndisplay = (
            self.seeds_layer,
            2,
        )  # in 3D, the brush needs labels to land on
        if layer.data.shape != self._view.series.shape:
            self._place_seeds()
        self._view.viewer.layers.selection.active = layer
        self.show_only_seeds()
        layer.mode = "paint"

    def drop_unfinished_stroke(self) -> None:
        """A lasso or a polygon that was begun, as Escape would."""
        if self._seeds is not None:
            reset_polygon(self._seeds)

    def start_clicking(self) -> None:
        self.show_only_seeds()
        self._view.pointer.tool = "assign"

    def show_only_seeds(self) -> None:
        set_visible([self._view.regions_layer], False)
        set_visible([self.seeded_layer, self.seeds_layer], True)

    def redraw(self) -> None:
        """After the marks or the tree have changed by other means than the brush."""
        existed = self._seeds is not None
        if self._view.annotations.has("seeds", "assigned") and not existed:
            _ = self.seeds_layer
        elif existed:
            self.relabel()
            self._refresh_seeds()

    def _refresh_seeds(self) -> None:
        if self._seeds is not None:
            self._seeds.refresh(extent=False)

    def relabel(self) -> None:
        """The paper's rule is quick enough for the brush. Weighing appearance runs in the background."""
        view, frame, self._stale = self._view, self._view.frame, False
        if self._seeded is None or view.is_closed or not view.is_ready:
            return
        if view.weighs_appearance:
            tree = view.tree
            self._solver.start(
                lambda _: view.seeded_of(frame),
                lambda labelling: self._show(labelling) if view.series.built(view.frame) is tree else None,
                cancel=False,
            )
        else:
            self._solver.cancel()
            self._show(None)

    def follow(self, layer: Points | Labels | None) -> None:
        """Take seeds from another layer, now and whenever it changes. None stops following, and keeps them.

        Each point is a seed of its own, unless the layer has a feature named "label".
        """
        self._link.follow(layer)

    def close(self) -> None:
        self.follow(None)
        self._solver.cancel()
        self._later.stop()
        self._at_rest.stop()

    def _show(self, labelling: Labelling | None) -> None:
        if self._seeded is not None:
            self._seeded.update(labelling)
            self._view.seeded_changed.emit()
            self._at_rest.start()

    def _draw_thumbnails(self) -> None:
        for layer in self.layers:
            layer.refresh(extent=False, data_displayed=False)

    def _catch_up(self) -> None:
        if self._stale:
            self.relabel()

    def _end_step(self) -> None:
        self._view.annotations.end_step()

    def _place_seeds(self) -> None:
        """Cover the whole image, or on a huge plane the part around the middle of the canvas."""
        view, layer = self._view, self._seeds
        assert layer is not None
        extent = list(whole(view.series.shape))
        if math.prod(view.series.shape[-2:]) > LARGEST_PLANE:
            centre = view.regions_layer.world_to_data(
                (0,) * layer.ndim + tuple(view.viewer.scene.camera.center)
            )
            for axis in (-2, -1):
                start = max(
                    0, min(round(centre[axis]), len(extent[axis]) - PAINTABLE_SIDE // 2) - PAINTABLE_SIDE // 2
                )
                extent[axis] = extent[axis][start : start + PAINTABLE_SIDE]
            layer.translate = resampled(view.geometry, [span.start for span in extent])["translate"]
        layer.data = self._array = LiveArray(tuple(extent), np.uint32, self._read, self._write)

    def _data_replaced(self) -> None:
        if self._seeds is not None and not isinstance(replacement := self._seeds.data, LiveArray):
            self._seeds.data = self._array
            check_shape(replacement, self._array.shape, "array of seeds")
            self._end_step()
            self._array[...] = seed_values(replacement)
            self._end_step()
            self._refresh_seeds()
            self._catch_up()

    def _read(self, window: Window) -> Array:
        def draw(frame: Frame, within: Window) -> Array:
            out = np.zeros(tuple(map(len, within)), np.uint32)
            self._view.annotations.get(frame, "seeds").draw(self._view.series.space_shape, within, out)
            return out

        return read_frames(self._view.series, window, np.uint32, draw)

    def _write(self, window: Window, before: Array, after: Array) -> None:
        changed = np.nonzero(before != after)
        positions = np.stack([span.start + span.step * at for span, at in zip(window, changed, strict=True)])
        for frame, patch in self._view.series.runs_by_frame(positions, after[changed]).items():
            self._view.annotations.edit(frame, "seeds", patch)
            self._stale = True
        self._later.start()
