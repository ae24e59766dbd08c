"""One cell for each nucleus, with the nucleus's id.

The network outlines the nuclei in their own channel, and the bodies in all channels. Nuclei then decide how
many cells there are, and bodies where they end, so no cell floods the empty dish.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...core.arrays import Array, volume_spacing
from ...core.progress import checkpoint
from ...hierarchy.construct import construct
from ...hierarchy.contours import Contours
from ...hierarchy.partitions import flood
from ...measure.scans import added_pairs

# Chosen on multiplexed lymphoid tissue and on cultures in phase contrast; see docs/models.md.
RIM = 0.15  # of a typical nucleus's diameter: the cytoplasm where no outline shows
SHARED = 0.25  # a body with this share under other bodies' nuclei is divided among them
SMALLEST_UNSTAINED = 0.25  # of a typical cell; a smaller body without a nucleus is debris


def cells_from_nuclei(
    bodies: Contours, nuclei: Contours, mask: Array | None, max_distance: float | None
) -> Contours:
    """The contours of the bodies, with the cells as the labels that the hierarchy starts from."""
    from skimage.segmentation import expand_labels

    assert bodies.relief is not None
    assert bodies.spacing is not None
    outlines, cores = (construct(found).cut().astype(np.int32) for found in (bodies, nuclei))
    steps, homes = volume_spacing(bodies.spacing)[-cores.ndim :], _homes(outlines, cores)
    cells = _divided(outlines, cores, homes, bodies.relief)
    if cores.any():
        checkpoint()
        cells = np.where(cells > 0, cells, expand_labels(cores, max(RIM * _diameter(cores, steps), 1), steps))
    if mask is not None:
        cells *= mask
    if max_distance is not None:
        cells = _within(cells, cores, steps, max_distance)
    return replace(bodies, mask=cells > 0, labels=(cells,), nuclei=cores)


def _homes(bodies: Array, nuclei: Array) -> Array:
    """By nucleus: the body that covers most of it, which may be 0."""
    inside = nuclei > 0
    ids, others, overlaps = added_pairs(nuclei[inside], bodies[inside], np.ones(np.count_nonzero(inside)))
    order, homes = np.argsort(-overlaps, kind="stable"), np.zeros(nuclei.max() + 1, np.int64)
    found, largest = np.unique(ids[order], return_index=True)
    homes[found] = others[order][largest]
    return homes


def _divided(bodies: Array, nuclei: Array, homes: Array, relief: Array) -> Array:
    """Each body goes to the nuclei in it, which part it along its ridges.

    One without any is a cell whose nucleus is unstained or beyond the image. It gets an id after theirs.
    """
    in_nuclei = np.flatnonzero(nuclei)
    owners, under = nuclei.ravel()[in_nuclei], bodies.ravel()[in_nuclei]
    sizes = np.bincount(bodies.ravel())
    is_home = np.isin(np.arange(len(sizes)), homes)
    is_shared = ~is_home & (np.bincount(under, minlength=len(sizes)) > SHARED * sizes)

    is_seed = ((homes[owners] == under) | is_shared[under]) & (under > 0)
    walled = bodies.copy()
    walled.ravel()[in_nuclei[~is_seed]] = 0
    pixels, labels = flood(walled, relief, in_nuclei[is_seed], owners[is_seed], int(np.count_nonzero(walled)))

    typical = np.median(sizes[1:][is_home[1:]]) if is_home[1:].any() else 0
    is_unstained = ~is_home & ~is_shared & (sizes > SMALLEST_UNSTAINED * typical)
    is_unstained[0] = False
    cells = (is_unstained * (nuclei.max() + np.cumsum(is_unstained))).astype(np.int32)[bodies]
    cells.ravel()[pixels], cells.ravel()[in_nuclei] = labels, owners
    return cells


def _diameter(nuclei: Array, steps: Array) -> float:
    """Of a typical nucleus, in pixels of the finest axis."""
    sizes, long = np.bincount(nuclei.ravel())[1:], np.greater(nuclei.shape, 1)
    ndim = max(int(long.sum()), 2)
    return (2 * ndim * np.median(sizes[sizes > 0]) * steps[long].prod() / np.pi) ** (1 / ndim)


def _within(cells: Array, nuclei: Array, steps: Array, distance: float) -> Array:
    """The pixels that are at most this far from their own nucleus, and connected to it."""
    near = np.zeros_like(cells)
    for label, box in enumerate(ndimage.find_objects(cells), 1):
        checkpoint()
        if box is not None and (core := nuclei[box] == label).any():
            kept = (cells[box] == label) & (ndimage.distance_transform_edt(~core, steps) <= distance)
            near[box][ndimage.binary_propagation(core, mask=kept)] = label
    return near
