"""The live layers of a hierarchy. The widget and the console drive the same object."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Labels, Layer
from psygnal import Signal
from qtpy.QtCore import QTimer

from ..core.atomic import PathLike
from ..core.progress import Progress, silent
from ..editing.annotations import Frame, Kind
from ..editing.editor import Editor
from ..editing.series import Series
from ..hierarchy.tree import Hierarchy
from ..image.frames import FrameLayout
from .gl_context import keep_context_current
from .layers.colours import label_colours
from .layers.geometry import Geometry, place, unwrapped
from .layers.light_layers import set_visible
from .layers.live_layer import LiveLabels, is_pyramid
from .layers.map_layers import MapLayers
from .tools.pointer import Pointer
from .tools.seeding import Seeding
from .work.results import RegionFeatures, Result
from .work.saves import Saves, state_of
from .work.tasks import Runner
from .work.unsaved import guard_window, offer_to_save
from .work.warm_up import warm_editing

if TYPE_CHECKING:
    from napari.components import ViewerModel

_OWNER = "_ucm_view"  # not in `metadata`, which is copied and handed to writers


class View(Editor):
    """A hierarchy shown in a viewer. Get one from `show` or `view_of`.

    The corrections `split`, `merge`, `split_along`, `release` and `assign`, and `undo` and `redo`,
    have updated the layers when they return.
    """

    level_changed = Signal()
    tree_changed = Signal()  # another rule, another build, or another frame in view
    regions_changed = Signal()
    seeded_changed = Signal()
    storage_changed = Signal()  # live layers need new arrays
    closed = Signal()

    def __init__(
        self, tree: Hierarchy | Series, viewer: "ViewerModel", image_layer: Layer | None = None
    ) -> None:
        """Makes `layers`, but leaves it to the caller to add them."""
        super().__init__(tree)
        self.viewer, self.image_layer, self.is_closed = unwrapped(viewer), image_layer, False
        self.path: PathLike | None = None
        self.saves = Saves()
        self.folder: Path | None = None  # if it is a step in one
        self.builder, self._warmer = Runner(), Runner()
        self.layers: list[Layer] = []
        self._roles: dict[Layer, str] = {}
        self._regions: LiveLabels | None = None
        self._frame_shown: Frame | None = None
        self._maps = MapLayers(self)
        self._regions = LiveLabels(self, self.regions_of, "regions", opacity=0.45, colormap=label_colours())
        self.regions_layer: Labels = self._regions.layer
        self.seeding, self.pointer, self._features = Seeding(self), Pointer(self), RegionFeatures(self)
        if image_layer is not None:
            setattr(image_layer, _OWNER, self)
        self.viewer.dims.events.point.connect(self._follow_frame)
        self.viewer.layers.events.removed.connect(self._layer_removed)
        self._show_tree()
        self.regions_layer.visible = not self.seeding.layers  # two sets of colours would blend
        guard_window(self.viewer)
        keep_context_current(self.viewer)

    def __repr__(self) -> str:
        return f"<View of {self.series if self.series.frame_axes else self.tree!r}>"

    @property
    def geometry(self) -> Geometry:
        """Keyword arguments that make a new layer lie on these."""
        if self.series.source.geometry:
            return dict(self.series.source.geometry)
        spacing = iter(self.series.get(self.series.frames[0]).spacing)
        return {
            "scale": [
                1 if axis in self.series.frame_axes else next(spacing)
                for axis in range(len(self.series.shape))
            ]
        }

    @property
    def frame(self) -> Frame:
        """The time point or slice in view; `()` for a single hierarchy."""
        if not self.series.frame_axes or self._regions is None:
            return self.series.frames[0]
        return frame_in_view(self.viewer, self.regions_layer, self.series)

    @property
    def tree(self) -> Hierarchy:
        """The hierarchy of the frame in view. All frames are in `series`."""
        return self.series.get(self.frame)

    @property
    def is_ready(self) -> bool:
        """False while a worker builds the frame in view."""
        return self.series.built(self.frame) is not None

    @property
    def threshold(self) -> float:
        if self.annotations.regions is not None:
            return self.tree.threshold_for(self.annotations.regions)
        return self.tree.suggested if self.annotations.threshold is None else self.annotations.threshold

    @threshold.setter
    def threshold(self, threshold: float | None) -> None:
        self._set_level(None if threshold is None else float(threshold), None)

    @property
    def n_regions(self) -> int:
        """The number of regions in the cut, before corrections."""
        return self.count(self.frame)

    @n_regions.setter
    def n_regions(self, regions: int) -> None:
        self._set_level(None, regions)

    @property
    def rule(self) -> str:
        """The merge rule. Setting it reuses the leaves, and goes to that rule's suggested level."""
        return self.tree.merge

    @rule.setter
    def rule(self, merge: str) -> None:
        self.use_rule(self.series.remerged(merge), merge)

    def use_rule(self, remerged: Series, merge: str) -> None:
        remerged.get(self.frame)
        remerged.source = replace(remerged.source, settings=replace(remerged.source.settings, merge=merge))
        self.annotations.threshold = self.annotations.regions = self.annotations.limit = None
        self.replace_tree(remerged)

    @property
    def outlines(self) -> bool:
        return bool(self.regions_layer.contour)

    @outlines.setter
    def outlines(self, outlines: bool) -> None:
        self.regions_layer.opacity = 1 if outlines else 0.45
        self.regions_layer.contour = max(1, round(max(self.series.shape[-2:]) / 1200)) if outlines else 0

    @property
    def seeds_layer(self) -> Labels:
        """The layer to paint seeds on, added when first asked for."""
        return self.seeding.seeds_layer

    @property
    def seeded_layer(self) -> Labels:
        """The labelling that follows from the seeds."""
        return self.seeding.seeded_layer

    def show_only_regions(self) -> None:
        """Bring back the regions that seeds or a kept layer had hidden, and put the brush down."""
        set_visible([self.regions_layer], True)
        set_visible(self.seeding.layers, False)
        for layer in self.seeding.layers:
            layer.mode = "pan_zoom"

    def keep(self, seeded: bool = False) -> Labels:
        """Add the regions of all frames, or the seeded labelling, as an ordinary layer that can be edited."""
        return self.viewer.add_layer(Labels(**Result(self, seeded).layer_options()))

    def export(self, path: PathLike, seeded: bool = False) -> None:
        """Write the regions or the seeded labelling, in the format that the suffix names."""
        Result(self, seeded).export(path)

    def save(self, path: PathLike) -> None:
        """Write all of the work to a `.ucm` file."""
        self.saver(path)(silent)
        self.path = path

    def saver(self, path: PathLike) -> Callable[[Progress], None]:
        """For a worker to finish even if the view moves on."""
        series, state, saves = self.series, state_of(self.series), self.saves

        def save(progress: Progress) -> None:
            series.save(path, progress)
            saves.note(path, state)

        return save

    def stems_from(self, path: PathLike) -> None:
        """The work, as it is now, is that of this file."""
        self.path = path
        self.saves.note(path, state_of(self.series))

    def close(self) -> None:
        """Remove the layers. If there is unsaved work, the window offers to save it."""
        if not self.is_closed:
            self._detach()
            self._remove_layers(keep_image=False)

    def _remove_layers(self, keep_image: bool) -> None:
        spared = self.image_layer if keep_image else None
        if shown := [layer for layer in self.layers if layer in self.viewer.layers and layer is not spared]:
            with self.viewer.layers.batched_update():  # or napari collects garbage after each
                for layer in shown:
                    self.viewer.layers.remove(layer)

    def _detach(self) -> None:
        self.is_closed = True
        self.viewer.dims.events.point.disconnect(self._follow_frame)
        self.viewer.layers.events.removed.disconnect(self._layer_removed)
        self.builder.cancel()
        for part in (self.pointer, self.seeding, self._features):
            part.close()
        for layer in (self.image_layer, *self.layers):
            if getattr(layer, _OWNER, None) is self:
                delattr(layer, _OWNER)
        self.closed.emit()
        if self.annotations.unsaved:
            offer_to_save(self)

    def replace_tree(self, tree: Hierarchy | Series) -> None:
        """Show another hierarchy of the same pixels, keeping the annotations."""
        geometry, frame_axes = self.geometry, self.series.frame_axes
        super().replace_tree(tree)
        if self.geometry != geometry:
            for layer in self._roles:
                place(layer, self.geometry)
        if self.series.frame_axes != frame_axes:
            self.storage_changed.emit()
        self._show_tree()

    def can_turn_to(self, series: Series) -> bool:
        """napari cannot change a layer's number of axes or of pyramid levels in place."""
        return (
            not (self.is_closed or self.annotations.unsaved)
            and (len(series.shape), series.frame_axes) == (len(self.series.shape), self.series.frame_axes)
            and not any(one.is_stored or is_pyramid(one) for one in (series, self.series))
        )

    def turn_to(self, tree: Hierarchy | Series) -> None:
        """Show another image's hierarchy and annotations in these layers."""
        self.seeding.follow(None)
        self.seeding.drop_unfinished_stroke()
        self.series, self.path, self.saves = Series.of(tree), None, Saves()
        self.storage_changed.emit()
        for layer, role in self._roles.items():
            layer.name = self.layer_options(role)["name"]
            place(layer, self.geometry)
            layer._clear_extent()  # napari keeps the old one of a hidden layer
        self._show_tree()

    def covers(self, shape: tuple[int, ...], corner: tuple[int, ...] | None) -> bool:
        """Whether labels of this shape, from this corner of the image, are labels of the same pixels."""
        return (shape, corner) == (self.series.shape, self.series.source.corner)

    def rebuilt(self, tree: Hierarchy | Series) -> None:
        """Take a new build of the same image. The level carries over if heights still mean the same."""
        old, new, notes = self.series.source.settings, tree.source.settings, self.annotations
        if (new.threshold, new.regions) != (None, None) or (
            old.detector,
            old.merge,
            old.options.get("invert"),
        ) != (new.detector, new.merge, new.options.get("invert")):
            notes.threshold, notes.regions, notes.limit = new.threshold, new.regions, None
        self.replace_tree(tree)
        self.regions_layer.visible |= not self.seeding.is_painting

    def marks_changed(self, kinds: set[Kind]) -> None:
        if "corrected" in kinds:
            self._show_regions()
        if kinds - {"corrected"}:
            self.seeding.redraw()

    def layer_options(self, role: str) -> dict[str, Any]:
        return {"name": f"{self.series.source.name} {role}".strip(), **self.geometry}

    def adopt(self, layer: Layer, role: str) -> None:
        """Make a layer one of ours: `view_of` finds it, and its undo keys drive the shared history."""
        setattr(layer, _OWNER, self)
        if isinstance(layer, Labels):
            layer.undo, layer.redo = self.undo, self.redo
        self.layers.append(layer)
        self._roles[layer] = role

    def reveal(self, layer: Layer) -> Layer:
        """Add one of our layers to the viewer, or put it back there."""
        if layer not in self.viewer.layers and self.regions_layer in self.viewer.layers:
            self.viewer.add_layer(layer)
        return layer

    def _set_level(self, threshold: float | None, regions: int | None) -> None:
        self.tree.count(threshold, regions)  # refuses a bad value before it is kept
        self.annotations.threshold, self.annotations.regions = threshold, regions
        self._show_regions()
        self.level_changed.emit()

    def _show_regions(self) -> None:
        if self._regions is not None and not self.is_closed:
            self._regions.update()
            self.regions_changed.emit()

    def _show_tree(self, *_: object) -> None:
        frame = self._frame_shown = self.frame
        if not self.is_ready:
            series = self.series
            self.builder.start(lambda progress: series.get(frame, progress), self._show_tree)
            return
        self._maps.update(self.tree)
        self._show_regions()
        self.seeding.redraw()
        tree = self.tree
        self._warmer.start(lambda _: (warm_editing(), tree.bridges), lambda _: None)
        self.tree_changed.emit()
        self.level_changed.emit()

    def _follow_frame(self) -> None:
        if self.frame != self._frame_shown:
            self._show_tree()

    def _layer_removed(self, event: Any) -> None:
        if event.value is self.image_layer:
            self.image_layer = None
        elif event.value is self.regions_layer:
            # napari may be part way through removing several layers, so the others must stay for now.
            self._detach()
            QTimer.singleShot(0, partial(self._remove_layers, keep_image=True))


def frame_in_view(viewer: "ViewerModel", layer: Layer, layout: FrameLayout) -> Frame:
    """The frame of labels whose axes are the last ones of this layer."""
    point = layer.world_to_data((0,) * layer.ndim + tuple(viewer.dims.point))[-len(layout.shape) :]
    return tuple(int(np.clip(round(point[axis]), 0, layout.shape[axis] - 1)) for axis in layout.frame_axes)


def find_view(layer: Layer | None) -> View | None:
    return getattr(unwrapped(layer), _OWNER, None)


def is_result(layer: Layer) -> bool:
    """Whether a view computes this layer, so that it is no input for another."""
    view = find_view(layer)
    return view is not None and layer is not view.image_layer


def views_in(viewer: "ViewerModel") -> list[View]:
    """From the lowest layer up."""
    return [view for view in dict.fromkeys(map(find_view, viewer.layers)) if view is not None]


def view_of(layer: Layer) -> View:
    """The view that a layer belongs to, or that was last made from it."""
    view = find_view(layer)
    if view is None:
        raise ValueError(f"The layer {getattr(layer, 'name', layer)!r} is not part of a live hierarchy.")
    return view
