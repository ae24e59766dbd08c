"""Fields of the set-up: the settings of a detector, existing labels, and the voxel size."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import MISSING, Field, fields, replace
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints
from weakref import WeakSet

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, LineEdit, Widget
from napari.layers import Labels, Layer
from napari.utils.notifications import show_warning

from ...core.arrays import as_spacing
from ...detectors.guess import guess_splitter
from ...editing.document import Document
from ...editing.source import Source
from ...hierarchy.votes import MAJORITY
from ...image.axes import SPACE, Axes
from ...image.geometry import LENGTHS, world_matrix
from ...metrics.looks import is_speckled, middle_plane
from ..layers.geometry import geometry_of, keeping_in_view, looks_like_labels, transform_events
from ..layers.images import TYPED_KEY, image_levels, label_axes
from ..layers.live import set_visible
from ..layers.owner import Connections, is_result, may_hold_labels
from ..layers.sources import layer_geometry
from . import controls as ui

AUTOMATIC = "Automatic"
LARGEST = 10**6


class DetectorOptions:
    """`values` holds what was set or loaded, exactly, also for settings that have no control.

    Switches and channels go in `main`, which is in view, and the others in `more`.
    """

    def __init__(self, edited: Callable[[str], None] = lambda name: None) -> None:
        self._edited, self.values, self.controls = edited, dict[str, Any](), dict[str, Widget]()
        self.main, self.more = ui.Column(), ui.Column()
        self._shown: object = None

    def show(self, detector: Any, values: dict[str, Any], channels: list[str], is_colour: bool) -> None:
        """`detector` is a class, or None."""
        self.values = dict(values)
        if self._shown == (detector, tuple(channels), is_colour, self.values):
            return
        self._shown, self.controls = (detector, tuple(channels), is_colour, dict(values)), {}
        main, more = dict[str, Widget](), dict[str, Widget]()
        for setting in fields(detector) if detector else ():
            is_channel = setting.metadata.get("channel")
            if setting.metadata.get("internal") or not setting.repr or (is_channel and len(channels) < 2):
                continue
            value = values.get(setting.name, None if setting.default is MISSING else setting.default)
            title = setting.metadata.get("label", setting.name.replace("_", " ").capitalize())
            control = _control(setting, title, get_type_hints(detector)[setting.name], value, channels)
            control.changed.connect(partial(self._changed, setting.name))
            self.controls[setting.name] = control
            is_main = isinstance(control, CheckBox) or (is_channel and not is_colour)
            (main if is_main else more)[title] = control
        for column, controls in ((self.main, main), (self.more, more)):
            column.refill([ui.form(controls)] if controls else [])

    def _changed(self, name: str, value: Any) -> None:
        control, self._shown = self.controls[name], None
        if isinstance(control, LineEdit):
            value = _parsed(value)
        elif hasattr(control.native, "specialValueText") and control.native.text() == AUTOMATIC:
            value = None
        self.values = {key: each for key, each in self.values.items() if key != name}
        if value is not None:
            self.values[name] = value
        self._edited(name)


def _control(setting: Field[Any], title: str, hint: Any, value: Any, channels: Sequence[str]) -> Widget:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kind, optional, about = kinds[0], NoneType in kinds, setting.metadata
    tip = about.get("help", "")
    if about.get("channel"):
        choices = [("None", None), *((name, index) for index, name in enumerate(channels))]
        return _choice(choices, channels.index(value) if value in channels else value, tip)
    if kind is bool and not optional:
        return ui.check(title, tip, value=bool(value))
    if kind is bool or get_origin(kind) is Literal:
        named = [(str(one), one) for one in get_args(kind)] or [("Yes", True), ("No", False)]
        return _choice([(AUTOMATIC, None), *named] if optional else named, value, tip)
    if kind in (int, float):
        least = about.get("min", 0 if optional or (value or 0) >= 0 else -LARGEST)
        limits = {"min": min(least, value or least), "max": max(about.get("max", LARGEST), value or 0)}
        control = ui.number(tip, zero=AUTOMATIC if optional else "", step=kind(1), **limits)
        control.value, control.step = kind(least if value is None else value), None  # steps suit the value
        return control
    control = ui.line(tip, AUTOMATIC)
    control.value = "" if value is None else value if kind is str else json.dumps(value, default=str)
    return control


def _choice(choices: list[tuple[str, Any]], value: Any, tooltip: str) -> ComboBox:
    """`choices` is a function, since magicgui asks for them again whenever the control gets a new parent."""
    ui.refill(control := ui.choice(lambda _: choices, tooltip), value)
    return control


def _parsed(text: str) -> Any:
    """Numbers and lists as JSON, with round brackets too. Anything else stays text."""
    try:
        return json.loads(text.replace("(", "[").replace(")", "]"))
    except ValueError:
        return text.strip() or None


class LabelsInput(ui.Column):
    def __init__(self, viewer: Any) -> None:
        self._hidden: WeakSet[Any] = WeakSet()
        tip = "The result to proofread. It starts exactly as it is, ids and background included."
        self.layer = ui.LayerChoice(viewer, may_hold_labels, tip, none="The image itself")
        tip = "Regions split and merge by the image's contours. Otherwise they split at their necks."
        self.along_image = ui.check("Split along the image", tip, value=True)
        tip = "Start from the majority of all visible labels layers, and show where they disagree."
        self.vote = ui.check("Let all vote", tip)
        super().__init__(ui.form({"Labels": self.layer}), ui.row(self.along_image, self.vote))

    def suggest(self, but: Any) -> None:
        """Unless one is chosen already, the topmost layer whose pixels look like labels."""
        if self.layer.value is None:
            layers = (layer for layer in reversed(self.layer.choices) if layer not in (None, but))
            self.layer.value = next((layer for layer in layers if looks_like_labels(layer)), None)

    def layers(self, but: Any) -> list[Any]:
        """The chosen one first, since its ids are kept."""
        first = self.layer.value
        shown = [layer for layer in self.layer.choices if layer and (layer.visible or layer in self._hidden)]
        voters = [layer for layer in shown if isinstance(layer, Labels) and layer not in (first, but)]
        return [] if first is None else [first, *voters] if self.vote.value else [first]

    def put_away(self, layers: list[Any]) -> None:
        """Their colours would blend with the result's."""
        self._hidden.update(layers)
        set_visible(layers, False)


