"""The planes, and parts of planes, to learn from, so that time and memory do not grow with the images."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...core.arrays import Array
from ...core.grid import Box, Grid, box_at, box_shape, corner_of, grown, whole_box
from ...image.image import Image
from ..cells.detector import coarse_axis
from ..cells.exposure import Exposure
from ..cells.sizing import Lattice
from .labels import DELETED, Kind, Marks

MOST_PIXELS = 3 * 320**2  # in all windows, as the network sees them
SIDE, MARGIN = 448, 48
MOST_SECTIONS = 16  # along one axis of a volume


class Excerpt(NamedTuple):
    frame: int
    channels: Array
    spacing: tuple[float, ...]  # in pixels of the frame's finest axis
    marks: Marks
    section: bool  # of a volume that is seen from three sides

    def lattice(self, step: float) -> Lattice:
        return Lattice.over(self.marks.kinds.shape, self.spacing, step / min(self.spacing))

    def seen(self, step: float, exposure: Exposure) -> tuple[Array, Marks]:
        """The network's input, and the marks on the same grid. Its mirrored padding is unlabelled."""
        lattice = self.lattice(step)
        plane = lattice.sample(self.channels, exposure, whole_box(lattice.shape))
        places = [
            np.minimum((np.arange(side) + 0.5) * each, length - 1).astype(int)
            for side, each, length in zip(lattice.shape, lattice.steps, self.marks.kinds.shape, strict=True)
        ]
        padding = [(0, full - side) for full, side in zip(plane.shape[1:], lattice.shape, strict=True)]
        return plane, Marks(*(np.pad(each[np.ix_(*places)], padding) for each in self.marks))


def choose_windows(
    images: Sequence[Image],
    truths: Sequence[Array],
    drawn: Sequence[Array],
    step: float,
    read: Callable[[Array], Marks],
) -> list[Excerpt]:
    """Deletions come first. Then the images take turns to give their window with most outlines.

    `drawn` is True on their labels.
    """
    queues = []
    for frame, (image, truth) in enumerate(zip(images, truths, strict=True)):
        boxes = [(frame, *each) for each in _boxes(image, truth, drawn[frame], step)]
        queues.append(sorted(boxes, key=lambda each: -np.count_nonzero(np.diff(truth[each[1]].squeeze()))))
    turns = filter(None, chain(*zip_longest(*queues)))
    windows: list[Excerpt] = []
    left = float(MOST_PIXELS)
    for frame, box, axes in sorted(turns, key=lambda each: DELETED not in truths[each[0]][each[1]]):
        image, shape = images[frame], [box_shape(box)[axis] for axis in axes]
        marks = read(truths[frame][box].reshape(shape))
        if image.mask is not None:
            inside = image.mask[box].reshape(shape)
            kinds = np.where(inside, marks.kinds, Kind.UNLABELLED).astype(np.uint8)
            marks = Marks(kinds, marks.cells * inside)
        spacing = tuple(image.spacing[axis] / min(image.spacing) for axis in axes)
        section = image.ndim == 3 and coarse_axis(image.shape, image.spacing, step) is None
        window = Excerpt(frame, image.channels[:, *box].reshape(-1, *shape), spacing, marks, section)
        left -= max(math.prod(window.lattice(step).shape), 96**2)
        if windows and left < 0:
            break
        windows.append(window)
    return windows


def _boxes(image: Image, truth: Array, drawn: Array, step: float) -> Iterator[tuple[Box, list[int]]]:
    """Boxes that hold labels, each with the two axes of its plane."""
    for plane, axes in _planes(image, truth, drawn, step):
        steps = step * min(image.spacing) / np.array(image.spacing)
        bounds = ndimage.find_objects(drawn[plane].view(np.uint8))[0]
        bounds = grown(bounds, np.ceil(MARGIN * steps).astype(int).tolist(), drawn[plane].shape)
        corner = np.add(corner_of(plane), corner_of(bounds))
        for tile in Grid.even(box_shape(bounds), math.ceil(SIDE * steps[axes].max())).boxes():
            box = box_at((corner + corner_of(tile)).tolist(), box_shape(tile))
            if drawn[box].any():
                yield box, axes


def _planes(image: Image, truth: Array, drawn: Array, step: float) -> Iterator[tuple[Box, list[int]]]:
    whole = whole_box(truth.shape)
    if truth.ndim == 2:
        yield from [(whole, [0, 1])] if drawn.any() else []
        return
    flat = drawn_axis(truth, drawn)
    flat = coarse_axis(image.shape, image.spacing, step) if flat is None else flat
    for normal in range(3) if flat is None else [flat]:
        axes = [axis for axis in range(3) if axis != normal]
        held = np.flatnonzero(drawn.any(axis=tuple(axes)))
        count = min(len(held), MOST_SECTIONS // (3 if flat is None else 1))
        for at in held[((np.arange(count) + 0.5) * len(held) / max(count, 1)).astype(int)].tolist():
            yield (*whole[:normal], slice(at, at + 1), *whole[normal + 1 :]), axes


def drawn_axis(truth: Array, drawn: Array) -> int | None:
    """The axis of a volume whose sections were labelled one by one, if there is one."""
    carried = [
        np.count_nonzero((np.diff(truth, axis=axis) == 0) & np.delete(drawn, 0, axis))
        for axis in range(truth.ndim)
    ]
    return int(np.argmin(carried)) if min(carried) < 0.3 * max(carried) else None
