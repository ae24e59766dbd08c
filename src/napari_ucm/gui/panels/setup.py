"""The set-up: which layer, what it shows, and one button."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...detectors.base import Detector
from ...detectors.guess import GUESSES, Guess, guess_detector
from ...detectors.registry import DETECTORS, get_detector
from ...editing.settings import Settings
from ...editing.source import Source
from ...image.axes import Axes
from ..layers.images import assumed_axes, channel_names, image_levels, named_axes, own_channel, path_of
from ..layers.owner import is_users_image, may_hold_labels
from ..layers.sources import default_level, layer_source, usable_layer
from ..tools.tool import CellSize
from ..view import find_view, views_in
from . import controls as ui
from .setup_fields import PIXEL, DetectorOptions, LabelsInput, VoxelSize, for_labels, starts_from_labels

SHOWS = {"contour-map": "Contour map", "cells": "Cells, particles", "photo": "Photo", "labels": "Labels"}


class InputPanel(ui.Column):
    """It starts on what the pixels suggest, until the user chooses. The image changes only when asked to.

    The dock places the `run` button, where it never scrolls away.
    """

    def __init__(self, viewer: Any, run: Callable[[], None]) -> None:
        self._viewer, self._learned = viewer, list[str]()
        self._suggested_axes: str | None = None
        self._guess: Guess | None = None
        self._loaded = Settings()  # what was loaded before there was an image to apply it to
        self.is_users_choice, self._shown = False, ""
        self._make_controls(viewer, run)
        self._axes_row = ui.row(self.axes, self.slices)
        limits = {"Min. size": self.min_size, "Depth": self.min_depth}
        parts = ui.form({"Channel": self.channel, "Mask": self.mask, **limits})
        more = ui.form({"Detector": self.detector}), self.detector_options.more, parts, self.crop
        self.more = ui.Fold("Options", *more)
        top = {"Image": self.image, "Axes": self._axes_row, "Pyramid": self.level}
        top["Voxel size"] = self.voxel_size
        middle = [self.shows.row, self.assumption, self.existing, self.detector_options.main, self.same_mask]
        super().__init__(ui.form(top), *middle, self.cell_size, self.more)
        self.detector.native.showPopup = self._list_detectors
        self.detector.native.activated.connect(lambda _: self._choose(self.detector.value))  # the same again
        self.mask.native.activated.connect(lambda _: setattr(self.same_mask, "value", False))
        self.existing.layer.changed.connect(self._show_state)
        self.take(viewer.layers.selection.active)
        self._image_changed()

    def _make_controls(self, viewer: Any, run: Callable[[], None]) -> None:
        self.image = ui.LayerChoice(viewer, is_users_image, "The layer to segment.", self._image_changed)
        self.image.follow_data()
        tips = {name: (text, DETECTORS[name].summary) for name, text in SHOWS.items()}
        self.shows = ui.Toggles(tips, self._choose)
        self.detector = ui.choice(self._detector_choices, action=self._choose)
        self.detector_options = DetectorOptions(self._options_edited)
        self.existing, self.voxel_size, self.assumption = LabelsInput(viewer), VoxelSize(viewer), ui.Note()
        self.axes = ui.line("Z, Y, X: space. T: time. C: channels. S: RGB.", action=self._layout_changed)
        self.slices = ui.check("Slice by slice", "Give each Z slice its own hierarchy.", self._layout_changed)
        self.level = ui.choice(self._level_choices, "The resolution to segment at.")
        self.channel = ui.choice(self._channel_choices, "Use all, or one alone.", self._layout_changed)
        tip = "Segment only where this layer is not 0."
        self.mask = ui.LayerChoice(viewer, may_hold_labels, tip, self._show_state, none="None")
        self.same_mask = ui.check("Keep this work's mask", "This work was made inside a mask.", value=True)
        self.min_size = ui.number("No region has fewer pixels. 0 leaves it to the detector.")
        tip = "Basins less deep are filled first, to save memory. For a detector, try 0.02 to 0.05."
        self.min_depth = ui.number(tip, step=0.01)
        self.min_depth.native.setDecimals(4)
        self.crop = ui.check("Try on the visible part only", "Zoom in first. Earlier results stay.")
        tip = "If cells come out in pieces or clumps: drag across a typical one, to segment at its size."
        self.cell_size = ui.button("", tip, lambda: self._ask_for_size(run))
        self.run = ui.button("Segment", "Find the contours and their hierarchy. Your marks are kept.", run)
        self.run.native.setStyleSheet(f"QPushButton:enabled {{ {ui.BLUE} }}")

    @property
    def summary(self) -> str:
        """Such as "w00.tif · Cells, particles · 0.65 µm"."""
        size, layer = self.voxel_size, self.image.value
        name = layer and (path.name if (path := path_of(layer)) else layer.name)
        words = [] if layer is None else [name, SHOWS.get(self.detector.value, self.detector.current_choice)]
        if layer is not None and self.channel.value is not None:
            words.insert(1, self.channel.current_choice)
        if layer is not None and size.unit.value != PIXEL:
            words.append(f"{' × '.join(dict.fromkeys(size.sizes.value.split(' × ')))} {size.unit.value}")
        return " · ".join(words)

    def take(self, layer: Any) -> None:
        if layer is not None and layer in self.image.choices:
            self.image.value = layer

    def settings(self) -> Settings:
        """As the controls stand."""
        return replace(
            self._loaded,
            detector=self.detector.value,
            options=self.detector_options.values,
            axes=self._letters or None,
            channel=self.channel.value if self.image.value is not None else self._loaded.channel,
            slices=self.slices.value,
            min_size=self.min_size.value or None,
            min_depth=self.min_depth.value,
        )

    def show_settings(self, settings: Settings) -> None:
        self._loaded = settings if self.image.value is None else Settings()
        self.slices.value, self.min_size.value = settings.slices, settings.min_size or 0
        self.min_depth.value = settings.min_depth
        if settings.axes and sorted(settings.axes) != sorted(self._letters):
            self.axes.value = settings.axes
        self.channel.value = settings.channel if settings.channel in self.channel.choices else None
        work = self._work()
        is_own = work is not None and work.source.settings is settings
        if is_own and starts_from_labels(work):
            self._show_detector("labels", {})
        elif settings.detector or settings.options:
            self.is_users_choice |= not is_own
            self._show_detector(settings.detector or self.detector.value, settings.options)

    def offer_learned(self, path: str) -> None:
        """A learned detector keeps the channel of the nuclei."""
        self.is_users_choice, values = True, self.detector_options.values
        self._show_detector(path, {name: values[name] for name in values.keys() & {"nuclei", "max_distance"}})

    def _ask_for_size(self, run: Callable[[], None]) -> None:
        def use(diameter: float) -> None:
            self._show_detector(self._shown, self.detector_options.values | {"scale": round(diameter, 1)})
            self.is_users_choice = True
            run()

        views = [view for view in views_in(self._viewer) if view.image_layer is self.image.value]
        if not views:
            raise ValueError("Segment the image first, or type the cells' Scale under Options.")
        views[-1].pointer.tool = "size"
        cast(CellSize, views[-1].pointer.active).measured.connect(use)

    def source(self, settings: Settings) -> tuple[Any, Source]:
        """The layer that the result will lie on, and what the pipeline needs from the layers."""
        layer, mask, self._loaded = self.image.value, self.mask.value, Settings()
        labels = self.existing.layers(but=mask) if settings.detector == "labels" else []
        if labels and (layer in (None, labels[0]) or not self.existing.along_image.value):
            axes = self._letters if layer is labels[0] else named_axes(labels[0]) or assumed_axes(labels[0])
            layer, settings = labels[0], replace(settings, axes=axes, channel=None)
        if layer is None:
            raise ValueError("Open an image first.")
        if settings.axes is None:
            shape = image_levels(layer)[0].shape
            raise ValueError(f'Name the axes of this layer of shape {shape}, such as "TZYX" or "ZCYX".')
        usable = usable_layer(self._viewer, layer, settings.axes) if layer is self.image.value else layer
        if usable is not layer:
            self.take(usable)
            settings = replace(settings, axes=self._letters)
            self.show_settings(settings)
            return self.source(settings)
        level = self.level.value or 0 if layer is self.image.value else 0
        source = layer_source(layer, settings, level, self.crop.value, mask, labels)
        if settings.detector == "labels":
            source = for_labels(source, along_image=bool(labels) and layer is not labels[0])
            self.existing.put_away(labels)
        return layer, self._with_earlier_mask(source)

    @property
    def _letters(self) -> str:
        return self.axes.value.strip().upper()

    def _work(self) -> Any:
        """The document that was last made from the chosen image."""
        view = find_view(self.image.value)
        return None if view is None else view.document

    @property
    def _has_earlier_mask(self) -> bool:
        work = self._work()
        return self.mask.value is None and work is not None and work.source.mask is not None

    def _with_earlier_mask(self, source: Source) -> Source:
        if not (self._has_earlier_mask and self.same_mask.value):
            return source
        work = self._work()
        if (work.shape, work.source.corner) != (source.axes.label_shape, source.corner):
            raise ValueError("This work's mask is for another resolution or crop. Choose one, or untick it.")
        return replace(source, mask=work.source.mask)

    def _choose(self, detector: str) -> None:
        self.is_users_choice = True
        guessed = self._guess.options if self._guess and self._guess.detector == detector else {}
        self._show_detector(detector, self.detector_options.values if detector == self._shown else guessed)

    def _options_edited(self, name: str) -> None:
        self.is_users_choice = True
        if name == "nuclei" and self.channel.value == self.detector_options.values.get(name):
            self.channel.value = None  # the stain of the nuclei alone would show no cytoplasm
        self._show_state()

    def _show_detector(self, detector: str, options: dict[str, Any]) -> None:
        self._shown = detector
        if detector not in (*DETECTORS, *self._learned):
            self._learned.append(detector)
        ui.refill(self.detector, detector)
        if detector == "labels" and self._guess != GUESSES["labels"]:
            self.existing.suggest(but=self.mask.value)
        self._suggest_axes()
        layer, axes = self.image.value, self._axes()
        is_colour = axes is not None and axes.colour and self._guess != GUESSES["classes"]
        names = [] if axes is None else channel_names(layer, axes.letters)
        self.detector_options.show(_class_of(detector), options, names, is_colour)
        self._show_state()

    def _axes(self) -> Axes | None:
        """None while they do not fit the layer."""
        with suppress(ValueError):
            if self.image.value is not None and self._letters:
                return Axes.of(self._array().shape, self._letters, self.slices.value)
        return None

    def _array(self) -> Any:
        return image_levels(self.image.value)[self.level.value or 0]

    def _list_detectors(self) -> None:
        """The console may have added one."""
        ui.refill(self.detector)
        type(self.detector.native).showPopup(self.detector.native)

    def _detector_choices(self, _: Any) -> list[tuple[str, str]]:
        learned = [(f"Learned: {Path(path).stem}", path) for path in self._learned]
        return [(entry.title, name) for name, entry in DETECTORS.items()] + learned

    def _level_choices(self, _: Any) -> list[tuple[str, int]]:
        levels = [] if self.image.value is None else image_levels(self.image.value)
        return [(f"{at}: {' × '.join(map(str, level.shape))}", at) for at, level in enumerate(levels)]

    def _channel_choices(self, _: Any) -> list[tuple[str, int | None]]:
        names = [] if self._axes() is None else channel_names(self.image.value, self._letters)
        return [("All", None), *((name, index) for index, name in enumerate(names))]

    def _suggest_axes(self) -> None:
        layer, has_channels = self.image.value, self.detector.value in ("oriented-map", "affinities")
        suggested = "" if layer is None else named_axes(layer) or assumed_axes(layer, has_channels) or ""
        if suggested != self._suggested_axes:
            self._suggested_axes = suggested
            ui.put(self.axes, suggested)
            ui.refill(self.channel)

    def _image_changed(self) -> None:
        layer, self._suggested_axes, self.same_mask.value = self.image.value, None, True
        self.level.reset_choices()
        self._suggest_axes()
        if layer is not None:
            self.level.value = default_level(layer)
            ui.put(self.slices, self.slices.value and layer.ndim > 2)
            wanted = own_channel(layer) if self._loaded.channel is None else self._loaded.channel
            ui.refill(self.channel, wanted, None)
        self._layout_changed(is_new=True)

    def _layout_changed(self, *, is_new: bool = False) -> None:
        layer, axes, self._guess = self.image.value, self._axes(), None
        ui.refill(self.channel)
        self.voxel_size.show_layer(layer, None if axes is None else axes.letters)
        hint, work = None if layer is None else layer.metadata.get("detector"), self._work()
        is_known = is_new and work is not None and work.source.image is layer.data and work.settings.detector
        if axes is not None and hint not in DETECTORS and not is_known:
            with suppress(ValueError, OSError):  # Segment will say what is wrong with the pixels
                self._guess = guess_detector(self._array(), axes, self.channel.value)
        if is_known and not self.is_users_choice and not starts_from_labels(work):
            self._show_detector(work.settings.detector, work.settings.options)
        elif hint in DETECTORS and is_new:
            self._show_detector(hint, {})
        elif self._guess is not None and not self.is_users_choice:
            self._show_detector(self._guess.detector, self._guess.options)
        else:
            self._show_detector(self.detector.value, self.detector_options.values)

    def _show_state(self) -> None:
        layer, detector, guess = self.image.value, self.detector.value, self._guess
        self.shows.show(detector)
        self.detector.tooltip = DETECTORS[detector].summary if detector in DETECTORS else "From your labels."
        self.existing.visible, self.same_mask.visible = detector == "labels", self._has_earlier_mask
        self.run.enabled = bool(layer or (detector == "labels" and self.existing.layer.value))
        self.level.visible = layer is not None and layer.multiscale
        self._axes_row.visible = layer is not None and len(image_levels(layer)[0].shape) - layer.rgb > 2
        self.cell_size.visible = detector in ("cells", "objects") or detector in self._learned
        size = self.detector_options.values.get("scale")
        self.cell_size.text = f"Size: {size} pixels. Set it by a drag…" if size else "Set the size by a drag…"
        self.slices.visible = "Z" in self._letters
        said = ["Open an image, or try File ▸ Open Sample ▸ napari-ucm."] if layer is None else []
        if detector not in SHOWS:
            said.append(f"Detector: {self.detector.current_choice}.")
        elif guess is not None and guess.detector == detector and not self.is_users_choice:
            said.append(f"It looks like {guess.words}.")
        is_classes = guess == GUESSES["classes"] and detector == GUESSES["classes"].detector
        if is_classes and "boundary" not in self.detector_options.values:
            said.append("Which channel is the boundary?")
        if layer and layer.ndim > 2 and self._letters == self._suggested_axes and not named_axes(layer):
            assumed = f"The layer names no axes, so it is taken as {self._letters}. For a movie, write TYX."
            said.append(assumed if self._letters else "Name the axes, such as TZYX or ZCYX.")
        self.assumption.say(" ".join(said))
        self.native.layout().invalidate()  # Qt keeps the old height of a layout that has wrapped text


def _class_of(detector: str) -> type[Detector] | None:
    with suppress(ValueError, OSError):  # Segment will say why it cannot be loaded
        return type(get_detector(detector))
    return None
