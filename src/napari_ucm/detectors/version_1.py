"""Running `.ucmdetector` files of version 1, which hold small networks on filters of the image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Array
from ..core.files import PathLike
from ..core.grid import Grid, grown, within
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import RULES, MergeRule
from ..image.filters import gradient, pixel_sigmas
from ..image.image import Image
from .base import INTERNAL
from .detector_file import Header, check_like_training, write
from .microscopy import Microscopy, padding_values
from .network import Network, sigmoid
from .walls.scale_space import bending, blur, derivatives
from .walls.scored_merging import FEATURES, Units, scored_heights

SOFTNESS = 3.5  # divides the log-odds, so that a faint boundary still stands above the ground
Ranges = tuple[tuple[float, float], ...]  # by channel: its middle and its range


def measure_exposure(image: Image) -> Ranges:
    stride = image.channels[0].size // 300_000 | 1
    values = image.channels.reshape(len(image.channels), -1)[:, ::stride]
    if image.mask is not None and (inside := image.mask.ravel()[::stride]).any():
        values = values[:, inside]
    low, middle, high = np.percentile(values, (0.5, 50, 99.5), axis=1)
    ranges = np.where(high > low, high - low, np.ptp(values, axis=1))
    return tuple(zip(middle.tolist(), np.where(ranges > 0, ranges, 1).tolist(), strict=True))


class Lens(NamedTuple):
    """The features of pixels, at sizes that suit regions of some width."""

    width: float
    spacing: tuple[float, ...]

    @property
    def sigmas(self) -> list[float]:
        return np.geomspace(max(0.7, self.width / 60), max(6, self.width / 2.5), 6).tolist()

    @property
    def map_sigmas(self) -> list[float]:
        return np.geomspace(1.4 * self.sigmas[0], self.sigmas[-2], 4).tolist()

    @property
    def reach(self) -> tuple[int, ...]:
        """Pixels farther away have a say through the stages, but hardly any."""
        return tuple(int(pixels) + 2 for pixels in pixel_sigmas(3 * self.sigmas[-1], self.spacing))

    def count(self, channels: int) -> int:
        """The features of the image's channels, and those of the last stage's map."""
        shapes, slopes = 5 if len(self.spacing) == 2 else 7, len(self.spacing)
        of_channel = 1 + shapes * (len(self.sigmas) + 1) + slopes
        return channels * of_channel + 1 + shapes * len(self.map_sigmas) + slopes + 4

    def features(self, channels: Array, exposure: Ranges) -> Array:
        """(features, pixels). The last rows are left for `add_map`."""
        out, row = np.zeros((self.count(len(channels)), channels[0].size), np.float32), 0
        for channel, (middle, spread) in zip(channels, exposure, strict=True):
            values = (channel - np.float32(middle)) / np.float32(spread)
            smooth = blur(values, self.sigmas[1], self.spacing)
            for maps in (
                [values],
                local_shapes(values, self.spacing, self.sigmas),
                local_shapes(np.abs(values - smooth), self.spacing, self.sigmas[3:4]),  # texture
                gradient(smooth, self.spacing),  # labels are often shifted a little to one side
            ):
                for feature in maps:
                    out[row], row = feature.ravel(), row + 1
        return out

    def add_map(self, features: Array, log_odds: Array) -> None:
        """Describe the last stage's boundaries, of shape (*space), in the rows left for that."""
        likely = sigmoid(log_odds / 2)
        smooth = blur(likely, self.map_sigmas[0], self.spacing)
        maps = chain(
            [log_odds],
            local_shapes(likely, self.spacing, self.map_sigmas),
            gradient(smooth, self.spacing),
            *(_bridges(smooth, self.spacing, length) for length in self.map_sigmas[-2:]),
        )
        for row, feature in enumerate(maps, 1):
            features[-row] = feature.ravel()


def local_shapes(values: Array, spacing: Sequence[float], sigmas: Sequence[float]) -> Iterator[Array]:
    """At each σ in turn, five measures that do not change when the image turns; in 3D, two more on z."""
    for already, sigma in zip((0, *sigmas), sigmas, strict=False):
        values = blur(values, sigma, spacing, already)
        slopes, hessian = derivatives(values, spacing, sigma)
        mean, spread = bending(hessian)
        steepness = sum(slope * slope for slope in slopes)
        uphill = sum(
            slope * sum(map(np.multiply, row, slopes, strict=True))
            for slope, row in zip(slopes, hessian, strict=True)
        )
        along_slope = (uphill - mean * steepness) / (steepness + 1e-9)
        yield from (values, np.sqrt(steepness), mean, spread, along_slope)
        if len(spacing) == 3:
            yield from (np.abs(slopes[0]), hessian[0][0])


