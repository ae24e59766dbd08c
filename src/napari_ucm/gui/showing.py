"""Putting work in a viewer: new work, a rebuilt tree, another image's, or what a crash has left."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils.notifications import show_info
from qtpy.QtWidgets import QWidget

from ..api.pipeline import open_work, segment_source
from ..core.progress import Progress
from ..editing.document import Document
from ..editing.settings import FILTERS, LEVEL
from ..editing.source import Source
from ..image.axes import Frame
from .layers.geometry import geometry_of, place
from .layers.images import layers_of_source
from .layers.live import set_visible
from .layers.maps import prepare_maps
from .layers.owner import is_result
from .layers.sources import READ_WHOLE
from .private import window_of
from .view import View
from .work.autosave import UNREAD, AutosaveFile, AutosaveInfo, autosave_folder, fingerprint, left_behind
from .work.tasks import Delay, Runner, report_error, reported
from .work.warm_up import warm_display
from .work.work_file import Autosave, file_of, guard, offer, question_on

_KIND = attrgetter("rgb", "ndim", "multiscale", "dtype")  # what an image layer cannot change


def prepared(source: Source, frame: Frame | None, progress: Progress) -> Document:
    """For a worker: segment, with one frame ready to be shown."""
    axes, is_lazy = source.axes, not isinstance(source.image, np.ndarray)
    if is_lazy and math.prod(axes.shape) <= READ_WHOLE and not axes.frame_axes:
        progress("Reading", 0)
        source = replace(source, image=np.asarray(source.image))
    frame = frame or (0,) * len(axes.frame_axes)
    return made_ready(segment_source(source, None, progress, frame), frame, progress)


def made_ready(document: Document, frame: Frame, progress: Progress) -> Document:
    """For a worker: build and compile all that showing this frame needs."""
    document.tree(frame, progress)
    document.result(frame)
    prepare_maps(document, frame)
    warm_display()
    return document


def _image_layers(document: Document) -> list[Image]:
    return [] if document.source.image is None else layers_of_source(document.source)


def open_view(document: Document, viewer: ViewerModel, image_layer: Layer | None = None) -> View:
    """A view whose unsaved work is looked after. Its `layers` are still to be added.

    Without an image layer to lie on, they start with the channels of the document's image, if it has one.
    """
    images = _image_layers(document) if image_layer is None else []
    view = View(document, viewer, next(iter(images), image_layer))
    view.layers[:0] = images
    guard(view)
    return view


def adding_layers(view: View) -> Iterator[None]:
    """napari takes a while over each layer, so the window gets a turn before each. It is all or none."""
    is_whole = False
    try:
        for layer in view.layers:
            yield
            if view.is_closed or view.image_layer is None:
                return
            view.viewer.add_layer(layer)
        is_whole = True
    finally:
        if not is_whole:
            view.close()


def add_view(view: View) -> View:
    for layer in view.layers:
        view.viewer.add_layer(layer)
    return view


def reuse_view(view: View, document: Document) -> bool:
    """Show another image's work in the same layers, if they suit it. napari is slow to add and remove any."""
    shown = [layer for layer in view.layers if not is_result(layer)] or [view.image_layer]
    if any(layer not in view.viewer.layers or layer.source.path for layer in shown):  # it keeps its file
        return False
    old = view.document
    if old.annotations.unsaved or document.frame_axes != old.frame_axes or not view.can_show(document):
        return False
    images, has_same_channels = _image_layers(document), document.source.channels == old.source.channels
    if list(map(_KIND, images)) != list(map(_KIND, shown)):
        return False
    view.image_layer = None  # or the old work would follow the layer to its new place
    for layer, image in zip(shown, images, strict=True):
        layer.name, layer.metadata = image.name, image.metadata
        layer.colormap = layer.colormap if has_same_channels else image.colormap
        place(layer, geometry_of(image))
    set_visible(shown[:1], True)
    with ExitStack() as quiet:  # napari works out the extent of all layers whenever one has new data
        for layer in filter(is_result, view.layers):
            quiet.enter_context(layer.events.data.blocker())
        view.show_document(document)
    view.image_layer = shown[0]
    for layer, image in zip(shown, images, strict=True):
        layer.data = image.data
        layer.contrast_limits_range = image.contrast_limits_range
        layer.contrast_limits = image.contrast_limits
    file_of(view).forget()
    return True


def bring_into_view(view: View) -> None:
    """Hidden layers may reach much farther than these, on the canvas and along the sliders."""
    dims, (low, high) = view.viewer.dims, view.regions_layer.extent.world
    for axis in range(-len(low), 0):
        if not low[axis] <= dims.point[axis] <= high[axis]:
            dims.set_point(axis, (low[axis] + high[axis]) / 2)
    own = [layer for layer in (view.image_layer, view.regions_layer) if layer is not None]
    # napari is slow with a choice of layers, and fails if they all have fewer axes than the viewer.
    has_others = any(layer not in (*own, *view.layers) for layer in view.viewer.layers)
    view.viewer.reset_view(layers=own if has_others and max(each.ndim for each in own) == dims.ndim else None)


