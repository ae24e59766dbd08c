"""A labelled image, ready to be cropped."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage as ndi

from napari_ucm.detectors.cells.exposure import PERCENTILES
from napari_ucm.detectors.cells.network import USUAL_SIZE, cell_fields, typical_size


@dataclass
class Example:
    image: np.ndarray  # (y, x, 3), scaled by percentiles
    labels: np.ndarray  # -1 where nothing is known
    fields: np.ndarray  # (y, x, 3): the direction to the centre, and the depth
    sizes: np.ndarray  # by label
    at_edge: np.ndarray  # by label
    size: float  # of the typical cell
    targets: tuple[int, ...]  # those for which these labels are the right answer
    inside: np.ndarray  # some flat indices of labelled pixels
    section: bool = False  # of a volume, so that what lies above and below is not to be outlined


def scaled(image: np.ndarray) -> np.ndarray:
    """Three channels, each with its percentiles 1 and 99.5 at 0 and 1, as the detector feeds them."""
    image = np.atleast_3d(image).astype(np.float32)
    image = image[..., [bool(np.ptp(image[..., c])) for c in range(image.shape[2])]]
    if not image.size:
        return np.zeros((*image.shape[:2], 3), np.float32)
    low, high = np.percentile(image[::2, ::2], PERCENTILES, axis=(0, 1)).astype(np.float32)
    image = np.clip((image - low) / np.where(high > low, high - low, np.ptp(image, axis=(0, 1))), -1, 4)
    if image.shape[2] == 2:
        return np.dstack([image, np.zeros_like(image[..., 0])])
    return np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))


def grown(labels: np.ndarray, reach: float) -> np.ndarray:
    distance, nearest = ndi.distance_transform_edt(labels == 0, return_indices=True)
    return np.where(distance <= reach, labels[tuple(nearest)], 0)


def without_thin_gaps(labels: np.ndarray) -> np.ndarray:
    closed = cv2.morphologyEx((labels > 0).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return np.where(closed, grown(labels, 2), 0)


def example(image: np.ndarray, labels: np.ndarray, targets: tuple[int, ...]) -> Example:
    labels = labels.astype(np.int16)
    fields, sizes = cell_fields(labels)
    sizes = np.append(sizes, np.float32(0))  # for label -1
    at_edge = np.zeros(len(sizes), bool)
    at_edge[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
    size = typical_size(sizes) if sizes.any() else USUAL_SIZE
    inside = np.flatnonzero(labels > 0)[::37].copy()
    return Example(scaled(image), labels, fields, sizes, at_edge, size, targets, inside)
