"""Non-maximum suppression."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, as_float32, as_volume
from ..core.jit import inlined, kernel
from ..core.threads import map_spans


def suppress_non_maxima(strength: Array, normal: Sequence[Array]) -> Array:
    """Keep the pixels that are a peak along `normal`, which has a component for each axis, at any length.

    Of two equal pixels on a crest, the one earlier along the normal is kept.
    """
    volume = as_volume(as_float32(strength, "contour map"))
    components = [np.zeros(strength.shape, np.float32)] * (3 - len(normal)) + list(normal)
    z, y, x = (as_volume(as_float32(component, "normal")) for component in components)
    out = np.zeros(volume.shape, np.float32)
    map_spans(
        lambda a, b: _suppress(volume, z, y, x, out, a, b), len(volume) * volume.shape[1], volume.shape[2]
    )
    return out.reshape(strength.shape)


@inlined
def _between(position: float, length: int) -> tuple[np.uint32, np.uint32, float]:
    position = min(max(position, 0.0), length - 1.0)
    before = np.uint32(position)
    return before, np.uint32(min(int(before) + 1, length - 1)), position - before


@inlined
def _sample(volume: Array, z: float, y: float, x: float) -> float:
    z0, z1, along_z = _between(z, volume.shape[0])
    y0, y1, along_y = _between(y, volume.shape[1])
    x0, x1, along_x = _between(x, volume.shape[2])
    value = 0.0
    for plane, weight in ((z0, 1 - along_z), (z1, along_z)):
        if weight:
            top = volume[plane, y0, x0] + along_x * (volume[plane, y0, x1] - volume[plane, y0, x0])
            bottom = volume[plane, y1, x0] + along_x * (volume[plane, y1, x1] - volume[plane, y1, x0])
            value += weight * (top + along_y * (bottom - top))
    return value


@kernel
def _suppress(
    volume: Array, normal_z: Array, normal_y: Array, normal_x: Array, out: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        z, y = row // volume.shape[1], row % volume.shape[1]
        for x in range(volume.shape[2]):
            dz, dy, dx = normal_z[z, y, x], normal_y[z, y, x], normal_x[z, y, x]
            longest, value = max(abs(dz), abs(dy), abs(dx)), volume[z, y, x]
            if longest > 0:
                dz, dy, dx = dz / longest, dy / longest, dx / longest
                if value >= _sample(volume, z + dz, y + dy, x + dx) and value > _sample(
                    volume, z - dz, y - dy, x - dx
                ):
                    out[z, y, x] = value