def is_same_work(document: Document, source: Source) -> bool:
    """Nuclei and walls, or a crop and the whole, are separate pieces of work. Two resolutions are one."""
    old, new = document.source.settings, source.settings
    if (old.channel, old.options.get("target")) != (new.channel, new.options.get("target")):
        return False
    if document.source.corner is not None or source.corner is not None:
        return (document.source.corner, document.shape) == (source.corner, source.axes.label_shape)
    shape = source.axes.label_shape
    return document.shape == shape or (len(document.shape) == len(shape) and old.axes == new.axes)


def show_rebuilt(view: View, document: Document) -> None:
    """The level stays if heights mean the same. A level or filters among the new settings go before it."""
    old, new = view.document.source.settings, document.source.settings
    meanings = [(one.detector, one.merge, one.options.get("invert")) for one in (old, new)]
    choices: dict[str, Any] = {}
    if meanings[0] != meanings[1] or any(getattr(new, name) is not None for name in LEVEL):
        choices = {name: getattr(new, name) for name in LEVEL} | {"limit": None}
        view.count_is_fixed = new.regions is not None
    choices |= {name: value for name in FILTERS if (value := getattr(new, name))}
    view.replace_document(document, **choices)
    set_visible([view.regions_layer], True)


AGAIN = "Segment or show the same image again to get it back."


def offer_recovery(viewer: Any) -> None:
    """Ask about each piece of work in turn, until the user says Later."""
    if (window := window_of(viewer)) is None:
        return

    def look() -> None:
        found = [file for file in left_behind(autosave_folder()) if question_on(window, file) is None]
        _offer(viewer, window, sorted(found, key=lambda file: not _can_open(file.info)))

    timer = Delay(look, 0)  # once the window is on screen
    timer.setParent(window)  # and never if it has gone
    timer.start()


def _can_open(info: AutosaveInfo) -> bool:
    return info.can_rebuild or _has_work_file(info)


def _has_work_file(info: AutosaveInfo) -> bool:
    return info.work_file is not None and Path(info.work_file).is_file()


def _offer(viewer: Any, window: QWidget, found: list[AutosaveFile]) -> None:
    def restore() -> None:
        _restore(viewer, window, found[0], info)
        go_on()

    if found:
        info, go_on = found[0].info, partial(_offer, viewer, window, found[1:])
        text = f"There is unsaved work on {info.name or 'an image'}, from {info.when}."
        if _can_open(info):
            offer(window, found[0], text, restore, go_on)
        else:
            offer(window, found[0], f"{text} {AGAIN}", None, go_on)


def _restore(viewer: Any, window: QWidget, file: AutosaveFile, info: AutosaveInfo) -> None:
    def show(opened: tuple[Document, bool]) -> None:
        if not is_open():
            file.release()
            return
        view = add_view(open_view(opened[0], viewer))
        if opened[1]:
            file_of(view).mark_saved(info.work_file or "")
        file_of(view).path = info.work_file
        next(one for one in window.findChildren(Autosave) if one.view is view).restore(file)
        marked = min((frame for frame, _ in view.annotations.marks), default=view.frame)
        for axis, at in zip(view.document.frame_axes, marked, strict=True):
            world = view.regions_layer.data_to_world([at] * len(view.document.shape))
            viewer.dims.set_point(axis - len(world), world[axis])

    def is_open() -> bool:
        with suppress(RuntimeError):  # Qt has deleted the window
            return bool(window.isVisible())
        return False

    def failed(error: Exception) -> None:
        file.release()
        report_error(error)

    show_info(f"Opening {info.name}…")
    Runner().start(lambda progress: _opened(file, info, progress), reported(show), failed)


def _opened(file: AutosaveFile, info: AutosaveInfo, progress: Progress) -> tuple[Document, bool]:
    """A document of the pixels that the marks were made on, and whether it is that of the saved work."""

    def fits(document: Document) -> bool:
        return file.sample == UNREAD.sample or file.is_for(fingerprint(document))

    if info.can_rebuild and (earlier := open_work(file.path)).source.image is not None and fits(earlier):
        marked = min((frame for frame, _ in earlier.annotations.marks), default=None)
        return prepared(earlier.source, marked, progress), False
    if _has_work_file(info) and fits(saved := open_work(info.work_file or "")):
        return saved, True
    raise ValueError(f"The image of the work on {info.name} has moved or changed. {AGAIN}")
