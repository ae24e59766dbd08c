"""The first step: which layer, what it shows, and one button."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, FloatSpinBox, LineEdit, SpinBox
from napari.layers import Image, Labels

from ...detectors.registry import DETECTORS, default_detector
from ...editing.settings import Settings
from ...image.axes import CHANNELS, SPACE, Axes
from ..layers.image_layers import AXES_KEY, FILE_SCALE_KEY
from ..layers.layer_data import finest, levels_of
from ..layers.layer_input import (
    LayerInput,
    as_photographed,
    assumed_axes,
    default_level,
    named_axes,
    with_channels_first,
)
from ..view import is_result
from .controls import LayerChoice, button, column, folded, form, narrow, note, quietly, row

MICROSCOPY = {"bright-walls": "Bright walls", "dark-walls": "Dark walls", "objects": "Nuclei, objects"}


class InputPanel(Container):
    def __init__(self, viewer: Any, run: Callable[[], None]) -> None:
        self._viewer, self._learned = viewer, list[str]()
        self._named_axes: str | None = None
        self._suggested_axes: str | None = None
        self.image = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Image) and not is_result(layer),
            follows_data=True,
            label="Image",
            tooltip="The layer to segment.",
        )
        self.detector = narrow(ComboBox(choices=self._detector_choices, label="Shows"))
        self.invert = CheckBox(
            text="Dark on boundaries", tooltip="Invert the map, so that it is high on boundaries."
        )
        self.orient = CheckBox(
            text="Orient (OWT)",
            value=True,
            tooltip="Weigh each boundary only by the ridges that run along it.",
        )
        self.axes = LineEdit(
            label="Axes", tooltip="A letter for each axis: Z, Y, X space; T time; C channels; S for RGB."
        )
        self.slices = CheckBox(text="Slice by slice", tooltip="Give each Z slice a hierarchy of its own.")
        self.level = narrow(
            ComboBox(choices=self._level_choices, label="Pyramid", tooltip="The resolution to segment at.")
        )
        self.channel = narrow(
            ComboBox(
                label="Channel", choices=self._channel_choices, tooltip="Use all channels, or one alone."
            )
        )
        self.mask = LayerChoice(
            viewer,
            lambda layer: isinstance(layer, Image | Labels) and not is_result(layer),
            optional=True,
            label="Mask",
            tooltip="Segment only where this layer is not 0.",
        )
        self.scale = FloatSpinBox(label="Scale", max=999, step=0.5)
        self.scale.native.setSpecialValueText("Automatic")
        self.min_size = SpinBox(
            label="Min. size",
            max=10**9,
            tooltip="Smaller regions join a neighbour first. In pixels; 0 is automatic.",
        )
        self.min_depth = FloatSpinBox(
            label="Depth",
            max=10**9,
            step=0.01,
            tooltip="Basins less deep are filled first, to save memory. For a detector, try 0.02 to 0.05.",
        )
        self.min_depth.native.setDecimals(3)
        polarities = [("Automatic", None), ("Bright on dark", True), ("Dark on bright", False)]
        self.bright = narrow(
            ComboBox(
                label="Objects",
                choices=polarities,
                tooltip="Set this if the background was taken for the objects.",
            )
        )
        self.crop = CheckBox(
            text="Try on the visible part only",
            tooltip="Zoom in first. The result is added beside any earlier one.",
        )
        self.assumption = note()
        self.run = button(
            "Segment", "Find the contours and build their hierarchy. Seeds and corrections are kept.", run
        )
        self.run.native.setStyleSheet("QPushButton:enabled { background-color: #0a74d6; color: white; }")
        self._map_options, self._axes_row = (
            row(self.invert, self.orient, label=" "),
            row(self.axes, self.slices, label="Axes"),
        )
        self.shortcuts = {
            name: button(title, DETECTORS[name].summary, partial(self._run_with, name, run))
            for name, title in MICROSCOPY.items()
        }
        self.microscopy = column(note("For microscopy, press what it shows:"), row(*self.shortcuts.values()))
        self.more = folded(
            "Options",
            form(self.mask, self.scale, self.bright, self.min_size, self.min_depth, self.channel),
            self.crop,
        )
        super().__init__(
            widgets=[
                form(self.image, self.detector, self._map_options, self._axes_row, self.level),
                self.assumption,
                self.microscopy,
                self.more,
                self.run,
            ],
            labels=False,
        )
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.image.changed.connect(self._image_changed)
        self.detector.changed.connect(self._choose)
        self.detector.changed.connect(self._detector_changed)
        self.axes.changed.connect(self._show_axes)
        self.slices.changed.connect(self._show_axes)
        self.is_users_choice = False
        self.detector.native.activated.connect(lambda _: self._choose(self.detector.value))  # the same again
        self.take(viewer.layers.selection.active)
        self._image_changed()

    def take(self, layer: Any) -> None:
        if layer is not None and layer in self.image.choices:
            self.image.value = layer

    def settings(self) -> Settings:
        """As the controls stand."""
        options = {
            name: control.value
            for name, control in (
                ("scale", self.scale),
                ("invert", self.invert),
                ("orient", self.orient),
                ("bright", self.bright),
            )
            if self._has(name)
        }
        if not options.get("scale"):
            options.pop("scale", None)
        return Settings(
            self.detector.value,
            options,
            self.axes.value.strip().upper() or None,
            self.channel.value,
            self.slices.value,
            min_size=self.min_size.value or None,
            min_depth=self.min_depth.value,
        )

    def show_settings(self, settings: Settings) -> None:
        if settings.detector and settings.detector not in DETECTORS:
            self.offer_learned(settings.detector)
        if settings.detector not in (None, self.detector.value):
            self._choose(settings.detector)
        self.scale.value, self.invert.value = (
            settings.options.get("scale") or 0,
            bool(settings.options.get("invert")),
        )
        self.bright.value = settings.options.get("bright")
        if settings.options.get("orient") is not None:
            self.orient.value = settings.options["orient"]
        self.slices.value, self.min_size.value = settings.slices, settings.min_size or 0
        self.min_depth.value = settings.min_depth
        if settings.axes and sorted(settings.axes) != sorted(self.axes.value):
            self.axes.value = settings.axes
        self.channel.value = settings.channel if settings.channel in self.channel.choices else None

    def own_geometry(self, settings: Settings) -> dict[str, Any]:
        """The axes and spacing that a batch could not read from the layer's file; None for the others."""
        layer = self.image.value
        if settings.axes is None:
            return {}
        spacing = tuple(
            abs(float(size))
            for size, letter in zip(layer.scale, settings.axes, strict=False)
            if letter in SPACE
        )
        from_file = set(spacing) == {1} or list(layer.scale) == layer.metadata.get(FILE_SCALE_KEY)
        named = settings.axes == self._suggested_axes and (AXES_KEY in layer.metadata or layer.ndim == 2)
        return {"axes": None if named else settings.axes, "spacing": None if from_file else spacing}

    def offer_learned(self, path: str) -> None:
        if path not in self._learned:
            self._learned.append(path)
            self.detector.reset_choices()
        self._choose(path)

    def layer_input(self, settings: Settings) -> tuple[Image, LayerInput]:
        layer = self.image.value
        if layer is None:
            raise ValueError("Open an image first.")
        if settings.axes is None:
            raise ValueError(
                f'Name the axes of this layer of shape {finest(layer).shape}, such as "TZYX" or "ZCYX".'
            )
        rearranged = as_photographed(layer) or with_channels_first(
            layer, Axes.of(finest(layer).shape, settings.axes).letters
        )
        if rearranged is not None:
            layer.visible = False
            self.take(self._viewer.add_layer(rearranged))
            settings = replace(settings, axes=self.axes.value)
            self.show_settings(settings)
            return self.layer_input(settings)
        return layer, LayerInput.of(layer, settings, self.level.value or 0, self.crop.value, self.mask.value)

    def _choose(self, detector: Any) -> None:
        self.is_users_choice, self.detector.value, self.microscopy.visible = True, detector, False

    def _run_with(self, detector: str, run: Callable[[], None]) -> None:
        self._choose(detector)
        run()

    def _detector_choices(self, _: Any) -> list[tuple[str, str]]:
        return [(entry.title, name) for name, entry in DETECTORS.items()] + [
            (f"Learned: {Path(path).stem}", path) for path in self._learned
        ]

    def _level_choices(self, _: Any) -> list[tuple[str, int]]:
        levels = [] if self.image.value is None else levels_of(self.image.value)
        return [
            (f"{index}: {' × '.join(map(str, level.shape))}", index) for index, level in enumerate(levels)
        ]

    def _channel_choices(self, _: Any) -> list[tuple[str, int | None]]:
        shape = () if self.image.value is None else finest(self.image.value).shape
        sizes = [
            size for size, letter in zip(shape, self.axes.value.upper(), strict=False) if letter in CHANNELS
        ]
        return [("All", None), *((str(index), index) for index in range(math.prod(sizes) if sizes else 0))]

    def _has(self, setting: str) -> bool:
        entry = DETECTORS.get(self.detector.value)
        return entry is not None and any(field.name == setting for field in fields(entry.load()))

    def _image_changed(self) -> None:
        layer = self.image.value
        self.run.enabled = layer is not None
        self.level.reset_choices()
        self.level.visible = layer is not None and layer.multiscale
        if layer is not None:
            self.level.value, self.orient.value = default_level(layer), layer.ndim == 2
            self.slices.value &= layer.ndim > 2
            hint = layer.metadata.get("detector")
            if hint in DETECTORS or not self.is_users_choice:
                with quietly(self.detector):
                    self.detector.value = (
                        hint if hint in DETECTORS else default_detector(layer.rgb, layer.ndim)
                    )
        self._named_axes = None if layer is None else named_axes(layer)
        self._suggested_axes = None
        self._detector_changed()

    def _detector_changed(self) -> None:
        entry, layer = DETECTORS.get(self.detector.value), self.image.value
        self.detector.tooltip = entry.summary if entry else "A detector fitted to your labels."
        # The default for a grey image suits anything, but cells and nuclei have far better detectors.
        self.microscopy.visible = (
            layer is not None
            and not layer.rgb
            and not self.is_users_choice
            and self.detector.value == "gradient"
        )
        self._map_options.visible, self.orient.visible = self._has("invert"), self._has("orient")
        self.scale.enabled, self.bright.visible = self._has("scale"), self._has("bright")
        self.scale.tooltip = getattr(entry and entry.load(), "scale_help", "This detector has no scale.")
        suggested = (
            ""
            if layer is None
            else self._named_axes or assumed_axes(layer, self.detector.value == "oriented-map") or ""
        )
        if suggested != self._suggested_axes:
            self._suggested_axes = self.axes.value = suggested
        self._show_axes()

    def _show_axes(self) -> None:
        layer, letters = self.image.value, self.axes.value.upper()
        self._axes_row.visible = layer is not None and layer.ndim > 2
        self.slices.visible = "Z" in letters
        self.channel.reset_choices()
        text = "Open an image, or try File ▸ Open Sample ▸ napari-ucm." if layer is None else ""
        if layer is not None and not self._named_axes and layer.ndim > 2 and letters == self._suggested_axes:
            text = (
                f"The layer names no axes, so it is taken as {letters}. For a movie, write TYX."
                if letters
                else "Name the axes, such as TZYX or ZCYX."
            )
        self.assumption.value, self.assumption.visible = text, bool(text)
