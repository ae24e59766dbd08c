"""From any channels, in any units, to what the network takes."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...image.image import Image
from ..microscopy import glare_of

PERCENTILES = (1, 99.5)  # become 0 and 1, as in training
SAMPLES = 100_000
NOISE, SIGNAL = 0.05, 0.3  # the correlation of neighbouring pixels: at most in the one, at least in the other
QUIET, CLEAR = 3, 4  # in units of the noise: the spread of an empty ground, and what stands out from it
FEWEST_CLEAR = 8


class Exposure(NamedTuple):
    """Each of the network's inputs, one or three, is the mean of some scaled channels of the image."""

    black: tuple[float, ...]  # by channel
    white: tuple[float, ...]
    glare: tuple[float, ...]  # by channel: what is brighter is dirt, far above the specimen
    groups: tuple[tuple[int, ...], ...]  # by input: its channels
    contrast: float  # the range from black to white over the noise, in the clearest channel

    @classmethod
    def of(cls, image: Image, by_percentiles: bool = False) -> Exposure:
        """Unless `by_percentiles` alone, a few objects on an empty field count too, and noise does not."""
        flat = image.channels.reshape(len(image.channels), -1)
        places = np.random.default_rng(0).integers(flat.shape[1], size=SAMPLES)
        places = places if flat.shape[1] > 3 * SAMPLES else np.arange(flat.shape[1])
        if image.mask is not None and (inside := image.mask.ravel()[places]).any():
            places = places[inside]
        values = flat[:, places].astype(np.float64)
        # Diagonal neighbours, since a camera's noise runs along its rows and columns.
        beside = flat.take(places + image.shape[-1] + 1, axis=1, mode="wrap").astype(np.float64)
        glare = np.array(
            list(map(glare_of, values) if by_percentiles else map(_glare, values, beside, strict=True))
        )
        if (clean := (values <= glare[:, None]).all(axis=0)).any():
            values, beside = values[:, clean], beside[:, clean]
        beside = beside.clip(max=glare[:, None])
        noise = np.array(list(map(_noise, values, beside, strict=True)))
        black, white = np.percentile(values, PERCENTILES, axis=1)
        if not by_percentiles:
            white = np.maximum(white, list(map(_sparse_peak, values, beside, noise, strict=True)))
            black = np.minimum(
                black, np.negative(list(map(_sparse_peak, -values, -beside, noise, strict=True)))
            )
        white = np.where(white > black, white, flat.max(axis=1))
        live = np.flatnonzero(white > black).tolist()
        if not by_percentiles and len(live) > 1:
            alike = np.array([_correlation(values[at], beside[at], black[at], white[at]) for at in live])
            live = np.compress((alike > NOISE) | (alike.max() < SIGNAL), live).tolist()
        groups = _grouped(values, live)
        if all(np.array_equal(values[live[0]], values[other]) for other in live):
            groups = groups[:1]
        contrast = max((min(white[at] - black[at], 1000 * noise[at]) / noise[at] for at in live), default=0)
        return cls(
            tuple(black.tolist()), tuple(white.tolist()), tuple(glare.tolist()), groups, float(contrast)
        )

    @property
    def blank(self) -> bool:
        return not self.groups

    def at_least(self, contrast: float) -> Exposure:
        """Stretched no further than an image of this contrast would be."""
        if self.blank or self.contrast >= contrast:
            return self
        white = self.black + np.subtract(self.white, self.black) * contrast / self.contrast
        return self._replace(white=tuple(white.tolist()))

    def inverted(self) -> Exposure:
        return self._replace(black=self.white, white=self.black)

    def grey(self) -> Exposure:
        return self._replace(groups=(sum(self.groups, ()),)) if self.groups else self

    def regrouped(self, groups: tuple[tuple[int, ...], ...]) -> Exposure:
        """With these groups, less the channels that show nothing."""
        live = tuple(tuple(at for at in group if self.white[at] != self.black[at]) for group in groups)
        return self._replace(groups=live if any(live) else ())

    def scaled(self, channels: Array) -> Array:
        out = np.zeros((len(self.groups), *channels.shape[1:]), np.float32)
        for values, group in zip(out, self.groups, strict=True):
            for channel in group:
                black, white = self.black[channel], self.white[channel]
                values += ((channels[channel] - black) / (white - black)).clip(-1, 4) / len(group)
        return out


def _noise(values: Array, beside: Array) -> float:
    return float(np.sqrt(np.pi) / 2 * np.abs(values - beside).mean() + 1e-300)


def _glare(values: Array, beside: Array) -> float:
    """Sharp, bright objects are no dirt if there is nothing else but noise."""
    glare = glare_of(values)
    if np.count_nonzero(np.minimum(values, beside) > glare) < FEWEST_CLEAR:
        return glare
    rest = np.compress(np.maximum(values, beside) <= glare, [values, beside], axis=1)
    one, other = rest
    has_objects = rest.size == 0 or np.isfinite(_sparse_peak(one, other, _noise(one, other)))
    return glare if has_objects or _correlation(one, other, rest.min(), glare) > NOISE else np.inf


def _sparse_peak(values: Array, beside: Array, noise: float) -> float:
    """The brightness of objects on a ground of mere noise, which may be too few to reach the percentile."""
    low, ground, high = np.percentile(values, (16, 50, 84))
    clear = values[np.minimum(values, beside) > ground + CLEAR * max(noise, (high - low) / 2)]
    is_sparse = high - low < 2 * QUIET * noise and len(clear) >= FEWEST_CLEAR
    return float(np.percentile(clear, 90)) if is_sparse else -np.inf


def _correlation(values: Array, beside: Array, black: float, white: float) -> float:
    one, other = ((each.clip(black, white) - black) / (white - black) for each in (values, beside))
    return float(1 - np.mean(np.square(one - other)) / (one.var() + other.var() + 1e-12))


def _grouped(values: Array, live: list[int]) -> tuple[tuple[int, ...], ...]:
    """Three groups, in an order that the channels' own order does not sway. The most alike are joined."""
    if not live:
        return ()
    centred = values[live] - values[live].mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300
    likeness = np.einsum("ap,bp->ab", centred, centred)
    groups = [[index] for index in np.argsort(np.einsum("ap,ap,ap->a", centred, centred, centred)).tolist()]
    while len(groups) > 3:
        pairs = [(one, other) for at, one in enumerate(groups) for other in groups[at + 1 :]]
        one, other = max(pairs, key=lambda pair: likeness[np.ix_(*pair)].mean())
        groups.remove(other)
        one += other
    return (*(tuple(live[index] for index in group) for group in groups), (), ())[:3]
