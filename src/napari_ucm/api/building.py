"""From an image, a contour map or labels made elsewhere to a hierarchy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_mask, check_shape
from ..core.files import PathLike
from ..core.lazy import is_lazy
from ..core.memory import ORIENTED_BYTES, PLAIN_BYTES, SURELY_FREE
from ..core.progress import Progress, cancellable, silent
from ..detectors.base import CLOSED_LINES, Detector, is_binary
from ..detectors.guess import Guess, guess_detector, guess_splitter
from ..detectors.registry import MISPLACED
from ..hierarchy import votes
from ..hierarchy.construct import check_contour_map, construct, is_oriented
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import Merge
from ..image.image import is_grey, sums_to_one
from ..io.read.image_file import ImageFile, as_array, source_of
from ..metrics.looks import is_speckled, middle_plane
from .hierarchy import Hierarchy, hierarchy_or_series
from .pipeline import (
    BuildOptions,
    as_it_is_now,
    bytes_a_pixel,
    contours_of,
    default_detector,
    detector_for,
    segment_source,
)
from .result import as_label_array, as_result, is_array

MOST_CLASSES = 8
AFFINITY_BYTES = 40  # for each pixel, besides the channels


def build(
    contour_map: ArrayLike | ImageFile | Contours,
    *,
    angles: ArrayLike | None = None,
    offsets: ArrayLike | None = None,
    orient: bool | None = None,
    mask: ArrayLike | None = None,
    spacing: Sequence[float] | None = None,
    min_size: int | None = None,
    leaves: ArrayLike | None = None,
    merge: Merge | None = None,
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
    contour_map : 2D or 3D array, ImageFile or Contours
        High on boundaries. NaN is outside the mask. A map with negative values is shifted to start at 0.
        A grey picture that was saved as RGB is one 2D map.
    angles : (K,) array, optional
        Makes `contour_map` an (H, W, K) stack of strengths at these tangent angles, in radians from
        +x (columns) towards +y (rows).
    offsets : list of tuples, optional
        Makes `contour_map` affinities of shape `(C, *space)`, from 0 to 1: [c, p] is high if the pixels p and
        p + `offsets[c]` belong together. They need a direct neighbour along each axis, such as (-1, 0) and
        (0, -1). A height is then one minus the mean affinity across a boundary.
    orient : bool, optional
        Whether to weigh each boundary by the contours that run along it (the OWT). The directions of a
        plain map are estimated from its ridges, by default only in 2D. `Contours` bring their own, or none.
    mask : array, optional
        Zero where there is nothing to segment. Parts that it separates never merge.
    spacing : sequence of float, optional
        The pixel size along each axis. Boundaries are weighted by physical area.
    min_size : int, optional
        A leaf of fewer pixels joins the neighbour behind its weakest boundary before merging starts. A
        smaller island of the mask becomes 0.
    leaves : array, optional
        Your own finest partition, in place of the watershed. 0 is a region like any other.
    merge : str or function, optional
        The merge rule. The default is the detector's own, or the paper's "mean". A function gets the region
        graph, and returns a height for each of its boundaries.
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
    options = BuildOptions(merge, min_size, min_depth, store, blockwise, block, memory)
    if angles is not None and offsets is not None:
        raise ValueError("Give `angles` for an oriented map, or `offsets` for affinities, not both.")
    if isinstance(contour_map, Contours):
        if angles is not None or offsets is not None:
            raise ValueError("Contours are complete; pass `angles` or `offsets` only with an array.")
        contours = contour_map
    elif offsets is not None:
        links = as_array(contour_map)
        options.require_whole(links.shape[1:], AFFINITY_BYTES + 8 * len(links), "Build one block at a time.")
        contours = Contours.from_affinities(links, offsets)
    elif angles is not None:
        contours = Contours(as_array(contour_map), angles=np.asarray(angles))
    else:
        strength = _single_map(contour_map, spacing)
        contours = Contours(strength, merge=CLOSED_LINES if is_binary(strength) else "mean")
        orient = strength.ndim == 2 if orient is None else orient
    check_contour_map(shape := np.shape(contours.strength))
    file = contour_map if isinstance(contour_map, ImageFile) else None
    spacing = tuple(np.ravel(spacing)) if spacing is not None else (file and file.spacing) or contours.spacing
    own: dict[str, Any] = {"spacing": spacing, "leaves": contours.leaves if leaves is None else leaves}
    pixel_bytes = ORIENTED_BYTES[len(shape)] if is_oriented(contours, orient) else PLAIN_BYTES
    if options.wants_blocks(shape, pixel_bytes, is_lazy(contours.strength)):
        from .large import build_large

        tree = build_large(replace(contours, **own), options, progress, orient, mask)
    else:
        options.require_whole(shape, pixel_bytes, "Leave out blockwise=False.")
        if angles is not None:
            contours = Contours.from_stack(contours.strength, angles)
        if mask is not None:
            own["mask"] = np.asarray(mask) if contours.mask is None else as_mask(mask, shape) & contours.mask
        contours = options.applied(replace(contours, **own))
        with cancellable(progress) as report:
            tree = construct(contours, orient, progress=report, min_depth=min_depth, memory=memory)
    built = Hierarchy.of_tree(tree)
    if file is not None and file.spacing:
        geometry = file.geometry.given(built.document.axes.letters, spacing)
        built.source = replace(built.source, geometry=geometry)
    return built


def _single_map(contour_map: Any, spacing: Sequence[float] | None) -> Any:
    """Refuses what is likely no volume, unless a spacing or the file's axes say that it is one."""
    array, axes = as_array(contour_map), getattr(contour_map, "axes", None)
    axes = axes if isinstance(axes, str) else ""
    if array.ndim == 4 or set(axes) - set("ZYXS"):
        raise ValueError(
            f"A contour map must be 2D or 3D, but this one has shape {array.shape}. For affinities give "
            '`offsets`, and for a movie or channels use segment(image, "contour-map", axes=).'
        )
    is_volume = "Z" in axes or (spacing is not None and np.size(spacing) == 3)
    if array.ndim != 3 or is_volume or is_lazy(array) or array.dtype.kind not in "biuf" or array.size == 0:
        return array
    for axis in (-1, 0):
        planes = np.moveaxis(array, axis, 0)
        if len(planes) <= MOST_CLASSES and min(planes.shape[1:]) > 2 * MOST_CLASSES:
            if axis and len(planes) in (3, 4) and is_grey(planes[:3]):
                return planes[0]
            if sums_to_one(planes):
                raise ValueError(
                    f"These are the probabilities of {len(planes)} classes. Which channel is the boundary? "
                    'Give that one alone, or use segment(array, "contour-map", boundary=, foreground=).'
                )
            if axis and len(planes) > 1:
                likely = "a colour image: use segment" if len(planes) in (3, 4) else "one map for each angle"
                raise ValueError(
                    f"Shape {array.shape} looks like {likely}. For an oriented map give `angles`; "
                    "for a volume, give a `spacing` of three numbers."
                )
    return array


