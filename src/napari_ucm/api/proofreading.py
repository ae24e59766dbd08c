"""From labels made elsewhere to a hierarchy that starts as those labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, check_shape
from ..core.progress import Progress, silent
from ..detectors.guess import guess_detector, guess_splitter
from ..hierarchy import votes
from ..io.read.image_file import ImageFile
from ..metrics.looks import is_speckled, middle_plane
from .building import as_array, source_of
from .hierarchy import hierarchy_or_series
from .pipeline import as_it_is_now, segment_source
from .result import as_result


def from_labels(
    labels: ArrayLike | Sequence[ArrayLike],
    image: ArrayLike | None = None,
    detector: Any = None,
    *,
    spacing: Sequence[float] | None = None,
    axes: str | None = None,
    channel: int | str | None = None,
    slices: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Any:
    """Open a result of another program for proofreading, or let several labellings vote.

    `cut()` is the labels exactly as given, ids and background included. Below the level 0.5 they split along
    the image's contours, and above it they merge, the weakest boundary first. A region that you do not touch
    keeps its id.

    Parameters
    ----------
    labels : array, or list of arrays
        Whole numbers, with 0 for the background. With several labellings, a boundary's height is about the
        share of them that draw it, and `cut()` is the majority, with the first one's ids where it can.
    image : array or ImageFile, optional
        What was labelled. Without it, regions split at their necks.
    detector : str, function or Detector, optional
        Finds the image's contours. By default it is chosen from the pixels.
    spacing, axes, channel, slices, progress, **options
        As in `segment`. `axes` are those of the image if there is one.

    Returns
    -------
    Hierarchy, or Series if there are frames or slices.

    Examples
    --------
    >>> tree = from_labels(np.array([[0, 7, 7, 30, 30, 30]] * 2))
    >>> tree.cut()[0].tolist()
    [0, 7, 7, 30, 30, 30]
    """
    labellings = _each_labelling(labels)
    given = image if image is not None else labels if isinstance(labels, ImageFile) else labellings[0]
    pixels = as_array(given)
    axes = axes or (given.axes if isinstance(given, ImageFile) else None)
    axes = axes or as_result(labellings[0]).axes.of_image(pixels).letters
    source = source_of(given, axes=axes, channel=channel, slices=slices, spacing=spacing)
    layout = source.axes
    if image is None:
        detector, options = "labels", {}
    elif detector is None:
        if is_speckled(middle_plane(labellings[0])) and guess_detector(pixels, layout).detector == "labels":
            raise ValueError("These look swapped. The labels come first: from_labels(labels, image).")
        found = guess_splitter(pixels, layout, source.settings.channel)
        detector, options = found.detector, found.options | options
    for each in labellings:
        check_shape(each, layout.label_shape, "array of labels", "first one" if image is None else "image")
    source = replace(source, settings=replace(source.settings, options=options), labels=tuple(labellings))
    document = segment_source(source, progress=progress, detector=detector)
    if not layout.frame_axes:
        document.source = replace(document.source, image=None if image is None else as_it_is_now(pixels))
    return hierarchy_or_series(document)


def disagreement(labellings: Sequence[ArrayLike]) -> Array:
    """Show where several labellings of one 2D or 3D image differ.

    Parameters
    ----------
    labellings : list of arrays
        Their ids need not match.

    Returns
    -------
    float32 array
        For each pixel, the share of the labellings that put it in another region than their majority does.

    Examples
    --------
    >>> disagreement([np.array([[1, 1, 1, 2, 2]]), np.array([[5, 5, 6, 6, 6]])])[0].tolist()
    [0.0, 0.0, 0.5, 0.0, 0.0]
    """
    arrays = _each_labelling(labellings)
    return votes.disagreement(from_labels(arrays).cut(), votes.as_labellings(arrays, arrays[0].shape))


def _each_labelling(labels: Any) -> list[Any]:
    if isinstance(labels, list | tuple) and not labels:
        raise ValueError("Give at least one array of labels.")
    is_several = isinstance(labels, list | tuple) and len(np.shape(labels[0])) >= 2
    return [as_array(each) for each in (labels if is_several else [labels])]
