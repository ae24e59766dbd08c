"""What the network should say about labelled cells, in training and in `learn`."""

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...core.jit import kernel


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
