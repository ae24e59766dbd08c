"""From an image or a contour map to a hierarchy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..detectors.base import Detector
from ..detectors.registry import default_detector, get_detector
from ..hierarchy.arrays import as_mask
from ..hierarchy.axes import Axes
from ..hierarchy.construct import construct
from ..hierarchy.contours import Contours
from ..hierarchy.progress import Progress, portion, silent
from ..hierarchy.rules import MergeRule
from ..hierarchy.series import Frame, Series
from ..hierarchy.tree import Hierarchy


def build(
    contour_map: ArrayLike | Contours,
    *,
    angles: ArrayLike | None = None,
    orient: bool | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    min_size: int | None = None,
    leaves: ArrayLike | None = None,
    merge: str | MergeRule | None = None,
    progress: Progress = silent,
) -> Hierarchy:
    """Turn a contour map into a hierarchy of regions (Arbeláez et al., CVPR 2009).

    Parameters
    ----------
    contour_map : 2D or 3D array, or Contours
        High on boundaries. NaN is outside the mask. A map with negative values is shifted to start at 0.
    angles : (K,) array, optional
        Makes `contour_map` an (H, W, K) stack of strengths at these tangent angles, in radians from
        +x (columns) towards +y (rows).
    orient : bool, optional
        Whether to weigh each boundary by the contours that run along it (the OWT). By default, only
        if they have directions. True estimates those of a plain map from its ridges.
    mask : array, optional
        Zero where there is nothing to segment. Parts that it separates never merge.
    spacing : sequence of float, optional
        The pixel size along each axis. Boundaries are weighted by physical area.
    min_size : int, optional
        A leaf of fewer pixels joins the neighbour behind its weakest boundary before merging starts.
    leaves : array, optional
        Your own finest partition, in place of the watershed. 0 is a region like any other.
    merge : str, optional
        The merge rule. The default is the detector's own, or the paper's "mean".
    progress : callable, optional
        Called with each step's name and the share done. Raise from it to cancel.

    Examples
    --------
    >>> ridges = np.array([[0, 2, 0, 7, 0]] * 2)
    >>> tree = build(ridges)
    >>> tree.heights.tolist(), tree.cut(2)[0].tolist()
    ([2.0, 7.0], [1, 1, 1, 1, 2])
    """
    if isinstance(contour_map, Contours):
        if angles is not None:
            raise ValueError("Contours have their own angles; pass `angles` only with an array.")
        contours = contour_map
    else:
        contours = (
            Contours(np.asanyarray(contour_map))
            if angles is None
            else Contours.from_stack(contour_map, angles)
        )
    if mask is not None and contours.mask is not None:
        mask = as_mask(mask, contours.strength.shape) & contours.mask
    if min_size is not None and not min_size >= 0:
        raise ValueError(f"min_size is a number of pixels, and cannot be {min_size}.")
    if not isinstance(contours.merge, str) and merge == contours.merge.name:
        merge = None  # the detector's own version of that rule knows its level
    given: dict[str, Any] = {"mask": mask, "spacing": spacing, "min_size": min_size, "merge": merge}
    contours = replace(contours, **{name: value for name, value in given.items() if value is not None})
    return construct(contours, orient, leaves, progress)


def detect(
    image: ArrayLike,
    detector: str | Detector | None = None,
    *,
    axes: str | None = None,
    channel: int | None = None,
    spacing: Sequence[float] | None = None,
    mask: ArrayLike | None = None,
    **options: Any,
) -> Contours:
    """Find the contours of one 2D or 3D image. The arguments are those of `segment`."""
    array = _as_array(image)
    layout = Axes.of(array.shape, axes)
    if layout.frame_axes:
        raise ValueError(
            f"detect takes one frame, but the axes are {layout.letters}. Pick a frame, or use segment."
        )
    return _detector_for(layout, channel, detector, options)(layout.image(array, (), channel, spacing, mask))


def segment(
    image: ArrayLike,
    detector: str | Detector | None = None,
    spacing: Sequence[float] | None = None,
    *,
    axes: str | None = None,
    channel: int | None = None,
    slices: bool = False,
    mask: ArrayLike | None = None,
    merge: str | MergeRule | None = None,
    min_size: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Any:
    """Detect contours and build their hierarchy.

    Parameters
    ----------
    image : array
        A last axis of 3 or 4 is colour and all others are space, unless `axes` says otherwise.
    detector : str or Detector, optional
        By default "photo" for a 2D colour image, and "gradient" otherwise.
    spacing : sequence of float, optional
        The pixel size along each space axis.
    axes : str, optional
        A letter for each axis, such as "TYX" or "ZCYX"; S is RGB(A).
    channel : int, optional
        Use this channel alone.
    slices : bool
        Give each Z slice a hierarchy of its own.
    mask, merge, min_size, progress
        As in `build`.
    **options
        The detector's own settings, such as `scale`.

    Returns
    -------
    Hierarchy, or a Series of them, built on demand, if there are frames or slices.
    """
    array = _as_array(image)
    layout = Axes.of(array.shape, axes, slices)
    finder = _detector_for(layout, channel, detector, options)

    def build_frame(frame: Frame, progress: Progress) -> Hierarchy:
        progress("Detecting contours", 0)
        contours = finder(layout.image(array, frame, channel, spacing, mask))
        return build(contours, merge=merge, min_size=min_size, progress=portion(progress, 0.4, 1))

    return (
        Series(layout.label_shape, layout.frame_axes, build_frame)
        if layout.frame_axes
        else build_frame((), progress)
    )


def _as_array(image: Any) -> Any:
    """Lazy arrays stay lazy, so that only the frames asked for are read."""
    return image if hasattr(image, "chunks") and not hasattr(image, "dims") else np.asanyarray(image)


def _detector_for(
    layout: Axes, channel: int | None, detector: str | Detector | None, options: dict[str, Any]
) -> Detector:
    if detector is None:
        detector = default_detector(layout.colour and channel is None, len(layout.space))
    return get_detector(detector, **options)
