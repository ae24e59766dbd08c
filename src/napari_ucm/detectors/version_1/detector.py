"""The detector of a version 1 file: small networks on filters of the image."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from ...core.arrays import Array
from ...core.atomic import PathLike
from ...core.grid import Grid, grown, within
from ...hierarchy.contours import Contours
from ...hierarchy.merging.rules import RULES, MergeRule
from ...image.image import Image
from ..detector_file import Header, write
from ..microscopy import Microscopy, padding_values
from ..network import Network
from ..walls.boundary_features import FEATURES, Units
from ..walls.scored_merging import scored_heights
from .pixels import Exposure, Lens, blended, measure_exposure, predict

LEARNED_RULE = "learned"
TILES = {2: 1100, 3: 130}  # the longest side; the features of a pixel take about 300 bytes


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that was fitted."""

    ndim: int
    channels: int
    width: float  # of a typical region, in pixels of the finest axis
    stages: tuple[tuple[Network, ...], ...]  # the networks of a stage are averaged
    shares: tuple[float, ...]  # of each stage in the contour map
    rule: str
    level: float
    merging: Network | None  # for the learned rule
    vi: float  # on labelled pixels, from networks that had not seen them

    def __repr__(self) -> str:
        return f"<{self.ndim}D model: {self.rule} rule at {self.level:.3g}, held-out VI {self.vi:.3g}>"


def merging_units(lens: Lens) -> Units:
    return Units(lens.width / 8, lens.spacing, 0)


def learned_rule(network: Network, units: Units) -> MergeRule:
    return MergeRule(LEARNED_RULE, partial(scored_heights, network, units))


def contours_from(maps: Array, rule: str | MergeRule) -> Contours:
    mask = None if len(maps) == 1 else maps[1] < 0.5
    return Contours(maps[0], mask=mask, merge=rule)


@dataclass(frozen=True)
class Learned(Microscopy):
    """`scale` is the width of a typical region in pixels of the finest axis; by default, as in the labels."""

    model: Model = field(metadata={"internal": True})
    contents: tuple[Header, dict[str, Array]] = field(compare=False, repr=False, metadata={"internal": True})
    scale: float | None = field(
        default=None,
        metadata={"help": "The width of a typical region, in pixels. Set it for another magnification."},
    )
    exposure: Exposure | None = field(default=None, metadata={"internal": True})

    def padding_of(self, image: Image) -> tuple[float, ...]:
        return padding_values(image)

    @property
    def takes_planes(self) -> bool:
        return self.model.ndim == 2

    def measured(self, image: Image) -> Self:
        model = self.model
        if (image.ndim, len(image.channels)) != (model.ndim, model.channels):
            raise ValueError(
                f"This detector learned from {model.ndim}D images with {model.channels} channel(s), "
                f"but this one is {image.ndim}D with {len(image.channels)}."
                + " Segment the stack slice by slice."
                * (image.ndim > model.ndim)
            )
        return replace(
            self, scale=self.scale or model.width, exposure=self.exposure or measure_exposure(image)
        )

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        return Lens(self.scale or self.model.width, spacing).reach

    def contours(self, image: Image) -> Contours:
        model, exposure = self.model, self.exposure or measure_exposure(image)
        lens = Lens(self.scale or model.width, image.spacing)
        maps = np.empty((len(model.stages[-1][0].layers[-1]), *image.shape), np.float32)
        grid = Grid.regular(
            image.shape, [math.ceil(n / math.ceil(n / TILES[image.ndim])) for n in image.shape]
        )
        for box in map(grid.box, grid):
            outer = grown(box, lens.reach, image.shape)
            by_stage = predict(model.stages, lens, image.channels[:, *outer], exposure)
            maps[:, *box] = blended(by_stage, model.shares)[:, *within(box, outer)]
        rule = (
            RULES[model.rule] if model.merging is None else learned_rule(model.merging, merging_units(lens))
        )
        return contours_from(maps, rule._replace(level=model.level))

    def save(self, path: PathLike) -> None:
        """Write a `.ucmdetector` file, whose path then serves as a detector's name."""
        write(path, *self.contents)


def from_contents(header: Header, arrays: dict[str, Array]) -> Learned:
    stages = tuple(
        tuple(Network.from_arrays(arrays, f"pixels{number}-{member}") for member in range(count))
        for number, count in enumerate(header["stages"])
    )
    rule = str(header["rule"])
    merging = Network.from_arrays(arrays, "merging") if rule == LEARNED_RULE else None
    ndim, channels = int(header["ndim"]), int(header["channels"])
    width, level, vi = (float(header[name]) for name in ("width", "level", "vi"))
    shares = tuple(float(share) for share, _ in zip(header["shares"], stages, strict=True))
    inputs = {network.inputs for stage in stages for network in stage}
    if ndim not in (2, 3) or not 0 < width < 1000 or inputs != {Lens(width, (1.0,) * ndim).count(channels)}:
        raise ValueError("its networks do not fit its header")
    if rule not in RULES if merging is None else merging.inputs != FEATURES:
        raise ValueError(f"its merge rule {rule!r} is unknown")
    return Learned(Model(ndim, channels, width, stages, shares, rule, level, merging, vi), (header, arrays))