def detect(
    image: ArrayLike | ImageFile,
    detector: str | Detector | Callable[..., Any] | None = None,
    *,
    axes: str | None = None,
    channel: int | str | None = None,
    spacing: Sequence[float] | None = None,
    mask: ArrayLike | None = None,
    **options: Any,
) -> Contours:
    """Find the contours of one 2D or 3D image, for `build`. Their `strength` is the contour map.

    The arguments are as in `segment`.

    Examples
    --------
    >>> step = np.repeat([[0, 255]], 8, axis=1).repeat(4, axis=0)
    >>> int(detect(step, "gradient").strength[0].argmax()) in (7, 8)
    True
    """
    source = source_of(image, detector, mask, axes=axes, channel=channel, spacing=spacing)
    if (layout := source.axes).frame_axes:
        raise ValueError(f"detect takes one frame, not the axes {layout.letters}. Pick one, or use segment.")
    finder, advice = detector_for(source, detector, **options), "Use segment, which works block by block."
    BuildOptions().require_whole(layout.label_shape, bytes_a_pixel(source, finder), advice)
    return contours_of(source, (), finder)


def guess(
    image: ArrayLike | ImageFile,
    *,
    axes: str | None = None,
    channel: int | str | None = None,
    slices: bool = False,
) -> Guess:
    """Judge from its pixels what an image shows, as `segment`, the widget and the command do.

    The arguments are as in `segment`. One plane is looked at.

    Returns
    -------
    Guess
        `detector` is "contour-map", "cells", "photo" or "labels"; `options` are its settings, such as
        `invert`; and `words` say it plainly.

    Examples
    --------
    >>> from skimage.data import astronaut
    >>> guess(astronaut()).detector
    'photo'
    """
    return default_detector(source_of(image, axes=axes, channel=channel, slices=slices))


