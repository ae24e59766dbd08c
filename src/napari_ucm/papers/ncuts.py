"""Normalized Cuts (Shi and Malik), discretised as by Yu and Shi, on gPb's affinities and eigensolver."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..detectors.pb.detectors import Analysis
from .photos import Photo, as_count, as_photo

MOST_REGIONS = 200  # each needs an eigenvector, and the time grows with their square
ROUNDS = 30


def normalized_cuts(image: Photo, regions: int) -> Array:
    """Labels 1 to `regions`, or fewer in a tiny image. As in the original, a region may be in pieces."""
    return cuts_of(Analysis(as_photo(image)), [regions])[0]


def cuts_of(analysis: Analysis, counts: Sequence[int]) -> list[Array]:
    """A segmentation for each number of regions, from one solution of the eigenproblem."""
    if max(map(as_count, counts)) > MOST_REGIONS:
        raise ValueError(f"Normalized Cuts makes up to {MOST_REGIONS} regions, not {max(counts)}.")
    by_cell = analysis.graph.cell_eigenvectors(max(counts))[1]
    by_pixel = analysis.graph.at_pixels(by_cell)
    return [_labels(_rotation(by_cell[:count]), by_pixel[:count], analysis.image.shape) for count in counts]


def _rotation(vectors: Array) -> Array:
    """The (k, k) turn that brings the cells' (k, cells) vectors, at unit length, nearest to the axes."""
    from scipy import linalg, sparse

    rows = (vectors / np.maximum(np.linalg.norm(vectors, axis=0), 1e-300)).T.astype(np.float32)
    cells, count = rows.shape
    axes = rows[linalg.qr(rows.T, mode="r", pivoting=True)[1][:count]]  # rows far from each other
    groups = (rows @ axes.T).argmax(axis=1)
    for _ in range(ROUNDS):
        members = sparse.csc_array((np.ones(cells, np.float32), groups, np.arange(cells + 1)), (count, cells))
        turned = linalg.polar(members @ rows)[0]
        regrouped = (rows @ turned.T).argmax(axis=1)
        if not np.bincount(regrouped, minlength=count).all():
            break
        axes, settled, groups = turned, np.array_equal(regrouped, groups), regrouped
        if settled:
            break
    return axes


def _labels(axes: Array, vectors: Array, shape: tuple[int, ...]) -> Array:
    """Each pixel's nearest axis. The vectors of a large photo are on a coarser grid than `shape`."""
    nearest = np.stack([(vectors[:, row].T @ axes.T).argmax(axis=1) for row in range(vectors.shape[1])])
    numbers = np.cumsum(np.bincount(nearest.ravel()) > 0, dtype=np.int32)
    rows, columns = (
        ((np.arange(side) + 0.5) * (reduced / side)).astype(int)
        for side, reduced in zip(shape, nearest.shape, strict=True)
    )
    return numbers[nearest][rows][:, columns]
