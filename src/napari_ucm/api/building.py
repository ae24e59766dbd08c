"""From an image or a contour map to a hierarchy."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import as_mask
from ..core.atomic import PathLike
from ..core.lazy import is_lazy, without_names
from ..core.memory import CHANNEL_BYTES, ORIENTED_BYTES, PLAIN_BYTES
from ..core.progress import Progress, portion, silent
from ..detectors.base import Detector
from ..detectors.registry import default_detector, get_detector
from ..editing.series import Frame, Series
from ..editing.settings import Settings
from ..editing.source import Source
from ..hierarchy.construct import check_contour_map, construct, is_oriented
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import MergeRule, merge_rule
from ..hierarchy.tree import Hierarchy
from ..image.axes import Axes, letters_for
from ..io.read.image_file import ImageFile
from .limits import Limits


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
    min_depth: float = 0,
    store: PathLike | None = None,
    blockwise: bool | None = None,
    block: Sequence[int] | int | None = None,
    memory: float | None = None,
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
    min_depth : float
        Basins shallower than this, in the map's units, are filled and drain into a neighbour. It
        bounds the number of leaves of a noisy image.
    store : path, optional
        Work block by block, and keep the leaves in this Zarr folder rather than a temporary one. A run
        that was interrupted resumes from it.
    blockwise : bool, optional
        Whether to work block by block on Dask, which makes the leaves, cuts and maps lazy arrays. By
        default, for a Dask or Zarr array, with a `store`, or if the image would not fit in memory.
    block : int or sequence of int, optional
        The shape of a block. A plain map gives the same hierarchy for any.
    memory : float, optional
        The bytes that may be used; by default, what is free. Work that needs more raises `TooLarge`.
    progress : callable, optional
        Called with each step's name and the share done. Raise from it to cancel.

    Examples
    --------
    >>> ridges = np.array([[0, 2, 0, 7, 0]] * 2)
    >>> tree = build(ridges)
    >>> tree.heights.tolist(), tree.cut(2)[0].tolist()
    ([2.0, 7.0], [1, 1, 1, 1, 2])
    """
    limits = Limits(min_depth, store, blockwise, block, memory)
    settle = _Choices(merge, min_size)
    if isinstance(contour_map, Contours) and angles is not None:
        raise ValueError("Contours have their own angles; pass `angles` only with an array.")
    contours = contour_map if isinstance(contour_map, Contours) else Contours(as_array(contour_map))
    shape = np.shape(contours.strength)
    check_contour_map(shape)
    spacing = contours.spacing if spacing is None else tuple(np.ravel(spacing))
    pixel_bytes = ORIENTED_BYTES[len(shape)] if is_oriented(contours, orient) else PLAIN_BYTES
    if limits.wants_blocks(shape, pixel_bytes, is_lazy(contours.strength)):
        from .large import build_large

        return build_large(
            replace(contours, spacing=spacing), angles, orient, mask, leaves, settle, limits, progress
        )

    limits.require_whole(shape, pixel_bytes, "Leave out blockwise=False.")
    if angles is not None:
        contours = Contours.from_stack(contours.strength, angles)
    if mask is not None and contours.mask is not None:
        mask = as_mask(mask, contours.strength.shape) & contours.mask
    contours = replace(contours, spacing=spacing, mask=contours.mask if mask is None else np.asarray(mask))
    return construct(settle(contours), orient, leaves, progress, min_depth, memory)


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
    array, layout = as_array(image), axes_of(image, axes)
    if layout.frame_axes:
        raise ValueError(
            f"detect takes one frame, but the axes are {layout.letters}. Pick a frame, or use segment."
        )
    Limits().require_whole(
        layout.label_shape, _bytes_a_pixel(layout, channel), "Use segment, which works block by block."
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
    min_depth: float = 0,
    store: PathLike | None = None,
    blockwise: bool | None = None,
    block: Sequence[int] | int | None = None,
    memory: float | None = None,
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
        A letter for each axis, such as "TYX" or "ZCYX"; S is RGB(A). By default, an xarray's own.
    channel : int, optional
        Use this channel alone.
    slices : bool
        Give each Z slice a hierarchy of its own.
    mask, merge, min_size, min_depth, store, blockwise, block, memory, progress
        As in `build`. The frames of a lazy movie are read whole if they fit in memory, and so is an image
        whose detector cannot work on blocks.
    **options
        The detector's own settings, such as `scale`.

    Returns
    -------
    Hierarchy, or a Series of them, built on demand, if there are frames or slices. A Series reads
    `image` as it goes, so leave that array unchanged.
    """
    layout = axes_of(image, axes, slices)
    finder = _detector_for(layout, channel, detector, options)
    limits, choices = Limits(min_depth, store, blockwise, block, memory), _Choices(merge, min_size)
    build_frame = _Segmenter(as_array(image), layout, channel, spacing, mask, finder, choices, limits)
    made = (
        Series(layout.label_shape, layout.frame_axes, build_frame)
        if layout.frame_axes
        else build_frame((), progress)
    )
    sizes = None if spacing is None or np.size(spacing) == 1 else tuple(map(float, spacing))
    made.source = Source(settings=Settings(axes=layout.letters, slices=slices, spacing=sizes))  # for exports
    return made


def as_array(image: Any) -> Any:
    """Lazy arrays stay lazy, so that only the parts asked for are read."""
    if isinstance(image, str | os.PathLike | ImageFile):
        raise TypeError("Give an array, such as `read_image(path).data`. For files, use `segment_files`.")
    image = without_names(image)
    return image if is_lazy(image) else np.asanyarray(image)


def axes_of(image: Any, axes: str | None, slices: bool = False) -> Axes:
    """Those given; or else an xarray's, if it names them all; or else the default."""
    shape = as_array(image).shape
    if axes is None and without_names(image) is not image:
        with suppress(ValueError):
            return Axes.of(shape, letters_for(image.dims), slices)
    return Axes.of(shape, axes, slices)


@dataclass(frozen=True)
class _Choices:
    """The user's, checked at once and applied to contours later."""

    merge: str | MergeRule | None
    min_size: int | None

    def __post_init__(self) -> None:
        if self.min_size is not None and not self.min_size >= 0:
            raise ValueError(f"min_size is a number of pixels, and cannot be {self.min_size}.")

    def __call__(self, contours: Contours) -> Contours:
        rule = merge_rule(contours.merge) if self.merge is None else self.merge
        if not isinstance(contours.merge, str) and rule == contours.merge.name:
            rule = contours.merge  # the detector's own version of a rule knows its level
        min_size = contours.min_size if self.min_size is None else self.min_size
        return replace(contours, merge=merge_rule(rule), min_size=min_size)


@dataclass(frozen=True)
class _Segmenter:
    """Builds any one frame. It is no closure, so that a `Series` can be pickled."""

    array: Any
    layout: Axes
    channel: int | None
    spacing: Sequence[float] | None
    mask: Any
    detector: Detector
    choices: _Choices
    limits: Limits

    def __call__(self, frame: Frame, progress: Progress) -> Hierarchy:
        layout, limits, advice = self.layout, self.limits, "Leave out blockwise=False."
        shape, pixel_bytes = layout.frame_layout.space_shape, _bytes_a_pixel(layout, self.channel)
        given = frame, self.channel, self.spacing, self.mask
        if limits.wants_blocks(shape, pixel_bytes, is_lazy(self.array) and not frame):
            from .large import segment_large

            tree = segment_large(self.array, layout, *given, self.detector, self.choices, limits, progress)
            if tree is not None:
                return tree
            advice = "This detector needs the whole image: choose another one, or a coarser level."
        limits.require_whole(shape, pixel_bytes, advice)
        progress("Detecting contours", 0)
        contours = self.choices(self.detector(layout.image(self.array, *given)))
        rest = portion(progress, 0.4, 1)
        if limits.blockwise or limits.store is not None:
            return build(contours, **vars(limits), progress=rest)
        return construct(contours, None, None, rest, limits.min_depth, limits.memory)


def _bytes_a_pixel(layout: Axes, channel: int | None) -> int:
    channels = 1 if channel is not None else math.prod(layout.shape) // max(math.prod(layout.label_shape), 1)
    return ORIENTED_BYTES[len(layout.space)] + CHANNEL_BYTES * channels


def _detector_for(
    layout: Axes, channel: int | None, detector: str | Detector | None, options: dict[str, Any]
) -> Detector:
    if detector is None:
        detector = default_detector(layout.colour and channel is None, len(layout.space))
    return get_detector(detector, **options)
