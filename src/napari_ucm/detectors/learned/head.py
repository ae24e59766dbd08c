"""A small network on the cell network's features, whose answer is added to the cell network's own."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...image.filters import resampled
from ..cells.network import CellNetwork, Maps
from ..network import Network

OUTPUTS = 11  # for each square of four pixels: foreground and boundary in each, the direction, and the depth
CLOSE, FAR = OUTPUTS + 12 + 32, 48 + 96 + 64


class Features(NamedTuple):
    maps: Maps
    close: Array  # (CLOSE, y/2, x/2), of which the first are the cell network's own outputs
    far: Array  # (FAR, y/4, x/4)

    @classmethod
    def of(cls, plane: Array, network: CellNetwork) -> "Features":
        names = ("fine", "coarse", "half", "quarter", "eighth", "early")
        fine, coarse, half, quarter, eighth, early = (each[0] for each in network(plane[None], names))
        pixels = folded(np.broadcast_to(plane, (3, *plane.shape[1:])))
        close = np.concatenate([folded(fine), coarse[:3], pixels, half])
        return cls(Maps(fine, coarse), close, np.concatenate([quarter, _doubled(eighth), early]))

    def at(self, places: Array) -> Array:
        """(places, CLOSE + FAR), for flat indices on the grid of `close`."""
        far = _doubled(np.ascontiguousarray(np.moveaxis(self.far, 0, -1)), axes=(0, 1))
        return np.hstack([self.close.reshape(CLOSE, -1).take(places, axis=1).T, far.reshape(-1, FAR)[places]])

    def corrections(self, head: Network) -> Array:
        """(OUTPUTS, y/2, x/2). The far features are weighed before they are enlarged, which costs less."""
        first, *rest = head.layers
        near = Network((np.column_stack([first[:, :CLOSE], np.zeros(len(first), np.float32)]),))
        hidden = near(self.close.reshape(CLOSE, -1))
        far = Network((first[:, CLOSE:],))(self.far.reshape(FAR, -1))
        hidden += _doubled(far.reshape(-1, *self.far.shape[1:])).reshape(hidden.shape)
        return Network(tuple(rest))(np.maximum(hidden, 0, out=hidden)).reshape(OUTPUTS, *self.close.shape[1:])


def corrected(maps: Maps, corrections: Array) -> Maps:
    _, height, width = corrections.shape
    fine = corrections[:8].reshape(2, 2, 2, height, width).transpose(0, 3, 1, 4, 2).reshape(maps.fine.shape)
    return Maps(maps.fine + fine, np.concatenate([maps.coarse[:3] + corrections[8:], maps.coarse[3:]]))


def predict(head: Network, network: CellNetwork, planes: Array) -> list[Array]:
    """The cell network's answer, with the head's corrections."""
    features = (Features.of(plane, network) for plane in planes)
    answers = [corrected(each.maps, each.corrections(head)) for each in features]
    return [np.stack(maps) for maps in zip(*answers, strict=True)]


def folded(maps: Array) -> Array:
    """(C, y, x) as (4 C, y/2, x/2)."""
    count, height, width = len(maps), maps.shape[1] // 2, maps.shape[2] // 2
    return maps.reshape(count, height, 2, width, 2).transpose(0, 2, 4, 1, 3).reshape(-1, height, width)


def _doubled(maps: Array, axes: tuple[int, int] = (2, 1)) -> Array:
    for axis in axes:
        maps = resampled(maps, axis, np.arange(2 * maps.shape[axis]) / 2 - 0.25)
    return maps
