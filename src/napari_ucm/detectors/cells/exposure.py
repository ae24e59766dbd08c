"""From any channels, in any units, to what the network takes."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...image.image import Image
from ..microscopy import glare_of

PERCENTILES = (1, 99.5)  # become 0 and 1, as in training
SAMPLES = 100_000


class Exposure(NamedTuple):
    """Each of the network's inputs, one or three, is the mean of some scaled channels of the image."""

    black: tuple[float, ...]  # by channel
    white: tuple[float, ...]
    glare: tuple[float, ...]  # by channel: what is brighter is dirt, far above the specimen
    groups: tuple[tuple[int, ...], ...]  # by input: its channels

    @classmethod
    def of(cls, image: Image) -> "Exposure":
        flat = image.channels.reshape(len(image.channels), -1)
        places = np.random.default_rng(0).integers(flat.shape[1], size=SAMPLES)
        places = places if flat.shape[1] > 3 * SAMPLES else np.arange(flat.shape[1])
        if image.mask is not None and (inside := image.mask.ravel()[places]).any():
            places = places[inside]
        values = flat[:, places].astype(np.float64)
        glare = np.array([glare_of(channel) for channel in values])
        if (clean := (values <= glare[:, None]).all(axis=0)).any():
            values = values[:, clean]
        black, white = np.percentile(values, PERCENTILES, axis=1)
        white = np.where(white > black, white, flat.max(axis=1))
        live = np.flatnonzero(white > black)
        groups = _grouped(values, live.tolist())
        if len(live) == 1 or all(np.array_equal(values[live[0]], values[other]) for other in live):
            groups = groups[:1] if len(live) else ()
        return cls(tuple(black.tolist()), tuple(white.tolist()), tuple(glare.tolist()), groups)

    @property
    def blank(self) -> bool:
        return not self.groups

    def inverted(self) -> "Exposure":
        return self._replace(black=self.white, white=self.black)

    def grey(self) -> "Exposure":
        return self._replace(groups=(sum(self.groups, ()),)) if self.groups else self

    def regrouped(self, groups: tuple[tuple[int, ...], ...]) -> "Exposure":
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
