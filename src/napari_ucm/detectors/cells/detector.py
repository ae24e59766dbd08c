"""From an image of any size to contours, tile by tile."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...core.grid import Box, Grid, box_shape, grown
from ...core.threads import parallel_map, thread_count
from ...hierarchy.contours import Contours
from ...image.filters import pixel_sigmas
from ...image.image import Image
from ..base import INTERNAL
from ..microscopy import Microscopy
from .exposure import Exposure
from .network import STRIDE, USUAL_SIZE, CellNetwork, Maps, Predictor, Target, plane_maps, volume_maps
from .parting import Style, as_contours, contour_maps, fused
from .sizing import LEAST_STEP, Lattice, Prober, Sizing, search

TILES = {2: (768, 64), 3: (224, 32)}  # the longest side and the halo, as the network sees them
# The pixels that the network may see of a plane: in all, or for each of its own, whichever is more. What the
# main magnification leaves of them goes to a finer one, and then to mirror images.
SPARE_PIXELS, SPARE_SHARE = 650_000, 2.4
FINER, COARSER = 0.55, 2.5  # the other steps, over the main one
SHRINKAGE = {2: 1.3, 3: 2.0}  # to save time, cells may be shown this many times smaller than is best
MOST_SAMPLED = 9  # images
LIKE_SIZE = 0.5  # an image keeps a sample's size unless its own differs by more than this logarithm
LEAST_CONTRAST = 20  # over the noise: an image with less is not stretched, if a sample has far more
FEWEST_SECTIONS = 2.5  # through a typical cell; a coarser stack is not looked at from the side
BARE_CHANCE = 0.85  # the least chance of a cell, in an image that hardly shows one
TILE_BYTES = {2: 200, 3: 50}  # for each pixel that the network sees at once
PIXEL_BYTES = {2: 90, 3: 40}  # for each pixel of the image
LIKELY_STEP = 0.7  # for an estimate before the size is known


class Survey(NamedTuple):
    """What is chosen once for the whole image."""

    exposure: Exposure
    views: int
    bare: bool = False
    other_steps: tuple[float, ...] = ()


@dataclass(frozen=True)
class NetworkDetector(Microscopy):
    """What `cells`, its presets and learned detectors share. `scale` is in pixels of the finest axis."""

    scale: float | None = field(
        default=None, metadata={"help": "The diameter of a typical cell, in pixels. Empty: measure it."}
    )
    usual_step: float | None = field(default=None, kw_only=True, metadata=INTERNAL)  # of like images
    usual_contrast: float = field(default=0, kw_only=True, metadata=INTERNAL)
    survey: Survey | None = field(default=None, kw_only=True, metadata=INTERNAL)

    usual_scale: ClassVar[float] = USUAL_SIZE  # the scale at which the network sees the image as it is

    @property
    def network_target(self) -> Target:
        return "cells"

    @property
    def style(self) -> Style:
        return Style(least_chance=BARE_CHANCE) if self.survey and self.survey.bare else Style()

    @property
    def fuses(self) -> bool:
        """Whether a plane is also seen at other magnifications, unless `scale` is given."""
        return self.style.background

    def network(self, sections: bool = False) -> CellNetwork:
        return CellNetwork(self.network_target, sections)

    def sizing(self, image: Image, exposure: Exposure) -> Sizing:
        return search(Prober(image, exposure, self.network()), self.usual_step)

    def exposure_of(self, image: Image) -> Exposure:
        return Exposure.of(image)

    def predictor(self, sections: bool) -> Predictor:
        return self.network(sections)

    def drawn(self, maps: Maps, seen: Array) -> Array:
        """The `contour_maps`, from the answer to what the network has `seen`."""
        return contour_maps(maps, seen, self.style)

    def settled(self, sample: Iterable[Image]) -> Self:
        if self.scale or self.usual_step:
            return self
        seen = []
        for image in map(self._cleaned, islice(sample, MOST_SAMPLED)):
            if (
                not (exposure := self.exposure_of(image)).blank
                and not (found := self.sizing(image, exposure)).bare
            ):
                seen.append((found.step, exposure.contrast))
        if not seen:
            return self
        # Rounded, so that one more image seldom changes them.
        step, contrast = np.log2(np.quantile(seen, 0.5, axis=0, method="lower"))
        return replace(
            self,
            usual_step=round(2 ** (round(3 * step) / 3), 3),
            usual_contrast=min(2.0 ** round(contrast), 3 * LEAST_CONTRAST),
        )

    def measured(self, image: Image) -> Self:
        if self.scale and self.survey:
            return self
        exposure = self.exposure_of(image).at_least(self.usual_contrast / 3)
        pixels = math.prod(Lattice.over(image.shape, image.spacing, 1).shape)
        spare, others = max(SPARE_PIXELS, SPARE_SHARE * pixels), []
        if self.scale or exposure.blank:
            scale, bare = self.scale or self.usual_scale, False
        else:
            step, bare, rival = self.sizing(image, exposure)
            if self.usual_step and (bare or abs(math.log(step / self.usual_step)) < LIKE_SIZE):
                step = self.usual_step
            affordable = math.sqrt(pixels / spare) if image.ndim == 2 else 1
            step = max(min(affordable, SHRINKAGE[image.ndim] * step), step, LEAST_STEP)
            scale = min(round(step * self.usual_scale, 2), 999)
            if self.fuses and image.ndim == 2 and not bare:
                others = [other for other in (FINER * step, COARSER * step) if other > LEAST_STEP]
                others = [other for other in others if other > step or other**-2 + step**-2 < spare / pixels]
                others += [max(rival, SHRINKAGE[2] * min(rival, affordable), LEAST_STEP)] if rival else []
        left = SPARE_PIXELS / pixels - sum(other**-2 for other in others)
        views = min(max(int(left * self._step(scale) ** 2), 1), 4)
        return replace(self, scale=scale, survey=Survey(exposure, views, bare, tuple(others)))

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...] | None:
        step, survey = self._chosen()
        steps = pixel_sigmas(max([step, *survey.other_steps]), spacing)
        return tuple(math.ceil((TILES[len(spacing)][1] + 2) * step) + 1 for step in steps)

    def working_bytes(self, shape: tuple[int, ...], channels: int) -> int:
        ndim, pixels = len(shape), math.prod(shape)
        seen = pixels / (self._step(self.scale) if self.scale else LIKELY_STEP) ** ndim
        at_once = TILES[ndim][0] ** ndim * (thread_count() if ndim == 2 else 1)
        # A stack's sections are mostly far apart, and the network sees twice as many.
        return int(
            TILE_BYTES[ndim] * min(seen * (ndim - 1), at_once) + pixels * (PIXEL_BYTES[ndim] + 8 * channels)
        )

    def contours(self, image: Image) -> Contours:
        step, survey = self._chosen()
        readings = ((each, self._reading(image, each)) for each in (step, *survey.other_steps))
        found = fused(readings, self.style) if survey.other_steps else next(readings)[1]
        least = min([step, *(2 * other for other in survey.other_steps)])  # that sets the smallest leaf
        return as_contours(found, self.style, pixel_sigmas(least, image.spacing))

    def tile_side(self, shape: Sequence[int]) -> int:
        """A thin stack's tiles are wider, which saves halos."""
        side = TILES[len(shape)][0]
        return max(side, math.isqrt(side**3 // min(shape)) // STRIDE * STRIDE) if len(shape) == 3 else side

    def _reading(self, image: Image, step: float) -> Array:
        found = np.zeros((4, *image.shape), np.float32)
        if self._chosen()[1].exposure.blank:
            return found
        if (axis := coarse_axis(image.shape, image.spacing, step)) is None:
            self._fill(found, step, image.channels, image.spacing, image.corner)
            return found
        spacing = np.delete(image.spacing, axis).tolist()
        corner = np.delete(image.corner or [0] * 3, axis).tolist()
        outs, sections = np.moveaxis(found, axis + 1, 0), np.moveaxis(image.channels, axis + 1, 0)
        parallel_map(lambda at: self._fill(outs[at], step, sections[at], spacing, corner), range(len(outs)))
        return found

    def _fill(
        self,
        found: Array,
        step: float,
        channels: Array,
        spacing: Sequence[float],
        corner: Sequence[int] | None,
    ) -> None:
        main, survey = self._chosen()
        shape, predict = channels.shape[1:], self.predictor(sections=channels.ndim == 4)
        lattice, halo = Lattice.over(shape, spacing, step, corner), TILES[len(shape)][1]

        def fill(tile: Box) -> None:
            outer = grown(tile, halo, lattice.shape)
            pixels, sides = lattice.pixels_of(tile, shape), box_shape(outer)
            if 0 in box_shape(pixels):
                return
            seen = lattice.sample(channels, survey.exposure, outer)
            if len(shape) == 3:
                maps = volume_maps(predict, seen, sides)
            else:
                maps = plane_maps(predict, seen, survey.views if step == main else 1).cropped(sides)
            found[:, *pixels] = lattice.restore(self.drawn(maps, seen), outer, pixels)

        parts = Grid.even(lattice.shape, self.tile_side(lattice.shape), halo, STRIDE).boxes()
        for batch in [parts] if len(shape) == 2 else [[part] for part in parts]:  # a volume's are large
            parallel_map(fill, batch)

    def _step(self, scale: float) -> float:
        return max(scale / self.usual_scale, LEAST_STEP)

    def _chosen(self) -> tuple[float, Survey]:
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