def starts_from_labels(document: Document) -> bool:
    """A saved file keeps their ids, though not the arrays."""
    has_ids = any(tree.ids is not None and tree.nuclei.empty for tree in document.trees.at_hand)
    return bool(document.source.labels) or has_ids


def for_labels(source: Source, along_image: bool) -> Source:
    """At the level where they are as given, whatever that of earlier work on the image was."""
    settings = replace(source.settings, threshold=MAJORITY, regions=None, best=None)
    first = (0,) * len(source.axes.frame_axes)
    if along_image:
        found = guess_splitter(source.image, source.axes, settings.channel)
        settings = replace(settings, detector=found.detector, options=found.options)
    elif not source.labels and is_speckled(middle_plane(source.axes.channels(source.image, first))):
        raise ValueError("This image holds intensities, not labels. Choose the layer with the labels.")
    return replace(source, settings=settings)


PIXEL = "pixel"


class VoxelSize(ui.Column):
    """What is typed becomes the scale and the units of the layer, and of the layers that lie on it."""

    def __init__(self, viewer: Any) -> None:
        self._viewer, self._letters, self._shown = viewer, "", ""
        self._layer: Layer | None = None
        self.sizes, self.unit = LineEdit(), ComboBox(choices=[PIXEL, *LENGTHS])
        super().__init__(ui.row(self.sizes, self.unit))
        self.unit.native.setFixedWidth(76)  # which leaves room for three sizes
        self.sizes.native.editingFinished.connect(self._typed)
        self.unit.changed.connect(self.apply)
        self._links = Connections()
        ui.when_destroyed(self, self._links.clear)

    def show_layer(self, layer: Layer | None, letters: str | None) -> None:
        self._layer, self._letters = layer if letters else None, letters or ""
        self._links.clear()
        self._links.on(self._show, *(transform_events(layer) if layer else ()))
        self._show()

    @property
    def _space(self) -> str:
        return "".join(letter for letter in self._letters if letter in SPACE)

    def _show(self, _: Any = None) -> None:
        geometry = None
        with suppress(ValueError):  # Segment will say what is wrong with the axes
            geometry = None if self._layer is None else layer_geometry(self._layer, self._letters)
        self.visible = geometry is not None
        if geometry is not None:
            sizes = geometry.spacing(self._letters) or (1.0,) * len(self._space)
            self.sizes.tooltip = f"Along {' × '.join(self._space)}. Tables and exports are in this unit."
            self._shown = self.sizes.value = " × ".join(f"{size:.6g}" for size in sizes)
            ui.put(self.unit, geometry.unit if geometry.unit in LENGTHS else PIXEL)
            self.sizes.native.setCursorPosition(0)

    def _typed(self) -> None:
        if self.sizes.value != self._shown:
            self.apply()

    def apply(self) -> None:
        if self._layer is None:
            return
        try:
            sizes = parsed_sizes(self.sizes.value, len(self._space))
        except ValueError:
            show_warning(f"The voxel size is a positive number, or one for each of {', '.join(self._space)}.")
        else:
            wanted, unit = dict(zip(self._space, sizes, strict=True)), self.unit.value
            with keeping_in_view(self._viewer, self._layer):
                for layer, letters in self._lying_together(self._layer):
                    _calibrate(layer, letters, wanted, unit)
        self._show()

    def _lying_together(self, image: Layer) -> list[tuple[Layer, str]]:
        """The image and the layers with its transforms, and their letters. Results follow by themselves."""
        axes = Axes.of(image_levels(image)[0].shape, self._letters)
        labels, places = axes.label_letters, label_axes(image, axes)
        own = "".join(labels[places.index(axis)] if axis in places else "C" for axis in range(image.ndim))
        found = [(image, own)]
        for layer in self._viewer.layers:
            letters = own if layer.ndim == image.ndim else labels[-layer.ndim :]
            if layer is image or is_result(layer) or len(letters) != layer.ndim:
                continue
            mine, its = geometry_of(image, [own.index(letter) for letter in letters]), geometry_of(layer)
            sides = image.level_shapes[0][[own.index(letter) for letter in letters]]
            is_alike = not hasattr(layer, "level_shapes") or (layer.level_shapes[0] == sides).all()
            if is_alike and all(mine[name] == its[name] for name in mine.keys() - {"axis_labels"}):
                found.append((layer, letters))
        return found


def parsed_sizes(text: str, count: int) -> tuple[float, ...]:
    """Numbers apart by ×, x or spaces, with a decimal point or comma; or apart by commas."""
    words = re.split(r"\s*[×x*;]\s*|,?\s+", text.strip())
    if len(words) == 1 and ("." in text or text.count(",") > 1):
        words = text.split(",")
    sizes = [float(word.replace(",", ".")) for word in words]
    return as_spacing(sizes * count if len(sizes) == 1 else sizes, count)


def _calibrate(layer: Layer, letters: str, sizes: dict[str, float], unit: str) -> None:
    now = np.linalg.norm(world_matrix(geometry_of(layer), layer.ndim)[:-1, :-1], axis=0)
    layer.metadata[TYPED_KEY] = True
    layer.units = [unit if letter in sizes else own for letter, own in zip(letters, layer.units, strict=True)]
    wanted = [sizes.get(letter, size) for letter, size in zip(letters, now, strict=True)]
    layer.scale = layer.scale / now * wanted
