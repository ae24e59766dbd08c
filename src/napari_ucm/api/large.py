"""Prepare what `build` and `segment` were given for the blockwise path. Importing this loads Dask."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from ..blockwise.pipeline import Plan, construct_blockwise
from ..blockwise.reliefs import Detected, Finder
from ..blockwise.staging import TILES, least_leaves, mosaic, trial_tiles
from ..core.arrays import as_float32, as_mask, as_spacing, check_shape
from ..core.lazy import as_dask
from ..core.memory import MOST_GRAPH_BYTES_A_PIXEL, TooLarge, free_memory, require_graph, size_text
from ..core.progress import Progress
from ..core.runs import Runs
from ..detectors.base import Detector
from ..editing.source import Source
from ..hierarchy.contours import Contours
from ..hierarchy.merging.rules import merge_rule
from ..hierarchy.tree import Tree
from ..image.axes import Frame

if TYPE_CHECKING:
    from .pipeline import BuildOptions


def build_large(
    contours: Contours,
    options: "BuildOptions",
    progress: Progress,
    orient: bool | None = None,
    mask: Any = None,
) -> Tree:
    """Contours with angles and no stack have the stack as their `strength`."""
    contours.require_blockwise()
    strength, stack, angles = _real(contours.strength, "contour map"), contours.stack, contours.angles
    if angles is not None and stack is None:
        # A few pixels of the same layout meet the same checks.
        Contours.from_stack(np.zeros((1, 1, *strength.shape[2:])), angles)
        stack = strength.astype(np.float32)
        least = da.where(stack < 0, stack, np.float32(0)).min().compute()
        if np.isinf(least):
            raise ValueError("The oriented contour map holds infinity.")
        stack = stack - least
        strength = stack.max(axis=-1)
    shape = strength.shape
    arrays = {"strength": strength}
    if stack is not None:
        arrays["stack"] = da.moveaxis(as_dask(stack), -1, 0)
    fields = {"tensor": contours.tensor, "relief": contours.relief, "leaves": contours.leaves}
    arrays |= {name: as_dask(values) for name, values in fields.items() if values is not None}
    check_shape(arrays.get("leaves", strength), shape, "array of leaves")
    masks = [_mask(each, shape) for each in (mask, contours.mask) if each is not None]
    if masks:
        arrays["mask"] = masks[0] & masks[-1]
    finder = Finder(
        as_spacing(contours.spacing, len(shape)), angles=None if angles is None else tuple(np.ravel(angles))
    )
    own: dict[str, Any] = {name: getattr(contours, name) for name in ("merge", "min_size", "drop_small")}
    tree = _construct(arrays, finder, options, progress, orient, **own)
    assert tree is not None
    return tree if contours.nuclei is None else replace(tree, nuclei=Runs.of_array(contours.nuclei))


def segment_large(
    source: Source,
    frame: Frame,
    detector: Detector,
    options: "BuildOptions",
    progress: Progress,
    chosen: list[int],
) -> Tree | None:
    """None if the detector needs the whole image. It gets the `chosen` channels, if there are any."""
    layout, channel, mask = source.axes, source.settings.channel, source.mask
    arrays = {"image": layout.channels(_real(source.image, "image"), frame, channel)[chosen or slice(None)]}
    shape = arrays["image"].shape[1:]
    if mask is not None:
        mask = as_dask(mask)
        if frame and mask.shape == layout.label_shape:
            mask = layout.of_labels.channels(mask, frame)[0]
        arrays["mask"] = _mask(mask, shape)
    if len(shape) not in detector.ndims:
        raise ValueError(
            f"This detector works in {detector.ndims[0]}D, but the image has shape {shape}. "
            "Choose another one, or segment a stack slice by slice."
        )
    sizes = as_spacing(layout.frame_spacing(source.settings.spacing), len(shape))
    return _construct(arrays, Detected(sizes, detector, layout.colour and channel is None), options, progress)


def _real(array: Any, name: str) -> Any:
    """As a Dask array of real numbers, with NaN for the gaps of a masked array."""
    lazy = as_dask(array)
    as_float32(np.zeros(lazy.shape if lazy.size == 0 else 1, lazy.dtype), name)
    gaps = np.ma.isMaskedArray(da.utils.meta_from_array(lazy))
    return da.ma.filled(lazy.astype(np.float32), np.nan) if gaps else lazy


def _mask(mask: Any, shape: tuple[int, ...]) -> Any:
    check_shape(mask := as_dask(mask), shape, "mask")
    return mask.map_blocks(_inside, meta=np.empty((0,) * mask.ndim, bool))


def _inside(block: Any) -> Any:
    return as_mask(block, block.shape)


def _construct(
    arrays: Any, finder: Finder, options: "BuildOptions", progress: Progress, orient: Any = None, **own: Any
) -> Tree | None:
    """Try a few tiles first, so that what cannot work is refused before the image is read.

    `own` are fields of the contours that the finder does not know.
    """

    def settle(found: Contours) -> Contours:
        return options.applied(replace(found, **own))

    progress("Estimating the size", 0)
    ndim, memory = len(finder.spacing), options.memory or free_memory()
    shape = next(iter(arrays.values())).shape[-ndim:]
    for array in arrays.values():
        if (chunk := math.prod(array.chunksize) * array.dtype.itemsize) > free_memory():
            raise TooLarge(f"A chunk takes {size_text(chunk)}, more than is free. Use smaller ones.")
    surely_fits = math.prod(shape) * MOST_GRAPH_BYTES_A_PIXEL < memory
    tiles = trial_tiles(arrays, shape, 1 if surely_fits else TILES)
    adapted = finder.adapted(lambda: mosaic(tiles, ndim))
    if (reach := adapted.reach()) is None:
        return None
    trial = settle(adapted.trial(tiles[0]))
    if trial.labels or any(part is not None for part in (trial.leaves, trial.nuclei, trial.affinities)):
        return None
    if not surely_fits:
        leaves = least_leaves(adapted, tiles, shape, options.min_depth)
        require_graph(memory, leaves, ndim, merge_rule(trial.merge).name)
    plan = Plan(arrays, finder, tiles[0], reach, settle, orient, options.min_depth, memory)
    return construct_blockwise(plan, options.store, options.block, progress)
