"""The door: check what users pass, and give kernels one dtype and layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .jit import kernel
from .threads import map_spans

Array = NDArray[Any]

MOST_PIXELS = 2**31 - 3  # kernels index pixels with int32


def frozen(array: Array) -> Array:
    """A read-only view. numba compiles anew for each kind, so kernels always get this one."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_volume(array: Array) -> Array:
    """A 2D image is a volume one plane deep."""
    return array.reshape((1,) * (3 - array.ndim) + array.shape)


def rim_of(array: Array) -> Array:
    """The outermost values, face by face."""
    return np.concatenate([array.take([0, -1], axis).ravel() for axis in range(array.ndim)])


def as_float32(values: ArrayLike, name: str) -> Array:
    """Read-only C-ordered float32, copied only if need be. Masked-array gaps become NaN."""
    array = np.asanyarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"The {name} must hold real numbers, not {array.dtype}.")
    if array.size == 0:
        raise ValueError(f"The {name} is empty: its shape is {array.shape}.")
    if hasattr(array, "mask"):
        array = np.ma.filled(array.astype(np.float32), np.nan)
    with np.errstate(over="ignore"):  # value_range names the overflow
        return frozen(np.ascontiguousarray(array, np.float32))


def value_range(array: Array, name: str) -> tuple[float, float]:
    """The least and greatest value, NaN aside."""
    low, high = float(np.fmin.reduce(array, None)), float(np.fmax.reduce(array, None))
    if np.isnan(low):
        raise ValueError(f"The {name} is all NaN.")
    if np.isinf(low) or np.isinf(high):
        raise ValueError(
            f"The {name} holds infinity, or values too large for float32. "
            "Clip them, or set them to NaN to leave those pixels out."
        )
    return low, high


def check_shape(array: Array, shape: tuple[int, ...], name: str, other: str = "image") -> None:
    if tuple(array.shape) != shape:
        raise ValueError(f"The {name} has shape {array.shape}, but the {other} has shape {shape}.")


def as_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(mask)
    check_shape(array, shape, "mask")
    return array if array.dtype == bool else (array != 0) & ~np.isnan(array)


def as_labels(labels: ArrayLike, name: str) -> Array:
    """Native C-ordered integers. Floats must be whole numbers."""
    array = np.asarray(labels)
    if array.dtype.kind == "f":
        if not (np.isfinite(array) & (array == np.rint(array))).all():
            raise ValueError(f"The {name} must hold whole numbers, but has fractions, NaN or infinity.")
        array = array.astype(np.int64)
    if array.dtype.kind not in "biu":
        raise TypeError(f"The {name} must hold whole numbers, not {array.dtype}.")
    return np.ascontiguousarray(array, np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="))


def as_spacing(spacing: Sequence[float] | None, ndim: int) -> tuple[float, ...]:
    sizes = (1.0,) * ndim if spacing is None else tuple(float(size) for size in np.ravel(spacing))
    if len(sizes) != ndim or not all(0 < size < np.inf for size in sizes):
        raise ValueError(f"The spacing must be {ndim} positive numbers, one for each axis, not {sizes}.")
    return sizes


def volume_spacing(spacing: tuple[float, ...]) -> Array:
    """Spacing along (z, y, x), in units of the finest."""
    return np.array((min(spacing),) * (3 - len(spacing)) + spacing) / min(spacing)


def label_dtype(largest: int) -> np.dtype[Any]:
    """uint16 where it fits, because napari draws it three times faster."""
    return np.dtype(np.uint16 if largest < 2**16 else np.int32 if largest < 2**31 else np.int64)


def distinct(labels: Array) -> Array:
    """`np.unique` of labels from 0 up, as int64. numpy hashes, which is up to 40 times slower."""
    if (top := int(labels.max(initial=0))) > 4 * len(labels):
        return np.unique(labels, return_counts=True)[0].astype(np.int64)  # with counts, it sorts
    present = np.zeros(top + 1, bool)
    present[labels.astype(np.intp, copy=False)] = True
    return np.flatnonzero(present)


def numbered(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and the place of each value among them. Counts where it can."""
    least, most = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if most - least > 8 * len(values) + 4096 or most >= 2**63:
        return np.unique(values, return_inverse=True)
    offsets = np.subtract(values, least, dtype=np.intp)
    present = np.zeros(most - least + 1, bool)
    present[offsets] = True
    return np.flatnonzero(present) + least, (np.cumsum(present) - 1)[offsets]


def look_up(table: Array, indices: Array, out: Array | None = None) -> Array:
    """`table[indices]` on all cores. The indices must be in range; `out` must be contiguous."""
    result = np.empty(indices.shape, table.dtype) if out is None else out
    source, target, table = frozen(np.ravel(indices)), result.reshape(-1), frozen(table)
    map_spans(lambda a, b: _gather(table, source[a:b], target[a:b]), source.size, span=1 << 20)
    return result


@kernel
def _gather(table: Array, indices: Array, out: Array) -> None:
    for i in range(len(indices)):
        out[i] = table[np.uint32(indices[i])]


def stable_order(values: Array) -> Array:
    """A stable argsort of values that are not negative, several times faster than numpy's.

    A radix sort at float32 precision leaves almost nothing for numpy's adaptive sort to finish.
    """
    order = np.empty(len(values), np.int64)
    keys = (values.astype(np.float32) + 0).view(np.uint32)  # -0.0 + 0 is 0.0
    _radix_order(keys, order, np.empty_like(order))
    return order[np.argsort(values[order], kind="stable")]


@kernel
def _radix_order(keys: Array, order: Array, spare: Array) -> None:
    for i in range(len(keys)):
        spare[i] = np.int64(keys[i]) << 32 | i
    source, target, places = spare, order, np.empty(2048, np.uint32)
    for shift in (32, 43, 54):
        places[:] = 0
        for item in source:
            places[item >> shift & 2047] += 1
        start = 0
        for digit in range(2048):
            places[digit], start = start, start + places[digit]
        for item in source:
            digit = item >> shift & 2047
            target[places[digit]] = item
            places[digit] += 1
        source, target = target, source
    for i in range(len(keys)):
        order[i] &= 0xFFFFFFFF
