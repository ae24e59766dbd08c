"""What the result of a document is measured against: its image's channels and its voxel size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.lazy import as_dask, is_lazy
from ..image.axes import SPACE, Axes, Frame
from ..measure.pieces import ResultPieces
from ..measure.regions import Pixels
from ..measure.result import LabelFrame
from ..measure.scans import Channel
from .objects import Origin
from .result import FrameResult
from .source import Source

MAP_DETECTORS = ("contour-map", "oriented-map", "affinities", "labels")  # their input holds no intensities


def label_frame(result: FrameResult, source: Source, frame: Frame, columns: tuple[str, ...]) -> LabelFrame:
    picked = [label for label, each in result.objects.items() if each.origin != Origin.CORRECTED]
    return LabelFrame(
        ResultPieces(result.labelling, result.tree, result.unfiltered, result.nuclei),
        frame_pixels(source, frame),
        result.classes,
        locked=result.foreground.objects.locked,
        picked=picked if result.fill == "cut" else None,
        tree=result.tree,
        columns=columns,
        objects=result.objects,
        whole_masks=result.whole_masks,
    )


def frame_pixels(source: Source, frame: Frame) -> Pixels:
    """No pixel is read or copied. Sums over leaves are kept by channel, so a frame keeps its channels."""
    if frame not in source.memo:
        source.memo[frame] = _frame_pixels(source, frame)
    return source.memo[frame]


def _frame_pixels(source: Source, frame: Frame) -> Pixels:
    settings, channels, mask = source.settings, [], source.mask
    letters = "".join(
        letter for letter in (settings.axes or "").upper() if letter in SPACE[settings.slices :]
    )
    if source.image is not None:
        if settings.detector not in MAP_DETECTORS:
            channels = channels_of(source.image, source.axes, frame, source.channels)
        if mask is not None and frame and np.shape(mask) == source.axes.label_shape:
            mask = source.axes.of_labels.channels(mask, frame)[0]
    elif frame:
        mask = None
    spacing, has_nuclei = (
        source.geometry.spacing(letters or SPACE),
        settings.options.get("nuclei") is not None,
    )
    return Pixels(channels, spacing, source.geometry.unit, letters, has_nuclei, mask)


def readable(array: Any) -> Any:
    """A numpy array, or a Dask array for anything kept in chunks."""
    return as_dask(array) if is_lazy(array) else np.asarray(array)


def channels_of(image: Any, axes: Axes, frame: Frame, names: Sequence[str] = ()) -> list[Channel]:
    planes = axes.channels(readable(image), frame)
    return [Channel(name, planes[number]) for number, name in enumerate(axes.channel_names(names))]