def segment(
    image: ArrayLike | ImageFile,
    detector: str | Detector | Callable[..., Any] | None = None,
    spacing: Sequence[float] | None = None,
    *,
    axes: str | None = None,
    channel: int | str | None = None,
    slices: bool = False,
    mask: ArrayLike | None = None,
    merge: Merge | None = None,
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
    image : array or ImageFile
        What `read_image` returns brings its axes, voxel size and channel names. Otherwise a last axis of 3 is
        colour, one of 2 or 4 is channels (unless the fourth looks like alpha), and all others are space.
    detector : str, function or Detector, optional
        By default the one that `guess` gives; if that lacks one of the `options`, "gradient" or "cells".
        A function gets each frame as an array, with `options`, and returns a contour map or `Contours`.
    spacing : sequence of float, optional
        The pixel size along each space axis.
    axes : str, optional
        A letter for each axis, such as "TYX" or "ZCYX"; S is RGB(A). By default, an xarray's own.
    channel : int or str, optional
        Use this channel alone, by its number or its name.
    slices : bool
        Give each Z slice a hierarchy of its own.
    mask, merge, min_size, min_depth, store, blockwise, block, memory, progress
        As in `build`. The frames of a lazy movie are read whole if they fit in memory, and so is an image
        whose detector cannot work on blocks.
    **options
        The detector's own settings, such as `scale`.

    Returns
    -------
    Hierarchy, or a Series of them, built on demand, if there are frames or slices. It keeps a copy of
    `image`, unless that is lazy or mapped from a file.

    Examples
    --------
    >>> from skimage import data
    >>> int(segment(data.coins(), "cells").cut().max())
    24
    """
    if name := next((name for name in ("threshold", "regions") if name in options), None):
        raise ValueError(f"segment has no argument {name!r}. {MISPLACED[name]}")
    how = BuildOptions(merge, min_size, min_depth, store, blockwise, block, memory)
    named = {"channel": channel, "slices": slices, "min_size": min_size, "min_depth": min_depth}
    source = source_of(image, detector, mask, axes=axes, spacing=spacing, options=options, **named)
    document = segment_source(source, how, progress, detector=detector)
    document.annotations.appearance = False
    if not document.frame_axes:  # the pipeline copies only what frames are still to be built from
        is_large = (
            document.is_stored and type(source.image) is np.ndarray and source.image.nbytes > SURELY_FREE
        )
        kept = None if is_large else as_it_is_now(source.image)
        document.source, document.saves_image = replace(document.source, image=kept), False
    return hierarchy_or_series(document)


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
    labels : array, ImageFile or work; or a list of them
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
    is_several = isinstance(labels, list | tuple) and (not is_array(labels[0]) or np.ndim(labels[0]) >= 2)
    return [as_array(as_label_array(each)) for each in (labels if is_several else [labels])]
