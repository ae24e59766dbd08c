"""From an image of any size to contours, tile by tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...core.grid import box_shape
from ...core.threads import parallel_map, thread_count
from ...hierarchy.contours import Contours
from ...image.filters import pixel_sigmas
from ...image.image import Image
from ..base import INTERNAL
from ..microscopy import Microscopy
from ..runner import Tile, tiles
from .exposure import Exposure
from .network import STRIDE, USUAL_SIZE, Maps, Predictor, Target, outputs, plane_maps, volume_maps
from .parting import Style, as_contours, contour_maps
from .sizing import LEAST_STEP, Lattice, Prober, Sizing, search

TILES = {2: (768, 64), 3: (224, 32)}  # the longest side and the halo, as the network sees them
MIRRORED_PIXELS = 400_000  # a small image is seen in several mirror images, up to this many pixels in all
FEWEST_SECTIONS = 2.5  # through a typical cell; a coarser stack is not looked at from the side
BARE_CHANCE = 0.85  # the least chance of a cell, in an image that hardly shows one
TILE_BYTES = {2: 200, 3: 50}  # for each pixel that the network sees at once
PIXEL_BYTES = 36  # for each pixel of the image
LIKELY_STEP = 0.7  # for an estimate before the size is known


class Survey(NamedTuple):
    """What is chosen once for the whole image."""

    exposure: Exposure
    views: int
    bare: bool = False


@dataclass(frozen=True)
class NetworkDetector(Microscopy):
    """What `cells`, its presets and learned detectors share. `scale` is in pixels of the finest axis."""

    scale: float | None = field(
        default=None, metadata={"help": "The diameter of a typical cell, in pixels. Empty: measure it."}
    )
    survey: Survey | None = field(default=None, kw_only=True, metadata=INTERNAL)

    usual_scale: ClassVar[float] = USUAL_SIZE  # the scale at which the network sees the image as it is

    @property
    def network_target(self) -> Target:
        return "cells"

    @property
    def style(self) -> Style:
        return Style(least_chance=BARE_CHANCE) if self.survey and self.survey.bare else Style()

    def sizing(self, image: Image, exposure: Exposure) -> Sizing:
        return search(Prober(image, exposure, self.network_target))

    def exposure_of(self, image: Image) -> Exposure:
        return Exposure.of(image)

    def predictor(self, sections: bool) -> Predictor:
        return partial(outputs, target=self.network_target, sections=sections)

    def drawn(self, maps: Maps, seen: Array) -> Array:
        """Strength, relief and foreground, from the answer to what the network has `seen`."""
        return contour_maps(maps, seen, self.style)

    def measured(self, image: Image) -> Self:
        if self.scale and self.survey:
            return self
        exposure = self.exposure_of(image)
        sizing = Sizing(1) if self.scale or exposure.blank else self.sizing(image, exposure)
        scale = self.scale or min(round(sizing.step * self.usual_scale, 2), 999)
        pixels = math.prod(Lattice.over(image.shape, image.spacing, self._step(scale)).shape)
        views = min(max(MIRRORED_PIXELS // pixels, 1), 4)
        return replace(self, scale=scale, survey=Survey(exposure, views, sizing.bare))

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...] | None:
        steps = pixel_sigmas(self._settled()[0], spacing)
        return tuple(math.ceil((TILES[len(spacing)][1] + 2) * step) + 1 for step in steps)

    def working_bytes(self, shape: tuple[int, ...], channels: int) -> int:
        ndim, pixels = len(shape), math.prod(shape)
        seen = pixels / (self._step(self.scale) if self.scale else LIKELY_STEP) ** ndim
        at_once = TILES[ndim][0] ** ndim * (thread_count() if ndim == 2 else 1)
        # A stack's sections are mostly far apart, and the network sees twice as many.
        return int(TILE_BYTES[ndim] * min(seen * (ndim - 1), at_once) + pixels * (PIXEL_BYTES + 8 * channels))

    def contours(self, image: Image) -> Contours:
        step, survey = self._settled()
        found = np.zeros((3, *image.shape), np.float32)
        if not survey.exposure.blank:
            axis = coarse_axis(image.shape, image.spacing, step)
            if axis is None:
                self._fill(found, image.channels, image.spacing, image.corner)
            else:
                self._fill_sections(found, image, axis)
        return as_contours(found, self.style, pixel_sigmas(step, image.spacing))

    def _fill_sections(self, found: Array, image: Image, axis: int) -> None:
        spacing = np.delete(image.spacing, axis).tolist()
        corner = np.delete(image.corner or [0] * 3, axis).tolist()
        outs, sections = np.moveaxis(found, axis + 1, 0), np.moveaxis(image.channels, axis + 1, 0)
        parallel_map(lambda at: self._fill(outs[at], sections[at], spacing, corner), range(len(outs)))

    def _fill(
        self, found: Array, channels: Array, spacing: Sequence[float], corner: Sequence[int] | None
    ) -> None:
        step, survey = self._settled()
        shape, predict = channels.shape[1:], self.predictor(sections=channels.ndim == 4)
        lattice = Lattice.over(shape, spacing, step, corner)

        def fill(tile: Tile) -> None:
            pixels, sides = lattice.pixels_of(tile.inner, shape), box_shape(tile.outer)
            if 0 in box_shape(pixels):
                return
            seen = lattice.sample(channels, survey.exposure, tile.outer)
            if len(shape) == 3:
                maps = volume_maps(predict, seen, sides)
            else:
                maps = plane_maps(predict, seen, survey.views).cropped(sides)
            found[:, *pixels] = lattice.restore(self.drawn(maps, seen), tile.outer, pixels)

        parts = tiles(lattice.shape, *TILES[len(shape)], STRIDE)
        for batch in [parts] if len(shape) == 2 else [[part] for part in parts]:  # a volume's are large
            parallel_map(fill, batch)

    def _step(self, scale: float) -> float:
        return max(scale / self.usual_scale, LEAST_STEP)

    def _settled(self) -> tuple[float, Survey]:
        if self.scale is None or self.survey is None:
            raise ValueError("Call `adapted` first.")
        return self._step(self.scale), self.survey


def coarse_axis(shape: Sequence[int], spacing: Sequence[float], step: float) -> int | None:
    """The axis of a stack along which sections are too few or far apart to show a cell from the side."""
    if len(shape) == 2:
        return None
    sections = np.multiply(pixel_sigmas(step, spacing), USUAL_SIZE)
    sections = np.where(np.divide(shape, sections) < 0.4, 0, sections)
    return int(np.argmin(sections)) if sections.min() < FEWEST_SECTIONS else None
