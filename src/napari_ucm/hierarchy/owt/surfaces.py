"""The oriented watershed transform in 3D, where each element faces along its surface's local normal."""

import numpy as np

from ...core.arrays import Array, frozen
from ...core.jit import inlined, kernel
from ...core.progress import checkpoint
from ...core.threads import map_spans
from ..graph import list_elements
from .orientation import Field, tensor_strength


def surface_strengths(leaves: Array, field: Field) -> Array:
    """(pixels, 3): E along the surface normal, for each element across z, y and x."""
    strengths = np.empty((leaves.size, 3), np.float32)
    depth, height, width = leaves.shape

    def reweigh(start: int, stop: int) -> None:
        checkpoint()
        _reweigh_rows(frozen(leaves), field, strengths, start, stop)

    map_spans(reweigh, depth * height, width)
    return strengths


@inlined
def _sobel(
    labels: Array, pixel: int, other: int, first: tuple[int, int, int], second: tuple[int, int, int]
) -> tuple[int, int, int]:
    """The slope from one leaf to the other across an element, and along its two sides, given as offsets."""
    here, there = labels[pixel], labels[other]
    across = along_first = along_second = 0
    for i in range(3):
        for j in range(3):
            near, far = (
                labels[np.uint64(pixel + first[i] + second[j])],
                labels[np.uint64(other + first[i] + second[j])],
            )
            near_side, far_side = int(near == there) - int(near == here), int(far == there) - int(far == here)
            weight_i, weight_j = 1 + (i == 1), 1 + (j == 1)
            across += weight_i * weight_j * (far_side - near_side)
            along_first += (i - 1) * weight_j * (far_side + near_side)
            along_second += (j - 1) * weight_i * (far_side + near_side)
    return across, along_first, along_second


@kernel
def _reweigh_rows(leaves: Array, field: Field, strengths: Array, start: int, stop: int) -> None:
    depth, height, width = leaves.shape
    labels, elements, plane = leaves.reshape(-1), np.empty(3 * width + 1, np.int64), height * width
    steps, normal = (plane, width, 1), np.empty(3)
    for row in range(start, stop):
        z, y = row // height, row % height
        for element in elements[: list_elements(leaves, row, elements)]:
            x, axis = element >> 2, element & 3
            offsets = (
                (-plane * (z > 0), 0, plane * (z < depth - 1)),
                (-width * (y > 0), 0, width * (y < height - 1)),
                (-1 * (x > 0), 0, 1 * (x < width - 1)),
            )
            pixel, first, second = row * width + x, (axis + 1) % 3, (axis + 2) % 3
            other = pixel + steps[axis]
            normal[axis], normal[first], normal[second] = _sobel(
                labels, pixel, other, offsets[first], offsets[second]
            )
            strengths[pixel, axis] = tensor_strength(
                field, np.uint64(pixel), np.uint64(other),
                normal[0] / field.spacing[0], normal[1] / field.spacing[1], normal[2] / field.spacing[2],
            )  # fmt: skip