def _bridges(likely: Array, spacing: Sequence[float], length: float) -> tuple[Array, Array]:
    """Over lines through each pixel in its plane: the most and the least boundary that lies on both sides.

    The first is high in a gap in a wall, and the second in a space that walls enclose.
    """
    stretch = np.array(pixel_sigmas(length, spacing)[-2:])
    margin, (height, width) = int(2 * length) + 1, likely.shape[-2:]
    padded = np.pad(likely, [(0, 0)] * (likely.ndim - 2) + [(margin, margin)] * 2, "symmetric")

    def ray(direction: Array) -> Array:
        corners = margin + np.rint(np.outer((0.7, 1.3, 2), direction * stretch)).astype(int)
        return reduce(np.add, (padded[..., y : y + height, x : x + width] for y, x in corners))

    most, least = np.zeros_like(likely), np.full_like(likely, 3)
    for angle in np.arange(8) * np.pi / 8:
        direction = np.array([np.sin(angle), np.cos(angle)])
        both = np.minimum(ray(direction), ray(-direction))
        np.maximum(most, both, out=most)
        np.minimum(least, both, out=least)
    return most, least


LEARNED_RULE = "learned"
TILES = {2: 1100, 3: 130}  # the longest side; the features of a pixel take about 300 bytes


@dataclass(frozen=True, eq=False, repr=False)
class StagedModel:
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

    def predict(self, lens: Lens, channels: Array, exposure: Ranges) -> Array:
        """(outputs, *space) from 0 to 1: the boundaries of all stages, and the last one's background."""
        features, boundaries = lens.features(channels, exposure), []
        for networks, share in zip(self.stages, self.shares, strict=True):
            log_odds = np.mean([network(features) for network in networks], axis=0)
            log_odds = log_odds.reshape(-1, *channels.shape[1:])
            maps = sigmoid(blur(log_odds, lens.width / 50, lens.spacing) / SOFTNESS)
            boundaries.append(share * maps[0])
            if networks is not self.stages[-1]:
                lens.add_map(features, log_odds[0])
        maps[0] = sum(boundaries)
        return maps


@dataclass(frozen=True)
class Version1(Microscopy):
    """`scale` is the width of a typical region in pixels of the finest axis; by default, as in the labels."""

    model: StagedModel = field(metadata=INTERNAL)
    contents: tuple[Header, dict[str, Array]] = field(compare=False, repr=False, metadata=INTERNAL)
    scale: float | None = field(
        default=None,
        metadata={"help": "The width of a typical region, in pixels. Set it for another magnification."},
    )
    exposure: Ranges | None = field(default=None, metadata=INTERNAL)

    def padding_of(self, image: Image) -> tuple[float, ...]:
        return padding_values(image)

    @property
    def takes_planes(self) -> bool:
        return self.model.ndim == 2

    def measured(self, image: Image) -> Self:
        check_like_training(image, self.model.ndim, self.model.channels)
        exposure = self.exposure or measure_exposure(image)
        return replace(self, scale=self.scale or self.model.width, exposure=exposure)

    def reach(self, spacing: tuple[float, ...]) -> tuple[int, ...]:
        return Lens(self.scale or self.model.width, spacing).reach

    def contours(self, image: Image) -> Contours:
        model, exposure = self.model, self.exposure or measure_exposure(image)
        lens = Lens(self.scale or model.width, image.spacing)
        maps = np.empty((len(model.stages[-1][0].layers[-1]), *image.shape), np.float32)
        sides = [math.ceil(n / math.ceil(n / TILES[image.ndim])) for n in image.shape]
        for box in Grid.regular(image.shape, sides).boxes():
            outer = grown(box, lens.reach, image.shape)
            maps[:, *box] = model.predict(lens, image.channels[:, *outer], exposure)[:, *within(box, outer)]
        if model.merging is None:
            rule = RULES[model.rule]._replace(level=model.level)
        else:
            weigh = partial(scored_heights, model.merging, Units(lens.width / 8, lens.spacing, 0))
            rule = MergeRule(LEARNED_RULE, weigh, model.level)
        return Contours(maps[0], mask=None if len(maps) == 1 else maps[1] < 0.5, merge=rule)

    def save(self, path: PathLike) -> None:
        """Write a `.ucmdetector` file, whose path then serves as a detector's name."""
        write(path, *self.contents)


def from_contents(header: Header, arrays: dict[str, Array]) -> Version1:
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
    return Version1(
        StagedModel(ndim, channels, width, stages, shares, rule, level, merging, vi), (header, arrays)
    )
