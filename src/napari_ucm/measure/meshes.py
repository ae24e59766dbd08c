"""The surfaces of regions, as triangles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
import skimage

from ..core.arrays import Array
from ..core.grid import Box, corner_of
from .regions import Regions

SMOOTHING = 0.8  # voxels; takes off the steps, which would make a ball's surface 9% too large
MARGIN = 0.02  # how clearly a voxel stays on its side of the surface


class Mesh(NamedTuple):
    """A closed surface. Faces turn anticlockwise, seen from outside, with the axes taken as right-handed."""

    vertices: Array  # (n, 3) physical positions along the labels' axes; the first voxel's centre is 0
    faces: Array  # (m, 3)


def surface(mask: Array, box: Box, spacing: tuple[float, ...]) -> Mesh:
    """Marching cubes on a smoothed mask. Every voxel's centre stays on its side, so thin parts survive."""
    inside = np.pad(mask, 1)
    blurred = scipy.ndimage.gaussian_filter(inside, SMOOTHING, output=np.float32, mode="constant")
    # The mean value on the mask's own faces. At a half, a small or thin region would shrink to nothing.
    turns = [(np.moveaxis(inside, axis, 0), np.moveaxis(blurred, axis, 0)) for axis in range(3)]
    level = np.concatenate([(own[1:] + own[:-1])[side[1:] != side[:-1]] for side, own in turns]).mean() / 2
    field = np.where(inside, (blurred / level).clip(1 + MARGIN), (blurred / level).clip(None, 1 - MARGIN))
    vertices, faces, _, _ = skimage.measure.marching_cubes(field, 1, gradient_direction="ascent")
    return Mesh((vertices + np.subtract(corner_of(box), 1)) * spacing, faces)


def sphericity(mesh: Mesh) -> float:
    """The area of a ball with the mesh's volume, over the mesh's area. No shape has more than 1."""
    first, second, third = (mesh.vertices - mesh.vertices[0])[mesh.faces.T]
    normals = np.cross(second - first, third - first)
    volume, area = (first * normals).sum() / 6, np.linalg.norm(normals, axis=1).sum() / 2
    return float(np.cbrt(36 * np.pi * volume**2) / area)


def meshes(regions: Regions, ids: Iterable[int] | None = None) -> Iterator[tuple[int, Mesh]]:
    """The label and the surface of each region, or of those with these ids."""
    if len(regions.shape) != 3:
        raise ValueError(f"Meshes need a volume, but these regions have shape {regions.shape}.")
    chosen = regions.ids if ids is None else np.unique(np.array(list(ids), np.int64))
    if len(missing := np.setdiff1d(chosen, regions.ids)):
        raise ValueError(f"There is no region {missing[0]}.")
    masks = zip(chosen.tolist(), regions.masks(regions.ids.searchsorted(chosen)), strict=True)
    return ((label, surface(mask, box, regions.spacing)) for label, (box, mask) in masks)
