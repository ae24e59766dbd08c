"""The shipped network: running it on planes and volumes, and what it should say about labelled cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...core.jit import kernel
from ...core.threads import parallel_map
from ...image.filters import resampled
from ..network import run_onnx

MODEL = Path(__file__).with_name("network.onnx")
FIRST_MODEL = MODEL.with_name("first_network.onnx")  # for `.ucmdetector` files of version 2
STRIDE = 32  # the sides of the network's input divide by this
USUAL_SIZE = 24.0  # of a cell as the network likes to see it, in pixels
SECTION_BIAS = 0.8  # log-odds of foreground; without it, nuclei in a volume come out a quarter too small
BATCH_PIXELS = 1 << 17  # small planes go through the network together

Target = Literal["cells", "nuclei", "walls"]


class Maps(NamedTuple):
    """The network's answer. Each array has its channels first, and then the axes of space."""

    fine: Array  # the log-odds of foreground and of boundary
    coarse: (
        Array  # at half resolution: the direction to the centre by axis, log-odds of depth, log size, verdict
    )

    def cropped(self, shape: Sequence[int]) -> Maps:
        halves = (slice(-(-side // 2)) for side in shape)
        return Maps(self.fine[:, *map(slice, shape)], self.coarse[:, *halves])


# From planes (n, 1 or 3, y, x) to `fine` and `coarse`, each with n first.
Predictor = Callable[[Array], Sequence[Array]]


@dataclass(frozen=True)
class CellNetwork:
    """A `Predictor`. Its verdict is the log-odds that the object which it draws at a place is a true one."""

    target: Target
    sections: bool = False  # whether the planes are cut from a volume
    weights: Path = MODEL

    def __call__(self, planes: Array, names: Sequence[str] = Maps._fields) -> list[Array]:
        """For planes (n, 1 or 3, y, x) with sides in whole strides."""
        chosen = np.array([[*(name == self.target for name in get_args(Target)), self.sections]], np.float32)
        image = np.ascontiguousarray(np.broadcast_to(planes, (len(planes), 3, *planes.shape[2:])), np.float32)
        fine, coarse, *features = run_onnx(self.weights, {"image": image, "target": chosen}, names)
        if self.sections and self.weights == MODEL:
            fine[:, 0] += SECTION_BIAS
        lacking = 5 - coarse.shape[1]  # the first weights give no verdict
        return [fine, np.pad(coarse, [(0, 0), (0, lacking), (0, 0), (0, 0)]), *features]


def plane_maps(predict: Predictor, plane: Array, views: int = 1) -> Maps:
    """The mean answer over this many mirror images, from 1 to 4."""

    def mirrored(axes: tuple[int, ...]) -> Maps:
        fine, coarse = (np.flip(maps[0], axes) for maps in predict(np.flip(plane, axes)[None]))
        coarse[[axis - 1 for axis in axes]] *= -1
        return Maps(fine, coarse)

    answers = parallel_map(mirrored, [(), (1, 2), (1,), (2,)][:views])
    return Maps(*(sum(maps[1:], maps[0]) / np.float32(views) for maps in zip(*answers, strict=True)))


def volume_maps(predict: Predictor, volume: Array, shape: Sequence[int]) -> Maps:
    """From every second section along each axis, within the first `shape` of a padded volume."""
    halves = [-(-side // 2) for side in shape]
    total = Maps(np.zeros((2, *shape), np.float32), np.zeros((6, *halves), np.float32))
    least = np.full_like(total.fine, np.inf)
    for normal in range(3):
        fine = _sections(predict, volume, normal, total)
        total.fine[:] += fine
        np.minimum(least, fine, out=least)
        del fine
    # From one side, the glow above a cell looks like a cell, and a wall seen face on does not look like one.
    total.fine[0] = (total.fine[0] + 4 * least[0]) / 7
    total.fine[1] = (total.fine[1] - 0.7 * least[1]) / 2.3
    total.coarse[:3] /= 2
    total.coarse[3:] /= 3
    return total


def _sections(predict: Predictor, volume: Array, normal: int, total: Maps) -> Array:
    """The fine maps from the sections across one axis. The coarse ones are added to `total`."""
    sections = np.moveaxis(volume, normal + 1, 0)
    fine, coarse = (np.moveaxis(maps, normal + 1, 0) for maps in total)
    channels = [*(axis for axis in range(3) if axis != normal), 3, 4, 5]
    found = np.empty((len(coarse), *fine.shape[1:]), np.float32)
    count = max(1, BATCH_PIXELS // sections[0, 0].size)

    def add(first: int) -> None:
        batch = slice(first, min(first + count, len(coarse)))
        pairs = sections[2 * batch.start : 2 * batch.stop]
        sharp, smooth = predict((pairs[::2] + pairs[1::2]) / 2)
        found[batch] = sharp[..., : fine.shape[2], : fine.shape[3]]
        coarse[batch, channels] += smooth[..., : coarse.shape[2], : coarse.shape[3]]

    parallel_map(add, range(0, len(coarse), count))
    return np.moveaxis(resampled(found, 0, np.arange(len(fine)) / 2 - 0.25), 0, normal + 1)


def cell_fields(labels: Array) -> tuple[Array, Array]:
    """For 2D labels: (y, x, 3) with the direction to the centre and the depth, and the sizes by label.

    Depth is the distance from the outline over its greatest in that cell. A size is the geometric
    mean of a cell's diameter and its width, so that a long cell counts as rather small.
    """
    fields, sizes = np.zeros((*labels.shape, 3), np.float32), np.zeros(labels.max(initial=0) + 1, np.float32)
    for label, box in enumerate(ndimage.find_objects(np.maximum(labels, 0)), 1):
        if box is not None:
            mask = np.zeros(np.add(labels[box].shape, 2), bool)
            mask[1:-1, 1:-1] = labels[box] == label
            depth = ndimage.distance_transform_edt(mask)
            fields[box] += _follow_heat(depth)[1:-1, 1:-1]
            sizes[label] = 2 * np.sqrt(np.sqrt(np.count_nonzero(mask) / np.pi) * depth.max())
    return fields, sizes


def typical_size(sizes: Array) -> float:
    """Each cell weighs as much as it is wide, so that specks count for little."""
    sizes = sizes[sizes > 0]
    return float(np.exp(np.average(np.log(sizes), weights=sizes)))


@kernel
def _follow_heat(depth: Array) -> Array:
    """Heat spreads from within a padded cell. The direction is up its slope (Stringer et al. 2021)."""
    ys, xs = np.nonzero(depth)
    deepest, middle_y, middle_x = depth.max(), ys.mean(), xs.mean()
    source, least = 0, np.inf
    for i in range(len(ys)):
        far = (ys[i] - middle_y) ** 2 + (xs[i] - middle_x) ** 2
        if depth[ys[i], xs[i]] >= 0.6 * deepest and far < least:
            source, least = i, far
    heat, out = np.zeros(depth.shape), np.zeros((*depth.shape, 3), np.float32)
    for sweep in range(min(60, 6 + (depth.shape[0] + depth.shape[1]) // 2)):
        for step in range(len(ys)):
            i = step if sweep % 2 else len(ys) - 1 - step
            y, x = ys[i], xs[i]
            heat[y, x] = (heat[y - 1, x] + heat[y + 1, x] + heat[y, x - 1] + heat[y, x + 1]) / 4 + (
                i == source
            )
    for i in range(len(ys)):
        y, x = ys[i], xs[i]
        dy, dx = heat[y + 1, x] - heat[y - 1, x], heat[y, x + 1] - heat[y, x - 1]
        length = np.hypot(dy, dx) + 1e-200
        out[y, x, 0], out[y, x, 1] = dy / length, dx / length
        out[y, x, 2] = depth[y, x] / deepest
    return out
