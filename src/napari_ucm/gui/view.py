"""A document drawn in a viewer. The widget and the console drive the same object."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from napari.components import ViewerModel
from napari.layers import Labels, Layer
from numpy.typing import ArrayLike
from qtpy.QtCore import QTimer

from ..api.exporting import export
from ..api.hierarchy import Hierarchy, Series, hierarchy_of
from ..core.arrays import Array
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..editing.annotations import Annotations
from ..editing.document import Document
from ..editing.editor import Editor, Face
from ..editing.settings import Settings
from ..hierarchy.best import Best, fingerprint
from ..image.axes import Frame
from ..io.objects.report import Report
from ..io.work.file import save
from .layers.colours import label_colours
from .layers.geometry import place, transform_events, unwrapped
from .layers.live import fit_same_layers
from .layers.maps import MapLayers
from .layers.owner import OWNER, LayerOwner, owner_of
from .layers.results import OPACITY, KeptLayer, Overlay, ResultLayer, kept_options
from .layers.sources import moved_with
from .layers.tracks import TrackLayers
from .private import forget_extent, keep_context_current
from .tools.pointer import Pointer
from .tools.seeds import Seeding
from .work.tasks import Runner
from .work.warm_up import warm_editing


class View(LayerOwner):
    """A hierarchy shown in a viewer. Get one from `show` or `view_of`.

    It has every call of an `Editor`, and the layers are up to date when one returns.

    Attributes
    ----------
    regions_layer : Labels
        The one layer that shows the result.
    maps : MapLayers
        `maps.step` chooses what is in view: "contours", "OWT", "UCM" or "regions".
    seeding : Seeding
        `seeding.follow(layer)` takes seeds from a points or labels layer.
    """

    maps: MapLayers
    seeding: Seeding
    _internal: ClassVar = {
        *Editor._internal,
        *vars(LayerOwner).keys() - {"frame", "threshold", "selected"},
        *("add_kept", "can_show", "close_for", "replace_document", "show_document", "snapshot"),
        *("take_kept_edits", "runners", "drawing", "overlay", "pointer", "tracking"),
    }
    _advice: ClassVar = {"regions": "To cut into that many, set `n_regions`.", "merge": "The rule is `rule`."}

    def __init__(self, document: Document, viewer: ViewerModel, image_layer: Layer | None = None) -> None:
        """Makes `layers`, but leaves it to the caller to add them."""
        super().__init__(document, viewer, image_layer)
        self.builder, self._warmer = Runner(), Runner()
        self._kept: dict[Layer, KeptLayer] = {}
        self._frame_shown: Frame | None = None
        self.maps, self.drawing = MapLayers(self), ResultLayer(self)
        self.regions_layer = self.drawing.layer
        self.overlay, self.tracking = Overlay(self), TrackLayers(self)
        self.runners = self.builder, self.tracking.runner  # those whose progress the dock shows
        self.seeding, self.pointer = Seeding(self), Pointer(self)
        self.links.on(self._follow_frame, self.viewer.dims.events.point)
        self.links.on(self._layer_removed, self.viewer.layers.events.removed)
        if image_layer is not None:
            setattr(image_layer, OWNER, self)
            if image_layer.blending == "translucent" and len(document.space_shape) == 3:
                image_layer.blending = "translucent_no_depth"  # or in 3D it hides the regions inside it
            self.links.on(self._follow_image, *transform_events(image_layer))
        self.annotations.watch(self.redraw)
        self._show_tree()
        keep_context_current(self.viewer)

    def __repr__(self) -> str:
        state = "closed" if self.is_closed else f"{self.shown.count:,} regions" if self.shown else "building"
        return f"<View of {self.document.source.name or 'an image'} {self.document.shape}: {state}>"

    @property
    def tree(self) -> Hierarchy:
        """The hierarchy of the frame in view. All frames are in `series`."""
        return hierarchy_of(self.document, self.frame)

    @property
    def series(self) -> Series:
        """The hierarchies of all frames."""
        return Series(self.document)

    @property
    def n_regions(self) -> int:
        """The number of regions in the result. Setting it cuts every frame into that many."""
        return self.result.count

    @n_regions.setter
    def n_regions(self, regions: int) -> None:
        self.set_level(regions=regions, fixed=True)

    def best_cut(self, score: ArrayLike, cover: bool = False) -> Array:
        """Show the nodes that `tree.best_cut` chooses in the frame in view, until the level is set again.

        Edits and filters apply on top, as on any cut, and the choice is saved with the work. The arguments
        and the nodes that it returns are those of `Hierarchy.best_cut`.
        """
        tree, work = self.document.tree(self.frame), self.annotations
        nodes = tree.best_cut(score, cover)
        chosen = (work.best.nodes if work.best else {}) | {fingerprint(tree): tuple(nodes.tolist())}
        self.set_level(best=Best("nodes", nodes=chosen))
        return nodes

    @property
    def settings(self) -> Settings:
        """Those that give this result, but for the marks: for a batch, or the next image of a folder."""
        settings = self.document.settings
        if settings.best is not None and settings.best.rule == "nodes":  # they mean nothing in another image
            return replace(settings, best=None)
        if settings.regions is not None and not self.count_is_fixed and self.is_ready:
            return replace(settings, regions=None, threshold=self.threshold)
        return settings

    @property
    def rule(self) -> str:
        """The merge rule. Setting it reuses the leaves, and goes to that rule's suggested level."""
        return self.document.tree(self.frame).merge

    @rule.setter
    def rule(self, merge: str) -> None:
        remerged = self.document.remerged(merge)
        remerged.tree(self.frame)
        self.replace_document(remerged, threshold=None, regions=None, limit=None)

    @property
    def outlines(self) -> bool:
        """Whether regions are drawn as outlines, and not filled."""
        return bool(self.regions_layer.contour)

    @outlines.setter
    def outlines(self, outlines: bool) -> None:
        self.regions_layer.opacity = 1 if outlines else OPACITY
        self.regions_layer.contour = max(1, round(max(self.document.shape[-2:]) / 1200)) if outlines else 0

    @property
    def seeds_layer(self) -> Labels:
        """The layer to paint seeds on, added when first asked for."""
        return self.seeding.seeds_layer

    def labels(self, progress: Progress = silent) -> Any:
        """The result of every frame, with what was painted on kept layers."""
        self.take_kept_edits()
        return super().labels(progress)

    def count(self, frame: Frame | int | None = None) -> int:
        """The number of labels in the result of a frame."""
        self.take_kept_edits()
        return super().count(frame)

    def snapshot(self) -> Document:
        """The work as it is now, for a worker."""
        self.take_kept_edits()
        return self.document.snapshot()

    def take_kept_edits(self) -> None:
        """A script may write into a kept layer's array, of which napari tells nobody."""
        for kept in self._kept.values():
            kept.take_edits()

    def keep(self) -> Labels:
        """Add the result of all frames as an ordinary layer. What you paint on it enters the result too."""
        return self.add_kept(kept_options(self.snapshot()))

    def add_kept(self, options: dict[str, Any]) -> Labels:
        layer = Labels(**self.layer_options("labels"), **options, opacity=OPACITY, colormap=label_colours())
        self._kept[layer] = KeptLayer(self, layer)
        return self.viewer.add_layer(layer)

    def export(self, path: PathLike, **options: Any) -> Report:
        """Write the result, as `export` does with these options. A .mat file holds the hierarchy in view."""
        return export(path, self.tree if Path(path).suffix.lower() == ".mat" else self.snapshot(), **options)

    def save(self, path: PathLike) -> None:
        """Write all of the work to a `.ucm` file."""
        self.take_kept_edits()
        save(self.document, path)
        self.saved.emit(path)

    def close(self) -> None:
        """Remove the layers. If there is unsaved work, the window offers to save it."""
        if not self.is_closed:
            self._detach()
            self._remove_layers(self.layers)

    def replace_tree(self, tree: Face | Document) -> None:
        """Show another hierarchy of the same pixels, keeping the work."""
        document = Editor(tree).document
        if (old := self.document.shape) != document.shape:
            raise ValueError(f"The work is for shape {old}, but the new hierarchy has {document.shape}.")
        if document.source.image is None:  # made by `build` or `segment`, which know nothing of layers
            settings = document.source.settings
            settings = replace(self.document.source.settings, slices=settings.slices, merge=settings.merge)
            document.source = replace(self.document.source, settings=settings)
        self.replace_document(document)

    def replace_document(self, document: Document, **choices: Any) -> None:
        """Keep the work, with some choices changed, on another tree of the same image at any resolution."""
        self.take_kept_edits()
        old = self.document
        old.annotations.unwatch(self.redraw)
        document.take_work_of(old)
        for name, value in choices.items():
            setattr(document.annotations, name, value)
        self._switch(document, (document.shape, document.frame_axes) != (old.shape, old.frame_axes))

    def close_for(self, document: Document) -> None:
        """Close, and let a document that these layers cannot show go on with the work."""
        self.take_kept_edits()
        document.take_work_of(self.document)
        self.annotations.unwatch(self.redraw)
        self.document.annotations = Annotations()
        self.close()

    def can_show(self, document: Document) -> bool:
        return not self.is_closed and fit_same_layers(self.document, document)

    def show_document(self, document: Document) -> None:
        """Show another image's document, with its own annotations, in these layers."""
        self.seeding.follow(None)
        self.seeding.drop_unfinished_stroke()
        self.count_is_fixed = document.annotations.regions is not None
        self._switch(document, reallocate=True)
        for layer, role in self.roles.items():
            layer.name = self.layer_options(role)["name"]

    def _switch(self, document: Document, reallocate: bool) -> None:
        self.annotations.unwatch(self.redraw)
        self.drawing.forget()
        self.document = document
        document.annotations.watch(self.redraw)
        if reallocate:
            self.storage_changed.emit()
        self._place_layers()
        self._show_tree()
        self.marks_changed.emit()

    def _show_tree(self, *_: object) -> None:
        frame, document = self.frame, self.document
        if frame != self._frame_shown:
            self.drawing.forget()
            self._frame_shown, self.selected = frame, None
        if not self.is_ready:
            self.builder.start(lambda progress: document.tree(frame, progress), self._show_tree)
            return
        tree = document.tree(frame)
        self.maps.update(tree)
        self.drawing.update()
        self.seeding.follow_marks(True)
        self._warmer.start(lambda _: warm_editing(tree), lambda _: None)
        self.tree_changed.emit()
        self.level_changed.emit()

    def _follow_frame(self) -> None:
        if self.frame != self._frame_shown:
            self._show_tree()

    def _follow_image(self, _: Any = None) -> None:
        """A voxel size that is set after segmenting counts too."""
        if self.image_layer is not None:
            self.document.source = moved_with(self.document.source, self.image_layer)
            self._place_layers()
            if self.is_ready:
                self.drawing.update()

    def _layer_removed(self, event: Any) -> None:
        if event.value is self.image_layer:
            self.image_layer = None
        elif event.value is self.regions_layer:
            # napari may be part way through removing several layers, so the others must stay for now.
            self._detach()
            QTimer.singleShot(0, partial(self._remove_layers, self.roles))
        elif (kept := self._kept.pop(event.value, None)) is not None:
            kept.close()

    def _detach(self) -> None:
        self.is_closed = True
        self.annotations.unwatch(self.redraw)
        self.links.clear()
        self.drawing.forget()
        for runner in self.runners:
            runner.cancel()
        self.pointer.close()
        self.seeding.follow(None)
        while self._kept:
            self._kept.popitem()[1].close()
        for layer in (self.image_layer, *self.layers):
            if owner_of(layer) is self:
                delattr(layer, OWNER)
        self.closed.emit()

    def _place_layers(self) -> None:
        for layer in self.roles:
            place(layer, self.geometry)
            forget_extent(layer)

    def _remove_layers(self, going: Iterable[Layer]) -> None:
        if shown := [layer for layer in going if layer in self.viewer.layers]:
            with self.viewer.layers.batched_update():  # or napari collects garbage after each
                for layer in shown:
                    self.viewer.layers.remove(layer)


def find_view(layer: Layer | None) -> View | None:
    return owner_of(layer)


def views_in(viewer: ViewerModel) -> list[View]:
    """From the lowest layer up."""
    return [view for view in dict.fromkeys(map(find_view, viewer.layers)) if view is not None]


def view_of(layer: Layer) -> View:
    """The `View` that a result's layer belongs to, or that was last made from an image layer."""
    if not isinstance(unwrapped(layer), Layer):
        raise TypeError(f"view_of takes a layer, such as viewer.layers[-1], not {type(layer).__name__}.")
    if (view := find_view(layer)) is None:
        raise ValueError(f"The layer {layer.name!r} is not part of a live hierarchy. Segment it first.")
    return view
