"""A labelled image, ready to be cropped."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage as ndi
from skimage.measure import label

from napari_ucm.core.jit import kernel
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


@kernel
def _drifted(direction: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The flat index of where each pixel comes to rest."""
    height, width = inside.shape
    ends = np.zeros(inside.shape, np.int64)
    for row, column in zip(*np.nonzero(inside)):  # noqa: B905
        y, x = row + 0.5, column + 0.5
        for _ in range(60):
            dy, dx = direction[0, int(y), int(x)], direction[1, int(y), int(x)]
            length = np.sqrt(dy * dy + dx * dx) + 0.15
            y, x = min(max(y + dy / length, 0), height - 0.5), min(max(x + dx / length, 0), width - 0.5)
        ends[row, column] = int(y) * width + int(x)
    return ends


def matches(direction: np.ndarray, inside: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each pixel, the IoU of the object that the network draws there with the nearest true one."""
    ends, reached = _drifted(direction, inside), np.zeros(inside.shape, np.uint8)
    reached.ravel()[ends[inside]] = 1
    count, centres = cv2.connectedComponents(cv2.dilate(reached, np.ones((2, 2), np.uint8)))
    drawn, labels = centres.ravel()[ends] * inside, np.maximum(labels, 0).astype(np.int16)
    true = label(labels, connectivity=1)  # a mirrored crop shows a cell more than once
    shared = np.bincount((true * count + drawn).ravel(), minlength=(true.max() + 1) * count).reshape(
        -1, count
    )
    iou = shared / np.maximum(shared.sum(0) + shared.sum(1)[:, None] - shared, 1)
    return iou[1:].max(0, initial=0)[drawn].astype(np.float32)
