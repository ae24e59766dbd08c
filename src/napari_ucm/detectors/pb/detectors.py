"""The two detectors, and the steps that join their parts."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...core.arrays import Array
from ...hierarchy.contours import Contours
from ...hierarchy.graph import RegionGraph
from ...hierarchy.merging.mean_merging import mean_heights
from ...hierarchy.merging.rules import MergeRule
from ...image.filters import resized, suppress_non_maxima
from ...image.image import Image, Levels
from ..base import Detector
from . import cues
from .spectrum import VECTORS, PixelGraph, spectral_signal
from .taps import ANGLES


class Calibration(NamedTuple):
    """A sigmoid from a height to the chance that a person draws that boundary, and the level to cut at."""

    slope: float
    middle: float
    level: float

    def __call__(self, heights: Array) -> Array:
        """Strictly increasing, with 0 and infinity left as they are."""
        rise = -np.expm1(-self.slope * heights) / (1 + np.exp(self.slope * (self.middle - heights)))
        return np.where(heights < np.inf, rise, np.inf)

    def rule(self) -> MergeRule:
        return MergeRule("mean", self._weigh, self.level)

    def _weigh(self, graph: RegionGraph) -> Array:
        return self(mean_heights(graph))


class Fitted(NamedTuple):
    mpb: Array  # a weight for each cue
    gpb: Array  # a weight for each cue, then one for sPb
    mpb_calibration: Calibration
    gpb_calibration: Calibration


@cache
def fitted(colour: bool) -> Fitted:
    found = json.loads(files(__package__).joinpath("fitted.json").read_text())["colour" if colour else "grey"]
    calibrations = (Calibration(**found[name]) for name in ("mpb_calibration", "gpb_calibration"))
    return Fitted(np.array(found["mpb"]), np.array(found["gpb"]), *calibrations)


SPECTRAL_PIXELS = 1 << 18  # a larger image gets the eigenvectors of a copy reduced to this
SPECTRAL_SIDE = 4096


@dataclass(frozen=True)
class Mpb(Detector):
    """Gradients of brightness, colour and texture, at three scales. `levels` are black and white.

    Distances are in pixels, whatever the spacing.
    """

    ndims: ClassVar[tuple[int, ...]] = (2,)

    levels: Levels | None = None
    colour: bool | None = None
    textons: tuple[tuple[float, ...], ...] | None = field(default=None, repr=False)

    def adapted(self, image: Image) -> Self:
        levels = self.levels or image.levels()
        if not (textons := self.textons):
            patches = cues.lab(cues.sample_patches(image.channels), image.colour, levels)[0]
            textons = tuple(map(tuple, cues.find_textons(patches).tolist()))
        colour = cues.is_coloured(image) if self.colour is None else self.colour
        return replace(self, levels=levels, colour=colour, textons=textons)

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...] | None:
        return cues.REACH, cues.REACH

    def weighted_cues(self, image: Image, weights: Array) -> Array:
        """Once adapted: (N, H, W, 8) sums of the cues, for (N, 12) weights."""
        textons = np.array(self.textons, np.float32)
        return cues.weighted_cues(image, self.levels or image.levels(), textons, weights)

    def contours(self, image: Image) -> Contours:
        numbers = fitted(bool(self.colour))
        return as_contours(self.weighted_cues(image, numbers.mpb[None])[0], numbers.mpb_calibration.rule())


@dataclass(frozen=True)
class Gpb(Mpb):
    """The local gradients, with the contours of the eigenvectors of their affinities."""

    def reach(self, spacing: tuple[float, ...]) -> None:
        return None

    def contours(self, image: Image) -> Contours:
        return Analysis(image, self).gpb()


class Analysis:
    """The steps of gPb on one image, each done once, so that Normalized Cuts can share them."""

    def __init__(self, image: Image, detector: Mpb | None = None) -> None:
        self.image, self.detector = image, (detector or Gpb()).adapted(image)
        self.numbers = fitted(bool(self.detector.colour))
        self.reduced = _reduced(image)

    @cached_property
    def _sums(self) -> Array:
        """Of the reduced image: mPb, and the local part of gPb."""
        return self.detector.weighted_cues(self.reduced, np.stack([self.numbers.mpb, self.numbers.gpb[:-1]]))

    @cached_property
    def graph(self) -> PixelGraph:
        """Of the reduced image."""
        return affinity_graph(self._sums[0])

    def mpb(self) -> Contours:
        if self.reduced is not self.image:
            return Mpb.contours(self.detector, self.image)
        return as_contours(self._sums[0].copy(), self.numbers.mpb_calibration.rule())

    def gpb(self) -> Contours:
        local, spectral = self.numbers.gpb[:-1], spb(self.graph) * np.float32(self.numbers.gpb[-1])
        if self.reduced is self.image:
            stack = self._sums[1] + spectral
        else:
            stack = self.detector.weighted_cues(self.image, local[None])[0]
            for angle in range(len(ANGLES)):
                stack[..., angle] += resized(spectral[None, ..., angle], self.image.shape)[0]
        return as_contours(stack, self.numbers.gpb_calibration.rule())


def as_contours(stack: Array, merge: str | MergeRule) -> Contours:
    """Bring a weighted sum into 0..1, in place, without flattening its strongest ridges."""
    np.tanh(np.maximum(stack, 0, out=stack), out=stack)
    return replace(Contours.from_stack(stack, ANGLES), merge=merge)


def thinned(stack: Array) -> Array:
    """The strongest angle of (H, W, 8) contours, where that is a peak across it."""
    best = stack.argmax(axis=-1)
    strength = np.maximum(np.take_along_axis(stack, best[..., None], -1)[..., 0], 0)
    return suppress_non_maxima(strength, [np.cos(ANGLES)[best], -np.sin(ANGLES)[best]])


def affinity_graph(mpb: Array) -> PixelGraph:
    return PixelGraph(np.minimum(thinned(mpb), 1))


def spb(graph: PixelGraph) -> Array:
    """(H, W, 8): the root of the spectral signal, whose peaks differ a hundredfold between outlines."""
    if graph.blank or graph.n_cells < 2:  # the eigenvectors would only show the image's frame
        return np.zeros((*graph.shape, len(ANGLES)), np.float32)
    values, vectors = graph.cell_eigenvectors(VECTORS + 1)
    return np.sqrt(spectral_signal(values[1:], graph.at_pixels(vectors[1:])), order="C")


def _reduced(image: Image) -> Image:
    factor = min(math.sqrt(SPECTRAL_PIXELS / math.prod(image.shape)), SPECTRAL_SIDE / max(image.shape))
    if factor >= 1:
        return image
    shape = tuple(max(1, int(side * factor)) for side in image.shape)
    return Image(resized(image.channels, shape), image.spacing, image.colour)
